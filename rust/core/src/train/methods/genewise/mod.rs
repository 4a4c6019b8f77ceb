//! Gene-wise selection: target propagation with a randomised coordinate search, whose candidates
//! come from a crossover.
//!
//! This is the project's extension of the thesis. docs/genewise.md explains it.

mod expression;
mod genes;
mod search;
mod targets;
pub mod tuning;

use expression::{Expression, Round, covariances_needed};
use genes::{Rules, write_centre};
use rand::{RngExt, seq::SliceRandom};
use serde::Deserialize;
use targets::Targets;
use tuning::{Backoff, Strengths, Tuning};

use super::{Census, Footprint, Generation, Method, Outcome, Recipe, Setup};
use crate::compute::grid::{Grid, with_scratch};
use crate::compute::products::{Precision, Use};
use crate::compute::threads::{TOUCH, parallel_for};
use crate::ga::crossover::MAX_PARENTS;
use crate::ga::population::{Diversity, ranges};
use crate::network::Network;
use crate::network::loss::Loss;
use crate::network::weights::{Grouped, Slot, Weights};
use crate::random::{Key, Purpose};
use crate::train::micro_batches::MicroBatches;
use crate::train::state::Part;
use crate::{Result, require};

/// Children replace parents in place. With more rows than this, that takes long enough to be worth
/// a copy of the parents from which a stop can undo it.
const UNDOABLE_FROM: usize = 2048;

/// The settings of `genewise`. docs/options.md describes all but the last.
#[derive(Clone, Copy, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Settings {
    parents: usize,
    phi: [f32; 4],
    span: Option<f32>,
    weight_levels: Option<u8>,
    #[serde(default)]
    tuning: Tuning,
}

/// What a generation keeps for each layer.
#[derive(Clone, Default)]
struct LayerPlan {
    /// The standard deviation of its starting weights, and its span.
    deviation: f32,
    span: f32,
    /// The order of its blocks of inputs, and their mean squared length.
    order: Vec<usize>,
    mean_norm: f32,
}

struct Genewise {
    seed: u64,
    loss: Loss,
    settings: Settings,
    /// The most recent children, oldest first, and the batch loss of the centre that each came from.
    parents: Grouped,
    losses: Vec<f64>,
    backoff: Backoff,
    /// The parents' centre, and its precision if it is current.
    centre: Weights,
    packed_in: Option<Precision>,
    batch: MicroBatches,
    layers: Vec<LayerPlan>,
    /// The levels that the network runs on, if it has any.
    expression: Option<Expression>,
}

impl Recipe for Settings {
    fn footprint(&self, network: &Network, batch_size: usize) -> Footprint {
        let undo = if batch_size > UNDOABLE_FROM { self.parents } else { 0 };
        let levels = self
            .weight_levels
            .map_or(0, |_| 1 + covariances_needed(network).div_ceil(network.genes()));
        Footprint {
            stored_genomes: self.parents + levels,
            working_genomes: 2 + undo,
            rows: batch_size,
        }
    }

    fn start(&self, setup: Setup) -> Result<Box<dyn Method>> {
        let (Setup { network, run, train, founder, .. }, parents) = (setup, self.parents);
        require!(
            (2..=MAX_PARENTS).contains(&parents),
            "parents must be from 2 to {MAX_PARENTS}, not {parents}"
        );
        let plan = |index| {
            let deviation = run.start.deviation(network, index);
            LayerPlan {
                deviation,
                span: self.span.unwrap_or(self.tuning.span * deviation),
                ..LayerPlan::default()
            }
        };
        let (mut settings, mut expression) = (*self, None);
        let mut population = Grouped::copies(network, founder, parents);
        if let Some(count) = self.weight_levels {
            settings.tuning = self.tuning.with_levels(count);
            let first =
                Expression::new(network, (founder, &mut population), (count, &self.tuning), train)?;
            expression.insert(first).write_model(network, &population, founder);
        }
        Ok(Box::new(Genewise {
            seed: run.seed,
            loss: run.loss,
            settings,
            parents: population,
            losses: vec![f64::NAN; parents],
            backoff: Backoff::default(),
            centre: Weights::default(),
            packed_in: None,
            batch: MicroBatches::default(),
            layers: (0..network.layers.len()).map(plan).collect(),
            expression,
        }))
    }
}

