//! Row-major matrices that are padded for vectors, and functions mapped over them.

use std::cell::RefCell;

use fearless_simd::prelude::*;
use ndarray::{ArrayView2, ArrayViewMut2, ShapeBuilder};

use super::buffer::Buffer;
use super::simd::{first_lanes, load, prefetch_row, splat, steps, store, width};
use crate::vectorized;

/// The rows that a kernel takes at a time.
pub(super) const BAND: usize = 4;
/// The values in the widest vector.
pub(super) const WIDEST: usize = 16;

/// The same columns of several rows. Work on them runs side by side, which hides its latency.
pub type Band<S> = [<S as Simd>::f32s; BAND];

/// A matrix whose rows are padded to whole vectors, and its columns to whole bands, with zeros.
#[derive(Clone, Debug, Default)]
pub struct Grid {
    values: Buffer,
    rows: usize,
    columns: usize,
}

thread_local! {
    static SCRATCH: RefCell<Vec<Grid>> = const { RefCell::new(Vec::new()) };
}

/// Lends some of this thread's spare grids.
pub fn with_scratch<const N: usize, T>(work: impl FnOnce(&mut [Grid; N]) -> T) -> T {
    let mut grids =
        SCRATCH.with_borrow_mut(|spare| std::array::from_fn(|_| spare.pop().unwrap_or_default()));
    let result = work(&mut grids);
    SCRATCH.with_borrow_mut(|spare| spare.extend(grids.into_iter().rev()));
    result
}

impl Grid {
    /// A matrix of zeros.
    pub fn zeros(rows: usize, columns: usize) -> Self {
        let mut grid = Self::default();
        grid.reshape(rows, columns);
        grid
    }

    /// Sets the shape. The values are whatever was left there, and so is the padding.
    pub(super) fn reshape(&mut self, rows: usize, columns: usize) {
        (self.rows, self.columns) = (rows, columns);
        self.values.resize(rows.next_multiple_of(BAND) * self.stride());
    }

    /// Sets the shape, and has `write` fill each row.
    #[inline(always)]
    pub fn fill(&mut self, rows: usize, columns: usize, mut write: impl FnMut(usize, &mut [f32])) {
        self.reshape(rows, columns);
        let stride = self.stride();
        let (values, spare) = self.values.split_at_mut(rows * stride);
        for (index, row) in values.chunks_exact_mut(stride).enumerate() {
            row[stride - WIDEST..].fill(0.0);
            write(index, &mut row[..columns]);
        }
        spare.fill(0.0);
    }

    /// The number of rows.
    #[inline(always)]
    pub fn rows(&self) -> usize {
        self.rows
    }

    /// The number of columns.
    #[inline(always)]
    pub fn columns(&self) -> usize {
        self.columns
    }

    #[inline(always)]
    pub(super) fn stride(&self) -> usize {
        self.columns.next_multiple_of(WIDEST)
    }

    /// One row.
    #[inline(always)]
    pub fn row(&self, index: usize) -> &[f32] {
        &self.values[index * self.stride()..][..self.columns]
    }

    /// One row, for writing.
    #[inline(always)]
    pub fn row_mut(&mut self, index: usize) -> &mut [f32] {
        let (start, columns) = (index * self.stride(), self.columns);
        &mut self.values[start..][..columns]
    }

    /// Every value from a place on, padding included, so that whole vectors can be read.
    #[inline(always)]
    pub fn from(&self, row: usize, column: usize) -> &[f32] {
        &self.values[row * self.stride() + column..]
    }

    /// The same for writing. Whoever writes padding leaves zeros in it.
    #[inline(always)]
    pub fn from_mut(&mut self, row: usize, column: usize) -> &mut [f32] {
        let start = row * self.stride() + column;
        &mut self.values[start..]
    }

    /// Asks for the start of a row to be fetched. The row need not exist.
    #[inline(always)]
    pub fn prefetch(&self, row: usize) {
        prefetch_row(self.values.as_ptr().wrapping_add(row * self.stride()));
    }

    /// The rows, each with its padding.
    pub fn padded(&self) -> &[f32] {
        &self.values[..self.rows * self.stride()]
    }

    /// The same for writing.
    pub fn padded_mut(&mut self) -> &mut [f32] {
        let length = self.rows * self.stride();
        &mut self.values[..length]
    }

    /// Copies the matrix out, row after row.
    pub fn write_rows(&self, out: &mut [f32]) {
        for (index, row) in out.chunks_exact_mut(self.columns).enumerate() {
            row.copy_from_slice(self.row(index));
        }
    }

    /// Writes the mean of each column.
    pub fn column_means(&self, means: &mut [f32]) {
        self.column_moments::<false>(means);
    }

    /// Writes the mean square of each column.
    pub fn column_mean_squares(&self, means: &mut [f32]) {
        self.column_moments::<true>(means);
    }

    fn column_moments<const SQUARED: bool>(&self, means: &mut [f32]) {
        vectorized!(simd => for column in steps(simd, self.columns) {
            let (values, mut sums) = (&self.values[..], [splat(simd, 0.0); BAND]);
            for first in (0..self.rows).step_by(BAND) {
                for row in 0..BAND {
                    let value = load(simd, values, (first + row) * self.stride() + column);
                    sums[row] += if SQUARED { value * value } else { value };
                }
            }
            store(simd, ((sums[0] + sums[1]) + (sums[2] + sums[3])) / self.rows as f32, means, column);
        });
    }

    /// Whether no value is NaN or infinite.
    pub fn all_finite(&self) -> bool {
        vectorized!(_ => self.padded().iter().fold(true, |all, value| all & value.is_finite()))
    }

