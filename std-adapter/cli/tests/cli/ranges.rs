//! Ranges of rows and of times, and every source at once.

use batchwire::dataset::DatasetOptions;
use batchwire::schema::{Time, TimeUnit};
use batchwire::stream::Writer;
use batchwire::{ArrayView, Batch, Dataset, pack};
use serde_json::json;

use crate::arrays::npy;
use crate::folder::{Folder, packets, packets_of};

const TO_CSV: &str = "unpack a.bwire --format csv -o -";

/// The cells of a table's only column.
#[track_caller]
fn column(folder: &Folder, flags: &str) -> Vec<i32> {
    let table = folder.run(&format!("{TO_CSV} {flags}")).text();
    table.lines().skip(1).map(|line| line.parse().unwrap()).collect()
}

fn packed(table: &str) -> Folder {
    let folder = Folder::with("a.csv", table);
    folder.run("pack a.csv --rows 2 -o a.bwire").ok();
    folder
}

fn array(file: &[u8]) -> (Vec<u64>, &[u8]) {
    let mut data = file;
    (npyz::NpyHeader::from_reader(&mut data).unwrap().shape().to_vec(), data)
}

#[test]
fn rows_are_sliced_as_in_python_and_count_only_those_that_came() {
    let mut sent = packets(1, 5);
    sent.remove(2);
    let folder = Folder::with("a.bwire", sent.concat());
    let all = [0, 1, 2, 3, 6, 7, 8, 9];
    for (slice, rows) in
        [("1:5", 1..5), (":3", 0..3), ("-3:", 5..8), ("3:-4", 3..4), ("7:99", 7..8)]
    {
        assert_eq!(column(&folder, &format!("--rows {slice}")), all[rows.clone()], "{slice}");
        let file = folder.run(&format!("unpack a.bwire --rows {slice} --format npy -o -")).ok();
        let expected = Vec::from_iter(all[rows.clone()].iter().flat_map(|x| x.to_le_bytes()));
        assert_eq!(array(&file.stdout), (vec![rows.len() as u64], &expected[..]));
    }
    let table = folder.run(&format!("{TO_CSV} --rows 1:4 --add row_index")).text();
    assert_eq!(table, "row_index,x\n1,1\n2,2\n3,3\n");
}

#[test]
fn stats_and_their_plot_are_of_the_range_and_a_window_is_its_end() {
    let mut sent = packets(1, 5);
    sent.remove(2);
    let folder = Folder::with("a.bwire", sent.concat());
    let figures = |flags: &str| {
        let field = &folder.run(&format!("stats a.bwire --json {flags}")).json()["fields"][0];
        json!([field["count"], field["sum"]])
    };
    assert_eq!(figures("--rows 1:6"), json!([5, 1 + 2 + 3 + 6 + 7]));
    assert_eq!(figures("--rows 1:6 --window 2"), json!([2, 6 + 7]));
    let plot = |rows: &str| folder.run(&format!("stats a.bwire --plot - --rows {rows}")).text();
    assert!(plot("1:6").contains(">row 1<") && plot("1:6").contains(">row 5<"));
    let marks = ["1:6", ":3", "5:"].map(|rows| plot(rows).matches("class='loss'").count());
    assert_eq!(marks, [1, 0, 0]);
}

