//! The log of planes: what is in it, and how a plane is read back.
//!
//! Each row appends those of its planes that are new, and then a link to each of its planes. If all
//! are new and raw, as noise is, there are no links. No plane depends on more than one other, which
//! is raw, so reading a row never decodes another.
//!
//! A GPU mirrors the log, so no byte of it may change. `decode.cu` reads links and headers too.

use core::cell::RefCell;

use super::{Codec, Hint, PlaneKind};
use crate::ErrorKind;
use crate::plan::{Coded, Coding, Log, LogExt, Op, OpOrLink, Place, Source};
use crate::write_only::Byte;

/// The size of a link. Its high bits are the distance back to a plane, and its low bits are the
/// plane's kind.
pub const LINK: usize = size_of::<u32>();
/// No link reaches this far.
pub const FARTHEST: usize = 1 << 30;
/// The bytes before a plane that is not raw: its length, and then for a patch the distance back to
/// its key frame, or for an image the bytes of an element.
pub const HEADER: usize = 2 * size_of::<u32>();

/// A plane in the log.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Plane(u64);

impl Plane {
    fn new(at: u64, kind: PlaneKind) -> Self {
        Self(at << 2 | kind as u64)
    }

    /// Where it starts.
    #[inline]
    pub fn at(self) -> u64 {
        self.0 >> 2
    }

    /// How it is coded.
    #[inline]
    pub fn kind(self) -> PlaneKind {
        PlaneKind::from_low_bits(self.0)
    }
}

/// Where a row's planes are to be found.
#[derive(Clone, Copy)]
pub enum Links {
    /// They are raw, back to back from here.
    Raw(u64),
    /// Their links start here.
    Linked(u64),
}

impl Links {
    /// Its bytes in a record, and as a hint.
    pub const BYTES: usize = size_of::<u64>();

    /// Where the planes or their links start.
    #[inline]
    pub fn at(self) -> u64 {
        let (Self::Raw(at) | Self::Linked(at)) = self;
        at
    }

    /// The links that remain after skipping `planes` planes, which total `bytes` bytes.
    #[inline]
    pub(super) fn after(self, planes: usize, bytes: usize) -> Self {
        match self {
            Self::Raw(at) => Self::Raw(at + bytes as u64),
            Self::Linked(at) => Self::Linked(at + (planes * LINK) as u64),
        }
    }

    /// Its form in a saved buffer, whose log begins at `start`.
    pub fn to_hint(self, start: u64) -> [u8; Self::BYTES] {
        (u64::from_ne_bytes(self.to_bytes()) - (start << 1)).to_le_bytes()
    }

    /// The other way. It may lead anywhere.
    pub fn from_hint(hint: [u8; Self::BYTES], start: u64) -> Option<Self> {
        let word = u64::from_le_bytes(hint).checked_add(start << 1)?;
        Some(Self::from_bytes(word.to_ne_bytes()))
    }

    pub(super) fn to_bytes(self) -> [u8; Self::BYTES] {
        match self {
            Self::Raw(at) => (at << 1).to_ne_bytes(),
            Self::Linked(at) => (at << 1 | 1).to_ne_bytes(),
        }
    }

    #[inline]
    pub(super) fn from_bytes(bytes: [u8; Self::BYTES]) -> Self {
        let word = u64::from_ne_bytes(bytes);
        if word & 1 == 0 { Self::Raw(word >> 1) } else { Self::Linked(word >> 1) }
    }
}

/// The log of planes.
pub struct Planes<L> {
    /// Whoever appends has made room.
    pub log: L,
    /// Where the next bytes go.
    pub end: u64,
}

impl<L: Log> Planes<L> {
    /// Appends bytes as they are.
    pub fn append(&mut self, bytes: &[u8]) {
        self.log.write(self.end, bytes);
        self.end += bytes.len() as u64;
    }

    /// Appends a raw plane.
    pub fn push_raw(&mut self, bytes: &[u8]) -> Plane {
        let plane = Plane::new(self.end, PlaneKind::Raw);
        self.append(bytes);
        plane
    }

    /// Appends a patch, or a block with one of the [`Codec`]'s codings.
    pub fn push_coded(&mut self, bytes: &[u8], coding: Coding) -> Plane {
        let (kind, other) = match coding {
            Coding::Patch { key } => (PlaneKind::Patch, (self.end - key) as u32),
            Coding::Filtered(how) => (PlaneKind::Image, how.element_size.into()),
            _ => (PlaneKind::Lz4, 0),
        };
        let (plane, header) = (Plane::new(self.end, kind), [bytes.len() as u32, other]);
        self.append(header.map(u32::to_le_bytes).as_flattened());
        self.append(bytes);
        plane
    }

    pub(super) fn push_link(&mut self, plane: Plane) {
        let link = ((self.end - plane.at()) as u32) << 2 | plane.kind() as u32;
        self.append(&link.to_le_bytes());
    }

