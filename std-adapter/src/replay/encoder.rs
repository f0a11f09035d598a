//! Puts a row's planes in the log: each as a link to an identical plane, a patch, a compressed
//! block, or raw.

use batchwire_core::adapter::{
    Byte as _, Class, Codec, Coding, FARTHEST, Form, HEADER, Hint, Links, Log as _, Plane,
    PlaneKind, patch, split_channels,
};

use super::budget::Budget;
use super::columns::Columns;
use super::keys::Keys;
use super::pages::{Planes, RowLayout, Rows, footprint, vec_for};
use super::seen::{Digest, Extent, Seen};
use crate::{Result, heap};

/// After this many incompressible planes in a row, the class is treated as noise, and only one
/// plane in [`NOISE_TRIALS`] is tried.
const NOISE_AFTER: u32 = 256;
const NOISE_TRIALS: u32 = 16;

/// The hints for the coming planes. They are dropped once one fails, because the positions that the
/// others refer to have then moved.
pub(super) type Hints<'a> = Option<&'a [u8]>;

/// The row `id`, whose new fields are number `row` of `columns`.
pub(super) struct NewRow<'a> {
    pub(super) id: u64,
    pub(super) columns: &'a Columns<'a>,
    pub(super) row: usize,
    /// Room for all the channels of an image.
    pub(super) image: &'a mut [u8],
    /// Nothing in the log before this may be used.
    pub(super) horizon: u64,
    pub(super) extent: Extent,
}

impl NewRow<'_> {
    /// Calls `each` with the class of each plane, and its bytes if its field is given.
    fn for_each_plane(
        &mut self,
        layout: &RowLayout,
        mut each: impl FnMut(usize, Option<&[u8]>) -> Option<()>,
    ) -> Option<()> {
        for (field, &(row_bytes, form)) in layout.fields.iter().enumerate() {
            let (class, bytes) = match (form, self.columns.get(field, self.row, row_bytes)) {
                (Form::Plain { .. }, _) => continue,
                (Form::Channels { class, count, size }, Some(pixels)) => {
                    split_channels(pixels, count, size, &mut self.image[..row_bytes]);
                    (class, Some(&self.image[..row_bytes]))
                }
                (Form::Planes { class, .. } | Form::Channels { class, .. }, bytes) => {
                    (class, bytes)
                }
            };
            let len = layout.classes[class].len;
            for start in (0..row_bytes).step_by(len) {
                each(class, bytes.map(|bytes| &bytes[start..][..len]))?;
            }
        }
        Some(())
    }

    fn bounds(&self, planes: &Planes, reach: u64) -> Bounds {
        let (start, horizon) = (planes.end, self.horizon.max(planes.log.start()));
        let within = |reach| horizon.max(start.saturating_sub(reach));
        Bounds { start, near: within(reach), far: within(FARTHEST as u64 / 2), extent: self.extent }
    }
}

/// Where the log ended before a row, and the earliest key frame and plane that the row may use.
#[derive(Clone, Copy)]
struct Bounds {
    start: u64,
    near: u64,
    far: u64,
    extent: Extent,
}

struct ClassState {
    keys: Keys,
    /// The number of new planes since the last one that compressed.
    failures: u32,
}

pub(super) struct Encoder {
    coder: PlaneCoder,
    /// The planes of the current row.
    row: Vec<Plane>,
}

