//! Reading and writing the format's bytes and varints, in a `const` too.

use crate::ErrorKind;

/// `?` for a `const fn`.
macro_rules! check {
    ($result:expr) => {
        match $result {
            Ok(value) => value,
            Err(kind) => return Err(kind),
        }
    };
}
pub(crate) use check;

/// Reads values from bytes whose checksum has passed, so running out of bytes means corruption.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Cursor<'a>(pub(crate) &'a [u8]);

const SHORT: ErrorKind = ErrorKind::Corrupt("a length runs past the end of what holds it");

impl<'a> Cursor<'a> {
    pub(crate) const fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    #[inline]
    pub(crate) const fn take(&mut self, len: usize) -> Result<&'a [u8], ErrorKind> {
        let Some((taken, rest)) = self.0.split_at_checked(len) else { return Err(SHORT) };
        self.0 = rest;
        Ok(taken)
    }

    #[inline]
    pub(crate) const fn array<const N: usize>(&mut self) -> Result<[u8; N], ErrorKind> {
        let Some((taken, rest)) = self.0.split_first_chunk() else { return Err(SHORT) };
        self.0 = rest;
        Ok(*taken)
    }

    #[inline]
    pub(crate) const fn byte(&mut self) -> Result<u8, ErrorKind> {
        Ok(check!(self.array::<1>())[0])
    }

    /// A LEB128 number. Only the shortest encoding is accepted, so equal values have equal bytes.
    #[inline]
    pub(crate) const fn varint(&mut self) -> Result<usize, ErrorKind> {
        if let [byte @ ..0x80, rest @ ..] = self.0 {
            self.0 = rest;
            return Ok(*byte as usize);
        }
        self.long_varint()
    }

    #[cold]
    const fn long_varint(&mut self) -> Result<usize, ErrorKind> {
        let (mut value, mut shift) = (0, 0);
        loop {
            let byte = check!(self.byte());
            let bits = (byte & 0x7f) as usize;
            if shift >= usize::BITS || (bits << shift) >> shift != bits {
                return Err(ErrorKind::Overflow);
            }
            value |= bits << shift;
            match byte {
                0 if shift > 0 => return Err(ErrorKind::Corrupt("a varint is padded")),
                ..0x80 => return Ok(value),
                _ => shift += 7,
            }
        }
    }

    /// A varint length and then that many bytes.
    #[inline]
    pub(crate) const fn sized(&mut self) -> Result<&'a [u8], ErrorKind> {
        let len = check!(self.varint());
        self.take(len)
    }
}

/// Writes what fits and counts all of it, so the code that writes a thing also measures it.
#[derive(Debug)]
pub(crate) struct Sink<'a> {
    output: &'a mut [u8],
    len: usize,
}

impl<'a> Sink<'a> {
    pub(crate) const fn new(output: &'a mut [u8]) -> Self {
        Self { output, len: 0 }
    }

    /// The bytes given so far, written or not.
    pub(crate) const fn len(&self) -> usize {
        self.len
    }

    pub(crate) const fn byte(&mut self, byte: u8) {
        if self.len < self.output.len() {
            self.output[self.len] = byte;
        }
        self.len = self.len.saturating_add(1);
    }

    #[cfg_attr(target_os = "none", inline(never))]
    pub(crate) const fn bytes(&mut self, mut bytes: &[u8]) {
        // Firmware writes only a few this way, and `memcpy` would cost it 900 bytes of flash.
        if cfg!(target_os = "none") {
            while let [byte, rest @ ..] = bytes {
                self.byte(*byte);
                bytes = rest;
            }
            return;
        }
        if let Some((_, rest)) = self.output.split_at_mut_checked(self.len)
            && let Some((place, _)) = rest.split_at_mut_checked(bytes.len())
        {
            place.copy_from_slice(bytes);
        }
        self.len = self.len.saturating_add(bytes.len());
    }

    pub(crate) const fn varint(&mut self, mut value: usize) {
        while value >= 0x80 {
            self.byte(value as u8 | 0x80);
            value >>= 7;
        }
        self.byte(value as u8);
    }

    pub(crate) const fn sized(&mut self, bytes: &[u8]) {
        self.varint(bytes.len());
        self.bytes(bytes);
    }

    /// What was written, if all of it fitted.
    pub(crate) const fn finish(self) -> Result<&'a [u8], ErrorKind> {
        let available = self.output.len();
        match self.output.split_at_mut_checked(self.len) {
            Some((written, _)) => Ok(written),
            None => Err(ErrorKind::OutputTooSmall { needed: self.len, available }),
        }
    }
}

/// The maximum size of a varint in bytes.
pub(crate) const MAX_VARINT: usize = 10;

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn varints_are_leb128() {
        let mut bytes = [0; MAX_VARINT];
        let cases: [(usize, &[u8]); 4] =
            [(0, &[0]), (127, &[127]), (128, &[0x80, 1]), (624_485, &[0xe5, 0x8e, 0x26])];
        for (value, expected) in cases {
            let mut sink = Sink::new(&mut bytes);
            sink.varint(value);
            assert_eq!(sink.finish(), Ok(expected));
            assert_eq!(Cursor(expected).varint(), Ok(value));
        }
    }

    #[test]
    fn padded_cut_and_oversized_varints_are_refused() {
        assert!(matches!(Cursor(&[0x81, 0]).varint(), Err(ErrorKind::Corrupt(_))));
        assert_eq!(Cursor(&[0x81]).varint(), Err(SHORT));
        assert_eq!(Cursor(&[0xff; 11]).varint(), Err(ErrorKind::Overflow));
    }
}
