//! The method's constants, and how a generation's strengths follow from them.

use serde::Deserialize;

use crate::network::Network;
use crate::network::activation::Activation;
use crate::network::loss::Loss;
use crate::train::settings::warm_up;

/// Every constant of gene-wise selection. `python -m bench ablation` shows what each is worth.
#[derive(Clone, Copy, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Tuning {
    /// How far the centre lies beyond the newest parent, in that parent's last step.
    pub extrapolation: f32,
    /// The default span, in starting deviations of a layer's weights.
    pub span: f32,
    /// What MMX's constant a is multiplied by, besides the step that the neurons' moves call for.
    pub width: f32,
    /// What MMX's constant b is multiplied by.
    pub growth: f32,
    /// The probes of a gene: MMX's twins, and then the winner again at half the distance.
    pub gene_probes: usize,
    /// A step of s costs this times s^2, in units of a row's squared length. So the more inputs a
    /// layer has for each row of the batch, and the more noise it could fit, the dearer its steps.
    pub step_penalty: f32,
    /// A weight of w costs this times w^2 at the start, in units of an input's squared length.
    pub weight_penalty: f32,
    /// Penalties keep noise out. Once an autoencoder's squared error is under the first share of the
    /// data's variance, both shrink in proportion to it, to no less than the second share of them.
    pub little_noise: (f32, f32),
    /// From this many rows on, inputs are centred. Centring a smaller batch would waste much of it.
    pub centred_from: usize,
    /// The probes of a bias.
    pub bias_probes: usize,

    /// The share of its move that a neuron's genes are asked to make.
    pub gain: f32,
    /// What that is multiplied by in the top layer.
    pub top_gain: f32,
    /// And in every layer if the outputs do not saturate.
    pub linear_gain: f32,
    /// And in a step layer and those below it, where bold moves make the bits flicker.
    pub step_gain: f32,
    /// What a step layer anywhere leaves of every layer's moves, and of the weight penalty, which
    /// would pull the bits towards their thresholds.
    pub step_caution: (f32, f32),
    /// Neighbouring hidden neurons' moves are normalised to one size, so that none is driven dead or
    /// left idle. This share of their mean square is added to each one's own, which limits the boost.
    pub normalising_floor: f32,

    /// The probes of an output's move, and the first one's size in moves of the expected size.
    pub output_probes: (usize, f32),
    /// The penalty on an output's move.
    pub output_penalty: f32,
    /// The same under cross-entropy, where a free move would make a wrong output overconfident.
    pub cross_entropy_penalty: f32,
    /// The probes of a hidden neuron's move, and the first one's size.
    pub hidden_probes: (usize, f32),
    /// The penalty on that move, in units of the neurons' mean squared weights above.
    pub hidden_penalty: f32,
    /// The share of a layer's moves that the layer below is asked to bring about.
    pub handed_down: f32,

    /// The share of the budget over which moves grow to their full size.
    pub warm_up: f32,
    /// Moves shrink as the share of the budget left, to this power.
    pub move_cooling: f32,
    /// The weight penalty shrinks as the moves do, to this power, so that the end fits only the data.
    pub penalty_cooling: f32,
    /// The least share of the budget that counts as left.
    pub coldest: f32,

    /// With fewer training rows than this, bold moves mostly fit the noise.
    pub plenty_of_rows: f32,
    /// Moves shrink as the share of those rows, to this power, and to no less than the second number.
    pub few_rows: (f32, f32),
    /// Below this many rows in a batch they shrink as its share of those, to this power.
    pub small_batch: (f32, f32),

    /// The weight of a new batch loss in the smoothed loss, and in its noise.
    pub smoothing: (f64, f64),
    /// A smoothed loss above so many times its least so far, and so many times its noise, together,
    /// means that the layers overshoot.
    pub setback: (f64, f64),
    /// What a setback leaves of the moves, and the least that setbacks leave.
    pub backoff: (f64, f64),

    /// With few-level weights: what the moves are multiplied by, and the power of their cooling.
    pub level_gain: (f32, f32),
    /// The share of the way to their levels that genes are drawn, before it cools as the moves do.
    pub level_pull: f32,
    /// With more levels than this, the weight penalty shrinks as the square of their number.
    pub few_levels: f32,
    /// The penalty on a weight's distance from its gene, in units of an input's variance.
    pub level_damping: f32,
    /// The generations between selections of levels, of scales, and looks at the covariances.
    pub level_periods: (u64, u64, u64),
    /// The weight of a batch of 256 rows in the covariances, for each generation since the last.
    pub covariance_share: f32,
    /// The probes of a scale, and the first one's share of it.
    pub scale_probes: (usize, f32),
}

impl Default for Tuning {
    fn default() -> Self {
        Self {
            extrapolation: 0.9,
            span: 100.0,
            width: 10.0,
            growth: 0.3,
            gene_probes: 3,
            step_penalty: 0.6,
            weight_penalty: 0.0011,
            little_noise: (0.05, 0.1),
            centred_from: 8,
            bias_probes: 8,
            gain: 0.21,
            top_gain: 0.5,
            linear_gain: 0.63,
            step_gain: 0.3,
            step_caution: (0.45, 0.3),
            normalising_floor: 0.05,
            output_probes: (4, 4.5),
            output_penalty: 0.3,
            cross_entropy_penalty: 5.0,
            hidden_probes: (3, 2.6),
            hidden_penalty: 400.0,
            handed_down: 0.8,
            warm_up: 0.05,
            move_cooling: 0.8,
            penalty_cooling: 2.5,
            coldest: 0.01,
            plenty_of_rows: 40_000.0,
            few_rows: (0.2, 0.45),
            small_batch: (256.0, 0.25),
            smoothing: (0.15, 0.02),
            setback: (1.15, 2.5),
            backoff: (0.6, 0.2),
            level_gain: (0.35, 1.0),
            level_pull: 0.03,
            few_levels: 3.0,
            level_damping: 0.7,
            level_periods: (2, 8, 8),
            covariance_share: 0.01,
            scale_probes: (4, 0.04),
        }
    }
}

