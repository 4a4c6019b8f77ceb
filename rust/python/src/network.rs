//! A network with its weights.

use std::sync::OnceLock;

use evoae_core::compute::buffer::Buffer;
use evoae_core::compute::products::Precision;
use evoae_core::compute::threads::Stop;
use evoae_core::network::infer::{Inference, Report};
use evoae_core::network::weights::Weights;
use evoae_core::network::{self as core, Layer};
use numpy::{PyArray1, PyArray2, PyReadonlyArray1, PyReadonlyArray2, PyUntypedArrayMethods};
use pyo3::prelude::*;

use crate::convert::{at_once, exception, filled, invalid, parse};
use crate::distance::Distance;
use crate::run::interruptible;
use crate::scaling::Scaling;
use crate::with_rows;

/// Below this many multiply-adds (about 0.1 ms), waking a pool costs more than it saves.
const WORTH_A_POOL: usize = 10_000_000;

/// A network and its genome.
#[pyclass(frozen, module = "evoae_rs._core")]
pub struct Network {
    shape: core::Network,
    pub genome: Buffer,
    /// The genome as products take it, from the first run on.
    weights: OnceLock<Weights>,
}

type Parameters<'py> = (Bound<'py, PyArray2<f32>>, Bound<'py, PyArray1<f32>>);

#[pymethods]
impl Network {
    /// Takes each layer's weights (outputs by inputs) and biases, and the activations as JSON.
    #[new]
    fn new(
        parameters: Vec<(PyReadonlyArray2<f32>, PyReadonlyArray1<f32>)>,
        activations: &str,
    ) -> PyResult<Self> {
        let inputs = parameters.first().map(|(weights, _)| weights.shape()[1]);
        let widths: Vec<usize> =
            inputs.into_iter().chain(parameters.iter().map(|(_, biases)| biases.len())).collect();
        let shape =
            core::Network::new(&widths, &parse::<Vec<_>>(activations)?).map_err(exception)?;
        if parameters
            .iter()
            .zip(&shape.layers)
            .any(|((weights, _), layer)| weights.shape() != [layer.outputs, layer.inputs])
        {
            return Err(invalid("the layers' shapes do not follow one another"));
        }
        let mut genome = at_once(|| Ok(Buffer::zeros(shape.genes())))?;
        for ((weights, biases), layer) in parameters.iter().zip(&shape.layers) {
            for (output, (row, bias)) in
                weights.as_array().rows().into_iter().zip(biases.as_array()).enumerate()
            {
                row.iter()
                    .chain([bias])
                    .enumerate()
                    .for_each(|(input, &value)| genome[layer.gene(input, output)] = value);
            }
        }
        Ok(Self::of(shape, genome))
    }

    /// Each layer's weights (outputs by inputs) and biases.
    fn parameters<'py>(&self, py: Python<'py>) -> PyResult<Vec<Parameters<'py>>> {
        let of_layer = |layer: &Layer| {
            let weights = filled(py, [layer.outputs, layer.inputs], |weights| {
                for (output, row) in weights.chunks_mut(layer.inputs).enumerate() {
                    row.iter_mut().enumerate().for_each(|(input, weight)| {
                        *weight = self.genome[layer.gene(input, output)]
                    });
                }
                Ok(())
            })?;
            Ok((
                weights,
                PyArray1::from_iter(
                    py,
                    (0..layer.outputs).map(|output| self.genome[layer.gene(layer.inputs, output)]),
                ),
            ))
        };
        self.shape.layers.iter().map(of_layer).collect()
    }

    /// Scales rows and takes them through the layers from `span.0` up to `span.1`.
    fn run<'py>(
        &self,
        rows: &Bound<'py, PyAny>,
        scaling: &Scaling,
        span: (usize, usize),
        squared_errors: bool,
        threads: usize,
    ) -> PyResult<Bound<'py, PyArray2<f32>>> {
        let report = if squared_errors { Report::SquaredErrors } else { Report::Outputs };
        self.infer(rows, scaling, span, report, threads)
    }

    /// An autoencoder's code and residual, over windows of this many steps.
    fn joint<'py>(
        &self,
        rows: &Bound<'py, PyAny>,
        scaling: &Scaling,
        window: usize,
        threads: usize,
    ) -> PyResult<Bound<'py, PyArray2<f32>>> {
        let whole = (0, self.shape.layers.len());
        self.infer(rows, scaling, whole, Report::Joint(window.max(1)), threads)
    }

    /// A column of anomaly scores, and with `blame` the further columns of `Report::Blame`.
    fn score<'py>(
        &self,
        rows: &Bound<'py, PyAny>,
        scaling: &Scaling,
        distance: &Distance,
        blame: bool,
        threads: usize,
    ) -> PyResult<Bound<'py, PyArray2<f32>>> {
        let report = if blame { Report::Blame(&distance.0) } else { Report::Score(&distance.0) };
        self.infer(rows, scaling, (0, self.shape.layers.len()), report, threads)
    }
}

impl Network {
    pub fn of(shape: core::Network, genome: Buffer) -> Self {
        Self { shape, genome, weights: OnceLock::new() }
    }

    fn infer<'py>(
        &self,
        rows: &Bound<'py, PyAny>,
        scaling: &Scaling,
        (first, end): (usize, usize),
        report: Report,
        threads: usize,
    ) -> PyResult<Bound<'py, PyArray2<f32>>> {
        let fits = |layer: &Layer| layer.inputs == scaling.scaling.outputs();
        if !self.shape.layers.get(first..end).and_then(<[_]>::first).is_some_and(fits) {
            return Err(invalid("those layers do not exist, or do not fit the scaling"));
        }
        let py = rows.py();
        let weights = at_once(|| {
            Ok(self.weights.get_or_init(|| {
                let mut weights = Weights::default();
                weights.pack(&self.shape, &self.genome, Precision::Float32);
                weights
            }))
        })?;
        let inference = Inference {
            layers: &self.shape.layers[first..],
            factors: &weights.layers()[first..],
            depth: end - first,
            scaling: &scaling.scaling,
            gaps: &scaling.gaps,
            report,
        };
        with_rows!(rows => filled(py, [rows.rows(), inference.outputs()], |out| {
            let mut work = |stop: &Stop| inference.run(rows, stop, out);
            if rows.rows() * inference.work_per_row() < WORTH_A_POOL {
                at_once(|| work(&Stop::default()))
            } else {
                interruptible(py, threads, None, work)
            }
        }))
    }
}
