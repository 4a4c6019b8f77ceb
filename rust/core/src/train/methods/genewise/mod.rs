//! Gene-wise selection: each gene of a child is the fittest of MMX's two twins and their centre.
//!
//! This is the project's extension of the thesis. docs/genewise.md explains it.

pub mod contests;
mod targets;
mod temper;

use contests::GeneContest;
use targets::Targets;
use temper::{Memory, Temper};

use serde::Deserialize;

use super::{Census, Footprint, Generation, Method, Outcome, Recipe, Setup};
use crate::compute::lines::Lines;
use crate::compute::sweep::{Order, sweep};
use crate::compute::threads::{Stop, TOUCH, parallel_for};
use crate::compute::tiles::{LANES, Lanes, flat, flat_mut, lanes_in, narrow, widen, with_scratch};
use crate::ga::Domain;
use crate::ga::crossover::{Crossover, MAX_PARENTS, Offspring};
use crate::ga::population::Population;
use crate::network::Network;
use crate::network::activation::Activation;
use crate::network::loss::Loss;
use crate::network::pass::Pass;
use crate::random::{Key, Purpose};
use crate::train::state::Part;
use crate::{Result, require, vectorized};

/// From this many rows on, inputs are centred on their batch means, so that weights do not all
/// act as a second bias. Centring a smaller batch would throw much of it away.
const CENTRED_FROM: usize = 8;

/// The default span, in starting deviations of a layer's weights. Twins stay far within it.
const SPAN: f32 = 100.0;
/// What MMX's constant b is multiplied by. At full size the intervals grow faster than they help.
const GROWTH: f32 = 0.75;
/// How far a neuron aims beyond the move that was evolved for it.
const REACH: f32 = 1.7;
/// What that is multiplied by in the first layer, whose sweep has the most inputs to share it.
const FIRST_REACH: f32 = 1.5;
/// And in a step layer and those below it, where bold moves make the bits flicker.
const STEP_REACH: f32 = 0.3;
/// The share by which a hidden net input is asked to shrink.
const SHRINK: f32 = 0.0006;
/// How far an active ReLU is pushed towards zero, in its layer's moves. Zeros make sweeps faster.
const PUSH: f32 = 0.01;
/// A step of s costs this times s^2, in units of the layer's mean squared input.
const STEP_COST: f32 = 0.15;

/// A layer's inputs over the batch, as the directions of its gene sweep.
#[derive(Default)]
struct Directions {
    lines: Lines,
    order: Order,
    mean_norm: f32,
}

/// The settings of `genewise`. docs/options.md describes each.
#[derive(Clone, Copy, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Settings {
    parents: usize,
    phi: [f32; 4],
    span: Option<f32>,
}

struct Genewise {
    seed: u64,
    loss: Loss,
    phi: [f32; 4],
    domain: Domain,
    /// The most recent children. Its two spare places take the centre and the offsets.
    population: Population,
    /// The batch loss of the centre that each member was bred from.
    losses: Vec<f64>,
    memory: Memory,
    pass: Pass,
    targets: Targets,
    directions: Vec<Directions>,
}

impl Recipe for Settings {
    fn footprint(&self, batch_size: usize) -> Footprint {
        Footprint { stored_genomes: self.parents, working_genomes: 3, rows: batch_size }
    }

    fn start(&self, setup: Setup) -> Result<Box<dyn Method>> {
        let (Setup { network, run, founder, .. }, Self { parents, phi, span }) = (setup, *self);
        require!(
            (1..=MAX_PARENTS).contains(&parents),
            "parents must be from 1 to {MAX_PARENTS}, not {parents}"
        );
        Ok(Box::new(Genewise {
            seed: run.seed,
            loss: run.loss,
            phi,
            domain: run.domain(network, span, |_| SPAN, None)?,
            population: Population::new(parents, 2, founder.len(), |_, genome| {
                genome.copy_from_slice(founder)
            }),
            losses: vec![f64::NAN; parents],
            memory: temper::FRESH,
            pass: Pass::default(),
            targets: Targets::default(),
            directions: network.layers.iter().map(|_| Directions::default()).collect(),
        }))
    }
}

impl Genewise {
    /// Writes MMX's centre and offsets to the population's two spare places.
    fn mate(&mut self, key: Key, temper: Temper) {
        let [a, b, c, d] = self.phi;
        let (members, [centre, offsets]) = self.population.split() else {
            unreachable!("two spare places")
        };
        let (domain, mmx) = (&self.domain, Crossover::Mmx([a * temper.width, b * GROWTH, c, d]));
        let tasks = domain.blocks().iter().zip(domain.split(centre).zip(domain.split(offsets)));
        parallel_for(domain.genes() * TOUCH, tasks, |(block, (centre, offsets))| {
            mmx.mate(
                members.iter().map(|member| &member[..]),
                block,
                key,
                Offspring::CentreAndOffset,
                [centre, offsets],
            );
        });
    }

    fn lay_out_directions(&mut self, network: &Network, key: Key) {
        for (index, (layer, directions)) in
            network.layers.iter().zip(&mut self.directions).enumerate()
        {
            let input = self.pass.input(index).view();
            directions.lines.fill(layer.inputs, input.rows, |block, first| {
                block.take_columns(input, first);
                block.compress_for_sweep();
                block.measure(input.rows >= CENTRED_FROM);
            });
            directions.order.shuffle(layer.inputs, &mut key.at(index as u64).rng());
            directions.mean_norm = directions.lines.mean_norm();
        }
    }

