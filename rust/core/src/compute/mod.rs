//! Storage, kernels and threads.
//!
//! A [`grid`] is a matrix that functions are mapped over, [`products`] multiplies them, and
//! [`threads`] shares the work out. How a factor is laid out or rounded is known here alone.

pub mod blas;
pub mod buffer;
pub mod grid;
pub mod products;
pub mod simd;
pub mod threads;
