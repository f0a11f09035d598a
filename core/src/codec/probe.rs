//! Estimates a block's LZ4 size from a small sample.

use core::hint::select_unpredictable;
use core::ops::RangeInclusive;

use super::Block;
use super::geometry::Geometry;
use super::scan::MIN_SHAPED;
use super::search::Table;
use super::source::Source;
use crate::lz4::sequences::SEQUENCE_BYTES;
use crate::lz4::{MAX_OFFSET, MIN_MATCH};
use crate::simd::{Isa, Kernel, Level};

/// A compression ratio in fixed point: encoded bytes per [`WHOLE`] bytes of input.
pub(super) type Share = usize;
pub(super) const WHOLE: Share = 1 << 12;

/// The share that `left` bytes are of `plain`.
pub(super) fn share(left: usize, plain: usize) -> Share {
    (left as u64 * WHOLE as u64 / plain as u64) as Share
}

/// The size in bytes of each sample, or **site**.
pub(super) const SITE: usize = 64;

/// Estimates the compressed share from a few sites, using only the shape's offsets. The source must
/// be at least one site long.
pub(super) struct Shaped<'a, S> {
    pub(super) source: S,
    pub(super) geometry: &'a Geometry,
    pub(super) sites: usize,
}

impl<S: Source> Kernel for Shaped<'_, S> {
    type Output = Share;

    #[inline(always)]
    fn run<I: Isa>(self, isa: I) -> Share {
        let Self { source, geometry, sites } = self;
        let mut bytes = 0;
        for site in 0..sites {
            let at = scatter(site, source.len() - SITE + 1);
            bytes += shaped_bytes(isa, source, geometry, at);
        }
        bytes * (WHOLE / SITE) / sites
    }
}

/// The encoded size of the site at `at`, using only the shape's offsets.
#[inline(always)]
fn shaped_bytes(isa: impl Isa, source: impl Source, geometry: &Geometry, at: usize) -> usize {
    let (site, mut starts, mut is_whole) = (source.load(at), 0, false);
    for offset in geometry.offsets {
        if let Some(earlier) = at.checked_sub(offset.into()) {
            let mask = isa.equal_mask(&site, &source.load(earlier));
            let twos = mask & mask >> 1;
            starts |= twos & twos >> 2 & twos >> (MIN_SHAPED - 2);
            is_whole |= mask == u64::MAX;
        }
    }
    let covered = (0..MIN_SHAPED).fold(0, |covered, bit| covered | starts << bit);
    let sequences = if is_whole { 0 } else { (covered & !(covered << 1)).count_ones() as usize };
    covered.count_zeros() as usize + SEQUENCE_BYTES * sequences
}

/// Evenly spread positions below `len` that alias with no row length: the multiples of the golden
/// ratio, modulo 1.
#[inline(always)]
pub(super) fn scatter(sample: usize, len: usize) -> usize {
    let fraction = (sample as u32 + 1).wrapping_mul(0x9e37_79b9);
    ((u64::from(fraction) * len as u64) >> 32) as usize
}

/// Likely bounds on the thorough encoder's share, from one site in each of `sites` equal parts. It
/// looks only for matches that are long enough to beat the share `rival`.
pub(super) fn searched(block: &Block<'_>, sites: usize, rival: Share) -> RangeInclusive<Share> {
    let (bytes, geometry) = (block.bytes, &block.geometry);
    if bytes.len() < 2 * sites * SITE {
        return 0..=WHOLE;
    }
    let key_len = (SEQUENCE_BYTES * WHOLE / rival.max(1)).min(SITE / 2);
    let (sum, squares) =
        Level::best().run_in_own_frame(Searched { bytes, geometry, sites, key_len });
    let mean = sum * (WHOLE / SITE) / sites;
    let error = ((squares * sites - sum * sum) / (sites - 1)).isqrt() * (WHOLE / SITE) / sites;
    // The real encoder's table is fuller, so it finds more matches. That matters most when the
    // share is small.
    let missed = match mean.checked_sub(WHOLE / 2) {
        Some(over) => WHOLE / 8 - over.min(WHOLE / 2) * 3 / 16,
        None => mean * (WHOLE - mean * 3 / 2) / WHOLE,
    };
    mean.saturating_sub(2 * error + missed)..=mean + 2 * error
}

