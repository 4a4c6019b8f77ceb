//! The part of a tile's row that a kernel holds in registers.

use fearless_simd::prelude::*;

use super::simd::{load, splat, store, width};
use super::tiles::{LANES, Lanes};

/// Two vectors of neighbouring lanes: what a kernel holds of one row of a tile.
pub type Pair<S> = [<S as Simd>::f32s; 2];

/// The first lane of each [`Pair`] that is needed to cover `lanes` lanes.
#[inline(always)]
pub fn pairs<S: Simd>(simd: S, lanes: usize) -> impl Iterator<Item = usize> {
    (0..lanes.min(LANES).div_ceil(2 * width(simd))).map(move |index| index * 2 * width(simd))
}

/// The pair that starts at `lane`.
#[inline(always)]
pub fn load_pair<S: Simd>(simd: S, row: &Lanes, lane: usize) -> Pair<S> {
    let lane = lane & (LANES - 2 * width(simd));
    [load(simd, &row.0, lane), load(simd, &row.0, lane + width(simd))]
}

/// Writes the pair that starts at `lane`.
#[inline(always)]
pub fn store_pair<S: Simd>(simd: S, pair: Pair<S>, row: &mut Lanes, lane: usize) {
    let lane = lane & (LANES - 2 * width(simd));
    store(simd, pair[0], &mut row.0, lane);
    store(simd, pair[1], &mut row.0, lane + width(simd));
}

/// `pair * factor + sum`.
#[inline(always)]
pub fn add_scaled<S: Simd>(simd: S, sum: Pair<S>, pair: Pair<S>, factor: f32) -> Pair<S> {
    let factor = splat(simd, factor);
    [pair[0].mul_add(factor, sum[0]), pair[1].mul_add(factor, sum[1])]
}

/// The sum over a tile's rows of the pair at `lane`.
#[inline(always)]
pub fn column_sums<S: Simd>(simd: S, tile: &[Lanes], lane: usize) -> Pair<S> {
    let mut sums = [splat(simd, 0.0); 2];
    for row in tile {
        sums = add_scaled(simd, sums, load_pair(simd, row, lane), 1.0);
    }
    sums
}
