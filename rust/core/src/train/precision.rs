//! The choice between int8 and float32 products, made anew at each validation.

use fearless_simd::prelude::*;
use serde::Deserialize;

use crate::compute::grid::{Grid, with_scratch};
use crate::compute::products::Precision;
use crate::compute::simd::{load, splat, steps};
use crate::network::Network;
use crate::network::loss::Loss;
use crate::network::pass::{Genes, Pass};
use crate::network::rows::{Batch, Matrix};
use crate::network::weights::Weights;
use crate::vectorized;

/// With fewer genes than this, or fewer rows in a batch, rounding costs about what it saves.
const LEAST_GENES: usize = 40_000;
const LEAST_ROWS: usize = 32;
/// A value this many times the data's root mean square would spoil the scale of its neighbours.
const WILD: f64 = 16.0;
/// The share of the squared error by which rounding may move the outputs. Training ends about a
/// third of that share worse. Under a budget of time, float32 would cost more by halving the steps.
const BEARABLE_NOISE: f64 = 0.03;
const BEARABLE_AGAINST_TIME: f64 = 0.1;
/// The training rows on which that is measured.
pub const TRIAL_ROWS: usize = 128;

/// The precision that the user asks for.
#[derive(Clone, Copy, Deserialize, PartialEq, Eq)]
#[serde(rename_all = "kebab-case")]
pub enum Wanted {
    /// Int8 for as long as it is faster and does no harm.
    Auto,
    /// Always int8.
    Int8,
    /// Always float32.
    Float32,
}

impl Wanted {
    /// Settles what can be settled before training.
    pub fn for_run(self, network: &Network, batch_size: usize, inputs: Matrix) -> Self {
        let faster =
            Precision::int8_is_fast() && network.genes() >= LEAST_GENES && batch_size >= LEAST_ROWS;
        if self == Self::Auto && (!faster || has_heavy_tails(inputs)) {
            Self::Float32
        } else {
            self
        }
    }
}

fn has_heavy_tails(inputs: Matrix) -> bool {
    let (mut squares, mut largest) = (0.0, 0f32);
    vectorized!(simd => for values in inputs.values.chunks(4096) {
        let (mut sum, mut most) = (splat(simd, 0.0), splat(simd, 0.0));
        for at in steps(simd, values.len()) {
            let value = load(simd, values, at);
            (sum, most) = (value.mul_add(value, sum), most.max(value.abs()));
        }
        squares += f64::from(sum.reduce_sum());
        largest = largest.max(most.reduce_max());
    });
    f64::from(largest) > WILD * (squares / inputs.values.len() as f64).sqrt()
}

/// Whether rounding moves a genome's outputs on some rows by little, beside their error.
pub fn rounding_is_bearable(
    network: &Network,
    genome: &[f32],
    batch: &Batch,
    timed: bool,
    weights: &mut Weights,
) -> bool {
    let top = network.layers.len() - 1;
    with_scratch(|[exact]: &mut [Grid; 1]| {
        let mut run = |precision, then: &mut dyn FnMut(&Pass) -> f64| {
            weights.pack(network, genome, precision);
            Pass::with(|pass| {
                pass.forward(network, Genes::Packed(weights), batch);
                then(pass)
            })
        };
        let error = run(Precision::Float32, &mut |pass| {
            vectorized!(simd => exact.map(simd, [&pass.layer(top).outs], #[inline(always)] |[out]| out));
            pass.total_loss(network, Loss::Mse)
        });
        let noise = run(Precision::Int8, &mut |pass| {
            let outs = &pass.layer(top).outs;
            Loss::Mse.total(network.top().activation, outs, outs, exact)
        });
        noise <= error * if timed { BEARABLE_AGAINST_TIME } else { BEARABLE_NOISE }
    })
}
