use batchwire::stream::Writer;
use batchwire::{ArrayView, Nested};
use rand::rngs::SmallRng;
use rand::{RngCore, SeedableRng};
use serde_json::json;

use crate::folder::{Folder, packets, packets_of};

const ARRIVALS: &[u8] = include_bytes!("../../../../tests/data/stored/v2/arrivals.bwire");
const TO_CSV: &str = "unpack a.bwire --format csv -o -";

#[test]
fn a_damaged_stream_is_refused_with_its_place_until_it_is_salvaged() {
    let mut packets = packets(0, 3);
    packets[1][50] ^= 1;
    let folder = Folder::with("a.bwire", packets.concat());
    let place = format!("byte {}", packets[0].len());
    assert_eq!(folder.run(TO_CSV).exits(3, &[&place, "--salvage"]).stdout, b"");
    let salvaged = folder.run(&format!("{TO_CSV} --salvage")).exits(0, &[&place, "damaged: 1"]);
    assert_eq!(salvaged.text(), "x\n0\n1\n4\n5\n");
}

#[test]
fn a_stream_that_starts_within_a_packet_is_damaged_and_other_files_are_no_stream() {
    Folder::with("a.bwire", &packets(0, 3).concat()[9..]).run(TO_CSV).exits(3, &["--salvage"]);
    let folder = Folder::with("a.bwire", "x,y\n1,2\n");
    folder.run(TO_CSV).fails(&["neither a stream"]);
    folder.run("inspect a.bwire").fails(&["neither a stream"]);
    Folder::with("a.bwire", b"\x1f\x8b\x08\0\0\0\0\0").run(TO_CSV).fails(&["gzip"]);
}

#[test]
fn a_stream_that_was_finished_with_no_packet_is_said_to_be_sound_and_empty() {
    let folder = Folder::with("a.bwire", Writer::whole(Vec::new()).unwrap().finish().unwrap());
    for line in [TO_CSV, "stats a.bwire"] {
        folder.run(line).fails(&["sound and empty"]);
    }
    folder.run("inspect a.bwire").ok();
    Folder::with("a.bwire", "").run(TO_CSV).fails(&["no bytes"]);
    let cut = Folder::with("a.bwire", &packets(0, 1)[0][..40]);
    cut.run(&format!("{TO_CSV} --salvage")).fails(&["no packet that can be read"]);
}

#[test]
fn a_packed_file_that_is_cut_between_packets_is_damaged() {
    let folder = Folder::new();
    let whole = folder.pipe(b"x\n1\n2\n", "pack - --rows 1 -o -").ok().stdout;
    // The end mark is a narrow header and nothing else.
    folder.write("a.bwire", &whole[..whole.len() - 40]);
    folder.run(TO_CSV).exits(3, &["--salvage"]);
    assert_eq!(
        folder.run(&format!("{TO_CSV} --salvage")).exits(0, &["unfinished"]).text(),
        "x\n1\n2\n"
    );
}

#[test]
fn a_recordings_gap_is_reported_and_is_no_error() {
    let packets = packets(0, 3);
    let folder = Folder::with("a.bwire", [&packets[0][..], &packets[2]].concat());
    assert_eq!(folder.run(TO_CSV).exits(0, &["missing: 1"]).text(), "x\n0\n1\n4\n5\n");
}

#[test]
fn sources_are_mixed_only_when_named_and_their_stamps_become_columns() {
    let (seven, nine) = (packets(7, 2), packets(9, 1));
    let folder = Folder::with("a.bwire", [&seven[0][..], &nine[0], &seven[1]].concat());
    folder.run(TO_CSV).fails(&["several sources", "--source 7", "--source 9"]);
    folder.run(&format!("{TO_CSV} --source 7,8")).fails(&["lacks that source"]);
    assert_eq!(folder.run(&format!("{TO_CSV} --source 9")).text(), "x\n0\n1\n");

    let mut expected = "packet_source,packet_boot,packet_sequence,packet_time_us,x\n".to_owned();
    for (packet, source, sequence) in [(&seven[0], 7, 0), (&nine[0], 9, 0), (&seven[1], 7, 1)] {
        let word = |at: usize| u32::from_le_bytes(packet[at..at + 4].try_into().unwrap());
        for x in 2 * sequence..2 * sequence + 2 {
            expected += &format!("{source},{},{sequence},{},{x}\n", word(15), word(22));
        }
    }
    assert_eq!(folder.run(&format!("{TO_CSV} --source 7,9 --stamps")).text(), expected);
}

