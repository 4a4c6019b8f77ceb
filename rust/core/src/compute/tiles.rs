//! Matrices stored as tiles of 32 columns, each tile contiguous.

use std::cell::RefCell;

use bytemuck::{Pod, Zeroable};
use fearless_simd::prelude::*;

use super::buffer::out_of_memory;
use super::simd::{load, splat, steps, store, width};
use crate::vectorized;

/// The columns in a tile: two AVX-512 vectors, and 256 rows of them fit in the first-level cache.
pub const LANES: usize = 32;

/// One row of a tile, aligned to cache lines.
#[derive(Clone, Copy, Debug, Default, PartialEq, Pod, Zeroable)]
#[repr(C, align(64))]
pub struct Lanes(pub [f32; LANES]);

/// A tile's values, row after row.
#[inline(always)]
pub fn flat(tile: &[Lanes]) -> &[f32] {
    bytemuck::cast_slice(tile)
}

/// A tile's values, row after row, for writing.
#[inline(always)]
pub fn flat_mut(tile: &mut [Lanes]) -> &mut [f32] {
    bytemuck::cast_slice_mut(tile)
}

/// How many of `columns` fall in tile `index`.
#[inline(always)]
pub fn lanes_in(columns: usize, index: usize) -> usize {
    (columns - index * LANES).min(LANES)
}

/// The first `length` items of a vector that only ever grows.
pub fn grow<T: Default>(storage: &mut Vec<T>, length: usize) -> &mut [T] {
    if storage.len() < length {
        storage.try_reserve_exact(length - storage.len()).unwrap_or_else(out_of_memory);
        storage.resize_with(length, T::default);
    }
    &mut storage[..length]
}

thread_local! {
    static SCRATCH: RefCell<Vec<Vec<Lanes>>> = const { RefCell::new(Vec::new()) };
}

/// Lends `rows` rows of this thread's scratch memory, holding whatever was left there.
pub fn with_scratch<T>(rows: usize, work: impl FnOnce(&mut [Lanes]) -> T) -> T {
    let mut storage = SCRATCH.with_borrow_mut(Vec::pop).unwrap_or_default();
    let result = work(grow(&mut storage, rows));
    SCRATCH.with_borrow_mut(|spare| spare.push(storage));
    result
}

/// Copies rows of `values.len() / tile.len()` values into a tile, with zeros in the other lanes.
pub fn widen(values: &[f32], tile: &mut [Lanes]) {
    let lanes = values.len() / tile.len();
    if lanes == LANES {
        return flat_mut(tile).copy_from_slice(values);
    }
    vectorized!(simd => widen_rows(simd, values, lanes, tile));
}

#[inline(always)]
fn widen_rows<S: Simd>(simd: S, values: &[f32], lanes: usize, tile: &mut [Lanes]) {
    let lane = S::f32s::from_fn(simd, |lane| lane as f32);
    for (index, row) in tile.iter_mut().enumerate() {
        for at in steps(simd, LANES) {
            let zero = splat(simd, 0.0);
            let value = if at < lanes { load(simd, values, index * lanes + at) } else { zero };
            let inside = lane.simd_lt(lanes as f32 - at as f32);
            store(simd, inside.select(value, zero), &mut row.0, at);
        }
    }
}

/// The inverse of [`widen`].
pub fn narrow(tile: &[Lanes], values: &mut [f32]) {
    let lanes = values.len() / tile.len();
    if lanes == LANES {
        return values.copy_from_slice(flat(tile));
    }
    for (row, values) in tile.iter().zip(values.chunks_exact_mut(lanes)) {
        values.copy_from_slice(&row.0[..lanes]);
    }
}

/// Lends `rows` rows of values as a tile: in place if they are whole and aligned, else as a copy.
pub fn as_tile<T>(values: &[f32], rows: usize, work: impl FnOnce(&[Lanes]) -> T) -> T {
    match bytemuck::try_cast_slice(values) {
        Ok(tile) if tile.len() == rows => work(tile),
        _ => with_scratch(rows, |tile| {
            widen(values, tile);
            work(tile)
        }),
    }
}

/// A borrowed matrix in tiles. The last tile's rows may be stored without padding.
#[derive(Clone, Copy)]
pub struct View<'a> {
    values: &'a [f32],
    /// The number of rows.
    pub rows: usize,
    /// The number of columns.
    pub columns: usize,
    stored_rows: usize,
}

impl<'a> View<'a> {
    /// The first `rows` of a matrix whose tiles hold `stored_rows` rows each.
    pub fn new(values: &'a [f32], rows: usize, columns: usize, stored_rows: usize) -> Self {
        Self { values, rows, columns, stored_rows }
    }

    /// The values of a tile, and the distance between its rows.
    #[inline(always)]
    pub fn tile(&self, index: usize) -> (&'a [f32], usize) {
        let (rest, size) =
            (&self.values[index * self.stored_rows * LANES..], self.stored_rows * LANES);
        if rest.len() >= size {
            (&rest[..size], LANES)
        } else {
            (rest, rest.len() / self.stored_rows)
        }
    }

