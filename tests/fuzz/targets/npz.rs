//! `.npz` files. An input is a setting, and then a zip file, its members or their recipes.

#![no_main]

use std::io::{Cursor, Read, Write};

use batchwire::pack;
use batchwire_fuzz::samples::VALUES;
use batchwire_fuzz::target::LIMITS;
use batchwire_fuzz_cli::formats::{Exclusions, npy, npz};
use batchwire_fuzz_cli::input::Sequence;
use batchwire_fuzz_cli::{Contents, MAX_BYTES, check_round_trip, contents, region, run};
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipArchive, ZipWriter};

batchwire_fuzz::target!(seeds, check);

// The bits of the setting.
const MEMBERS: u8 = 1;
const DEFLATED: u8 = 2;
const KEEPS_CHECKSUMS: u8 = 4;
const RECIPES: u8 = 8;
const ROUND_TRIP: u8 = 0xe0;

const BETWEEN: &[u8; 2] = b"\xfe\xfd";
/// In an entry of the central directory.
const CRC_AT: usize = 16;
/// With the bytes of an element.
const DESCRS: [(&str, usize); 8] = [
    ("'|b1'", 1),
    ("'|u1'", 1),
    ("'>i2'", 2),
    ("'<f2'", 2),
    ("'<f4'", 4),
    ("'>u8'", 8),
    ("'<M8[ms]'", 8),
    ("[('a', '>u2', (2,)), ('', '|V1'), ('b', [('c', '|i1')])]", 6),
];

fn seeds() -> Vec<Vec<u8>> {
    let mut seeds = Vec::new();
    for value in &VALUES[..3] {
        let file = run("unpack --format npz", &pack(value).unwrap()).unwrap();
        let members = members_of(&file).unwrap().into_iter();
        let parts = members.map(|(name, bytes)| [name.as_bytes(), &[0], &bytes].concat());
        let parts = Vec::from_iter(parts).join(&BETWEEN[..]);
        let deflated = zip_of(&parts, DEFLATED).unwrap();
        for (setting, bytes) in [(0, file), (0, deflated), (MEMBERS, parts)] {
            seeds.push([vec![setting | ROUND_TRIP], bytes].concat());
        }
    }
    for descr in 0..DESCRS.len() as u8 {
        let [first, second] = [b"obs/0.npy\0", b"obs/1.npy\0"]
            .map(|name| [name, &[descr, 19, 3, 2, 4, 1][..]].concat());
        let setting = RECIPES | descr & DEFLATED | ROUND_TRIP;
        seeds.push([&[setting], &first[..], BETWEEN, &second].concat());
    }
    seeds
}

/// The arrays are those of the members that the zip crate extracts.
fn check(input: &[u8]) -> Option<()> {
    let (&setting, bytes) = input.split_first()?;
    let mut file =
        if setting & (MEMBERS | RECIPES) == 0 { bytes.to_vec() } else { zip_of(bytes, setting)? };
    if setting & (MEMBERS | RECIPES | KEEPS_CHECKSUMS) == 0 {
        repair(&mut file);
    }
    let found = read(&file)?;
    // The zip crate also compares sizes, which we have no use for.
    if let Some(members) = members_of(&file) {
        let tables = members.into_iter().map(|(name, bytes)| {
            let key = name.strip_suffix(".npy").unwrap_or(&name).to_owned();
            npy::read(Sequence::Region(region(&bytes)), vec![key], &Exclusions::new(&[])).unwrap()
        });
        assert!(contents(tables).unwrap().unwrap() == found);
    }
    if setting >= ROUND_TRIP {
        check_round_trip(&file, "npz", read);
    }
    Some(())
}

fn read(file: &[u8]) -> Option<Contents> {
    contents(npz::read(region(file), &Exclusions::new(&[]), &LIMITS).ok()?).ok()?
}

/// Each part is a name, a zero and the content or its recipe.
fn zip_of(mut parts: &[u8], setting: u8) -> Option<Vec<u8>> {
    let method =
        if setting & DEFLATED == 0 { CompressionMethod::STORE } else { CompressionMethod::DEFLATE };
    let mut zip = ZipWriter::new(Cursor::new(Vec::new()));
    while !parts.is_empty() {
        let len = parts.windows(2).position(|pair| pair == BETWEEN).unwrap_or(parts.len());
        let mut part = parts.split_off(..len)?.splitn(2, |&byte| byte == 0);
        let options = SimpleFileOptions::default().compression_method(method);
        zip.start_file(String::from_utf8_lossy(part.next()?), options).ok()?;
        let content = part.next().unwrap_or_default();
        zip.write_all(&if setting & RECIPES == 0 { content.into() } else { npy_of(content) })
            .unwrap();
        parts = parts.get(BETWEEN.len()..).unwrap_or_default();
    }
    Some(zip.finish().ok()?.into_inner())
}

/// Any bytes make a sound `.npy` file: a dtype, a rank and an order, the shape, and values to repeat.
fn npy_of(recipe: &[u8]) -> Vec<u8> {
    let mut recipe = recipe.iter().chain(&[1]).copied().cycle();
    let mut next = || usize::from(recipe.next().unwrap());
    let ((descr, size), form) = (DESCRS[next() % DESCRS.len()], next());
    let shape = Vec::from_iter((0..form % 4).map(|_| next() % 12));
    let order = if form & 16 == 0 { "False" } else { "True" };
    let axes = String::from_iter(shape.iter().map(|len| format!("{len},")));
    let header = format!("{{'descr': {descr}, 'fortran_order': {order}, 'shape': ({axes})}}\n");
    let mut file = [b"\x93NUMPY\x01\0", &[header.len() as u8, 0][..], header.as_bytes()].concat();
    file.extend(recipe.take(size * shape.iter().product::<usize>()));
    file
}

fn members_of(file: &[u8]) -> Option<Vec<(String, Vec<u8>)>> {
    let (mut zip, mut members) = (ZipArchive::new(Cursor::new(file)).ok()?, Vec::new());
    for index in 0..zip.len() {
        let (mut entry, mut bytes) = (zip.by_index(index).ok()?, Vec::new());
        let name = entry.name().ok()?.into_owned();
        if !entry.is_dir() && !name.starts_with("__MACOSX/") {
            entry.read_to_end(&mut bytes).ok()?;
            members.push((name, bytes));
        }
    }
    Some(members)
}

/// Gives each member the checksum of what it holds.
fn repair(file: &mut [u8]) -> Option<()> {
    let mut zip = ZipArchive::new(Cursor::new(file.to_vec())).ok()?;
    for index in 0..zip.len() {
        let (entry, mut bytes) = (zip.by_index(index).ok()?, Vec::new());
        let at = entry.central_header_start() as usize + CRC_AT;
        // A wrong checksum is an error only after the last byte.
        let _ = entry.take(2 * MAX_BYTES as u64).read_to_end(&mut bytes);
        *file.get_mut(at..)?.first_chunk_mut()? = crc32fast::hash(&bytes).to_le_bytes();
    }
    Some(())
}
