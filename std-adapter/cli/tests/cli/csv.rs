use batchwire::DType;
use batchwire::schema::{Epoch, Time, TimeUnit};
use batchwire_tests::reference_data;

use crate::folder::{Folder, Outcome};

pub fn pack(file: impl AsRef<[u8]>, flags: &str) -> (Folder, Outcome) {
    let folder = Folder::with("in.csv", file);
    let outcome = folder.run(&format!("pack in.csv -o a.bwire {flags}"));
    (folder, outcome)
}

/// The table as it is written again, after `pack` has said each of `notes`.
#[track_caller]
pub fn tidy(file: impl AsRef<[u8]>, flags: &str, notes: &[&str]) -> String {
    let (folder, outcome) = pack(file, flags);
    outcome.exits(0, notes);
    folder.run("unpack a.bwire --format csv -o -").text()
}

#[track_caller]
pub fn refuses(file: &str, words: &[&str]) {
    pack(file, "").1.fails(words);
}

const CLEAN: &str = "n,t °C,x\n1,20.5,-3\n2,1021.25,40\n3,-0.125,5\n";

#[test]
fn each_way_of_saving_a_table_gives_the_clean_files_result() {
    let semicolons = CLEAN.replace(',', ";");
    let (header, rows) = CLEAN.split_once('\n').unwrap();
    let quoted = format!("\"{}", CLEAN.replace(',', "\",\"").replace('\n', "\"\n\""));
    let texts = [
        CLEAN.to_owned(),
        semicolons.clone(),
        semicolons.replace('.', ","),
        semicolons.replace('.', ",").replace("1021", "1.021"),
        semicolons.replace("1021", "1\u{202f}021").replace('-', "−").replace('4', "４"),
        format!("sep=;\n{semicolons}"),
        CLEAN.replace(',', "\t"),
        CLEAN.replace(',', "\t").replace('.', ","),
        CLEAN.replace(',', "|"),
        CLEAN.replace("t °C", "\"t °C\"").replace(',', "   "),
        CLEAN.replace("1021.25", "\"1,021.25\""),
        CLEAN.replace('\n', "\r\n"),
        CLEAN.replace('\n', "\r"),
        CLEAN.replace('\n', ",\n"),
        CLEAN.replace('\n', "\n\n  \n,,\n"),
        CLEAN.replace(',', " , "),
        quoted[..quoted.len() - 2].to_owned(),
        quoted[..quoted.len() - 1].to_owned(),
        quoted[..quoted.len() - 1].replace(',', ", "),
        format!("\u{feff}{CLEAN}"),
        format!("Run 7, on Monday\n\n{CLEAN}"),
        format!("Report,,\nRate,400,\n,,\n{CLEAN}"),
        format!("# a \"comment, with, commas\n{CLEAN}# the end\n"),
        format!("{}{CLEAN}", "# a setting\n".repeat(3000)),
        format!("# {CLEAN}"),
        format!("```csv\n{CLEAN}```\n"),
        format!("{header}\n-,°C,[m]\n{rows}"),
        CLEAN.replace("\n3,", &format!("\n{header}\n3,")),
    ];
    let utf16 =
        |text: &str, bytes: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(bytes).collect();
    let encoded: [Vec<u8>; 4] = [
        utf16(&format!("\u{feff}{CLEAN}"), u16::to_le_bytes),
        utf16(&format!("\u{feff}{CLEAN}"), u16::to_be_bytes),
        utf16(CLEAN, u16::to_le_bytes),
        CLEAN.chars().map(|letter| letter as u8).collect(),
    ];
    for file in texts.map(String::into_bytes).into_iter().chain(encoded) {
        println!("{:.200?}", String::from_utf8_lossy(&file));
        assert_eq!(tidy(&file, "", &[]), CLEAN);
    }
}

#[test]
fn a_space_in_a_row_is_not_taken_for_the_delimiter_beside_a_comma() {
    assert_eq!(tidy("a, b\n1, 234\n3, 456\n", "", &[]), "a,b\n1,234\n3,456\n");
    assert_eq!(tidy("a ,b\n1 ,2\n", "", &[]), "a,b\n1,2\n");
    assert_eq!(tidy("a b\n1,5 2,5\n", "", &[]), "a,b\n1.5,2.5\n");
    assert_eq!(tidy("t,v\n2024-01-01 10:00:00,150\n", "", &[]), "t,v\n2024-01-01T10:00:00,150\n");
    assert_eq!(tidy("a,note\n1,went 20 30 m\n", "--exclude note", &[]), "a\n1\n");
}

