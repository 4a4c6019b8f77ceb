//! Hebb's rule in Sanger's form (Sanger 1989), for a linear autoencoder with one code layer.

use ndarray::{Array1, Array2, ArrayViewMut2, Axis, linalg::general_mat_mul, s};
use serde::Deserialize;

use super::{Footprint, Generation, Method, Outcome, Recipe, Setup};
use crate::Result;
use crate::compute::buffer::{Buffer, zeros};
use crate::network::Network;
use crate::network::pass::Pass;
use crate::train::settings::Schedule;
use crate::train::state::Part;

/// Sanger's rule is stable for weight vectors of up to about this length.
const LONGEST_START: f32 = 1.0;

/// The settings of `hebbian`. docs/options.md describes each.
#[derive(Clone, Copy, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Settings {
    learning_rate: f32,
    schedule: Schedule,
}

struct Hebbian {
    settings: Settings,
    /// A row of weights per code neuron. The decoder is their transpose.
    weights: Buffer,
    means: Array1<f32>,
    /// The rows' mean squared distance from `means`.
    variance: f32,
    rows: Array2<f32>,
    codes: Array2<f32>,
    together: Array2<f32>,
    change: Array2<f32>,
    pass: Pass,
}

fn matrix(rows: usize, columns: usize) -> Array2<f32> {
    Array2::from_shape_vec((rows, columns), zeros(rows * columns)).expect("the shape fits")
}

impl Recipe for Settings {
    fn footprint(&self, _: &Network, batch_size: usize) -> Footprint {
        Footprint { stored_genomes: 1, working_genomes: 1, rows: batch_size }
    }

    fn start(&self, setup: Setup) -> Result<Box<dyn Method>> {
        let (Setup { network, founder, .. }, data) = (&setup, setup.train.inputs.array());
        let batch_size = setup.run.batch_size.clamp(1, data.nrows());
        let (encoder, count) = (&network.layers[0], data.nrows() as f64);
        let mut weights = Buffer::zeros(encoder.outputs * encoder.inputs);
        for (output, row) in weights.chunks_mut(encoder.inputs).enumerate() {
            row.iter_mut()
                .enumerate()
                .for_each(|(input, weight)| *weight = founder[encoder.gene(input, output)]);
            let excess = (row.iter().map(|weight| weight * weight).sum::<f32>().sqrt()
                / LONGEST_START)
                .max(1.0);
            row.iter_mut().for_each(|weight| *weight /= excess);
        }
        let means = data
            .fold_axis(Axis(0), 0.0, |sum, &value| sum + f64::from(value) / count)
            .mapv(|mean| mean as f32);
        let squares = data.rows().into_iter().flat_map(|row| row.into_iter().zip(&means));
        let variance = (squares.map(|(value, mean)| f64::from(value - mean).powi(2)).sum::<f64>()
            / count) as f32;
        Ok(Box::new(Hebbian {
            settings: *self,
            weights,
            means,
            variance,
            rows: matrix(batch_size, encoder.inputs),
            codes: matrix(batch_size, encoder.outputs),
            together: matrix(encoder.outputs, encoder.outputs),
            change: matrix(encoder.outputs, encoder.inputs),
            pass: Pass::default(),
        }))
    }
}

impl Method for Hebbian {
    fn step(&mut self, generation: Generation) -> Result<Outcome> {
        let Self { rows, codes, together, change, .. } = self;
        let mut weights = ArrayViewMut2::from_shape(change.dim(), &mut self.weights)
            .expect("one weight per input and code");
        self.pass.load(&generation.batch);
        self.pass.input(0).write_rows(rows.as_slice_mut().expect("rows are contiguous"));
        *rows -= &self.means;
        let energy = rows.fold(0.0, |sum, value| sum + f64::from(value * value));
        // The change is y x' - lower(y y') W: each neuron learns what those before it leave.
        general_mat_mul(1.0, rows, &weights.t(), 0.0, codes);
        general_mat_mul(1.0, &codes.t(), rows, 0.0, change);
        general_mat_mul(1.0, &codes.t(), codes, 0.0, together);
        (0..together.nrows()).for_each(|row| together.slice_mut(s![row, row + 1..]).fill(0.0));
        general_mat_mul(-1.0, together, &weights, 1.0, change);
        general_mat_mul(-1.0, codes, &weights, 1.0, rows);
        let loss = rows.fold(0.0, |sum, value| sum + f64::from(value * value)) / rows.len() as f64;
        // Dividing by the energy of the batch makes one rate suit data of any scale.
        let scale = (energy as f32).max(self.variance * rows.nrows() as f32).max(f32::MIN_POSITIVE);
        let rate = self.settings.learning_rate * self.settings.schedule.at(generation.progress);
        weights.scaled_add(rate / scale, change);
        Ok(Outcome { loss, evaluations: 1, flops: 1.5 * generation.network.flops(rows.nrows()) })
    }

    fn write_model(&self, network: &Network, genome: &mut [f32]) {
        let (encoder, decoder) = (&network.layers[0], &network.layers[1]);
        for (code, row) in self.weights.chunks(encoder.inputs).enumerate() {
            for (column, &weight) in row.iter().enumerate() {
                genome[encoder.gene(column, code)] = weight;
                genome[decoder.gene(code, column)] = weight;
            }
            genome[encoder.gene(encoder.inputs, code)] =
                -row.iter().zip(&self.means).map(|(weight, mean)| weight * mean).sum::<f32>();
        }
        for (column, &mean) in self.means.iter().enumerate() {
            genome[decoder.gene(decoder.inputs, column)] = mean;
        }
    }

    fn state(&mut self) -> Vec<(&'static str, Part<'_>)> {
        vec![("weights", Part::Matrix(&mut self.weights, self.means.len()))]
    }
}
