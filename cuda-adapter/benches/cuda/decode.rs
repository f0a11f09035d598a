//! Packets in host memory to a device batch, in a steady loop, with the device decoding.

#![allow(unsafe_code, reason = "the peer is a bare asynchronous copy")]

use batchwire::{Filter, unpack_concat};
use batchwire_cuda::{Decoding, Gpu, Stream, Uploader};
use cust::memory::{AsyncCopyDestination, DeviceBuffer, LockedBuffer};
use cust::stream::StreamFlags;

use crate::games::Case;
use crate::table::{Table, Target, figure};
use crate::timing::{geometric_mean, interleaved};

/// The number of batches that are decoded at once.
const SLOTS: usize = 4;

/// `sizes` are the packets of a batch, each with its target. A timed call is `batches` of them.
pub fn run(
    gpu: &Gpu,
    (cases, sizes): (&[Case], &[(usize, f64)]),
    batches: usize,
    targets: &mut Table,
) {
    let mut table = Table::new(["", "packets", "ratio", "fastest, GB/s", "on the host", "the bus"]);
    let mut measure = |case: &Case, count| {
        let packets = case.packets(count, Filter::Auto);
        let (bytes, seconds) = time(gpu, &packets, batches);
        let speeds = seconds.map(|seconds| (bytes * batches) as f64 / seconds / 1e9);
        let ratio = bytes as f64 / packets.iter().map(Vec::len).sum::<usize>() as f64;
        let cells = [case.name.clone(), count.to_string(), figure(ratio)];
        table.row(cells.into_iter().chain(speeds.map(figure)));
        speeds
    };
    for &(count, target) in sizes {
        let over_the_bus =
            cases.iter().map(|case| measure(case, count)).map(|[ours, _, bus]| ours / bus);
        let name = format!("{count} packets decoded on the device, against the bus");
        targets.target(&name, Target::AtLeast(target), geometric_mean(over_the_bus));
    }
    let [ours, host, _] = measure(&Case::noise(sizes[0].0), sizes[0].0);
    targets.target("noise, against decoding on the host", Target::AtLeast(0.95), ours / host);
    println!("{table}");
}

/// A batch's bytes, and the seconds that each contender takes for all the batches.
fn time(gpu: &Gpu, packets: &[Vec<u8>], batches: usize) -> (usize, [f64; 3]) {
    let (host, consumer) = (unpack_concat(packets).unwrap(), Stream::new(gpu).unwrap());
    let [mut fastest, mut on_host] =
        [(SLOTS, Decoding::Auto), (2, Decoding::Host)].map(|(slots, decoding)| {
            let slots = (0..slots).map(|_| gpu.pinned_batch());
            let mut uploader = Uploader::with_slots(gpu, slots).unwrap().with_decoding(decoding);
            assert!(
                uploader.concat(packets).unwrap().download(&consumer).unwrap().view()
                    == host.view()
            );
            let consumer = &consumer;
            move || {
                (0..batches)
                    .for_each(|_| consumer.wait_for(&uploader.concat(packets).unwrap()).unwrap());
                consumer.synchronize().unwrap();
            }
        });

    let source = LockedBuffer::from_slice(host.bytes()).unwrap();
    let mut copied = DeviceBuffer::from_slice(host.bytes()).unwrap();
    let stream = cust::stream::Stream::new(StreamFlags::DEFAULT, None).unwrap();
    let mut bus = || {
        // SAFETY: both buffers are left alone until the wait below.
        (0..batches).for_each(|_| unsafe { copied.async_copy_from(&source, &stream) }.unwrap());
        stream.synchronize().unwrap();
    };
    let seconds = interleaved(&mut [&mut fastest, &mut on_host, &mut bus]);
    (host.bytes().len(), seconds.try_into().unwrap())
}
