//! Rows of data, and their way into tiles.

use std::sync::atomic::{AtomicU64, Ordering};

use rand::RngExt;
use rand_distr::StandardNormal;
use serde::Deserialize;

use crate::compute::simd::prefetch;
use crate::compute::threads::{TOUCH, parallel_for};
use crate::compute::tiles::{LANES, Tiles, flat_mut, lanes_in};
use crate::random::Key;
use crate::{Result, require, vectorized};

/// A borrowed row-major matrix.
#[derive(Clone, Copy)]
pub struct Matrix<'a, T = f32> {
    /// The values, row after row.
    pub values: &'a [T],
    /// The length of a row, which is at least 1.
    pub columns: usize,
}

impl<'a, T: Sync> Matrix<'a, T> {
    /// The number of rows.
    pub fn rows(&self) -> usize {
        self.values.len() / self.columns
    }

    /// One row.
    #[inline(always)]
    pub fn row(&self, index: usize) -> &'a [T] {
        &self.values[index * self.columns..][..self.columns]
    }

    /// Fills `tiles` with `count` rows, the i-th being row `pick(i)`.
    ///
    /// `convert` gets the first column of a piece, the piece, and where to write it.
    pub fn load(
        &self,
        count: usize,
        pick: impl Fn(usize) -> usize + Sync,
        tiles: &mut Tiles,
        convert: impl Fn(usize, &[T], &mut [f32]) + Sync,
    ) {
        tiles.reshape(count, self.columns);
        parallel_for(
            count * self.columns * TOUCH,
            tiles.tiles_mut().enumerate(),
            |(index, tile)| {
                let (first, lanes) = (index * LANES, lanes_in(self.columns, index));
                vectorized!(_ => for (position, row) in tile.iter_mut().enumerate() {
                    let piece = &self.row(pick(position))[first..];
                    prefetch(piece.as_ptr().wrapping_add(2 * LANES));
                    prefetch(piece.as_ptr().wrapping_add(2 * LANES + LANES / 2));
                    if lanes == LANES {
                        convert(first, &piece[..LANES], &mut row.0);
                    } else {
                        row.0 = [0.0; LANES];
                        convert(first, &piece[..lanes], &mut row.0[..lanes]);
                    }
                });
            },
        );
    }
}

impl<'a> Matrix<'a> {
    /// The same values as an ndarray.
    pub fn array(&self) -> ndarray::ArrayView2<'a, f32> {
        ndarray::ArrayView2::from_shape((self.rows(), self.columns), self.values)
            .expect("rows are whole")
    }
}

/// Inputs, and the outputs wanted for them.
#[derive(Clone, Copy)]
pub struct Examples<'a> {
    /// The inputs.
    pub inputs: Matrix<'a>,
    /// The targets. An autoencoder has none: its targets are its inputs.
    pub targets: Option<Matrix<'a>>,
}

impl<'a> Examples<'a> {
    /// The targets, given or implied.
    pub fn wanted(&self) -> Matrix<'a> {
        self.targets.unwrap_or(self.inputs)
    }

    /// Fails unless there are rows and they fit the network.
    pub fn check(&self, network: &super::Network) -> Result<()> {
        let (inputs, outputs) = (network.inputs(), network.top().outputs);
        require!(
            self.inputs.columns == inputs && self.wanted().columns == outputs,
            "the network takes {inputs} inputs and {outputs} targets, not {} and {}",
            self.inputs.columns,
            self.wanted().columns
        );
        require!(self.inputs.rows() > 0, "there are no rows");
        require!(
            self.inputs.rows() == self.wanted().rows(),
            "inputs and targets differ in their number of rows"
        );
        Ok(())
    }
}

/// How inputs are corrupted for a denoising autoencoder.
#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq, Eq)]
#[serde(rename_all = "kebab-case")]
pub enum Noise {
    /// Adds normal noise; the amount is its standard deviation.
    #[default]
    Gaussian,
    /// Sets values to zero; the amount is their share.
    Mask,
}

impl Noise {
    /// Corrupts every value.
    pub fn corrupt(self, amount: f32, key: Key, tiles: &mut Tiles) {
        let (rows, columns) = (tiles.rows(), tiles.columns());
        parallel_for(rows * columns * 8 * TOUCH, tiles.tiles_mut().enumerate(), |(index, tile)| {
            let mut rng = key.at(index as u64).rng();
            for row in flat_mut(tile).chunks_exact_mut(LANES) {
                for value in &mut row[..lanes_in(columns, index)] {
                    match self {
                        Self::Gaussian => *value += amount * rng.sample::<f32, _>(StandardNormal),
                        Self::Mask => *value *= f32::from(rng.random::<f32>() >= amount),
                    }
                }
            }
        });
    }
}

/// What makes a training pass differ from a clean one. The default changes nothing.
#[derive(Clone, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Disturbance {
    /// The amount of input noise.
    pub noise: f32,
    /// The kind of input noise.
    pub noise_kind: Noise,
    /// Per layer, the share of its outputs that is dropped. The rest are scaled up to match.
    pub dropout: Vec<f32>,
}

impl Disturbance {
    /// Whether a pass is left as it is.
    pub fn is_none(&self) -> bool {
        self.noise == 0.0 && self.dropout.iter().all(|&rate| rate == 0.0)
    }
}

/// A promise that batches which carry it and have equal keys hold equal values.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Series(u64);

impl Series {
    /// A series that is unlike any other.
    pub fn begin() -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        Self(NEXT.fetch_add(1, Ordering::Relaxed))
    }
}

/// Some rows of a set of examples, and how they are disturbed.
#[derive(Clone, Copy)]
pub struct Batch<'a> {
    /// The whole set.
    pub examples: Examples<'a>,
    /// Which rows.
    pub rows: &'a [u32],
    /// The noise and dropout.
    pub disturbance: &'a Disturbance,
    /// The stream that they are drawn from.
    pub key: Key,
    /// With a series, a pass that holds this batch already need not load it again.
    pub series: Option<Series>,
}

impl Batch<'_> {
    /// The batch in parts of at most `rows` rows.
    pub fn parts(&self, rows: usize) -> impl ExactSizeIterator<Item = Self> + Clone + Send {
        let parts = self.rows.chunks(rows).enumerate();
        parts.map(|(index, rows)| Self { rows, key: self.key.at(index as u64), ..*self })
    }

    /// Copies the batch's rows of `matrix` into tiles.
    pub fn load(&self, matrix: Matrix, tiles: &mut Tiles) {
        let pick = |position| self.rows[position] as usize;
        matrix.load(
            self.rows.len(),
            pick,
            tiles,
            #[inline(always)]
            |_, piece, row| row.copy_from_slice(piece),
        );
    }
}
