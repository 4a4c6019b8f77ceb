//! The sweep: along one input after another, each of some neurons takes its fittest step.
//!
//! A neuron has a residual r over the batch. A step s along an input x changes |r|^2 by
//! s (2 r.x + s |x|^2), so one dot product prices every candidate step. For a block of inputs, one
//! product gives those dots, the block's overlaps pass each step on to the inputs after it, and one
//! product adds the steps to the residual.

use fearless_simd::prelude::*;

use super::factor::{Columns, PANEL, Panel, round_tile};
use super::inputs::{BLOCK, Block, Inputs};
use super::tile::{Left, accumulate, for_panel, load_row, product, store_row, zeros};
use super::words::{SIGNED_TOP, total};
use crate::compute::grid::{BAND, Grid, with_scratch};
use crate::compute::simd::{splat, width};
use crate::vectorized;

/// The size of a residual's largest byte at the start. It may grow before it is cut off.
const RESIDUAL_TOP: f32 = 110.0;

/// Proposes steps, compares their fitness and records the winners.
pub trait Contest {
    /// Asks for whatever [`Contest::choose`] will read for this input to be fetched.
    fn prefetch(&self, input: usize);

    /// Each neuron's step along an input, given its residual's dot product with that input and the
    /// input's squared length. A lane without a neuron has dots of zero, and must not step.
    fn choose<S: Simd, const V: usize>(
        &mut self,
        simd: S,
        input: usize,
        dots: [S::f32s; V],
        norm: f32,
    ) -> [S::f32s; V];
}

/// Sweeps a residual with a row per row of the batch, and one of [`super::column_groups`], along
/// every input, taking their blocks in this order. The residual is used up.
///
/// Returns what the steps add to each neuron's net input through the means that centring took out.
pub fn sweep(
    inputs: &Inputs,
    order: &[usize],
    residual: &mut Grid,
    contest: &mut impl Contest,
) -> Columns {
    with_scratch(|[steps, step_words, residual_words]| {
        let [step_bytes, residual_bytes] = [&mut *step_words, &mut *residual_words]
            .map(|words| Panel { words: std::mem::take(words), ..Panel::default() });
        let mut sweep = Sweep { residual, residual_bytes, steps, step_bytes, shifts: [0.0; PANEL] };
        vectorized!(simd => for_panel!(simd, inputs.blocks()[0].precision, sweep.residual.columns(), |INT8, V| {
            sweep.run::<_, INT8, V>(simd, inputs, order, contest)
        }));
        (*step_words, *residual_words) = (sweep.step_bytes.words, sweep.residual_bytes.words);
        sweep.shifts
    })
}

struct Sweep<'a> {
    residual: &'a mut Grid,
    residual_bytes: Panel,
    /// The steps of the present block.
    steps: &'a mut Grid,
    step_bytes: Panel,
    shifts: Columns,
}