#[test]
fn a_table_with_no_header_keeps_its_first_row() {
    let named = "column_1,column_2\n1,NaN\n2,3.5\n";
    assert_eq!(tidy("1,\n2,3.5\n", "", &["--header-line"]), named);
    assert_eq!(tidy("1 nan\n2 3.5e0\n", "", &[]), named);
    assert_eq!(tidy("0,1\n5,6\n", "--header-line 1", &[]), "0,1\n5,6\n");
    assert_eq!(tidy("Title\n1,\n2,3.5\n", "--header-line 0", &["line 1 is left out"]), named);
    assert_eq!(tidy("t,400\n1,2\n", "", &["line 1 is taken for the header"]), "t,400\n1,2\n");
    assert_eq!(tidy(",a,a\n0,1,2\n", "", &["a_2"]), "column_1,a,a_2\n0,1,2\n");
    assert_eq!(tidy("a,b\n", "", &[]), "a,b\n");
}

#[test]
fn a_column_takes_its_type_from_all_of_its_lines() {
    let mut file = "whole,late,huge,gap,flag\n".to_owned();
    (0..5000).for_each(|row| file += &format!("{},{row},{row},{row},true\n", i64::MIN + row));
    file += "9007199254740993,0.1,18446744073709551615,,FALSE\n";
    let (folder, outcome) = pack(&file, "--rows 100");
    outcome.ok();
    let batch = folder.load("a.bwire");
    assert_eq!(batch.slice::<i64>("whole").unwrap()[4999..], [i64::MIN + 4999, (1 << 53) + 1]);
    assert_eq!(batch.slice::<f64>("late").unwrap()[4999..], [4999.0, 0.1]);
    assert_eq!(batch.slice::<u64>("huge").unwrap()[4999..], [4999, u64::MAX]);
    assert!(batch.slice::<f64>("gap").unwrap()[5000].is_nan());
    assert_eq!(batch.slice::<bool>("flag").unwrap()[4999..], [true, false]);
}

#[test]
fn no_value_is_rounded_unless_the_user_allows_it() {
    refuses("id\n9007199254740993\n0.5\n", &["\"id\"", "9007199254740993", "line 2", "--round"]);
    refuses("t\n1\n1700000000.123456789\n", &["line 3", "--round"]);
    refuses("t\n1e999\n", &["line 2", "--round"]);
    refuses("t\n1e-999\n", &["line 2", "--round"]);
    assert_eq!(tidy("t\n0.10000000000000000001\n", "--round", &[]), "t\n0.1\n");
    // As NumPy's savetxt prints 0.1.
    assert_eq!(tidy("t\n1.000000000000000056e-01\n-0\n", "", &[]), "t\n0.1\n-0.0\n");
}

#[test]
fn dates_become_integer_time_in_the_finest_unit_that_the_column_has() {
    let file = "day,utc,clock\n1970-01-03,2001-09-09T03:46:40+02:00,1:00:00\n,1969-12-31 23:59:59.5Z,00:00:00.000002\n";
    let (folder, outcome) = pack(file, "");
    outcome.ok();
    let batch = folder.load("a.bwire");
    for (name, unit, epoch, counts) in [
        ("day", TimeUnit::Days, Epoch::Local, [2, i64::MIN]),
        ("utc", TimeUnit::Milliseconds, Epoch::Utc, [1_000_000_000_000, -500]),
        ("clock", TimeUnit::Microseconds, Epoch::Elapsed, [3_600_000_000, 2]),
    ] {
        assert_eq!(batch.array(name).unwrap().time(), Some(Time::new(unit, epoch)));
        assert_eq!(batch.slice::<i64>(name).unwrap(), counts);
    }
    let written = "day,utc,clock\n1970-01-03,2001-09-09T01:46:40.000Z,01:00:00.000000\nNaT,1969-12-31T23:59:59.500Z,00:00:00.000002\n";
    assert_eq!(tidy(file, "", &[]), written);
    assert_eq!(tidy(written, "", &[]), written);
}

#[test]
fn a_date_may_be_spelled_in_many_ways() {
    for date in [
        "2024/3/14 15:04",
        "14/03/2024 15:04:00",
        "3/14/2024 3:04 PM",
        "14.3.2024 15:04",
        "14-Mar-2024 15:04",
        "\"March 14, 2024 03:04 pm\"",
    ] {
        assert_eq!(tidy(format!("t\n{date}\n"), "", &[]), "t\n2024-03-14T15:04:00\n", "{date}");
    }
    assert_eq!(tidy("t\n01/02/2024\n13/02/2024\n", "", &[]), "t\n2024-02-01\n2024-02-13\n");
    refuses("t\n2024-02-01\n2024-02-30\n", &["line 3"]);
    refuses("t\n2024-02-01 10:00\n2024-02-01 10:00Z\n", &["line 2", "line 3", "time zone"]);
}

