//! Activation functions.

use fearless_simd::prelude::*;
use serde::Deserialize;

use crate::compute::grid::Grid;
use crate::compute::simd::{exp, first_lanes, load, log_ratio, splat, steps, store};
use crate::vectorized;

/// A leaky ReLU's slope below zero.
const LEAK: f32 = 0.01;

/// What a neuron does to its net input.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Eq)]
#[serde(rename_all = "kebab-case")]
pub enum Activation {
    /// x.
    Linear,
    /// max(x, 0).
    Relu,
    /// max(x, 0.01 x).
    LeakyRelu,
    /// 1 / (1 + e^-x).
    Logistic,
    /// The hyperbolic tangent.
    Tanh,
    /// 1 if x is above zero, else 0.
    Step,
    /// e^x over the layer's sum of e^x. [`to_log_odds`] reduces it to the logistic function.
    Softmax,
}

/// Compiles an expression once for each common activation, with the variable as a constant.
#[macro_export]
macro_rules! specialized {
    ($activation:ident => $body:expr) => {
        $crate::specialized!($activation => $body; Linear Relu Logistic)
    };
    ($activation:ident => $body:expr; $($common:ident)+) => {
        match $activation {
            $($crate::network::activation::Activation::$common => {
                let $activation = $crate::network::activation::Activation::$common;
                $body
            })+
            _ => $body,
        }
    };
}

impl Activation {
    /// The output for a net input.
    #[inline(always)]
    pub fn apply<S: Simd>(self, simd: S, net: S::f32s) -> S::f32s {
        let (zero, one) = (splat(simd, 0.0), splat(simd, 1.0));
        match self {
            Self::Linear => net,
            Self::Relu => zero.max(net),
            Self::LeakyRelu => net.max(net * LEAK),
            Self::Logistic | Self::Softmax => one / (exp(simd, -net) + 1.0),
            Self::Tanh => splat(simd, 2.0) / (exp(simd, net * -2.0) + 1.0) - 1.0,
            Self::Step => net.simd_gt(zero).select(one, zero),
        }
    }

    /// The output that training probes: a step becomes a ramp from -1 to 1, the rest are unchanged.
    #[inline(always)]
    pub fn relaxed<S: Simd>(self, simd: S, net: S::f32s) -> S::f32s {
        match self {
            Self::Step => net.mul_add(0.5, 0.5).max(0.0).min(1.0),
            _ => self.apply(simd, net),
        }
    }

    /// The derivative of [`Activation::relaxed`], for backpropagation alone.
    ///
    /// For softmax it is the output; the caller takes the row's share off afterwards.
    #[inline(always)]
    pub fn slope<S: Simd>(self, simd: S, net: S::f32s) -> S::f32s {
        let (zero, one, out) = (splat(simd, 0.0), splat(simd, 1.0), self.apply(simd, net));
        match self {
            Self::Linear => one,
            Self::Relu => net.simd_gt(zero).select(one, zero),
            Self::LeakyRelu => net.simd_gt(zero).select(one, splat(simd, LEAK)),
            Self::Logistic => out * (one - out),
            Self::Tanh => one - out * out,
            Self::Step => net.abs().simd_lt(one).select(splat(simd, 0.5), zero),
            Self::Softmax => out,
        }
    }

    /// Roughly how far the net input must go to change the output by one.
    pub fn unit(self) -> f32 {
        match self {
            Self::Logistic | Self::Softmax => 4.0,
            Self::Step => 2.0,
            _ => 1.0,
        }
    }

    /// A net input that gives about this output.
    pub fn net_for(self, output: f32) -> f32 {
        let share = output.clamp(0.001, 0.999);
        match self {
            Self::Linear | Self::Relu | Self::LeakyRelu => output,
            Self::Logistic => (share / (1.0 - share)).ln(),
            Self::Tanh => output.clamp(-0.998, 0.998).atanh(),
            Self::Step => 2.0 * share - 1.0,
            Self::Softmax => share.ln(),
        }
    }
}

/// Takes from each net input the log-sum-exp of the others in its row.
///
/// A softmax output is the logistic function of the result, so each neuron can be probed on its
/// own with the others held fixed.
pub fn to_log_odds(nets: &mut Grid) {
    vectorized!(simd => for row in 0..nets.rows() {
        let columns = nets.columns();
        row_to_log_odds(simd, nets.from_mut(row, 0), columns);
    });
}

#[inline(always)]
fn row_to_log_odds<S: Simd>(simd: S, nets: &mut [f32], columns: usize) {
    let (zero, mut top) = (splat(simd, 0.0), splat(simd, f32::MIN));
    for at in steps(simd, columns) {
        top = top.max(first_lanes(simd, columns - at).select(load(simd, nets, at), top));
    }
    let top = top.reduce_max();
    // The leader is kept out of the sum, where it would round the others away.
    let leader = nets[..columns].iter().position(|&net| net == top).unwrap_or(0);
    let mut rest = zero;
    nets[leader] = f32::MIN;
    for at in steps(simd, columns) {
        rest += first_lanes(simd, columns - at).select(exp(simd, load(simd, nets, at) - top), zero);
    }
    let rest = rest.reduce_sum();
    let (total, log_total) = (1.0 + rest, top + rest.ln_1p());
    for at in steps(simd, columns) {
        let (net, inside) = (load(simd, nets, at), first_lanes(simd, columns - at));
        // With p = share / total at most a half, -ln(1 - p) is the log-ratio of p / (2 - p).
        let share = exp(simd, net - top);
        let odds = net - log_total + log_ratio(simd, share / (splat(simd, 2.0 * total) - share));
        store(simd, inside.select(odds, zero), nets, at);
    }
    nets[leader] = -rest.ln();
}
