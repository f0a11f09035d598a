//! A directory store, a checkpoint and replay buffers.

use batchwire::executor::{Component, Executor, Host, Scope, Space};
use batchwire::replay::{LoadOptions, ReplayBuffer, SequenceOptions};
use batchwire::store::{DirectoryStore, Store};
use batchwire::{Array, ArrayView, Batch, DType, Nested, unpack};

use crate::{path, signal};

#[test]
fn a_directory_store_gives_its_packets_oldest_first() {
    let store = DirectoryStore::open(path("store")).unwrap();
    let number = |id| unpack(&store.get(id).unwrap()).unwrap().slice::<u32>(0).unwrap().to_vec();
    assert_eq!(Vec::from_iter(store.list().unwrap().iter().map(number)), [[0], [1]]);
}

#[test]
fn a_checkpoint_is_found_by_its_step_and_gives_every_dtype() {
    use DType::*;
    const DTYPES: [DType; 13] = [Bool, U8, U16, U32, U64, I8, I16, I32, I64, F16, BF16, F32, F64];
    let create = |scope: &mut Scope<'_, Host>| {
        for dtype in DTYPES {
            scope.variable(dtype.name(), Array::zeros(dtype, &[4, 8])?.view())?;
        }
        Ok(())
    };
    let mut executor = Executor::new(Default::default()).unwrap();
    let spaces = [("none", Nested::<Space>::None)];
    executor.build([Component::new("model", create, [])], spaces).unwrap();
    executor.load_latest(path("model.safetensors")).unwrap();
    assert_eq!(executor.step(), 120);
    for dtype in DTYPES {
        signal::assert_holds(
            executor.variable(&format!("model/{dtype}")).unwrap().view(),
            dtype,
            0..4,
        );
    }
}

fn load(name: &str) -> ReplayBuffer {
    ReplayBuffer::load(path(name), LoadOptions::new()).unwrap()
}

#[test]
fn a_replay_buffer_has_its_rows_under_their_ids() {
    let (buffer, ids, mut batch) = (load("replay.bwire"), Vec::from_iter(10..40), Batch::new());
    assert_eq!((buffer.ids(), buffer.max_bytes()), (10..40, 1 << 20));
    buffer.get(&ids, &mut batch).unwrap();
    let frames = |id| (0..512).map(move |at| (id + at / 256 + at % 16) as u8);
    let obs: Vec<u8> = (10u64..40).flat_map(frames).collect();
    let expected = Nested::dict([
        ("obs", Nested::Leaf(ArrayView::new(&obs, &[30, 2, 16, 16]).unwrap())),
        ("id", ArrayView::vector(&ids).into()),
        ("info", Nested::None),
    ]);
    assert!(batch.nested() == expected);
}