fn pack_centre(slot: &mut Slot, parents: &[Grid], tuning: &Tuning) {
    with_scratch(|[centre]| {
        write_centre(parents, tuning.extrapolation, centre);
        slot.take(centre);
    });
}

impl Genewise {
    /// Runs the centre on the batch and finds every neuron's moves. Returns the mean loss.
    fn find_targets(&mut self, generation: &Generation) -> Result<f64> {
        let Generation { network, precision, ref batch, stop, .. } = *generation;
        let tuning = &self.settings.tuning;
        if self.packed_in.replace(precision) != Some(precision) {
            let slots = self.centre.slots(network, precision);
            if let Some(expression) = &mut self.expression {
                let round = Round { pull: 0.0, levels: false, scales: None };
                expression.select(network, &mut self.parents, slots, round, tuning);
            } else {
                let tasks = slots.zip(&self.parents.groups);
                parallel_for(network.genes() * TOUCH, tasks, |(mut slot, parents)| {
                    pack_centre(&mut slot, parents, tuning)
                });
            }
        }
        self.centre.transpose();
        let mut rng = Key::new(self.seed, Purpose::Probes).at(generation.number).rng();
        let (weights, dither) = (&self.centre, rng.random_range(-0.5f32..0.5).exp2());
        let targets = Targets { network, weights, loss: self.loss, tuning, dither };
        let total = self
            .batch
            .run(network, weights, batch, stop, |pass, moves| targets.find(pass, moves))?;
        Ok(total / batch.values(self.loss, network.top()) as f64)
    }

    /// Sweeps every neuron's genes towards its targets, and packs the new parents' centre.
    fn select_genes(
        &mut self,
        generation: &Generation,
        strengths: Strengths,
        loss: f64,
    ) -> Result<()> {
        let Generation { network, number, precision, stop, .. } = *generation;
        let (tuning, rows) = (&self.settings.tuning, self.batch.rows());
        let centred = rows >= tuning.centred_from;
        self.batch.lay_out_inputs(
            network,
            precision,
            if centred { Use::CentredSweep } else { Use::Sweep },
            stop,
        )?;
        let key = |purpose, layer: usize| Key::new(self.seed, purpose).at(number).at(layer as u64);
        for (index, plan) in self.layers.iter_mut().enumerate() {
            plan.order.clear();
            plan.order.extend(0..self.batch.inputs(index).block_count());
            plan.order.shuffle(&mut key(Purpose::Order, index).rng());
            plan.mean_norm = self.batch.inputs(index).mean_norm();
        }
        let rebuilds = self.loss == Loss::Mse && network.inputs() == network.top().outputs;
        let variance = self.layers[0].mean_norm / rows as f32;
        let noisiness =
            if rebuilds && centred { tuning.noisiness(loss as f32, variance) } else { 1.0 };
        let [a, b, c, d] = self.settings.phi;
        let rules = |index: usize| {
            let (plan, gain) =
                (&self.layers[index], strengths.gain * tuning.layer_gain(network, index));
            // A step that makes a move of size 1 along a usual input, in starting deviations.
            let width = tuning.width / (plan.mean_norm.sqrt() * plan.deviation).max(1e-20);
            let row_norm = plan.mean_norm * network.layers[index].inputs as f32 / rows as f32;
            Rules {
                tuning,
                inputs: self.batch.inputs(index),
                order: &plan.order,
                phi: [a * width, b * tuning.growth, c, d],
                span: plan.span,
                gain,
                hidden: index + 1 < network.layers.len(),
                step_penalty: noisiness * tuning.step_penalty * row_norm,
                weight_penalty: noisiness * strengths.weight_penalty * plan.mean_norm,
                // Uncentred inputs compete with the bias, which then takes only its share.
                bias_penalty: if centred { 0.0 } else { row_norm },
            }
        };
        let real = self.expression.is_none();
        let undo = (rows > UNDOABLE_FROM).then(|| self.parents.clone());
        let tasks = self.centre.slots(network, precision).zip(&mut self.parents.groups);
        parallel_for(2 * rows.max(4 * TOUCH) * network.genes(), tasks, |(mut slot, parents)| {
            if undo.is_some() && stop.raised() {
                return;
            }
            let key = key(Purpose::Crossover, slot.group.layer).at(slot.group.neurons.start as u64);
            with_scratch(|[moves]| {
                self.batch.amounts(&slot.group, moves);
                rules(slot.group.layer).breed(parents, moves, key);
            });
            if real {
                pack_centre(&mut slot, parents, tuning);
            }
        });
        if let Some(parents) = undo.filter(|_| stop.raised()) {
            (self.parents, self.packed_in) = (parents, None);
            return stop.check();
        }
        Ok(())
    }

