//! Packets to the device, in a steady loop, with the host decoding.

#![allow(unsafe_code, reason = "the peer is a bare asynchronous copy")]

use std::hint::black_box;

use batchwire::{ArrayView, Batch, pack, unpack, unpack_concat};
use batchwire_cuda::{Gpu, Stream, Uploader};
use cust::memory::{AsyncCopyDestination, CopyDestination, DeviceBuffer, LockedBuffer};
use cust::stream::StreamFlags;
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};

use crate::table::{Table, Target, figure};
use crate::timing::interleaved;

const ROWS: usize = 32;
const SIDE: usize = 84;
const STACK: usize = 4;
/// The batches of one timed call. The last copy has no decoding to hide behind, so many are needed.
const BATCHES: usize = 32;
/// The plain way overlaps nothing, so a few do. It is slow enough that 32 would take minutes.
const PLAIN_BATCHES: usize = 2;

/// Made-up stacked frames, so that the GPU's machine needs no recordings: sprites on a still scene.
fn packet(rng: &mut SmallRng) -> Vec<u8> {
    let scene: Vec<u8> =
        (0..SIDE * SIDE).map(|at| (at / SIDE / 12 * 30 + at % SIDE / 28) as u8).collect();
    let mut draw = || {
        let mut frame = scene.clone();
        for _ in 0..6 {
            let corner = rng.random_range(0..SIDE - 4) * SIDE + rng.random_range(0..SIDE - 4);
            (0..4).for_each(|line| frame[corner + line * SIDE..][..4].fill(rng.random()));
        }
        frame
    };
    let frames: Vec<_> = (1..ROWS + STACK).map(|_| draw()).collect();
    let stacks: Vec<u8> = frames.windows(STACK).flat_map(<[_]>::concat).collect();
    let rewards: Vec<f32> = (0..ROWS).map(|_| rng.random()).collect();
    let obs = ArrayView::new(&stacks, &[ROWS, STACK, SIDE, SIDE]).unwrap();
    pack(&[("obs", obs), ("reward", ArrayView::vector(&rewards))]).unwrap()
}

pub fn run(gpu: &Gpu, packets_per_batch: &[usize], targets: &mut Table) {
    let mut table = Table::new([
        "batch, MB",
        "uploader, GB/s",
        "decode alone",
        "bare pinned copy",
        "decode, concatenate, pageable copy",
    ]);
    let mut rng = SmallRng::seed_from_u64(1);
    for &count in packets_per_batch {
        let packets: Vec<_> = (0..count).map(|_| packet(&mut rng)).collect();
        let (bytes, seconds) = time(gpu, &packets);
        let speeds = seconds.map(|seconds| (bytes * BATCHES) as f64 / seconds / 1e9);
        let size = figure(bytes as f64 / 1e6);
        table.row([size.clone()].into_iter().chain(speeds.map(figure)));

        let [ours, decode, copy, plain] = speeds;
        let measure = |peer| format!("packets to device, {size} MB, against {peer}");
        let slower = measure("the slower of decode and pinned copy");
        targets.target(&slower, Target::AtLeast(0.9), ours / decode.min(copy));
        targets.target(
            &measure("decode, concatenate, pageable copy"),
            Target::AtLeast(3.0),
            ours / plain,
        );
    }
    println!("{table}");
}

/// A batch's bytes, and the seconds that each contender takes for all the batches.
fn time(gpu: &Gpu, packets: &[Vec<u8>]) -> (usize, [f64; 4]) {
    let host = unpack_concat(packets).unwrap();
    let (mut uploader, consumer) = (Uploader::new(gpu).unwrap(), Stream::new(gpu).unwrap());
    assert!(uploader.concat(packets).unwrap().download(&consumer).unwrap().view() == host.view());
    let mut ours = || {
        (0..BATCHES).for_each(|_| consumer.wait_for(&uploader.concat(packets).unwrap()).unwrap());
        consumer.synchronize().unwrap();
    };

    let mut pinned = gpu.pinned_batch();
    let mut decode = || (0..BATCHES).for_each(|_| black_box(&mut pinned).concat(packets).unwrap());

    let source = LockedBuffer::from_slice(host.bytes()).unwrap();
    let [mut first, second] = [(); 2].map(|()| DeviceBuffer::from_slice(host.bytes()).unwrap());
    let stream = cust::stream::Stream::new(StreamFlags::DEFAULT, None).unwrap();
    let mut copy = || {
        // SAFETY: both buffers are left alone until the wait below.
        (0..BATCHES).for_each(|_| unsafe { first.async_copy_from(&source, &stream) }.unwrap());
        stream.synchronize().unwrap();
    };

    // What glue code does, but with this library's decoder and with device memory that it keeps.
    let mut plain = || {
        for _ in 0..PLAIN_BATCHES {
            let parts: Vec<Batch> = packets.iter().map(|packet| unpack(packet).unwrap()).collect();
            let mut start = 0;
            for field in 0..host.schema().field_count() {
                let pieces: Vec<_> =
                    parts.iter().map(|part| part.array(field).unwrap().bytes()).collect();
                let joined = pieces.concat();
                second.index(start..start + joined.len()).copy_from(&joined).unwrap();
                start += joined.len();
            }
        }
        stream.synchronize().unwrap();
    };

    let mut seconds = interleaved(&mut [&mut ours, &mut decode, &mut copy, &mut plain]);
    seconds[3] *= (BATCHES / PLAIN_BATCHES) as f64;
    (host.bytes().len(), seconds.try_into().unwrap())
}