#[test]
fn schemas_are_never_mixed() {
    let other = batchwire::pack(&[("y", ArrayView::vector(&[0.5f32]))]).unwrap();
    let hash = format!("{:08x}", batchwire::unpack(&other).unwrap().schema().hash());
    let folder = Folder::with("a.bwire", [packets(0, 1).concat(), other].concat());
    folder.run(TO_CSV).fails(&["several schemas", &hash]);
    assert_eq!(folder.run(&format!("{TO_CSV} --schema {hash}")).text(), "y\n0.5\n");
}

#[test]
fn fields_are_chosen_by_name_and_each_channel_is_a_column() {
    let folder = Folder::new();
    let mut writer = Writer::create(folder.path("a.bwire")).unwrap();
    for step in [10i64, 20] {
        let grid = ArrayView::new(&[1u8, 2, 3, 4], &[2, 1, 2]).unwrap();
        let obs = Nested::tuple([grid, ArrayView::vector(&[true, false])]);
        writer
            .write(&Nested::dict([("obs", obs), ("step", ArrayView::number(&step).into())]))
            .unwrap();
    }
    writer.commit().unwrap();
    assert_eq!(
        folder.run(&format!("{TO_CSV} --fields step,obs")).text(),
        "step,obs/0[0][0],obs/0[0][1],obs/1\n10,1,2,true\n10,3,4,false\n20,1,2,true\n20,3,4,false\n"
    );
    let steps = folder.run("unpack a.bwire --fields step --format npy -o -").ok().stdout;
    assert_eq!(npyz::NpyFile::new(&steps[..]).unwrap().into_vec::<i64>().unwrap(), [10, 20]);
    folder.run(&format!("{TO_CSV} --fields reward")).fails(&["\"reward\"", "\"obs/1\""]);
}

#[test]
fn fields_too_large_to_wait_in_memory_come_out_whole() {
    // With this many fields, each may hold 256 KiB.
    let long: Vec<u32> = (0..300_000).collect();
    let field = |place: usize| {
        (
            format!("f{place}"),
            ArrayView::vector(&long[place..][..if place < 3 { 290_000 } else { 5 }]),
        )
    };
    let fields: Vec<_> = (0..128).map(field).collect();
    let folder = Folder::with("a.bwire", batchwire::pack(&fields).unwrap());
    folder.run("unpack a.bwire -o a.npz").ok();
    folder.run("pack a.npz --rows 20000 -o b.bwire").ok();
    folder.run("unpack b.bwire -o b.safetensors").ok();
    let file = folder.read("b.safetensors");
    let tensors = safetensors::SafeTensors::deserialize(&file).unwrap();
    for (name, array) in fields {
        assert!(tensors.tensor(&name).unwrap().data() == array.bytes(), "{name}");
    }
}

#[test]
fn packets_in_base64_may_follow_each_other_line_by_line() {
    let mut noise = vec![0; 200_000];
    SmallRng::seed_from_u64(1).fill_bytes(&mut noise);
    let (mut lines, mut rows) = (String::new(), Vec::new());
    // Lengths that leave each kind of padding.
    for len in [1, 2, 3, noise.len(), 4] {
        let packet = batchwire::pack(&ArrayView::vector(&noise[..len])).unwrap();
        lines += &(batchwire::text::encode(&packet).unwrap() + "\r\n");
        rows.extend_from_slice(&noise[..len]);
    }
    let (folder, line) = (Folder::new(), "unpack - --format npy -o -");
    assert_eq!(folder.pipe(lines.as_bytes(), line).ok().stdout[128..], rows);
    folder.pipe(format!("{lines}AB?D").as_bytes(), line).fails(&["line 6", "not base64"]);
}

