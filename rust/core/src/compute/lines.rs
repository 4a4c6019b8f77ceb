//! The rows or columns of a matrix, laid out to be run along a tile.
//!
//! Lines come in blocks of 32. A block that is mostly zeros (pixels, ReLU outputs) keeps only its
//! other values and their positions. Its kernels then do that much less work.

use fearless_simd::prelude::*;

use super::buffer::Buffer;
use super::simd::{load, splat, steps, store, width};
use super::threads::{TOUCH, spread};
use super::tiles::{LANES, Lanes, View, grow, lanes_in};
use crate::train::genewise::knob;
use crate::vectorized;

/// The dense lines that share one pass over a tile.
pub const GROUP: usize = 8;
/// The entries of a sparse line that are summed side by side, to hide the latency of an addition.
const UNROLL: usize = 4;
/// A block with a smaller share of non-zero values is faster as lists.
pub const SPARSE_BELOW: f32 = 0.5;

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

/// Up to 32 lines of equal length.
#[derive(Default)]
pub struct Block {
    /// The number of lines.
    pub count: usize,
    /// Whether the lines are lists of their non-zero values.
    pub sparse: bool,
    /// Each line's dot products with the lines of its group; if sparse, only that with itself.
    /// Set by [`Block::measure`].
    pub overlaps: [[f32; GROUP]; LANES],
    /// What is taken from each line's values, in overlaps and sweeps, to centre it; else zero.
    pub means: [f32; LANES],
    length: usize,
    stride: usize,
    values: Buffer,
    /// Where a sparse line's values belong. Every position is below `length`.
    positions: Vec<u32>,
    entries: [usize; LANES],
}

