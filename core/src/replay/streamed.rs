//! Runs a replay buffer's or an epoch's plan for a batch that is too large to stay in the cache.
//!
//! An ordinary store first reads its cache line from memory, and pushes the key frames out of the
//! cache. So planes are decoded on the stack, and go to the batch with non-temporal stores.

#![allow(unsafe_code)]

use super::HEADER;
use crate::Result;
use crate::plan::{Coded, Coding, Executor, Lend, Memory, OneThread, Place, Plan, Scratch, Source};
use crate::write_only::{Byte, WriteOnly};

/// A smaller batch is better left in the cache for whoever reads it next.
const MIN_BATCH_BYTES: usize = 8 << 20;
/// The number of recent planes that are cached, since stacks of frames overlap, and the size of
/// each slot.
const SLOTS: usize = 6;
const SLOT_BYTES: usize = 8 << 10;
/// Much of a smaller plane would be on cache lines that it shares with others.
const MIN_PLANE_BYTES: usize = 1 << 10;

/// Produces the same bytes as [`OneThread`], and falls back to it for plans that would not gain.
#[derive(Clone, Copy, Debug)]
pub struct Streamed;

impl Executor for Streamed {
    fn execute<'a>(
        self,
        plan: impl Plan<'a>,
        memory: &mut (impl Memory + ?Sized),
        scratch: &Scratch<impl Lend>,
    ) -> Result<()> {
        let planes = MIN_PLANE_BYTES + HEADER..=SLOT_BYTES + HEADER;
        let is_suitable = || {
            plan.only_copies() || plan.mirrored().is_some_and(|log| planes.contains(&log.longest))
        };
        // Only images need staging, and interleaving them takes longer than their stores do.
        let has_images = || !scratch.staging.lend().as_mut().is_empty();
        if cfg!(all(target_arch = "x86_64", target_feature = "sse2"))
            && is_suitable()
            && memory.fields().map(|field| field.len()).sum::<usize>() >= MIN_BATCH_BYTES
            && !has_images()
        {
            return stream(plan, memory, &scratch.spill);
        }
        OneThread.execute(plan, memory, scratch)
    }
}

#[repr(align(64))]
struct Slots([[u8; SLOT_BYTES]; SLOTS]);

/// Every place of `plan` is contiguous. It is not inlined, so that only these plans need the stack.
#[inline(never)]
fn stream<'a>(
    plan: impl Plan<'a>,
    memory: &mut (impl Memory + ?Sized),
    spill: &impl Lend,
) -> Result<()> {
    let (log, schema, stores) = (plan.log(), plan.schema(), Stores);
    let (Slots(slots), mut latest, mut next) = (&mut Slots([[0; _]; _]), [None; SLOTS], 0);
    plan.for_each(
        #[inline(always)]
        |op| {
            let (coded, Place { field, start, len, .. }) = (Coded::of(&op), op.place);
            let (place, error) =
                (memory.field(field).part(start, len), |kind| op.error(schema, kind));
            match op.source {
                Source::Log { .. } if len >= MIN_PLANE_BYTES => {}
                Source::Bytes(bytes) if len >= MIN_PLANE_BYTES && op.coding == Coding::RAW => {
                    stores.copy(bytes, place);
                    return Ok(());
                }
                _ => return coded.decode(log, spill, place).map_err(error),
            }
            let slot = latest.iter().position(|other| *other == Some(coded)).unwrap_or(next);
            if latest[slot].replace(coded) != Some(coded) {
                next = (next + 1) % SLOTS;
                coded.decode(log, spill, u8::write_only(&mut slots[slot][..len])).map_err(error)?;
            }
            stores.copy(&slots[slot][..len], place);
            Ok(())
        },
    )
}

/// Makes non-temporal stores, and when it is dropped, the fence that must follow them.
struct Stores;

impl Stores {
    /// Fills `to` with `bytes`, which are as long.
    #[inline]
    fn copy(&self, bytes: &[u8], to: &mut WriteOnly) {
        assert!(bytes.len() == to.len());
        let head = (core::ptr::from_mut(to).addr().wrapping_neg() % 16).min(bytes.len());
        let ((to_head, to), (head, bytes)) = (to.split_at(head), bytes.split_at(head));
        let (body, tail) = bytes.as_chunks::<16>();
        let (to_body, to_tail) = to.split_at(size_of_val(body));
        to_head.copy_from(head);
        #[cfg(all(target_arch = "x86_64", target_feature = "sse2"))]
        // SAFETY: the target has SSE2. `to_body` is aligned and as long as `body`, whose bytes are
        // initialised. No operation touches another's place, and `self` fences before the plan ends.
        unsafe {
            let to = to_body.raw().as_mut_ptr().cast::<core::arch::x86_64::__m128i>();
            for (number, vector) in body.iter().enumerate() {
                core::arch::x86_64::_mm_stream_si128(to.add(number), bytemuck::cast(*vector));
            }
        }
        #[cfg(not(all(target_arch = "x86_64", target_feature = "sse2")))]
        to_body.copy_from(body.as_flattened());
        to_tail.copy_from(tail);
    }
}

impl Drop for Stores {
    fn drop(&mut self) {
        #[cfg(all(target_arch = "x86_64", target_feature = "sse2"))]
        // SAFETY: the target has SSE.
        unsafe {
            core::arch::x86_64::_mm_sfence();
        }
    }
}
