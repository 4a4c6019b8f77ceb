//! One run of any method: batches, validation, the best model, the history and when to stop.

use std::time::Instant;

use serde::{Deserialize, Serialize};

use super::batches::Batches;
use super::genewise::Genewise;
use super::gradient::Gradient;
use super::hebbian::Hebbian;
use super::settings::{MethodSettings, Settings};
use super::ssga::Ssga;
use super::{Generation, Method};
use crate::compute::buffer::Buffer;
use crate::compute::threads::Stop;
use crate::network::Network;
use crate::network::rows::{Batch, Disturbance, Examples, Series};
use crate::network::score::{CustomLoss, Scorer};
use crate::random::{Key, Purpose};
use crate::{Result, require};

/// Training does at least this many times the work of validation, once a run is under way.
const WORK_PER_VALIDATION: f64 = 50.0;
/// What a validation costs besides its rows (the model, diversity), counted in rows.
const VALIDATION_OVERHEAD: usize = 500;
/// The gap between validations is at least this share of the run so far, which keeps history short.
const LEAST_GAP: f64 = 0.01;
/// A population has converged when no gene's range is above this share of its span.
const CONVERGED: f32 = 0.05;
/// A batch loss this many times the starting one means that training has blown up.
const DIVERGED: f64 = 1e8;

/// Why a run ended.
#[derive(Clone, Copy, Debug, Deserialize, Serialize, PartialEq, Eq)]
#[serde(rename_all = "snake_case")]
#[allow(missing_docs)]
pub enum StopReason {
    Generations,
    Seconds,
    TargetLoss,
    Patience,
    Converged,
    Diverged,
}

/// A run's counters and latest losses. A loss that was not measured, or is not finite, is `None`.
#[derive(Clone, Copy, Debug, Default, Deserialize, Serialize)]
#[allow(missing_docs)]
pub struct Record {
    pub generation: u64,
    pub seconds: f64,
    pub evaluations: u64,
    pub flops: f64,
    pub train_loss: Option<f64>,
    pub validation_loss: Option<f64>,
    pub mean_loss: Option<f64>,
    pub diversity: Option<f64>,
}

/// All of a session's state apart from genomes.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct Progress {
    /// Where the run stands.
    pub now: Record,
    /// The validation at which the best model was found.
    pub best: Record,
    /// Why the run ended, if it has.
    pub stop_reason: Option<StopReason>,
    /// A record per validation.
    pub history: Vec<Record>,
    next_validation: u64,
    was_diverse: bool,
}

/// The rows that a session learns from, and those that choose its model.
#[derive(Clone, Copy)]
#[allow(missing_docs)]
pub struct Splits<'a> {
    pub train: Examples<'a>,
    pub validation: Examples<'a>,
}

/// A run in progress.
pub struct Session {
    /// The network being trained.
    pub network: Network,
    /// The counters and the history.
    pub progress: Progress,
    /// The genome with the least validation loss so far.
    pub best: Buffer,
    /// The method and its state.
    pub method: Box<dyn Method>,
    settings: Settings,
    candidate: Buffer,
    batches: Batches,
    scorer: Scorer,
    every_row: Vec<u32>,
}

impl Session {
    /// Prepares a run from the genome `warm`, or else from a random one.
    pub fn new(
        network: Network,
        settings: Settings,
        train: Examples,
        warm: Option<&[f32]>,
        custom: Option<CustomLoss>,
    ) -> Result<Self> {
        train.check(&network)?;
        settings.loss.check(network.top())?;
        require!(settings.batch_generations >= 1, "a batch must last at least one generation");
        require!(
            warm.is_none_or(|genome| genome.len() == network.genes()),
            "the starting model has another shape"
        );
        let means = settings.start.output_means.as_ref();
        require!(
            means.is_none_or(|means| means.len() == network.top().outputs),
            "there must be a mean per output"
        );
        let mut founder = Buffer::zeros(network.genes());
        match warm {
            Some(genome) => founder.copy_from_slice(genome),
            None => settings.draw(&network, 0, &mut founder),
        }
        let batches = Batches::new(train.inputs.rows(), settings.batch_size, settings.seed);
        let method: Box<dyn Method> = match settings.method {
            MethodSettings::Ssga { ref operators, span, bounds } => {
                let method = Ssga::new(
                    &network,
                    &settings,
                    operators,
                    span,
                    bounds,
                    &founder,
                    warm.is_some(),
                )?;
                method.write_model(&network, &mut founder);
                Box::new(method)
            }
            MethodSettings::Genewise { parents, phi, span } => {
                Box::new(Genewise::new(&network, &settings, parents, phi, span, &founder)?)
            }
            MethodSettings::Gradient { optimizer, rate, dropconnect } => {
                Box::new(Gradient::new(&settings, optimizer, rate, dropconnect, &founder))
            }
            MethodSettings::Hebbian { rate } => Box::new(Hebbian::new(
                &network,
                rate,
                train.inputs.array(),
                batches.size(),
                &founder,
            )?),
        };
        let (scorer, progress) = (Scorer::new(settings.loss, custom), Progress::default());
        Ok(Self {
            network,
            progress,
            best: founder.clone(),
            method,
            settings,
            candidate: founder,
            batches,
            scorer,
            every_row: Vec::new(),
        })
    }

