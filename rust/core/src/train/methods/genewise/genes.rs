//! Selection among the candidates for each gene of a group of neurons.

use fearless_simd::prelude::*;

use super::search::line_search;
use super::tuning::Tuning;
use crate::compute::grid::Grid;
use crate::compute::products::{Columns, Contest, Inputs, load_row, store_row, sweep};
use crate::compute::simd::{load, splat, steps, store, width};
use crate::ga::crossover::{Crossover, Margin};
use crate::random::Key;
use crate::vectorized;

/// The centre of the candidates: beyond the newest parent, as in Wright's heuristic crossover.
#[inline(always)]
fn beyond<S: Simd>(_: S, newest: S::f32s, before: S::f32s, extrapolation: f32) -> S::f32s {
    (newest - before).mul_add(extrapolation, newest)
}

/// Writes the centre of a group's parents, which are oldest first.
pub fn write_centre(parents: &[Grid], extrapolation: f32, centre: &mut Grid) {
    let [.., before, newest] = parents else { unreachable!("there are at least two parents") };
    vectorized!(simd => centre.map(simd, [newest, before], #[inline(always)] |[newest, before]| {
        beyond(simd, newest, before, extrapolation)
    }));
}

/// What one layer's contests share.
#[derive(Clone, Copy)]
pub struct Rules<'a> {
    pub tuning: &'a Tuning,
    /// The layer's inputs, and the order of their blocks.
    pub inputs: &'a Inputs,
    pub order: &'a [usize],
    /// MMX's constants, with a as it is for moves of size 1, and the layer's span.
    pub phi: [f32; 4],
    pub span: f32,
    /// What the neurons' moves are multiplied by.
    pub gain: f32,
    /// Whether they are hidden neurons, whose moves are first normalised.
    pub hidden: bool,
    /// A step of s costs `step_penalty` s^2, and a weight of w costs `weight_penalty` w^2.
    pub step_penalty: f32,
    pub weight_penalty: f32,
    /// A bias's step of s costs this times s^2 in each row.
    pub bias_penalty: f32,
}

impl Rules<'_> {
    /// Breeds a group's child towards its `moves`, which are used up. It replaces the oldest parent.
    pub fn breed(self, parents: &mut [Grid], moves: &mut Grid, key: Key) {
        let (gains, size) = self.gains(moves);
        let ([a, b, c, d], bias_steps) = (self.phi, self.choose_biases(moves, &gains, size));
        let margin = Crossover::Mmx([a * size, b, c, d]).margin(self.span);
        vectorized!(simd => moves.update(simd, [], #[inline(always)] |column, wanted, []| {
            wanted.mul_add(-load(simd, &gains, column), load(simd, &bias_steps, column))
        }));
        let shifts =
            sweep(self.inputs, self.order, moves, &mut Genes { rules: self, margin, parents, key });
        let (biases, newest) = (parents[0].rows() - 1, parents.len() - 1);
        vectorized!(simd => for at in steps(simd, parents[0].columns()) {
            let (last, before) = (parents[newest].from(biases, 0), parents[newest - 1].from(biases, 0));
            let centre = beyond(simd, load(simd, last, at), load(simd, before, at), self.tuning.extrapolation);
            let child = centre + load(simd, &bias_steps, at) - load(simd, &shifts, at);
            store(simd, child, parents[0].from_mut(biases, 0), at);
        });
        parents.rotate_left(1);
    }

    /// Returns what each neuron's moves are multiplied by, and about the size that they then have.
    fn gains(self, moves: &Grid) -> (Columns, f32) {
        let (mut gains, neurons): (Columns, _) = ([0.0; _], moves.columns());
        moves.column_mean_squares(&mut gains);
        let usual = gains[..neurons].iter().sum::<f32>() / neurons as f32;
        let floor = self.tuning.normalising_floor;
        for gain in &mut gains[..neurons] {
            let share = if self.hidden { *gain / usual.max(f32::MIN_POSITIVE) } else { 1.0 };
            *gain = self.gain * ((1.0 + floor) / (share + floor)).sqrt();
        }
        (gains, self.gain * usual.sqrt())
    }

    /// Probes each bias for the step that brings its neuron closest to its moves times its gain.
    fn choose_biases(self, moves: &Grid, gains: &Columns, size: f32) -> Columns {
        let mut found: Columns = [0.0; _];
        moves.column_means(&mut found);
        vectorized!(simd => for at in steps(simd, moves.columns()) {
            let pull = load(simd, &found, at) * load(simd, gains, at) * -2.0;
            let [step] = line_search(simd, [splat(simd, size)], self.tuning.bias_probes, #[inline(always)] |_, step| {
                step * step.mul_add(1.0 + self.bias_penalty, pull)
            });
            store(simd, step, &mut found, at);
        });
        found
    }
}

struct Genes<'a> {
    rules: Rules<'a>,
    margin: Margin,
    parents: &'a mut [Grid],
    key: Key,
}

impl Contest for Genes<'_> {
    #[inline(always)]
    fn prefetch(&self, input: usize) {
        for parent in &*self.parents {
            parent.prefetch(input);
        }
    }

    #[inline(always)]
    fn choose<S: Simd, const V: usize>(
        &mut self,
        simd: S,
        input: usize,
        dots: [S::f32s; V],
        norm: f32,
    ) -> [S::f32s; V] {
        let Rules { tuning, step_penalty, weight_penalty, .. } = self.rules;
        let [older @ .., before, newest] = &*self.parents else {
            unreachable!("there are at least two parents")
        };
        let (neurons, before, newest) = (
            newest.columns(),
            load_row::<S, V>(simd, before.from(input, 0)),
            load_row::<S, V>(simd, newest.from(input, 0)),
        );
        let (mut lows, mut highs, mut centres, mut twins, mut pulls) =
            (newest, newest, newest, newest, dots);
        for v in 0..V {
            (lows[v], highs[v]) = (lows[v].min(before[v]), highs[v].max(before[v]));
        }
        for parent in older {
            let parent = load_row::<S, V>(simd, parent.from(input, 0));
            for v in 0..V {
                (lows[v], highs[v]) = (lows[v].min(parent[v]), highs[v].max(parent[v]));
            }
        }
        for v in 0..V {
            let half_range = (highs[v] - lows[v]) * 0.5;
            let half_width = (half_range + self.margin.at(simd, half_range)).max(0.0);
            twins[v] = half_width * self.key.uniform(simd, input * neurons + v * width(simd));
            centres[v] = beyond(simd, newest[v], before[v], tuning.extrapolation);
            pulls[v] = centres[v].mul_add(2.0 * weight_penalty, dots[v] + dots[v]);
        }
        let curvature = norm + step_penalty + weight_penalty;
        let steps = line_search(
            simd,
            twins,
            tuning.gene_probes,
            #[inline(always)]
            |v, step| step * step.mul_add(curvature, pulls[v]),
        );
        for v in 0..V {
            centres[v] += steps[v];
        }
        store_row(simd, centres, self.parents[0].from_mut(input, 0));
        steps
    }
}
