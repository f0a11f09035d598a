//! A dataset against a model of its rows. An input is the recipe for a sound recording: eight
//! settings, and then three bytes for each packet.

#![no_main]

use std::ops::Range;

use batchwire::dataset::{DatasetOptions, EpochOptions, Join, WindowOptions};
use batchwire::packet::{Draft, PacketKind, Stamp};
use batchwire::schema::{Field, Time, TimeUnit};
use batchwire::stream::Mode;
use batchwire::{ArrayView, Batch, Dataset, Filter, Level, Packer, unpack};
use batchwire_core::adapter::FILTER_NAMES;
use batchwire_fuzz::scratch;

batchwire_fuzz::target!(seeds, check);

// What happens to a packet, besides being sent.
const LOST: u8 = 1;
const DROPS_BEFORE: u8 = 2;
const REBOOT_BEFORE: u8 = 3;
const LATE: u8 = 4;
const TWICE: u8 = 5;
const ENDS_EPISODE: u8 = 6;
const OTHER_SOURCE_TOO: u8 = 7;

const MAX_PACKETS: usize = 12;
/// The last two are large enough for an epoch to share.
const FRAMES: [[usize; 2]; 4] = [[1, 1], [3, 5], [32, 32], [33, 35]];

fn seeds() -> Vec<Vec<u8>> {
    let packets = Vec::from_iter((0..9).flat_map(|event| [3, event, 20 * event]));
    let seed = |n: u8| [&[n, n / 4, n / 4, n, 2, 1, 4, 16 * n][..], &packets].concat();
    (0..16).map(seed).collect()
}

struct Row {
    /// Also its time in milliseconds.
    id: i64,
    done: u8,
    obs: Vec<u8>,
}

#[derive(Default)]
struct Recording {
    bytes: Vec<u8>,
    rows: Vec<Row>,
    /// Where `rows` are broken, in order.
    ends: Vec<usize>,
}

fn record([frame, stack, coding]: [u8; 3], packets: &[[u8; 3]]) -> Recording {
    let ([height, width], stack) = (FRAMES[usize::from(frame % 4)], usize::from(stack % 4) + 1);
    let filter = FILTER_NAMES[usize::from(coding / 2) % FILTER_NAMES.len()].1;
    let (filters, level) =
        (|_: &Field<'_>| filter, [Level::Fast, Level::Small][usize::from(coding % 2)]);
    let (mut made, mut stamp, mut sent) = (Recording::default(), Stamp::default(), Vec::new());
    let (mut id, mut index, mut late, mut before_boot) = (0, 0, None, 0);
    let mut frames = vec![vec![7; height * width]; stack];
    stamp.kind = PacketKind::Recording;
    for &[count, event, change] in packets {
        let (count, event) = (usize::from(count % 32) + 1, event % 16);
        match event {
            DROPS_BEFORE => (stamp.dropped, index) = (stamp.dropped + 2, index + 2),
            REBOOT_BEFORE => {
                sent.extend(late.take());
                before_boot = sent.len();
                (stamp.boot, stamp.sequence, stamp.dropped, index) = (stamp.boot + 1, 0, 0, 0);
            }
            _ => {}
        }
        if matches!(event, LOST | DROPS_BEFORE | REBOOT_BEFORE) {
            made.ends.push(made.rows.len());
        }
        let rows = Vec::from_iter((1..=count).map(|number| {
            let mut next = frames[stack - 1].clone();
            let start = id as usize * 37 * usize::from(change) % next.len();
            let changed = next[start..].iter_mut().take(usize::from(change % 64));
            changed.zip(id..).for_each(|(pixel, n)| *pixel = (n * n) as u8);
            frames.remove(0);
            frames.push(next);
            id += 1;
            Row {
                id,
                done: (event == ENDS_EPISODE && number == count).into(),
                obs: frames.concat(),
            }
        }));
        let (ids, [_, done, obs]) = (Vec::from_iter(rows.iter().map(|row| row.id)), fields(&rows));
        let value = [
            (
                "t",
                ArrayView::vector(&ids).with_time(Time::elapsed(TimeUnit::Milliseconds)).unwrap(),
            ),
            ("done", ArrayView::vector(&done)),
            ("obs", ArrayView::new(&obs, &[count, stack, height, width]).unwrap()),
        ];
        let batch = unpack(Packer::new().with_filter(Filter::None).pack(&value).unwrap()).unwrap();
        let position = match index {
            ..0x80 => vec![index as u8],
            _ => vec![index as u8 | 0x80, (index >> 7) as u8],
        };
        let write = |source| {
            let mut stamp = stamp;
            (stamp.source, stamp.time_us) = (source, 1000 * id as u64);
            let draft = Draft::new(batch.view()).with_stamp(stamp).with_position_item(&position);
            let draft = draft.with_filters(&filters).with_level(level);
            let mut bytes = vec![0; draft.bound().unwrap()];
            let len = draft.write(&mut bytes).unwrap();
            bytes.truncate(len);
            bytes
        };
        match event {
            LOST => {}
            // One from before the first that came of its boot may be taken for a reboot.
            LATE if sent.len() > before_boot => sent.extend(late.replace(write(0))),
            TWICE => sent.extend([write(0), write(0)]),
            OTHER_SOURCE_TOO => sent.extend([write(1), write(0)]),
            _ => sent.extend([write(0)].into_iter().chain(late.take())),
        }
        made.rows.extend(rows.into_iter().filter(|_| event != LOST));
        if event == ENDS_EPISODE {
            made.ends.push(made.rows.len());
        }
        (stamp.sequence, index) = (stamp.sequence + 1, index + count);
    }
    sent.extend(late);
    made.bytes = sent.concat();
    made.ends.push(made.rows.len());
    made
}

/// The bytes of each field of `rows`.
fn fields<'a>(rows: impl IntoIterator<Item = &'a Row>) -> [Vec<u8>; 3] {
    let [mut ids, mut done, mut obs] = [const { Vec::new() }; 3];
    for row in rows {
        ids.extend(row.id.to_ne_bytes());
        done.push(row.done);
        obs.extend_from_slice(&row.obs);
    }
    [ids, done, obs]
}

