//! Selection among levels. The real genes go on evolving, and the network runs on the levels that
//! bring each neuron's net input closest to that of its genes.

use std::ops::Range;

use fearless_simd::prelude::*;

use super::genes::write_centre;
use super::search::line_search;
use super::tuning::Tuning;
use crate::Result;
use crate::compute::buffer::Buffer;
use crate::compute::grid::{Grid, with_scratch};
use crate::compute::products::covariances::{
    blend_covariances, covariance_values, mean_variance, sweep_weights,
};
use crate::compute::products::{
    Columns, Contest, Precision, Use, column_groups, gather, load_row, store_row,
};
use crate::compute::simd::{load, splat, steps, store};
use crate::compute::threads::{Stop, TOUCH, parallel_for};
use crate::network::Network;
use crate::network::rows::{Batch, Examples, UNDISTURBED};
use crate::network::weights::{Grouped, Slot, Weights};
use crate::random::Key;
use crate::train::levels::{Levels, express, shortened};
use crate::train::micro_batches::MicroBatches;
use crate::train::state::Part;
use crate::vectorized;

/// The batches from which the inputs' covariances start, and the rows in each.
const FIRST_BATCHES: (usize, usize) = (8, 256);
/// The rounds of selection before the first generation.
const FIRST_ROUNDS: usize = 6;

/// A network's levels, and the running means and covariances of each layer's inputs.
pub struct Expression {
    levels: Levels,
    means: Buffer,
    covariances: Buffer,
    /// Each layer's place in those two.
    places: Vec<[Range<usize>; 2]>,
}

/// What is done to a group after its child is bred.
#[derive(Clone, Copy)]
pub struct Round {
    /// The share of the way to their levels that the parents are drawn.
    pub pull: f32,
    /// Whether levels are selected.
    pub levels: bool,
    /// If scales are too, their first probe as a share of each.
    pub scales: Option<f32>,
}

/// The values that a network's covariances take.
pub fn covariances_needed(network: &Network) -> usize {
    network.layers.iter().map(|layer| covariance_values(layer.inputs, layer.inputs)).sum()
}

impl Expression {
    /// Selects the first levels of the `parents`, which are all the `founder`.
    pub fn new(
        network: &Network,
        (founder, parents): (&[f32], &mut Grouped),
        (count, tuning): (u8, &Tuning),
        train: Examples,
    ) -> Result<Self> {
        let mut ends = [0; 2];
        let places = network.layers.iter().map(|layer| {
            let (starts, inputs) = (ends, layer.inputs);
            ends = [starts[0] + inputs, starts[1] + covariance_values(inputs, inputs)];
            [starts[0]..ends[0], starts[1]..ends[1]]
        });
        let mut own = Self {
            places: places.collect(),
            levels: Levels::near(network, parents, count)?,
            means: Buffer::zeros(ends[0]),
            covariances: Buffer::zeros(ends[1]),
        };
        let (mut weights, mut batch, stop) =
            (Weights::default(), MicroBatches::default(), &Stop::default());
        weights.pack(network, founder, Precision::Float32);
        let (total, (most, size)) = (train.inputs.rows(), FIRST_BATCHES);
        let batches = (total / size).clamp(1, most);
        for number in 0..batches {
            // Each batch is spread over all the rows, which may be sorted.
            let rows = (number..total).step_by((total / size).max(1)).map(|row| row as u32);
            let rows: Vec<u32> = rows.collect();
            let some = Batch {
                examples: train,
                rows: &rows,
                disturbance: &UNDISTURBED,
                key: Key::default(),
                series: None,
            };
            batch.run(network, &weights, &some, stop, |_, _| 0.0)?;
            batch.lay_out_inputs(network, Precision::Float32, Use::CentredSweep, stop)?;
            own.observe(network, &batch, 1.0 / (number + 1) as f32);
        }
        for _ in 0..FIRST_ROUNDS {
            let round =
                Round { pull: 0.0, levels: true, scales: Some(2.0 * tuning.scale_probes.1) };
            own.select(network, parents, weights.slots(network, Precision::Float32), round, tuning);
        }
        Ok(own)
    }

