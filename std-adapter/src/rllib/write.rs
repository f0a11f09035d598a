//! Pickles an array in the one form that NumPy 1 and 2 both load without a warning.

use super::opcode::*;
use super::{PayloadError, numpy};
use crate::{DType, ErrorKind};

/// The bytes of the pickle that go after the array's own.
pub(super) const AFTER: [u8; 3] = [TUPLE, BUILD, STOP];

/// Those that go before an array of `len` bytes.
pub(super) fn before(dtype: DType, shape: &[usize], len: usize) -> Result<Vec<u8>, PayloadError> {
    let code = numpy::type_code(dtype).ok_or_else(|| {
        PayloadError::Unsupported(format!("the dtype {dtype}, which NumPy lacks"))
    })?;
    let mut pickle = Pickle(vec![PROTO, 4]);

    pickle.global("numpy.core.multiarray", "_reconstruct").global("numpy", "ndarray");
    pickle.put(&[BININT1, 0, TUPLE1, SHORT_BINBYTES, 1, b'b', TUPLE3, REDUCE]);

    // The state: a version, the shape, the dtype, whether it is in Fortran order, and the data.
    pickle.put(&[MARK, BININT1, 1, MARK]);
    for &dim in shape {
        pickle.int(i64::try_from(dim).map_err(|_| ErrorKind::Overflow)?);
    }
    pickle.put(&[TUPLE]).global("numpy", "dtype").text(&code);
    pickle.put(&[NEWFALSE, NEWTRUE, TUPLE3, REDUCE, MARK, BININT1, 3]);
    pickle.text(if dtype.size() == 1 { "|" } else { "<" });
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
