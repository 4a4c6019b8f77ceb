//! The backward pass (Rumelhart, Hinton and Williams 1986).

use super::micro_batches::MicroBatches;
use crate::compute::grid::{Grid, with_scratch};
use crate::compute::products::{Precision, Use, multiply};
use crate::compute::threads::Stop;
use crate::network::activation::Activation;
use crate::network::loss::Loss;
use crate::network::pass::{Pass, Signals};
use crate::network::rows::Batch;
use crate::network::weights::Weights;
use crate::network::{Group, Network};
use crate::{Result, specialized, vectorized};

/// The memory of one backward pass.
#[derive(Default)]
pub struct Backward(MicroBatches);

impl Backward {
    /// Runs a batch forward and its errors back, and returns its total loss times `weight`.
    ///
    /// `weights` must have their transposes.
    pub fn run(
        &mut self,
        network: &Network,
        (weights, precision): (&Weights, Precision),
        batch: &Batch,
        (loss, weight): (Loss, f32),
        stop: &Stop,
    ) -> Result<f64> {
        let total = self.0.run(network, weights, batch, stop, |pass, errors| {
            propagate(network, weights, pass, (loss, weight), errors);
            pass.total_loss(network, loss)
        })?;
        self.0.lay_out_inputs(network, precision, Use::Dots, stop)?;
        Ok(total * f64::from(weight))
    }

    /// Gives `take` the gradient of a group's genes after [`Backward::run`], some rows at a time,
    /// after the first one's index. The biases come last, and alone.
    pub fn gradient(
        &self,
        network: &Network,
        group: &Group,
        mut take: impl FnMut(usize, &mut Grid),
    ) {
        with_scratch(|[errors, biases]| {
            self.0.amounts(group, errors);
            self.0.inputs(group.layer).dots(errors, &mut take);
            biases.fill(1, errors.columns(), |_, sums| {
                errors.column_means(sums);
                sums.iter_mut().for_each(|sum| *sum *= errors.rows() as f32);
            });
            take(network.layers[group.layer].inputs, biases);
        });
    }
}

/// Finds the derivative of the loss times `weight` by each net input, from the top layer down.
fn propagate(
    network: &Network,
    weights: &Weights,
    pass: &Pass,
    (loss, weight): (Loss, f32),
    all: &mut [Grid],
) {
    for (index, layer) in network.layers.iter().enumerate().rev() {
        let (signals, activation) = (pass.layer(index), layer.activation);
        let [errors, above @ ..] = &mut all[index..] else { return };
        if let Some(above) = above.first() {
            multiply(above, weights.transposed(index + 1), errors);
            through_activation(activation, signals, errors);
        } else {
            let grids = [&signals.nets, pass.targets()];
            vectorized!(simd => specialized!(activation => errors.map(simd, grids, #[inline(always)] |[net, target]| {
                loss.slope(simd, activation, net, target) * weight
            })));
        }
        if activation == Activation::Softmax {
            share_out(&signals.nets, errors);
        }
    }
}

fn through_activation(activation: Activation, signals: &Signals, errors: &mut Grid) {
    vectorized!(simd => {
        specialized!(activation => errors.update(simd, [&signals.nets], #[inline(always)] |_, error, [net]| {
            error * activation.slope(simd, net)
        }));
        if let Some(kept) = signals.kept() {
            errors.update(simd, [kept], #[inline(always)] |_, error, [kept]| error * kept);
        }
    });
}

/// Completes softmax's derivative: each neuron gives up its share of the row's sum.
fn share_out(odds: &Grid, errors: &mut Grid) {
    with_scratch(|[sums]| {
        sums.fill(errors.rows(), errors.columns(), |row, sums| {
            sums.fill(errors.row(row).iter().sum())
        });
        vectorized!(simd => errors.update(simd, [odds, sums], #[inline(always)] |_, error, [odds, sum]| {
            error - sum * Activation::Softmax.apply(simd, odds)
        }));
    });
}
