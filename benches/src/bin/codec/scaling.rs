//! Many packets into one batch, two threads, and ten times the rows.

use std::hint::black_box;

use batchwire::{Array, Batch, Packer, pack};
use batchwire_benches::data;
use batchwire_benches::table::{Table, Target, figure};
use batchwire_benches::timing::{geometric_mean, interleaved};

pub fn measure(cases: &[Array], targets: &mut Table) {
    let (speeds, allocations): (Vec<_>, Vec<_>) = cases.iter().map(into_one_batch).unzip();
    let speed = geometric_mean(speeds);
    targets.target("16 packets into one batch, over memcpy", Target::AtLeast(0.9), speed);
    targets.target("allocations in that", Target::AtMost(0.0), allocations.iter().sum());

    // The four games as stacks of frames, which makes 58 MB; and a tenth of those rows.
    let stacks: Vec<_> = cases.iter().filter(|case| case.view().shape()[1] == 4).collect();
    let packets: Vec<_> = stacks.iter().map(|case| pack(*case).expect("a packet")).collect();
    let all = batchwire::unpack_concat(&packets).expect("one batch");
    two_threads(&all, targets);
    ten_times(&all, targets);
}

/// The speed relative to a copy of the batch, and the allocations.
fn into_one_batch(case: &Array) -> (f64, f64) {
    let packets: Vec<_> =
        data::parts(case, 32).iter().map(|part| pack(part).expect("a packet")).collect();
    let (mut batch, mut copy) = (Batch::new(), Array::copy_of(case.view()).expect("room"));
    let mut decode = || black_box(&mut batch).concat(&packets).expect("good packets");
    let mut memcpy = || black_box(copy.bytes_mut()).copy_from_slice(case.view().bytes());
    let seconds = interleaved(&mut [&mut decode, &mut memcpy]);
    let allocations = allocation_counter::measure(decode).count_total;
    assert!(batch.bytes() == case.view().bytes());
    (seconds[1] / seconds[0], allocations as f64)
}

/// The seconds to encode each of two batches with its number of threads, and the same to decode.
fn time_pair(pair: [(&Batch, usize); 2]) -> [[f64; 2]; 2] {
    let [mut encode_a, mut encode_b] = pair.map(|(batch, threads)| {
        let mut packer = Packer::new().with_threads(threads);
        move || assert!(black_box(packer.pack(batch)).is_ok())
    });
    let [mut decode_a, mut decode_b] = pair.map(|(batch, threads)| {
        let (packet, mut output) =
            (pack(batch).expect("a packet"), Batch::new().with_threads(threads));
        move || black_box(&mut output).unpack(&packet).expect("a good packet")
    });
    let seconds = interleaved(&mut [&mut encode_a, &mut encode_b, &mut decode_a, &mut decode_b]);
    [[seconds[0], seconds[1]], [seconds[2], seconds[3]]]
}

fn two_threads(batch: &Batch, targets: &mut Table) {
    let [mut one, mut two] = [1, 2].map(|threads| {
        let mut memory = vec![1u8; batch.bytes().len()];
        move || {
            let share = memory.len().div_ceil(threads);
            std::thread::scope(|scope| {
                memory
                    .chunks_mut(share)
                    .for_each(|part| drop(scope.spawn(|| black_box(part).fill(2))));
            });
        }
    });
    let seconds = interleaved(&mut [&mut one, &mut two]);
    targets.row([
        "for scale: filling 58 MB, two threads over one",
        "",
        &figure(seconds[0] / seconds[1]),
        "",
    ]);
    for (name, [one, two]) in
        ["encode", "decode"].into_iter().zip(time_pair([(batch, 1), (batch, 2)]))
    {
        targets.target(
            &format!("{name} of 58 MB, two threads over one"),
            Target::AtLeast(1.5),
            one / two,
        );
    }
}

/// Both sizes are past the caches, so that this measures the code and not the step down to memory.
fn ten_times(small: &Batch, targets: &mut Table) {
    let large = batchwire::unpack_concat([small; 10]).expect("room");
    for (name, [one, ten]) in
        ["encode", "decode"].into_iter().zip(time_pair([(small, 1), (&large, 1)]))
    {
        targets.target(&format!("{name} time, 580 MB over 58 MB"), Target::AtMost(11.0), ten / one);
    }
}
