//! The training methods, behind one trait, and the session that runs any of them.

pub mod backward;
mod batches;
pub mod genewise;
mod gradient;
mod hebbian;
pub mod optimizer;
pub mod session;
pub mod settings;
mod ssga;

use crate::Result;
use crate::compute::buffer::Buffer;
use crate::compute::threads::Stop;
use crate::ga::population::Diversity;
use crate::network::Network;
use crate::network::rows::Batch;
use crate::network::score::Scorer;

/// What a method is given for one generation.
pub struct Generation<'a> {
    /// The network being trained.
    pub network: &'a Network,
    /// The generation's number, from 0.
    pub number: u64,
    /// The share of the budget that has been spent.
    pub progress: f32,
    /// The rows to learn from.
    pub batch: Batch<'a>,
    /// Whether they differ from the last generation's.
    pub fresh_batch: bool,
    /// Scores whole genomes.
    pub scorer: &'a mut Scorer,
    /// Raised when the generation is to be abandoned.
    pub stop: &'a Stop,
}

/// What a generation found and what it cost.
pub struct Outcome {
    /// The loss on the batch.
    pub loss: f64,
    /// How many times a whole network was run on the batch.
    pub evaluations: u64,
    /// Floating-point operations, counted as if every matrix were dense.
    pub flops: f64,
}

/// A way of training.
pub trait Method: Send {
    /// Runs a generation. If that fails, running it again gives what it would have given.
    fn step(&mut self, generation: Generation) -> Result<Outcome>;

    /// Writes the genome that stands for the method's present state.
    fn write_model(&self, network: &Network, genome: &mut [f32]);

    /// Everything that a checkpoint must hold: vectors of genes, and losses.
    fn state(&mut self) -> (&mut [Buffer], &mut [f64]);

    /// The population's mean loss and its diversity, if there is a population.
    fn census(&self) -> Option<(f64, Diversity)> {
        None
    }
}
