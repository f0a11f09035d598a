//! The device's `nansum`, beside a copy within the device.

#![allow(unsafe_code, reason = "the peer is a bare asynchronous copy")]

use std::time::Duration;

use batchwire::{Array, DType};
use batchwire_cuda::{Gpu, Stream, Uploader};
use cust::memory::DeviceBuffer;
use cust::sys::{CUresult, cuMemcpyDtoDAsync_v2};

use crate::table::{Table, Target, figure};
use crate::timing::interleaved;

pub fn run(gpu: &Gpu, bytes: usize, targets: &mut Table) {
    let mut table = Table::new(["dtype", "nansum, GB/s read", "device-to-device copy, GB/s read"]);
    let stream = Stream::new(gpu).unwrap();
    // SAFETY: it is only ever written.
    let destination = unsafe { DeviceBuffer::<u8>::uninitialized(bytes) }.unwrap();
    let ones: [(DType, &[u8]); 3] = [
        (DType::F16, &0x3c00u16.to_ne_bytes()),
        (DType::F32, &1f32.to_ne_bytes()),
        (DType::F64, &1f64.to_ne_bytes()),
    ];
    for (dtype, one) in ones {
        let len = bytes / one.len();
        let mut host = Array::zeros(dtype, &[len]).unwrap();
        host.bytes_mut().chunks_mut(one.len()).for_each(|element| element.copy_from_slice(one));
        let packet = batchwire::pack(&host).unwrap();
        let batch = Uploader::new(gpu).unwrap().unpack(&packet).unwrap();
        let array = batch.array(0).unwrap();
        stream.wait_for(&batch).unwrap();
        // Otherwise the uploader's pinned memory would be freed during the timing, and stall the
        // device.
        gpu.release_unused(Duration::from_secs(60)).unwrap();

        let mut sum = || assert_eq!(stream.nansum(&array).unwrap(), len as f64);
        let mut copy = || {
            let (to, from) = (destination.as_device_ptr().as_raw(), array.address());
            // SAFETY: both hold that many bytes, and outlast the wait below.
            let queued = unsafe { cuMemcpyDtoDAsync_v2(to, from, bytes, stream.as_raw().cast()) };
            assert_eq!(queued, CUresult::CUDA_SUCCESS);
            stream.synchronize().unwrap();
        };
        let seconds = interleaved(&mut [&mut sum, &mut copy]);
        let [ours, peer] = [seconds[0], seconds[1]].map(|seconds| bytes as f64 / seconds / 1e9);
        table.row([dtype.to_string(), figure(ours), figure(peer)]);
        let measure = format!("nansum of 1 GiB of {dtype}, against the copy's reading");
        targets.target(&measure, Target::AtLeast(0.8), ours / peer);
    }
    println!("{table}");
}
