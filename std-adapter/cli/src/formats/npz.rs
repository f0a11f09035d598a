//! `.npz`: a zip file of `.npy` files.

use std::io::{self, BufReader, Read, Write};

use anyhow::{Context, Result, bail, ensure};
use batchwire::{Limit, Limits};
use flate2::CrcReader;
use flate2::read::DeflateDecoder;
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipArchive, ZipWriter};

use super::{Exclusions, Table, check_distinct, foreign, npy};
use crate::input::{Region, Sequence};
use crate::selection::Selection;
use crate::terminal;

pub fn read(file: Region, exclusions: &Exclusions<'_>, limits: &Limits) -> Result<Vec<Table>> {
    // A workbook is a zip file too.
    foreign::refuse(&file)?;
    let mut archive = ZipArchive::new(BufReader::new(file.clone()))?;
    let has_npy_files = archive.file_names().flatten().any(|name| name.ends_with(".npy"));
    let mut tables = Vec::new();
    for index in 0..archive.len() {
        let entry = archive.by_index_raw(index)?;
        let name = entry.name()?.into_owned();
        let key = name.strip_suffix(".npy").unwrap_or(&name);
        if entry.is_dir() || name.starts_with("__MACOSX/") || exclusions.has(key) {
            continue;
        }
        ensure!(name != "[Content_Types].xml", "it is a spreadsheet or a document; save it as CSV");
        ensure!(!entry.encrypted(), "{name:?} is encrypted");
        limits.check(Limit::Fields, tables.len() as u64 + 1).map_err(batchwire::Error::from)?;
        // The entries are read side by side, so each has a reader of its own.
        let start = entry.data_start().context("an entry has no data")?;
        let stored = file.part(start, entry.compressed_size());
        let content: Box<dyn Read> = match entry.compression() {
            CompressionMethod::STORE => Box::new(stored),
            CompressionMethod::DEFLATE => Box::new(DeflateDecoder::new(stored)),
            other => bail!("{name:?} is compressed with {other}; NumPy stores or deflates"),
        };
        if !has_npy_files {
            ensure!(!name.ends_with("/data.pkl"), "it is a PyTorch file; save it as .safetensors");
            let is_table = [".csv", ".tsv", ".txt", ".log"].iter().any(|it| name.ends_with(it));
            ensure!(!is_table, "it is a zip archive with {name:?} in it; extract it first");
        }
        let content =
            Checked { content: CrcReader::new(content), crc: entry.crc32(), name: name.clone() };
        let table = npy::read(Sequence::Once(Box::new(content)), vec![key.to_owned()], exclusions);
        tables.push(table.with_context(|| format!("{key:?}"))?);
    }
    Ok(tables)
}

/// Compares an entry's checksum when its end is reached.
struct Checked {
    content: CrcReader<Box<dyn Read>>,
    crc: u32,
    name: String,
}

impl Read for Checked {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let damaged = |why| io::Error::other(format!("{:?} is damaged: {why}", self.name));
        match self.content.read(buffer) {
            Ok(0) if !buffer.is_empty() && self.content.crc().sum() != self.crc => {
                Err(damaged("its checksum does not match".into()))
            }
            other => other.map_err(|error| damaged(error.to_string())),
        }
    }
}

pub fn write(selection: &Selection<'_>, out: &mut impl Write) -> Result<()> {
    let fields = &selection.fields;
    check_distinct(fields.iter().map(|field| entry_name(&field.column.name())))?;
    for field in fields {
        npy::header_of(field)?;
        let (name, written) = (field.column.name(), entry_name(&field.column.name()));
        ensure!(written.len() <= 60_000, "a field's name is too long for a zip file");
        if name != written {
            terminal::say(format_args!("note: the field {name:?} is written as {written:?}"));
        }
    }
    let mut zip = ZipWriter::new_stream(out);
    let order: Vec<usize> = (0..fields.len()).collect();
    selection.write_by_field(&order, &mut zip, |zip, field| {
        let options = SimpleFileOptions::default()
            .compression_method(CompressionMethod::Stored)
            .large_file(field.byte_len() > 1 << 30);
        zip.start_file(entry_name(&field.column.name()) + ".npy", options)?;
        Ok(zip.write_all(&npy::header_of(field)?)?)
    })?;
    Ok(zip.finish().map(drop)?)
}

/// `name`, with `%XX` for whatever could lead an unzipper out of its folder or control a terminal.
fn entry_name(name: &str) -> String {
    let mut entry = String::new();
    for (at, letter) in name.char_indices() {
        let is_unsafe = match letter {
            '/' => matches!(entry.rsplit('/').next(), Some("" | "." | "..")),
            ':' => at == 1,
            other => other == '\\' || other.is_control(),
        };
        match is_unsafe {
            true => entry += &format!("%{:02X}", u32::from(letter)),
            false => entry.push(letter),
        }
    }
    entry
}
