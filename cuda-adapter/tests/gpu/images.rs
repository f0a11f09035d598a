//! The image filter's kernel, against the host's decoder.

use batchwire::{ArrayView, DType, Filter, Packer, pack};
use batchwire_cuda::{Sampler, Stream, Uploader};
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};

use crate::blocks::{packet_like, packets_agree, push_varint, uploader};
use crate::double::{IMAGE_JOBS, LINK_JOBS};
use crate::isolation::with_sanitized_jobs;
use crate::sampling::{buffer, host_rows};

const FILTER_CODE: u8 = 3;

/// A block that decodes to `elements` of `dtype`.
struct Block {
    coded: Vec<u8>,
    dtype: DType,
    elements: usize,
}

impl Block {
    /// Random modes, codes and bits, of about this many elements, as `docs/format.md` allows them.
    fn random(rng: &mut SmallRng, about: usize) -> Self {
        let (layout, dtype) =
            (rng.random_range(0..4), [DType::U8, DType::U16][rng.random_range(0..2)]);
        let (planes, unit) = ([1, 3, 4, 3][layout], 32 / dtype.size());
        let width =
            if rng.random() { rng.random_range(1..100) } else { 4 * rng.random_range(1..30) };
        let height = if layout == 3 { rng.random_range(1..9) } else { 1 };
        let (frame, stride) =
            (planes * width * height, if layout == 3 { width } else { planes * width });
        let lines = (about / frame + 2) * height;
        let distances = [(); 2].map(|()| {
            rng.random_range(0..5) * frame + rng.random_range(0..3) / 2 * rng.random_range(0..frame)
        });
        let mut coded = vec![layout as u8];
        let numbers = [&[width][..], &[height][..usize::from(layout == 3)], &distances].concat();
        numbers.into_iter().for_each(|number| push_varint(&mut coded, number));

        let (mut groups, mut codes) = (0, Vec::new());
        for line in 0..lines {
            let up = rng.random() && if layout == 3 { line % height > 0 } else { line > 0 };
            let room = line / height * frame + (line % height) * stride - usize::from(up) * stride;
            let is_usable = |which: &usize| (frame..=room).contains(&distances[which - 1]);
            let which = Some(rng.random_range(1..3)).filter(is_usable).filter(|_| rng.random());
            let paired = dtype == DType::U8 && planes > 1 && rng.random();
            let empty = rng.random::<u8>() & rng.random::<u8>() & ((1 << planes) - 1);
            coded.push(
                u8::from(up) | (which.unwrap_or(0) as u8) << 1 | u8::from(paired) << 3 | empty << 4,
            );
            for pixels in (0..width).step_by(unit).map(|x| unit.min(width - x)) {
                for plane in (0..planes).filter(|plane| empty >> plane & 1 == 0) {
                    let both: u8 = rng.random();
                    let counts = if unit == 16 {
                        [pixels; 2]
                    } else {
                        [pixels.min(16), pixels.saturating_sub(16)]
                    };
                    for (code, count) in [both % 16, both / 16].into_iter().zip(counts) {
                        let values = if code >= 8 && paired && plane > 0 {
                            count.div_ceil(2)
                        } else {
                            count
                        };
                        groups +=
                            (values * [0, 1, 2, 3, 4, 5, 6, 8][usize::from(code % 8)]).div_ceil(8);
                    }
                    codes.push(both);
                }
            }
        }
        coded.extend((0..groups).map(|_| rng.random::<u8>()).chain(codes));
        Self { coded, dtype, elements: lines * planes * width }
    }

    /// Decodes it from element `skew` of its field. Says if it was sound, if a packet can hold it.
    fn agrees_with_the_host(&self, device: &mut (Uploader, Stream), skew: usize) -> Option<bool> {
        let plain = |len: usize| {
            let bytes = vec![1; len * self.dtype.size()];
            pack(&[("x", ArrayView::from_bytes(self.dtype, &[len], &bytes).unwrap())]).unwrap()
        };
        let packet = packet_like(&plain(1), self.elements, &[FILTER_CODE], &self.coded);
        (self.coded.len() < self.elements * self.dtype.size())
            .then(|| packets_agree(device, &[plain(skew), packet, plain(9)]))
    }
}

