//! An array of bytes, Huffman-coded if that is worth its time.
//!
//! Huffman decoding is serial, so a long array is interleaved over several lanes, which the CPU
//! decodes in parallel.

use super::bits::{BitWriter, MAX_BITS, peek};
use super::code::{BLANK_TABLE, Code, Codewords, DESCRIPTION_ROOM, MAX_LEN, Table};
use crate::ErrorKind;
use crate::simd::{Isa, Kernel};
use crate::wire::{Cursor, Sink};

// An array's first byte.
const RAW: u8 = 0;
const REPEATED: u8 = 1;
const ONE_LANE: u8 = 2;
const MANY_LANES: u8 = 3;

const LANES: usize = 6;
/// From this many symbols on, the lanes are worth the byte or two that each costs.
const LONG: usize = 384;
/// The number of codewords that fit in one word.
const BURST: usize = (MAX_BITS / MAX_LEN) as usize;
/// Huffman coding is used only if it saves at least one byte in this many.
const MIN_GAIN: usize = 32;

/// The scratch size that [`Encode`] needs for `count` symbols.
pub(super) const fn room(count: usize) -> usize {
    let lane = if count < LONG { count } else { count / LANES + LONG };
    BitWriter::room(lane * MAX_LEN as usize)
}

/// Writes `symbols`, of which there must be fewer than 2^24. Their count is not written.
pub(super) struct Encode<'a, 'o> {
    pub(super) symbols: &'a [u8],
    pub(super) room: &'a mut [u8],
    pub(super) output: &'a mut Sink<'o>,
}

impl Kernel for Encode<'_, '_> {
    type Output = ();

    // These loops are scalar, so wider vectors would not help.
    const USES_AVX512: bool = false;

    #[inline(always)]
    fn run<I: Isa>(self, _: I) {
        let Self { symbols, room, output } = self;
        let Some(&first) = symbols.first() else { return };
        if symbols.iter().all(|&symbol| symbol == first) {
            return output.bytes(&[REPEATED, first]);
        }
        if let Some(counts) = counts_if_skewed(symbols) {
            let (code, mut description) = (Code::for_counts(&counts), [0; DESCRIPTION_ROOM]);
            let description = code.describe(&mut description);
            let is_long = symbols.len() >= LONG;
            let framing = description.len() + 2 * if is_long { LANES } else { 1 };
            if framing + code.cost(&counts) / 8 < symbols.len() - symbols.len() / MIN_GAIN {
                output.byte(if is_long { MANY_LANES } else { ONE_LANE });
                output.bytes(description);
                return match is_long {
                    true => write_lanes::<LANES>(symbols, &code.codewords(), room, output),
                    false => write_lanes::<1>(symbols, &code.codewords(), room, output),
                };
            }
        }
        output.byte(RAW);
        output.bytes(symbols);
    }
}

/// The histogram of `symbols`, or `None` if they are too few or too uniform for a code to pay.
#[inline(always)]
fn counts_if_skewed(symbols: &[u8]) -> Option<[u32; 256]> {
    const PIECE: usize = 256;
    const PIECES: usize = 32;
    let mut counts = Counts([[0; 256]; _]);
    if symbols.len() < 16 {
        return None;
    } else if symbols.len() > 4 * PIECES * PIECE {
        let mut sample = Counts([[0; 256]; _]);
        symbols.chunks_exact(symbols.len() / PIECES).for_each(|part| sample.add(&part[..PIECE]));
        sample.if_skewed()?;
    }
    counts.add(symbols);
    counts.if_skewed()
}

/// Four histograms, so that a run of one symbol does not serialise on a single counter.
struct Counts([[u32; 256]; 4]);

impl Counts {
    #[inline(never)]
    fn add(&mut self, symbols: &[u8]) {
        let (groups, rest) = symbols.as_chunks::<8>();
        for group in groups {
            for (place, &symbol) in group.iter().enumerate() {
                self.0[place % 4][usize::from(symbol)] += 1;
            }
        }
        rest.iter().for_each(|&symbol| self.0[0][usize::from(symbol)] += 1);
    }

