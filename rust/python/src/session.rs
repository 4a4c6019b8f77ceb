//! A training run.

use std::sync::{Arc, Mutex, MutexGuard};

use evoae_core::Error;
use evoae_core::network::rows::Matrix;
use evoae_core::network::score::CustomLoss;
use evoae_core::network::{self as core};
use evoae_core::train::session::{self, Progress, Splits};
use numpy::{PyArray1, PyReadonlyArray1};
use pyo3::prelude::*;

use crate::convert::{Split, copied, examples, exception, invalid, parse};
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

type State<'py> = (Vec<Bound<'py, PyArray1<f32>>>, Bound<'py, PyArray1<f64>>);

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
        let (widths, activations): (Vec<usize>, Vec<_>) = parse(shape)?;
        let network = core::Network::new(&widths, &activations).map_err(exception)?;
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

    /// JSON for [the latest record, the best record, the share of the budget spent, the stop reason].
    fn status(&self) -> PyResult<String> {
        let inner = self.lock()?;
        let Progress { now, best, stop_reason, .. } = inner.progress;
        serde_json::to_string(&(now, best, inner.spent(), stop_reason)).map_err(invalid)
    }

    /// The counters and the whole history, as JSON.
    fn progress(&self) -> PyResult<String> {
        serde_json::to_string(&self.lock()?.progress).map_err(invalid)
    }

    /// The model with the least validation loss.
    fn best(&self) -> PyResult<Network> {
        let inner = self.lock()?;
        Ok(Network { shape: inner.network.clone(), genome: inner.best.clone() })
    }

    /// Copies of the best genome and the method's vectors, and the method's losses.
    fn state<'py>(&self, py: Python<'py>) -> PyResult<State<'py>> {
        let inner = &mut *self.lock()?;
        let (vectors, losses) = inner.method.state();
        let vectors = [&inner.best].into_iter().chain(&*vectors);
        Ok((
            vectors.map(|vector| PyArray1::from_slice(py, vector)).collect(),
            PyArray1::from_slice(py, losses),
        ))
    }

    /// Takes back what `progress` and `state` gave.
    fn restore(
        &self,
        progress: &str,
        vectors: Vec<PyReadonlyArray1<f32>>,
        losses: PyReadonlyArray1<f64>,
    ) -> PyResult<()> {
        let vectors =
            vectors.iter().map(|vector| vector.as_slice()).collect::<Result<Vec<_>, _>>()?;
        self.lock()?.restore(parse(progress)?, &vectors, losses.as_slice()?).map_err(exception)
    }
}
