//! A layer's inputs over a batch, as the left factor of products that sum over its rows.

use std::ops::Range;

use fearless_simd::prelude::*;

use super::Precision;
use super::factor::{Columns, PANEL, Panel, column_groups, gather};
use super::tile::{Left, Tile, for_panel, for_precision, load_row, product, store_row};
use super::words::{self, dot, factor_for, ones, total, unsigned_top};
use crate::compute::buffer::grow;
use crate::compute::grid::{BAND, Grid, with_scratch};
use crate::compute::simd::{load, splat, steps, store};
use crate::compute::threads::{Stop, TOUCH, parallel_for};
use crate::vectorized;

/// The inputs in a block. A sweep updates its residual once for each block.
pub(super) const BLOCK: usize = PANEL;

/// What inputs are laid out for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Use {
    /// [`Inputs::dots`].
    Dots,
    /// A sweep.
    Sweep,
    /// A sweep along each input less its mean.
    CentredSweep,
}

/// Some neighbouring inputs. Under int8 a value is its input's scale x (its byte - that input's zero).
pub(super) struct Block {
    pub precision: Precision,
    /// Words that run along the batch, with a column per input.
    pub by_input: Grid,
    /// Under int8, words that run along the inputs, with a column per row of the batch.
    pub by_row: Grid,
    pub scales: Columns,
    pub zeros: Columns,
    /// The sum of each input's bytes.
    sums: Columns,
    /// What centring took from each input.
    pub means: Columns,
    /// The inputs' dot products with one another.
    pub overlaps: Grid,
}

impl Default for Block {
    fn default() -> Self {
        let ([by_input, by_row, overlaps], none) = (Default::default(), [0.0; BLOCK]);
        Self {
            precision: Precision::Float32,
            by_input,
            by_row,
            scales: none,
            zeros: none,
            sums: none,
            means: none,
            overlaps,
        }
    }
}

