//! The deallocation service. Nothing here is timed: a long timeout only turns a hang into a failure.

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

use batchwire::dealloc::{
    Amount, Deallocate, Fence, Service, ServiceError, ServiceOptions, Tracked,
};
use batchwire::{BoxError, Device};

const LONG: Duration = Duration::from_secs(60);
const SHORT: Duration = Duration::from_millis(20);
const GPU: [Device; 2] = [Device::Accelerator(0), Device::Accelerator(1)];

/// An item of 100 bytes whose deallocator is a closure.
struct Item(Device, Box<dyn FnOnce() -> Result<(), BoxError> + Send + Sync>);

impl Deallocate for Item {
    fn device(&self) -> Device {
        self.0
    }

    fn size_in_bytes(&self) -> usize {
        100
    }

    fn deallocate(self) -> Result<(), BoxError> {
        self.1()
    }
}

fn item(device: Device, free: impl FnOnce() + Send + Sync + 'static) -> Item {
    let free = || {
        free();
        Ok(())
    };
    Item(device, Box::new(free))
}

/// An item that sends the name of the thread which frees it.
fn telling(device: Device) -> (Item, Receiver<String>) {
    let (sender, receiver) = mpsc::channel();
    (item(device, move || _ = sender.send(thread_name())), receiver)
}

/// Drops an item whose deallocator has begun, and blocks until the sender goes.
fn block_a_thread(service: &Service, device: Device) -> Sender<()> {
    let ((begin, begun), (release, released)) = (mpsc::channel(), mpsc::channel());
    let released = Mutex::new(released);
    let block = move || _ = (begin.send(()), released.lock().unwrap().recv());
    drop(service.track(item(device, block)).unwrap());
    begun.recv_timeout(LONG).unwrap();
    release
}

/// Adds a fence that is ready once the flag is set.
fn fence(item: &Tracked<Item>) -> Arc<AtomicBool> {
    let flag = Arc::new(AtomicBool::new(false));
    let ready = Arc::clone(&flag);
    Tracked::add_fence(item, move || ready.load(SeqCst));
    flag
}

fn thread_name() -> String {
    thread::current().name().unwrap().to_owned()
}

fn amount(items: u64, bytes: u64) -> Amount {
    let mut amount = Amount::default();
    (amount.items, amount.bytes) = (items, bytes);
    amount
}

fn items(items: u64) -> Amount {
    amount(items, items * 100)
}

fn host() -> Service {
    Service::start(ServiceOptions::new()).unwrap()
}

fn reporting() -> (Service, Receiver<String>) {
    let (sender, reports) = mpsc::channel();
    let options = ServiceOptions::new().with_failure_hook(move |failure| {
        _ = sender.send(failure.to_string());
        panic!("even the reporter panics");
    });
    (Service::start(options).unwrap(), reports)
}

#[test]
fn each_device_gets_named_threads_that_run_the_hook_once() {
    let threads = |options: ServiceOptions| {
        let (sender, hooks) = mpsc::channel();
        let hook = move |device| Ok(sender.send(format!("{} on {device}", thread_name()))?);
        Service::start(options.with_start_hook(hook)).unwrap().shutdown(LONG).unwrap();
        let mut hooks = Vec::from_iter(hooks);
        hooks.sort();
        hooks
    };
    let host = ["free-host-0 on the host", "free-host-1 on the host"];
    assert_eq!(threads(ServiceOptions::new()), host);
    assert_eq!(threads(ServiceOptions::new().with_threads_per_device(1)), host);
    assert_eq!(
        threads(ServiceOptions::new().with_devices(GPU).with_threads_per_device(1)),
        ["free-dev0-0 on device 0", "free-dev1-0 on device 1"]
    );
    assert_eq!(threads(ServiceOptions::new().with_devices(GPU)).len(), 4);
    assert_eq!(
        threads(ServiceOptions::new().with_devices(GPU).with_threads_per_device(3)).len(),
        6
    );
    for threads in [0, usize::MAX] {
        let refused = Service::start(ServiceOptions::new().with_threads_per_device(threads));
        assert!(matches!(refused, Err(ServiceError::InvalidSetting(_))));
    }
}

#[test]
fn a_hook_that_fails_or_panics_fails_the_start_and_leaves_no_thread() {
    for panics in [false, true] {
        let owned = Arc::new(());
        let in_hook = Arc::clone(&owned);
        let hook = move |device| {
            let _keep = &in_hook;
            assert!(device == GPU[0] || !panics, "no context");
            if device == GPU[0] { Ok(()) } else { Err("no context".into()) }
        };
        let error = Service::start(ServiceOptions::new().with_devices(GPU).with_start_hook(hook))
            .unwrap_err();
        let message = error.to_string();
        assert!(message.contains("device 1") && message.ends_with("no context"), "{message}");
        while Arc::strong_count(&owned) > 1 {
            thread::sleep(SHORT);
        }
    }
}

