//! One device's queue: all the state that its threads and its users share.
//!
//! Nobody holds the lock while a user's code runs or for longer than a few map operations, which
//! is why a drop does not wait and why one from inside a deallocator cannot deadlock.
//!
//! The loom test compiles this file as it is, so it depends on `counters` and `sync` alone.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::PoisonError;
use std::time::Duration;

use super::counters::{Amount, Counters};
use super::sync::{Condvar, Mutex, MutexGuard, now};

/// A queue of jobs `J`, and a record `L` of each live item that will become one.
pub(super) struct Lane<J, L> {
    state: Mutex<State<J, L>>,
    /// Wakes the device's threads.
    work: Condvar,
    /// Wakes those who wait for room, for a flush or for the threads to end.
    progress: Condvar,
    bound: Amount,
}

struct State<J, L> {
    /// By id, each with the bytes that it was admitted with.
    live: BTreeMap<u64, (u64, L)>,
    ready: VecDeque<(Ticket, J)>,
    /// Jobs behind a fence, by the time at which it is next polled.
    deferred: BTreeMap<(Duration, u64), (Ticket, J)>,
    /// The numbers of all unfinished jobs: ready, deferred or running.
    unfinished: BTreeSet<u64>,
    next_number: u64,
    counters: Counters,
    periodic_due: Option<Duration>,
    closed: bool,
    threads: usize,
    // A notification is a system call even when nobody listens.
    sleeping_threads: usize,
    waiting_users: usize,
}

/// A job's place in the order of queueing.
pub(super) struct Ticket {
    number: u64,
    /// `None` for a chore, which frees nothing and is not counted.
    bytes: Option<u64>,
}

pub(super) enum Work<J> {
    Job(Ticket, J),
    Periodic,
    Exit,
}

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Refusal {
    Closed,
    /// This much was still pending at the deadline.
    TimedOut(Amount),
}

type Guard<'a, J, L> = MutexGuard<'a, State<J, L>>;

impl<J, L> State<J, L> {
    /// Whether no work remains, and no more can arrive.
    fn is_over(&self) -> bool {
        self.closed && self.live.is_empty() && self.unfinished.is_empty()
    }
}

impl<J, L> Lane<J, L> {
    pub(super) fn new(bound: Amount) -> Self {
        let state = State {
            live: BTreeMap::new(),
            ready: VecDeque::new(),
            deferred: BTreeMap::new(),
            unfinished: BTreeSet::new(),
            next_number: 0,
            counters: Counters::default(),
            periodic_due: None,
            closed: false,
            threads: 0,
            sleeping_threads: 0,
            waiting_users: 0,
        };
        Self { state: Mutex::new(state), work: Condvar::new(), progress: Condvar::new(), bound }
    }

