//! The settings of the algorithm, under the names that users give them.

use serde::Deserialize;

use super::crossover::Crossover;
use super::mutation::{Distribution, Mutation};
use super::replacement::Replacement;
use super::selection::{Selection, Selector};

/// The name of a crossover.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[allow(missing_docs)]
pub enum CrossoverName {
    Mmx,
    Blx,
    BlxAlpha,
}

/// The operators. docs/options.md describes each.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
#[allow(missing_docs)]
pub struct Operators {
    pub population: usize,
    pub parents: usize,
    pub pairs: usize,
    pub crossover: CrossoverName,
    pub phi: [f32; 4],
    pub alpha: f32,
    pub selection: Selection,
    pub tournament_size: usize,
    pub tournament_probability: f64,
    pub mutation: Distribution,
    pub mutation_rate: f64,
    pub mutation_scale: f32,
    pub replacement: Replacement,
}

impl Operators {
    /// How parents are chosen.
    pub fn selector(&self) -> Selector {
        Selector::new(self.selection, self.tournament_size, self.tournament_probability)
    }

    /// How they mate.
    pub fn crossover(&self) -> Crossover {
        match self.crossover {
            CrossoverName::Mmx => Crossover::Mmx(self.phi),
            CrossoverName::Blx => Crossover::Blx(0.0),
            CrossoverName::BlxAlpha => Crossover::Blx(self.alpha),
        }
    }

    /// How children mutate.
    pub fn mutation(&self) -> Mutation {
        Mutation {
            rate: self.mutation_rate,
            scale: self.mutation_scale,
            distribution: self.mutation,
        }
    }
}
