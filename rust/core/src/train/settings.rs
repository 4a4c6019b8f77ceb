//! What a session is told. The Python package resolves defaults and explains mistakes.

use serde::Deserialize;

use super::methods::MethodSettings;
use super::precision::Wanted;
use crate::Result;
use crate::ga::stopping::Stopping;
use crate::ga::{Domain, Segment};
use crate::network::Network;
use crate::network::init::Start;
use crate::network::loss::Loss;
use crate::network::rows::Disturbance;
use crate::random::{Key, Purpose};

/// Everything that fixes a run, apart from the network and the data.
#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Settings {
    /// The root of every random draw.
    pub seed: u64,
    /// What is minimised.
    pub loss: Loss,
    /// How genomes are drawn.
    pub start: Start,
    /// The rows in a batch.
    pub batch_size: usize,
    /// The generations that share a batch.
    pub batch_generations: u64,
    /// Noise and dropout.
    pub disturbance: Disturbance,
    /// The arithmetic of training's products.
    pub precision: Wanted,
    /// When to stop.
    pub stopping: Stopping,
    /// The method and its own settings.
    pub method: MethodSettings,
}

/// How a learning rate changes over the budget.
#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Schedule {
    /// It falls in a straight line to zero.
    Linear,
    /// It stays.
    Constant,
}

impl Schedule {
    /// What the rate is multiplied by once this share of the budget is spent.
    pub fn at(self, progress: f32) -> f32 {
        match self {
            Self::Linear => 1.0 - progress,
            Self::Constant => 1.0,
        }
    }
}

/// What a warm-up over this share of the budget leaves of a step, once `progress` of it is spent.
pub fn warm_up(share: f32, progress: f32) -> f32 {
    /// What it leaves of the first step.
    const START: f32 = 0.02;
    if progress < share { (progress / share + START).min(1.0) } else { 1.0 }
}

/// A session's best and candidate genomes, packed too, and the copies of the best that saving a model makes.
const SESSION_GENOMES: usize = 8;
/// The values that a row takes for each neuron: its signals, their moves or errors, and layouts.
const VALUES_PER_SIGNAL: usize = 8;

impl Settings {
    /// About how many bytes a run takes at its peak, apart from its data.
    pub fn memory_needed(&self, network: &Network, threads: usize) -> f64 {
        let method = self.method.recipe().footprint(network, self.batch_size);
        let genomes = 2 * method.stored_genomes + method.working_genomes + SESSION_GENOMES;
        let rows = method.rows + threads * network.task_rows();
        let signals = rows as f64 * (VALUES_PER_SIGNAL * network.signals()) as f64;
        size_of::<f32>() as f64 * (genomes as f64 * network.genes() as f64 + signals)
    }

    /// Draws the starting genome of a member. Member 0 is where every method starts.
    pub fn draw(&self, network: &Network, member: usize, genome: &mut [f32]) {
        self.start.draw(network, Key::new(self.seed, Purpose::Start).at(member as u64), genome);
    }

    /// A segment per layer. Without a `span`, each gets `relative(index)` starting deviations.
    pub fn domain(
        &self,
        network: &Network,
        span: Option<f32>,
        relative: impl Fn(usize) -> f32,
        bounds: Option<(f32, f32)>,
    ) -> Result<Domain> {
        Domain::new(network.layers.iter().enumerate().map(|(index, layer)| {
            let span =
                span.unwrap_or_else(|| relative(index) * self.start.deviation(network, index));
            Segment::new(layer.genes(), span, bounds)
        }))
    }
}
