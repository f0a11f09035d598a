//! Reports from a worker to its parent.

use std::collections::BTreeMap;
use std::{io, process};

use batchwire_core::adapter::ReportReader;
use batchwire_core::stats::{ReportId, ReportWriter};

use super::key::{KeyPath, Parts};
use super::{Book, Draft, Handle, Logger, LoggerError, seen::Seen};
use crate::clock::Clock;
use crate::stats::Summary;
use crate::stats::supplies::{check_room, deserializing, reserve};

/// The id of a logger's last report. It is never saved: a restored logger is a new sender.
#[derive(Debug, Default)]
pub(super) struct Sender(Option<ReportId>);

impl Sender {
    fn next_id(&mut self) -> io::Result<ReportId> {
        let source = process::id().into();
        // After a fork, the parent and the child would otherwise send the same ids.
        let id = match self.0.filter(|last| last.source == source) {
            Some(last) => ReportId::new(source, last.boot, last.sequence + 1),
            None => ReportId::new(source, getrandom::u64()?, 1),
        };
        Ok(*self.0.insert(id))
    }
}

impl Logger {
    /// Reduces every key, and returns the bytes for a parent to [`aggregate`](Self::aggregate).
    /// They can be sent again if it is not known whether they arrived.
    pub fn report(&self) -> Result<Vec<u8>, LoggerError> {
        let book = &mut *self.write();
        let mut stats = Book::lock_all(&book.stats).map_err(LoggerError::at(&[]))?;
        let id = book.sender.next_id().map_err(LoggerError::NoRandomness)?;
        let mut report = ReportWriter::new(id).map_err(LoggerError::at(&[]))?;
        for (path, stat) in book.stats.keys().zip(&stats) {
            let key: Vec<&str> = path.parts().collect();
            stat.add_to(&mut report, &key).map_err(LoggerError::at(path))?;
        }
        let (report, mut bytes) = (report.finish(), Vec::new());
        reserve(&mut bytes, report.len()).map_err(LoggerError::at(&[]))?;
        bytes.extend_from_slice(report);
        stats.iter_mut().for_each(|stat| stat.clear());
        book.reduced_at = self.clock.now();
        Ok(bytes)
    }

    /// Merges workers' reports as one merge, and returns how many of them were new.
    ///
    /// A report that was counted before is skipped. On an error, none of them is counted.
    pub fn aggregate(
        &self,
        reports: impl IntoIterator<Item = impl AsRef<[u8]>>,
    ) -> Result<usize, LoggerError> {
        // The iterator may block, as a channel's does, so it is drained before the lock is taken.
        let mut parsed = Vec::new();
        for (index, report) in reports.into_iter().enumerate() {
            let refused = |cause| LoggerError::Report { index, cause };
            // One key or text may be nearly all of it.
            check_room(report.as_ref().len()).map_err(refused)?;
            let (id, mut reader) = ReportReader::open(report.as_ref()).map_err(refused)?;
            let mut entries: Vec<(KeyPath, Summary)> = Vec::new();
            while let Some(entry) =
                deserializing(|| reader.next_entry(), |lack| lack).map_err(refused)?
            {
                reserve(&mut entries, 1).map_err(refused)?;
                entries.push(entry);
            }
            reserve(&mut parsed, 1).map_err(refused)?;
            parsed.push((id, entries));
        }

        let mut draft = Draft::new(self);
        let mut in_this_call = Seen::default();
        let mut new_ids = Vec::new();
        reserve(&mut new_ids, parsed.len()).map_err(LoggerError::at(&[]))?;
        let mut merges: BTreeMap<KeyPath, (Handle, Vec<Summary>)> = BTreeMap::new();
        for (id, entries) in parsed {
            if draft.book.seen.contains(id) || in_this_call.contains(id) {
                continue;
            }
            in_this_call.insert(id);
            new_ids.push(id);
            for (path, summary) in entries {
                let handle = draft.handle(path.clone(), &summary.options())?;
                let (_, parts) = merges.entry(path).or_insert((handle, Vec::new()));
                reserve(parts, 1).map_err(LoggerError::at(&[]))?;
                parts.push(summary);
            }
        }

        // Each stat stays locked, so that no push can take the room that was reserved in it.
        let mut prepared = Vec::new();
        reserve(&mut prepared, merges.len()).map_err(LoggerError::at(&[]))?;
        for (path, (handle, parts)) in &merges {
            let mut stat = handle.lock();
            stat.prepare_merge(parts).map_err(LoggerError::at(path))?;
            prepared.push((path, stat, parts));
        }
        let texts = merges.values().flat_map(|(_, parts)| parts).map(Summary::text_bytes);
        check_room(texts.sum()).map_err(LoggerError::at(&[]))?;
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
        let parents = ReportId::new(u64::from(process::id()) + 1, 5, 9);
        let mut inherited = Sender(Some(parents));
        let (first, second) = (inherited.next_id().unwrap(), inherited.next_id().unwrap());
        assert!(first.source != parents.source && first.boot != parents.boot);
        assert_eq!(second, ReportId::new(first.source, first.boot, first.sequence + 1));
    }
}
