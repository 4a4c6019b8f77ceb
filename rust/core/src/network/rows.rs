//! Rows of data, their batches and what disturbs them.

use std::sync::atomic::{AtomicU64, Ordering};

use fearless_simd::prelude::*;
use rand::RngExt;
use rand_distr::StandardNormal;
use serde::Deserialize;

use super::Layer;
use super::loss::Loss;
use crate::compute::grid::{Grid, with_scratch};
use crate::compute::products::gather;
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
    /// The targets, in which NaN is a gap that counts in no loss. An autoencoder without gaps needs
    /// none: its targets are its inputs.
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
    /// Gives values those of the same column in other rows of the batch; the amount is their share.
    Swap,
}

impl Noise {
    /// Corrupts every value.
    pub fn corrupt(self, amount: f32, key: Key, values: &mut Grid) {
        if self == Self::Gaussian {
            let mut rng = key.rng();
            for row in 0..values.rows() {
                for value in values.row_mut(row) {
                    *value += amount * rng.sample::<f32, _>(StandardNormal);
                }
            }
            return;
        }
        with_scratch(|[draws, others]| {
            key.fill_uniform(draws.shaped_like(values));
            let (rows, columns, limit) = (values.rows(), values.columns(), 2.0 * amount - 1.0);
            // A draw below the limit is uniform there, so it also says which row to take from.
            let (factor, given) = (rows as f32 / (limit + 1.0), &*values);
            others.fill(rows, columns, |row, others| {
                for (column, (other, draw)) in others.iter_mut().zip(draws.row(row)).enumerate() {
                    *other = match self {
                        Self::Swap => {
                            given.row((((draw + 1.0) * factor) as usize).min(rows - 1))[column]
                        }
                        _ => 0.0,
                    };
                }
            });
            vectorized!(simd => values.update(simd, [draws, others], #[inline(always)] |_, value, [draw, other]| {
                draw.simd_lt(limit).select(other, value)
            }));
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

/// No noise and no dropout.
pub static UNDISTURBED: Disturbance =
    Disturbance { noise: 0.0, noise_kind: Noise::Gaussian, dropout: Vec::new() };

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

    /// How many values a mean of this loss is over.
    pub fn values(&self, loss: Loss, top: &Layer) -> usize {
        let gaps = self.examples.targets.map_or(0, |targets| {
            let gaps = |&row: &u32| {
                targets.row(row as usize).iter().filter(|value| value.is_nan()).count()
            };
            vectorized!(_ => self.rows.iter().map(gaps).sum())
        });
        (self.rows.len() * loss.values_per_row(top)).saturating_sub(gaps).max(1)
    }

    /// Copies the batch's rows of `matrix`.
    pub fn load(&self, matrix: Matrix, grid: &mut Grid) {
        let row = |position: usize| &matrix.values[self.rows[position] as usize * matrix.columns..];
        gather(grid, (self.rows.len(), matrix.columns), row);
    }
}
