//! Packets to the device and back, against the host's own decoder.

use std::mem::swap;

use batchwire::align::Alignment;
use batchwire::schema::{Epoch, Time, TimeUnit};
use batchwire::{
    ArrayView, Axis, Batch, DType, ErrorKind, Nested, Storage, pack, unpack, unpack_concat,
};
use batchwire_cuda::{Error, Gpu, Stream, Uploader};

use crate::isolation::{on_a_device, on_the_double};
use crate::samples::{packet, rewards};

#[test]
fn every_dtype_arrives_on_a_256_byte_boundary_of_one_block_and_comes_back_bit_for_bit() {
    on_a_device(|gpu| {
        let bytes: Vec<u8> = (0..3 * 11 * 8).map(|at| (at * 37) as u8).collect();
        let field = |&dtype: &DType| {
            (
                dtype.name(),
                ArrayView::from_bytes(dtype, &[3, 11], &bytes[..33 * dtype.size()]).unwrap(),
            )
        };
        let fields: Vec<_> = DType::ALL.iter().map(field).collect();
        let packet = pack(&fields).unwrap();
        let stream = Stream::new(gpu).unwrap();
        let batch = Uploader::new(gpu).unwrap().unpack(&packet).unwrap();

        let mut expected = batch.array(0).unwrap().address();
        assert_eq!(expected % 256, 0);
        for (name, host) in fields {
            let array = batch.array(name).unwrap();
            assert_eq!(
                (array.address(), array.dtype(), array.shape()),
                (expected, host.dtype(), host.shape())
            );
            assert_eq!(array.download(&stream).unwrap().view(), host);
            expected += host.bytes().len().next_multiple_of(256) as u64;
        }
        assert_eq!(batch.download(&stream).unwrap().view(), unpack(&packet).unwrap().view());
        assert_eq!(gpu.pool_counters().allocated, 1);
    });
}

#[test]
fn nesting_numbers_times_none_and_empty_arrays_come_back() {
    on_a_device(|gpu| {
        let time = Time::new(TimeUnit::Microseconds, Epoch::Utc);
        let value = Nested::dict([
            ("obs", Nested::tuple([ArrayView::vector(&[1u8, 2]), ArrayView::vector::<f32>(&[])])),
            ("step", ArrayView::number(&7i64).into()),
            ("at", ArrayView::vector(&[5u64, 6, 7]).with_time(time).unwrap().into()),
            ("info", Nested::None),
        ]);
        let (stream, mut uploader) = (Stream::new(gpu).unwrap(), Uploader::new(gpu).unwrap());
        let batch = uploader.unpack(&pack(&value).unwrap()).unwrap();
        assert_eq!(batch.download(&stream).unwrap().nested(), value);
        assert_eq!(batch.array("step").unwrap().shape(), [0; 0]);

        let nothing = uploader.concat(&[] as &[Vec<u8>]).unwrap();
        assert_eq!(
            (nothing.rows(), nothing.download(&stream).unwrap().view()),
            (0, Batch::new().view())
        );
    });
}

#[test]
fn a_field_with_a_zero_inner_dimension_keeps_its_shape_alone_or_between_others() {
    on_a_device(|gpu| {
        let (stream, mut uploader) = (Stream::new(gpu).unwrap(), Uploader::new(gpu).unwrap());
        let hollow = ("hollow", ArrayView::new::<f32>(&[], &[3, 0, 5]).unwrap());
        let full = |name| (name, ArrayView::vector(&[1.0f32, 2.0, 4.0]));
        for fields in [vec![hollow], vec![full("a"), hollow, full("b")], vec![full("a"), hollow]] {
            let packets = [(); 2].map(|()| pack(&fields).unwrap());
            let batch = uploader.concat(&packets).unwrap();
            let array = batch.array("hollow").unwrap();
            assert_eq!((batch.rows(), array.len()), (6, 0));
            assert_eq!(array.shape(), [6, 0, 5]);
            assert_eq!(array.download(&stream).unwrap().view().shape(), [6, 0, 5]);
            assert_eq!(stream.nansum(&array).unwrap(), 0.0);
            let host = unpack_concat(&packets).unwrap();
            assert_eq!(batch.download(&stream).unwrap().view(), host.view());
        }
    });
}

#[test]
fn batches_of_changing_sizes_all_arrive_through_rings_of_any_length() {
    on_a_device(|gpu| {
        let stream = Stream::new(gpu).unwrap();
        for slots in 1..=3 {
            let mut uploader =
                Uploader::with_slots(gpu, (0..slots).map(|_| gpu.pinned_batch())).unwrap();
            let packets: Vec<_> =
                (0..12).map(|n| [packet(n, n * 7919 % 5000), packet(n + 1, 31)]).collect();
            let batches: Vec<_> =
                packets.iter().map(|pair| uploader.concat(pair).unwrap()).collect();
            drop(uploader);
            for (batch, pair) in batches.iter().zip(&packets) {
                let host = unpack_concat(pair).unwrap();
                assert_eq!((batch.rows(), batch.schema()), (host.rows(), host.schema()));
                assert_eq!(batch.download(&stream).unwrap().view(), host.view());
            }
        }
    });
}

