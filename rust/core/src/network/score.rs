//! The loss of whole genomes on a batch.

use std::sync::Arc;

use super::Network;
use super::loss::Loss;
use super::pass::{Pass, TASK_ROWS};
use super::rows::{Batch, Matrix};
use crate::Result;
use crate::compute::buffer::Buffer;
use crate::compute::threads::{Stop, parallel_for};
use crate::compute::tiles::grow;

/// A loss of the caller's own. It gets the targets and the outputs of a whole batch.
pub type CustomLoss = Arc<dyn Fn(Matrix, Matrix) -> Result<f64> + Send + Sync>;

/// Scores genomes, in parallel over genomes and over tiles of rows.
pub struct Scorer {
    loss: Loss,
    custom: Option<CustomLoss>,
    partial_sums: Vec<f64>,
    outputs: Vec<f32>,
    targets: Vec<f32>,
}

impl Scorer {
    /// A scorer for `custom` if that is given, else for `loss`.
    pub fn new(loss: Loss, custom: Option<CustomLoss>) -> Self {
        Self { loss, custom, partial_sums: Vec::new(), outputs: Vec::new(), targets: Vec::new() }
    }

    /// Writes each genome's mean loss to `losses`.
    pub fn score(
        &mut self,
        network: &Network,
        genomes: &[Buffer],
        batch: &Batch,
        stop: &Stop,
        losses: &mut [f64],
    ) -> Result<()> {
        if let Some(custom) = self.custom.clone() {
            for (genome, loss) in genomes.iter().zip(losses) {
                *loss = self.score_custom(&custom, network, genome, batch, stop)?;
            }
            return Ok(());
        }
        let parts = batch.parts(TASK_ROWS);
        let sums = grow(&mut self.partial_sums, genomes.len() * parts.len());
        let tasks = sums
            .iter_mut()
            .zip(genomes.iter().flat_map(|genome| parts.clone().map(move |part| (genome, part))));
        parallel_for(
            genomes.len() * batch.rows.len() * network.genes(),
            tasks,
            |(sum, (genome, part))| {
                if !stop.raised() {
                    *sum = Pass::with(|pass| {
                        pass.forward(network, genome, &part);
                        pass.total_loss(network, self.loss)
                    });
                }
            },
        );
        stop.check()?;
        let values = (batch.rows.len() * self.loss.values_per_row(network.top())) as f64;
        for (loss, sums) in losses.iter_mut().zip(sums.chunks(parts.len())) {
            *loss = sums.iter().sum::<f64>() / values;
        }
        Ok(())
    }

    /// One genome's mean loss.
    pub fn score_one(
        &mut self,
        network: &Network,
        genome: &Buffer,
        batch: &Batch,
        stop: &Stop,
    ) -> Result<f64> {
        let mut loss = [0.0];
        self.score(network, std::slice::from_ref(genome), batch, stop, &mut loss)?;
        Ok(loss[0])
    }

    fn score_custom(
        &mut self,
        custom: &CustomLoss,
        network: &Network,
        genome: &[f32],
        batch: &Batch,
        stop: &Stop,
    ) -> Result<f64> {
        let columns = network.top().outputs;
        let outputs = grow(&mut self.outputs, batch.rows.len() * columns);
        let tasks = outputs.chunks_mut(TASK_ROWS * columns).zip(batch.parts(TASK_ROWS));
        parallel_for(batch.rows.len() * network.genes(), tasks, |(outputs, part)| {
            if !stop.raised() {
                Pass::with(|pass| {
                    pass.forward(network, genome, &part);
                    pass.layer(network.layers.len() - 1).outs.write_rows(outputs);
                });
            }
        });
        stop.check()?;
        self.targets.clear();
        self.targets
            .extend(batch.rows.iter().flat_map(|&row| batch.examples.wanted().row(row as usize)));
        custom(Matrix { values: &self.targets, columns }, Matrix { values: outputs, columns })
    }
}
