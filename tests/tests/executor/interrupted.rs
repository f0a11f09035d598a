//! A save that stops halfway, on a backend of the tests' own.

use std::path::Path;
use std::process::{self, Command};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::{env, fs};

use batchwire::executor::{Backend, Component, Executor, ExecutorOptions, HostTensor, Scope};
use batchwire::{Array, BoxError, DType, Device, Nested};

use crate::suite::model::{self, assert_says};

const FOLDER: &str = "BATCHWIRE_TEST_CHECKPOINTS";
const DIED: i32 = 77;

/// Host arrays, of which one download can be made to end otherwise.
#[derive(Default)]
struct Flaky {
    downloads: AtomicUsize,
    at_second_download: OnceLock<fn() -> BoxError>,
}

impl Backend for Flaky {
    type Tensor<'a> = HostTensor<'a>;

    fn devices() -> Result<Vec<Device>, BoxError> {
        Ok(vec![Device::Host])
    }

    fn open(_: Device, _: &ExecutorOptions) -> Result<Self, BoxError> {
        Ok(Self::default())
    }

    fn describe<'t>(tensor: &'t HostTensor<'_>) -> Result<(DType, &'t [usize]), BoxError> {
        Ok((tensor.dtype(), tensor.shape()))
    }

    fn upload<'a>(
        &self,
        value: Nested<HostTensor<'a>>,
    ) -> Result<Nested<Self::Tensor<'a>>, BoxError> {
        Ok(value)
    }

    fn adopt<'a>(&self, tensor: HostTensor<'static>) -> Result<Self::Tensor<'a>, BoxError> {
        Ok(tensor)
    }

    fn download(&self, tensor: HostTensor<'_>) -> Result<Array, BoxError> {
        match (self.downloads.fetch_add(1, SeqCst), self.at_second_download.get()) {
            (1, Some(end)) => Err(end()),
            _ => Ok(Array::copy_of(tensor.view())?),
        }
    }

    fn keep(
        &self,
        value: HostTensor<'_>,
        _: Option<&HostTensor<'static>>,
    ) -> Result<HostTensor<'static>, BoxError> {
        Ok(Array::copy_of(value.view())?.into())
    }
}

/// An executor at `step`, with two variables that hold that number.
fn at_step(step: u8) -> Executor<Flaky> {
    let create = move |scope: &mut Scope<'_, Flaky>| {
        let mut variable = |name| scope.floats(name, &[1000], || step.into());
        Ok([variable("a")?, variable("b")?])
    };
    let mut executor = Executor::new(ExecutorOptions::new()).unwrap();
    executor.build([Component::new("c", create, [])], model::spaces()).unwrap();
    executor.set_step(step.into());
    executor
}

fn save_until(end: fn() -> BoxError, folder: &Path) -> Result<(), impl ToString> {
    let executor = at_step(2);
    executor.backend().unwrap().at_second_download.set(end).unwrap();
    executor.save(folder.join("model.safetensors"))
}

fn assert_latest_is_of_step_one(folder: &Path) {
    let mut executor = at_step(0);
    executor.load_latest(folder.join("model.safetensors")).unwrap();
    assert_eq!(executor.step(), 1);
    for variable in executor.variable_list(["c/a", "c/b"]).unwrap() {
        assert_eq!(variable.as_slice::<f32>().unwrap(), [1.0; 1000]);
    }
}

#[test]
fn a_save_that_fails_halfway_leaves_the_old_checkpoint_and_nothing_else() {
    let folder = tempfile::tempdir().unwrap();
    at_step(1).save(folder.path().join("model.safetensors")).unwrap();
    let outcome = save_until(|| "the device is lost".into(), folder.path());
    assert_says(outcome, r#"variable "c/b": the device is lost"#);
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 1);
    assert_latest_is_of_step_one(folder.path());
}

#[test]
fn a_process_that_dies_halfway_through_a_save_leaves_the_old_checkpoint() {
    let name = "interrupted::a_process_that_dies_halfway_through_a_save_leaves_the_old_checkpoint";
    if let Some(folder) = env::var_os(FOLDER) {
        // An exit runs no destructor, so the half-written file stays.
        return drop(save_until(|| process::exit(DIED), folder.as_ref()));
    }
    let folder = tempfile::tempdir().unwrap();
    at_step(1).save(folder.path().join("model.safetensors")).unwrap();
    let mut child = Command::new(env::current_exe().unwrap());
    let ended = child.args([name, "--exact"]).env(FOLDER, folder.path()).output().unwrap();
    assert_eq!(ended.status.code(), Some(DIED));
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 2);
    assert_latest_is_of_step_one(folder.path());
}
