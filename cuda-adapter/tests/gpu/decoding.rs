//! Packets that are decoded on the device, against the host's decoder.

use batchwire::stream::Reader;
use batchwire::{
    ArrayView, Axis, Batch, DType, Filter, Nested, Packer, pack, unpack, unpack_concat,
};
use batchwire_cuda::{Decoding, Gpu, Stream, Uploader};
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};

use crate::blocks::{Block, bytes_packet, packets_agree, uploader};
use crate::double::{DELTA_JOBS, LZ4_JOBS};
use crate::isolation::{on_a_device, on_the_double, with_sanitized_jobs};
use crate::samples::{frames, stacks};

/// Decodes the block between two other packets, so that it starts at byte `skew` of its field.
/// Says if it was sound.
fn agrees_with_the_host(device: &mut (Uploader, Stream), block: &Block, skew: usize) -> bool {
    packets_agree(device, &[bytes_packet(&vec![1; skew]), block.packet(), bytes_packet(&[2; 20])])
}

#[test]
fn every_packet_of_the_stored_files_gives_the_hosts_bytes() {
    macro_rules! stored {
        ($($name:literal),*) => {
            [$(&include_bytes!(concat!("../../../tests/data/stored/v1/", $name, ".bwire"))[..]),*]
        };
    }
    with_sanitized_jobs([LZ4_JOBS, DELTA_JOBS], |gpu| {
        let (mut uploader, stream) = uploader(gpu);
        let files = stored!(
            "blocks",
            "filter-delta",
            "filter-none",
            "filter-sensor",
            "nested",
            "program-flattened",
            "program-repeated",
            "recording",
            "replay",
            "replay-full",
            "wide"
        );
        for file in files {
            let (mut reader, mut packets) = (Reader::new(file), 0);
            while let Some(packet) = reader.next_packet().unwrap() {
                let (batch, host) = (uploader.unpack(&packet).unwrap(), unpack(&packet).unwrap());
                assert!(batch.download(&stream).unwrap().view() == host.view());
                assert_eq!(batch.rows(), host.rows());
                packets += 1;
            }
            assert!(packets > 0);
        }
    });
}

#[test]
fn the_small_level_is_decoded_by_the_host_whatever_filter_is_under_it() {
    with_sanitized_jobs([LZ4_JOBS], |gpu| {
        let ((mut uploader, stream), game) = (uploader(gpu), frames(1, 9, 84 * 84));
        let game = stacks(&game, 4);
        let value = ArrayView::new(&game, &[game.len() / (4 * 84 * 84), 4, 84, 84]).unwrap();
        let packets = [Filter::Auto, Filter::Delta, Filter::None].map(|filter| {
            let mut packer = Packer::new().with_filter(filter).with_level(batchwire::Level::Small);
            packer.pack(&value).unwrap().to_vec()
        });
        let batch = uploader.concat(&packets).unwrap().download(&stream).unwrap();
        assert!(batch.bytes() == game.repeat(3));
    });
}

#[test]
fn liblz4s_blocks_give_their_bytes_at_any_alignment() {
    with_sanitized_jobs([LZ4_JOBS], |gpu| {
        let (mut rng, mut device) = (SmallRng::seed_from_u64(1), uploader(gpu));
        let text = include_bytes!("../../kernels/decode.cu").to_vec();
        let noise: Vec<u8> = (0..40_000).map(|_| rng.random()).collect();
        let counts = (0..9_000u32).flat_map(|count| (count / 3).to_le_bytes()).collect();
        let game = stacks(&frames(1, 9, 84 * 84), 4);
        for bytes in [text.repeat(2), text[..9_000].to_vec(), noise, counts, game, vec![0; 300_000]]
        {
            for level in [0, 9] {
                let block = Block::of_liblz4(&bytes, level);
                assert!(unpack(&block.packet()).unwrap().bytes() == bytes);
                assert!(agrees_with_the_host(&mut device, &block, rng.random_range(0..16)));
            }
        }
    });
}

/// Every tenth is large enough for the kernel with many threads.
fn random_block(rng: &mut SmallRng, round: usize) -> Block {
    loop {
        let about = if round.is_multiple_of(10) { 33_000 } else { rng.random_range(600..4_000) };
        let distance =
            [1, 3, 4, 12, 127, 128, 132, 516, 1_023, 4_100, 1 << 40][rng.random_range(0..11)];
        let distance = rng.random_bool(0.5).then_some(distance);
        let block = Block::random(rng, about, distance);
        if block.fits_a_packet() {
            return block;
        }
    }
}