#[test]
fn the_last_handle_queues_the_item_for_its_own_device() {
    let service = Service::start(ServiceOptions::new().with_devices(GPU)).unwrap();
    let (item, freed) = telling(GPU[1]);
    let first = Arc::new(service.track(item).unwrap());
    let second = Arc::clone(&first);
    drop(first);
    service.flush(LONG).unwrap();
    assert!(freed.try_recv().is_err());
    drop(second);
    service.flush(LONG).unwrap();
    assert!(freed.try_recv().unwrap().starts_with("free-dev1-"));
}

#[test]
fn an_unknown_device_hands_the_item_back() {
    let service = Service::start(ServiceOptions::new().with_devices(GPU)).unwrap();
    let refused = service.track(vec![1u8, 2]).unwrap_err();
    assert_eq!(refused.to_string(), "the deallocation service has no threads for the host");
    assert_eq!(refused.item, [1, 2]);
}

#[test]
fn an_item_waits_for_all_its_fences_and_holds_up_no_other() {
    let service =
        Service::start(ServiceOptions::new().with_devices(GPU).with_threads_per_device(1)).unwrap();
    let (slow, slow_freed) = telling(GPU[0]);
    let slow = service.track(slow).unwrap();
    let flags = [fence(&slow), fence(&slow)];
    drop(slow);
    for flag in flags.iter().rev() {
        let (other, other_freed) = telling(GPU[0]);
        let other = service.track(other).unwrap();
        let other_flag = fence(&other);
        drop(other);
        other_flag.store(true, SeqCst);
        other_freed.recv_timeout(LONG).unwrap();

        assert!(matches!(service.flush(SHORT), Err(ServiceError::TimedOut { .. })));
        service.flush_device(GPU[1], LONG).unwrap();
        assert!(slow_freed.try_recv().is_err());
        flag.store(true, SeqCst);
    }
    service.flush(LONG).unwrap();
    slow_freed.try_recv().unwrap();
}

#[test]
fn a_fence_is_still_watched_while_a_deallocator_blocks() {
    let service = host();
    for _ in 0..20 {
        let (item, freed) = telling(Device::Host);
        let item = service.track(item).unwrap();
        let flag = fence(&item);
        drop(item);
        let _blocked = block_a_thread(&service, Device::Host);
        flag.store(true, SeqCst);
        freed.recv_timeout(LONG).unwrap();
    }
}

