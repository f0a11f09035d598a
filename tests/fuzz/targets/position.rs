//! A saved position in an epoch. An input is a setting, and then its JSON or only its numbers.

#![no_main]

use std::sync::LazyLock;

use batchwire::dataset::{DatasetOptions, EpochOptions, EpochPosition};
use batchwire::stream::Writer;
use batchwire::{ArrayView, Batch, Dataset};
use batchwire_fuzz::scratch;
use serde_json::json;
use tempfile::NamedTempFile;

batchwire_fuzz::target!(seeds, check);

/// In the setting, above the count of workers.
const NUMBERS: u8 = 0x80;
const BATCH_ROWS: usize = 2;

static DATA: LazyLock<(Dataset, NamedTempFile)> = LazyLock::new(|| {
    let mut writer = Writer::whole(Vec::new()).unwrap();
    for rows in Vec::from_iter(0..31u8).chunks(4) {
        writer.write(&ArrayView::vector(rows)).unwrap();
    }
    let file = scratch::file(&writer.finish().unwrap());
    (Dataset::open([file.path()], &DatasetOptions::new()).unwrap(), file)
});

fn options() -> EpochOptions {
    EpochOptions::new().with_buffer_bytes(100)
}

fn seeds() -> Vec<Vec<u8>> {
    let mut seeds = vec![vec![NUMBERS | 1, 1, 3, 5, 16]];
    for workers in 1..4 {
        let batches = DATA.0.batches(BATCH_ROWS, &options().with_worker(0, workers)).unwrap();
        let json = serde_json::to_vec(&batches.position_after(4)).unwrap();
        seeds.push([vec![workers as u8 - 1], json].concat());
    }
    seeds
}

/// Between them, the workers give the batches that it lists, and then have none left.
fn check(input: &[u8]) -> Option<()> {
    static WHOLE: LazyLock<Vec<Vec<u8>>> = LazyLock::new(|| read(&options()).unwrap());
    let (&setting, bytes) = input.split_first()?;
    let position: EpochPosition = if setting & NUMBERS == 0 {
        serde_json::from_slice(bytes).ok()?
    } else {
        let mut json = json!(DATA.0.batches(BATCH_ROWS, &options()).unwrap().position());
        let remaining = bytes.as_chunks::<2>().0;
        let left = remaining.iter().map(|&[start, end]| usize::from(end.wrapping_sub(start)));
        json["batches"] = WHOLE.len().wrapping_sub(left.sum()).into();
        json["remaining"] = json!(remaining);
        serde_json::from_value(json).unwrap()
    };
    let (workers, mut found) = (usize::from(setting % 32) + 1, Vec::new());
    let resumed = |worker| options().with_start(position.clone()).with_worker(worker, workers);
    for worker in 0..workers {
        found.extend(read(&resumed(worker))?);
    }
    let listed = |position: &EpochPosition| {
        let ranges: Vec<[usize; 2]> =
            serde_json::from_value(json!(position)["remaining"].take()).unwrap();
        let batches = ranges.iter().flat_map(|&[start, end]| &WHOLE[start..end]);
        let mut batches = Vec::from_iter(batches.cloned());
        batches.sort();
        batches
    };
    found.sort();
    assert_eq!(found, listed(&position));
    let batches = DATA.0.batches(BATCH_ROWS, &resumed(0)).unwrap();
    for used in [0, found.len() / 2, found.len()] {
        assert_eq!(listed(&batches.position_after(used as u64)).len(), found.len() - used);
    }
    Some(())
}

fn read(options: &EpochOptions) -> Option<Vec<Vec<u8>>> {
    let (mut batches, mut batch) = (DATA.0.batches(BATCH_ROWS, options).ok()?, Batch::new());
    let mut all = Vec::new();
    while batches.read(&mut batch).unwrap() {
        all.push(batch.slice::<u8>(0).unwrap().to_vec());
    }
    Some(all)
}
