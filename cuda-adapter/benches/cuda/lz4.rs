//! The LZ4 kernel alone, beside nvCOMP's on the same blocks, which are on the device already.

#![allow(unsafe_code, reason = "both kernels take raw addresses")]

use std::ffi::{c_int, c_void};

use batchwire::{ArrayView, DType, Filter, unpack_concat};
use batchwire_cuda::{DeviceArray, DeviceTensor, Gpu, Grid, Kernels, Stream, Uploader};
use libloading::Library;

use crate::games::Case;
use crate::table::{Table, Target, figure};
use crate::timing::{geometric_mean, interleaved};

/// `nvcompBatchedLZ4DecompressOpts_t` of nvCOMP 6. Zeros are its defaults.
#[repr(C)]
struct Options([c_int; 16]);

type TempSize =
    unsafe extern "C" fn(usize, usize, Options, *mut usize, usize, *mut c_void) -> c_int;
type Decompress = unsafe extern "C" fn(
    u64,
    u64,
    u64,
    u64,
    usize,
    u64,
    usize,
    u64,
    Options,
    u64,
    *mut c_void,
) -> c_int;

/// A timed call is this many `launches`, so that the wait at its end counts for little.
pub fn run(gpu: &Gpu, (cases, counts): (&[Case], &[usize]), launches: usize, targets: &mut Table) {
    // SAFETY: this runs its initialisers, as linking with it would.
    let nvcomp = unsafe { Library::new("libnvcomp.so.6") }
        .inspect_err(|error| println!("SKIPPED nvCOMP: {error}\n"))
        .ok();
    let kernels = Kernels::load(gpu, include_str!("../../kernels/decode.ptx")).unwrap();
    let (mut table, mut ratios) =
        (Table::new(["", "blocks", "LZ4 kernel, GB/s", "nvCOMP"]), Vec::new());
    for (case, &count) in
        counts.iter().flat_map(|count| cases.iter().map(move |case| (case, count)))
    {
        let speeds =
            speeds(gpu, (&kernels, nvcomp.as_ref()), &case.packets(count, Filter::None), launches);
        let peer = speeds.get(1).inspect(|&peer| ratios.push(speeds[0] / peer));
        let peer = peer.map_or("skipped".into(), |&peer| figure(peer));
        table.row([case.name.clone(), count.to_string(), figure(speeds[0]), peer]);
    }
    println!("{table}");
    if !ratios.is_empty() {
        targets.target(
            "the LZ4 kernel, against nvCOMP's",
            Target::AtLeast(2.0),
            geometric_mean(ratios),
        );
    }
}

/// The one block of a packet, padded for nvCOMP, which wants them aligned.
fn block_of(packet: &[u8]) -> (Vec<u8>, usize) {
    let word = |at: usize| u32::from_le_bytes(packet[at..][..4].try_into().unwrap()) as usize;
    let at = 8 + word(4) + 7;
    assert_eq!(at + 4 + word(at) + 4, packet.len(), "the packet is not one LZ4 block");
    let mut block = packet[at + 4..][..word(at)].to_vec();
    block.resize(word(at).next_multiple_of(16), 0);
    (block, word(at))
}

/// Ours in GB/s, and then nvCOMP's if it is there.
fn speeds(
    gpu: &Gpu,
    (kernels, nvcomp): (&Kernels, Option<&Library>),
    packets: &[Vec<u8>],
    launches: usize,
) -> Vec<f64> {
    let (stream, mut uploader) = (Stream::new(gpu).unwrap(), Uploader::new(gpu).unwrap());
    let mut upload = |bytes: &[u8]| {
        let batch = uploader.fill(|slot| slot.copy_from(&ArrayView::vector(bytes))).unwrap();
        stream.wait_for(&batch).map(|()| batch).unwrap()
    };
    let zeros = |len| DeviceTensor::zeros(&stream, DType::U8, &[len]).unwrap();
    let (host, count) = (unpack_concat(packets).unwrap(), packets.len());
    let (total, (blocks, lens)): (_, (Vec<_>, Vec<_>)) =
        (host.bytes().len(), packets.iter().map(|it| block_of(it)).unzip());
    let (input, each, outputs) =
        (upload(&blocks.concat()), total / count, [zeros(total), zeros(total)]);
    let mut next = input.array(0).unwrap().address();
    let sources = Vec::from_iter(blocks.iter().map(|block| {
        next += block.len() as u64;
        next - block.len() as u64
    }));
    let place = |side: usize, block: usize| outputs[side].array().address() + (block * each) as u64;

    // The jobs of decode.cu, of the kind LZ4.
    let jobs =
        (0..count).map(|at| [sources[at], place(0, at), 0, (lens[at] << 32 | each) as u64, 1]);
    let (jobs, mut verdict) =
        (upload(bytemuck::cast_slice(&Vec::from_iter(jobs))), gpu.pinned_batch());
    verdict.copy_from(&ArrayView::vector(&[0u32])).unwrap();
    let verdict = verdict.slice_mut::<u32>(0).unwrap().as_mut_ptr().expose_provenance();
    let arguments = [jobs.array(0).unwrap().into(), 0u64.into(), 0u64.into(), verdict.into()];
    let mut ours = || {
        for _ in 0..launches {
            // SAFETY: those are its parameters, and the jobs' arrays outlive the wait below.
            unsafe {
                kernels.launch(&stream, "decode_large", Grid::line(count as u32, 1024), &arguments)
            }
            .unwrap();
        }
        stream.synchronize().unwrap();
    };

    let columns = [
        sources.clone(),
        lens.iter().map(|&len| len as u64).collect(),
        vec![each as u64; count],
        (0..count).map(|at| place(1, at)).collect(),
    ];
    let columns = columns.map(|column| upload(bytemuck::cast_slice(&column)));
    let [from, coded, room, to] =
        columns.each_ref().map(|column| column.array(0).unwrap().address());
    let mut peer = nvcomp.map(|nvcomp| {
        let mut temp_len = 0;
        // SAFETY: these are the types in nvCOMP 6's lz4.h.
        let decompress = unsafe {
            let temp_size =
                nvcomp.get::<TempSize>(b"nvcompBatchedLZ4DecompressGetTempSize").unwrap();
            assert_eq!(
                temp_size(count, each, Options([0; 16]), &mut temp_len, total, stream.as_raw()),
                0
            );
            *nvcomp.get::<Decompress>(b"nvcompBatchedLZ4DecompressAsync").unwrap()
        };
        let (scratch, stream) = ([temp_len.max(1), 8 * count, 4 * count].map(zeros), &stream);
        move || {
            let [temp, written, statuses] =
                scratch.each_ref().map(|tensor| tensor.array().address());
            for _ in 0..launches {
                let (options, raw) = (Options([0; 16]), stream.as_raw());
                // SAFETY: each array has an element for each block, and outlives the wait below.
                let status = unsafe {
                    decompress(
                        from, coded, room, written, count, temp, temp_len, to, options, statuses,
                        raw,
                    )
                };
                assert_eq!(status, 0);
            }
            stream.synchronize().unwrap();
        }
    });

    let mut contenders: Vec<&mut dyn FnMut()> = vec![&mut ours];
    contenders.extend(peer.as_mut().map(|peer| peer as &mut dyn FnMut()));
    let seconds = interleaved(&mut contenders);
    let is_right =
        |array: DeviceArray<'_>| array.download(&stream).unwrap().view().bytes() == host.bytes();
    assert!(outputs[..seconds.len()].iter().all(|output| is_right(output.array())));
    seconds.iter().map(|seconds| (total * launches) as f64 / seconds / 1e9).collect()
}
