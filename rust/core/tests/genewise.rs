//! A whole generation of gene-wise selection against a plain twin in f64.
//!
//! The twin shares only the random draws. It computes every fitness from its definition.

mod common;

use common::*;
use evoae_core::compute::products::column_groups;
use evoae_core::compute::threads::Stop;
use evoae_core::network::Network;
use evoae_core::network::activation::Activation::{self, *};
use evoae_core::network::init::{Init, Start};
use evoae_core::network::loss::Loss;
use evoae_core::network::rows::{Examples, Matrix};
use evoae_core::random::{Key, Purpose};
use evoae_core::train::methods::genewise::tuning::{Backoff, Strengths, Tuning};
use evoae_core::train::session::{Session, Splits};
use evoae_core::train::state::Tensor;
use evoae_core::vectorized;
use rand::{RngExt, seq::SliceRandom};
use serde_json::json;

const ROWS: usize = 37;
const SPAN: f64 = 10.0;
/// The generation that is compared, by which the parents differ, and the run's budget.
const GENERATION: u64 = 6;
const BUDGET: u64 = 20;
/// The inputs in a block of the sweep, which takes blocks in a random order.
const BLOCK: usize = 64;

type Rows = Vec<Vec<f64>>;

fn search(first: f64, probes: usize, fitness: impl Fn(f64) -> f64) -> f64 {
    (0..probes).fold(0.0, |best, probe| {
        let distance = first / f64::from(1 << probe);
        [best, best + distance, best - distance]
            .into_iter()
            .min_by(|&a, &b| fitness(a).total_cmp(&fitness(b)))
            .unwrap()
    })
}

fn dither() -> f64 {
    Key::new(0, Purpose::Probes).at(GENERATION).rng().random_range(-0.5f32..0.5).exp2().into()
}

fn rms<'a>(values: impl IntoIterator<Item = &'a f64>) -> f64 {
    let squares: Vec<f64> = values.into_iter().map(|value| value * value).collect();
    (squares.iter().sum::<f64>() / squares.len() as f64).sqrt()
}

fn rescaled(mut moves: Rows, size: f64) -> Rows {
    let factor = size / rms(moves.iter().flatten());
    moves.iter_mut().flatten().for_each(|step| *step *= factor);
    moves
}

struct Twin<'a> {
    network: &'a Network,
    loss: Loss,
    tuning: Tuning,
    strengths: Strengths,
    parents: [Vec<f64>; 2],
    centre: Vec<f64>,
    /// The data, then each layer's outputs; and each layer's net inputs.
    inputs: Vec<Rows>,
    nets: Vec<Rows>,
}

