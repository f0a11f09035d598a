//! Opening, and reading rows by number.

use batchwire::adapter::{Column, Part, flatten, write_parts};
use batchwire::dataset::DatasetError;
use batchwire::replay::{ReplayBuffer, ReplayOptions, SaveOptions};
use batchwire::schema::Segment;
use batchwire::stream::Reader;
use batchwire::{BoxError, DType, Limits, Nested};
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};

use super::*;

#[test]
fn ids_and_slices_give_their_rows_across_blocks_packets_and_files_or_from_a_store() {
    let folder = Folder::new();
    let parts = [whole(0..1500, 1400), Vec::new(), whole(1500..1600, 7), whole(1600..1601, 1)];
    let paths = Vec::from_iter((0..).zip(parts).map(|(at, it)| folder.file(&format!("{at}"), it)));
    let (mut rng, mut batch) = (SmallRng::seed_from_u64(1), Batch::new());
    for options in [plain(), salvage(), plain().with_in_memory(true)] {
        let data = Dataset::open(&paths, &options).unwrap();
        assert_eq!(
            (data.len(), data.report().rows, data.report().is_lossless()),
            (1601, 1601, true)
        );
        for count in [0, 1, 5, 300] {
            let ids = Vec::from_iter((0..count).map(|_| rng.random_range(0..1601)));
            data.get(&ids, &mut batch).unwrap();
            assert!(numbers(&batch).into_iter().map(u64::from).eq(ids));
        }
        for ids in [0..0, 0..1601, 256..512, 255..513, 1399..1502, 1601..1601] {
            data.slice(ids.clone(), &mut batch).unwrap();
            assert!(numbers(&batch).into_iter().map(u64::from).eq(ids));
        }
        let part = data.subset(1000..1550).unwrap().subset(10..20).unwrap();
        assert_eq!(numbers(&read_all(&part)), Vec::from_iter(1010..1020));
        let error = data.get(&[0, 1601], &mut batch).unwrap_err();
        assert_eq!(error.to_string(), "index 1601 is out of range for a length of 1601");
        assert!(data.slice(0..1602, &mut batch).is_err() && data.subset(0..1602).is_err());
    }
}

#[test]
fn opening_reads_no_body() {
    let mut all = packets(&whole(0..100, 10));
    all[..10].iter_mut().for_each(|packet| *packet.iter_mut().nth_back(9).unwrap() ^= 1);
    let folder = Folder::new();
    let data = folder.open(all.concat(), &plain());
    assert_eq!(data.len(), 100);
    assert!(data.get(&[0], &mut Batch::new()).unwrap_err().to_string().contains("checksum"));
}

#[test]
fn only_the_fields_and_blocks_that_are_asked_for_are_decoded() {
    // The last block of `wide` is malformed, under a right checksum.
    let values = Vec::from_iter((0..600).flat_map(wide));
    let numbers = Vec::from_iter(0..600u32);
    let rows = [
        ("number", ArrayView::vector(&numbers)),
        ("wide", ArrayView::new(&values, &[600, WIDE]).unwrap()),
    ];
    let mut packet = Packer::new().with_filter(Filter::Sensor).pack(&rows).unwrap().to_vec();
    let end = packet.len() - 4;
    packet[end - 1000..end].fill(0xff);
    seal(&mut packet);
    let (folder, mut batch) = (Folder::new(), Batch::new());
    let data = folder.open(&packet, &plain());
    data.slice(0..512, &mut batch).unwrap();
    for ids in [512..600, 599..600] {
        let error = data.slice(ids, &mut batch).unwrap_err().to_string();
        assert!(error.contains("0.bwire") && !error.contains("input"), "{error}");
    }
    let batch = read_all(&folder.open(&packet, &plain().with_fields(["number"])));
    assert_eq!((batch.schema().field_count(), batch.slice("number").unwrap()), (1, &numbers[..]));
}

#[test]
fn a_source_must_be_chosen_among_several_and_must_be_there() {
    let sent =
        |source, sequence, numbers| Sent { source, sequence, ..Sent::default() }.rows(numbers);
    let other = Sent { source: 2, ..Sent::default() }.of(&[("x", ArrayView::vector(&[1u8]))]);
    let folder = Folder::new();
    let path = folder.file("link", [sent(7, 0, 0..5), other, sent(7, 1, 5..9)].concat());
    let open = |options: DatasetOptions| Dataset::open([&path], &options);
    assert_eq!(numbers(&read_all(&open(plain().with_source(7)).unwrap())), Vec::from_iter(0..9));
    assert!(open(plain()).unwrap_err().to_string().contains("has the sources [2, 7]"));
    let error = open(plain().with_source(3)).unwrap_err();
    assert_eq!(error.to_string(), "no file has the source 3, only [2, 7]");
    let error = open(plain().with_source(2).with_fields(["number"])).unwrap_err();
    assert!(error.to_string().ends_with("has no field \"number\", only [\"x\"]"), "{error}");
}

