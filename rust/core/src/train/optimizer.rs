//! Rules that turn a gradient into a step.

use fearless_simd::prelude::*;
use serde::Deserialize;

use crate::compute::simd::{load, splat, steps, store};
use crate::vectorized;

const SECOND_DECAY: f32 = 0.999;
const EPSILON: f32 = 1e-8;
/// Averages below this become zero; left alone they would decay into slow subnormal numbers.
const NEGLIGIBLE: f32 = 1e-30;

/// An update rule, as PyTorch defines it.
#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Rule {
    /// Plain gradient descent.
    Plain,
    /// Descent with momentum.
    Momentum,
    /// Adam (Kingma and Ba 2015).
    Adam,
}

impl Rule {
    /// How many running averages the rule keeps for each gene.
    pub fn moments(self) -> usize {
        match self {
            Self::Plain => 0,
            Self::Momentum => 1,
            Self::Adam => 2,
        }
    }
}

/// A rule and its constants.
#[derive(Clone, Copy)]
pub struct Optimizer {
    /// The rule.
    pub rule: Rule,
    /// The decay of the mean gradient.
    pub momentum: f32,
}

impl Optimizer {
    /// Takes step `number` (from 0). `state` is the genes, then the averages that the rule keeps.
    pub fn step(self, rate: f32, number: u64, gradient: &[f32], state: [&mut [f32]; 3]) {
        let unbiased =
            |decay: f32| (1.0 / (1.0 - f64::from(decay).powf(number as f64 + 1.0))) as f32;
        let (rate, second_scale) = match self.rule {
            Rule::Adam => (rate * unbiased(self.momentum), unbiased(SECOND_DECAY)),
            _ => (rate, 1.0),
        };
        vectorized!(simd => self.kernel(simd, rate, second_scale, gradient, state));
    }

    #[inline(always)]
    fn kernel<S: Simd>(
        self,
        simd: S,
        rate: f32,
        second_scale: f32,
        gradient: &[f32],
        state: [&mut [f32]; 3],
    ) {
        let ([genes, first, second], decay) = (state, self.momentum);
        for at in steps(simd, genes.len()) {
            let slope = load(simd, gradient, at);
            let direction = match self.rule {
                Rule::Plain => slope,
                Rule::Momentum => average(simd, first, at, decay, slope),
                Rule::Adam => {
                    let square = average(
                        simd,
                        second,
                        at,
                        SECOND_DECAY,
                        slope * slope * (1.0 - SECOND_DECAY),
                    );
                    average(simd, first, at, decay, slope * (1.0 - decay))
                        / ((square * second_scale).sqrt() + EPSILON)
                }
            };
            store(simd, direction.mul_add(-rate, load(simd, genes, at)), genes, at);
        }
    }
}

/// Decays a running average, adds to it and returns it.
#[inline(always)]
fn average<S: Simd>(
    simd: S,
    averages: &mut [f32],
    at: usize,
    decay: f32,
    addition: S::f32s,
) -> S::f32s {
    let value = load(simd, averages, at).mul_add(decay, addition);
    let value = value.abs().simd_lt(NEGLIGIBLE).select(splat(simd, 0.0), value);
    store(simd, value, averages, at);
    value
}
