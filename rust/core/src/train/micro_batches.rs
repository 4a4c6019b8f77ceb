//! A batch on its way up through the network and back down, a few rows to a task.
//!
//! What comes down is an amount for each neuron and row: backpropagation's derivative, or the move
//! that gene-wise selection asks for.

use std::ops::Range;

use crate::Result;
use crate::compute::buffer::grow;
use crate::compute::grid::Grid;
use crate::compute::products::{Inputs, Precision, Use, gather};
use crate::compute::threads::{Stop, TOUCH, parallel_for};
use crate::network::pass::{Genes, Pass};
use crate::network::rows::Batch;
use crate::network::weights::Weights;
use crate::network::{Group, Network};

/// What is kept of some rows of a batch, for each layer.
#[derive(Default)]
struct MicroBatch {
    inputs: Vec<Grid>,
    amounts: Vec<Grid>,
    loss: f64,
}

/// A whole batch.
#[derive(Default)]
pub struct MicroBatches {
    parts: Vec<MicroBatch>,
    count: usize,
    rows: usize,
    /// The base-two logarithm of the rows in each part.
    shift: u32,
    inputs: Vec<Inputs>,
}

impl MicroBatches {
    /// Takes a batch up through the network, and returns its total loss.
    ///
    /// `descend` gets each micro-batch's pass while it is still in the cache. It writes each layer's
    /// amounts, and returns the total loss of those rows.
    pub fn run(
        &mut self,
        network: &Network,
        weights: &Weights,
        batch: &Batch,
        stop: &Stop,
        descend: impl Fn(&Pass, &mut [Grid]) -> f64 + Sync,
    ) -> Result<f64> {
        let (parts, layers) = (batch.parts(network.task_rows()), network.layers.len());
        (self.count, self.rows, self.shift) =
            (parts.len(), batch.rows.len(), network.task_rows().ilog2());
        let tasks = grow(&mut self.parts, self.count).iter_mut().zip(parts);
        parallel_for(
            self.rows * (2 * network.genes() + 8 * TOUCH * network.signals()),
            tasks,
            |(part, rows)| {
                if !stop.raised() {
                    Pass::with(|pass| {
                        let inputs = grow(&mut part.inputs, layers);
                        pass.swap_inputs(inputs);
                        pass.forward(network, Genes::Packed(weights), &rows);
                        part.loss = descend(pass, grow(&mut part.amounts, layers));
                        pass.swap_inputs(inputs);
                    });
                }
            },
        );
        stop.check()?;
        Ok(self.parts[..self.count].iter().map(|part| part.loss).sum())
    }

    /// The rows in the batch.
    pub fn rows(&self) -> usize {
        self.rows
    }

    /// Lays out every layer's inputs over the whole batch.
    pub fn lay_out_inputs(
        &mut self,
        network: &Network,
        precision: Precision,
        purpose: Use,
        stop: &Stop,
    ) -> Result<()> {
        let (parts, shift) = (&self.parts, self.shift);
        let (layers, widths) = (
            grow(&mut self.inputs, network.layers.len()),
            network.layers.iter().map(|layer| layer.inputs),
        );
        Inputs::fill_all(
            layers,
            widths,
            (self.rows, precision, purpose),
            stop,
            |layer, row, column| {
                parts[row >> shift].inputs[layer].from(row & ((1 << shift) - 1), column)
            },
        );
        stop.check()
    }

    /// A layer's inputs, after [`MicroBatches::lay_out_inputs`].
    pub fn inputs(&self, layer: usize) -> &Inputs {
        &self.inputs[layer]
    }

    /// Copies some of a layer's inputs, over the whole batch.
    pub fn input_columns(&self, layer: usize, columns: Range<usize>, out: &mut Grid) {
        gather(out, (self.rows, columns.len()), |row| {
            let inputs = &self.parts[row >> self.shift].inputs[layer];
            inputs.from(row & ((1 << self.shift) - 1), columns.start)
        });
    }

    /// Copies what has come down to a group of neurons, over the whole batch.
    pub fn amounts(&self, group: &Group, out: &mut Grid) {
        gather(out, (self.rows, group.neurons.len()), |row| {
            let amounts = &self.parts[row >> self.shift].amounts[group.layer];
            amounts.from(row & ((1 << self.shift) - 1), group.neurons.start)
        });
    }
}
