//! Hands SciPy's BLAS to the core.

use evoae_core::compute::blas;
use pyo3::prelude::*;

/// Sends ndarray's products to SciPy's `sgemm`. It imports SciPy, so it waits until one is needed.
#[pyfunction]
pub fn install_blas(py: Python) -> PyResult<()> {
    let capsule =
        py.import("scipy.linalg.cython_blas")?.getattr("__pyx_capi__")?.get_item("sgemm")?;
    // SAFETY: Cython's table holds capsules of function pointers, and SciPy documents this one as
    // Fortran's `sgemm` with integers of either width. An extension module is never unloaded.
    unsafe {
        let pointer = pyo3::ffi::PyCapsule_GetPointer(
            capsule.as_ptr(),
            pyo3::ffi::PyCapsule_GetName(capsule.as_ptr()),
        );
        if pointer.is_null() {
            return Err(PyErr::fetch(py));
        }
        blas::install(std::mem::transmute::<*mut std::ffi::c_void, blas::Sgemm>(pointer));
    }
    Ok(())
}

/// How many products have reached BLAS.
#[pyfunction]
pub fn blas_calls() -> u64 {
    blas::calls()
}
