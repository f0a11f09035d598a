//! Results as strict JSON, and JSON Lines files of them.

use std::fs::{File, OpenOptions};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::{fmt, path::Path};

use batchwire_core::adapter::non_finite_name;
use serde::{Serialize, Serializer, ser};

use super::{LoggerError, Value};
use crate::heap::Held;

/// Marks a float that JSON lacks. A bare string would be ambiguous: an item may be the text "NaN".
pub(super) const FLOAT_MARK: &str = "$float";
pub(super) const FLOAT_MARK_IS_RESERVED: &str = "the name \"$float\" is reserved";

impl Value {
    /// Appends this as one line of JSON, and creates the file if there is none.
    ///
    /// No value is `null`. NaN and the infinities are `{"$float":"NaN"}`, `{"$float":"Infinity"}`
    /// and `{"$float":"-Infinity"}`.
    pub fn append_json_line(&self, path: impl AsRef<Path>) -> Result<(), LoggerError> {
        let path = path.as_ref();
        self.append(path).map_err(|cause| LoggerError::File { path: path.into(), cause })
    }

    fn append(&self, path: &Path) -> io::Result<()> {
        // The first line end is written only if the file lacks its last.
        let mut line = Held(vec![b'\n']);
        serde_json::to_writer(&mut line, self)?;
        line.write_all(b"\n")?;
        let mut file = OpenOptions::new().read(true).append(true).create(true).open(path)?;
        // Another writer's line becomes visible page by page, and without the lock would look like
        // half a line. If the file system has no locks, the results are still written.
        let is_locked = file.lock().is_ok();
        let written = file.metadata().and_then(|before| {
            let is_cut = before.len() > 0 && ends_inside_a_line(&mut file)?;
            // One write, so that lines do not mix even with no lock.
            let written = file.write_all(&line.0[usize::from(!is_cut)..]);
            // With no lock, what follows the old end may be another writer's.
            if written.is_err() && is_locked {
                _ = file.set_len(before.len());
            }
            written
        });
        // Closing would not release the lock while a forked child has the file open.
        _ = file.unlock();
        written
    }
}

/// A crash can leave half a line, which must not spoil the next one too.
fn ends_inside_a_line(file: &mut File) -> io::Result<bool> {
    let mut last = [0];
    file.seek(SeekFrom::End(-1))?;
    file.read_exact(&mut last)?;
    Ok(last != *b"\n")
}

impl Serialize for Value {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::None => serializer.serialize_none(),
            Self::Number(number) => match non_finite_name(*number) {
                Some(name) => serializer.collect_map([(FLOAT_MARK, name)]),
                None => number.serialize(serializer),
            },
            Self::Integer(integer) => integer.serialize(serializer),
            Self::Bool(flag) => flag.serialize(serializer),
            Self::Text(text) => text.serialize(serializer),
            Self::List(values) => values.serialize(serializer),
            Self::Map(map) if map.iter().any(|(name, _)| name == FLOAT_MARK) => {
                Err(ser::Error::custom(FLOAT_MARK_IS_RESERVED))
            }
            Self::Map(map) => serializer.collect_map(map.iter().map(|(name, value)| (name, value))),
        }
    }
}

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match serde_json::to_string(self) {
            Ok(json) => f.write_str(&json),
            // Only a map that uses the reserved name has no JSON form.
            Err(_) => fmt::Debug::fmt(self, f),
        }
    }
}
