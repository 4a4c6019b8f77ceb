//! A run's counters and history.

use serde::{Deserialize, Serialize};

use crate::compute::products::Precision;
use crate::ga::stopping::StopReason;

/// A run's counters and latest losses. A loss that was not measured, or is not finite, is `None`.
#[derive(Clone, Copy, Debug, Default, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
#[allow(missing_docs)]
pub struct Record {
    pub generation: u64,
    pub seconds: f64,
    pub evaluations: u64,
    pub flops: f64,
    pub train_loss: Option<f64>,
    pub validation_loss: Option<f64>,
    pub mean_loss: Option<f64>,
    pub diversity: Option<f64>,
}

/// All of a session's state apart from its method's and the best genome.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Progress {
    /// Where the run stands.
    pub now: Record,
    /// The validation at which the best model was found.
    pub best: Record,
    /// Why the run ended, if it has.
    pub stop_reason: Option<StopReason>,
    /// A record per validation.
    pub history: Vec<Record>,
    /// The arithmetic of training's products, and the generation from which it has held.
    pub precision: (Precision, u64),
    pub(super) next_validation: u64,
    pub(super) was_diverse: bool,
}

impl Progress {
    /// Whether a run could have come to these counters, and can count on from them.
    pub fn is_sound(&self) -> bool {
        self.now.generation < 1 << 62
            && self.now.evaluations < 1 << 62
            && self.best.generation <= self.now.generation
    }
}

/// Where a run stands, without its history.
#[derive(Serialize)]
pub struct Status {
    /// The latest counters and losses.
    pub now: Record,
    /// The least validation loss so far.
    pub best_loss: Option<f64>,
    /// The share of the budget that is spent.
    pub spent: f64,
    /// Why the run ended, if it has.
    pub stop_reason: Option<StopReason>,
}
