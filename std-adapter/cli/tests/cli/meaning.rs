//! Units, names and labels, in and out of the CLI.

use batchwire::stream::Writer;
use batchwire::{ArrayView, Meaning};
use serde_json::json;

use crate::csv::{pack, refuses, tidy};
use crate::folder::Folder;

fn described() -> Folder {
    let [mut accel, mut heat, mut gait] = [(); 3].map(|()| Meaning::default());
    (accel.unit, accel.scale, accel.rate_hz) = (Some("g".into()), Some(0.25), Some(50.0));
    accel.channel_names = vec!["x".into(), "<y>".into()];
    (heat.unit, heat.offset) = (Some("°C".into()), Some(25.0));
    gait.labels = [(0, "=sit".into()), (2, "run\x1b, fast".into())].into();
    let writer = Writer::whole(Vec::new()).unwrap().with_source_name("left\nwrist");
    let mut writer =
        writer.with_meaning("accel", accel).with_meaning("heat", heat).with_meaning("gait", gait);
    let fields = [
        ("accel", ArrayView::new(&[4i16, -2, 0, 1, 8, 8], &[3, 2]).unwrap()),
        ("heat", ArrayView::vector(&[0i8, 1, -1])),
        ("gait", ArrayView::vector(&[0u8, 1, 2])),
    ];
    writer.write(&fields).unwrap();
    let refusal = writer.write(&fields[..2]).unwrap_err().to_string();
    assert!(refusal.contains("gait") && refusal.contains("lacks"), "{refusal}");
    Folder::with("a.bwire", writer.finish().unwrap())
}

#[test]
fn a_table_has_names_units_and_labels_and_is_scaled_only_on_request() {
    let folder = described();
    assert_eq!(
        folder.run("unpack a.bwire --format csv -o -").text(),
        "accel.x (0.25 g),accel.<y> (0.25 g),heat (°C from 25),gait\n\
         4,-2,0,'=sit\n0,1,1,1\n8,8,-1,\"run\\u{1b}, fast\"\n"
    );
    let scaled = folder.run("unpack a.bwire --scaled --format csv -o -").text();
    assert!(scaled.starts_with("accel.x (g),accel.<y> (g),heat (°C),gait\n1.0,-0.5,25.0,'=sit\n"));
    folder.run("unpack a.bwire --scaled -o a.npz").exits(2, &["--scaled"]);
}

#[test]
fn inspect_the_plot_and_watch_show_the_meaning() {
    let folder = described();
    let text = folder.run("inspect a.bwire").text();
    let lines = [
        r"source 0 (left\nwrist): ",
        "accel: in 0.25 g; at 50 Hz; channels x, <y>",
        "0 = \"=sit\"",
    ];
    assert!(lines.iter().all(|line| text.contains(line)), "{text}");
    let source = &folder.run("inspect a.bwire --json").json()["sources"][0];
    let fields = &source["schemas"][0]["fields"];
    assert_eq!((&source["name"], &fields[0]["scale"]), (&json!("left\nwrist"), &json!(0.25)));
    assert_eq!(fields[2]["labels"][0], json!({"value": 0, "name": "=sit"}));

    let svg = folder.run("stats a.bwire --plot -").text();
    let svg = roxmltree::Document::parse(&svg).unwrap();
    for text in ["0.25 g", "accel.<y>", "°C from 25", "=sit", r"run\u{1b}, fast"] {
        assert!(svg.descendants().any(|node| node.text() == Some(text)), "{text}");
    }

    let shown = folder.pipe(&folder.read("a.bwire"), "record - --watch -o b.bwire").ok().stderr;
    let shown = Vec::from_iter(shown.split_whitespace()).join(" ");
    for part in
        [r"source 0 (left\nwrist): 3 rows accel x 8 <y> 8 (0.25 g)", r"gait run\u{1b}, fast"]
    {
        assert!(shown.contains(part), "{shown}");
    }
}

#[test]
fn a_column_of_text_becomes_labels_and_comes_back_the_same() {
    let table = "t,activity,user\n0,walk,NA\n1,\"sit, \"\"still\"\"\",u1\n2,7,u1\n3,'=1+1,é\n\
                 4,\"two\nlines\",u1\n5,walk,u2\n";
    let folder = Folder::with("a.csv", table.trim_end());
    folder.run("pack a.csv --rows 4 -o a.bwire").ok();
    assert_eq!(folder.run("unpack a.bwire --format csv -o -").text(), table);
    assert_eq!(folder.load("a.bwire").slice::<u8>("activity").unwrap(), [4, 2, 0, 1, 3, 4]);
}

#[test]
fn labels_like_formulas_stay_text_in_a_spreadsheet_and_come_back_as_they_were() {
    let table = |labels: [&str; 4]| {
        let rows = labels.into_iter().chain(["-", "+"]).map(|it| format!("1,{it}\n"));
        format!("t,side\n{}", String::from_iter(rows))
    };
    let (bare, guarded) =
        (table(["=x", "-left", "+1g", "@a"]), table(["'=x", "'-left", "'+1g", "'@a"]));
    for given in [&bare, &guarded] {
        let (folder, outcome) = pack(given, "");
        outcome.ok();
        folder
            .run("unpack a.bwire -o out.csv")
            .exits(0, &["\"+1g\" is written as '+1g", "--verbatim"]);
        assert_eq!(folder.read("out.csv"), guarded.as_bytes());
        assert_eq!(folder.run("unpack a.bwire --verbatim --format csv -o -").text(), bare);
    }
}

