//! Thread pools, and the one way in which work is shared out.
//!
//! Tasks have fixed sizes and write to places of their own, so results do not depend on how many
//! threads take them.

use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use arrayvec::ArrayVec;

use super::buffer::OutOfMemory;
use crate::{Error, Result};

/// Below this many multiply-adds, handing work to another thread costs more than it saves.
pub const WORTH_SHARING: usize = 400_000;
/// What touching one value in memory costs, in multiply-adds.
pub const TOUCH: usize = 16;
/// How long an idle worker stays awake. Waking one takes longer than many phases of a generation.
const LINGER: Duration = Duration::from_millis(2);
/// The most tasks that are shared out at a time. They wait on the stack.
const ROUND: usize = 1024;

thread_local! {
    static IN_TASK: Cell<bool> = const { Cell::new(false) };
    static LINGERING: Cell<bool> = const { Cell::new(false) };
}

/// A rayon pool of our own: the global one would hang in a forked child.
pub struct Pool(rayon::ThreadPool);

impl Pool {
    /// Starts `threads` workers.
    pub fn new(threads: usize) -> Result<Self> {
        let built = rayon::ThreadPoolBuilder::new().num_threads(threads.max(1)).build();
        built
            .map(Self)
            .map_err(|why| Error::Invalid(format!("cannot start {threads} threads: {why}")))
    }

    /// Runs `work` on a worker, where [`parallel_for`] uses the whole pool, and `beside` on this thread.
    pub fn run_beside<T>(&self, work: impl FnOnce() + Send, beside: impl FnOnce() -> T) -> T {
        self.0.in_place_scope(|scope| {
            scope.spawn(|_| {
                let leader = rayon::current_thread_index();
                rayon::spawn_broadcast(move |worker| {
                    if Some(worker.index()) != leader {
                        linger();
                    }
                });
                work();
            });
            beside()
        })
    }
}

/// Runs `work`, and fails if any of its tasks runs out of memory. What it was writing is then spoilt.
pub fn catching<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|cause| match cause.is::<OutOfMemory>() {
        true => Err(Error::OutOfMemory),
        false => resume_unwind(cause),
    })
}

/// Takes whatever work appears, until none has for a while.
fn linger() {
    if LINGERING.replace(true) {
        return;
    }
    let mut busy = Instant::now();
    while busy.elapsed() < LINGER {
        match rayon::yield_now() {
            Some(rayon::Yield::Executed) => busy = Instant::now(),
            _ => std::thread::yield_now(),
        }
    }
    LINGERING.set(false);
}

/// Runs every task, on all of the current pool's threads if `work` multiply-adds repay that.
///
/// Outside a pool, or inside another task, the tasks run in order on the calling thread.
pub fn parallel_for<T: Send>(work: usize, tasks: impl Iterator<Item = T>, run: impl Fn(T) + Sync) {
    let alone = work < WORTH_SHARING || IN_TASK.get() || rayon::current_thread_index().is_none();
    if alone || rayon::current_num_threads() == 1 || tasks.size_hint().1 == Some(1) {
        return tasks.for_each(run);
    }
    in_rounds(tasks, &run);
}

#[inline(never)]
fn in_rounds<T: Send>(mut tasks: impl Iterator<Item = T>, run: &(impl Fn(T) + Sync)) {
    let mut round = ArrayVec::<_, ROUND>::new();
    while let Some(first) = tasks.next() {
        round.clear();
        round.extend([first].into_iter().chain(tasks.by_ref().take(ROUND - 1)).map(Some));
        share(&mut round, run);
    }
}

/// Gives each thread the same stretch of the tasks every time, so that their data stays in its
/// core's caches. A thread that is through takes over the ends of the others' stretches.
fn share<T: Send>(tasks: &mut [Option<T>], run: &(impl Fn(T) + Sync)) {
    let (count, threads) = (tasks.len(), rayon::current_num_threads());
    let (tasks, running) = (Mutex::new(tasks), AtomicUsize::new(0));
    fork(threads, &|| {
        {
            let _turn = Turn::begin(&running);
            let thread = rayon::current_thread_index().unwrap_or(0);
            let [start, end] = [thread, thread + 1].map(|edge| edge * count / threads);
            let mut order = (start..end).chain((0..start).rev()).chain((end..count).rev());
            let next = || {
                let mut tasks = tasks.lock().ok()?;
                order.find_map(|index| tasks[index].take())
            };
            std::iter::from_fn(next).for_each(run);
        }
        // Waiting here, and not in rayon's join, keeps this thread from being put to sleep.
        let since = Instant::now();
        while running.load(Ordering::Acquire) > 0 && since.elapsed() < LINGER {
            std::hint::spin_loop();
        }
    });
}

fn fork(threads: usize, work: &(impl Fn() + Sync)) {
    if threads == 1 {
        return work();
    }
    rayon::join(|| fork(threads / 2, work), || fork(threads - threads / 2, work));
}

/// Marks a thread as taking tasks until it is dropped.
struct Turn<'a>(&'a AtomicUsize);

impl<'a> Turn<'a> {
    fn begin(running: &'a AtomicUsize) -> Self {
        IN_TASK.set(true);
        running.fetch_add(1, Ordering::AcqRel);
        Self(running)
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        IN_TASK.set(false);
        self.0.fetch_sub(1, Ordering::AcqRel);
    }
}

/// A flag by which another thread ends long work early.
#[derive(Default)]
pub struct Stop {
    raised: AtomicBool,
    looks_left: Option<AtomicUsize>,
}

impl Stop {
    /// A flag that goes up by itself after this many looks, to stop work at a chosen point.
    pub fn after(looks: usize) -> Self {
        Self { looks_left: Some(looks.into()), ..Self::default() }
    }

    /// Asks the work to end.
    pub fn raise(&self) {
        self.raised.store(true, Ordering::Relaxed);
    }

    /// Whether the flag is up.
    pub fn raised(&self) -> bool {
        if self.looks_left.as_ref().is_some_and(|left| left.fetch_sub(1, Ordering::Relaxed) == 0) {
            self.raise();
        }
        self.raised.load(Ordering::Relaxed)
    }

    /// Fails with [`Error::Stopped`] if the flag is up.
    pub fn check(&self) -> Result<()> {
        if self.raised() { Err(Error::Stopped) } else { Ok(()) }
    }
}
