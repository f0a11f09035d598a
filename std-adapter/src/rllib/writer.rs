//! Writes a payload of any size, as its elements come.

use std::io::{self, Write};

use super::{PayloadError, opcode::*};
use crate::formats::numpy;
use crate::lz4::{self, BlockSize, FrameOptions, FrameWriter};
use crate::{DType, ErrorKind, heap, text};

const BLOCK: usize = BlockSize::KiB64.bytes();
/// What follows the array's own bytes.
const PICKLE_END: [u8; 3] = [TUPLE, BUILD, STOP];

/// Takes an array's elements, row-major and little-endian, and writes them as [`pack`](super::pack)
/// does. [`Reader`](super::Reader) has an example.
///
/// After an error in the output, the payload cannot be completed.
#[derive(Debug)]
pub struct Writer<W> {
    output: W,
    frame: FrameWriter,
    /// The expected size of the elements in bytes, and the size received so far.
    expected: usize,
    found: usize,
    /// Pickle bytes that do not fill a block yet.
    pending: Vec<u8>,
    /// Room for a block of the frame. It starts with the `carried` bytes that fell short of a group
    /// of three, which base64 cannot encode yet.
    framed: Box<[u8]>,
    carried: usize,
    is_torn: bool,
}

impl<W: Write> Writer<W> {
    /// Starts a payload. NumPy has no `bf16`, so that is refused.
    pub fn new(output: W, dtype: DType, shape: &[usize]) -> Result<Self, PayloadError> {
        let expected = super::byte_len(dtype, shape)?;
        let mut pending = pickle_start(dtype, shape, expected)?;
        let size = expected.checked_add(pending.len() + PICKLE_END.len());
        let size = size.ok_or(ErrorKind::Overflow)?;
        let options =
            FrameOptions::new().with_content_checksum(true).with_content_size(size as u64);
        heap::reserve(&mut pending, size.min(BLOCK))?;
        let frame = FrameWriter::new(options);
        let framed = heap::zeroed(2 + lz4::frame_bound(size.min(BLOCK), &options))?;
        Ok(Self { output, frame, expected, found: 0, pending, framed, carried: 0, is_torn: false })
    }

    /// Ends the payload, which must have all its elements, and returns the output.
    pub fn finish(mut self) -> Result<W, PayloadError> {
        let (expected, found) = (self.expected, self.found);
        if found != expected {
            return Err(ErrorKind::LengthMismatch { expected, found }.into());
        }
        self.add(&PICKLE_END)?;
        self.write_block()?;
        let len = self.carried + self.frame.finish(&mut self.framed[self.carried..])?;
        self.output.write_all(text::encode(&self.framed[..len])?.as_bytes())?;
        Ok(self.output)
    }

    fn add(&mut self, mut bytes: &[u8]) -> Result<(), PayloadError> {
        while !bytes.is_empty() {
            let (part, rest) = bytes.split_at(bytes.len().min(BLOCK - self.pending.len()));
            self.pending.extend_from_slice(part);
            if self.pending.len() == BLOCK {
                self.write_block()?;
            }
            bytes = rest;
        }
        Ok(())
    }

    fn write_block(&mut self) -> Result<(), PayloadError> {
        if std::mem::replace(&mut self.is_torn, true) {
            return Err(io::Error::other("an earlier write failed, so the payload is torn").into());
        }
        let len =
            self.carried + self.frame.write(&self.pending, &mut self.framed[self.carried..])?;
        self.pending.clear();
        self.carried = len % 3;
        self.output.write_all(text::encode(&self.framed[..len - self.carried])?.as_bytes())?;
        self.framed.copy_within(len - self.carried..len, 0);
        self.is_torn = false;
        Ok(())
    }
}

impl<W: Write> Write for Writer<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let (expected, found) = (self.expected, self.found.saturating_add(bytes.len()));
        if found > expected {
            return Err(PayloadError::from(ErrorKind::LengthMismatch { expected, found }).into());
        }
        self.add(bytes)?;
        self.found = found;
        Ok(bytes.len())
    }

    /// Flushes the output. A partial block is written only by [`Writer::finish`].
    fn flush(&mut self) -> io::Result<()> {
        self.output.flush()
    }
}

/// The pickle up to an array's `len` bytes, in the one form that NumPy 1 and 2 both load without a
/// warning.
fn pickle_start(dtype: DType, shape: &[usize], len: usize) -> Result<Vec<u8>, PayloadError> {
    let descr = numpy::descr(dtype, None).ok_or_else(|| {
        PayloadError::Unsupported(format!("the dtype {dtype}, which NumPy lacks"))
    })?;
    let (order, code) = descr.split_at(1);
    let mut pickle = Pickle(vec![PROTO, 4]);

    pickle.global("numpy.core.multiarray", "_reconstruct").global("numpy", "ndarray");
    pickle.put(&[BININT1, 0, TUPLE1, SHORT_BINBYTES, 1, b'b', TUPLE3, REDUCE]);

    // The state: a version, the shape, the dtype, whether it is in Fortran order, and the data.
    pickle.put(&[MARK, BININT1, 1, MARK]);
    for &dim in shape {
        pickle.int(i64::try_from(dim).map_err(|_| ErrorKind::Overflow)?);
    }
    pickle.put(&[TUPLE]).global("numpy", "dtype").text(code);
    pickle.put(&[NEWFALSE, NEWTRUE, TUPLE3, REDUCE, MARK, BININT1, 3]).text(order);
    pickle.put(&[NONE, NONE, NONE]).int(-1).int(-1).put(&[BININT1, 0, TUPLE, BUILD, NEWFALSE]);
    pickle.put(&[BINBYTES8]).put(&(len as u64).to_le_bytes());
    Ok(pickle.0)
}

struct Pickle(Vec<u8>);

impl Pickle {
    fn put(&mut self, bytes: &[u8]) -> &mut Self {
        self.0.extend_from_slice(bytes);
        self
    }

    fn int(&mut self, value: i64) -> &mut Self {
        match i32::try_from(value) {
            Ok(narrow) => self.put(&[BININT]).put(&narrow.to_le_bytes()),
            Err(_) => self.put(&[LONG1, 8]).put(&value.to_le_bytes()),
        }
    }

    /// `text` is shorter than 256 bytes.
    fn text(&mut self, text: &str) -> &mut Self {
        self.put(&[SHORT_BINUNICODE, text.len() as u8]).put(text.as_bytes())
    }

    fn global(&mut self, module: &str, name: &str) -> &mut Self {
        self.text(module).text(name).put(&[STACK_GLOBAL])
    }
}