    fn lock(&self) -> Guard<'_, J, L> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn wait_until(
        &self,
        deadline: Duration,
        done: impl Fn(&State<J, L>) -> bool,
    ) -> Result<Guard<'_, J, L>, Refusal> {
        let mut state = self.lock();
        while !done(&state) {
            if now() >= deadline {
                return Err(Refusal::TimedOut(state.counters.pending));
            }
            state.waiting_users += 1;
            state = sleep(&self.progress, state, Some(deadline));
            state.waiting_users -= 1;
        }
        Ok(state)
    }

    /// Locks an open lane: at once if there is no deadline, or else when it is within its bound.
    fn enter(&self, deadline: Option<Duration>) -> Result<Guard<'_, J, L>, Refusal> {
        let state = match deadline {
            Some(deadline) => self.wait_until(deadline, |state| {
                state.closed || !state.counters.pending.exceeds(self.bound)
            })?,
            None => self.lock(),
        };
        if state.closed { Err(Refusal::Closed) } else { Ok(state) }
    }

    pub(super) fn wait_for_room(&self, deadline: Option<Duration>) -> Result<(), Refusal> {
        self.enter(deadline).map(drop)
    }

    /// Records a live item. The threads stay until it has been released and finished.
    pub(super) fn admit(
        &self,
        id: u64,
        bytes: u64,
        record: L,
        deadline: Option<Duration>,
    ) -> Result<(), Refusal> {
        let mut state = self.enter(deadline)?;
        state.live.insert(id, (bytes, record));
        state.counters.tracked(bytes);
        Ok(())
    }

    /// Queues the job that frees an admitted item, which by now has `bytes`.
    pub(super) fn release(&self, id: u64, bytes: u64, job: J) {
        let mut state = self.lock();
        let tracked_bytes = state.live.remove(&id).map_or(0, |(bytes, _)| bytes);
        state.counters.dropped(tracked_bytes, bytes);
        self.push(state, Some(bytes), job);
    }

    /// Queues a job that frees nothing. A closed lane hands it back.
    pub(super) fn push_chore(&self, job: J) -> Result<(), J> {
        let Ok(state) = self.enter(None) else { return Err(job) };
        self.push(state, None, job);
        Ok(())
    }

    fn push(&self, mut state: Guard<'_, J, L>, bytes: Option<u64>, job: J) {
        let number = state.next_number;
        state.next_number += 1;
        state.unfinished.insert(number);
        state.ready.push_back((Ticket { number, bytes }, job));
        self.wake_one(state);
    }

    fn wake_one(&self, state: Guard<'_, J, L>) {
        let anyone = state.sleeping_threads > 0;
        drop(state);
        if anyone {
            self.work.notify_one();
        }
    }

    /// Sleeps until there is something for a thread to do.
    pub(super) fn next(&self, runs_periodic: bool) -> Work<J> {
        let mut state = self.lock();
        let work = loop {
            let time = now();
            // To the back of the line, so that fences and plain items cannot starve each other.
            if let Some(entry) = state.deferred.first_entry().filter(|e| e.key().0 <= time) {
                let job = entry.remove();
                state.ready.push_back(job);
            }
            if let Some((ticket, job)) = state.ready.pop_front() {
                break Work::Job(ticket, job);
            }
            if state.is_over() {
                return Work::Exit;
            }
            let periodic_due = state.periodic_due.filter(|_| runs_periodic && !state.closed);
            if periodic_due.is_some_and(|due| due <= time) {
                state.periodic_due = None;
                break Work::Periodic;
            }
            let fence_due = state.deferred.first_key_value().map(|(key, _)| key.0);
            state.sleeping_threads += 1;
            state = sleep(&self.work, state, fence_due.into_iter().chain(periodic_due).min());
            state.sleeping_threads -= 1;
        };
        // This thread may be busy for a long time, and the others may be sleeping with no timeout.
        if !state.deferred.is_empty() || !state.ready.is_empty() {
            self.wake_one(state);
        }
        work
    }

    /// Puts a job back until `due`. The caller goes on to [`next`](Self::next), which sets the
    /// timeout.
    pub(super) fn defer(&self, ticket: Ticket, job: J, due: Duration) {
        self.lock().deferred.insert((due, ticket.number), (ticket, job));
    }

    pub(super) fn finish(&self, ticket: Ticket, freed: bool) {
        let mut state = self.lock();
        state.unfinished.remove(&ticket.number);
        if let Some(bytes) = ticket.bytes {
            state.counters.finished(bytes, freed);
        }
        let (over, awaited) = (state.is_over(), state.waiting_users > 0);
        drop(state);
        if over {
            self.work.notify_all();
        }
        if awaited {
            self.progress.notify_all();
        }
    }

    /// Asks for [`Work::Periodic`] once, at `due` or at the first idle moment after it.
    pub(super) fn schedule_periodic(&self, due: Duration) {
        let mut state = self.lock();
        state.periodic_due = Some(state.periodic_due.map_or(due, |earlier| earlier.min(due)));
    }

    /// Makes the sleeping threads look at the schedule again.
    pub(super) fn wake_all(&self) {
        self.work.notify_all();
    }

    /// A marker for everything that has been queued so far.
    pub(super) fn mark(&self) -> u64 {
        self.lock().next_number
    }

    pub(super) fn wait_for_mark(&self, mark: u64, deadline: Duration) -> Result<(), Refusal> {
        self.wait_until(deadline, |state| state.unfinished.first().is_none_or(|&n| n >= mark))
            .map(drop)
    }

    /// Admits no more items. Those already admitted are still freed.
    pub(super) fn close(&self) {
        self.lock().closed = true;
        self.work.notify_all();
        self.progress.notify_all();
    }

    pub(super) fn thread_started(&self) {
        self.lock().threads += 1;
    }

    pub(super) fn thread_ended(&self) {
        self.lock().threads -= 1;
        self.progress.notify_all();
    }

    /// Waits for a closed lane's threads to end, unless live items keep them.
    pub(super) fn wait_for_threads(&self, deadline: Duration) -> Result<(), Refusal> {
        self.wait_until(deadline, |state| state.threads == 0 || !state.live.is_empty()).map(drop)
    }

    pub(super) fn counters(&self) -> Counters {
        self.lock().counters
    }

    /// The live items' records, copied a few at a time so that drops go on meanwhile.
    pub(super) fn live(&self) -> Vec<L>
    where
        L: Clone,
    {
        const PAGE: usize = 256;
        let mut records = Vec::new();
        let Some(last) = self.lock().live.last_key_value().map(|(&id, _)| id) else {
            return records;
        };
        let mut from = Some(0);
        while let Some(first) = from {
            records.reserve(PAGE);
            let state = self.lock();
            let mut rest = state.live.range(first..=last);
            records.extend(rest.by_ref().take(PAGE).map(|(_, (_, record))| record.clone()));
            from = rest.next().map(|(&id, _)| id);
        }
        records
    }
}

fn sleep<'a, T>(
    condvar: &Condvar,
    guard: MutexGuard<'a, T>,
    until: Option<Duration>,
) -> MutexGuard<'a, T> {
    match until {
        Some(until) => {
            let woken = condvar.wait_timeout(guard, until.saturating_sub(now()));
            woken.unwrap_or_else(PoisonError::into_inner).0
        }
        None => condvar.wait(guard).unwrap_or_else(PoisonError::into_inner),
    }
}
