//! The training methods. Each is a module with a `Settings` that is a [`Recipe`] for a [`Method`].

pub mod genewise;
pub mod gradient;
pub mod hebbian;
pub mod ssga;

use serde::Deserialize;

use super::settings::Settings;
use super::state::Part;
use crate::Result;
use crate::compute::products::Precision;
use crate::compute::threads::Stop;
use crate::ga::population::Diversity;
use crate::network::Network;
use crate::network::rows::{Batch, Examples};
use crate::network::score::Scorer;

/// A method and its own settings.
#[derive(Clone, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[allow(missing_docs)]
pub enum MethodSettings {
    Genewise(Box<genewise::Settings>),
    Gradient(gradient::Settings),
    Hebbian(hebbian::Settings),
    Ssga(ssga::Settings),
}

impl MethodSettings {
    /// What starts the method.
    pub fn recipe(&self) -> &dyn Recipe {
        match self {
            Self::Genewise(settings) => &**settings,
            Self::Gradient(settings) => settings,
            Self::Hebbian(settings) => settings,
            Self::Ssga(settings) => settings,
        }
    }
}

/// What a method starts from.
pub struct Setup<'a> {
    /// The network to train.
    pub network: &'a Network,
    /// The settings that every method shares.
    pub run: &'a Settings,
    /// The training rows.
    pub train: Examples<'a>,
    /// The starting genome. A method may move it within its own bounds.
    pub founder: &'a mut [f32],
    /// Whether that genome is a trained model's.
    pub warm: bool,
}

/// The memory that a method takes.
pub struct Footprint {
    /// The genomes in its state, which a checkpoint copies.
    pub stored_genomes: usize,
    /// Those that it holds besides.
    pub working_genomes: usize,
    /// The rows whose signals it holds at once.
    pub rows: usize,
}

/// A method's settings.
pub trait Recipe {
    /// What the method will take, with this many rows in a batch.
    fn footprint(&self, network: &Network, batch_size: usize) -> Footprint;

    /// Prepares generation 0.
    fn start(&self, setup: Setup) -> Result<Box<dyn Method>>;
}

/// What a method is given for one generation.
pub struct Generation<'a> {
    /// The network being trained.
    pub network: &'a Network,
    /// The generation's number, from 0.
    pub number: u64,
    /// The share of the budget that has been spent.
    pub progress: f32,
    /// The arithmetic of its products.
    pub precision: Precision,
    /// The rows to learn from.
    pub batch: Batch<'a>,
    /// Whether they, or the precision, differ from the last generation's.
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

/// A population at a glance.
#[derive(Clone, Copy)]
pub struct Census {
    /// The members' mean loss.
    pub mean_loss: f64,
    /// How far apart they are.
    pub diversity: Diversity,
}

/// A way of training.
pub trait Method: Send {
    /// Runs a generation. If that fails, running it again gives what it would have given.
    fn step(&mut self, generation: Generation) -> Result<Outcome>;

    /// Writes the genome that stands for the method's present state.
    fn write_model(&self, network: &Network, genome: &mut [f32]);

    /// Everything that a checkpoint must hold, under the names that it has there.
    fn state(&mut self) -> Vec<(&'static str, Part<'_>)>;

    /// The population, if there is one.
    fn census(&self, _: &Network) -> Option<Census> {
        None
    }

    /// Whether the choices that it is making are coarse enough for weights that are rounded to 8 bits.
    fn bears_rounding(&self, _: Option<Census>) -> bool {
        true
    }
}
