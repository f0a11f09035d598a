//! Logs as devices write them, and files that only look like tables.

use crate::csv::{pack, refuses, tidy};

const CLEAN: &str = "ax,ay,n\n0.11,-0.42,31\n0.13,-0.4,32\n0.12,-0.44,30\n";
const PAIRS: &str = "left,right\n31,290\n32,280\n30,270\n";

/// `CLEAN`'s rows, with each value after its name and `mark`, and `gap` between them.
fn labelled(mark: &str, gap: &str) -> String {
    let line = |row: &str| {
        let cells = ["ax", "ay", "n"].iter().zip(row.split(','));
        Vec::from_iter(cells.map(|(name, cell)| format!("{name}{mark}{cell}"))).join(gap) + "\r\n"
    };
    CLEAN.lines().skip(1).map(line).collect()
}

#[track_caller]
fn refuses_without_exclude(file: &str, words: &[&str]) {
    let said = pack(file, "").1.fails(words).stderr;
    assert!(!said.contains("--exclude"), "{said}");
}

#[test]
fn a_mark_that_ends_or_indents_each_row_does_not_merge_two_columns() {
    for end in [";\n", ";\r\n", "; \n", ";;;\n", "|\n", "\t\n"] {
        for table in [PAIRS, CLEAN] {
            assert_eq!(tidy(table.replace('\n', end), "", &[]), table, "{end:?}");
            assert_eq!(tidy(table.replace(',', " ").replace('\n', end), "", &[]), table, "{end:?}");
        }
    }
    assert_eq!(tidy("\tleft,right\n\t31,29\n", "", &[]), "left,right\n31,29\n");
    assert_eq!(tidy("left,right\n31,29;\n", "", &[]), "left,right\n31,29\n");
    assert_eq!(tidy("31,29;\n32,28;", "", &[]), "column_1,column_2\n31,29\n32,28\n");
    let five = "column_1,column_2,column_3,column_4,column_5\n4,1000,0.25,9.5,1.75\n4,1050,0.5,9.25,-1.5\n";
    assert_eq!(tidy("4,1000,0.25,9.5,1.75;\n4,1050,0.5,9.25,-1.5;\n", "", &[]), five);
}

#[test]
fn one_name_or_the_flag_shows_that_such_rows_are_one_column_of_decimals() {
    for file in ["price;\n31,29;\n", "price;none;\n31,29;;\n", "| price |\n|---|\n| 31,29 |\n"] {
        assert!(tidy(file, "", &[]).lines().nth(1).unwrap().starts_with("31.29"), "{file}");
    }
    tidy("31,29\t\n", "", &["--decimal comma"]);
    assert_eq!(tidy("31,29;\n", "--decimal comma", &[]), "column_1\n31.29\n");
}

#[test]
fn a_quote_that_is_never_closed_is_an_error_wherever_it_is() {
    let long = "33,27\n".repeat(200_000);
    for (file, line) in [
        ("left,\"right\n31,29\n32,28\n".to_owned(), 1),
        ("\"left,right\n31,29\n32,28\n".into(), 1),
        ("left \"right\n31 290\n32 280\n".into(), 1),
        ("left,right\n31,\"29\n32,28\n".into(), 2),
        ("left,right\n31,29\n\"32,28\n30,27".into(), 3),
        ("left,right\n31,\"29\n32,\"28\"\n".into(), 2),
        ("left,\"right\n31,29\n32,\"28\n33,27\n".into(), 1),
        (format!("left,\"right\n{long}"), 1),
        (format!("left,right\n31,\"29\n{long}"), 2),
    ] {
        refuses(&file, &[&format!("line {line}: a quote is never closed")]);
    }
    let swallowed = "n,note\n1,\"one\n2,\"two\"\n3,three\n";
    pack(swallowed, "--exclude note").1.fails(&["line 2: a quote is never closed"]);
}