    /// Writes rows `32 * block ..` as a tile with a row per column. Missing rows give zeros.
    pub fn transpose_into(&self, block: usize, tile: &mut [Lanes]) {
        for (index, part) in tile[..self.columns].chunks_mut(LANES).enumerate() {
            self.transpose_square(block, index, flat_mut(part), LANES);
        }
    }

    /// Transposes rows `32 * block ..` of tile `index` into rows of `out` that are `stride` apart.
    pub fn transpose_square(&self, block: usize, index: usize, out: &mut [f32], stride: usize) {
        let (values, distance) = self.tile(index);
        let shape = (lanes_in(self.rows, block), lanes_in(self.columns, index));
        let values = &values[block * LANES * distance..];
        vectorized!(simd => transpose(simd, values, distance, shape, out, stride));
    }
}

#[inline(always)]
fn transpose<S: Simd>(
    simd: S,
    values: &[f32],
    distance: usize,
    (rows, columns): (usize, usize),
    out: &mut [f32],
    stride: usize,
) {
    let side = width(simd);
    for column in steps(simd, columns) {
        for row in steps(simd, LANES) {
            let (from, to) = (row * distance + column, column * stride + row);
            let whole = row + side <= rows && column + side <= columns;
            let mut square = [splat(simd, 0.0); 16];
            if whole {
                for i in 0..side {
                    square[i] = S::f32s::from_slice(simd, &values[from + i * distance..][..side]);
                }
            } else {
                let mut edge = square;
                for i in 0..side.min(rows.saturating_sub(row)) {
                    edge[i] = load(simd, values, from + i * distance);
                }
                square = edge;
            }
            // Each round of interleaving moves one bit of the row number into the column number.
            square = interleaved(simd, interleaved(simd, square));
            if side >= 8 {
                square = interleaved(simd, square);
            }
            if side >= 16 {
                square = interleaved(simd, square);
            }
            if whole {
                for i in 0..side {
                    square[i].store_slice(&mut out[to + i * stride..][..side]);
                }
            } else {
                let edge = square;
                for i in 0..side.min(columns - column) {
                    store(simd, edge[i], out, to + i * stride);
                }
            }
        }
    }
}

#[inline(always)]
fn interleaved<S: Simd>(simd: S, before: [S::f32s; 16]) -> [S::f32s; 16] {
    let (half, mut after) = (width(simd) / 2, before);
    for i in 0..half {
        (after[2 * i], after[2 * i + 1]) = before[i].interleave(before[i + half]);
    }
    after
}

/// A matrix in tiles, padded to whole lanes. Padding is finite and otherwise means nothing.
#[derive(Clone, Default)]
pub struct Tiles {
    storage: Vec<Lanes>,
    rows: usize,
    columns: usize,
}

impl Tiles {
    /// Sets the shape. The values are whatever was left there.
    pub fn reshape(&mut self, rows: usize, columns: usize) {
        grow(&mut self.storage, rows * columns.div_ceil(LANES));
        (self.rows, self.columns) = (rows, columns);
    }

    /// The number of rows.
    pub fn rows(&self) -> usize {
        self.rows
    }

    /// The number of columns.
    pub fn columns(&self) -> usize {
        self.columns
    }

    /// The number of tiles.
    pub fn count(&self) -> usize {
        self.columns.div_ceil(LANES)
    }

    /// One tile.
    #[inline(always)]
    pub fn tile(&self, index: usize) -> &[Lanes] {
        &self.storage[index * self.rows..][..self.rows]
    }

    /// Every tile, for writing.
    pub fn tiles_mut(&mut self) -> std::slice::ChunksExactMut<'_, Lanes> {
        let length = self.rows * self.count();
        self.storage[..length].chunks_exact_mut(self.rows)
    }

    /// The values of one row, in a piece per tile.
    pub fn row(&self, row: usize) -> impl Iterator<Item = &[f32]> + Clone {
        (0..self.count())
            .map(move |index| &self.tile(index)[row].0[..lanes_in(self.columns, index)])
    }

    /// The values of one row, in a piece per tile, for writing.
    pub fn row_mut(&mut self, row: usize) -> impl Iterator<Item = &mut [f32]> {
        let columns = self.columns;
        self.tiles_mut()
            .enumerate()
            .map(move |(index, tile)| &mut tile[row].0[..lanes_in(columns, index)])
    }

    /// Copies the matrix out, row after row.
    pub fn write_rows(&self, out: &mut [f32]) {
        for (row, out) in out.chunks_exact_mut(self.columns).enumerate() {
            let (whole, rest) = out.as_chunks_mut::<LANES>();
            for (index, piece) in whole.iter_mut().enumerate() {
                *piece = self.tile(index)[row].0;
            }
            rest.copy_from_slice(&self.tile(self.count() - 1)[row].0[..rest.len()]);
        }
    }

    /// The whole matrix.
    pub fn view(&self) -> View<'_> {
        View::new(
            flat(&self.storage[..self.rows * self.count()]),
            self.rows,
            self.columns,
            self.rows,
        )
    }
}