    /// The root mean square of the values.
    pub fn root_mean_square(&self) -> f32 {
        let squares =
            vectorized!(simd => sum(simd, [self], #[inline(always)] |[value]| value * value));
        (squares / (self.rows * self.columns) as f64).sqrt() as f32
    }

    pub(super) fn view(&self) -> ArrayView2<'_, f32> {
        let shape = (self.rows, self.columns).strides((self.stride(), 1));
        ArrayView2::from_shape(shape, &self.values).expect("the values fit the shape")
    }

    pub(super) fn view_mut(&mut self) -> ArrayViewMut2<'_, f32> {
        let shape = (self.rows, self.columns).strides((self.stride(), 1));
        ArrayViewMut2::from_shape(shape, &mut self.values).expect("the values fit the shape")
    }

    /// Replaces each band with a function of its first column, of itself and of the same band of
    /// some grids of this shape.
    #[inline(always)]
    pub fn update_bands<S: Simd, const N: usize>(
        &mut self,
        simd: S,
        inputs: [&Grid; N],
        function: impl Fn(usize, Band<S>, [Band<S>; N]) -> Band<S>,
    ) {
        let (rows, columns, stride, zero) =
            (self.rows, self.columns, self.stride(), splat(simd, 0.0));
        let values = &mut self.values[..];
        let inputs = same_shape(inputs, rows, columns);
        for start in (0..rows * stride).step_by(BAND * stride) {
            for column in steps(simd, stride) {
                let at = start + column;
                let mut result = [zero; BAND];
                if column < columns {
                    let mut bands = [result; N];
                    for i in 0..N {
                        // SAFETY: the band lies within the padded shape, which every grid holds.
                        bands[i] = unsafe { band(simd, inputs[i], at, stride) };
                    }
                    // SAFETY: as above.
                    result = function(column, unsafe { band(simd, values, at, stride) }, bands);
                }
                let inside = first_lanes(simd, columns.saturating_sub(column));
                for row in 0..BAND {
                    // SAFETY: as above.
                    let place = unsafe { values.get_unchecked_mut(at + row * stride..) };
                    inside.select(result[row], zero).store_slice(&mut place[..width(simd)]);
                }
            }
        }
        if !rows.is_multiple_of(BAND) {
            values[rows * stride..].fill(0.0);
        }
    }

    /// Replaces each value with a function of its column, of itself and of some grids' values.
    #[inline(always)]
    pub fn update<S: Simd, const N: usize>(
        &mut self,
        simd: S,
        inputs: [&Grid; N],
        function: impl Fn(usize, S::f32s, [S::f32s; N]) -> S::f32s,
    ) {
        self.update_bands(
            simd,
            inputs,
            #[inline(always)]
            |column, mut own, bands| {
                for row in 0..BAND {
                    own[row] = function(column, own[row], across(&bands, row, own[row]));
                }
                own
            },
        );
    }

    /// Takes the shape of another grid, to be written by [`Grid::update_bands`].
    pub fn shaped_like(&mut self, other: &Grid) -> &mut Self {
        self.reshape(other.rows, other.columns);
        self
    }

    /// Becomes a function of the values of some grids of one shape.
    #[inline(always)]
    pub fn map<S: Simd, const N: usize>(
        &mut self,
        simd: S,
        inputs: [&Grid; N],
        function: impl Fn([S::f32s; N]) -> S::f32s,
    ) {
        self.shaped_like(inputs[0]).update(
            simd,
            inputs,
            #[inline(always)]
            |_, _, values| function(values),
        );
    }
}

/// The sum of a function of the values of some grids of one shape.
#[inline(always)]
pub fn sum<S: Simd, const N: usize>(
    simd: S,
    inputs: [&Grid; N],
    function: impl Fn([S::f32s; N]) -> S::f32s,
) -> f64 {
    let (rows, columns, stride) = (inputs[0].rows, inputs[0].columns, inputs[0].stride());
    let (inputs, zero, mut total) = (same_shape(inputs, rows, columns), splat(simd, 0.0), 0.0);
    for first in (0..rows).step_by(BAND) {
        let mut sums = [zero; BAND];
        for column in steps(simd, columns) {
            let (inside, mut bands) = (first_lanes(simd, columns - column), [sums; N]);
            for i in 0..N {
                // SAFETY: the band lies within the padded shape, which every grid holds.
                bands[i] = unsafe { band(simd, inputs[i], first * stride + column, stride) };
            }
            for row in 0..BAND {
                sums[row] += inside.select(function(across(&bands, row, zero)), zero);
            }
        }
        for row in 1..BAND {
            if first + row < rows {
                sums[0] += sums[row];
            }
        }
        total += f64::from(sums[0].reduce_sum());
    }
    total
}

#[inline(always)]
fn same_shape<const N: usize>(grids: [&Grid; N], rows: usize, columns: usize) -> [&[f32]; N] {
    assert!(grids.iter().all(|grid| (grid.rows, grid.columns) == (rows, columns)));
    grids.map(|grid| &grid.values[..])
}

/// One row of each of some bands.
#[inline(always)]
fn across<V: Copy, const N: usize>(bands: &[[V; BAND]; N], row: usize, any: V) -> [V; N] {
    let mut values = [any; N];
    for i in 0..N {
        values[i] = bands[i][row];
    }
    values
}

/// # Safety
///
/// The band must lie within `values`.
#[inline(always)]
unsafe fn band<S: Simd>(simd: S, values: &[f32], at: usize, stride: usize) -> Band<S> {
    let mut band = [splat(simd, 0.0); BAND];
    for row in 0..BAND {
        let start = at + row * stride;
        // SAFETY: the caller vouches for it.
        band[row] =
            S::f32s::from_slice(simd, unsafe { values.get_unchecked(start..start + width(simd)) });
    }
    band
}
