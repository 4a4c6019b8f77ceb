//! The training methods, behind one trait, and the session that runs any of them.

pub mod backward;
mod batches;
pub mod levels;
pub mod methods;
pub mod micro_batches;
pub mod optimizer;
pub mod precision;
pub mod progress;
pub mod session;
pub mod settings;
pub mod state;
