//! A running mean of the covariances of a layer's inputs, and a sweep that is priced by it.
//!
//! They are stored in strips of 16 columns, whatever the processor, so a checkpoint can hold them.

use std::ops::Range;

use fearless_simd::prelude::*;

use super::Precision;
use super::inputs::Inputs;
use super::sweep::Contest;
use super::tile::{Left, accumulate, for_panel, load_row, store_row, zeros};
use crate::compute::grid::{BAND, Grid, WIDEST};
use crate::vectorized;

/// An input has covariances only with the others in its stretch of this many.
const STRETCH: usize = 1024;

/// The values that the covariances of some `columns` take, in a layer with this many `inputs`.
pub fn covariance_values(inputs: usize, columns: usize) -> usize {
    columns.next_multiple_of(WIDEST) * inputs.min(STRETCH)
}

fn stretch_of(input: usize, inputs: usize) -> Range<usize> {
    let start = input / STRETCH * STRETCH;
    start..inputs.min(start + STRETCH)
}

/// Moves the covariances of some columns a `share` of the way to those of a centred batch.
///
/// `values` holds the batch's inputs from the `first` on, and is one of the column groups wide.
pub fn blend_covariances(
    batch: &Inputs,
    (first, values): (usize, &Grid),
    share: f32,
    covariances: &mut [f32],
) {
    let (stretch, factor) = (stretch_of(first, batch.count()), share / values.rows() as f32);
    batch.dots_within(stretch.clone(), values, |row, dots| {
        let strips = covariances.chunks_exact_mut(covariance_values(batch.count(), 1));
        vectorized!(_ => for (strip, own) in strips.enumerate() {
            let rows = own[(row - stretch.start) * WIDEST..].chunks_exact_mut(WIDEST);
            for (index, own) in rows.take(dots.rows()).enumerate() {
                for (own, dot) in own.iter_mut().zip(&dots.from(index, strip * WIDEST)[..WIDEST]) {
                    *own = *own * (1.0 - share) + dot * factor;
                }
            }
        });
    });
}

/// Holds a contest along each input in turn, and adds its steps to `weights`, which have a row for
/// each input. Its dots are the covariances times the weights as they then are.
pub fn sweep_weights(covariances: &[f32], weights: &mut Grid, contest: &mut impl Contest) {
    let inputs = weights.rows();
    vectorized!(simd => for_panel!(simd, Precision::Float32, weights.columns(), |_INT8, V| {
        for first in (0..inputs).step_by(BAND) {
            let stretch = stretch_of(first, inputs);
            let own = &covariances[covariance_values(inputs, first / WIDEST * WIDEST) + first % WIDEST..];
            let (left, right) = (Left::strided(own, WIDEST), weights.from(stretch.start, 0));
            let mut dots = accumulate::<_, false, V>(simd, zeros(simd), left, right, stretch.len(), 0..stretch.len());
            for i in 0..BAND.min(inputs - first) {
                let band = &own[(first + i - stretch.start) * WIDEST..][..BAND];
                let steps = contest.choose(simd, first + i, dots[i], band[i].max(0.0));
                let mut row = load_row::<_, V>(simd, weights.from(first + i, 0));
                for v in 0..V {
                    row[v] += steps[v];
                    for later in 0..BAND {
                        dots[later][v] = steps[v].mul_add(band[later], dots[later][v]);
                    }
                }
                store_row(simd, row, weights.from_mut(first + i, 0));
            }
        }
    }));
}

/// The mean variance of a layer's inputs.
pub fn mean_variance(covariances: &[f32], inputs: usize) -> f32 {
    let own = |input: usize| {
        let strip = covariance_values(inputs, input / WIDEST * WIDEST);
        covariances[strip + input % STRETCH * WIDEST + input % WIDEST].max(0.0)
    };
    (0..inputs).map(own).sum::<f32>() / inputs as f32
}
