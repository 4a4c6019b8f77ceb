//! From the caller's rows to a network's inputs: features are made from columns, and then scaled.
//!
//! The work is done in f64, so a large offset loses nothing. NaN is a gap, and stays NaN here.

use serde::Deserialize;

use super::rows::Matrix;
use crate::{Result, require, vectorized};

/// Finite scaled values are cut off at this size, so that their squared errors stay finite.
pub const LARGEST: f64 = 1e12;

/// A number type that rows can come in.
pub trait Number: Copy + Into<f64> + Sync {}

impl<T: Copy + Into<f64> + Sync> Number for T {}

/// A function of a value x, with its two constants.
#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "kebab-case", tag = "form", content = "constants")]
pub enum Form {
    /// x.
    Plain(f64, f64),
    /// asinh((x - the first) / the second).
    Asinh(f64, f64),
    /// The sine of x / the first + the second, in turns.
    Sine(f64, f64),
    /// 1 from the first to the second, and 0 elsewhere.
    Indicator(f64, f64),
    /// 0 from the first to the second, and 1 elsewhere.
    Outside(f64, f64),
}

/// What one input of a network is made from.
#[derive(Clone, Copy, Deserialize)]
pub struct Feature {
    /// The column, and any other that is taken from it.
    source: usize,
    minus: Option<usize>,
    #[serde(flatten)]
    form: Form,
}

impl Feature {
    #[inline(always)]
    fn of<T: Number>(self, row: &[T]) -> f64 {
        let x = row[self.source].into() - self.minus.map_or(0.0, |other| row[other].into());
        match self.form {
            _ if !x.is_finite() => x,
            Form::Plain(..) => x,
            Form::Asinh(centre, knee) => {
                let ratio = ((x - centre) / knee).clamp(-1e150, 1e150);
                (ratio.abs() + ratio.mul_add(ratio, 1.0).sqrt()).ln().copysign(ratio)
            }
            Form::Sine(period, phase) => {
                ((x / period + phase).fract() * std::f64::consts::TAU).sin()
            }
            Form::Indicator(low, high) => f64::from(low <= x && x <= high),
            Form::Outside(low, high) => f64::from(x < low || high < x),
        }
    }
}

/// Per feature, (x - offset) x factor.
#[derive(Clone)]
pub struct Scaling {
    /// The width of a row, and its features. Without any, each column is one as it is.
    columns: usize,
    features: Vec<Feature>,
    offsets: Vec<f64>,
    factors: Vec<f64>,
}

impl Scaling {
    /// The scaling of rows of this many columns.
    pub fn new(
        columns: usize,
        features: Vec<Feature>,
        offsets: Vec<f64>,
        factors: Vec<f64>,
    ) -> Result<Self> {
        let count = if features.is_empty() { columns } else { features.len() };
        let inside = |feature: &Feature| feature.source.max(feature.minus.unwrap_or(0)) < columns;
        require!(
            count > 0
                && offsets.len() == count
                && factors.len() == count
                && features.iter().all(inside),
            "the features and their scales do not fit the columns"
        );
        Ok(Self { columns, features, offsets, factors })
    }

    /// The number of features.
    pub fn outputs(&self) -> usize {
        self.offsets.len()
    }

    /// Writes a row's scaled features.
    #[inline(always)]
    pub(super) fn apply<T: Number>(&self, row: &[T], out: &mut [f32]) {
        let scales = self.offsets.iter().zip(&self.factors);
        let scaled = |value: f64, (offset, factor): (&f64, &f64)| {
            let scaled = ((value - offset) * factor).clamp(-LARGEST, LARGEST);
            (if value.is_finite() { scaled } else { value }) as f32
        };
        if self.features.is_empty() {
            for ((out, &value), scale) in out.iter_mut().zip(row).zip(scales) {
                *out = scaled(value.into(), scale);
            }
        } else {
            for ((out, feature), scale) in out.iter_mut().zip(&self.features).zip(scales) {
                *out = scaled(feature.of(row), scale);
            }
        }
    }

    pub(super) fn check<T: Number>(&self, matrix: Matrix<T>, rows: &[u32]) -> Result<()> {
        let (wanted, columns) = (self.columns, matrix.columns);
        require!(columns == wanted, "expected {wanted} columns, got {columns}");
        require!(
            rows.iter().all(|&row| (row as usize) < matrix.rows()),
            "a row index is out of range"
        );
        Ok(())
    }

    /// Writes the scaled features of the chosen rows.
    pub fn gather<T: Number>(
        &self,
        matrix: Matrix<T>,
        rows: &[u32],
        out: &mut [f32],
    ) -> Result<()> {
        self.check(matrix, rows)?;
        vectorized!(_ => for (&row, out) in rows.iter().zip(out.chunks_exact_mut(self.outputs())) {
            self.apply(matrix.row(row as usize), out);
        });
        Ok(())
    }

    /// Writes the features of the chosen rows before they are scaled.
    pub fn unscaled<T: Number>(
        &self,
        matrix: Matrix<T>,
        rows: &[u32],
        out: &mut [f64],
    ) -> Result<()> {
        self.check(matrix, rows)?;
        for (&row, out) in rows.iter().zip(out.chunks_exact_mut(self.outputs())) {
            let row = matrix.row(row as usize);
            for (place, out) in out.iter_mut().enumerate() {
                *out =
                    self.features.get(place).map_or_else(|| row[place].into(), |own| own.of(row));
            }
        }
        Ok(())
    }
}