#[test]
fn nested_fields_keep_their_places_and_may_differ_in_order_between_files() {
    let (one, two) = ([1u8, 2], [0.5f32, 1.5]);
    let (a, b) = (ArrayView::vector(&one), ArrayView::vector(&two));
    let inner = || Nested::tuple([Nested::Leaf(a), Nested::None, Nested::Leaf(b)]);
    let first = pack(&Nested::dict([("x", inner()), ("y", Nested::Leaf(b))])).unwrap();
    let second = pack(&Nested::dict([("y", Nested::Leaf(b)), ("x", inner())])).unwrap();
    let (folder, last) = (Folder::new(), [Segment::Key("x"), Segment::Index(2)]);
    let paths = [folder.file("first", first), folder.file("second", second)];
    let batch = read_all(&Dataset::open(&paths, &plain()).unwrap());
    assert_eq!(batch.slice::<u8>(0).unwrap(), [1, 2, 1, 2]);
    let batch = read_all(&Dataset::open(&paths, &plain().with_fields([last])).unwrap());
    assert_eq!(
        (batch.schema().field_count(), batch.slice(last).unwrap()),
        (1, &[0.5f32, 1.5, 0.5, 1.5][..])
    );
}

#[test]
fn headers_alone_give_the_rows_and_the_report_of_a_whole_reading() {
    let late_schema = {
        let mut writer = Writer::recording(Vec::new()).unwrap().with_schema_interval(3);
        (0..7).for_each(|at| with_rows(at..at + 1, |rows| writer.write(rows)).unwrap());
        packets(&writer.finish().unwrap())[1..].concat()
    };
    let sent = |sequence: u32| collected(1, sequence, sequence * 10..sequence * 10 + 10);
    let untidy = [sent(0), sent(2), sent(1), sent(2), sent(5), collected(2, 0, 0..3)].concat();
    let padded = [vec![0xff; 100], sent(0), vec![0xff; 9], sent(1)].concat();
    let twice = whole(0..4, 2).repeat(2);
    let folder = Folder::new();
    for (stream, expected) in [
        (late_schema, Vec::from_iter(1..7)),
        (untidy, (0..30).chain(50..60).chain(0..3).collect()),
        (padded, (0..20).collect()),
        (twice, (0..4).chain(0..4).collect()),
    ] {
        let mut reader = Reader::new(&stream[..]);
        while reader.next_packet().unwrap().is_some() {}
        for options in [plain(), salvage()] {
            let data = folder.open(&stream, &options);
            assert_eq!(
                (numbers(&read_all(&data)), data.report()),
                (expected.clone(), reader.report())
            );
        }
    }
}

/// What the CLI writes for a 0-d `rate`, and 5 rows of a `number` and a `frame` that no packet
/// holds.
fn with_conventions() -> Vec<u8> {
    let part = |name: &str, shape: &[usize], rows, first| {
        let column = Column::new(vec![name.into()], DType::U16, shape.into());
        Part::new(vec![column], rows, shape.iter().product(), first..)
    };
    let mut parts = [
        part("rate", &[], None, 400u16),
        part("number", &[], Some(5), 0),
        part("frame", &[20, 30], Some(5), 0),
    ];
    flatten(parts.iter_mut(), 1000);
    let mut writer = Writer::whole(Vec::new()).unwrap();
    write_parts(&mut parts, None, 1000, &Limits::DEFAULT, &mut writer, |values, count, buffers| {
        buffers[0] = values.take(count).flat_map(u16::to_ne_bytes).collect();
        Ok::<_, BoxError>(())
    })
    .unwrap();
    writer.finish().unwrap()
}

#[test]
fn flattened_rows_get_their_shape_back_and_a_0_d_value_stands_beside_each_row() {
    let (folder, stream, mut batch) = (Folder::new(), with_conventions(), Batch::new());
    let frames = |ids: &[u16]| Vec::from_iter(ids.iter().flat_map(|id| id * 600..id * 600 + 600));
    folder.open(&stream, &plain()).get(&[4, 0, 2, 2], &mut batch).unwrap();
    assert_eq!(batch.array("frame").unwrap().shape(), [4, 20, 30]);
    assert_eq!(batch.slice::<u16>("frame").unwrap(), frames(&[4, 0, 2, 2]));
    assert_eq!(batch.slice::<u16>("rate").unwrap(), [400; 4]);

    // Each row takes five packets. The second loses one from its middle, and the fourth its first.
    let mut all = packets(&stream);
    assert_eq!(all.len(), 26);
    all.remove(15);
    all.remove(7);
    let data = folder.open(all.concat(), &salvage());
    assert_eq!(read_all(&data).slice::<u16>("frame").unwrap(), frames(&[0, 2, 4]));
    assert_eq!((data.report().missing, data.report().unreadable), (2, 8));
}

