//! Storage, kernels and threads.
//!
//! Every matrix is cut into [`tiles`] of 32 columns. A product or a sweep runs [`lines`] of one
//! matrix along a tile of another, and tiles are what [`threads`] share out.

pub mod blas;
pub mod buffer;
pub mod lines;
pub mod pair;
pub mod product;
pub mod simd;
pub mod sweep;
pub mod threads;
pub mod tiles;
