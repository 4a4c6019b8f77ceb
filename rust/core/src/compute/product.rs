//! The product of lines and a tile.

use fearless_simd::prelude::*;

use super::lines::{Block, GROUP, Lines, pairs, store_pair};
use super::simd::prefetch;
use super::tiles::{LANES, Lanes, flat, flat_mut};
use crate::vectorized;

/// Sets the first `lanes` lanes of `out[i]` to the dot products of line `i` with those of `tile`.
///
/// `upcoming` is memory that the caller reads next; it is fetched while the arithmetic runs.
pub fn product(lines: &Lines, tile: &[Lanes], lanes: usize, out: &mut [Lanes], upcoming: &[f32]) {
    let share = upcoming.len().div_ceil(lines.count()).next_multiple_of(16);
    // With few lines the fetches would take longer than the arithmetic that is to hide them.
    let mut upcoming = if lines.count() < LANES { &[] } else { upcoming }.chunks(share.max(16));
    for (block, out) in lines.blocks().iter().zip(out.chunks_mut(LANES)) {
        if !block.sparse && crate::train::genewise::knob("blas", 0.0) > 0.0 {
            let a = block.matrix();
            let b = ndarray::ArrayView2::from_shape((a.ncols(), LANES), flat(&tile[..a.ncols()]))
                .unwrap();
            let mut c =
                ndarray::ArrayViewMut2::from_shape((a.nrows(), LANES), flat_mut(out)).unwrap();
            ndarray::linalg::general_mat_mul(1.0, &a, &b, 0.0, &mut c);
            continue;
        }
        vectorized!(simd => block_product(simd, block, tile, lanes, out, &mut upcoming));
    }
}

#[inline(always)]
fn block_product<S: Simd>(
    simd: S,
    block: &Block,
    tile: &[Lanes],
    lanes: usize,
    out: &mut [Lanes],
    upcoming: &mut std::slice::Chunks<f32>,
) {
    let together = if block.sparse { 1 } else { GROUP };
    for (index, out) in out.chunks_mut(together).enumerate() {
        for piece in upcoming.take(together) {
            piece.iter().step_by(16).for_each(|value| prefetch(value));
        }
        for lane in pairs(simd, lanes) {
            if block.sparse {
                store_pair(simd, block.sparse_dot(simd, index, tile, lane), &mut out[0], lane);
            } else {
                let dots = block.dense_dots(simd, index * GROUP, tile, lane);
                for (row, &dot) in out.iter_mut().zip(&dots) {
                    store_pair(simd, dot, row, lane);
                }
            }
        }
    }
}