    /// Moves the means and covariances a `share` of the way to those of a centred batch.
    pub fn observe(&mut self, network: &Network, batch: &MicroBatches, share: f32) {
        for (layer, [means, _]) in self.places.iter().enumerate() {
            let own = self.means[means.clone()].iter_mut().zip(batch.inputs(layer).means());
            own.for_each(|(own, mean)| *own += share * (mean - *own));
        }
        let (work, mut rest) = (self.covariances.len() * batch.rows(), &mut self.covariances[..]);
        let groups = network.layers.iter().enumerate().flat_map(|(index, layer)| {
            column_groups(layer.inputs).map(move |columns| (index, layer.inputs, columns))
        });
        let tasks = groups.map(move |(layer, inputs, columns)| {
            let own = rest.split_off_mut(..covariance_values(inputs, columns.len()));
            (layer, columns, own.expect("the groups fill the covariances"))
        });
        parallel_for(work, tasks, |(layer, columns, own)| {
            with_scratch(|[values]| {
                batch.input_columns(layer, columns.clone(), values);
                blend_covariances(batch.inputs(layer), (columns.start, values), share, own);
            });
        });
    }

    /// Does a round for every group, and packs what the parents' centre then expresses.
    pub fn select<'a>(
        &mut self,
        network: &Network,
        parents: &mut Grouped,
        slots: impl Iterator<Item = Slot<'a>> + Send,
        round: Round,
        tuning: &Tuning,
    ) {
        let (top, tasks) = (self.levels.top, slots.zip(&mut parents.groups));
        let tasks = tasks.zip(&mut self.levels.genes.groups);
        parallel_for(network.genes() * 8 * TOUCH, tasks, |((mut slot, parents), levels)| {
            let [means, covariances] = self.places[slot.group.layer].clone();
            let (means, covariances) = (&self.means[means], &self.covariances[covariances]);
            let levels = &mut levels[0];
            if round.pull > 0.0 {
                pull(parents, levels, means, round.pull);
            }
            with_scratch(|[centre, out]| {
                if round.levels {
                    let damping = tuning.level_damping * mean_variance(covariances, means.len());
                    let genes = &parents[parents.len() - 1];
                    let mut group = Neurons { levels, genes, top, damping: damping.max(1e-20) };
                    group.choose_levels(covariances, out);
                    if let Some(first) = round.scales {
                        group.choose_scales(covariances, (tuning.scale_probes.0, first), out);
                    }
                }
                write_centre(parents, tuning.extrapolation, centre);
                express(levels, centre, means, out);
                slot.take(out);
            });
        });
    }

    /// Writes the genome that the newest parent expresses.
    pub fn write_model(&self, network: &Network, parents: &Grouped, genome: &mut [f32]) {
        let means = |layer: usize| &self.means[self.places[layer][0].clone()];
        self.levels.write_model(network, (parents, parents.count() - 1), means, genome);
    }

    /// What a checkpoint must hold.
    pub fn state(&mut self) -> [(&'static str, Part<'_>); 3] {
        [
            ("levels", Part::Grouped(&mut self.levels.genes)),
            ("input_means", Part::Matrix(&mut self.means, 1)),
            ("covariances", Part::Matrix(&mut self.covariances, 16)),
        ]
    }
}

/// Draws the newest parent a `share` of the way to its levels. The others move as far, so that the
/// pull is not extrapolated, and the biases keep each neuron's mean.
fn pull(parents: &mut [Grid], levels: &Grid, means: &[f32], share: f32) {
    let ([mut moves, mut shifts], inputs): ([Columns; 2], _) = ([[0.0; _]; 2], means.len());
    vectorized!(_ => for (input, mean) in means.iter().enumerate() {
        let own = moves.iter_mut().zip(&mut shifts).zip(parents[parents.len() - 1].row(input));
        for (((step, shift), gene), (level, scale)) in own.zip(levels.row(input).iter().zip(levels.row(inputs))) {
            *step = share * (level * scale - gene);
            *shift += *step * mean;
        }
        for parent in &mut *parents {
            parent.row_mut(input).iter_mut().zip(&moves).for_each(|(gene, step)| *gene += step);
        }
    });
    for parent in parents {
        parent.row_mut(inputs).iter_mut().zip(&shifts).for_each(|(bias, shift)| *bias -= shift);
    }
}