impl Twin<'_> {
    fn run_centre(&mut self, rows: &[f32]) {
        let layers = self.network.layers.len();
        (self.inputs, self.nets) =
            (vec![vec![Vec::new(); ROWS]; layers + 1], vec![vec![Vec::new(); ROWS]; layers]);
        for (row, values) in rows.chunks(self.network.inputs()).enumerate() {
            self.inputs[0][row] = widened(values);
            forward(self.network, &self.centre, values, |layer, _, net, out| {
                let softmax = self.network.layers[layer].activation == Softmax;
                self.nets[layer][row].push(if softmax { (out / (1.0 - out)).ln() } else { net });
                self.inputs[layer + 1][row].push(out);
                out
            });
        }
    }

    fn output_moves(&self) -> (Rows, f64) {
        let (top, activation) = (self.nets.len() - 1, self.network.top().activation);
        let errors = self.inputs[top + 1].iter().flatten().zip(self.inputs[0].iter().flatten());
        let error = rms(&errors.map(|(out, wanted)| out - wanted).collect::<Vec<_>>());
        let (unit, penalty) =
            (f64::from(activation.unit()), f64::from(self.tuning.output_penalty(self.loss)));
        let curvature = match self.loss {
            Loss::Mse => unit.powi(-2),
            Loss::L1 => 0.5 * unit.powi(-2) / error,
            Loss::CrossEntropy => 0.5 / unit,
        };
        let (probes, first) = self.tuning.output_probes;
        let probe = |(net, wanted): (&f64, &f64)| {
            search(dither() * f64::from(first) * error * unit / (1.0 + penalty), probes, |step| {
                loss_of(self.loss, activation, activate(activation, net + step, true), *wanted)
                    + penalty * curvature * step * step
            })
        };
        let moves = self.nets[top]
            .iter()
            .zip(&self.inputs[0])
            .map(|(nets, wanted)| nets.iter().zip(wanted).map(probe).collect());
        (rescaled(moves.collect(), error * unit), error * unit)
    }

    fn hidden_moves(&self, index: usize, above: &Rows, size: f64) -> (Rows, f64) {
        let (layer, next) = (&self.network.layers[index], &self.network.layers[index + 1]);
        let outgoing = |neuron| &self.centre[next.gene(neuron, 0)..][..next.outputs];
        let mean_norm =
            (0..layer.outputs).flat_map(outgoing).map(|weight| weight * weight).sum::<f64>()
                / layer.outputs as f64;
        let (unit, penalty) =
            (f64::from(layer.activation.unit()), f64::from(self.tuning.hidden_penalty));
        let (lone, (probes, first)) = (size * unit / mean_norm.sqrt(), self.tuning.hidden_probes);
        let probe = |row: usize, neuron: usize| {
            let out = |step| activate(layer.activation, self.nets[index][row][neuron] + step, true);
            search(dither() * f64::from(first) * lone / (1.0 + penalty), probes, |step| {
                let misses = outgoing(neuron)
                    .iter()
                    .zip(&above[row])
                    .map(|(weight, wanted)| (weight * (out(step) - out(0.0)) - wanted).powi(2));
                misses.sum::<f64>() + penalty * mean_norm / (unit * unit) * step * step
            })
        };
        let moves =
            (0..ROWS).map(|row| (0..layer.outputs).map(|neuron| probe(row, neuron)).collect());
        let size = f64::from(self.tuning.handed_down)
            * lone
            * (next.outputs as f64 / layer.outputs as f64).sqrt();
        (rescaled(moves.collect(), size), size)
    }

    /// Half of the width of MMX's interval for one gene, whose moves call for this `step`.
    fn half_width(&self, gene: usize, step: f64) -> f64 {
        let [a, b, c, d] = PHI.map(f64::from);
        let (a, b) = (a * f64::from(self.tuning.width) * step, b * f64::from(self.tuning.growth));
        let range = (self.parents[0][gene] - self.parents[1][gene]).abs();
        let g = (range / SPAN).min(1.0);
        range / 2.0 - SPAN * if g < c { a + g * (b - a) / c } else { d * (g - c) / (1.0 - c) }
    }

    fn select_genes(&self, index: usize, moves: &Rows, child: &mut [f64]) {
        let (layer, inputs, gain) = (
            &self.network.layers[index],
            &self.inputs[index],
            f64::from(self.strengths.gain * self.tuning.layer_gain(self.network, index)),
        );
        let means: Vec<f64> = (0..layer.inputs)
            .map(|input| inputs.iter().map(|row| row[input]).sum::<f64>() / ROWS as f64)
            .collect();
        let centred = |row: usize, input: usize| inputs[row][input] - means[input];
        let mean_norm =
            pairs(ROWS, layer.inputs).map(|(row, input)| centred(row, input).powi(2)).sum::<f64>()
                / layer.inputs as f64;
        let start = Start { init: Init::Auto, range: (0.0, 0.0), output_means: None };
        let deviation = f64::from(start.deviation(self.network, index));
        let key = |purpose| Key::new(0, purpose).at(GENERATION).at(index as u64);
        let mut blocks: Vec<usize> = (0..layer.inputs.div_ceil(BLOCK)).collect();
        blocks.shuffle(&mut key(Purpose::Order).rng());
        for (group, neuron) in column_groups(layer.outputs)
            .flat_map(|group| group.clone().map(move |neuron| (group.clone(), neuron)))
        {
            let size = gain * rms(moves.iter().flat_map(|row| &row[group.clone()]));
            let share = (gain * rms(moves.iter().map(|row| &row[neuron])) / size).powi(2);
            let floor = f64::from(self.tuning.normalising_floor);
            let hidden = index + 1 < self.nets.len();
            let gain = if hidden { gain * ((1.0 + floor) / (share + floor)).sqrt() } else { gain };
            let mut residual: Vec<f64> = moves.iter().map(|row| -gain * row[neuron]).collect();
            let bias_step = search(size, self.tuning.bias_probes, |step| {
                residual.iter().map(|miss| (miss + step).powi(2)).sum()
            });
            child[layer.gene(layer.inputs, neuron)] += bias_step;
            for input in
                blocks.iter().flat_map(|block| block * BLOCK..layer.inputs.min((block + 1) * BLOCK))
            {
                let (gene, draws) =
                    (layer.gene(input, neuron), key(Purpose::Crossover).at(group.start as u64));
                let draw = vectorized!(simd => draws.uniform(simd, input * group.len() + neuron - group.start)[0]);
                let step = search(
                    self.half_width(gene, size / mean_norm.sqrt() / deviation) * f64::from(draw),
                    self.tuning.gene_probes,
                    |step| {
                        let misses = (0..ROWS)
                            .map(|row| (residual[row] + step * centred(row, input)).powi(2));
                        let per_row = layer.inputs as f64 / ROWS as f64;
                        let penalties = f64::from(self.tuning.step_penalty) * per_row * step * step
                            + f64::from(self.strengths.weight_penalty)
                                * (self.centre[gene] + step).powi(2);
                        misses.sum::<f64>() + mean_norm * penalties
                    },
                );
                (0..ROWS).for_each(|row| residual[row] += step * centred(row, input));
                child[gene] += step;
                child[layer.gene(layer.inputs, neuron)] -= step * means[input];
            }
        }
    }

    fn breed(&self) -> Vec<f64> {
        let (mut child, (mut moves, mut size)) = (self.centre.clone(), self.output_moves());
        for index in (0..self.nets.len()).rev() {
            self.select_genes(index, &moves, &mut child);
            if index > 0 {
                (moves, size) = self.hidden_moves(index - 1, &moves, size);
            }
        }
        child
    }
}

