//! A whole logger, saved and restored.

use std::io::{self, Write};
use std::{fs, path::Path};

use batchwire_core::adapter::{Checksum, Version, Versioned};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de, ser};

use super::{Book, Draft, Logger, LoggerError, key::KeyPath, seen::Seen};
use crate::heap::Held;
use crate::stats::Stat;
use crate::stats::supplies::{Listed, check_room_to_restore, deserializing, reserve};
use crate::stream::NewFile;

#[derive(Serialize, Deserialize)]
struct Saved<Stats, Counted> {
    version: Version,
    root: bool,
    stats: Stats,
    counted: Counted,
    #[serde(default, skip_serializing_if = "Checksum::is_absent")]
    checksum: Checksum,
}

/// The keys alone, for the logger's checksum. Each stat has a checksum of its own.
struct Keys<'a, K, S>(&'a [(K, S)]);

impl<K: Serialize, V> Serialize for Keys<'_, K, V> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.0.iter().map(|(key, _)| key))
    }
}

impl Logger {
    /// Writes the state as JSON. The file is replaced only once the new one is whole and on disk.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<(), LoggerError> {
        let path = path.as_ref();
        let save = || {
            // Every stat is locked while it is serialized, so the disk is left until after.
            let mut json = Held(Vec::new());
            serde_json::to_writer(&mut json, self)?;
            let mut file = NewFile::create(path)?;
            file.write_all(&json.0)?;
            file.commit()
        };
        save().map_err(|cause| LoggerError::File { path: path.into(), cause })
    }

    /// The logger that [`save`](Self::save) wrote, on the system clock. A damaged file is refused.
    pub fn load(path: impl AsRef<Path>) -> Result<Self, LoggerError> {
        let path = path.as_ref();
        let load = || {
            let json = fs::read(path)?;
            check_room_to_restore(&json).map_err(io::Error::other)?;
            Ok(serde_json::from_slice(&json)?)
        };
        deserializing(load, |lack| io::Error::new(io::ErrorKind::OutOfMemory, lack))
            .map_err(|cause| LoggerError::File { path: path.into(), cause })
    }
}

impl Serialize for Logger {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let book = self.write();
        let (locked, mut stats) =
            (Book::lock_all(&book.stats).map_err(ser::Error::custom)?, Vec::new());
        reserve(&mut stats, locked.len()).map_err(ser::Error::custom)?;
        stats.extend(book.stats.keys().zip(locked.iter().map(|stat| &**stat)));
        let (version, root, counted) = (Version::Checked, self.root, &book.seen);
        let checksum = version.checksum(&(root, Keys(&stats), counted));
        Saved { version, root, stats, counted, checksum }.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Logger {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let saved = Saved::<Listed<(KeyPath, Stat)>, Seen>::deserialize(Versioned(deserializer))?;
        let fields = (saved.root, Keys(&saved.stats.0), &saved.counted);
        saved.version.verify(&fields, saved.checksum).map_err(de::Error::custom)?;
        let logger = Self::new(saved.root);
        let mut draft = Draft::new(&logger);
        draft.book.seen = saved.counted;
        for (path, stat) in saved.stats.0 {
            draft.insert(path, stat).map_err(de::Error::custom)?;
        }
        draft.keep();
        drop(draft);
        Ok(logger)
    }
}
