//! The memory of NumPy's arrays.
//!
//! Python has no way to keep other threads off an array. So, as in NumPy's own functions that
//! release the GIL, the caller must not change or resize an array while a call is using it.

#![allow(unsafe_code)]

use std::ffi::c_int;
use std::mem::MaybeUninit;
use std::{ptr, slice};

use batchwire::ErrorKind;
use batchwire::adapter::{Byte, WriteOnly};
use batchwire::align::Alignment;
use numpy::npyffi::{self, NPY_ARRAY_WRITEABLE, NpyTypes, PY_ARRAY_API, npy_intp};
use numpy::{PyArrayDescr, PyArrayDescrMethods, PyUntypedArray, PyUntypedArrayMethods};
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;

use crate::errors::{OrRaise, Raise};

/// An array whose elements are one run of bytes, in row-major order, and are not objects.
pub struct Contiguous<'py> {
    /// Keeps the bytes alive.
    array: Bound<'py, PyUntypedArray>,
    start: *mut u8,
    len: usize,
    is_writable: bool,
}

/// The memory of the latest two arrays of a series. A loop holds one batch as it asks for the next.
///
/// An allocator hands large blocks back to the system, and new pages take longer to fault in than a
/// batch takes to fill them.
#[derive(Debug, Default)]
pub struct Recycled([Option<Py<PyUntypedArray>>; 2]);

impl<'py> Contiguous<'py> {
    /// `None` if `array` is not one.
    pub fn of(array: &Bound<'py, PyUntypedArray>) -> Option<Self> {
        let descr = array.dtype();
        if !array.is_c_contiguous() || descr.has_object() {
            return None;
        }
        // SAFETY: this is a live array, and the GIL is held.
        let fields = unsafe { &(*array.as_array_ptr()).fields };
        let len = if array.is_empty() { 0 } else { array.len() * descr.itemsize() };
        let start = if len == 0 { ptr::dangling_mut() } else { fields.data.cast() };
        let is_writable = fields.flags & NPY_ARRAY_WRITEABLE != 0;
        Some(Self { array: array.clone(), start, len, is_writable })
    }

    /// A new array that starts on a boundary. Like `numpy.empty`'s, its elements are not set.
    pub fn empty(
        descr: Bound<'py, PyArrayDescr>,
        shape: &[usize],
        align: Alignment,
    ) -> PyResult<Self> {
        Self::empty_in(descr, shape, align, &mut Recycled::default())
    }

    /// The same, in the memory of an earlier array if that is as long and no longer in use.
    pub fn empty_in(
        descr: Bound<'py, PyArrayDescr>,
        shape: &[usize],
        align: Alignment,
        Recycled(blocks): &mut Recycled,
    ) -> PyResult<Self> {
        let py = descr.py();
        if descr.has_object() || descr.itemsize() == 0 {
            return Err(PyTypeError::new_err(format!("the dtype {descr} is not supported")));
        }
        let align = align.max(Alignment::new(descr.alignment()).or_raise()?);
        let len = shape.iter().try_fold(descr.itemsize(), |len, &dim| len.checked_mul(dim));
        let room = len.and_then(|len| len.checked_add(align.get()));
        let room = room.ok_or_else(|| ErrorKind::Overflow.raise())?;
        // Every view or export of a block holds a reference to it, or to an array that does.
        // SAFETY: these are live objects, and the GIL is held.
        let is_free = |block: &&Py<_>| unsafe { pyo3::ffi::Py_REFCNT(block.as_ptr()) } == 1;
        let mut free = blocks.iter().flatten().filter(is_free).flat_map(|it| Self::of(it.bind(py)));
        let block = match free.find(|block| block.len == room && block.is_writable) {
            Some(block) => block,
            None => {
                // SAFETY: with no data given, NumPy allocates it.
                let block = unsafe { Self::new(numpy::dtype::<u8>(py), &[room], ptr::null_mut())? };
                *blocks = [Some(block.array.clone().unbind()), blocks[0].take()];
                block
            }
        };
        let start = block.start.wrapping_add(align.padding(block.start.addr()));
        // SAFETY: the block has room for the elements after `start`, and becomes the array's base.
        let aligned = unsafe { Self::new(descr, shape, start)? };
        // SAFETY: both are live arrays. The call takes over the reference to the block.
        let status = unsafe {
            let array = aligned.array.as_array_ptr();
            PY_ARRAY_API.PyArray_SetBaseObject(py, array, block.array.into_ptr())
        };
        if status == 0 { Ok(aligned) } else { Err(PyErr::fetch(py)) }
    }

