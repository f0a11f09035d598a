//! Files for the parsers that read nothing else.

use std::io::Write;

use tempfile::NamedTempFile;

/// A temporary file of these bytes.
pub fn file(bytes: &[u8]) -> NamedTempFile {
    let mut file = NamedTempFile::new().unwrap();
    file.write_all(bytes).unwrap();
    file
}
