//! `max_bytes` and `nbytes` against a count of what is really allocated.

use allocation_counter::measure;
use batchwire::replay::{AddOptions, LoadOptions, ReplayBuffer, ReplayOptions};
use batchwire::{ArrayView, Batch, DType};

use crate::rows::{
    Column, MIB, Table, buffer, noise, random_bytes, reloaded, squeezable, transitions,
};

/// Rows of `len` bytes that are noise and zeros by turns, so that the room they need swings.
fn swinging(rows: usize, len: usize) -> Table {
    let mut bytes = random_bytes(rows * len, 1);
    bytes.chunks_mut(rows * len / 5).skip(1).step_by(2).for_each(|part| part.fill(0));
    Table(vec![Column::new("x", DType::U8, &[len], bytes)])
}

/// A buffer that has been given `table`'s `rows` rows `times` times, and has had to evict.
fn overfilled(table: &Table, rows: usize, times: usize, max_bytes: usize) -> ReplayBuffer {
    let (buffer, views) = (buffer(max_bytes), table.rows(0..rows));
    let real = measure(|| (0..times).for_each(|_| _ = buffer.extend(&views).unwrap()));
    assert!(buffer.ids().start > 0, "{buffer:?}");
    assert!(real.bytes_max <= max_bytes as u64, "{real:?} for {buffer:?}");
    // It also counts 16 bytes or so for each of the allocator's headers.
    let unreported = buffer.nbytes() as i64 - real.bytes_current;
    assert!((0..=32 * real.count_current + 256).contains(&unreported), "{real:?} for {buffer:?}");
    buffer
}

#[test]
fn the_peak_of_real_memory_is_within_the_budget_and_nbytes_is_what_is_allocated() {
    for max_bytes in [100_000, MIB] {
        overfilled(&transitions(2000, 3, true, 1), 2000, 6, max_bytes);
        overfilled(&swinging(20_000, 200), 20_000, 1, max_bytes);
        overfilled(&noise(200_000, DType::U8, &[]), 200_000, 2, max_bytes);
        overfilled(&noise(40, DType::U8, &[max_bytes / 3]), 40, 1, max_bytes);
    }
}

#[test]
fn streams_and_ends_add_at_most_twelve_bytes_to_a_row_and_one_stream_with_no_ends_nothing() {
    const ROWS: usize = 100_000;
    let (rows, ends) = (vec![0u32; ROWS], Vec::from_iter((0..ROWS).map(|row| row % 50 == 0)));
    let nbytes = |options: AddOptions<'_>| {
        let buffer = buffer(16 * MIB);
        buffer.extend_with(&ArrayView::vector(&rows), &options).unwrap();
        buffer.nbytes()
    };
    let (plain, streams) =
        (nbytes(AddOptions::new()), Vec::from_iter((0..4096).cycle().take(ROWS)));
    assert_eq!(nbytes(AddOptions::new().with_streams(&[0; ROWS]).with_ends(&[false; ROWS])), plain);
    let added = nbytes(AddOptions::new().with_streams(&streams).with_ends(&ends)) - plain;
    assert!((8 * ROWS..12 * ROWS).contains(&added), "{added}");
}

#[test]
fn streams_that_come_and_go_stay_within_the_budget_and_load_whole() {
    for (max_bytes, length) in [(20_000, 1), (200_000, 1), (200_000, 7)] {
        let (buffer, streams) =
            (buffer(max_bytes), Vec::from_iter((0..30_000).map(|row| row / length)));
        let (rows, options) =
            (ArrayView::vector(&streams), AddOptions::new().with_streams(&streams));
        let real = measure(|| _ = buffer.extend_with(&rows, &options).unwrap());
        assert!(
            real.bytes_max <= max_bytes as u64 && buffer.len() > max_bytes / 170,
            "{real:?} {buffer:?}"
        );
        let loaded = reloaded(&buffer, false);
        assert!(loaded.ids() == buffer.ids() && loaded.nbytes() <= buffer.nbytes(), "{loaded:?}");
    }
}

#[test]
fn clearing_frees_the_rows_and_keeps_the_schema_and_the_count_of_ids() {
    let (table, buffer) = (transitions(1200, 2, false, 1), buffer(MIB));
    buffer.clear();
    buffer.extend_with(&table.rows(0..600), &AddOptions::new().with_stream(5)).unwrap();
    let (before, real) = (buffer.nbytes(), measure(|| buffer.clear()));
    assert!(
        buffer.nbytes() < before / 4 && -real.bytes_current as usize > before * 2 / 3,
        "{real:?}"
    );
    assert_eq!((buffer.ids(), reloaded(&buffer, true).ids()), (600..600, 600..600));
    assert!(buffer.add(&ArrayView::number(&1u8)).is_err());
    assert_eq!(buffer.extend(&table.rows(600..1200)).unwrap(), 600..1200);
    table.assert_held_by(&reloaded(&buffer, false));
}

