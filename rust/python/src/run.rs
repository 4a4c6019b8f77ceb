//! Runs long work without the GIL, and stops it on a signal.

use std::sync::Mutex;
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::{Duration, Instant};

use evoae_core::compute::threads::{Pool, Stop, catching};
use pyo3::prelude::*;

use crate::convert::exception;

const SIGNAL_POLL: Duration = Duration::from_millis(20);

/// A pool that can be lent again, unless the process has forked since: a child has no workers.
struct Idle {
    process: u32,
    threads: usize,
    pool: Pool,
}

static IDLE: Mutex<Option<Idle>> = Mutex::new(None);

/// Lends a pool. Callers that overlap each get their own, and the last one used is kept.
///
/// The lock is only ever taken with the GIL held, so a fork from Python never inherits it locked.
pub fn with_pool<T>(
    _: Python,
    threads: usize,
    work: impl FnOnce(&Pool) -> PyResult<T>,
) -> PyResult<T> {
    let process = std::process::id();
    let idle = match IDLE.lock().ok().and_then(|mut idle| idle.take()) {
        Some(idle) if idle.process == process && idle.threads == threads => idle,
        other => {
            std::mem::forget(other.filter(|idle| idle.process != process));
            Idle { process, threads, pool: Pool::new(threads).map_err(exception)? }
        }
    };
    let result = work(&idle.pool);
    if let Ok(mut place) = IDLE.lock() {
        *place = Some(idle);
    }
    result
}

/// Runs `work` on a pool while this thread runs Python's signal handlers.
///
/// If a handler raises, or `seconds` pass, the work is stopped and the call fails.
pub fn interruptible<T: Send>(
    py: Python,
    threads: usize,
    seconds: Option<f64>,
    work: impl FnOnce(&Stop) -> evoae_core::Result<T> + Send,
) -> PyResult<T> {
    let (stop, clock) = (&Stop::default(), Instant::now());
    with_pool(py, threads, |pool| {
        py.detach(|| {
            let ((sender, receiver), mut signal) = (channel(), Ok(()));
            let result = pool.run_beside(
                move || drop(sender.send(catching(|| work(stop)))),
                || loop {
                    match receiver.recv_timeout(SIGNAL_POLL) {
                        Err(RecvTimeoutError::Timeout) => {}
                        ended => break ended,
                    }
                    if signal.is_ok() {
                        signal = Python::attach(|py| py.check_signals());
                    }
                    if signal.is_err()
                        || seconds.is_some_and(|limit| clock.elapsed().as_secs_f64() > limit)
                    {
                        stop.raise();
                    }
                },
            );
            signal?;
            result.expect("work that panics does not return").map_err(exception)
        })
    })
}
