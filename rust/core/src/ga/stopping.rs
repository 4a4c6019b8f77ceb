//! When a search ends. Training sessions and `minimize` share these rules.

use serde::{Deserialize, Serialize};

use super::population::Diversity;

/// A population has converged when no gene's range is above this share of its span.
const CONVERGED: f32 = 0.05;

/// Why a search ended.
#[derive(Clone, Copy, Debug, Deserialize, Serialize, PartialEq, Eq)]
#[serde(rename_all = "snake_case")]
#[allow(missing_docs)]
pub enum StopReason {
    Generations,
    Seconds,
    TargetLoss,
    Patience,
    Converged,
    Diverged,
}

/// The stopping rules. The first that is met ends the search.
#[derive(Clone, Copy, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Stopping {
    /// A budget of generations.
    pub generations: Option<u64>,
    /// A budget of time.
    pub seconds: Option<f64>,
    /// A loss that is good enough.
    pub target_loss: Option<f64>,
    /// The generations that may pass without a better loss.
    pub patience: Option<u64>,
    /// Whether to stop once a population that was diverse has closed up.
    pub stop_on_convergence: bool,
}

impl Stopping {
    /// The share of the budget that this much work spends.
    pub fn share_spent(&self, generations: u64, seconds: f64) -> f64 {
        let share = |spent: f64, budget: Option<f64>| budget.map_or(0.0, |b| (spent / b).min(1.0));
        share(generations as f64, self.generations.map(|budget| budget as f64))
            .max(share(seconds, self.seconds))
    }

    /// The budget that this much work has used up, if any.
    pub fn budget_spent(&self, generations: u64, seconds: f64) -> Option<StopReason> {
        if self.generations.is_some_and(|budget| generations >= budget) {
            return Some(StopReason::Generations);
        }
        self.seconds.is_some_and(|budget| seconds >= budget).then_some(StopReason::Seconds)
    }

    /// The rule that a search meets with this loss, `stale` generations after its best one.
    ///
    /// `was_diverse` arms the rule of convergence. It starts false, and is kept between calls.
    pub fn rule_met(
        &self,
        loss: f64,
        stale: u64,
        diversity: Option<Diversity>,
        was_diverse: &mut bool,
    ) -> Option<StopReason> {
        let diverse = diversity.is_some_and(|diversity| diversity.widest >= CONVERGED);
        *was_diverse |= diverse;
        if self.target_loss.is_some_and(|target| loss <= target) {
            Some(StopReason::TargetLoss)
        } else if self.patience.is_some_and(|patience| stale >= patience) {
            Some(StopReason::Patience)
        } else {
            (self.stop_on_convergence && *was_diverse && !diverse).then_some(StopReason::Converged)
        }
    }
}
