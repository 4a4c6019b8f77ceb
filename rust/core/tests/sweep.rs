//! The sweep kernel and its contests, replayed in f64 with every fitness recomputed from scratch.

mod common;

use common::*;
use evoae_core::compute::lines::Lines;
use evoae_core::compute::pair::Pair;
use evoae_core::compute::sweep::{Contest, Order, Trial, sweep};
use evoae_core::compute::tiles::{LANES, Lanes};
use evoae_core::network::activation::Activation;
use evoae_core::network::loss::Loss;
use evoae_core::random::{Key, Purpose};
use evoae_core::train::methods::genewise::contests::{GeneContest, Ladder, TargetContest, aim};
use fearless_simd::prelude::*;
use proptest::prelude::*;

/// Notes the step that each lane takes along each direction, in order.
struct Recorder<C> {
    contest: C,
    steps: Vec<Vec<(usize, f32)>>,
}

impl<C: Contest> Contest for Recorder<C> {
    const BIAS: bool = C::BIAS;

    fn choose<S: Simd>(
        &mut self,
        simd: S,
        direction: usize,
        lane: usize,
        trial: Trial<S>,
    ) -> Pair<S> {
        let pair = self.contest.choose(simd, direction, lane, trial);
        for (offset, &step) in pair.iter().flat_map(|half| half.as_slice()).enumerate() {
            self.steps[lane + offset].push((direction, step));
        }
        pair
    }
}

struct Problem {
    lines: Lines,
    /// The same directions in f64, and after them the bias's.
    directions: Vec<Vec<f64>>,
    residual: Vec<Lanes>,
    order: Order,
}

fn tile(rows: usize, scale: f32, seed: u64) -> Vec<Lanes> {
    values(rows * LANES, 1.0, seed)
        .as_chunks::<LANES>()
        .0
        .iter()
        .map(|row| Lanes(row.map(|value| value * scale)))
        .collect()
}

impl Problem {
    fn new(count: usize, length: usize, density: f64, centred: bool, seed: u64) -> Self {
        let plain: Vec<f32> =
            values(count * length, density, seed).iter().map(|value| value.abs()).collect();
        let (matrix, mut lines, mut order) =
            (tiles(&plain, length), Lines::default(), Order::default());
        lines.fill(count, length, |block, index| {
            block.take_rows(matrix.view(), index);
            block.compress_for_sweep();
            block.measure(centred);
        });
        order.shuffle(count, &mut Key::new(seed, Purpose::Order).rng());
        let direction = |line: &[f32]| {
            let mean =
                if centred { widened(line).iter().sum::<f64>() / length as f64 } else { 0.0 };
            widened(line).iter().map(|value| value - mean).collect()
        };
        let directions = plain.chunks(length).map(direction).chain([vec![1.0; length]]).collect();
        Self { lines, directions, residual: tile(length, 1.0, seed ^ 1), order }
    }

    fn run<C: Contest>(&self, lanes: usize, contest: C) -> Recorder<C> {
        let mut recorder = Recorder { contest, steps: vec![Vec::new(); LANES] };
        sweep(&self.lines, &self.order, &mut self.residual.clone(), lanes, &mut recorder);
        for steps in &recorder.steps[..lanes] {
            let mut visited: Vec<usize> = steps.iter().map(|step| step.0).collect();
            visited.sort_unstable();
            assert_eq!(visited, (0..self.lines.count() + usize::from(C::BIAS)).collect::<Vec<_>>());
        }
        recorder
    }

    /// Calls `check` before each step with the direction, the step, and the squared residual after any step.
    fn replay(
        &self,
        lane: usize,
        steps: &[(usize, f32)],
        mut check: impl FnMut(usize, f64, &dyn Fn(f64) -> f64),
    ) {
        let mut residual: Vec<f64> = self.residual.iter().map(|row| row.0[lane].into()).collect();
        for &(index, step) in steps {
            let direction = &self.directions[index];
            check(index, step.into(), &|step| {
                residual.iter().zip(direction).map(|(r, x)| (r + step * x).powi(2)).sum()
            });
            residual.iter_mut().zip(direction).for_each(|(r, x)| *r += f64::from(step) * x);
        }
    }
}

/// The plain twin of the ladder: the least fitness that it reaches.
fn climb(ladder: Ladder, fitness: impl Fn(f64) -> f64) -> f64 {
    let mut best = 0.0;
    for rung in 0..ladder.rungs {
        let probe = f64::from(ladder.first) / f64::from(1 << rung);
        best = [best, best + probe, best - probe]
            .into_iter()
            .min_by(|&a, &b| fitness(a).total_cmp(&fitness(b)))
            .unwrap();
    }
    fitness(best)
}

