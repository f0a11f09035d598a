//! Writes one field after another, from packets that have them all.

use std::io::{self, Read, Seek, SeekFrom, Write};

use anyhow::{Context, Result};

use super::{Chosen, Selection, Step};
use crate::input;

impl Selection<'_> {
    /// Writes all the rows of each field in turn, after calling `start` for it.
    ///
    /// The first field goes straight out. The others wait in one scratch file, so that the stream
    /// is read once however many there are.
    pub fn write_by_field<W: Write>(
        &self,
        order: &[usize],
        out: &mut W,
        mut start: impl FnMut(&mut W, &Chosen) -> Result<()>,
    ) -> Result<()> {
        let Some((&first, later)) = order.split_first() else { return Ok(()) };
        let mut scratch = if later.is_empty() { None } else { Some(input::scratch_file()?) };
        let mut waiting: Vec<Waiting> = Vec::new();
        let (mut end, share) = (0u64, (32 << 20) / order.len());
        for &field in later {
            waiting.push(Waiting { field, offset: end, bytes: Vec::new() });
            end = end.saturating_add(self.fields[field].byte_len());
        }
        start(out, &self.fields[first])?;
        waiting.sort_by_key(|place| place.field);
        self.blocks(|step| {
            let Step::Data(block) = step else { return Ok(()) };
            let place = waiting.binary_search_by_key(&block.field, |place| place.field);
            let (Ok(place), Some(scratch)) = (place, &mut scratch) else {
                return Ok(out.write_all(block.bytes)?);
            };
            (waiting[place].add(block.bytes, share, scratch)).context(input::NO_ROOM)
        })?;
        let Some(mut scratch) = scratch else { return Ok(()) };
        waiting.sort_by_key(|place| later.iter().position(|&field| field == place.field));
        for place in waiting {
            let field = &self.fields[place.field];
            start(out, field)?;
            let spilled = field.byte_len() - place.bytes.len() as u64;
            scratch.seek(SeekFrom::Start(place.offset - spilled))?;
            io::copy(&mut (&mut scratch).take(spilled), out)?;
            out.write_all(&place.bytes)?;
        }
        Ok(())
    }
}

/// A field that waits for its turn: its latest bytes, and where they belong in the scratch file.
struct Waiting {
    field: usize,
    offset: u64,
    bytes: Vec<u8>,
}

impl Waiting {
    fn add(&mut self, new: &[u8], most: usize, scratch: &mut std::fs::File) -> io::Result<()> {
        if self.bytes.len() + new.len() <= most {
            self.bytes.extend_from_slice(new);
            return Ok(());
        }
        scratch.seek(SeekFrom::Start(self.offset))?;
        scratch.write_all(&self.bytes)?;
        scratch.write_all(new)?;
        self.offset += (self.bytes.len() + new.len()) as u64;
        self.bytes.clear();
        Ok(())
    }
}
