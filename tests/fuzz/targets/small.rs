//! The small level. An input is four settings and then bytes, which are taken as rows to encode or
//! as a block to decode.

#![no_main]

use std::collections::HashMap;

use batchwire::adapter::FILTER_NAMES;
use batchwire::packet::Packet;
use batchwire::{ArrayView, DType, Filter, Level, Packer, unpack};
use batchwire_fuzz::lz4::STORED;
use batchwire_fuzz::packet::{repair_whole, varint};
use batchwire_fuzz::samples::drifting;
use batchwire_fuzz::target::LIMITS;

batchwire_fuzz::target!(seeds, check);

/// In the first setting, beside a filter's place in the list.
const DECODE: u8 = 0x80;
/// In an entry's first byte.
const SMALL: u8 = 0x20;
const SENSOR: u8 = 2;

fn seeds() -> Vec<Vec<u8>> {
    let mut seeds = Vec::new();
    let letters =
        Vec::from_iter((0..1024u32).map(|n| ((n * n).wrapping_mul(0x9e37_79b9) >> 29) as u8));
    for rows in [drifting(1024, 16), letters[..200].repeat(6)[..1024].to_vec(), letters] {
        seeds.extend(
            (0..FILTER_NAMES.len() as u8).map(|job| [&[job, 63, 3, 3], &rows[..]].concat()),
        );
        for filter in [Filter::Auto, Filter::Sensor] {
            let mut packer = Packer::new().with_filter(filter).with_level(Level::Small);
            let bytes = packer.pack(&ArrayView::new(&rows, &[64, 4, 4]).unwrap()).unwrap();
            let field = Packet::parse(bytes, &LIMITS).unwrap().fields().next().unwrap();
            let block = &bytes[bytes.len() - field.encoded_len()..bytes.len() - 4];
            if block.len() < rows.len() && matches!(field.filter(), Filter::None | Filter::Sensor) {
                seeds.push([&[DECODE, 63, 3, 3], block].concat());
            }
        }
    }
    seeds
}

fn check(input: &[u8]) -> Option<()> {
    let (&[job, rows, height, width], bytes) = input.split_first_chunk()?;
    let shape = [rows, height, width].map(|len| usize::from(len) + 1);
    let len = shape.iter().product::<usize>();
    if len > 1 << 17 || bytes.is_empty() {
        return None;
    } else if job & DECODE == 0 {
        // Few bytes thus make many rows, with repeats at any distance.
        let content = &bytes.repeat(len.div_ceil(bytes.len()))[..len];
        let (array, filter) = (ArrayView::new(content, &shape).unwrap(), usize::from(job));
        let packer = Packer::new().with_filter(FILTER_NAMES[filter % FILTER_NAMES.len()].1);
        let mut packer = packer.with_level(Level::Small);
        assert!(unpack(packer.pack(&array).unwrap()).unwrap().array(0).unwrap() == array);
        return Some(());
    } else if bytes.len() >= len {
        return None;
    }
    // The filter's own decoder has another target, so here it is trusted.
    let unfiltered = |block: &[u8]| decode(SENSOR, shape, block);
    let (&form, mut rest) = bytes.split_first()?;
    let expected = match form {
        0 => coded(&mut rest, len).filter(|_| rest.is_empty()),
        1 => unfiltered(rest),
        2 => parts(rest, len).and_then(|block| unfiltered(&block)),
        _ => None,
    };
    assert!(decode(SMALL | SENSOR, shape, bytes) == expected);
    expected.map(drop)
}

/// Decodes `block` as the one block of a packet with this entry.
fn decode(entry: u8, [rows, height, width]: [usize; 3], block: &[u8]) -> Option<Vec<u8>> {
    let none = ArrayView::from_bytes(DType::U8, &[0, height, width], &[]).unwrap();
    let mut packet = Packer::new().with_filter(Filter::None).pack(&none).unwrap().to_vec();
    *packet.last_mut().unwrap() = entry;
    packet[26..28].copy_from_slice(&(rows as u16).to_le_bytes());
    packet.extend([0x04, 0x22, 0x4d, 0x18, 0x60, 0x50, 0xfb]);
    packet.extend([&(block.len() as u32 | STORED).to_le_bytes(), block, &[0; 4]].concat());
    repair_whole(&mut packet);
    let mut output = vec![0xaa; rows * height * width];
    let field = Packet::parse(&packet, &LIMITS).ok()?.fields().next()?;
    field.decode_into(&mut output).ok().map(|()| output)
}

// The rest follows the words of `docs/format.md`.

fn parts(mut input: &[u8], len: usize) -> Option<Vec<u8>> {
    let (total, mut block) = (varint(&mut input).filter(|&total| total < len)?, Vec::new());
    while block.len() < total {
        let part = varint(&mut input).filter(|part| (1..=total - block.len()).contains(part))?;
        block.extend(coded(&mut input, part)?);
    }
    input.is_empty().then_some(block)
}

