//! What the few names and calls in NumPy's pickles stand for.

use std::rc::Rc;

use super::PayloadError;
use super::layout::{Data, Element, Stored};
use crate::{DType, ErrorKind, Shape};

/// Something on a pickle's stack.
#[derive(Clone)]
pub(super) enum Object<'a> {
    None,
    Bool(bool),
    Int(i64),
    Text(&'a str),
    Bytes(Data<'a>),
    Tuple(Rc<[Object<'a>]>),
    Global(Global),
    /// A dtype that has yet to be given its byte order.
    BareDType(DType),
    DType(Element),
    /// An array that has yet to be given its contents.
    BareArray,
    Array(Rc<Stored<'a>>),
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
}

/// NumPy's name for `dtype`, without a byte order.
pub(super) fn type_code(dtype: DType) -> Option<String> {
    let kind = match dtype {
        DType::BF16 => return None,
        DType::Bool => "b",
        other => &other.name()[..1],
    };
    Some(format!("{kind}{}", dtype.size()))
}

pub(super) fn global(module: &str, name: &str) -> Result<Object<'static>, PayloadError> {
    let core = module.strip_prefix("numpy.core.").or(module.strip_prefix("numpy._core."));
    Ok(Object::Global(match (core, module, name) {
        (Some("numeric"), _, "_frombuffer") => Global::FromBuffer,
        (Some("multiarray"), _, "_reconstruct") => Global::Reconstruct,
        (Some("multiarray"), _, "scalar") => Global::Scalar,
        (_, "numpy", "ndarray") => Global::NdArray,
        (_, "numpy", "dtype") => Global::DType,
        (_, "_codecs", "encode") => Global::Encode,
        (_, "__builtin__" | "builtins", "bytes") => Global::Bytes,
        _ => return Err(unsupported(format!("{:?}", format!("{module:.80}.{name:.80}")))),
    }))
}

impl<'a> Object<'a> {
    pub(super) fn bytes(bytes: &'a [u8]) -> Self {
        Self::Bytes(Data::Plain(bytes))
    }

    /// What calling this would give.
    pub(super) fn call(self, arguments: &[Self]) -> Result<Self, PayloadError> {
        use Object::*;
        let Global(global) = self else {
            return Err(unsupported(format!("a call of {}", self.describe())));
        };
        Ok(match (global, arguments) {
            (self::Global::Bytes, []) => Self::bytes(&[]),
            (self::Global::Encode, [Text(text), Text("latin1")]) => Bytes(Data::Latin1(text)),
            (self::Global::DType, [Text(code), _, _]) => BareDType(dtype(code)?),
            (self::Global::Reconstruct, [Global(self::Global::NdArray), _, _]) => BareArray,
            (self::Global::Scalar, [DType(element), Bytes(data)]) => {
                Self::array(Stored::in_order(*element, Vec::new(), false, *data))
            }
            (self::Global::FromBuffer, [Bytes(data), DType(element), Tuple(shape), order @ ..]) => {
                let (element, shape) = (*element, sizes(shape)?);
                Self::array(match order {
                    [Text(order @ ("C" | "F"))] | [Text(order @ ("C" | "F")), None] => {
                        Stored::in_order(element, shape, *order == "F", *data)
                    }
                    [Text("K"), Tuple(axes)] => {
                        Stored { element, shape, axes: sizes(axes)?, data: *data }
                    }
                    _ => return Err(unsupported("an array in an unknown order")),
                })
            }
            _ => return Err(unsupported(format!("a call of {global:?} with unknown arguments"))),
        })
    }

    /// What giving this a state would make of it.
    pub(super) fn build(self, state: &[Self]) -> Result<Self, PayloadError> {
        use Object::*;
        Ok(match (&self, state) {
            (
                BareDType(dtype),
                [Int(3), Text(order @ ("<" | ">" | "|")), None, None, None, _, _, _],
            ) => DType(Element { dtype: *dtype, is_big_endian: *order == ">" }),
            (BareArray, [Int(1), Tuple(shape), DType(element), Bool(is_fortran), Bytes(data)]) => {
                Self::array(Stored::in_order(*element, sizes(shape)?, *is_fortran, *data))
            }
            _ => return Err(unsupported(format!("{} with an unknown state", self.describe()))),
        })
    }

    pub(super) fn into_array(self) -> Result<Stored<'a>, PayloadError> {
        match self {
            Self::Array(array) => Ok(Rc::unwrap_or_clone(array)),
            other => Err(unsupported(other.describe())),
        }
    }

    fn array(stored: Stored<'a>) -> Self {
        Self::Array(Rc::new(stored))
    }

    fn describe(&self) -> &'static str {
        match self {
            Self::None => "None",
            Self::Bool(_) => "a Python bool",
            Self::Int(_) => "a Python int",
            Self::Text(_) => "a string",
            Self::Bytes(_) => "bytes",
            Self::Tuple(_) => "a tuple",
            Self::Global(_) => "a class or a function",
            Self::BareDType(_) | Self::DType(_) => "a dtype",
            Self::BareArray => "an unfilled array",
            Self::Array(_) => "an array",
        }
    }
}

fn dtype(code: &str) -> Result<DType, PayloadError> {
    let known = DType::ALL.iter().find(|&&dtype| type_code(dtype).as_deref() == Some(code));
    known.copied().ok_or_else(|| {
        let kind = match code.chars().next() {
            Some('O') => "object",
            Some('U' | 'S') => "string",
            Some('c') => "complex",
            Some('V') => "structured",
            Some('M') => "datetime",
            Some('m') => "timedelta",
            _ => "unknown",
        };
        unsupported(format!("the {kind} dtype {:?}", format!("{code:.80}")))
    })
}

fn sizes(items: &[Object<'_>]) -> Result<Vec<usize>, ErrorKind> {
    let size = |item: &Object<'_>| match item {
        Object::Int(size) => usize::try_from(*size).ok(),
        _ => None,
    };
    let sizes = items.iter().map(size).collect::<Option<Vec<_>>>();
    (sizes.filter(|sizes| sizes.len() <= 2 * Shape::MAX_RANK))
        .ok_or(ErrorKind::Corrupt("an array's shape is not a few counts"))
}

fn unsupported(what: impl Into<String>) -> PayloadError {
    PayloadError::Unsupported(what.into())
}