#[test]
fn an_item_whose_fence_fails_is_reported_and_never_freed() {
    struct Broken;
    impl Fence for Broken {
        fn is_ready(&mut self) -> Result<bool, BoxError> {
            Err("device lost".into())
        }
    }
    let (service, reports) = reporting();
    static FREED: AtomicBool = AtomicBool::new(false);
    let item = service.track(item(Device::Host, || FREED.store(true, SeqCst))).unwrap();
    Tracked::add_fence(&item, Broken);
    drop(item);
    service.shutdown(LONG).unwrap();
    assert!(reports.try_recv().unwrap().ends_with(r#"its fence failed: "device lost""#));
    assert!(!FREED.load(SeqCst));
    assert_eq!(service.counters(Device::Host).unwrap().failed, items(1));
}

#[test]
fn past_either_bound_drops_go_on_and_track_times_out_with_the_item() {
    let bounded = [
        ServiceOptions::new().with_max_pending_items(2),
        ServiceOptions::new().with_max_pending_bytes(299),
    ];
    for options in bounded {
        let service = Service::start(options.with_devices(GPU).with_timeout(SHORT)).unwrap();
        let track = |device| service.track(item(device, || ()));
        let blocked = [block_a_thread(&service, GPU[0]), block_a_thread(&service, GPU[0])];
        // At the bound there is still room.
        let held: Vec<_> = (0..10).map(|_| track(GPU[0]).unwrap()).collect();
        drop(held);

        let refused = track(GPU[0]).unwrap_err();
        assert!(
            matches!(refused.error, ServiceError::Backlog { pending, .. } if pending == items(12))
        );
        assert!(matches!(service.wait_for_room(GPU[0]), Err(ServiceError::Backlog { .. })));
        track(GPU[1]).unwrap();

        drop(blocked);
        service.flush(LONG).unwrap();
        service.track(refused.item).unwrap();
    }
}

#[test]
fn a_loop_that_outruns_the_frees_is_held_to_the_bound() {
    let service =
        Service::start(ServiceOptions::new().with_max_pending_items(4).with_timeout(Duration::MAX))
            .unwrap();
    for _ in 0..100 {
        service.track(item(Device::Host, || thread::sleep(Duration::from_micros(200)))).unwrap();
    }
    service.flush(Duration::MAX).unwrap();
    let counters = service.counters(Device::Host).unwrap();
    assert_eq!(counters.freed, items(100));
    assert!(counters.peak_pending.items <= 5, "{counters:?}");
}

#[test]
fn a_deallocator_can_drop_and_track_past_the_bound_but_not_flush() {
    let service = Service::start(ServiceOptions::new().with_max_pending_items(0)).unwrap();
    let (inner, inner_freed) = telling(Device::Host);
    let (inner, same) = (service.track(inner).unwrap(), service.clone());
    let outer = item(Device::Host, move || {
        drop(inner);
        same.track(item(Device::Host, || ())).unwrap();
        assert!(matches!(same.flush(LONG), Err(ServiceError::WouldDeadlock)));
    });
    service.track(outer).unwrap();
    inner_freed.recv_timeout(LONG).unwrap();
    service.flush(LONG).unwrap();
    service.flush(LONG).unwrap();
    assert_eq!(service.counters(Device::Host).unwrap().freed, items(3));
}

#[test]
fn a_deallocator_can_drop_the_last_clone_of_the_service() {
    let service = host();
    let (same, (sender, done)) = (service.clone(), mpsc::channel());
    let item = service.track(item(Device::Host, move || _ = (drop(same), sender.send(()))));
    drop((service, item.unwrap()));
    done.recv_timeout(LONG).unwrap();
}

#[test]
fn failures_and_panics_are_counted_and_reported_and_the_threads_live_on() {
    let (service, reports) = reporting();
    for _ in 0..3 {
        service.track(Item(Device::Host, Box::new(|| Err("bad\u{1b}[2J".into())))).unwrap();
        service.track(item(Device::Host, || panic!("planted"))).unwrap();
    }
    service.flush(LONG).unwrap();
    let reports = Vec::from_iter(reports.try_iter());
    for end in [r#": "bad\u{1b}[2J""#, r#": "panicked: planted""#] {
        assert_eq!(reports.iter().filter(|report| report.ends_with(end)).count(), 3, "{reports:?}");
    }
    drop([block_a_thread(&service, Device::Host), block_a_thread(&service, Device::Host)]);
    service.flush(LONG).unwrap();
    let counters = service.counters(Device::Host).unwrap();
    assert_eq!((counters.failed, counters.freed, counters.pending), (items(6), items(2), items(0)));
}

#[test]
fn periodic_tasks_run_on_one_thread_and_only_when_it_is_idle() {
    let service =
        Service::start(ServiceOptions::new().with_devices(GPU).with_failure_hook(|_| ())).unwrap();
    let blocked = [block_a_thread(&service, GPU[0]), block_a_thread(&service, GPU[0])];
    let (sender, runs) = mpsc::channel();
    let sender = Arc::new(sender);
    service.when_idle(&sender, Duration::ZERO, |sender| sender.send((1, thread_name())));
    service.when_idle(&sender, Duration::ZERO, |sender| -> Result<(), Infallible> {
        _ = sender.send((2, thread_name()));
        panic!("a task that panics runs again");
    });
    assert!(runs.recv_timeout(SHORT).is_err());
    drop(blocked);

    let (mut counts, mut threads) = ([0; 3], BTreeSet::new());
    while counts[1] < 3 || counts[2] < 3 {
        let (task, thread) = runs.recv_timeout(LONG).unwrap();
        counts[task] += 1;
        threads.insert(thread);
    }
    assert_eq!(Vec::from_iter(threads), ["free-dev0-0"]);

    // The service does not keep the target alive.
    drop(sender);
    while runs.recv_timeout(LONG).is_ok() {}
    assert_eq!(runs.try_recv(), Err(mpsc::TryRecvError::Disconnected));
}

#[test]
fn a_flush_waits_for_an_earlier_item_that_later_ones_overtake() {
    let service = host();
    let blocked = block_a_thread(&service, Device::Host);
    let (later, later_freed) = telling(Device::Host);
    service.track(later).unwrap();
    later_freed.recv_timeout(LONG).unwrap();
    assert!(matches!(service.flush(SHORT), Err(ServiceError::TimedOut { .. })));
    drop(blocked);
    service.flush(LONG).unwrap();
    assert_eq!(service.counters(Device::Host).unwrap().freed, items(2));
}

#[test]
fn shutdown_drains_even_a_chain_of_handles_across_devices() {
    let service = Service::start(ServiceOptions::new().with_devices(GPU)).unwrap();
    let freed = Arc::new(AtomicUsize::new(0));
    let chain = (0..20).fold(None, |inner, link| {
        let freed = Arc::clone(&freed);
        let free = move || {
            thread::sleep(Duration::from_millis(1));
            freed.fetch_add(1, SeqCst);
            drop(inner);
        };
        Some(service.track(item(GPU[link % 2], free)).unwrap())
    });
    drop(chain);
    service.shutdown(LONG).unwrap();
    assert_eq!(freed.load(SeqCst), 20);
    assert!(matches!(
        service.track(item(GPU[0], || ())).unwrap_err().error,
        ServiceError::ShutDown
    ));
}

#[test]
fn a_handle_that_outlives_the_service_is_freed_on_its_device_and_then_the_threads_end() {
    let (alive, ended) = mpsc::channel::<()>();
    let alive = Mutex::new(alive);
    let hook = move |_| alive.lock().map(drop).map_err(|_| "poisoned".into());
    let service =
        Service::start(ServiceOptions::new().with_devices(GPU).with_start_hook(hook)).unwrap();
    let (item, freed) = telling(GPU[1]);
    let item = service.track(item).unwrap();
    drop(service);
    drop(item);
    assert!(freed.recv_timeout(LONG).unwrap().starts_with("free-dev1-"));
    assert_eq!(ended.recv_timeout(LONG), Err(mpsc::RecvTimeoutError::Disconnected));
}

#[test]
fn the_counters_and_the_list_of_live_items_lead_to_a_leak() {
    let service = host();
    let mut held: Vec<_> = (0..1000).map(|_| service.track(vec![0u32; 25]).unwrap()).collect();
    let line = line!() - 1;
    held.drain(100..400);
    service.flush(LONG).unwrap();

    let counters = service.counters(Device::Host).unwrap();
    assert_eq!((counters.live, counters.freed), (items(700), items(300)));
    assert_eq!((counters.pending, counters.peak), (items(0), items(1000)));
    let live = service.live_items();
    assert!(live.iter().map(|item| item.id).eq(held.iter().map(Tracked::id)));
    assert!(live.is_sorted_by(|a, b| a.id < b.id && a.since <= b.since));
    assert_eq!((live[0].location.file(), live[0].location.line()), (file!(), line));
    assert!(live[0].to_string().contains("Vec<u32>, 100 bytes on the host"), "{}", live[0]);
}

#[test]
fn an_item_that_grows_after_it_is_tracked_counts_in_full_towards_the_bound() {
    let service =
        Service::start(ServiceOptions::new().with_max_pending_bytes(999).with_timeout(SHORT))
            .unwrap();
    let mut buffer = service.track(Vec::<u8>::new()).unwrap();
    buffer.reserve_exact(1000);
    let (ready, wait) = mpsc::channel();
    Tracked::add_fence(&buffer, move || wait.try_recv().is_ok());
    drop(buffer);
    assert!(matches!(service.wait_for_room(Device::Host), Err(ServiceError::Backlog { .. })));

    ready.send(()).unwrap();
    service.flush(LONG).unwrap();
    let counters = service.counters(Device::Host).unwrap();
    let grown = amount(1, 1000);
    assert_eq!((counters.live, counters.pending), (items(0), items(0)));
    assert_eq!((counters.freed, counters.peak), (grown, grown));
}

#[test]
fn an_item_that_panics_when_asked_its_size_at_the_drop_is_still_freed() {
    struct Fickle(Option<usize>);
    impl Deallocate for Fickle {
        fn device(&self) -> Device {
            Device::Host
        }

        fn size_in_bytes(&self) -> usize {
            self.0.expect("a planted panic")
        }
    }
    let service = host();
    service.track(Fickle(Some(100))).unwrap().0 = None;
    service.flush(LONG).unwrap();
    assert_eq!(service.counters(Device::Host).unwrap().freed, items(1));
}

#[test]
fn what_a_periodic_task_owns_is_dropped_once_the_task_can_never_run_again() {
    let (service, owned) = (host(), Arc::new(()));
    let add = |target: &Arc<()>| {
        let owned = Arc::clone(&owned);
        service.when_idle(target, Duration::MAX, move |()| Ok::<_, Infallible>(Arc::clone(&owned)));
    };
    let tasks = || Arc::strong_count(&owned) - 1;
    let lasting = Arc::new(());
    (0..100).for_each(|_| add(&Arc::new(())));
    add(&lasting);
    assert_eq!(tasks(), 1);
    service.shutdown(LONG).unwrap();
    assert_eq!(tasks(), 0);
    add(&lasting);
    assert_eq!(tasks(), 0);
}
