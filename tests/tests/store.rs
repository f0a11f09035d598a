//! Get and free, over a store that records its calls.

use std::collections::HashSet;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, Barrier, Mutex};
use std::time::{Duration, Instant};
use std::{env, process, thread};

use batchwire::dealloc::{Service, ServiceOptions};
use batchwire::free_queue::FreeQueueOptions;
use batchwire::store::{FreeingOptions, FreeingStore, GetError, Store};

const MISSING: u32 = u32::MAX;

/// The value of an id is ten times the id.
#[derive(Default)]
struct Calls {
    frees: Mutex<Vec<Vec<u32>>>,
    is_down: AtomicBool,
    panics: AtomicBool,
    /// A free meets the test here twice: as it begins, and before it ends.
    pause: Mutex<Option<Arc<Barrier>>>,
}

#[derive(Clone, Default)]
struct Recorder(Arc<Calls>);

impl Recorder {
    fn frees(&self) -> Vec<Vec<u32>> {
        self.0.frees.lock().unwrap().clone()
    }

    fn behind(&self, queue: FreeQueueOptions) -> FreeingStore<Self> {
        FreeingStore::new(self.clone(), FreeingOptions::new().with_queue(queue)).unwrap()
    }
}

impl Store for Recorder {
    type Id = u32;
    type Value = u32;
    type Error = &'static str;

    fn get(&self, &id: &u32) -> Result<u32, &'static str> {
        id.checked_mul(10).ok_or("no such id")
    }

    fn free(&self, ids: &[u32]) -> Result<(), &'static str> {
        let pause = self.0.pause.lock().unwrap().take();
        pause.inspect(|barrier| _ = (barrier.wait(), barrier.wait()));
        assert!(!self.0.panics.load(SeqCst), "a planted panic");
        if self.0.is_down.load(SeqCst) {
            return Err("down");
        }
        self.0.frees.lock().unwrap().push(ids.to_vec());
        Ok(())
    }
}

const BY_COUNT: FreeQueueOptions = FreeQueueOptions::new().with_max_interval(Duration::MAX);

#[test]
fn by_default_ids_go_in_one_call_past_a_hundred_or_past_ten_seconds() {
    let (recorder, seconds) = (Recorder::default(), Arc::new(AtomicU64::new(0)));
    let time = Arc::clone(&seconds);
    let clock = move || Duration::from_secs(time.load(SeqCst));
    let store = FreeingStore::with_clock(recorder.clone(), Default::default(), clock).unwrap();
    (0..100).for_each(|id| assert_eq!(store.get_and_free(&id), Ok(id * 10)));
    assert!(recorder.frees().is_empty());
    assert_eq!(store.get_and_free_many(&[100, 101]).unwrap(), [1000, 1010]);

    store.get_and_free(&500).unwrap();
    assert_eq!(store.poll(), Ok(0));
    seconds.store(11, SeqCst);
    assert_eq!(store.poll(), Ok(1));
    assert_eq!(recorder.frees(), [Vec::from_iter(0..102), vec![500]]);
}

#[test]
fn a_failed_get_and_a_plain_get_free_nothing() {
    let recorder = Recorder::default();
    let store = recorder.behind(BY_COUNT);
    let error = store.get_and_free_many(&[1, 2, MISSING, 3]).unwrap_err();
    assert_eq!(error.to_string(), "cannot get the id at index 2: no such id");
    assert!(store.get_and_free(&MISSING).is_err());
    assert_eq!(store.get(&4), Ok(40));
    drop(store);
    assert!(recorder.frees().is_empty());
}

#[test]
fn an_id_given_twice_has_two_values_and_is_freed_once_at_drop() {
    let recorder = Recorder::default();
    let store = recorder.behind(BY_COUNT);
    assert_eq!(store.get_and_free_many(&[1, 2, 1]).unwrap(), [10, 20, 10]);
    assert_eq!(store.get_and_free(&2), Ok(20));
    drop(store);
    assert_eq!(recorder.frees(), [[1, 2]]);
}

#[test]
fn while_the_store_cannot_free_no_value_is_lost_and_the_queue_is_bounded() {
    let recorder = Recorder::default();
    let store = recorder.behind(BY_COUNT);
    recorder.0.is_down.store(true, SeqCst);
    let ids = Vec::from_iter(0..10_000);
    assert_eq!(store.get_and_free_many(&ids).unwrap().len(), 10_000);
    assert_eq!(store.flush(), Err("down"));
    assert_eq!(store.get_and_free(&10_000), Err(GetError::QueueFull("down")));
    assert_eq!(store.waiting(), HashSet::from_iter(0..10_000));

    recorder.0.is_down.store(false, SeqCst);
    assert_eq!(store.get_and_free(&10_000), Ok(100_000));
    assert_eq!(store.flush(), Ok(1));
    assert_eq!(recorder.frees().concat(), Vec::from_iter(0..=10_000));
}

#[test]
fn a_get_does_not_wait_for_a_free_on_another_thread() {
    let (recorder, barrier) = (Recorder::default(), Arc::new(Barrier::new(2)));
    let store = recorder.behind(BY_COUNT);
    store.get_and_free(&1).unwrap();
    *recorder.0.pause.lock().unwrap() = Some(Arc::clone(&barrier));
    thread::scope(|scope| {
        scope.spawn(|| store.flush().unwrap());
        barrier.wait();
        assert_eq!(store.get_and_free_many(&[1, 2]).unwrap(), [10, 20]);
        barrier.wait();
    });
    drop(store);
    assert_eq!(recorder.frees(), [[1], [2]]);
}