#[test]
fn a_replay_buffer_goes_on_with_its_draws_and_has_its_priorities() {
    // The seed was 11, and three rows had been drawn.
    let split_mix = |draw: u64| {
        let bits = draw.wrapping_mul(0x9e37_79b9_7f4a_7c15).wrapping_add(11);
        let bits = (bits ^ bits >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let bits = (bits ^ bits >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        u128::from(bits ^ bits >> 31)
    };
    let (buffer, mut batch) = (load("replay.bwire"), Batch::new());
    let expected = (4..12).map(|draw| 10 + ((split_mix(draw) * 30) >> 64) as u64);
    assert_eq!(buffer.sample(8, &mut batch).unwrap(), Vec::from_iter(expected));

    // Each priority is the square of its id, and alpha is a half.
    let (ids, weights) = buffer.sample_prioritized(100, 1.0, &mut batch).unwrap();
    assert_eq!(weights, Vec::from_iter(ids.iter().map(|&id| (10.0 / id as f64) as f32)));
}

#[test]
fn a_full_replay_buffer_loads_whole_within_its_own_budget() {
    // Four games take turns. Each has a backdrop of its own, across which a sprite jumps.
    let pixel = |game: u64, time: u64, at: u64| {
        let shade = (at / 20 + 1000 * game + 1).pow(2).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 56;
        if at / 8 == time * 37 % 200 { time as u8 } else { shade as u8 }
    };
    let stack = |id| (0..4 * 1600).map(move |at| pixel(id % 4, id / 4 + at / 1600, at % 1600));
    let (buffer, mut batch) = (load("replay-full.bwire"), Batch::new());
    assert_eq!((buffer.ids(), buffer.max_bytes()), (716..810, 100_000));
    buffer.get(&Vec::from_iter(buffer.ids()), &mut batch).unwrap();
    assert_eq!(batch.array(0).unwrap().shape()[1..], [4, 40, 40]);
    assert!(batch.slice::<u8>(0).unwrap().iter().copied().eq(buffer.ids().flat_map(stack)));
}

#[test]
fn a_replay_buffer_that_was_saved_empty_has_its_settings() {
    let buffer = load("replay-empty.bwire");
    assert!(buffer.is_empty() && buffer.schema().is_none());
    buffer.extend(&ArrayView::vector(&[0u8; 31])).unwrap();
    assert_eq!(buffer.ids(), 1..31);
}

#[test]
fn a_replay_buffer_of_version_2_has_its_rows_streams_ends_and_priorities_in_each_form() {
    let byte = |id: u64, at: u64| {
        let (pixel, channel) = (at / 18, at % 18);
        let time = id / 3 + channel / 3;
        (if pixel == time * 13 % 400 {
            time
        } else {
            pixel / 20 * (id % 3 + 1) + 50 * (channel % 3)
        }) as u8
    };
    let noise = |at: u64| ((at + 1).pow(2).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 56) as u8;
    for form in ["streams", "updated", "compact"] {
        let (buffer, mut batch) = (load(&format!("../v2/replay-{form}.bwire")), Batch::new());
        assert_eq!((buffer.ids(), buffer.usage().unwrap()[0].planes), (10..30, 18));
        for id in 10..30 {
            let is_updated = id == 12 && form != "streams";
            buffer.get(&[id], &mut batch).unwrap();
            let obs = (0..7200).map(|at| if is_updated { noise(at) } else { byte(id, at) });
            assert!(obs.eq(batch.slice::<u8>("obs").unwrap().iter().copied()), "{form} {id}");
            assert_eq!(
                batch.slice::<f32>("state").unwrap()[0],
                if is_updated { -12.0 } else { id as f32 }
            );
        }
        // Three streams take turns, and the rows 13, 20 and 27 end episodes.
        let options = SequenceOptions::new().with_across_episodes(true);
        let found = buffer.get_sequences(&[10], 4, &options, &mut batch).unwrap();
        assert_eq!(
            (found.ids, found.starts),
            (vec![10, 13, 16, 19], vec![false, false, true, false])
        );
        let (ids, weights) = buffer.sample_prioritized(50, 1.0, &mut batch).unwrap();
        assert_eq!(weights, Vec::from_iter(ids.iter().map(|&id| (11.0 / (id + 1) as f64) as f32)));
    }
}

#[test]
fn a_replay_buffer_of_camera_frames_has_its_rows_as_images_in_each_form() {
    let shade = |t: usize, y: usize, x: usize, c: usize| {
        x * (y + t) / 4 + 9 * t + 40 * c + (x * 31 + y * 17 + t).pow(2) % 5
    };
    let rgb = (0..4320).map(|at| shade(at / 1080, at / 60 % 18, at / 3 % 20, at % 3) as u8);
    let depth = (0..1440).map(|at| 1000 + shade(at / 360, at / 20 % 18, at % 20, 0) as u16);
    for name in ["images", "images-compact"] {
        let (buffer, mut batch) = (load(&format!("../v2/replay-{name}.bwire")), Batch::new());
        buffer.get(&[0, 1, 2, 3], &mut batch).unwrap();
        assert_eq!(batch.slice::<u8>("rgb").unwrap(), Vec::from_iter(rgb.clone()));
        assert_eq!(batch.slice::<u16>("depth").unwrap(), Vec::from_iter(depth.clone()));
        assert!(buffer.usage().unwrap().iter().all(|field| field.image == 3));
    }
}