#[test]
fn a_serial_monitors_stamp_becomes_a_column_of_time() {
    let stamp = |file: &str, arrow: &str| -> String {
        file.lines().map(|line| format!("14:02:11.120 {arrow} {line}\n")).collect()
    };
    let timed =
        |table: &str| format!("time,{}", table.trim_end().replace('\n', "\n14:02:11.120,")) + "\n";
    for (file, table) in [
        (CLEAN.to_owned(), CLEAN),
        (PAIRS.into(), PAIRS),
        (CLEAN.replace(',', "\t"), CLEAN),
        (CLEAN.replace(',', " "), CLEAN),
        (format!("Starting\n\n{CLEAN}# done\nax,ay,n\n"), CLEAN),
        (labelled(":", ","), CLEAN),
        ("level\n512\n".into(), "level\n512\n"),
        ("0.11,-0.42\n".into(), "column_2,column_3\n0.11,-0.42\n"),
    ] {
        for arrow in ["->", ">"] {
            assert_eq!(tidy(stamp(&file, arrow), "", &[]), timed(table), "{file}");
        }
    }
    assert_eq!(tidy(stamp("time\n5", "->"), "", &[]), "monitor_time,time\n14:02:11.120,5\n");
    let bracketed = String::from_iter(PAIRS.lines().map(|line| format!("[14:02:11.120] {line}\n")));
    assert_eq!(tidy(bracketed, "", &[]), timed(PAIRS));
    let cut = stamp("level\n512", "->") + "14:02";
    assert_eq!(tidy(cut, "", &["line 3 is cut short"]), timed("level\n512"));
}

#[test]
fn a_plotters_labels_become_the_names() {
    for mark in [":", ": ", "=", " = "] {
        for gap in [",", ", ", " ", "\t", ";", " | "] {
            assert_eq!(tidy(labelled(mark, gap), "", &[]), CLEAN, "{mark:?} {gap:?}");
        }
    }
    let rows = labelled(":", ",");
    assert_eq!(tidy(format!("Rate: 50\n1,ay:2,n:3\n{rows}"), "", &["lines 1 to 2"]), CLEAN);
    assert_eq!(tidy(format!("{rows}ax:0.1,a"), "", &["line 4 is cut short"]), CLEAN);
    assert_eq!(tidy(">Pin 1:5,Pin 2:6\n>Pin 1:7,Pin 2:8\n", "", &[]), "Pin 1,Pin 2\n5,6\n7,8\n");
    assert_eq!(tidy("10,v:1\n20,v:2\n", "", &[]), "column_1,v\n10,1\n20,2\n");
    assert_eq!(tidy("v:1,state:on\nv:2,state:off\n", "--exclude state", &[]), "v\n1\n2\n");
    refuses_without_exclude(&format!("{rows}ay:1,ax:2,n:3\n"), &["line 4", "labels"]);
}

#[test]
fn a_colon_in_a_setting_a_name_or_a_text_is_no_label() {
    assert_eq!(tidy("Rate: 50\nx\n1\n", "", &[]), "x\n1\n");
    assert_eq!(tidy("gain=2\n".repeat(9) + CLEAN, "", &["lines 1 to 9"]), CLEAN);
    assert_eq!(tidy("ch:1,ch:2\n5,6\n", "", &[]), "ch:1,ch:2\n5,6\n");
    assert_eq!(tidy("v,tag\n1,id:7\n2,id:8\n", "--exclude tag", &[]), "v\n1\n2\n");
    let times = "column_1\n2024-03-14T10:30:00\n2024-03-14T10:31:00\n";
    assert_eq!(tidy("Mar 14 2024_10:30\nMar 14 2024_10:31\n", "", &[]), times);
    assert_eq!(tidy("Mar 14 2024 10:30\nMar 14 2024 10:31\n", "", &[]), times);
}

#[test]
fn a_semicolon_starts_a_comment_unless_it_ends_an_empty_cell() {
    let file =
        ";Title, bench logger, model one\n;Rate, 50,Hz\n;Headers, time,Ax\n0.004,12\n0.024,15\n";
    let table = "column_1,column_2\n0.004,12\n0.024,15\n";
    assert_eq!(tidy(file, "", &["no line is taken for a header"]), table);
    for gap in [",", "\t", ";", " "] {
        let file = format!("; a log\n{}; the end\n", CLEAN.replace(',', gap));
        assert_eq!(tidy(file.replace("\n0.13", "\n;paused\n0.13"), "", &[]), CLEAN, "{gap:?}");
    }
    assert_eq!(tidy(format!(";{PAIRS}"), "", &[]), PAIRS);
    assert_eq!(tidy("a;b\n;2\n3;4\n", "", &[]), "a,b\nNaN,2\n3.0,4\n");
}