#[test]
fn times_that_wrap_go_back_or_start_again_give_the_rows_of_the_dataset() {
    // The clock wraps in the second packet, and the third is of another boot.
    let (ticks, mut stream) =
        ([[65_000u16, 65_400, 65_300], [65_535, 4, 200], [7, 65, 200]], vec![]);
    for boot in [0..2, 2..3] {
        let mut writer = Writer::recording(&mut stream).unwrap();
        for at in boot {
            let time = Time::elapsed(TimeUnit::Milliseconds);
            let (t, x) = (ArrayView::vector(&ticks[at]), [0, 1, 2].map(|row| 3 * at as i32 + row));
            let fields = [("t", t.with_time(time).unwrap()), ("x", ArrayView::vector(&x))];
            writer.write(&fields).unwrap();
        }
    }
    let folder = Folder::with("a.bwire", stream);
    let data = Dataset::open([folder.path("a.bwire")], &DatasetOptions::new()).unwrap();
    let cases: [(_, _, &[i32]); 4] = [
        ("--start 65300 --stop 65400", 65_300..65_400, &[2]),
        ("--start 65.4s --stop 00:01:05.736", 65_400..65_736, &[1, 3, 4]),
        ("--stop 200ms", -1..200, &[6, 7]),
        ("--start 65 --stop 65001", 65..65_001, &[0, 7, 8]),
    ];
    for (flags, millis, expected) in cases {
        assert_eq!(column(&folder, &format!("--fields x {flags}")), expected, "{flags}");
        let part = data.between_ns(millis.start * 1_000_000..millis.end * 1_000_000).unwrap();
        let mut batch = Batch::new();
        part.slice(0..part.len(), &mut batch).unwrap();
        assert_eq!(batch.slice::<i32>("x").unwrap(), expected, "{flags}");
    }
}

#[test]
fn dates_and_named_fields_give_times_and_a_row_with_no_time_is_in_no_range() {
    let folder = packed(
        "day,t,n,x\n2024-03-14 10:00,0.1,10,0\n2024-03-14 23:59,0.3,20,1\n,,30,2\n\
         2024-03-15 00:00,0.7,40,3\n",
    );
    let rows = |flags: &str| column(&folder, &format!("--fields x {flags}"));
    assert_eq!(rows("--stop 2024-03-15"), [0, 1]);
    assert_eq!(rows("--start 2024-03-14T23:59"), [1, 3]);
    assert_eq!(rows("--time t --start -1 --stop 0.7"), [0, 1]);
    assert_eq!(rows("--time t --start 300ms"), [1, 3]);
    assert_eq!(rows("--time n --start 20 --stop 40"), [1, 2]);

    let refuses = |flags: &str, why| drop(folder.run(&format!("{TO_CSV} {flags}")).fails(&[why]));
    refuses("--start 5s", "times are dates");
    refuses("--start 2024-03-14T10:00Z", "no time zone");
    refuses("--time t --start 2024-03-14", "times are elapsed");
    refuses("--time n --start 20ms", "bare number");
    refuses("--time m --start 20", "no field \"m\"");
    refuses("--start 2025-01-01", "from 2024-03-14T10:00:00 to 2024-03-15T00:00:00");
    refuses("--rows 4:", "has 4 rows");
    refuses("--wall-clock --start 0", "--arrivals");
}

#[test]
fn a_bound_is_rounded_as_a_time_in_an_f32_was() {
    let (t, x) = ([0.6f32, 0.7, 0.8, 0.9], [6i32, 7, 8, 9]);
    let packet = pack(&[("t", ArrayView::vector(&t)), ("x", ArrayView::vector(&x))]).unwrap();
    let folder = Folder::with("a.bwire", packet);
    assert_eq!(column(&folder, "--fields x --time t --start 0.7 --stop 0.9"), [7, 8]);
    let data = Dataset::open([folder.path("a.bwire")], &DatasetOptions::new().with_time("t"));
    let part = data.unwrap().between_ns(700_000_000..900_000_000).unwrap();
    let mut batch = Batch::new();
    part.slice(0..part.len(), &mut batch).unwrap();
    assert_eq!(batch.slice::<i32>("x").unwrap(), [7, 8]);
}

#[test]
fn a_time_that_nanoseconds_cannot_hold_is_refused_and_not_clamped() {
    let folder = packed("millis,day\n1700000000000.5,2024-03-14\n1700000000020.5,1600-01-01\n");
    for name in ["millis", "day"] {
        let why = format!("{name:?} has a time that is over 292 years");
        folder.run(&format!("{TO_CSV} --time {name} --start 0")).fails(&[why.as_str()]);
        let data = Dataset::open([folder.path("a.bwire")], &DatasetOptions::new().with_time(name));
        assert!(data.unwrap().times_ns().unwrap_err().to_string().contains(&why));
    }
}

