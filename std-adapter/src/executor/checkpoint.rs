//! Stores and loads every variable and the global step.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::{fs, io};

use super::error::look_up;
use super::safetensors::{self, Opened, Outline};
use super::{Backend, BoxError, Executor, ExecutorError};
use crate::stream::NewFile;
use crate::{Array, Nested};

/// The key of the step, in decimal, among the header's free text.
const STEP: &str = "global_step";

impl<B: Backend> Executor<B> {
    /// Stores every variable and the step as a safetensors file, making its folder if need be.
    /// Any old file of that name stays whole until the new one is.
    pub fn store(&self, path: impl AsRef<Path>) -> Result<(), ExecutorError> {
        let (path, model) = (path.as_ref(), self.stage.model()?);
        let outlines = model.variables.iter().map(|(name, variable)| Outline {
            name: name.clone(),
            dtype: variable.dtype(),
            shape: variable.shape().into(),
        });
        let store = || {
            path.parent().map_or(Ok(()), fs::create_dir_all)?;
            let mut file = NewFile::create(path)?;
            let text = [(STEP.into(), self.step.to_string())].into();
            safetensors::write(&mut file, outlines.collect(), text, |name| {
                Ok(self.variable(name)?)
            })?;
            Ok(file.commit()?)
        };
        store().map_err(failed_at(path))
    }

    /// Stores them with the step in the file's name, which it gives: `model.safetensors` becomes
    /// `model-120.safetensors`.
    pub fn store_with_step(&self, path: impl AsRef<Path>) -> Result<PathBuf, ExecutorError> {
        let path = with_step(path.as_ref(), self.step);
        self.store(&path).map(|()| path)
    }

    /// Sets every variable and the step from a file, which must have just these variables. If it
    /// does not fit, nothing is changed. A file with no step leaves the step as it is.
    pub fn load(&mut self, path: impl AsRef<Path>) -> Result<(), ExecutorError> {
        self.stage.model()?;
        self.load_from(path.as_ref()).map_err(failed_at(path.as_ref()))
    }

    fn load_from(&mut self, path: &Path) -> Result<(), BoxError> {
        let (model, mut file) = (self.stage.model()?, Opened::new(path)?);
        let (step, outlines) = (step_of(&file)?, file.outlines()?);
        // Checked before any is read, so that a file takes no more memory than the variables do.
        for Outline { name, dtype, shape } in &outlines {
            look_up("variable", &model.variables, name)?.check(*dtype, shape)?;
        }
        let stored: BTreeSet<_> = outlines.iter().map(|outline| &outline.name).collect();
        if let Some(name) = model.variables.keys().find(|name| !stored.contains(name)) {
            return Err(ExecutorError::variable(name, "the file lacks it").into());
        }
        let mut values = Vec::new();
        for outline in &outlines {
            values.push((outline.name.as_str(), file.read(outline)?));
        }
        self.set_variables(&Nested::<Array>::dict(values).map(Array::view))?;
        self.step = step.unwrap_or(self.step);
        Ok(())
    }

    /// Loads the checkpoint of the highest step among those stored as `path`, with or without a
    /// step in the name, and gives its name. If that one is damaged, no older one is tried; nor
    /// is any, if `path` itself is there and its step cannot be read.
    pub fn load_latest(&mut self, path: impl AsRef<Path>) -> Result<PathBuf, ExecutorError> {
        let path = path.as_ref();
        self.stage.model()?;
        let latest = latest(path).map_err(failed_at(path))?;
        let latest = latest.ok_or_else(|| ExecutorError::NoCheckpoint { path: path.into() })?;
        self.load(&latest).map(|()| latest)
    }
}

fn failed_at(path: &Path) -> impl FnOnce(BoxError) -> ExecutorError {
    |cause| ExecutorError::Checkpoint { path: path.into(), cause }
}

fn step_of(file: &Opened) -> Result<Option<u64>, String> {
    let parse = |text: &str| text.parse().map_err(|_| format!("its {STEP} is {text:?}"));
    file.text(STEP).map(parse).transpose()
}

fn with_step(path: &Path, step: u64) -> PathBuf {
    let mut name = path.file_stem().unwrap_or_default().to_owned();
    name.push(format!("-{step}"));
    if let Some(extension) = path.extension() {
        name.extend([OsStr::new("."), extension]);
    }
    path.with_file_name(name)
}

fn latest(path: &Path) -> Result<Option<PathBuf>, BoxError> {
    if path.is_dir() {
        return Err("it is a folder; give the name of the file that was stored in it".into());
    }
    let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty());
    let entries = match fs::read_dir(folder.unwrap_or(Path::new("."))) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
        entries => entries?,
    };
    let mut found = Vec::new();
    for entry in entries {
        let other = path.with_file_name(entry?.file_name());
        let stem = other.file_stem().unwrap_or_default().to_string_lossy();
        let step = stem.rsplit_once('-').and_then(|(_, digits)| digits.parse().ok());
        if step.is_some_and(|step| with_step(path, step) == other) {
            found.push((step, other));
        } else if other == path {
            found.push((step_of(&Opened::new(path)?)?, other));
        }
    }
    Ok(found.into_iter().max().map(|(_, path)| path))
}
