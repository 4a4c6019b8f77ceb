//! Fully connected networks: their shape, the layout of their genes, and the forward pass.

pub mod activation;
pub mod distance;
pub mod infer;
pub mod init;
pub mod loss;
pub mod pass;
pub mod rows;
pub mod scaling;
pub mod score;
pub mod weights;

use std::ops::Range;

use activation::Activation;
use ndarray::ArrayView2;

use crate::compute::products::column_groups;
use crate::{Result, require};

/// The most genes in a network. Random streams are indexed by 32 bits.
pub const MAX_GENES: usize = 1 << 31;
/// About how many multiply-adds a task of rows is given.
const TASK_WORK: usize = 4_000_000;
/// About how many values are added to a row of signals to make whole vectors.
const PADDING: usize = 16;

/// One layer, and the place of its genes in a genome.
///
/// The genes are a matrix with a row per input and a last row of biases.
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

    /// The weights, as a matrix of inputs by outputs, and the biases.
    pub fn parameters<'a>(&self, genome: &'a [f32]) -> (ArrayView2<'a, f32>, &'a [f32]) {
        let (weights, biases) = genome[self.genes()].split_at(self.inputs * self.outputs);
        let weights = ArrayView2::from_shape((self.inputs, self.outputs), weights);
        (weights.expect("a weight for each input and output"), biases)
    }

    /// Where a weight is in a genome. The input after the last is the bias.
    #[inline(always)]
    pub fn gene(&self, input: usize, output: usize) -> usize {
        self.start + input * self.outputs + output
    }
}

/// Some neighbouring neurons of one layer, which one task takes.
#[derive(Clone)]
pub struct Group {
    /// The layer's index.
    pub layer: usize,
    /// The neurons.
    pub neurons: Range<usize>,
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
        self.inputs() + self.layers.iter().map(|layer| layer.outputs + PADDING).sum::<usize>()
    }

    /// Every group of neurons, layer by layer.
    pub fn groups(&self) -> impl Iterator<Item = Group> + Send {
        let layers = self.layers.iter().enumerate();
        layers.flat_map(|(layer, own)| {
            column_groups(own.outputs).map(move |neurons| Group { layer, neurons })
        })
    }

    /// The rows that one task takes through the network.
    ///
    /// A large network gives sixteen threads work at a batch of 256. A small one repays a task only
    /// with more rows.
    pub fn task_rows(&self) -> usize {
        (TASK_WORK / self.genes()).next_power_of_two().clamp(16, 128)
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
