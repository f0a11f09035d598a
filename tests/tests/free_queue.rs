//! The free queue, against a plain model.

use std::cell::{Cell, RefCell};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::rc::Rc;
use std::time::Duration;

use batchwire::clock::Clock;
use batchwire::free_queue::{Due, FreeQueue, FreeQueueOptions, PushError, Sink};
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};

/// A clock, and a sink that records its calls.
#[derive(Default)]
struct World {
    millis: Cell<u64>,
    /// The sink frees this many items and then fails.
    fail_after: Cell<Option<usize>>,
    panics: Cell<bool>,
    calls: RefCell<Vec<Vec<u32>>>,
    abandoned: RefCell<Vec<u32>>,
}

impl Clock for &World {
    fn now(&self) -> Duration {
        Duration::from_millis(self.millis.get())
    }
}

impl Sink<u32> for &World {
    type Error = &'static str;

    fn free(&mut self, items: Due<'_, u32>) -> Result<(), &'static str> {
        assert!(!self.panics.get(), "a planted panic");
        match self.fail_after.get() {
            None => {
                self.calls.borrow_mut().push(items.as_slice().to_vec());
                Ok(())
            }
            Some(count) => {
                self.calls.borrow_mut().push(items.take(count).collect());
                Err("the link is down")
            }
        }
    }

    fn abandon(&mut self, items: Due<'_, u32>) {
        self.abandoned.borrow_mut().extend(items);
    }
}

type Queue<'a, const N: usize = 128> = FreeQueue<u32, &'a World, &'a World, N>;

#[test]
fn the_hundred_and_first_item_sends_all_in_one_call() {
    let world = World::default();
    let mut queue: Queue = FreeQueue::new(&world, FreeQueueOptions::new(), &world);
    (0..100).for_each(|id| assert_eq!(queue.push(id), Ok(0)));
    assert_eq!(queue.push(100), Ok(101));
    assert_eq!(world.calls.take(), [Vec::from_iter(0..=100)]);
}

#[test]
fn an_idle_queue_empties_at_a_poll_more_than_ten_seconds_after_the_last_flush() {
    let world = World::default();
    let mut queue: Queue = FreeQueue::new(&world, FreeQueueOptions::new(), &world);
    for last_flush in [0, 10_001] {
        queue.push(1).unwrap();
        world.millis.set(last_flush + 10_000);
        assert_eq!(queue.poll(), Ok(0));
        world.millis.set(last_flush + 10_001);
        assert_eq!(queue.poll(), Ok(1));
    }
}

#[test]
fn a_full_queue_hands_the_item_back_and_keeps_the_rest() {
    let world = World::default();
    world.fail_after.set(Some(0));
    let mut queue: Queue<2> = FreeQueue::new(&world, FreeQueueOptions::new(), &world);
    assert_eq!(queue.push(1), Ok(0));
    assert_eq!(queue.push(2), Err(PushError::Sink("the link is down")));
    assert_eq!(queue.push(3), Err(PushError::Full(3, "the link is down")));
    assert_eq!(queue.hold(4), Err(4));
    assert!(queue.drain().eq([1, 2]));
}

#[test]
fn owned_items_are_dropped_once_whether_or_not_the_sink_takes_them() {
    let item = Rc::new(());
    let mut taken = Vec::new();
    let sink = |mut items: Due<'_, Rc<()>>| items.next().map(|item| taken.push(item)).ok_or(());
    let mut queue: FreeQueue<_, _, _> =
        FreeQueue::new(sink, FreeQueueOptions::new(), || Duration::ZERO);
    (0..5).for_each(|_| assert_eq!(queue.push(Rc::clone(&item)), Ok(0)));
    assert_eq!(Rc::strong_count(&item), 6);
    drop(queue);
    assert_eq!((taken.len(), Rc::strong_count(&item)), (1, 2));
}

#[test]
fn a_sink_that_has_panicked_is_not_asked_to_free_the_same_items_at_drop() {
    let world = World::default();
    let mut queue: Queue = FreeQueue::new(&world, FreeQueueOptions::new(), &world);
    queue.push(7).unwrap();
    world.panics.set(true);
    assert!(catch_unwind(AssertUnwindSafe(|| queue.flush())).is_err());
    world.panics.set(false);
    drop(queue);
    assert_eq!((world.calls.take(), world.abandoned.take()), (vec![], vec![7]));
}

#[test]
fn any_run_of_pushes_polls_and_failures_makes_the_calls_that_a_model_makes() {
    const CAPACITY: usize = 8;
    for seed in 0..300 {
        let mut rng = SmallRng::seed_from_u64(seed);
        let (items, interval) = (rng.random_range(0..12), rng.random_range(0..40));
        let options = FreeQueueOptions::new()
            .with_max_items(items)
            .with_max_interval(Duration::from_millis(interval));
        let world = World::default();
        let mut queue: Queue<CAPACITY> = FreeQueue::new(&world, options, &world);

        let (mut waiting, mut calls, last_flush) = (Vec::new(), Vec::new(), Cell::new(0));
        let mut flush = |waiting: &mut Vec<u32>| {
            if !waiting.is_empty() {
                let count = world.fail_after.get().unwrap_or(CAPACITY).min(waiting.len());
                calls.push(Vec::from_iter(waiting.drain(..count)));
                if world.fail_after.get().is_some() {
                    return false;
                }
                last_flush.set(world.millis.get());
            }
            true
        };
        for id in 0..200 {
            world.millis.set(world.millis.get() + rng.random_range(0..5));
            if rng.random_ratio(1, 12) {
                let failure = rng.random_bool(0.5).then(|| rng.random_range(0..3));
                world.fail_after.set(failure);
            }
            if rng.random_ratio(3, 4) {
                let refused = matches!(queue.push(id), Err(PushError::Full(..)));
                assert_eq!(refused, waiting.len() == CAPACITY && !flush(&mut waiting));
                if refused {
                    continue;
                }
                waiting.push(id);
            } else {
                _ = queue.poll();
            }
            let late = world.millis.get() - last_flush.get() > interval;
            if late || waiting.len() > items || waiting.len() == CAPACITY {
                flush(&mut waiting);
            }
            assert_eq!(queue.len(), waiting.len(), "seed {seed}");
        }
        drop(queue);
        flush(&mut waiting);
        assert_eq!((world.calls.take(), world.abandoned.take()), (calls, waiting), "seed {seed}");
    }
}

#[test]
fn items_queued_after_a_panic_has_been_cleared_up_are_freed_at_drop() {
    let world = World::default();
    let mut queue: Queue = FreeQueue::new(&world, FreeQueueOptions::new(), &world);
    queue.push(7).unwrap();
    world.panics.set(true);
    assert!(catch_unwind(AssertUnwindSafe(|| queue.flush())).is_err());
    world.panics.set(false);
    assert!(queue.drain().eq([7]));
    queue.push(8).unwrap();
    drop(queue);
    assert_eq!((world.calls.take(), world.abandoned.take()), (vec![vec![8]], vec![]));
}

#[test]
fn a_destructor_that_panics_gets_no_item_freed_twice() {
    struct Handle<'a>(u32, &'a Cell<u32>);
    impl Drop for Handle<'_> {
        fn drop(&mut self) {
            self.1.set(self.1.get() + 1);
            assert_ne!(self.0, 1, "a planted panic");
        }
    }
    let (mut freed, dropped) = (Vec::new(), Cell::new(0));
    let sink = |items: Due<'_, Handle<'_>>| {
        freed.extend(items.as_slice().iter().map(|handle| handle.0));
        Ok::<(), ()>(())
    };
    let mut queue: FreeQueue<_, _, _> =
        FreeQueue::new(sink, FreeQueueOptions::new(), || Duration::ZERO);
    (0..4).for_each(|id| assert!(queue.hold(Handle(id, &dropped)).is_ok()));
    assert!(catch_unwind(AssertUnwindSafe(|| queue.flush())).is_err());
    drop(queue);
    assert_eq!((freed, dropped.get()), (vec![0, 1, 2, 3], 4));
}
