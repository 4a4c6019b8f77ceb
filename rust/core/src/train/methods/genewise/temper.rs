//! How boldly a generation moves: by the budget left, the rows at hand and how the loss has gone.
//!
//! The constants were chosen on validation rows of MNIST, Fashion-MNIST and small tables.

/// The least that cooling leaves of anything.
const COLDEST: f32 = 0.01;
/// With fewer training rows than this, bold moves mostly fit the noise.
const PLENTY: f32 = 40_000.0;
/// [`Temper::weight_cost`] at the start.
const WEIGHT_COST: f32 = 0.0025;
/// A smoothed loss this many times its least so far means that the layers overshoot together.
const SETBACK: f64 = 1.15;
/// What a setback leaves of the nerve, and the least that setbacks leave.
const RETREAT: (f64, f64) = (0.6, 0.2);

/// The strengths of one generation.
#[derive(Clone, Copy)]
pub struct Temper {
    /// What MMX's constant a is multiplied by.
    pub width: f32,
    /// What the moves asked of the hidden neurons are multiplied by.
    pub hidden: f32,
    /// The same for the outputs, which setbacks spare: alone, that layer cannot overshoot far.
    pub output: f32,
    /// A gene of w costs this times w^2, in units of its layer's mean squared input.
    pub weight_cost: f32,
}

/// The smoothed batch loss, its least value since the last setback, and the nerve that is left.
pub type Memory = [f64; 3];

/// The memory of a run that has seen no loss.
pub const FRESH: Memory = [f64::NAN, f64::INFINITY, 1.0];

impl Temper {
    /// The strengths once a share of the budget is spent, on a training set of `rows` rows.
    pub fn new(progress: f32, rows: usize, &[.., nerve]: &Memory) -> Self {
        let (left, rows) = ((1.0 - progress).max(COLDEST), rows as f32);
        let (cooling, support) = (left.powf(0.65), (rows / PLENTY).powf(0.7).clamp(0.12, 1.0));
        Self {
            width: left.powf(0.75) * support.powf(0.25),
            hidden: cooling * support.min(nerve as f32),
            output: cooling * support,
            weight_cost: cooling * WEIGHT_COST,
        }
    }
}

/// Notes a generation's batch loss, and retreats if the loss has risen.
pub fn remember([smoothed, least, nerve]: &mut Memory, loss: f64) {
    *smoothed = if smoothed.is_nan() { loss } else { 0.85 * *smoothed + 0.15 * loss };
    *least = least.min(*smoothed);
    if *smoothed > SETBACK * *least {
        (*least, *nerve) = (*smoothed, (*nerve * RETREAT.0).max(RETREAT.1));
    }
}

#[cfg(test)]
mod tests {
    use super::{FRESH, remember};

    #[test]
    fn only_a_lasting_rise_costs_nerve() {
        let mut memory = FRESH;
        (0..100).for_each(|turn| remember(&mut memory, [1.1, 0.9][turn % 2]));
        assert_eq!(memory[2], 1.0);
        (0..100).for_each(|_| remember(&mut memory, 1.2));
        assert_eq!(memory[2], 0.6);
        (0..100).for_each(|turn| remember(&mut memory, f64::from(turn)));
        assert_eq!(memory[2], 0.2);
    }
}
