//! Backpropagation (Rumelhart, Hinton and Williams 1986): the baseline that evolution is held to.

use super::optimizer::Optimizer;
use super::settings::{Rate, Settings};
use super::{Generation, Method, Outcome};
use crate::compute::buffer::Buffer;
use crate::compute::lines::Lines;
use crate::compute::pair::{column_sums, pairs, store_pair};
use crate::compute::product::product;
use crate::compute::simd::{load, steps, store};
use crate::compute::threads::{TOUCH, spread};
use crate::compute::tiles::{LANES, Tiles, flat, flat_mut, lanes_in, with_scratch};
use crate::network::Network;
use crate::network::activation::Activation;
use crate::network::loss::Loss;
use crate::network::pass::{Pass, draw_mask};
use crate::network::rows::Batch;
use crate::random::{Key, Purpose};
use crate::{Result, vectorized};

/// A larger batch goes through in parts of this many rows, which bounds memory and Ctrl-C's wait.
const PART_ROWS: usize = 1024;

/// The memory of one backward pass.
#[derive(Default)]
pub struct Backward {
    pass: Pass,
    /// Per layer, the derivative of the loss by each net input.
    errors: Vec<Tiles>,
    /// Per layer, its inputs over the batch.
    inputs: Vec<Lines>,
    error_rows: Lines,
}

impl Backward {
    /// Runs a batch forward and its errors back, and returns its total loss times `weight`.
    pub fn run(
        &mut self,
        network: &Network,
        genome: &[f32],
        batch: &Batch,
        loss: Loss,
        weight: f32,
    ) -> f64 {
        let (rows, last) = (batch.rows.len(), network.layers.len() - 1);
        self.pass.forward(network, genome, batch);
        self.errors.resize_with(last + 1, Tiles::default);
        self.inputs.resize_with(last + 1, Lines::default);
        for (index, layer) in network.layers.iter().enumerate().rev() {
            self.errors[index].reshape(rows, layer.outputs);
            if index == last {
                self.output_errors(network, loss, weight);
            } else {
                self.hidden_errors(network, index, genome);
            }
            if layer.activation == Activation::Softmax {
                self.share_out(index);
            }
            let input = self.pass.input(index).view();
            self.inputs[index].fill(layer.inputs, rows, |block, first| {
                block.take_columns(input, first);
                block.compress_for_product();
            });
        }
        self.pass.total_loss(network, loss) * f64::from(weight)
    }

    fn output_errors(&mut self, network: &Network, loss: Loss, weight: f32) {
        let (last, activation, pass) =
            (network.layers.len() - 1, network.top().activation, &self.pass);
        let work = pass.targets().rows() * network.top().outputs * TOUCH;
        spread(work, self.errors[last].tiles_mut().enumerate(), |(panel, errors)| {
            let (nets, targets) =
                (flat(pass.layer(last).nets.tile(panel)), flat(pass.targets().tile(panel)));
            vectorized!(simd => for at in steps(simd, nets.len()) {
                let slope = loss.slope(simd, activation, load(simd, nets, at), load(simd, targets, at));
                store(simd, slope * weight, flat_mut(errors), at);
            });
        });
    }

    fn hidden_errors(&mut self, network: &Network, index: usize, genome: &[f32]) {
        let (activation, above) = (network.layers[index].activation, &network.layers[index + 1]);
        let (signals, lines) = (self.pass.layer(index), &mut self.error_rows);
        lines.take_rows(self.errors[index + 1].view());
        let work = lines.count().max(TOUCH) * above.genes().len();
        spread(work, self.errors[index].tiles_mut().enumerate(), |(panel, errors)| {
            with_scratch(above.outputs, |weights| {
                above.weights(genome).transpose_into(panel, weights);
                product(lines, weights, LANES, errors, &[]);
            });
            let (nets, errors) = (flat(signals.nets.tile(panel)), flat_mut(errors));
            vectorized!(simd => for at in steps(simd, nets.len()) {
                let mut error = load(simd, errors, at) * activation.slope(simd, load(simd, nets, at));
                if let Some(kept) = signals.kept() {
                    error *= load(simd, flat(kept.tile(panel)), at);
                }
                store(simd, error, errors, at);
            });
        });
    }

    /// Completes softmax's derivative: each neuron gives up its share of the row's sum.
    fn share_out(&mut self, index: usize) {
        let (errors, nets) = (&mut self.errors[index], &self.pass.layer(index).nets);
        for row in 0..errors.rows() {
            let sum: f32 = errors.row(row).flatten().sum();
            for (error, odds) in errors.row_mut(row).flatten().zip(nets.row(row).flatten()) {
                *error -= sum / (1.0 + (-odds).exp());
            }
        }
    }