#[test]
fn a_range_that_is_wrong_is_refused_and_leaves_no_file() {
    let folder = packed("x\n1\n2\n");
    let run = |flags: &str| folder.run(&format!("unpack a.bwire -o a.npz {flags}"));
    for (flags, why) in [
        ("--rows 5", "colon"),
        ("--rows 0:9:2", "colon"),
        ("--rows 5:5", "no rows"),
        ("--rows :1 --start 0", "cannot be used with"),
        ("--time x", "--start"),
        ("--start soon", "--start \"soon\""),
        ("--stop nan", "--stop \"nan\""),
        ("--stop 01/02/2024", "2024-03-14"),
        ("--time x --start 2 --stop 1", "later than --start"),
    ] {
        run(flags).exits(2, &[why]);
    }
    run("--start 0").fails(&["no recording", "--time"]);
    folder.write("b.npy", npy("'|u1'", "(3,)", &[1, 2, 3]));
    folder.run("pack a.csv b.npy -o b.bwire").ok();
    folder.run("stats b.bwire --rows :1").fails(&["differ in rows", "--fields"]);
    assert_eq!(folder.names(), ["a.bwire", "a.csv", "b.bwire", "b.npy"]);
}

#[test]
fn a_0_d_value_comes_with_the_rows_that_it_stands_beside() {
    let mut writer = Writer::whole(Vec::new()).unwrap();
    for at in 0..3u8 {
        let rows = [2 * at, 2 * at + 1];
        writer.write(&[("n", ArrayView::number(&at)), ("x", ArrayView::vector(&rows))]).unwrap();
    }
    let folder = Folder::with("a.bwire", writer.finish().unwrap());
    assert_eq!(folder.run(&format!("{TO_CSV} --rows 3:5")).text(), "n,x\n1,3\n2,4\n");
    assert_eq!(column(&folder, "--fields x --time n --start 1 --stop 2"), [2, 3]);
    assert_eq!(column(&folder, "--fields n --rows 1:"), [1, 2]);
    let values = |flags: &str| {
        let file = folder.run(&format!("unpack a.bwire --format safetensors -o - {flags}")).ok();
        let tensor = safetensors::SafeTensors::deserialize(&file.stdout).unwrap().tensor("n");
        tensor.map(|tensor| (tensor.shape().to_vec(), tensor.data().to_vec())).unwrap()
    };
    assert_eq!(values("--rows 3:5"), (vec![2], vec![1, 2]));
    assert_eq!(values("--rows 2:3"), (vec![1], vec![1]));

    // This one is in every packet, and comes back once.
    folder.write("n.npy", npy("'|u1'", "()", &[9]));
    folder.write("x.npy", npy("'|u1'", "(6,)", &[0; 6]));
    folder.run("pack n.npy x.npy --rows 2 --force -o a.bwire").ok();
    assert_eq!(values("--rows 3:"), (vec![], vec![9]));
}

#[test]
fn a_range_cuts_through_blocks_and_through_rows_that_are_spread_over_packets() {
    let data = Vec::from_iter(0..251u8).repeat(13_200);
    let folder = Folder::with("in.npy", npy("'|u1'", "(3, 1104400)", &data));
    for flags in ["", "--packet-limit 1"] {
        folder.run(&format!("pack in.npy --filter none --force -o a.bwire {flags}")).ok();
        let file = folder.run("unpack a.bwire --rows 1:2 --format npy -o -").ok().stdout;
        assert!(array(&file) == (vec![1, 1_104_400], &data[1_104_400..][..1_104_400]), "{flags}");
    }
}

