//! The three contests of gene-wise selection: for genes, for hidden targets and for output targets.
//!
//! Each proposes candidates and keeps the one of least fitness. None knows a derivative.

use fearless_simd::prelude::*;

use crate::compute::lines::Lines;
use crate::compute::pair::{Pair, add_scaled, load_pair, pairs, store_pair};
use crate::compute::simd::splat;
use crate::compute::sweep::{Contest, Trial};
use crate::compute::tiles::{LANES, Lanes};
use crate::network::activation::Activation;
use crate::network::loss::Loss;
use crate::{specialized, vectorized};

/// Of `stay` and two rivals, each a (value, fitness), the fittest. Ties go to the earlier.
#[inline(always)]
fn fittest<S: Simd>(
    stay: (S::f32s, S::f32s),
    rivals: [(S::f32s, S::f32s); 2],
) -> (S::f32s, S::f32s) {
    let mut best = stay;
    for (value, fitness) in rivals {
        let wins = fitness.simd_lt(best.1);
        best = (wins.select(value, best.0), wins.select(fitness, best.1));
    }
    best
}

/// Probes that halve in size: up, down or stay, then the same at half the distance.
#[derive(Clone, Copy)]
pub struct Ladder {
    /// The size of the first probe.
    pub first: f32,
    /// The number of probes.
    pub rungs: usize,
    /// A move of s costs `toll * s^2`.
    pub toll: f32,
}

impl Ladder {
    /// The fittest moves found for a pair. `fitness` takes a half of the pair and a move.
    #[inline(always)]
    fn climb<S: Simd>(self, simd: S, fitness: impl Fn(usize, S::f32s) -> S::f32s) -> Pair<S> {
        let (mut moves, mut probe) = ([splat(simd, 0.0); 2], self.first);
        let mut least = [fitness(0, moves[0]), fitness(1, moves[1])];
        for _ in 0..self.rungs {
            for i in 0..2 {
                let (up, down) = (moves[i] + probe, moves[i] - probe);
                let rivals = [
                    (up, (up * self.toll).mul_add(up, fitness(i, up))),
                    (down, (down * self.toll).mul_add(down, fitness(i, down))),
                ];
                (moves[i], least[i]) = fittest::<S>((moves[i], least[i]), rivals);
            }
            probe *= 0.5;
        }
        moves
    }
}

/// Finds, for each output value on its own, the move of its net input that lowers the loss most.
pub fn aim(
    loss: Loss,
    activation: Activation,
    ladder: Ladder,
    nets: &[Lanes],
    targets: &[Lanes],
    moves: &mut [Lanes],
) {
    #[inline(always)]
    fn kernel<S: Simd>(
        simd: S,
        loss: Loss,
        activation: Activation,
        ladder: Ladder,
        [nets, targets]: [&[Lanes]; 2],
        moves: &mut [Lanes],
    ) {
        for ((nets, targets), moves) in nets.iter().zip(targets).zip(moves) {
            for lane in pairs(simd, LANES) {
                let (net, target) = (load_pair(simd, nets, lane), load_pair(simd, targets, lane));
                let best = ladder.climb(
                    simd,
                    #[inline(always)]
                    |half, step| {
                        loss.of_neuron(
                            simd,
                            net[half] + step,
                            activation.relaxed(simd, net[half] + step),
                            target[half],
                        )
                    },
                );
                store_pair(simd, best, moves, lane);
            }
        }
    }
    vectorized!(simd => specialized!(activation => kernel(simd, loss, activation, ladder, [nets, targets], moves)));
}

/// Moves each hidden net input so that the layer above comes closer to its own targets.
///
/// Its tiles have a row per hidden neuron and a lane per row of the batch.
pub struct TargetContest<'a> {
    /// The hidden layer's activation.
    pub activation: Activation,
    /// The probes.
    pub ladder: Ladder,
    /// The hidden layer's net inputs.
    pub nets: &'a [Lanes],
    /// What dropout multiplied its outputs by.
    pub kept: Option<&'a [Lanes]>,
    /// Where the winning moves go.
    pub moves: &'a mut [Lanes],
}

impl Contest for TargetContest<'_> {
    const BIAS: bool = false;

    #[inline(always)]
    fn choose<S: Simd>(&mut self, simd: S, neuron: usize, lane: usize, trial: Trial<S>) -> Pair<S> {
        let (activation, net) = (self.activation, load_pair(simd, &self.nets[neuron], lane));
        let kept = match self.kept {
            Some(kept) => load_pair(simd, &kept[neuron], lane),
            None => [splat(simd, 1.0); 2],
        };
        specialized!(activation => {
            let before = [activation.relaxed(simd, net[0]), activation.relaxed(simd, net[1])];
            let best = self.ladder.climb(simd, #[inline(always)] |half, step| {
                trial.change(half, (activation.relaxed(simd, net[half] + step) - before[half]) * kept[half])
            });
            store_pair(simd, best, &mut self.moves[neuron], lane);
            let after = [activation.relaxed(simd, net[0] + best[0]), activation.relaxed(simd, net[1] + best[1])];
            [(after[0] - before[0]) * kept[0], (after[1] - before[1]) * kept[1]]
        })
    }
}

/// Keeps, for each gene, the fittest of the centre and the two twins.
///
/// Its tiles have a row per input and a lane per neuron.
pub struct GeneContest<'a> {
    /// The centres, which the winners replace.
    pub genes: &'a mut [Lanes],
    /// The twins' distances from them.
    pub offsets: &'a [Lanes],
    /// A step of s costs `step_cost * s^2`.
    pub step_cost: f32,
    /// A gene of w costs `weight_cost * w^2`.
    pub weight_cost: f32,
    /// The neurons' inputs.
    pub inputs: &'a Lines,
    /// What the steps along centred inputs have taken from each neuron's bias.
    pub bias_shift: Lanes,
}

impl Contest for GeneContest<'_> {
    const BIAS: bool = true;

    #[inline(always)]
    fn choose<S: Simd>(&mut self, simd: S, input: usize, lane: usize, trial: Trial<S>) -> Pair<S> {
        let (centre, offset) = (
            load_pair(simd, &self.genes[input], lane),
            load_pair(simd, &self.offsets[input], lane),
        );
        let (zero, mut steps) = (splat(simd, 0.0), offset);
        for half in 0..2 {
            let up = offset[half];
            let (either, growth) = (
                up * up * (self.step_cost + self.weight_cost),
                up * centre[half] * (2.0 * self.weight_cost),
            );
            let twins = [
                (up, trial.change(half, up) + (either + growth)),
                (-up, trial.change(half, -up) + (either - growth)),
            ];
            steps[half] = fittest::<S>((zero, zero), twins).0;
        }
        store_pair(simd, add_scaled(simd, centre, steps, 1.0), &mut self.genes[input], lane);
        if input < self.inputs.count() {
            let mean = self.inputs.blocks()[input / LANES].means[input % LANES];
            store_pair(
                simd,
                add_scaled(simd, load_pair(simd, &self.bias_shift, lane), steps, mean),
                &mut self.bias_shift,
                lane,
            );
        }
        steps
    }
}
