//! A collector's ratio on a datagram link and on video, and what a lossy link costs.

use std::time::Duration;

use batchwire::collector::{Collector, CollectorOptions, Sampling};
use batchwire::schema::{FieldSpec, SchemaBuilder};
use batchwire::stream::{Mode, Reader};
use batchwire::{ArrayView, DType, Filter, Limits};
use rand::{Rng, SeedableRng, rngs::SmallRng};

use crate::IMU;

const CAP: usize = 244;
const PERIOD_US: u64 = 1000;
const JITTER_US: u64 = 40;

/// The packets of `rows`. With `timed`, each is pushed with its time, which is up to [`JITTER_US`] late.
fn packets(options: CollectorOptions<'_>, rows: &[u8], timed: bool) -> Vec<Vec<u8>> {
    let options = if timed { options.with_sampling(Sampling::steady(1000)) } else { options };
    let mut collector = Collector::with_memory(vec![0; options.memory_bytes(100)]);
    let (mut producer, mut sender) = collector.start(&options, 1).expect("sound settings");
    let (mut rng, mut packets) = (SmallRng::seed_from_u64(1), Vec::new());
    let mut rows = (0..).zip(rows.chunks(options.row_bytes())).peekable();
    while let Some((index, row)) = rows.next() {
        let now = Duration::from_micros(index * PERIOD_US + rng.random_range(0..=JITTER_US));
        let pushed = if timed { producer.push_rows_at(row, now) } else { producer.push_rows(row) };
        assert_eq!(pushed, Ok(1));
        if rows.peek().is_none() {
            sender.flush();
        }
        while let packet @ [_, ..] = sender.poll(now) {
            packets.push(packet.to_vec());
            sender.consume(usize::MAX);
        }
    }
    packets
}

fn datagrams(rows: &[u8], timed: bool) -> Vec<Vec<u8>> {
    let packets = packets(CollectorOptions::new(IMU, 100).with_max_packet_bytes(CAP), rows, timed);
    assert!(packets.iter().all(|packet| packet.len() <= CAP));
    packets
}

/// Reads `link`, and checks each row against its index in `rows`. Returns the rows that came, and
/// those that the reader counted as lost.
fn check(link: &[u8], rows: &[u8]) -> (u64, u64) {
    let mut reader = Reader::new(link).with_mode(Mode::Salvage).with_reorder_window(4);
    let (mut came, mut end) = (0, 0);
    while let Some(packet) = reader.next_packet().expect("no error") {
        let position = packet.position().expect("a position");
        let (first, batch) =
            (position.first_index(), batchwire::unpack(&packet).expect("good rows"));
        let bytes = batch.array(0).expect("a field").bytes();
        assert!(
            first >= end && rows[first as usize * bytes.len() / packet.rows()..].starts_with(bytes)
        );
        for (index, time) in (first..).zip(position.times_us().into_iter().flatten()) {
            assert!(time.abs_diff(index * PERIOD_US) <= JITTER_US);
        }
        (came, end) = (came + packet.rows() as u64, first + packet.rows() as u64);
    }
    assert_eq!(reader.report().reboots, 0);
    (came, reader.report().rows_lost)
}

fn ratio(packets: &[Vec<u8>], rows: &[u8], count: usize) -> f64 {
    let link = packets.concat();
    assert_eq!(check(&link, rows), (count as u64, 0));
    rows.len() as f64 / link.len() as f64
}

pub fn capped_ratio(imu: ArrayView<'_>, timed: bool) -> f64 {
    ratio(&datagrams(imu.bytes(), timed), imu.bytes(), imu.rows())
}

/// With one frame in each packet.
pub fn camera_ratio(video: ArrayView<'_>) -> f64 {
    let mut buffer = [0; 64];
    let mut schema = SchemaBuilder::new(&mut buffer);
    schema.push(FieldSpec::new("frame", DType::U8, &video.shape()[1..]));
    let options = CollectorOptions::new(schema.finish(&Limits::DEFAULT).expect("a schema"), 1);
    ratio(
        &packets(options.with_filter(Filter::Image), video.bytes(), true),
        video.bytes(),
        video.rows(),
    )
}

/// The percentage of rows lost when 1% of the datagrams are dropped and 5% change places with the next.
pub fn percent_lost(imu: ArrayView<'_>) -> f64 {
    const REPEATS: usize = 60;
    let (rows, total) = (imu.bytes().repeat(REPEATS), (imu.rows() * REPEATS) as u64);
    let (mut packets, mut rng) = (datagrams(&rows, true), SmallRng::seed_from_u64(2));
    // No reader can count what is lost before the first packet that comes, or after the last.
    let (first, last) = (packets.remove(0), packets.pop().expect("packets"));
    packets.retain(|_| !rng.random_bool(0.01));
    for at in 1..packets.len() {
        if rng.random_bool(0.05) {
            packets.swap(at - 1, at);
        }
    }
    let (came, counted) = check(&[first, packets.concat(), last].concat(), &rows);
    assert_eq!(came + counted, total, "every lost row is counted");
    100.0 * counted as f64 / total as f64
}