/// A group's levels and genes. With e the weights less the genes, a neuron's fitness is the variance
/// of e . inputs, plus `damping` times |e|^2.
struct Neurons<'a> {
    levels: &'a mut Grid,
    genes: &'a Grid,
    top: f32,
    damping: f32,
}

impl Neurons<'_> {
    fn choose_levels(&mut self, covariances: &[f32], errors: &mut Grid) {
        let (Self { levels, genes, .. }, inputs) = (&*self, self.genes.rows() - 1);
        vectorized!(_ => errors.fill(inputs, genes.columns(), #[inline(always)] |input, errors| {
            let weights = levels.row(input).iter().zip(levels.row(inputs));
            for ((error, gene), (level, scale)) in errors.iter_mut().zip(genes.row(input)).zip(weights) {
                *error = level * scale - gene;
            }
        }));
        sweep_weights(covariances, errors, self);
    }

    fn choose_scales(
        &mut self,
        covariances: &[f32],
        (probes, first): (usize, f32),
        own: &mut Grid,
    ) {
        let (inputs, neurons) = (self.genes.rows() - 1, self.genes.columns());
        gather(own, (inputs, neurons), |input| self.levels.from(input, 0));
        let mut sums = Sums { group: self, squares: [0.0; _], crosses: [0.0; _] };
        sweep_weights(covariances, own, &mut sums);
        let Sums { squares, crosses, .. } = sums;
        let scales = self.levels.from_mut(inputs, 0);
        vectorized!(simd => for at in steps(simd, neurons) {
            let (scale, square, cross) = (load(simd, scales, at), load(simd, &squares, at), load(simd, &crosses, at));
            let [step] = line_search(simd, [scale * first], probes, #[inline(always)] |_, step| {
                step * ((scale + scale + step) * square - cross - cross)
            });
            store(simd, scale + step, scales, at);
        });
        scales[..neurons].iter_mut().for_each(|scale| *scale = shortened(*scale));
    }
}

/// Each gene keeps the fittest of its level and the two beside it.
impl Contest for Neurons<'_> {
    fn prefetch(&self, _: usize) {}

    #[inline(always)]
    fn choose<S: Simd, const V: usize>(
        &mut self,
        simd: S,
        input: usize,
        mut dots: [S::f32s; V],
        norm: f32,
    ) -> [S::f32s; V] {
        let scales = load_row::<S, V>(simd, self.levels.from(self.levels.rows() - 1, 0));
        let genes = load_row::<S, V>(simd, self.genes.from(input, 0));
        let (mut levels, zero) =
            (load_row::<S, V>(simd, self.levels.from(input, 0)), splat(simd, 0.0));
        for v in 0..V {
            dots[v] = (levels[v] * scales[v] - genes[v]).mul_add(self.damping, dots[v]) * 2.0;
        }
        let curvature = norm + self.damping;
        let mut found = line_search(
            simd,
            [splat(simd, 1.0); V],
            1,
            #[inline(always)]
            |v, change| change * scales[v] * (change * scales[v]).mul_add(curvature, dots[v]),
        );
        for v in 0..V {
            let change = (levels[v] + found[v]).abs().simd_le(self.top).select(found[v], zero);
            (levels[v], found[v]) = (levels[v] + change, change * scales[v]);
        }
        store_row(simd, levels, self.levels.from_mut(input, 0));
        found
    }
}

/// What prices any scale of each neuron: its levels' product with themselves and with its genes.
struct Sums<'a> {
    group: &'a Neurons<'a>,
    squares: Columns,
    crosses: Columns,
}

impl Contest for Sums<'_> {
    fn prefetch(&self, _: usize) {}

    #[inline(always)]
    fn choose<S: Simd, const V: usize>(
        &mut self,
        simd: S,
        input: usize,
        dots: [S::f32s; V],
        _: f32,
    ) -> [S::f32s; V] {
        let levels = load_row::<S, V>(simd, self.group.levels.from(input, 0));
        let genes = load_row::<S, V>(simd, self.group.genes.from(input, 0));
        for (sums, others) in [(&mut self.squares, levels), (&mut self.crosses, genes)] {
            let mut row = load_row::<S, V>(simd, sums);
            for v in 0..V {
                row[v] = levels[v].mul_add(self.group.damping, dots[v]).mul_add(others[v], row[v]);
            }
            store_row(simd, row, sums);
        }
        [splat(simd, 0.0); V]
    }
}
