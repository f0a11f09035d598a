//! Eight threads drop a million items over four simulated devices.

use std::cell::Cell;
use std::sync::atomic::{AtomicU8, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

use batchwire::dealloc::{Deallocate, Service, ServiceOptions, Tracked};
use batchwire::{BoxError, Device};
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};

const THREADS: usize = 8;
/// ThreadSanitizer is slow, and reports a race without having to lose it.
const ITEMS: usize = if option_env!("TSAN_OPTIONS").is_some() { 40_000 } else { 1_000_000 };

static TIMES_FREED: [AtomicU8; ITEMS] = [const { AtomicU8::new(0) }; ITEMS];

thread_local! {
    static BOUND_TO: Cell<Option<Device>> = const { Cell::new(None) };
}

struct Buffer {
    index: usize,
    device: Device,
    /// Plain memory, written after tracking, so that ThreadSanitizer checks the hand-over.
    contents: usize,
    /// How many more looks its fence needs.
    busy: Option<Arc<AtomicU8>>,
}

impl Deallocate for Buffer {
    fn device(&self) -> Device {
        self.device
    }

    fn size_in_bytes(&self) -> usize {
        self.index
    }

    fn deallocate(self) -> Result<(), BoxError> {
        assert_eq!(BOUND_TO.get(), Some(self.device), "on the wrong thread");
        assert_eq!(self.contents, !self.index);
        assert!(self.busy.is_none_or(|busy| busy.load(Relaxed) == 0), "before its fence");
        TIMES_FREED[self.index].fetch_add(1, Relaxed);
        Ok(())
    }
}

#[test]
fn each_of_a_million_items_is_freed_once_on_its_own_devices_thread() {
    let bind = |device| {
        BOUND_TO.set(Some(device));
        Ok(())
    };
    let options = ServiceOptions::new().with_devices((0..4).map(Device::Accelerator));
    let service =
        Service::start(options.with_max_pending_items(1000).with_start_hook(bind)).unwrap();
    // Some items get a second handle, which whichever thread comes next drops.
    let passed_on = Mutex::new(None);

    let produce = |thread: usize| {
        let mut rng = SmallRng::seed_from_u64(thread as u64);
        for index in (thread..ITEMS).step_by(THREADS) {
            let device = Device::Accelerator(rng.random_range(0..4));
            let busy = rng.random_ratio(1, 50).then(|| Arc::new(AtomicU8::new(2)));
            let buffer = Buffer { index, device, contents: 0, busy: busy.clone() };
            let mut buffer = service.track(buffer).unwrap();
            buffer.contents = !index;
            if let Some(busy) = busy {
                Tracked::add_fence(&buffer, move || busy.fetch_sub(1, Relaxed) == 1);
            }
            if rng.random_ratio(1, 10) {
                let buffer = Arc::new(buffer);
                let earlier = passed_on.lock().unwrap().replace(Arc::clone(&buffer));
                drop(earlier);
            }
            if rng.random_ratio(50, ITEMS as u32) {
                service.flush(Duration::from_secs(600)).unwrap();
                assert!(service.live_items().is_sorted_by(|a, b| a.id < b.id));
            }
        }
    };
    thread::scope(|scope| (0..THREADS).for_each(|thread| _ = scope.spawn(move || produce(thread))));
    drop(passed_on);
    service.shutdown(Duration::from_secs(600)).unwrap();

    assert_eq!(TIMES_FREED.iter().position(|times| times.load(Relaxed) != 1), None);
    let counters: Vec<_> = service.devices().map(|d| service.counters(d).unwrap()).collect();
    assert_eq!(counters.iter().map(|c| c.freed.items).sum::<u64>(), ITEMS as u64);
    assert_eq!(counters.iter().map(|c| c.freed.bytes).sum::<u64>(), (0..ITEMS as u64).sum::<u64>());
    assert!(counters.iter().all(|c| c.live.items + c.pending.items + c.failed.items == 0));
}
