//! `evoae_rs._core`: converts arguments, releases the GIL and maps errors. `_core.pyi` types it.

#[cfg(feature = "blas")]
mod blas;
mod convert;
mod distance;
mod ga;
mod network;
mod run;
mod scaling;
mod session;

use pyo3::prelude::*;

/// The instruction set that the kernels use on this machine.
#[pyfunction]
fn simd_level() -> String {
    format!("{:?}", evoae_core::compute::simd::level())
        .split('(')
        .next()
        .unwrap_or_default()
        .to_lowercase()
}

/// The cores that this process may use, within its affinity and any container's quota.
#[pyfunction]
fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

// `run::with_pool` and the arrays that are lent to the core rely on the GIL.
#[pymodule(gil_used = true)]
mod _core {
    #[cfg(feature = "blas")]
    #[pymodule_export]
    use super::blas::{blas_calls, install_blas};
    #[pymodule_export]
    const LARGEST: f64 = evoae_core::network::scaling::LARGEST;
    #[pymodule_export]
    const REFILLS: usize = evoae_core::network::infer::REFILLS;
    #[pymodule_export]
    use super::{
        cores,
        distance::Distance,
        ga::{SteadyState, mate, select},
        network::Network,
        scaling::Scaling,
        session::{Session, memory_needed},
        simd_level,
    };
}
