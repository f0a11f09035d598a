//! The numeric filter's kernel, against the host's decoder.

use batchwire::packet::Packet;
use batchwire::{ArrayView, DType, Filter, Limits, Packer, pack};
use batchwire_cuda::{Stream, Uploader};
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};

use crate::blocks::{packet_like, packets_agree, uploader};
use crate::double::NUMERIC_JOBS;
use crate::isolation::with_sanitized_jobs;

const FILTER_CODE: u8 = 4;

/// One channel of any kind that the filter has a model for, with exceptions.
fn channel(rng: &mut SmallRng, dtype: DType, rows: usize) -> Vec<u64> {
    let float =
        |x: f64| if dtype == DType::F32 { (x as f32).to_bits().into() } else { x.to_bits() };
    let (kind, scale) =
        (rng.random_range(0..if dtype.is_float() { 10 } else { 4 }), rng.random::<f64>());
    let (odd, rate) =
        ([float(f64::NAN) + 1, float(-0.0), 1, 0], [0.0, 0.01, 0.2][rng.random_range(0..3)]);
    let (gap, mut count) = (rng.random_range(0..2 * rows), 0);
    let value = |row: usize| {
        count += rng.random_range(-9..=9);
        let n = f64::from(count);
        match kind {
            _ if (gap..gap + 70).contains(&row) => odd[0],
            _ if rng.random_bool(rate) => odd[rng.random_range(0..odd.len())],
            0 => 3 * row as u64,
            1 => 1000 * (2500 * row as u64 + rng.random_range(0..9)),
            2 => (row as u64).pow(2 + gap as u32 % 2) + rng.random_range(0..2),
            3 => 100 + rng.random_range(0..8),
            4 => float(n * scale),
            5 => float(n / 100.0),
            6 => float(n * scale + 0.317),
            7 => float(((n as f32 + 29_000.0) * 0.01 - 273.15).into()),
            8 => float((n as f32 * 0.061).into()),
            _ => float((rng.random::<f64>() - 0.5).powi(3)),
        }
    };
    (0..rows).map(value).collect()
}

/// A block of the encoder's, and what it is of.
struct Block {
    coded: Vec<u8>,
    dtype: DType,
    rows: usize,
    channels: usize,
}

impl Block {
    /// `None` if the filter did not shrink the rows.
    fn new(rng: &mut SmallRng, rows: usize, channels: usize) -> Option<Self> {
        let dtypes =
            [DType::U8, DType::I16, DType::I64, DType::F32, DType::F32, DType::F64, DType::F64];
        let dtype = dtypes[rng.random_range(0..dtypes.len())];
        let columns = Vec::from_iter((0..channels).map(|_| channel(rng, dtype, rows)));
        let element = |at: usize| {
            columns[at % channels][at / channels].to_le_bytes().into_iter().take(dtype.size())
        };
        let bytes = Vec::from_iter((0..rows * channels).flat_map(element));
        let array = ArrayView::from_bytes(dtype, &[rows, channels], &bytes).unwrap();
        let packet = Packer::new().with_filter(Filter::Numeric).pack(&array).unwrap().to_vec();
        let len = Packet::parse(&packet, &Limits::DEFAULT).unwrap().fields().next()?.encoded_len();
        // The block's size comes before it, with the top bit set if it is stored. The end mark follows.
        let (size, coded) = packet[packet.len() - 4 - len..packet.len() - 4].split_at(4);
        (size[3] >= 128 && coded.len() < bytes.len()).then(|| Self {
            coded: coded.to_vec(),
            dtype,
            rows,
            channels,
        })
    }

    /// Says if it is sound. Other packets come before and after it in the batch.
    fn agrees_with_the_host(&self, device: &mut (Uploader, Stream)) -> bool {
        let bytes = vec![1; self.channels * self.dtype.size()];
        let plain =
            pack(&[("x", ArrayView::from_bytes(self.dtype, &[1, self.channels], &bytes).unwrap())])
                .unwrap();
        let packet = packet_like(&plain, self.rows, &[FILTER_CODE], &self.coded);
        packets_agree(device, &[plain.clone(), packet, plain])
    }
}

#[test]
fn numeric_blocks_are_decoded_to_the_hosts_bits() {
    with_sanitized_jobs([NUMERIC_JOBS], |gpu| {
        let (mut rng, mut device, mut tried) = (SmallRng::seed_from_u64(1), uploader(gpu), 0);
        for round in 0..24 {
            // Some have more groups than the kernel lists at once.
            let (rows, channels) =
                [(600, 1), (45, 14), (1000, 3), (333, 2), (3500, 1), (990, 11)][round % 6];
            if let Some(block) = Block::new(&mut rng, rows + round % 7, channels) {
                assert!(block.agrees_with_the_host(&mut device), "round {round}");
                tried += 1;
            }
        }
        assert!(tried > 18, "{tried}");
    });
}

#[test]
fn a_mutated_numeric_block_is_refused_exactly_when_the_host_refuses_it() {
    with_sanitized_jobs([NUMERIC_JOBS], |gpu| {
        let (mut rng, mut device, mut outcomes) =
            (SmallRng::seed_from_u64(2), uploader(gpu), [0; 2]);
        for _ in 0..250 {
            let Some(mut block) = Block::new(&mut rng, 130, 4) else { continue };
            // A model comes first, and has most of the rules.
            let reach = [3, 24, usize::MAX][rng.random_range(0..3)].min(block.coded.len());
            let at = rng.random_range(0..reach);
            match rng.random_range(0..8) {
                0 => block.coded.truncate(at.max(1)),
                1 => block.coded[at] = rng.random_range(0xbe..0xc8),
                2 => block.rows += rng.random_range(1..40),
                _ => block.coded[at] ^= 1 << rng.random_range(0..8),
            }
            outcomes[usize::from(block.agrees_with_the_host(&mut device))] += 1;
        }
        assert!(outcomes.iter().all(|&count| count > 40), "{outcomes:?}");
    });
}
