//! The inner loops: a block's lines run along a tile, to read it or to add to it.

use std::ops::Range;

use fearless_simd::prelude::*;

use super::{Block, GROUP, SEGMENT, UNROLL};
use crate::compute::pair::{Pair, add_scaled, load_pair, store_pair};
use crate::compute::simd::{splat, width};
use crate::compute::tiles::Lanes;

/// How many lines' pairs fit in the registers: AVX-512 has 32, and narrower sets may have 16.
#[inline(always)]
pub fn in_registers<S: Simd>(simd: S) -> usize {
    if width(simd) == 16 { GROUP } else { UNROLL }
}

impl Block {
    /// The first `entries` values and positions of a list, whose positions all lie in `tile`.
    #[inline(always)]
    fn list(
        &self,
        line: usize,
        segment: usize,
        entries: usize,
        tile: &[Lanes],
    ) -> (&[f32], &[u32]) {
        assert!(
            self.sparse
                && self.length <= tile.len()
                && line < self.count
                && segment < self.segments()
        );
        let start = line * self.stride + segment * SEGMENT;
        (&self.values[start..][..entries], &self.positions[start..][..entries])
    }

    #[inline(always)]
    fn unrolled(
        &self,
        line: usize,
        segment: usize,
        tile: &[Lanes],
    ) -> impl Iterator<Item = (&[f32; UNROLL], &[u32; UNROLL])> + use<'_> {
        let (values, positions) =
            self.list(line, segment, self.entries[segment][line].next_multiple_of(UNROLL), tile);
        values.as_chunks().0.iter().zip(positions.as_chunks().0)
    }

    /// Adds to `sums` the dot products of one segment of some sparse lines.
    ///
    /// Each line is summed in order, so the result has the same bits as [`Block::dense_dots`].
    #[inline(always)]
    pub fn sparse_dots<S: Simd, const N: usize>(
        &self,
        simd: S,
        lines: [usize; N],
        segment: usize,
        tile: &[Lanes],
        lane: usize,
        mut sums: [Pair<S>; N],
    ) -> [Pair<S>; N] {
        let entries = lines.iter().fold(0, |most, &line| most.max(self.entries[segment][line]));
        let mut lists = [(&[][..], &[][..]); N];
        for i in 0..N {
            lists[i] = self.list(lines[i], segment, entries, tile);
        }
        for at in 0..entries {
            for i in 0..N {
                // SAFETY: `list` checked that its positions lie in the tile.
                let row = unsafe { tile.get_unchecked(lists[i].1[at] as usize) };
                sums[i] = add_scaled(simd, sums[i], load_pair(simd, row, lane), lists[i].0[at]);
            }
        }
        sums
    }

    /// One whole sparse line's dot product with each lane of a pair.
    #[inline(always)]
    pub fn sparse_dot<S: Simd>(
        &self,
        simd: S,
        line: usize,
        tile: &[Lanes],
        lane: usize,
    ) -> Pair<S> {
        let mut sums = [[splat(simd, 0.0); 2]; UNROLL];
        for segment in 0..self.segments() {
            for (values, positions) in self.unrolled(line, segment, tile) {
                for i in 0..UNROLL {
                    // SAFETY: `list` checked that its positions lie in the tile.
                    let row = unsafe { tile.get_unchecked(positions[i] as usize) };
                    sums[i] = add_scaled(simd, sums[i], load_pair(simd, row, lane), values[i]);
                }
            }
        }
        let [a, b, c, d] = sums;
        [(a[0] + b[0]) + (c[0] + d[0]), (a[1] + b[1]) + (c[1] + d[1])]
    }

    /// Adds a sparse line to each lane of a pair, times that lane's step.
    #[inline(always)]
    pub fn sparse_add<S: Simd>(
        &self,
        simd: S,
        line: usize,
        step: Pair<S>,
        tile: &mut [Lanes],
        lane: usize,
    ) {
        for segment in 0..self.segments() {
            for (&values, &positions) in self.unrolled(line, segment, tile) {
                for i in 0..UNROLL {
                    // SAFETY: `list` checked that its positions lie in the tile.
                    let row = unsafe { tile.get_unchecked_mut(positions[i] as usize) };
                    store_pair(
                        simd,
                        add_scaled(simd, load_pair(simd, row, lane), step, values[i]),
                        row,
                        lane,
                    );
                }
            }
        }
    }

    #[inline(always)]
    fn group<const N: usize>(&self, first: usize, rows: Range<usize>) -> [&[f32]; N] {
        let mut lines = [&[][..]; N];
        for i in 0..N {
            lines[i] = &self.values[(first + i) * self.stride + rows.start..][..rows.len()];
        }
        lines
    }

    /// Adds to `sums` the dot products of the dense lines `first .. first + N` over some rows.
    #[inline(always)]
    pub fn dense_dots<S: Simd, const N: usize>(
        &self,
        simd: S,
        first: usize,
        rows: Range<usize>,
        tile: &[Lanes],
        lane: usize,
        mut sums: [Pair<S>; N],
    ) -> [Pair<S>; N] {
        let rows = rows.start..rows.end.min(self.length);
        let (lines, tile) =
            (self.group::<N>(first, rows.clone()), &tile[rows.start..][..rows.len()]);
        for at in 0..tile.len() {
            let row = load_pair(simd, &tile[at], lane);
            for i in 0..N {
                sums[i] = add_scaled(simd, sums[i], row, lines[i][at]);
            }
        }
        sums
    }

    /// The dot products of the whole dense lines `first .. first + 8`.
    #[inline(always)]
    pub fn group_dots<S: Simd>(
        &self,
        simd: S,
        first: usize,
        tile: &[Lanes],
        lane: usize,
    ) -> [Pair<S>; GROUP] {
        let (zero, rows) = ([splat(simd, 0.0); 2], 0..self.length);
        let mut dots = [zero; GROUP];
        if in_registers(simd) == GROUP {
            return self.dense_dots(simd, first, rows, tile, lane, dots);
        }
        for (part, dots) in dots.as_chunks_mut::<UNROLL>().0.iter_mut().enumerate() {
            let found = self.dense_dots(
                simd,
                first + part * UNROLL,
                rows.clone(),
                tile,
                lane,
                [zero; UNROLL],
            );
            // Putting each part away in memory leaves the registers to the next.
            *std::hint::black_box(dots) = found;
        }
        dots
    }

    /// Adds the dense lines `first .. first + 8` to each lane of a pair, times that lane's steps.
    #[inline(always)]
    pub fn dense_add<S: Simd>(
        &self,
        simd: S,
        first: usize,
        steps: &[Pair<S>; GROUP],
        tile: &mut [Lanes],
        lane: usize,
    ) {
        let (lines, tile, steps) =
            (self.group::<GROUP>(first, 0..self.length), &mut tile[..self.length], *steps);
        for part in 0..GROUP / in_registers(simd) {
            for at in 0..tile.len() {
                let mut row = load_pair(simd, &tile[at], lane);
                for i in part * in_registers(simd)..(part + 1) * in_registers(simd) {
                    row = add_scaled(simd, row, steps[i], lines[i][at]);
                }
                store_pair(simd, row, &mut tile[at], lane);
            }
        }
    }
}
