//! Run-time choice of instruction set, and the vector functions that kernels share.

use std::sync::LazyLock;

use fearless_simd::{Level, prelude::*};

/// Adding 1.5 x 2^23 rounds to an integer and leaves that integer in the low bits.
pub const ROUND: f32 = 12_582_912.0;

static LEVEL: LazyLock<Level> = LazyLock::new(|| {
    let best = Level::new();
    #[cfg(target_arch = "x86_64")]
    match std::env::var("EVOAE_SIMD").as_deref() {
        Ok("avx2") => return best.as_avx2().map_or(best, Level::Avx2),
        Ok("baseline") => return Level::baseline(),
        _ => {}
    }
    best
});

/// The widest instruction set of this processor, or a narrower one named by `EVOAE_SIMD`.
pub fn level() -> Level {
    *LEVEL
}

/// Compiles an expression for each instruction set and runs the one that [`level`] names.
///
/// Every function and closure that the expression calls with vectors must be `#[inline(always)]`.
#[macro_export]
macro_rules! vectorized {
    ($simd:pat => $body:expr) => {
        fearless_simd::dispatch!($crate::compute::simd::level(), $simd => $body)
    };
}

/// The number of values in a vector.
#[inline(always)]
pub fn width<S: Simd>(_: S) -> usize {
    S::f32s::LEN
}

/// The offsets of the vectors that make up `length` values.
#[inline(always)]
pub fn steps<S: Simd>(_: S, length: usize) -> impl Iterator<Item = usize> {
    (0..length.div_ceil(S::f32s::LEN)).map(|index| index * S::f32s::LEN)
}

/// A vector of one value.
#[inline(always)]
pub fn splat<S: Simd>(simd: S, value: f32) -> S::f32s {
    S::f32s::splat(simd, value)
}

/// The mask of a vector's first `count` lanes.
#[inline(always)]
pub fn first_lanes<S: Simd>(simd: S, count: usize) -> S::mask32s {
    S::i32s::from_fn(simd, |lane| lane as i32).simd_lt(count as i32)
}

/// The vector that starts at `values[at]`. Lanes past the end are zero.
#[inline(always)]
pub fn load<S: Simd>(simd: S, values: &[f32], at: usize) -> S::f32s {
    match values.get(at..at + S::f32s::LEN) {
        Some(whole) => S::f32s::from_slice(simd, whole),
        None => S::f32s::from_slice(simd, &padded(&values[at..])[..S::f32s::LEN]),
    }
}

#[cold]
fn padded(tail: &[f32]) -> [f32; 16] {
    let mut lanes = [0.0; 16];
    lanes[..tail.len()].copy_from_slice(tail);
    lanes
}

/// Writes a vector from `values[at]` on. Lanes past the end are dropped.
#[inline(always)]
pub fn store<S: Simd>(_: S, vector: S::f32s, values: &mut [f32], at: usize) {
    match values.get_mut(at..at + S::f32s::LEN) {
        Some(whole) => vector.store_slice(whole),
        None => {
            let (lanes, tail) = (vector.to_array(), &mut values[at..]);
            tail.copy_from_slice(&lanes.as_ref()[..tail.len()]);
        }
    }
}

/// Like [`store`], but straight to memory where the processor can, so that the old values are
/// never fetched.
///
/// # Safety
///
/// This thread must call [`end_streaming`] before anything else touches the values written.
#[inline(always)]
pub unsafe fn stream<S: Simd>(simd: S, vector: S::f32s, values: &mut [f32], at: usize) {
    #[cfg(target_arch = "x86_64")]
    if let Some(whole) = values.get_mut(at..at + S::f32s::LEN)
        && whole.as_ptr().addr().is_multiple_of(16)
    {
        let lanes = vector.to_array();
        for (to, &from) in whole.chunks_exact_mut(4).zip(lanes.as_ref().as_chunks::<4>().0) {
            // SAFETY: `to` is four aligned values, and SSE is part of x86-64.
            unsafe { std::arch::x86_64::_mm_stream_ps(to.as_mut_ptr(), bytemuck::cast(from)) };
        }
        return;
    }
    store(simd, vector, values, at);
}

/// Waits for this thread's [`stream`] writes.
pub fn end_streaming() {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: SSE is part of x86-64.
    unsafe {
        std::arch::x86_64::_mm_sfence();
    }
}

/// Asks for the cache line at an address, which need not be valid.
#[inline(always)]
pub fn prefetch<T>(_address: *const T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch reads nothing and cannot fault, and SSE is part of x86-64.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T1 }>(_address.cast());
    }
}

/// Asks for the 64 values from an address on, which is a row of the widest panel.
#[inline(always)]
pub fn prefetch_row(address: *const f32) {
    (0..4).for_each(|line| prefetch(address.wrapping_add(16 * line)));
}

/// e^x to about one part in five million, with x held within +-60 so that nothing underflows.
#[inline(always)]
pub fn exp<S: Simd>(simd: S, x: S::f32s) -> S::f32s {
    let x = x.max(-60.0).min(60.0);
    let shifted = x.mul_add(std::f32::consts::LOG2_E, ROUND);
    let rest = (shifted - ROUND).mul_add(-std::f32::consts::LN_2, x);
    let mut series = splat(simd, 1.0 / 720.0);
    for term in [1.0 / 120.0, 1.0 / 24.0, 1.0 / 6.0, 0.5, 1.0, 1.0] {
        series = series.mul_add(rest, term);
    }
    S::f32s::from_bits(series.to_bits() + (shifted.to_bits() << 23))
}

/// ln((1 + z) / (1 - z)), by a series that is short because z is at most a third in size.
#[inline(always)]
pub fn log_ratio<S: Simd>(simd: S, z: S::f32s) -> S::f32s {
    let mut series = splat(simd, 2.0 / 11.0);
    for term in [2.0 / 9.0, 2.0 / 7.0, 2.0 / 5.0, 2.0 / 3.0, 2.0] {
        series = series.mul_add(z * z, term);
    }
    series * z
}

/// ln(1 + e^x), without overflow.
#[inline(always)]
pub fn softplus<S: Simd>(simd: S, x: S::f32s) -> S::f32s {
    let y = exp(simd, -x.abs());
    log_ratio(simd, y / (y + 2.0)) + x.max(0.0)
}
