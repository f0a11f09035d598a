//! `batchwire inspect`.

use std::io::Write;

use anyhow::Result;
use batchwire::adapter::{Column, Group, IndexedField};
use batchwire::stream::{Event, Incident, Mode, Notice, Report, RingInput};
use chrono::DateTime;
use serde_json::{Value, json};

use crate::args::Inspect;
use crate::output::Output;
use crate::survey::Survey;
use crate::terminal::{self, printable};

pub fn run(args: &Inspect) -> Result<()> {
    let survey = Survey::of(&args.input, Mode::Salvage, args.reading, &args.limits)?;
    let mut out = Output::stdout();
    if args.json { write_json(&survey, &mut out) } else { write_text(&survey, &mut out) }?;
    out.commit()
}

/// There may be any number, so they are read again instead of being kept.
fn for_each_notice(
    survey: &Survey,
    mut each: impl FnMut(Notice) -> std::io::Result<()>,
) -> Result<()> {
    let each = |event: Event<'_>| match event {
        Event::Notice(notice) => Ok(each(notice)?),
        _ => Ok(()),
    };
    survey.stream.read("listing", |reader| survey.index.reread(reader, each))
}

fn ratio(decoded: u64, encoded: u64) -> Option<f64> {
    (encoded > 0).then(|| decoded as f64 / encoded as f64)
}

fn decoded(survey: &Survey) -> u64 {
    survey.index.groups.iter().flat_map(|group| &group.fields).map(|field| field.decoded).sum()
}

fn groups_of(survey: &Survey, source: u32) -> impl Iterator<Item = &Group> {
    survey.index.groups.iter().filter(move |group| group.source == source)
}

/// The source's most recent name.
fn name_of(survey: &Survey, source: u32) -> Option<&str> {
    groups_of(survey, source).filter_map(|group| group.source_name.as_deref()).last()
}

fn meaning_in_words(column: &Column) -> Option<String> {
    let meaning = &column.meaning;
    let labels = meaning.labels.iter().map(|(value, name)| format!("{value} = {name:?}"));
    let list =
        |what, all: &[String]| (!all.is_empty()).then(|| format!("{what} {}", all.join(", ")));
    let parts = [
        column.unit_in_words().map(|unit| format!("in {unit}")),
        meaning.rate_hz.map(|rate| format!("at {rate} Hz")),
        list("channels", &meaning.channel_names),
        list("labels", &Vec::from_iter(labels)),
    ];
    let parts = Vec::from_iter(parts.into_iter().flatten());
    (!parts.is_empty()).then(|| format!("{}: {}", column.name(), parts.join("; ")))
}

fn write_text(survey: &Survey, out: &mut Output) -> Result<()> {
    let ratio = |a, b| ratio(a, b).map_or("-".into(), |ratio| format!("{ratio:.2}"));
    let (bytes, decoded) = (survey.stream.file.len(), decoded(survey));
    writeln!(out, "bytes: {bytes}, decoded: {decoded}, ratio: {}", ratio(decoded, bytes))?;
    writeln!(out, "{}", survey.index.report)?;
    survey.ring_note().iter().try_for_each(|note| writeln!(out, "{note}"))?;
    for (source, report) in &survey.index.sources {
        let name =
            name_of(survey, *source).map_or(String::new(), |it| format!(" ({})", printable(it)));
        writeln!(out, "\nsource {source}{name}: {report}")?;
        for group in groups_of(survey, *source) {
            writeln!(
                out,
                "schema {:08x}: packets: {}, rows: {}",
                group.hash, group.packets, group.rows
            )?;
            let headings =
                ["field", "row", "filter", "level", "rows", "decoded", "stored", "ratio"];
            let mut rows = vec![headings.map(String::from).to_vec()];
            rows.extend(group.fields.iter().map(|field| {
                vec![
                    field.column.name(),
                    field.column.type_in_words()
                        + if field.has_rows { "" } else { " (0-d)" }
                        + if field.is_flattened { " (flattened)" } else { "" },
                    field.filters.iter().cloned().collect::<Vec<_>>().join(", "),
                    field.levels.iter().cloned().collect::<Vec<_>>().join(", "),
                    field.rows.to_string(),
                    field.decoded.to_string(),
                    field.encoded.to_string(),
                    ratio(field.decoded, field.encoded),
                ]
            }));
            terminal::table(out, 4, || rows.iter().cloned())?;
            for line in group.fields.iter().filter_map(|field| meaning_in_words(&field.column)) {
                writeln!(out, "  {}", printable(&line))?;
            }
        }
    }
    let mut gap = "\n";
    for (source, boot, clock) in survey.index.clocks.iter() {
        let zero = DateTime::from_timestamp_micros(clock.wall_time_us(0));
        let zero = zero.map_or("no date".into(), |zero| format!("{:?}Z", zero.naive_utc()));
        let (drift, arrivals) = (clock.drift_ppm(), clock.arrivals());
        write!(out, "{}source {source}, boot number {boot}: ", std::mem::take(&mut gap))?;
        writeln!(
            out,
            "its clock was 0 at {zero}, and drifts {drift:+.1} ppm ({arrivals} arrivals)"
        )?;
    }
    let mut gap = "\n";
    for_each_notice(survey, |notice| writeln!(out, "{}{notice}", std::mem::take(&mut gap)))?;
    if let Some(left_out) = &survey.index.left_out {
        writeln!(out, "{left_out}")?;
    } else if survey.index.report.is_lossless() {
        writeln!(out, "\nnothing is lost or damaged")?;
    }
    Ok(())
}

