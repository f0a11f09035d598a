//! The dtype and shape that an input must have, and the check of an argument against them.

use super::cast::cast;
use super::{Backend, HostTensor};
use crate::schema::{FieldKind, Schema};
use crate::{Array, BoxError, DType, ErrorKind, Limit, Limits, Nested, Result, Shape};

// They differ, and neither is 1, so that a sample run exposes a mix-up of axes or a broadcast.
const SAMPLE_BATCH: usize = 2;
const SAMPLE_TIME: usize = 3;

/// The dtype and shape of one array among a method's inputs. Spaces nest in a [`Nested`].
///
/// ```
/// use batchwire::executor::Space;
/// use batchwire::{DType, Nested};
///
/// let steps: Nested<Space> = Nested::dict([
///     ("obs", Space::new(DType::U8, &[84, 84]).with_batch_rank().with_time_rank()),
///     ("reward", Space::float(&[]).with_batch_rank().with_time_rank()),
/// ]);
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Space {
    /// `None` is the executor's float type.
    dtype: Option<DType>,
    shape: Vec<usize>,
    rows: Option<Rank>,
    has_time: bool,
    time_major: bool,
}

/// An axis whose length is known only at a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Rank {
    Batch,
    Time,
    OwnRows,
}

/// The lengths that the arrays of one call have had so far.
#[derive(Default)]
pub(super) struct Lengths {
    batch: Option<usize>,
    time: Option<usize>,
}

impl Space {
    /// Arrays of exactly this dtype and shape.
    pub fn new(dtype: DType, shape: &[usize]) -> Self {
        Self { dtype: Some(dtype), ..Self::float(shape) }
    }

    /// Arrays of the executor's float type.
    pub fn float(shape: &[usize]) -> Self {
        Self { dtype: None, shape: shape.into(), rows: None, has_time: false, time_major: false }
    }

    /// The space of the batches of a schema. Each field that has rows gets a batch rank, so a
    /// field with a row count of its own then needs [`with_own_rows`](Self::with_own_rows).
    pub fn of_schema(schema: Schema<'_>) -> Nested<Self> {
        let spaces = schema.fields().map(|field| {
            let space = Self::new(field.dtype(), &field.row_shape());
            if field.kind() == FieldKind::Rows { space.with_batch_rank() } else { space }
        });
        Nested::of_schema(schema, spaces)
    }

    /// Puts an axis before the shape, whose length is the same throughout a call.
    #[must_use]
    pub fn with_batch_rank(self) -> Self {
        Self { rows: Some(Rank::Batch), ..self }
    }

    /// Puts an axis of any length in the batch rank's place.
    #[must_use]
    pub fn with_own_rows(self) -> Self {
        Self { rows: Some(Rank::OwnRows), ..self }
    }

    /// Puts an axis after the batch rank, whose length is the same throughout a call.
    #[must_use]
    pub fn with_time_rank(self) -> Self {
        Self { has_time: true, ..self }
    }

    /// Puts such an axis before the batch rank: `[time, batch, ...]`.
    #[must_use]
    pub fn with_time_major(self) -> Self {
        Self { has_time: true, time_major: true, ..self }
    }

    /// The shape after the batch and time ranks.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The dtype, unless it is still left to the executor's float type.
    pub fn dtype(&self) -> Option<DType> {
        self.dtype
    }

    pub(super) fn with_float(&self, float: DType) -> Self {
        Self { dtype: self.dtype.or(Some(float)), ..self.clone() }
    }

    /// The dtype of a space that has been through [`with_float`](Self::with_float).
    fn fixed_dtype(&self) -> DType {
        self.dtype.expect("the build fixes each space's dtype")
    }

    pub(super) fn is_scalar(&self) -> bool {
        self.shape.is_empty() && self.ranks().next().is_none()
    }

    fn ranks(&self) -> impl Iterator<Item = Rank> {
        let time = self.has_time.then_some(Rank::Time);
        let ranks = if self.time_major { [time, self.rows] } else { [self.rows, time] };
        ranks.into_iter().flatten()
    }

    /// An array of zeros that fits this space.
    pub(super) fn sample(&self, limits: &Limits) -> Result<Array> {
        let length = |rank| if rank == Rank::Time { SAMPLE_TIME } else { SAMPLE_BATCH };
        let shape: Vec<_> = self.ranks().map(length).chain(self.shape.iter().copied()).collect();
        let bytes = crate::adapter::byte_len(self.fixed_dtype(), &Shape::try_from(&shape[..])?)?;
        limits.check(Limit::DecodedBytes, bytes as u64)?;
        Array::zeros(self.fixed_dtype(), &shape)
    }

    /// Says why `shape` does not fit, if it does not.
    fn check_shape(&self, shape: &[usize], lengths: &mut Lengths) -> Result<(), String> {
        let leading = shape.strip_suffix(&self.shape[..]);
        let Some(leading) = leading.filter(|leading| leading.len() == self.ranks().count()) else {
            let ranks = self.ranks().map(|rank| rank.name().to_owned());
            let axes: Vec<_> = ranks.chain(self.shape.iter().map(usize::to_string)).collect();
            return Err(format!("the shape is {shape:?}, expected [{}]", axes.join(", ")));
        };
        for (rank, &length) in self.ranks().zip(leading) {
            let first = match rank {
                Rank::Batch => *lengths.batch.get_or_insert(length),
                Rank::Time => *lengths.time.get_or_insert(length),
                Rank::OwnRows => length,
            };
            if length != first {
                let rank = rank.name();
                return Err(format!("its {rank} rank is {length}, and earlier ones are {first}"));
            }
        }
        Ok(())
    }
}

impl Rank {
    fn name(self) -> &'static str {
        match self {
            Self::Batch => "batch",
            Self::Time => "time",
            Self::OwnRows => "rows",
        }
    }
}

/// Refuses `found` unless it is `expected`.
pub(super) fn check_dtype(expected: DType, found: DType) -> Result<(), String> {
    if found == expected {
        return Ok(());
    }
    Err(ErrorKind::DTypeMismatch { expected, found }.to_string())
}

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
pub(super) fn check_arrays(
    value: &mut Nested<HostTensor<'_>>,
    space: &Nested<Space>,
    lengths: &mut Lengths,
) -> Result<(), Misfit> {
    walk(value, space, &mut |tensor, space| {
        let dtype = space.fixed_dtype();
        if tensor.dtype() != dtype && tensor.view().kind() == FieldKind::Number {
            *tensor = cast(tensor.view(), dtype)?.into();
        }
        check_dtype(dtype, tensor.dtype())?;
        Ok(space.check_shape(tensor.shape(), lengths)?)
    })
}

/// Checks the backend's own tensors.
pub(super) fn check_tensors<B: Backend>(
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
