//! Selects all the rows of some inputs, in three passes over them: size, lay out, plan.

use core::cell::Cell;
use core::iter::Copied;
use core::{fmt, slice};

use super::contents::{Contents, Slot};
use super::input::{Content, Input, Opened, Part};
use super::joining::{self, Axis};
use super::{Purpose, Settings};
use crate::align::Alignment;
use crate::plan::{Executor, Op, Place, Plan, Spread, check_lengths};
use crate::schema::finder::Finder;
use crate::schema::{Field, FieldKind, Schema, SchemaBuilder};
use crate::write_only::Byte;
use crate::{Error, ErrorKind, Limits, Result, Storage};

/// A clone of an iterator may yield different items, as a random one does. So each pass checks
/// sizes again, instead of trusting an earlier pass.
const CHANGED: ErrorKind = ErrorKind::InvalidArgument(
    "the inputs differ each time that they are gone through: collect them first",
);

/// Inputs that have been checked against each other.
pub(super) struct Inputs<'a, I> {
    /// The first input, kept open. There is no room to keep the rest, so each pass opens them anew.
    head: (Input<'a>, Opened<'a>),
    rest: I,
    first: Schema<'a>,
    settings: Settings,
    purpose: Purpose,
    /// Whether 0-d values are stacked.
    stacks: bool,
    /// The bytes of all fields of all inputs.
    bytes: usize,
    /// The bytes of the largest part that is decoded before it is interleaved.
    scratch: usize,
}

