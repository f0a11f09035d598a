//! Files of base64: packets, or RLlib's payloads. An input is two settings, and then the text or
//! the packets or pickles to make it of.

#![no_main]

use std::io::Cursor;

use batchwire::{pack, rllib, text};
use batchwire_fuzz::lz4::{STORED, frame, model};
use batchwire_fuzz::samples::VALUES;
use batchwire_fuzz::target::LIMITS;
use batchwire_fuzz_cli::contents;
use batchwire_fuzz_cli::formats::{Content, payload};
use batchwire_fuzz_cli::input::Sequence;

batchwire_fuzz::target!(seeds, check);

// The bits of the first setting. The second is the width at which text is wrapped, or 0.
const PAYLOADS: u8 = 1;
const PARTS: u8 = 2;
const RETURNS: u8 = 4;
const UTF_8_MARK: u8 = 8;
const UTF_16: u8 = 16;

const BETWEEN: &[u8; 2] = b"\xfe\xfd";

fn seeds() -> Vec<Vec<u8>> {
    let mut seeds = Vec::new();
    for value in &VALUES[..2] {
        let (packet, payload) =
            (pack(value).unwrap(), rllib::pack(*value.leaf().unwrap()).unwrap());
        let pickle = model(&mut text::decode(&payload).unwrap(), false).unwrap();
        for (kind, line, part) in
            [(0, text::encode(&packet).unwrap(), packet), (PAYLOADS, payload, pickle)]
        {
            seeds.push([&[kind, 0], format!("{line}\n{line}\n").as_bytes()].concat());
            seeds.push([&[kind | PARTS | UTF_16, 0], &part[..], BETWEEN, &part].concat());
            seeds.push([&[kind | PARTS | RETURNS, 76], &part[..]].concat());
        }
    }
    seeds
}

fn check(input: &[u8]) -> Option<()> {
    let (&[setting, width], bytes) = input.split_first_chunk()?;
    if setting & PARTS == 0 {
        std::hint::black_box(Content::of(bytes));
        return check_text(setting, bytes);
    }
    let mut parts = vec![bytes];
    while let Some(at) = parts.last()?.windows(2).position(|pair| pair == BETWEEN) {
        let last = parts.pop()?;
        parts.extend([&last[..at], &last[at + 2..]]);
    }
    if setting & PAYLOADS == 0 {
        let lines = Vec::from_iter(parts.iter().map(|part| text::encode(part).unwrap()));
        assert_eq!(packets(&saved(&lines, setting, width)).unwrap(), parts.concat());
        return Some(());
    }
    let payload = |pickle: &&[u8]| text::encode(&frame(&[(STORED, pickle)])).unwrap();
    let lines = Vec::from_iter(parts.iter().map(payload));
    // Only a lone payload may be wrapped, and then any line of it may look like the start of another.
    let width = if lines.len() == 1 { width } else { 0 };
    let (found, expected) = (elements(&saved(&lines, setting, width)), joined(&lines));
    assert!(found == expected || expected.is_none() || found.is_none() && width > 0);
    found.map(drop)
}

/// Text that is accepted gives what the library makes of it, in one piece or a line at a time.
fn check_text(setting: u8, file: &[u8]) -> Option<()> {
    let found = if setting & PAYLOADS == 0 { packets(file) } else { elements(file) }?;
    let text = String::from_utf8(payload::without_bom(file).into()).unwrap();
    // A file that has been converted may have its old mark after the new.
    let text = text.strip_prefix('\u{feff}').unwrap_or(&text);
    let expected = if setting & PAYLOADS == 0 {
        let runs = text.split_inclusive('=').map(|run| text::decode(run.replace('=', "")));
        runs.collect::<Result<Vec<_>, _>>().unwrap().concat()
    } else {
        let lines = Vec::from_iter(text.lines().filter(|line| !line.trim_ascii().is_empty()));
        joined(&lines).or_else(|| joined(&[text]))?
    };
    assert_eq!(found, expected);
    Some(())
}

/// `lines` as an editor or a shell may save them.
fn saved(lines: &[String], setting: u8, width: u8) -> Vec<u8> {
    let end: &[u8] = if setting & RETURNS == 0 { b"\n" } else { b"\r\n" };
    let width = if width == 0 { usize::MAX } else { width.into() };
    let pieces = lines.iter().flat_map(|line| line.as_bytes().chunks(width));
    let text = pieces.flat_map(|piece| [piece, end].concat());
    match (setting & UTF_16, setting & UTF_8_MARK) {
        (0, 0) => text.collect(),
        (0, _) => "\u{feff}".bytes().chain(text).collect(),
        _ => [0xff, 0xfe].into_iter().chain(text.flat_map(|byte| [byte, 0])).collect(),
    }
}

fn piped(file: &[u8]) -> Sequence {
    Sequence::Once(Box::new(Cursor::new(file.to_vec())))
}

fn packets(file: &[u8]) -> Option<Vec<u8>> {
    let mut bytes = Vec::new();
    payload::decode_packets(piped(file), &mut bytes).ok().map(|()| bytes)
}

fn elements(file: &[u8]) -> Option<Vec<u8>> {
    Some(contents([payload::read(piped(file)).ok()?]).ok()??.pop()?.1)
}

/// The elements of each payload in turn, if their arrays can be joined.
fn joined(payloads: &[impl AsRef<[u8]>]) -> Option<Vec<u8>> {
    let unpack = |payload: &[u8]| {
        rllib::is_compressed(payload).then(|| rllib::unpack_with_limits(payload, &LIMITS).ok())?
    };
    let arrays = payloads.iter().map(|it| unpack(it.as_ref())).collect::<Option<Vec<_>>>()?;
    let views = Vec::from_iter(arrays.iter().map(|array| array.view()));
    let mut rows = 0usize;
    for view in &views {
        rows = rows.checked_add(*view.shape().first().unwrap_or(&1))?;
        (view.dtype() == views[0].dtype() && view.shape().get(1..) == views[0].shape().get(1..))
            .then_some(())?;
    }
    Some(views.iter().flat_map(|view| view.bytes()).copied().collect())
}
