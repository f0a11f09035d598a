//! Shares the blocks of a large batch among threads.
//!
//! The threads start and end within each call. That costs some tens of microseconds, and in return
//! nothing is left running that a `fork` could break.

use std::sync::{Mutex, PoisonError};
use std::thread;

use batchwire_core::adapter::{Executor, Lend, Memory, OneThread, Op, Plan, Scratch, Spread};

use crate::schema::Schema;
use crate::{Result, heap};

/// A thread is worth starting for this many bytes of work.
const BYTES_PER_THREAD: usize = 4 << 20;

/// How many threads to use for `bytes` of work, when `setting` are allowed. 0 allows one per core.
pub(crate) fn worth_using(setting: usize, bytes: impl FnOnce() -> usize) -> usize {
    let useful = if setting == 1 { 1 } else { bytes() / BYTES_PER_THREAD };
    match (setting, useful) {
        (_, ..=1) => 1,
        (0, _) => thread::available_parallelism().map_or(1, |cores| useful.min(cores.get())),
        _ => useful.min(setting),
    }
}

/// Does every job, on this thread and up to `threads - 1` others.
pub(crate) fn share<J>(
    threads: usize,
    jobs: impl Iterator<Item = J> + Send,
    run: impl Fn(J) + Sync,
) {
    let jobs = Mutex::new(jobs);
    let take = || jobs.lock().unwrap_or_else(PoisonError::into_inner).next();
    let work = || std::iter::from_fn(take).for_each(&run);
    thread::scope(|scope| {
        for _ in 1..threads {
            // If a thread cannot be started, the others do its share.
            drop(thread::Builder::new().name("batchwire-codec".into()).spawn_scoped(scope, work));
        }
        work();
    });
}

/// Runs a plan on at most this many threads. 0 means one per core.
#[derive(Clone, Copy, Debug)]
pub struct Threads(pub usize);

impl Executor for Threads {
    fn execute<'a>(
        self,
        plan: impl Plan<'a>,
        memory: &mut (impl Memory + ?Sized),
        scratch: &Scratch<impl Lend>,
    ) -> Result<()> {
        let threads = worth_using(self.0, || memory.fields().map(|field| field.len()).sum());
        let (log, schema, mut deferred) = (plan.log(), plan.schema(), Vec::new());
        OneThread.execute(
            Small { plan, deferred: (threads > 1).then_some(&mut deferred) },
            memory,
            scratch,
        )?;
        if deferred.is_empty() {
            return Ok(());
        }

        deferred.sort_unstable_by_key(|(_, op)| (op.place.field, op.place.start));
        let (mut jobs, mut ops) = (Vec::new(), deferred.iter().peekable());
        heap::reserve(&mut jobs, deferred.len())?;
        for (field, mut rest) in memory.fields().enumerate() {
            let mut passed = 0;
            while let Some((turn, op)) = ops.next_if(|(_, op)| op.place.field == field) {
                let output;
                (output, rest) = rest.split_at(op.place.start - passed).1.split_at(op.place.len);
                passed = op.place.start + op.place.len;
                jobs.push((*turn, op, output));
            }
        }
        // The error of the earliest operation, so that it does not depend on which thread ran first.
        let earliest = Mutex::new((usize::MAX, Ok(())));
        share(threads, jobs.into_iter(), |(turn, op, output)| {
            if let Err(kind) = op.decode(log, output) {
                let mut earliest = earliest.lock().unwrap_or_else(PoisonError::into_inner);
                if turn < earliest.0 {
                    *earliest = (turn, Err(op.error(schema, kind)));
                }
            }
        });
        earliest.into_inner().unwrap_or_else(PoisonError::into_inner).1
    }
}

/// A plan without the operations that are worth handing to other threads. It sets those aside, each
/// with its position in the plan.
struct Small<'d, 'a, P> {
    plan: P,
    deferred: Option<&'d mut Vec<(usize, Op<'a>)>>,
}

impl<'a, P: Plan<'a>> Plan<'a> for Small<'_, 'a, P> {
    type Log = P::Log;

    fn log(&self) -> &'a P::Log {
        self.plan.log()
    }

    fn schema(&self) -> Schema<'a> {
        self.plan.schema()
    }

    fn for_each(mut self, mut each: impl FnMut(Op<'a>) -> Result<()>) -> Result<()> {
        let log = self.log();
        self.plan.for_each(|op| match &mut self.deferred {
            // Handing over a tiny operation costs more than running it, and only one thread can
            // borrow the scratch.
            Some(deferred)
                if op.place.len >= 4096
                    && op.place.spread == Spread::Contiguous
                    && op.bytes(log).is_some() =>
            {
                heap::reserve(deferred, 1).map(|()| deferred.push((deferred.len(), op)))
            }
            _ => each(op),
        })
    }
}
