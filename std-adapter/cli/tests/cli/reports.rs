use batchwire::ArrayView;
use serde_json::json;

use crate::folder::{Folder, packets};

#[test]
fn inspect_lists_each_source_field_gap_and_damaged_range() {
    let mut packets = packets(4, 5);
    let len = packets[0].len();
    packets[1][50] ^= 1;
    packets.remove(3);
    let folder = Folder::with("a.bwire", packets.concat());
    let report = folder.run("inspect a.bwire --json").json();
    assert_eq!((&report["bytes"], &report["decoded_bytes"]), (&json!(4 * len), &json!(24)));
    assert_eq!(report["sources"][0]["id"], 4);
    let field = &report["sources"][0]["schemas"][0]["fields"][0];
    assert_eq!(
        [&field["name"], &field["dtype"], &field["rows"]],
        [&json!("x"), &json!("i32"), &json!(6)]
    );
    let incidents = report["incidents"].as_array().unwrap().iter();
    let incidents: Vec<_> =
        incidents.map(|i| json!([i["kind"], i["offset"], i["bytes"], i["packets"]])).collect();
    assert_eq!(
        json!(incidents),
        json!([
            ["damaged", len, len, null],
            ["missing", 2 * len, null, 1],
            ["missing", 3 * len, null, 1]
        ])
    );
    let text = folder.run("inspect a.bwire").text();
    assert!(text.contains(&format!("byte {len}: source 4: {len} bytes of a packet")), "{text}");
}

#[test]
fn the_chosen_filter_and_rows_are_those_of_the_packets() {
    let table: String = (0..1000).map(|row| format!("{}\n", 3 * row)).collect();
    let folder = Folder::with("a.csv", table);
    for filter in ["none", "delta", "sensor"] {
        folder.run(&format!("pack a.csv --rows 300 --filter {filter} --force -o a.bwire")).ok();
        let schema = &folder.run("inspect a.bwire --json").json()["sources"][0]["schemas"][0];
        let field = &schema["fields"][0];
        assert_eq!((&schema["packets"], &field["filters"]), (&json!(4), &json!([filter])));
        assert_eq!(field["ratio"], 8000.0 / field["stored_bytes"].as_f64().unwrap());
    }
}

#[test]
fn the_small_level_shrinks_a_file_that_unpacks_the_same_and_is_shown() {
    let table: String =
        (0..4000).map(|row| format!("{}\n", [7, 90_001, 3, 512][row * row / 61 % 4])).collect();
    let folder = Folder::with("a.csv", format!("state\n{table}"));
    for level in ["fast", "small"] {
        folder.run(&format!("pack a.csv --level {level} -o {level}.bwire")).ok();
        let report = folder.run(&format!("inspect {level}.bwire --json")).json();
        assert_eq!(report["sources"][0]["schemas"][0]["fields"][0]["levels"], json!([level]));
        assert!(folder.run(&format!("inspect {level}.bwire")).text().contains(level));
        folder.run(&format!("unpack {level}.bwire -o {level}.csv")).ok();
        assert!(folder.read(&format!("{level}.csv")) == folder.read("a.csv"));
    }
    assert!(folder.read("small.bwire").len() < folder.read("fast.bwire").len());
}

#[test]
fn a_file_for_the_last_release_has_only_its_filters_and_other_settings_are_misuse() {
    let table: String = (0..4000).map(|row| format!("{}\n", 2500 * row + row * row % 7)).collect();
    let folder = Folder::with("a.csv", table);
    let pack = |flags: &str| folder.run(&format!("pack a.csv --force -o a.bwire {flags}"));
    pack("--readable-by 0.1.0 --level small").exits(2, &["0.1.0", "level"]);
    pack("--readable-by 0.1.0 --filter numeric").exits(2, &["0.1.0", "filter"]);
    assert_eq!(folder.names(), ["a.csv"]);
    for (flags, filter) in [("", "numeric"), ("--readable-by 0.1.0", "sensor")] {
        pack(flags).ok();
        let report = folder.run("inspect a.bwire --json").json();
        assert_eq!(report["sources"][0]["schemas"][0]["fields"][0]["filters"], json!([filter]));
    }
}

#[test]
fn stats_leave_nans_out_and_keep_integers_exact() {
    let floats = [1.0, f32::NAN, 2.0, f32::NAN, 6.0, f32::INFINITY];
    let fields = [
        ("v", ArrayView::new(&floats, &[3, 2]).unwrap()),
        ("id", ArrayView::vector(&[(1u64 << 60) + 1, 1, 1])),
        ("far", ArrayView::vector(&[1e100, 1.0, -1e100])),
    ];
    let folder = Folder::with("a.bwire", batchwire::pack(&fields).unwrap().repeat(2));
    let fields = &folder.run("stats a.bwire --json").json()["fields"];
    assert_eq!(
        fields[0]["channels"],
        json!([
            {"name": "v[0]", "count": 6, "nans": 0, "sum": 18.0, "mean": 3.0, "min": 1.0, "max": 6.0},
            {"name": "v[1]", "count": 2, "nans": 4, "sum": "Infinity", "mean": "Infinity", "min": "Infinity", "max": "Infinity"},
        ])
    );
    assert_eq!((&fields[0]["count"], &fields[0]["min"]), (&json!(8), &json!(1.0)));
    assert_eq!(fields[1]["sum"], (1u64 << 61) + 6);
    assert_eq!(fields[2]["sum"], 2.0);

    let text = folder.run("stats a.bwire --window 4 --fields v").text();
    let line: Vec<_> = text.lines().nth(2).unwrap().split_whitespace().collect();
    assert_eq!(line, ["v[0]", "4", "0", "15.0", "3.75", "1.0", "6.0"]);
}

