//! The forward pass.

use std::cell::RefCell;

use fearless_simd::prelude::*;

use super::activation::{Activation, to_log_odds};
use super::loss::Loss;
use super::rows::{Batch, Series};
use super::{Layer, Network};
use crate::compute::lines::Lines;
use crate::compute::product::product;
use crate::compute::simd::{load, splat, steps, store};
use crate::compute::threads::{Stop, TOUCH, parallel_for};
use crate::compute::tiles::{LANES, Lanes, Tiles, as_tile, flat, flat_mut, grow, lanes_in};
use crate::random::Key;
use crate::{specialized, vectorized};

/// The rows that one thread takes through a network at a time when it only needs the result.
pub const TASK_ROWS: usize = 128;

/// What a pass holds of one layer.
#[derive(Default)]
pub struct Signals {
    /// The net inputs; for softmax, the log-odds.
    pub nets: Tiles,
    /// The outputs, after any dropout.
    pub outs: Tiles,
    /// What dropout multiplied each output by. Read it through [`Signals::kept`].
    kept: Tiles,
    dropped: bool,
}

impl Signals {
    /// What dropout multiplied each output by, if there was any.
    pub fn kept(&self) -> Option<&Tiles> {
        self.dropped.then_some(&self.kept)
    }
}

/// Rows on their way through a network. Its memory is reused from one pass to the next.
#[derive(Default)]
pub struct Pass {
    /// The input, then each layer that has been run.
    signals: Vec<Signals>,
    targets: Tiles,
    own_targets: bool,
    /// The batch that is loaded, if it can be known again.
    held: Option<(Series, Key)>,
    /// The rows of the input, and those of the latest hidden layer.
    lines: [Lines; 2],
    input_laid_out: bool,
}

thread_local! {
    static PASS: RefCell<Pass> = RefCell::default();
}

impl Pass {
    /// Lends this thread's pass.
    pub fn with<T>(work: impl FnOnce(&mut Self) -> T) -> T {
        let mut pass = PASS.take();
        let result = work(&mut pass);
        PASS.set(pass);
        result
    }

    /// The tiles that the first layer reads, for the caller to fill.
    pub fn input_mut(&mut self) -> &mut Tiles {
        (self.held, self.input_laid_out) = (None, false);
        &mut grow(&mut self.signals, 1)[0].outs
    }

    /// What layer `index` reads.
    pub fn input(&self, index: usize) -> &Tiles {
        &self.signals[index].outs
    }

    /// What layer `index` made.
    pub fn layer(&self, index: usize) -> &Signals {
        &self.signals[index + 1]
    }

    /// The outputs wanted for the loaded batch.
    pub fn targets(&self) -> &Tiles {
        if self.own_targets { &self.targets } else { self.input(0) }
    }

    /// Loads a batch and takes it through the whole network.
    pub fn forward(&mut self, network: &Network, genome: &[f32], batch: &Batch) {
        self.load(batch);
        for index in 0..network.layers.len() {
            self.advance_in(network, index, genome, batch, &Stop::default());
        }
    }

    /// Loads a batch's inputs, with their noise, and its targets.
    pub fn load(&mut self, batch: &Batch) {
        let (noise, identity) =
            (batch.disturbance.noise, batch.series.map(|series| (series, batch.key)));
        if identity.is_some() && identity == self.held {
            return;
        }
        batch.load(batch.examples.inputs, self.input_mut());
        self.own_targets = noise > 0.0 || batch.examples.targets.is_some();
        if self.own_targets {
            batch.load(batch.examples.wanted(), &mut self.targets);
        }
        if noise > 0.0 {
            batch.disturbance.noise_kind.corrupt(noise, batch.key.at(0), self.input_mut());
        }
        self.held = identity;
    }

    /// Runs one layer on the loaded batch, with its dropout.
    pub fn advance_in(
        &mut self,
        network: &Network,
        index: usize,
        genome: &[f32],
        batch: &Batch,
        stop: &Stop,
    ) {
        self.advance(&network.layers[index], index, genome, stop);
        if let Some(&rate) = batch.disturbance.dropout.get(index).filter(|&&rate| rate > 0.0) {
            self.signals[index + 1].drop_out(rate, batch.key.at(index as u64 + 1));
        }
    }

