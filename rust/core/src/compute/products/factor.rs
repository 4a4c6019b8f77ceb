//! Right factors, packed in panels of columns that are as wide as a kernel's registers.

use std::ops::Range;

use fearless_simd::prelude::*;

use super::Precision;
use super::tile::{Tile, for_panel, load_row, store_row, zeros};
use super::words::{self, SIGNED_TOP, dot, factor_for, ones, total};
use crate::compute::buffer::grow;
use crate::compute::grid::{BAND, Grid, WIDEST, with_scratch};
use crate::compute::simd::{first_lanes, load, prefetch, splat, width};
use crate::vectorized;

/// The most columns in a panel.
pub(super) const PANEL: usize = 64;

/// A value for each column of a panel, and zeros after them.
pub type Columns = [f32; PANEL];

/// The columns of a matrix, in groups that one task takes.
pub fn column_groups(columns: usize) -> impl ExactSizeIterator<Item = Range<usize>> + Clone + Send {
    let size = vectorized!(simd => if width(simd) == WIDEST { PANEL } else { WIDEST });
    (0..columns).step_by(size).map(move |first| first..columns.min(first + size))
}

/// One of [`column_groups`] of a right factor.
pub struct Panel {
    pub(super) precision: Precision,
    pub(super) words: Grid,
    /// Under int8, what each column's bytes are multiplied by, and their sum.
    pub(super) scales: Columns,
    pub(super) sums: Columns,
    /// What a product adds to each column: a neuron's bias.
    pub offsets: Columns,
    /// Each column's squared length. Only a transposed factor has it.
    pub(super) norms: Columns,
}

impl Default for Panel {
    fn default() -> Self {
        let (precision, none) = (Precision::Float32, [0.0; PANEL]);
        Self {
            precision,
            words: Grid::default(),
            scales: none,
            sums: none,
            offsets: none,
            norms: none,
        }
    }
}

impl Panel {
    /// Takes `depth` rows of `columns` values. `row` may return more values than that.
    pub fn pack<'a>(
        &mut self,
        precision: Precision,
        (depth, columns): (usize, usize),
        row: impl Fn(usize) -> &'a [f32],
    ) {
        if precision == Precision::Float32 {
            self.precision = precision;
            return gather(&mut self.words, (depth, columns), row);
        }
        with_scratch(|[values]| {
            gather(values, (depth, columns), row);
            self.take(precision, values, depth);
        });
    }

    /// Takes the first `depth` rows of a grid that is one of [`column_groups`] wide.
    pub fn take(&mut self, precision: Precision, values: &Grid, depth: usize) {
        if precision == Precision::Float32 {
            return self.pack(precision, (depth, values.columns()), |row| values.from(row, 0));
        }
        self.precision = precision;
        vectorized!(simd => for_panel!(simd, Precision::Int8, values.columns(), |_INT8, V| {
            self.round::<_, V>(simd, values, depth, SIGNED_TOP)
        }));
    }

    /// Rounds each column to bytes, of which the largest has the size `top`.
    #[inline(always)]
    pub(super) fn round<S: Simd, const V: usize>(
        &mut self,
        simd: S,
        values: &Grid,
        depth: usize,
        top: f32,
    ) {
        let (mut sizes, stride) = (zeros::<S, V>(simd), V * width(simd));
        let (count, all) = (depth.div_ceil(BAND), values.from(0, 0));
        for first in (0..depth).step_by(BAND) {
            let tile = load_tile::<S, V>(simd, all, first, depth);
            for i in 0..BAND {
                for v in 0..V {
                    sizes[i][v] = sizes[i][v].max(tile[i][v].abs());
                }
            }
        }
        let ([mut factors, mut scales, mut sums, _], [a, b, c, d]) = (zeros::<S, V>(simd), sizes);
        for v in 0..V {
            factors[v] = factor_for(simd, a[v].max(b[v]).max(c[v].max(d[v])), top);
            scales[v] = splat(simd, 1.0) / factors[v];
        }
        self.words.reshape(count, values.columns());
        for (word, out) in
            self.words.from_mut(0, 0).chunks_exact_mut(stride).take(count).enumerate()
        {
            let tile = load_tile::<S, V>(simd, all, word * BAND, depth);
            store_row(simd, round_tile(simd, tile, factors, &mut sums), out);
        }
        for v in 0..V {
            sums[v] = total(simd, sums[v]);
        }
        store_row(simd, scales, &mut self.scales);
        store_row(simd, sums, &mut self.sums);
    }

    /// Becomes the transpose of some rows of a factor.
    pub(super) fn transpose(&mut self, factor: &Factor, rows: Range<usize>) {
        self.precision = factor.precision();
        vectorized!(simd => for_panel!(simd, self.precision, rows.len(), |INT8, V| {
            self.transpose_with::<_, INT8, V>(simd, factor, rows)
        }));
    }

    #[inline(always)]
    fn transpose_with<S: Simd, const INT8: bool, const V: usize>(
        &mut self,
        simd: S,
        factor: &Factor,
        rows: Range<usize>,
    ) {
        let per_word = words::depth(INT8);
        self.words.reshape(factor.columns.div_ceil(per_word), rows.len());
        if !rows.len().is_multiple_of(WIDEST) {
            self.words.from_mut(0, 0).fill(0.0);
        }
        let (mut norms, [mut sums, ..]) = (zeros::<S, V>(simd), zeros::<S, V>(simd));
        let mut first = 0;
        for panel in factor.panels() {
            let (span, columns) = ((rows.start, rows.len()), panel.words.columns());
            words::transpose::<S, INT8>(simd, &panel.words, span, &mut self.words, first);
            for column in (0..columns).step_by(BAND) {
                for i in 0..BAND {
                    let row =
                        load_row::<S, V>(simd, self.words.from((first + column + i) / per_word, 0));
                    for v in 0..V {
                        let mut value = words::value::<S, INT8>(simd, row[v], i);
                        if INT8 {
                            sums[v] += value;
                            value *= panel.scales[column + i];
                        }
                        norms[i][v] = value.mul_add(value, norms[i][v]);
                    }
                }
            }
            first += columns;
        }
        for v in 0..V {
            norms[0][v] = (norms[0][v] + norms[1][v]) + (norms[2][v] + norms[3][v]);
        }
        (self.scales, self.offsets) = ([1.0; PANEL], [0.0; PANEL]);
        store_row(simd, sums, &mut self.sums);
        store_row(simd, norms[0], &mut self.norms);
    }
}

