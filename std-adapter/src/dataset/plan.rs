//! A dataset's plan, with the bytes that it reads.

use std::cell::RefCell;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use batchwire_core::adapter::{Coding, Executor, Op, Place, Plan, Scratch, Source, Spread};

use super::error::{DatasetError, Result};
use crate::replay::Output;
use crate::schema::Schema;
use crate::threads::Threads;
use crate::{Error, ErrorKind, heap};

/// A list of operations, with copies of their source bytes. A block that is needed whole stays
/// encoded, and of any other block only the needed part is kept. So a selection is never much
/// larger than its output.
#[derive(Default)]
pub(super) struct Selection {
    bytes: Vec<u8>,
    parts: Vec<Part>,
    /// The file and the offset of each packet that has a coded part.
    origins: Vec<(Arc<Path>, u64)>,
}

struct Part {
    source: Range<usize>,
    coding: Coding,
    place: Place,
    origin: Option<usize>,
}

/// A byte of a batch: the position of a field, and an offset in it.
pub(super) type Target = (usize, usize);

pub(super) fn place((field, start): Target, len: usize) -> Place {
    Place { field, start, len, spread: Spread::Contiguous }
}

/// Empty scratch memory, since a dataset's operations need none.
pub(super) fn no_scratch() -> Scratch<RefCell<&'static mut [u8]>> {
    Scratch::default()
}

impl Selection {
    pub(super) fn clear(&mut self) {
        self.bytes.clear();
        self.parts.clear();
        self.origins.clear();
    }

    /// Adds a block of the packet at `offset` in the file at `path`.
    pub(super) fn push_coded(
        &mut self,
        (bytes, coding): (&[u8], Coding),
        place: Place,
        (path, offset): (&Arc<Path>, u64),
    ) -> Result<()> {
        if !self.origins.last().is_some_and(|last| Arc::ptr_eq(&last.0, path) && last.1 == offset) {
            heap::reserve(&mut self.origins, 1)?;
            self.origins.push((Arc::clone(path), offset));
        }
        heap::reserve(&mut self.bytes, bytes.len())?;
        heap::reserve(&mut self.parts, 1)?;
        let source = self.bytes.len()..self.bytes.len() + bytes.len();
        self.bytes.extend_from_slice(bytes);
        self.parts.push(Part { source, coding, place, origin: Some(self.origins.len() - 1) });
        Ok(())
    }

    /// Adds `times` copies of `bytes`, end to end.
    pub(super) fn push_plain(&mut self, bytes: &[u8], times: usize, target: Target) -> Result<()> {
        let (start, len) = (self.bytes.len(), bytes.len().saturating_mul(times));
        if len == 0 {
            return Ok(());
        }
        heap::reserve(&mut self.bytes, len)?;
        self.bytes.extend_from_slice(bytes);
        while self.bytes.len() < start + len {
            let done = self.bytes.len() - start;
            self.bytes.extend_from_within(start..start + done.min(len - done));
        }
        match self.parts.last_mut() {
            Some(Part { source, place, origin: None, .. })
                if (place.field, place.start + place.len) == target =>
            {
                (source.end, place.len) = (source.end + len, place.len + len);
            }
            _ => {
                heap::reserve(&mut self.parts, 1)?;
                let (source, place) = (start..start + len, place(target, len));
                self.parts.push(Part { source, coding: Coding::RAW, place, origin: None });
            }
        }
        Ok(())
    }

    /// Calls `take` on each block that is still encoded, and removes those for which it returns
    /// `true`.
    pub(super) fn take_coded(
        &mut self,
        schema: Schema<'_>,
        mut take: impl FnMut(&[u8], Coding, Place) -> Result<bool, ErrorKind>,
    ) -> Result<()> {
        let mut kept = 0;
        for number in 0..self.parts.len() {
            let part = &self.parts[number];
            let is_taken = part.origin.is_some()
                && take(&self.bytes[part.source.clone()], part.coding, part.place)
                    .map_err(|kind| self.blame(self.op(part).error(schema, kind)))?;
            if !is_taken {
                self.parts.swap(kept, number);
                kept += 1;
            }
        }
        self.parts.truncate(kept);
        Ok(())
    }

    fn op(&self, &Part { ref source, coding, place, origin }: &Part) -> Op<'_> {
        Op { source: Source::Bytes(&self.bytes[source.clone()]), coding, place, input: origin }
    }

    /// Fills `out` with `rows` rows of `schema`. The selection must cover all their bytes.
    pub(super) fn fill(
        &self,
        (schema, rows): (Schema<'_>, usize),
        out: &mut (impl Output + ?Sized),
    ) -> Result<()> {
        let filled =
            out.fill((schema, rows), &no_scratch(), || Planned { selection: self, schema });
        filled.map_err(|error| self.blame(error))
    }

    /// Runs the operations into `fields`, which are the fields of `schema`.
    pub(super) fn execute(
        &self,
        schema: Schema<'_>,
        fields: &mut [impl AsMut<[u8]>],
        threads: usize,
    ) -> Result<()> {
        let mut memory = Vec::from_iter(fields.iter_mut().map(AsMut::as_mut));
        let plan = Planned { selection: self, schema };
        (Threads(threads).execute(plan, &mut memory[..], &no_scratch()))
            .map_err(|error| self.blame(error))
    }

    /// Replaces the input number in `error` with the file's path and the packet's offset.
    fn blame(&self, error: Error) -> DatasetError {
        let Some((path, offset)) = error.input().and_then(|input| self.origins.get(input)) else {
            return error.into();
        };
        let placed = Error::from(error.kind()).at(*offset);
        DatasetError::file(path, error.field().into_iter().fold(placed, Error::in_field))
    }
}

struct Planned<'a> {
    selection: &'a Selection,
    schema: Schema<'a>,
}

impl<'a> Plan<'a> for Planned<'a> {
    type Log = ();

    fn log(&self) -> &'a () {
        &()
    }

    fn schema(&self) -> Schema<'a> {
        self.schema
    }

    fn for_each(self, each: impl FnMut(Op<'a>) -> crate::Result<()>) -> crate::Result<()> {
        self.selection.parts.iter().map(|part| self.selection.op(part)).try_for_each(each)
    }
}
