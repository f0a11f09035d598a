//! Drops while another library captures a graph, on the double's model of the capture rules.

use std::ptr;

use batchwire::{DType, Device};
use batchwire_cuda::{DeviceTensor, Gpu, Grid, Kernels, Stream, Uploader};
use cust::stream::StreamFlags;
use cust::sys::{self, CUresult};

use crate::double::{Double, PATIENCE};
use crate::isolation::{never_trimmed, on_the_double};
use crate::opening::primary_context;
use crate::samples::{packet, rewards, upload};
use crate::streams::read_later;

fn start_capture(double: &Double, stream: sys::CUstream) {
    double.set("captured", stream.addr() as i64);
    double.set("capturing", 1);
}

/// Waits until the service has asked a few more times whether the capture is over.
fn wait_for_questions(double: &Double) {
    let enough = double.get("cuStreamIsCapturing") + 3;
    double.wait_until("a fence is deferred", || double.get("cuStreamIsCapturing") >= enough);
}

fn pending(gpu: &Gpu) -> u64 {
    gpu.service().counters(Device::Accelerator(0)).unwrap().pending.items
}

#[test]
fn uploads_and_drops_spare_a_graph_that_another_thread_is_capturing() {
    on_the_double(|double| {
        let gpu = Gpu::open(0).unwrap();
        let (mut uploader, stream) = (Uploader::new(&gpu).unwrap(), Stream::new(&gpu).unwrap());
        let earlier = uploader.unpack(&packet(0, 2)).unwrap();
        double.set("capturing", 1);
        drop(earlier);
        gpu.service().flush(PATIENCE).unwrap();
        assert_eq!(double.take_faults(), "");
        for seed in 1..4 {
            stream.wait_for(&uploader.unpack(&packet(seed, 100 * seed)).unwrap()).unwrap();
        }
        gpu.service().flush(PATIENCE).unwrap();

        // The thread's own calls are as strictly checked as before.
        let _context = primary_context(0);
        // SAFETY: the stream is alive.
        let refused = unsafe { sys::cuStreamSynchronize(stream.as_raw().cast()) };
        assert_eq!(refused, CUresult::CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
        assert_eq!(double.take_faults().lines().count(), 1);
        double.set("capturing", 0);
    });
}

#[test]
fn dropped_kernels_spare_a_capture_and_are_unloaded_after_their_launches() {
    on_the_double(|double| {
        let gpu = never_trimmed();
        let stream = Stream::new(&gpu).unwrap();
        let kernels = Kernels::load(&gpu, include_str!("../kernels/add.ptx")).unwrap();
        let [x, sums] = [(); 2].map(|()| DeviceTensor::zeros(&stream, DType::F32, &[1]).unwrap());
        let arguments = [(&x).into(), (&x).into(), 1f32.into(), (&sums).into(), 1u32.into()];
        double.hold();
        // SAFETY: those are its parameters, and each array has one float.
        unsafe { kernels.launch(&stream, "add", Grid::line(1, 1), &arguments) }.unwrap();
        double.set("capturing", 1);
        drop(kernels);
        double.wait_for_polls();
        assert_eq!(double.get("live_modules"), 1);
        double.let_go();
        gpu.service().flush(PATIENCE).unwrap();
        assert_eq!((double.get("live_modules"), double.take_faults()), (0, String::new()));
        double.set("capturing", 0);
    });
}

#[test]
fn a_batch_that_the_null_stream_or_the_captured_one_waited_for_is_freed_after_the_capture() {
    on_the_double(|double| {
        let (gpu, _context) = (never_trimmed(), primary_context(0));
        let theirs = cust::stream::Stream::new(StreamFlags::DEFAULT, None).unwrap();
        let mut uploader = Uploader::new(&gpu).unwrap();
        let null = ptr::null_mut();
        for (handle, drops_stream) in [(null, false), (null, true), (theirs.as_inner(), false)] {
            // SAFETY: `theirs` outlives it.
            let stream = unsafe { Stream::from_raw(&gpu, handle.cast()) }.unwrap();
            let batch = uploader.unpack(&packet(1, 100)).unwrap();
            stream.wait_for(&batch).unwrap();
            // SAFETY: the batch's fence passes before the result is dropped.
            let read =
                unsafe { read_later(&stream, batch.array("reward").unwrap().address(), 100) };

            start_capture(double, theirs.as_inner());
            let _kept = (!drops_stream).then_some(stream);
            drop(batch);
            wait_for_questions(double);
            assert_eq!((pending(&gpu), double.take_faults()), (1, String::new()));

            double.set("capturing", 0);
            gpu.service().flush(PATIENCE).unwrap();
            assert!(read.as_slice() == rewards(1, 100));
        }
    });
}

#[test]
fn the_capture_of_a_non_blocking_stream_does_not_delay_the_null_streams_batches() {
    on_the_double(|double| {
        let gpu = never_trimmed();
        let (captured, batch) = (Stream::new(&gpu).unwrap(), upload(&gpu, &[1.0f32]));
        // SAFETY: null is always a stream.
        let null = unsafe { Stream::from_raw(&gpu, ptr::null_mut()) }.unwrap();
        null.wait_for(&batch).unwrap();
        start_capture(double, captured.as_raw().cast());
        drop(batch);
        gpu.service().flush(PATIENCE).unwrap();
        assert_eq!(pending(&gpu), 0);
        double.set("capturing", 0);
    });
}

#[test]
fn the_double_reports_a_use_of_the_null_stream_during_a_blocking_streams_capture() {
    on_the_double(|double| {
        let (gpu, _context) = (never_trimmed(), primary_context(0));
        let theirs = cust::stream::Stream::new(StreamFlags::DEFAULT, None).unwrap();
        // SAFETY: null is always a stream.
        let null = unsafe { Stream::from_raw(&gpu, ptr::null_mut()) }.unwrap();
        let batch = upload(&gpu, &[1.0f32]);
        start_capture(double, theirs.as_inner());
        assert!(null.wait_for(&batch).unwrap_err().to_string().contains("error 906"));
        assert!(double.take_faults().contains("the default stream spoils a capture"));
        double.set("capturing", 0);
    });
}
