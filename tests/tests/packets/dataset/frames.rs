//! Epochs of stacked frames, which the shuffle buffer keeps once each.

use batchwire::dataset::WindowOptions;

use super::*;

const FRAME: usize = 33 * 35;
const ROWS: u32 = 120;

/// A sprite moves over a still background, and now and then rests.
fn frame(number: u32) -> [u8; FRAME] {
    let mut frame = std::array::from_fn(|at| (at / 70) as u8);
    frame[(number * 9 / 10 * 7) as usize..][..5].fill(200);
    frame
}

/// Transitions in packets of ten rows.
fn transitions(frames: &[[u8; FRAME]], filter: Filter) -> Vec<u8> {
    let packer = Packer::new().with_filter(filter);
    let mut writer = Writer::whole(Vec::new()).unwrap().with_packer(packer);
    for numbers in Vec::from_iter(0..ROWS).chunks(10) {
        let stacks = frames[numbers[0] as usize..].windows(3).take(11);
        let stacks = Vec::from_iter(stacks.map(<[_]>::as_flattened)).concat();
        let [obs, next] = [0, 3 * FRAME]
            .map(|start| ArrayView::new(&stacks[start..][..30 * FRAME], &[10, 3, 33, 35]).unwrap());
        writer.write(&[("obs", obs), ("n", ArrayView::vector(numbers)), ("next", next)]).unwrap();
    }
    writer.finish().unwrap()
}

/// The first row of each window of an epoch, all of whose frames it checks.
fn firsts(windows: &Dataset, frames: &[[u8; FRAME]], options: &EpochOptions) -> Vec<u32> {
    let (mut batches, mut batch) = (windows.batches(100, options).unwrap(), Batch::new());
    let mut firsts = Vec::new();
    while batches.read(&mut batch).unwrap() {
        let numbers = batch.slice::<u32>("n").unwrap();
        for (step, name) in ["obs", "next"].into_iter().enumerate() {
            let expected =
                numbers.iter().map(|&row| frames[row as usize + step..][..3].as_flattened());
            assert!(batch.slice::<u8>(name).unwrap().chunks(3 * FRAME).eq(expected), "{name}");
        }
        firsts.extend(numbers.iter().step_by(numbers.len() / batch.rows()));
    }
    sorted(firsts)
}

#[test]
fn frames_come_back_exactly_whatever_the_filter_and_the_size_of_a_batch() {
    let (folder, frames) = (Folder::new(), Vec::from_iter((0..ROWS + 3).map(frame)));
    for filter in [Filter::Auto, Filter::None, Filter::Delta] {
        let data = folder.open(transitions(&frames, filter), &plain());
        // A batch of the longest windows is too large for the processor's cache.
        for (length, buffer) in [(1, 1 << 20), (2, 200_000), (15, 4 << 20)] {
            let windows = data.windows(length, &WindowOptions::new()).unwrap();
            let found = firsts(&windows, &frames, &EpochOptions::new().with_buffer_bytes(buffer));
            assert_eq!(found, Vec::from_iter(0..=ROWS - length as u32));
        }
    }
}

#[test]
fn a_packet_that_is_lost_takes_no_frames_from_the_windows_beside_it() {
    let (folder, frames) = (Folder::new(), Vec::from_iter((0..ROWS + 3).map(frame)));
    let mut packets = packets(&transitions(&frames, Filter::Auto));
    let path = folder.file("changing", packets.concat());
    let data = Dataset::open([&path], &salvage()).unwrap();
    packets[5].fill(0);
    fs::write(&path, packets.concat()).unwrap();
    let found =
        firsts(&data.windows(15, &WindowOptions::new()).unwrap(), &frames, &EpochOptions::new());
    assert_eq!(found, Vec::from_iter((0..=35).chain(60..=105)));
}
