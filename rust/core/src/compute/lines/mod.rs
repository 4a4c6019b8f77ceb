//! The rows or columns of a matrix, laid out to be run along a tile.
//!
//! Lines come in blocks of 32. A block that is mostly zeros (pixels, ReLU outputs) keeps only its
//! other values and their positions. Its kernels then do that much less work.

mod kernels;

use fearless_simd::prelude::*;
pub use kernels::in_registers;

use super::buffer::Buffer;
use super::simd::{load, splat, steps, store, width};
use super::threads::{TOUCH, parallel_for};
use super::tiles::{LANES, View, grow, lanes_in};
use crate::vectorized;

/// The dense lines that share one pass over a tile.
pub const GROUP: usize = 8;
/// The sparse lines, or entries of one, that are summed side by side to hide an addition's latency.
pub const UNROLL: usize = 4;
/// Lines are run along this many rows of a tile at a time: 32 KiB, within the first-level cache.
pub const SEGMENT: usize = 256;

/// Up to 32 lines of equal length.
#[derive(Default)]
pub struct Block {
    /// With `length`, these two guard the kernels' unchecked reads, so only this module sets them.
    count: usize,
    sparse: bool,
    /// Each line's dot products with the lines of its group; if sparse, only that with itself.
    /// Set by [`Block::measure`].
    pub overlaps: [[f32; GROUP]; LANES],
    /// What is taken from each line's values, in overlaps and sweeps, to centre it; else zero.
    pub means: [f32; LANES],
    length: usize,
    stride: usize,
    values: Buffer,
    /// Where a sparse line's values belong. A segment's list starts where the segment does, and
    /// zeros fill the rest of it. Every position, also a zero's, is below `length`.
    positions: Vec<u32>,
    /// The length of each line's list, for each segment.
    entries: Vec<[usize; LANES]>,
    /// For each segment, the lines from the longest list to the shortest. Set for products only.
    ranking: Vec<[u16; LANES]>,
}

impl Block {
    /// The number of lines.
    #[inline(always)]
    pub fn count(&self) -> usize {
        self.count
    }

    /// Whether the lines are lists of their non-zero values.
    #[inline(always)]
    pub fn is_sparse(&self) -> bool {
        self.sparse
    }

    fn reshape(&mut self, count: usize, length: usize) {
        // The spare vector keeps lines off each other's cache sets.
        self.stride = length.next_multiple_of(LANES) + 16;
        (self.count, self.length, self.sparse) = (count, length, false);
        self.values.resize(count.next_multiple_of(GROUP) * self.stride);
        self.values[count * self.stride..].fill(0.0);
    }

    /// Takes rows `32 * index ..` of a matrix.
    pub fn take_rows(&mut self, matrix: View, index: usize) {
        self.reshape(lanes_in(matrix.rows, index), matrix.columns);
        for tile in 0..matrix.columns.div_ceil(LANES) {
            let (values, distance) = matrix.tile(tile);
            let (values, lanes) =
                (&values[index * LANES * distance..], lanes_in(matrix.columns, tile));
            vectorized!(simd => self.copy_tile(simd, values, distance, tile * LANES, lanes));
        }
    }

    #[inline(always)]
    fn copy_tile<S: Simd>(
        &mut self,
        simd: S,
        values: &[f32],
        distance: usize,
        first: usize,
        lanes: usize,
    ) {
        let lane = S::f32s::from_fn(simd, |lane| lane as f32);
        let lines = &mut self.values[..];
        for at in steps(simd, lanes.next_multiple_of(16)) {
            let (inside, from) = (lane.simd_lt(lanes as f32 - at as f32), at.min(lanes));
            for line in 0..self.count {
                let value = load(simd, values, line * distance + from);
                store(
                    simd,
                    inside.select(value, splat(simd, 0.0)),
                    lines,
                    line * self.stride + first + at,
                );
            }
        }
    }

    /// Takes columns `32 * index ..` of a matrix.
    pub fn take_columns(&mut self, matrix: View, index: usize) {
        self.reshape(lanes_in(matrix.columns, index), matrix.rows);
        for block in 0..matrix.rows.div_ceil(LANES) {
            matrix.transpose_square(block, index, &mut self.values[block * LANES..], self.stride);
        }
    }

    /// Turns the lines into lists if a product is faster that way.
    pub fn compress_for_product(&mut self) {
        vectorized!(simd => self.compress(simd, 0.6));
        if !self.sparse {
            return;
        }
        let segments = self.segments();
        for (ranking, entries) in grow(&mut self.ranking, segments).iter_mut().zip(&self.entries) {
            let ranking = &mut ranking[..self.count];
            for (line, key) in ranking.iter_mut().enumerate() {
                *key = ((SEGMENT - entries[line]) * LANES + line) as u16;
            }
            ranking.sort_unstable();
            ranking.iter_mut().for_each(|key| *key %= LANES as u16);
        }
    }

    /// The lines of a product that are `first .. first + N` in the order in which it takes them.
    ///
    /// Lists that run side by side last as long as the longest, so like ones go together.
    #[inline(always)]
    pub fn in_turn<const N: usize>(&self, first: usize, segment: usize) -> [usize; N] {
        std::array::from_fn(|i| {
            if self.sparse { self.ranking[segment][first + i].into() } else { first + i }
        })
    }

