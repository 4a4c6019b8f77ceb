//! The genomes of a population, with room for its children.

use std::sync::Mutex;

use arrayvec::ArrayVec;
use fearless_simd::prelude::*;

use super::Domain;
use super::crossover::extremes;
use crate::compute::buffer::Buffer;
use crate::compute::grid::with_scratch;
use crate::compute::simd::{load, splat, steps, store};
use crate::compute::threads::{TOUCH, parallel_for};
use crate::vectorized;

/// How far apart a population is: each gene's range over the members, as a share of its span.
#[derive(Clone, Copy, Debug)]
pub struct Diversity {
    /// The mean over genes.
    pub mean: f64,
    /// The greatest over genes.
    pub widest: f32,
}

/// Members, oldest first, followed by the places where children are written.
///
/// Joining and leaving move handles, never genes.
pub struct Population {
    genomes: Vec<Buffer>,
    size: usize,
}

impl Population {
    /// `size` members, each filled by `found` from its index, and room for `children` more.
    pub fn new(
        size: usize,
        children: usize,
        genes: usize,
        found: impl Fn(usize, &mut [f32]) + Sync,
    ) -> Self {
        let mut genomes = vec![Buffer::default(); size + children];
        parallel_for(size * genes * TOUCH, genomes.iter_mut().enumerate(), |(index, genome)| {
            genome.resize(genes);
            if index < size {
                found(index, genome);
            }
        });
        Self { genomes, size }
    }

    /// The members, oldest first.
    pub fn members(&self) -> &[Buffer] {
        &self.genomes[..self.size]
    }

    /// The places for children.
    pub fn children(&self) -> &[Buffer] {
        &self.genomes[self.size..]
    }

    /// The members and the places for children, for writing.
    pub fn split(&mut self) -> (&mut [Buffer], &mut [Buffer]) {
        self.genomes.split_at_mut(self.size)
    }

    /// Moves genome `index` to the last place. Whoever follows it, child or member, moves up.
    pub fn remove(&mut self, index: usize) {
        self.genomes[index..].rotate_left(1);
    }

    /// Measures the members' diversity.
    pub fn diversity(&self, domain: &Domain) -> Diversity {
        // Whole numbers add up the same in any order.
        const UNIT: f64 = (1u64 << 24) as f64;
        let found = Mutex::new((0u128, 0f32));
        parallel_for(self.size * domain.genes() * TOUCH, domain.blocks().iter(), |block| {
            let (sum, widest) =
                ranges(self.members().iter().map(|member| &member[block.genes.clone()]));
            if let Ok(mut found) = found.lock() {
                let units = (f64::from(sum) / f64::from(block.span) * UNIT) as u128;
                *found = (found.0.saturating_add(units), found.1.max(widest / block.span));
            }
        });
        let (sum, widest) = found.into_inner().unwrap_or_default();
        Diversity { mean: sum as f64 / UNIT / domain.genes() as f64, widest }
    }
}

/// The sum and the greatest of some genes' ranges over the members.
pub fn ranges<'a>(mut members: impl Iterator<Item = &'a [f32]> + Clone) -> (f32, f32) {
    let genes = members.clone().next().map_or(0, <[f32]>::len);
    with_scratch(|[lows, highs]| {
        lows.fill(1, genes, |_, row| row.fill(f32::MAX));
        highs.fill(1, genes, |_, row| row.fill(f32::MIN));
        let (lows, highs, mut found) = (lows.row_mut(0), highs.row_mut(0), (0.0, 0.0));
        loop {
            // A few members at a time: memory serves only so many streams at full speed.
            let some: ArrayVec<&[f32], 8> = members.by_ref().take(8).collect();
            if some.is_empty() {
                return found;
            }
            found = vectorized!(simd => {
                let (mut sum, mut widest) = (splat(simd, 0.0), splat(simd, 0.0));
                for at in steps(simd, genes) {
                    let (low, high) = extremes(simd, &some, at);
                    let (low, high) = (low.min(load(simd, lows, at)), high.max(load(simd, highs, at)));
                    store(simd, low, lows, at);
                    store(simd, high, highs, at);
                    (sum, widest) = (sum + (high - low), widest.max(high - low));
                }
                (sum.reduce_sum(), widest.reduce_max())
            });
        }
    })
}
