//! Puts a row's planes in the log: each as a link to its equal, a patch, an LZ4 block, or raw.

use batchwire_core::adapter::{
    Class, Codec, FARTHEST, Form, HEADER, Hint, Log as _, Plane, PlaneKind, patch, split_channels,
};

use super::budget::Budget;
use super::pages::{Log, Planes, RowLayout, footprint, vec_for};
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
    fn sizes(layout: &RowLayout, budget: &Budget) -> [usize; 3] {
        match layout.largest_plane() {
            0 => [0; 3],
            len => [budget.slots, len, Codec::bound(len)],
        }
    }

    /// The memory that [`new`](Self::new) takes.
    pub(super) fn heap_bytes(layout: &RowLayout, budget: &Budget) -> usize {
        let [slots, plane, block] = Self::sizes(layout, budget);
        let lists = [
            slots * size_of::<Option<Seen>>(),
            layout.classes.len() * size_of::<ClassState>(),
            layout.planes * size_of::<Plane>(),
        ];
        let keys = layout.classes.iter().map(|class| Keys::heap_bytes(class.len, budget.reach));
        lists.into_iter().chain([plane, block]).map(footprint).chain(keys).sum()
    }

    pub(super) fn new(layout: &RowLayout, budget: &Budget) -> Result<Self> {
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

    /// Places the planes of the row `id`, which is number `row` of `columns`, and returns them. The log has
    /// room for all of them raw. Nothing before `horizon` is used. `image` is scratch.
    pub(super) fn push_row(
        &mut self,
        layout: &RowLayout,
        (id, columns, row): (u64, &[&[u8]], usize),
        (planes, horizon): (&mut Planes, u64),
        image: &mut [u8],
        hints: &mut Hints<'_>,
    ) -> &[Plane] {
        let start = planes.end;
        let within = |reach| horizon.max(planes.log.start()).max(start.saturating_sub(reach));
        // Hints may come from a buffer with a longer reach.
        let (horizon, farthest) = (within(self.coder.reach), within(FARTHEST as u64 / 2));
        let mut first_needed = start;
        self.row.clear();
        for (&(len, form), column) in layout.fields.iter().zip(columns) {
            let field = &column[row * len..][..len];
            let (class, bytes) = match form {
                Form::Plain { .. } => continue,
                Form::Planes { class } => (class, field),
                Form::Channels { class, count, size } => {
                    split_channels(field, count, size, &mut image[..field.len()]);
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
        &self.row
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
            Hint::Link { back, kind } => {
                let plane = planes.find(back, kind, bytes.len(), horizon)?;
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
                let key = planes.find(back, PlaneKind::Raw, bytes.len(), horizon)?.at();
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
        if new.plane.kind() == PlaneKind::Raw {
            state.keys.add(new.plane.at(), len);
            state.failures = state.failures.wrapping_add(1);
        } else {
            state.failures = 0;
        }
        *self.slot(new.checksum) = Some(new);
    }

    fn is_equal(&mut self, plane: Plane, bytes: &[u8], planes: &Planes) -> bool {
        let decoded = &mut self.plane[..bytes.len()];
        planes.read(plane, decoded, &mut self.block).is_ok() && decoded == bytes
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

/// A search compares a plane with at most this many key frames, and about this many bytes of them.
const MAX_KEYS: usize = 64;
const MAX_BYTES: usize = 1 << 20;
/// It stops after this many if one of them does as well as it has of late.
const LIKELY_KEYS: usize = 8;
/// A key frame is replaced once its planes have cost this many times what it did. That bounds the
/// waste, both of a key frame that was never any good and of trying another.
const PATIENCE: f32 = 24.0;
/// The weight of the latest plane in a key frame's recent cost.
const SMOOTHING: f32 = 1.0 / 8.0;

struct Key {
    at: u64,
    /// The planes that it has been nearest to, itself included, and the bytes that they took.
    planes: f32,
    spent: f32,
    /// The bytes that such a plane has taken of late.
    recent: f32,
}

/// The key frames of one class: raw planes that new ones may be patched from, the latest to be used first.
struct Keys(Vec<Key>);

impl Keys {
    fn count(len: usize, reach: u64) -> usize {
        (MAX_BYTES / len).max(8).min(reach as usize / len).clamp(1, MAX_KEYS)
    }

    /// The memory that [`new`](Self::new) takes.
    fn heap_bytes(len: usize, reach: u64) -> usize {
        footprint(Self::count(len, reach) * size_of::<Key>())
    }

    /// For planes of `len` bytes.
    fn new(len: usize, reach: u64) -> Result<Self> {
        vec_for(Self::count(len, reach)).map(Self)
    }

    /// Adds the raw plane of `len` bytes at `at`, in place of the one that is longest unused.
    fn add(&mut self, at: u64, len: usize) {
        self.0.truncate(self.0.capacity() - 1);
        self.0.insert(0, Key { at, planes: 1.0, spent: len as f32, recent: 0.0 });
    }

    /// Chooses, of the key frames from `horizon` on, the one with the shortest patch to `plane`.
    /// If none has one of under `limit` bytes, the choice stays as it was. Returns its place.
    fn choose(&mut self, plane: &[u8], log: &Log, horizon: u64, mut limit: usize) -> Option<u64> {
        self.0.retain(|key| key.at >= horizon);
        let mut best = 0;
        for (number, key) in self.0.iter().enumerate() {
            if number == LIKELY_KEYS && limit as f32 <= self.0[best].recent {
                break;
            }
            let mut rest = plane;
            let len = log.pieces(key.at, plane.len()).try_fold(0, |len, piece| {
                let own = rest.split_off(..piece.len())?;
                Some(len + patch::estimate(piece, own, limit - len)).filter(|&len| len < limit)
            });
            if let Some(len) = len {
                (best, limit) = (number, len);
            }
        }
        self.0.get_mut(..=best)?.rotate_right(1);
        Some(self.0[0].at)
    }

    /// Charges the chosen key frame for a plane of `len` bytes that codes to `cost`, and says
    /// whether that plane should be a new key frame instead.
    ///
    /// The mean cost of a key frame's planes, with its own, falls until they cost more than that
    /// mean. Then is the time to start again.
    fn is_worn_out(&mut self, cost: usize, len: usize) -> bool {
        let Some(key) = self.0.first_mut() else { return true };
        key.recent += (cost as f32 - key.recent) * SMOOTHING;
        if key.recent * key.planes > key.spent || key.spent > PATIENCE * len as f32 {
            // It may yet suit other planes, such as those of the next episode.
            (key.planes, key.spent, key.recent) = (1.0, len as f32, 0.0);
            return true;
        }
        (key.planes, key.spent) = (key.planes + 1.0, key.spent + cost as f32);
        false
    }
}