/// Returns the steps from the centre that the method and its twin take in one generation.
fn steps(
    activations: [Activation; 3],
    (loss, name): (Loss, &str),
    precision: &str,
) -> [Vec<f64>; 2] {
    let network = Network::new(&[70, 83, 9, 70], &activations).unwrap();
    assert!(ROWS <= network.task_rows(), "the twin rescales the moves of one micro-batch");
    let rows: Vec<f32> = values(ROWS * 70, 0.7, 0).iter().map(|value| value.abs()).collect();
    let train = Examples { inputs: Matrix { values: &rows, columns: 70 }, targets: None };
    let mut tuning = Tuning::default();
    if activations.contains(&Softmax) {
        // With hardly any warm-up, the usual gain saturates a hidden softmax and no probe of it wins.
        tuning.gain = 0.02;
    }
    let mut settings = settings(json!({"genewise": {"parents": 2, "phi": PHI, "span": SPAN}}));
    settings["method"]["genewise"]["tuning"] = json!({"gain": tuning.gain});
    settings["disturbance"] = json!({"noise": 0, "noise_kind": "mask", "dropout": []});
    (settings["loss"], settings["precision"]) = (json!(name), json!(precision));
    (settings["batch_size"], settings["stopping"]) = (json!(ROWS), json!({"generations": BUDGET}));
    let mut session =
        Session::new(network.clone(), serde_json::from_value(settings).unwrap(), train, None, None)
            .unwrap();
    let mut advance = |generations| {
        session
            .advance(Splits { train, validation: train }, f64::MAX, generations, &Stop::default())
            .unwrap();
        let state = session.save();
        let part = |name| &state.iter().find(|part| part.0 == name).unwrap().1;
        let (Tensor::Matrix(parents, genes), Tensor::Numbers(factor)) =
            (part("population"), part("backoff"))
        else {
            panic!()
        };
        ([widened(&parents[..*genes]), widened(&parents[*genes..])], factor[0])
    };
    let (parents, factor) = advance(GENERATION);
    let ([survivor, child], _) = advance(1);
    assert_eq!(survivor, parents[1]);
    let centre = parents[0]
        .iter()
        .zip(&parents[1])
        .map(|(old, new)| new + f64::from(tuning.extrapolation) * (new - old))
        .collect();
    let strengths = tuning.strengths(
        &network,
        GENERATION as f32 / BUDGET as f32,
        (ROWS, ROWS),
        &Backoff { factor, ..Backoff::default() },
    );
    let mut twin = Twin {
        network: &network,
        loss,
        tuning,
        strengths,
        parents,
        centre,
        inputs: Vec::new(),
        nets: Vec::new(),
    };
    twin.run_centre(&rows);
    [child, twin.breed()]
        .map(|child| child.iter().zip(&twin.centre).map(|(gene, centre)| gene - centre).collect())
}

fn cases() -> impl Iterator<Item = ([Activation; 3], (Loss, &'static str))> {
    // Few of a wide softmax's probes win, so that one near tie would rescale all of its moves.
    let layers = |hidden| {
        if hidden == Softmax { [Relu, hidden, Logistic] } else { [hidden, Linear, Logistic] }
    };
    let squared = ACTIVATIONS.map(|hidden| (layers(hidden), (Loss::Mse, "mse")));
    squared.into_iter().chain([
        ([Relu, Step, Linear], (Loss::Mse, "mse")),
        ([Tanh, Relu, Tanh], (Loss::L1, "l1")),
        ([Relu, Linear, Logistic], (Loss::CrossEntropy, "cross-entropy")),
    ])
}

/// A near tie can fall either way in 32 bits, and that nudges the contests after it.
#[test]
fn in_float32_nearly_every_gene_takes_the_twins_step() {
    for (activations, loss) in cases() {
        let [ours, twins] = steps(activations, loss, "float32");
        let size = rms(&twins);
        let same = ours.iter().zip(&twins).filter(|(a, b)| (*a - *b).abs() < 1e-3 * size).count();
        assert!(
            same as f64 > 0.97 * ours.len() as f64,
            "{activations:?}: {same} of {}",
            ours.len()
        );
    }
}

/// Rounding turns some contests, which leaves gaps of 0.25 to 0.45 of a step. Not moving would
/// leave 1, and unrelated steps 1.4.
#[test]
fn in_int8_the_steps_are_close_to_the_twins() {
    for (activations, loss) in cases() {
        let [ours, twins] = steps(activations, loss, "int8");
        let gaps: Vec<f64> = ours.iter().zip(&twins).map(|(a, b)| a - b).collect();
        assert!(rms(&gaps) < 0.6 * rms(&twins), "{activations:?}: {}", rms(&gaps) / rms(&twins));
    }
}
