//! How `max_bytes` is shared out.

use batchwire_core::adapter::plane::hint::Hint;

use super::layout::Layout;
use super::planes::FARTHEST;
use super::priorities::SMALLEST_PAGE;

const KIB: usize = 1 << 10;
const MIB: usize = 1 << 20;

#[derive(Clone, Copy)]
pub(super) struct Budget {
    pub(super) page_bytes: usize,
    pub(super) spare_pages: usize,
    /// How far back in the log a row may find a plane or a key frame. What it finds stays as long
    /// as the row does, so this bounds the memory that rows which have left can tie up.
    pub(super) reach: u64,
    /// The slots of the table of recent planes: a power of two.
    pub(super) slots: usize,
    /// The rows in each packet of a saved buffer.
    pub(super) packet_rows: usize,
    /// The most that the buffer takes while it is loaded. The rest is for the packet in hand.
    /// No release may lower it by more than it is over `when_adding`, or old saves would not fit.
    pub(super) when_loading: usize,
    /// The most that it takes while rows are added. Loading is left a little more, for a release
    /// that keeps rows in another way than the one that saved them.
    pub(super) when_adding: usize,
}

impl Budget {
    pub(super) fn new(max_bytes: usize, layout: &Layout) -> Self {
        let power_of_two = |share: usize, least, most| 1 << share.clamp(least, most).ilog2();
        // The system allocator rounds larger blocks up to whole pages of its own.
        let page_bytes: usize = power_of_two(max_bytes / 512, SMALLEST_PAGE, 64 * KIB);

        let rows = |count: usize| layout.plane_bytes.saturating_mul(count);
        let reach = (max_bytes / 32).max(rows(32).min(max_bytes / 8));
        let reach = reach.min(rows(64).clamp(16 * MIB, FARTHEST / 2));

        let saved_row = layout.plain_bytes + layout.plane_bytes + metadata_bytes(layout);
        let packet_rows = ((max_bytes / 256).min(2 * MIB) / saved_row).max(1);
        // A packet decoded, and a reader's buffer both before and after it grows.
        let transfer = (packet_rows * saved_row).saturating_mul(4).saturating_add(96 * KIB);
        let when_loading = max_bytes - transfer.min(max_bytes / 8);
        Self {
            page_bytes,
            spare_pages: (max_bytes / page_bytes / 6).clamp(2, 1024),
            reach: reach as u64,
            slots: power_of_two(max_bytes / (8 * KIB), 64, 16 * KIB),
            packet_rows,
            when_loading,
            when_adding: when_loading.saturating_sub(max_bytes / 64 + 2 * page_bytes),
        }
    }
}

/// The most that a saved row has besides its fields: its mass, and its hints.
pub(super) fn metadata_bytes(layout: &Layout) -> usize {
    size_of::<f32>() + layout.planes * Hint::LONGEST
}
