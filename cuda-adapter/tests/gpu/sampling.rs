//! A replay buffer's samples on the device, against the rows that the host gets for the same ids.

use batchwire::replay::{ReplayBuffer, ReplayError, ReplayOptions};
use batchwire::{ArrayView, Batch, DType};
use batchwire_cuda::{DeviceBatch, Error, Gpu, Sampler, Stream};
use rand::rngs::SmallRng;
use rand::{Rng, RngCore, SeedableRng};

use crate::double::{LINK_JOBS, LZ4_JOBS, PATCH_JOBS};
use crate::isolation::{on_a_device, on_the_double, with_sanitized_jobs};
use crate::samples::{frames, stacks};

pub fn buffer(max_bytes: usize) -> ReplayBuffer {
    ReplayBuffer::new(max_bytes, ReplayOptions::new().with_seed(1)).unwrap()
}

/// Adds transitions whose frames are kept in every way: raw, as LZ4, as patches, and shared.
/// `shape` is a stack's, with its four frames first or last.
pub fn play(buffer: &ReplayBuffer, seed: u64, rows: usize, (dtype, shape): (DType, &[usize])) {
    let (mut rng, size) = (SmallRng::seed_from_u64(seed), dtype.size());
    let len = shape.iter().product::<usize>() / 4 * size;
    let mut frames = frames(seed, rows + 4, len);
    rng.fill_bytes(&mut frames[rows / 2]);
    frames[rows / 3] = (0..len).map(|at| (at % 7 + at / 200) as u8 ^ seed as u8).collect();
    let mut stacks = stacks(&frames, 4);
    if shape[0] != 4 {
        let channels = stacks.clone();
        for (at, byte) in stacks.iter_mut().enumerate() {
            let (row, pixel, channel) =
                (at / (4 * len), at % (4 * len) / (4 * size), at / size % 4);
            *byte = channels[(row * 4 + channel) * len + pixel * size + at % size];
        }
    }
    let stack = |bytes| ArrayView::from_bytes(dtype, &[&[rows], shape].concat(), bytes).unwrap();
    let actions: Vec<i64> = (0..rows).map(|_| rng.random()).collect();
    let dones: Vec<bool> = (0..rows).map(|_| rng.random()).collect();
    buffer
        .extend(&[
            ("obs", stack(&stacks[..rows * 4 * len])),
            ("action", ArrayView::vector(&actions)),
            ("next_obs", stack(&stacks[4 * len..])),
            ("done", ArrayView::vector(&dones)),
        ])
        .unwrap();
}

pub const SMALL: (DType, &[usize]) = (DType::U8, &[4, 31, 33]);

pub fn host_rows(buffer: &ReplayBuffer, ids: &[u64]) -> Batch {
    let mut host = Batch::new();
    buffer.get(ids, &mut host).unwrap();
    host
}

/// A batch that may still be in flight, and what it should be.
fn draw(sampler: &mut Sampler, buffer: &ReplayBuffer, rows: usize) -> (DeviceBatch, Batch) {
    let (batch, ids) = sampler.fill(|out| buffer.sample(rows, out)).unwrap();
    (batch, host_rows(buffer, &ids))
}

#[track_caller]
fn verify((batch, host): &(DeviceBatch, Batch), stream: &Stream) {
    assert!(batch.download(stream).unwrap().view() == host.view(), "the rows differ");
}

fn add_noise(buffer: &ReplayBuffer, rng: &mut SmallRng, rows: usize, len: usize) {
    let mut bytes = vec![0; rows * len];
    rng.fill_bytes(&mut bytes);
    buffer.extend(&[("obs", ArrayView::new(&bytes, &[rows, len]).unwrap())]).unwrap();
}

#[test]
fn every_way_of_sampling_gives_the_hosts_rows_in_every_layout_with_a_mirror_or_without() {
    with_sanitized_jobs([LINK_JOBS, PATCH_JOBS, LZ4_JOBS], |gpu| {
        let stream = Stream::new(gpu).unwrap();
        let layouts: [(DType, &[usize]); 5] = [
            SMALL,
            (DType::U8, &[4, 84, 84]),
            (DType::U8, &[84, 84, 4]),
            (DType::U8, &[31, 33, 4]),
            (DType::U16, &[31, 33, 4]),
        ];
        for (layout, max_mirror_bytes) in
            layouts.into_iter().flat_map(|it| [(it, 0), (it, 1 << 30)])
        {
            let buffer = buffer(16 << 20);
            let mut sampler = Sampler::new(gpu).unwrap().with_max_mirror_bytes(max_mirror_bytes);
            play(&buffer, 1, 20, layout);
            let all: Vec<u64> = buffer.ids().rev().collect();
            let samples = [
                sampler.fill(|out| buffer.get(&all, out).map(|()| all.clone())),
                sampler.fill(|out| buffer.sample(5, out)),
                sampler.fill(|out| buffer.sample(0, out)),
                sampler.fill(|out| buffer.sample_runs(2, 3, out)),
                sampler.fill(|out| Ok(buffer.sample_prioritized(3, 0.4, out)?.0)),
            ];
            for (batch, ids) in samples.map(Result::unwrap) {
                assert_eq!(batch.rows(), ids.len());
                verify(&(batch, host_rows(&buffer, &ids)), &stream);
            }
            assert_eq!(sampler.mirror_nbytes() > 0, max_mirror_bytes > 0);
        }
    });
}