fn write_json(survey: &Survey, out: &mut Output) -> Result<()> {
    let field = |field: &IndexedField| {
        let meaning = &field.column.meaning;
        let labels =
            meaning.labels.iter().map(|(value, name)| json!({"value": value, "name": name}));
        json!({
            "name": field.column.name(),
            "dtype": field.column.dtype.name(),
            "row_shape": field.has_rows.then_some(&field.column.row_shape),
            "flattened": field.is_flattened,
            "time": field.column.time_in_words(),
            "unit": meaning.unit,
            "scale": meaning.scale,
            "offset": meaning.offset,
            "rate_hz": meaning.rate_hz,
            "channel_names": meaning.channel_names,
            "labels": Value::from_iter(labels),
            "rows": field.rows,
            "filters": field.filters,
            "levels": field.levels,
            "decoded_bytes": field.decoded,
            "stored_bytes": field.encoded,
            "ratio": ratio(field.decoded, field.encoded),
        })
    };
    let schema = |group: &Group| {
        let (hash, fields) = (format!("{:08x}", group.hash), group.fields.iter().map(field));
        json!({"hash": hash, "packets": group.packets, "rows": group.rows, "fields": Value::from_iter(fields)})
    };
    let source = |(id, report): &(u32, Report)| {
        let schemas = Value::from_iter(groups_of(survey, *id).map(schema));
        json!({"id": id, "name": name_of(survey, *id), "report": counts(report), "schemas": schemas})
    };
    let clocks = survey.index.clocks.iter().map(|(source, boot_number, clock)| {
        json!({
            "source": source,
            "boot_number": boot_number,
            "arrivals": clock.arrivals(),
            "drift_ppm": clock.drift_ppm(),
            "zero_wall_time_us": clock.wall_time_us(0),
        })
    });
    let summary = json!({
        "clocks": Value::from_iter(clocks),
        "ring_start": survey.stream.ring.as_ref().map(RingInput::start),
        "bytes": survey.stream.file.len(),
        "decoded_bytes": decoded(survey),
        "ratio": ratio(decoded(survey), survey.stream.file.len()),
        "report": counts(&survey.index.report),
        "sources": Value::from_iter(survey.index.sources.iter().map(source)),
    });
    let summary = terminal::json(&summary);
    write!(out, "{},\"incidents\":[", &summary[..summary.len() - 1])?;
    let mut comma = "";
    for_each_notice(survey, |notice| {
        write!(out, "{}\n{}", std::mem::replace(&mut comma, ","), incident(notice))
    })?;
    Ok(writeln!(out, "]}}")?)
}

pub fn counts(report: &Report) -> Value {
    json!({
        "lossless": report.is_lossless(),
        "packets": report.packets,
        "rows": report.rows,
        "bytes_skipped": report.bytes_skipped,
        "damaged": report.damaged,
        "missing": report.missing,
        "before_joining": report.before_joining,
        "repeated": report.repeated,
        "rows_dropped": report.rows_dropped,
        "reboots": report.reboots,
        "schema_changes": report.schema_changes,
        "before_schema": report.before_schema,
        "unreadable": report.unreadable,
        "unfinished": report.unfinished,
        "late": report.late,
        "rows_lost": report.rows_lost,
        "padding_bytes": report.padding_bytes,
    })
}

fn incident(notice: Notice) -> Value {
    let (kind, amount) = match notice.incident {
        Incident::Skipped { bytes, .. } => ("skipped", Some(("bytes", bytes))),
        Incident::Damaged { bytes, .. } => ("damaged", Some(("bytes", bytes))),
        Incident::Missing(packets) => ("missing", Some(("packets", packets))),
        Incident::JoinedLate(packets) => ("joined_late", Some(("packets", packets))),
        Incident::Dropped(rows) => ("dropped", Some(("rows", rows))),
        Incident::Repeated => ("repeated", None),
        Incident::Reboot => ("reboot", None),
        Incident::SchemaChange => ("schema_change", None),
        Incident::BeforeSchema => ("before_schema", None),
        Incident::Unreadable(_) => ("unreadable", None),
        Incident::Unfinished => ("unfinished", None),
        Incident::Late { .. } => ("late", None),
        _ => ("other", None),
    };
    let message = notice.to_string();
    let mut value =
        json!({"kind": kind, "offset": notice.offset, "source": notice.source, "message": message});
    if let Some((unit, amount)) = amount {
        value[unit] = amount.into();
    }
    if let Some(hole) = notice.hole {
        value["hole"] =
            json!({"first_index": hole.first_index, "rows": hole.rows, "dropped": hole.dropped});
    }
    value
}