    /// Returns the histogram, unless it is nearly uniform. If two random symbols are equal with
    /// probability `p`, the entropy is at least `-log2(p)` bits, which is a cheap bound on any
    /// code's gain.
    #[inline(always)]
    fn if_skewed(&self) -> Option<[u32; 256]> {
        /// A probability of 1/181 is 7.5 bits. The Shannon entropy is then about 7.75, and a code
        /// gains too little.
        const EVEN: u64 = 181;
        let [mut counts, b, c, d] = self.0;
        let (mut total, mut squares) = (0, 0);
        for symbol in 0..256 {
            counts[symbol] += b[symbol] + c[symbol] + d[symbol];
            let count = u64::from(counts[symbol]);
            (total, squares) = (total + count, squares + count * count);
        }
        ((squares - total) * EVEN > total * total).then_some(counts)
    }
}

#[inline(always)]
fn write_lanes<const N: usize>(
    symbols: &[u8],
    codewords: &Codewords,
    room: &mut [u8],
    output: &mut Sink<'_>,
) {
    let codeword = |symbol: u8| {
        let symbol = usize::from(symbol);
        (u64::from(codewords.bits[symbol]), u32::from(codewords.lens[symbol]))
    };
    for lane in 0..N {
        let (mut bits, mut rounds) = (BitWriter::new(room), symbols.chunks_exact(N * BURST));
        for round in &mut rounds {
            let (mut word, mut count) = (0, 0);
            for turn in 0..BURST {
                let (value, len) = codeword(round[turn * N + lane]);
                (word, count) = (word << len | value, count + len);
            }
            bits.write(word, count);
        }
        for &symbol in rounds.remainder().iter().skip(lane).step_by(N) {
            let (value, len) = codeword(symbol);
            bits.write(value, len);
        }
        output.sized(bits.finish());
    }
}

/// Decodes one array from the front of `input` into `symbols`.
pub(super) struct Decode<'a, 'i> {
    pub(super) input: &'a mut Cursor<'i>,
    pub(super) symbols: &'a mut [u8],
}

impl Kernel for Decode<'_, '_> {
    type Output = Result<(), ErrorKind>;

    // These loops are scalar, so wider vectors would not help.
    const USES_AVX512: bool = false;

    #[inline(always)]
    fn run<I: Isa>(self, _: I) -> Self::Output {
        let Self { input, symbols } = self;
        if symbols.is_empty() {
            return Ok(());
        }
        match input.byte()? {
            RAW => symbols.copy_from_slice(input.take(symbols.len())?),
            REPEATED => symbols.fill(input.byte()?),
            form @ (ONE_LANE | MANY_LANES) => {
                let mut table = BLANK_TABLE;
                Code::read(input)?.fill(&mut table);
                match form {
                    ONE_LANE => read_lanes::<1>(input, &table, symbols)?,
                    _ => read_lanes::<LANES>(input, &table, symbols)?,
                }
            }
            form => return Err(ErrorKind::Unknown { what: "form of array", code: form.into() }),
        }
        Ok(())
    }
}

#[inline(always)]
fn read_lanes<const N: usize>(
    input: &mut Cursor<'_>,
    table: &Table,
    symbols: &mut [u8],
) -> Result<(), ErrorKind> {
    // A malformed lane reads on into the following bytes, and is rejected at the end.
    let (all, mut positions, mut ends) = (input.0, [0; N], [0; N]);
    for lane in 0..N {
        let len = input.sized()?.len();
        ends[lane] = all.len() - input.0.len();
        positions[lane] = 8 * (ends[lane] - len);
    }
    let entry = |word: u64| table[(word >> (64 - MAX_LEN)) as usize];

    let mut rounds = symbols.chunks_exact_mut(N * BURST);
    for round in &mut rounds {
        let mut words = [0; N];
        for lane in 0..N {
            // A sentinel bit, which shifts up as bits are consumed and so counts them.
            words[lane] = peek(all, positions[lane]) | 1;
        }
        for turn in 0..BURST {
            for lane in 0..N {
                let entry = entry(words[lane]);
                words[lane] = words[lane].wrapping_shl(entry.into());
                round[turn * N + lane] = (entry >> 8) as u8;
            }
        }
        for lane in 0..N {
            positions[lane] += words[lane].trailing_zeros() as usize;
        }
    }
    for (symbol, lane) in rounds.into_remainder().iter_mut().zip((0..N).cycle()) {
        let entry = entry(peek(all, positions[lane]));
        (*symbol, positions[lane]) =
            ((entry >> 8) as u8, positions[lane] + usize::from(entry as u8));
    }
    match positions.map(|position| position.div_ceil(8)) == ends {
        true => Ok(()),
        false => Err(ErrorKind::Corrupt("a Huffman lane does not end with its last symbol")),
    }
}
