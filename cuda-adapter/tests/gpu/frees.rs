//! When memory is reused and freed, on which thread, and what happens when it runs out.

use std::sync::mpsc;
use std::time::Duration;

use batchwire::dealloc::{Failure, Service, ServiceError, ServiceOptions};
use batchwire::pool::PoolOptions;
use batchwire::{ArrayView, Device, ErrorKind, pack};
use batchwire_cuda::{Error, Gpu, GpuOptions, Stream, Uploader, WindowedSum};

use crate::double::PATIENCE;
use crate::isolation::{never_trimmed, on_a_device, on_the_double, reports};
use crate::opening::primary_context;
use crate::samples::{packet, upload};
use crate::streams::read_later;

const MIB: usize = 1 << 20;

fn zeros(len: usize) -> Vec<u8> {
    pack(&ArrayView::vector(&vec![0u8; len])).unwrap()
}

#[test]
fn a_drop_does_not_block_and_the_memory_waits_for_each_stream_that_used_it() {
    on_the_double(|double| {
        let (gpu, _context) = (never_trimmed(), primary_context(0));
        let mut uploader = Uploader::new(&gpu).unwrap();
        for slow in 0..3 {
            let streams = [(); 3].map(|()| Stream::new(&gpu).unwrap());
            let batch = uploader.unpack(&packet(slow, 2)).unwrap();
            let reads = streams.each_ref().map(|stream| {
                stream.wait_for(&batch).unwrap();
                // SAFETY: the flush below waits for every stream.
                unsafe { read_later(stream, batch.array("reward").unwrap().address(), 1) }
            });
            double.set("hold", streams[slow].as_raw().addr() as i64);
            let waits = double.get("host_waits");
            // One stream goes before the batch, and the others after it.
            let [first, second, third] = streams;
            drop((first, batch, second, third));

            double.wait_for_polls();
            assert_eq!((gpu.pool_counters().kept_blocks, double.get("host_waits")), (0, waits));
            double.let_go();
            gpu.service().flush(PATIENCE).unwrap();
            assert_eq!(gpu.pool_counters().kept_blocks, 1);
            assert_eq!(reads.map(|read| read[0]), [slow as f32 * 1000.0; 3]);
        }
    });
}

#[test]
fn memory_that_only_an_upload_uses_waits_for_it_though_the_device_is_closed() {
    on_the_double(|double| {
        let gpu = Gpu::open(0).unwrap();
        double.hold();
        drop((upload(&gpu, &[1u8]), gpu));
        double.wait_for_polls();
        assert_eq!((double.get("live_device"), double.get("live_pinned")), (1, 1));
        assert_eq!(double.get("host_waits"), 0);
    });
}

#[test]
fn a_steady_loop_reuses_one_block() {
    on_a_device(|gpu| {
        let mut uploader = Uploader::new(gpu).unwrap();
        for seed in 0..20 {
            drop(uploader.unpack(&packet(seed, 1000 + seed)).unwrap());
            gpu.service().flush(PATIENCE).unwrap();
        }
        assert_eq!((gpu.pool_counters().allocated, gpu.pool_counters().reused), (1, 19));
        gpu.release_unused(PATIENCE).unwrap();
        assert_eq!(gpu.pool_counters().kept_bytes, 0);
    });
}

#[test]
fn each_device_frees_on_its_own_threads_whether_evicted_trimmed_or_released() {
    on_the_double(|double| {
        let service =
            Service::start(ServiceOptions::new().with_devices([0, 1].map(Device::Accelerator)))
                .unwrap();
        let keeping = PoolOptions::new().with_max_idle(Duration::MAX);
        for pool in [keeping.with_max_bytes(0), keeping.with_max_idle(Duration::ZERO), keeping] {
            let options = GpuOptions::new().with_service(&service).with_pool(pool);
            let gpus = [0, 1].map(|ordinal| Gpu::open_with(ordinal, options.clone()).unwrap());
            gpus.iter().for_each(|gpu| drop(upload(gpu, &[1u8])));
            if pool == keeping {
                gpus.iter().for_each(|gpu| gpu.release_unused(PATIENCE).unwrap());
            }
            double.wait_until("all is freed", || {
                double.get("live_device") + double.get("live_pinned") == 0
            });
        }
        assert_eq!((double.get("cuMemFree_v2"), double.get("cuMemFreeHost")), (6, 6));
        assert_eq!(double.get("frees_on_other_threads"), 0);
    });
}

#[test]
fn a_batch_outlives_its_gpu_and_its_service() {
    on_a_device(|other| {
        let batch = upload(&Gpu::open(0).unwrap(), &[4.0f32]);
        assert_eq!(Stream::new(other).unwrap().nansum(&batch.array(0).unwrap()).unwrap(), 4.0);
    });
}

#[test]
fn a_long_lived_batch_collects_no_events_however_often_it_is_used() {
    on_the_double(|double| {
        let gpu = Gpu::open(0).unwrap();
        let (batch, lasting) = (upload(&gpu, &[1.0f32]), Stream::new(&gpu).unwrap());
        let mut window = WindowedSum::new(&lasting, 4).unwrap();
        for _ in 0..200 {
            window.push(&batch.array(0).unwrap()).unwrap();
            batch.download(&Stream::new(&gpu).unwrap()).unwrap();
        }
        gpu.service().flush(PATIENCE).unwrap();
        // The upload's, and that of the last stream to end.
        assert_eq!(double.get("live_events"), 2);
    });
}

