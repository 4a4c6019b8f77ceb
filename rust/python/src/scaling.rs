//! The scaling of rows, and what is done about their gaps.

use evoae_core::network::infer::Gaps;
use evoae_core::network::scaling as core;
use numpy::{PyArray2, PyReadonlyArray1};
use pyo3::prelude::*;

use crate::convert::{exception, filled, invalid, parse};
use crate::with_rows;

/// Per feature, (x - offset) * factor.
#[pyclass(frozen, module = "evoae_rs._core")]
pub struct Scaling {
    pub scaling: core::Scaling,
    pub gaps: Gaps,
}

#[pymethods]
impl Scaling {
    /// `features` is the width of a row, and a list of what is made from it, as JSON. `fills` stand
    /// in for gaps once they are scaled, and with `masked` they are only a first guess.
    #[new]
    #[pyo3(signature = (offsets, factors, features=None, fills=None, masked=false))]
    fn new(
        offsets: PyReadonlyArray1<f64>,
        factors: PyReadonlyArray1<f64>,
        features: Option<&str>,
        fills: Option<PyReadonlyArray1<f32>>,
        masked: bool,
    ) -> PyResult<Self> {
        let (offsets, factors) = (offsets.as_array().to_vec(), factors.as_array().to_vec());
        let gaps = match fills.map(|fills| fills.as_array().to_vec()) {
            None => Gaps::Refused,
            Some(fills) if fills.len() != offsets.len() => {
                return Err(invalid("a fill per feature"));
            }
            Some(fills) if masked => Gaps::Masked(fills),
            Some(fills) => Gaps::Filled(fills),
        };
        let (columns, features) = features.map_or(Ok((offsets.len(), Vec::new())), parse)?;
        let scaling = core::Scaling::new(columns, features, offsets, factors).map_err(exception)?;
        Ok(Self { scaling, gaps })
    }

    /// The scaled features of the chosen rows. Gaps are NaN.
    fn gather<'py>(
        &self,
        rows: &Bound<'py, PyAny>,
        chosen: PyReadonlyArray1<u32>,
    ) -> PyResult<Bound<'py, PyArray2<f32>>> {
        let (py, chosen) = (rows.py(), chosen.as_slice()?);
        with_rows!(rows => filled(py, [chosen.len(), self.scaling.outputs()], |out| {
            py.detach(|| self.scaling.gather(rows, chosen, out)).map_err(exception)
        }))
    }

    /// The same before they are scaled.
    fn unscaled<'py>(
        &self,
        rows: &Bound<'py, PyAny>,
        chosen: PyReadonlyArray1<u32>,
    ) -> PyResult<Bound<'py, PyArray2<f64>>> {
        let (py, chosen) = (rows.py(), chosen.as_slice()?);
        with_rows!(rows => filled(py, [chosen.len(), self.scaling.outputs()], |out| {
            py.detach(|| self.scaling.unscaled(rows, chosen, out)).map_err(exception)
        }))
    }
}