#[test]
fn the_plot_breaks_its_line_and_marks_the_place_where_a_packet_was_lost() {
    let mut packets = packets(0, 4);
    packets.remove(1);
    let folder = Folder::with("a.bwire", packets.concat());
    folder.run("stats a.bwire --plot a.svg").exits(0, &["missing: 1"]);
    let svg = String::from_utf8(folder.read("a.svg")).unwrap();
    let svg = roxmltree::Document::parse(&svg).unwrap();
    let paths: Vec<_> = svg.descendants().filter_map(|node| node.attribute("d")).collect();
    // The values 0, 1, 4, 5, 6 and 7, in a panel of 800 by 140.
    let line =
        "M0 140.0V140.0L160 120.0V120.0M320 60.0V60.0L480 40.0V40.0L640 20.0V20.0L800 0.0V0.0";
    assert_eq!(paths, [line, "M320 0v140"]);
    folder.run("stats a.bwire --plot a.svg").fails(&["--force"]);
}

#[test]
fn names_stay_text_wherever_they_are_written() {
    let names =
        ["=1+1", "</text><script>&", "\x1b[2J\u{9b}", "../../up", "/root", "a,\"b\"", "deg/s"];
    let fields = names.map(|name| (name, ArrayView::vector(&[1u8])));
    let folder = Folder::with("a.bwire", batchwire::pack(&fields).unwrap());

    let table = folder.run("unpack a.bwire --format csv -o -").text();
    let header = r#"'=1+1,</text><script>&,\u{1b}[2J\u{9b},../../up,"/root","a,""b""",deg/s"#;
    assert_eq!(table.lines().next(), Some(header));
    folder.pipe(table.as_bytes(), "pack - -o b.bwire").ok();
    assert_eq!(folder.load("b.bwire").slice::<i64>("=1+1").unwrap(), [1]);

    for line in
        ["inspect a.bwire", "inspect a.bwire --json", "stats a.bwire", "stats a.bwire --json"]
    {
        assert!(!folder.run(line).text().contains(['\x1b', '\u{9b}']), "{line}");
    }
    assert_eq!(folder.run("stats a.bwire --json").json()["fields"][2]["name"], names[2]);

    let svg = folder.run("stats a.bwire --plot -").text();
    let svg = roxmltree::Document::parse(&svg).unwrap();
    assert!(svg.descendants().any(|node| node.text() == Some(names[1])));

    folder.run("unpack a.bwire -o a.npz").exits(0, &["is written as"]);
    let mut zip = zip::ZipArchive::new(std::io::Cursor::new(folder.read("a.npz"))).unwrap();
    let entries: Vec<_> =
        (0..zip.len()).map(|at| zip.by_index(at).unwrap().name().unwrap().into_owned()).collect();
    assert_eq!(
        entries[2..],
        ["%1B[2J%9B.npy", "..%2F../up.npy", "%2Froot.npy", "a,\"b\".npy", "deg/s.npy"]
    );
}

#[test]
fn stats_of_a_field_and_of_a_channel_are_those_of_all_their_elements() {
    fn check<T: batchwire::Element + Into<f64> + Copy>(make: fn(i32) -> T) {
        let values: Vec<T> = (0..3 * 30_011).map(|at| make(at * 7919 % 70_001 - 35_000)).collect();
        let stats = |shape: [usize; 2]| {
            let stream = batchwire::pack(&ArrayView::new(&values, &shape).unwrap()).unwrap();
            Folder::new().pipe(&stream, "stats - --json").json()["fields"][0].take()
        };
        let (wide, narrow) = (stats([3, 30_011]), stats([30_011, 3]));
        for (field, first, step) in [(&wide, 0, 1), (&narrow, 0, 1), (&narrow["channels"][2], 2, 3)]
        {
            let floats = || values.iter().skip(first).step_by(step).map(|&value| value.into());
            let (min, max) = (floats().reduce(f64::min), floats().reduce(f64::max));
            let found = ["count", "sum", "min", "max"].map(|key| field[key].as_f64());
            assert_eq!(found, [Some(floats().count() as f64), Some(floats().sum()), min, max]);
        }
    }
    check(|value| value % 3 == 0);
    check(|value| half::f16::from_f32(value as f32));
    check(|value| half::bf16::from_f32(value as f32));
    check(|value| value as u8);
    check(|value| value as i8);
    check(|value| value as u16);
    check(|value| value as i16);
    check(|value| value as u32);
    check(|value| value);
    check(|value| value as f32);
    check(f64::from);
}
