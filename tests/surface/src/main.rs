//! Prints the public items in the JSON that rustdoc wrote for one crate, one a line and sorted.

use std::collections::BTreeSet;
use std::error::Error;

use serde_json::Value;

/// Every type has these, and the compiler adds to them from one release to the next.
const UNPROMISED: [&str; 3] = ["Freeze", "UnsafeUnpin", "StructuralPartialEq"];

fn main() -> Result<(), Box<dyn Error>> {
    let json = std::env::args_os().nth(1).ok_or("usage: batchwire-surface CRATE.json")?;
    let api = public_api::Builder::from_rustdoc_json(&json).omit_blanket_impls(true).build()?;
    let is_promised =
        |line: &String| !UNPROMISED.iter().any(|name| line.contains(&format!("::{name} for ")));
    let mut lines: BTreeSet<_> = api.items().map(ToString::to_string).filter(is_promised).collect();
    lines.extend(unlisted(&serde_json::from_slice(&std::fs::read(json)?)?, &lines));
    lines.iter().for_each(|line| println!("{line}"));
    Ok(())
}

/// What `public_api` leaves out: the defaults of generic parameters, and what a trait requires.
fn unlisted(documented: &Value, listed: &BTreeSet<String>) -> Vec<String> {
    let (index, mut lines) = (&documented["index"], Vec::new());
    for item in index.as_object().into_iter().flat_map(|items| items.values()) {
        let Some(name) = item["name"].as_str() else { continue };
        for inner in item["inner"].as_object().into_iter().flat_map(|kinds| kinds.values()) {
            for parameter in elements(&inner["generics"]["params"]) {
                let kind = &parameter["kind"];
                let defaults = [&kind["type"]["default"], &kind["const"]["default"]];
                lines.extend(defaults.into_iter().filter(|default| !default.is_null()).map(
                    |default| {
                        format!(
                            "default of {} in {name}: {}",
                            words(&parameter["name"]),
                            words(default)
                        )
                    },
                ));
            }
        }
        // The JSON also has the traits that seal the public ones.
        let declares = |line: &String| {
            let path =
                line.strip_prefix("pub trait ").and_then(|rest| rest.split([' ', '<']).next());
            path.is_some_and(|path| path.trim_end_matches(':').rsplit("::").next() == Some(name))
        };
        if let Some(ids) = item["inner"]["trait"]["items"].as_array()
            && listed.iter().any(declares)
        {
            let members = ids.iter().map(|id| &index[id.to_string()]);
            let required = members.filter(|member| member["inner"]["function"]["has_body"] != true);
            let names: BTreeSet<_> =
                required.filter_map(|member| member["name"].as_str()).collect();
            lines.push(format!("trait {name} requires {names:?}"));
        }
    }
    lines
}

fn elements(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

/// The texts in `value`, which name a type without the ids that differ from run to run.
fn words(value: &Value) -> String {
    let parts: Vec<_> = match value {
        Value::String(text) => return text.clone(),
        Value::Object(members) => members.values().map(words).collect(),
        other => elements(other).iter().map(words).collect(),
    };
    parts.join(" ").split_whitespace().collect::<Vec<_>>().join(" ")
}
