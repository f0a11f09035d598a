//! Model-checks how the pool's users and its wiper share blocks, compiled over loom's locks.

#[path = "../../std-adapter/src/pool/keeper.rs"]
#[allow(dead_code, reason = "the models do not trim")]
mod keeper;
#[path = "../../std-adapter/src/pool/memory.rs"]
mod memory;
#[path = "../../std-adapter/src/pool/options.rs"]
#[allow(dead_code, reason = "the models do not trim")]
mod options;
#[path = "../../std-adapter/src/pool/shelves.rs"]
#[allow(dead_code, reason = "the models only write")]
mod shelves;

/// A service that gives each chore a thread, and so may run it at any time.
mod dealloc {
    use std::sync::Mutex;

    pub use batchwire::dealloc::{Deallocate, ServiceError};
    pub use loom::sync;

    #[derive(Default)]
    pub struct DeviceQueue(Mutex<Vec<loom::thread::JoinHandle<()>>>);

    impl DeviceQueue {
        pub fn wait_for_room(&self) -> Result<(), ServiceError> {
            Ok(())
        }

        pub fn has_room(&self) -> bool {
            true
        }

        pub fn free(&self, _: impl Deallocate) {}

        pub fn run(&self, chore: impl FnOnce() + Send + 'static) -> bool {
            let thread = loom::thread::spawn(chore);
            self.0.lock().unwrap().push(thread);
            true
        }

        pub fn flush(&self) {
            let next = || self.0.lock().unwrap().pop();
            std::iter::from_fn(next).for_each(|thread| thread.join().unwrap());
        }
    }
}

use std::sync::Arc;
use std::time::Duration;

use batchwire::pool::PoolCounters;
use batchwire::{Error, ErrorKind, HeapBlock, Storage, align, clock};
use memory::Heap;
use options::PoolOptions;

type Keeper = keeper::Keeper<Heap>;

const LEN: usize = 1024;

/// Checks every schedule of `users` on a pool whose cap is `cap` blocks.
fn model(cap: usize, most_allocated: u64, users: fn(&Arc<Keeper>)) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound.get_or_insert(3);
    builder.check(move || {
        let options = PoolOptions::new().with_max_bytes(cap * LEN).with_background_wipe_bytes(LEN);
        let host = Arc::<dealloc::DeviceQueue>::default();
        let pool =
            Arc::new(Keeper::new(Heap, options, Box::new(|| Duration::ZERO), Some(host.clone())));
        users(&pool);
        host.flush();
        let counters = pool.counters();
        assert!(counters.allocated <= most_allocated, "{counters:?}");
        assert_eq!(counters.kept_blocks, cap.min(counters.allocated as usize));
        assert_eq!(pool.clear(), counters.kept_bytes);
    });
}

fn use_a_block(pool: &Arc<Keeper>) {
    let mut block = pool.lend(LEN, align::Alignment::DEFAULT).unwrap();
    assert_eq!(std::mem::replace(&mut block.exposed_mut()[0], 1), 0);
    pool.give_back(block);
}

#[test]
fn a_loop_allocates_one_spare_block_at_most() {
    model(10, 2, |pool| (0..3).for_each(|_| use_a_block(pool)));
}

#[test]
fn with_no_room_for_a_spare_a_loop_waits_for_the_wiper_and_is_woken() {
    model(1, 1, |pool| (0..3).for_each(|_| use_a_block(pool)));
}

#[test]
fn two_users_keep_within_the_cap_and_see_only_zeros() {
    model(1, 2, |pool| {
        let same = Arc::clone(pool);
        let other = loom::thread::spawn(move || use_a_block(&same));
        use_a_block(pool);
        other.join().unwrap();
    });
}