#[test]
fn a_packet_outside_the_range_is_not_decoded() {
    let folder = Folder::with("in.npy", npy("'|u1'", "(3000,)", &[7; 3000]));
    folder.run("pack in.npy --rows 1000 --filter none -o a.bwire").ok();
    let mut file = folder.read("a.bwire");
    let sent = packets_of(&file);
    // LZ4 has a 7, and then a match one byte back. It is made to reach before the block.
    let packet = &mut file[sent[0].len()..][..sent[1].len()];
    let at = packet.windows(3).rposition(|bytes| bytes == [7, 1, 0]).unwrap();
    packet[at + 2] = 0xff;
    let crc = |bytes: &[u8]| batchwire_core::adapter::crc32(0, bytes).to_le_bytes();
    let checksum = crc(&[&packet[40..], &packet[..34]].concat());
    packet[34..38].copy_from_slice(&checksum);
    let check = crc(&packet[..38]);
    packet[38..40].copy_from_slice(&check[..2]);
    folder.write("a.bwire", file);
    for line in [TO_CSV, "unpack a.bwire --format npy -o -", "stats a.bwire"] {
        folder.run(&format!("{line} --rows :1000")).ok();
        folder.run(&format!("{line} --rows 2000:")).ok();
        folder.run(&format!("{line} --rows :1001")).fails(&["the packet at byte"]);
    }
}

/// An IMU, a source whose name would lead out of the folder, and one that changes its schema.
fn three_sources() -> Folder {
    let mut stream = Vec::new();
    for (source, name, field) in [(1, "imu", "x"), (2, "../up", "y"), (3, "a", "x"), (3, "a", "z")]
    {
        let writer = Writer::recording(&mut stream).unwrap().with_source(source);
        let mut writer = writer.with_source_name(name);
        for first in [10 * source, 10 * source + 2] {
            let (values, t) = ([first, first + 1], [first % 10, first % 10 + 1].map(f64::from));
            let fields = [(field, ArrayView::vector(&values)), ("t", ArrayView::vector(&t))];
            writer.write(&fields).unwrap();
        }
    }
    Folder::with("a.bwire", stream)
}

#[test]
fn all_sources_are_written_as_each_would_be_alone() {
    let folder = three_sources();
    let report = folder.run("inspect a.bwire --json").json();
    let hash = |at: usize| report["sources"][2]["schemas"][at]["hash"].as_str().unwrap();
    let each = [0, 1].map(|at| (format!("a.{}", hash(at)), format!("3 --schema {}", hash(at))));
    let each = [[("imu".into(), "1".into()), ("2".into(), "2".into())], each].concat();
    for (format, flags) in [("csv", "--stamps"), ("npz", ""), ("safetensors", "--rows 1:3")] {
        let line = format!("unpack a.bwire {flags}");
        folder.run(&format!("{line} --all-sources -o o.{format}")).exits(0, &["o.imu."]);
        for (name, source) in &each {
            let alone = folder.run(&format!("{line} --source {source} --format {format} -o -"));
            assert_eq!(folder.read(&format!("o.{name}.{format}")), alone.ok().stdout, "{name}");
        }
    }
    assert_eq!(folder.names().len(), 1 + 3 * 4);
}

#[test]
fn all_sources_take_the_fields_that_they_have_and_appear_together_or_not_at_all() {
    let folder = three_sources();
    let run = |flags: &str| folder.run(&format!("unpack a.bwire --all-sources {flags}"));
    run("--format csv -o -").exits(2, &["a file for each source"]);
    run("--format csv -o out/").exits(2, &["a file's name"]);
    run("--start 1:30 -o o.csv").exits(2, &["--start \"1:30\"", "hours and seconds"]);
    run("--fields x,w -o o.csv").fails(&["no field \"w\""]);
    run("-o o.npy").fails(&["source 1", "one field"]);
    folder.write("o.2.csv", "old");
    run("-o o.csv").fails(&["o.2.csv", "--force"]);
    assert_eq!(folder.names(), ["a.bwire", "o.2.csv"]);

    run("--source 1,2 --fields x,y --time t --start 1s --stop 3s --force -o o.csv").ok();
    assert_eq!(
        [folder.read("o.imu.csv"), folder.read("o.2.csv")],
        [b"x\n11\n12\n", b"y\n21\n22\n"]
    );
    run("--fields y -o p.npy").ok();
    assert_eq!(folder.names(), ["a.bwire", "o.2.csv", "o.imu.csv", "p.2.npy"]);
}