#[test]
fn seeded_image_blocks_give_the_hosts_bytes() {
    with_sanitized_jobs([IMAGE_JOBS], |gpu| {
        let (mut rng, mut device, mut tried) = (SmallRng::seed_from_u64(1), uploader(gpu), 0);
        for round in 0..160 {
            // Every twentieth is large enough for the kernel with many threads.
            let block = Block::random(&mut rng, if round % 20 == 0 { 33_000 } else { 2_000 });
            let skew = if rng.random() { 0 } else { rng.random_range(0..4) };
            let is_sound = block.agrees_with_the_host(&mut device, skew);
            assert_ne!(is_sound, Some(false), "round {round}");
            tried += usize::from(is_sound.is_some());
        }
        assert!(tried > 120, "{tried}");
    });
}

#[test]
fn a_mutated_image_block_is_refused_exactly_when_the_host_refuses_it() {
    with_sanitized_jobs([IMAGE_JOBS], |gpu| {
        let (mut rng, mut device, mut outcomes) =
            (SmallRng::seed_from_u64(2), uploader(gpu), [0; 2]);
        for _ in 0..500 {
            let mut block = Block::random(&mut rng, 600);
            // The header and the modes come first, and have most of the rules.
            let reach = [6, 20, usize::MAX][rng.random_range(0..3)].min(block.coded.len());
            let at = rng.random_range(0..reach);
            match rng.random_range(0..8) {
                0 => block.coded.truncate(at.max(1)),
                1 => block.coded.insert(at, [0, 0x80, 0xff][rng.random_range(0..3)]),
                2 => block.elements += 1,
                3 => block.dtype = [DType::I8, DType::I16, DType::U32][rng.random_range(0..3)],
                _ => block.coded[at] ^= 1 << rng.random_range(0..8),
            }
            if let Some(is_sound) = block.agrees_with_the_host(&mut device, rng.random_range(0..4))
            {
                outcomes[usize::from(is_sound)] += 1;
            }
        }
        assert!(outcomes.iter().all(|&count| count > 80), "{outcomes:?}");
    });
}

/// A camera that pans over a smooth scene, with a little noise.
fn film(dtype: DType, shape: &[usize]) -> Vec<u8> {
    let mut rng = SmallRng::seed_from_u64(3);
    let line = if shape[shape.len() - 1] <= 4 {
        shape[2..].iter().product()
    } else {
        shape[shape.len() - 1]
    };
    let elements = (0..shape.iter().product::<usize>()).map(|at| {
        let shade = (at % line / 5 + at / line / 3 + rng.random_range(0..4)) as u16;
        shade.to_le_bytes().into_iter().take(dtype.size())
    });
    elements.flatten().collect()
}

const CAMERAS: [(DType, &[usize]); 4] = [
    (DType::U8, &[5, 30, 44, 3]),
    (DType::U8, &[5, 3, 25, 37]),
    (DType::U8, &[5, 20, 33, 4]),
    (DType::U16, &[5, 31, 50]),
];

#[test]
fn packets_of_cameras_are_decoded_on_the_device() {
    with_sanitized_jobs([IMAGE_JOBS], |gpu| {
        let (mut device, mut packer) = (uploader(gpu), Packer::new().with_filter(Filter::Image));
        for (dtype, shape) in CAMERAS {
            let bytes = film(dtype, shape);
            let packet = packer
                .pack(&[("x", ArrayView::from_bytes(dtype, shape, &bytes).unwrap())])
                .unwrap();
            assert!(packet.len() < bytes.len() * 3 / 4, "{shape:?}");
            assert!(packets_agree(&mut device, &[(); 3].map(|()| packet.to_vec())));
        }
    });
}

#[test]
fn a_replay_buffers_images_are_decoded_on_the_device_with_a_mirror_or_without() {
    with_sanitized_jobs([LINK_JOBS, IMAGE_JOBS], |gpu| {
        let stream = Stream::new(gpu).unwrap();
        for (dtype, shape) in CAMERAS {
            let (buffer, bytes) = (buffer(8 << 20), film(dtype, shape));
            let ids = buffer.extend(&ArrayView::from_bytes(dtype, shape, &bytes).unwrap()).unwrap();
            assert!(buffer.usage().unwrap()[0].image >= 4, "{:?}", buffer.usage());
            let ids: Vec<u64> = ids.rev().collect();
            for max_mirror_bytes in [0, 1 << 30] {
                let mut sampler =
                    Sampler::new(gpu).unwrap().with_max_mirror_bytes(max_mirror_bytes);
                let (batch, ()) = sampler.fill(|out| buffer.get(&ids, out)).unwrap();
                assert!(batch.download(&stream).unwrap().view() == host_rows(&buffer, &ids).view());
            }
        }
    });
}
