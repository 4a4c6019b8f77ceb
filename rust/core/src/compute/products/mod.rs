//! Matrix products, in float32 or on factors that are rounded to 8 bits.
//!
//! | Right factor | Product |
//! |---|---|
//! | Plain, and used once | [`multiply_plain`]: ndarray on BLAS |
//! | A [`Factor`], packed for many bands of rows or for int8 | [`multiply`] |
//! | A [`Panel`] of a batch, times the batch's transposed [`Inputs`] | [`Inputs::dots`], and [`sweep`] |
//!
//! `cargo bench` times the kernels here beside the libraries'.

pub mod covariances;
mod factor;
mod inputs;
mod sweep;
mod tile;
mod words;

pub use factor::{Columns, Factor, Panel, column_groups, gather};
use fearless_simd::prelude::*;
pub use inputs::{Inputs, Use};
use ndarray::{ArrayView2, linalg::general_mat_mul};
use serde::{Deserialize, Serialize};
pub use sweep::{Contest, sweep};
pub use tile::{load_row, store_row};

use self::tile::{Left, accumulate, for_panel, zeros};
use self::words::{total, unsigned_top};
use super::grid::{BAND, Grid, WIDEST, with_scratch};
use super::simd::{ROUND, level, load, prefetch, splat, steps, width};
use super::threads::{TOUCH, parallel_for};
use crate::vectorized;

/// Longer sums of bytes could overflow 32 bits.
const LONGEST_SUM: usize = 1 << 16;
/// Zeros are skipped if no more than this share of a band's columns is left.
const WORTH_SKIPPING: f32 = 0.85;
/// The words of a panel's depth that are taken at a time: 32 KiB of the widest.
const CHUNK: usize = 128;

/// The arithmetic of a product.
#[derive(Clone, Copy, Debug, Default, Deserialize, Serialize, PartialEq, Eq)]
#[serde(rename_all = "kebab-case")]
pub enum Precision {
    /// Each factor is rounded to 8 bits, with a scale for each row on the left and each column on
    /// the right. The sums are exact.
    Int8,
    /// Floats throughout.
    #[default]
    Float32,
}

impl Precision {
    /// Whether int8 is the faster on this processor.
    pub fn int8_is_fast() -> bool {
        words::has_byte_products(level())
    }

    /// This precision, or float32 if it cannot add up this many terms.
    pub fn for_sums_of(self, terms: usize) -> Self {
        if terms <= LONGEST_SUM { self } else { Self::Float32 }
    }
}

/// `out` = `left` x `right` + a row of `offsets`, through BLAS.
pub fn multiply_plain(left: &Grid, right: ArrayView2<f32>, offsets: &[f32], out: &mut Grid) {
    out.fill(left.rows(), right.ncols(), |_, row| row.copy_from_slice(offsets));
    general_mat_mul(1.0, &left.view(), &right, 1.0, &mut out.view_mut());
}

/// `out` = `left` x `right` + its offsets. The padding of `out` is left for a map to clear.
///
/// A row's result does not depend on the other rows.
pub fn multiply(left: &Grid, right: &Factor, out: &mut Grid) {
    assert_eq!(left.columns(), right.depth);
    out.reshape(left.rows(), right.columns);
    with_scratch(|[prepared, facts, spare]| {
        vectorized!(simd => {
            match right.precision() {
                Precision::Int8 => round_rows(simd, left, right.row_scales.as_ref(), [prepared, facts, spare]),
                Precision::Float32 => list_nonzeros(simd, left, prepared, facts),
            }
            let mut first = 0;
            for (index, panel) in right.panels().iter().enumerate() {
                let next = right.panels().get(index + 1).unwrap_or(panel).words.padded().as_ptr();
                for_panel!(simd, right.precision(), panel.words.columns(), |INT8, V| {
                    multiply_panel::<_, INT8, V>(simd, [left, prepared, facts], (panel, next), first, out)
                });
                first += panel.words.columns();
            }
        });
    });
}

/// Makes each of some factors the transpose of another, with no offsets.
pub fn transpose(factors: &[Factor], transposes: &mut [Factor]) {
    let work = factors.iter().map(|factor| factor.depth * factor.columns).sum::<usize>();
    let tasks = factors.iter().zip(transposes.iter_mut()).flat_map(|(factor, transpose)| {
        let panels = transpose.reshape(factor.columns, factor.depth).iter_mut();
        panels.zip(column_groups(factor.depth)).map(move |(panel, rows)| (factor, panel, rows))
    });
    parallel_for(work * TOUCH, tasks, |(factor, panel, rows)| panel.transpose(factor, rows));
    factors
        .iter()
        .zip(transposes)
        .for_each(|(factor, transpose)| transpose.finish_transpose(factor));
}

/// Rounds each row, times any `scales`, to bytes. Its `facts` are its scale and its zero's byte.
#[inline(always)]
fn round_rows<S: Simd>(
    simd: S,
    left: &Grid,
    scales: Option<&Grid>,
    [bytes, facts, spare]: [&mut Grid; 3],
) {
    let (stride, rows) = (left.stride(), left.rows().next_multiple_of(BAND));
    spare.reshape(1, stride);
    bytes.reshape(rows, stride / BAND);
    facts.reshape(rows, 2);
    for index in 0..rows {
        let mut row = &left.from(index, 0)[..stride];
        if let Some(scales) = scales {
            let scaled = &mut spare.from_mut(0, 0)[..stride];
            for ((scaled, value), scale) in scaled.iter_mut().zip(row).zip(scales.from(0, 0)) {
                *scaled = value * scale;
            }
            row = scaled;
        }
        let (mut low, mut high) = (splat(simd, 0.0), splat(simd, 0.0));
        for values in row.chunks_exact(width(simd)) {
            let values = S::f32s::from_slice(simd, values);
            (low, high) = (low.min(values), high.max(values));
        }
        // Zero gets a byte of its own, which can shift the largest value by half a step.
        let (low, high) = (low.reduce_min(), high.reduce_max());
        let factor = (unsigned_top(simd) - 0.51) / (high - low).max(1e-30);
        let zero = (ROUND - low * factor) - ROUND;
        let out = bytemuck::cast_slice_mut::<f32, u8>(bytes.row_mut(index));
        for (out, value) in out.iter_mut().zip(row) {
            *out = (value * factor + (zero + ROUND)).to_bits() as u8;
        }
        facts.row_mut(index)[..2].copy_from_slice(&[1.0 / factor, zero]);
    }
}

