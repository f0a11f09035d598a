//! What `batchwire unpack` and `inspect` make of a stream. An input is three settings and the stream.

#![no_main]

use std::sync::LazyLock;

use batchwire::stream::{Mode, Reader};
use batchwire_fuzz::packet::repair_all;
use batchwire_fuzz::samples::{ARRIVALS, MEANING};
use batchwire_fuzz::target::LIMITS;
use batchwire_fuzz_cli::formats::{Exclusions, npz};
use batchwire_fuzz_cli::{contents, region, run};

batchwire_fuzz::target!(seeds, check);

/// Rows may have no bytes, so that the limits do not bound their number.
const MAX_ROWS: u64 = 500;
const REPEATED: &[u8] = include_bytes!("../../data/stored/v1/program-repeated.bwire");
static DATED: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let table =
        b"t,gait\n2024-03-14T15:04:05Z,walk\n2024-03-14T15:04:06Z,run\n2024-03-15T00:00:00Z,walk\n";
    run("pack --rows 2", table).unwrap()
});
const READING: [&str; 4] = ["", "--reorder-window 3", "--zero-padding", "--ring"];
const COMMANDS: [&str; 8] = [
    "inspect",
    "inspect --json",
    "unpack --format csv --scaled",
    "unpack --format tsv --salvage --stamps --add row_index,row_time_us,row_wall_time_us",
    "unpack --format csv --salvage --all-sources --verbatim",
    "unpack --format safetensors --salvage --all-sources --start 1",
    "unpack --format csv --salvage --start 2 --stop 4294.9s",
    "unpack --format npz --salvage --wall-clock --start 2026-01-01T00:00:01Z",
];
/// For this command, the input has the text of `--start` in place of a stream.
const TIMES: u8 = 0xff;

fn seeds() -> Vec<Vec<u8>> {
    let streams = [ARRIVALS, MEANING, REPEATED, &DATED, &[MEANING, ARRIVALS].concat()];
    let commands = 0..=COMMANDS.len() as u8;
    let seeds = commands.flat_map(|command| streams.map(|it| [&[command, 1, 0x20], it].concat()));
    let times = ["-1.5e3", "2ms", "00:00:01.5", "2024-03-14", "2024-03-14T16:04:06+01:00"];
    let times =
        times.map(|time| [0, 1].map(|stream| [&[TIMES, stream, 0], time.as_bytes()].concat()));
    // Not every command suits every stream.
    seeds.chain(times.concat()).filter(|seed| check(seed).is_some()).collect()
}

fn check(input: &[u8]) -> Option<()> {
    let (&[command, reading, range], stream) = input.split_first_chunk()?;
    let mut stream = stream.to_vec();
    if command == TIMES {
        return check_times(&stream, reading);
    }
    repair_all(&mut stream);
    // The CLI's limits are larger, so what is over the small ones stops here.
    let mut reader = Reader::new(&stream[..]).with_mode(Mode::Salvage).with_limits(LIMITS);
    while let Some(packet) = reader.next_packet().ok()? {
        packet.fields().all(|field| field.rows() as u64 <= MAX_ROWS).then_some(())?;
    }
    (reader.report().packets > 0 && reader.report().unreadable == 0).then_some(())?;

    let reading = READING[usize::from(reading) % READING.len()];
    match COMMANDS.get(usize::from(command) % (COMMANDS.len() + 1)) {
        Some(command) => run(&format!("{command} {reading}"), &stream).ok().map(drop),
        None => check_range(&stream, reading, usize::from(range % 16), usize::from(range / 16) + 1),
    }
}

/// The rows from a time are the last rows of a stream whose times rise.
fn check_times(time: &[u8], stream: u8) -> Option<()> {
    let time = str::from_utf8(time).ok().filter(|time| !time.contains(char::is_whitespace))?;
    let stream = if stream.is_multiple_of(2) { &DATED[..] } else { MEANING };
    let part = run(&format!("unpack --format csv --start={time}"), stream).ok()?;
    let header = part.iter().position(|&byte| byte == b'\n').unwrap();
    assert!(run("unpack --format csv", stream).unwrap().ends_with(&part[header..]));
    Some(())
}

/// `--rows` gives those rows of the whole.
fn check_range(stream: &[u8], reading: &str, start: usize, len: usize) -> Option<()> {
    let arrays = |rows: &str| {
        let file = run(&format!("unpack --format npz --salvage {reading} {rows}"), stream).ok()?;
        let tables = npz::read(region(&file), &Exclusions::new(&[]), &LIMITS).ok()?;
        contents(tables).unwrap()
    };
    let (whole, part) = (arrays("")?, arrays(&format!("--rows {start}:{}", start + len))?);
    // A 0-d value is kept if its packet has such a row, so only one field is sure to be counted.
    if let ([(column, whole)], [(_, part)]) = (&whole[..], &part[..]) {
        let [start, end] =
            [start, start + len].map(|row| whole.len().min(row * column.row_bytes()));
        assert_eq!(whole[start..end], *part);
    }
    Some(())
}
