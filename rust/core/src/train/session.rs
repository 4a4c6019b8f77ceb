//! One run of any method: batches, validation, the best model, the history and when to stop.

use std::time::Instant;

use super::batches::Batches;
use super::methods::{Census, Generation, Method, Setup};
use super::precision::{TRIAL_ROWS, Wanted, rounding_is_bearable};
use super::progress::{Progress, Record, Status};
use super::settings::Settings;
use super::state::{Part, Saved, Tensor};
use crate::compute::buffer::Buffer;
use crate::compute::products::Precision;
use crate::compute::threads::Stop;
use crate::ga::stopping::StopReason;
use crate::network::Network;
use crate::network::rows::{Batch, Examples, Series, UNDISTURBED};
use crate::network::score::{CustomLoss, Scorer};
use crate::network::weights::Weights;
use crate::random::{Key, Purpose};
use crate::{Result, require};

/// Training does at least this many times the work of validation, once a run is under way.
const WORK_PER_VALIDATION: f64 = 50.0;
/// About how many int8 operations take the time of one in float32.
const INT8_SPEED: f64 = 2.5;
/// What a validation costs besides its rows (the model, diversity), counted in rows.
const VALIDATION_OVERHEAD: usize = 500;
/// The gap between validations is at least this share of the run so far, which keeps history short.
const LEAST_GAP: f64 = 0.01;
/// A batch loss this many times the starting one means that training has blown up.
const DIVERGED: f64 = 1e8;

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
    method: Box<dyn Method>,
    settings: Settings,
    candidate: Buffer,
    batches: Batches,
    scorer: Scorer,
    every_row: Vec<u32>,
    trial: Weights,
}

impl Session {
    /// Prepares a run from the genome `warm`, or else from a random one.
    pub fn new(
        network: Network,
        mut settings: Settings,
        train: Examples,
        warm: Option<&[f32]>,
        custom: Option<CustomLoss>,
    ) -> Result<Self> {
        train.check(&network)?;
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
        settings.precision = settings.precision.for_run(&network, batches.size(), train.inputs);
        let method = settings.method.recipe().start(Setup {
            network: &network,
            run: &settings,
            train,
            founder: &mut founder,
            warm: warm.is_some(),
        })?;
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
            trial: Weights::default(),
        })
    }

    /// A copy of the best genome, under the name `best`, and of the method's state.
    pub fn save(&mut self) -> Vec<(&'static str, Tensor)> {
        let parts = [("best", Part::genome(&mut self.best))].into_iter().chain(self.method.state());
        parts.map(|(name, part)| (name, part.save(&self.network))).collect()
    }

    /// Takes up a saved run. If that fails, the session is spoilt.
    ///
    /// A run that had spent its budget goes on if this session's budget is longer.
    pub fn restore(&mut self, mut progress: Progress, saved: &Saved) -> Result<()> {
        require!(progress.is_sound(), "the saved counters are out of range");
        let parts = [("best", Part::genome(&mut self.best))].into_iter().chain(self.method.state());
        for (name, part) in parts {
            part.restore(name, saved, &self.network)?;
        }
        progress
            .stop_reason
            .take_if(|reason| matches!(reason, StopReason::Generations | StopReason::Seconds));
        self.progress = progress;
        Ok(())
    }

    /// Where the run stands.
    pub fn status(&self) -> Status {
        let Progress { now, best, stop_reason, .. } = self.progress;
        let spent = self.settings.stopping.share_spent(now.generation, now.seconds);
        Status { now, best_loss: best.validation_loss, spent, stop_reason }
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
            let spent = self.settings.stopping.budget_spent(generation, self.progress.now.seconds);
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

    fn step(&mut self, train: Examples, series: Series, stop: &Stop) -> Result<()> {
        let (progress, settings) = (self.status().spent as f32, &self.settings);
        let (number, now) = (self.progress.now.generation, &mut self.progress.now);
        let batch_number = number / settings.batch_generations;
        // The whole set, undisturbed, is the same batch every time.
        let constant =
            self.batches.size() == self.batches.total() && settings.disturbance.is_none();
        let (precision, since) = self.progress.precision;
        let fresh_batch = number == 0
            || number == since
            || (number.is_multiple_of(settings.batch_generations) && !constant);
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
            precision,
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
        let batch = first_rows(examples, rows, &mut self.every_row);
        self.scorer.score_one(&self.network, &self.candidate, &batch, stop)
    }

    fn choose_precision(&mut self, train: Examples, census: Option<Census>) {
        let int8 = match self.settings.precision {
            Wanted::Auto if self.method.bears_rounding(census) => {
                let batch =
                    first_rows(train, TRIAL_ROWS.min(train.inputs.rows()), &mut self.every_row);
                let timed = self.settings.stopping.seconds.is_some();
                rounding_is_bearable(&self.network, &self.candidate, &batch, timed, &mut self.trial)
            }
            wanted => wanted == Wanted::Int8,
        };
        let chosen = if int8 { Precision::Int8 } else { Precision::Float32 };
        if chosen != self.progress.precision.0 {
            self.progress.precision = (chosen, self.progress.now.generation);
        }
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
        let census = self.method.census(&self.network);
        self.choose_precision(splits.train, census);
        record.mean_loss = census.and_then(|census| finite(census.mean_loss));
        record.diversity = census.and_then(|census| finite(census.diversity.mean));

        let (progress, stopping) = (&mut self.progress, &self.settings.stopping);
        if record
            .validation_loss
            .is_some_and(|loss| progress.best.validation_loss.is_none_or(|best| loss < best))
        {
            self.best.copy_from_slice(&self.candidate);
            progress.best = record;
        }
        let (stale, diversity) =
            (record.generation - progress.best.generation, census.map(|census| census.diversity));
        progress.stop_reason = record.validation_loss.map_or(Some(StopReason::Diverged), |loss| {
            stopping.rule_met(loss, stale, diversity, &mut progress.was_diverse)
        });
        progress.now = record;
        progress.history.push(record);

        // The schedule counts work, not time, so that it is the same in every run of a seed.
        let done = record.generation as f64;
        let speed = if progress.precision.0 == Precision::Int8 { INT8_SPEED } else { 1.0 };
        let affordable =
            WORK_PER_VALIDATION * speed * self.network.flops(rows + VALIDATION_OVERHEAD) * done
                / record.flops.max(1.0);
        let gap = affordable.min(done / 2.0).max(LEAST_GAP * done) as u64;
        progress.next_validation = record.generation
            + gap.min(stopping.patience.map_or(u64::MAX, |patience| patience / 4)).max(1);
        Ok(())
    }
}

/// The first rows of some examples, undisturbed. `indices` counts up from 0, and grows as needed.
fn first_rows<'a>(examples: Examples<'a>, rows: usize, indices: &'a mut Vec<u32>) -> Batch<'a> {
    indices.extend(indices.len() as u32..rows as u32);
    Batch {
        examples,
        rows: &indices[..rows],
        disturbance: &UNDISTURBED,
        key: Key::default(),
        series: None,
    }
}

fn finite(value: f64) -> Option<f64> {
    value.is_finite().then_some(value)
}
