//! Files that are damaged, that change while they are open, or that do not fit together.

use batchwire::dataset::{DatasetError, WindowOptions};
use batchwire::replay::{AddOptions, ReplayBuffer, ReplayOptions, SaveOptions};

use super::*;

fn small_recording() -> Vec<u8> {
    let packet = |sequence: u32| {
        let (index, rows) = (sequence * 2, [sequence * 2, sequence * 2 + 1]);
        let sampled_us = Some((u64::from(index) * 1000, u64::from(index) * 1000 + 1000));
        let sent = Sent { sequence, index: Some(index.into()), sampled_us, ..Sent::default() };
        sent.of(&[("n", ArrayView::vector(&rows))])
    };
    (0..4).flat_map(packet).collect()
}

/// Three episodes, each with an observation more than it has actions.
fn small_episodes() -> Vec<u8> {
    let mut writer = Writer::whole(Vec::new()).unwrap();
    for first in [0u32, 2, 4] {
        let (obs, n) = ([0u8; 3], [first, first + 1]);
        writer.write(&[("obs", ArrayView::vector(&obs)), ("n", ArrayView::vector(&n))]).unwrap();
    }
    writer.finish().unwrap()
}

#[test]
fn a_flipped_bit_anywhere_is_an_error_that_names_the_file_and_moves_no_row() {
    let (folder, mut batch) = (Folder::new(), Batch::new());
    for (stream, len) in [(small_recording(), 8), (small_episodes(), 6)] {
        for at in 0..stream.len() {
            let mut damaged = stream.clone();
            damaged[at] ^= 1 << (at % 2);
            let (path, mut errors) = (folder.file("damaged", damaged), Vec::new());
            match Dataset::open([&path], &plain()) {
                Err(error) => errors.push(error),
                Ok(data) => {
                    assert_eq!(data.len(), len, "byte {at}");
                    for id in 0..len {
                        match data.get(&[id], &mut batch) {
                            Ok(()) => assert_eq!(batch.slice::<u32>("n").unwrap(), [id as u32]),
                            Err(error) => errors.push(error),
                        }
                    }
                }
            }
            assert!(!errors.is_empty(), "byte {at}");
            assert!(
                errors.iter().all(|error| error.to_string().contains("damaged\"")),
                "{errors:?}"
            );

            let data = Dataset::open([&path], &salvage()).unwrap();
            let rows = read_all(&data).slice::<u32>("n").unwrap().to_vec();
            assert!(
                rows.is_sorted() && rows.len() + 2 >= len as usize && !data.report().is_lossless()
            );
        }
    }
}

#[test]
fn a_file_that_was_cut_before_it_is_opened_is_refused_or_salvaged() {
    let (folder, stream) = (Folder::new(), whole(0..30, 10));
    let ends = Vec::from_iter(
        packets(&stream).iter().scan(0, |end, it| Some(*end + it.len()).inspect(|&it| *end = it)),
    );
    for (len, rows) in [(ends[0], 10), (ends[1] - 1, 10), (ends[1] + 3, 20), (ends[2], 30)] {
        let path = folder.file("cut", &stream[..len]);
        assert!(matches!(Dataset::open([&path], &plain()), Err(DatasetError::File { .. })));
        let data = Dataset::open([&path], &salvage()).unwrap();
        assert_eq!(
            (numbers(&read_all(&data)), data.report().unfinished),
            (Vec::from_iter(0..rows), 1)
        );
    }
}

#[test]
fn a_file_that_is_cut_replaced_or_removed_while_open_is_an_error_that_names_it() {
    let (folder, mut batch, stream) = (Folder::new(), Batch::new(), whole(0..4000, 2000));
    let mut overwritten = stream.clone();
    overwritten[stream.len() - 5000..].fill(7);
    for changed in [
        Some(&stream[..stream.len() - 5000]),
        Some(&whole(1..4001, 2000)),
        Some(&overwritten),
        None,
    ] {
        // A packet that has been read from before is read a block at a time.
        for has_been_read in [false, true] {
            let path = folder.file("changing", &stream);
            let data = Dataset::open([&path], &plain()).unwrap();
            has_been_read.then(|| data.get(&[2000], &mut batch).unwrap());
            changed
                .map_or_else(|| fs::remove_file(&path), |bytes| fs::write(&path, bytes))
                .unwrap();
            let error = data.get(&[3999], &mut batch).unwrap_err().to_string();
            assert!(error.contains("changing\""), "{error}");
        }
    }
}

