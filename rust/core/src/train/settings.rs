//! What a session is told. The Python package resolves defaults and explains mistakes.

use serde::Deserialize;

use super::optimizer::Optimizer;
use crate::Result;
use crate::ga::steady_state::Operators;
use crate::ga::{Domain, Segment};
use crate::network::Network;
use crate::network::init::Start;
use crate::network::loss::Loss;
use crate::network::rows::Disturbance;
use crate::random::{Key, Purpose};

/// Everything that fixes a run, apart from the network and the data.
#[derive(Clone, Deserialize)]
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
    /// When to stop.
    pub limits: Limits,
    /// The method and its own settings.
    pub method: MethodSettings,
}

/// The stopping rules. The first that is met ends the run.
#[derive(Clone, Copy, Default, Deserialize)]
pub struct Limits {
    /// A budget of generations.
    pub generations: Option<u64>,
    /// A budget of training time.
    pub seconds: Option<f64>,
    /// A validation loss that is good enough.
    pub target_loss: Option<f64>,
    /// The generations that may pass without a better validation loss.
    pub patience: Option<u64>,
    /// Whether to stop once a population that was diverse has closed up.
    pub convergence: bool,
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

/// A learning rate over time.
#[derive(Clone, Copy, Deserialize)]
pub struct Rate {
    /// The rate at the start.
    pub initial: f32,
    /// How it changes.
    pub schedule: Schedule,
}

impl Rate {
    /// The rate once this share of the budget is spent.
    pub fn at(self, progress: f32) -> f32 {
        match self.schedule {
            Schedule::Linear => self.initial * (1.0 - progress),
            Schedule::Constant => self.initial,
        }
    }
}

/// A method and its own settings.
#[derive(Clone, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[allow(missing_docs)]
pub enum MethodSettings {
    Ssga { operators: Operators, span: Option<f32>, bounds: Option<(f32, f32)> },
    Genewise { parents: usize, phi: [f32; 4], span: Option<f32> },
    Gradient { optimizer: Optimizer, rate: Rate, dropconnect: f32 },
    Hebbian { rate: Rate },
}

impl Settings {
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
