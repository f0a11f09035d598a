//! The tests that every backend of the executor passes, and what is particular to this one.

#[macro_use]
#[path = "../../../tests/tests/executor/suite/mod.rs"]
mod suite;

use std::time::Duration;

use batchwire::dealloc::{Service, ServiceOptions};
use batchwire::executor::{
    Call, Component, Executor, ExecutorError, ExecutorOptions, Scope, Space,
};
use batchwire::{ArrayView, BoxError, Device, pack};
use batchwire_cuda::{Cuda, DeviceTensor, Kernels, Uploader};

use self::suite::model::{self, Rig, floats};
use crate::double::PATIENCE;
use crate::isolation::{on_a_device, on_the_double, with_no_driver};
use crate::launches;

impl Rig for Cuda {
    type Adder = Kernels;

    fn adder(&self) -> Result<Kernels, BoxError> {
        Ok(Kernels::load(self.gpu(), launches::PTX)?)
    }

    fn add(
        &self,
        kernels: &Kernels,
        left: &DeviceTensor,
        right: &DeviceTensor,
    ) -> Result<DeviceTensor, BoxError> {
        Ok(launches::add((kernels, self.stream()), left.array(), 1.0, right.array())?)
    }
}

macro_rules! on_cuda {
    ($test:path) => {
        on_a_device(|_| $test())
    };
}
suite!(Cuda, on_cuda);

#[test]
fn a_batch_that_is_on_the_device_already_is_an_argument_with_no_other_allocation() {
    on_a_device(|_| {
        let mut executor = model::built::<Cuda>(ExecutorOptions::new());
        let gpu = executor.backend().unwrap().gpu().clone();
        let packet = pack(&ArrayView::vector(&[1.0f32, 2.0, 3.0])).unwrap();
        let tensors = Uploader::new(&gpu).unwrap().unpack(&packet).unwrap().into_tensors();
        let taken = || gpu.pool_counters().allocated + gpu.pool_counters().reused;
        let before = taken();
        let results = executor.execute([Call::new("echo_row").tensors(tensors)]).unwrap();
        assert_eq!((floats(&results[0]), taken()), (vec![1.0, 2.0, 3.0], before));
    });
}

#[test]
fn a_variable_that_is_set_to_another_has_memory_of_its_own() {
    on_a_device(|_| {
        let create = |scope: &mut Scope<'_, Cuda>| {
            let (online, target) =
                (scope.floats("a", &[2], || 1.0)?, scope.floats("b", &[2], || 2.0)?);
            target.set(online.get())?;
            assert_ne!(online.get().array().address(), target.get().array().address());
            Ok(())
        };
        let mut executor = Executor::new(ExecutorOptions::new()).unwrap();
        executor.build([Component::new("c", create, [])], model::spaces()).unwrap();
        assert_eq!(executor.variable("c/b").unwrap().as_slice::<f32>().unwrap(), [1.0; 2]);
    });
}

#[test]
fn each_component_computes_on_its_own_device() {
    on_the_double(|double| {
        let [first, second] = [0, 1].map(Device::Accelerator);
        assert_eq!(Executor::<Cuda>::available_devices().unwrap(), [first, second]);
        let mut executor = Executor::new(ExecutorOptions::new().with_device(second)).unwrap();
        let components = [model::counter::<Cuda>().with_device(first), model::mirror()];
        executor.build(components, model::spaces()).unwrap();
        assert_eq!(executor.component_devices().unwrap(), [("counter", first), ("mirror", second)]);
        assert_eq!(floats(&executor.execute([model::bump()]).unwrap()[0]), [11.0, 22.0, 33.0]);

        let elsewhere = executor.backend().unwrap().stream();
        let zeros = DeviceTensor::zeros(elsewhere, batchwire::DType::F32, &[3]).unwrap();
        let refusal = executor.execute([Call::new("bump").tensors(zeros)]).unwrap_err();
        assert!(refusal.to_string().contains("on device 1, and the stream on device 0"));
        executor.terminate(PATIENCE).unwrap();
        assert_eq!(double.get("live_device"), 0);
    });
}

#[test]
fn terminate_waits_for_the_device_and_can_be_called_again_after_a_timeout() {
    on_the_double(|double| {
        let service =
            Service::start(ServiceOptions::new().with_devices([Device::Accelerator(0)])).unwrap();
        // It has no kernels, since unloading those would block on the held work and so let it run.
        let options = ExecutorOptions::new().with_service(&service);
        let mut executor = model::echoing::<Cuda>(Space::float(&[3]), options);
        double.hold();
        let call = Call::new("echo").arg(ArrayView::vector(&[1.0f32, 2.0, 3.0]));
        assert!(executor.execute([call.indices([])]).unwrap().is_empty());
        assert!(matches!(executor.terminate(Duration::ZERO), Err(ExecutorError::Backend(_))));
        double.wait_for_polls();
        assert!(double.get("live_device") > 0);
        double.let_go();
        executor.terminate(PATIENCE).unwrap();
        assert_eq!((double.get("live_device"), double.get("live_pinned")), (0, 0));
        assert!(service.live_items().is_empty());
    });
}

#[test]
fn with_no_driver_the_executor_says_so() {
    with_no_driver(|| {
        let refusal = Executor::<Cuda>::new(ExecutorOptions::new()).unwrap_err();
        assert!(refusal.to_string().starts_with("no NVIDIA driver"), "{refusal}");
    });
}
