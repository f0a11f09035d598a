//! Checks that bytes are a schema: valid entries, whose paths form one tree, depth first.

use super::field::{parse_leaf, split_entry};
use super::{Leaf, Path, Segment};
use crate::checksum::const_crc32;
use crate::wire::{Cursor, check};
use crate::{ErrorKind, Limit, Limits};

/// A cause, and the leaf concerned if its path can be read.
pub(super) type Refusal<'a> = (ErrorKind, Option<Path<'a>>);

/// Checks a schema, and counts the leaves that hold data.
pub(super) const fn count_fields<'a>(
    bytes: &'a [u8],
    limits: &Limits,
) -> Result<usize, Refusal<'a>> {
    match check_size(bytes, limits) {
        Err(kind) => Err((kind, None)),
        // A microcontroller has no stack to spare for the Bloom filter, and has few fields.
        Ok(leaves) if leaves > 32 && !cfg!(target_os = "none") => check_many_entries(bytes, limits),
        Ok(_) => check_entries(bytes, limits, &mut []),
    }
}

#[inline(never)]
const fn check_many_entries<'a>(bytes: &'a [u8], limits: &Limits) -> Result<usize, Refusal<'a>> {
    check_entries(bytes, limits, &mut [0; 1024])
}

/// `seen` is a Bloom filter for [`may_repeat`], either all zeros or empty.
const fn check_entries<'a>(
    bytes: &'a [u8],
    limits: &Limits,
    seen: &mut [u64],
) -> Result<usize, Refusal<'a>> {
    let (mut cursor, mut previous, mut fields) = (Cursor(bytes), None, 0);
    loop {
        let (earlier, _) = bytes.split_at(bytes.len() - cursor.0.len());
        let Ok((path, entry)) = split_entry(&mut cursor) else { return Ok(fields) };
        if let Err(kind) = check_path(path, previous, (earlier, seen), limits) {
            return Err((kind, Some(path)));
        }
        match check_leaf(path, entry, limits) {
            Ok(is_field) => fields += is_field as usize,
            Err(kind) => return Err((kind, Some(path))),
        }
        previous = Some(path);
    }
}

/// Counts the leaves. It comes first, because the search for a repeated key is linear only up to
/// some thousands of them.
const fn check_size(bytes: &[u8], limits: &Limits) -> Result<u64, ErrorKind> {
    check!(limits.check(Limit::SchemaBytes, bytes.len() as u64));
    let (mut cursor, mut leaves) = (Cursor(bytes), 0);
    while !cursor.is_empty() {
        check!(split_entry(&mut cursor));
        leaves += 1;
    }
    if leaves == 0 {
        return Err(ErrorKind::InvalidSchema("it has no fields"));
    }
    check!(limits.check(Limit::Fields, leaves));
    Ok(leaves)
}

const fn check_leaf(path: Path<'_>, entry: Cursor<'_>, limits: &Limits) -> Result<bool, ErrorKind> {
    let Leaf::Field(field) = check!(parse_leaf(path, entry)) else { return Ok(false) };
    check!(limits.check(Limit::Rank, field.rank() as u64));
    Ok(true)
}

/// `earlier` is the schema before this entry, and `previous` the last path in it.
const fn check_path(
    path: Path<'_>,
    previous: Option<Path<'_>>,
    (earlier, seen): (&[u8], &mut [u64]),
    limits: &Limits,
) -> Result<(), ErrorKind> {
    const REPEATED: ErrorKind = ErrorKind::InvalidSchema("the name is used twice");
    const ORDER: ErrorKind = ErrorKind::InvalidSchema("a tuple's items must come in order from 0");

    let (mut cursor, mut depth) = (Cursor(path.0), 0);
    // What is left of the previous path, for as long as this one follows it.
    let mut shared = match previous {
        Some(previous) => Some(Cursor(previous.0)),
        None => None,
    };
    while !cursor.is_empty() {
        let segment = check!(Segment::read(&mut cursor));
        let (so_far, _) = path.0.split_at(path.0.len() - cursor.0.len());
        depth += 1;
        let (Some(rest), Some(previous)) = (&mut shared, previous) else {
            if let Segment::Index(1..) = segment {
                return Err(ORDER);
            }
            may_repeat(seen, so_far);
            continue;
        };
        let Ok(sibling) = Segment::read(rest) else { return Err(REPEATED) };
        if starts_with(previous.0, so_far) {
            continue;
        }
        shared = None;
        match (sibling, segment) {
            (Segment::Index(last), Segment::Index(index)) if index == last + 1 => {}
            (Segment::Index(_), Segment::Index(_)) => return Err(ORDER),
            (Segment::Key(_), Segment::Key(_))
                if !(may_repeat(seen, so_far) && any_starts_with(earlier, so_far)) => {}
            (Segment::Key(_), Segment::Key(_)) => return Err(REPEATED),
            _ => return Err(ErrorKind::InvalidSchema("a value is both a dict and a tuple")),
        }
    }
    if shared.is_some() { Err(REPEATED) } else { limits.check(Limit::Depth, depth) }
}

/// Adds `prefix` to the Bloom filter `seen`, and returns whether it may have been there.
const fn may_repeat(seen: &mut [u64], prefix: &[u8]) -> bool {
    if cfg!(target_os = "none") || seen.is_empty() {
        return true;
    }
    let hash = (const_crc32(prefix) as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    let bits = 1 << (hash >> 58)
        | 1 << (hash >> 52 & 63)
        | 1 << (hash >> 46 & 63)
        | 1 << (hash >> 40 & 63);
    let word = &mut seen[(hash >> 24) as usize % seen.len()];
    let was_there = *word & bits == bits;
    *word |= bits;
    was_there
}

const fn any_starts_with(entries: &[u8], prefix: &[u8]) -> bool {
    let mut cursor = Cursor(entries);
    while let Ok((path, _)) = split_entry(&mut cursor) {
        if starts_with(path.0, prefix) {
            return true;
        }
    }
    false
}

/// Compares from the end, where siblings differ.
const fn starts_with(bytes: &[u8], prefix: &[u8]) -> bool {
    let mut left = prefix.len();
    if left > bytes.len() {
        return false;
    }
    while left > 0 && bytes[left - 1] == prefix[left - 1] {
        left -= 1;
    }
    left == 0
}