const ROUNDING: f64 = 1e-4;
const LADDER: Ladder = Ladder { first: 0.5, rungs: 4, toll: 0.3 };

proptest! {
    #![proptest_config(seeded(100))]

    #[test]
    fn each_kept_gene_is_the_fittest_of_the_centre_and_its_twins(
        count in 1usize..70, length in 1usize..70, lanes in 1usize..=LANES, density in 0.0..1.0, centred: bool, seed: u64,
    ) {
        let problem = Problem::new(count, length, density, centred, seed);
        let (centres, offsets) = (tile(count + 1, 1.0, seed ^ 2), tile(count + 1, 0.2, seed ^ 3));
        let (mut genes, step_cost, weight_cost) = (centres.clone(), 0.5, 0.05);
        let contest = GeneContest { genes: &mut genes, offsets: &offsets, step_cost, weight_cost, inputs: &problem.lines, bias_shift: Lanes::default() };
        let Recorder { contest, steps } = problem.run(lanes, contest);
        for lane in 0..lanes {
            let mut shift = 0.0;
            problem.replay(lane, &steps[lane], |input, step, squared| {
                let (centre, offset) = (centres[input].0[lane], offsets[input].0[lane]);
                assert!([centre, centre + offset, centre - offset].contains(&contest.genes[input].0[lane]));
                assert_eq!(contest.genes[input].0[lane], centre + step as f32);
                let fitness = |step: f64| squared(step) + f64::from(step_cost) * step * step + f64::from(weight_cost) * (f64::from(centre) + step).powi(2);
                for rival in [0.0, offset, -offset] {
                    assert!(fitness(step) <= fitness(rival.into()) + ROUNDING);
                }
                shift += if input < count { step * f64::from(problem.lines.blocks()[input / LANES].means[input % LANES]) } else { 0.0 };
            });
            assert_close(contest.bias_shift.0[lane].into(), shift, ROUNDING);
        }
    }

    #[test]
    fn each_kept_target_lowers_the_fitness_as_far_as_its_twin(
        count in 1usize..70, length in 1usize..70, lanes in 1usize..=LANES, kind in 0usize..7, seed: u64,
    ) {
        let (problem, activation) = (Problem::new(count, length, 1.0, false, seed), ACTIVATIONS[kind]);
        let (nets, mut moves) = (tile(count, 2.0, seed ^ 2), tile(count, 1.0, 0));
        let Recorder { contest, steps } = problem.run(lanes, TargetContest { activation, ladder: LADDER, nets: &nets, kept: None, moves: &mut moves });
        for lane in 0..lanes {
            problem.replay(lane, &steps[lane], |neuron, step, squared| {
                let (net, kept) = (f64::from(nets[neuron].0[lane]), f64::from(contest.moves[neuron].0[lane]));
                let change = |by: f64| activate(activation, net + by, true) - activate(activation, net, true);
                let fitness = |by: f64| squared(change(by)) + f64::from(LADDER.toll) * by * by;
                assert_close(step, change(kept), 1e-5);
                assert!(fitness(kept) <= fitness(0.0) + ROUNDING);
                assert_close(fitness(kept), climb(LADDER, fitness), ROUNDING);
            });
        }
    }

    #[test]
    fn output_moves_match_their_twin(kind in 0usize..7, which in 0usize..3, seed: u64) {
        let loss = [Loss::Mse, Loss::L1, Loss::CrossEntropy][which];
        let activation = if loss == Loss::CrossEntropy { Activation::Logistic } else { ACTIVATIONS[kind] };
        let (nets, targets, mut moves) = (tile(5, 3.0, seed), tile(5, 1.0, seed ^ 1), tile(5, 1.0, 0));
        aim(loss, activation, LADDER, &nets, &targets, &mut moves);
        for (row, lane) in (0..5).flat_map(|row| (0..LANES).map(move |lane| (row, lane))) {
            let [net, target, kept] = [&nets, &targets, &moves].map(|tile| f64::from(tile[row].0[lane]));
            let fitness = |by: f64| loss_of(loss, activation, activate(activation, net + by, true), target) + f64::from(LADDER.toll) * by * by;
            assert_close(fitness(kept), climb(LADDER, fitness), ROUNDING);
        }
    }
}
