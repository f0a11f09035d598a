//! The double itself: each bug is committed on purpose, beside the same calls in the right order.

use std::ptr::null_mut;

use cust::context::{Context, CurrentContext};
use cust::sys::{self, CUdeviceptr, CUresult, CUstream};

use crate::double::Double;
use crate::isolation::on_the_double;
use crate::opening::primary_context;

/// Every call is to the double, which checks each handle and address before it uses it.
macro_rules! call {
    ($function:ident($($argument:expr),*)) => {{
        // SAFETY: as above.
        let _: CUresult = unsafe { sys::$function($($argument),*) };
    }};
}

/// A copy to the device that is queued on the first of two streams.
struct InFlight {
    streams: [CUstream; 2],
    pinned: *mut u8,
    device: CUdeviceptr,
    context: Context,
}

impl InFlight {
    fn start() -> Self {
        let context = primary_context(0);
        let (mut streams, mut pinned, mut device) = ([null_mut(); 2], null_mut(), 0);
        streams.iter_mut().for_each(|stream| call!(cuStreamCreateWithPriority(stream, 1, 0)));
        call!(cuMemAllocHost_v2(&mut pinned, 16));
        call!(cuMemAlloc_v2(&mut device, 8));
        call!(cuMemcpyHtoDAsync_v2(device, pinned, 8, streams[0]));
        Self { streams, pinned: pinned.cast(), device, context }
    }

    fn wait(&self) {
        self.streams.iter().for_each(|&stream| call!(cuStreamSynchronize(stream)));
    }

    fn free(&self) {
        call!(cuMemFree_v2(self.device));
        call!(cuMemFreeHost(self.pinned.cast()));
    }
}

/// The faults of `steps`, which end by freeing the memory.
fn faults_of(double: &Double, steps: impl FnOnce(&InFlight)) -> String {
    let copy = InFlight::start();
    steps(&copy);
    copy.streams.iter().for_each(|&stream| call!(cuStreamDestroy_v2(stream)));
    drop(copy);
    double.take_faults()
}

fn wait_and_free(copy: &InFlight) {
    copy.wait();
    copy.free();
}

#[test]
fn an_early_free() {
    on_the_double(|double| {
        assert_eq!(faults_of(double, wait_and_free), "");
        let fault = "the memory is freed while a stream still needs it\n";
        assert_eq!(faults_of(double, InFlight::free), format!("cuMemFree_v2: {fault}"));
        let pinned_first = |copy: &InFlight| {
            call!(cuMemFreeHost(copy.pinned.cast()));
            call!(cuMemFree_v2(copy.device));
        };
        assert_eq!(faults_of(double, pinned_first), format!("cuMemFreeHost: {fault}"));
    });
}

#[test]
fn a_second_free() {
    on_the_double(|double| {
        let faults = faults_of(double, |copy| {
            wait_and_free(copy);
            copy.free();
        });
        assert_eq!(faults.matches("freed twice").count(), 2, "{faults}");
    });
}

#[test]
fn a_reused_slot() {
    on_the_double(|double| {
        let refill = |waits| {
            faults_of(double, |copy| {
                if waits {
                    copy.wait();
                }
                // SAFETY: it is allocated, and the double has no thread of its own.
                unsafe { copy.pinned.write(1) };
                wait_and_free(copy);
            })
        };
        assert_eq!(refill(true), "");
        assert!(refill(false).contains("pinned memory changed while a copy needed it"));
    });
}

#[test]
fn a_missing_wait() {
    on_the_double(|double| {
        let consume = |waits| {
            faults_of(double, |copy| {
                let mut event = null_mut();
                call!(cuEventCreate(&mut event, 0));
                call!(cuEventRecord(event, copy.streams[0]));
                if waits {
                    call!(cuStreamWaitEvent(copy.streams[1], event, 0));
                }
                call!(cuEventDestroy_v2(event));
                call!(cuMemcpyDtoHAsync_v2(
                    copy.pinned.wrapping_add(8).cast(),
                    copy.device,
                    8,
                    copy.streams[1]
                ));
                wait_and_free(copy);
            })
        };
        assert_eq!(consume(true), "");
        assert_eq!(consume(false), "cuMemcpyDtoHAsync_v2: a stream does not wait for another\n");
    });
}

#[test]
fn a_wrong_context_and_no_context() {
    on_the_double(|double| {
        let other = primary_context(1);
        let free_in = |context| {
            faults_of(double, |copy| {
                call!(cuCtxSetCurrent(context));
                call!(cuMemFree_v2(copy.device));
                CurrentContext::set_current(&copy.context).unwrap();
                wait_and_free(copy);
            })
        };
        assert_eq!(free_in(other.as_raw()), "cuMemFree_v2: the wrong context is current\n");
        assert_eq!(free_in(null_mut()), "cuMemFree_v2: no context is current\n");
    });
}

#[test]
fn a_copy_past_the_end() {
    on_the_double(|double| {
        let faults = faults_of(double, |copy| {
            call!(cuMemcpyHtoDAsync_v2(copy.device, copy.pinned.cast(), 9, copy.streams[0]));
            wait_and_free(copy);
        });
        assert_eq!(faults, "cuMemcpyHtoDAsync_v2: the bytes are in no device allocation\n");
    });
}
