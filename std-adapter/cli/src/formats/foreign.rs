//! Recognises unsupported formats by name, so that none is mistaken for a table or a damaged
//! stream.

use std::io::Read;

use anyhow::{Result, bail};
use serde_json::Value;

use super::payload::without_bom;
use crate::input::Region;

/// More than a table's longest line, so that one with a line of JSON above it is not taken for JSON.
const MAX_START_BYTES: u64 = 2 << 20;
/// HDF5's signature may follow a user block.
const SIGNATURE_BYTES: usize = 1032;
/// Where a zip file has the name of its first member.
const ZIP_NAME: usize = 30;

pub const UNKNOWN: &str = "it is not .npy, .npz, .safetensors, an RLlib payload or a table of text";
const CONVERT: &str = "save its arrays as .npz or .safetensors, or its table as CSV";
const EXTRACT: &str = "extract it first";

/// Fails, with the format's name, if `file` has one of them.
pub fn refuse(file: &Region) -> Result<()> {
    let mut start = Vec::new();
    file.part(0, MAX_START_BYTES).read_to_end(&mut start)?;
    if let Some((name, remedy)) = by_signature(&start[..start.len().min(SIGNATURE_BYTES)]) {
        bail!("it is {name}, which batchwire does not read; {remedy}");
    }
    let start = without_bom(&start);
    let has_brackets = start.contains(&b'{') || start.contains(&b'[');
    if has_brackets && is_json(&String::from_utf8_lossy(&start)) {
        bail!("it is JSON, which batchwire does not read; {CONVERT}");
    }
    Ok(())
}

/// Whether `line` has a control character that text does not.
pub fn is_binary(line: &[u8]) -> bool {
    line.iter().any(|byte| byte.is_ascii_control() && !b"\t\x0b\x0c\x1a\x1b".contains(byte))
}

/// A signature of letters counts only with a byte after it that no column's name would have.
fn by_signature(start: &[u8]) -> Option<(&'static str, &'static str)> {
    let at =
        |offset: usize, magic: &[u8]| start.get(offset..).is_some_and(|s| s.starts_with(magic));
    let is = |magic: &[u8]| at(0, magic);
    let zip_starts_with = |name: &str| is(b"PK\x03\x04") && at(ZIP_NAME, name.as_bytes());
    let text = without_bom(start).trim_ascii_start().to_ascii_lowercase();
    Some(match () {
        _ if is(b"\x1f\x8b\x08") => ("compressed with gzip", EXTRACT),
        _ if is(b"BZh") && at(4, b"1AY&SY") => ("compressed with bzip2", EXTRACT),
        _ if is(b"\xfd7zXZ\0") => ("compressed with xz", EXTRACT),
        _ if is(b"\x28\xb5\x2f\xfd") => ("compressed with Zstandard", EXTRACT),
        _ if is(b"\x04\x22\x4d\x18") => ("a plain LZ4 file", EXTRACT),
        _ if is(b"7z\xbc\xaf") => ("a 7z archive", EXTRACT),
        _ if at(257, b"ustar\0") || at(257, b"ustar  \0") => ("a tar archive", EXTRACT),
        _ if [0, 512, 1024].into_iter().any(|offset| at(offset, b"\x89HDF\r\n")) => {
            ("HDF5", CONVERT)
        }
        _ if is(b"PAR1\x15") => ("Parquet", CONVERT),
        _ if is(b"ARROW1\0") || is(b"FEA1\0") => ("Arrow (Feather)", CONVERT),
        _ if is(b"Obj\x01") => ("Avro", CONVERT),
        _ if is(b"version https://git-lfs") => {
            ("a Git LFS pointer", "`git lfs pull` fetches the file")
        }
        _ if is(b"CDF\x01") || is(b"CDF\x02") || is(b"CDF\x05") => ("NetCDF", CONVERT),
        _ if is(b"MATLAB ") && at(10, b" MAT-file") => ("a MATLAB file", CONVERT),
        _ if is(b"SQLite format 3\0") => ("an SQLite database", CONVERT),
        _ if is(b"\x89MCAP") => ("MCAP", CONVERT),
        _ if is(b"#ROSBAG V") => ("a ROS bag", CONVERT),
        _ if is(b"RIFF") && at(8, b"WAVE") => ("WAV audio", CONVERT),
        _ if is(b"\x89PNG") || is(b"\xff\xd8\xff") => ("an image", CONVERT),
        _ if is(b"%PDF-") => ("a PDF document", CONVERT),
        _ if matches!(start, [0x80, 2..=5, ..]) => ("a Python pickle", CONVERT),
        _ if is(b"\xd0\xcf\x11\xe0")
            || [
                "[Content_Types].xml",
                "_rels/",
                "docProps/",
                "xl/_rels/",
                "xl/work",
                "mimetypeapp",
            ]
            .into_iter()
            .any(zip_starts_with) =>
        {
            ("an Excel workbook or another office document", CONVERT)
        }
        _ if text.starts_with(b"<?xml") => ("XML", CONVERT),
        _ if text.starts_with(b"<!doctype html") || text.starts_with(b"<html") => ("HTML", CONVERT),
        _ => return None,
    })
}

/// Whether `text`, which may be cut short, is objects and arrays, or a log that comes to print them.
fn is_json(text: &str) -> bool {
    // Python writes these, though JSON has no such numbers.
    let text = text.replace("NaN", "0").replace("Infinity", "0");
    let is_nested = |value: Value| value.is_object() || value.is_array();
    let mut values = serde_json::Deserializer::from_str(&text).into_iter::<Value>();
    if text.trim_start().starts_with(['{', '['])
        && values.all(|value| value.map_or_else(|error| error.is_eof(), is_nested))
    {
        return true;
    }
    let is_record = |line: &&str| {
        let after_stamp = line.split_once("> ").filter(|_| line.starts_with(char::is_numeric));
        let line = after_stamp.map_or(*line, |(_, rest)| rest).trim_end_matches(',');
        // As Python or a sketch prints it, an object may have other quotes or none.
        line.starts_with('{') && line.ends_with('}')
            || line.starts_with('[') && serde_json::from_str(line).is_ok_and(is_nested)
    };
    let is_content = |line: &&str| !["", "[", "]"].contains(line) && !line.starts_with(['#', '/']);
    let mut lines = Vec::from_iter(text.lines().map(str::trim).filter(is_content));
    // The last may be cut.
    if lines.len() > 1 && !text.ends_with('\n') && lines[lines.len() - 1].contains(['{', '[']) {
        lines.pop();
    }
    lines.last().is_some_and(is_record)
        && lines.iter().copied().filter(is_record).count() * 2 > lines.len()
}
