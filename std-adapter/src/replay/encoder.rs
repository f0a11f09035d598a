//! Puts a row's planes in the log: each as a link to its equal, a patch, an LZ4 block, or raw.

use batchwire_core::adapter::plane::hint::{Coding, Hint};
use batchwire_core::adapter::plane::{Codec, channels, patch};

use super::budget::Budget;
use super::keys::Keys;
use super::layout::{Class, Form, Layout};
use super::pages::{footprint, vec_for};
use super::planes::{Entry, FARTHEST, HEADER, Plane, Planes};
use crate::{Result, heap};

/// After this many new planes on end that nothing would shrink, the class is taken for noise, and
/// only one plane in [`NOISE_TRIALS`] is tried.
const NOISE_AFTER: u32 = 256;
const NOISE_TRIALS: u32 = 16;

/// The hints for the planes to come. There are none once one has failed, since the places that the
/// others speak of have then moved.
pub(super) type Hints<'a> = Option<&'a [u8]>;

/// A plane that was seen lately. Its checksum says only where to look: bytes are always compared.
#[derive(Clone, Copy)]
struct Seen {
    plane: Plane,
    checksum: u32,
    class: u32,
}

struct ClassState {
    keys: Keys,
    /// The new planes since one last shrank.
    failures: u32,
}

pub(super) struct Encoder {
    coder: PlaneCoder,
    /// The planes of the row in hand.
    row: Vec<Plane>,
}

struct PlaneCoder {
    reach: u64,
    seen: Vec<Option<Seen>>,
    classes: Vec<ClassState>,
    /// Room for a plane, and for one as LZ4.
    plane: Box<[u8]>,
    block: Box<[u8]>,
}

impl Encoder {
    /// The slots of the table, and the bytes of the two buffers.
    fn sizes(layout: &Layout, budget: &Budget) -> [usize; 3] {
        match layout.largest_plane() {
            0 => [0; 3],
            len => [budget.slots, len, Codec::bound(len)],
        }
    }

    /// The memory that [`new`](Self::new) takes.
    pub(super) fn heap_bytes(layout: &Layout, budget: &Budget) -> usize {
        let [slots, plane, block] = Self::sizes(layout, budget);
        let lists = [
            slots * size_of::<Option<Seen>>(),
            layout.classes.len() * size_of::<ClassState>(),
            layout.planes * size_of::<Plane>(),
        ];
        let keys = layout.classes.iter().map(|class| Keys::heap_bytes(class.len, budget.reach));
        lists.into_iter().chain([plane, block]).map(footprint).chain(keys).sum()
    }

    pub(super) fn new(layout: &Layout, budget: &Budget) -> Result<Self> {
        let [slots, plane, block] = Self::sizes(layout, budget);
        let (mut seen, mut classes) = (vec_for(slots)?, vec_for(layout.classes.len())?);
        seen.resize(slots, None);
        for class in &layout.classes {
            classes.push(ClassState { keys: Keys::new(class.len, budget.reach)?, failures: 0 });
        }
        let (plane, block) = (heap::zeroed(plane)?, heap::zeroed(block)?);
        let coder = PlaneCoder { reach: budget.reach, seen, classes, plane, block };
        Ok(Self { coder, row: vec_for(layout.planes)? })
    }

    /// Appends the planes of the row `id`, whose fields are `fields`. The log has room for all of
    /// them raw, and their links. Nothing before `horizon` is used. `image` is scratch.
    pub(super) fn push_row<'a>(
        &mut self,
        layout: &Layout,
        (id, fields): (u64, impl Iterator<Item = &'a [u8]>),
        (planes, horizon): (&mut Planes, u64),
        image: &mut [u8],
        hints: &mut Hints<'_>,
    ) -> Entry {
        let start = planes.end;
        let within = |reach| horizon.max(planes.log.start()).max(start.saturating_sub(reach));
        // Hints may come from a buffer with a longer reach.
        let (horizon, farthest) = (within(self.coder.reach), within(FARTHEST as u64 / 2));
        let mut first_needed = start;
        self.row.clear();
        for (cut, field) in layout.cuts.iter().zip(fields) {
            let (class, bytes) = match cut.form {
                Form::Plain { .. } => continue,
                Form::Planes { class } => (class, field),
                Form::Channels { class, count, size } => {
                    channels::split(field, count, size, &mut image[..field.len()]);
                    (class, &image[..field.len()])
                }
            };
            for bytes in bytes.chunks_exact(layout.classes[class].len) {
                let (number, class) = (class, &layout.classes[class]);
                let repeated = hints
                    .as_mut()
                    .and_then(|hints| self.coder.repeat(hints, bytes, number, planes, farthest));
                let plane = repeated.unwrap_or_else(|| {
                    *hints = None;
                    self.coder.place(bytes, number, class, planes, horizon)
                });
                first_needed = first_needed.min(planes.first_needed(plane));
                self.row.push(plane);
            }
        }
        planes.log.pin(first_needed, id);
        // A plane that is shared or coded adds fewer bytes than it has.
        if planes.end - start == layout.plane_bytes as u64 {
            return Entry::Raw(start);
        }
        let entry = Entry::Linked(planes.end);
        self.row.iter().for_each(|&plane| planes.push_link(plane));
        entry
    }
}

