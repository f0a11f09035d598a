//! Which call tells of a bad packet, when the device decodes.

use batchwire::{ErrorKind, Limit, Limits};
use batchwire_cuda::{Decoding, DeviceBatch, Error, Gpu, Result, Stream, Uploader};

use crate::blocks::{bytes_packet, malformed};
use crate::isolation::{on_a_device, on_the_double};
use crate::samples::upload;

fn start(gpu: &Gpu) -> (Uploader, DeviceBatch) {
    let mut uploader = Uploader::new(gpu).unwrap().with_decoding(Decoding::Device);
    let batch = uploader.unpack(&malformed().packet()).unwrap();
    (uploader, batch)
}

#[track_caller]
fn assert_names_the_field<T: std::fmt::Debug>(result: Result<T>) {
    let error = result.unwrap_err();
    assert!(matches!(&error, Error::Malformed(error) if error.field() == Some("x")), "{error}");
}

#[test]
fn every_call_that_reads_a_malformed_batch_fails_however_late() {
    on_a_device(|gpu| {
        let ((mut uploader, batch), stream) = (start(gpu), Stream::new(gpu).unwrap());
        assert_names_the_field(batch.check());
        (0..5).for_each(|_| uploader.unpack(&bytes_packet(&[3; 999])).unwrap().check().unwrap());
        drop(uploader);
        assert_names_the_field(batch.check());
        assert_names_the_field(batch.download(&stream));
        assert_names_the_field(batch.array("x").unwrap().download(&stream));
        let batchwire::Nested::Dict(tensors) = batch.into_tensors() else { unreachable!() };
        let batchwire::Nested::Leaf(tensor) = &tensors[0].1 else { unreachable!() };
        assert_names_the_field(tensor.copy(&stream).unwrap().array().download(&stream));
    });
}

#[test]
fn the_next_wait_of_its_uploader_or_of_a_stream_that_took_it_tells_once() {
    on_a_device(|gpu| {
        let (sound, stream) = (bytes_packet(&[3; 999]), Stream::new(gpu).unwrap());
        let (mut uploader, _) = start(gpu);
        uploader.unpack(&sound).unwrap();
        assert_names_the_field(uploader.unpack(&sound));
        uploader.unpack(&sound).unwrap().check().unwrap();
        uploader.synchronize().unwrap();

        let (uploader, _) = start(gpu);
        assert_names_the_field(uploader.synchronize());
        uploader.synchronize().unwrap();

        stream.wait_for(&start(gpu).1).unwrap();
        assert_names_the_field(stream.synchronize());
        stream.synchronize().unwrap();

        let floats = upload(gpu, &[1.0f32]);
        stream.wait_for(&start(gpu).1).unwrap();
        assert_names_the_field(stream.nansum(&floats.array(0).unwrap()));
        assert_eq!(stream.nansum(&floats.array(0).unwrap()).unwrap(), 1.0);
    });
}

#[test]
fn a_malformed_block_is_left_as_zeros_and_its_neighbours_as_they_should_be() {
    on_the_double(|_| {
        let gpu = Gpu::open(0).unwrap();
        let mut uploader = Uploader::new(&gpu).unwrap().with_decoding(Decoding::Device);
        let packets = [bytes_packet(&[1; 999]), malformed().packet(), bytes_packet(&[2; 999])];
        let batch = uploader.concat(&packets).unwrap();
        assert_names_the_field(batch.check());
        let address =
            std::ptr::with_exposed_provenance(batch.array("x").unwrap().address() as usize);
        // SAFETY: the double's device memory is the host's, and the batch has been filled.
        let bytes: &[u8] = unsafe { std::slice::from_raw_parts(address, 999 + 605 + 999) };
        assert_eq!(bytes, [&[1; 999][..], &[0; 605], &[2; 999]].concat());
    });
}

#[test]
fn damage_and_limits_are_refused_before_anything_is_sent_and_the_host_refuses_at_once() {
    on_the_double(|double| {
        let gpu = Gpu::open(0).unwrap();
        let slot = gpu.pinned_batch().with_limits(Limits::DEFAULT.with(Limit::DecodedBytes, 1_000));
        let mut uploader = Uploader::with_slots(&gpu, [slot]).unwrap();
        let refusal = |uploader: &mut Uploader, packets: &[Vec<u8>]| match uploader.concat(packets)
        {
            Err(Error::Batch(error)) => error,
            other => panic!("{other:?}"),
        };
        assert_eq!(refusal(&mut uploader, &[malformed().packet()]).field(), Some("x"));

        let mut uploader = uploader.with_decoding(Decoding::Device);
        let mut packets = [(); 3].map(|()| bytes_packet(&[3; 999]));
        *packets[2].iter_mut().nth_back(6).unwrap() ^= 1;
        assert_eq!(
            refusal(&mut uploader, &packets),
            batchwire::unpack_concat(&packets).unwrap_err()
        );
        let too_long = refusal(&mut uploader, &[bytes_packet(&[3; 1_001])]);
        assert!(matches!(too_long.kind(), ErrorKind::LimitExceeded { .. }), "{too_long}");
        assert_eq!([double.get("cuMemcpyHtoDAsync_v2"), double.get("cuLaunchKernel")], [0, 0]);
        uploader.concat(&packets[..2]).unwrap().check().unwrap();
    });
}