#[test]
fn saved_replay_buffers_open_plain_or_compact_and_beside_other_files() {
    let buffer = ReplayBuffer::new(8 << 20, ReplayOptions::new().with_max_rows(200)).unwrap();
    with_rows(0..300, |rows| buffer.extend(rows)).unwrap();
    let (folder, mut batch) = (Folder::new(), Batch::new());
    let after = folder.file("after", whole(300..310, 4));
    for compact in [false, cfg!(target_endian = "little")] {
        let mut saved = Vec::new();
        buffer.save_to(&mut saved, SaveOptions::new().with_compact(compact)).unwrap();
        let path = folder.file("saved", saved);
        assert_eq!(
            numbers(&read_all(&Dataset::open([&path], &plain()).unwrap())),
            Vec::from_iter(100..300)
        );
        let options = plain().with_fields(["wide", "number"]);
        let data = Dataset::open([&path, &after], &options).unwrap();
        data.get(&[209, 0, 199, 200], &mut batch).unwrap();
        assert_eq!((numbers(&batch), batch.schema().field_count()), (vec![309, 100, 299, 300], 2));
    }
}

#[test]
fn a_file_with_no_rows_is_an_empty_dataset_and_no_file_is_an_error() {
    let folder = Folder::new();
    for stream in [Vec::new(), whole(0..0, 1), with_rows(0..0, |rows| pack(rows)).unwrap()] {
        let data = folder.open(stream, &plain().with_in_memory(true));
        assert!(data.is_empty() && epoch(&data, 4, &EpochOptions::new()).is_empty());
        assert_eq!(read_all(&data).rows(), 0);
    }
    assert!(Dataset::open([""; 0], &plain()).is_err());
    for path in [folder.0.path().join("absent"), folder.0.path().into()] {
        let error = Dataset::open([&path], &plain()).unwrap_err();
        assert!(
            matches!(&error, DatasetError::Io { path: named, .. } if *named == path),
            "{error}"
        );
    }
}

#[test]
fn a_replay_buffer_keeps_the_meaning_of_its_packets_and_refuses_another() {
    use batchwire::Meaning;
    use batchwire::replay::{LoadOptions, ReplayBuffer, ReplayOptions, SaveOptions};
    let meanings = |scale| {
        let [mut number, mut wide] = [(); 2].map(|()| Meaning::default());
        number.labels = [(1, "one".into())].into();
        (wide.unit, wide.scale) = (Some("g".into()), Some(scale));
        wide.channel_names = (0..WIDE).map(|at| format!("c{at}")).collect();
        [number, wide, Meaning::default()]
    };
    let packet = |scale| {
        let [number, wide, _] = meanings(scale);
        let writer = Writer::recording(Vec::new()).unwrap().with_meaning("number", number);
        let (mut writer, mut batch) = (writer.with_meaning("wide", wide), Batch::new());
        with_rows(0..5, |rows| writer.write(rows)).unwrap();
        batch.unpack(&writer.finish().unwrap()[..]).unwrap();
        batch
    };
    let (folder, buffer) =
        (Folder::new(), ReplayBuffer::new(1 << 20, ReplayOptions::new()).unwrap());
    buffer.extend(&packet(0.5)).unwrap();
    with_rows(5..9, |rows| buffer.extend(rows)).unwrap();
    let error = buffer.extend(&packet(2.0)).unwrap_err().to_string();
    assert!(error.contains("wide") && error.contains("scale"), "{error}");

    let mut batch = Batch::new();
    buffer.get_fields(&[0], ["wide"], &mut batch).unwrap();
    assert_eq!(Meaning::of(&batch.schema().find("wide").unwrap().1), meanings(0.5)[1]);
    for compact in [false, true] {
        let (mut saved, mut again) = (Vec::new(), Vec::new());
        buffer.save_to(&mut saved, SaveOptions::new().with_compact(compact)).unwrap();
        let loaded = ReplayBuffer::load_from(&saved[..], LoadOptions::new()).unwrap();
        loaded.save_to(&mut again, SaveOptions::new()).unwrap();
        for data in [saved, again].map(|bytes| folder.open(bytes, &plain())) {
            assert_eq!(data.meanings(), meanings(0.5));
            assert_eq!(numbers(&read_all(&data)), Vec::from_iter(0..9));
        }
    }
}

#[test]
fn a_nested_field_is_chosen_by_the_name_that_messages_give_it_unless_a_key_has_that_name() {
    use batchwire::Nested;
    let (folder, leaf) = (Folder::new(), |values| Nested::Leaf(ArrayView::vector::<u8>(values)));
    let inner = Nested::dict([("x", leaf(&[1])), ("y", leaf(&[2]))]);
    let packet = pack(&Nested::dict([("obs", inner), ("obs/y", leaf(&[3]))])).unwrap();
    for (name, value) in [("obs/x", 1), ("obs/y", 3)] {
        let batch = read_all(&folder.open(&packet, &plain().with_fields([name])));
        assert_eq!(
            (batch.schema().field_count(), batch.slice::<u8>(0).unwrap()),
            (1, &[value][..])
        );
    }
}
