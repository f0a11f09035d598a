//! A canonical Huffman code for bytes: how it is chosen, described, and looked up.

use super::bits::{BitReader, BitWriter};
use crate::ErrorKind;
use crate::wire::Cursor;

/// The maximum codeword length. It lets one 4 KiB table decode any codeword, and five codewords fit
/// in a word.
pub(super) const MAX_LEN: u32 = 11;
/// The number of [`MAX_LEN`]-bit values. A codeword of `len` bits is a prefix of `SPACE >> len` of
/// them.
const SPACE: usize = 1 << MAX_LEN;
/// A description's lengths are delta-coded, starting from this.
const FIRST_LEN: u8 = 4;
/// The maximum size of a description. A symbol takes at most two numbers of up to 256, and one
/// delta.
pub(super) const DESCRIPTION_ROOM: usize = BitWriter::room(256 * (17 + 17 + 9));

const BAD_CODE: ErrorKind = ErrorKind::Corrupt("a Huffman code's lengths do not make a code");

/// The lengths of a complete code's codewords.
pub(super) struct Code {
    /// Each symbol that has a codeword, in order, with its length.
    symbols: [(u8, u8); 256],
    used: usize,
}

/// Each symbol's codeword, and its length.
pub(super) struct Codewords {
    pub(super) bits: [u16; 256],
    pub(super) lens: [u8; 256],
}

/// The number of [`Table`] entries that one store fills.
const STORE: usize = 16;

/// For each value of the next [`MAX_LEN`] bits: a length in the low byte, and a symbol above it.
pub(super) type Table = [u16; SPACE + STORE];
pub(super) const BLANK_TABLE: Table = [0; _];

impl Code {
    /// A length-limited Huffman code for these `counts`. Each must be under 2^24, and at least two
    /// must be nonzero.
    #[inline(always)]
    pub(super) fn for_counts(counts: &[u32; 256]) -> Self {
        let (mut code, mut sorted) = (Self { symbols: [(0, 0); 256], used: 0 }, [0; 256]);
        for (symbol, &count) in counts.iter().enumerate() {
            code.symbols[code.used % 256].0 = symbol as u8;
            sorted[code.used % 256] = count << 8 | code.used as u32;
            code.used += usize::from(count > 0);
        }
        let sorted = &mut sorted[..code.used];
        sorted.sort_unstable();
        let mut rarest_first = sorted.iter();
        for (len, &count) in codewords_by_len(sorted).iter().enumerate().rev() {
            for key in rarest_first.by_ref().take(count) {
                code.symbols[*key as usize % 256].1 = len as u8;
            }
        }
        code
    }

    fn symbols(&self) -> &[(u8, u8)] {
        &self.symbols[..self.used]
    }

    /// The coded size in bits of symbols with these `counts`.
    #[inline(always)]
    pub(super) fn cost(&self, counts: &[u32; 256]) -> usize {
        let bits = |&(symbol, len)| counts[usize::from(symbol)] as usize * usize::from(len);
        self.symbols().iter().map(bits).sum()
    }

