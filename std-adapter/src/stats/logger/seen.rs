//! Which reports have been counted.

use std::collections::BTreeMap;

use batchwire_core::stats::ReportId;
use serde::{Deserialize, Serialize, Serializer};

use crate::stats::supplies::Listed;

/// Runs of sequence numbers: the last of each, by source, boot and the first.
///
/// Reports may come in any order. A sender takes one entry, and one more for each gap.
#[derive(Debug, Default, Deserialize)]
#[serde(try_from = "Listed<Run>")]
pub(super) struct Seen(BTreeMap<(u64, u64, u64), u64>);

#[derive(Serialize, Deserialize)]
struct Run {
    source: u64,
    boot: u64,
    first: u64,
    last: u64,
}

impl Seen {
    pub(super) fn contains(&self, id: ReportId) -> bool {
        self.run_up_to(id).is_some_and(|(_, last)| id.sequence <= last)
    }

    /// `id` is not in the set.
    pub(super) fn insert(&mut self, id: ReportId) {
        let ReportId { source, boot, sequence, .. } = id;
        let before = self.run_up_to(id).filter(|&(_, last)| sequence.checked_sub(1) == Some(last));
        let after = sequence.checked_add(1).and_then(|next| self.0.remove(&(source, boot, next)));
        let first = before.map_or(sequence, |(first, _)| first);
        self.0.insert((source, boot, first), after.unwrap_or(sequence));
    }

    /// The first and last of the sender's latest run that starts at or before `id`.
    fn run_up_to(&self, id: ReportId) -> Option<(u64, u64)> {
        let mut runs = self.0.range((id.source, id.boot, 0)..=(id.source, id.boot, id.sequence));
        runs.next_back().map(|(&(_, _, first), &last)| (first, last))
    }
}

impl Serialize for Seen {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let run = |(&(source, boot, first), &last)| Run { source, boot, first, last };
        serializer.collect_seq(self.0.iter().map(run))
    }
}

impl TryFrom<Listed<Run>> for Seen {
    type Error = &'static str;

    fn try_from(Listed(runs): Listed<Run>) -> Result<Self, Self::Error> {
        let apart = |a: &Run, b: &Run| (a.source, a.boot, a.last) < (b.source, b.boot, b.first);
        if !runs.is_sorted_by(apart) || runs.iter().any(|run| run.first > run.last) {
            return Err("the runs of counted reports overlap or are out of order");
        }
        // `collect` would first copy them all, and abort if it could not.
        let mut seen = Self::default();
        seen.0.extend(runs.iter().map(|run| ((run.source, run.boot, run.first), run.last)));
        Ok(seen)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use rand::{SeedableRng, rngs::SmallRng, seq::SliceRandom};

    use super::*;

    #[test]
    fn runs_agree_with_a_set_and_close_up_in_any_order_of_arrival() {
        let sequences = || (0..30).chain(u64::MAX - 3..=u64::MAX);
        let senders = [(0, 0), (0, 1), (1, 0)].into_iter();
        let mut ids: Vec<(u64, u64, u64)> =
            senders.flat_map(|(s, b)| sequences().map(move |n| (s, b, n))).collect();
        ids.shuffle(&mut SmallRng::seed_from_u64(1));
        let id = |&(source, boot, sequence): &_| ReportId::new(source, boot, sequence);

        let (mut seen, mut model) = (Seen::default(), HashSet::new());
        for arrival in &ids {
            seen.insert(id(arrival));
            model.insert(arrival);
            for other in &ids {
                assert_eq!(seen.contains(id(other)), model.contains(other), "{other:?}");
            }
        }
        assert_eq!(seen.0.len(), 3 * 2);
    }
}
