//! Gradient descent: the baseline that evolution is held to.

use serde::Deserialize;

use super::{Footprint, Generation, Method, Outcome, Recipe, Setup};
use crate::compute::grid::{Grid, with_scratch};
use crate::compute::products::Precision;
use crate::compute::threads::{TOUCH, parallel_for};
use crate::network::Network;
use crate::network::loss::Loss;
use crate::network::pass::draw_mask;
use crate::network::weights::{Grouped, Slot, Weights};
use crate::random::{Key, Purpose};
use crate::train::backward::Backward;
use crate::train::levels::{Levels, express, round_and_pull};
use crate::train::optimizer::{Optimizer, Rule};
use crate::train::settings::{Schedule, warm_up};
use crate::train::state::Part;
use crate::{Result, vectorized};

/// A larger batch goes through in parts of this many rows, which bounds its memory.
const PART_ROWS: usize = 1024;
/// The share of the way to their levels that genes are drawn at the full rate, which damps flicker.
const LEVEL_PULL: f32 = 0.004;

/// The settings of `bp`, `bpm` and `adam`. docs/options.md describes each.
#[derive(Clone, Copy, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Settings {
    rule: Rule,
    learning_rate: f32,
    schedule: Schedule,
    warm_up: f32,
    #[serde(default)]
    momentum: f32,
    weight_decay: f32,
    dropconnect: f32,
    weight_levels: Option<u8>,
}

struct Gradient {
    seed: u64,
    loss: Loss,
    settings: Settings,
    genome: Grouped,
    /// The optimizer's running averages. One that its rule does not keep has no genome.
    first_moment: Grouped,
    second_moment: Grouped,
    /// The gradient of a batch's earlier parts, if it has several.
    sum: Grouped,
    /// The levels that the network runs on, through which the gradient passes straight. Without any,
    /// it has no genome.
    levels: Levels,
    /// The genome after dropconnect, and the generation and precision that it was packed for.
    weights: Weights,
    packed_for: Option<(u64, Precision)>,
    backward: Backward,
}

impl Recipe for Settings {
    fn footprint(&self, _: &Network, batch_size: usize) -> Footprint {
        Footprint {
            stored_genomes: 1 + self.rule.moments() + usize::from(self.weight_levels.is_some()),
            working_genomes: 2 + usize::from(batch_size > PART_ROWS),
            rows: batch_size.min(PART_ROWS),
        }
    }

    fn start(&self, setup: Setup) -> Result<Box<dyn Method>> {
        let zeros = |needed: bool| Grouped::zeros(setup.network, needed.into());
        let genome = Grouped::copies(setup.network, setup.founder, 1);
        let mut levels = Levels { top: 0.0, genes: zeros(false) };
        if let Some(count) = self.weight_levels {
            levels = Levels::near(setup.network, &genome, count)?;
            levels.write_model(setup.network, (&genome, 0), |_| &[], setup.founder);
        }
        Ok(Box::new(Gradient {
            seed: setup.run.seed,
            loss: setup.run.loss,
            settings: *self,
            genome,
            levels,
            first_moment: zeros(self.rule.moments() >= 1),
            second_moment: zeros(self.rule.moments() >= 2),
            sum: zeros(setup.run.batch_size > PART_ROWS),
            weights: Weights::default(),
            packed_for: None,
            backward: Backward::default(),
        }))
    }
}

/// The weights that one generation drops.
#[derive(Clone, Copy)]
struct Dropconnect {
    rate: f32,
    key: Key,
}

impl Dropconnect {
    /// Draws the factor of each of a group's genes, unless none is dropped. Biases are spared.
    fn draw(self, slot: &Slot, genes: &Grid, mask: &mut Grid) -> bool {
        if self.rate > 0.0 {
            let key = self.key.at(slot.group.layer as u64).at(slot.group.neurons.start as u64);
            draw_mask(self.rate, key, mask.shaped_like(genes));
            mask.row_mut(genes.rows() - 1).fill(1.0);
        }
        self.rate > 0.0
    }

