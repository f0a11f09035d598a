//! What an executor refuses, and why.

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;

use crate::{BoxError, Device};

/// Why an executor refused. It can be used again after any of these.
///
/// Each variant's message includes that of its cause.
// Names are quoted and escaped, since they are the user's text.
#[derive(thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant's doc names its fields")]
pub enum ExecutorError {
    /// It has not been built.
    #[error("the executor has not been built: call build first")]
    NotBuilt,
    /// It has been built before.
    #[error("the executor has been built already")]
    AlreadyBuilt,
    /// It has been terminated.
    #[error("the executor has been terminated")]
    Terminated,
    /// An option, a name or a space is refused, for this `reason`.
    #[error("{reason}")]
    #[non_exhaustive]
    Definition { reason: String },
    /// There is no `what` (a method, a variable, ...) called `name`. The `near` names exist.
    #[error("there is no {what} {name:?}{}", did_you_mean(near))]
    #[non_exhaustive]
    Unknown { what: &'static str, name: String, near: Vec<String> },
    /// The backend lacks this `device`, and has those that are `available`.
    #[error("the backend cannot use {device}{}", what_it_has(available))]
    #[non_exhaustive]
    NoDevice { device: Device, available: Vec<Device> },
    /// The part of `method`'s arguments at `path` is refused. No call has been made.
    #[error("method {method:?}: {}{cause}", in_argument(path))]
    #[non_exhaustive]
    Argument { method: String, path: String, cause: BoxError },
    /// The constructor of `component` failed.
    #[error("component {component:?} cannot be created: {cause}")]
    #[non_exhaustive]
    Create { component: String, cause: BoxError },
    /// `method` failed, or its tensors could not be moved. The calls before it have been made.
    #[error("method {method:?} failed: {cause}")]
    #[non_exhaustive]
    Method { method: String, cause: BoxError },
    /// `method` has run, and its result lacks what was selected, for this `reason`.
    #[error("method {method:?}: {reason}")]
    #[non_exhaustive]
    Selection { method: String, reason: String },
    /// One result or one array was asked for, and this was `found`.
    #[error("one was asked for, and the calls gave {found}")]
    #[non_exhaustive]
    NotSingle { found: String },
    /// The variable `name` cannot be made, read or set.
    #[error("variable {name:?}: {cause}")]
    #[non_exhaustive]
    Variable { name: String, cause: BoxError },
    /// The checkpoint at `path` cannot be saved or loaded.
    #[error("checkpoint {path:?}: {cause}")]
    #[non_exhaustive]
    Checkpoint { path: PathBuf, cause: BoxError },
    /// No checkpoint has been saved as `path`, with or without a step.
    #[error("there is no checkpoint {path:?}, with or without a step in its name")]
    #[non_exhaustive]
    NoCheckpoint { path: PathBuf },
    /// The backend cannot open a device, or a drain of deferred frees failed.
    #[error("{0}")]
    Backend(BoxError),
}

impl ExecutorError {
    pub(super) fn definition(reason: impl fmt::Display) -> Self {
        Self::Definition { reason: reason.to_string() }
    }

    pub(super) fn variable(name: &str, cause: impl Into<BoxError>) -> Self {
        Self::Variable { name: name.into(), cause: cause.into() }
    }

    pub(super) fn unknown<'a>(
        what: &'static str,
        name: &str,
        known: impl IntoIterator<Item = &'a str>,
    ) -> Self {
        const MAX_NEAR: usize = 3;
        const MAX_CHARS: usize = 256;
        // Truncate the name: it may come from a file, and comparing takes time proportional to the
        // product of the lengths.
        if let Some((cut, _)) = name.char_indices().nth(MAX_CHARS) {
            return Self::Unknown { what, name: format!("{}…", &name[..cut]), near: Vec::new() };
        }
        let lower = name.to_lowercase();
        let likeness = |other: &str| {
            let other = other.to_lowercase();
            // A variable is often asked for without its component.
            let part = if other.contains(&lower) { 0.5 } else { 0.0 };
            strsim::normalized_damerau_levenshtein(&lower, &other).max(part)
        };
        let mut near: Vec<_> = known.into_iter().map(|other| (likeness(other), other)).collect();
        near.retain(|&(likeness, _)| likeness >= 0.5);
        near.sort_by(|a, b| b.0.total_cmp(&a.0).then(a.1.cmp(b.1)));
        let near = near.iter().take(MAX_NEAR).map(|&(_, other)| other.into()).collect();
        Self::Unknown { what, name: name.into(), near }
    }
}

/// The `what` called `name`, or an error with the near names.
pub(super) fn look_up<'m, T>(
    what: &'static str,
    known: &'m BTreeMap<String, T>,
    name: &str,
) -> Result<&'m T, ExecutorError> {
    let names = known.keys().map(String::as_str);
    known.get(name).ok_or_else(|| ExecutorError::unknown(what, name, names))
}

fn did_you_mean(near: &[String]) -> String {
    let near: Vec<_> = near.iter().map(|name| format!("{name:?}")).collect();
    if near.is_empty() { String::new() } else { format!("; did you mean {}?", near.join(" or ")) }
}

fn what_it_has(devices: &[Device]) -> String {
    let names: Vec<_> = devices.iter().map(Device::to_string).collect();
    if names.is_empty() {
        ": it finds no device".into()
    } else {
        format!("; it has {}", names.join(", "))
    }
}

fn in_argument(path: &str) -> String {
    if path.is_empty() { String::new() } else { format!("argument {path:?}: ") }
}

/// Prints the message, since `unwrap` and a failing `main` use `Debug`.
impl fmt::Debug for ExecutorError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