#[test]
fn a_patch_longer_than_a_kernel_stages_at_once_is_applied_whole() {
    with_sanitized_jobs([PATCH_JOBS], |gpu| {
        let (mut rng, buffer) = (SmallRng::seed_from_u64(1), buffer(32 << 20));
        let mut frame = vec![0u8; 300 * 300];
        rng.fill_bytes(&mut frame);
        for changes in [0, 2_000, 1] {
            (0..changes).for_each(|_| frame[rng.random_range(0..300 * 300)] ^= 1);
            buffer.add(&[("obs", ArrayView::new(&frame, &[300, 300]).unwrap())]).unwrap();
        }
        for max_mirror_bytes in [0, 1 << 30] {
            let mut sampler = Sampler::new(gpu).unwrap().with_max_mirror_bytes(max_mirror_bytes);
            let (batch, ()) = sampler.fill(|out| buffer.get(&[0, 1, 2], out)).unwrap();
            verify(&(batch, host_rows(&buffer, &[0, 1, 2])), &Stream::new(gpu).unwrap());
        }
    });
}

#[test]
fn batches_in_flight_are_right_though_the_mirror_grows_wraps_and_loses_their_rows() {
    on_a_device(|gpu| {
        let (stream, buffer) = (Stream::new(gpu).unwrap(), buffer(2 << 20));
        let (mut sampler, mut batches, mut sizes) =
            (Sampler::new(gpu).unwrap(), Vec::new(), Vec::new());
        let mut rng = SmallRng::seed_from_u64(1);
        for turn in 0..70 {
            // Noise fills the buffer quickly. A frame that comes twice makes its row keep links.
            let mut frames = vec![vec![0; 9_001]; if turn == 50 { 300 } else { 12 }];
            frames.iter_mut().for_each(|frame| rng.fill_bytes(frame));
            frames[5] = frames[4].clone();
            frames[5][turn] ^= 1;
            let (rows, pairs) = (frames.len() - 1, stacks(&frames, 2));
            buffer.extend(&[("obs", ArrayView::new(&pairs, &[rows, 2, 9_001]).unwrap())]).unwrap();
            let ids = Vec::from_iter(buffer.ids().rev().take(12).chain(buffer.ids().step_by(40)));
            let (batch, ()) = sampler.fill(|out| buffer.get(&ids, out)).unwrap();
            batches.push((batch, host_rows(&buffer, &ids)));
            sizes.push(sampler.mirror_nbytes());
        }
        batches.iter().for_each(|pair| verify(pair, &stream));
        sizes.dedup();
        assert!(
            sizes.len() > 1 && sizes.iter().all(|size| (1..5 << 19).contains(size)),
            "{sizes:?}"
        );
        assert!(buffer.ids().start > 3 * buffer.len() as u64);
    });
}

#[test]
fn a_sample_is_one_copy_of_only_what_is_new_and_the_host_never_waits() {
    on_the_double(|double| {
        let (gpu, buffer) = (Gpu::open(0).unwrap(), buffer(16 << 20));
        let (mut sampler, stream) = (Sampler::new(&gpu).unwrap(), Stream::new(&gpu).unwrap());
        let mut batches = Vec::new();
        let mut cost = || {
            let names = ["uploaded_bytes", "cuMemcpyHtoDAsync_v2", "cuLaunchKernel"];
            let before = names.map(|name| double.get(name));
            batches.push(draw(&mut sampler, &buffer, 2));
            [0, 1, 2].map(|at| double.get(names[at]) - before[at])
        };
        let mut rng = SmallRng::seed_from_u64(1);
        double.hold();
        add_noise(&buffer, &mut rng, 100, 5_000);
        assert!(matches!(cost(), [500_000..505_000, 1, 2]));
        for _ in 0..40 {
            assert!(matches!(cost(), [..200, 1, 1]));
            add_noise(&buffer, &mut rng, 1, 5_000);
            assert!(matches!(cost(), [5_000..5_400, 1, 2]));
        }
        assert_eq!(double.get("host_waits"), 0);
        drop((sampler, buffer));
        double.wait_for_polls();
        batches.iter().for_each(|pair| verify(pair, &stream));
    });
}

#[test]
fn a_mirror_that_is_far_behind_catches_up_over_several_samples() {
    on_the_double(|double| {
        let (gpu, buffer) = (Gpu::open(0).unwrap(), buffer(256 << 20));
        let (mut sampler, stream) = (Sampler::new(&gpu).unwrap(), Stream::new(&gpu).unwrap());
        let mut frame = vec![0; 1 << 20];
        SmallRng::seed_from_u64(1).fill_bytes(&mut frame);
        for _ in 0..40 {
            frame.rotate_left(4_099);
            buffer.add(&[("obs", ArrayView::new(&frame, &[1024, 1024]).unwrap())]).unwrap();
        }
        let sent = [(); 3].map(|()| {
            let before = double.get("uploaded_bytes");
            verify(&draw(&mut sampler, &buffer, 1), &stream);
            (double.get("uploaded_bytes") - before) >> 20
        });
        assert_eq!(sent, [33, 8, 0]);
    });
}

