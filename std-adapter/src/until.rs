//! Runs a long join so that another thread can stop it.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use batchwire_core::adapter::{Executor, Lend, Log, Memory, Op, Plan, Scratch};

use crate::schema::Schema;
use crate::threads::Threads;
use crate::{ErrorKind, Result, heap};

/// The flag is checked after this much, which takes some tens of milliseconds at most.
const PART_BYTES: usize = 64 << 20;
const PART_OPS: usize = 16 << 10;

/// As [`Threads`], but it gives up once the flag is set. It runs a plan in parts, so no operation
/// may depend on another, and none of a join's does.
#[derive(Clone, Copy, Debug)]
pub struct Until<'s>(pub Threads, pub &'s AtomicBool);

impl Executor for Until<'_> {
    fn execute<'a>(
        self,
        plan: impl Plan<'a>,
        memory: &mut (impl Memory + ?Sized),
        scratch: &Scratch<impl Lend>,
    ) -> Result<()> {
        let (Self(threads, stop), log, schema) = (self, plan.log(), plan.schema());
        let mut run = |ops: &mut Vec<Op<'a>>| match stop.load(Relaxed) {
            true => Err(ErrorKind::Truncated("a batch whose decoding was stopped").into()),
            false => threads.execute(Part { log, schema, ops }, memory, scratch),
        };
        let (mut ops, mut bytes) = (Vec::new(), 0);
        heap::reserve(&mut ops, PART_OPS)?;
        plan.for_each(|op| {
            ops.push(op);
            bytes += op.place.len;
            if bytes < PART_BYTES && ops.len() < PART_OPS {
                return Ok(());
            }
            bytes = 0;
            run(&mut ops)
        })?;
        run(&mut ops)
    }
}

/// Some of a plan's operations. Listing them empties the list.
struct Part<'o, 'a, L> {
    log: &'a L,
    schema: Schema<'a>,
    ops: &'o mut Vec<Op<'a>>,
}

impl<'a, L: Log + Sync + 'a> Plan<'a> for Part<'_, 'a, L> {
    type Log = L;

    fn log(&self) -> &'a L {
        self.log
    }

    fn schema(&self) -> Schema<'a> {
        self.schema
    }

    fn for_each(self, each: impl FnMut(Op<'a>) -> Result<()>) -> Result<()> {
        self.ops.drain(..).try_for_each(each)
    }
}