impl Block {
    fn fill<'a>(&mut self, shape: (usize, usize), purpose: Use, row: impl Fn(usize) -> &'a [f32]) {
        let centred = purpose == Use::CentredSweep;
        with_scratch(|[values]| {
            if self.precision == Precision::Int8 {
                gather(values, shape, row);
                vectorized!(simd => self.round(simd, values, centred));
            } else {
                gather(&mut self.by_input, shape, row);
                vectorized!(simd => self.centre(simd, centred));
            }
            if purpose != Use::Dots {
                vectorized!(simd => for_precision!(self.precision, |INT8| {
                    self.measure::<_, INT8>(simd, shape.0, values)
                }));
            }
        });
    }

    #[inline(always)]
    fn centre<S: Simd>(&mut self, simd: S, centred: bool) {
        self.means = [0.0; BLOCK];
        if centred {
            self.by_input.column_means(&mut self.means);
            let means = &self.means;
            self.by_input.update(
                simd,
                [],
                #[inline(always)]
                |column, value, []| value - load(simd, means, column),
            );
        }
    }

    #[inline(always)]
    fn round<S: Simd>(&mut self, simd: S, values: &Grid, centred: bool) {
        let (rows, stride, all) = (values.rows(), values.stride(), values.from(0, 0));
        self.by_input.reshape(rows.div_ceil(BAND), values.columns());
        let out = self.by_input.from_mut(0, 0);
        for column in steps(simd, stride) {
            // Uncentred, an input's range takes in zero, so that a constant one keeps its value.
            let start = if centred { load(simd, all, column) } else { splat(simd, 0.0) };
            let (mut low, mut high) = ([start; BAND], [start; BAND]);
            for first in (0..rows).step_by(BAND) {
                for i in 0..BAND {
                    let value = load(simd, all, (first + i).min(rows - 1) * stride + column);
                    (low[i], high[i]) = (low[i].min(value), high[i].max(value));
                }
            }
            let low = low[0].min(low[1]).min(low[2].min(low[3]));
            let range = high[0].max(high[1]).max(high[2].max(high[3])) - low;
            let (factor, mut sum) = (factor_for(simd, range, unsigned_top(simd)), splat(simd, 0.0));
            for first in (0..rows).step_by(BAND) {
                let mut band = [splat(simd, 0.0); BAND];
                for i in 0..BAND {
                    if first + i < rows {
                        band[i] = load(simd, all, (first + i) * stride + column) - low;
                    }
                }
                let word = words::round(simd, band, factor);
                sum = dot::<S, true>(simd, sum, word, ones(simd));
                store(simd, word, out, first / BAND * stride + column);
            }
            let (scale, mean) = (range / unsigned_top(simd), total(simd, sum) / rows as f32);
            let (zero, mean) = if centred {
                (mean, mean.mul_add(scale, low))
            } else {
                (-low * factor, splat(simd, 0.0))
            };
            store(simd, total(simd, sum), &mut self.sums, column);
            store(simd, scale, &mut self.scales, column);
            store(simd, zero, &mut self.zeros, column);
            store(simd, mean, &mut self.means, column);
        }
    }

    /// Makes what only a sweep needs.
    #[inline(always)]
    fn measure<S: Simd, const INT8: bool>(&mut self, simd: S, rows: usize, right: &mut Grid) {
        let (count, depth) = (self.by_input.columns(), self.by_input.rows());
        if INT8 {
            self.by_row.reshape(count.div_ceil(BAND), rows);
            words::transpose::<S, true>(simd, &self.by_input, (0, rows), &mut self.by_row, 0);
        }
        self.overlaps.reshape(count, count);
        for group in column_groups(count) {
            for_panel!(simd, self.precision, group.len(), |_INT8, V| {
                self.overlap::<S, INT8, V>(simd, (rows, depth), group, right)
            });
        }
    }

    /// Fills some columns of the overlaps, down to the diagonal.
    #[inline(always)]
    fn overlap<S: Simd, const INT8: bool, const V: usize>(
        &mut self,
        simd: S,
        (rows, depth): (usize, usize),
        group: Range<usize>,
        right: &mut Grid,
    ) {
        // As a right factor a byte must be signed, so it is taken less 128.
        let flip = if INT8 && unsigned_top(simd) > 127.0 { 0x8080_8080 } else { 0u32 };
        let [scales, zeros] = [&self.scales, &self.zeros].map(|own| &own[group.start..]);
        let (scales, zeros) = (load_row::<S, V>(simd, scales), load_row::<S, V>(simd, zeros));
        right.reshape(depth, group.len());
        for word in 0..depth {
            let mut row = load_row::<S, V>(simd, self.by_input.from(word, group.start));
            for v in 0..V {
                row[v] = S::f32s::from_bits(row[v].to_bits() ^ flip);
            }
            store_row(simd, row, right.from_mut(word, 0));
        }
        for first in (0..group.end).step_by(BAND) {
            let mut tile =
                product::<S, INT8, V>(simd, Left::columns(&self.by_input, first), right, depth);
            for i in 0..if INT8 { BAND } else { 0 } {
                for v in 0..V {
                    // For bytes a and b with the zeros y and z, over n rows:
                    // sum (a - y)(b - z) = sum ab - z sum a - y (sum b - n z).
                    let (zero, sum) = (self.zeros[first + i], self.sums[first + i]);
                    let shift = if flip == 0 { 0.0 } else { 128.0 };
                    let sums = load(simd, &self.sums, group.start + v * S::f32s::LEN);
                    let overlap = (zeros[v] - shift).mul_add(-sum, total(simd, tile[i][v]))
                        - zeros[v].mul_add(-(rows as f32), sums) * zero;
                    tile[i][v] = overlap * scales[v] * self.scales[first + i];
                }
            }
            for i in 0..BAND {
                store_row(simd, tile[i], self.overlaps.from_mut(first + i, group.start));
            }
        }
    }

    /// The dot products of a band of inputs with a panel's columns, whose bytes add up to `sums`.
    #[inline(always)]
    pub fn dots<S: Simd, const INT8: bool, const V: usize>(
        &self,
        simd: S,
        first: usize,
        words: &Grid,
        [scales, sums]: [&Columns; 2],
    ) -> Tile<S, V> {
        let left = Left::columns(&self.by_input, first);
        let mut tile = product::<S, INT8, V>(simd, left, words, self.by_input.rows());
        let (scales, sums) = (load_row::<S, V>(simd, scales), load_row::<S, V>(simd, sums));
        for i in 0..if INT8 { BAND } else { 0 } {
            for v in 0..V {
                let sum = sums[v].mul_add(-self.zeros[first + i], total(simd, tile[i][v]));
                tile[i][v] = sum * self.scales[first + i] * scales[v];
            }
        }
        tile
    }

    /// Asks for a part of what a sweep reads first. There are as many parts as a block has inputs.
    #[inline(always)]
    pub fn prefetch(&self, part: usize) {
        for grid in [&self.by_input, &self.overlaps] {
            grid.prefetch(part);
        }
    }

    /// An input's squared length.
    #[inline(always)]
    pub fn norm(&self, input: usize) -> f32 {
        self.overlaps.row(input)[input].max(0.0)
    }
}

