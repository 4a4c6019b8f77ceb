//! The arithmetic of evoae-rs: networks, a real-coded genetic algorithm and the training methods.
//!
//! [`ga`] knows a fitness value and no network, [`network`] knows no training, and [`train`]
//! joins them. [`compute`] holds the kernels and threads that all three share.

pub mod compute;
pub mod ga;
pub mod network;
pub mod random;
pub mod train;

/// Why a call did not finish.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The caller's settings or data cannot be used.
    #[error("{0}")]
    Invalid(String),
    /// The stop flag was raised. The state is that of the last whole generation.
    #[error("stopped")]
    Stopped,
    /// The system refused memory.
    #[error("out of memory")]
    OutOfMemory,
    /// The caller's own loss function failed.
    #[error(transparent)]
    Callback(Box<dyn std::error::Error + Send + Sync>),
}

/// The result of a call that can fail with an [`Error`].
pub type Result<T> = std::result::Result<T, Error>;

/// Returns [`Error::Invalid`] with a formatted message unless the condition holds.
#[macro_export]
macro_rules! require {
    ($condition:expr, $($message:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            return Err($crate::Error::Invalid(format!($($message)+)).into());
        }
    };
}