    fn pack(self, slot: &mut Slot, genes: &Grid, levels: &[Grid]) {
        with_scratch(|[thinned, expressed]| {
            levels.iter().for_each(|levels| express(levels, genes, &[], expressed));
            let genes = if levels.is_empty() { genes } else { &*expressed };
            if !self.draw(slot, genes, thinned) {
                return slot.take(genes);
            }
            vectorized!(simd => thinned.update(simd, [genes], #[inline(always)] |_, factor, [gene]| factor * gene));
            slot.take(thinned);
        });
    }
}

/// Combines values with as many others as there are.
fn combine(own: &mut [f32], other: &[f32], function: impl Fn(f32, f32) -> f32) {
    vectorized!(_ => own.iter_mut().zip(other).for_each(|(own, &other)| *own = function(*own, other)));
}

impl Gradient {
    fn dropconnect(&self, generation: u64) -> Dropconnect {
        let key = Key::new(self.seed, Purpose::Dropconnect).at(generation);
        Dropconnect { rate: self.settings.dropconnect, key }
    }

    /// Adds the last part's gradient to the sum, or with `first` makes it the sum.
    fn add_up(&mut self, network: &Network, first: bool) {
        parallel_for(
            PART_ROWS * network.genes(),
            network.groups().zip(&mut self.sum.groups),
            |(group, sum)| {
                self.backward.gradient(network, &group, |row, gradient| {
                    combine(sum[0].from_mut(row, 0), gradient.padded(), |sum, slope| {
                        if first { slope } else { sum + slope }
                    });
                });
            },
        );
    }

    /// Takes a step along the gradient, and packs the new genome for the next generation.
    fn descend(&mut self, generation: &Generation, rows: usize) {
        let Generation { network, number, precision, .. } = *generation;
        let Settings { rule, learning_rate, schedule, momentum, weight_decay, .. } = self.settings;
        let share =
            schedule.at(generation.progress) * warm_up(self.settings.warm_up, generation.progress);
        let optimizer = Optimizer::new(rule, learning_rate * share, momentum, number);
        let (now, next) = (self.dropconnect(number), self.dropconnect(number + 1));
        let top = self.levels.top;
        let moments = self.first_moment.groups.iter_mut().zip(&mut self.second_moment.groups);
        let state = self.genome.groups.iter_mut().zip(moments).zip(&self.sum.groups);
        let tasks =
            self.weights.slots(network, precision).zip(&mut self.levels.genes.groups).zip(state);
        parallel_for(
            rows.max(TOUCH) * network.genes(),
            tasks,
            |((mut slot, levels), ((genes, (first, second)), sum))| {
                with_scratch(|[mask]| {
                    let (masked, biases) = (now.draw(&slot, &genes[0], mask), genes[0].rows() - 1);
                    self.backward.gradient(network, &slot.group, |row, gradient| {
                        let gradient = gradient.padded_mut();
                        if let Some(sum) = sum.first() {
                            combine(gradient, sum.from(row, 0), |slope, sum| slope + sum);
                        }
                        if masked {
                            combine(gradient, mask.from(row, 0), |slope, factor| slope * factor);
                        }
                        let state = [&mut *genes, &mut *first, &mut *second].map(|own| {
                            own.first_mut().map_or(&mut [][..], |own| own.from_mut(row, 0))
                        });
                        optimizer.step(
                            if row == biases { 0.0 } else { weight_decay },
                            gradient,
                            state,
                        );
                    });
                });
                for levels in &mut *levels {
                    round_and_pull(levels, &mut genes[0], top, LEVEL_PULL * share);
                }
                next.pack(&mut slot, &genes[0], levels);
            },
        );
        self.packed_for = Some((number + 1, precision));
    }
}

impl Method for Gradient {
    fn step(&mut self, generation: Generation) -> Result<Outcome> {
        let Generation { network, number, precision, batch, stop, .. } = generation;
        if self.packed_for.replace((number, precision)) != Some((number, precision)) {
            let dropconnect = self.dropconnect(number);
            let tasks = self
                .weights
                .slots(network, precision)
                .zip(&self.genome.groups)
                .zip(&self.levels.genes.groups);
            parallel_for(network.genes() * TOUCH, tasks, |((mut slot, genes), levels)| {
                dropconnect.pack(&mut slot, &genes[0], levels)
            });
        }
        self.weights.transpose();
        let (rows, parts, mut loss) = (batch.rows.len(), batch.parts(PART_ROWS), 0.0);
        let (last, weight) = (parts.len() - 1, 1.0 / batch.values(self.loss, network.top()) as f32);
        for (index, part) in parts.enumerate() {
            loss += self.backward.run(
                network,
                (&self.weights, precision),
                &part,
                (self.loss, weight),
                stop,
            )?;
            if index < last {
                self.add_up(network, index == 0);
            } else {
                self.descend(&generation, part.rows.len());
            }
        }
        Ok(Outcome {
            loss,
            evaluations: 1,
            flops: (2.0 + network.share_above_first()) * network.flops(rows),
        })
    }

    fn write_model(&self, network: &Network, genome: &mut [f32]) {
        match self.settings.weight_levels {
            Some(_) => self.levels.write_model(network, (&self.genome, 0), |_| &[], genome),
            None => self.genome.get(network, 0, genome),
        }
    }

    fn state(&mut self) -> Vec<(&'static str, Part<'_>)> {
        self.packed_for = None;
        let parts = [
            ("genome", &mut self.genome),
            ("first_moment", &mut self.first_moment),
            ("second_moment", &mut self.second_moment),
            ("levels", &mut self.levels.genes),
        ];
        let kept = parts.into_iter().filter(|(_, genomes)| genomes.count() > 0);
        kept.map(|(name, genomes)| (name, Part::Grouped(genomes))).collect()
    }
}
