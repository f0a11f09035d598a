//! Where a packet lies among its source's rows, and on its source's clock.

use crate::packet::header::Header;
use crate::packet::{Framed, Packet, PacketKind, Position};

/// Where a packet lies in its source's stream, as far as that can be known.
///
/// The sampling times of its rows are in [`Packet::position`](crate::packet::Packet::position).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub struct Placement {
    /// Counts the source's boots in this stream from 0. Unlike a boot id, it is never reused.
    pub boot_number: u64,
    /// The stamp's sequence number, unwrapped.
    pub sequence: u64,
    /// The stamp's time, unwrapped: when the packet was made, in microseconds on the source's clock.
    pub clock_us: u64,
    /// The index of its first row in that boot, counting dropped and lost rows. The other rows are
    /// consecutive. It is `None` if it is unknown, and is never a guess.
    pub first_index: Option<u64>,
    /// Whether its first row is known to come right after the last row of the source's previous
    /// packet.
    pub follows_on: bool,
    /// Whether the source may have dropped rows between two of its rows. Only a packet that does
    /// not state its index can leave that in doubt.
    pub may_have_hole: bool,
    /// Whether a later packet of its boot came before it.
    pub is_late: bool,
}

/// A run of a boot's rows that did not reach the reader's caller.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub struct Hole {
    /// The index of the first.
    pub first_index: u64,
    /// How many there are.
    pub rows: u64,
    /// How many of them the source dropped. The others were sent, and lost.
    pub dropped: u64,
}

/// A placement, in a form that can be kept beside a held packet.
pub(super) type Stored = [u8; 33];

impl Placement {
    /// The placement that a packet's own header implies.
    pub(crate) fn alone(outline: &Outline) -> Self {
        let Outline { header, first_index, last_time_us, .. } = *outline;
        let stamp = header.stamp;
        Self {
            sequence: stamp.sequence,
            clock_us: last_time_us.map_or(stamp.time_us, |time| outline.clock_after(time)),
            first_index,
            may_have_hole: first_index.is_none() && stamp.dropped > 0,
            ..Self::default()
        }
    }

    pub(super) fn store(&self) -> Stored {
        let numbers =
            [self.boot_number, self.sequence, self.clock_us, self.first_index.unwrap_or(0)];
        let flags = [self.first_index.is_some(), self.follows_on, self.may_have_hole, self.is_late];
        let mut stored = [flags.iter().rfold(0, |bits, &flag| bits << 1 | u8::from(flag)); _];
        stored[1..].copy_from_slice(bytemuck::bytes_of(&numbers));
        stored
    }

    pub(super) fn load([flags, numbers @ ..]: Stored) -> Self {
        let [boot_number, sequence, clock_us, index]: [u64; 4] = bytemuck::cast(numbers);
        let [has_index, follows_on, may_have_hole, is_late] =
            core::array::from_fn(|bit| flags >> bit & 1 != 0);
        let first_index = has_index.then_some(index);
        Self { boot_number, sequence, clock_us, first_index, follows_on, may_have_hole, is_late }
    }
}

impl Packet<'_> {
    /// Gives a packet that has been copied and parsed again the placement that a reader found.
    #[doc(hidden)]
    #[must_use]
    pub fn placed(mut self, placement: Placement) -> Self {
        self.placement = placement;
        self
    }
}

/// Everything about a packet that is needed to track its source. None of it is in the body.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Outline {
    pub(super) header: Header,
    pub(super) checksum: u32,
    /// The index and the time that it states.
    pub(super) first_index: Option<u64>,
    pub(super) last_time_us: Option<u64>,
}

impl Outline {
    /// `bytes` start with `header`, and have its directory too. Malformed items count as absent
    /// here, and are refused when the packet is opened.
    pub(crate) fn new(header: Header, bytes: &[u8]) -> Self {
        Self::with_position(header, bytes, Framed { header, bytes }.position().unwrap_or(None))
    }

    pub(crate) fn with_position(header: Header, bytes: &[u8], at: Option<Position<'_>>) -> Self {
        Self {
            header,
            checksum: header.stated_checksum(bytes),
            first_index: at.map(|position| position.first_index()),
            last_time_us: at.and_then(|position| position.last_time_us()),
        }
    }

    pub(super) fn is_recording(&self) -> bool {
        self.header.stamp.kind == PacketKind::Recording
    }

    /// Masks of the bits that the header stores of the sequence number, and of the dropped rows and
    /// the time.
    pub(super) fn masks(&self) -> (u64, u64) {
        if self.header.wide { (u64::MAX, u64::MAX) } else { ((1 << 24) - 1, (1 << 32) - 1) }
    }

    /// The header's time, unwrapped, given a time that is less than a wrap before it. A clock that
    /// steps back by up to 16 seconds is not treated as having wrapped.
    pub(super) fn clock_after(&self, earlier: u64) -> u64 {
        self.clock_from(earlier.saturating_sub(1 << 24))
    }

    /// The same, given a time that is less than a wrap after it.
    pub(super) fn clock_before(&self, later: u64) -> u64 {
        self.clock_from(later.saturating_sub((1 << 32) - (1 << 24)))
    }

    fn clock_from(&self, earliest: u64) -> u64 {
        // A wide header has room for 64 bits, but a board's clock may have only 32.
        let time = self.header.stamp.time_us;
        let may_wrap = self.is_recording() && time >> 32 == 0;
        let mask = if may_wrap { u32::MAX.into() } else { self.masks().1 };
        earliest.wrapping_add(time.wrapping_sub(earliest) & mask)
    }
}
