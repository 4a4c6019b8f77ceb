//! Losses.

use fearless_simd::prelude::*;
use serde::Deserialize;

use super::Layer;
use super::activation::Activation;
use crate::compute::grid::{Grid, sum};
use crate::compute::simd::{softplus, splat};
use crate::vectorized;

/// How an output is compared with its target.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Eq)]
#[serde(rename_all = "kebab-case")]
pub enum Loss {
    /// The squared error.
    Mse,
    /// The absolute error.
    L1,
    /// Binary after a logistic layer, categorical after softmax, and meaningless after any other.
    CrossEntropy,
}

impl Loss {
    fn categorical(self, activation: Activation) -> bool {
        self == Self::CrossEntropy && activation == Activation::Softmax
    }

    /// How many values a row counts as in a mean. A distribution over classes is one value.
    pub fn values_per_row(self, top: &Layer) -> usize {
        if self.categorical(top.activation) { 1 } else { top.outputs }
    }

    /// The loss of one neuron by itself. Cross-entropy reads the net input, the others the output.
    #[inline(always)]
    pub fn of_neuron<S: Simd>(
        self,
        simd: S,
        net: S::f32s,
        out: S::f32s,
        target: S::f32s,
    ) -> S::f32s {
        match self {
            Self::Mse => (out - target) * (out - target),
            Self::L1 => (out - target).abs(),
            Self::CrossEntropy => softplus(simd, net) - target * net,
        }
    }

    /// The derivative by the net input, in the form of [`Activation::slope`], for backpropagation.
    #[inline(always)]
    pub fn slope<S: Simd>(
        self,
        simd: S,
        activation: Activation,
        net: S::f32s,
        target: S::f32s,
    ) -> S::f32s {
        let (error, zero) = (activation.apply(simd, net) - target, splat(simd, 0.0));
        match self {
            Self::Mse => error * 2.0 * activation.slope(simd, net),
            Self::L1 => error
                .simd_eq(zero)
                .select(zero, activation.slope(simd, net) * splat(simd, 1.0).copysign(error)),
            Self::CrossEntropy if self.categorical(activation) => -target,
            Self::CrossEntropy => error,
        }
    }

    /// The sum over every value of a layer whose target is not a gap.
    pub fn total(self, activation: Activation, nets: &Grid, outs: &Grid, targets: &Grid) -> f64 {
        vectorized!(simd => match self {
            Self::Mse => sum(simd, [outs, targets], #[inline(always)] |[out, target]| unless_gap(simd, target, Self::Mse.of_neuron(simd, out, out, target))),
            _ if self.categorical(activation) => sum(simd, [nets, targets], #[inline(always)] |[net, target]| unless_gap(simd, target, target * softplus(simd, -net))),
            _ => sum(simd, [nets, outs, targets], #[inline(always)] |[net, out, target]| unless_gap(simd, target, self.of_neuron(simd, net, out, target))),
        })
    }
}

#[inline(always)]
fn unless_gap<S: Simd>(simd: S, target: S::f32s, loss: S::f32s) -> S::f32s {
    target.simd_eq(target).select(loss, splat(simd, 0.0))
}
