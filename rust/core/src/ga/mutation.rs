//! Mutation.

use rand::RngExt;
use rand_distr::StandardNormal;
use serde::Deserialize;

use super::Segment;
use crate::random::Key;

/// The distribution of a mutation.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Distribution {
    /// Normal, with the size as its standard deviation.
    Gaussian,
    /// Uniform, from minus the size to the size.
    Uniform,
}

/// A random change to a few genes.
#[derive(Clone, Copy, Debug)]
pub struct Mutation {
    /// The chance that a gene changes.
    pub rate: f64,
    /// The size of a change, as a share of the span.
    pub scale: f32,
    /// The distribution of a change.
    pub distribution: Distribution,
}

impl Mutation {
    /// Mutates one block's genes, keeping them within its bounds.
    pub fn apply(&self, block: &Segment, key: Key, genes: &mut [f32]) {
        if self.rate <= 0.0 {
            return;
        }
        // The gaps between mutated genes are geometric, so the work follows the rate.
        let (mut rng, per_gene, mut genes) = (key.rng(), (-self.rate).ln_1p(), genes.iter_mut());
        while let Some(gene) = genes.nth(((1.0 - rng.random::<f64>()).ln() / per_gene) as usize) {
            let draw: f32 = match self.distribution {
                Distribution::Gaussian => rng.sample(StandardNormal),
                Distribution::Uniform => rng.random_range(-1.0..1.0),
            };
            *gene = (*gene + draw * self.scale * block.span).clamp(block.low, block.high);
        }
    }
}
