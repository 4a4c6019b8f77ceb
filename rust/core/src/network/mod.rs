//! Fully connected networks: their shape, the layout of their genes, and the forward pass.

pub mod activation;
pub mod infer;
pub mod init;
pub mod loss;
pub mod pass;
pub mod rows;
pub mod score;

use std::ops::Range;

use activation::Activation;

use crate::compute::tiles::{LANES, View, lanes_in};
use crate::{Result, require};

/// The most genes in a network. Random streams are indexed by 32 bits.
pub const MAX_GENES: usize = 1 << 31;

/// One layer, and the place of its genes in a genome.
///
/// The genes are a matrix with a row per input and a last row of biases, stored in panels of 32
/// outputs. The last panel is narrower if it has to be, so a genome has no padding.
#[derive(Clone, Debug)]
pub struct Layer {
    /// The number of inputs.
    pub inputs: usize,
    /// The number of neurons.
    pub outputs: usize,
    /// The neurons' activation.
    pub activation: Activation,
    start: usize,
}

impl Layer {
    /// Where this layer's genes are in a genome.
    pub fn genes(&self) -> Range<usize> {
        self.start..self.start + (self.inputs + 1) * self.outputs
    }

    /// The number of genes in a whole panel.
    pub fn panel_size(&self) -> usize {
        (self.inputs + 1) * LANES
    }

    /// Where a panel's genes are in a genome. The range is empty past the last panel.
    pub fn panel(&self, index: usize) -> Range<usize> {
        let edge = |index: usize| (self.start + index * self.panel_size()).min(self.genes().end);
        edge(index)..edge(index + 1)
    }

    /// The weights, as a matrix of inputs by outputs.
    pub fn weights<'a>(&self, genome: &'a [f32]) -> View<'a> {
        View::new(&genome[self.genes()], self.inputs, self.outputs, self.inputs + 1)
    }

    /// Where a weight is in a genome. The input after the last is the bias.
    pub fn gene(&self, input: usize, output: usize) -> usize {
        let panel = output / LANES;
        self.start
            + panel * self.panel_size()
            + input * lanes_in(self.outputs, panel)
            + output % LANES
    }
}

/// The layers of a network.
#[derive(Clone, Debug)]
pub struct Network {
    /// The layers, from the input up. There is at least one.
    pub layers: Vec<Layer>,
}

impl Network {
    /// A network with these widths, the input's first, and an activation per layer.
    pub fn new(widths: &[usize], activations: &[Activation]) -> Result<Self> {
        require!(
            !activations.is_empty() && widths.len() == activations.len() + 1,
            "a network needs at least one layer, and one activation for each"
        );
        require!(widths.iter().all(|&width| width > 0), "every layer needs a width of at least 1");
        let (mut layers, mut start) = (Vec::new(), 0usize);
        for (pair, &activation) in widths.windows(2).zip(activations) {
            layers.push(Layer { inputs: pair[0], outputs: pair[1], activation, start });
            start = start.saturating_add(pair[0].saturating_add(1).saturating_mul(pair[1]));
            require!(start <= MAX_GENES, "a network can have at most {MAX_GENES} genes");
        }
        Ok(Self { layers })
    }

    /// The output layer.
    pub fn top(&self) -> &Layer {
        &self.layers[self.layers.len() - 1]
    }

    /// The number of inputs.
    pub fn inputs(&self) -> usize {
        self.layers[0].inputs
    }

    /// The number of weights and biases.
    pub fn genes(&self) -> usize {
        self.top().genes().end
    }

    /// The values that a pass holds of one row, at the input and at each layer.
    pub fn signals(&self) -> usize {
        let widths =
            [self.inputs()].into_iter().chain(self.layers.iter().map(|layer| layer.outputs));
        widths.map(|width| width.next_multiple_of(LANES)).sum()
    }

    /// Every panel as (layer, panel), in the order of the genome.
    pub fn panels(&self) -> impl Iterator<Item = (usize, usize)> + Send {
        let layers = self.layers.iter().enumerate();
        layers.flat_map(|(index, layer)| {
            (0..layer.outputs.div_ceil(LANES)).map(move |panel| (index, panel))
        })
    }

    /// A genome's values in each of [`Network::panels`]. An empty slice gives empty ones.
    pub fn split<'a>(
        &'a self,
        mut genome: &'a mut [f32],
    ) -> impl Iterator<Item = &'a mut [f32]> + Send {
        self.panels().map(move |(index, panel)| {
            genome.split_off_mut(..self.layers[index].panel(panel).len()).unwrap_or_default()
        })
    }

    /// Each run of genes that is whole both in a genome and in plain order, as its two ranges.
    fn runs(&self) -> impl Iterator<Item = (Range<usize>, Range<usize>)> {
        self.panels().flat_map(|(index, panel)| {
            let layer = &self.layers[index];
            let (first, lanes) = (panel * LANES, lanes_in(layer.outputs, panel));
            (0..=layer.inputs).map(move |input| {
                let own = layer.gene(input, first);
                let plain = layer.start + input * layer.outputs + first;
                (own..own + lanes, plain..plain + lanes)
            })
        })
    }

    /// Writes a genome in plain order: for each layer, a row per input and then a row of biases.
    pub fn write_plain(&self, genome: &[f32], out: &mut [f32]) {
        self.runs().for_each(|(own, plain)| out[plain].copy_from_slice(&genome[own]));
    }

    /// The inverse of [`Network::write_plain`].
    pub fn read_plain(&self, values: &[f32], genome: &mut [f32]) {
        self.runs().for_each(|(own, plain)| genome[own].copy_from_slice(&values[plain]));
    }

    /// The share of the genes that are not in the first layer.
    pub fn share_above_first(&self) -> f64 {
        1.0 - self.layers[0].genes().len() as f64 / self.genes() as f64
    }

    /// The floating-point operations of a dense forward pass over `rows` rows.
    pub fn flops(&self, rows: usize) -> f64 {
        2.0 * self.genes() as f64 * rows as f64
    }
}
