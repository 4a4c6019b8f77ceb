//! The constants of an anomaly score.

use evoae_core::network::distance::{self as core, Limits};
use numpy::{PyReadonlyArray1, PyReadonlyArray2};
use pyo3::prelude::*;

use crate::convert::{at_once, invalid, matrix};

/// A Mahalanobis distance on a code and a residual.
#[pyclass(frozen, module = "evoae_rs._core")]
pub struct Distance(pub core::Distance);

#[pymethods]
impl Distance {
    /// `limits` has three rows, with each input's lowest value, its highest and its surprise.
    #[new]
    fn new(
        window: usize,
        limits: PyReadonlyArray2<f32>,
        centre: PyReadonlyArray1<f32>,
        weights: PyReadonlyArray1<f32>,
        whitening: PyReadonlyArray2<f32>,
    ) -> PyResult<Self> {
        let (limits, whitening) = (matrix(&limits)?, matrix(&whitening)?);
        if limits.rows() != 3 {
            return Err(invalid("the limits must have three rows"));
        }
        let [low, high, surprise] = [0, 1, 2].map(|row| limits.row(row).to_vec());
        let [centre, weights] = [centre, weights].map(|own| own.as_array().to_vec());
        let limits = Limits { low, high, surprise };
        at_once(|| core::Distance::new(window, limits, centre, weights, whitening)).map(Self)
    }
}
