//! What an executor refuses, and why.

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;

use crate::{BoxError, Device};

/// Why an executor refused. It can be used again after any of these.
///
/// Each variant's message includes that of its cause.
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant's doc names its fields")]
pub enum ExecutorError {
    /// It has not been built.
    NotBuilt,
    /// It has been built before.
    AlreadyBuilt,
    /// It has been terminated.
    Terminated,
    /// An option, a name or a space is refused, for this `reason`.
    #[non_exhaustive]
    Definition { reason: String },
    /// There is no `what` (a method, a variable, ...) called `name`. The `near` names exist.
    #[non_exhaustive]
    Unknown { what: &'static str, name: String, near: Vec<String> },
    /// The backend lacks this `device`, and has those that are `available`.
    #[non_exhaustive]
    NoDevice { device: Device, available: Vec<Device> },
    /// The part of `method`'s arguments at `path` is refused. No call has been made.
    #[non_exhaustive]
    Argument { method: String, path: String, cause: BoxError },
    /// The constructor of `component` failed.
    #[non_exhaustive]
    Create { component: String, cause: BoxError },
    /// `method` failed, or its tensors could not be moved. The calls before it have been made.
    #[non_exhaustive]
    Method { method: String, cause: BoxError },
    /// `method` has run, and its result lacks what was selected, for this `reason`.
    #[non_exhaustive]
    Selection { method: String, reason: String },
    /// One result or one array was asked for, and this was `found`.
    #[non_exhaustive]
    NotSingle { found: String },
    /// The variable `name` cannot be made, read or set.
    #[non_exhaustive]
    Variable { name: String, cause: BoxError },
    /// The checkpoint at `path` cannot be saved or loaded.
    #[non_exhaustive]
    Checkpoint { path: PathBuf, cause: BoxError },
    /// No checkpoint has been saved as `path`, with or without a step.
    #[non_exhaustive]
    NoCheckpoint { path: PathBuf },
    /// The backend cannot open a device, or a drain of deferred frees failed.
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
        const MOST: usize = 3;
        const LONGEST: usize = 256;
        // The name may come from a file, and comparing takes the product of the lengths.
        if let Some((cut, _)) = name.char_indices().nth(LONGEST) {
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
        let near = near.iter().take(MOST).map(|&(_, other)| other.into()).collect();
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

// Names are quoted and escaped, since they are the user's text.
impl fmt::Display for ExecutorError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NotBuilt => f.write_str("the executor has not been built: call build first"),
            Self::AlreadyBuilt => f.write_str("the executor has been built already"),
            Self::Terminated => f.write_str("the executor has been terminated"),
            Self::Definition { reason } => f.write_str(reason),
            Self::Unknown { what, name, near } if near.is_empty() => {
                write!(f, "there is no {what} {name:?}")
            }
            Self::Unknown { what, name, near } => {
                let near: Vec<_> = near.iter().map(|name| format!("{name:?}")).collect();
                write!(f, "there is no {what} {name:?}; did you mean {}?", near.join(" or "))
            }
            Self::NoDevice { device, available } if available.is_empty() => {
                write!(f, "the backend cannot use {device}: it finds no device")
            }
            Self::NoDevice { device, available } => {
                let available: Vec<_> = available.iter().map(Device::to_string).collect();
                write!(f, "the backend cannot use {device}; it has {}", available.join(", "))
            }
            Self::Argument { method, path, cause } if path.is_empty() => {
                write!(f, "method {method:?}: {cause}")
            }
            Self::Argument { method, path, cause } => {
                write!(f, "method {method:?}: argument {path:?}: {cause}")
            }
            Self::Create { component, cause } => {
                write!(f, "component {component:?} cannot be created: {cause}")
            }
            Self::Method { method, cause } => write!(f, "method {method:?} failed: {cause}"),
            Self::Selection { method, reason } => write!(f, "method {method:?}: {reason}"),
            Self::NotSingle { found } => write!(f, "one was asked for, and the calls gave {found}"),
            Self::Variable { name, cause } => write!(f, "variable {name:?}: {cause}"),
            Self::Checkpoint { path, cause } => write!(f, "checkpoint {path:?}: {cause}"),
            Self::NoCheckpoint { path } => {
                write!(f, "there is no checkpoint {path:?}, with or without a step in its name")
            }
            Self::Backend(cause) => cause.fmt(f),
        }
    }
}

/// The message, since this is what `unwrap` and a failing `main` print.
impl fmt::Debug for ExecutorError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for ExecutorError {}