impl Sweep<'_> {
    #[inline(always)]
    fn run<S: Simd, const INT8: bool, const V: usize>(
        &mut self,
        simd: S,
        inputs: &Inputs,
        order: &[usize],
        contest: &mut impl Contest,
    ) {
        (0..BLOCK).for_each(|input| contest.prefetch(order[0] * BLOCK + input));
        if INT8 {
            self.residual_bytes.round::<S, V>(
                simd,
                self.residual,
                self.residual.rows(),
                RESIDUAL_TOP,
            );
        }
        for (turn, &index) in order.iter().enumerate() {
            let block = &inputs.blocks()[index];
            self.contests::<S, INT8, V>(simd, block, index * BLOCK, contest);
            let offsets = self.tally::<S, INT8, V>(simd, block);
            if let Some(&next) = order.get(turn + 1) {
                // Memory is idle while the steps are added, so the next block is fetched meanwhile.
                let (block_after, mut input) = (&inputs.blocks()[next], 0);
                let share = BLOCK.div_ceil(self.residual.rows().div_ceil(BAND));
                self.add_steps::<S, INT8, V>(
                    simd,
                    block,
                    offsets,
                    #[inline(always)]
                    || {
                        for input in input..BLOCK.min(input + share) {
                            contest.prefetch(next * BLOCK + input);
                            block_after.prefetch(input);
                        }
                        input += share;
                    },
                );
            }
        }
    }

    #[inline(always)]
    fn contests<S: Simd, const INT8: bool, const V: usize>(
        &mut self,
        simd: S,
        block: &Block,
        start: usize,
        contest: &mut impl Contest,
    ) {
        let (count, bytes) = (block.by_input.columns(), &self.residual_bytes);
        let words = if INT8 { &bytes.words } else { &*self.residual };
        self.steps.reshape(count, self.residual.columns());
        for first in (0..count).step_by(BAND) {
            let dots = block.dots::<S, INT8, V>(simd, first, words, [&bytes.scales, &bytes.sums]);
            let (earlier, steps) = (Left::columns(&block.overlaps, first), self.steps.from(0, 0));
            let mut dots = accumulate::<S, false, V>(simd, dots, earlier, steps, first, 0..first);
            for input in first..count.min(first + BAND) {
                let steps = contest.choose(simd, start + input, dots[0], block.norm(input));
                store_row(simd, steps, self.steps.from_mut(input, 0));
                // The band moves up, so that the next input's dots come first and stay in registers.
                let overlaps = block.overlaps.from(input, input);
                for i in 0..BAND - 1 {
                    for v in 0..V {
                        let overlap = overlaps.get(i + 1).copied().unwrap_or(0.0);
                        dots[i][v] = steps[v].mul_add(overlap, dots[i + 1][v]);
                    }
                }
            }
        }
    }

    /// Adds the steps to the shifts. Under int8, also scales them to apply to bytes, and returns what
    /// the inputs' zeros then take from every row.
    #[inline(always)]
    fn tally<S: Simd, const INT8: bool, const V: usize>(
        &mut self,
        simd: S,
        block: &Block,
    ) -> [S::f32s; V] {
        let (mut shifts, mut offsets) =
            (load_row::<S, V>(simd, &self.shifts), [splat(simd, 0.0); V]);
        let (count, stride) = (self.steps.rows(), V * width(simd));
        for (input, row) in
            self.steps.from_mut(0, 0).chunks_exact_mut(stride).take(count).enumerate()
        {
            let mut steps = load_row::<S, V>(simd, row);
            for v in 0..V {
                shifts[v] = steps[v].mul_add(block.means[input], shifts[v]);
                steps[v] *= block.scales[input];
            }
            if INT8 {
                store_row(simd, steps, row);
            }
        }
        store_row(simd, shifts, &mut self.shifts);
        if INT8 {
            self.step_bytes.round::<S, V>(simd, self.steps, count, SIGNED_TOP);
            for input in 0..count {
                let words = load_row::<S, V>(simd, self.step_bytes.words.from(input / BAND, 0));
                for v in 0..V {
                    let byte = super::words::value::<S, true>(simd, words[v], input % BAND);
                    offsets[v] = byte.mul_add(block.zeros[input], offsets[v]);
                }
            }
        }
        offsets
    }

    #[inline(always)]
    fn add_steps<S: Simd, const INT8: bool, const V: usize>(
        &mut self,
        simd: S,
        block: &Block,
        offsets: [S::f32s; V],
        mut meanwhile: impl FnMut(),
    ) {
        let (rows, stride) = (self.residual.rows(), V * width(simd));
        let bands = self
            .residual
            .from_mut(0, 0)
            .chunks_exact_mut(BAND * stride)
            .zip((0..rows).step_by(BAND));
        let (scales, sizes) = (
            load_row::<S, V>(simd, &self.step_bytes.scales),
            load_row::<S, V>(simd, &self.residual_bytes.scales),
        );
        let [mut factors, mut limits, mut sums, _] = zeros::<S, V>(simd);
        for v in (0..V).filter(|_| INT8) {
            (factors[v], limits[v]) = (splat(simd, 1.0) / sizes[v], sizes[v] * SIGNED_TOP);
        }
        for (band, first) in bands {
            meanwhile();
            let mut tile = if INT8 {
                let words = &self.step_bytes.words;
                product::<S, true, V>(
                    simd,
                    Left::columns(&block.by_row, first),
                    words,
                    words.rows(),
                )
            } else {
                product::<S, false, V>(
                    simd,
                    Left::rows(&block.by_input, first),
                    self.steps,
                    self.steps.rows(),
                )
            };
            for i in 0..BAND {
                let mut row = load_row::<S, V>(simd, &band[i * stride..]);
                for v in 0..V {
                    row[v] = match INT8 {
                        true => (total(simd, tile[i][v]) - offsets[v]).mul_add(scales[v], row[v]),
                        false => row[v] + tile[i][v],
                    };
                    tile[i][v] = row[v].min(limits[v]).max(-limits[v]);
                }
                store_row(simd, row, &mut band[i * stride..]);
                if first + i >= rows {
                    tile[i] = [splat(simd, 0.0); V];
                }
            }
            if INT8 {
                let words = round_tile(simd, tile, factors, &mut sums);
                store_row(simd, words, self.residual_bytes.words.from_mut(first / BAND, 0));
            }
        }
        for v in 0..V {
            sums[v] = total(simd, sums[v]);
        }
        store_row(simd, sums, &mut self.residual_bytes.sums);
    }
}
