//! Model-checks the deallocation service's own queue, compiled over loom's locks.
//!
//! Time stands still and loom's waits never time out, so a lost wake-up shows as a deadlock.

#[path = "../../std-adapter/src/dealloc/counters.rs"]
mod counters;
#[path = "../../std-adapter/src/dealloc/lane.rs"]
#[allow(dead_code, reason = "the models leave out the calls that only read")]
mod lane;

mod sync {
    pub use loom::sync::{Condvar, Mutex, MutexGuard};

    pub fn now() -> std::time::Duration {
        std::time::Duration::ZERO
    }
}

use std::sync::Arc;
use std::time::Duration;

use counters::Amount;
use lane::{Refusal, Work};
use loom::sync::Notify;
use loom::thread::{self, JoinHandle};

const NEVER: Duration = Duration::MAX;

/// Says whether it is done; if not, it is deferred as if by a fence.
type Job = Box<dyn FnMut() -> bool + Send>;
type Lane = Arc<lane::Lane<Job, ()>>;

fn model(run: impl Fn() + Send + Sync + 'static) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound.get_or_insert(3);
    builder.check(run);
}

/// A lane and its threads. The first calls `periodic`.
fn start(threads: usize, bound: u64, periodic: Option<Arc<Notify>>) -> (Lane, Vec<JoinHandle<()>>) {
    let lane: Lane = Arc::new(lane::Lane::new(Amount { items: bound, bytes: u64::MAX }));
    let spawn = |index| {
        let (lane, periodic) = (Arc::clone(&lane), periodic.clone().filter(|_| index == 0));
        lane.thread_started();
        thread::spawn(move || {
            loop {
                match lane.next(periodic.is_some()) {
                    Work::Job(ticket, mut job) => match job() {
                        true => lane.finish(ticket, true),
                        false => lane.defer(ticket, job, Duration::ZERO),
                    },
                    Work::Periodic => periodic.as_ref().unwrap().notify(),
                    Work::Exit => return lane.thread_ended(),
                }
            }
        })
    };
    let threads = (0..threads).map(spawn).collect();
    (lane, threads)
}

/// Closes the lane, sees its threads end, and gives the number of items freed.
fn stop(lane: &Lane, threads: Vec<JoinHandle<()>>) -> u64 {
    lane.close();
    threads.into_iter().for_each(|thread| thread.join().unwrap());
    let counters = lane.counters();
    assert_eq!((counters.live.items, counters.pending.items), (0, 0));
    counters.freed.items
}

fn track_and_drop(lane: &Lane, id: u64, job: Job) -> Result<(), Refusal> {
    lane.admit(id, 1, (), Some(NEVER)).map(|()| lane.release(id, 1, job))
}

fn plain() -> Job {
    Box::new(|| true)
}

#[test]
fn a_flush_waits_for_every_earlier_item_fenced_or_not() {
    model(|| {
        let (lane, threads) = start(2, 10, None);
        let mut looks = 0;
        let fenced = move || {
            looks += 1;
            looks == 2
        };
        track_and_drop(&lane, 0, Box::new(fenced)).unwrap();
        track_and_drop(&lane, 1, plain()).unwrap();
        lane.wait_for_mark(lane.mark(), NEVER).unwrap();
        assert_eq!(lane.counters().freed.items, 2);
        assert_eq!(stop(&lane, threads), 2);
    });
}

#[test]
fn a_flush_does_not_wait_for_a_later_item() {
    model(|| {
        let (lane, threads) = start(1, 10, None);
        track_and_drop(&lane, 0, plain()).unwrap();
        let mark = lane.mark();
        let (flushed, wait) = loom::sync::mpsc::channel();
        track_and_drop(&lane, 1, Box::new(move || wait.recv().is_ok())).unwrap();
        lane.wait_for_mark(mark, NEVER).unwrap();
        flushed.send(()).unwrap();
        assert_eq!(stop(&lane, threads), 2);
    });
}

#[test]
fn everyone_who_waits_for_room_is_woken() {
    model(|| {
        let (lane, threads) = start(1, 0, None);
        track_and_drop(&lane, 0, plain()).unwrap();
        let same = Arc::clone(&lane);
        let other = thread::spawn(move || same.wait_for_room(Some(NEVER)).unwrap());
        lane.wait_for_room(Some(NEVER)).unwrap();
        assert_eq!(lane.counters().freed.items, 1);
        other.join().unwrap();
        assert_eq!(stop(&lane, threads), 1);
    });
}

#[test]
fn an_item_that_races_with_shutdown_is_refused_or_freed() {
    model(|| {
        let (lane, threads) = start(2, 10, None);
        let same = Arc::clone(&lane);
        let user = thread::spawn(move || track_and_drop(&same, 0, plain()).is_ok());
        let freed = stop(&lane, threads);
        assert_eq!(freed, u64::from(user.join().unwrap()));
    });
}

#[test]
fn a_drop_inside_a_deallocator_is_freed_past_the_bound_and_after_shutdown() {
    model(|| {
        let (lane, threads) = start(2, 0, None);
        lane.admit(0, 1, (), Some(NEVER)).unwrap();
        let same = Arc::clone(&lane);
        let outer = move || {
            same.release(0, 1, plain());
            true
        };
        track_and_drop(&lane, 1, Box::new(outer)).unwrap();
        assert_eq!(stop(&lane, threads), 2);
    });
}

#[test]
fn a_blocked_deallocator_holds_up_no_item_while_another_thread_is_free() {
    model(|| {
        let (lane, threads) = start(2, 10, None);
        let (second_freed, wait) = loom::sync::mpsc::channel();
        track_and_drop(&lane, 0, Box::new(move || wait.recv().is_ok())).unwrap();
        track_and_drop(&lane, 1, Box::new(move || second_freed.send(()).is_ok())).unwrap();
        lane.wait_for_mark(lane.mark(), NEVER).unwrap();
        assert_eq!(stop(&lane, threads), 2);
    });
}

#[test]
fn a_new_periodic_task_wakes_its_thread_and_shutdown_sees_the_threads_end() {
    model(|| {
        let ran = Arc::new(Notify::new());
        let (lane, threads) = start(2, 10, Some(Arc::clone(&ran)));
        lane.schedule_periodic(Duration::ZERO);
        lane.wake_all();
        ran.wait();
        lane.close();
        lane.wait_for_threads(NEVER).unwrap();
        assert_eq!(stop(&lane, threads), 0);
    });
}