#[test]
fn times_at_the_edges_of_their_ranges_keep_their_values() {
    for (given, flags, value) in [
        ("1/2/69", "--date-order dmy", "1969-02-01"),
        ("1/2/68", "--date-order dmy", "2068-02-01"),
        ("2024-03-14 24:00", "", "2024-03-15T00:00:00"),
        ("2024-03-14 12:30 AM", "", "2024-03-14T00:30:00"),
        ("2024-03-14 12:00 GMT+1", "", "2024-03-14T11:00:00Z"),
        ("2024-03-14 12:00-5:30", "", "2024-03-14T17:30:00Z"),
        ("2024-03-14T12:00:00.123456789+0100", "", "2024-03-14T11:00:00.123456789Z"),
        ("-100:00:01,5", "--decimal comma", "-100:00:01.500"),
    ] {
        assert_eq!(tidy(format!("t\n{given}\n"), flags, &[]), format!("t\n{value}\n"));
    }
    for text in ["16:9", "12:30.5", "23:59:60", "1:00:00.1234567891", "10:00:00:12", "13:00 PM"] {
        refuses(&format!("n;t\n1;{text}\n"), &["has text"]);
    }
}

#[test]
fn an_ambiguous_file_names_the_line_and_the_flag_that_settles_it() {
    for (file, line, flag, settled) in [
        ("t\n01/02/2024\n", "line 2", "--date-order dmy", "t\n2024-02-01\n"),
        ("t\n01/02/2024\n", "line 2", "--date-order mdy", "t\n2024-01-02\n"),
        ("t\n13/02/24\n", "line 2", "--date-order dmy", "t\n2024-02-13\n"),
        ("a;b\n1;5\n2;1,234\n", "line 3", "--decimal point", "a,b\n1,5\n2,1234\n"),
        ("a;b\n1;5\n2;1,234\n", "line 3", "--decimal comma", "a,b\n1,5.0\n2,1.234\n"),
        ("a;b\n1;5\n2;1.234\n", "line 3", "--decimal comma", "a,b\n1,5\n2,1234\n"),
        ("a,b\n1,\"1,234\"\n", "line 2", "--decimal point", "a,b\n1,1234\n"),
        ("a\n1,5\n2,25\n", "line 1", "--decimal comma", "a\n1.5\n2.25\n"),
    ] {
        refuses(file, &[line, flag]);
        assert_eq!(tidy(file, flag, &[]), settled);
    }
    refuses("left,right\nspeed,angle\n1,2\n", &["line 1", "line 2", "--header-line"]);
    assert_eq!(
        tidy("left,right\nspeed,angle\n1,2\n", "--header-line 2", &[]),
        "speed,angle\n1,2\n"
    );
    refuses("a,b,c\n1,,\nERR,ERR,ERR\n5,6,7\n", &["line 1", "line 3", "--header-line"]);
    refuses("a;b\n1;1.5\n2;2,5\n", &["line 2", "line 3", "decimal comma"]);
}

#[test]
fn a_text_column_can_be_left_out_and_stray_text_among_numbers_is_refused() {
    let file = "x,note\r\n1,\"two\r\nlines; a, b\"\r\n\r\n2,fine\r\n";
    assert_eq!(tidy(file, "", &[]), "x,note\n1,\"two\nlines; a, b\"\n2,fine\n");
    assert_eq!(tidy(file, "--exclude note", &[]), "x\n1\n2\n");
    pack(format!("{file}3\r\n"), "--exclude note").1.fails(&["line 6"]);
    refuses("x,y\nERR,1\n2,3\n4,5\n", &["\"ERR\" on line 2"]);
    refuses("x,y\n1,2\n#DIV/0!,3\n4,5\n", &["line 3"]);
    refuses("x,y\n1,2\n3,4,5\n6,7\n8,9\n", &["line 3 has 3 cells"]);
    refuses("x,y\n1,2\n3,\"4\n5,6\n", &["line 3", "quote"]);
}

