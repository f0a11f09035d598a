//! Reads a payload of any size, through temporary files.

use std::io::{self, Cursor, Read, Seek, SeekFrom, Take, Write};

use tempfile::SpooledTempFile;

use super::object::{Element, Stored};
use super::{PayloadError, unpickle};
use crate::{DType, Limit, Limits};

/// Less than this needs no file. It is a whole number of elements of any dtype.
const HELD_BYTES: usize = 64 << 10;

/// Reads a payload's elements, row-major and little-endian, in memory that does not grow with them.
///
/// A pickle may give its array's dtype and shape last, so the data waits in a temporary file, in
/// [`std::env::temp_dir`]. An array that is not row-major needs a second one to transpose it.
///
/// ```
/// use std::io::{Read, Write};
/// use batchwire::{DType, rllib};
///
/// let mut writer = rllib::Writer::new(Vec::new(), DType::U8, &[2, 2])?;
/// writer.write_all(&[1, 2, 3, 4])?;
/// let payload = writer.finish()?;
///
/// let (mut reader, mut elements) = (rllib::Reader::new(&payload[..])?, Vec::new());
/// reader.read_to_end(&mut elements)?;
/// assert_eq!((reader.shape(), &elements[..]), (&[2, 2][..], &[1, 2, 3, 4][..]));
/// # Ok::<(), rllib::PayloadError>(())
/// ```
#[derive(Debug)]
pub struct Reader {
    element: Element,
    shape: Vec<usize>,
    data: Take<SpooledTempFile>,
    /// Elements whose bytes have been swapped, and that have yet to be read.
    swapped: Cursor<Vec<u8>>,
}

impl Reader {
    /// Reads and checks all of `payload`.
    pub fn new(payload: impl Read) -> Result<Self, PayloadError> {
        let any_size = Limits::DEFAULT.with(Limit::DecodedBytes, usize::MAX);
        Self::new_with_limits(payload, &any_size.with(Limit::Rank, usize::MAX))
    }

    /// The same, with limits of your choosing on the decoded bytes and the rank. [`new`](Self::new)
    /// has none, since the elements take no memory.
    pub fn new_with_limits(payload: impl Read, limits: &Limits) -> Result<Self, PayloadError> {
        let mut file = SpooledTempFile::new(HELD_BYTES);
        let stored =
            unpickle::array(payload, limits, &mut |bytes| file.write_all(bytes).map_err(in_file))?;
        let data = row_major(file, &stored).map_err(in_file)?;
        let (element, shape) = (stored.element, stored.array_shape());
        Ok(Self { element, shape, data, swapped: Cursor::default() })
    }

    /// The type of the elements.
    pub fn dtype(&self) -> DType {
        self.element.dtype
    }

    /// The dimensions. A NumPy scalar has none.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }
}

impl Read for Reader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if !self.element.is_big_endian {
            return self.data.read(buffer);
        }
        if self.swapped.position() == self.swapped.get_ref().len() as u64 {
            let mut elements = vec![0; self.data.limit().min(HELD_BYTES as u64) as usize];
            self.data.read_exact(&mut elements)?;
            self.element.make_little_endian(&mut elements);
            self.swapped = Cursor::new(elements);
        }
        self.swapped.read(buffer)
    }
}

fn row_major(mut file: SpooledTempFile, stored: &Stored) -> io::Result<Take<SpooledTempFile>> {
    file.seek(SeekFrom::Start(stored.data.start))?;
    if let Some(transpose) = stored.transpose() {
        let mut transposed = SpooledTempFile::new(HELD_BYTES);
        transpose.in_files(&mut file, &mut transposed)?;
        file = transposed;
    }
    Ok(file.take(stored.data.end - stored.data.start))
}

fn in_file(error: io::Error) -> PayloadError {
    if error.kind() == io::ErrorKind::OutOfMemory {
        return error.into();
    }
    let folder = std::env::temp_dir();
    let message = format!("cannot use a temporary file in {folder:?}: {error}; set TMPDIR");
    PayloadError::Io(io::Error::new(error.kind(), message))
}
