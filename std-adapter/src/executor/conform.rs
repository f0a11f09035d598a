//! Checks an argument against its space.

use super::space::{Lengths, check_dtype};
use super::{Backend, HostTensor, Space, number};
use crate::schema::FieldKind;
use crate::{BoxError, Nested};

/// What is wrong with a value, and where in it.
pub(super) struct Misfit {
    /// Innermost first, as it is gathered on the way out.
    pub(super) steps: Vec<String>,
    pub(super) cause: BoxError,
}

impl Misfit {
    pub(super) fn new(cause: impl Into<BoxError>) -> Self {
        Self { steps: Vec::new(), cause: cause.into() }
    }

    fn under(mut self, step: impl ToString) -> Self {
        self.steps.push(step.to_string());
        self
    }
}

/// Checks host arrays, and gives each plain number its space's dtype.
pub(super) fn arrays(
    value: &mut Nested<HostTensor<'_>>,
    space: &Nested<Space>,
    lengths: &mut Lengths,
) -> Result<(), Misfit> {
    walk(value, space, &mut |tensor, space| {
        let dtype = space.fixed_dtype();
        if tensor.dtype() != dtype && tensor.view().kind() == FieldKind::Number {
            *tensor = number::cast(tensor.view(), dtype)?.into();
        }
        check_dtype(dtype, tensor.dtype())?;
        Ok(space.check_shape(tensor.shape(), lengths)?)
    })
}

/// Checks the backend's own tensors.
pub(super) fn tensors<B: Backend>(
    value: &mut Nested<B::Tensor<'static>>,
    space: &Nested<Space>,
    lengths: &mut Lengths,
) -> Result<(), Misfit> {
    walk(value, space, &mut |tensor, space| {
        let ((dtype, shape), declared) = (B::describe(tensor)?, space.fixed_dtype());
        check_dtype(B::tensor_dtype(declared).unwrap_or(declared), dtype)?;
        Ok(space.check_shape(shape, lengths)?)
    })
}

/// Checks the nesting, puts each dict in its space's order, and shows each leaf to `check`.
fn walk<T>(
    value: &mut Nested<T>,
    space: &Nested<Space>,
    check: &mut impl FnMut(&mut T, &Space) -> Result<(), BoxError>,
) -> Result<(), Misfit> {
    match (value, space) {
        (Nested::Leaf(leaf), Nested::Leaf(space)) => check(leaf, space).map_err(Misfit::new),
        (Nested::None, Nested::None) => Ok(()),
        (Nested::Dict(items), Nested::Dict(spaces)) => {
            for (place, (key, space)) in spaces.iter().enumerate() {
                let found = items[place..].iter().position(|(own, _)| own == key);
                let found = found.ok_or_else(|| Misfit::new("it is missing").under(key))?;
                items.swap(place, place + found);
                walk(&mut items[place].1, space, check).map_err(|misfit| misfit.under(key))?;
            }
            let Some((extra, _)) = items.get(spaces.len()) else { return Ok(()) };
            let is_repeat = spaces.iter().any(|(key, _)| key == extra);
            let reason = if is_repeat { "it is given twice" } else { "the space has no such key" };
            Err(Misfit::new(reason).under(extra))
        }
        (Nested::Tuple(items), Nested::Tuple(spaces)) if items.len() == spaces.len() => {
            (items.iter_mut().zip(spaces).enumerate()).try_for_each(|(place, (item, space))| {
                walk(item, space, check).map_err(|misfit| misfit.under(place))
            })
        }
        (value, space) => {
            Err(Misfit::new(format!("it is {}, expected {}", in_words(value), in_words(space))))
        }
    }
}

/// What sort of value it is, for a message.
pub(super) fn in_words<T>(value: &Nested<T>) -> String {
    match value {
        Nested::Leaf(_) => "an array".into(),
        Nested::None => "none".into(),
        Nested::Dict(_) => "a dict".into(),
        Nested::Tuple(items) => format!("a tuple of {}", items.len()),
    }
}