impl Block {
    fn reshape(&mut self, count: usize, length: usize) {
        // The spare vector is room for a list's padding, and keeps lines off each other's cache sets.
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
        for at in steps(simd, lanes) {
            let inside = lane.simd_lt((lanes - at) as f32);
            for line in 0..self.count {
                let value =
                    inside.select(load(simd, values, line * distance + at), splat(simd, 0.0));
                store(simd, value, lines, line * self.stride + first + at);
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

    /// Turns the lines into lists if they are mostly zeros, or too few to fill half a group.
    pub fn compress(&mut self) {
        vectorized!(simd => self.compress_with(simd));
    }

    #[inline(always)]
    fn compress_with<S: Simd>(&mut self, simd: S) {
        let values = &mut self.values[..];
        let mut filled = 0;
        for line in values.chunks(self.stride).take(self.count) {
            for at in steps(simd, self.length) {
                filled += load(simd, line, at).simd_ne(0.0).to_bitmask().count_ones() as usize;
            }
        }
        self.sparse = filled as f32
            <= if self.length <= 288 { knob("sp1", 0.5) } else { knob("sp2", 0.3) }
                * (self.count.next_multiple_of(GROUP) * self.length) as f32;
        if !self.sparse {
            return;
        }
        let lane = S::u32s::from_fn(simd, |lane| lane as u32);
        let positions = grow(&mut self.positions, self.count * self.stride).chunks_mut(self.stride);
        for ((line, positions), entries) in
            values.chunks_mut(self.stride).zip(positions).zip(&mut self.entries)
        {
            let mut kept = 0;
            for at in steps(simd, self.length) {
                let value = load(simd, line, at);
                let keep = value.simd_ne(0.0);
                store(simd, value.compress(keep), line, kept);
                let places = (lane + at as u32).min(self.length as u32 - 1).compress(keep);
                places.store_slice(&mut positions[kept..kept + width(simd)]);
                kept += keep.to_bitmask().count_ones() as usize;
            }
            line[kept..kept + 16].fill(0.0);
            positions[kept..kept + UNROLL].fill(0);
            *entries = kept.next_multiple_of(UNROLL);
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
            let used = if self.sparse { self.entries[line] } else { self.length };
            let (own, mut sum, mut squares) = (&values[line * self.stride..], zero, zero);
            for at in steps(simd, used) {
                sum += load(simd, own, at);
                squares = load(simd, own, at).mul_add(load(simd, own, at), squares);
            }
            let mean = if centred { sum.reduce_sum() / length } else { 0.0 };
            self.means[line] = mean;
            self.overlaps[line][line % GROUP] =
                (squares.reduce_sum() - length * mean * mean).max(0.0);
            for other in (line - line % GROUP..line).filter(|_| !self.sparse) {
                let (theirs, mut sums) = (&values[other * self.stride..], [zero; 2]);
                for at in steps(simd, used) {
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

    /// The lines of a dense block as a matrix.
    pub fn matrix(&self) -> ndarray::ArrayView2<'_, f32> {
        use ndarray::ShapeBuilder;
        let shape = (self.count, self.length).strides((self.stride, 1));
        ndarray::ArrayView2::from_shape(shape, &self.values).expect("the buffer holds every line")
    }

    #[inline(always)]
    fn list(
        &self,
        line: usize,
        tile: &[Lanes],
    ) -> impl Iterator<Item = (&[f32; UNROLL], &[u32; UNROLL])> + use<'_> {
        assert!(self.sparse && self.length <= tile.len());
        let range = line * self.stride..line * self.stride + self.entries[line];
        self.values[range.clone()].as_chunks().0.iter().zip(self.positions[range].as_chunks().0)
    }

    /// A sparse line's dot product with each lane of a pair.
    #[inline(always)]
    pub fn sparse_dot<S: Simd>(
        &self,
        simd: S,
        line: usize,
        tile: &[Lanes],
        lane: usize,
    ) -> Pair<S> {
        let mut sums = [[splat(simd, 0.0); 2]; UNROLL];
        for (values, positions) in self.list(line, tile) {
            for i in 0..UNROLL {
                // SAFETY: positions are below `length`, which `list` checked against the tile.
                let row = unsafe { tile.get_unchecked(positions[i] as usize) };
                sums[i] = add_scaled(simd, sums[i], load_pair(simd, row, lane), values[i]);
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
        for (&values, &positions) in self.list(line, tile) {
            for i in 0..UNROLL {
                // SAFETY: positions are below `length`, which `list` checked against the tile.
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

    #[inline(always)]
    fn group(&self, first: usize) -> [&[f32]; GROUP] {
        let mut lines = [&[][..]; GROUP];
        for i in 0..GROUP {
            lines[i] = &self.values[(first + i) * self.stride..][..self.length];
        }
        lines
    }

    /// The dot products of the dense lines `first .. first + 8` with each lane of a pair.
    #[inline(always)]
    pub fn dense_dots<S: Simd>(
        &self,
        simd: S,
        first: usize,
        tile: &[Lanes],
        lane: usize,
    ) -> [Pair<S>; GROUP] {
        let (lines, tile) = (self.group(first), &tile[..self.length]);
        let mut dots = [[splat(simd, 0.0); 2]; GROUP];
        for part in 0..GROUP / in_registers(simd) {
            let mut sums = [[splat(simd, 0.0); 2]; GROUP];
            for at in 0..self.length {
                let row = load_pair(simd, &tile[at], lane);
                for i in 0..in_registers(simd) {
                    sums[i] =
                        add_scaled(simd, sums[i], row, lines[part * in_registers(simd) + i][at]);
                }
            }
            for i in 0..in_registers(simd) {
                dots[part * in_registers(simd) + i] = sums[i];
            }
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
        let (lines, tile, steps) = (self.group(first), &mut tile[..self.length], *steps);
        for part in 0..GROUP / in_registers(simd) {
            for at in 0..self.length {
                let mut row = load_pair(simd, &tile[at], lane);
                for i in part * in_registers(simd)..(part + 1) * in_registers(simd) {
                    row = add_scaled(simd, row, steps[i], lines[i][at]);
                }
                store_pair(simd, row, &mut tile[at], lane);
            }
        }
    }
}

/// How many lines' pairs fit in the registers: AVX-512 has 32, and narrower sets may have 16.
#[inline(always)]
fn in_registers<S: Simd>(simd: S) -> usize {
    if width(simd) == 16 { GROUP } else { GROUP / 2 }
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
        spread(count * length * TOUCH, blocks, |(index, block)| fill(block, index));
    }

    /// Takes the rows of a matrix.
    pub fn take_rows(&mut self, matrix: View) {
        self.fill(matrix.rows, matrix.columns, |block, index| {
            block.take_rows(matrix, index);
            block.compress();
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

/// The sum over a tile's rows of the pair at `lane`.
#[inline(always)]
pub fn column_sums<S: Simd>(simd: S, tile: &[Lanes], lane: usize) -> Pair<S> {
    let mut sums = [splat(simd, 0.0); 2];
    for row in tile {
        sums = add_scaled(simd, sums, load_pair(simd, row, lane), 1.0);
    }
    sums
}