struct PlaneCoder {
    reach: u64,
    seen: Seen,
    classes: Vec<ClassState>,
    /// Room for a plane, and for one as a block.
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
        let lists =
            [layout.classes.len() * size_of::<ClassState>(), layout.planes * size_of::<Plane>()];
        let keys = layout.classes.iter().map(|class| Keys::heap_bytes(class.len, budget.reach));
        lists.into_iter().chain([plane, block]).map(footprint).chain(keys).sum::<usize>()
            + Seen::heap_bytes(slots)
    }

    pub(super) fn new(layout: &RowLayout, budget: &Budget) -> Result<Self> {
        let [slots, plane, block] = Self::sizes(layout, budget);
        let (seen, mut classes) = (Seen::new(slots, budget.reach)?, vec_for(layout.classes.len())?);
        for class in &layout.classes {
            classes.push(ClassState { keys: Keys::new(class.len, budget.reach)?, failures: 0 });
        }
        let (plane, block) = (heap::zeroed(plane)?, heap::zeroed(block)?);
        let coder = PlaneCoder { reach: budget.reach, seen, classes, plane, block };
        Ok(Self { coder, row: vec_for(layout.planes)? })
    }

    pub(super) fn seen(&mut self) -> &mut Seen {
        &mut self.coder.seen
    }

    /// Places the planes of a row, and links it to them. The log has room for all of them raw.
    pub(super) fn push(&mut self, rows: &mut Rows, mut new: NewRow<'_>, hints: &mut Hints<'_>) {
        let (Rows { layout, planes, .. }, coder) = (&mut *rows, &mut self.coder);
        let bounds = new.bounds(planes, coder.reach);
        self.row.clear();
        new.for_each_plane(layout, |number, bytes| {
            let (bytes, class) = (bytes?, &layout.classes[number]);
            let repeated = hints
                .as_mut()
                .and_then(|hints| coder.repeat(hints, bytes, (number, class), planes, bounds.far));
            self.row.push(repeated.unwrap_or_else(|| {
                *hints = None;
                coder.place(bytes, number, class, planes, bounds)
            }));
            Some(())
        })
        .expect("a new row has every field");
        rows.link(new.id, &self.row, bounds.start);
        self.pin(rows, new.id);
    }

    /// The same for a row that is there already. Planes that have not changed stay where they are,
    /// if a link can still reach them. `spare` has room for a plane.
    pub(super) fn replace(&mut self, rows: &mut Rows, mut new: NewRow<'_>, spare: &mut [u8]) {
        self.row.clear();
        self.row.extend(rows.planes_of(new.id));
        let (Rows { layout, planes, .. }, coder) = (&mut *rows, &mut self.coder);
        let (bounds, mut row, mut has_moved) =
            (new.bounds(planes, coder.reach), self.row.iter_mut(), false);
        new.for_each_plane(layout, |number, bytes| {
            let (plane, class) = (row.next()?, &layout.classes[number]);
            let bytes = match bytes {
                None if plane.at() >= bounds.far => return Some(()),
                Some(bytes)
                    if plane.at() >= bounds.far && coder.is_equal(*plane, bytes, planes) =>
                {
                    return Some(());
                }
                Some(bytes) => bytes,
                None => {
                    planes.read(*plane, &mut spare[..class.len], &mut coder.block).ok()?;
                    &spare[..class.len]
                }
            };
            (*plane, has_moved) = (coder.place(bytes, number, class, planes, bounds), true);
            Some(())
        })
        .expect("the planes of a row that is held can be read");
        if has_moved {
            rows.link(new.id, &self.row, bounds.start);
            self.pin(rows, new.id);
        }
    }

    /// Gives a row the planes at `links`, which may be any bytes of the log. Returns `None` unless
    /// they decode, and to the fields that are given.
    pub(super) fn adopt(
        &mut self,
        rows: &mut Rows,
        mut new: NewRow<'_>,
        links: Links,
    ) -> Option<()> {
        let (Rows { layout, planes, .. }, coder) = (&mut *rows, &mut self.coder);
        let (horizon, mut next) = (new.horizon.max(planes.log.start()), links);
        self.row.clear();
        new.for_each_plane(layout, |class, bytes| {
            let len = layout.classes[class].len;
            let (plane, decoded) =
                (planes.try_follow(&mut next, len, horizon)?, &mut coder.plane[..len]);
            planes.read(plane, decoded, &mut coder.block).ok()?;
            bytes.is_none_or(|bytes| bytes == decoded).then_some(())?;
            let digest = Digest::of(decoded, class);
            if coder.seen.find(digest) != Some(plane) {
                coder.note_new(digest, plane, class, len);
            }
            self.row.push(plane);
            Some(())
        })?;
        rows.set_links(new.id, links);
        self.pin(rows, new.id);
        Some(())
    }

    /// Keeps everything that the current row needs for as long as the row is held.
    fn pin(&self, rows: &mut Rows, id: u64) {
        let first = self.row.iter().map(|&plane| rows.planes.first_needed(plane)).min();
        first.into_iter().for_each(|at| rows.planes.log.pin(at, id));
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
        bounds: Bounds,
    ) -> Plane {
        let digest = Digest::of(bytes, number);
        if let Some(plane) = self.seen.find(digest).filter(|plane| plane.at() >= bounds.far)
            && let needed = planes.first_needed(plane)
            && needed >= bounds.far
            && let place = (bounds.start.saturating_sub(needed), planes.end)
            && self.seen.reaches(
                digest,
                place,
                || planes.stored_len(plane, bytes.len()),
                bounds.extent,
            )
            && self.is_equal(plane, bytes, planes)
        {
            return plane;
        }
        let failures = self.classes[number].failures;
        let is_tried = failures < NOISE_AFTER || failures.is_multiple_of(NOISE_TRIALS);
        let coded = is_tried.then(|| self.push_coded(bytes, number, class, planes, bounds.near));
        let plane = coded.flatten().unwrap_or_else(|| planes.push_raw(bytes));
        self.note_new(digest, plane, number, bytes.len());
        plane
    }

    /// Takes the next hint from `hints`, and stores `bytes` as it says. If the result would not
    /// decode to `bytes`, or would not have the size that the hint states, the log is left
    /// unchanged.
    fn repeat(
        &mut self,
        hints: &mut &[u8],
        bytes: &[u8],
        (number, class): (usize, &Class),
        planes: &mut Planes,
        horizon: u64,
    ) -> Option<Plane> {
        let plane = match Hint::take(hints)? {
            Hint::Link { back, kind } => {
                let plane = planes.find(back, kind, bytes.len(), horizon)?;
                return self.is_equal(plane, bytes, planes).then_some(plane);
            }
            Hint::Raw => planes.push_raw(bytes),
            Hint::Block { kind, len } => {
                let image = Codec::image(class.codec.element_size());
                let coding = if kind == PlaneKind::Image { image } else { Codec::LZ4 };
                let block = hints.split_off(..len).filter(|_| len <= longest_block(bytes))?;
                let decoded = &mut self.plane[..bytes.len()];
                (coding.decode(block, &(), u8::write_only(decoded)).is_ok() && decoded == bytes)
                    .then(|| planes.push_coded(block, coding))?
            }
            Hint::Patch { len, back } => {
                let key = planes.find(back, PlaneKind::Raw, bytes.len(), horizon)?.at();
                let patch = &mut self.plane[..longest_patch(bytes)];
                let frame = planes.log.joined(key, bytes.len(), &mut self.block);
                (patch::encode(frame, bytes, patch)? == len)
                    .then(|| planes.push_coded(&patch[..len], Coding::Patch { key }))?
            }
        };
        self.note_new(Digest::of(bytes, number), plane, number, bytes.len());
        Some(plane)
    }

    /// Lets later planes find one of `len` bytes that has just been appended.
    fn note_new(&mut self, digest: Digest, plane: Plane, class: usize, len: usize) {
        let state = &mut self.classes[class];
        if plane.kind() == PlaneKind::Raw {
            state.keys.add(plane.at(), len);
            state.failures = state.failures.wrapping_add(1);
        } else {
            state.failures = 0;
        }
        self.seen.insert(digest, plane);
    }

    fn is_equal(&mut self, plane: Plane, bytes: &[u8], planes: &Planes) -> bool {
        let decoded = &mut self.plane[..bytes.len()];
        planes.read(plane, decoded, &mut self.block).is_ok() && decoded == bytes
    }

    /// Appends `bytes` in their shortest encoding, unless they are better kept raw, perhaps as a
    /// key frame.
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
        let is_short = patched.is_some_and(|patched| patched <= len / 4);
        let longest_block = match patched {
            // A short patch decodes several times as fast, so a block has to be clearly shorter.
            Some(patched) if is_short => patched * 3 / 4,
            Some(patched) => patched,
            None => longest_block(bytes),
        };
        let block = (longest_block > len / 32)
            .then(|| class.codec.compress(bytes, longest_block, &mut self.block));
        let (coded, coding) = match block.flatten() {
            Some((coding, block)) => (&self.block[..block], coding),
            None => (&patch[..patched?], Coding::Patch { key }),
        };
        let patches_well = is_short || matches!(coding, Coding::Patch { .. });
        (!keys.is_worn_out(HEADER + coded.len(), patches_well, len))
            .then(|| planes.push_coded(coded, coding))
    }
}

// Saved hints are checked against these two bounds, so neither may be lowered.
fn longest_patch(plane: &[u8]) -> usize {
    plane.len() / 2
}

fn longest_block(plane: &[u8]) -> usize {
    plane.len() - 2 * HEADER
}
