//! The arrays that codecs are measured on.

use std::fs::File;
use std::io::{BufReader, Read};
use std::path::Path;

use batchwire::{Array, ArrayView, DType};

/// Loads a little-endian, C-ordered `.npy` file of numbers.
pub fn load(path: &Path) -> Array {
    let file = File::open(path).unwrap_or_else(|error| panic!("cannot open {path:?}: {error}"));
    let mut file = BufReader::new(file);
    let header = npyz::NpyHeader::from_reader(&mut file).expect("an .npy header");
    let dtype = match header.dtype().descr().as_str() {
        "'|u1'" => DType::U8,
        "'<i2'" => DType::I16,
        "'<u2'" => DType::U16,
        "'<i4'" => DType::I32,
        "'<i8'" => DType::I64,
        "'<f4'" => DType::F32,
        "'<f8'" => DType::F64,
        other => panic!("{path:?} has the dtype {other}"),
    };
    assert_eq!(header.order(), npyz::Order::C, "{path:?}");
    let shape: Vec<usize> = header.shape().iter().map(|&dim| dim as usize).collect();
    let mut array = Array::zeros(dtype, &shape).expect("room for the array");
    file.read_exact(array.bytes_mut()).expect("all of the array");
    array
}

/// `array` in parts of `rows` rows. Rows that do not fill a part are left out.
pub fn parts(array: &Array, rows: usize) -> Vec<ArrayView<'_>> {
    let view = array.view();
    let part = |index| view.slice_rows(index * rows..(index + 1) * rows).expect("rows in range");
    (0..view.rows() / rows).map(part).collect()
}
