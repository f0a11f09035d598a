//! Compares what scripts can rely on with `tests/surface/cli.txt`.

use std::collections::BTreeSet;
use std::path::Path;

use batchwire::schema::{Epoch, Time, TimeUnit};
use batchwire::stream::Writer;
use batchwire::{ArrayView, Nested};
use clap::CommandFactory;
use serde_json::Value;

use crate::args::Program;
use crate::folder::{Folder, packets, packets_of};

type Facts = BTreeSet<String>;

#[test]
fn the_commands_flags_exit_codes_and_json_are_those_of_the_snapshot() {
    let (mut facts, mut program) = (Facts::new(), Program::command());
    program.build();
    describe_command(&program, "batchwire", &mut facts);
    describe_output(&mut facts);

    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/surface/cli.txt");
    if std::env::var_os("BATCHWIRE_UPDATE").is_some_and(|value| !value.is_empty()) {
        std::fs::write(&path, String::from_iter(facts.iter().map(|it| format!("{it}\n")))).unwrap();
    }
    let kept: Facts = std::fs::read_to_string(path).unwrap().lines().map(Into::into).collect();
    let went = kept.difference(&facts).map(|fact| format!("- {fact}\n"));
    let came = facts.difference(&kept).map(|fact| format!("+ {fact}\n"));
    let changes: String = went.chain(came).collect();
    assert!(changes.is_empty(), "the surface changed. BATCHWIRE_UPDATE=1 accepts it.\n{changes}");
}

fn describe_command(command: &clap::Command, name: &str, facts: &mut Facts) {
    facts.insert(name.into());
    facts.extend(command.get_all_aliases().map(|alias| format!("{name}: alias {alias}")));
    let call = |arg: &clap::Arg| match arg.get_long() {
        Some(long) => format!("--{long}"),
        None => format!("argument {}", arg.get_index().unwrap()),
    };
    for arg in command.get_arguments() {
        let action = arg.get_action();
        let mut own = Vec::new();
        if action.takes_values() {
            own.push(format!("takes {}", arg.get_value_names().unwrap_or_default().join(" ")));
            own.extend(
                arg.get_default_values().iter().map(|it| format!("default {}", it.display())),
            );
            for value in arg.get_possible_values() {
                own.extend(value.get_name_and_aliases().map(|it| format!("value {it:?}")));
            }
        }
        own.extend(matches!(action, clap::ArgAction::Append).then(|| "may be repeated".into()));
        own.extend(arg.is_required_set().then(|| "required".into()));
        own.extend(arg.get_short().map(|short| format!("short -{short}")));
        own.extend(arg.get_all_aliases().into_iter().flatten().map(|it| format!("alias --{it}")));
        own.extend(arg.get_value_delimiter().map(|mark| format!("split at {mark:?}")));
        let conflicts = command.get_arg_conflicts_with(arg).into_iter();
        own.extend(conflicts.map(|other| format!("not with {}", call(other))));
        facts.insert(format!("{name} {}", call(arg)));
        facts.extend(own.iter().map(|fact| format!("{name} {}: {fact}", call(arg))));
    }
    // Under `help`, clap lists each command again.
    for inner in command.get_subcommands().filter(|_| command.get_name() != "help") {
        describe_command(inner, &format!("{name} {}", inner.get_name()), facts);
    }
}

fn describe_output(facts: &mut Facts) {
    let folder = Folder::with("a.bwire", eventful_stream());
    let help = folder.run("--help").text();
    for line in help.split_once("Exit codes:\n").unwrap().1.lines() {
        facts.insert(format!("exit code {}", Vec::from_iter(line.split_whitespace()).join(" ")));
    }
    let refusal = folder.run("inspect a.bwire --limit none=1").stderr;
    let names = refusal.split_once("the names are ").unwrap().1.split(';').next().unwrap();
    facts.extend(names.split(", ").map(|name| format!("limit {name}")));
    for line in ["inspect", "stats --source 1", "stats --source 1 --window 1"] {
        let (command, json) = (line.split(' ').next().unwrap(), format!("{line} a.bwire --json"));
        describe_json(&folder.run(&json).json(), &format!("json {command} "), facts);
    }
    // Some keys appear only for meanings, arrival notes, a late packet or a ring.
    let data = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/data");
    for (file, flags) in [
        ("stored/v2/meaning.bwire", ""),
        ("stored/v2/level-small.bwire", ""),
        ("stored/v2/arrivals.bwire", ""),
        ("faults/flash-ring.bin", " --ring"),
    ] {
        let folder = Folder::with("a.bwire", std::fs::read(data.join(file)).unwrap());
        let json = folder.run(&format!("inspect a.bwire --json{flags}")).json();
        describe_json(&json, "json inspect ", facts);
    }
    let table = folder.run("unpack a.bwire --source 1 --stamps --salvage --format csv -o -").text();
    let columns = table.split(',').take_while(|name| *name != "grid[0]");
    facts.extend(columns.enumerate().map(|(at, name)| format!("stamp column {at}: {name}")));
}

fn describe_json(value: &Value, path: &str, facts: &mut Facts) {
    let kind = match value {
        Value::Object(items) => {
            let inner = |(key, value)| describe_json(value, &format!("{path}.{key}"), facts);
            return items.iter().for_each(inner);
        }
        Value::Array(items) => {
            return items.iter().for_each(|it| describe_json(it, &format!("{path}[]"), facts));
        }
        // These are the CLI's words, and not the input's.
        Value::String(word)
            if !matches!(
                path.rsplit('.').next(),
                Some("name" | "hash" | "message" | "filters[]" | "unit" | "channel_names[]")
            ) =>
        {
            &format!("{word:?}")
        }
        Value::String(_) => "text",
        Value::Number(_) => "number",
        Value::Bool(_) => "bool",
        Value::Null => "null",
    };
    facts.insert(format!("{path}: {kind}"));
}

/// Source 1 has a field of each kind, and source 2 an incident of each kind.
fn eventful_stream() -> Vec<u8> {
    let time = |unit, epoch| ArrayView::vector(&[1i64]).with_time(Time::new(unit, epoch)).unwrap();
    let floats = [f32::INFINITY, f32::NEG_INFINITY, f32::NAN, 1.0];
    let fields = [
        ("grid", ArrayView::new(&floats, &[1, 4]).unwrap()),
        ("none", ArrayView::new::<u8>(&[], &[1, 0]).unwrap()),
        ("seed", ArrayView::number(&7u8)),
        ("a", time(TimeUnit::Days, Epoch::Local)),
        ("b", time(TimeUnit::Milliseconds, Epoch::Utc)),
        ("c", time(TimeUnit::Nanoseconds, Epoch::Elapsed)),
    ];
    let mut writer = Writer::recording(Vec::new()).unwrap().with_source(1);
    writer.write(&fields).unwrap();
    let kinds = writer.finish().unwrap();

    let mut writer = Writer::recording(Vec::new()).unwrap().with_source(2).with_schema_interval(0);
    for key in ["x", "x", "y", "z"] {
        writer.write(&Nested::dict([(key, ArrayView::vector(&[1u8]))])).unwrap();
        writer.count_dropped(1);
    }
    let late = packets_of(&writer.finish().unwrap())[1..].concat();
    let mut link = packets(2, 4);
    *link[1].last_mut().unwrap() ^= 1;
    let mut whole = Vec::new();
    Writer::whole(&mut whole).unwrap().with_source(2).write(&fields).unwrap();
    [&b"noise"[..], &kinds, &late, &link.concat(), &link[3], &whole].concat()
}