#[test]
fn milliseconds_may_follow_a_colon() {
    let file = "x;when;clock\n0.1;2025-02-03 08:00:00:125;8:00:01:005\n";
    assert_eq!(tidy(file, "", &[]), "x,when,clock\n0.1,2025-02-03T08:00:00.125,08:00:01.005\n");
}

#[test]
fn a_time_needs_no_leading_zeros_unless_it_may_have_been_cut() {
    let (file, table) = ("x,t\n1,2025/2/3 9:0:5\n", "x,t\n1,2025-02-03T09:00:05\n");
    assert_eq!(tidy(file, "", &[]), table);
    assert_eq!(tidy(format!("{file}2,2025/2/3 9:0:1"), "", &["line 3 is cut short"]), table);
}

#[test]
fn noise_from_a_boot_at_another_speed_gets_an_error_whose_flag_reads_the_table() {
    let noisy = |table: &str| [b"\0\xf8\x12\xe0ready\r\n", table.as_bytes()].concat();
    pack(noisy(PAIRS), "").1.fails(&["noise", "--header-line"]);
    assert_eq!(tidy(noisy(PAIRS), "--header-line 2", &[]), PAIRS);
    assert_eq!(tidy(noisy("31,29\n"), "--header-line 0", &[]), "column_1,column_2\n31,29\n");
}

#[test]
fn numbers_with_a_unit_or_a_label_are_not_taken_for_a_column_to_exclude() {
    for file in [
        "t,heat,wet\n1,20.5C,40%\n2,21.5C,41%\n",
        "t,cost\n1,$5.25\n2,$6\n",
        "t,level\n1,-0.5 V\n2,1.5 V\n",
        "t:1,heat:21.5°C\nt:2,heat:21.6°C\n",
        "Humidity: 40.00%  Heat: 21.50°C\nHumidity: 41.00%  Heat: 21.60°C\n",
        "10:00:00.100 1,2,5\n10:00:00.200 3,4,6\n",
        "a:1,2,3\na:4,5,6\n",
    ] {
        refuses_without_exclude(file, &["take any unit or other text out"]);
    }
    let words = "t,note\n1,3 retries needed\n2,10.0.0.1\n";
    assert_eq!(tidy(words, "", &[]), words);
}

#[test]
fn an_overflow_is_nan_with_a_note() {
    let table = tidy("t,gain\n10,1.50\n20,ovf\n30,2.25\n", "", &["\"ovf\" on line 3", "NaN"]);
    assert_eq!(table, "t,gain\n10,1.5\n20,NaN\n30,2.25\n");
}

#[test]
fn units_and_more_rows_of_a_header_are_left_out_with_a_note() {
    let file = "\"sep=\t\"\r\nStamp\tPulse\t\r\nms\tno_units\t\r\n1000.5\t2010\t\r\n";
    assert_eq!(tidy(file, "", &["line 3 is left out"]), "Stamp,Pulse\n1000.5,2010\n");
    assert_eq!(tidy("sep=,\nµT\n1.5\n", "", &[]), "µT\n1.5\n");
    assert_eq!(tidy("t,field\nsec,mT\n1,2\n", "", &["line 2 is left out"]), "t,field\n1,2\n");
    let (names, row) = ("Index,Day,Elapsed,Hour,Motion,Level\n", "0,1,30,8,14,1\n");
    let tall = format!("{names},,Seconds,,,Band\n,,,,,(1=low)\n,,,,,(2=high)\n{row}");
    assert_eq!(tidy(tall, "", &["lines 2 to 4 are left out"]), format!("{names}{row}"));
    refuses("left,left,right\ncount,min,max\n1,2,3\n", &["--header-line"]);
}

#[test]
fn a_preamble_that_outweighs_its_table_gets_an_error_whose_flag_reads_the_table() {
    for (setting, count) in [("\"option\",1\n", 14), ("option,1\n", 2000), ("a line\n", 2000)] {
        for table in ["loop,time,gyro\n0,1000,-2\n1,3000,-3\n", "t,x\n0.5,1\n"] {
            let file = format!("Product,Recorder\n{}{table}", setting.repeat(count));
            refuses_without_exclude(&file, &["--header-line"]);
            assert_eq!(tidy(file, &format!("--header-line {}", count + 2), &[]), table);
        }
    }
}

