//! MMX (Barrios, Carrascal, Manrique and Ríos 2003) and BLX-alpha (Eshelman and Schaffer 1993).
//!
//! Both make an interval from the parents' least and greatest value of a gene, and place twins in
//! it at the same random distance either side of its centre.

use fearless_simd::prelude::*;
use serde::Deserialize;

use super::Segment;
use crate::compute::simd::{end_streaming, load, prefetch, splat, steps, store, stream};
use crate::random::Key;
use crate::vectorized;

/// The most parents of one mating.
pub const MAX_PARENTS: usize = 256;
/// From this many genes on, a population outgrows the caches and children are written past them.
const UNCACHED: usize = 1 << 19;

/// How the interval is made.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Crossover {
    /// Morphological crossover with the constants a, b, c and d of phi: parents that are close
    /// widen the interval, and parents that are far apart narrow it.
    Mmx([f32; 4]),
    /// The parents' range, widened at each end by alpha times itself. Plain BLX has alpha 0.
    Blx(f32),
}

/// The least and greatest of the parents' values in each lane.
#[inline(always)]
pub fn extremes<S: Simd>(simd: S, parents: &[&[f32]], at: usize) -> (S::f32s, S::f32s) {
    let (mut low, mut high) = (splat(simd, f32::MAX), splat(simd, f32::MIN));
    for parent in parents {
        prefetch(parent.as_ptr().wrapping_add(at + 256));
        let value = load(simd, parent, at);
        (low, high) = (low.min(value), high.max(value));
    }
    (low, high)
}

/// How far each end of the parents' range moves outwards, for genes of one span.
#[derive(Clone, Copy)]
pub enum Margin {
    /// MMX's, where g is half of the range times `per_span`, and phi's two slopes are worked out.
    #[allow(missing_docs)]
    Mmx { span: f32, per_span: f32, a: f32, c: f32, slopes: (f32, f32) },
    /// This times half of the range.
    Blx(f32),
}

impl Margin {
    /// The margin, given half of the range.
    #[inline(always)]
    pub fn at<S: Simd>(self, simd: S, half_range: S::f32s) -> S::f32s {
        match self {
            Self::Blx(factor) => half_range * factor,
            Self::Mmx { span, per_span, a, c, slopes } => {
                let g = (half_range * per_span).min(1.0);
                g.simd_lt(c).select(g.mul_add(slopes.0, splat(simd, a)), (g - c) * slopes.1) * -span
            }
        }
    }
}

impl Crossover {
    /// The rule for genes of this span.
    pub fn margin(self, span: f32) -> Margin {
        match self {
            Self::Blx(alpha) => Margin::Blx(2.0 * alpha),
            Self::Mmx([a, b, c, d]) => {
                let (per_span, slopes) = ((2.0 / span).min(f32::MAX), ((b - a) / c, d / (1.0 - c)));
                Margin::Mmx { span, per_span, a, c, slopes }
            }
        }
    }

    /// Mates whole genomes over one block, and writes that block's genes.
    pub fn mate<'a>(
        self,
        parents: impl Iterator<Item = &'a [f32]>,
        block: &Segment,
        key: Key,
        out: [&mut [f32]; 2],
    ) {
        let (mut slices, mut count, mut streamed) = ([&[][..]; MAX_PARENTS], 0, false);
        for (slice, parent) in slices.iter_mut().zip(parents) {
            (*slice, count) = (&parent[block.genes.clone()], count + 1);
            streamed = parent.len() >= UNCACHED;
        }
        vectorized!(simd => self.kernel(simd, &slices[..count], block, key, streamed, out));
    }

    #[inline(always)]
    fn kernel<S: Simd>(
        self,
        simd: S,
        parents: &[&[f32]],
        block: &Segment,
        key: Key,
        streamed: bool,
        out: [&mut [f32]; 2],
    ) {
        let [first, second] = out;
        let Segment { span, low: least, high: most, .. } = *block;
        let rule = self.margin(span);
        for at in steps(simd, first.len()) {
            // Ends are halved before they are combined, so that no finite parents overflow.
            let (low, high) = extremes(simd, parents, at);
            let margin = rule.at(simd, high * 0.5 - low * 0.5);
            let middle = (low * 0.5 + high * 0.5).max(low).min(high);
            let left = (low - margin).min(middle).max(least).min(most);
            let right = (high + margin).max(middle).max(least).min(most);
            let centre = left * 0.5 + right * 0.5;
            let offset = key.uniform(simd, block.genes.start + at) * (right * 0.5 - left * 0.5);
            let (a, b) =
                ((centre + offset).max(left).min(right), (centre - offset).max(left).min(right));
            if streamed {
                // SAFETY: each place is written once, and `end_streaming` follows the loop.
                unsafe {
                    stream(simd, a, first, at);
                    stream(simd, b, second, at);
                }
            } else {
                store(simd, a, first, at);
                store(simd, b, second, at);
            }
        }
        if streamed {
            end_streaming();
        }
    }
}