/// The band from row `first` of a panel's values, with zeros from row `rows` on.
#[inline(always)]
pub(super) fn load_tile<S: Simd, const V: usize>(
    simd: S,
    values: &[f32],
    first: usize,
    rows: usize,
) -> Tile<S, V> {
    let (mut tile, stride) = (zeros(simd), V * width(simd));
    let values = &values[first * stride..][..BAND * stride];
    for i in 0..BAND {
        if first + i < rows {
            tile[i] = load_row(simd, &values[i * stride..]);
        }
    }
    tile
}

/// Rounds a tile times `factors` to a row of words, and adds their bytes to `sums`.
#[inline(always)]
pub(super) fn round_tile<S: Simd, const V: usize>(
    simd: S,
    tile: Tile<S, V>,
    factors: [S::f32s; V],
    sums: &mut [S::f32s; V],
) -> [S::f32s; V] {
    let mut row = factors;
    for v in 0..V {
        row[v] = words::round(simd, [tile[0][v], tile[1][v], tile[2][v], tile[3][v]], factors[v]);
        sums[v] = dot::<S, true>(simd, sums[v], ones(simd), row[v]);
    }
    row
}

/// Copies rows that may lie far apart, and may run on past `columns`, into a grid.
pub fn gather<'a>(
    grid: &mut Grid,
    (rows, columns): (usize, usize),
    row: impl Fn(usize) -> &'a [f32],
) {
    /// About how many values are fetched ahead.
    const AHEAD: usize = 1024;
    grid.reshape(rows, columns);
    let stride = grid.stride();
    let ahead = AHEAD.div_ceil(stride);
    let (values, spare) = grid.from_mut(0, 0).split_at_mut(rows * stride);
    spare.fill(0.0);
    vectorized!(simd => for (index, out) in values.chunks_exact_mut(stride).enumerate() {
        let (from, next) = (row(index), row((index + ahead).min(rows - 1)).as_ptr());
        for (at, out) in (0..).step_by(width(simd)).zip(out.chunks_exact_mut(width(simd))) {
            prefetch(next.wrapping_add(at));
            let inside = first_lanes(simd, columns.saturating_sub(at));
            inside.select(load(simd, from, at.min(columns)), splat(simd, 0.0)).store_slice(out);
        }
    });
}

/// A right factor.
#[derive(Default)]
pub struct Factor {
    panels: Vec<Panel>,
    count: usize,
    pub(super) depth: usize,
    pub(super) columns: usize,
    /// What each row's bytes are multiplied by, if it is the transpose of an int8 factor.
    pub(super) row_scales: Option<Grid>,
    norms: Grid,
}

impl Factor {
    /// Sets the shape, and returns a panel to be filled for each of [`column_groups`].
    pub fn reshape(&mut self, depth: usize, columns: usize) -> &mut [Panel] {
        (self.depth, self.columns, self.count) = (depth, columns, column_groups(columns).len());
        grow(&mut self.panels, self.count)
    }

    /// The number of rows.
    pub fn depth(&self) -> usize {
        self.depth
    }

    /// The number of columns.
    pub fn columns(&self) -> usize {
        self.columns
    }

    /// Each column's squared length, as one row, once this has become a transpose.
    pub fn norms(&self) -> &Grid {
        &self.norms
    }

    pub(super) fn panels(&self) -> &[Panel] {
        &self.panels[..self.count]
    }

    pub(super) fn precision(&self) -> Precision {
        self.panels[0].precision
    }

    /// Takes what a transpose keeps beside its panels, once those are filled.
    pub(super) fn finish_transpose(&mut self, of: &Factor) {
        let join = |grid: &mut Grid, factor: &[Panel], columns, part: fn(&Panel) -> &Columns| {
            grid.fill(1, columns, |_, row| {
                for (panel, range) in factor.iter().zip(column_groups(columns)) {
                    row[range.clone()].copy_from_slice(&part(panel)[..range.len()]);
                }
            });
        };
        join(&mut self.norms, &self.panels, self.columns, |panel| &panel.norms);
        if of.precision() == Precision::Int8 {
            join(self.row_scales.get_or_insert_default(), of.panels(), of.columns, |panel| {
                &panel.scales
            });
        } else {
            self.row_scales = None;
        }
    }
}
