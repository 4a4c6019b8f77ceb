//! Gradient descent: the baseline that evolution is held to.

use serde::Deserialize;

use super::{Footprint, Generation, Method, Outcome, Recipe, Setup};
use crate::Result;
use crate::compute::buffer::Buffer;
use crate::compute::threads::{TOUCH, parallel_for};
use crate::compute::tiles::lanes_in;
use crate::network::Network;
use crate::network::loss::Loss;
use crate::network::pass::draw_mask;
use crate::random::{Key, Purpose};
use crate::train::backward::Backward;
use crate::train::optimizer::{Optimizer, Rule};
use crate::train::settings::Schedule;
use crate::train::state::Part;

/// A larger batch goes through in parts of this many rows, which bounds memory and Ctrl-C's wait.
const PART_ROWS: usize = 1024;

/// The settings of `bp`, `bpm` and `adam`. docs/options.md describes each.
#[derive(Clone, Copy, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Settings {
    rule: Rule,
    learning_rate: f32,
    schedule: Schedule,
    #[serde(default)]
    momentum: f32,
    dropconnect: f32,
}

struct Gradient {
    seed: u64,
    loss: Loss,
    settings: Settings,
    genome: Buffer,
    /// The optimizer's running averages. One that its rule does not keep is empty.
    first_moment: Buffer,
    second_moment: Buffer,
    /// The gradient of a batch's earlier parts; empty if a batch has one part.
    sum: Buffer,
    /// Dropconnect's factor for each gene, and the genome times it; empty without dropconnect.
    mask: Buffer,
    thinned: Buffer,
    backward: Backward,
}

impl Recipe for Settings {
    fn footprint(&self, batch_size: usize) -> Footprint {
        Footprint {
            stored_genomes: 1 + self.rule.moments(),
            working_genomes: usize::from(batch_size > PART_ROWS)
                + 2 * usize::from(self.dropconnect > 0.0),
            rows: batch_size.min(PART_ROWS),
        }
    }

    fn start(&self, setup: Setup) -> Result<Box<dyn Method>> {
        let zeros = |needed: bool| Buffer::zeros(if needed { setup.founder.len() } else { 0 });
        Ok(Box::new(Gradient {
            seed: setup.run.seed,
            loss: setup.run.loss,
            settings: *self,
            genome: Buffer::from(&*setup.founder),
            first_moment: zeros(self.rule.moments() >= 1),
            second_moment: zeros(self.rule.moments() >= 2),
            sum: Buffer::default(),
            mask: zeros(self.dropconnect > 0.0),
            thinned: zeros(self.dropconnect > 0.0),
            backward: Backward::default(),
        }))
    }
}

impl Gradient {
    /// Draws dropconnect's mask, which spares the biases, and applies it.
    fn thin(&mut self, network: &Network, key: Key) {
        let tasks = network
            .panels()
            .zip(network.split(&mut self.mask).zip(network.split(&mut self.thinned)));
        parallel_for(network.genes() * TOUCH, tasks, |((index, panel), (mask, thinned))| {
            let layer = &network.layers[index];
            let (weights, biases) =
                mask.split_at_mut(layer.inputs * lanes_in(layer.outputs, panel));
            draw_mask(self.settings.dropconnect, key.at(index as u64).at(panel as u64), weights);
            biases.fill(1.0);
            let genes = self.genome[layer.panel(panel)].iter().zip(mask);
            thinned
                .iter_mut()
                .zip(genes)
                .for_each(|(thinned, (gene, factor))| *thinned = gene * *factor);
        });
    }

    /// Adds the last part's gradient to the sum or, given a rate and a step number, takes the step.
    fn absorb(&mut self, network: &Network, rows: usize, step: Option<(f32, u64)>) {
        let optimizer = Optimizer { rule: self.settings.rule, momentum: self.settings.momentum };
        let [genes, first, second] =
            [&mut self.genome, &mut self.first_moment, &mut self.second_moment]
                .map(|buffer| network.split(buffer));
        let tasks =
            network.panels().zip(network.split(&mut self.sum)).zip(genes.zip(first).zip(second));
        let work = rows.max(TOUCH) * network.genes();
        parallel_for(work, tasks, |(((index, panel), sum), ((genes, first), second))| {
            self.backward.with_gradient(network, index, panel, |gradient| {
                gradient.iter_mut().zip(sum.iter()).for_each(|(slope, earlier)| *slope += earlier);
                let Some((rate, number)) = step else { return sum.copy_from_slice(gradient) };
                let mask = self.mask.get(network.layers[index].panel(panel)).unwrap_or_default();
                gradient.iter_mut().zip(mask).for_each(|(slope, factor)| *slope *= factor);
                optimizer.step(rate, number, gradient, [genes, first, second]);
            });
        });
    }
}

impl Method for Gradient {
    fn step(&mut self, generation: Generation) -> Result<Outcome> {
        let Generation { network, number, progress, batch, stop, .. } = generation;
        let (rows, parts) = (batch.rows.len(), batch.parts(PART_ROWS));
        let (last, weight) =
            (parts.len() - 1, 1.0 / (rows * self.loss.values_per_row(network.top())) as f32);
        if self.settings.dropconnect > 0.0 {
            self.thin(network, Key::new(self.seed, Purpose::Dropconnect).at(number));
        }
        self.sum.resize(if last > 0 { network.genes() } else { 0 });
        self.sum.fill(0.0);
        let (rate, mut loss) =
            (self.settings.learning_rate * self.settings.schedule.at(progress), 0.0);
        for (index, part) in parts.enumerate() {
            let genome = if self.settings.dropconnect > 0.0 { &self.thinned } else { &self.genome };
            loss += self.backward.run(network, genome, &part, self.loss, weight);
            stop.check()?;
            self.absorb(network, part.rows.len(), (index == last).then_some((rate, number)));
        }
        Ok(Outcome {
            loss,
            evaluations: 1,
            flops: (2.0 + network.share_above_first()) * network.flops(rows),
        })
    }

    fn write_model(&self, _: &Network, genome: &mut [f32]) {
        genome.copy_from_slice(&self.genome);
    }

    fn state(&mut self) -> Vec<(&'static str, Part<'_>)> {
        let parts = [
            ("genome", &mut self.genome),
            ("first_moment", &mut self.first_moment),
            ("second_moment", &mut self.second_moment),
        ];
        let kept = parts.into_iter().filter(|(_, values)| !values.is_empty());
        kept.map(|(name, values)| (name, Part::genome(values))).collect()
    }
}