impl<'a, I: Iterator<Item = Input<'a>> + Clone> Inputs<'a, I> {
    /// `None` if there are no inputs.
    pub(super) fn check(
        mut inputs: I,
        mut settings: Settings,
        purpose: Purpose,
    ) -> Result<Option<Self>> {
        if purpose != Purpose::Concat {
            settings.axis = Axis::Rows;
        }
        let Some(input) = inputs.next() else { return Ok(None) };
        let opened = (input.open(None, &settings.limits)).map_err(|error| {
            purpose.place(input.verify(&settings.limits).err().unwrap_or(error), 0)
        })?;
        let (first, head) = (opened.schema(), (input, opened));
        let mut stacks = purpose == Purpose::Concat;
        let mut all =
            Self { head, rest: inputs, first, settings, purpose, stacks, bytes: 0, scratch: 0 };
        let (mut bytes, mut scratch) = (0usize, 0);
        all.for_each(|(number, _, repeats), opened| {
            stacks |= number > 0 && !repeats;
            all.for_each_part(repeats, opened, |_, part| {
                bytes = bytes.checked_add(part.len).ok_or(ErrorKind::Overflow)?;
                if settings.axis.interleaves(&part.field)
                    && matches!(part.content, Content::Encoded(_))
                {
                    scratch = part.len.max(scratch);
                }
                Ok(())
            })
        })?;
        (all.bytes, all.scratch, all.stacks) = (bytes, scratch, stacks);
        Ok(Some(all))
    }

    /// Visits each input with its number, and whether its 0-d values came with an earlier one.
    fn for_each(
        &self,
        mut each: impl FnMut((usize, Input<'a>, bool), &Opened<'a>) -> Result<()>,
    ) -> Result<()> {
        let mut known = self.first;
        each((0, self.head.0, false), &self.head.1).map_err(|error| self.blame(error, 0))?;
        (1..).zip(self.rest.clone()).try_for_each(|(number, input)| {
            let result = input.open(Some(known), &self.settings.limits).and_then(|opened| {
                known = opened.schema();
                joining::check_schemas(self.first, known, self.settings.axis)?;
                each((number, input, input.repeats()), &opened)
            });
            result.map_err(|error| self.blame(error, number))
        })
    }

    /// Calls `each` for every field that one input adds to, with that field's position in the first.
    fn for_each_part(
        &self,
        skips_0_d: bool,
        opened: &Opened<'a>,
        mut each: impl FnMut(usize, Part<'a>) -> Result<()>,
    ) -> Result<()> {
        let (is_same, mut finder, mut count) =
            (opened.schema() == self.first, Finder::new(self.first), 0);
        opened.for_each(|part| {
            let position =
                if is_same { count } else { finder.find(part.field.path()).ok_or(CHANGED)?.0 };
            count += 1;
            match skips_0_d && part.field.kind() != FieldKind::Rows {
                true => Ok(()),
                false => each(position, part),
            }
        })
    }

    /// Corruption can look like any other error, so verify the checksums first and report a failure
    /// there instead.
    fn blame(&self, error: Error, number: usize) -> Error {
        self.damage(number + 1).unwrap_or_else(|| self.purpose.place(error, number))
    }

    /// Whether the batch's schema may differ from the first input's.
    fn changes_schema(&self) -> bool {
        let has_0_d = || self.first.fields().any(|field| field.kind() != FieldKind::Rows);
        self.stacks && (self.settings.axis == Axis::TimeMajor || has_0_d())
    }

    /// Makes room in `storage`, and writes the slots and the schema there. Space for the fields is
    /// reserved only if `holds_fields` is set.
    pub(super) fn lay_out(
        &self,
        storage: &mut (impl Storage + ?Sized),
        holds_fields: bool,
    ) -> Result<Contents> {
        let changes_schema = self.changes_schema();
        let mut schema_len = self.first.bytes().len();
        if changes_schema {
            let mut dry = SchemaBuilder::new(&mut []);
            let interleaves = |field: &Field<'_>| self.settings.axis.interleaves(field);
            joining::write_schema(
                self.first,
                |_, field| interleaves(field).then_some(usize::MAX),
                &mut dry,
            );
            schema_len = dry.size();
        }
        let (fields, align) = (self.first.field_count(), self.settings.align.at_least(8));
        let padding = fields.saturating_sub(1).saturating_mul(align.get() - 1);
        let data_room = if holds_fields { self.bytes.saturating_add(padding) } else { 0 };
        let mut contents =
            Contents::reserve(storage, align, [data_room, fields, schema_len, self.scratch])
                .map_err(|error| self.damage(usize::MAX).unwrap_or(error))?;
        let (table, schema) = contents.table_and_schema(storage.bytes_mut());
        self.measure(table)?;
        if table.iter().try_fold(self.bytes, |left, slot| left.checked_sub(slot.len)) != Some(0) {
            return Err(CHANGED.into());
        }
        let (schema_len, hash) = if changes_schema {
            let mut builder = SchemaBuilder::new(schema);
            let axis_1 = |position: usize, field: &Field<'_>| {
                self.settings.axis.interleaves(field).then(|| table[position].filled)
            };
            joining::write_schema(self.first, axis_1, &mut builder);
            let joined = builder.finish(&Limits::NONE)?;
            (joined.bytes().len(), joined.hash())
        } else {
            schema.copy_from_slice(self.first.bytes());
            (schema_len, self.first.hash())
        };
        contents.place_fields(table, schema_len, hash)?;
        Ok(contents)
    }

    /// The error of the earliest damaged input among the first `count`.
    fn damage(&self, count: usize) -> Option<Error> {
        let inputs = core::iter::once(self.head.0).chain(self.rest.clone());
        inputs.take(count).enumerate().find_map(|(number, input)| {
            Some(self.purpose.place(input.verify(&self.settings.limits).err()?, number))
        })
    }

    /// Sums each field's rows and bytes. `filled` is left with the length of a time-major axis 1.
    fn measure(&self, slots: &mut [Slot]) -> Result<()> {
        slots.fill(Slot::default());
        self.for_each(|(number, _, repeats), opened| {
            self.for_each_part(repeats, opened, |position, Part { field, rows, len, .. }| {
                let slot = &mut slots[position];
                let add =
                    |a: usize, b| a.checked_add(b).ok_or_else(|| field.error(ErrorKind::Overflow));
                slot.len = add(slot.len, len)?;
                if !self.settings.axis.interleaves(&field) {
                    slot.rows = add(slot.rows, rows)?;
                } else if number == 0 || slot.rows == rows {
                    (slot.rows, slot.filled) = (rows, add(slot.filled, field.row_shape()[0])?);
                } else {
                    let (expected, found) = (slot.rows, rows);
                    return Err(field.error(ErrorKind::ShapeMismatch { axis: 0, expected, found }));
                }
                Ok(())
            })
        })
    }
}

/// The plan that joins inputs, into fields that their `slots` describe.
pub(super) struct Joining<'j, 'a, I> {
    pub(super) inputs: &'j Inputs<'a, I>,
    pub(super) slots: &'j [Cell<Slot>],
}

