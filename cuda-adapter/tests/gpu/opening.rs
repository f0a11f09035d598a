//! Finding and opening devices, and what is said when that fails.

use std::ptr;

use batchwire::dealloc::{Service, ServiceError, ServiceOptions};
use batchwire_cuda::{Error, Gpu, GpuOptions, Stream, devices};
use cust::context::{Context, CurrentContext};
use cust::device::Device;
use cust::memory::{DeviceBuffer, LockedBuffer};
use cust::sys;

use crate::double::PATIENCE;
use crate::isolation::{on_a_device, on_the_double, with_no_driver, with_visible_devices};
use crate::samples::upload;

pub fn current_context() -> sys::CUcontext {
    let mut context = ptr::null_mut();
    // SAFETY: the pointer is to a local.
    assert_eq!(unsafe { sys::cuCtxGetCurrent(&mut context) }, sys::CUresult::CUDA_SUCCESS);
    context
}

/// The primary context, made current as another library would make it.
pub fn primary_context(ordinal: u32) -> Context {
    cust::init(cust::CudaFlags::empty()).unwrap();
    Context::new(Device::get_device(ordinal).unwrap()).unwrap()
}

#[test]
fn with_no_driver_the_program_starts_and_is_told_to_install_one() {
    with_no_driver(|| {
        let error = Gpu::open(0).unwrap_err();
        assert!(matches!(error, Error::NoDriver(_)), "{error:?}");
        assert!(
            error.to_string().contains("libcuda.so.1") && error.to_string().contains("install")
        );
        assert!(matches!(devices(), Err(Error::NoDriver(_))));
        assert_eq!(cust::init(cust::CudaFlags::empty()), Err(cust::error::CudaError::NoDevice));
    });
}

#[test]
fn with_every_device_hidden_the_list_is_empty_and_opening_names_the_variable() {
    with_visible_devices("", |_| {
        assert_eq!(devices().unwrap(), []);
        let error = Gpu::open(0).unwrap_err();
        assert!(matches!(error, Error::NoDevice { ordinal: 0, count: 0, .. }), "{error:?}");
        assert!(error.to_string().contains("CUDA_VISIBLE_DEVICES"));
    });
}

#[test]
fn devices_are_listed_in_the_order_of_cuda_visible_devices_and_none_is_opened() {
    with_visible_devices("1,0", |double| {
        let listed = devices().unwrap().into_iter().map(|d| (d.ordinal, d.name, d.total_bytes));
        let name = |letter| format!("Test double {letter} (not a GPU)");
        assert_eq!(listed.collect::<Vec<_>>(), [(0, name('B'), 8 << 30), (1, name('A'), 4 << 30)]);
        assert_eq!(double.get("cuDevicePrimaryCtxRetain"), 0);
    });
}

#[test]
fn an_ordinal_past_the_last_device_is_refused_with_the_count() {
    on_a_device(|_| {
        let listed = devices().unwrap().len() as u32;
        for asked in [listed, u32::MAX] {
            let error = Gpu::open(asked).unwrap_err();
            assert!(
                matches!(error, Error::NoDevice { ordinal, count, .. } if (ordinal, count) == (asked, listed))
            );
            assert!(error.to_string().contains(&format!("the last is {}", listed - 1)));
        }
    });
}

#[test]
fn a_driver_older_than_the_ptx_is_refused_with_both_versions() {
    on_the_double(|double| {
        double.set("version", 11070);
        let error = Gpu::open(0).unwrap_err();
        assert!(matches!(error, Error::DriverTooOld { found: (11, 7), needed: (11, 8), .. }));
        assert!(error.to_string().contains("CUDA 11.7, and 11.8 is needed"));
        double.set("version", 11080);
        Gpu::open(0).unwrap();
    });
}

#[test]
fn a_stub_a_mismatched_driver_and_a_full_device_are_told_apart() {
    on_the_double(|double| {
        let open = |function, code| {
            double.fail(function, 0, 1, code);
            Gpu::open(1).unwrap_err()
        };
        assert!(matches!(open("cuInit", 34), Error::NoDriver(why) if why.contains("stub")));
        assert!(matches!(open("cuInit", 803), Error::DriverMismatch(_)));
        assert!(matches!(open("cuInit", 804), Error::DriverMismatch(_)));
        assert!(matches!(
            open("cuDevicePrimaryCtxRetain", 2),
            Error::OutOfMemoryAtOpen { ordinal: 1, .. }
        ));
    });
}

#[test]
fn a_code_that_cust_has_no_name_for_comes_back_as_it_was() {
    on_the_double(|double| {
        double.fail("cuDeviceTotalMem_v2", 0, 1, 4321);
        assert_eq!(
            devices().unwrap_err().to_string(),
            "cuDeviceTotalMem failed with CUDA error 4321"
        );
        double.fail("cuInit", 0, 1, 4321);
        assert_eq!(cust::init(cust::CudaFlags::empty()), Err(cust::error::CudaError::UnknownError));
    });
}

#[test]
fn a_service_that_does_not_serve_the_device_is_refused() {
    on_a_device(|_| {
        let service = Service::start(ServiceOptions::new()).unwrap();
        let error = Gpu::open_with(0, GpuOptions::new().with_service(&service)).unwrap_err();
        assert!(matches!(error, Error::Service(ServiceError::UnknownDevice(_))), "{error:?}");
    });
}

#[test]
fn a_thread_with_no_context_is_left_with_none() {
    on_a_device(|gpu| {
        let batch = upload(gpu, &[1.5f32]);
        assert_eq!(Stream::new(gpu).unwrap().nansum(&batch.array(0).unwrap()).unwrap(), 1.5);
        drop(batch);
        assert!(current_context().is_null());
    });
}

#[test]
fn another_librarys_context_stays_current_while_another_device_is_used() {
    on_the_double(|_| {
        let theirs = primary_context(0);
        let gpu = Gpu::open(1).unwrap();
        assert_eq!(current_context(), theirs.as_raw());
        let batch = upload(&gpu, &[1.5f32]);
        assert_eq!(Stream::new(&gpu).unwrap().nansum(&batch.array(0).unwrap()).unwrap(), 1.5);
        drop((batch, gpu));
        assert_eq!(current_context(), theirs.as_raw());
    });
}

#[test]
fn another_librarys_device_buffer_keeps_its_values_after_our_gpu_is_dropped() {
    // The device is opened in here, so that ours is the only `Gpu` that holds the context.
    on_the_double(|_| {
        let (_context, values) = (primary_context(0), [1.5f32, -2.0, 4.0]);
        let ours = Gpu::open(0).unwrap();
        let theirs = DeviceBuffer::from_slice(&values).unwrap();
        let batch = upload(&ours, &[8.0f32]);
        assert_eq!(Stream::new(&ours).unwrap().nansum(&batch.array(0).unwrap()).unwrap(), 8.0);
        let service = ours.service().clone();
        drop((batch, ours));
        service.shutdown(PATIENCE).unwrap();

        let mut read = LockedBuffer::new(&0f32, values.len()).unwrap();
        let (to, from) = (read.as_mut_ptr().cast(), theirs.as_device_ptr().as_raw());
        // SAFETY: both ends hold that many bytes, and outlive the wait below.
        let queued =
            unsafe { sys::cuMemcpyDtoHAsync_v2(to, from, size_of_val(&values), ptr::null_mut()) };
        assert_eq!(queued, sys::CUresult::CUDA_SUCCESS);
        CurrentContext::synchronize().unwrap();
        assert_eq!(read.as_slice(), values);
    });
}
