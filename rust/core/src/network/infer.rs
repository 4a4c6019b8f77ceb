//! Running a trained network on the caller's rows.

use std::sync::atomic::{AtomicBool, Ordering};

use super::Layer;
use super::loss::Loss;
use super::pass::Pass;
use super::rows::Matrix;
use crate::compute::grid::with_scratch;
use crate::compute::products::{Factor, multiply};
use crate::compute::threads::{Stop, TOUCH, parallel_for};
use crate::{Result, require, vectorized};

/// Scaled values beyond this size are refused: their squares would overflow.
const LARGEST: f32 = 1e15;
/// The rows in a task. With no batch to share out, it can have enough to repay fetching the weights.
const TASK_ROWS: usize = 64;

/// A number type that rows can come in.
pub trait Number: Copy + Into<f64> + Sync {}

impl<T: Copy + Into<f64> + Sync> Number for T {}

/// Per column, (x - offset) x factor. The work is done in f64, so a large offset loses nothing.
#[derive(Clone)]
pub struct Scaling {
    /// What is subtracted.
    pub offsets: Vec<f64>,
    /// What the rest is multiplied by.
    pub factors: Vec<f64>,
}

impl Scaling {
    #[inline(always)]
    fn apply<T: Number>(&self, values: &[T], out: &mut [f32]) {
        let (offsets, factors) = (&self.offsets[..out.len()], &self.factors[..out.len()]);
        for (((out, &value), offset), factor) in
            out.iter_mut().zip(values).zip(offsets).zip(factors)
        {
            *out = ((value.into() - offset) * factor) as f32;
        }
    }

    fn check_width(&self, columns: usize) -> Result<()> {
        let wanted = self.offsets.len();
        require!(
            columns == wanted && self.factors.len() == wanted,
            "expected {wanted} columns, got {columns}"
        );
        Ok(())
    }

    /// Writes the chosen rows, scaled, to `out`.
    pub fn gather<T: Number>(
        &self,
        matrix: Matrix<T>,
        rows: &[u32],
        out: &mut [f32],
    ) -> Result<()> {
        self.check_width(matrix.columns)?;
        require!(
            rows.iter().all(|&row| (row as usize) < matrix.rows()),
            "a row index is out of range"
        );
        vectorized!(_ => for (&row, out) in rows.iter().zip(out.chunks_exact_mut(matrix.columns)) {
            self.apply(matrix.row(row as usize), out);
        });
        check_usable(usable(out))
    }
}

fn usable(values: &[f32]) -> bool {
    vectorized!(_ => values.iter().fold(true, |all, value| all & (value.abs() <= LARGEST)))
}

fn check_usable(usable: bool) -> Result<()> {
    require!(
        usable,
        "the rows hold NaN, infinity or a value that is beyond {LARGEST:e} once scaled"
    );
    Ok(())
}

/// What [`infer`] writes for each row.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Report {
    /// The last layer's outputs.
    Outputs,
    /// The squared difference between each output and the scaled input in its place.
    SquaredErrors,
}

/// What a row costs in these layers, in multiply-adds.
pub fn work_per_row(layers: &[Layer]) -> usize {
    layers.iter().map(|layer| layer.genes().len() + (layer.inputs + layer.outputs) * TOUCH).sum()
}

/// Scales each row, takes it through `layers` with these weights, and writes a row of `out`.
pub fn infer<T: Number>(
    layers: &[Layer],
    factors: &[Factor],
    scaling: &Scaling,
    matrix: Matrix<T>,
    report: Report,
    stop: &Stop,
    out: &mut [f32],
) -> Result<()> {
    scaling.check_width(matrix.columns)?;
    let outputs = layers[layers.len() - 1].outputs;
    require!(
        report == Report::Outputs || outputs == matrix.columns,
        "the network is not an autoencoder"
    );
    let sound = AtomicBool::new(true);
    let tasks = out.chunks_mut(TASK_ROWS * outputs).enumerate();
    parallel_for(matrix.rows() * work_per_row(layers), tasks, |(task, out)| {
        if stop.raised() {
            return;
        }
        Pass::with(|pass| {
            let input = pass.input_mut();
            vectorized!(_ => input.fill(out.len() / outputs, matrix.columns, #[inline(always)] |index, row| {
                scaling.apply(matrix.row(task * TASK_ROWS + index), row);
            }));
            if !usable(input.from(0, 0)) {
                sound.store(false, Ordering::Relaxed);
            }
            for (index, (layer, factor)) in layers.iter().zip(factors).enumerate() {
                pass.advance(index, layer.activation, |input, nets| multiply(input, factor, nets));
            }
            let (input, result) = (pass.input(0), pass.input(layers.len()));
            if report == Report::Outputs {
                return result.write_rows(out);
            }
            with_scratch(|[errors]| {
                vectorized!(simd => errors.map(simd, [result, input], #[inline(always)] |[out, wanted]| {
                    Loss::Mse.of_neuron(simd, out, out, wanted)
                }));
                errors.write_rows(out);
            });
        });
    });
    stop.check()?;
    check_usable(sound.into_inner())
}