/// Lists, for each band, the columns that are not all zeros, and where each chunk's `ends` in that list.
#[inline(always)]
fn list_nonzeros<S: Simd>(simd: S, left: &Grid, lists: &mut Grid, ends: &mut Grid) {
    let (bands, stride) = (left.rows().div_ceil(BAND), left.stride());
    lists.reshape(bands, stride + WIDEST);
    ends.reshape(bands, 1 + stride.div_ceil(CHUNK));
    let lane = S::u32s::from_fn(simd, |lane| lane as u32);
    for band in 0..bands {
        let [list, ends] = [&mut *lists, &mut *ends]
            .map(|grid| bytemuck::cast_slice_mut::<f32, u32>(grid.row_mut(band)));
        let (values, mut count) = (left.from(band * BAND, 0), 0);
        ends[0] = 0;
        for column in steps(simd, left.columns()) {
            let mut any = splat(simd, 0.0);
            for row in 0..BAND {
                any += load(simd, values, row * stride + column).abs();
            }
            let kept = any.simd_ne(0.0);
            (lane + column as u32).compress(kept).store_slice(&mut list[count..][..width(simd)]);
            count += kept.to_bitmask().count_ones() as usize;
            ends[1 + column / CHUNK] = count as u32;
        }
    }
}

/// What [`list_nonzeros`] found in one chunk of one band.
#[inline(always)]
fn nonzeros<'a>(lists: &'a Grid, ends: &Grid, band: usize, chunk: usize) -> Option<&'a [u32]> {
    let [start, end] = [chunk, chunk + 1].map(|edge| ends.row(band)[edge].to_bits() as usize);
    bytemuck::cast_slice(lists.row(band)).get(start..end)
}

/// Multiplies by one panel, a chunk of its depth at a time, so that every band finds that chunk in
/// the first-level cache. `next` is where the words of the next panel are.
#[inline(always)]
fn multiply_panel<S: Simd, const INT8: bool, const V: usize>(
    simd: S,
    [left, prepared, facts]: [&Grid; 3],
    (panel, next): (&Panel, *const f32),
    column: usize,
    out: &mut Grid,
) {
    let (right, depth, stride) = (panel.words.from(0, 0), panel.words.rows(), V * width(simd));
    for (chunk, start) in (0..depth).step_by(CHUNK).enumerate() {
        let end = depth.min(start + CHUNK);
        let upcoming = if end < depth { right[end * stride..].as_ptr() } else { next };
        for (number, first) in (0..left.rows()).step_by(BAND).enumerate() {
            let mut tile = zeros(simd);
            for i in (0..BAND).filter(|_| start > 0) {
                tile[i] = load_row(simd, out.from(first + i, column));
            }
            // The first bands each fetch a part of the next chunk, a cache line at each step.
            let lines = upcoming.wrapping_add(number.min(stride / WIDEST - 1) * CHUNK * WIDEST);
            let band = Left::rows(if INT8 { prepared } else { left }, first);
            let list = if INT8 { None } else { nonzeros(prepared, facts, number, chunk) };
            tile = match list
                .filter(|list| list.len() as f32 <= WORTH_SKIPPING * (end - start) as f32)
            {
                Some(list) => {
                    let places = list.iter().map(|&place| place as usize);
                    accumulate::<S, INT8, V>(simd, tile, band, right, depth, places)
                }
                None => {
                    let places = (start..end).inspect(
                        #[inline(always)]
                        |place| prefetch(lines.wrapping_add((place - start) * WIDEST)),
                    );
                    accumulate::<S, INT8, V>(simd, tile, band, right, end, places)
                }
            };
            for i in 0..BAND {
                let row = if end < depth {
                    tile[i]
                } else {
                    finish::<S, INT8, V>(simd, tile[i], panel, facts, first + i)
                };
                store_row(simd, row, out.from_mut(first + i, column));
            }
        }
    }
}

/// Turns the sums of one row into the product's values.
#[inline(always)]
fn finish<S: Simd, const INT8: bool, const V: usize>(
    simd: S,
    mut sums: [S::f32s; V],
    panel: &Panel,
    facts: &Grid,
    row: usize,
) -> [S::f32s; V] {
    let (offsets, scales) =
        (load_row::<S, V>(simd, &panel.offsets), load_row::<S, V>(simd, &panel.scales));
    let (bytes, facts) = (
        load_row::<S, V>(simd, &panel.sums),
        if INT8 { &facts.from(row, 0)[..2] } else { &[1.0, 0.0] },
    );
    for v in 0..V {
        sums[v] = match INT8 {
            true => (bytes[v].mul_add(-facts[1], total(simd, sums[v])) * facts[0])
                .mul_add(scales[v], offsets[v]),
            false => sums[v] + offsets[v],
        };
    }
    sums
}
