//! One block of one field, ready to be decoded.

use core::fmt;

use crate::codec::{self, Coding, sensor};
use crate::schema::Field;
use crate::simd::Level;
use crate::{Error, ErrorKind, Result};

/// Part of a field that decodes on its own, on any thread.
#[derive(Clone, Copy)]
pub struct Block<'a> {
    pub(crate) field: Field<'a>,
    pub(crate) form: Form,
    pub(crate) data: &'a [u8],
    pub(crate) len: usize,
    /// Which input it is from, if there are several, for errors.
    pub(crate) input: Option<usize>,
}

/// What a block's data is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Form {
    /// Elements in this machine's byte order, from a batch and not a packet.
    Native,
    LittleEndian,
    /// LZ4's sequences, or the delta filter's if there is a distance.
    Sequences {
        delta: Option<usize>,
    },
    Sensor,
}

impl Form {
    /// The form of a packet's block of `size` bytes, which decodes to `len`.
    pub(crate) fn of(
        coding: Coding,
        stored: bool,
        size: usize,
        len: usize,
    ) -> Result<Self, ErrorKind> {
        match (coding, stored) {
            (_, true) if size == len => Ok(Self::LittleEndian),
            (Coding::Sensor, true) if size < len => Ok(Self::Sensor),
            (Coding::Delta { distance }, true) if size < len => {
                Ok(Self::Sequences { delta: Some(distance) })
            }
            (_, true) => Err(codec::WRONG_LENGTH),
            // A byte of LZ4 gives no more than 255, so this refuses a lie before it takes memory.
            (_, false) if len / 255 > size => Err(codec::WRONG_LENGTH),
            (_, false) => Ok(Self::Sequences { delta: None }),
        }
    }
}

impl Block<'_> {
    /// The bytes that it decodes to.
    pub fn decoded_len(&self) -> usize {
        self.len
    }

    /// Decodes to `output`, which has exactly [`decoded_len`](Self::decoded_len) bytes.
    pub fn decode_into(&self, output: &mut [u8]) -> Result<()> {
        self.decode(output).map_err(|kind| self.error(kind))
    }

    fn decode(&self, output: &mut [u8]) -> Result<(), ErrorKind> {
        check_output(self.len, output)?;
        let size = self.field.dtype().size();
        match self.form {
            Form::Native | Form::LittleEndian => output.copy_from_slice(self.data),
            Form::Sequences { delta } => codec::decompress(self.data, delta, output)?,
            Form::Sensor => {
                sensor::decode(Level::best(), self.data, size, self.field.row_bytes(), output)?;
            }
        }
        if let Form::LittleEndian | Form::Sequences { .. } = self.form {
            swap_if_big_endian(output, size);
        }
        Ok(())
    }

    fn error(&self, kind: ErrorKind) -> Error {
        let error = self.field.error(kind);
        self.input.into_iter().fold(error, Error::in_input)
    }
}

impl fmt::Debug for Block<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{} bytes of {} in {} as {:?}",
            self.len,
            self.field.path(),
            self.data.len(),
            self.form
        )
    }
}

/// Refuses an output that does not have exactly `len` bytes.
pub(super) fn check_output(len: usize, output: &[u8]) -> Result<(), ErrorKind> {
    match output.len() {
        available if available < len => Err(ErrorKind::OutputTooSmall { needed: len, available }),
        found if found > len => Err(ErrorKind::LengthMismatch { expected: len, found }),
        _ => Ok(()),
    }
}

/// Turns elements of `size` bytes from this machine's order to little-endian, or back.
pub(crate) fn swap_if_big_endian(elements: &mut [u8], size: usize) {
    if cfg!(target_endian = "big") && size > 1 {
        elements.chunks_exact_mut(size).for_each(<[u8]>::reverse);
    }
}