#[test]
fn with_salvage_an_epoch_counts_the_rows_that_went_while_it_was_open() {
    let (folder, mut batch, stream) = (Folder::new(), Batch::new(), whole(0..1000, 100));
    for (length, buffer) in [(1, 1 << 20), (1, 20_000), (10, 20_000)] {
        let path = folder.file("shrinking", &stream);
        let options = EpochOptions::new().with_buffer_bytes(buffer);
        let [mut strict, mut batches] = [plain(), salvage()].map(|mode| {
            let windows =
                Dataset::open([&path], &mode).unwrap().windows(length, &WindowOptions::new());
            windows.unwrap().batches(32, &options).unwrap()
        });
        fs::write(&path, packets(&stream)[..7].concat()).unwrap();
        assert!(
            std::iter::repeat_with(|| strict.read(&mut batch)).take(40).any(|read| read.is_err())
        );
        let mut firsts = Vec::new();
        while batches.read(&mut batch).unwrap() {
            firsts.extend(numbers(&batch).into_iter().step_by(length));
        }
        assert_eq!(
            (sorted(firsts), batches.rows_lost()),
            (Vec::from_iter(0..701 - length as u32), 300)
        );
    }
}

#[test]
fn a_recording_that_grows_while_open_keeps_its_rows() {
    let folder = Folder::new();
    let path = folder.file("growing", collected(1, 0, 0..10));
    let data = Dataset::open([&path], &plain()).unwrap();
    fs::write(&path, [collected(1, 0, 0..10), collected(1, 1, 10..20)].concat()).unwrap();
    assert_eq!(numbers(&read_all(&data)), Vec::from_iter(0..10));
}

#[test]
fn files_whose_schemas_differ_are_refused_by_field_unless_it_is_left_out() {
    let (folder, x) = (Folder::new(), ("x", ArrayView::vector(&[1u8, 2])));
    let first = folder.file("first", pack(&[x, ("y", ArrayView::vector(&[1i16, 2]))]).unwrap());
    for (other, found) in [
        (vec![x, ("y", ArrayView::vector(&[1f32, 2.0]))], "\"y\" is f32 in"),
        (vec![x, ("y", ArrayView::new(&[1i16, 2], &[2, 1]).unwrap())], "\"y\" is i16[1] in"),
        (vec![x], "\"y\" is missing in"),
        (vec![x, ("y", ArrayView::vector(&[1i16, 2])), ("z", x.1)], "\"z\" is u8 in"),
    ] {
        let paths = [&first, &folder.file("other", pack(&other[..]).unwrap())];
        let error = Dataset::open(paths, &plain()).unwrap_err().to_string();
        assert!(
            error.contains(found) && error.contains("other\"") && error.ends_with("first\""),
            "{error}"
        );
        assert_eq!(Dataset::open(paths, &plain().with_fields(["x"])).unwrap().len(), 4);
    }
}