/// The cells of a last column, the last of which is as its writer would spell it.
const LAST_COLUMNS: [&[&str]; 13] = [
    &["10.75", "11.25", "12.25"],
    &["10.5", "0.25", "12.25"],
    &["9.75", "9.99", "10.25"],
    &["5", "120", "-37", "104"],
    &["7", "8", "9", "10"],
    &["970", "985", "999", "1004"],
    &["007", "123", "009"],
    &["0.8312204", "0.04228127", "-0.8113459"],
    &["1.50e-03", "2.25e+01", "1.75e-02"],
    &["true", "true", "false"],
    &["1.5", "", "NaN"],
    &["2024-03-14 10:00:05", "2024-03-14 10:00:15", "2024-03-14 10:00:25"],
    &["14 Mar 2024 11:59 AM", "14 Mar 2024 1:04 PM", "14 Mar 2024 3:04 PM"],
];

/// A table's whole lines, and its last with no line end.
fn log(cells: &[&str]) -> (String, String) {
    let mut lines: Vec<_> = cells.iter().map(|cell| format!("25,{cell}")).collect();
    let last = lines.pop().unwrap();
    (format!("t,x\n{}\n", lines.join("\n")), last)
}

#[test]
fn a_log_that_is_cut_anywhere_in_its_last_line_is_reported_and_can_be_read_without_it() {
    for cells in LAST_COLUMNS {
        let ((whole, last), line) = (log(cells), format!("line {}", cells.len() + 1));
        for cut in (1..last.len()).map(|len| &last[..len]) {
            let (folder, outcome) = pack(format!("{whole}{cut}"), "");
            let said = &outcome.stderr;
            assert!(said.contains(&line), "{cut}: {said}");
            if said.contains("is left out") {
                assert_eq!(folder.load("a.bwire").rows(), cells.len() - 1, "{cut}");
            } else {
                assert!(said.contains("--last-line"), "{cut}: {said}");
            }
        }
    }
}

#[test]
fn a_last_line_that_lacks_cells_or_ends_in_a_stub_or_inside_quotes_is_left_out() {
    for cut in ["3", "3,1e", "3,1e-", "3,-", "3,.", "3,fal", "3,ov", "3,\"4", "3,4\0\0", "3,10:0"] {
        let table = tidy(format!("a,b\n1,2\n{cut}"), "", &["line 3 is cut short"]);
        assert_eq!(table, "a,b\n1,2\n", "{cut}");
    }
    refuses("a,b\n1,2\n3,ERR", &["\"ERR\" on line 3"]);
}

#[test]
fn a_whole_last_line_needs_no_line_end() {
    for (whole, last) in LAST_COLUMNS.map(log) {
        let file = whole + &last;
        assert_eq!(tidy(&file, "", &[]), tidy(file + "\n", "", &[]));
    }
    assert_eq!(tidy("a,b\n1,2\n3,4", "", &["line 3", "is kept"]), "a,b\n1,2\n3,4\n");
    // Something shows where the last value ends.
    for (file, flags) in [
        ("a\n10\n\"3\"", ""),
        ("a,\n10,\n3,", ""),
        ("a\n10 \n3 ", "--delimiter space"),
        ("a,b\n10,25\n3,2", "--exclude b"),
    ] {
        assert_eq!(tidy(file, flags, &[]), "a\n10\n3\n");
        assert_eq!(pack(file, flags).1.stderr, "");
    }
}

#[test]
fn a_last_date_with_a_short_year_first_is_not_taken_for_a_stub() {
    let table = tidy("t,day\n1,99/12/30\n2,99/12/31", "--date-order ymd", &["is kept"]);
    assert_eq!(table, "t,day\n1,1999-12-30\n2,1999-12-31\n");
}

#[test]
fn a_last_line_with_all_its_cells_is_kept_with_a_note_whatever_stands_above_it() {
    for cells in [["NaN", "12"], ["255", "0"], ["200", "87"], ["0.25", "12.5"], ["true", ""]] {
        let (whole, last) = log(&cells);
        let (file, notes) = (format!("{whole}{last}"), ["line 3", "is kept", "--last-line drop"]);
        let table = tidy(format!("{file}\n"), "", &[]);
        assert_eq!(tidy(&file, "", &notes), table);
        assert_eq!(tidy(&file, "--last-line keep", &[]), table);
        assert_eq!(tidy(&file, "--last-line drop", &[]), tidy(whole, "", &[]));
    }
}

