//! The objects in NumPy's pickles: what their few names and calls stand for, and the array itself.

use std::ops::Range;
use std::rc::Rc;

use super::PayloadError;
use crate::formats::{numpy, transpose::Transpose};
use crate::{Array, DType, ErrorKind, Limit, Limits, Shape};

/// Something on a pickle's stack.
#[derive(Clone)]
pub(super) enum Object {
    None,
    Bool(bool),
    Int(i64),
    Float(f64),
    /// The start of the text, which is long enough to hold any name. Protocol 2 has no bytes type,
    /// and writes each byte as the character with that code. So text that could be bytes is also
    /// set aside as bytes.
    Text(Rc<str>, Option<Range<u64>>),
    /// Their place among the bytes that were set aside.
    Bytes(Range<u64>),
    /// With how many levels of tuples it has, which bounds the recursion of a drop.
    Tuple(Rc<[Object]>, usize),
    /// These are filled after the memo has them, so their items are kept apart, under this number.
    Dict(usize),
    List(usize),
    Global(Global),
    /// A dtype that has yet to be given its byte order.
    BareDType(DType),
    DType(Element),
    /// An array that has yet to be given its contents.
    BareArray,
    Array(Rc<Stored>),
    /// One of NumPy's scalars.
    Scalar(Rc<Stored>),
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Global {
    FromBuffer,
    Reconstruct,
    Scalar,
    NdArray,
    DType,
    Encode,
    Bytes,
    OrderedDict,
}

pub(super) fn global(module: &str, name: &str) -> Result<Object, PayloadError> {
    let core = module.strip_prefix("numpy.core.").or(module.strip_prefix("numpy._core."));
    Ok(Object::Global(match (core, module, name) {
        (Some("numeric"), _, "_frombuffer") => Global::FromBuffer,
        (Some("multiarray"), _, "_reconstruct") => Global::Reconstruct,
        (Some("multiarray"), _, "scalar") => Global::Scalar,
        (_, "numpy", "ndarray") => Global::NdArray,
        (_, "numpy", "dtype") => Global::DType,
        (_, "_codecs", "encode") => Global::Encode,
        (_, "__builtin__" | "builtins", "bytes") => Global::Bytes,
        (_, "collections", "OrderedDict") => Global::OrderedDict,
        _ => return Err(unsupported(format!("{:?}", format!("{module:.80}.{name:.80}")))),
    }))
}

impl Object {
    /// What calling this would return.
    pub(super) fn call(self, arguments: &[Self]) -> Result<Self, PayloadError> {
        use Object::*;
        let Global(global) = self else {
            return Err(unsupported(format!("a call of {}", self.describe())));
        };
        Ok(match (global, arguments) {
            (self::Global::Bytes, []) => Bytes(0..0),
            (self::Global::Encode, [Text(_, bytes), Text(codec, _)]) if &**codec == "latin1" => {
                Bytes(bytes.clone().ok_or(ErrorKind::Corrupt("bytes are not Latin-1"))?)
            }
            (self::Global::DType, [Text(code, _), _, _]) => BareDType(dtype(code)?),
            (self::Global::Reconstruct, [Global(self::Global::NdArray), _, _]) => BareArray,
            (self::Global::Scalar, [DType(element), Bytes(data)]) => {
                Scalar(Rc::new(Stored::in_order(*element, Vec::new(), false, data.clone())))
            }
            (
                self::Global::FromBuffer,
                [Bytes(data), DType(element), Tuple(shape, _), order @ ..],
            ) => {
                let (element, shape) = (*element, sizes(shape)?);
                Self::array(match order {
                    [Text(order, _)] | [Text(order, _), None] if matches!(&**order, "C" | "F") => {
                        Stored::in_order(element, shape, &**order == "F", data.clone())
                    }
                    [Text(order, _), Tuple(axes, _)] if &**order == "K" => {
                        Stored { element, shape, axes: sizes(axes)?, data: data.clone() }
                    }
                    _ => return Err(unsupported("an array in an unknown order")),
                })
            }
            _ => return Err(unsupported(format!("a call of {global:?} with unknown arguments"))),
        })
    }

    /// The result of applying a state to this object, as `BUILD` does.
    pub(super) fn build(self, state: &[Self]) -> Result<Self, PayloadError> {
        use Object::*;
        Ok(match (&self, state) {
            (BareDType(dtype), [Int(3), Text(order, _), None, None, None, _, _, _])
                if matches!(&**order, "<" | ">" | "|") =>
            {
                DType(Element { dtype: *dtype, is_big_endian: &**order == ">" })
            }
            (
                BareArray,
                [Int(1), Tuple(shape, _), DType(element), Bool(is_fortran), Bytes(data)],
            ) => Self::array(Stored::in_order(*element, sizes(shape)?, *is_fortran, data.clone())),
            _ => return Err(unsupported(format!("{} with an unknown state", self.describe()))),
        })
    }

