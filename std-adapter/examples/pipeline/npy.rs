//! Loads a plain `.npy` file, as `numpy.save` writes one. The CLI reads every other kind.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use batchwire::{Array, DType};

use crate::Result;

const CONVERT: &str = "`batchwire pack` takes other kinds of file";

/// Loads a row-major array of numbers, in this machine's byte order.
pub fn load(path: &Path) -> Result<Array> {
    let mut file = File::open(path)?;
    let (dtype, shape) = read_header(&mut file)?;
    let bytes =
        shape.iter().fold(dtype.size() as u64, |bytes, &dim| bytes.saturating_mul(dim as u64));
    if bytes > file.metadata()?.len() {
        return Err("the file is shorter than its header says".into());
    }
    let mut array = Array::zeros(dtype, &shape)?;
    file.read_exact(array.bytes_mut())?;
    Ok(array)
}

/// The header is a dict: `{'descr': '<f4', 'fortran_order': False, 'shape': (3, 4), }`.
fn read_header(file: &mut File) -> Result<(DType, Vec<usize>)> {
    let mut start = [0; 10];
    let (Ok(()), [0x93, b'N', b'U', b'M', b'P', b'Y', 1, 0, low, high]) =
        (file.read_exact(&mut start), start)
    else {
        return Err(format!("it is not a .npy file of version 1; {CONVERT}").into());
    };
    let mut header = vec![0; u16::from_le_bytes([low, high]).into()];
    file.read_exact(&mut header)?;
    let header = String::from_utf8_lossy(&header).replace(' ', "").replace('"', "'");
    let between = |before: &str, after: char| {
        let value = header.split_once(before).and_then(|(_, rest)| rest.split_once(after));
        value.map(|(value, _)| value).ok_or(format!("the header is {}; {CONVERT}", header.trim()))
    };

    let descr = between("'descr':'", '\'')?;
    let native = if cfg!(target_endian = "little") { '<' } else { '>' };
    let is_it = |dtype: &&DType| {
        let code = format!("{}{}", &dtype.name()[..1], dtype.size());
        **dtype != DType::BF16 && descr.strip_prefix([native, '|']) == Some(&code)
    };
    let dtype = *DType::ALL.iter().find(is_it).ok_or(format!("the dtype is {descr}; {CONVERT}"))?;
    let dims = between("'shape':(", ')')?.split_terminator(',');
    let shape = dims.map(str::parse).collect::<std::result::Result<Vec<usize>, _>>()?;
    if !header.contains("'fortran_order':False") || shape.is_empty() || shape.contains(&0) {
        return Err(format!("the array is in Fortran order, 0-d or empty; {CONVERT}").into());
    }
    Ok((dtype, shape))
}
