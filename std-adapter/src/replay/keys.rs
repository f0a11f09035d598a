//! Key frames: which one a plane is patched from, and when a plane becomes a new one.

use batchwire_core::adapter::{Log as _, patch};

use super::pages::{Log, footprint, vec_for};
use crate::Result;

/// A search compares a plane with at most this many key frames, and about this many bytes of them.
const MAX_KEYS: usize = 64;
const MAX_BYTES: usize = 1 << 20;
/// A search stops after this many if one of them does as well as it has recently.
const LIKELY_KEYS: usize = 8;
/// A key frame is replaced once its planes have cost this many times what it did. That bounds the
/// waste, both of a key frame that was never any good and of trying another.
const PATIENCE: f32 = 24.0;
/// If fewer planes than this patch well, as with a camera that moves, key frames are of no use. They
/// are then tried less and less often.
const SELDOM: f32 = 1.0 / 32.0;
const FIRST_WAIT: f32 = 4.0 * PATIENCE;
const MAX_WAIT: f32 = 16.0 * PATIENCE;
/// The weight of the latest plane in a key frame's recent cost.
const SMOOTHING: f32 = 1.0 / 8.0;

struct Key {
    at: u64,
    /// The number of planes for which it was the best match, including itself, and their total
    /// coded size.
    planes: f32,
    spent: f32,
    /// The bytes that such a plane has taken recently.
    recent: f32,
}

/// The key frames of one class: raw planes that new ones may be patched from, most recently used
/// first.
pub(super) struct Keys {
    keys: Vec<Key>,
    /// The totals of the planes since the newest key frame.
    since: Tally,
    /// The back-off while planes seldom patch well: what they must cost, in raw planes, before
    /// another key frame is tried.
    wait: f32,
}

#[derive(Default)]
struct Tally {
    planes: f32,
    patches: f32,
    spent: f32,
}

impl Keys {
    fn count(len: usize, reach: u64) -> usize {
        (MAX_BYTES / len).max(8).min(reach as usize / len).clamp(1, MAX_KEYS)
    }

    /// The memory that [`new`](Self::new) takes.
    pub(super) fn heap_bytes(len: usize, reach: u64) -> usize {
        footprint(Self::count(len, reach) * size_of::<Key>())
    }

    /// For planes of `len` bytes.
    pub(super) fn new(len: usize, reach: u64) -> Result<Self> {
        let keys = vec_for(Self::count(len, reach))?;
        Ok(Self { keys, since: Tally::default(), wait: FIRST_WAIT })
    }

    /// Adds the raw plane of `len` bytes at `at`, in place of the least recently used one.
    pub(super) fn add(&mut self, at: u64, len: usize) {
        self.keys.truncate(self.keys.capacity() - 1);
        self.keys.insert(0, Key { at, planes: 1.0, spent: len as f32, recent: 0.0 });
        self.since = Tally::default();
    }

    /// Chooses, of the key frames from `horizon` on, the one with the shortest patch to `plane`.
    /// If none has one of under `limit` bytes, the choice stays as it was. Returns its place.
    pub(super) fn choose(
        &mut self,
        plane: &[u8],
        log: &Log,
        horizon: u64,
        mut limit: usize,
    ) -> Option<u64> {
        self.keys.retain(|key| key.at >= horizon);
        let mut best = 0;
        for (number, key) in self.keys.iter().enumerate() {
            if number == LIKELY_KEYS && limit as f32 <= self.keys[best].recent {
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
        self.keys.get_mut(..=best)?.rotate_right(1);
        Some(self.keys[0].at)
    }

    /// Charges the chosen key frame for a plane of `len` bytes that codes to `cost`, and returns
    /// whether that plane should be a new key frame instead.
    ///
    /// The mean cost of a key frame's planes, including the key frame itself, falls until a new
    /// plane costs more than that mean. That is the best time to replace it.
    pub(super) fn is_worn_out(&mut self, cost: usize, patches_well: bool, len: usize) -> bool {
        let (Some(key), since) = (self.keys.first_mut(), &mut self.since) else { return true };
        key.recent += (cost as f32 - key.recent) * SMOOTHING;
        since.planes += 1.0;
        since.patches += f32::from(u8::from(patches_well));
        since.spent += cost as f32;
        let is_useless = since.patches < SELDOM * since.planes;
        let may_try = !is_useless || since.spent > self.wait * len as f32;
        if may_try && (key.recent * key.planes > key.spent || key.spent > PATIENCE * len as f32) {
            self.wait = if is_useless { MAX_WAIT.min(2.0 * self.wait) } else { FIRST_WAIT };
            // It may yet suit other planes, such as those of the next episode.
            (key.planes, key.spent, key.recent) = (1.0, len as f32, 0.0);
            return true;
        }
        (key.planes, key.spent) = (key.planes + 1.0, key.spent + cost as f32);
        false
    }
}
