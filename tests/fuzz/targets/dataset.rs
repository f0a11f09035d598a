//! A file as a dataset. An input is a setting and the file.

#![no_main]

use batchwire::dataset::{DatasetOptions, EpochOptions, Join, WindowOptions};
use batchwire::packet::{Draft, PacketKind, Stamp};
use batchwire::replay::{AddOptions, ReplayBuffer, ReplayOptions, SaveOptions};
use batchwire::stream::{Mode, Reader, Writer, arrival_note};
use batchwire::{ArrayView, Batch, Dataset, pack, unpack};
use batchwire_fuzz::packet::{keep_sound, repair_all};
use batchwire_fuzz::samples::{ARRIVALS, MEANING};
use batchwire_fuzz::scratch;
use batchwire_fuzz::target::LIMITS;

batchwire_fuzz::target!(seeds, check);

/// Rows may have no bytes, so that the limits do not bound their number.
const MAX_ROWS: u64 = 300;
/// From this setting on, what is not a sound packet stays in the file. The low bits are the source.
const KEEPS_DAMAGE: u8 = 0xe0;

fn seeds() -> Vec<Vec<u8>> {
    let (three, two) = (ArrayView::vector(&[1u8, 2, 3]), ArrayView::vector(&[0u16, 1]));
    let batch: Batch = unpack(&pack(&[("x", three)]).unwrap()).unwrap();
    let sent = |(source, sequence, dropped): (u32, u64, u64)| {
        let mut stamp = Stamp::default();
        (stamp.kind, stamp.source) = (PacketKind::Recording, source);
        (stamp.sequence, stamp.time_us, stamp.dropped) = (sequence, 1000 * sequence, dropped);
        let draft = Draft::new(batch.view()).with_stamp(stamp).with_schema_carried(sequence > 0);
        let mut bytes = vec![0; draft.bound().unwrap()];
        let len = draft.write(&mut bytes).unwrap();
        [&bytes[..len], &arrival_note(&bytes[..len], 5000).unwrap()].concat()
    };
    let link = [(0, 0, 0), (0, 2, 0), (1, 1, 0), (0, 1, 0), (0, 3, 5), (0, 3, 5)].map(sent);

    let (mut episodes, mut placed) =
        (Writer::whole(Vec::new()).unwrap(), Writer::recording(Vec::new()).unwrap());
    for _ in 0..3 {
        episodes.write(&[("obs", three), ("done", two)]).unwrap();
        placed.write(&[("x", three)]).unwrap();
    }
    let buffer = ReplayBuffer::new(1 << 20, ReplayOptions::new().with_seed(1)).unwrap();
    let mut saved = Vec::new();
    buffer.extend_with(&three, &AddOptions::new().with_streams(&[0, 1, 0])).unwrap();
    buffer.save_to(&mut saved, SaveOptions::new()).unwrap();
    let files = [link.concat(), episodes.finish().unwrap(), placed.finish().unwrap(), saved];
    let mut seeds = Vec::from(files.map(|file| [vec![0], file].concat()));
    seeds.extend([[&[3], ARRIVALS].concat(), [&[0], MEANING].concat()]);
    seeds
}

fn check(input: &[u8]) -> Option<()> {
    let (&setting, bytes) = input.split_first()?;
    let mut bytes = if setting < KEEPS_DAMAGE { keep_sound(bytes) } else { bytes.to_vec() };
    repair_all(&mut bytes);
    let file = scratch::file(&bytes);
    let options = DatasetOptions::new().with_source((setting % 4).into()).with_limits(LIMITS);
    // One more way to open it, by turns.
    let other = match bytes.len() % 3 {
        0 => options.clone().with_ring(true),
        1 => options.clone().with_wall_clock(true),
        _ => options.clone().with_zero_padding(true).with_mode(Mode::Salvage),
    };
    let [skimmed, read, _] = [options.clone(), options.with_mode(Mode::Salvage), other]
        .map(|options| Dataset::open([file.path()], &options).ok().as_ref().map(outcome));

    // Damage that a scan does not reach is found only when its rows are read.
    let mut reader = Reader::new(&bytes[..]).with_limits(LIMITS);
    while reader.next_packet().ok()?.is_some() {}
    assert_eq!(skimmed.as_ref()?, read.as_ref().unwrap());
    Some(())
}

/// What each way of reading gives, in words.
fn outcome(whole: &Dataset) -> Vec<String> {
    let data = whole.subset(0..whole.len().min(MAX_ROWS)).unwrap();
    let (mut batch, usual) = (Batch::new(), WindowOptions::new());
    let episodes = data.episodes(&usual).ok().map(|it| Vec::from_iter(it.lengths()));
    let mut found = vec![format!("{episodes:?} {:?}", data.times_ns().ok())];
    let views = [
        data.windows(2, &usual).ok(),
        data.between_ns(1000..1 << 40).ok(),
        data.join("joined", whole, Join::latest()).ok(),
        data.join("joined", whole, Join::samples()).ok(),
        Some(data),
    ];
    for view in views.iter().flatten() {
        if view.slice(0..view.len(), &mut batch).is_err() {
            found.push("an error".into());
            continue;
        }
        let sums = batch.view().arrays().map(|(_, array)| crc32fast::hash(array.bytes()));
        found.push(format!("{:?}", Vec::from_iter(sums)));
        let mut batches = view.batches(3, &EpochOptions::new().with_buffer_bytes(100)).unwrap();
        let mut rows = 0;
        while let Some(more) = batches.next_rows().unwrap() {
            batches.read(&mut batch).unwrap();
            rows += more as u64;
        }
        assert_eq!(rows, view.len());
    }
    found
}
