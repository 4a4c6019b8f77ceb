//! Running a trained network on the caller's rows.

use std::sync::atomic::{AtomicBool, Ordering};

use fearless_simd::prelude::*;

use super::Layer;
use super::distance::{Distance, joint, joint_width, over_window};
use super::loss::Loss;
use super::pass::Pass;
use super::rows::Matrix;
use super::scaling::{LARGEST, Number, Scaling};
use crate::compute::grid::{Grid, with_scratch};
use crate::compute::products::{Factor, gather, multiply};
use crate::compute::threads::{Stop, TOUCH, parallel_for};
use crate::{Result, require, vectorized};

/// The rows in a task. With no batch to share out, it can have enough to repay fetching the weights.
const TASK_ROWS: usize = 64;
/// How often a masked gap is replaced by its own reconstruction before the row is run.
pub const REFILLS: usize = 8;

/// What is done about the gaps in scaled rows.
#[derive(Clone)]
pub enum Gaps {
    /// They are an error.
    Refused,
    /// Each feature has a value that stands in.
    Filled(Vec<f32>),
    /// From those values on, an autoencoder fills them in from the rest of the row. Their errors
    /// are NaN.
    Masked(Vec<f32>),
}

/// What [`Inference::run`] writes for each row.
#[derive(Clone, Copy)]
pub enum Report<'a> {
    /// The last layer's outputs.
    Outputs,
    /// The squared difference between each output and the scaled input in its place.
    SquaredErrors,
    /// The code and the residual over a window of this many steps, which a distance is fitted to.
    Joint(usize),
    /// The anomaly score.
    Score(&'a Distance),
    /// The score; 1 if the row has a gap or an extreme value, and else 0; each feature's blame.
    /// After a 0, that is its squared error.
    Blame(&'a Distance),
}

/// The layers that rows go through, and what comes before and after them.
#[derive(Clone, Copy)]
pub struct Inference<'a> {
    /// The layers from the first that is run to the network's top, and their weights.
    pub layers: &'a [Layer],
    /// See `layers`.
    pub factors: &'a [Factor],
    /// How many of them are run.
    pub depth: usize,
    /// How inputs are made from rows.
    pub scaling: &'a Scaling,
    /// What is done about gaps.
    pub gaps: &'a Gaps,
    /// What is written.
    pub report: Report<'a>,
}