    /// Runs `layer` as the `index`-th of this pass. Once `stop` is raised its outputs mean nothing.
    pub fn advance(&mut self, layer: &Layer, index: usize, genome: &[f32], stop: &Stop) {
        let (below, above) = grow(&mut self.signals, index + 2).split_at_mut(index + 1);
        let (input, Signals { nets, outs, dropped, .. }) = (&below[index].outs, &mut above[0]);
        let (rows, activation) = (input.rows(), layer.activation);
        let lines = &mut self.lines[index.min(1)];
        if index > 0 || !std::mem::replace(&mut self.input_laid_out, true) {
            lines.take_rows(input.view());
        }
        nets.reshape(rows, layer.outputs);
        outs.reshape(rows, layer.outputs);
        *dropped = false;
        let tiles = nets.tiles_mut().zip(outs.tiles_mut()).enumerate();
        parallel_for(rows.max(TOUCH) * layer.genes().len(), tiles, |(panel, (nets, outs))| {
            if stop.raised() {
                return;
            }
            let lanes = lanes_in(layer.outputs, panel);
            as_tile(&genome[layer.panel(panel)], layer.inputs + 1, |genes| {
                product(lines, genes, lanes, nets, &genome[layer.panel(panel + 1)]);
                activate(activation, &genes[layer.inputs], lanes, nets, outs);
            });
        });
        if activation == Activation::Softmax {
            to_log_odds(nets);
            for (panel, (nets, outs)) in nets.tiles_mut().zip(outs.tiles_mut()).enumerate() {
                activate(activation, &Lanes::default(), lanes_in(layer.outputs, panel), nets, outs);
            }
        }
    }

    /// The sum of the loss over the batch that went through the whole network.
    pub fn total_loss(&self, network: &Network, loss: Loss) -> f64 {
        let top = self.layer(network.layers.len() - 1);
        loss.total(network.top().activation, &top.nets, &top.outs, self.targets())
    }
}

/// Adds the biases to `nets` and writes the outputs. The lanes past `lanes` become zero.
fn activate(
    activation: Activation,
    biases: &Lanes,
    lanes: usize,
    nets: &mut [Lanes],
    outs: &mut [Lanes],
) {
    #[inline(always)]
    fn kernel<S: Simd>(
        simd: S,
        activation: Activation,
        biases: &Lanes,
        lanes: usize,
        nets: &mut [Lanes],
        outs: &mut [Lanes],
    ) {
        for (nets, outs) in nets.iter_mut().zip(outs) {
            for at in steps(simd, LANES) {
                let (mut net, mut out) = (splat(simd, 0.0), splat(simd, 0.0));
                if at < lanes {
                    net = load(simd, &nets.0, at) + load(simd, &biases.0, at);
                    out = activation.apply(simd, net);
                }
                store(simd, net, &mut nets.0, at);
                store(simd, out, &mut outs.0, at);
            }
        }
    }
    vectorized!(simd => specialized!(activation => kernel(simd, activation, biases, lanes, nets, outs)));
}

impl Signals {
    fn drop_out(&mut self, rate: f32, key: Key) {
        let (rows, columns) = (self.outs.rows(), self.outs.columns());
        self.kept.reshape(rows, columns);
        self.dropped = true;
        let tiles = self.kept.tiles_mut().zip(self.outs.tiles_mut()).enumerate();
        parallel_for(rows * columns * TOUCH, tiles, |(index, (kept, outs))| {
            draw_mask(rate, key.at(index as u64), flat_mut(kept));
            flat_mut(outs).iter_mut().zip(flat(kept)).for_each(|(out, factor)| *out *= factor);
        });
    }
}

/// Fills `mask` with zeros at the given rate, and elsewhere with the factor that keeps its mean at 1.
pub fn draw_mask(rate: f32, key: Key, mask: &mut [f32]) {
    vectorized!(simd => for at in steps(simd, mask.len()) {
        let dropped = key.uniform(simd, at).simd_lt(2.0 * rate - 1.0);
        store(simd, dropped.select(splat(simd, 0.0), splat(simd, 1.0 / (1.0 - rate))), mask, at);
    });
}
