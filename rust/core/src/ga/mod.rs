//! A steady-state real-coded genetic algorithm (Goikoetxea Pardo 2018). It minimises a loss.

pub mod crossover;
pub mod mutation;
pub mod operators;
pub mod population;
pub mod replacement;
pub mod selection;
pub mod steady_state;
pub mod stopping;

use std::ops::Range;

use crate::{Result, require};

/// The genes in one parallel task: a few hundred kilobytes of parents.
const BLOCK: usize = 16_384;

/// Neighbouring genes that share a span and bounds.
#[derive(Clone, Debug)]
pub struct Segment {
    /// Which genes.
    pub genes: Range<usize>,
    /// The width that counts as 1 for MMX, mutation and diversity.
    pub span: f32,
    /// The least value of a gene.
    pub low: f32,
    /// The greatest value of a gene.
    pub high: f32,
}

impl Segment {
    /// Genes with optional bounds.
    pub fn new(genes: Range<usize>, span: f32, bounds: Option<(f32, f32)>) -> Self {
        let (low, high) = bounds.unwrap_or((f32::MIN, f32::MAX));
        Self { genes, span, low, high }
    }
}

/// A whole genome's segments, cut into blocks of a size that suits one task.
#[derive(Clone, Debug)]
pub struct Domain {
    blocks: Vec<Segment>,
}

impl Domain {
    /// Joins segments that follow one another from gene 0.
    pub fn new(segments: impl IntoIterator<Item = Segment>) -> Result<Self> {
        let (mut blocks, mut end) = (Vec::new(), 0);
        for segment in segments {
            let Segment { genes, span, low, high } = segment;
            require!(genes.start == end, "segments must follow one another");
            require!(
                span > 0.0 && span.is_finite(),
                "the span must be positive and finite, not {span}"
            );
            require!(
                low <= high && low.is_finite() && high.is_finite(),
                "bounds must be finite with low <= high, not {low} and {high}"
            );
            end = genes.end;
            blocks.extend(genes.step_by(BLOCK).map(|start| Segment {
                genes: start..end.min(start + BLOCK),
                span,
                low,
                high,
            }));
        }
        Ok(Self { blocks })
    }

    /// The number of genes.
    pub fn genes(&self) -> usize {
        self.blocks.last().map_or(0, |block| block.genes.end)
    }

    /// The blocks, in order.
    pub fn blocks(&self) -> &[Segment] {
        &self.blocks
    }

    /// A genome's values in each block.
    pub fn split<'a>(
        &'a self,
        mut genome: &'a mut [f32],
    ) -> impl Iterator<Item = &'a mut [f32]> + Send {
        self.blocks.iter().map_while(move |block| genome.split_off_mut(..block.genes.len()))
    }

    /// Moves every gene inside its bounds.
    pub fn clamp(&self, genome: &mut [f32]) {
        for (block, genes) in self.blocks.iter().zip(self.split(genome)) {
            genes.iter_mut().for_each(|gene| *gene = gene.clamp(block.low, block.high));
        }
    }
}