#[test]
fn a_service_empties_the_queue_of_threads_that_have_gone_idle() {
    let (recorder, service) = (Recorder::default(), Service::start(ServiceOptions::new()).unwrap());
    let store = Arc::new(recorder.behind(BY_COUNT.with_max_interval(Duration::from_millis(5))));
    service.when_idle(&store, Duration::from_millis(1), FreeingStore::poll);
    let read = |first| (first..2000).step_by(4).for_each(|id| _ = store.get_and_free(&id).unwrap());
    thread::scope(|scope| (0..4).for_each(|first| _ = scope.spawn(move || read(first))));
    store.get_and_free(&2000).unwrap();

    let start = Instant::now();
    while !store.waiting().is_empty() {
        assert!(start.elapsed() < Duration::from_secs(60));
        thread::sleep(Duration::from_millis(5));
    }
    let mut freed = recorder.frees().concat();
    freed.sort_unstable();
    assert_eq!(freed, Vec::from_iter(0..=2000));
}

#[test]
fn a_threshold_that_the_queue_cannot_hold_is_refused() {
    let options = FreeingOptions::new().with_queue(BY_COUNT.with_max_items(4096));
    let error = FreeingStore::new(Recorder::default(), options).unwrap_err();
    assert!(error.to_string().contains("less than 4096"), "{error}");
}

#[test]
fn freeing_can_be_switched_off_in_code_or_by_the_environment() {
    const NAME: &str = "freeing_can_be_switched_off_in_code_or_by_the_environment";
    let outcome = |explicit_free| {
        let recorder = Recorder::default();
        let options = FreeingOptions::new().with_explicit_free(explicit_free);
        match FreeingStore::new(recorder.clone(), options) {
            Ok(store) => assert_eq!(store.get_and_free(&1), Ok(10)),
            Err(error) => return error.to_string(),
        }
        format!("{} freed", recorder.frees().concat().len())
    };
    // The variable is set for a copy of this program, since other tests share this process.
    if env::var_os("BATCHWIRE_TEST_CHILD").is_some() {
        return println!("<{}; {}>", outcome(true), outcome(false));
    }
    let refused = "<BATCHWIRE_EXPLICIT_FREE must be 0 or 1";
    let (on, off) = ("<1 freed; 0 freed>", "<0 freed; 0 freed>");
    for (value, expected) in [("", on), ("1", on), ("0", off), ("Off", off), ("2", refused)] {
        let mut child = process::Command::new(env::current_exe().unwrap());
        child.args([NAME, "--exact", "--nocapture"]).env("BATCHWIRE_TEST_CHILD", "1");
        let output = child.env("BATCHWIRE_EXPLICIT_FREE", value).output().unwrap();
        let output = String::from_utf8(output.stdout).unwrap();
        assert!(output.contains(expected), "{value:?}: {output}");
    }
}

#[test]
fn with_the_thresholds_out_of_reach_only_a_periodic_flush_frees() {
    struct Threads(Mutex<Vec<String>>);
    impl Store for Threads {
        type Id = u32;
        type Value = ();
        type Error = &'static str;

        fn get(&self, _: &u32) -> Result<(), &'static str> {
            Ok(())
        }

        fn free(&self, ids: &[u32]) -> Result<(), &'static str> {
            let name = thread::current().name().ok_or("no name")?.to_owned();
            self.0.lock().unwrap().extend(vec![name; ids.len()]);
            Ok(())
        }
    }
    let service = Service::start(ServiceOptions::new()).unwrap();
    let options = FreeingOptions::new().with_queue(BY_COUNT.with_max_items(4095));
    let store = FreeingStore::new(Threads(Mutex::default()), options);
    let store = Arc::new(store.unwrap());
    service.when_idle(&store, Duration::from_millis(1), FreeingStore::flush);
    (0..1000).for_each(|id| store.get_and_free(&id).unwrap());

    let start = Instant::now();
    while !store.waiting().is_empty() {
        assert!(start.elapsed() < Duration::from_secs(60));
        thread::sleep(Duration::from_millis(5));
    }
    assert_eq!(*store.store().0.lock().unwrap(), ["free-host-0"; 1000]);
}

#[test]
fn a_store_that_has_panicked_and_recovered_is_still_flushed_at_drop() {
    let recorder = Recorder::default();
    let store = recorder.behind(BY_COUNT);
    store.get_and_free(&1).unwrap();
    recorder.0.panics.store(true, SeqCst);
    thread::scope(|scope| assert!(scope.spawn(|| store.flush()).join().is_err()));
    recorder.0.panics.store(false, SeqCst);
    store.get_and_free(&2).unwrap();
    drop(store);
    assert_eq!(recorder.frees(), [[1, 2]]);
}

#[test]
fn a_store_whose_panic_unwinds_through_its_owner_is_not_called_again() {
    let recorder = Recorder::default();
    let store = recorder.behind(BY_COUNT);
    store.get_and_free(&1).unwrap();
    recorder.0.panics.store(true, SeqCst);
    // A second panic, during the drop, would abort the process.
    assert!(thread::spawn(move || store.flush()).join().is_err());
}