#[test]
fn seeded_sequences_give_the_hosts_bytes() {
    with_sanitized_jobs([LZ4_JOBS, DELTA_JOBS], |gpu| {
        let (mut rng, mut device) = (SmallRng::seed_from_u64(2), uploader(gpu));
        for round in 0..300 {
            let mut block = random_block(&mut rng, round);
            // Whole words take another path through the delta filter.
            let skew = if round % 4 < 2 { rng.random_range(0..16) } else { 0 };
            while skew == 0 && !block.len.is_multiple_of(4) {
                block = random_block(&mut rng, round);
            }
            assert!(agrees_with_the_host(&mut device, &block, skew), "round {round}");
        }
    });
}

#[test]
fn a_mutated_block_is_refused_exactly_when_the_host_refuses_it() {
    with_sanitized_jobs([LZ4_JOBS, DELTA_JOBS], |gpu| {
        let (mut rng, mut device) = (SmallRng::seed_from_u64(3), uploader(gpu));
        let mut outcomes = [0; 2];
        for round in 0..600 {
            let mut block = random_block(&mut rng, round);
            let at = rng.random_range(0..block.coded.len());
            match rng.random_range(0..7) {
                0 => block.coded.truncate(at.max(1)),
                1 => block.coded.push(rng.random()),
                2 => block.len += 1,
                3 => block.len -= 1,
                4 => block.coded[at..]
                    .iter_mut()
                    .take(rng.random_range(1..40))
                    .for_each(|it| *it = 255),
                5 => block.coded[at] = [0, 0x80, 0xf0, 0x0f][rng.random_range(0..4)],
                _ => block.coded[at] ^= 1 << rng.random_range(0..8),
            }
            if block.fits_a_packet() {
                let skew = rng.random_range(0..16);
                outcomes[usize::from(agrees_with_the_host(&mut device, &block, skew))] += 1;
            }
        }
        assert!(outcomes.iter().all(|&count| count > 80), "{outcomes:?}");
    });
}

#[test]
fn a_varint_that_is_padded_or_too_long_is_refused() {
    on_a_device(|gpu| {
        let mut device = uploader(gpu);
        let mut with = |varint: &[u8]| {
            let coded = [&[0x1f, 7, 1, 0], varint, &[0]].concat();
            agrees_with_the_host(&mut device, &Block { coded, len: 660, distance: Some(1) }, 0)
        };
        assert!(with(&[0x80, 5]));
        assert!(!with(&[0x80, 0x85, 0]) && !with(&[0x80, 0x85, 0x80, 0x80, 0x10]));
    });
}

#[test]
fn a_match_may_start_at_the_blocks_first_byte_but_not_before_it_or_at_itself() {
    with_sanitized_jobs([LZ4_JOBS], |gpu| {
        let (mut rng, mut device) = (SmallRng::seed_from_u64(6), uploader(gpu));
        for (offset, is_sound) in [(9, true), (10, false), (0, false)] {
            let mut block = Block { coded: Vec::new(), len: 0, distance: None };
            block.push(&mut rng, 9, Some((offset, 600)));
            block.push(&mut rng, 5, None);
            assert_eq!(agrees_with_the_host(&mut device, &block, 3), is_sound, "{offset}");
        }
    });
}

#[test]
fn the_longest_chains_of_matches_and_a_block_of_4_mib_decode() {
    with_sanitized_jobs([LZ4_JOBS], |gpu| {
        let (mut rng, mut device) = (SmallRng::seed_from_u64(4), uploader(gpu));
        for (offset, len, count) in
            [(4, 4, 9_000), (1, 4, 2_000), (7, 4_194_296, 1), (65_535, 300_000, 1)]
        {
            let mut block = Block { coded: Vec::new(), len: 0, distance: None };
            for turn in 0..count {
                block.push(&mut rng, if turn == 0 { offset } else { 0 }, Some((offset, len)));
            }
            block.push(&mut rng, 1, None);
            assert!(agrees_with_the_host(&mut device, &block, 3));
        }
    });
}

