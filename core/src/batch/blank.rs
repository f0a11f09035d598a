//! Lays out a batch whose rows come from somewhere other than packets.

use super::view::Slot;
use super::{Batch, Contents};
use crate::align::{Alignment, Layout};
use crate::schema::Schema;
use crate::storage::reserve;
use crate::{ErrorKind, Result, Storage};

impl<S: Storage> Batch<S> {
    /// Becomes `rows` rows of `schema`, which has no 0-d values, and gives each field's bytes to be
    /// written. They hold whatever the storage held. This is for the std adapter alone.
    #[doc(hidden)]
    pub fn blank(
        &mut self,
        schema: Schema<'_>,
        rows: usize,
    ) -> Result<impl Iterator<Item = &mut [u8]>> {
        self.contents = None;
        let align = self.settings.align.at_least(8);
        let lay_out = |each: &mut dyn FnMut(usize, Slot)| -> Result<usize> {
            let mut layout = Layout::new(align);
            for (position, field) in schema.fields().enumerate() {
                let len = field.row_bytes().checked_mul(rows).ok_or(ErrorKind::Overflow)?;
                each(position, Slot { rows, start: layout.push(len)?.start, len, filled: len });
            }
            Ok(layout.size())
        };
        let mut layout = Layout::new(Alignment::new(8)?);
        let data_len = layout.push(lay_out(&mut |_, _| {})?)?.end;
        let slots = layout.push(schema.field_count() * size_of::<Slot>())?;
        let text = layout.push(schema.bytes().len())?;
        let start = reserve(&mut self.storage, layout.size(), align)?;

        let bytes = &mut self.storage.bytes_mut()[start..];
        bytes[text.clone()].copy_from_slice(schema.bytes());
        let (mut data, table) = bytes[..slots.end].split_at_mut(slots.start);
        let table: &mut [Slot] = bytemuck::cast_slice_mut(table);
        lay_out(&mut |position, slot| table[position] = slot)?;
        let (scratch, hash) = (text.end..text.end, schema.hash());
        self.contents = Some(Contents { start, data_len, slots, schema: text, scratch, hash });

        let mut passed = 0;
        Ok(table.iter().map_while(move |slot| {
            let padding = slot.start - core::mem::replace(&mut passed, slot.range().end);
            Some(&mut data.split_off_mut(..padding + slot.len)?[padding..])
        }))
    }
}