    /// Follows the next of `links` to a plane of `len` bytes, and advances them.
    #[inline]
    pub(super) fn follow(&self, links: &mut Links, len: usize) -> Plane {
        match *links {
            Links::Raw(at) => {
                *links = Links::Raw(at + len as u64);
                Plane::new(at, PlaneKind::Raw)
            }
            Links::Linked(at) => {
                *links = Links::Linked(at + LINK as u64);
                let link = u64::from(u32::from_le_bytes(self.log.array(at)));
                Plane((at - (link >> 2)) << 2 | link & 3)
            }
        }
    }

    /// Like `follow`, for untrusted `links`. They must lead to a plane that [`find`](Self::find)
    /// accepts.
    pub fn try_follow(&self, links: &mut Links, len: usize, horizon: u64) -> Option<Plane> {
        let mut back = usize::try_from(self.end.checked_sub(links.at())?).ok()?;
        let mut kind = PlaneKind::Raw;
        if let Links::Linked(at) = *links {
            (back >= LINK && at >= horizon).then_some(())?;
            let link = u32::from_le_bytes(self.log.array(at)) as usize;
            (back, kind) = (back.checked_add(link >> 2)?, PlaneKind::from_low_bits(link as u64));
        }
        *links = links.after(1, len);
        self.find(back, kind, len, horizon)
    }

    /// The bytes of the log that `plane` takes, which decodes to `len`.
    pub fn stored_len(&self, plane: Plane, len: usize) -> usize {
        if plane.kind() == PlaneKind::Raw { len } else { HEADER + self.header(plane)[0] }
    }

    /// The two numbers of the [`HEADER`] of a plane that is not raw.
    fn header(&self, plane: Plane) -> [usize; 2] {
        let words: [[u8; 4]; 2] = bytemuck::cast(self.log.array::<HEADER>(plane.at()));
        words.map(|word| u32::from_le_bytes(word) as usize)
    }

    /// The first byte that `plane` needs: its key frame's, or its own.
    pub fn first_needed(&self, plane: Plane) -> u64 {
        plane.at() - if plane.kind() == PlaneKind::Patch { self.header(plane)[1] as u64 } else { 0 }
    }

    /// How `plane`, of `len` bytes, was placed when the log ended at `end`. Moves `end` on.
    pub(super) fn hint(&self, plane: Plane, len: usize, end: &mut u64) -> Hint {
        let kind = plane.kind();
        if plane.at() < *end {
            return Hint::Link { back: (*end - plane.at()) as usize, kind };
        } else if kind == PlaneKind::Raw {
            *end += len as u64;
            return Hint::Raw;
        }
        let [len, back] = self.header(plane);
        *end += (HEADER + len) as u64;
        if kind == PlaneKind::Patch { Hint::Patch { len, back } } else { Hint::Block { kind, len } }
    }

    /// The plane `back` bytes from the end, if it is a valid plane of `len` bytes and of this kind
    /// that needs nothing before `horizon`. The bytes there are untrusted.
    pub fn find(&self, back: usize, kind: PlaneKind, len: usize, horizon: u64) -> Option<Plane> {
        let held = usize::try_from(self.end - horizon).ok()?;
        let plane = Plane::new(self.end - (back <= held).then_some(back)? as u64, kind);
        if kind == PlaneKind::Raw {
            return (len <= back).then_some(plane);
        }
        let room = back.checked_sub(HEADER)?;
        let [coded, other] = self.header(plane);
        let is_sound = match kind {
            PlaneKind::Patch => (len..=held - back).contains(&other),
            PlaneKind::Image => matches!(other, 1 | 2),
            _ => true,
        };
        (is_sound && coded <= room.min(len)).then_some(plane)
    }

    /// The operation or link that decodes the next of `links` to `place`. Advances `links`.
    #[inline(always)]
    pub(super) fn op_or_link<const FOLLOWS: bool>(
        &self,
        links: &mut Links,
        place: Place,
    ) -> OpOrLink<'static> {
        match *links {
            Links::Linked(at) if !FOLLOWS => {
                *links = Links::Linked(at + LINK as u64);
                OpOrLink::Link { at, place }
            }
            _ => OpOrLink::Op(self.op(self.follow(links, place.len), place)),
        }
    }

    /// The operation that decodes `plane` to `place`.
    #[inline(always)]
    fn op(&self, plane: Plane, place: Place) -> Op<'static> {
        if plane.kind() == PlaneKind::Raw {
            return Op::new(Source::Log { at: plane.at(), len: place.len }, Coding::RAW, place);
        }
        let [len, other] = self.header(plane);
        let coding = match plane.kind() {
            PlaneKind::Lz4 => Codec::LZ4,
            PlaneKind::Image => Codec::image(other as u8),
            _ => Coding::Patch { key: plane.at() - other as u64 },
        };
        Op::new(Source::Log { at: plane.at() + HEADER as u64, len }, coding, place)
    }

    /// Decodes `plane`. `spill` has room for its coded bytes.
    pub fn read(&self, plane: Plane, output: &mut [u8], spill: &mut [u8]) -> Result<(), ErrorKind> {
        let op = self.op(plane, Place::new(0, 0, output.len()));
        Coded::of(&op).decode(&self.log, &RefCell::new(spill), u8::write_only(output))
    }
}