#[test]
fn the_next_batch_is_decoded_while_a_copy_is_in_flight_and_only_a_full_ring_waits() {
    on_the_double(|double| {
        let mut uploader = Uploader::new(&Gpu::open(0).unwrap()).unwrap();
        double.hold();
        let mut waits_before_decoding = || {
            let mut waits = 0;
            let batch = uploader.fill(|slot| {
                waits = double.get("host_waits");
                slot.unpack(&packet(waits as usize, 100))
            });
            batch.map(|_| waits).unwrap()
        };
        assert_eq!([(); 4].map(|()| waits_before_decoding()), [0, 0, 1, 2]);
        assert_eq!(double.get("blocking_streams"), 0);
        double.let_go();
    });
}

#[test]
fn a_typed_view_checks_the_dtype_and_the_name() {
    on_a_device(|gpu| {
        let batch = Uploader::new(gpu).unwrap().unpack(&packet(1, 4)).unwrap();
        let obs = batch.slice::<u8>("obs").unwrap();
        assert_eq!((obs.shape(), obs.len()), (&[4, 3, 7][..], 84));
        assert_eq!(obs.as_device_ptr().addr() as u64, batch.array("obs").unwrap().address());

        let host = unpack(&packet(1, 4)).unwrap();
        for name in ["reward", "absent"] {
            let Err(Error::Batch(error)) = batch.slice::<f64>(name) else {
                panic!("{name} is taken")
            };
            assert_eq!(error, host.slice::<f64>(name).unwrap_err());
        }
    });
}

#[test]
fn a_damaged_packet_is_named_and_the_uploader_goes_on() {
    on_a_device(|gpu| {
        let (good, mut bad) = (packet(1, 40), packet(2, 40));
        *bad.iter_mut().rev().nth(20).unwrap() ^= 1;
        let mut uploader = Uploader::new(gpu).unwrap();
        let Err(Error::Batch(error)) = uploader.concat([&good, &bad]) else {
            panic!("it is taken")
        };
        assert_eq!(error.input(), Some(1));
        let batch = uploader.unpack(&good).unwrap().download(&Stream::new(gpu).unwrap()).unwrap();
        assert_eq!(batch.slice::<f32>("reward").unwrap(), rewards(1, 40));
    });
}

#[test]
fn slots_keep_their_settings() {
    on_a_device(|gpu| {
        let steps = pack(&ArrayView::new(&[1u8, 2, 3, 4], &[2, 2]).unwrap()).unwrap();
        let mut uploader =
            Uploader::with_slots(gpu, [gpu.pinned_batch().with_axis(Axis::TimeMajor)]).unwrap();
        let batch = uploader.concat([&steps, &steps]).unwrap();
        let host = batch.download(&Stream::new(gpu).unwrap()).unwrap();
        assert_eq!(host.slice::<u8>(0).unwrap(), [1, 2, 1, 2, 3, 4, 3, 4]);
    });
}

#[test]
fn a_pinned_batch_is_decoded_into_and_uploaded_where_it_lies() {
    on_a_device(|gpu| {
        let mut pinned = gpu.pinned_batch();
        pinned.concat([&packet(1, 2), &packet(2, 1)]).unwrap();
        pinned.slice_mut::<f32>("reward").unwrap()[0] = -1.0;
        let mut uploader = Uploader::new(gpu).unwrap();
        let batch = uploader.fill(|slot| {
            swap(slot, &mut pinned);
            Ok(())
        });
        let host = batch.unwrap().download(&Stream::new(gpu).unwrap()).unwrap();
        assert_eq!(host.slice::<f32>("reward").unwrap(), [-1.0, 1001.0, 2000.0]);
    });
}

#[test]
fn a_pinned_block_starts_as_zeros_and_keeps_its_bytes_when_extended() {
    on_a_device(|gpu| {
        let mut block = gpu.pinned_batch().into_storage();
        let page = Alignment::new(4096).unwrap();
        block.grow(1000, page).unwrap();
        assert!(page.is_aligned(block.bytes()) && block.bytes()[..1000] == [0; 1000]);
        block.bytes_mut()[..1000].fill(9);
        block.extend(100_000).unwrap();
        assert_eq!(block.grow(usize::MAX, page).unwrap_err().kind(), ErrorKind::Overflow);
        assert!(block.bytes().len() >= 100_000 && block.bytes()[..1000] == [9; 1000]);
    });
}

#[test]
fn an_empty_ring_and_a_misaligned_slot_are_refused() {
    on_a_device(|gpu| {
        assert!(
            Uploader::with_slots(gpu, []).unwrap_err().to_string().contains("at least one slot")
        );
        let refused = Uploader::new(gpu).unwrap().fill(|slot| {
            *slot = gpu.pinned_batch().with_alignment(Alignment::DEFAULT);
            slot.unpack(&packet(1, 2))
        });
        assert!(refused.unwrap_err().to_string().contains("256 bytes"));
    });
}
