//! The sweep: for one direction after another, each lane of a tile takes its fittest step.
//!
//! A lane holds a residual r, and its fitness is |r|^2 plus whatever its steps cost. Stepping by s
//! along a direction x changes |r|^2 by s (2 r.x + s |x|^2), so one dot product prices every
//! candidate step exactly. For genes, lanes are neurons and directions are their inputs over the
//! batch. For targets, lanes are rows and directions are the weights that leave a neuron.

use fearless_simd::prelude::*;

use super::lines::{GROUP, Lines};
use super::pair::{Pair, add_scaled, column_sums, load_pair, pairs, store_pair};
use super::simd::splat;
use super::tiles::{LANES, Lanes};
use crate::vectorized;

/// What a step along one direction does to the squared residual of each lane in a pair.
#[derive(Clone, Copy)]
pub struct Trial<S: Simd> {
    dots: Pair<S>,
    norm: f32,
}

impl<S: Simd> Trial<S> {
    /// The squared residual after `step`, less that before it, for one half of the pair.
    #[inline(always)]
    pub fn change(&self, half: usize, step: S::f32s) -> S::f32s {
        step * step.mul_add(self.norm, self.dots[half] + self.dots[half])
    }
}

/// Proposes steps, compares their fitness and records the winners.
pub trait Contest {
    /// Whether there is one more direction, of all ones, which is numbered after the others.
    const BIAS: bool;

    /// The steps that the pair at `lane` takes along `direction`.
    fn choose<S: Simd>(
        &mut self,
        simd: S,
        direction: usize,
        lane: usize,
        trial: Trial<S>,
    ) -> Pair<S>;
}

/// A random order of directions: the groups are shuffled, and each starts at a random member.
#[derive(Default)]
pub struct Order(Vec<usize>);

impl Order {
    /// Draws an order for `count` directions.
    pub fn shuffle(&mut self, count: usize, rng: &mut crate::random::Rng) {
        use rand::{RngExt, seq::SliceRandom};
        self.0.clear();
        self.0.extend((0..count).step_by(GROUP).map(|first| first + rng.random_range(0..GROUP)));
        self.0.shuffle(rng);
    }
}

/// Sweeps the first `lanes` lanes of `residual` along every direction, whose blocks are measured.
///
/// Centred directions are never written out, since that would fill in their zeros. `residual`
/// takes the plain direction, and so is off by a constant that centred dot products ignore.
pub fn sweep<C: Contest>(
    directions: &Lines,
    order: &Order,
    residual: &mut [Lanes],
    lanes: usize,
    contest: &mut C,
) {
    vectorized!(simd => for lane in pairs(simd, lanes) {
        let mut sums = [splat(simd, 0.0); 2];
        if C::BIAS {
            let trial = Trial { dots: column_sums(simd, residual, lane), norm: residual.len() as f32 };
            let step = contest.choose(simd, directions.count(), lane, trial);
            for row in residual.iter_mut() {
                store_pair(simd, add_scaled(simd, load_pair(simd, row, lane), step, 1.0), row, lane);
            }
            sums = add_scaled(simd, trial.dots, step, trial.norm);
        }
        for &start in &order.0 {
            sweep_group(simd, directions, start, residual, lane, &mut sums, contest);
        }
    });
}

#[inline(always)]
fn sweep_group<S: Simd>(
    simd: S,
    directions: &Lines,
    start: usize,
    residual: &mut [Lanes],
    lane: usize,
    sums: &mut Pair<S>,
    contest: &mut impl Contest,
) {
    let block = &directions.blocks()[start / LANES];
    let first = start % LANES / GROUP * GROUP;
    let mut steps: [Pair<S>; GROUP] = [[splat(simd, 0.0); 2]; GROUP];
    // A dense group shares two passes over the tile; overlaps keep its dot products current between.
    let mut dots =
        if block.is_sparse() { steps } else { block.group_dots(simd, first, residual, lane) };
    let sums_before = *sums;
    for turn in 0..GROUP {
        let member = (start + turn) % GROUP;
        let line = first + member;
        if line >= block.count() {
            continue;
        }
        let (plain, sum) = if block.is_sparse() {
            (block.sparse_dot(simd, line, residual, lane), *sums)
        } else {
            (dots[member], sums_before)
        };
        let trial = Trial {
            dots: add_scaled(simd, plain, sum, -block.means[line]),
            norm: block.norm(line),
        };
        let step = contest.choose(simd, start / LANES * LANES + line, lane, trial);
        *sums = add_scaled(simd, *sums, step, block.means[line] * residual.len() as f32);
        if block.is_sparse() {
            block.sparse_add(simd, line, step, residual, lane);
        } else {
            steps[member] = step;
            for other in 0..GROUP {
                dots[other] = add_scaled(simd, dots[other], step, block.overlaps[line][other]);
            }
        }
    }
    if !block.is_sparse() {
        block.dense_add(simd, first, &steps, residual, lane);
    }
}