/// The strengths of one generation.
#[derive(Clone, Copy)]
pub struct Strengths {
    /// The share of its move that a neuron is asked to make, before its layer's own factors.
    pub gain: f32,
    /// The penalty on a weight.
    pub weight_penalty: f32,
    /// What is left of the moves at this point of the budget.
    pub cooling: f32,
}

impl Tuning {
    /// These constants for a run whose weights take `count` levels.
    pub fn with_levels(self, count: u8) -> Self {
        let weight_penalty =
            self.weight_penalty * (self.few_levels / f32::from(count)).min(1.0).powi(2);
        Self {
            gain: self.gain * self.level_gain.0,
            move_cooling: self.level_gain.1,
            weight_penalty,
            ..self
        }
    }

    /// The strengths once a share of the budget is spent, with a batch out of a training set's `rows`.
    pub fn strengths(
        &self,
        network: &Network,
        progress: f32,
        (batch, rows): (usize, usize),
        backoff: &Backoff,
    ) -> Strengths {
        let left = (1.0 - progress).max(self.coldest);
        let cooling = left.powf(self.move_cooling) * warm_up(self.warm_up, progress);
        let few_rows =
            (rows as f32 / self.plenty_of_rows).powf(self.few_rows.0).clamp(self.few_rows.1, 1.0);
        let small_batch = (batch as f32 / self.small_batch.0).powf(self.small_batch.1);
        let caution = few_rows.min(small_batch).min(backoff.factor as f32);
        let (gain, penalty) = if has_steps(network, 0) { self.step_caution } else { (1.0, 1.0) };
        Strengths {
            gain: self.gain * gain * cooling * caution,
            weight_penalty: self.weight_penalty * penalty * cooling.powf(self.penalty_cooling),
            cooling,
        }
    }

    /// What the penalties on genes are multiplied by, at this mean squared error and variance.
    pub fn noisiness(&self, error: f32, variance: f32) -> f32 {
        (error / (self.little_noise.0 * variance)).min(1.0).max(self.little_noise.1)
    }

    /// The penalty on an output's move under a loss.
    pub fn output_penalty(&self, loss: Loss) -> f32 {
        if loss == Loss::CrossEntropy { self.cross_entropy_penalty } else { self.output_penalty }
    }

    /// What the gain of layer `index` is multiplied by.
    pub fn layer_gain(&self, network: &Network, index: usize) -> f32 {
        let hidden = index + 1 < network.layers.len();
        (if hidden { 1.0 } else { self.top_gain })
            * if hidden && has_steps(network, index) { self.step_gain } else { 1.0 }
            * if network.top().activation.unit() > 1.0 { 1.0 } else { self.linear_gain }
    }
}

/// Whether layer `index`, or one above it, has step units.
fn has_steps(network: &Network, index: usize) -> bool {
    network.layers[index..].iter().any(|layer| layer.activation == Activation::Step)
}

/// How the batch loss has gone, and what its setbacks have left of the moves.
#[allow(missing_docs)]
pub struct Backoff {
    pub smoothed_loss: f64,
    /// The least smoothed loss since the last setback.
    pub least_loss: f64,
    /// How far a batch loss usually is from the smoothed one.
    pub noise: f64,
    pub factor: f64,
}

impl Default for Backoff {
    fn default() -> Self {
        Self { smoothed_loss: f64::NAN, least_loss: f64::INFINITY, noise: 0.0, factor: 1.0 }
    }
}

impl Backoff {
    /// Notes a generation's batch loss, and backs off if the loss has risen.
    pub fn observe(&mut self, loss: f64, tuning: &Tuning) {
        let before = if self.smoothed_loss.is_nan() { loss } else { self.smoothed_loss };
        self.smoothed_loss = before + tuning.smoothing.0 * (loss - before);
        self.noise += tuning.smoothing.1 * ((loss - before).abs() - self.noise);
        self.least_loss = self.least_loss.min(self.smoothed_loss);
        if self.smoothed_loss > tuning.setback.0 * self.least_loss + tuning.setback.1 * self.noise {
            self.least_loss = self.smoothed_loss;
            self.factor = (self.factor * tuning.backoff.0).max(tuning.backoff.1);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::{Backoff, Tuning};

    #[test]
    fn penalties_follow_a_small_error_within_their_limits() {
        let at = |error, variance| Tuning::default().noisiness(error, variance);
        assert!((at(0.05, 2.0) - 0.5).abs() < 1e-6);
        assert_eq!([at(1.0, 2.0), at(1e-9, 2.0), at(0.0, 0.0)], [1.0, 0.1, 1.0]);
    }

    #[test]
    fn only_a_rise_beyond_the_noise_is_a_setback() {
        let (mut backoff, tuning) = (Backoff::default(), Tuning::default());
        backoff.noise = 0.5;
        (0..100).for_each(|turn| backoff.observe([1.5, 0.5][turn / 3 % 2], &tuning));
        assert_eq!(backoff.factor, 1.0);
        backoff = Backoff::default();
        (0..200).for_each(|turn| backoff.observe(if turn < 100 { 1.0 } else { 1.2 }, &tuning));
        assert_eq!(backoff.factor, tuning.backoff.0);
        (0..100).for_each(|turn| backoff.observe(1.1f64.powi(turn), &tuning));
        assert_eq!(backoff.factor, tuning.backoff.1);
    }
}