#[test]
fn logs_that_follow_each_other_share_their_columns_types() {
    let folder = Folder::with("a.csv", "x,y\n1,2\n");
    folder.write("b.csv", "x;y\n3;4,5\n");
    folder.write("c.csv", "x,z\n1,2\n");
    folder.run("pack --concat a.csv b.csv -o a.bwire").ok();
    assert_eq!(folder.run("unpack a.bwire --format csv -o -").text(), "x,y\n1,2.0\n3,4.5\n");
    folder.run("pack --concat a.csv c.csv -o b.bwire").fails(&["c.csv", "\"z\""]);
}

#[test]
fn a_real_log_keeps_every_name_and_value() {
    let Some(data) = reference_data("a_real_log_keeps_every_name_and_value") else { return };
    let file = std::fs::read_to_string(data.join("sensors/imu-walk.csv")).unwrap();
    let (folder, outcome) = pack(&file, "");
    assert_eq!(outcome.ok().stderr, "");
    let batch = folder.load("a.bwire");
    for (place, name) in file.lines().next().unwrap().split(',').enumerate() {
        let cell = |line: &str| line.split(',').nth(place).unwrap().parse::<f64>().unwrap();
        assert_eq!(batch.array(name).unwrap().dtype(), DType::F64);
        assert_eq!(
            batch.slice::<f64>(name).unwrap(),
            file.lines().skip(1).map(cell).collect::<Vec<_>>()
        );
    }
}

#[test]
fn numbers_between_spaces_are_not_taken_for_a_date() {
    assert_eq!(tidy("ms v\n1000 1.5\n2000 2.5\n", "", &[]), "ms,v\n1000,1.5\n2000,2.5\n");
    assert_eq!(tidy("ms a b\n1000 10 20\n", "", &[]), "ms,a,b\n1000,10,20\n");
    assert_eq!(tidy("ms a b\n1000 -1 -2\n", "", &[]), "ms,a,b\n1000,-1,-2\n");
    pack("a;b\n1;1000,10,20\n", "--delimiter semicolon").1.fails(&["\"b\" has text"]);
    assert_eq!(tidy("t\n14. 3. 2024\n2024. 3. 15.\n", "", &[]), "t\n2024-03-14\n2024-03-15\n");
}

#[test]
fn a_column_of_dotted_dates_has_one_order() {
    assert_eq!(tidy("t\n01.02.2024\n", "", &[]), "t\n2024-02-01\n");
    assert_eq!(tidy("t\n01.02.2024\n01.13.2024\n", "", &[]), "t\n2024-01-02\n2024-01-13\n");
    refuses("t\n13.01.2024\n01.13.2024\n", &["line 2", "line 3"]);
    refuses("t,u\n13.01.2024,01/02/2024\n", &["--date-order"]);
}

#[test]
fn a_reading_that_only_another_column_settles_gets_a_note() {
    let notes = ["\"1,234\" on line 2", "--decimal"];
    assert_eq!(tidy("a;b\n1,234;1.5\n", "", &notes), "a,b\n1234,1.5\n");
}

#[test]
fn rows_are_not_taken_for_a_title_or_a_comment() {
    let wider = "a,b\n1,2\n3,4\na,b,c\n1,2,3\n4,5,6\n7,8,9\n";
    refuses(wider, &["lines 2 and 3", "--header-line"]);
    assert_eq!(tidy(wider, "--header-line 4", &[]), "a,b,c\n1,2,3\n4,5,6\n7,8,9\n");
    refuses("1,2\n3,4\n1,2,3\n4,5,6\n7,8,9\n", &["lines 1 and 2"]);
    refuses("a,b,c\n1,2,3\n#N/A,#N/A\n4,5,6\n", &["line 3 has 2 cells"]);
    assert_eq!(tidy("2024-01-01\n12:00\na,b\n1,2\n", "", &[]), "a,b\n1,2\n");
    refuses("v\n5\n1,5\n2,5\n", &["line 2", "--decimal comma"]);
    assert_eq!(tidy("v\n5\n1,5\n2,5\n", "--decimal comma", &[]), "v\n5.0\n1.5\n2.5\n");
    refuses("v\n5\n7\n1,5\n2,5\n3,5\n", &["lines 2 and 3"]);
    tidy("url,v\nx,1\n//host/a,2\n", "--exclude url", &["line 3", "comment"]);
    // A log that is joined late starts within a line.
    tidy("5\n1,2\n3,4\n", "", &["line 1 is left out"]);
}

#[test]
fn a_number_groups_its_thousands_with_one_kind_of_mark() {
    refuses("a;b\n1.234 567;1\n", &["\"1.234 567\" on line 2"]);
    assert_eq!(tidy("a;b\n1 234,567;1\n", "", &[]), "a,b\n1234.567,1\n");
}