/// Sums the sites' encoded sizes, and their squares. Everything within a site's reach is hashed
/// sparsely, so that distant repeats are found too.
struct Searched<'a> {
    bytes: &'a [u8],
    geometry: &'a Geometry,
    sites: usize,
    /// The table is keyed on about this many bytes, so that short matches do not hide long ones.
    key_len: usize,
}

impl Kernel for Searched<'_> {
    type Output = (usize, usize);

    #[inline(always)]
    fn run<I: Isa>(self, isa: I) -> Self::Output {
        /// Short matches are mostly this near, and are looked for more closely.
        const NEAR: usize = 16 << 10;
        let Self { bytes, geometry, sites, key_len } = self;
        let part = (bytes.len() - SITE) / sites;
        let (mut indexed, mut sum, mut squares) = (0, 0, 0);
        Table::with(
            bytes.len() / 4,
            #[inline(always)]
            |mut table| {
                if key_len >= 8 {
                    table.hash_whole_words();
                }
                for site in 0..sites {
                    let at = site * part + scatter(site, part - SITE + 1);
                    for (reach, until, step) in [(MAX_OFFSET, NEAR, 32), (NEAR, 0, 8)] {
                        indexed = indexed.max(at.saturating_sub(reach) & !7);
                        while indexed + until < at {
                            table.replace(self.key(indexed), indexed);
                            indexed += step;
                        }
                    }
                    let left = self.searched_bytes(&mut table, at);
                    let left = left.min(shaped_bytes(isa, bytes, geometry, at));
                    (sum, squares) = (sum + left, squares + left * left);
                }
            },
        );
        (sum, squares)
    }
}

impl Searched<'_> {
    /// The first and the last word of the key at `at`, as one.
    #[inline(always)]
    fn key(&self, at: usize) -> u64 {
        let word = |at: usize| u64::from_le_bytes(self.bytes.load(at));
        word(at).wrapping_add(word(at + self.key_len.saturating_sub(8)) << 1)
    }

    /// The encoded size of the site at `start`, using matches from `table`.
    #[inline(always)]
    fn searched_bytes(&self, table: &mut Table<'_>, start: usize) -> usize {
        let (bytes, end) = (self.bytes, start + SITE);
        let (mut anchor, mut at, mut left) = (start, start, 0);
        while at + MIN_MATCH <= end {
            let offset = table.replace(self.key(at), at);
            // Empty slots are too common to branch on, so flip a bit to make their comparison fail.
            let is_valid = offset.wrapping_sub(1) < at;
            let earlier = u32::from_ne_bytes(bytes.load(select_unpredictable(
                is_valid,
                at.wrapping_sub(offset),
                at,
            )));
            if u32::from_ne_bytes(bytes.load(at)) != earlier ^ u32::from(!is_valid) {
                at += 1;
                continue;
            }
            let match_end = bytes.extend_by_words(at, offset, end);
            while at > anchor.max(offset) && bytes.same_byte(at - 1, offset) {
                at -= 1;
            }
            // A match is paid for in the site where it ends.
            left += at - anchor + if match_end < end { SEQUENCE_BYTES } else { 0 };
            (anchor, at) = (match_end, match_end);
        }
        left + end - anchor
    }
}

/// Whether lz4_flex finds anything in a few samples of `block`. `scratch` has room to encode it.
pub(super) fn has_near_repeats(block: &[u8], scratch: &mut [u8]) -> bool {
    let len = block.len().min(1024);
    let sample = &block[scatter(0, block.len() - len + 1)..][..len];
    super::general(sample, scratch).is_some_and(|left| left < len - len / 16)
}