    /// Sweeps every neuron's genes towards its targets, turning the centre into the child.
    fn select_genes(&mut self, network: &Network, temper: Temper, stop: &Stop) {
        let (_, [child, offsets]) = self.population.split() else {
            unreachable!("two spare places")
        };
        let (rows, tasks) = (self.pass.input(0).rows(), network.panels().zip(network.split(child)));
        let last_step =
            network.layers.iter().rposition(|layer| layer.activation == Activation::Step);
        parallel_for(2 * rows * network.genes(), tasks, |((index, panel), genes)| {
            if stop.raised() {
                return;
            }
            let (layer, directions, moves) =
                (&network.layers[index], &self.directions[index], &self.targets.moves[index]);
            let hidden = index + 1 < network.layers.len();
            let boldness = if hidden { temper.hidden } else { temper.output };
            let first = if hidden && index == 0 { FIRST_REACH } else { 1.0 };
            let stepped = if hidden && Some(index) <= last_step { STEP_REACH } else { 1.0 };
            let gain = moves.gain * boldness * REACH * first * stepped;
            let shrink = if hidden { SHRINK * boldness } else { 0.0 };
            let relu = hidden && layer.activation == Activation::Relu;
            let push = if relu { PUSH * boldness * moves.size } else { 0.0 };
            with_scratch(rows + 2 * (layer.inputs + 1), |scratch| {
                let (residual, scratch) = scratch.split_at_mut(rows);
                let (gene_tile, offset_tile) = scratch.split_at_mut(layer.inputs + 1);
                widen(genes, gene_tile);
                widen(&offsets[layer.panel(panel)], offset_tile);
                moves.tiles.view().transpose_into(panel, residual);
                let signals = self.pass.layer(index);
                let nets = flat(if relu { &signals.outs } else { &signals.nets }.tile(panel));
                vectorized!(_ => for (value, &net) in flat_mut(residual).iter_mut().zip(nets) {
                    *value = shrink * net - gain * *value + if net > 0.0 { push } else { 0.0 };
                });
                let mut contest = GeneContest {
                    genes: gene_tile,
                    offsets: offset_tile,
                    step_cost: STEP_COST * directions.mean_norm,
                    weight_cost: temper.weight_cost * directions.mean_norm,
                    inputs: &directions.lines,
                    bias_shift: Lanes::default(),
                };
                sweep(
                    &directions.lines,
                    &directions.order,
                    residual,
                    lanes_in(layer.outputs, panel),
                    &mut contest,
                );
                let shift = contest.bias_shift;
                gene_tile[layer.inputs]
                    .0
                    .iter_mut()
                    .zip(shift.0)
                    .for_each(|(bias, shift)| *bias -= shift);
                narrow(gene_tile, genes);
            });
        });
    }
}

impl Method for Genewise {
    fn step(&mut self, generation: Generation) -> Result<Outcome> {
        let Generation { network, number, progress, batch, stop, .. } = generation;
        let (rows, top) = (batch.rows.len(), network.top());
        let key = |purpose| Key::new(self.seed, purpose).at(number);
        let (order, crossing) = (key(Purpose::Order), key(Purpose::Crossover));
        let temper = Temper::new(progress, batch.examples.inputs.rows(), &self.memory);
        self.mate(crossing, temper);
        let centre = &self.population.children()[0];
        self.pass.load(&batch);
        for index in 0..network.layers.len() {
            self.pass.advance_in(network, index, centre, &batch, stop);
            stop.check()?;
        }
        let squared = self.pass.total_loss(network, Loss::Mse);
        let total =
            if self.loss == Loss::Mse { squared } else { self.pass.total_loss(network, self.loss) };
        let error = (squared / (rows * top.outputs) as f64).sqrt() as f32;
        self.targets.aim_outputs(network, &self.pass, self.loss, error, progress);
        stop.check()?;
        self.targets.aim_hidden(network, &self.pass, centre, order.at(0), stop)?;
        self.lay_out_directions(network, order.at(1));
        self.select_genes(network, temper, stop);
        stop.check()?;
        let loss = total / (rows * self.loss.values_per_row(top)) as f64;
        self.population.remove(0);
        self.losses[0] = loss;
        self.losses.rotate_left(1);
        temper::remember(&mut self.memory, loss);
        // A sweep costs two products: of every layer for genes, and of all but the first for targets.
        Ok(Outcome {
            loss,
            evaluations: 1,
            flops: (3.0 + 2.0 * network.share_above_first()) * network.flops(rows),
        })
    }

    fn write_model(&self, _: &Network, genome: &mut [f32]) {
        let members = self.population.members();
        parallel_for(
            genome.len() * TOUCH,
            self.domain.blocks().iter().zip(self.domain.split(genome)),
            |(block, centre)| {
                with_scratch(centre.len().div_ceil(LANES), |unused| {
                    let out = [centre, flat_mut(unused)];
                    Crossover::Blx(0.0).mate(
                        members.iter().map(|member| &member[..]),
                        block,
                        Key::default(),
                        Offspring::CentreAndOffset,
                        out,
                    );
                });
            },
        );
    }

    fn state(&mut self) -> Vec<(&'static str, Part<'_>)> {
        let [smoothed, least, backoff] = self.memory.each_mut().map(std::slice::from_mut);
        vec![
            ("population", Part::Genomes(self.population.split().0)),
            ("losses", Part::Numbers(&mut self.losses)),
            ("smoothed_loss", Part::Numbers(smoothed)),
            ("least_loss", Part::Numbers(least)),
            ("backoff", Part::Numbers(backoff)),
        ]
    }

    fn census(&self) -> Option<Census> {
        let scored = self.losses.iter().filter(|loss| !loss.is_nan());
        let mean_loss = scored.clone().sum::<f64>() / scored.count() as f64;
        Some(Census { mean_loss, diversity: self.population.diversity(&self.domain) })
    }
}