#[test]
fn out_of_memory_drains_pending_frees_and_the_pool_and_tries_again() {
    on_the_double(|double| {
        double.set("device_capacity", 4 * MIB as i64);
        let gpu = Gpu::open(0).unwrap();
        let mut uploader = Uploader::new(&gpu).unwrap();
        drop(uploader.unpack(&zeros(MIB)).unwrap());
        gpu.service().flush(PATIENCE).unwrap();
        double.hold();
        drop(uploader.unpack(&zeros(2 * MIB)).unwrap());

        std::thread::scope(|scope| {
            scope.spawn(|| {
                double.wait_until("the first try fails", || double.get("cuMemAlloc_v2") >= 3);
                double.wait_for_polls();
                double.let_go();
            });
            assert_eq!(uploader.unpack(&zeros(4 * MIB)).unwrap().rows(), 4 * MIB);
        });
        assert_eq!((double.get("cuMemAlloc_v2"), double.get("frees_on_other_threads")), (4, 0));
    });
}

#[test]
fn out_of_memory_twice_reports_the_sizes_and_loses_nothing() {
    on_the_double(|double| {
        double.set("device_capacity", 4 * MIB as i64);
        let gpu = Gpu::open(0).unwrap();
        let (mut uploader, large) = (Uploader::new(&gpu).unwrap(), zeros(2 * MIB));
        let held = uploader.unpack(&zeros(3 * MIB)).unwrap();
        assert_eq!(
            uploader.unpack(&large).unwrap_err().to_string(),
            "device 0 is out of memory: 2097152 bytes were asked for, 1048576 of 4194304 are free, \
             and batches hold 3145728"
        );
        assert_eq!(double.get("cuMemAlloc_v2"), 3);
        drop(held);
        assert_eq!(uploader.unpack(&large).unwrap().rows(), 2 * MIB);
    });
}

#[test]
fn out_of_pinned_memory_is_told_from_out_of_device_memory() {
    on_the_double(|double| {
        double.set("pinned_capacity", MIB as i64);
        let (gpu, large) = (Gpu::open(0).unwrap(), zeros(2 * MIB));
        let error = Uploader::new(&gpu).unwrap().unpack(&large).unwrap_err();
        assert!(
            matches!(error, Error::OutOfPinnedMemory { requested, in_use: 0, .. } if requested >= 2 * MIB)
        );
        let error = gpu.pinned_batch().unpack(&large).unwrap_err();
        assert!(matches!(error.kind(), ErrorKind::OutOfMemory(_)), "{error}");
    });
}

#[test]
fn after_a_shutdown_uploads_are_refused_and_live_batches_are_still_freed() {
    on_the_double(|_| {
        let gpu = Gpu::open(0).unwrap();
        let mut uploader = Uploader::new(&gpu).unwrap();
        let _live = uploader.unpack(&packet(1, 1)).unwrap();
        gpu.service().shutdown(PATIENCE).unwrap();
        assert!(matches!(
            uploader.unpack(&packet(1, 1)),
            Err(Error::Service(ServiceError::ShutDown))
        ));
    });
}

#[test]
fn a_live_batch_is_listed_with_the_line_that_uploaded_it() {
    on_a_device(|gpu| {
        let (_batch, line) = (Uploader::new(gpu).unwrap().unpack(&zeros(1)).unwrap(), line!());
        let places: Vec<_> = gpu.service().live_items().iter().map(|item| item.location).collect();
        assert!(
            matches!(places[..], [place] if (place.file(), place.line()) == (file!(), line)),
            "{places:?}"
        );
    });
}

#[test]
fn a_driver_that_shuts_down_with_the_process_is_no_failure() {
    const DEINITIALIZED: i32 = 4;
    on_the_double(|double| {
        let gpu = Gpu::open(0).unwrap();
        let (mut uploader, stream) = (Uploader::new(&gpu).unwrap(), Stream::new(&gpu).unwrap());
        let batch = uploader.unpack(&packet(1, 1)).unwrap();
        stream.wait_for(&batch).unwrap();
        double.fail("", 0, i64::MAX, DEINITIALIZED);
        drop((batch, uploader, stream));
        gpu.release_unused(PATIENCE).unwrap();
        drop(gpu);
        assert_eq!(reports(), "");
        // The driver has taken everything with it.
        double.take_faults();
        double.set("live", 0);
    });
}

#[test]
fn when_the_device_is_lost_memory_in_use_is_reported_and_never_freed() {
    on_the_double(|double| {
        let (failures, heard) = mpsc::channel();
        let options =
            ServiceOptions::new().with_devices([Device::Accelerator(0)]).with_failure_hook(
                move |failure| failures.send(matches!(failure, Failure::Fence(..))).unwrap(),
            );
        let options = GpuOptions::new().with_service(&Service::start(options).unwrap());
        let gpu = Gpu::open_with(0, options).unwrap();
        let mut uploader = Uploader::new(&gpu).unwrap();
        let batch = uploader.unpack(&packet(1, 1)).unwrap();
        double.fail("", 0, i64::MAX, 700);
        drop(batch);
        assert_eq!(heard.recv_timeout(PATIENCE), Ok(true));
        assert!(
            matches!(uploader.unpack(&packet(1, 1)), Err(Error::Driver(error)) if error.code() == 700)
        );

        double.fail("", 0, 0, 0);
        drop(uploader);
        gpu.release_unused(PATIENCE).unwrap();
        assert_eq!((double.get("live_device"), double.get("live_pinned")), (1, 0));
        // What is left on purpose: the memory, and its hold on the context.
        drop(gpu);
        double.wait_until("all else is released", || double.get("live") == 2);
        double.set("live", 0);
    });
}