    pub(super) fn into_array(self) -> Result<Stored, PayloadError> {
        match self {
            Self::Array(array) | Self::Scalar(array) => Ok(Rc::unwrap_or_clone(array)),
            other => Err(unsupported(other.describe())),
        }
    }

    fn array(stored: Stored) -> Self {
        Self::Array(Rc::new(stored))
    }

    pub(super) fn describe(&self) -> &'static str {
        match self {
            Self::None => "None",
            Self::Bool(_) => "a Python bool",
            Self::Int(_) => "a Python int",
            Self::Text(..) => "a string",
            Self::Bytes(_) => "bytes",
            Self::Float(_) => "a Python float",
            Self::Tuple(..) => "a tuple",
            Self::Dict(_) => "a dict",
            Self::List(_) => "a list",
            Self::Global(_) => "a class or a function",
            Self::BareDType(_) | Self::DType(_) => "a dtype",
            Self::BareArray => "an unfilled array",
            Self::Array(_) | Self::Scalar(_) => "an array",
        }
    }
}

fn dtype(code: &str) -> Result<DType, PayloadError> {
    numpy::parse(code).and_then(|(dtype, time)| time.is_none().then_some(dtype)).ok_or_else(|| {
        let kind = numpy::kind_of(code).unwrap_or("unknown");
        unsupported(format!("the {kind} dtype {:?}", format!("{code:.80}")))
    })
}

fn sizes(items: &[Object]) -> Result<Vec<usize>, ErrorKind> {
    let size = |item: &Object| match item {
        Object::Int(size) => usize::try_from(*size).ok(),
        _ => None,
    };
    let sizes = items.iter().map(size).collect::<Option<Vec<_>>>();
    (sizes.filter(|sizes| sizes.len() <= 2 * Shape::MAX_RANK))
        .ok_or(ErrorKind::Corrupt("an array's shape is not a few counts"))
}

pub(super) fn unsupported(what: impl Into<String>) -> PayloadError {
    PayloadError::Unsupported(what.into())
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Element {
    pub(super) dtype: DType,
    pub(super) is_big_endian: bool,
}

impl Element {
    pub(super) fn make_little_endian(self, elements: &mut [u8]) {
        if self.is_big_endian {
            elements.chunks_exact_mut(self.dtype.size()).for_each(<[u8]>::reverse);
        }
    }
}

/// An array as it lies in a pickle.
#[derive(Clone)]
pub(super) struct Stored {
    pub(super) element: Element,
    /// The shape in which `data` is row-major.
    shape: Vec<usize>,
    /// For each axis of the array, its place in `shape`.
    axes: Vec<usize>,
    /// Its place among the bytes that were set aside.
    pub(super) data: Range<u64>,
}

impl Stored {
    fn in_order(
        element: Element,
        mut shape: Vec<usize>,
        is_fortran: bool,
        data: Range<u64>,
    ) -> Self {
        let mut axes: Vec<usize> = (0..shape.len()).collect();
        if is_fortran {
            shape.reverse();
            axes.reverse();
        }
        Self { element, shape, axes, data }
    }

    /// The methods below rely on this.
    pub(super) fn check(&self, limits: &Limits) -> Result<(), ErrorKind> {
        let (rank, found) = (self.shape.len(), self.data.end - self.data.start);
        limits.check(Limit::Rank, rank as u64)?;
        if self.axes.len() != rank || !(0..rank).all(|axis| self.axes.contains(&axis)) {
            return Err(ErrorKind::Corrupt("an array's order does not name each axis once"));
        }
        limits.check(Limit::DecodedBytes, found)?;
        match (super::byte_len(self.element.dtype, &self.shape)?, found as usize) {
            (expected, found) if expected == found => Ok(()),
            (expected, found) => Err(ErrorKind::LengthMismatch { expected, found }),
        }
    }

    pub(super) fn array_shape(&self) -> Vec<usize> {
        self.axes.iter().map(|&axis| self.shape[axis]).collect()
    }

    pub(super) fn transpose(&self) -> Option<Transpose> {
        Transpose::new(&self.shape, &self.axes, self.element.dtype.size())
    }

    pub(super) fn to_array(&self, aside: &[u8]) -> crate::Result<Array> {
        let (dtype, shape) = (self.element.dtype, self.array_shape());
        let bytes = &aside[self.data.start as usize..self.data.end as usize];
        let mut array = Array::copy_of(crate::ArrayView::from_bytes(dtype, &shape, bytes)?)?;
        if let Some(transpose) = self.transpose() {
            transpose.in_memory(bytes, array.bytes_mut());
        }
        self.element.make_little_endian(array.bytes_mut());
        Ok(array)
    }
}