    /// Lends the gradient of one panel's genes after [`Backward::run`], laid out as they are.
    pub fn with_gradient(
        &self,
        network: &Network,
        index: usize,
        panel: usize,
        work: impl FnOnce(&mut [f32]),
    ) {
        let layer = &network.layers[index];
        let lanes = lanes_in(layer.outputs, panel);
        with_scratch(layer.inputs + 1, |gradient| {
            let errors = self.errors[index].tile(panel);
            let (weights, biases) = gradient.split_at_mut(layer.inputs);
            product(&self.inputs[index], errors, lanes, weights, &[]);
            vectorized!(simd => for lane in pairs(simd, lanes) {
                store_pair(simd, column_sums(simd, errors, lane), &mut biases[0], lane);
            });
            let gradient = flat_mut(gradient);
            if lanes < LANES {
                (1..=layer.inputs).for_each(|row| {
                    gradient.copy_within(row * LANES..row * LANES + lanes, row * lanes)
                });
            }
            work(&mut gradient[..(layer.inputs + 1) * lanes]);
        });
    }
}

pub(super) struct Gradient {
    seed: u64,
    loss: Loss,
    optimizer: Optimizer,
    rate: Rate,
    dropconnect: f32,
    /// The genome, then the optimizer's averages.
    state: Vec<Buffer>,
    /// The gradient of a batch's earlier parts; empty if a batch has one part.
    sum: Buffer,
    /// Dropconnect's factor for each gene, and the genome times it; empty without dropconnect.
    mask: Buffer,
    thinned: Buffer,
    backward: Backward,
}

impl Gradient {
    pub fn new(
        settings: &Settings,
        optimizer: Optimizer,
        rate: Rate,
        dropconnect: f32,
        founder: &[f32],
    ) -> Self {
        let mut state = vec![Buffer::zeros(founder.len()); 1 + optimizer.averages()];
        state[0].copy_from_slice(founder);
        let mask = Buffer::zeros(if dropconnect > 0.0 { founder.len() } else { 0 });
        let (seed, loss, thinned) = (settings.seed, settings.loss, mask.clone());
        Self {
            seed,
            loss,
            optimizer,
            rate,
            dropconnect,
            state,
            sum: Buffer::default(),
            mask,
            thinned,
            backward: Backward::default(),
        }
    }

    /// Draws dropconnect's mask, which spares the biases, and applies it.
    fn thin(&mut self, network: &Network, key: Key) {
        let tasks = network
            .panels()
            .zip(network.split(&mut self.mask).zip(network.split(&mut self.thinned)));
        spread(network.genes() * TOUCH, tasks, |((index, panel), (mask, thinned))| {
            let layer = &network.layers[index];
            let (weights, biases) =
                mask.split_at_mut(layer.inputs * lanes_in(layer.outputs, panel));
            draw_mask(self.dropconnect, key.at(index as u64).at(panel as u64), weights);
            biases.fill(1.0);
            let genes = self.state[0][layer.panel(panel)].iter().zip(mask);
            thinned
                .iter_mut()
                .zip(genes)
                .for_each(|(thinned, (gene, factor))| *thinned = gene * *factor);
        });
    }

    /// Adds the last part's gradient to the sum or, given a rate and a step number, takes the step.
    fn absorb(&mut self, network: &Network, step: Option<(f32, u64)>) {
        let mut state = self.state.iter_mut().map(|buffer| &mut buffer[..]);
        let [genes, first, second] =
            [(); 3].map(|()| network.split(state.next().unwrap_or_default()));
        let tasks =
            network.panels().zip(network.split(&mut self.sum)).zip(genes.zip(first).zip(second));
        let work = self.backward.pass.targets().rows().max(TOUCH) * network.genes();
        spread(work, tasks, |(((index, panel), sum), ((genes, first), second))| {
            self.backward.with_gradient(network, index, panel, |gradient| {
                gradient.iter_mut().zip(sum.iter()).for_each(|(slope, earlier)| *slope += earlier);
                let Some((rate, number)) = step else { return sum.copy_from_slice(gradient) };
                let mask = self.mask.get(network.layers[index].panel(panel)).unwrap_or_default();
                gradient.iter_mut().zip(mask).for_each(|(slope, factor)| *slope *= factor);
                self.optimizer.step(rate, number, gradient, [genes, first, second]);
            });
        });
    }
}

impl Method for Gradient {
    fn step(&mut self, generation: Generation) -> Result<Outcome> {
        let Generation { network, number, progress, batch, stop, .. } = generation;
        let (rows, parts) = (batch.rows.len(), batch.parts(PART_ROWS));
        let (last, weight) =
            (parts.len() - 1, 1.0 / (rows * self.loss.values_per_row(network.top())) as f32);
        if self.dropconnect > 0.0 {
            self.thin(network, Key::new(self.seed, Purpose::Dropconnect).at(number));
        }
        self.sum.resize(if last > 0 { network.genes() } else { 0 });
        self.sum.fill(0.0);
        let mut loss = 0.0;
        for (index, part) in parts.enumerate() {
            let genome = if self.dropconnect > 0.0 { &self.thinned } else { &self.state[0] };
            loss += self.backward.run(network, genome, &part, self.loss, weight);
            stop.check()?;
            self.absorb(network, (index == last).then(|| (self.rate.at(progress), number)));
        }
        Ok(Outcome {
            loss,
            evaluations: 1,
            flops: (2.0 + network.share_above_first()) * network.flops(rows),
        })
    }

    fn write_model(&self, _: &Network, genome: &mut [f32]) {
        genome.copy_from_slice(&self.state[0]);
    }

    fn state(&mut self) -> (&mut [Buffer], &mut [f64]) {
        (&mut self.state, &mut [])
    }
}