#[test]
fn stamps_for_a_vast_count_of_empty_rows_are_refused() {
    let folder = Folder::new();
    let empty = crate::arrays::npy("'|u1'", "(1000000000000, 0)", &[]);
    folder.pipe(&empty, "pack - -o a.bwire").ok();
    folder.run("unpack a.bwire --stamps -o a.npz").fails(&["stamps", "limit"]);
}

/// Two inputs of three packets each, with the 0-d `seed` 7 and 8.
fn two_runs() -> Folder {
    let folder = Folder::new();
    for (name, seed) in [("a", 7u8), ("b", 8)] {
        let fields = [
            ("x", ArrayView::vector(&[1u8, 2, 3])),
            ("y", ArrayView::vector(&[4u8, 5])),
            ("seed", ArrayView::number(&seed)),
        ];
        let packet = batchwire::pack(&fields).unwrap();
        folder.pipe(&packet, &format!("unpack - -o {name}.npz")).ok();
        folder.run(&format!("pack {name}.npz --rows 1 -o {name}.bwire")).ok();
    }
    folder
}

#[test]
fn a_0_d_value_comes_back_once_whichever_of_its_packets_is_lost() {
    let folder = two_runs();
    let joined = folder.run("pack --concat a.npz b.npz --rows 1 -o -").ok().stdout;
    let cat = |second| [folder.read("a.bwire"), folder.read(second)].concat();
    for (stream, seeds) in [(joined, "7\n8"), (cat("b.bwire"), "7\n8"), (cat("a.bwire"), "7\n7")] {
        let mut end = 0;
        for (lost, packet) in packets_of(&stream).iter().enumerate() {
            end += stream[end..].windows(packet.len()).position(|it| it == packet).unwrap();
            end += packet.len();
            let rest = [&stream[..end - packet.len()], &stream[end..]].concat();
            let table = folder.pipe(&rest, "unpack - --salvage --fields seed --format csv -o -");
            assert_eq!(table.text(), format!("seed\n{seeds}\n"), "without packet {lost}");
            let counted = &folder.pipe(&rest, "stats - --fields seed --json").json()["fields"][0];
            assert_eq!(counted["count"], 2, "without packet {lost}");
        }
    }
}

#[test]
fn stamps_follow_the_rows_of_the_chosen_fields() {
    let folder = two_runs();
    for (fields, sequences) in [("x", &[0, 1, 2][..]), ("seed,y", &[0, 1]), ("seed", &[0])] {
        folder.run(&format!("unpack a.bwire --stamps --fields {fields} --force -o c.npz")).ok();
        folder.run("pack c.npz --force -o c.bwire").ok();
        assert_eq!(folder.load("c.bwire").slice::<u64>("packet_sequence").unwrap(), sequences);
    }
    folder.run("unpack a.bwire --stamps -o d.npz").fails(&["--stamps", "differ in rows"]);

    let (one, two) = (ArrayView::vector(&[1u8]), ArrayView::vector(&[1u8, 2]));
    let crossed = [(one, two), (two, one)].map(|(x, y)| batchwire::pack(&[("x", x), ("y", y)]));
    let stream = crossed.map(Result::unwrap).concat();
    folder.pipe(&stream, "unpack - --stamps -o d.npz").fails(&["differ in rows"]);
}

#[test]
fn each_row_gets_its_index_and_times_in_a_table_and_in_arrays() {
    let folder = Folder::with("a.bwire", ARRIVALS);
    let options = "--reorder-window 1 --add row_wall_time_us,row_index --add row_time_us";
    let table = folder.run(&format!("{TO_CSV} {options}")).exits(0, &["(rows 23 to 26)"]).text();
    let indices = Vec::from_iter((0..8).chain(11..23).chain(27..43i64));
    let line = |n: &i64| {
        let time = (1 << 32) - 2_000_000 + 100_010 * n;
        format!("{n},{time},2026-01-01T00:00:0{}.{}00000Z,{n}\n", n / 10, n % 10)
    };
    let rows: String = indices.iter().map(line).collect();
    assert_eq!(table, format!("row_index,row_time_us,row_wall_time_us,n\n{rows}"));

    folder.run(&format!("unpack a.bwire {options} -o a.npz")).ok();
    folder.run("pack a.npz -o b.bwire").ok();
    assert_eq!(folder.load("b.bwire").slice::<i64>("row_index").unwrap(), indices);
    let stats = folder.run(&format!("stats a.bwire {options} --json")).json();
    assert_eq!(
        [&stats["fields"][0]["name"], &stats["fields"][0]["max"]],
        [&json!("row_index"), &json!(42)]
    );
}

