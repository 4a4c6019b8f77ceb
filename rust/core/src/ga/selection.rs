//! The choice of parents.

use rand::{RngExt, seq::SliceRandom};
use serde::Deserialize;

use crate::random::Rng;

/// The worst member's share, as a part of the range from the best loss to the worst.
const FLOOR: f64 = 0.01;

/// How a parent is chosen.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Eq)]
#[serde(rename_all = "kebab-case")]
pub enum Selection {
    /// In proportion to worst loss - loss + a floor.
    Roulette,
    /// The same shares, by evenly spaced pointers over a shuffled order.
    Sus,
    /// The best of a few members drawn with replacement, or with some chance a later one.
    Tournament,
}

/// A selection rule with its settings and its working memory.
#[derive(Clone, Debug)]
pub struct Selector {
    /// The rule.
    pub rule: Selection,
    /// The members in a tournament.
    pub tournament_size: usize,
    /// The chance that the best entrant wins; failing that the next has the same chance, and so on.
    pub tournament_probability: f64,
    order: Vec<usize>,
}

impl Selector {
    /// A selector by this rule.
    pub fn new(rule: Selection, tournament_size: usize, tournament_probability: f64) -> Self {
        Self { rule, tournament_size, tournament_probability, order: Vec::new() }
    }

    /// Fills `parents` with indices into `losses`, which holds no NaN.
    pub fn select(&mut self, losses: &[f64], rng: &mut Rng, parents: &mut [usize]) {
        if self.rule == Selection::Tournament {
            return parents.fill_with(|| self.tournament(losses, rng));
        }
        let finite = losses.iter().copied().filter(|loss| loss.is_finite());
        let (best, worst) = finite
            .fold((f64::MAX, f64::MIN), |(best, worst), loss| (best.min(loss), worst.max(loss)));
        let share = |member: usize| match losses[member] {
            f64::INFINITY => f64::MIN_POSITIVE,
            loss if best < worst => {
                ((worst / 2.0 - loss / 2.0) / (worst / 2.0 - best / 2.0)).min(1.0) + FLOOR
            }
            _ => 1.0,
        };
        self.order.clear();
        self.order.extend(0..losses.len());
        if self.rule == Selection::Sus {
            self.order.shuffle(rng);
        }
        let (total, count, spin) =
            ((0..losses.len()).map(share).sum::<f64>(), parents.len() as f64, rng.random::<f64>());
        for (pointer, parent) in parents.iter_mut().enumerate() {
            let place = if self.rule == Selection::Sus {
                (pointer as f64 + spin) / count
            } else {
                rng.random()
            };
            let mut left = place * total;
            let reached = self.order.iter().find(|&&member| {
                left -= share(member);
                left < 0.0
            });
            *parent = *reached.unwrap_or(&self.order[losses.len() - 1]);
        }
    }

    fn tournament(&mut self, losses: &[f64], rng: &mut Rng) -> usize {
        self.order.clear();
        self.order.extend((0..self.tournament_size).map(|_| rng.random_range(0..losses.len())));
        let last = self.tournament_size - 1;
        let rank =
            (0..last).find(|_| rng.random::<f64>() < self.tournament_probability).unwrap_or(last);
        *self.order.select_nth_unstable_by(rank, |&a, &b| losses[a].total_cmp(&losses[b])).1
    }
}
