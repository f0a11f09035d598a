//! Reports from a worker to its parent.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, RandomState};
use std::{process, time::SystemTime};

use batchwire_core::stats::{ReportId, ReportWriter, adapter::ReportReader};

use super::{Draft, Handle, Key, Logger, LoggerError, key::KeyPath, seen::Seen};
use crate::clock::Clock;
use crate::stats::Summary;

/// The id of a logger's next report. It is never saved: a restored logger is a new sender.
#[derive(Debug)]
pub(super) struct Sender(ReportId);

impl Sender {
    pub(super) fn new() -> Self {
        // The hasher's keys are random and differ at each call. Forked processes inherit them,
        // hence the time.
        let boot = RandomState::new().hash_one(SystemTime::now());
        Self(ReportId { source: process::id().into(), boot, sequence: 0 })
    }

    fn next_id(&mut self) -> ReportId {
        // After a fork, the parent and the child would otherwise send the same ids.
        if self.0.source != u64::from(process::id()) {
            *self = Self::new();
        }
        self.0.sequence += 1;
        self.0
    }
}

impl Logger {
    /// Reduces every key, and gives the bytes for a parent to [`aggregate`](Self::aggregate).
    /// They can be sent again if it is not known whether they arrived.
    pub fn report(&self) -> Result<Vec<u8>, LoggerError> {
        let book = &mut *self.write();
        let mut stats: Vec<_> = book.stats.values().map(Handle::lock).collect();
        let mut report = ReportWriter::new(book.sender.next_id()).map_err(LoggerError::at(&[]))?;
        for (path, stat) in book.stats.keys().zip(&stats) {
            let key: Vec<&str> = path.parts().collect();
            stat.add_to(&mut report, &key).map_err(LoggerError::at(path))?;
        }
        let bytes = report.finish().to_vec();
        stats.iter_mut().for_each(|stat| stat.clear());
        book.reduced_at = self.clock.now();
        Ok(bytes)
    }

    /// Merges workers' reports as one merge, and gives how many of them were new.
    ///
    /// A report that was counted before is passed over. On an error, none of them is counted.
    pub fn aggregate(
        &self,
        reports: impl IntoIterator<Item = impl AsRef<[u8]>>,
    ) -> Result<usize, LoggerError> {
        // The iterator may block, as a channel's does, so it is drained before the lock is taken.
        let mut parsed = Vec::new();
        for (index, report) in reports.into_iter().enumerate() {
            let refused = |cause| LoggerError::Report { index, cause };
            let (id, mut reader) = ReportReader::open(report.as_ref()).map_err(refused)?;
            let mut entries: Vec<(KeyPath, Summary)> = Vec::new();
            while let Some(entry) = reader.next_entry().map_err(refused)? {
                entries.push(entry);
            }
            parsed.push((id, entries));
        }

        let mut draft = Draft::new(self);
        let mut in_this_call = Seen::default();
        let mut new_ids = Vec::new();
        let mut merges: BTreeMap<KeyPath, (Handle, Vec<Summary>)> = BTreeMap::new();
        for (id, entries) in parsed {
            if draft.book.seen.contains(id) || in_this_call.contains(id) {
                continue;
            }
            in_this_call.insert(id);
            new_ids.push(id);
            for (path, summary) in entries {
                let handle = draft.handle(path.clone(), &summary.options())?;
                merges.entry(path).or_insert((handle, Vec::new())).1.push(summary);
            }
        }

        // Each stat stays locked, so that no push can take the room that was reserved in it.
        let mut prepared = Vec::with_capacity(merges.len());
        for (path, (handle, parts)) in &merges {
            let mut stat = handle.lock();
            stat.prepare_merge(parts).map_err(LoggerError::at(path))?;
            prepared.push((path, stat, parts));
        }
        for (path, mut stat, parts) in prepared {
            stat.merge(parts).map_err(LoggerError::at(path))?;
        }
        draft.keep();
        new_ids.iter().for_each(|&id| draft.book.seen.insert(id));
        Ok(new_ids.len())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sender_inherited_from_another_process_takes_a_new_identity() {
        let parents = ReportId { source: u64::from(process::id()) + 1, boot: 5, sequence: 9 };
        let mut inherited = Sender(parents);
        let (first, second) = (inherited.next_id(), inherited.next_id());
        assert!(first.source != parents.source && first.boot != parents.boot);
        assert_eq!(second, ReportId { sequence: first.sequence + 1, ..first });
    }
}
