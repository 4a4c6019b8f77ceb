//! The backward pass (Rumelhart, Hinton and Williams 1986).

use crate::compute::lines::Lines;
use crate::compute::pair::{add_scaled, column_sums, load_pair, pairs, store_pair};
use crate::compute::product::{continue_product, product};
use crate::compute::simd::{load, steps, store};
use crate::compute::threads::{TOUCH, parallel_for, parallel_for_even};
use crate::compute::tiles::{LANES, Lanes, Tiles, flat, flat_mut, grow, lanes_in, with_scratch};
use crate::network::Network;
use crate::network::activation::Activation;
use crate::network::loss::Loss;
use crate::network::pass::{Pass, TASK_ROWS};
use crate::network::rows::Batch;
use crate::vectorized;

/// The memory of one backward pass. A batch goes through in micro-batches, so that the signals of
/// each can stay with one core.
#[derive(Default)]
pub struct Backward {
    micro_batches: Vec<MicroBatch>,
    used: usize,
}

impl Backward {
    /// Runs a batch forward and its errors back, and returns its total loss times `weight`.
    pub fn run(
        &mut self,
        network: &Network,
        genome: &[f32],
        batch: &Batch,
        loss: Loss,
        weight: f32,
    ) -> f64 {
        let rows = batch.rows.len();
        let parts = batch.parts(rows.div_ceil(rows.div_ceil(TASK_ROWS)));
        self.used = parts.len();
        let micro_batches = grow(&mut self.micro_batches, self.used);
        parallel_for_even(
            rows * network.genes(),
            micro_batches.iter_mut().zip(parts),
            |(micro_batch, part)| {
                micro_batch.run(network, genome, &part, loss, weight);
            },
        );
        micro_batches.iter().map(|micro_batch| micro_batch.loss).sum::<f64>() * f64::from(weight)
    }

    /// Lends the gradient of one panel's genes after [`Backward::run`], laid out as they are.
    pub fn with_gradient(
        &self,
        network: &Network,
        index: usize,
        panel: usize,
        work: impl FnOnce(&mut [f32]),
    ) {
        let layer = &network.layers[index];
        let lanes = lanes_in(layer.outputs, panel);
        with_scratch(layer.inputs + 1, |gradient| {
            let (weights, biases) = gradient.split_at_mut(layer.inputs);
            biases[0] = Lanes::default();
            for (number, micro_batch) in self.micro_batches[..self.used].iter().enumerate() {
                let errors = micro_batch.errors[index].tile(panel);
                let next = self.micro_batches[number + 1..self.used]
                    .first()
                    .map_or(&[][..], |next| flat(next.errors[index].tile(panel)));
                continue_product(
                    number == 0,
                    &micro_batch.inputs[index],
                    errors,
                    lanes,
                    weights,
                    next,
                );
                vectorized!(simd => for lane in pairs(simd, lanes) {
                    let sums = add_scaled(simd, load_pair(simd, &biases[0], lane), column_sums(simd, errors, lane), 1.0);
                    store_pair(simd, sums, &mut biases[0], lane);
                });
            }
            let gradient = flat_mut(gradient);
            if lanes < LANES {
                (1..=layer.inputs).for_each(|row| {
                    gradient.copy_within(row * LANES..row * LANES + lanes, row * lanes)
                });
            }
            work(&mut gradient[..(layer.inputs + 1) * lanes]);
        });
    }
}

/// Some rows on their way forward and back.
#[derive(Default)]
struct MicroBatch {
    pass: Pass,
    /// Per layer, the derivative of the loss by each net input.
    errors: Vec<Tiles>,
    /// Per layer, its inputs over the batch.
    inputs: Vec<Lines>,
    error_rows: Lines,
    loss: f64,
}

impl MicroBatch {
    /// Runs the rows forward, and their errors times `weight` back.
    fn run(&mut self, network: &Network, genome: &[f32], batch: &Batch, loss: Loss, weight: f32) {
        let (rows, last) = (batch.rows.len(), network.layers.len() - 1);
        self.pass.forward(network, genome, batch);
        self.errors.resize_with(last + 1, Tiles::default);
        self.inputs.resize_with(last + 1, Lines::default);
        for (index, layer) in network.layers.iter().enumerate().rev() {
            self.errors[index].reshape(rows, layer.outputs);
            if index == last {
                self.output_errors(network, loss, weight);
            } else {
                self.hidden_errors(network, index, genome);
            }
            if layer.activation == Activation::Softmax {
                self.share_out(index);
            }
            let input = self.pass.input(index).view();
            self.inputs[index].fill(layer.inputs, rows, |block, first| {
                block.take_columns(input, first);
                block.compress_for_product();
            });
        }
        self.loss = self.pass.total_loss(network, loss);
    }

    fn output_errors(&mut self, network: &Network, loss: Loss, weight: f32) {
        let (last, activation, pass) =
            (network.layers.len() - 1, network.top().activation, &self.pass);
        let work = pass.targets().rows() * network.top().outputs * TOUCH;
        parallel_for(work, self.errors[last].tiles_mut().enumerate(), |(panel, errors)| {
            let (nets, targets) =
                (flat(pass.layer(last).nets.tile(panel)), flat(pass.targets().tile(panel)));
            vectorized!(simd => for at in steps(simd, nets.len()) {
                let slope = loss.slope(simd, activation, load(simd, nets, at), load(simd, targets, at));
                store(simd, slope * weight, flat_mut(errors), at);
            });
        });
    }

    fn hidden_errors(&mut self, network: &Network, index: usize, genome: &[f32]) {
        let (activation, above) = (network.layers[index].activation, &network.layers[index + 1]);
        let (signals, lines) = (self.pass.layer(index), &mut self.error_rows);
        lines.take_rows(self.errors[index + 1].view());
        let work = lines.count().max(TOUCH) * above.genes().len();
        parallel_for(work, self.errors[index].tiles_mut().enumerate(), |(panel, errors)| {
            with_scratch(above.outputs, |weights| {
                above.weights(genome).transpose_into(panel, weights);
                product(lines, weights, LANES, errors, &[]);
            });
            let (nets, errors) = (flat(signals.nets.tile(panel)), flat_mut(errors));
            vectorized!(simd => for at in steps(simd, nets.len()) {
                let mut error = load(simd, errors, at) * activation.slope(simd, load(simd, nets, at));
                if let Some(kept) = signals.kept() {
                    error *= load(simd, flat(kept.tile(panel)), at);
                }
                store(simd, error, errors, at);
            });
        });
    }

    /// Completes softmax's derivative: each neuron gives up its share of the row's sum.
    fn share_out(&mut self, index: usize) {
        let (errors, nets) = (&mut self.errors[index], &self.pass.layer(index).nets);
        for row in 0..errors.rows() {
            let sum: f32 = errors.row(row).flatten().sum();
            for (error, odds) in errors.row_mut(row).flatten().zip(nets.row(row).flatten()) {
                *error -= sum / (1.0 + (-odds).exp());
            }
        }
    }
}
