//! The product of lines and a tile.

use fearless_simd::prelude::*;

use super::lines::{Block, GROUP, Lines, SEGMENT, UNROLL, in_registers};
use super::pair::{load_pair, pairs, store_pair};
use super::simd::{prefetch, splat};
use super::tiles::{LANES, Lanes};
use crate::vectorized;

/// Sets the first `lanes` lanes of `out[i]` to the dot products of line `i` with those of `tile`.
///
/// `next` is what the caller multiplies next. Each segment is fetched while the one before it runs.
pub fn product(lines: &Lines, tile: &[Lanes], lanes: usize, out: &mut [Lanes], next: &[f32]) {
    continue_product(true, lines, tile, lanes, out, next);
}

/// Like [`product`], but unless it is the `first` of several it adds to what `out` holds.
pub fn continue_product(
    first: bool,
    lines: &Lines,
    tile: &[Lanes],
    lanes: usize,
    out: &mut [Lanes],
    next: &[f32],
) {
    let segments = lines.blocks()[0].segments();
    for segment in 0..segments {
        let upcoming = if segment + 1 < segments {
            bytemuck::cast_slice(&tile[(segment + 1) * SEGMENT..])
        } else {
            next
        };
        // With few lines the fetches would take longer than the arithmetic that is to hide them.
        let upcoming = &upcoming
            [..upcoming.len().min(if lines.count() < LANES { 0 } else { SEGMENT * LANES })];
        let mut upcoming =
            upcoming.chunks((SEGMENT * LANES).div_ceil(lines.count()).next_multiple_of(16));
        vectorized!(simd => for (block, out) in lines.blocks().iter().zip(out.chunks_mut(LANES)) {
            let together = if block.is_sparse() { UNROLL } else { in_registers(simd) };
            for index in 0..out.len().div_ceil(together) {
                upcoming.by_ref().take(together).flat_map(|piece| piece.iter().step_by(16)).for_each(|value| prefetch(value));
                for lane in pairs(simd, lanes) {
                    add_segment(simd, block, index * together, (segment, first && segment == 0), tile, lane, out);
                }
            }
        });
    }
}

#[inline(always)]
fn add_segment<S: Simd>(
    simd: S,
    block: &Block,
    first: usize,
    segment: (usize, bool),
    tile: &[Lanes],
    lane: usize,
    out: &mut [Lanes],
) {
    if !block.is_sparse() && in_registers(simd) == GROUP {
        add_lines::<S, GROUP>(simd, block, first, segment, tile, lane, out);
    } else if !block.is_sparse() || first + UNROLL <= out.len() {
        add_lines::<S, UNROLL>(simd, block, first, segment, tile, lane, out);
    } else {
        for turn in first..out.len() {
            add_lines::<S, 1>(simd, block, turn, segment, tile, lane, out);
        }
    }
}

/// Adds one segment of `N` lines' dot products to `out`, or to zero if the sums are `fresh`.
#[inline(always)]
fn add_lines<S: Simd, const N: usize>(
    simd: S,
    block: &Block,
    first: usize,
    (segment, fresh): (usize, bool),
    tile: &[Lanes],
    lane: usize,
    out: &mut [Lanes],
) {
    let (lines, mut sums) = (block.in_turn::<N>(first, segment), [[splat(simd, 0.0); 2]; N]);
    for i in 0..N {
        if !fresh && lines[i] < out.len() {
            sums[i] = load_pair(simd, &out[lines[i]], lane);
        }
    }
    sums = if block.is_sparse() {
        block.sparse_dots(simd, lines, segment, tile, lane, sums)
    } else {
        block.dense_dots(simd, first, segment * SEGMENT..(segment + 1) * SEGMENT, tile, lane, sums)
    };
    for i in 0..N {
        if lines[i] < out.len() {
            store_pair(simd, sums[i], &mut out[lines[i]], lane);
        }
    }
}
