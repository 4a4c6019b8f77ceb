//! The inner loop of every product: a band of rows times a few vectors of columns, in registers.

use fearless_simd::prelude::*;

use super::words::dot;
use crate::compute::grid::{BAND, Grid};
use crate::compute::simd::{splat, width};

/// A band of rows, each `V` vectors wide.
pub type Tile<S, const V: usize> = [[<S as Simd>::f32s; V]; BAND];

/// Compiles an expression for each precision and for each number of vectors in a panel's row.
macro_rules! for_panel {
    ($simd:ident, $precision:expr, $columns:expr, |$int8:ident, $vectors:ident| $body:expr) => {
        $crate::compute::products::tile::for_precision!($precision, |$int8| {
            let stride = $columns.next_multiple_of($crate::compute::grid::WIDEST);
            let width = $crate::compute::simd::width($simd);
            match if width == 16 { stride / 16 } else { 16 / width } {
                1 => {
                    const $vectors: usize = 1;
                    $body
                }
                2 => {
                    const $vectors: usize = 2;
                    $body
                }
                3 => {
                    const $vectors: usize = 3;
                    $body
                }
                _ => {
                    const $vectors: usize = 4;
                    $body
                }
            }
        })
    };
}

/// Compiles an expression for each precision.
macro_rules! for_precision {
    ($precision:expr, |$int8:ident| $body:expr) => {
        match $precision {
            $crate::compute::products::Precision::Int8 => {
                const $int8: bool = true;
                $body
            }
            $crate::compute::products::Precision::Float32 => {
                const $int8: bool = false;
                $body
            }
        }
    };
}

pub(super) use {for_panel, for_precision};

/// A band of a left factor's words.
#[derive(Clone, Copy)]
pub struct Left<'a> {
    words: &'a [f32],
    /// The distances between rows, and along the depth.
    strides: (usize, usize),
}

impl<'a> Left<'a> {
    /// The rows of a grid from `first` on.
    #[inline(always)]
    pub fn rows(grid: &'a Grid, first: usize) -> Self {
        Self { words: grid.from(first, 0), strides: (grid.stride(), 1) }
    }

    /// The columns of a grid from `first` on.
    #[inline(always)]
    pub fn columns(grid: &'a Grid, first: usize) -> Self {
        Self::strided(grid.from(0, first), grid.stride())
    }

    /// The first columns of a matrix whose rows are `stride` apart.
    #[inline(always)]
    pub fn strided(words: &'a [f32], stride: usize) -> Self {
        Self { words, strides: (1, stride) }
    }
}

/// A tile of zeros.
#[inline(always)]
pub fn zeros<S: Simd, const V: usize>(simd: S) -> Tile<S, V> {
    [[splat(simd, 0.0); V]; BAND]
}

/// The vectors of a panel's row.
#[inline(always)]
pub fn load_row<S: Simd, const V: usize>(simd: S, values: &[f32]) -> [S::f32s; V] {
    let (values, mut row) = (&values[..V * width(simd)], [splat(simd, 0.0); V]);
    for v in 0..V {
        row[v] = S::f32s::from_slice(simd, &values[v * width(simd)..][..width(simd)]);
    }
    row
}

/// The inverse of [`load_row`].
#[inline(always)]
pub fn store_row<S: Simd, const V: usize>(simd: S, row: [S::f32s; V], values: &mut [f32]) {
    let values = &mut values[..V * width(simd)];
    for v in 0..V {
        row[v].store_slice(&mut values[v * width(simd)..][..width(simd)]);
    }
}

/// Adds the product of `left` and a panel's words to `sums`, over some places along the depth.
///
/// `right` is `V` vectors wide. A place at or past `depth` counts as the last one.
#[inline(always)]
pub fn accumulate<S: Simd, const INT8: bool, const V: usize>(
    simd: S,
    mut sums: Tile<S, V>,
    left: Left,
    right: &[f32],
    depth: usize,
    places: impl Iterator<Item = usize>,
) -> Tile<S, V> {
    let (Some(last), (across, along), stride) =
        (depth.checked_sub(1), left.strides, V * width(simd))
    else {
        return sums;
    };
    assert!((BAND - 1) * across + last * along < left.words.len() && depth * stride <= right.len());
    for place in places {
        let place = place.min(last);
        // SAFETY: the assertion covers every place up to the last.
        let row = load_row::<S, V>(simd, unsafe {
            right.get_unchecked(place * stride..(place + 1) * stride)
        });
        for i in 0..BAND {
            // SAFETY: as above.
            let word =
                splat(simd, unsafe { *left.words.get_unchecked(i * across + place * along) });
            for v in 0..V {
                sums[i][v] = dot::<S, INT8>(simd, sums[i][v], word, row[v]);
            }
        }
    }
    sums
}

/// The product of `left` and the first `depth` rows of a panel's words.
#[inline(always)]
pub fn product<S: Simd, const INT8: bool, const V: usize>(
    simd: S,
    left: Left,
    right: &Grid,
    depth: usize,
) -> Tile<S, V> {
    accumulate::<S, INT8, V>(simd, zeros(simd), left, right.from(0, 0), depth, 0..depth)
}
