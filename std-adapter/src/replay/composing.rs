//! What the Python package needs to compose larger buffers from these, such as shards and
//! overwritable slots. Priorities here are scaled, that is, raised to the power alpha.

use std::ops::Range;

use super::error::{ReplayError, Result};
use super::streams::Tag;
use super::{AddOptions, ReplayBuffer};
use crate::{ErrorKind, Packable};

/// The sum of the rows' priorities, the smallest that is not 0, and the one that a new row gets.
pub fn priority_totals(buffer: &ReplayBuffer) -> (f64, f64, f32) {
    let state = buffer.read();
    let store = state.store.as_ref().filter(|store| store.len() > 0);
    let (sum, least) =
        store.map_or((0.0, f64::INFINITY), |store| store.priorities.sum_and_min(&store.held));
    (sum, least, state.top_priority)
}

/// Gives new rows at least this priority, as if a row had had it.
pub fn raise_top_priority(buffer: &ReplayBuffer, scaled: f32) -> Result<()> {
    if !scaled.is_finite() {
        return Err(ErrorKind::InvalidArgument("a priority must be finite").into());
    }
    let top = &mut buffer.write().top_priority;
    *top = top.max(scaled);
    Ok(())
}

/// What is known of the rows `ids` besides their fields.
pub fn tags_of(buffer: &ReplayBuffer, ids: &[u64]) -> Result<Vec<Tag>> {
    let (state, mut tags) = (buffer.read(), super::pages::vec_for(ids.len())?);
    for &id in ids {
        let store = state.store.as_ref().filter(|store| store.held.contains(&id));
        tags.push(store.ok_or_else(|| ReplayError::NoSuchRow { id, held: state.held() })?.tag(id));
    }
    Ok(tags)
}

/// Adds rows with the tags that another buffer had for them.
pub fn extend_tagged(
    buffer: &ReplayBuffer,
    rows: &(impl Packable + ?Sized),
    tags: &[Tag],
) -> Result<Range<u64>> {
    if !tags.iter().all(|tag| (0.0..f32::INFINITY).contains(&tag.scaled)) {
        return Err(ErrorKind::InvalidArgument("a priority must be finite, and 0 or more").into());
    }
    buffer.extend_with(rows, &AddOptions { tags: Some(tags), ..AddOptions::new() })
}

/// Evicts the rows before `id`.
pub fn evict_before(buffer: &ReplayBuffer, id: u64) {
    let Some(store) = &mut buffer.write().store else { return };
    let before = store.held.clone();
    (before.start..id.min(before.end)).for_each(|_| store.evict());
    store.refresh_priorities(&before);
}
