//! Each call of the driver is failed in turn.

use std::ptr;
use std::time::Duration;

use batchwire::replay::ReplayBuffer;
use batchwire::{DType, unpack};
use batchwire_cuda::{
    Decoding, DeviceTensor, Error, Gpu, Result, Sampler, Stream, Uploader, WindowedSum, devices,
};

use crate::double::{Double, PATIENCE};
use crate::isolation::{on_the_double, reports};
use crate::samples::{packet, upload};
use crate::sampling::{buffer, host_rows, play};

const CODE: i32 = 999;

/// Tries `step` again if it fails, so that what follows shows whether the failure did any harm.
fn twice<T>(errors: &mut Vec<Error>, mut step: impl FnMut() -> Result<T>) -> T {
    step().unwrap_or_else(|error| {
        errors.push(error);
        step().expect("only one call fails")
    })
}

/// Makes every kind of call, checks every result, and gives the errors that it met.
fn use_everything(double: &Double) -> Vec<Error> {
    let mut met = Vec::new();
    let errors = &mut met;
    twice(errors, devices);
    let gpu = twice(errors, || Gpu::open(1));
    let mut uploader = twice(errors, || Uploader::new(&gpu));
    let stream = twice(errors, || Stream::new(&gpu));
    // SAFETY: null is a stream.
    let default = twice(errors, || unsafe { Stream::from_raw(&gpu, ptr::null_mut()) });
    let mut window = twice(errors, || WindowedSum::new(&stream, 2));
    for seed in 0..3 {
        let packet = packet(seed, 2);
        let batch = twice(errors, || uploader.unpack(&packet));
        let rewards = batch.array("reward").unwrap();
        match seed {
            0 => twice(errors, || window.push(&rewards)),
            1 => twice(errors, || window.push_nansum(&rewards)),
            _ => {
                assert_eq!(twice(errors, || default.nansum(&rewards)), 4001.0);
                let host = twice(errors, || batch.download(&stream));
                assert_eq!(host.view(), unpack(&packet).unwrap().view());
            }
        }
    }
    assert_eq!(twice(errors, || window.reduce()), 1.0 + 2001.0);
    let zeros = twice(errors, || DeviceTensor::zeros(&stream, DType::U8, &[3]));
    let zeros = twice(errors, || zeros.copy(&default));
    assert_eq!(twice(errors, || zeros.array().download(&stream)).view().bytes(), [0; 3]);
    twice(errors, || match WindowedSum::new(&stream, 1 << 38) {
        Err(Error::OutOfMemory { .. }) => Ok(()),
        other => Err(other.unwrap_err()),
    });
    twice(errors, || gpu.release_unused(PATIENCE));
    assert_eq!(double.get("frees_on_other_threads"), 0);
    met
}

/// What a drop, the service or the end of a call does, where there may be no caller to tell.
fn may_have_no_caller(function: &str) -> bool {
    let parts = ["Destroy", "Free", "Unload", "Release", "Push", "Pop"];
    parts
        .iter()
        .chain(&["cuEventCreate", "cuEventRecord", "cuEventQuery", "Captur"])
        .any(|part| function.contains(part))
}

/// Decodes packets on the device, and samples there from one mirror after another.
fn decode_on_the_device(buffers: &[ReplayBuffer]) -> Vec<Error> {
    let mut met = Vec::new();
    let errors = &mut met;
    let gpu = twice(errors, || Gpu::open(0));
    let slot = || Uploader::with_slots(&gpu, [gpu.pinned_batch()]);
    let mut uploader = twice(errors, slot).with_decoding(Decoding::Device);
    let (stream, mut sampler) =
        (twice(errors, || Stream::new(&gpu)), twice(errors, || Sampler::new(&gpu)));
    for (buffer, seed) in buffers.iter().zip(0..) {
        let packet = packet(seed, 40);
        let batch = twice(errors, || uploader.unpack(&packet));
        let (sample, ()) = twice(errors, || sampler.fill(|out| buffer.get(&[3], out)));
        if seed > 0 {
            assert_eq!(
                twice(errors, || batch.download(&stream)).view(),
                unpack(&packet).unwrap().view()
            );
            assert!(
                twice(errors, || sample.download(&stream)).view() == host_rows(buffer, &[3]).view()
            );
        }
    }
    met
}

fn fail_each_call(double: &Double, spared: &[&str], run: impl Fn() -> Vec<Error>) {
    assert!(run().is_empty());
    double.assert_clean("a run with no failure");
    assert_eq!(reports(), "");
    let mut failed = 0;
    for function in double.functions_called() {
        let name = function.trim_end_matches("_v2");
        if spared.contains(&name) {
            continue;
        }
        for skip in 0.. {
            let (case, old) = (format!("call {skip} of {name} fails"), reports().len());
            double.fail(&function, skip, 1, CODE);
            let errors = run();
            double.assert_clean(&case);
            if double.get("injected") == 0 {
                assert!(skip > 0 && errors.is_empty(), "{case}: {errors:?}");
                break;
            }
            failed += 1;
            match &errors[..] {
                [Error::Driver(error)] => {
                    assert_eq!((error.call(), error.code()), (name, CODE))
                }
                [] if may_have_no_caller(name) => {
                    double.wait_until(&format!("{case}, and it is reported"), || {
                        reports()[old..].contains(name)
                    });
                }
                _ => panic!("{case}: {errors:?}"),
            }
        }
    }
    println!("failed {failed} calls of {} functions", double.functions_called().len());
}

#[test]
fn whichever_call_fails_it_is_told_and_nothing_leaks_or_is_freed_twice_or_early() {
    on_the_double(|double| fail_each_call(double, &[], || use_everything(double)));
}

#[test]
fn the_same_holds_when_the_device_decodes() {
    on_the_double(|double| {
        let buffers = [1, 2].map(|_| buffer(1 << 20));
        buffers
            .iter()
            .zip(1..)
            .for_each(|(buffer, seed)| play(buffer, seed, 4, (DType::U8, &[4, 9, 17])));
        // These are most of the calls. To a caller they fail as the push beside them does, or not at all.
        let spared = ["cuThreadExchangeStreamCaptureMode", "cuCtxPopCurrent"];
        fail_each_call(double, &spared, || decode_on_the_device(&buffers));
    });
}

#[test]
fn a_download_that_fails_keeps_its_pinned_memory_until_the_copy_is_over() {
    on_the_double(|double| {
        let gpu = Gpu::open(0).unwrap();
        let (batch, stream) = (upload(&gpu, &[1u8]), Stream::new(&gpu).unwrap());
        for function in ["cuMemcpyDtoHAsync_v2", "cuStreamSynchronize"] {
            gpu.release_unused(PATIENCE).unwrap();
            double.hold();
            double.fail(function, 0, 1, CODE);
            batch.download(&stream).unwrap_err();
            double.wait_for_polls();
            gpu.release_unused(Duration::ZERO).unwrap_err();
            assert_eq!(double.get("live_pinned"), 1);
            double.let_go();
        }
    });
}
