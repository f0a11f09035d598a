//! Results in a JSON Lines file.

use std::{fs, thread};

use batchwire::stats::{Kind, Logger, Value};
use serde_json::{Value as Json, json};

#[test]
fn nan_infinities_no_value_and_text_can_all_be_told_apart() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("results.jsonl");
    let logger = Logger::root();
    let key = "two\nlines \"é\"";
    let values =
        [f64::NAN.into(), f64::INFINITY.into(), f64::NEG_INFINITY.into(), Value::from("NaN")];
    for value in values {
        logger.log(key, Kind::Item, value).unwrap();
        logger.compile().append_json_line(&path).unwrap();
    }
    logger.compile().append_json_line(&path).unwrap();

    let text = fs::read_to_string(&path).unwrap();
    // serde_json is strict: it takes neither NaN nor Infinity as a number.
    let lines: Vec<Json> = text.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let floats = ["NaN", "Infinity", "-Infinity"].map(|name| json!({"$float": name}));
    let expected = floats.into_iter().chain([json!("NaN"), Json::Null]);
    assert_eq!(lines, expected.map(|value| json!({key: value})).collect::<Vec<_>>());
}

#[test]
fn half_a_line_from_a_crash_does_not_spoil_the_next() {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, "1\n{\"lo").unwrap();
    Value::Integer(3).append_json_line(&file).unwrap();
    assert_eq!(fs::read_to_string(&file).unwrap(), "1\n{\"lo\n3\n");
}

#[test]
fn writers_that_share_a_file_leave_whole_lines_and_no_blank_ones() {
    let file = tempfile::NamedTempFile::new().unwrap();
    // A write of many pages shows to others page by page, as if it were half a line.
    let value = Value::Text("x".repeat(50_000));
    thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| (0..100).for_each(|_| value.append_json_line(&file).unwrap()));
        }
    });
    let (text, expected) = (fs::read_to_string(&file).unwrap(), value.to_string());
    let whole = text.lines().filter(|&line| line == expected).count();
    assert_eq!((whole, text.lines().count()), (400, 400));
}

#[test]
fn a_map_that_would_read_back_as_a_float_is_refused_and_nothing_is_written() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let map = Value::Map(vec![("$float".into(), "NaN".into())]);
    assert!(map.append_json_line(&file).unwrap_err().to_string().contains("reserved"));
    assert_eq!(fs::read(&file).unwrap(), b"");
}

#[test]
fn a_file_that_cannot_be_opened_is_named() {
    let folder = tempfile::tempdir().unwrap();
    let error = Value::None.append_json_line(folder.path().join("missing/out.jsonl")).unwrap_err();
    assert!(error.to_string().contains("out.jsonl: "), "{error}");
}