    /// Takes up a saved run. `vectors` is the best genome, then those of [`Method::state`].
    ///
    /// A run that had spent its budget goes on if this session's budget is longer.
    pub fn restore(
        &mut self,
        mut progress: Progress,
        vectors: &[&[f32]],
        losses: &[f64],
    ) -> Result<()> {
        let (own_vectors, own_losses) = self.method.state();
        let lengths = [&self.best].into_iter().chain(&*own_vectors).map(|vector| vector.len());
        let counters = progress.now.generation < 1 << 62
            && progress.now.evaluations < 1 << 62
            && progress.best.generation <= progress.now.generation;
        require!(
            lengths.eq(vectors.iter().map(|vector| vector.len()))
                && own_losses.len() == losses.len()
                && counters,
            "the saved state does not fit the run's settings"
        );
        for (own, saved) in [&mut self.best].into_iter().chain(own_vectors).zip(vectors) {
            own.copy_from_slice(saved);
        }
        own_losses.copy_from_slice(losses);
        progress
            .stop_reason
            .take_if(|reason| matches!(reason, StopReason::Generations | StopReason::Seconds));
        self.progress = progress;
        Ok(())
    }

    /// The share of the budget that is spent.
    pub fn spent(&self) -> f64 {
        let (limits, now) = (&self.settings.limits, &self.progress.now);
        let generations = limits
            .generations
            .map_or(0.0, |budget| (now.generation as f64 / budget as f64).min(1.0));
        generations.max(limits.seconds.map_or(0.0, |budget| (now.seconds / budget).min(1.0)))
    }

    /// Trains until the run ends, or for `generations`, or for about `seconds` but at least once.
    pub fn advance(
        &mut self,
        splits: Splits,
        seconds: f64,
        generations: u64,
        stop: &Stop,
    ) -> Result<()> {
        splits.train.check(&self.network)?;
        require!(
            splits.train.inputs.rows() == self.batches.total(),
            "the training rows have changed"
        );
        let (clock, Record { seconds: before, generation: first, .. }) =
            (Instant::now(), self.progress.now);
        let series = Series::begin();
        let seconds_now = || before + clock.elapsed().as_secs_f64();
        while self.progress.stop_reason.is_none() {
            let Record { generation, .. } = self.progress.now;
            self.progress.now.seconds = seconds_now();
            let spent = self.budget_spent();
            let validated =
                self.progress.history.last().is_some_and(|last| last.generation == generation);
            if !validated && (generation >= self.progress.next_validation || spent.is_some()) {
                self.validate(splits, stop)?;
            }
            self.progress.stop_reason = self.progress.stop_reason.or(spent);
            if self.progress.stop_reason.is_some()
                || generation - first >= generations
                || (generation > first && self.progress.now.seconds - before > seconds)
            {
                break;
            }
            stop.check()?;
            self.step(splits.train, series, stop)?;
        }
        self.progress.now.seconds = seconds_now();
        Ok(())
    }

    fn budget_spent(&self) -> Option<StopReason> {
        let (limits, now) = (&self.settings.limits, &self.progress.now);
        if limits.generations.is_some_and(|budget| now.generation >= budget) {
            return Some(StopReason::Generations);
        }
        limits.seconds.is_some_and(|budget| now.seconds >= budget).then_some(StopReason::Seconds)
    }