impl Inference<'_> {
    /// What a row costs, in multiply-adds.
    pub fn work_per_row(&self) -> usize {
        let work = |layer: &Layer| layer.genes().len() + (layer.inputs + layer.outputs) * TOUCH;
        self.layers[..self.depth].iter().map(work).sum()
    }

    /// The values that are written for each row.
    pub fn outputs(&self) -> usize {
        match self.report {
            Report::Outputs | Report::SquaredErrors => self.layers[self.depth - 1].outputs,
            Report::Joint(window) => joint_width(self.code(), self.scaling.outputs(), window),
            Report::Score(_) => 1,
            Report::Blame(distance) => 2 + distance.features(),
        }
    }

    /// The width of an autoencoder's code.
    fn code(&self) -> usize {
        self.layers[self.depth / 2].inputs
    }

    /// Scales each row, takes it through the layers, and writes a row of `out`.
    pub fn run<T: Number>(&self, matrix: Matrix<T>, stop: &Stop, out: &mut [f32]) -> Result<()> {
        let (inputs, outputs) = (self.scaling.outputs(), self.outputs());
        self.scaling.check(matrix, &[])?;
        let fits = match self.report {
            Report::Outputs => true,
            _ if self.layers[self.depth - 1].outputs != inputs => false,
            Report::SquaredErrors => true,
            Report::Joint(window) => inputs.is_multiple_of(window),
            Report::Score(distance) | Report::Blame(distance) => distance.fits(self.code(), inputs),
        };
        require!(
            fits && (!matches!(self.gaps, Gaps::Masked(_))
                || self.layers[self.layers.len() - 1].outputs == inputs),
            "the network is not an autoencoder, or its score does not fit it"
        );
        let sound = AtomicBool::new(true);
        let tasks = out.chunks_mut(TASK_ROWS * outputs).enumerate();
        parallel_for(matrix.rows() * self.work_per_row(), tasks, |(task, out)| {
            if stop.raised() {
                return;
            }
            Pass::with(|pass| {
                let input = pass.input_mut();
                vectorized!(_ => input.fill(out.len() / outputs, inputs, #[inline(always)] |index, row| {
                    self.scaling.apply(matrix.row(task * TASK_ROWS + index), row);
                }));
                if !self.run_pass(pass, out) {
                    sound.store(false, Ordering::Relaxed);
                }
            });
        });
        stop.check()?;
        require!(sound.into_inner(), "the rows hold NaN or infinity");
        Ok(())
    }

    /// Runs the rows that a pass holds. Returns false if they cannot be used.
    fn run_pass(&self, pass: &mut Pass, out: &mut [f32]) -> bool {
        with_scratch(|[given, excess, errors, joined]| {
            let distance = match self.report {
                Report::Score(distance) | Report::Blame(distance) => Some(distance),
                _ => None,
            };
            let outside = distance.is_some_and(|own| own.confine(pass.input_mut(), excess));
            let whole = pass.input(0).all_finite();
            if !whole {
                std::mem::swap(given, pass.input_mut());
                match self.gaps {
                    Gaps::Refused => return false,
                    Gaps::Filled(fills) => fill(given, fills, pass.input_mut()),
                    Gaps::Masked(fills) => self.refill(given, fills, pass),
                }
                if !pass.input(0).all_finite() {
                    return false;
                }
            }
            self.forward(pass, self.depth);
            let result = pass.input(self.depth);
            if let Report::Outputs = self.report {
                result.write_rows(out);
                return true;
            }
            let gaps = (!whole && matches!(self.gaps, Gaps::Masked(_))).then_some(&*given);
            if let Report::SquaredErrors = self.report {
                let wanted = gaps.unwrap_or(pass.input(0));
                vectorized!(simd => errors.map(simd, [result, wanted], #[inline(always)] |[out, wanted]| {
                    Loss::Mse.of_neuron(simd, out, out, wanted)
                }));
                errors.write_rows(out);
                return true;
            }
            let grids = [result, pass.input(0)];
            vectorized!(simd => errors.map(simd, grids, #[inline(always)] |[out, wanted]| out - wanted));
            if let Some(distance) = distance {
                self.write_scores(distance, pass, errors, outside.then_some(excess), gaps, out);
            } else if let Report::Joint(window) = self.report {
                joint(pass.input(self.depth / 2), errors, window, joined);
                joined.write_rows(out);
            }
            true
        })
    }

    /// Writes a [`Report::Score`] or a [`Report::Blame`], given any `excess` and rows with `gaps`.
    fn write_scores(
        &self,
        distance: &Distance,
        pass: &Pass,
        residuals: &mut Grid,
        mut excess: Option<&mut Grid>,
        gaps: Option<&Grid>,
        out: &mut [f32],
    ) {
        let (width, mut altered) = (self.outputs(), [false; TASK_ROWS]);
        if let Some(excess) = &mut excess {
            for (index, altered) in altered.iter_mut().enumerate().take(excess.rows()) {
                *altered = excess.row(index).iter().any(|&value| value != 0.0);
                distance.settle(excess.row_mut(index), residuals.row_mut(index));
            }
        }
        distance.measure(pass.input(self.depth / 2), residuals, out.iter_mut().step_by(width));
        vectorized!(_ => for (index, out) in out.chunks_exact_mut(width).enumerate() {
            let surprises = excess.as_ref().map_or(&[][..], |excess| excess.row(index));
            out[0] = (out[0] + surprises.iter().sum::<f32>()).min(f32::MAX);
            let [_, flag, blame @ ..] = out else { continue };
            let residual = residuals.row_mut(index);
            altered[index] |= distance.blame_extremes(pass.input(0).row(index), residual);
            for (residual, given) in residual.iter_mut().zip(gaps.map_or(&[][..], |own| own.row(index))) {
                if given.is_nan() {
                    (*residual, altered[index]) = (0.0, true);
                }
            }
            *flag = f32::from(altered[index]);
            over_window(residual, blame, |value| value * value);
            for step in surprises.chunks_exact(blame.len()) {
                blame.iter_mut().zip(step).for_each(|(blame, surprise)| *blame += surprise);
            }
        });
    }

    fn forward(&self, pass: &mut Pass, depth: usize) {
        for (index, (layer, factor)) in self.layers[..depth].iter().zip(self.factors).enumerate() {
            pass.advance(index, layer.activation, |input, nets| multiply(input, factor, nets));
        }
    }

    /// Makes the pass's input the given rows, with their reconstructions in their gaps.
    fn refill(&self, given: &Grid, fills: &[f32], pass: &mut Pass) {
        let has_gap = |&row: &usize| given.row(row).iter().any(|value| value.is_nan());
        let rows: Vec<usize> = (0..given.rows()).filter(has_gap).collect();
        with_scratch(|[few, next]| {
            fill(given, fills, pass.input_mut());
            if rows.is_empty() {
                return;
            }
            gather(few, (rows.len(), given.columns()), |place| given.row(rows[place]));
            std::mem::swap(next, pass.input_mut());
            fill(few, fills, pass.input_mut());
            with_scratch(|[guess]| {
                for _ in 0..REFILLS {
                    self.forward(pass, self.layers.len());
                    let grids = [&*few, pass.input(self.layers.len())];
                    vectorized!(simd => guess.map(simd, grids, #[inline(always)] |[value, rebuilt]| {
                        value.simd_eq(value).select(value, rebuilt.min(LARGEST as f32).max(-LARGEST as f32))
                    }));
                    std::mem::swap(guess, pass.input_mut());
                }
            });
            for (place, &row) in rows.iter().enumerate() {
                next.row_mut(row).copy_from_slice(pass.input(0).row(place));
            }
            std::mem::swap(next, pass.input_mut());
        });
    }
}

/// Copies a grid, with each column's fill in its gaps.
fn fill(given: &Grid, fills: &[f32], out: &mut Grid) {
    vectorized!(_ => out.fill(given.rows(), given.columns(), #[inline(always)] |index, row| {
        for ((out, &value), &fill) in row.iter_mut().zip(given.row(index)).zip(fills) {
            *out = if value.is_nan() { fill } else { value };
        }
    }));
}
