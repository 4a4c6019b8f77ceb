//! A run's state, by name and in a layout that owes nothing to the kernels.

use std::collections::BTreeMap;

use crate::compute::buffer::{Buffer, zeros};
use crate::network::Network;
use crate::{Result, require};

/// A piece of live state.
pub enum Part<'a> {
    /// Vectors with a value per gene.
    Genomes(&'a mut [Buffer]),
    /// A row-major matrix with this many columns.
    Matrix(&'a mut [f32], usize),
    /// Losses and other single numbers.
    Numbers(&'a mut [f64]),
}

/// A piece of state as it is stored. `F` holds floats, and `D` doubles.
#[derive(Debug, PartialEq)]
pub enum Tensor<F = Vec<f32>, D = Vec<f64>> {
    /// A row-major matrix with this many columns. Genomes are a row each, in plain order.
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

    /// A copy for storing.
    pub fn save(&self, network: &Network) -> Tensor {
        match self {
            Self::Genomes(genomes) => {
                let mut values = zeros(genomes.len() * network.genes());
                for (genome, row) in genomes.iter().zip(values.chunks_mut(network.genes())) {
                    network.write_plain(genome, row);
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
                    network.read_plain(row, genome);
                }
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
