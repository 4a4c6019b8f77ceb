//! The anomaly score: a Mahalanobis distance on an autoencoder's code and residual together.

use fearless_simd::prelude::*;

use super::rows::Matrix;
use crate::compute::grid::{Grid, with_scratch};
use crate::compute::products::{Factor, Precision, column_groups, multiply};
use crate::compute::simd::{first_lanes, load, splat, steps};
use crate::{Result, require, vectorized};

/// For each feature, the range in which the network is shown it: that of the training rows, and as
/// much again on either side.
pub struct Limits {
    /// The ends of the range.
    pub low: Vec<f32>,
    /// See `low`.
    pub high: Vec<f32>,
    /// What a value outside it adds to the score. At 0, its excess goes to the residual instead.
    pub surprise: Vec<f32>,
}

/// With c a row's [`joint`] values less `centre`, the score is |Σ weight c² - ‖c x whitening‖²|.
///
/// The weights are zeros if the whitening has full rank. Else it takes back what they overstate.
pub struct Distance {
    window: usize,
    limits: Limits,
    centre: Vec<f32>,
    weights: Option<Vec<f32>>,
    whitening: Factor,
}

/// The number of [`joint`] values.
pub fn joint_width(code: usize, inputs: usize, window: usize) -> usize {
    code + if window == 1 { inputs } else { 2 * (inputs / window) }
}

/// Puts each code beside its residual, or over a window beside each feature's mean residual and
/// then their root mean squares.
pub(super) fn joint(codes: &Grid, residuals: &Grid, window: usize, out: &mut Grid) {
    let (code, inputs) = (codes.columns(), residuals.columns());
    vectorized!(_ => out.fill(codes.rows(), joint_width(code, inputs, window), #[inline(always)] |index, row| {
        let ((own, rest), residual) = (row.split_at_mut(code), residuals.row(index));
        own.copy_from_slice(codes.row(index));
        if window == 1 {
            return rest.copy_from_slice(residual);
        }
        let (means, sizes) = rest.split_at_mut(inputs / window);
        over_window(residual, means, |value| value);
        over_window(residual, sizes, |value| value * value);
        sizes.iter_mut().for_each(|size| *size = size.sqrt());
    }));
}

/// Writes each feature's mean, over the time steps, of a function of its values.
#[inline(always)]
pub(super) fn over_window(values: &[f32], means: &mut [f32], function: impl Fn(f32) -> f32) {
    let share = means.len() as f32 / values.len() as f32;
    means.fill(0.0);
    for step in values.chunks_exact(means.len()) {
        means.iter_mut().zip(step).for_each(|(mean, &value)| *mean += share * function(value));
    }
}

impl Distance {
    /// `limits` are for a whole window, and `whitening` has a row for each of the joint values.
    pub fn new(
        window: usize,
        limits: Limits,
        centre: Vec<f32>,
        weights: Vec<f32>,
        whitening: Matrix,
    ) -> Result<Self> {
        let inputs = limits.low.len();
        require!(
            window > 0
                && inputs.is_multiple_of(window)
                && [limits.high.len(), limits.surprise.len()] == [inputs; 2]
                && [weights.len(), whitening.rows()] == [centre.len(); 2],
            "the parts of the score do not fit one another"
        );
        let mut factor = Factor::default();
        let panels = factor.reshape(whitening.rows(), whitening.columns);
        for (panel, columns) in panels.iter_mut().zip(column_groups(whitening.columns)) {
            let row = |index| &whitening.row(index)[columns.start..];
            panel.pack(Precision::Float32, (whitening.rows(), columns.len()), row);
        }
        let weights = weights.iter().any(|&weight| weight != 0.0).then_some(weights);
        Ok(Self { window, limits, centre, weights, whitening: factor })
    }

    /// The features of one time step.
    pub fn features(&self) -> usize {
        self.limits.low.len() / self.window
    }

    pub(super) fn fits(&self, code: usize, inputs: usize) -> bool {
        inputs == self.limits.low.len()
            && joint_width(code, inputs, self.window) == self.centre.len()
    }

    /// Brings rows within the limits. If any was outside, returns true and writes the `excess`.
    pub(super) fn confine(&self, rows: &mut Grid, excess: &mut Grid) -> bool {
        let Limits { low, high, .. } = &self.limits;
        let outside = vectorized!(_ => (0..rows.rows()).fold(false, |any, index| {
            let values = rows.row(index).iter().zip(low).zip(high);
            values.fold(any, |any, ((value, low), high)| any | (value < low) | (value > high))
        }));
        if outside {
            excess.fill(rows.rows(), rows.columns(), |index, excess| {
                let places = rows.row_mut(index).iter_mut().zip(excess);
                for ((value, excess), (&low, &high)) in places.zip(low.iter().zip(high)) {
                    // Gaps stay gaps, and infinities stay to be refused.
                    let given = *value;
                    *value = if given.is_finite() { given.max(low).min(high) } else { given };
                    *excess = if given.is_finite() { given - *value } else { 0.0 };
                }
            });
        }
        outside
    }

    /// Moves a row's excess to its residual. What is left in its place is each feature's surprise.
    pub(super) fn settle(&self, excess: &mut [f32], residual: &mut [f32]) {
        for ((excess, residual), &surprise) in
            excess.iter_mut().zip(residual).zip(&self.limits.surprise)
        {
            *residual -= if surprise == 0.0 { *excess } else { 0.0 };
            *excess = if *excess == 0.0 { 0.0 } else { surprise };
        }
    }

    /// Adds to a residual's size how far each input lies beyond the training rows' range, since a
    /// network may rebuild such a value well. Returns whether any does.
    #[inline(always)]
    pub(super) fn blame_extremes(&self, inputs: &[f32], residual: &mut [f32]) -> bool {
        let (mut any, limits) = (false, self.limits.low.iter().zip(&self.limits.high));
        for ((residual, input), (low, high)) in residual.iter_mut().zip(inputs).zip(limits) {
            let beyond = ((input - 0.5 * (low + high)).abs() - (high - low) / 6.0).max(0.0);
            (*residual, any) = (residual.abs() + beyond, any | (beyond > 0.0));
        }
        any
    }

    /// Writes the distance of each row. One that overflows is the largest float.
    pub(super) fn measure<'a>(
        &self,
        codes: &Grid,
        residuals: &Grid,
        scores: impl Iterator<Item = &'a mut f32>,
    ) {
        with_scratch(|[centred, whitened]| {
            joint(codes, residuals, self.window, centred);
            vectorized!(_ => for index in 0..centred.rows() {
                let values = centred.row_mut(index).iter_mut();
                values.zip(&self.centre).for_each(|(value, centre)| *value -= centre);
            });
            multiply(centred, &self.whitening, whitened);
            vectorized!(simd => for (index, score) in scores.enumerate() {
                let mut sum = splat(simd, 0.0);
                for at in steps(simd, whitened.columns()) {
                    let value = load(simd, whitened.from(index, 0), at);
                    sum = first_lanes(simd, whitened.columns() - at).select(value.mul_add(value, sum), sum);
                }
                if let Some(weights) = &self.weights {
                    for at in steps(simd, weights.len()) {
                        let value = load(simd, centred.from(index, 0), at);
                        sum -= value * value * load(simd, weights, at);
                    }
                }
                *score = sum.reduce_sum().abs().min(f32::MAX);
            });
        });
    }
}
