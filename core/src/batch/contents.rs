//! Where the parts of a batch lie in its storage.
//!
//! The storage holds the fields, then a slot for each, then the schema, then any scratch. So a batch
//! needs no other memory, whatever its schema.

use core::cell::{Cell, RefCell};
use core::ops::Range;

use bytemuck::{Pod, Zeroable};

use crate::align::{Alignment, Layout};
use crate::plan::{Memory, Place, Scratch};
use crate::schema::Schema;
use crate::storage::reserve;
use crate::write_only::{Byte, WriteOnly};
use crate::{Result, Storage};

/// Where one field lies in a batch's block.
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Slot {
    pub(super) rows: usize,
    pub(super) start: usize,
    pub(super) len: usize,
    /// While the batch is being filled: the bytes of the field so far, or of each of its rows if it
    /// is time-major.
    pub(super) filled: usize,
}

impl Slot {
    pub(super) fn range(&self) -> Range<usize> {
        self.start..self.start + self.len
    }
}

/// The ranges are counted from `start`, the first aligned byte of the storage.
#[derive(Clone, Debug)]
pub(super) struct Contents {
    start: usize,
    align: Alignment,
    data_len: usize,
    slots: Range<usize>,
    schema: Range<usize>,
    scratch: Range<usize>,
    hash: u32,
}

impl Contents {
    /// Makes room in `storage`. The fields and their padding take no more than `data_room` of it.
    pub(super) fn reserve(
        storage: &mut (impl Storage + ?Sized),
        align: Alignment,
        [data_room, fields, schema_len, scratch_len]: [usize; 4],
    ) -> Result<Self> {
        let mut layout = Layout::new(Alignment::new(8)?);
        layout.push(data_room)?;
        let slots = layout.push(fields * size_of::<Slot>())?;
        let (schema, scratch) = (layout.push(schema_len)?, layout.push(scratch_len)?);
        let start = reserve(storage, layout.size(), align)?;
        Ok(Self { start, align, data_len: 0, slots, schema, scratch, hash: 0 })
    }

    /// The slot table and the space for the schema, for the caller to fill in.
    pub(super) fn table_and_schema<'s>(
        &self,
        storage: &'s mut [u8],
    ) -> (&'s mut [Slot], &'s mut [u8]) {
        let (front, back) = storage[self.start..].split_at_mut(self.schema.start);
        (bytemuck::cast_slice_mut(&mut front[self.slots.clone()]), &mut back[..self.schema.len()])
    }

    /// Gives each field of `table` its start, once their lengths and the schema have been written.
    pub(super) fn place_fields(
        &mut self,
        table: &mut [Slot],
        schema_len: usize,
        hash: u32,
    ) -> Result<()> {
        let mut layout = Layout::new(self.align);
        for slot in table {
            (slot.start, slot.filled) = (layout.push(slot.len)?.start, 0);
        }
        (self.data_len, self.schema.end, self.hash) =
            (layout.size(), self.schema.start + schema_len, hash);
        Ok(())
    }

    /// Splits the storage into the parts that executing a plan needs.
    pub(super) fn split<'s>(
        &self,
        storage: &'s mut [u8],
    ) -> (Block<'s>, Scratch<RefCell<&'s mut [u8]>>) {
        let (front, staging) = storage[self.start..].split_at_mut(self.scratch.start);
        let (bytes, rest) = front.split_at_mut(self.slots.start);
        let slots: &mut [Slot] = bytemuck::cast_slice_mut(&mut rest[..self.slots.len()]);
        let block = Block { bytes, slots: Cell::from_mut(slots).as_slice_of_cells() };
        (block, Scratch { staging: RefCell::new(staging), spill: RefCell::default() })
    }

    pub(super) fn describe<'s>(&self, storage: &'s [u8]) -> (Schema<'s>, &'s [Slot]) {
        let bytes = &storage[self.start..];
        let slots: &[Slot] = bytemuck::cast_slice(&bytes[self.slots.clone()]);
        (Schema::from_parts(&bytes[self.schema.clone()], self.hash, slots.len()), slots)
    }

    /// Every field and the padding between them.
    pub(super) fn data<'s>(&self, storage: &'s [u8]) -> &'s [u8] {
        &storage[self.start..][..self.data_len]
    }
}

/// All fields in one block. The plan that fills them tracks its progress in the same slots.
pub(super) struct Block<'s> {
    bytes: &'s mut [u8],
    pub(super) slots: &'s [Cell<Slot>],
}

impl Memory for Block<'_> {
    #[inline]
    fn field(&mut self, position: usize) -> &mut WriteOnly {
        u8::write_only(&mut self.bytes[self.slots[position].get().range()])
    }

    fn fields(&mut self) -> impl Iterator<Item = &mut WriteOnly> {
        let (mut rest, mut passed) = (&mut *self.bytes, 0);
        self.slots.iter().map(Cell::get).map_while(move |slot| {
            let padding = slot.start - core::mem::replace(&mut passed, slot.range().end);
            Some(u8::write_only(&mut rest.split_off_mut(..padding + slot.len)?[padding..]))
        })
    }

    #[inline]
    fn copy(&mut self, field: usize, start: usize, to: Place) {
        let [from, to_start] = [(field, start), (to.field, to.start)]
            .map(|(field, start)| self.slots[field].get().start + start);
        self.bytes.copy_within(from..from + to.len, to_start);
    }
}
