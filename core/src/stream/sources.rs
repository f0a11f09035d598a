//! The table of the sources that a reader has seen, and the counts of each.

use core::mem::take;

use bytemuck::{Pod, Zeroable};

use super::index::{Index, Key, Node};
use super::report::Counts;
use super::sequence::Sequence;
use super::window::Lane;
use super::{Incident, Notice, Report};
use crate::storage::ensure;
use crate::{ErrorKind, Limit, Limits, Storage};

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Source {
    /// Its key is the source's id, with a hash of 0.
    node: Node,
    counts: Counts,
    pub(super) sequence: Sequence,
    pub(super) lane: Lane,
}

impl Source {
    pub(super) fn id(&self) -> u32 {
        self.node.key.source
    }

    pub(super) fn report(&self) -> Report {
        Report::from_counts(self.counts)
    }

    fn update(&mut self, change: impl FnOnce(&mut Report)) {
        let mut report = self.report();
        change(&mut report);
        self.counts = report.to_counts();
    }
}

const SOURCE: usize = size_of::<Source>();
/// How many sources are remembered that have sent only damaged packets.
const STRANGERS: usize = 8;

/// The bytes of table that `count` sources take, wherever it starts.
pub(super) const fn room_for(count: usize) -> usize {
    count.saturating_mul(SOURCE).saturating_add(align_of::<Source>() - 1)
}

#[derive(Debug)]
pub(super) struct Sources<S> {
    /// In order of arrival.
    table: S,
    count: usize,
    index: Index,
    /// At the end of the input, the sources below this id have no file open.
    closed_below: u32,
    pub(super) total: Report,
    /// The source of the latest good packet.
    latest: Option<u32>,
    /// Skipped bytes and padding that wait for a source to count against.
    unclaimed: u64,
    unclaimed_padding: u64,
    /// Damaged packets that name a source that has yet to send a good one: its id, and how many.
    /// They take no room in the table, since a header alone may be false.
    strangers: heapless::Vec<(u32, u32), STRANGERS>,
}

impl<S: Storage> Sources<S> {
    pub(super) fn new(table: S) -> Self {
        Self {
            table,
            count: 0,
            index: Index::EMPTY,
            closed_below: 0,
            total: Report::default(),
            latest: None,
            unclaimed: 0,
            unclaimed_padding: 0,
            strangers: heapless::Vec::new(),
        }
    }

    fn at(&self, at: usize) -> &Source {
        bytemuck::from_bytes(&self.table.bytes()[at..][..SOURCE])
    }

    fn at_mut(&mut self, at: usize) -> &mut Source {
        bytemuck::from_bytes_mut(&mut self.table.bytes_mut()[at..][..SOURCE])
    }

    /// The id and the offset of the first source whose id is `id` or higher.
    fn first_from(&self, id: u32) -> Option<(u32, usize)> {
        let first = self.index.first_from(self.table.bytes(), Key { source: id, hash: 0 }, 0);
        first.map(|(key, at)| (key.source, at))
    }

    fn position(&self, id: u32) -> Option<usize> {
        self.first_from(id).filter(|first| first.0 == id).map(|(_, at)| at)
    }

    /// The sources whose id is `id` or higher, in order of id.
    pub(super) fn starting_at(&self, id: u32) -> impl Iterator<Item = &Source> {
        let next = |&(id, _): &(u32, usize)| self.first_from(id.checked_add(1)?);
        core::iter::successors(self.first_from(id), next).map(|(_, at)| self.at(at))
    }

    pub(super) fn get(&mut self, id: u32) -> Option<&mut Source> {
        self.position(id).map(|at| self.at_mut(at))
    }

    /// Whether `key` names the schema of its source's latest packet.
    pub(super) fn uses(&self, key: Key) -> bool {
        self.position(key.source).is_some_and(|at| self.at(at).sequence.schema() == Some(key.hash))
    }

    /// At the end of the input, abandons the next file that is still open, and returns its source.
    pub(super) fn leave_open_file(&mut self) -> Option<u32> {
        let is_open = |source: &&Source| source.sequence.is_in_file();
        let id = self.starting_at(self.closed_below).find(is_open).map(Source::id);
        self.closed_below = id.unwrap_or(u32::MAX);
        self.get(id?)?.sequence.leave_file();
        id
    }

    /// The source of a good packet, added if it is new.
    pub(super) fn meet(&mut self, id: u32, limits: &Limits) -> Result<&mut Source, ErrorKind> {
        let position = self.position(id).map_or_else(|| self.insert(id, limits), Ok)?;
        let damaged = self.take_stranger(id);
        let (skipped, padding) = (take(&mut self.unclaimed), take(&mut self.unclaimed_padding));
        self.latest = Some(id);
        let source = self.at_mut(position);
        source.update(|report| {
            report.damaged += u64::from(damaged);
            report.bytes_skipped += skipped;
            report.padding_bytes += padding;
        });
        Ok(source)
    }

    /// Forgets a stranger, and returns the count of its damaged packets.
    fn take_stranger(&mut self, id: u32) -> u32 {
        let position = self.strangers.iter().position(|stranger| stranger.0 == id);
        position.map_or(0, |position| self.strangers.remove(position).1)
    }

    fn insert(&mut self, id: u32, limits: &Limits) -> Result<usize, ErrorKind> {
        let (found, max) = (self.count as u64 + 1, self.count as u64);
        limits.check(Limit::Sources, found)?;
        if self.table.bytes().len() < room_for(self.count + 1) {
            ensure(&mut self.table, room_for(2 * self.count + 1)).map_err(|error| {
                match error.kind() {
                    ErrorKind::OutputTooSmall { .. } => {
                        ErrorKind::LimitExceeded { limit: Limit::Sources, found, max }
                    }
                    other => other,
                }
            })?;
        }
        let padding = self.table.bytes().as_ptr().addr().wrapping_neg() % align_of::<Source>();
        let at = padding + self.count * SOURCE;
        self.count += 1;
        *self.at_mut(at) = Source::zeroed();
        self.index.insert(self.table.bytes_mut(), Key { source: id, hash: 0 }, at);
        Ok(at)
    }

    /// Changes the totals, and those of the source `id` if it is known.
    pub(super) fn update(&mut self, id: u32, change: impl Fn(&mut Report)) {
        change(&mut self.total);
        if let Some(source) = self.get(id) {
            source.update(change);
        }
    }

    pub(super) fn count_padding(&mut self, bytes: u64) {
        self.total.padding_bytes += bytes;
        self.unclaimed_padding += bytes;
    }

    pub(super) fn count(&mut self, notice: &Notice) {
        self.total.count(notice.incident, notice.hole);
        if let Some(source) = notice.source.and_then(|id| self.get(id)) {
            return source.update(|report| report.count(notice.incident, notice.hole));
        }
        if let Incident::Skipped { bytes, .. } | Incident::Damaged { bytes, .. } = notice.incident {
            self.unclaimed += bytes;
        }
        if let (Incident::Damaged { .. }, Some(id)) = (notice.incident, notice.source) {
            let damaged = self.take_stranger(id).saturating_add(1);
            if self.strangers.is_full() {
                self.strangers.remove(0);
            }
            self.strangers.extend([(id, damaged)]);
        }
    }

    /// Counts the bytes that were skipped at the end of the stream against the last source.
    pub(super) fn close(&mut self) {
        let (skipped, padding) = (take(&mut self.unclaimed), take(&mut self.unclaimed_padding));
        if let Some(source) = self.latest.and_then(|id| self.get(id)) {
            source.update(|report| {
                report.bytes_skipped += skipped;
                report.padding_bytes += padding;
            });
        }
    }
}