    /// # Safety
    ///
    /// `data` is null, or has room for the elements for as long as the array is used.
    unsafe fn new(
        descr: Bound<'py, PyArrayDescr>,
        shape: &[usize],
        data: *mut u8,
    ) -> PyResult<Self> {
        let py = descr.py();
        let overflow = || ErrorKind::Overflow.raise();
        let rank = c_int::try_from(shape.len()).map_err(|_| overflow())?;
        if shape.iter().any(|&dim| npy_intp::try_from(dim).is_err()) {
            return Err(overflow());
        }
        // With no data, NumPy would take any flag to ask for Fortran order.
        let flags = if data.is_null() { 0 } else { NPY_ARRAY_WRITEABLE };
        // SAFETY: each dimension is a valid `npy_intp`, and NumPy only reads them. It takes over
        // the reference to `descr`, and gives a new reference to an array, or null.
        let array = unsafe {
            let array = PY_ARRAY_API.PyArray_NewFromDescr(
                py,
                npyffi::get_type_object(py, NpyTypes::PyArray_Type),
                descr.into_dtype_ptr(),
                rank,
                shape.as_ptr().cast_mut().cast(),
                ptr::null_mut(),
                data.cast(),
                flags,
                ptr::null_mut(),
            );
            Bound::from_owned_ptr_or_err(py, array)?.cast_into_unchecked()
        };
        Self::of(&array).ok_or_else(|| PyValueError::new_err("a new array is not contiguous"))
    }

    pub fn array(&self) -> &Bound<'py, PyUntypedArray> {
        &self.array
    }

    pub fn is_writable(&self) -> bool {
        self.is_writable
    }

    pub fn byte_len(&self) -> usize {
        self.len
    }

    /// The bytes of an array that the caller gave as input, and so has set.
    pub fn bytes(&self) -> &[u8] {
        // SAFETY: the array has these bytes, and lives as long as `self`. This crate writes only
        // to new arrays and to `out=`. A call that has an `out=` reads no array but a sealed one.
        unsafe { slice::from_raw_parts(self.start, self.len) }
    }
}

/// The bytes of each array, to write. They may be uninitialised, as those of `numpy.empty` are.
/// Refuses the position of one that is read-only, or that shares memory with another.
pub fn bytes_mut<'a>(
    arrays: &'a mut [Contiguous<'_>],
) -> Result<Vec<&'a mut [MaybeUninit<u8>]>, usize> {
    if let Some(position) = arrays.iter().position(|array| !array.is_writable) {
        return Err(position);
    }
    if let Some(position) = overlapping(arrays, |array| (array.start.addr() as u64, array.len)) {
        return Err(position);
    }
    let lend = |array: &'a mut Contiguous<'_>| {
        // SAFETY: the array has these bytes, is writable, and is borrowed for as long as they
        // are. No two of the arrays overlap.
        unsafe { slice::from_raw_parts_mut(array.start.cast(), array.len) }
    };
    Ok(arrays.iter_mut().map(lend).collect())
}

/// The position of one of `arrays` that shares memory with another, by their addresses and lengths.
pub fn overlapping<T>(arrays: &[T], span: impl Fn(&T) -> (u64, usize)) -> Option<usize> {
    if arrays.len() < 2 {
        return None;
    }
    let span = |at: usize| span(&arrays[at]);
    let mut order = Vec::from_iter((0..arrays.len()).filter(|&at| span(at).1 > 0));
    order.sort_by_key(|&at| span(at).0);
    let end = |at: usize| span(at).0.saturating_add(span(at).1 as u64);
    order.windows(2).find(|pair| end(pair[0]) > span(pair[1]).0).map(|pair| pair[1])
}

/// The bytes of one array that is new, to write.
pub fn new_bytes_mut<'a>(array: &'a mut Contiguous<'_>) -> PyResult<&'a mut WriteOnly> {
    let bytes = bytes_mut(slice::from_mut(array)).ok().and_then(|mut all| all.pop());
    bytes.map(Byte::write_only).ok_or_else(|| PyValueError::new_err("a new array is read-only"))
}
