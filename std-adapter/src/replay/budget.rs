//! How `max_bytes` is shared out.

use batchwire_core::adapter::{FARTHEST, Hint};

use super::pages::{PAGE_BYTES, RowLayout};

const KIB: usize = 1 << 10;
const MIB: usize = 1 << 20;

#[derive(Clone, Copy)]
pub(super) struct Budget {
    pub(super) max_bytes: usize,
    pub(super) page_bytes: usize,
    pub(super) spare_pages: usize,
    /// How far back in the log a row may always refer to a plane or a key frame. What it refers to
    /// stays for as long as the row does, so evicted rows may tie up this much memory.
    pub(super) reach: u64,
    /// The slots that the table of recent planes starts with, and may grow to: powers of two.
    pub(super) slots: usize,
    pub(super) most_slots: usize,
    /// The maximum that a packet of a saved buffer holds: rows, priorities, hints and blocks.
    pub(super) packet_bytes: usize,
    /// The most memory that loading a save by its hints may use, in its original budget or a larger
    /// one. The rest is for the packet that is being read.
    pub(super) when_loading: usize,
    /// The most memory that rows may use when they are added, or loaded without hints. So no save
    /// needs more than this. If old saves are to keep loading, a later release may spend at most
    /// the margin up to `when_loading`, whether on a larger store or on a lower `when_loading`.
    pub(super) when_adding: usize,
}

impl Budget {
    pub(super) fn new(max_bytes: usize, layout: &RowLayout) -> Self {
        let page_bytes = power_of_two(max_bytes / 512, *PAGE_BYTES.start(), *PAGE_BYTES.end());
        Self::with_pages(max_bytes, layout, page_bytes)
    }

    pub(super) fn with_pages(max_bytes: usize, layout: &RowLayout, page_bytes: usize) -> Self {
        let rows = |count: usize| layout.plane_bytes.saturating_mul(count);
        let reach = (max_bytes / 32).max(rows(32).min(max_bytes / 8));
        let reach = reach.min(rows(64).clamp(16 * MIB, FARTHEST / 2));

        let saved_row = saved_row_bytes(layout);
        let whole_rows = (max_bytes / 256).min(2 * MIB) / saved_row * saved_row;
        // A row's blocks are shorter than its planes.
        let packet_bytes = whole_rows.max(saved_row + layout.plane_bytes);
        // A packet decoded, and a reader's buffer both before and after it grows.
        let transfer = packet_bytes.saturating_mul(4).saturating_add(96 * KIB);
        let when_loading = max_bytes - transfer.min(max_bytes / 8);
        Self {
            max_bytes,
            page_bytes,
            spare_pages: (max_bytes / page_bytes / 6).clamp(2, 1024),
            reach: reach as u64,
            slots: power_of_two(max_bytes / (8 * KIB), 64, 16 * KIB),
            most_slots: power_of_two(max_bytes / KIB, 64, MIB),
            packet_bytes,
            when_loading,
            when_adding: when_loading.saturating_sub(max_bytes / 64 + 2 * page_bytes),
        }
    }
}

fn power_of_two(share: usize, least: usize, most: usize) -> usize {
    1 << share.clamp(least, most).ilog2()
}

/// The maximum size of a saved row, excluding its blocks.
pub(super) fn saved_row_bytes(layout: &RowLayout) -> usize {
    layout.plain_bytes + layout.plane_bytes + metadata_bytes(layout)
}

/// The maximum size of a saved row's priority and hints.
pub(super) fn metadata_bytes(layout: &RowLayout) -> usize {
    size_of::<f32>() + layout.planes * Hint::MAX_LEN
}
