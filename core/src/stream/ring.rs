//! Finds where a recording starts in memory that was written as a ring.

use core::ops::Range;

use super::arrival;
use super::scanner::{Found, Scanner};
use crate::packet::PacketKind;
use crate::packet::header::Header;
use crate::{Error, Limits, Storage};

/// The maximum number of sources whose sequence numbers are considered.
const SOURCES: usize = 16;

/// The part of a ring buffer that holds its packets, from the oldest to the newest.
///
/// What lies between the newest and the oldest is left out: erased bytes, and the remains of
/// packets that were partly overwritten.
///
/// ```
/// use batchwire_core::Limits;
/// use batchwire_core::stream::Ring;
///
/// let flash = [0xff; 4096];
/// let read = |offset: u64, bytes: &mut [u8]| {
///     bytes.copy_from_slice(&flash[offset as usize..][..bytes.len()]);
///     Ok::<(), batchwire_core::Error>(())
/// };
/// let ring = Ring::find(4096, &mut [0u8; 512][..], &Limits::DEFAULT, read)?;
/// for part in ring.parts() {
///     let _input_for_a_reader = &flash[part.start as usize..part.end as usize];
/// }
/// # Ok::<(), batchwire_core::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Ring {
    size: u64,
    start: u64,
    len: u64,
}

impl Ring {
    /// Scans `size` bytes in two passes. `read` fills a buffer with the bytes at an offset.
    ///
    /// `scratch` must hold the largest packet and 71 bytes more, or be able to grow. If no packet
    /// is found, the ring is all of the bytes, in their stored order.
    pub fn find<E: From<Error>>(
        size: u64,
        mut scratch: impl Storage,
        limits: &Limits,
        mut read: impl FnMut(u64, &mut [u8]) -> Result<(), E>,
    ) -> Result<Self, E> {
        let mut chains = heapless::Vec::<Chain, SOURCES>::new();
        let follow = |packet: Seen| {
            let Header { stamp, .. } = packet.header;
            if stamp.kind == PacketKind::Standalone || arrival::may_be_note(&packet.header) {
                return;
            }
            match chains.iter_mut().find(|chain| chain.first.header.stamp.source == stamp.source) {
                Some(chain) => chain.link(packet, false),
                None => drop(chains.push(Chain { first: packet, last: packet, weakest: None })),
            }
        };
        let Some((first, again)) = scan(size, &mut scratch, limits, &mut read, follow)? else {
            return Ok(Self { size, start: 0, len: size });
        };
        for chain in &mut chains {
            let stray_before = chain.first.stray_before + (again.stray_before - first.stray_before);
            chain.link(Seen { stray_before, ..chain.first }, true);
        }

        // The ring's seam lies within each source's least plausible link. Among the places that
        // most sources agree on, choose the one with the most bytes that are not in a packet.
        let (mut best, mut before) = (None, None::<Seen>);
        let mut weigh = |packet: Seen| {
            let Some(before) = before.replace(packet) else { return };
            let start = packet.offset % size;
            let links = chains.iter().filter_map(|chain| chain.weakest);
            let votes = links.filter(|link| link.spans(start)).count();
            let stray = packet.stray_before - before.stray_before;
            best = best.max(Some((votes, stray, packet.offset)));
        };
        scan(size, &mut scratch, limits, &mut read, &mut weigh)?;
        weigh(again);
        let (_, stray, offset) = best.unwrap_or_default();
        Ok(Self { size, start: offset % size, len: size.saturating_sub(stray) })
    }

    /// The two ranges to read, in this order. The second is empty unless the packets wrap around
    /// the end.
    pub fn parts(&self) -> [Range<u64>; 2] {
        let first = self.len.min(self.size - self.start);
        [self.start..self.start + first, 0..self.len - first]
    }
}

#[derive(Clone, Copy)]
struct Seen {
    header: Header,
    offset: u64,
    /// The bytes before it that are in no packet.
    stray_before: u64,
}

/// One source's packets, in the order in which they lie.
struct Chain {
    first: Seen,
    last: Seen,
    weakest: Option<Link>,
}

/// Joins two packets of a source, at the offsets `from` and `to`.
#[derive(Clone, Copy)]
struct Link {
    from: u64,
    to: u64,
    /// How strongly the sequence numbers suggest that the second packet was written right after the
    /// first.
    strength: u8,
    stray: u64,
}

impl Chain {
    fn link(&mut self, next: Seen, goes_round: bool) {
        let (before, after) = (self.last.header.stamp, next.header.stamp);
        let mask = if next.header.wide { u64::MAX } else { (1 << 24) - 1 };
        let gap = after.sequence.wrapping_sub(before.sequence).wrapping_sub(1) & mask;
        let goes_on = before.boot == after.boot && gap <= mask / 2;
        let stray = next.stray_before.saturating_sub(self.last.stray_before);
        // A gap or a reboot explains a link, and stray bytes hint at the seam. A boot that starts
        // where the memory does is most likely the first, and so explains nothing.
        let is_reboot = after.sequence == 0 && !goes_round;
        let strength = match (goes_on, is_reboot, stray) {
            (false, false, 1..) => 0,
            (false, true, 1..) => 1,
            (false, false, 0) => 2 + u8::from(after.sequence == 0),
            (true, ..) if gap == 0 => 6,
            (true, _, 1..) => 4,
            (_, _, 0) => 5,
        };
        let link = Link { from: self.last.offset, to: next.offset, strength, stray };
        if self.weakest.is_none_or(|old| (strength, old.stray) <= (old.strength, stray)) {
            self.weakest = Some(link);
        }
        self.last = next;
    }
}

impl Link {
    /// Whether the place just before the packet at `offset` lies in it.
    fn spans(&self, offset: u64) -> bool {
        let (is_after, is_before) = (self.from < offset, offset <= self.to);
        if self.from < self.to { is_after && is_before } else { is_after || is_before }
    }
}

/// Calls `each` for every packet that starts in the ring, including the one that wraps around its
/// end. Returns the first packet, and that packet again one lap later.
fn scan<E: From<Error>>(
    size: u64,
    scratch: impl Storage,
    limits: &Limits,
    mut read: impl FnMut(u64, &mut [u8]) -> Result<(), E>,
    mut each: impl FnMut(Seen),
) -> Result<Option<(Seen, Seen)>, E> {
    let (mut scanner, mut fed) = (Scanner::new(scratch), 0);
    let (mut first, mut in_packets) = (None, 0);
    while scanner.offset() < size {
        match scanner.next(limits, false)? {
            Found::Packet(header) if scanner.offset() < size => {
                let offset = scanner.offset();
                let seen = Seen { header, offset, stray_before: offset - in_packets };
                first.get_or_insert(seen);
                each(seen);
                in_packets += header.packet_len();
                scanner.consume(header.packet_len() as usize);
            }
            Found::Run(_) => {}
            Found::NeedInput if fed / 2 >= size => scanner.end_input(),
            Found::NeedInput => {
                let space = scanner.space();
                let len = (space.len() as u64).min(size - fed % size) as usize;
                read(fed % size, &mut space[..len])?;
                scanner.filled(len);
                fed += len as u64;
            }
            Found::Packet(_) | Found::End => break,
        }
    }
    Ok(first.map(|first| {
        let stray_before = first.stray_before + size.saturating_sub(in_packets);
        (first, Seen { offset: first.offset + size, stray_before, ..first })
    }))
}