/// A layer's inputs over a batch.
#[derive(Default)]
pub struct Inputs {
    blocks: Vec<Block>,
    count: usize,
    rows: usize,
}

impl Inputs {
    /// Lays out the inputs of several layers. `counts` gives their widths, and `row` the values of a
    /// layer and a row from a column on.
    pub fn fill_all<'a>(
        layers: &mut [Self],
        counts: impl Iterator<Item = usize> + Clone,
        (rows, precision, purpose): (usize, Precision, Use),
        stop: &Stop,
        row: impl Fn(usize, usize, usize) -> &'a [f32] + Sync,
    ) {
        let work = counts.clone().sum::<usize>() * rows * 2 * TOUCH;
        let tasks =
            layers.iter_mut().zip(counts).enumerate().flat_map(|(layer, (inputs, count))| {
                (inputs.count, inputs.rows) = (count, rows);
                let blocks = grow(&mut inputs.blocks, count.div_ceil(BLOCK)).iter_mut();
                blocks
                    .zip((0..count).step_by(BLOCK))
                    .map(move |(block, first)| (layer, block, first, count))
            });
        parallel_for(work, tasks, |(layer, block, first, count)| {
            if stop.raised() {
                return;
            }
            block.precision = precision.for_sums_of(rows);
            block.fill((rows, BLOCK.min(count - first)), purpose, |index| row(layer, index, first));
        });
    }

    pub(super) fn blocks(&self) -> &[Block] {
        &self.blocks[..self.count.div_ceil(BLOCK)]
    }

    pub(super) fn count(&self) -> usize {
        self.count
    }

    /// What centring took from each input.
    pub fn means(&self) -> impl Iterator<Item = f32> {
        self.blocks().iter().flat_map(|block| block.means).take(self.count)
    }

    /// The number of blocks, which a sweep takes in any order.
    pub fn block_count(&self) -> usize {
        self.blocks().len()
    }

    /// The inputs' mean squared length, if they are laid out for a sweep.
    ///
    /// A trace of their means is counted in, so that what centring leaves of constant inputs, which
    /// is only round-off, never passes for a signal.
    pub fn mean_norm(&self) -> f32 {
        let trace = 1e-8 * self.rows as f32;
        let norms = self.blocks().iter().flat_map(|block| {
            (0..block.overlaps.rows()).map(move |i| block.norm(i) + trace * block.means[i].powi(2))
        });
        norms.sum::<f32>() / self.count as f32
    }

    /// Multiplies the transposed inputs by a grid with a row per row of the batch, and one of
    /// [`column_groups`]. `take` gets some rows of the product at a time, after the first one's index.
    pub fn dots(&self, values: &Grid, take: impl FnMut(usize, &mut Grid)) {
        self.dots_within(0..self.count, values, take);
    }

    /// The same for some of the inputs, which start at a block.
    pub(super) fn dots_within(
        &self,
        inputs: Range<usize>,
        values: &Grid,
        mut take: impl FnMut(usize, &mut Grid),
    ) {
        let precision = self.blocks[0].precision;
        with_scratch(|[words, out]| {
            let mut panel = Panel { words: std::mem::take(words), ..Panel::default() };
            if precision == Precision::Int8 {
                panel.take(precision, values, values.rows());
            }
            let right = if precision == Precision::Int8 { &panel.words } else { values };
            for (index, block) in self
                .blocks()
                .iter()
                .enumerate()
                .take(inputs.end.div_ceil(BLOCK))
                .skip(inputs.start / BLOCK)
            {
                out.reshape(block.by_input.columns(), values.columns());
                vectorized!(simd => for_panel!(simd, precision, values.columns(), |INT8, V| {
                    for first in (0..out.rows()).step_by(BAND) {
                        let tile = block.dots::<_, INT8, V>(simd, first, right, [&panel.scales, &panel.sums]);
                        for i in 0..BAND {
                            store_row(simd, tile[i], out.from_mut(first + i, 0));
                        }
                    }
                }));
                take(index * BLOCK, out);
            }
            *words = panel.words;
        });
    }
}
