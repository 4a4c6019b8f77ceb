//! The choice of who leaves when children arrive.

use rand::RngExt;
use serde::Deserialize;

use crate::random::Rng;

/// Who gives up a place.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Eq)]
#[serde(rename_all = "kebab-case")]
pub enum Replacement {
    /// The children join and the worst of all leave, children included.
    Elitist,
    /// The worst of the old members leave, however bad the children are.
    Worst,
    /// The worst of a few old members drawn at random leaves.
    InverseTournament,
    /// The oldest members leave.
    Oldest,
}

impl Replacement {
    /// The index of the next to leave. `losses` is oldest first, and ends with `children` children.
    pub fn leaver(
        self,
        losses: &[f64],
        children: usize,
        tournament_size: usize,
        rng: &mut Rng,
    ) -> usize {
        let old = losses.len() - children;
        // Among equals the older leaves, so the population can drift across a plateau.
        let worse = |a: usize, b: usize| if (losses[b], a) > (losses[a], b) { b } else { a };
        match self {
            Self::Elitist => (0..losses.len()).reduce(worse),
            Self::Worst => (0..old).reduce(worse),
            Self::InverseTournament => {
                (0..tournament_size).map(|_| rng.random_range(0..old)).reduce(worse)
            }
            Self::Oldest => None,
        }
        .unwrap_or(0)
    }
}