    /// Selects any levels that the new child expresses, and packs them in the centre's place.
    fn select_levels(&mut self, generation: &Generation, strengths: Strengths) {
        let Some(expression) = &mut self.expression else { return };
        let Generation { network, number, precision, .. } = *generation;
        let (tuning, rows) = (&self.settings.tuning, self.batch.rows());
        let (levels, scales, looks) = tuning.level_periods;
        if number.is_multiple_of(looks) && rows >= tuning.centred_from {
            let share = tuning.covariance_share * looks as f32 * rows as f32 / 256.0;
            expression.observe(network, &self.batch, share.min(1.0));
        }
        let round = Round {
            pull: tuning.level_pull * strengths.cooling,
            levels: number.is_multiple_of(levels),
            scales: number.is_multiple_of(scales).then_some(tuning.scale_probes.1),
        };
        let slots = self.centre.slots(network, precision);
        expression.select(network, &mut self.parents, slots, round, tuning);
    }
}

impl Method for Genewise {
    fn step(&mut self, generation: Generation) -> Result<Outcome> {
        let Generation { network, progress, batch, .. } = generation;
        let strengths = self.settings.tuning.strengths(
            network,
            progress,
            (batch.rows.len(), batch.examples.inputs.rows()),
            &self.backoff,
        );
        let loss = self.find_targets(&generation)?;
        self.select_genes(&generation, strengths, loss)?;
        self.select_levels(&generation, strengths);
        self.losses[0] = loss;
        self.losses.rotate_left(1);
        self.backoff.observe(loss, &self.settings.tuning);
        // One product runs the centre, two sweep the genes, and one prices the hidden probes.
        let flops = (3.0 + network.share_above_first()) * network.flops(batch.rows.len());
        Ok(Outcome { loss, evaluations: 1, flops })
    }

    fn write_model(&self, network: &Network, genome: &mut [f32]) {
        match &self.expression {
            Some(expression) => expression.write_model(network, &self.parents, genome),
            None => self.parents.get(network, self.parents.count() - 1, genome),
        }
    }

    fn state(&mut self) -> Vec<(&'static str, Part<'_>)> {
        self.packed_in = None;
        let Backoff { smoothed_loss, least_loss, noise, factor } = &mut self.backoff;
        let mut parts = vec![
            ("population", Part::Grouped(&mut self.parents)),
            ("losses", Part::Numbers(&mut self.losses)),
            ("smoothed_loss", Part::number(smoothed_loss)),
            ("least_loss", Part::number(least_loss)),
            ("loss_noise", Part::number(noise)),
            ("backoff", Part::number(factor)),
        ];
        parts.extend(self.expression.iter_mut().flat_map(Expression::state));
        parts
    }

    fn census(&self, network: &Network) -> Option<Census> {
        let scored = self.losses.iter().filter(|loss| !loss.is_nan());
        let mean_loss = scored.clone().sum::<f64>() / scored.count() as f64;
        let mut diversity = Diversity { mean: 0.0, widest: 0.0 };
        for (group, parents) in network.groups().zip(&self.parents.groups) {
            let (sum, widest) = ranges(parents.iter().map(Grid::padded));
            let span = self.layers[group.layer].span;
            diversity.mean += f64::from(sum / span) / network.genes() as f64;
            diversity.widest = diversity.widest.max(widest / span);
        }
        Some(Census { mean_loss, diversity })
    }
}
