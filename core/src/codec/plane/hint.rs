//! How one plane of a row was kept, as a saved buffer tells it. `docs/replay.md` specifies the bytes.

use crate::wire::{Cursor, Sink};

/// How a plane's bytes are coded.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Coding {
    /// As they are.
    Raw = 0,
    /// As an LZ4 block.
    Lz4 = 1,
    /// As a patch to a key frame.
    Patch = 2,
}

/// What was done with a plane. Distances count back from the end of the log, and are under 2^30.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "each variant's doc names its fields")]
pub enum Hint {
    /// It was found `back` bytes back, with this `coding`.
    Link { back: usize, coding: Coding },
    /// It was appended as it is.
    Raw,
    /// It was appended as an LZ4 block of `len` bytes, which follow the hint.
    Lz4 { len: usize },
    /// It was appended as a patch of `len` bytes to the key frame that is `back` bytes back.
    Patch { len: usize, back: usize },
}

impl Hint {
    /// The most bytes that one takes.
    pub const LONGEST: usize = 11;

    /// Its bytes, which are written to `output`.
    pub fn write(self, output: &mut [u8; Self::LONGEST]) -> &[u8] {
        let numbers: &[usize] = match self {
            Self::Link { back, coding } => &[back << 2 | coding as usize],
            Self::Raw => &[Coding::Raw as usize],
            Self::Lz4 { len } => &[Coding::Lz4 as usize, len],
            Self::Patch { len, back } => &[Coding::Patch as usize, len, back],
        };
        let mut sink = Sink::new(output);
        numbers.iter().for_each(|&number| sink.varint(number));
        sink.finish().unwrap_or_default()
    }

    /// Takes one off the front of `bytes`, if they start with one.
    pub fn take(bytes: &mut &[u8]) -> Option<Self> {
        let mut cursor = Cursor(bytes);
        let mut number = || cursor.varint().ok();
        let first = number()?;
        let coding = *[Coding::Raw, Coding::Lz4, Coding::Patch].get(first & 3)?;
        let hint = match (first >> 2, coding) {
            (0, Coding::Raw) => Self::Raw,
            (0, Coding::Lz4) => Self::Lz4 { len: number()? },
            (0, Coding::Patch) => Self::Patch { len: number()?, back: number()? },
            (back, coding) => Self::Link { back, coding },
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
        let cases: [(Hint, &[u8]); 5] = [
            (Hint::Raw, &[0]),
            (Hint::Lz4 { len: 300 }, &[1, 0xac, 2]),
            (Hint::Patch { len: 0, back: 64 }, &[2, 0, 64]),
            (Hint::Link { back: 33, coding: Coding::Patch }, &[0x86, 1]),
            (
                Hint::Patch { len: most, back: most },
                &[2, 0xff, 0xff, 0xff, 0xff, 3, 0xff, 0xff, 0xff, 0xff, 3],
            ),
        ];
        for (hint, mut bytes) in cases {
            assert_eq!(hint.write(&mut [0; Hint::LONGEST]), bytes);
            assert!((0..bytes.len()).all(|len| Hint::take(&mut &bytes[..len]).is_none()));
            assert_eq!((Hint::take(&mut bytes), bytes.len()), (Some(hint), 0));
        }
        assert_eq!(Hint::take(&mut &[7][..]), None);
    }
}
