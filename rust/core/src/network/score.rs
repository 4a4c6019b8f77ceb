//! The loss of whole genomes on a batch.

use std::sync::Arc;

use super::Network;
use super::loss::Loss;
use super::pass::{Genes, Pass};
use super::rows::{Batch, Matrix};
use super::weights::Weights;
use crate::Result;
use crate::compute::buffer::{Buffer, grow};
use crate::compute::products::Precision;
use crate::compute::threads::{Stop, TOUCH, parallel_for};

/// From this many genes on, a population's float32 products are large enough for BLAS.
const BLAS_GENES: usize = 100_000;
/// The rows in a task of BLAS, which packs the weights anew for each.
const BLAS_ROWS: usize = 256;
/// Genomes are packed about this many genes at a time, so that they stay in the caches.
const PACKED_GENES: usize = 2_500_000;

/// A loss of the caller's own. It gets the targets and the outputs of a whole batch. The target of
/// a gap is its output.
pub type CustomLoss = Arc<dyn Fn(Matrix, Matrix) -> Result<f64> + Send + Sync>;

/// Scores genomes, in parallel over genomes and over rows.
pub struct Scorer {
    loss: Loss,
    custom: Option<CustomLoss>,
    weights: Vec<Weights>,
    partial_sums: Vec<f64>,
    outputs: Vec<f32>,
    targets: Vec<f32>,
}

impl Scorer {
    /// A scorer for `custom` if that is given, else for `loss`.
    pub fn new(loss: Loss, custom: Option<CustomLoss>) -> Self {
        let (weights, partial_sums, outputs, targets) = Default::default();
        Self { loss, custom, weights, partial_sums, outputs, targets }
    }

    /// Writes the mean loss of each member of a population to `losses`.
    pub fn score(
        &mut self,
        network: &Network,
        (genomes, precision): (&[Buffer], Precision),
        batch: &Batch,
        stop: &Stop,
        losses: &mut [f64],
    ) -> Result<()> {
        if precision == Precision::Float32 && network.genes() >= BLAS_GENES {
            let genes = genomes.iter().map(|genome| Genes::Plain(genome));
            return self.score_genes(network, genes, (batch, BLAS_ROWS), stop, losses);
        }
        let together = (PACKED_GENES / network.genes()).clamp(1, 64);
        for (genomes, losses) in genomes.chunks(together).zip(losses.chunks_mut(together)) {
            self.score_packed(network, (genomes, precision), batch, stop, losses)?;
        }
        Ok(())
    }

    /// One genome's mean loss, in float32.
    pub fn score_one(
        &mut self,
        network: &Network,
        genome: &Buffer,
        batch: &Batch,
        stop: &Stop,
    ) -> Result<f64> {
        let (genomes, mut loss) = (std::slice::from_ref(genome), [0.0]);
        self.score_packed(network, (genomes, Precision::Float32), batch, stop, &mut loss)?;
        Ok(loss[0])
    }

    fn score_packed(
        &mut self,
        network: &Network,
        (genomes, precision): (&[Buffer], Precision),
        batch: &Batch,
        stop: &Stop,
        losses: &mut [f64],
    ) -> Result<()> {
        let mut weights = std::mem::take(&mut self.weights);
        let packed = grow(&mut weights, genomes.len());
        let slots = (packed.iter_mut().zip(genomes)).flat_map(|(weights, genome)| {
            weights.slots(network, precision).map(move |slot| (slot, genome))
        });
        parallel_for(genomes.len() * network.genes() * TOUCH, slots, |(mut slot, genome)| {
            slot.take_from(genome)
        });
        let genes = packed.iter().map(Genes::Packed);
        let scored = self.score_genes(network, genes, (batch, network.task_rows()), stop, losses);
        self.weights = weights;
        scored
    }

    fn score_genes<'a>(
        &mut self,
        network: &Network,
        genomes: impl ExactSizeIterator<Item = Genes<'a>>,
        (batch, task_rows): (&Batch, usize),
        stop: &Stop,
        losses: &mut [f64],
    ) -> Result<()> {
        if let Some(custom) = self.custom.clone() {
            for (genes, loss) in genomes.zip(losses) {
                *loss = self.score_custom(&custom, network, genes, (batch, task_rows), stop)?;
            }
            return Ok(());
        }
        let (parts, work) =
            (batch.parts(task_rows), genomes.len() * batch.rows.len() * network.genes());
        let sums = grow(&mut self.partial_sums, genomes.len() * parts.len());
        let tasks = sums
            .iter_mut()
            .zip(genomes.flat_map(|genes| parts.clone().map(move |part| (genes, part))));
        parallel_for(work, tasks, |(sum, (genes, part))| {
            if !stop.raised() {
                *sum = Pass::with(|pass| {
                    pass.forward(network, genes, &part);
                    pass.total_loss(network, self.loss)
                });
            }
        });
        stop.check()?;
        let values = batch.values(self.loss, network.top()) as f64;
        for (loss, sums) in losses.iter_mut().zip(sums.chunks(parts.len())) {
            *loss = sums.iter().sum::<f64>() / values;
        }
        Ok(())
    }

    fn score_custom(
        &mut self,
        custom: &CustomLoss,
        network: &Network,
        genes: Genes,
        (batch, task_rows): (&Batch, usize),
        stop: &Stop,
    ) -> Result<f64> {
        let columns = network.top().outputs;
        let outputs = grow(&mut self.outputs, batch.rows.len() * columns);
        let tasks = outputs.chunks_mut(task_rows * columns).zip(batch.parts(task_rows));
        parallel_for(batch.rows.len() * network.genes(), tasks, |(outputs, part)| {
            if !stop.raised() {
                Pass::with(|pass| {
                    pass.forward(network, genes, &part);
                    pass.layer(network.layers.len() - 1).outs.write_rows(outputs);
                });
            }
        });
        stop.check()?;
        self.targets.clear();
        self.targets
            .extend(batch.rows.iter().flat_map(|&row| batch.examples.wanted().row(row as usize)));
        for (target, &output) in self.targets.iter_mut().zip(&*outputs) {
            *target = if target.is_nan() { output } else { *target };
        }
        custom(Matrix { values: &self.targets, columns }, Matrix { values: outputs, columns })
    }
}
