//! The scheduler: every task runs once, on as many threads as it should, and faults come back.

use std::collections::HashSet;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Barrier, Mutex};
use std::thread;

use evoae_core::Error;
use evoae_core::compute::buffer::Buffer;
use evoae_core::compute::threads::{Pool, WORTH_SHARING, catching, parallel_for};

fn on_pool<T: Send>(threads: usize, work: impl FnOnce() -> T + Send) -> T {
    let mut result = None;
    Pool::new(threads).unwrap().run_beside(|| result = Some(work()), || ());
    result.unwrap()
}

#[test]
fn every_task_runs_once_at_any_count_of_tasks_and_threads() {
    for threads in [1, 2, 3, 16] {
        on_pool(threads, || {
            for count in (0..40).chain([1023, 1024, 1025, 5000]) {
                let mut runs = vec![0; count];
                parallel_for(WORTH_SHARING, runs.iter_mut(), |runs| *runs += 1);
                assert_eq!(runs, vec![1; count]);
            }
        });
    }
}

/// Each task waits for all the others, so this ends only if all run at once.
#[test]
fn every_thread_takes_part() {
    for threads in [2, 5, 16] {
        let (barrier, seen) = (Barrier::new(threads), Mutex::new(HashSet::new()));
        on_pool(threads, || {
            parallel_for(WORTH_SHARING, 0..threads, |_| {
                barrier.wait();
                seen.lock().unwrap().insert(thread::current().id());
            });
        });
        assert_eq!(seen.into_inner().unwrap().len(), threads);
    }
}

/// The first task waits for the rest, among which are those of its own thread's stretch.
#[test]
fn a_thread_that_is_through_takes_over_from_one_that_is_held_up() {
    let done = AtomicUsize::new(0);
    on_pool(2, || {
        parallel_for(WORTH_SHARING, 0..10, |task| {
            while task == 0 && done.load(Ordering::Acquire) < 9 {
                thread::yield_now();
            }
            done.fetch_add(1, Ordering::AcqRel);
        });
    });
    assert_eq!(done.into_inner(), 10);
}

#[test]
fn small_work_nested_work_and_work_outside_a_pool_stay_on_their_thread_and_in_order() {
    let check = |work| {
        let (own, order) = (thread::current().id(), Mutex::new(Vec::new()));
        parallel_for(work, 0..100, |task| {
            order.lock().unwrap().push((task, thread::current().id()))
        });
        assert_eq!(
            order.into_inner().unwrap(),
            (0..100).map(|task| (task, own)).collect::<Vec<_>>()
        );
    };
    check(WORTH_SHARING);
    on_pool(4, || check(WORTH_SHARING - 1));
    on_pool(4, || parallel_for(WORTH_SHARING, 0..8, |_| check(WORTH_SHARING)));
}

#[test]
fn a_task_that_is_refused_memory_fails_the_work_and_leaves_the_pool_usable() {
    on_pool(3, || {
        let refused = catching(|| {
            parallel_for(WORTH_SHARING, 0..9, |task| {
                drop(Buffer::zeros(usize::from(task == 7) << 58))
            });
            Ok(())
        });
        assert!(matches!(refused, Err(Error::OutOfMemory)));
        let barrier = Barrier::new(3);
        parallel_for(WORTH_SHARING, 0..3, |_| _ = barrier.wait());
    });
}