fn coded(input: &mut &[u8], len: usize) -> Option<Vec<u8>> {
    let mut count = || varint(input).filter(|&count| count <= len);
    let (count, literal_count) = (count()?, count()?);
    let literals = array(input, literal_count)?;
    let [runs, lens, offsets] = [array(input, count)?, array(input, count)?, array(input, count)?];
    let mut extra = Bits(if count > 0 { sized(input)? } else { &[] }, 0);
    let (mut literals, mut bytes, mut recent) = (&literals[..], Vec::new(), Vec::from_iter(1..=16));
    for at in 0..count {
        bytes.extend(literals.split_off(..extra.number(runs[at])?)?);
        let end = Some(bytes.len() + extra.number(lens[at])? + 4).filter(|&end| end <= len)?;
        let offset = match offsets[at] {
            rank @ ..16 => recent.remove(rank.into()),
            symbol => extra.number(symbol - 16)?,
        };
        recent.truncate(15);
        recent.insert(0, offset);
        let from = bytes.len().checked_sub(offset).filter(|_| offset > 0)?;
        (from..end - offset).for_each(|at| bytes.push(bytes[at]));
    }
    bytes.extend(literals);
    (bytes.len() == len && extra.rest().is_empty()).then_some(bytes)
}

fn array(input: &mut &[u8], count: usize) -> Option<Vec<u8>> {
    if count == 0 {
        return Some(Vec::new());
    }
    let lanes = match input.split_off_first()? {
        0 => return input.split_off(..count).map(Vec::from),
        1 => return input.split_off_first().map(|&symbol| vec![symbol; count]),
        2 => 1,
        3 => 6,
        _ => return None,
    };
    let code = code(input)?;
    let mut bits: Vec<_> =
        (0..lanes).map(|_| Some(Bits(sized(input)?, 0))).collect::<Option<_>>()?;
    let symbols = (0..count).map(|at| bits[at % lanes].symbol(&code)).collect();
    bits.iter().all(|lane| lane.rest().is_empty()).then_some(symbols)?
}

/// Each symbol, by its codeword with a 1 put before it.
fn code(input: &mut &[u8]) -> Option<HashMap<usize, u8>> {
    let (mut bits, mut lens, mut sum) = (Bits(input, 0), Vec::new(), 0);
    let (mut next, mut len) = (0, 4);
    while sum < 2048 {
        next += bits.gamma()? - usize::from(lens.is_empty());
        for _ in 0..bits.gamma()? {
            let step = bits.gamma()? as i32 - 1;
            len += if step % 2 == 0 { step / 2 } else { -(step + 1) / 2 };
            lens.push((Some(len).filter(|len| (1..=11).contains(len))?, u8::try_from(next).ok()?));
            (next, sum) = (next + 1, sum + (2048 >> len));
        }
    }
    *input = bits.rest();
    lens.sort_unstable();
    let mut start = 2048;
    let codeword = |(len, symbol): (i32, u8)| {
        start += 2048 >> len;
        ((start >> (11 - len)) - 1, symbol)
    };
    (sum == 2048).then(|| lens.into_iter().map(codeword).collect())
}

fn sized<'a>(input: &mut &'a [u8]) -> Option<&'a [u8]> {
    let len = varint(input)?;
    input.split_off(..len)
}

/// Bytes, and how many of their bits have been read.
struct Bits<'a>(&'a [u8], usize);

impl<'a> Bits<'a> {
    /// `high`, followed by the next `count` bits.
    fn after(&mut self, high: usize, count: usize) -> Option<usize> {
        self.1 += count;
        let bit = |at: usize| Some(usize::from(self.0.get(at / 8)? >> (7 - at % 8) & 1));
        (self.1 - count..self.1).try_fold(high, |number, at| Some(2 * number + bit(at)?))
    }

    fn gamma(&mut self) -> Option<usize> {
        let zeros = (0..16).find(|_| self.after(0, 1) != Some(0))?;
        self.after(1, zeros).filter(|_| self.1 <= 8 * self.0.len())
    }

    fn number(&mut self, symbol: u8) -> Option<usize> {
        match usize::from(symbol) {
            number @ ..8 => Some(number),
            symbol @ ..88 => self.after(4 + symbol % 4, symbol / 4 - 1),
            _ => None,
        }
    }

    fn symbol(&mut self, code: &HashMap<usize, u8>) -> Option<u8> {
        let mut codeword = 1;
        while !code.contains_key(&codeword) {
            codeword = self.after(codeword, 1)?;
        }
        Some(code[&codeword])
    }

    fn rest(&self) -> &'a [u8] {
        self.0.get(self.1.div_ceil(8)..).unwrap_or_default()
    }
}