#[test]
fn a_full_buffer_of_noise_uses_nearly_all_of_its_budget_for_rows() {
    let buffer = overfilled(&noise(20_000, DType::F32, &[250]), 20_000, 1, 16 * MIB);
    assert!(buffer.len() * 1000 > 16 * MIB * 93 / 100, "{buffer:?}");
}

#[test]
fn saving_and_loading_a_full_buffer_stay_within_the_budget_and_keep_every_row() {
    let folder = tempfile::tempdir().unwrap();
    let (path, max_bytes) = (folder.path().join("full.bwire"), 3 * MIB / 2);
    for (table, rows, times) in [
        (transitions(2500, 4, false, 1), 2500, 5),
        (noise(1000, DType::U8, &[4, 40, 40]), 1000, 1),
        (noise(250_000, DType::F32, &[]), 250_000, 1),
        (squeezable(2500, 1000), 2500, 1),
    ] {
        let saved = overfilled(&table, rows, times, max_bytes);
        let saving = measure(|| saved.save(&path).unwrap());
        assert!(saved.nbytes() + saving.bytes_max as usize <= max_bytes, "{saving:?}");
        let loading = measure(|| {
            assert_eq!(ReplayBuffer::load(&path, LoadOptions::new()).unwrap().ids(), saved.ids());
        });
        assert!(loading.bytes_max <= max_bytes as u64, "{loading:?}");
        assert_eq!(loading.bytes_current, 0);
    }
}

#[test]
fn saving_and_loading_pass_a_small_budget_by_no_more_than_the_manual_says() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("small.bwire");
    for (max_bytes, len, excess) in [
        (30_000, 100, (100 << 10) + 8 * 100),
        (MIB / 2, 1000, (100 << 10) + 8 * 1000),
        (MIB, 300_000, (100 << 10) + 8 * 300_000),
        (2 * MIB, 300_000, (100 << 10) + 8 * 300_000),
        // The least budgets that are kept to.
        (MIB + 64 * 100, 100, 0),
        (MIB + 64 * 20_000, 20_000, 0),
        (MIB + 64 * 200_000, 200_000, 0),
    ] {
        let rows = max_bytes / len * 3 / 2 + 2;
        // LZ4 blocks are saved beside their rows.
        for table in [noise(rows, DType::U8, &[len]), squeezable(rows, len)] {
            let saved = overfilled(&table, rows, 1, max_bytes);
            let saving = measure(|| saved.save(&path).unwrap()).bytes_max as usize + saved.nbytes();
            let loading = measure(|| drop(ReplayBuffer::load(&path, LoadOptions::new()).unwrap()));
            let peak = saving.max(loading.bytes_max as usize);
            assert!(peak <= max_bytes + excess, "{saving} and {loading:?} for {saved:?}");
        }
    }
}

#[test]
fn sampling_into_a_kept_batch_allocates_only_the_ids() {
    let (buffer, mut batch) = (buffer(MIB), Batch::new());
    buffer.extend(&transitions(300, 1, true, 1).rows(0..300)).unwrap();
    buffer.sample(256, &mut batch).unwrap();
    let again = measure(|| drop(buffer.sample(256, &mut batch).unwrap()));
    assert!(again.bytes_total < 256 * 8 + 100, "{again:?}");
}

#[test]
fn eviction_releases_shared_planes_and_key_frames() {
    // One field never changes, so each row links to a plane that an older row brought.
    let mut table = transitions(6000, 2, false, 1);
    table.0.push(Column::new("map", DType::U8, &[500], random_bytes(500, 1).repeat(6000)));
    let buffer = ReplayBuffer::new(2 * MIB, ReplayOptions::new().with_max_rows(100)).unwrap();
    let views = table.rows(0..6000);
    let real = measure(|| (0..3).for_each(|_| _ = buffer.extend(&views).unwrap()));
    assert!(real.bytes_max < MIB as u64 / 2 && buffer.len() == 100, "{real:?}");
}

#[test]
fn memory_goes_back_when_the_rows_that_are_held_shrink() {
    let (table, options) = (swinging(5000, 4000), ReplayOptions::new().with_max_rows(500));
    let buffer = ReplayBuffer::new(4 * MIB, options).unwrap();
    buffer.extend(&table.rows(0..1000)).unwrap();
    assert!(buffer.nbytes() > 500 * 4000);
    let zeros = table.rows(1000..2000);
    let real = measure(|| _ = buffer.extend(&zeros).unwrap());
    assert!(real.bytes_current < -1_800_000 && buffer.nbytes() < 200_000, "{real:?} {buffer:?}");
}