fn bytes_of(batch: &Batch) -> Vec<Vec<u8>> {
    batch.view().arrays().map(|(_, array)| array.bytes().to_vec()).collect()
}

fn check(input: &[u8]) -> Option<()> {
    let (&[frame, stack, coding, opening, length, stride, size, buffer], packets) =
        input.split_first_chunk()?;
    let packets = Some(packets.as_chunks().0).filter(|it| it.len() <= MAX_PACKETS)?;
    let Recording { bytes, rows, ends } = record([frame, stack, coding], packets);
    let (first, last) = (rows.first()?.id, rows.last()?.id);
    let file = scratch::file(&bytes);
    let options = DatasetOptions::new().with_source(0).with_in_memory(opening % 4 == 1);
    let options = options.with_mode(if opening % 4 == 2 { Mode::Salvage } else { Mode::Strict });
    let (data, mut batch) = (Dataset::open([file.path()], &options).unwrap(), Batch::new());

    let [length, stride, size] = [length, stride, size].map(|it| usize::from(it % 16) + 1);
    let cuts = WindowOptions::new().with_stride(stride).with_ends(["done"]);
    let starts = [0].iter().chain(&ends);
    let episodes = starts.zip(&ends).map(|(&start, &end)| start..end).filter(|it| !it.is_empty());
    let singly = |at| at..at + 1;
    let (view, items): (Dataset, Vec<Range<usize>>) = match opening / 4 % 4 {
        0 => (data, (0..rows.len()).map(singly).collect()),
        1 => {
            let starts = episodes
                .flat_map(|it| (it.start..(it.end + 1).saturating_sub(length)).step_by(stride));
            (data.windows(length, &cuts).unwrap(), starts.map(|at| at..at + length).collect())
        }
        2 => {
            let times = first + stride as i64..(last + 2 - length as i64).max(first + 17);
            let inside = (0..rows.len()).filter(|&at| times.contains(&rows[at].id));
            let view = data.between_ns(1_000_000 * times.start..1_000_000 * times.end).unwrap();
            (view, inside.map(singly).collect())
        }
        _ => {
            let found = data.episodes(&cuts).unwrap();
            assert_eq!(found.len(), episodes.clone().count());
            for (number, episode) in episodes.enumerate() {
                found.get(number, &mut batch).unwrap();
                assert!(bytes_of(&batch) == fields(&rows[episode]));
            }
            // Each row is its own latest.
            let joined = data.join("own", &data, Join::latest()).unwrap();
            joined.slice(0..joined.len(), &mut batch).unwrap();
            assert!(bytes_of(&batch)[3..6] == fields(&rows));
            return Some(());
        }
    };
    assert_eq!(view.len(), items.len() as u64);
    let expected = |ids: &[usize]| fields(ids.iter().flat_map(|&id| &rows[items[id].clone()]));

    let some =
        Vec::from_iter(input.iter().filter_map(|&id| usize::from(id).checked_rem(items.len())));
    view.get(&Vec::from_iter(some.iter().map(|&id| id as u64)), &mut batch).unwrap();
    assert!(bytes_of(&batch) == expected(&some));

    let (ranks, mut seen) = (usize::from(opening / 16 % 2) + 1, Vec::new());
    for rank in 0..ranks {
        let options = EpochOptions::new().with_shuffle(opening < 128).with_rank(rank, ranks);
        let options = options.with_buffer_bytes(usize::from(buffer).pow(3) + 1);
        let mut batches = view.batches(size, &options).unwrap();
        while batches.read(&mut batch).unwrap() {
            let found = bytes_of(&batch);
            let times = found[0].as_chunks().0.iter().step_by(items.first().map_or(1, Range::len));
            let id = |&time| {
                items.binary_search_by_key(&i64::from_ne_bytes(time), |it| rows[it.start].id)
            };
            let ids = Vec::from_iter(times.map(|time| id(time).unwrap()));
            assert!(found == expected(&ids));
            seen.extend(ids);
        }
    }
    seen.sort();
    assert!(seen.into_iter().eq(0..items.len()));
    Some(())
}