impl PlaneCoder {
    /// Finds `bytes` in the log, or appends them.
    fn place(
        &mut self,
        bytes: &[u8],
        number: usize,
        class: &Class,
        planes: &mut Planes,
        horizon: u64,
    ) -> Plane {
        let checksum = crc32fast::hash(bytes);
        if let Some(seen) = *self.slot(checksum)
            && (seen.checksum, seen.class) == (checksum, number as u32)
            && seen.plane.at() >= horizon
            && planes.first_needed(seen.plane) >= horizon
            && self.is_equal(seen.plane, bytes, planes)
        {
            return seen.plane;
        }
        let failures = self.classes[number].failures;
        let is_tried = failures < NOISE_AFTER || failures.is_multiple_of(NOISE_TRIALS);
        let coded = is_tried.then(|| self.push_coded(bytes, number, class, planes, horizon));
        let plane = coded.flatten().unwrap_or_else(|| planes.push_raw(bytes));
        self.note_new(Seen { plane, checksum, class: number as u32 }, bytes.len());
        plane
    }

    /// Takes a hint off `hints`, and does with `bytes` as it says. If that would not give them back,
    /// or would take other room than it says, the log stays as it is.
    fn repeat(
        &mut self,
        hints: &mut &[u8],
        bytes: &[u8],
        number: usize,
        planes: &mut Planes,
        horizon: u64,
    ) -> Option<Plane> {
        let plane = match Hint::take(hints)? {
            Hint::Link { back, coding } => {
                let plane = planes.find(back, coding, bytes.len(), horizon)?;
                return self.is_equal(plane, bytes, planes).then_some(plane);
            }
            Hint::Raw => planes.push_raw(bytes),
            Hint::Lz4 { len } => {
                let block = hints.split_off(..len).filter(|_| len <= longest_block(bytes))?;
                let decoded = &mut self.plane[..bytes.len()];
                (Codec::decompress(block, decoded).is_ok() && decoded == bytes)
                    .then(|| planes.push_coded(block, None))?
            }
            Hint::Patch { len, back } => {
                let key = planes.find(back, Coding::Raw, bytes.len(), horizon)?.at();
                let patch = &mut self.plane[..longest_patch(bytes)];
                let frame = planes.log.joined(key, bytes.len(), &mut self.block);
                (patch::encode(frame, bytes, patch)? == len)
                    .then(|| planes.push_coded(&patch[..len], Some(key)))?
            }
        };
        let checksum = crc32fast::hash(bytes);
        self.note_new(Seen { plane, checksum, class: number as u32 }, bytes.len());
        Some(plane)
    }

    fn slot(&mut self, checksum: u32) -> &mut Option<Seen> {
        // A CRC is linear, so planes that differ in a pattern could crowd into a few slots.
        let slot = (checksum.wrapping_mul(0x9e37_79b1) >> 16) as usize & (self.seen.len() - 1);
        &mut self.seen[slot]
    }

    /// Lets later planes find one of `len` bytes that has just been appended.
    fn note_new(&mut self, new: Seen, len: usize) {
        let state = &mut self.classes[new.class as usize];
        if new.plane.coding() == Coding::Raw {
            state.keys.add(new.plane.at(), len);
            state.failures = state.failures.wrapping_add(1);
        } else {
            state.failures = 0;
        }
        *self.slot(new.checksum) = Some(new);
    }

    fn is_equal(&mut self, plane: Plane, bytes: &[u8], planes: &Planes) -> bool {
        let decoded = &mut self.plane[..bytes.len()];
        planes.read(plane, decoded, || &mut self.block[..]).is_ok() && decoded == bytes
    }

    /// Appends `bytes` in their shorter coding, unless they are better raw, if only as a key frame.
    fn push_coded(
        &mut self,
        bytes: &[u8],
        number: usize,
        class: &Class,
        planes: &mut Planes,
        horizon: u64,
    ) -> Option<Plane> {
        let (keys, len) = (&mut self.classes[number].keys, bytes.len());
        let key = keys.choose(bytes, &planes.log, horizon, longest_patch(bytes))?;
        let patch = &mut self.plane[..longest_patch(bytes)];
        let patched = patch::encode(planes.log.joined(key, len, &mut self.block), bytes, patch);
        // A patch decodes several times as fast, so LZ4 has to be clearly shorter.
        let longest_block = patched.map_or(longest_block(bytes), |patched| patched * 3 / 4);
        let block =
            (longest_block > len / 32).then(|| class.codec.compress(bytes, &mut self.block));
        let (coded, key) = match block.flatten().filter(|&block| block <= longest_block) {
            Some(block) => (&self.block[..block], None),
            None => (&patch[..patched?], Some(key)),
        };
        (!keys.is_worn_out(HEADER + coded.len(), len)).then(|| planes.push_coded(coded, key))
    }
}

// Hints are held to these two bounds, so neither may fall.
fn longest_patch(plane: &[u8]) -> usize {
    plane.len() / 2
}

fn longest_block(plane: &[u8]) -> usize {
    plane.len() - 2 * HEADER
}
