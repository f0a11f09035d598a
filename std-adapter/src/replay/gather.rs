//! Decodes rows straight into their places in a batch.

use std::sync::{Mutex, MutexGuard, PoisonError};

use batchwire_core::plane::channels;

use super::layout::Form;
use super::planes::{Entry, Plane};
use super::store::Store;
use crate::ErrorKind;

/// How many of the latest planes are looked through for the one in hand.
const REMEMBERED: usize = 8;

/// A plane that has been decoded, and where in the output it is.
#[derive(Clone, Copy)]
struct Decoded {
    plane: Plane,
    field: usize,
    start: usize,
}

struct Scratch<'a>(MutexGuard<'a, Box<[u8]>>);

impl<'a> Scratch<'a> {
    fn lock(bytes: &'a Mutex<Box<[u8]>>) -> Self {
        Self(bytes.lock().unwrap_or_else(PoisonError::into_inner))
    }
}

impl AsMut<[u8]> for Scratch<'_> {
    fn as_mut(&mut self) -> &mut [u8] {
        &mut self.0
    }
}

impl Store {
    /// Fills `fields`, which have room for exactly that, with the rows `ids`, which are held.
    pub(super) fn gather(
        &self,
        ids: impl Iterator<Item = u64>,
        fields: &mut [&mut [u8]],
    ) -> Result<(), ErrorKind> {
        // Stacks overlap, and a copy is faster than decoding again.
        let (mut latest, mut count) = ([None::<Decoded>; REMEMBERED], 0);
        for (row, id) in ids.enumerate() {
            let (record, mut entry) = (self.record(id), self.entry(id));
            for (field, cut) in self.layout.cuts.iter().enumerate() {
                let place = row * cut.row_bytes..(row + 1) * cut.row_bytes;
                match cut.form {
                    Form::Plain { offset } => {
                        self.records.read(record + offset as u64, &mut fields[field][place]);
                    }
                    Form::Planes { class } => {
                        let len = self.layout.classes[class].len;
                        for start in place.step_by(len) {
                            let plane = self.planes.follow(&mut entry, len);
                            let here = Decoded { plane, field, start };
                            match latest.iter().flatten().find(|other| other.plane == plane) {
                                Some(earlier) => copy(earlier, &here, len, fields),
                                None => self.decode(plane, &mut fields[field][start..][..len])?,
                            }
                            (latest[count % REMEMBERED], count) = (Some(here), count + 1);
                        }
                    }
                    Form::Channels { class, count, size } => {
                        let len = self.layout.classes[class].len;
                        let mut image = Scratch::lock(&self.image);
                        let image = &mut image.as_mut()[..cut.row_bytes];
                        for output in image.chunks_exact_mut(len) {
                            self.decode(self.planes.follow(&mut entry, len), output)?;
                        }
                        channels::join(image, count, size, &mut fields[field][place]);
                    }
                }
            }
        }
        Ok(())
    }

    fn entry(&self, id: u64) -> Entry {
        if self.layout.planes == 0 {
            return Entry::Raw(0);
        }
        Entry::from_bytes(self.records.array(self.record(id) + self.layout.plain_bytes as u64))
    }

    fn decode(&self, plane: Plane, output: &mut [u8]) -> Result<(), ErrorKind> {
        self.planes.read(plane, output, || Scratch::lock(&self.spill))
    }
}

fn copy(from: &Decoded, to: &Decoded, len: usize, fields: &mut [&mut [u8]]) {
    let source = from.start..from.start + len;
    match fields.get_disjoint_mut([from.field, to.field]) {
        Ok([earlier, later]) => later[to.start..][..len].copy_from_slice(&earlier[source]),
        Err(_) => fields[to.field].copy_within(source, to.start),
    }
}