    fn step(&mut self, train: Examples, series: Series, stop: &Stop) -> Result<()> {
        let (progress, settings) = (self.spent() as f32, &self.settings);
        let (number, now) = (self.progress.now.generation, &mut self.progress.now);
        let batch_number = number / settings.batch_generations;
        // The whole set, undisturbed, is the same batch every time.
        let constant =
            self.batches.size() == self.batches.total() && settings.disturbance.is_none();
        let fresh_batch =
            number == 0 || (number.is_multiple_of(settings.batch_generations) && !constant);
        let key = Key::new(settings.seed, Purpose::Noise).at(batch_number);
        let batch = Batch {
            examples: train,
            rows: self.batches.get(batch_number),
            disturbance: &settings.disturbance,
            key,
            series: Some(series),
        };
        let (network, scorer) = (&self.network, &mut self.scorer);
        let outcome = self.method.step(Generation {
            network,
            number,
            progress,
            batch,
            fresh_batch,
            scorer,
            stop,
        })?;
        now.generation += 1;
        now.evaluations += outcome.evaluations;
        now.flops += outcome.flops;
        now.train_loss = finite(outcome.loss);
        let start = self
            .progress
            .history
            .first()
            .and_then(|start| start.train_loss)
            .map_or(f64::MAX, f64::abs);
        if now.train_loss.is_none_or(|loss| loss > DIVERGED * start.max(1.0)) {
            self.progress.stop_reason = Some(StopReason::Diverged);
        }
        Ok(())
    }

    /// The mean loss of the best model on all of `examples`.
    pub fn evaluate(&mut self, examples: Examples, stop: &Stop) -> Result<f64> {
        self.candidate.copy_from_slice(&self.best);
        self.score_candidate(examples, examples.inputs.rows(), stop)
    }

    fn score_candidate(&mut self, examples: Examples, rows: usize, stop: &Stop) -> Result<f64> {
        examples.check(&self.network)?;
        self.every_row.extend(self.every_row.len() as u32..rows as u32);
        let batch = Batch {
            examples,
            rows: &self.every_row[..rows],
            disturbance: &Disturbance::default(),
            key: Key::default(),
            series: None,
        };
        self.scorer.score_one(&self.network, &self.candidate, &batch, stop)
    }

    /// Scores the present model, keeps it if it is the best, logs it and applies the stopping rules.
    fn validate(&mut self, splits: Splits, stop: &Stop) -> Result<()> {
        let (mut record, rows) = (self.progress.now, splits.validation.inputs.rows());
        if record.generation == 0 {
            record.train_loss =
                finite(self.score_candidate(splits.train, self.batches.size(), stop)?);
        } else {
            self.method.write_model(&self.network, &mut self.candidate);
        }
        record.validation_loss = finite(self.score_candidate(splits.validation, rows, stop)?);
        let census = self.method.census();
        (record.mean_loss, record.diversity) =
            census.map_or((None, None), |(loss, diversity)| (finite(loss), finite(diversity.mean)));

        let (progress, limits) = (&mut self.progress, &self.settings.limits);
        if record
            .validation_loss
            .is_some_and(|loss| progress.best.validation_loss.is_none_or(|best| loss < best))
        {
            self.best.copy_from_slice(&self.candidate);
            progress.best = record;
        }
        let diverse = census.is_some_and(|(_, diversity)| diversity.widest >= CONVERGED);
        progress.stop_reason = match record.validation_loss {
            None => Some(StopReason::Diverged),
            Some(loss) if limits.target_loss.is_some_and(|target| loss <= target) => {
                Some(StopReason::TargetLoss)
            }
            _ if limits.patience.is_some_and(|patience| {
                record.generation - progress.best.generation >= patience
            }) =>
            {
                Some(StopReason::Patience)
            }
            _ if limits.convergence && progress.was_diverse && !diverse => {
                Some(StopReason::Converged)
            }
            _ => None,
        };
        progress.was_diverse |= diverse;
        progress.now = record;
        progress.history.push(record);

        // The schedule counts work, not time, so that it is the same in every run of a seed.
        let done = record.generation as f64;
        let affordable =
            WORK_PER_VALIDATION * self.network.flops(rows + VALIDATION_OVERHEAD) * done
                / record.flops.max(1.0);
        let gap = affordable.min(done / 4.0).max(LEAST_GAP * done) as u64;
        progress.next_validation = record.generation
            + gap.min(limits.patience.map_or(u64::MAX, |patience| patience / 4)).max(1);
        Ok(())
    }
}

fn finite(value: f64) -> Option<f64> {
    value.is_finite().then_some(value)
}
