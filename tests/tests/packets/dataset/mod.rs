//! Files as a dataset. Every row follows from its number, so a wrong one shows.

mod bad_input;
mod epochs;
mod frames;
mod joins;
mod rows;
mod windows;

use std::fs;
use std::ops::Range;
use std::path::PathBuf;

use batchwire::dataset::{DatasetOptions, EpochOptions};
use batchwire::stream::{Mode, Writer};
use batchwire::{ArrayView, Batch, Dataset, Filter, Packable, Packer, pack};

struct Folder(tempfile::TempDir);

impl Folder {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn file(&self, name: &str, bytes: impl AsRef<[u8]>) -> PathBuf {
        let path = self.0.path().join(name);
        fs::write(&path, bytes).unwrap();
        path
    }

    fn open(&self, bytes: impl AsRef<[u8]>, options: &DatasetOptions) -> Dataset {
        let name = format!("{}.bwire", fs::read_dir(self.0.path()).unwrap().count());
        Dataset::open([self.file(&name, bytes)], options).unwrap()
    }
}

fn plain() -> DatasetOptions {
    DatasetOptions::new()
}

fn salvage() -> DatasetOptions {
    DatasetOptions::new().with_mode(Mode::Salvage)
}

/// The elements of a row of `wide`.
const WIDE: usize = 32;

fn wide(number: u32) -> [u32; WIDE] {
    std::array::from_fn(|at| number * 3 + (number.wrapping_mul(2_654_435_761) >> (at % 8 + 24)))
}

/// Lends the rows with these numbers. Every hundredth is `done`.
fn with_rows<T>(numbers: Range<u32>, take: impl FnOnce(&[(&str, ArrayView<'_>); 3]) -> T) -> T {
    let wide = Vec::from_iter(numbers.clone().flat_map(wide));
    let done = Vec::from_iter(numbers.clone().map(|number| number % 100 == 99));
    let numbers = Vec::from_iter(numbers);
    take(&[
        ("number", ArrayView::vector(&numbers)),
        ("wide", ArrayView::new(&wide, &[numbers.len(), WIDE]).unwrap()),
        ("done", ArrayView::vector(&done)),
    ])
}

/// A whole file, in packets of `packet_rows`. A block of `wide` has 256 rows.
fn whole(numbers: Range<u32>, packet_rows: usize) -> Vec<u8> {
    let packer = Packer::new().with_filter(Filter::Sensor);
    let mut writer = Writer::whole(Vec::new()).unwrap().with_packer(packer);
    for start in numbers.clone().step_by(packet_rows) {
        let end = numbers.end.min(start + packet_rows as u32);
        with_rows(start..end, |rows| writer.write(rows)).unwrap();
    }
    writer.finish().unwrap()
}

/// The numbers of a batch's rows, each of which it checks.
fn numbers(batch: &Batch) -> Vec<u32> {
    let numbers = batch.slice::<u32>("number").unwrap();
    let expected = Vec::from_iter(numbers.iter().copied().flat_map(wide));
    assert!(batch.slice::<u32>("wide").unwrap() == expected, "a wrong row");
    numbers.to_vec()
}

fn read_all(data: &Dataset) -> Batch {
    let mut batch = Batch::new();
    data.slice(0..data.len(), &mut batch).unwrap();
    batch
}

/// The numbers in each batch of an epoch.
fn epoch(data: &Dataset, size: usize, options: &EpochOptions) -> Vec<Vec<u32>> {
    let (mut batches, mut batch) = (data.batches(size, options).unwrap(), Batch::new());
    std::iter::from_fn(|| batches.read(&mut batch).unwrap().then(|| numbers(&batch))).collect()
}

fn sorted<T: Ord>(items: impl IntoIterator<Item = T>) -> Vec<T> {
    let mut items = Vec::from_iter(items);
    items.sort_unstable();
    items
}

/// A recording's packet, spelled as `docs/format.md` says.
#[derive(Clone, Copy, Default)]
struct Sent {
    source: u16,
    boot: u32,
    sequence: u32,
    time_us: u32,
    dropped: u32,
    /// The index of its first row, if it states that.
    index: Option<u64>,
    /// When its first row and its last were sampled.
    sampled_us: Option<(u64, u64)>,
}

impl Sent {
    fn of(self, value: &(impl Packable + ?Sized)) -> Vec<u8> {
        fn varint(bytes: &mut Vec<u8>, mut number: u64) {
            while number >= 0x80 {
                bytes.push(number as u8 | 0x80);
                number >>= 7;
            }
            bytes.push(number as u8);
        }
        let mut packet = pack(value).unwrap();
        let (has_several, mut item) = (packet[26..28] != [1, 0], Vec::new());
        self.index.inspect(|&index| varint(&mut item, index));
        if let Some((first, last)) = self.sampled_us {
            varint(&mut item, first);
            has_several.then(|| varint(&mut item, last - first));
        }
        if !item.is_empty() {
            packet.splice(40..40, [&[6, item.len() as u8], &item[..]].concat());
            let frame = u32::from_le_bytes(packet[4..8].try_into().unwrap());
            packet[4..8].copy_from_slice(&(frame + 2 + item.len() as u32).to_le_bytes());
        }
        packet[8] |= 1;
        packet[13..15].copy_from_slice(&self.source.to_le_bytes());
        packet[15..19].copy_from_slice(&self.boot.to_le_bytes());
        packet[19..22].copy_from_slice(&self.sequence.to_le_bytes()[..3]);
        packet[22..26].copy_from_slice(&self.time_us.to_le_bytes());
        packet[28..32].copy_from_slice(&self.dropped.to_le_bytes());
        seal(&mut packet);
        packet
    }

    fn rows(self, numbers: Range<u32>) -> Vec<u8> {
        with_rows(numbers, |rows| self.of(rows))
    }
}

/// Makes the checksums of a narrow packet right.
fn seal(packet: &mut [u8]) {
    let checksum = crc32fast::hash(&[&packet[40..], &packet[..34]].concat());
    packet[34..38].copy_from_slice(&checksum.to_le_bytes());
    let check = crc32fast::hash(&packet[..38]) as u16;
    packet[38..40].copy_from_slice(&check.to_le_bytes());
}

/// A collector's packet of `numbers`, which are their indices, sampled at 1 kHz.
fn collected(boot: u32, sequence: u32, numbers: Range<u32>) -> Vec<u8> {
    let sampled = (u64::from(numbers.start) * 1000, u64::from(numbers.end - 1) * 1000);
    let (index, time_us) = (Some(numbers.start.into()), sampled.1 as u32);
    Sent { boot, sequence, time_us, index, sampled_us: Some(sampled), ..Sent::default() }
        .rows(numbers)
}

/// The packets of `stream`, which is sound and has only narrow ones.
fn packets(mut stream: &[u8]) -> Vec<Vec<u8>> {
    let next = || {
        let frame = u32::from_le_bytes(stream.get(4..8)?.try_into().unwrap()) as usize;
        let len = 8 + frame + usize::from(u16::from_le_bytes([stream[32], stream[33]]));
        stream.split_off(..len).map(<[u8]>::to_vec)
    };
    std::iter::from_fn(next).collect()
}
