//! Prints the public items in the JSON that rustdoc wrote for one crate, one a line and sorted.

use std::collections::BTreeSet;
use std::error::Error;

/// Every type has these, and the compiler adds to them from one release to the next.
const UNPROMISED: [&str; 3] = ["Freeze", "UnsafeUnpin", "StructuralPartialEq"];

fn main() -> Result<(), Box<dyn Error>> {
    let json = std::env::args_os().nth(1).ok_or("usage: batchwire-surface CRATE.json")?;
    let api = public_api::Builder::from_rustdoc_json(json).omit_blanket_impls(true).build()?;
    let is_promised =
        |line: &String| !UNPROMISED.iter().any(|name| line.contains(&format!("::{name} for ")));
    let lines: BTreeSet<_> = api.items().map(ToString::to_string).filter(is_promised).collect();
    lines.iter().for_each(|line| println!("{line}"));
    Ok(())
}
