//! Finds the packets and fields that the command line names.

use anyhow::{Result, bail, ensure};

use crate::args::Choice;
use crate::group::Group;
use crate::survey::Survey;

pub fn choose_groups<'a>(survey: &'a Survey, choice: &Choice) -> Result<Vec<&'a Group>> {
    let list = |groups: &mut dyn Iterator<Item = &Group>| {
        let describe = |group: &Group| {
            format!("--source {} --schema {:08x} ({} rows)", group.source, group.hash, group.rows)
        };
        let mut listed: Vec<_> = groups.take(10).map(describe).collect();
        listed.extend(groups.next().map(|_| "or another that `batchwire inspect` lists".into()));
        listed.join(", ")
    };
    ensure!(!survey.groups.is_empty(), "the stream has no packet that can be read");
    let is_wanted = |group: &&Group| {
        (choice.source.is_empty() || choice.source.contains(&group.source))
            && choice.schema.is_none_or(|hash| hash == group.hash)
    };
    let groups: Vec<&Group> = survey.groups.iter().filter(is_wanted).collect();
    let is_found = |id: &u32| groups.iter().any(|group| group.source == *id);
    if groups.is_empty() || !choice.source.iter().all(is_found) {
        bail!("the stream lacks that source or schema; it has {}", list(&mut survey.groups.iter()));
    }
    let several = if groups.iter().any(|group| group.schema != groups[0].schema) {
        "schemas"
    } else if groups.len() > 1 && choice.source.is_empty() {
        "sources"
    } else {
        return Ok(groups);
    };
    bail!("the stream has several {several}; choose from {}", list(&mut groups.into_iter()))
}

/// A name may hold commas, so each list is tried whole before it is split.
pub fn choose_fields(group: &Group, lists: &[String]) -> Result<Vec<usize>> {
    let names: Vec<String> = group.fields.iter().map(|field| field.column.name()).collect();
    if lists.is_empty() {
        return Ok((0..names.len()).collect());
    }
    let mut places = Vec::new();
    for list in lists {
        let wanted = if names.contains(list) { vec![&list[..]] } else { list.split(',').collect() };
        for name in wanted {
            let is_within =
                |path: &[String]| (1..path.len()).any(|end| path[..end].join("/") == name);
            let matches = |&place: &usize| {
                names[place] == name || is_within(&group.fields[place].column.path)
            };
            let found: Vec<usize> = (0..names.len()).filter(matches).collect();
            ensure!(!found.is_empty(), "the stream has no field {name:?}; it has {names:?}");
            for place in found {
                if !places.contains(&place) {
                    places.push(place);
                }
            }
        }
    }
    Ok(places)
}
