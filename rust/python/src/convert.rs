//! Arrays, settings and errors on their way between Python and the core.

use evoae_core::Error;
use evoae_core::compute::threads::catching;
use evoae_core::network::rows::{Examples, Matrix};
use numpy::{Element, PyArray2, PyArrayMethods, PyReadonlyArray2, PyUntypedArrayMethods};
use pyo3::exceptions::{PyMemoryError, PyTimeoutError, PyValueError};
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;

/// The Python exception for an error of the core. One raised by the caller's loss comes back as it was.
pub fn exception(error: Error) -> PyErr {
    match error {
        Error::Invalid(message) => PyValueError::new_err(message),
        Error::Stopped => PyTimeoutError::new_err("the work ran out of time"),
        Error::OutOfMemory => PyMemoryError::new_err("out of memory"),
        Error::Callback(error) => error.downcast::<PyErr>().map_or_else(invalid, |raised| *raised),
    }
}

/// A `ValueError`.
pub fn invalid(message: impl ToString) -> PyErr {
    PyValueError::new_err(message.to_string())
}

/// Reads settings or state from JSON.
pub fn parse<T: serde::de::DeserializeOwned>(json: &str) -> PyResult<T> {
    serde_json::from_str(json).map_err(invalid)
}

/// Writes state as JSON.
pub fn json(state: &impl serde::Serialize) -> PyResult<String> {
    serde_json::to_string(state).map_err(invalid)
}

/// Runs short work of the core on this thread.
pub fn at_once<T>(work: impl FnOnce() -> evoae_core::Result<T>) -> PyResult<T> {
    catching(work).map_err(exception)
}

/// Borrows a C-ordered array. `as_slice` alone would take Fortran order and scramble the rows.
pub fn matrix<'a, T: Element>(array: &'a PyReadonlyArray2<T>) -> PyResult<Matrix<'a, T>> {
    if !array.is_c_contiguous() || array.shape()[1] == 0 || array.shape()[0] > u32::MAX as usize {
        return Err(invalid(
            "the array must be C-contiguous, with at least one column and under 2^32 rows",
        ));
    }
    Ok(Matrix { values: array.as_slice()?, columns: array.shape()[1] })
}

/// Inputs and, for a supervised network, targets.
pub type Split<'py> = (PyReadonlyArray2<'py, f32>, Option<PyReadonlyArray2<'py, f32>>);

/// Borrows a split.
pub fn examples<'a>((inputs, targets): &'a Split) -> PyResult<Examples<'a>> {
    Ok(Examples { inputs: matrix(inputs)?, targets: targets.as_ref().map(matrix).transpose()? })
}

/// A new array that `fill` writes.
pub fn filled<'py, T: numpy::Element>(
    py: Python<'py>,
    shape: [usize; 2],
    fill: impl FnOnce(&mut [T]) -> PyResult<()>,
) -> PyResult<Bound<'py, PyArray2<T>>> {
    // Through Python, a refusal of memory is an exception and not a panic.
    static ZEROS: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    let arguments = ((shape[0], shape[1]), numpy::dtype::<T>(py));
    let array = ZEROS.import(py, "numpy", "zeros")?.call1(arguments)?.cast_into::<PyArray2<T>>()?;
    // SAFETY: the array was made here, and nothing else has seen it.
    fill(unsafe { array.as_slice_mut() }?)?;
    Ok(array)
}

/// A copy of a matrix.
pub fn copied<'py>(py: Python<'py>, matrix: Matrix) -> PyResult<Bound<'py, PyArray2<f32>>> {
    filled(py, [matrix.rows(), matrix.columns], |out| {
        out.copy_from_slice(matrix.values);
        Ok(())
    })
}

/// Calls a generic function with rows of whichever supported type they have.
#[macro_export]
macro_rules! with_rows {
    ($rows:ident => $call:expr) => {
        if let Ok($rows) = $rows.cast::<PyArray2<f32>>() {
            with_rows!(@borrow $rows => $call)
        } else if let Ok($rows) = $rows.cast::<PyArray2<u8>>() {
            with_rows!(@borrow $rows => $call)
        } else {
            let $rows = $rows.cast::<PyArray2<f64>>()?;
            with_rows!(@borrow $rows => $call)
        }
    };
    (@borrow $rows:ident => $call:expr) => {{
        let borrowed = numpy::PyArrayMethods::try_readonly($rows)?;
        let $rows = $crate::convert::matrix(&borrowed)?;
        $call
    }};
}
