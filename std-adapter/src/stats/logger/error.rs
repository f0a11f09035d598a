//! What a logger refuses.

use std::{io, path::PathBuf};

use crate::stats::StatsError;

/// Why a logger refused a call, and at which key, report or file.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant's doc names its fields")]
pub enum LoggerError {
    /// The stat under `key` refused for this `cause`.
    #[error("key {key:?}: {cause}")]
    #[non_exhaustive]
    Stat { key: Vec<String>, cause: StatsError },
    /// No stat can be under `key`, for this `reason`.
    #[error("key {key:?}: {reason}")]
    #[non_exhaustive]
    BadKey { key: Vec<String>, reason: &'static str },
    /// A new `key`, or its throughput, would take the place in the results that `other` has.
    #[error("key {key:?}: it needs the same place in the results as key {other:?}")]
    #[non_exhaustive]
    KeyConflict { key: Vec<String>, other: Vec<String> },
    /// The report at `index` in the call, counted from 0, cannot be read for this `cause`.
    #[error("report {index}: {cause}")]
    #[non_exhaustive]
    Report { index: usize, cause: StatsError },
    /// The file at `path` cannot be read or written for this `cause`.
    #[error("{path}: {cause}")]
    #[non_exhaustive]
    File { path: PathBuf, cause: io::Error },
    /// The system has no random number to distinguish this logger's reports from another's.
    #[error("no random id for a report: {0}")]
    NoRandomness(io::Error),
}

impl LoggerError {
    pub(super) fn at(key: &[String]) -> impl FnOnce(StatsError) -> Self {
        |cause| Self::Stat { key: key.to_vec(), cause }
    }
}
