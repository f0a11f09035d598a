//! How a saved buffer records the way that one plane was stored. `docs/stored.md` specifies the
//! bytes.

use crate::wire::{Cursor, Sink};

/// How a plane's bytes are coded.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PlaneKind {
    /// Uncompressed.
    Raw = 0,
    /// As an LZ4 block.
    Lz4 = 1,
    /// As a patch to a key frame.
    Patch = 2,
    /// As a block of the image filter.
    Image = 3,
}

impl PlaneKind {
    /// The kind in the two low bits of `number`.
    #[inline]
    pub(super) fn from_low_bits(number: u64) -> Self {
        match number & 3 {
            0 => Self::Raw,
            1 => Self::Lz4,
            2 => Self::Patch,
            _ => Self::Image,
        }
    }
}

/// What was done with a plane. Distances count back from the end of the log, and are under 2^30.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "each variant's doc names its fields")]
pub enum Hint {
    /// It was found `back` bytes back, with this `kind`.
    Link { back: usize, kind: PlaneKind },
    /// It was appended uncompressed.
    Raw,
    /// It was appended as a block of `len` bytes, which follow the hint. Its `kind` is LZ4 or image.
    Block { kind: PlaneKind, len: usize },
    /// It was appended as a patch of `len` bytes to the key frame that is `back` bytes back.
    Patch { len: usize, back: usize },
}

impl Hint {
    /// The maximum size of a hint in bytes.
    pub const MAX_LEN: usize = 11;

    /// Its bytes, which are written to `output`.
    pub fn write(self, output: &mut [u8; Self::MAX_LEN]) -> &[u8] {
        let numbers: &[usize] = match self {
            Self::Link { back, kind } => &[back << 2 | kind as usize],
            Self::Raw => &[PlaneKind::Raw as usize],
            Self::Block { kind, len } => &[kind as usize, len],
            Self::Patch { len, back } => &[PlaneKind::Patch as usize, len, back],
        };
        let mut sink = Sink::new(output);
        numbers.iter().for_each(|&number| sink.varint(number));
        sink.finish().unwrap_or_default()
    }

    /// Parses a hint from the front of `bytes`, if they start with one.
    pub fn take(bytes: &mut &[u8]) -> Option<Self> {
        let mut cursor = Cursor(bytes);
        let mut number = || cursor.varint().ok();
        let first = number()?;
        let kind = PlaneKind::from_low_bits(first as u64);
        let hint = match (first >> 2, kind) {
            (0, PlaneKind::Raw) => Self::Raw,
            (0, PlaneKind::Lz4 | PlaneKind::Image) => Self::Block { kind, len: number()? },
            (0, PlaneKind::Patch) => Self::Patch { len: number()?, back: number()? },
            (back, kind) => Self::Link { back, kind },
        };
        *bytes = cursor.0;
        Some(hint)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hints_have_the_bytes_that_the_manual_gives_them_and_no_cut_of_one_is_taken() {
        let most = (1 << 30) - 1;
        let cases: [(Hint, &[u8]); 6] = [
            (Hint::Raw, &[0]),
            (Hint::Block { kind: PlaneKind::Lz4, len: 300 }, &[1, 0xac, 2]),
            (Hint::Block { kind: PlaneKind::Image, len: 9 }, &[3, 9]),
            (Hint::Patch { len: 0, back: 64 }, &[2, 0, 64]),
            (Hint::Link { back: 33, kind: PlaneKind::Patch }, &[0x86, 1]),
            (
                Hint::Patch { len: most, back: most },
                &[2, 0xff, 0xff, 0xff, 0xff, 3, 0xff, 0xff, 0xff, 0xff, 3],
            ),
        ];
        for (hint, mut bytes) in cases {
            assert_eq!(hint.write(&mut [0; Hint::MAX_LEN]), bytes);
            assert!((0..bytes.len()).all(|len| Hint::take(&mut &bytes[..len]).is_none()));
            assert_eq!((Hint::take(&mut bytes), bytes.len()), (Some(hint), 0));
        }
    }
}