impl<'a, I: Iterator<Item = Input<'a>> + Clone> Plan<'a> for Joining<'_, 'a, I> {
    type Log = ();

    fn log(&self) -> &'a () {
        &()
    }

    fn schema(&self) -> Schema<'a> {
        self.inputs.first
    }

    fn for_each(self, mut each: impl FnMut(Op<'a>) -> Result<()>) -> Result<()> {
        /// Plain bytes are cut up so that threads can share them.
        const PIECE: usize = 1 << 20;
        let (inputs, slots, mut left) = (self.inputs, self.slots, self.inputs.bytes);
        inputs.for_each(|(number, input, repeats), opened| {
            input.verify_opened(opened)?;
            let input = inputs.purpose.numbered(number);
            inputs.for_each_part(repeats, opened, |field, part| {
                let (slot, run) = (slots[field].get(), part.field.row_bytes());
                let interleaves = inputs.settings.axis.interleaves(&part.field);
                let filled = slot.filled.saturating_add(if interleaves { run } else { part.len });
                let is_staged = interleaves && matches!(part.content, Content::Encoded(_));
                let fits = match interleaves {
                    true => part.rows == slot.rows && filled.saturating_mul(slot.rows) <= slot.len,
                    false => filled <= slot.len,
                };
                if !fits || is_staged && part.len > inputs.scratch {
                    return Err(CHANGED.into());
                }
                slots[field].set(Slot { filled, ..slot });
                left -= part.len;
                part.for_each_op(if interleaves { usize::MAX } else { PIECE }, |op| {
                    let mut place =
                        Place { field, start: slot.filled + op.place.start, ..op.place };
                    if interleaves {
                        // A block is whole rows or part of one, so its runs start where rows do.
                        let stride = slot.len / slot.rows;
                        place.start += op.place.start / run * (stride - run);
                        place.spread = Spread::Strided { run, stride };
                    }
                    each(Op { place, input, ..op })
                })
            })
        })?;
        if left == 0 { Ok(()) } else { Err(CHANGED.into()) }
    }
}

/// Validated inputs, for a caller that allocates each field itself once it knows the shapes.
pub struct Join<'a, S> {
    /// Holds the schema, the slots and the scratch.
    storage: S,
    checked: Option<(Inputs<'a, Copied<slice::Iter<'a, Input<'a>>>>, Contents)>,
}

impl<'a, S: Storage + Default> Join<'a, S> {
    /// Checks `inputs` against each other, and decodes nothing. `axis` is for [`Purpose::Concat`].
    pub fn new(
        inputs: &'a [Input<'a>],
        purpose: Purpose,
        axis: Axis,
        limits: Limits,
    ) -> Result<Self> {
        let (settings, mut storage) =
            (Settings { align: Alignment::DEFAULT, axis, limits }, S::default());
        let Some(inputs) = Inputs::check(inputs.iter().copied(), settings, purpose)? else {
            return Ok(Self { storage, checked: None });
        };
        let contents = inputs.lay_out(&mut storage, false)?;
        Ok(Self { storage, checked: Some((inputs, contents)) })
    }

    /// The batch's schema, and the rows of each of its fields.
    pub fn outline(&self) -> (Schema<'_>, impl Iterator<Item = usize>) {
        let (schema, slots) = match &self.checked {
            Some((_, contents)) => contents.describe(self.storage.bytes()),
            None => (Schema::EMPTY, &[][..]),
        };
        (schema, slots.iter().map(|slot| slot.rows))
    }

    /// Refuses damaged inputs. Checksums are otherwise left until decoding. A caller that cannot
    /// allocate the outline calls this first, since damage may be the real cause.
    pub fn verify(&self) -> Result<()> {
        self.checked.as_ref().and_then(|(inputs, _)| inputs.damage(usize::MAX)).map_or(Ok(()), Err)
    }

    /// Its plan, for an executor with memory of another kind.
    pub fn plan(&mut self) -> impl Plan<'a> {
        let checked = self.checked.as_ref();
        IfAny(checked.map(|(inputs, contents)| Joining {
            inputs,
            slots: contents.split(self.storage.bytes_mut()).0.slots,
        }))
    }

    /// Fills `fields`, one for each of the schema's and of exactly its size.
    pub fn decode(
        mut self,
        fields: &mut [&mut [impl Byte]],
        executor: impl Executor,
    ) -> Result<()> {
        let (schema, rows) = self.outline();
        check_lengths(schema, rows, fields)?;
        let Some((inputs, contents)) = &self.checked else { return Ok(()) };
        let (block, scratch) = contents.split(self.storage.bytes_mut());
        executor.execute(Joining { inputs, slots: block.slots }, fields, &scratch)
    }
}

/// A plan that is empty if there are no inputs.
struct IfAny<P>(Option<P>);

impl<'a, P: Plan<'a, Log = ()>> Plan<'a> for IfAny<P> {
    type Log = ();

    fn log(&self) -> &'a () {
        &()
    }

    fn schema(&self) -> Schema<'a> {
        self.0.as_ref().map_or(Schema::EMPTY, P::schema)
    }

    fn for_each(self, each: impl FnMut(Op<'a>) -> Result<()>) -> Result<()> {
        self.0.map_or(Ok(()), |plan| plan.for_each(each))
    }
}

impl<S: Storage + Default> fmt::Debug for Join<'_, S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Join").field(&self.outline().0).finish()
    }
}
