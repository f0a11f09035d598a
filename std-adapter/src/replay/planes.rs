//! The log of planes: what is in it, and how a plane is read back.
//!
//! Each row appends those of its planes that are new, and then a link to each of its planes. If all
//! are new and raw, as noise is, there are no links. No plane depends on more than one other, which
//! is raw, so reading a row never decodes another.

use batchwire_core::adapter::plane::hint::{Coding, Hint};
use batchwire_core::adapter::plane::{Codec, patch};

use super::pages::Log;
use crate::ErrorKind;

/// The bytes of a link: the distance back to a plane, and below that its coding.
pub(super) const LINK: usize = size_of::<u32>();
/// No link reaches this far.
pub(super) const FARTHEST: usize = 1 << 30;
/// The bytes before a plane that is not raw: its length, and the distance back to its key frame.
pub(super) const HEADER: usize = 2 * size_of::<u32>();

/// A plane in the log.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Plane(u64);

impl Plane {
    pub(super) fn new(at: u64, coding: Coding) -> Self {
        Self(at << 2 | coding as u64)
    }

    pub(super) fn at(self) -> u64 {
        self.0 >> 2
    }

    pub(super) fn coding(self) -> Coding {
        match self.0 & 3 {
            0 => Coding::Raw,
            1 => Coding::Lz4,
            _ => Coding::Patch,
        }
    }
}

/// Where a row's planes are to be found.
#[derive(Clone, Copy)]
pub(super) enum Entry {
    /// They are raw, back to back from here.
    Raw(u64),
    /// Their links start here.
    Linked(u64),
}

impl Entry {
    pub(super) const BYTES: usize = size_of::<u64>();

    pub(super) fn to_bytes(self) -> [u8; Self::BYTES] {
        match self {
            Self::Raw(at) => (at << 1).to_ne_bytes(),
            Self::Linked(at) => (at << 1 | 1).to_ne_bytes(),
        }
    }

    pub(super) fn from_bytes(bytes: [u8; Self::BYTES]) -> Self {
        let word = u64::from_ne_bytes(bytes);
        if word & 1 == 0 { Self::Raw(word >> 1) } else { Self::Linked(word >> 1) }
    }
}

pub(super) struct Planes {
    pub(super) log: Log,
    /// Where the next bytes go.
    pub(super) end: u64,
}

impl Planes {
    pub(super) fn append(&mut self, bytes: &[u8]) {
        self.log.write(self.end, bytes);
        self.end += bytes.len() as u64;
    }

    pub(super) fn push_raw(&mut self, bytes: &[u8]) -> Plane {
        let plane = Plane::new(self.end, Coding::Raw);
        self.append(bytes);
        plane
    }

    /// Appends a patch to the key frame at `key`, or with none, an LZ4 block.
    pub(super) fn push_coded(&mut self, bytes: &[u8], key: Option<u64>) -> Plane {
        let plane = Plane::new(self.end, key.map_or(Coding::Lz4, |_| Coding::Patch));
        let header = [bytes.len() as u32, key.map_or(0, |key| (self.end - key) as u32)];
        self.append(header.map(u32::to_le_bytes).as_flattened());
        self.append(bytes);
        plane
    }

    pub(super) fn push_link(&mut self, plane: Plane) {
        let link = ((self.end - plane.at()) as u32) << 2 | plane.coding() as u32;
        self.append(&link.to_le_bytes());
    }

    /// The plane, of `len` bytes, that `entry` is at. Moves `entry` on to the next.
    pub(super) fn follow(&self, entry: &mut Entry, len: usize) -> Plane {
        match *entry {
            Entry::Raw(at) => {
                *entry = Entry::Raw(at + len as u64);
                Plane::new(at, Coding::Raw)
            }
            Entry::Linked(at) => {
                *entry = Entry::Linked(at + LINK as u64);
                let link = u64::from(u32::from_le_bytes(self.log.array(at)));
                Plane((at - (link >> 2)) << 2 | link & 3)
            }
        }
    }

    /// The length of a plane that is not raw, and the distance back to its key frame.
    fn header(&self, plane: Plane) -> [usize; 2] {
        let words: [[u8; 4]; 2] = bytemuck::cast(self.log.array::<HEADER>(plane.at()));
        words.map(|word| u32::from_le_bytes(word) as usize)
    }

    /// The first byte that `plane` needs: its key frame's, or its own.
    pub(super) fn first_needed(&self, plane: Plane) -> u64 {
        plane.at() - if plane.coding() == Coding::Patch { self.header(plane)[1] as u64 } else { 0 }
    }

    /// How `plane`, of `len` bytes, was placed when the log ended at `end`. Moves `end` on.
    pub(super) fn hint(&self, plane: Plane, len: usize, end: &mut u64) -> Hint {
        let coding = plane.coding();
        if plane.at() < *end {
            return Hint::Link { back: (*end - plane.at()) as usize, coding };
        } else if coding == Coding::Raw {
            *end += len as u64;
            return Hint::Raw;
        }
        let [len, back] = self.header(plane);
        *end += (HEADER + len) as u64;
        if coding == Coding::Lz4 { Hint::Lz4 { len } } else { Hint::Patch { len, back } }
    }

    /// What lies `back` bytes from the end, if it can be read as a plane of `len` bytes with this
    /// coding, and needs nothing before `horizon`. The log may hold any bytes there.
    pub(super) fn find(
        &self,
        back: usize,
        coding: Coding,
        len: usize,
        horizon: u64,
    ) -> Option<Plane> {
        let held = usize::try_from(self.end - horizon).ok()?;
        let plane = Plane::new(self.end - (back <= held).then_some(back)? as u64, coding);
        if coding == Coding::Raw {
            return (len <= back).then_some(plane);
        }
        let room = back.checked_sub(HEADER)?;
        let [coded, key] = self.header(plane);
        let has_key = coding == Coding::Lz4 || (len..=held - back).contains(&key);
        (has_key && coded <= room.min(len)).then_some(plane)
    }

    /// Decodes `plane`. If its coded bytes are on several pages, `spill` is asked for room for them.
    pub(super) fn read<S: AsMut<[u8]>>(
        &self,
        plane: Plane,
        output: &mut [u8],
        spill: impl FnOnce() -> S,
    ) -> Result<(), ErrorKind> {
        if plane.coding() == Coding::Raw {
            self.log.read(plane.at(), output);
            return Ok(());
        }
        let ([len, back], at) = (self.header(plane), plane.at() + HEADER as u64);
        let mut decode = |bytes: &[u8]| {
            if plane.coding() == Coding::Lz4 {
                return Codec::decompress(bytes, output);
            }
            self.log.read(plane.at() - back as u64, output);
            patch::apply(bytes, output)
        };
        // An empty patch may end the log.
        let tail = if len == 0 { &[] } else { self.log.tail(at) };
        match tail.get(..len) {
            Some(bytes) => decode(bytes),
            None => decode(self.log.joined(at, len, spill().as_mut())),
        }
    }
}
