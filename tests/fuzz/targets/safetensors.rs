//! `.safetensors` files. An input is a setting, and then a file or only its JSON.

#![no_main]

use batchwire::pack;
use batchwire_fuzz::samples::{VALUES, drifting};
use batchwire_fuzz_cli::formats::{Exclusions, safetensors as ours};
use batchwire_fuzz_cli::{Contents, check_round_trip, contents, region, run};
use safetensors::SafeTensors;
use serde_json::Value;

batchwire_fuzz::target!(seeds, check);

// The bits of the setting.
const JSON: u8 = 1;
const ROUND_TRIP: u8 = 0xe0;

const CHECKPOINT: &[u8] = include_bytes!("../../data/stored/v1/model-120.safetensors");

fn seeds() -> Vec<Vec<u8>> {
    let mut seeds = vec![[&[ROUND_TRIP], CHECKPOINT].concat()];
    for value in VALUES.iter() {
        let file = run("unpack --format safetensors", &pack(value).unwrap()).unwrap();
        let (len, rest) = file.split_first_chunk().unwrap();
        seeds.push([&[JSON | ROUND_TRIP], &rest[..u64::from_le_bytes(*len) as usize]].concat());
        seeds.push([vec![ROUND_TRIP], file].concat());
    }
    seeds
}

/// The tensors are those that the safetensors crate finds.
fn check(input: &[u8]) -> Option<()> {
    let (&setting, bytes) = input.split_first()?;
    let file = if setting & JSON == 0 { bytes.to_vec() } else { file_of(bytes)? };
    let found = read(&file)?;
    let theirs = SafeTensors::deserialize(&file).unwrap();
    assert_eq!(found.len(), theirs.len());
    for (column, bytes) in &found {
        let tensor = theirs.tensor(&column.path[0]).unwrap();
        assert_eq!(tensor.dtype().to_string(), column.dtype.name().to_uppercase());
        assert_eq!(tensor.shape().get(1..).unwrap_or_default(), column.row_shape);
        assert_eq!(tensor.data(), bytes);
    }
    if setting >= ROUND_TRIP {
        check_round_trip(&file, "safetensors", read);
    }
    Some(())
}

fn read(file: &[u8]) -> Option<Contents> {
    contents(ours::read(region(file), &Exclusions::new(&[])).ok()?).ok()?
}

/// Puts the length before `json`, and as many bytes after it as its tensors say.
fn file_of(json: &[u8]) -> Option<Vec<u8>> {
    let header: Value = serde_json::from_slice(json).ok()?;
    let ends = header.as_object()?.values().filter_map(|it| it["data_offsets"][1].as_u64());
    let data = drifting(ends.max().unwrap_or(0).min(4096) as usize, 7);
    Some([&(json.len() as u64).to_le_bytes(), json, &data].concat())
}
