//! Genes in the two forms that products take: packed for a pass, and by groups of neurons.

use super::{Group, Layer, Network};
use crate::compute::buffer::grow;
use crate::compute::grid::Grid;
use crate::compute::products::{self, Factor, Panel, Precision, gather};
use crate::compute::threads::{TOUCH, parallel_for};

/// A network's weights and biases, as the right factors of its products.
#[derive(Default)]
pub struct Weights {
    layers: Vec<Factor>,
    transposes: Vec<Factor>,
}

/// The place of a group's genes in [`Weights`].
pub struct Slot<'a> {
    /// The neurons.
    pub group: Group,
    panel: &'a mut Panel,
    layer: &'a Layer,
    precision: Precision,
}

impl Slot<'_> {
    /// Takes the group's genes: a row per input, then the biases.
    pub fn take(&mut self, genes: &Grid) {
        self.panel.take(self.precision, genes, self.layer.inputs);
        self.take_biases(genes.row(self.layer.inputs));
    }

    /// Takes them from a genome.
    pub fn take_from(&mut self, genome: &[f32]) {
        let (layer, neurons) = (self.layer, self.group.neurons.clone());
        let row = |input| &genome[layer.gene(input, neurons.start)..];
        self.panel.pack(self.precision, (layer.inputs, neurons.len()), row);
        self.take_biases(&row(layer.inputs)[..neurons.len()]);
    }

    fn take_biases(&mut self, biases: &[f32]) {
        self.panel.offsets.fill(0.0);
        self.panel.offsets[..biases.len()].copy_from_slice(biases);
    }
}

impl Weights {
    /// A slot to be filled for each of [`Network::groups`].
    pub fn slots<'a>(
        &'a mut self,
        network: &'a Network,
        precision: Precision,
    ) -> impl Iterator<Item = Slot<'a>> + Send {
        let factors = grow(&mut self.layers, network.layers.len()).iter_mut().zip(&network.layers);
        let panels =
            factors.flat_map(|(factor, layer)| factor.reshape(layer.inputs, layer.outputs));
        panels.zip(network.groups()).map(move |(panel, group)| {
            let layer = &network.layers[group.layer];
            Slot {
                group,
                panel,
                layer,
                precision: precision.for_sums_of(layer.inputs.max(layer.outputs)),
            }
        })
    }

    /// Takes a genome.
    pub fn pack(&mut self, network: &Network, genome: &[f32], precision: Precision) {
        parallel_for(network.genes() * TOUCH, self.slots(network, precision), |mut slot| {
            slot.take_from(genome)
        });
    }

    /// A factor for each layer.
    pub fn layers(&self) -> &[Factor] {
        &self.layers
    }

    /// Makes the transposes of the present weights.
    pub fn transpose(&mut self) {
        let above_first = &self.layers[1..];
        products::transpose(above_first, grow(&mut self.transposes, above_first.len()));
    }

    /// The transposed weights of a layer above the first, after [`Weights::transpose`].
    pub fn transposed(&self, layer: usize) -> &Factor {
        &self.transposes[layer - 1]
    }
}

/// Some genomes, cut so that a task can hold all of their genes for one group of neurons.
#[derive(Clone, Default)]
pub struct Grouped {
    /// For each of [`Network::groups`], a grid per genome: a row per input, then the biases.
    pub groups: Vec<Vec<Grid>>,
}

impl Grouped {
    /// `count` genomes of zeros.
    pub fn zeros(network: &Network, count: usize) -> Self {
        let grid =
            |group: Group| Grid::zeros(network.layers[group.layer].inputs + 1, group.neurons.len());
        Self { groups: network.groups().map(|group| vec![grid(group); count]).collect() }
    }

    /// `count` copies of a genome.
    pub fn copies(network: &Network, genome: &[f32], count: usize) -> Self {
        let mut copies = Self::zeros(network, count);
        (0..count).for_each(|member| copies.set(network, member, genome));
        copies
    }

    /// The number of genomes.
    pub fn count(&self) -> usize {
        self.groups.first().map_or(0, Vec::len)
    }

    /// Replaces one genome.
    pub fn set(&mut self, network: &Network, member: usize, genome: &[f32]) {
        for (Group { layer, neurons }, grids) in network.groups().zip(&mut self.groups) {
            let layer = &network.layers[layer];
            let row = |input| &genome[layer.gene(input, neurons.start)..];
            gather(&mut grids[member], (layer.inputs + 1, neurons.len()), row);
        }
    }

    /// Copies one genome out.
    pub fn get(&self, network: &Network, member: usize, genome: &mut [f32]) {
        for (Group { layer, neurons }, grids) in network.groups().zip(&self.groups) {
            for input in 0..grids[member].rows() {
                let first = network.layers[layer].gene(input, neurons.start);
                genome[first..][..neurons.len()].copy_from_slice(grids[member].row(input));
            }
        }
    }
}
