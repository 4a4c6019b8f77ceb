//! A network with its weights, and the scaling of its rows.

use std::sync::OnceLock;

use evoae_core::compute::buffer::Buffer;
use evoae_core::compute::products::{Factor, Precision};
use evoae_core::compute::threads::Stop;
use evoae_core::network::infer::{self, Number, Report};
use evoae_core::network::rows::Matrix;
use evoae_core::network::weights::Weights;
use evoae_core::network::{self as core, Layer};
use numpy::{
    Element, PyArray1, PyArray2, PyReadonlyArray1, PyReadonlyArray2, PyUntypedArrayMethods,
};
use pyo3::prelude::*;

use crate::convert::{at_once, exception, filled, invalid, matrix, parse};
use crate::run::interruptible;

/// Below this many multiply-adds (about 0.1 ms), waking a pool costs more than it saves.
const WORTH_A_POOL: usize = 10_000_000;

/// Calls a generic function with rows of whichever supported type they have.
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
        let $rows = matrix(&borrowed)?;
        $call
    }};
}

/// Per column, (x - offset) * factor.
#[pyclass(frozen, module = "evoae_rs._core")]
pub struct Scaling(infer::Scaling);

#[pymethods]
impl Scaling {
    #[new]
    fn new(offsets: PyReadonlyArray1<f64>, factors: PyReadonlyArray1<f64>) -> Self {
        Self(infer::Scaling {
            offsets: offsets.as_array().to_vec(),
            factors: factors.as_array().to_vec(),
        })
    }

    /// The chosen rows, scaled.
    fn gather<'py>(
        &self,
        rows: &Bound<'py, PyAny>,
        chosen: PyReadonlyArray1<u32>,
    ) -> PyResult<Bound<'py, PyArray2<f32>>> {
        let (py, chosen) = (rows.py(), chosen.as_slice()?);
        with_rows!(rows => filled(py, [chosen.len(), rows.columns], |out| py.detach(|| self.0.gather(rows, chosen, out)).map_err(exception)))
    }
}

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
        let layers = self.shape.layers.get(span.0..span.1).filter(|layers| {
            layers.first().is_some_and(|layer| layer.inputs == scaling.0.offsets.len())
        });
        let layers = layers
            .ok_or_else(|| invalid("those layers do not exist, or do not fit the scaling"))?;
        let (py, report) =
            (rows.py(), if squared_errors { Report::SquaredErrors } else { Report::Outputs });
        let weights = at_once(|| {
            Ok(self.weights.get_or_init(|| {
                let mut weights = Weights::default();
                weights.pack(&self.shape, &self.genome, Precision::Float32);
                weights
            }))
        })?;
        let layers = (layers, &weights.layers()[span.0..span.1]);
        with_rows!(rows => self.infer(py, layers, &scaling.0, rows, report, threads))
    }
}

impl Network {
    pub fn of(shape: core::Network, genome: Buffer) -> Self {
        Self { shape, genome, weights: OnceLock::new() }
    }

    fn infer<'py, T: Number + Element>(
        &self,
        py: Python<'py>,
        (layers, factors): (&[Layer], &[Factor]),
        scaling: &infer::Scaling,
        rows: Matrix<T>,
        report: Report,
        threads: usize,
    ) -> PyResult<Bound<'py, PyArray2<f32>>> {
        filled(py, [rows.rows(), layers[layers.len() - 1].outputs], |out| {
            let mut work =
                |stop: &Stop| infer::infer(layers, factors, scaling, rows, report, stop, out);
            if rows.rows() * infer::work_per_row(layers) < WORTH_A_POOL {
                at_once(|| work(&Stop::default()))
            } else {
                interruptible(py, threads, None, work)
            }
        })
    }
}
