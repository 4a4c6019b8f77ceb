//! Activation functions.

use fearless_simd::prelude::*;
use serde::Deserialize;

use crate::compute::simd::{exp, splat};
use crate::compute::tiles::Tiles;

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
            Self::Relu => net.simd_lt(zero).select(zero, net),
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
pub fn to_log_odds(nets: &mut Tiles) {
    for row in 0..nets.rows() {
        let values = nets.row(row).flatten().copied().enumerate();
        let (leader, top) = values
            .clone()
            .fold((0, f32::MIN), |best, next| if next.1 > best.1 { next } else { best });
        // The leader is kept out of the sum, where it would round the others away.
        let others = values.filter(|&(column, _)| column != leader);
        let rest =
            others.map(|(_, net)| f64::from(net - top).exp()).sum::<f64>().max(f64::MIN_POSITIVE);
        for (column, net) in nets.row_mut(row).flatten().enumerate() {
            let below = f64::from(*net - top);
            let others = if column == leader { rest } else { 1.0 + rest - below.exp() };
            *net = (below - others.ln()) as f32;
        }
    }
}
