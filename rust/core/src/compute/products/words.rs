//! The unit of a factor: a 32-bit word that holds one float, or four bytes.
//!
//! Words are kept as the bits of floats, so both precisions share their storage and their kernels.
//! Left factors have unsigned bytes, and right ones signed. [`dot`] is the only function of the
//! products that differs between instruction sets.

#[cfg(target_arch = "x86_64")]
use std::arch::x86_64::*;

use fearless_simd::prelude::*;
use fearless_simd::{Level, f32x4, u8x16};

use crate::compute::grid::{BAND, Band, Grid};
use crate::compute::simd::{ROUND, splat};

/// The greatest size of a right factor's byte.
pub const SIGNED_TOP: f32 = 127.0;

/// The values in a word.
#[inline(always)]
pub const fn depth(int8: bool) -> usize {
    if int8 { BAND } else { 1 }
}

/// Whether an instruction set multiplies bytes faster than floats.
pub fn has_byte_products(_level: Level) -> bool {
    #[cfg(target_arch = "x86_64")]
    return _level.as_avx2().is_some();
    #[cfg(not(target_arch = "x86_64"))]
    false
}

/// The greatest byte of a left factor. With a larger one, AVX2's instruction would saturate.
#[inline(always)]
pub fn unsigned_top<S: Simd>(simd: S) -> f32 {
    if S::f32s::LEN == 8 && has_byte_products(simd.level()) { 127.0 } else { 255.0 }
}

/// Adds the dot product of each pair of words to a sum, which starts as zeros.
#[inline(always)]
pub fn dot<S: Simd, const INT8: bool>(
    simd: S,
    sum: S::f32s,
    left: S::f32s,
    right: S::f32s,
) -> S::f32s {
    if !INT8 {
        return left.mul_add(right, sum);
    }
    #[cfg(target_arch = "x86_64")]
    {
        use std::mem::transmute_copy as cast;
        // SAFETY: each level has its instructions, and vectors of the size that they take.
        unsafe {
            if simd.level().as_avx512().is_some() && S::f32s::LEN == 16 {
                return cast(&_mm512_dpbusd_epi32(cast(&sum), cast(&left), cast(&right)));
            }
            if simd.level().as_avx2().is_some() && S::f32s::LEN == 8 {
                let pairs = _mm256_maddubs_epi16(cast(&left), cast(&right));
                let fours = _mm256_madd_epi16(pairs, _mm256_set1_epi16(1));
                return cast(&_mm256_add_epi32(cast(&sum), fours));
            }
        }
    }
    let mut sum: S::i32s = sum.bitcast();
    for byte in 0..BAND as u32 {
        let left = (left.bitcast::<S::i32s>() >> (8 * byte)) & 0xff;
        sum += left * signed_byte(simd, right, byte);
    }
    sum.bitcast()
}

#[inline(always)]
fn signed_byte<S: Simd>(_: S, word: S::f32s, byte: u32) -> S::i32s {
    (word.bitcast::<S::i32s>() << (24 - 8 * byte)) >> 24
}

/// One of the values in a right factor's word.
#[inline(always)]
pub fn value<S: Simd, const INT8: bool>(simd: S, word: S::f32s, place: usize) -> S::f32s {
    if INT8 { signed_byte(simd, word, place as u32).to_float() } else { word }
}

/// A finished sum of [`dot`] on bytes, as floats.
#[inline(always)]
pub fn total<S: Simd>(_: S, sum: S::f32s) -> S::f32s {
    sum.bitcast::<S::i32s>().to_float()
}

/// A word of four ones, whose dot product with another adds up its bytes.
#[inline(always)]
pub fn ones<S: Simd>(simd: S) -> S::f32s {
    splat(simd, f32::from_bits(0x0101_0101))
}

/// Rounds a band times `factor` to bytes, in a word for each column. They must fit.
#[inline(always)]
pub fn round<S: Simd>(_: S, band: Band<S>, factor: S::f32s) -> S::f32s {
    let mut word = band[BAND - 1].mul_add(factor, ROUND).to_bits() << 24;
    for row in 0..BAND - 1 {
        word |= (band[row].mul_add(factor, ROUND).to_bits() & 0xff) << (8 * row as u32);
    }
    S::f32s::from_bits(word)
}

/// What values of at most this size are multiplied by to come to at most `top`.
#[inline(always)]
pub fn factor_for<S: Simd>(simd: S, size: S::f32s, top: f32) -> S::f32s {
    splat(simd, top) / size.max(1e-30)
}

/// Copies the values `first .. first + count` along the depth of `from` to the columns of `to`, and
/// its columns to the depth of `to` from `depth` on. `first` and `depth` are whole bands.
#[inline(always)]
pub fn transpose<S: Simd, const INT8: bool>(
    simd: S,
    from: &Grid,
    (first, count): (usize, usize),
    to: &mut Grid,
    depth: usize,
) {
    let swap = u8x16::from_slice(simd, &[0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15]);
    let (from_stride, to_stride, columns) = (from.stride(), to.stride(), from.columns());
    let per_word = self::depth(INT8);
    let (from, to) = (from.from(first / per_word, 0), to.from_mut(depth / per_word, 0));
    for column in (0..columns).step_by(BAND) {
        for row in (0..count).step_by(BAND) {
            let (source, target) =
                (row / per_word * from_stride + column, column / per_word * to_stride + row);
            let mut square = [f32x4::from_slice(simd, &from[source..][..BAND]); BAND];
            if INT8 {
                square[0].swizzle_dyn_within_blocks(swap).store_slice(&mut to[target..][..BAND]);
                continue;
            }
            for i in 1..BAND {
                square[i] = f32x4::from_slice(simd, &from[source + i * from_stride..][..BAND]);
            }
            let ((a, b), (c, d)) =
                (square[0].interleave(square[2]), square[1].interleave(square[3]));
            let ((a, c), (b, d)) = (a.interleave(c), b.interleave(d));
            for (i, line) in [a, c, b, d].into_iter().enumerate() {
                line.store_slice(&mut to[target + i * to_stride..][..BAND]);
            }
        }
    }
}
