//! Aligned storage for genomes and other long vectors.

use std::ops::{Deref, DerefMut};

/// The values in a cache line.
const LINE: usize = 16;
/// The values in a huge page of 2 MiB.
const HUGE_PAGE: usize = 1 << 19;

/// What a thread unwinds with if memory is refused. Left to itself, Rust would end the process.
pub struct OutOfMemory;

/// Gives up the work in hand. [`super::threads::catching`] turns that into an error.
pub fn out_of_memory<T>(_refusal: impl Sized) -> T {
    std::panic::resume_unwind(Box::new(OutOfMemory))
}

/// A vector of zeros.
pub fn zeros<T: bytemuck::Zeroable>(length: usize) -> Vec<T> {
    bytemuck::try_zeroed_vec(length).unwrap_or_else(out_of_memory)
}

/// The first `length` items of a vector that only ever grows.
pub fn grow<T: Default>(storage: &mut Vec<T>, length: usize) -> &mut [T] {
    if storage.len() < length {
        storage.try_reserve_exact(length - storage.len()).unwrap_or_else(out_of_memory);
        storage.resize_with(length, T::default);
    }
    &mut storage[..length]
}

/// A vector of f32 that starts on a cache line, or on a huge page if it fills one.
#[derive(Debug, Default)]
pub struct Buffer {
    storage: Vec<f32>,
    start: usize,
    length: usize,
}

impl Buffer {
    /// `length` zeros.
    pub fn zeros(length: usize) -> Self {
        let alignment = if length >= HUGE_PAGE { HUGE_PAGE } else { LINE };
        // Zeroed pages that are never touched, as the slack for alignment is not, take no memory.
        let storage = zeros::<f32>(length + alignment);
        let start = storage.as_ptr().addr().wrapping_neg() / size_of::<f32>() % alignment;
        #[cfg(target_os = "linux")]
        if length >= HUGE_PAGE {
            let pages = &storage[start..start + length / HUGE_PAGE * HUGE_PAGE];
            // SAFETY: the range lies within `storage`, and this advice changes no contents.
            unsafe {
                libc::madvise(
                    pages.as_ptr().cast_mut().cast(),
                    size_of_val(pages),
                    libc::MADV_HUGEPAGE,
                )
            };
        }
        Self { storage, start, length }
    }

    /// Sets the length. The values are whatever was left there, or zeros if it had to grow.
    pub fn resize(&mut self, length: usize) {
        if self.start + length > self.storage.len() {
            *self = Self::zeros(length);
        }
        self.length = length;
    }
}

impl From<&[f32]> for Buffer {
    fn from(values: &[f32]) -> Self {
        let mut buffer = Self::zeros(values.len());
        buffer.copy_from_slice(values);
        buffer
    }
}

impl Clone for Buffer {
    fn clone(&self) -> Self {
        Self::from(&self[..])
    }
}

impl Deref for Buffer {
    type Target = [f32];

    #[inline(always)]
    fn deref(&self) -> &[f32] {
        &self.storage[self.start..][..self.length]
    }
}

impl DerefMut for Buffer {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut [f32] {
        &mut self.storage[self.start..][..self.length]
    }
}
