//! Datagrams, schemas that repeat by time, and several collectors on one link.

use batchwire::collector::{Collector, CollectorOptions, Link, Sampling};
use batchwire::schema::{FieldSpec, Schema};
use batchwire::stream::Mode;
use batchwire::{DType, Filter, schema};

use super::received::{Received, flushed, next, start, us};
use crate::rig::{SCHEMA, read, row};

#[test]
fn a_capped_packet_holds_as_many_rows_as_fit() {
    let options = CollectorOptions::new(SCHEMA, 300).with_schema_interval(1);
    for cap in [100, 101, 150, 244, 500] {
        let (mut producer, mut sender) = start(options.with_max_packet_bytes(cap), 300);
        assert_eq!(producer.push_rows(&(0..300).map(row).collect::<Vec<_>>()), Ok(300));
        let packets = flushed(&mut sender, SCHEMA);
        assert!(packets.len() > 1 && packets.iter().all(|packet| packet.len <= cap));
        for packet in &packets[..packets.len() - 1] {
            // The same rows and one more, at the same index, from a collector with no cap.
            let (first, end) = (packet.indices.start as u32, packet.indices.end as u32);
            let (mut producer, mut sender) = start(options, 300);
            let mut last_len = |rows: std::ops::Range<u32>| {
                producer.push_rows(&rows.map(row).collect::<Vec<_>>()).unwrap();
                flushed(&mut sender, SCHEMA).last().map(|packet| packet.len)
            };
            last_len(0..first);
            assert!(last_len(first..end + 1).unwrap() > cap, "{cap}: rows {first} to {end}");
        }
    }
}

#[test]
fn a_row_or_a_schema_that_cannot_fit_the_cap_is_refused_at_the_start() {
    const WIDE: Schema = schema![FieldSpec::new("x", DType::U8, &[175])];
    const WORDY: Schema = schema![FieldSpec::new(
        "a name that is as long as a sentence, for one small number",
        DType::U8,
        &[]
    )];
    let refusal = |options: CollectorOptions<'_>| {
        Collector::with_memory(vec![0; 9999])
            .start(&options, 1)
            .err()
            .map(|error| error.to_string())
    };
    let wide = CollectorOptions::new(WIDE, 4);
    assert_eq!(refusal(wide.with_max_packet_bytes(244)), None);
    for options in [
        wide.with_max_packet_bytes(243),
        wide.with_max_packet_bytes(0),
        wide.with_max_packet_bytes(244).with_sampling(Sampling::irregular()),
    ] {
        assert!(refusal(options).unwrap().contains("a row may not fit"));
    }
    let wordy = CollectorOptions::new(WORDY, 4).with_max_packet_bytes(100);
    assert!(refusal(wordy).unwrap().contains("the schema does not fit"));
}

#[test]
fn a_schema_that_leaves_no_room_for_a_row_goes_in_a_packet_of_its_own() {
    const WIDE: Schema = schema![FieldSpec::new("a rather long name", DType::U8, &[175])];
    let options = CollectorOptions::new(WIDE, 2).with_schema_interval(1).with_filter(Filter::None);
    let (mut producer, mut sender) = start(options.with_max_packet_bytes(244), 2);
    assert_eq!(producer.push_rows(&[7u8; 350]), Ok(2));
    let found: Vec<_> =
        flushed(&mut sender, WIDE).into_iter().map(|p| (p.has_schema, p.indices)).collect();
    assert_eq!(found, [(true, 0..0), (false, 0..1), (true, 1..1), (false, 1..2)]);
}

#[test]
fn the_deadline_sends_all_the_waiting_rows_even_if_they_take_several_datagrams() {
    let options =
        CollectorOptions::new(SCHEMA, 100).with_deadline(us(1000)).with_max_packet_bytes(110);
    let (mut producer, mut sender) = start(options, 100);
    producer.push_rows(&(0..60).map(row).collect::<Vec<_>>()).unwrap();
    assert!(next(&mut sender, SCHEMA, 0).is_none());
    assert!(std::iter::from_fn(|| next(&mut sender, SCHEMA, 1000)).count() > 1 && sender.is_idle());
}

#[test]
fn the_schema_repeats_by_time_and_does_not_wait_for_rows_if_packets_have_gone_without_it() {
    let (mut producer, mut sender) =
        start(CollectorOptions::new(SCHEMA, 1).with_schema_period(us(1000)), 1);
    let mut found = Vec::new();
    for now in (5000..12_000).step_by(100) {
        if [5000, 5300, 9000, 11_000].contains(&now) {
            producer.push(&row(0)).unwrap();
        }
        found.extend(
            next(&mut sender, SCHEMA, now)
                .map(|packet| (now, packet.has_schema, packet.indices.count())),
        );
    }
    assert_eq!(
        found,
        [(5000, true, 1), (5300, false, 1), (6000, true, 0), (9000, true, 1), (11_000, true, 1)]
    );
}

