//! Puts right what the fuzzer cannot guess in a packet, by the offsets in `docs/format.md`.

use batchwire::packet::Packet;
use batchwire_core::adapter::Head;
use crc32fast::{Hasher, hash};

use crate::target::LIMITS;

const MAGIC: [u8; 4] = [0x5b, 0x2a, 0x4d, 0x18];
const BODY: [u8; 4] = [0x04, 0x22, 0x4d, 0x18];
const FLAGS: usize = 8;
const HAS_ITEMS: u8 = 0x08;
const WIDE: u8 = 0x04;

/// Takes a varint off the front of `input`.
pub fn varint(input: &mut &[u8]) -> Option<usize> {
    let bytes = input.split_off(..=input.iter().position(|&byte| byte < 0x80)?)?;
    let number = (bytes.iter().rev())
        .try_fold(0usize, |number, byte| Some(number.checked_mul(128)? | usize::from(byte & 127)));
    number.filter(|_| !matches!(bytes, [_, .., 0]))
}

/// Makes all of `bytes` one packet: sets its magic number, its lengths, its hash and its checksums.
pub fn repair_whole(bytes: &mut [u8]) -> Option<()> {
    let (header, width) = header_len(bytes)?;
    bytes[..MAGIC.len()].copy_from_slice(&MAGIC);
    // Bytes put into the directory or taken out of it move the body, if there is one.
    let found = bytes[header..].windows(BODY.len()).position(|start| start == BODY);
    let start = found.map_or(bytes.len(), |found| header + found);
    bytes[4..FLAGS].copy_from_slice(&((start - FLAGS) as u32).to_le_bytes());
    let body = bytes.len() - start;
    bytes[header - 6 - width..][..width].copy_from_slice(&body.to_le_bytes()[..width]);
    repair(bytes)
}

/// Sets the schema's hash and the checksums of each packet in `bytes`, wherever it starts.
///
/// A checksum that is stated as 0 is left so, which is how the fuzzer asks for damage.
pub fn repair_all(bytes: &mut [u8]) {
    // Last first, since one packet may lie inside another.
    for start in (0..bytes.len()).rev() {
        if bytes[start..].starts_with(&MAGIC) {
            repair(&mut bytes[start..]);
        }
    }
}

/// Makes a packet of the bytes from each magic number to the next, and drops those that stay unsound.
pub fn keep_sound(mut bytes: &[u8]) -> Vec<u8> {
    let mut sound = Vec::new();
    while !bytes.is_empty() {
        let next = bytes[1..].windows(MAGIC.len()).position(|start| start == MAGIC);
        let mut packet = bytes.split_off(..next.map_or(bytes.len(), |at| at + 1)).unwrap().to_vec();
        if repair_whole(&mut packet).is_some() && is_sound(&packet) {
            sound.extend(packet);
        }
    }
    sound
}

/// One that carries no schema is checked as far as it can be.
fn is_sound(packet: &[u8]) -> bool {
    match Packet::parse(packet, &LIMITS) {
        Ok(_) => true,
        Err(_) => Head::parse(packet, &LIMITS).is_ok_and(|head| head.schema().1.is_none()),
    }
}

fn repair(bytes: &mut [u8]) -> Option<()> {
    let (len, width) = header_len(bytes)?;
    let end = (FLAGS + number(&bytes[4..FLAGS]))
        .saturating_add(number(&bytes[len - 6 - width..][..width]));
    let (header, rest) = bytes.split_at_mut(len);
    if header[FLAGS] & HAS_ITEMS != 0
        && let Some(schema) = carried_schema(rest)
    {
        header[FLAGS + 1..][..4].copy_from_slice(&hash(schema).to_le_bytes());
    }
    let (summed, checks) = header.split_at_mut(len - 6);
    if let Some(rest) = rest.get(..end.saturating_sub(len))
        && checks[..4] != [0; 4]
    {
        let mut crc = Hasher::new();
        crc.update(rest);
        crc.update(summed);
        checks[..4].copy_from_slice(&crc.finalize().to_le_bytes());
    }
    let (summed, check) = header.split_at_mut(len - 2);
    if check != [0; 2] {
        check.copy_from_slice(&hash(summed).to_le_bytes()[..2]);
    }
    Some(())
}

/// That of a whole header at the front, and of its number for the body's length.
fn header_len(bytes: &[u8]) -> Option<(usize, usize)> {
    let (len, width) = if bytes.get(FLAGS)? & WIDE == 0 { (40, 2) } else { (71, 8) };
    (len <= bytes.len()).then_some((len, width))
}

fn number(bytes: &[u8]) -> usize {
    bytes.iter().rev().fold(0, |number, &byte| number << 8 | usize::from(byte))
}

fn carried_schema(mut items: &[u8]) -> Option<&[u8]> {
    let mut schema = None;
    while let tag @ 1.. = varint(&mut items)? {
        let len = varint(&mut items)?;
        let item = items.split_off(..len)?;
        schema = if tag == 2 { Some(item) } else { schema };
    }
    schema
}