#[test]
fn inspect_places_each_hole_and_gives_each_boots_clock() {
    let folder = Folder::with("a.bwire", ARRIVALS);
    let found = folder.run("inspect a.bwire --reorder-window 1 --json").json();
    let holes = Vec::from_iter(found["incidents"].as_array().unwrap().iter().map(|it| &it["hole"]));
    let hole =
        |first, rows, dropped| json!({"first_index": first, "rows": rows, "dropped": dropped});
    assert_eq!(holes, [&hole(8, 3, 3), &hole(23, 4, 0)]);
    assert_eq!([&found["report"]["rows_lost"], &found["clocks"][0]["arrivals"]], [4, 9]);
    assert!(folder.run("inspect a.bwire").text().contains("drifts +100.0 ppm"));
}

#[test]
fn a_value_that_cannot_be_known_is_marked_and_explained() {
    let stream = include_bytes!("../../../../tests/data/faults/queue-overflow.bwire");
    let line = format!("{TO_CSV} --add row_index,row_time_us,packet_wall_time_us");
    let notes = ["row_index is -1 in 800 rows", "row_time_us is -1 in 900", "no arrival times"];
    let table = Folder::with("a.bwire", stream).run(&line).exits(0, &notes).text();
    assert!(table.contains("\n99,-1,NaT,99\n-1,-1,NaT,100\n"));
}

#[test]
fn a_late_packet_is_out_of_order_with_a_note_until_a_window_is_given() {
    let sent = packets(0, 3);
    let folder = Folder::with("a.bwire", [0, 2, 1].map(|at| &sent[at][..]).concat());
    let as_they_came = folder.run(TO_CSV).exits(0, &["late: 1", "--reorder-window"]);
    assert_eq!(as_they_came.text(), "x\n0\n1\n4\n5\n2\n3\n");
    let ordered = folder.run(&format!("{TO_CSV} --reorder-window 1"));
    assert_eq!(
        (ordered.stderr.clone(), ordered.text()),
        ("".into(), "x\n0\n1\n2\n3\n4\n5\n".into())
    );
}

#[test]
fn padding_and_a_ring_need_no_salvage() {
    let sent = packets(0, 2);
    let padded = |fill| [&[fill; 300][..], &sent[0], &[fill; 7], &sent[1], &[fill; 99]].concat();
    assert_eq!(Folder::with("a.bwire", padded(0xff)).run(TO_CSV).text(), "x\n0\n1\n2\n3\n");
    let zeroed = Folder::with("a.bwire", padded(0));
    zeroed.run(TO_CSV).exits(3, &["--salvage"]);
    assert_eq!(zeroed.run(&format!("{TO_CSV} --zero-padding")).text(), "x\n0\n1\n2\n3\n");

    let dump = include_bytes!("../../../../tests/data/faults/flash-ring.bin");
    let line = "unpack - --ring --add packet_clock_us --format csv -o -";
    let table = Folder::new().pipe(dump, line).exits(0, &["at byte 29335"]).text();
    let time = |line: &str| line.split_once(',').unwrap().0.parse::<u64>().unwrap();
    let times = Vec::from_iter(table.lines().skip(1).map(time));
    assert!(times.len() == 5539 && times.is_sorted());
}

#[test]
fn a_compact_save_is_refused_by_name_and_not_unpacked_without_its_frames() {
    let saved = include_bytes!("../../../../tests/data/stored/v2/replay-compact.bwire");
    let folder = Folder::with("a.bwire", saved);
    for flags in ["", " --all-sources"] {
        folder.run(&format!("unpack a.bwire -o a.npz{flags}")).fails(&["a compact save"]);
    }
}
