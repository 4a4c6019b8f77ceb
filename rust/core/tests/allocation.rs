//! A generation allocates nothing once a run is under way.

mod common;

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::{AtomicUsize, Ordering};

use evoae_core::compute::threads::Stop;
use evoae_core::network::Network;
use evoae_core::network::activation::Activation::{Linear, Logistic};
use evoae_core::network::rows::{Examples, Matrix};
use evoae_core::train::session::{Session, Splits};

struct Counting;

static ALLOCATIONS: AtomicUsize = AtomicUsize::new(0);

// SAFETY: every call goes to the system's allocator unchanged.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.fetch_add(1, Ordering::Relaxed);
        // SAFETY: as above.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: as above.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

#[test]
fn generations_allocate_nothing() {
    let rows = common::values(100 * 40, 1.0, 0);
    let train = Examples { inputs: Matrix { values: &rows, columns: 40 }, targets: None };
    let cases =
        ["int8", "float32"].map(|precision| common::methods().map(|method| (method, precision)));
    for (method, precision) in cases.into_iter().flatten() {
        let mut settings = common::settings(method);
        settings["precision"] = precision.into();
        let network = Network::new(&[40, 9, 40], &[Linear, Logistic]).unwrap();
        let mut session =
            Session::new(network, serde_json::from_value(settings).unwrap(), train, None, None)
                .unwrap();
        let splits = Splits { train, validation: train };
        session.advance(splits, f64::MAX, 100, &Stop::default()).unwrap();
        session.progress.history.reserve(100);
        let before = ALLOCATIONS.load(Ordering::Relaxed);
        session.advance(splits, f64::MAX, 100, &Stop::default()).unwrap();
        assert_eq!(
            (ALLOCATIONS.load(Ordering::Relaxed) - before, session.progress.now.generation),
            (0, 200)
        );
    }
}