#[test]
fn a_label_keeps_the_padding_inside_its_quotes_and_no_other() {
    let table = "n,gait\n1,\" walk\"\n2,\"walk \"\n3,walk\n4,\" \"\n5,\" a;\n\"\"b\"\" \"\n";
    assert_eq!(tidy(table, "", &["are two labels"]), table);
    let typed = "gait,n\n  \"sit \"  ,\" 1 \"\n  walk\u{a0},2\n \"run\" ,3\n";
    assert_eq!(tidy(typed, "", &[]), "gait,n\n\"sit \",1\nwalk,2\nrun,3\n");
}

#[test]
fn names_that_start_with_a_number_are_labels_and_any_column_can_be_made_so() {
    let table = |labels: [&str; 2]| format!("t,class\n1,{}\n2,{}\n", labels[0], labels[1]);
    for labels in [["1_walk", "2_run"], ["2F", "1B"], ["1 walk", "2. run"], ["1st", "2nd"]] {
        assert_eq!(tidy(table(labels), "", &[]), table(labels));
    }
    assert_eq!(tidy(table(["1F", "2F"]), "", &["take \"F\" out"]), table(["1F", "2F"]));
    for labels in [["0.5x", "1.0x"], ["18-25", "26-35"], ["5 kg", "9 kg"], ["true", "maybe"]] {
        refuses(&table(labels), &["--labels \"class\""]);
        assert_eq!(tidy(table(labels), "--labels class", &[]), table(labels));
    }
    assert_eq!(tidy(table(["007", "7"]), "--labels class", &[]), table(["007", "7"]));
    pack(table(["a", "b"]), "--labels typo").1.fails(&["--labels names \"typo\""]);
}

#[test]
fn a_value_with_no_label_is_not_written_as_the_label_of_another() {
    let mut meaning = Meaning::default();
    meaning.labels = [(0, "7".into())].into();
    let mut writer = Writer::whole(Vec::new()).unwrap().with_meaning("gear", meaning);
    writer.write(&[("gear", ArrayView::vector(&[0u8, 7, 8]))]).unwrap();
    let folder = Folder::with("a.bwire", writer.finish().unwrap());
    assert_eq!(folder.run("unpack a.bwire --format csv -o -").text(), "gear\n7\n7 (no label)\n8\n");
}

#[test]
fn labels_are_at_most_256_and_are_shared_by_the_files_of_a_concat() {
    let table = |labels: std::ops::Range<u32>| {
        format!("x,name\n{}", String::from_iter(labels.map(|at| format!("{at},class_{at}\n"))))
    };
    let folder = Folder::with("a.csv", table(0..200));
    folder.write("b.csv", table(200..256));
    folder.write("c.csv", table(256..257));
    folder.run("pack --concat a.csv b.csv -o a.bwire").ok();
    assert_eq!(folder.run("unpack a.bwire --format csv -o -").text(), table(0..256));
    folder.run("pack --concat a.csv b.csv c.csv -o b.bwire").fails(&["256", "--exclude \"name\""]);
}

#[test]
fn a_column_that_is_mostly_numbers_does_not_become_labels() {
    let folder = Folder::with("a.csv", "t,x\n0,1.5\n1,error\n2,2.5\n");
    folder.run("pack a.csv -o a.bwire").fails(&["\"error\" on line 3"]);
}

#[test]
fn a_table_of_nothing_but_labels_needs_its_header_named() {
    let table = "gait\nwalk\nrun\n";
    let folder = Folder::with("a.csv", table);
    folder.run("pack a.csv -o a.bwire").fails(&["--header-line"]);
    folder.run("pack a.csv --header-line 1 -o a.bwire").ok();
    assert_eq!(folder.run("unpack a.bwire --format csv -o -").text(), table);
}

#[test]
fn a_first_row_with_a_label_and_a_bad_value_is_not_taken_for_part_of_the_header() {
    for (first, cell) in [("hop,#DIV/0!", "#DIV/0!"), ("walk,-", "-"), ("walk,about 1", "about 1")]
    {
        let table = format!("gait,x\n{first}\nsit,2\nwalk,3\nrun,4\n");
        refuses(&table, &[&format!("column \"x\" has text, \"{cell}\" on line 2")]);
    }
    // A tag that every line has sets no row apart, and a header may have a label for a name.
    let units = tidy("IMU,ax\nIMU,m/s2\nIMU,1\nIMU,2\n", "", &["line 2 is left out"]);
    assert_eq!(units, "IMU,ax\nIMU,1\nIMU,2\n");
    let table = "walk,x\nwalk,1\nsit,2\n";
    assert_eq!(tidy(table, "", &[]), table);
}

#[test]
fn half_of_the_labels_may_start_with_a_number() {
    let table = "load,x\n5 kg,1\nempty,2\n5 kg,3\nempty,4\n";
    assert_eq!(tidy(table, "", &[]), table);
    refuses("load,x\n5,1\nempty,2\n5,3\nempty,4\n", &["among its values"]);
}

#[test]
fn a_row_of_totals_and_labels_that_look_alike_are_kept_with_a_note() {
    for (table, note) in [
        ("gait,x\nwalk,1\nsit,2\nTotal,3\nMean,1\n", "\"Total\" on line 4 is kept"),
        ("gait,x\nWalk,1\nsit,2\nwalk.,3\n", "\"Walk\" and \"walk.\" are two labels"),
    ] {
        assert_eq!(tidy(table, "", &[note]), table);
    }
    assert_eq!(pack("op,x\nsum,1\nmax,2\nsum,3\n", "").1.ok().stderr, "");
}
