//! Names the formats that are not read, so that none is taken for a table or for a damaged stream.

use std::io::Read;

use anyhow::{Result, bail};
use serde_json::Value;

use super::payload::without_bom;
use crate::input::Region;

/// More than a table's longest line, so that one with a line of JSON above it is not taken for JSON.
const MAX_START_BYTES: u64 = 2 << 20;
/// Where a zip file has the name of its first member.
const ZIP_NAME: usize = 30;

const CONVERT: &str = "save its arrays as .npz or .safetensors, or its table as CSV";
const EXTRACT: &str = "extract it first";

/// Fails, with the format's name, if `file` has one of them.
pub fn refuse(file: &Region) -> Result<()> {
    let mut start = Vec::new();
    file.part(0, 512).read_to_end(&mut start)?;
    if let Some((name, remedy)) = by_signature(&start) {
        bail!("it is {name}, which batchwire does not read; {remedy}");
    }
    if let [b'{' | b'[', ..] = without_bom(&start).trim_ascii_start() {
        file.part(start.len() as u64, MAX_START_BYTES).read_to_end(&mut start)?;
        if is_json(&String::from_utf8_lossy(&without_bom(&start))) {
            bail!("it is JSON, which batchwire does not read; {CONVERT}");
        }
    }
    Ok(())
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
        _ if is(b"\x89HDF\r\n") => ("HDF5", CONVERT),
        _ if is(b"PAR1\x15") => ("Parquet", CONVERT),
        _ if is(b"ARROW1\0") => ("Arrow (Feather)", CONVERT),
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

/// Whether `text`, which may be cut short, is nothing but objects and arrays.
fn is_json(text: &str) -> bool {
    // Python writes these, though JSON has no such numbers.
    let text = text.replace("NaN", "0").replace("Infinity", "0");
    let mut values = serde_json::Deserializer::from_str(&text).into_iter::<Value>();
    let is_line_of_json = |line: &str| line.trim_start().starts_with('{') || line.trim().is_empty();
    text.lines().all(is_line_of_json)
        || values.all(|value| match value {
            Ok(value) => value.is_object() || value.is_array(),
            Err(error) => error.is_eof(),
        })
}
