//! Targets for every neuron, evolved from the output layer down.

use fearless_simd::prelude::*;

use super::contests::{Ladder, TargetContest, aim};
use crate::compute::lines::Lines;
use crate::compute::simd::{load, splat, steps, store};
use crate::compute::sweep::{Order, sweep};
use crate::compute::threads::{Stop, TOUCH, parallel_for};
use crate::compute::tiles::{LANES, Lanes, Tiles, flat, flat_mut, grow, lanes_in, with_scratch};
use crate::network::Network;
use crate::network::loss::Loss;
use crate::network::pass::Pass;
use crate::random::Key;
use crate::{Result, vectorized};

/// The toll on an output's move at the start, and what it grows by over the budget.
const OUTPUT_TOLL: (f32, f32) = (0.3, 2.5);
/// The toll on a hidden neuron's move, in units of its mean squared weight above.
const HIDDEN_TOLL: f32 = 10.0;
/// The first probe, in moves of the expected size, and the number of probes.
const OUTPUT_PROBES: (f32, usize) = (4.5, 6);
const HIDDEN_PROBES: (f32, usize) = (2.3, 4);
/// The share of a layer's moves that the layer below is asked to bring about.
const HANDED_DOWN: f32 = 0.85;

/// How far a layer's net inputs are asked to move on each row of the batch.
#[derive(Default)]
pub struct Moves {
    /// The winning probes, with a row per neuron and a column per row of the batch.
    pub tiles: Tiles,
    /// What they are multiplied by to reach `size`.
    pub gain: f32,
    /// The root mean square of the moves that are asked for.
    pub size: f32,
    squares: Vec<f32>,
}

impl Moves {
    /// Fills each tile of 32 rows with `evolve`, and sets the gain that gives the moves this size.
    fn evolve(
        &mut self,
        (neurons, rows): (usize, usize),
        size: f32,
        work: usize,
        evolve: impl Fn(usize, &mut [Lanes]) + Sync,
    ) {
        self.tiles.reshape(neurons, rows);
        let squares = grow(&mut self.squares, self.tiles.count());
        parallel_for(
            work,
            self.tiles.tiles_mut().zip(squares.iter_mut()).enumerate(),
            |(block, (tile, squares))| {
                evolve(block, tile);
                *squares = vectorized!(simd => lane_squares(simd, tile)).0[..lanes_in(rows, block)]
                    .iter()
                    .sum();
            },
        );
        let found = (squares.iter().sum::<f32>() / (neurons * rows) as f32).sqrt();
        (self.size, self.gain) = (size, if found > 0.0 { size / found } else { 0.0 });
    }
}

#[inline(always)]
fn lane_squares<S: Simd>(simd: S, tile: &[Lanes]) -> Lanes {
    let mut squares = Lanes::default();
    for at in steps(simd, LANES) {
        let mut sum = splat(simd, 0.0);
        for row in tile {
            sum = load(simd, &row.0, at).mul_add(load(simd, &row.0, at), sum);
        }
        store(simd, sum, &mut squares.0, at);
    }
    squares
}

/// The moves of every layer, and the memory for finding them.
#[derive(Default)]
pub struct Targets {
    /// One per layer.
    pub moves: Vec<Moves>,
    weights: Lines,
    order: Order,
}

impl Targets {
    /// Evolves the output layer's moves against the loss. `error` is the root mean squared error.
    pub fn aim_outputs(
        &mut self,
        network: &Network,
        pass: &Pass,
        loss: Loss,
        error: f32,
        progress: f32,
    ) {
        let (top, index) = (network.top(), network.layers.len() - 1);
        let (nets, unit) = (&pass.layer(index).nets, top.activation.unit());
        // The toll is in proportion to how fast each loss rises about its least value.
        let bend = match loss {
            Loss::Mse => 1.0 / (unit * unit),
            Loss::L1 => 0.5 / (unit * unit * error.max(f32::MIN_POSITIVE)),
            Loss::CrossEntropy => 0.5 / unit,
        };
        let toll = OUTPUT_TOLL.0 * OUTPUT_TOLL.1.powf(progress);
        let ladder = Ladder {
            first: OUTPUT_PROBES.0 * error * unit / (1.0 + toll),
            rungs: OUTPUT_PROBES.1,
            toll: toll * bend,
        };
        let work = nets.rows() * top.outputs * 16 * TOUCH;
        grow(&mut self.moves, index + 1)[index].evolve(
            (top.outputs, nets.rows()),
            error * unit,
            work,
            |block, moves| {
                with_scratch(2 * top.outputs, |scratch| {
                    let (net_tile, target_tile) = scratch.split_at_mut(top.outputs);
                    nets.view().transpose_into(block, net_tile);
                    pass.targets().view().transpose_into(block, target_tile);
                    aim(loss, top.activation, ladder, net_tile, target_tile, moves);
                });
            },
        );
    }

    /// Evolves the moves of each hidden layer against those of the layer above it.
    pub fn aim_hidden(
        &mut self,
        network: &Network,
        pass: &Pass,
        genome: &[f32],
        key: Key,
        stop: &Stop,
    ) -> Result<()> {
        for (index, layer) in network.layers.iter().enumerate().skip(1).rev() {
            let (signals, activation) =
                (pass.layer(index - 1), network.layers[index - 1].activation);
            let (rows, unit) = (signals.nets.rows(), activation.unit());
            self.weights.fill(layer.inputs, layer.outputs, |block, first| {
                block.take_rows(layer.weights(genome), first);
                block.measure(false);
            });
            self.order.shuffle(layer.inputs, &mut key.at(index as u64).rng());
            let (lower, upper) = self.moves.split_at_mut(index);
            let (above, norm) = (&upper[0], self.weights.mean_norm().max(f32::MIN_POSITIVE));
            // The move of one neuron that shifts the layer above by its own moves' size.
            let lone = above.size * unit / norm.sqrt();
            let ladder = Ladder {
                first: HIDDEN_PROBES.0 * lone / (1.0 + HIDDEN_TOLL),
                rungs: HIDDEN_PROBES.1,
                toll: HIDDEN_TOLL * norm / (unit * unit),
            };
            let size = HANDED_DOWN * lone * (layer.outputs as f32 / layer.inputs as f32).sqrt();
            lower[index - 1].evolve((layer.inputs, rows), size, 2 * rows * layer.genes().len(), |block, moves| {
                if stop.raised() {
                    return;
                }
                with_scratch(layer.outputs + 2 * layer.inputs, |scratch| {
                    let (residual, scratch) = scratch.split_at_mut(layer.outputs);
                    let (nets, kept) = scratch.split_at_mut(layer.inputs);
                    let wanted = flat(above.tiles.tile(block));
                    vectorized!(_ => flat_mut(residual).iter_mut().zip(wanted).for_each(|(value, wanted)| *value = -above.gain * wanted));
                    signals.nets.view().transpose_into(block, nets);
                    let kept = signals.kept().map(|mask| {
                        mask.view().transpose_into(block, kept);
                        &*kept
                    });
                    let mut contest = TargetContest { activation, ladder, nets, kept, moves };
                    sweep(&self.weights, &self.order, residual, lanes_in(rows, block), &mut contest);
                });
            });
            stop.check()?;
        }
        Ok(())
    }
}