    /// Turns the lines into lists if a sweep, which also writes the tile, is faster that way.
    pub fn compress_for_sweep(&mut self) {
        vectorized!(simd => self.compress(simd, if self.length <= SEGMENT { 0.4 } else { 0.25 }));
    }

    /// Makes lists if under `share` of the values, in whole groups of lines, are not zero.
    #[inline(always)]
    fn compress<S: Simd>(&mut self, simd: S, share: f32) {
        let (values, mut filled) = (&mut self.values[..], 0);
        for line in values.chunks(self.stride).take(self.count) {
            for at in steps(simd, self.length) {
                filled += load(simd, line, at).simd_ne(0.0).to_bitmask().count_ones() as usize;
            }
        }
        self.sparse =
            filled as f32 <= share * (self.count.next_multiple_of(GROUP) * self.length) as f32;
        if !self.sparse {
            return;
        }
        let (lane, last) = (S::u32s::from_fn(simd, |lane| lane as u32), self.length as u32 - 1);
        let positions = grow(&mut self.positions, self.count * self.stride);
        for (segment, entries) in
            grow(&mut self.entries, self.length.div_ceil(SEGMENT)).iter_mut().enumerate()
        {
            let (first, length) = (segment * SEGMENT, SEGMENT.min(self.length - segment * SEGMENT));
            for line in 0..self.count {
                let range = line * self.stride + first
                    ..line * self.stride + first + length.next_multiple_of(16);
                let (values, positions, mut kept) =
                    (&mut values[range.clone()], &mut positions[range], 0);
                for at in steps(simd, values.len()) {
                    let value = load(simd, values, at);
                    let keep = value.simd_ne(0.0);
                    store(simd, value.compress(keep), values, kept);
                    let places = (lane + (first + at) as u32).min(last).compress(keep);
                    places.store_slice(&mut positions[kept..kept + width(simd)]);
                    kept += keep.to_bitmask().count_ones() as usize;
                }
                values[kept..].fill(0.0);
                positions[kept..].fill(0);
                entries[line] = kept;
            }
        }
    }

    /// Fills in [`Block::overlaps`] and, if the lines are to count as centred, [`Block::means`].
    pub fn measure(&mut self, centred: bool) {
        vectorized!(simd => self.measure_with(simd, centred));
    }

    #[inline(always)]
    fn measure_with<S: Simd>(&mut self, simd: S, centred: bool) {
        let (values, zero, length) = (&self.values[..], splat(simd, 0.0), self.length as f32);
        self.means = [0.0; LANES];
        for line in 0..self.count {
            let (own, mut sum, mut squares) = (&values[line * self.stride..], zero, zero);
            for at in steps(simd, self.length) {
                sum += load(simd, own, at);
                squares = load(simd, own, at).mul_add(load(simd, own, at), squares);
            }
            let mean = if centred { sum.reduce_sum() / length } else { 0.0 };
            self.means[line] = mean;
            self.overlaps[line][line % GROUP] =
                (squares.reduce_sum() - length * mean * mean).max(0.0);
            for other in (line - line % GROUP..line).filter(|_| !self.sparse) {
                let (theirs, mut sums) = (&values[other * self.stride..], [zero; 2]);
                for at in steps(simd, self.length) {
                    sums = [sums[1], load(simd, own, at).mul_add(load(simd, theirs, at), sums[0])];
                }
                let overlap = (sums[0] + sums[1]).reduce_sum() - length * mean * self.means[other];
                (self.overlaps[line][other % GROUP], self.overlaps[other][line % GROUP]) =
                    (overlap, overlap);
            }
        }
    }

    /// A line's squared length, after [`Block::measure`].
    #[inline(always)]
    pub fn norm(&self, line: usize) -> f32 {
        self.overlaps[line][line % GROUP]
    }

    /// The number of segments in a line.
    #[inline(always)]
    pub fn segments(&self) -> usize {
        self.length.div_ceil(SEGMENT)
    }
}

/// Any number of lines of equal length.
#[derive(Default)]
pub struct Lines {
    blocks: Vec<Block>,
    count: usize,
}

impl Lines {
    /// Makes `count` lines of `length` values, by calling `fill` with each block and its index.
    pub fn fill(&mut self, count: usize, length: usize, fill: impl Fn(&mut Block, usize) + Sync) {
        self.count = count;
        let blocks = grow(&mut self.blocks, count.div_ceil(LANES)).iter_mut().enumerate();
        parallel_for(count * length * TOUCH, blocks, |(index, block)| fill(block, index));
    }

    /// Takes the rows of a matrix.
    pub fn take_rows(&mut self, matrix: View) {
        self.fill(matrix.rows, matrix.columns, |block, index| {
            block.take_rows(matrix, index);
            block.compress_for_product();
        });
    }

    /// The number of lines.
    pub fn count(&self) -> usize {
        self.count
    }

    /// The blocks, in order.
    #[inline(always)]
    pub fn blocks(&self) -> &[Block] {
        &self.blocks[..self.count.div_ceil(LANES)]
    }

    /// The lines' mean squared length, once their blocks are measured.
    pub fn mean_norm(&self) -> f32 {
        (0..self.count).map(|line| self.blocks[line / LANES].norm(line % LANES)).sum::<f32>()
            / self.count as f32
    }
}
