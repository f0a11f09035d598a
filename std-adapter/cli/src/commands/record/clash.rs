//! Notices two boards with one source id. A reader takes each change between them for a reboot.

use std::collections::BTreeMap;

use batchwire::packet::{PacketKind, Stamp};

use super::link::SenderId;

const MAX_SOURCES: usize = 4096;

type Board = (SenderId, u64);

/// For each source, the last board that was heard and the one before it, until they clash.
#[derive(Default)]
pub struct Clashes(BTreeMap<u32, Option<[Board; 2]>>);

impl Clashes {
    /// Returns the other sender the first time that a source switches back to an earlier sender and
    /// boot. A board that only reconnects or restarts never does that.
    pub fn check(&mut self, sender: SenderId, stamp: Stamp) -> Option<SenderId> {
        let is_full = self.0.len() >= MAX_SOURCES && !self.0.contains_key(&stamp.source);
        if stamp.kind == PacketKind::Standalone || is_full {
            return None;
        }
        let board = (sender, stamp.boot);
        let entry = self.0.entry(stamp.source).or_insert(Some([board; 2]));
        let [last, before] = entry.filter(|[last, _]| *last != board)?;
        // One boot id over two links is one board, and its copies are repeats.
        let is_clash = before == board && last.0 != sender && last.1 != stamp.boot;
        *entry = (!is_clash).then_some([board, last]);
        is_clash.then_some(last.0)
    }
}