#[test]
fn over_the_budget_or_the_devices_memory_only_the_sampled_rows_are_sent() {
    on_the_double(|double| {
        double.set("device_capacity", 3 << 20);
        let (gpu, mut rng) = (Gpu::open(0).unwrap(), SmallRng::seed_from_u64(1));
        let stream = Stream::new(&gpu).unwrap();
        for max_mirror_bytes in [2 << 20, 1 << 30] {
            let buffer = buffer(16 << 20);
            let mut sampler = Sampler::new(&gpu).unwrap().with_max_mirror_bytes(max_mirror_bytes);
            add_noise(&buffer, &mut rng, 100, 5_000);
            let early = draw(&mut sampler, &buffer, 4);
            assert!((500_000..=2 << 20).contains(&sampler.mirror_nbytes()));
            add_noise(&buffer, &mut rng, 700, 5_000);
            verify(&draw(&mut sampler, &buffer, 4), &stream);
            let before = ["uploaded_bytes", "cuMemAlloc_v2"].map(|name| double.get(name));
            let late = draw(&mut sampler, &buffer, 4);
            assert!(double.get("uploaded_bytes") - before[0] < 21_000);
            assert!(double.get("cuMemAlloc_v2") - before[1] <= 1 && sampler.mirror_nbytes() == 0);
            [early, late].iter().for_each(|pair| verify(pair, &stream));
            gpu.release_unused(crate::double::PATIENCE).unwrap();
        }
    });
}

#[test]
fn a_full_buffer_that_swings_across_the_budget_is_not_uploaded_again_and_again() {
    on_the_double(|double| {
        let (gpu, mut rng) = (Gpu::open(0).unwrap(), SmallRng::seed_from_u64(1));
        let (stream, buffer) = (Stream::new(&gpu).unwrap(), buffer(2 << 20));
        let (mut counts, len) = (Vec::new(), 5_000);
        add_noise(&buffer, &mut rng, 500, len);
        for _ in 0..30 {
            add_noise(&buffer, &mut rng, 1, len);
            counts.push(buffer.len());
        }
        let most = *counts.iter().max().unwrap();
        // The log keeps whole pages, so one of these lies between its shortest and its longest.
        for budget in (most * len - 8_000..most * len + 24_000).step_by(4_000) {
            let mut sampler = Sampler::new(&gpu).unwrap().with_max_mirror_bytes(budget);
            let before = double.get("uploaded_bytes");
            for _ in 0..30 {
                add_noise(&buffer, &mut rng, 1, len);
                verify(&draw(&mut sampler, &buffer, 1), &stream);
            }
            let sent = (double.get("uploaded_bytes") - before) as usize;
            assert!(sent < budget + 30 * 3 * len, "{sent} bytes with a budget of {budget}");
        }
    });
}

#[test]
fn buffers_that_take_turns_with_a_sampler_each_give_their_own_rows() {
    on_a_device(|gpu| {
        let (mut sampler, stream) = (Sampler::new(gpu).unwrap(), Stream::new(gpu).unwrap());
        let buffers = [1, 2].map(|_| buffer(16 << 20));
        for turn in 0..4 {
            play(&buffers[turn % 2], turn as u64, 10, SMALL);
            verify(&draw(&mut sampler, &buffers[turn % 2], 8), &stream);
        }
        let plain = buffer(1 << 20);
        plain.extend(&[("reward", ArrayView::vector(&[1.0f32, 2.0, 3.0]))]).unwrap();
        verify(&draw(&mut sampler, &plain, 10_000), &stream);
        assert_eq!(sampler.mirror_nbytes(), 0);
    });
}

#[test]
fn a_refusal_is_the_buffers_or_the_devices_own_and_costs_no_random_numbers() {
    on_the_double(|double| {
        double.set("device_capacity", 8 << 20);
        let (gpu, buffers) = (Gpu::open(0).unwrap(), [1, 2].map(|_| buffer(16 << 20)));
        let mut sampler = Sampler::new(&gpu).unwrap();
        let empty = sampler.fill(|out| buffers[0].sample(1, out)).unwrap_err();
        assert!(matches!(empty, Error::Replay(ReplayError::TooFewRows { .. })), "{empty}");
        buffers.iter().for_each(|buffer| play(buffer, 1, 10, SMALL));
        let huge = sampler.fill(|out| buffers[0].sample(10_000, out)).unwrap_err();
        assert!(matches!(huge, Error::OutOfMemory { .. }), "{huge}");
        assert!(sampler.fill(|_| Ok(())).unwrap_err().to_string().contains("no rows were sampled"));
        let ids = sampler.fill(|out| buffers[0].sample(9, out)).unwrap().1;
        assert_eq!(ids, buffers[1].sample(9, &mut Batch::new()).unwrap());
    });
}
