//! Consumers: ours, and other libraries' on streams of their own.

use std::{ptr, thread};

use batchwire_cuda::{Error, Gpu, Stream, Uploader};
use cust::memory::LockedBuffer;
use cust::stream::StreamFlags;
use cust::sys::{self, CUresult};

use crate::isolation::{on_a_device, on_the_double};
use crate::opening::primary_context;
use crate::samples::{packet, rewards, upload};

/// Stands for a kernel of the user's: `stream` reads from `address` when it gets there.
///
/// The context is current, and the result is kept until the stream has been waited for.
pub unsafe fn read_later(stream: &Stream, address: u64, len: usize) -> LockedBuffer<f32> {
    let mut read = LockedBuffer::new(&0.0, len).unwrap();
    let (to, stream) = (read.as_mut_ptr().cast(), stream.as_raw().cast());
    // SAFETY: the caller's promise.
    let queued = unsafe { sys::cuMemcpyDtoHAsync_v2(to, address, len * 4, stream) };
    assert_eq!(queued, CUresult::CUDA_SUCCESS);
    read
}

#[test]
fn another_librarys_streams_read_the_raw_pointer_after_the_batch_is_dropped() {
    on_a_device(|gpu| {
        let _context = primary_context(0);
        let theirs = cust::stream::Stream::new(StreamFlags::DEFAULT, None).unwrap();
        let mut uploader = Uploader::new(gpu).unwrap();
        for handle in [theirs.as_inner(), ptr::null_mut()] {
            // SAFETY: `theirs` outlives it.
            let stream = unsafe { Stream::from_raw(gpu, handle.cast()) }.unwrap();
            let read = |seed| {
                let batch = uploader.unpack(&packet(seed, 50_000)).unwrap();
                stream.wait_for(&batch).unwrap();
                // SAFETY: the stream is waited for below.
                unsafe { read_later(&stream, batch.array("reward").unwrap().address(), 50_000) }
            };
            let reads: Vec<_> = (0..8).map(read).collect();
            stream.synchronize().unwrap();
            for (seed, read) in reads.iter().enumerate() {
                assert!(read.as_slice() == rewards(seed, 50_000), "batch {seed}");
            }
        }
        theirs.synchronize().expect("the stream is still its owner's");
    });
}

#[test]
fn a_batch_may_outlive_another_librarys_stream() {
    on_a_device(|gpu| {
        let _context = primary_context(0);
        let batch = upload(gpu, &[2.0f32]);
        let theirs = cust::stream::Stream::new(StreamFlags::DEFAULT, None).unwrap();
        // SAFETY: it is dropped first.
        unsafe { Stream::from_raw(gpu, theirs.as_inner().cast()) }
            .unwrap()
            .wait_for(&batch)
            .unwrap();
        drop(theirs);
        assert_eq!(Stream::new(gpu).unwrap().nansum(&batch.array(0).unwrap()).unwrap(), 2.0);
    });
}

#[test]
fn waiting_for_a_batch_does_not_block_the_host() {
    on_the_double(|double| {
        let gpu = Gpu::open(0).unwrap();
        double.hold();
        let batch = upload(&gpu, &[1.0f32]);
        let stream = Stream::new(&gpu).unwrap();
        stream.wait_for(&batch).unwrap();
        assert_eq!((double.get("cuStreamWaitEvent"), double.get("host_waits")), (1, 0));
        stream.synchronize().unwrap();
        assert_eq!(double.get("host_waits"), 1);
    });
}

#[test]
fn a_stream_of_another_device_and_the_per_thread_stream_are_refused() {
    on_the_double(|_| {
        let (first, second) = (Gpu::open(0).unwrap(), Gpu::open(1).unwrap());
        let (batch, stream) = (upload(&first, &[1.0f32]), Stream::new(&second).unwrap());
        let is_refused = |error| matches!(error, Error::WrongDevice { batch: 0, stream: 1, .. });
        assert!(is_refused(stream.wait_for(&batch).unwrap_err()));
        assert!(is_refused(batch.download(&stream).unwrap_err()));
        assert!(is_refused(stream.nansum(&batch.array(0).unwrap()).unwrap_err()));

        // SAFETY: both handles are streams.
        let refusal = |handle| unsafe { Stream::from_raw(&first, handle) }.unwrap_err().to_string();
        assert!(refusal(stream.as_raw()).contains("primary context"));
        assert!(refusal(ptr::without_provenance_mut(2)).contains("per-thread"));
    });
}

#[test]
fn threads_share_a_device_a_stream_and_a_batch() {
    on_a_device(|gpu| {
        let (shared, stream) = (upload(gpu, &[1.0f64, 2.0]), Stream::new(gpu).unwrap());
        let work = |worker: usize| {
            let mut uploader = Uploader::new(gpu).unwrap();
            for seed in worker * 50..(worker + 1) * 50 {
                let batch = uploader.unpack(&packet(seed, 10)).unwrap();
                let sum = stream.nansum(&batch.array("reward").unwrap()).unwrap();
                assert_eq!(sum, (seed * 10_000 + 45) as f64);
                assert_eq!(
                    Stream::new(gpu).unwrap().nansum(&shared.array(0).unwrap()).unwrap(),
                    3.0
                );
            }
        };
        thread::scope(|scope| (0..4).for_each(|worker| drop(scope.spawn(move || work(worker)))));
    });
}
