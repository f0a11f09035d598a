//! Matches the leaves of one schema to those of another, in any order, in linear time.

use super::{Leaf, Path, Schema, field};
use crate::checksum::crc32;
use crate::wire::Cursor;

/// The size of the hash table. A microcontroller has no stack to spare for one, and has few fields.
const SLOTS: usize = if cfg!(target_os = "none") { 0 } else { 2048 };
/// The leaves that the table holds, which is more than the default limit. Any more are scanned.
const INDEXED: usize = SLOTS / 4 * 3;
/// A schema of up to this many fields is scanned faster than it is indexed.
const SCANNED: usize = 16;

/// A leaf's offset in the schema's bytes, and the number of fields before it.
#[derive(Clone, Copy, Debug, Default)]
struct Bookmark(usize, usize);

/// Finds leaves by path. That is quickest in the schema's own order.
#[derive(Debug)]
pub struct Finder<'a> {
    schema: Schema<'a>,
    next: Bookmark,
    /// A hash table of bookmarks, with 1 added to their offsets, and the first leaf that did not
    /// fit in it. It is built at the first out-of-order lookup.
    table: Option<([(u32, u32); SLOTS], Bookmark)>,
}

impl<'a> Finder<'a> {
    /// For the leaves of `schema`.
    #[inline(always)]
    pub fn new(schema: Schema<'a>) -> Self {
        Self { schema, next: Bookmark::default(), table: None }
    }

    /// The leaf at `path`, and its position among the fields if it is one.
    #[inline]
    pub fn find(&mut self, path: Path<'_>) -> Option<(usize, Leaf<'a>)> {
        let (mark, found) = match self.read(self.next) {
            Some(found) if found.0 == path => (self.next, found),
            _ => self.search(path)?,
        };
        self.next = found.2;
        Some((mark.1, found.1))
    }

    /// The leaf at a bookmark, and the bookmark after it.
    #[inline]
    fn read(&self, Bookmark(offset, position): Bookmark) -> Option<(Path<'a>, Leaf<'a>, Bookmark)> {
        let mut cursor = Cursor(self.schema.bytes.get(offset..).filter(|rest| !rest.is_empty())?);
        let (path, leaf) = field::read_leaf(&mut cursor).ok()?;
        let position = position + usize::from(matches!(leaf, Leaf::Field(_)));
        Some((path, leaf, Bookmark(self.schema.bytes.len() - cursor.0.len(), position)))
    }

    #[inline(never)]
    fn search(&mut self, path: Path<'_>) -> Option<(Bookmark, (Path<'a>, Leaf<'a>, Bookmark))> {
        if self.table.is_none() && self.schema.fields > SCANNED {
            self.table = Some(self.index());
        }
        let (table, rest) =
            self.table.as_ref().map_or((&[][..], Bookmark::default()), |it| (&it.0, it.1));
        let probed = slots(path).map_while(|slot| {
            let (offset, position) = *table.get(slot)?;
            Some(Bookmark(offset.checked_sub(1)? as usize, position as usize))
        });
        let scanned = core::iter::successors(Some(rest), |&mark| Some(self.read(mark)?.2));
        probed
            .chain(scanned)
            .find_map(|mark| Some((mark, self.read(mark).filter(|it| it.0 == path)?)))
    }

    fn index(&self) -> ([(u32, u32); SLOTS], Bookmark) {
        let (mut table, mut mark) = ([(0, 0); SLOTS], Bookmark::default());
        for () in core::iter::repeat_n((), INDEXED) {
            let (Some((path, _, next)), Ok(offset)) = (self.read(mark), (mark.0 + 1).try_into())
            else {
                break;
            };
            let Some(free) = slots(path).find(|&slot| table[slot].0 == 0) else { break };
            (table[free], mark) = ((offset, mark.1 as u32), next);
        }
        (table, mark)
    }
}

/// The slots that `path` may be in, the likeliest first.
fn slots(path: Path<'_>) -> impl Iterator<Item = usize> {
    // A CRC is linear, so names that differ in a pattern could crowd into a few slots.
    let first = (crc32(0, path.0).wrapping_mul(0x9e37_79b1) >> 16) as usize;
    (first..first + SLOTS).map(|slot| slot & SLOTS.wrapping_sub(1))
}
