//! Rows that are declared with their schema, and the filters for frames, floats and clocks.

use batchwire::collector::{Collector, CollectorOptions, Row};
use batchwire::schema::{FieldSpec, Time, TimeUnit};
use batchwire::{DType, Filter, schema};
use batchwire_core::row;
use rand::{Rng, SeedableRng, rngs::SmallRng};

use super::received::{flushed, start};

#[test]
fn a_declared_row_has_the_schema_of_its_fields_and_arrives_as_it_was() {
    const MILLIS: Time = Time::elapsed(TimeUnit::Milliseconds);
    row! {
        #[repr(packed)]
        struct Sample {
            r#type: bool,
            temperature: f32,
            time: u32 => with_time(MILLIS),
            grid: [[i16; 3]; 2],
        }
    }
    let expected = schema![
        FieldSpec::new("type", DType::Bool, &[]),
        FieldSpec::new("temperature", DType::F32, &[]),
        FieldSpec::new("time", DType::U32, &[]).with_time(MILLIS),
        FieldSpec::new("grid", DType::I16, &[2, 3]),
    ];
    assert_eq!(Sample::SCHEMA, expected);
    let (mut producer, mut sender) = start(CollectorOptions::new(Sample::SCHEMA, 1), 1);
    producer
        .push(&Sample { time: 9, temperature: 21.5, r#type: true, grid: [[1, 2, 3], [4, 5, 6]] })
        .unwrap();
    let batch = &flushed(&mut sender, Sample::SCHEMA)[0].batch;
    assert_eq!(batch.slice::<f32>("temperature").unwrap(), [21.5]);
    assert_eq!(batch.slice::<u32>("time").unwrap(), [9]);
    assert_eq!(batch.slice::<i16>("grid").unwrap(), [1, 2, 3, 4, 5, 6]);
}

#[test]
fn frames_get_the_image_filter_and_may_make_a_packet_of_over_64_kib() {
    row! {
        struct Shot { exposure: [u16; 12], depth: [[u16; 40]; 30], colour: [[[u8; 3]; 160]; 120] }
    }
    let mut rng = SmallRng::seed_from_u64(4);
    let mut shade = |x: usize, y: usize| x / 2 + y + rng.random_range(0..3);
    let shot = |_| Shot {
        exposure: [500; 12],
        depth: std::array::from_fn(|y| std::array::from_fn(|x| 3000 + shade(x, y) as u16)),
        colour: std::array::from_fn(|y| std::array::from_fn(|x| [shade(x, y) as u8; 3])),
    };
    let shots: Vec<Shot> = (0..4).map(shot).collect();
    for packet_rows in [1, 2] {
        let options = CollectorOptions::new(Shot::SCHEMA, packet_rows).with_filter(Filter::Image);
        // The queue wraps in the middle of a packet of two.
        let (mut producer, mut sender) = start(options, 3);
        for shots in shots.chunks(packet_rows.into()) {
            assert_eq!(producer.push_rows(shots), Ok(shots.len()));
            let packet = &flushed(&mut sender, Shot::SCHEMA)[0];
            let exposure = if packet_rows == 1 { Filter::None } else { Filter::Sensor };
            assert_eq!(packet.filters, [exposure, Filter::Image, Filter::Image]);
            assert!(packet.len < size_of_val(shots) / 2);
            let (depth, colour) = (
                packet.batch.slice::<u16>("depth").unwrap(),
                packet.batch.slice::<u8>("colour").unwrap(),
            );
            assert!(shots.iter().flat_map(|shot| shot.depth.as_flattened()).eq(depth));
            assert!(
                shots.iter().flat_map(|shot| shot.colour.as_flattened().as_flattened()).eq(colour)
            );
        }
    }

    let options = CollectorOptions::new(Shot::SCHEMA, 2).with_filter(Filter::Image);
    let ((mut producer, mut sender), mut noise) =
        (start(options, 2), vec![0u8; 2 * size_of::<Shot>()]);
    rng.fill(&mut noise[..]);
    producer.push_rows(&noise).unwrap();
    let packet = &flushed(&mut sender, Shot::SCHEMA)[0];
    assert!(
        packet.len > noise.len()
            && packet
                .batch
                .slice::<u8>("colour")
                .unwrap()
                .ends_with(&noise[noise.len() - 57_600..])
    );

    let too_many = CollectorOptions::new(Shot::SCHEMA, 70).with_filter(Filter::Image);
    assert!(
        Collector::with_memory([]).start(&too_many, 1).unwrap_err().to_string().contains("4 MiB")
    );
}

#[test]
fn the_numeric_filter_is_used_for_the_fields_that_it_makes_smaller() {
    row! {
        struct Reading { clock: u64, volts: f32, state: u32 }
    }
    let mut rng = SmallRng::seed_from_u64(5);
    let readings: Vec<Reading> = (0..256)
        .map(|index| Reading {
            clock: index * 1_000_000 + rng.random_range(0..8),
            volts: rng.random_range(1000..1016) as f32 * 0.001_25,
            state: 3,
        })
        .collect();
    let options = CollectorOptions::new(Reading::SCHEMA, 256);
    let [sensor, clocks, numeric] =
        [options, options.with_clock_filter(), options.with_filter(Filter::Numeric)].map(
            |options| {
                let (mut producer, mut sender) = start(options, 256);
                producer.push_rows(&readings).unwrap();
                let packet = flushed(&mut sender, Reading::SCHEMA).remove(0);
                assert!(
                    readings
                        .iter()
                        .map(|reading| &reading.clock)
                        .eq(packet.batch.slice::<u64>("clock").unwrap())
                );
                assert!(
                    readings
                        .iter()
                        .map(|reading| &reading.volts)
                        .eq(packet.batch.slice::<f32>("volts").unwrap())
                );
                assert_eq!(packet.batch.slice::<u32>("state").unwrap(), [3; 256]);
                packet
            },
        );
    assert_eq!((clocks.filters[0], numeric.filters[1]), (Filter::Numeric, Filter::Numeric));
    assert!(
        clocks.len + 400 < sensor.len && numeric.len + 200 < clocks.len,
        "{} {} {}",
        sensor.len,
        clocks.len,
        numeric.len
    );
}
