//! A run's state, by name and in a layout that owes nothing to the kernels.

use std::collections::BTreeMap;

use crate::compute::buffer::{Buffer, zeros};
use crate::network::Network;
use crate::network::weights::Grouped;
use crate::{Result, require};

/// A piece of live state.
pub enum Part<'a> {
    /// Vectors with a value per gene.
    Genomes(&'a mut [Buffer]),
    /// The same, cut into groups of neurons.
    Grouped(&'a mut Grouped),
    /// A row-major matrix with this many columns.
    Matrix(&'a mut [f32], usize),
    /// Losses and other single numbers.
    Numbers(&'a mut [f64]),
}

/// A piece of state as it is stored. `F` holds floats, and `D` doubles.
#[derive(Debug, PartialEq)]
pub enum Tensor<F = Vec<f32>, D = Vec<f64>> {
    /// A row-major matrix with this many columns. Genomes are a row each.
    Matrix(F, usize),
    /// A vector.
    Numbers(D),
}

/// Stored state that is lent for reading.
pub type Saved<'a> = BTreeMap<&'a str, Tensor<&'a [f32], &'a [f64]>>;

impl Part<'_> {
    /// Vectors of genes of which there is one.
    pub fn genome(genome: &mut Buffer) -> Part<'_> {
        Part::Genomes(std::slice::from_mut(genome))
    }

    /// A single number.
    pub fn number(number: &mut f64) -> Part<'_> {
        Part::Numbers(std::slice::from_mut(number))
    }

    /// A copy for storing.
    pub fn save(&self, network: &Network) -> Tensor {
        match self {
            Self::Genomes(genomes) => {
                let mut values = zeros(genomes.len() * network.genes());
                for (genome, row) in genomes.iter().zip(values.chunks_mut(network.genes())) {
                    row.copy_from_slice(genome);
                }
                Tensor::Matrix(values, network.genes())
            }
            Self::Grouped(genomes) => {
                let mut values = zeros(genomes.count() * network.genes());
                for (member, row) in values.chunks_mut(network.genes()).enumerate() {
                    genomes.get(network, member, row);
                }
                Tensor::Matrix(values, network.genes())
            }
            Self::Matrix(values, columns) => Tensor::Matrix(values.to_vec(), *columns),
            Self::Numbers(values) => Tensor::Numbers(values.to_vec()),
        }
    }

    /// Takes back what [`Part::save`] gave under this name.
    pub fn restore(self, name: &str, saved: &Saved, network: &Network) -> Result<()> {
        let genes = network.genes();
        match (self, saved.get(name)) {
            (Self::Genomes(genomes), Some(&Tensor::Matrix(values, columns)))
                if columns == genes && values.len() == genomes.len() * genes =>
            {
                for (genome, row) in genomes.iter_mut().zip(values.chunks(genes)) {
                    genome.copy_from_slice(row);
                }
            }
            (Self::Grouped(genomes), Some(&Tensor::Matrix(values, columns)))
                if columns == genes && values.len() == genomes.count() * genes =>
            {
                values
                    .chunks(genes)
                    .enumerate()
                    .for_each(|(member, row)| genomes.set(network, member, row));
            }
            (Self::Matrix(own, wanted), Some(&Tensor::Matrix(values, columns)))
                if columns == wanted && values.len() == own.len() =>
            {
                own.copy_from_slice(values);
            }
            (Self::Numbers(own), Some(Tensor::Numbers(values))) if values.len() == own.len() => {
                own.copy_from_slice(values);
            }
            _ => {
                require!(false, "the saved {name} is missing, or does not fit the run's settings");
            }
        }
        Ok(())
    }
}
