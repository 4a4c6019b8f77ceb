//! The forward pass.

use std::cell::RefCell;

use fearless_simd::prelude::*;

use super::Network;
use super::activation::{Activation, to_log_odds};
use super::loss::Loss;
use super::rows::{Batch, Series};
use super::weights::Weights;
use crate::compute::buffer::grow;
use crate::compute::grid::Grid;
use crate::compute::products::{multiply, multiply_plain};
use crate::compute::simd::splat;
use crate::random::Key;
use crate::{specialized, vectorized};

/// A network's genes, in either form that a pass can take.
#[derive(Clone, Copy)]
pub enum Genes<'a> {
    /// A genome as it is.
    Plain(&'a [f32]),
    /// One that has been packed.
    Packed(&'a Weights),
}

/// What a pass holds of one layer.
#[derive(Default)]
pub struct Signals {
    /// The net inputs; for softmax, the log-odds.
    pub nets: Grid,
    /// The outputs, after any dropout.
    pub outs: Grid,
    /// What dropout multiplied each output by. Read it through [`Signals::kept`].
    kept: Grid,
    dropped: bool,
}

impl Signals {
    /// What dropout multiplied each output by, if there was any.
    pub fn kept(&self) -> Option<&Grid> {
        self.dropped.then_some(&self.kept)
    }

    fn drop_out(&mut self, rate: f32, key: Key) {
        self.dropped = true;
        draw_mask(rate, key, self.kept.shaped_like(&self.outs));
        vectorized!(simd => self.outs.update(simd, [&self.kept], #[inline(always)] |_, out, [kept]| out * kept));
    }
}

/// Fills `mask` with zeros at the given rate, and elsewhere with the factor that keeps its mean at 1.
pub fn draw_mask(rate: f32, key: Key, mask: &mut Grid) {
    key.fill_uniform(mask);
    vectorized!(simd => mask.update(simd, [], #[inline(always)] |_, draw, []| {

        let (dropped, kept) = (splat(simd, 0.0), splat(simd, 1.0 / (1.0 - rate)));
        draw.simd_lt(2.0 * rate - 1.0).select(dropped, kept)
    }));
}

/// Rows on their way through a network. Its memory is reused from one pass to the next.
#[derive(Default)]
pub struct Pass {
    /// The input, then each layer that has been run.
    signals: Vec<Signals>,
    targets: Grid,
    own_targets: bool,
    /// If the targets have gaps, the same with the outputs in them.
    gapless: Grid,
    has_gaps: bool,
    /// The batch that is loaded, if it can be known again.
    held: Option<(Series, Key, usize)>,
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

    /// What the first layer reads, for the caller to fill.
    pub fn input_mut(&mut self) -> &mut Grid {
        self.held = None;
        &mut grow(&mut self.signals, 1)[0].outs
    }

    /// Exchanges the memory in which each layer's inputs are kept, so that they can outlast the pass.
    pub fn swap_inputs(&mut self, inputs: &mut [Grid]) {
        self.held = None;
        for (signals, inputs) in grow(&mut self.signals, inputs.len()).iter_mut().zip(inputs) {
            std::mem::swap(&mut signals.outs, inputs);
        }
    }

    /// What layer `index` reads.
    pub fn input(&self, index: usize) -> &Grid {
        &self.signals[index].outs
    }

    /// What layer `index` made.
    pub fn layer(&self, index: usize) -> &Signals {
        &self.signals[index + 1]
    }

    /// The outputs wanted for the batch that went through the network. A gap wants what it got.
    pub fn targets(&self) -> &Grid {
        if self.has_gaps { &self.gapless } else { self.given_targets() }
    }

    fn given_targets(&self) -> &Grid {
        if self.own_targets { &self.targets } else { self.input(0) }
    }

    /// Loads a batch and takes it through the whole network, with its dropout.
    pub fn forward(&mut self, network: &Network, genes: Genes, batch: &Batch) {
        self.load(batch);
        for (index, layer) in network.layers.iter().enumerate() {
            self.advance(index, layer.activation, |input, nets| match genes {
                Genes::Packed(weights) => multiply(input, &weights.layers()[index], nets),
                Genes::Plain(genome) => {
                    let (weights, biases) = layer.parameters(genome);
                    multiply_plain(input, weights, biases, nets);
                }
            });
            if let Some(&rate) = batch.disturbance.dropout.get(index).filter(|&&rate| rate > 0.0) {
                self.signals[index + 1].drop_out(rate, batch.key.at(index as u64 + 1));
            }
        }
        if self.has_gaps {
            let grids = [&self.targets, &self.signals[network.layers.len()].outs];
            vectorized!(simd => self.gapless.map(simd, grids, #[inline(always)] |[target, out]| {
                target.simd_eq(target).select(target, out)
            }));
        }
    }

    /// Loads a batch's inputs, with their noise, and its targets.
    pub fn load(&mut self, batch: &Batch) {
        let noise = batch.disturbance.noise;
        let identity = batch.series.map(|series| (series, batch.key, batch.rows.len()));
        if identity.is_some() && identity == self.held {
            return;
        }
        batch.load(batch.examples.inputs, self.input_mut());
        self.own_targets = noise > 0.0 || batch.examples.targets.is_some();
        if self.own_targets {
            batch.load(batch.examples.wanted(), &mut self.targets);
        }
        self.has_gaps = batch.examples.targets.is_some() && !self.targets.all_finite();
        if noise > 0.0 {
            batch.disturbance.noise_kind.corrupt(noise, batch.key.at(0), self.input_mut());
        }
        self.held = identity;
    }

    /// Runs the `index`-th layer of this pass. `product` makes its net inputs from its inputs.
    pub fn advance(
        &mut self,
        index: usize,
        activation: Activation,
        product: impl FnOnce(&Grid, &mut Grid),
    ) {
        let (below, above) = grow(&mut self.signals, index + 2).split_at_mut(index + 1);
        let Signals { nets, outs, dropped, .. } = &mut above[0];
        product(&below[index].outs, nets);
        *dropped = false;
        activate(activation, nets, outs);
    }

    /// The sum of the loss over the batch that went through the whole network.
    pub fn total_loss(&self, network: &Network, loss: Loss) -> f64 {
        let top = self.layer(network.layers.len() - 1);
        loss.total(network.top().activation, &top.nets, &top.outs, self.given_targets())
    }
}

fn activate(activation: Activation, nets: &mut Grid, outs: &mut Grid) {
    if activation == Activation::Softmax {
        to_log_odds(nets);
    }
    vectorized!(simd => specialized!(activation => {
        outs.map(simd, [nets], #[inline(always)] |[net]| activation.apply(simd, net))
    }));
}
