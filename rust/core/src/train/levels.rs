//! Weights that take a few evenly spaced values about zero: a level per gene and a scale per neuron.
//!
//! A group's levels are a grid with a row per input, and a last row of scales.

use crate::compute::grid::{Grid, with_scratch};
use crate::compute::products::Columns;
use crate::compute::simd::ROUND;
use crate::compute::threads::{TOUCH, parallel_for};
use crate::network::Network;
use crate::network::weights::Grouped;
use crate::{Result, require, vectorized};

/// A network's levels.
pub struct Levels {
    /// The highest level. With an even number of them, each is a whole number and a half.
    pub top: f32,
    /// One genome.
    pub genes: Grouped,
}

/// A scale to 16 bits, which a device stores in half the space, and whose every multiple is exact.
pub fn shortened(scale: f32) -> f32 {
    f32::from_bits((scale.max(1e-20).to_bits() + 0x8000) & 0xffff_0000)
}

#[inline(always)]
fn nearest(gene: f32, scale: f32, top: f32) -> f32 {
    (((gene / scale + top).clamp(0.0, 2.0 * top) + ROUND) - ROUND) - top
}

impl Levels {
    /// The nearest of `count` levels to each gene, under the best of some scales for its neuron.
    pub fn near(network: &Network, genes: &Grouped, count: u8) -> Result<Self> {
        require!(count >= 2, "there must be at least two levels");
        let top = f32::from(count - 1) / 2.0;
        // About the spacing that suits normally distributed weights, in their deviations.
        let usual = (2.6 + 0.96 * f32::from(count).ln()) / f32::from(count);
        let mut levels = Self { top, genes: Grouped::zeros(network, 1) };
        let tasks = levels.genes.groups.iter_mut().zip(&genes.groups);
        parallel_for(network.genes() * 16 * TOUCH, tasks, |(levels, genes)| {
            let (levels, genes, inputs) = (&mut levels[0], &genes[0], genes[0].rows() - 1);
            for neuron in 0..genes.columns() {
                let own: Vec<f32> = (0..inputs).map(|input| genes.row(input)[neuron]).collect();
                let size = (own.iter().map(|gene| gene * gene).sum::<f32>() / inputs as f32).sqrt();
                let widest = own.iter().fold(0f32, |most, gene| most.max(gene.abs())) / top;
                let scales = (-2..7).map(|step| usual * size * (step as f32 / 4.0).exp2());
                let tried = scales.chain([widest]).map(shortened).map(|scale| {
                    let miss = |&gene: &f32| (nearest(gene, scale, top) * scale - gene).powi(2);
                    (own.iter().map(miss).sum::<f32>(), scale)
                });
                let scale = tried.min_by(|a, b| a.0.total_cmp(&b.0)).map_or(1.0, |best| best.1);
                for (input, &gene) in own.iter().enumerate() {
                    levels.row_mut(input)[neuron] = nearest(gene, scale, top);
                }
                levels.row_mut(inputs)[neuron] = scale;
            }
        });
        Ok(levels)
    }

    /// Writes the genome that the levels express, of the `member` of some real `genes`.
    pub fn write_model<'a>(
        &self,
        network: &Network,
        (genes, member): (&Grouped, usize),
        means: impl Fn(usize) -> &'a [f32],
        genome: &mut [f32],
    ) {
        let groups = network.groups().zip(&self.genes.groups).zip(&genes.groups);
        with_scratch(|[out]| {
            for ((group, levels), genes) in groups {
                express(&levels[0], &genes[member], means(group.layer), out);
                for input in 0..out.rows() {
                    let first = network.layers[group.layer].gene(input, group.neurons.start);
                    genome[first..][..out.columns()].copy_from_slice(out.row(input));
                }
            }
        });
    }
}

/// Writes a group's weights and biases. A bias makes up for what rounding does at the inputs' `means`.
pub fn express(levels: &Grid, genes: &Grid, means: &[f32], out: &mut Grid) {
    let (inputs, mut shifts): (_, Columns) = (genes.rows() - 1, [0.0; _]);
    vectorized!(_ => out.fill(inputs + 1, genes.columns(), #[inline(always)] |input, out| {
        let (mean, own) = (means.get(input).unwrap_or(&0.0), out.iter_mut().zip(&mut shifts).zip(genes.row(input)));
        if input == inputs {
            return own.for_each(|((out, shift), bias)| *out = bias + *shift);
        }
        for (((out, shift), gene), (level, scale)) in own.zip(levels.row(input).iter().zip(levels.row(inputs))) {
            *out = level * scale;
            *shift += mean * (gene - *out);
        }
    }));
}

/// Rounds a group's genes to their nearest levels, draws them a share of the way there, and fits
/// the scales by least squares. Genes beyond the outer levels' reach are brought back.
pub fn round_and_pull(levels: &mut Grid, genes: &mut Grid, top: f32, pull: f32) {
    let (inputs, neurons) = (genes.rows() - 1, genes.columns());
    let [mut scales, mut products, mut squares]: [Columns; 3] = [[0.0; _]; 3];
    scales[..neurons].copy_from_slice(levels.row(inputs));
    vectorized!(_ => for input in 0..inputs {
        let sums = products.iter_mut().zip(&mut squares).zip(&scales);
        let own = levels.row_mut(input).iter_mut().zip(genes.row_mut(input));
        for ((level, gene), ((product, square), &scale)) in own.zip(sums) {
            let reach = (top + 0.49) * scale;
            *level = nearest(*gene, scale, top);
            *gene = gene.max(-reach).min(reach);
            *gene += pull * (*level * scale - *gene);
            (*product, *square) = (*product + *gene * *level, *square + *level * *level);
        }
    });
    for (scale, (product, square)) in
        levels.row_mut(inputs).iter_mut().zip(products.iter().zip(squares))
    {
        *scale = if square > 0.0 { shortened(product / square) } else { *scale };
    }
}