    /// Lists the runs of symbols that have codewords, with their lengths delta-coded.
    #[inline(always)]
    pub(super) fn describe<'a>(&self, output: &'a mut [u8; DESCRIPTION_ROOM]) -> &'a [u8] {
        let (mut bits, mut next, mut last) = (BitWriter::new(output), 0, FIRST_LEN);
        for run in self.symbols().chunk_by(|a, b| a.0 + 1 == b.0) {
            // Only the first run can have a gap of 0 before it.
            bits.gamma(usize::from(run[0].0) - next + usize::from(next == 0));
            bits.gamma(run.len());
            for &(_, len) in run {
                let step = len as i8 - core::mem::replace(&mut last, len) as i8;
                bits.gamma((step << 1 ^ step >> 7) as usize + 1);
            }
            next = usize::from(run[0].0) + run.len();
        }
        bits.finish()
    }

    /// Reads a description, which ends when the code is complete.
    #[inline(always)]
    pub(super) fn read(input: &mut Cursor<'_>) -> Result<Self, ErrorKind> {
        let mut code = Self { symbols: [(0, 0); 256], used: 0 };
        let (mut bits, mut next, mut taken) = (BitReader::new(input.0), 0, 0);
        let mut len = i32::from(FIRST_LEN);
        while taken < SPACE {
            let first = next + bits.gamma() - usize::from(next == 0);
            next = first + bits.gamma();
            if next > 256 {
                return Err(BAD_CODE);
            }
            for symbol in first..next {
                let zigzag = bits.gamma() as i32 - 1;
                len += zigzag >> 1 ^ -(zigzag & 1);
                if !(1..=MAX_LEN as i32).contains(&len) {
                    return Err(BAD_CODE);
                }
                code.symbols[code.used % 256] = (symbol as u8, len as u8);
                (code.used, taken) = (code.used + 1, taken + (SPACE >> len));
            }
        }
        input.take(bits.bytes_read())?;
        if taken == SPACE { Ok(code) } else { Err(BAD_CODE) }
    }

    /// The symbols by length and then by value, which is the order of their codewords.
    #[inline(always)]
    fn in_canonical_order<'a>(&self, sorted: &'a mut [(u8, u8); 256]) -> &'a [(u8, u8)] {
        let mut places = [0; 16];
        self.symbols().iter().for_each(|&(_, len)| places[usize::from(len) % 16] += 1);
        places.iter_mut().fold(0, |before, place| before + core::mem::replace(place, before));
        for &(symbol, len) in self.symbols() {
            let place = &mut places[usize::from(len) % 16];
            sorted[*place % 256] = (symbol, len);
            *place += 1;
        }
        &sorted[..self.used]
    }

    #[inline(always)]
    pub(super) fn codewords(&self) -> Codewords {
        let (mut words, mut at) = (Codewords { bits: [0; 256], lens: [0; 256] }, 0);
        for &(symbol, len) in self.in_canonical_order(&mut [(0, 0); 256]) {
            words.bits[usize::from(symbol)] = (at >> (MAX_LEN - u32::from(len))) as u16;
            words.lens[usize::from(symbol)] = len;
            at += SPACE >> len;
        }
        words
    }

    #[inline(always)]
    pub(super) fn fill(&self, table: &mut Table) {
        let mut at = 0;
        for &(symbol, len) in self.in_canonical_order(&mut [(0, 0); 256]) {
            let (entry, end) = (u16::from(symbol) << 8 | u16::from(len), at + (SPACE >> len));
            // A store may overshoot `end`, into the next symbol's entries or the table's padding.
            while at < end {
                table[at % SPACE..][..STORE].copy_from_slice(&[entry; STORE]);
                at += STORE;
            }
            at = end;
        }
    }
}

/// The number of codewords of each length. `sorted` has the counts in ascending order, each shifted
/// above a low byte that is ignored here.
fn codewords_by_len(sorted: &[u32]) -> [usize; MAX_LEN as usize + 1] {
    // Huffman's algorithm with two queues: of leaves, and of inner nodes, which are made in order.
    let (mut leaves, mut nodes, mut parents) = ([u32::MAX; 257], [u32::MAX; 256], [0; 256]);
    leaves.iter_mut().zip(sorted).for_each(|(leaf, key)| *leaf = key >> 8);
    let (mut leaf, mut node, root) = (0, 0, sorted.len() - 2);
    for made in 0..=root {
        let mut lightest = || {
            let (weight, is_leaf) = (leaves[leaf].min(nodes[node]), leaves[leaf] <= nodes[node]);
            // If the node is not taken now, this is written again when it is.
            parents[node] = made as u8;
            (leaf, node) = (leaf + usize::from(is_leaf), node + usize::from(!is_leaf));
            weight
        };
        nodes[made] = lightest() + lightest();
    }

    // Each level has two slots per inner node of the level above. Those that are not inner nodes
    // are leaves.
    let (mut by_len, mut first, mut above) = ([0; MAX_LEN as usize + 1], root, 1);
    for count in &mut by_len[1..MAX_LEN as usize] {
        let inner = first - parents[..first].partition_point(|&it| usize::from(it) < first);
        (*count, first, above) = (2 * above - inner, first - inner, inner);
    }
    let deepest = sorted.len() - by_len.iter().sum::<usize>();
    by_len[MAX_LEN as usize] = deepest;

    // Limit the length: each leaf that was too deep becomes the sibling of a shallower leaf, which
    // moves down one level.
    for _ in 2 * above..deepest {
        let len = (1..MAX_LEN as usize).rfind(|&len| by_len[len] > 0).unwrap_or(1);
        by_len[len] -= 1;
        by_len[len + 1] += 2;
        by_len[MAX_LEN as usize] -= 1;
    }
    by_len
}
