//! Saves and loads every variable and the global step. `docs/stored.md` describes the file.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, BufReader, Read, Write};
use std::path::{Path, PathBuf};

use batchwire_core::adapter::swap_if_big_endian;

use super::build::Variables;
use super::error::look_up;
use super::{Backend, Executor, ExecutorError};
use crate::formats::safetensors::{CHECKSUM, Checksum, Header, Outline, STEP};
use crate::stream::NewFile;
use crate::{Array, BoxError, Nested};

impl<B: Backend> Executor<B> {
    /// Saves every variable and the step as a safetensors file, making its folder if need be.
    /// Any old file of that name stays whole until the new one is.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<(), ExecutorError> {
        let (path, model) = (path.as_ref(), self.stage.model()?);
        write(path, &model.variables, self.step).map_err(failed_at(path))
    }

    /// Saves them with the step in the file's name, which it returns: `model.safetensors` becomes
    /// `model-120.safetensors`.
    pub fn save_with_step(&self, path: impl AsRef<Path>) -> Result<PathBuf, ExecutorError> {
        let path = with_step(path.as_ref(), self.step);
        self.save(&path).map(|()| path)
    }

    /// Sets every variable and the step from a file, which must have just these variables. If it
    /// does not fit or is damaged, nothing is changed. A file with no step leaves the step as it is.
    pub fn load(&mut self, path: impl AsRef<Path>) -> Result<(), ExecutorError> {
        self.stage.model()?;
        self.load_from(path.as_ref()).map_err(failed_at(path.as_ref()))
    }

    fn load_from(&mut self, path: &Path) -> Result<(), BoxError> {
        let (variables, (header, mut file)) = (&self.stage.model()?.variables, open(path)?);
        let step = step_of(&header)?;
        // Checked before any tensor is read, so that a file takes no more memory than the variables
        // do.
        check_fit(&header, variables)?;
        let (mut values, mut checksum) = (Vec::new(), Checksum::default());
        for Outline { name, shape, .. } in &header.tensors {
            let dtype = variables[name].dtype();
            let mut array = Array::zeros(dtype, shape)?;
            file.read_exact(array.bytes_mut())?;
            checksum.add(name, array.view().bytes());
            swap_if_big_endian(array.bytes_mut(), dtype.size());
            values.push((name.as_str(), array));
        }
        checksum.verify(&header)?;
        self.set_variables(&Nested::<Array>::dict(values).map(Array::view))?;
        self.step = step.unwrap_or(self.step);
        Ok(())
    }

    /// Loads the checkpoint of the highest step among those saved as `path`, with or without a step
    /// in the name, and returns its name. If that one is damaged, no older one is tried; nor is any
    /// if `path` itself is there and is damaged, since its step is then unknown.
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

/// One variable is on the host at a time, so the header is written again once the checksum is known.
fn write<B: Backend>(path: &Path, variables: &Variables<B>, step: u64) -> Result<(), BoxError> {
    let mut variables: Vec<_> = variables.values().collect();
    variables.sort_by_key(|variable| Reverse(variable.dtype().size()));
    let (step, mut checksum) = (step.to_string(), Checksum::default());
    let header = |checksum: &Checksum<'_>| {
        let text = [(STEP.into(), step.clone()), (CHECKSUM.into(), checksum.finish(&step))];
        let tensors = variables.iter().map(|v| (v.name().into(), v.dtype(), v.shape().into()));
        Header::encode(tensors, text.into())
    };
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    let mut file = NewFile::create(path)?;
    file.write_all(&header(&checksum)?)?;
    for variable in &variables {
        let mut array = variable.read()?;
        swap_if_big_endian(array.bytes_mut(), variable.dtype().size());
        checksum.add(variable.name(), array.view().bytes());
        file.write_all(array.view().bytes())?;
    }
    file.rewind()?;
    file.write_all(&header(&checksum)?)?;
    Ok(file.commit()?)
}

/// The header, and the file at its first tensor.
fn open(path: &Path) -> io::Result<(Header, impl Read + use<>)> {
    let file = File::open(path)?;
    let (size, mut file) = (file.metadata()?.len(), BufReader::new(file));
    Ok((Header::read(&mut file, size)?, file))
}

fn check_fit<B: Backend>(header: &Header, variables: &Variables<B>) -> Result<(), ExecutorError> {
    for Outline { name, dtype, shape, .. } in &header.tensors {
        let variable = look_up("variable", variables, name)?;
        let lacking = |dtype| ExecutorError::variable(name, format!("no variable can be {dtype}"));
        variable.check(*dtype.as_ref().map_err(lacking)?, shape)?;
    }
    let saved: BTreeSet<_> = header.tensors.iter().map(|outline| &outline.name).collect();
    let lacking = variables.keys().find(|name| !saved.contains(name));
    lacking.map_or(Ok(()), |name| Err(ExecutorError::variable(name, "the file lacks it")))
}

fn step_of(header: &Header) -> Result<Option<u64>, String> {
    let parse = |text: &String| text.parse().map_err(|_| format!("its {STEP} is {text:?}"));
    header.text.get(STEP).map(parse).transpose()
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
        return Err("it is a folder; give the name of the file that was saved in it".into());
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
            found.push((step_of(&open(path)?.0)?, other));
        }
    }
    let latest = found.iter().max().map(|(_, latest)| latest.clone());
    // If `path` is the latest, loading it will verify it. Otherwise verify it here, since damage to
    // its step may be why it looks older.
    if latest.as_deref() != Some(path) && found.iter().any(|(_, other)| other == path) {
        let (header, file) = open(path)?;
        header.verify(file)?;
    }
    Ok(latest)
}