#[test]
fn packets_of_several_collectors_stay_whole_whatever_the_size_of_a_read() {
    for piece in [1, 7, 64, 5000] {
        let [(mut a, first), (mut b, second), (mut c, third)] =
            [(1, 3), (2, 10), (3, 50)].map(|(source, rows)| {
                start(CollectorOptions::new(SCHEMA, rows).with_source(source), 400)
            });
        let (mut link, mut bytes, mut buffer) =
            (Link::new([first, second, third]).unwrap(), Vec::new(), vec![0; piece]);
        for number in 0..400 {
            [&mut a, &mut b, &mut c]
                .into_iter()
                .for_each(|producer| producer.push(&row(number)).unwrap());
            let len = link.read(us(0), &mut buffer);
            bytes.extend(&buffer[..len]);
        }
        link.flush();
        while !link.is_idle() {
            let len = link.poll(us(0)).len().min(piece);
            bytes.extend(&link.poll(us(0))[..len]);
            link.consume(len);
        }
        let sources = read(&bytes, Mode::Strict).unwrap().sources;
        assert!(sources.iter().map(|(source, report)| (*source, report.rows)).eq([
            (1, 400),
            (2, 400),
            (3, 400)
        ]));
    }
}

#[test]
fn a_full_link_is_shared_by_bytes_and_a_modest_source_loses_nothing() {
    // Two sources offer far more than the link carries, in packets of very different sizes.
    let [(mut large, first), (mut small, second), (mut modest, third)] =
        [(0, 500), (1, 10), (2, 4)].map(|(source, rows)| {
            start(
                CollectorOptions::new(SCHEMA, rows).with_source(source).with_filter(Filter::None),
                1000,
            )
        });
    let (mut link, mut shares, flood) =
        (Link::new([first, second, third]).unwrap(), [0usize; 3], [row(0); 100]);
    let mut packet: Vec<u8> = Vec::new();
    for _ in 0..2000 {
        let _ = (large.push_rows(&flood), small.push_rows(&flood), modest.push(&row(0)));
        let mut room = 150;
        while let waiting @ [_, ..] = link.poll(us(0))
            && room > 0
        {
            let (len, is_last) = (waiting.len().min(room), waiting.len() <= room);
            packet.extend(&waiting[..len]);
            link.consume(len);
            room -= len;
            if is_last {
                shares[Received::parse(&packet, SCHEMA).stamp.source as usize] += packet.len();
                packet.clear();
            }
        }
    }
    assert!(shares[0].abs_diff(shares[1]) < 4200 && shares[0] > 100_000, "{shares:?}");
    assert!(link.senders().iter().map(|sender| sender.dropped() > 0).eq([true, true, false]));
    assert!(shares[2] > 2000 / 4 * 90, "{shares:?}");
}

#[test]
fn reads_of_any_size_share_a_full_link_too() {
    for piece in [1, 64, 5000] {
        let [(mut a, first), (mut b, second)] =
            [1, 2].map(|source| start(CollectorOptions::new(SCHEMA, 10).with_source(source), 2000));
        for producer in [&mut a, &mut b] {
            assert_eq!(producer.push_rows(&[row(0); 2000]), Ok(2000));
        }
        let (mut link, mut bytes) = (Link::new([first, second]).unwrap(), vec![0; 5000]);
        bytes.chunks_mut(piece).for_each(|part| assert_eq!(link.read(us(0), part), part.len()));
        let sources = read(&bytes, Mode::Salvage).unwrap().sources;
        let packets: Vec<u64> = sources.iter().map(|(_, report)| report.packets).collect();
        assert!(matches!(packets[..], [a, b] if a > 10 && a.abs_diff(b) <= 1), "{packets:?}");
    }
}

#[test]
fn a_clock_that_wraps_does_not_repeat_a_schema_that_goes_once() {
    let (mut producer, mut sender) =
        start(CollectorOptions::new(SCHEMA, 1).with_schema_interval(0), 1);
    let found = [4_000_000_000, 4_200_000_000, 5, 9].map(|now| {
        assert!(next(&mut sender, SCHEMA, now).is_none());
        producer.push(&row(0)).unwrap();
        next(&mut sender, SCHEMA, now).unwrap().has_schema
    });
    assert_eq!(found, [true, false, false, false]);
}

#[test]
fn two_collectors_with_one_source_cannot_share_a_link() {
    let senders =
        [5, 6, 5].map(|source| start(CollectorOptions::new(SCHEMA, 1).with_source(source), 1).1);
    assert!(Link::new(senders).unwrap_err().to_string().contains("its own source"));
}

#[test]
fn a_link_sends_each_collectors_schema_again_on_request() {
    let options = CollectorOptions::new(SCHEMA, 1).with_schema_interval(0);
    let [(mut a, first), (mut b, second)] = [1, 2].map(|id| start(options.with_source(id), 1));
    let mut link = Link::new([first, second]).unwrap();
    let found = [false, false, true, false].map(|is_asked| {
        if is_asked {
            link.send_schemas();
        }
        [&mut a, &mut b].map(|producer| {
            producer.push(&row(0)).unwrap();
            let packet = Received::parse(link.poll(us(0)), SCHEMA);
            link.consume(packet.len);
            packet.has_schema
        })
    });
    assert_eq!(found, [[true; 2], [false; 2], [true; 2], [false; 2]]);
}
