//! Decodes rows straight into their places in a batch.

use std::sync::{Mutex, MutexGuard, PoisonError};

use batchwire_core::adapter::plane::channels;

use super::layout::{Form, LONGEST_STACK};
use super::planes::{Entry, LINK, Plane};
use super::store::Store;
use crate::ErrorKind;

/// How many of the latest planes are looked through for the one in hand.
const REMEMBERED: usize = 8;
/// How much of a plane is fetched ahead. The processor follows a longer one by itself.
const FETCHED: usize = 384;

/// A plane that has been decoded, and where in the output it is.
#[derive(Clone, Copy)]
struct Decoded {
    plane: Plane,
    /// A file's hints may link to the start of a longer plane.
    len: usize,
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

/// The channels of the latest image of a row, which its next image may share.
struct Channels<'a> {
    scratch: Scratch<'a>,
    /// The plane that is in each `len` bytes of the scratch.
    slots: [Option<Plane>; LONGEST_STACK],
    len: usize,
}

impl Channels<'_> {
    /// Fills `image` from the next `count` planes of `entry`, whose elements have `size` bytes.
    fn join(
        &mut self,
        store: &Store,
        entry: &mut Entry,
        (count, size): (usize, usize),
        image: &mut [u8],
    ) -> Result<(), ErrorKind> {
        let len = image.len() / count;
        if std::mem::replace(&mut self.len, len) != len {
            self.slots.fill(None);
        }
        let (slots, scratch) = (&mut self.slots[..count], self.scratch.as_mut());
        let wanted = &mut [None; LONGEST_STACK][..count];
        wanted.fill_with(|| Some(store.planes.follow(entry, len)));
        // There are as many slots as planes, so those that are not wanted are enough.
        for (slot, bytes) in (0..count).zip(scratch.chunks_exact_mut(len)) {
            if (!wanted.contains(&slots[slot]) || slots[..slot].contains(&slots[slot]))
                && let Some(&Some(missing)) = wanted.iter().find(|plane| !slots.contains(plane))
            {
                store.decode(missing, bytes)?;
                slots[slot] = Some(missing);
            }
        }
        let planes = &mut [&[][..]; LONGEST_STACK][..count];
        for (slot, bytes) in slots.iter().zip(scratch.chunks_exact(len)) {
            let places = planes.iter_mut().zip(&*wanted).filter(|(_, plane)| *plane == slot);
            places.for_each(|(place, _)| *place = bytes);
        }
        channels::join(planes, size, image);
        Ok(())
    }
}

impl Store {
    /// Fills `fields`, which have room for exactly that, with the rows `ids`, which are held.
    pub(super) fn gather(
        &self,
        mut ids: impl Iterator<Item = u64> + Clone,
        fields: &mut [&mut [u8]],
    ) -> Result<(), ErrorKind> {
        // Stacks overlap, and a copy is faster than decoding again.
        let (mut latest, mut count) = ([None::<Decoded>; REMEMBERED], 0);
        for row in 0.. {
            let Some(id) = ids.next() else { break };
            self.fetch_ahead(ids.clone());
            let mut channels = None;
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
                            let here = Decoded { plane, len, field, start };
                            let is_same =
                                |other: &&Decoded| other.plane == plane && other.len == len;
                            match latest.iter().flatten().find(is_same) {
                                Some(earlier) => copy(earlier, &here, fields),
                                None => self.decode(plane, &mut fields[field][start..][..len])?,
                            }
                            (latest[count % REMEMBERED], count) = (Some(here), count + 1);
                        }
                    }
                    Form::Channels { count, size, .. } => {
                        let channels = channels.get_or_insert_with(|| Channels {
                            scratch: Scratch::lock(&self.image),
                            slots: [None; LONGEST_STACK],
                            len: 0,
                        });
                        channels.join(
                            self,
                            &mut entry,
                            (count, size),
                            &mut fields[field][place],
                        )?;
                    }
                }
            }
        }
        Ok(())
    }

    /// A row's record leads to its links, and those to its planes, and each is likely to miss the
    /// cache. So each of the next three rows is taken one step along.
    fn fetch_ahead(&self, mut ids: impl Iterator<Item = u64>) {
        let (log, planes) = (&self.planes.log, self.layout.planes);
        if planes == 0 {
            return;
        }
        if let Some(mut entry @ Entry::Linked(_)) = ids.next().map(|id| self.entry(id)) {
            for _ in 0..planes.min(2 * LONGEST_STACK) {
                log.prefetch(self.planes.follow(&mut entry, 0).at(), FETCHED);
            }
        }
        match ids.next().map(|id| self.entry(id)) {
            Some(Entry::Linked(at)) => log.prefetch(at, FETCHED.min(planes * LINK)),
            Some(Entry::Raw(at)) => log.prefetch(at, FETCHED.min(self.layout.plane_bytes)),
            None => {}
        }
        if let Some(id) = ids.next() {
            self.records.prefetch(self.record(id), self.layout.plain_bytes + Entry::BYTES);
        }
    }

    pub(super) fn entry(&self, id: u64) -> Entry {
        if self.layout.planes == 0 {
            return Entry::Raw(0);
        }
        Entry::from_bytes(self.records.array(self.record(id) + self.layout.plain_bytes as u64))
    }

    fn decode(&self, plane: Plane, output: &mut [u8]) -> Result<(), ErrorKind> {
        self.planes.read(plane, output, || Scratch::lock(&self.spill))
    }
}

fn copy(from: &Decoded, to: &Decoded, fields: &mut [&mut [u8]]) {
    let source = from.start..from.start + to.len;
    match fields.get_disjoint_mut([from.field, to.field]) {
        Ok([earlier, later]) => later[to.start..][..to.len].copy_from_slice(&earlier[source]),
        Err(_) => fields[to.field].copy_within(source, to.start),
    }
}
