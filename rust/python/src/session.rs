//! A training run.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard};

use evoae_core::Error;
use evoae_core::network::rows::Matrix;
use evoae_core::network::score::CustomLoss;
use evoae_core::network::{self as core};
use evoae_core::train::session::{self, Splits};
use evoae_core::train::settings::Settings;
use evoae_core::train::state::{Saved, Tensor};
use numpy::{PyArray1, PyArrayMethods, PyReadonlyArray1, PyReadonlyArray2, PyUntypedArrayMethods};
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::convert::{Split, at_once, copied, examples, exception, invalid, json, matrix, parse};
use crate::network::Network;
use crate::run::interruptible;

/// A run in progress. It borrows the data for each call and keeps none.
#[pyclass(frozen, module = "evoae_rs._core")]
pub struct Session {
    inner: Mutex<session::Session>,
    threads: usize,
}

fn custom_loss(function: Py<PyAny>) -> CustomLoss {
    Arc::new(move |targets: Matrix, outputs: Matrix| {
        let call = |py: Python| {
            function.call1(py, (copied(py, targets)?, copied(py, outputs)?))?.extract::<f64>(py)
        };
        Python::attach(call).map_err(|raised| Error::Callback(Box::new(raised)))
    })
}

impl Session {
    fn lock(&self) -> PyResult<MutexGuard<'_, session::Session>> {
        self.inner.try_lock().map_err(|_| invalid("the session is in use"))
    }
}

#[derive(FromPyObject)]
enum Stored<'py> {
    Matrix(PyReadonlyArray2<'py, f32>),
    Numbers(PyReadonlyArray1<'py, f64>),
}

fn network(shape: &str) -> PyResult<core::Network> {
    let (widths, activations): (Vec<usize>, Vec<_>) = parse(shape)?;
    core::Network::new(&widths, &activations).map_err(exception)
}

/// About how many bytes a session with these arguments takes at its peak, apart from its data.
#[pyfunction]
pub fn memory_needed(shape: &str, settings: &str, threads: usize) -> PyResult<f64> {
    Ok(parse::<Settings>(settings)?.memory_needed(&network(shape)?, threads))
}

#[pymethods]
impl Session {
    /// `shape` is JSON for [widths, activations], and `settings` for the core's `Settings`.
    #[new]
    fn new(
        py: Python,
        shape: &str,
        settings: &str,
        train: Split,
        warm: Option<&Network>,
        loss: Option<Py<PyAny>>,
        threads: usize,
    ) -> PyResult<Self> {
        let network = network(shape)?;
        let (settings, train, warm) =
            (parse(settings)?, examples(&train)?, warm.map(|network| &network.genome[..]));
        let inner = interruptible(py, threads, None, |_| {
            session::Session::new(network, settings, train, warm, loss.map(custom_loss))
        })?;
        Ok(Self { inner: Mutex::new(inner), threads })
    }

    /// Trains for at most about this long.
    fn advance(
        &self,
        py: Python,
        train: Split,
        validation: Split,
        seconds: f64,
        generations: u64,
    ) -> PyResult<()> {
        let (inner, splits) = (
            &mut *self.lock()?,
            Splits { train: examples(&train)?, validation: examples(&validation)? },
        );
        interruptible(py, self.threads, None, |stop| {
            inner.advance(splits, seconds, generations, stop)
        })
    }

    /// The best model's mean loss. Raises `TimeoutError` after `seconds`.
    fn evaluate(&self, py: Python, split: Split, seconds: Option<f64>) -> PyResult<f64> {
        let (inner, split) = (&mut *self.lock()?, examples(&split)?);
        interruptible(py, self.threads, seconds, |stop| inner.evaluate(split, stop))
    }

    /// Where the run stands, as JSON.
    fn status(&self) -> PyResult<String> {
        json(&self.lock()?.status())
    }

    /// The counters and the whole history, as JSON.
    fn progress(&self) -> PyResult<String> {
        json(&self.lock()?.progress)
    }

    /// The model with the least validation loss.
    fn best(&self) -> PyResult<Network> {
        let inner = self.lock()?;
        at_once(|| Ok(Network::of(inner.network.clone(), inner.best.clone())))
    }

    /// Copies of the best genome and of the method's state, by name.
    fn state<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        let (mut inner, state) = (self.lock()?, PyDict::new(py));
        for (name, tensor) in at_once(|| Ok(inner.save()))? {
            match tensor {
                Tensor::Matrix(values, columns) => {
                    let shape = [values.len() / columns, columns];
                    state.set_item(name, PyArray1::from_vec(py, values).reshape(shape)?)?;
                }
                Tensor::Numbers(values) => state.set_item(name, PyArray1::from_vec(py, values))?,
            }
        }
        Ok(state)
    }

    /// Takes back what `progress` and `state` gave.
    fn restore(&self, progress: &str, state: BTreeMap<String, Stored>) -> PyResult<()> {
        let mut saved = Saved::new();
        for (name, stored) in &state {
            let tensor = match stored {
                Stored::Matrix(array) => Tensor::Matrix(matrix(array)?.values, array.shape()[1]),
                Stored::Numbers(array) => Tensor::Numbers(array.as_slice()?),
            };
            saved.insert(name, tensor);
        }
        let (mut inner, progress) = (self.lock()?, parse(progress)?);
        at_once(|| inner.restore(progress, &saved))
    }
}