#[test]
fn seeded_batches_of_any_dtype_filter_and_axis_give_the_hosts_bytes() {
    with_sanitized_jobs([LZ4_JOBS, DELTA_JOBS], |gpu| {
        let (mut rng, stream) = (SmallRng::seed_from_u64(5), Stream::new(gpu).unwrap());
        for round in 0..60 {
            let axis = [Axis::Rows, Axis::TimeMajor][round % 2];
            let decoding = if round % 3 == 0 { Decoding::Auto } else { Decoding::Device };
            let slots = [gpu.pinned_batch().with_axis(axis)];
            let mut uploader = Uploader::with_slots(gpu, slots).unwrap().with_decoding(decoding);
            let dtypes = [DType::U8, DType::I16, DType::F32, DType::U64];
            let fields = [(); 3].map(|()| {
                (
                    dtypes[rng.random_range(0..4)],
                    [0, 1, 3, 16, 100, 333, 2_100][rng.random_range(0..7)],
                )
            });
            let (time, mut packets) = (rng.random_range(1..6), Vec::new());
            for _ in 0..rng.random_range(1..4) {
                let rows = if axis == Axis::Rows { rng.random_range(0..6) } else { time };
                let envs = if axis == Axis::Rows { 2 } else { rng.random_range(1..3) };
                let bytes = fields.map(|(dtype, width)| {
                    frames(rng.random(), rows, envs * width * dtype.size()).concat()
                });
                let arrays = (0..3).map(|at| {
                    let (dtype, width) = fields[at];
                    (
                        ["a", "b", "c"][at],
                        ArrayView::from_bytes(dtype, &[rows, envs, width], &bytes[at])
                            .unwrap()
                            .into(),
                    )
                });
                let value =
                    Nested::dict(arrays.chain([("step", Nested::from(ArrayView::number(&7i64)))]));
                let filter = [Filter::None, Filter::Delta, Filter::Sensor][rng.random_range(0..3)];
                packets.push(Packer::new().with_filter(filter).pack(&value).unwrap().to_vec());
            }
            let mut host = Batch::new().with_axis(axis);
            host.concat(&packets).unwrap();
            let batch = uploader.concat(&packets).unwrap();
            assert!(batch.download(&stream).unwrap().view() == host.view(), "round {round}");
            let unpacked: Vec<_> = packets.iter().map(|packet| unpack(packet).unwrap()).collect();
            let batch = uploader.concat(&unpacked).unwrap();
            assert!(batch.download(&stream).unwrap().view() == host.view(), "round {round}");
        }
        let nothing = uploader(gpu).0.concat(&[] as &[Vec<u8>]).unwrap();
        assert_eq!(nothing.download(&stream).unwrap().view(), Batch::new().view());
    });
}

fn game_packet(seed: u64) -> Vec<u8> {
    let obs = stacks(&frames(seed, 7, 84 * 84), 4);
    let obs = ArrayView::new(&obs, &[4, 4, 84, 84]).unwrap();
    pack(&[("reward", ArrayView::vector(&[seed as f32; 4])), ("obs", obs)]).unwrap()
}

#[test]
fn a_batch_is_one_copy_of_its_compressed_bytes_and_two_launches_and_the_host_does_not_wait() {
    on_the_double(|double| {
        let gpu = Gpu::open(0).unwrap();
        let (mut uploader, stream) = uploader(&gpu);
        let packets: Vec<_> = (0..12).map(game_packet).collect();
        double.hold();
        let batches = [(); 2].map(|()| uploader.concat(&packets).unwrap());
        let counts =
            ["cuMemcpyHtoDAsync_v2", "cuLaunchKernel", "host_waits"].map(|it| double.get(it));
        assert_eq!(counts, [2, 4, 0]);
        let (sent, packed) = (double.get("uploaded_bytes") / 2, packets.concat().len() as i64);
        let host = unpack_concat(&packets).unwrap();
        assert!(sent < packed && packed * 20 < host.bytes().len() as i64, "{sent} {packed}");
        drop(uploader);
        batches
            .iter()
            .for_each(|batch| assert!(batch.download(&stream).unwrap().view() == host.view()));
        let fields: usize = host.view().arrays().map(|(_, array)| array.bytes().len()).sum();
        assert_eq!(double.get("downloaded_bytes"), 2 * fields as i64);
    });
}

#[test]
fn the_host_decodes_by_default_and_the_fastest_way_is_the_device_for_many_blocks_only() {
    on_the_double(|double| {
        let (gpu, packets) = (Gpu::open(0).unwrap(), Vec::from_iter((0..8).map(game_packet)));
        let stream = Stream::new(&gpu).unwrap();
        let jobs = |uploader: &mut Uploader, packets: &[Vec<u8>]| {
            let before = double.get(LZ4_JOBS) + double.get(DELTA_JOBS);
            let batch = uploader.concat(packets).unwrap().download(&stream).unwrap();
            assert!(batch.view() == unpack_concat(packets).unwrap().view());
            double.get(LZ4_JOBS) + double.get(DELTA_JOBS) - before
        };
        let mut uploader = Uploader::new(&gpu).unwrap();
        assert_eq!((jobs(&mut uploader, &packets), double.get("cuModuleLoadDataEx")), (0, 0));
        let mut uploader = uploader.with_decoding(Decoding::Auto);
        assert_eq!([jobs(&mut uploader, &packets[..2]), jobs(&mut uploader, &packets)], [0, 8]);
        assert_eq!(jobs(&mut uploader.with_decoding(Decoding::Device), &packets[..1]), 1);
    });
}