#[test]
fn exclude_is_not_advised_for_a_column_that_is_mostly_numbers() {
    for stray in ["2,ERR", "ERR,ERR", "Sensor reset"] {
        let file = format!("t,x\n1,5\n{stray}\n3,6\n");
        refuses_without_exclude(&file, &["line 3", "\"# \""]);
        assert_eq!(tidy(file.replace(stray, &format!("# {stray}")), "", &[]), "t,x\n1,5\n3,6\n");
    }
    let late = format!("t,x\n{}{}", "1,wait\n".repeat(1500), "2,5\n".repeat(2000));
    refuses_without_exclude(&late, &["\"wait\" on line 2"]);
    assert_eq!(tidy("t,state\n1,on\n2,7\n3,off\n", "", &[]), "t,state\n1,on\n2,7\n3,off\n");
}

#[test]
fn another_format_is_named_for_what_it_is() {
    let object = r#"{"type": "SampleBatch", "actions": [0, 1], "rewards": [1.0, NaN]}"#;
    let long = format!("[{}1]", "1.5,\n".repeat(500_000));
    for file in [
        object,
        &format!("{object}\n{object}\n"),
        &format!("\u{feff}[\n  {object},\n  {object}\n]\n"),
        "[1, 2]\n[3, 4]\n",
        "{'a': 1, 'b': 2}\n",
        &long,
        &format!("// a run\n{object}\n"),
        &format!("Ready\n{object}\n{object}\n{{\"type"),
        &format!("10:00:00.100 -> {object}\n"),
        &format!("[\n{object},\n]\n"),
        "[1, 2],\n[3, 4],\n",
    ] {
        refuses_without_exclude(file, &["it is JSON"]);
    }
    for (start, name) in [
        (&b"\x89HDF\r\n\x1a\n\0\0"[..], "HDF5"),
        (&[&[b' '; 512][..], b"\x89HDF\r\n\x1a\n"].concat(), "HDF5"),
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS"),
        (b"PAR1\x15\x04\x15\x20", "Parquet"),
        (b"\x1f\x8b\x08\0\0\0\0\0", "gzip"),
        (b"\x28\xb5\x2f\xfd\x24", "Zstandard"),
        (&[&b"PK\x03\x04"[..], &[0; 26], b"[Content_Types].xml"].concat(), "Excel"),
        (b"ARROW1\0\0", "Arrow"),
        (b"MATLAB 5.0 MAT-file, Platform", "MATLAB"),
        (b"\x80\x04\x95\x10", "pickle"),
        (b"<?xml version=\"1.0\"?>\n<a>1,2</a>\n", "XML"),
    ] {
        pack(start, "").1.fails(&[name]);
    }
}

#[test]
fn a_zip_file_of_a_table_or_of_torchs_is_named() {
    for (member, words) in [("log.csv", "extract it"), ("archive/data.pkl", "PyTorch")] {
        let mut zip = zip::ZipWriter::new(std::io::Cursor::new(Vec::new()));
        zip.start_file(member, zip::write::SimpleFileOptions::default()).unwrap();
        pack(zip.finish().unwrap().into_inner(), "").1.fails(&[words]);
    }
}

#[test]
fn a_table_that_starts_as_another_format_does_is_still_read() {
    for table in ["PAR1,PAR2\n1,2\n", "[ms],[V]\n1,2\n"] {
        assert_eq!(tidy(table, "", &[]), table);
    }
    for title in ["{\"rate\": 50}", "[Data]"] {
        assert_eq!(tidy(format!("{title}\n{CLEAN}"), "", &["line 1 is left out"]), CLEAN);
    }
    assert_eq!(tidy("{\"gain\": 2}\n".repeat(9) + CLEAN, "", &["lines 1 to 9"]), CLEAN);
    assert_eq!(tidy("{\"a\":1}\t5\n{\"a\":2}\t6\n", "--exclude column_1", &[]), "column_2\n5\n6\n");
}
