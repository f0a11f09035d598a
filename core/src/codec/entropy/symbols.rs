//! How a sequence's three numbers become symbols, which have few values and so code well.

/// The shortest match that the format can hold.
pub(super) const MIN_MATCH: usize = 4;
/// The number of bits below a number's top bit that are part of its symbol.
const KEPT_BITS: u32 = 2;
/// The number of symbols for values below 2^23, which exceeds any block's length.
pub(super) const NUMBER_SYMBOLS: u8 = (23 - KEPT_BITS as u8 + 1) << KEPT_BITS;
/// The number of recent offsets. Symbols below this are ranks among them.
pub(super) const RECENT: u8 = 16;

/// The symbol of `number`, and its number of extra low bits.
#[inline(always)]
pub(super) fn split(number: u32) -> (u8, u32) {
    let extra = (number | 1 << KEPT_BITS).ilog2() - KEPT_BITS;
    (((extra << KEPT_BITS) + (number >> extra)) as u8, extra)
}

/// The base value of `symbol`, and the number of extra bits to add to it.
pub(super) const fn range(symbol: u8) -> (u32, u32) {
    let extra = (symbol as u32 >> KEPT_BITS).saturating_sub(1);
    ((symbol as u32 - (extra << KEPT_BITS)) << extra, extra)
}

/// The move-to-front order of the recent offsets' slots, four bits per rank, starting at the low
/// end. The offsets themselves never move.
#[derive(Clone, Copy)]
pub(super) struct Ranks(u64);

impl Ranks {
    pub(super) const FIRST: Self = Self(0xfedc_ba98_7654_3210);
    /// What the slots hold at first.
    pub(super) const OFFSETS: [u32; RECENT as usize] =
        [1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16];

    /// The rank of `slot`, which is less than [`RECENT`].
    #[inline(always)]
    pub(super) fn of(self, slot: u8) -> u8 {
        const ONES: u64 = u64::MAX / 15;
        let others = self.0 ^ (ONES * u64::from(slot));
        ((others.wrapping_sub(ONES) & !others & ONES << 3).trailing_zeros() / 4) as u8
    }

    /// Moves the slot of `rank`, which is less than [`RECENT`], to the front, and returns it.
    #[inline(always)]
    pub(super) fn promote(&mut self, rank: u8) -> usize {
        let (slot, behind) = (self.0 >> (4 * rank) & 15, !15 << (4 * rank));
        self.0 = self.0 & behind | self.0 << 4 & !behind | slot;
        slot as usize
    }
}
