//! Random numbers addressed by key, so that no draw depends on threads or on earlier draws.
//!
//! A run derives a key from its seed, a purpose and the generation. That is also why a checkpoint
//! needs no generator state.

use fearless_simd::prelude::*;
use rand::SeedableRng;
use rand_xoshiro::Xoshiro256PlusPlus;

use crate::compute::grid::Grid;
use crate::compute::simd::{steps, store};
use crate::vectorized;

/// The generator for scalar draws.
pub type Rng = Xoshiro256PlusPlus;

/// What a stream of random numbers is for.
#[derive(Clone, Copy)]
#[allow(missing_docs)]
pub enum Purpose {
    Start,
    Epoch,
    Noise,
    Dropconnect,
    Selection,
    Crossover,
    Mutation,
    Replacement,
    Order,
    Probes,
}

/// The address of a stream of random numbers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Key(u64);

impl Key {
    /// The root of one purpose's streams under a seed.
    pub fn new(seed: u64, purpose: Purpose) -> Self {
        Self(0).at(seed).at(purpose as u64)
    }

    /// An independent stream below this one, mixed as in SplitMix64.
    pub fn at(self, index: u64) -> Self {
        let mut x = self.0.wrapping_add(index.wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15));
        x = (x ^ (x >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        x = (x ^ (x >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        Self(x ^ (x >> 31))
    }

    /// A generator at the start of this stream.
    pub fn rng(self) -> Rng {
        Rng::seed_from_u64(self.0)
    }

    /// Fills a grid, padding and all, with draws that are uniform in (-1, 1).
    pub fn fill_uniform(self, grid: &mut Grid) {
        let values = grid.padded_mut();
        vectorized!(simd => for at in steps(simd, values.len()) {
            store(simd, self.uniform(simd, at), values, at);
        });
    }

    /// Draws `first`, `first + 1`, ... of this stream, each uniform in (-1, 1).
    #[inline(always)]
    pub fn uniform<S: Simd>(self, simd: S, first: usize) -> S::f32s {
        let lane = S::u32s::from_fn(simd, |lane| lane as u32);
        let mut x = ((lane + first as u32) ^ self.0 as u32) * 0x9e37_79b1;
        x = ((x ^ (x >> 15)) + (self.0 >> 32) as u32) * 0x85eb_ca6b;
        x = (x ^ (x >> 13)) * 0xc2b2_ae35;
        // 23 bits as the mantissa of a number in [2, 4); the last bit keeps the range symmetric.
        S::f32s::from_bits(((x ^ (x >> 16)) >> 9) | 0x4000_0001) - 3.0
    }
}