#[test]
fn each_refusal_has_a_variant_that_a_program_can_match() {
    use batchwire::dataset::DatasetError::*;
    let folder = Folder::new();
    let of = |source| Sent { source, ..Sent::default() }.rows(0..2);
    let (two, other) = (
        folder.file("two", [of(1), of(2)].concat()),
        folder.file("other", pack(&ArrayView::vector(&[1u8])).unwrap()),
    );
    let one = folder.file("one", whole(0..2, 2));
    let refusal = |paths: &[&PathBuf], options| Dataset::open(paths, &options).unwrap_err();
    assert!(
        matches!(refusal(&[&two], plain()), SeveralSources { sources, .. } if sources == [1, 2])
    );
    assert!(matches!(refusal(&[&two], plain().with_source(3)), NoSuchSource { id: 3, .. }));
    assert!(matches!(refusal(&[&one, &other], plain()), Mismatch { path, .. } if path == other));
    assert!(matches!(refusal(&[&one], plain().with_time("wide")), Unsuitable(_)));
    let mut writer = Writer::whole(Vec::new()).unwrap();
    with_rows(0..0, |rows| writer.write_with_metadata(rows, br#"{"replay_buffer":99}"#)).unwrap();
    let later = folder.file("later", writer.finish().unwrap());
    assert!(matches!(refusal(&[&later], plain()), BadBuffer { .. }));
}

#[test]
fn arguments_of_any_size_are_taken_or_refused() {
    let folder = Folder::new();
    let (data, usual) = (folder.open(whole(0..10, 4), &plain()), EpochOptions::new);
    for options in [usual().with_rank(2, 2), usual().with_worker(0, 0)] {
        assert!(data.batches(4, &options).is_err());
    }
    assert!(data.batches(0, &usual()).is_err());
    assert_eq!(epoch(&data, usize::MAX, &usual().with_buffer_bytes(0)).concat().len(), 10);
    assert!(epoch(&data, usize::MAX, &usual().with_drop_last(true)).is_empty());
    let last = usual().with_rank(usize::MAX - 1, usize::MAX).with_worker(0, usize::MAX);
    assert_eq!(epoch(&data, 4, &last).concat().len(), 1);

    let stride = |stride| WindowOptions::new().with_stride(stride);
    assert!(data.windows(0, &stride(1)).is_err() && data.windows(1, &stride(0)).is_err());
    assert!(data.windows(usize::MAX, &stride(1)).is_err());
    assert!(data.windows(11, &stride(1)).unwrap().is_empty());
    let one = data.windows(2, &stride(usize::MAX)).unwrap();
    assert_eq!(epoch(&one, 4, &usual()), [[0, 1]]);
    assert!(one.windows(1, &stride(1)).is_err());
    let error = data.windows(2, &stride(1).with_ends(["wide"])).unwrap_err();
    assert_eq!(error.to_string(), "ends: the field \"wide\" is not one number in each row");
}

#[test]
fn a_saved_buffer_that_lost_its_settings_has_no_windows_and_no_rows_if_it_is_compact() {
    let buffer = ReplayBuffer::new(8 << 20, ReplayOptions::new()).unwrap();
    let (frames, streams) = (vec![7u8; 8 * 4096], [0, 1, 0, 1, 0, 1, 0, 1]);
    let rows = [("obs", ArrayView::new(&frames, &[8, 4, 32, 32]).unwrap())];
    buffer.extend_with(&rows, &AddOptions::new().with_streams(&streams)).unwrap();
    for compact in [false, cfg!(target_endian = "little")] {
        let (folder, mut saved) = (Folder::new(), Vec::new());
        buffer.save_to(&mut saved, SaveOptions::new().with_compact(compact)).unwrap();
        saved[100] ^= 1;
        let (data, usual) = (folder.open(saved, &salvage()), WindowOptions::new());
        let kept = if compact { 0 } else { 8 };
        assert_eq!((data.len(), data.rows_in_doubt(&usual)), (kept, kept));
        assert_eq!(data.report().rows_lost, 8 - kept);
        assert!(data.windows(2, &usual).unwrap().is_empty());
    }
}

#[test]
fn each_error_holds_the_file_and_the_values_at_fault() {
    use DatasetError::*;
    let folder = Folder::new();
    let (rows, absent) = (folder.file("rows", whole(0..9, 9)), folder.0.path().join("absent"));
    let refusal = |paths: &[&PathBuf], options| Dataset::open(paths, &options).unwrap_err();

    let Io { path, error, .. } = refusal(&[&absent], plain()) else { panic!() };
    assert_eq!((path, error.kind()), (absent, std::io::ErrorKind::NotFound));

    let limits = batchwire::Limits::DEFAULT.with(batchwire::Limit::Fields, 2);
    let File { path, error, .. } = refusal(&[&rows], plain().with_limits(limits)) else { panic!() };
    assert_eq!(path, rows);
    assert!(matches!(error.kind(), batchwire::ErrorKind::LimitExceeded { max: 2, .. }));

    let error = refusal(&[&rows], plain().with_fields(["typo"]));
    let NoSuchField { argument, path, name, known, .. } = error else { panic!() };
    assert_eq!((argument, &path, &name[..]), ("fields", &rows, "typo"));
    assert_eq!(known, ["number", "wide", "done"]);

    let other = folder.file("other", pack(&[("number", ArrayView::vector(&[1u8]))]).unwrap());
    let error = refusal(&[&rows, &other], plain().with_fields(["number"]));
    let Mismatch { field, first, expected, path, found, .. } = error else { panic!() };
    assert_eq!(([field, expected, found].join(" "), &first), ("number u32 u8".into(), &rows));
    assert_eq!(path, other);

    let mut writer = Writer::whole(whole(0..9, 9)).unwrap().with_source(5).with_source_name("arm");
    with_rows(0..1, |rows| writer.write(rows)).unwrap();
    let two = folder.file("two", writer.finish().unwrap());
    let SeveralSources { path, sources, .. } = refusal(&[&two], plain()) else { panic!() };
    assert_eq!((&path, sources), (&two, vec![0, 5]));
    let NoSuchSource { id, known, .. } = refusal(&[&two], plain().with_source(7)) else { panic!() };
    assert_eq!((id, known), (7, vec![0, 5]));

    let data = Dataset::open([&two], &plain().with_source(5)).unwrap();
    assert_eq!((data.source_name(), data.schema().field_count()), (Some("arm"), 3));
    let Err(NoSuchRow { id, len, .. }) = data.get(&[4], &mut Batch::new()) else { panic!() };
    assert_eq!((id, len), (4, 1));
}
