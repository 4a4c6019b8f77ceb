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

/// One step of a rule.
#[derive(Clone, Copy)]
pub struct Optimizer {
    rule: Rule,
    rate: f32,
    momentum: f32,
    /// What undoes the bias of Adam's two averages towards their start at zero.
    corrections: [f32; 2],
}

impl Optimizer {
    /// Step `number`, from 0. `momentum` is the decay of the mean gradient.
    pub fn new(rule: Rule, rate: f32, momentum: f32, number: u64) -> Self {
        let correction =
            |decay: f32| (1.0 / (1.0 - f64::from(decay).powf(number as f64 + 1.0))) as f32;
        Self { rule, rate, momentum, corrections: [momentum, SECOND_DECAY].map(correction) }
    }

    /// Steps as many genes as the gradient has values. `state` is they and the rule's averages.
    ///
    /// Adam's weight decay is decoupled, as in AdamW. The other rules add it to the gradient.
    pub fn step(self, weight_decay: f32, gradient: &[f32], state: [&mut [f32]; 3]) {
        vectorized!(simd => self.kernel(simd, weight_decay, gradient, state));
    }

    #[inline(always)]
    fn kernel<S: Simd>(self, simd: S, weight_decay: f32, gradient: &[f32], state: [&mut [f32]; 3]) {
        let ([genes, first, second], decay) = (state, self.momentum);
        for at in steps(simd, gradient.len()) {
            let (slope, gene) = (load(simd, gradient, at), load(simd, genes, at));
            let direction = match self.rule {
                Rule::Plain => gene.mul_add(weight_decay, slope),
                Rule::Momentum => {
                    average(simd, first, at, decay, gene.mul_add(weight_decay, slope))
                }
                Rule::Adam => {
                    let mean = average(simd, first, at, decay, slope * (1.0 - decay));
                    let square = average(
                        simd,
                        second,
                        at,
                        SECOND_DECAY,
                        slope * slope * (1.0 - SECOND_DECAY),
                    );
                    let size = (square * self.corrections[1]).sqrt() + EPSILON;
                    gene.mul_add(weight_decay, mean * self.corrections[0] / size)
                }
            };
            store(simd, direction.mul_add(-self.rate, gene), genes, at);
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
