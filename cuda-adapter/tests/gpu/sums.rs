//! Sums on the device, against integers and the host's sums.

use batchwire::{ArrayView, DType, Element, pack, stats};
use batchwire_cuda::{Error, Gpu, Stream, Uploader, WindowedSum};
use half::{bf16, f16};
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};

use crate::isolation::{on_a_device, on_the_double};
use crate::samples::upload;

fn nansum<T: Element>(gpu: &Gpu, values: &[T]) -> f64 {
    Stream::new(gpu).unwrap().nansum(&upload(gpu, values).array(0).unwrap()).unwrap()
}

/// Sums small whole numbers, which every dtype holds exactly, with every seventh a NaN.
fn check_whole_numbers<T: Element>(gpu: &Gpu, len: usize, convert: fn(f64) -> T) {
    let whole = |at: usize| (at % 7 != 3).then_some((at % 101) as i64 - 30);
    let values: Vec<T> =
        (0..len).map(|at| convert(whole(at).map_or(f64::NAN, |n| n as f64))).collect();
    let expected: i64 = (0..len).filter_map(whole).sum();
    assert_eq!(nansum(gpu, &values), expected as f64, "{len} of {}", T::DTYPE);
}

#[test]
fn each_element_counts_once_at_lengths_around_a_vector_a_block_and_a_grid() {
    on_a_device(|gpu| {
        let edges = [256, 512, 1024, 2048, 4096, 8192, 3 * 8192].map(|len| len - 1..=len + 1);
        for len in (0..=17).chain(edges.into_iter().flatten()).chain([100_003]) {
            check_whole_numbers(gpu, len, f16::from_f64);
            check_whole_numbers(gpu, len, bf16::from_f64);
            check_whole_numbers(gpu, len, |value| value as f32);
            check_whole_numbers(gpu, len, |value| value);
        }
    });
}

#[test]
fn an_array_larger_than_the_largest_grid_is_summed_whole() {
    on_a_device(|gpu| check_whole_numbers(gpu, (19 << 20) + 5, |value| value));
}

#[test]
fn a_sum_stops_at_the_end_of_its_field_whatever_follows() {
    on_a_device(|gpu| {
        let mut uploader = Uploader::with_slots(gpu, [gpu.pinned_batch()]).unwrap();
        let (stream, ones) = (Stream::new(gpu).unwrap(), ArrayView::vector(&[1.0f32; 64]));
        // Each leaves its ones in the padding of the next.
        for len in (0..=64).rev() {
            let packet =
                pack(&[("first", ones.slice_rows(0..len).unwrap()), ("next", ones)]).unwrap();
            let batch = uploader.unpack(&packet).unwrap();
            assert_eq!(stream.nansum(&batch.array("first").unwrap()).unwrap(), len as f64);
        }
    });
}

#[test]
fn narrow_floats_are_summed_in_f64() {
    on_a_device(|gpu| {
        assert_eq!(nansum(gpu, &[f16::MAX; 1000]), 65_504_000.0);
        assert_eq!(nansum(gpu, &[f16::from_bits(1); 3]), 3.0 / f64::from(1 << 24));
        assert_eq!(nansum(gpu, &[16_777_216.0f32, 1.0, 1.0, 1.0, 1.0]), 16_777_220.0);
        assert_eq!(nansum(gpu, &[f32::MAX; 4]), 4.0 * f64::from(f32::MAX));
        assert_eq!(nansum(gpu, &[f32::from_bits(1)]), f64::from(f32::from_bits(1)));
    });
}

#[test]
fn only_nan_gives_zero_and_opposite_infinities_give_nan() {
    on_a_device(|gpu| {
        assert_eq!(nansum(gpu, &[f32::NAN; 5000]).to_bits(), 0);
        assert_eq!(nansum::<f64>(gpu, &[]).to_bits(), 0);
        assert_eq!(nansum(gpu, &[f16::NAN, f16::NEG_INFINITY, f16::ONE]), f64::NEG_INFINITY);
        for other in [1, 19_999] {
            let mut values = vec![1.0; 20_000];
            (values[0], values[other]) = (f64::INFINITY, f64::NEG_INFINITY);
            assert!(nansum(gpu, &values).is_nan());
        }
    });
}

#[test]
fn a_rounded_sum_is_near_the_hosts_and_has_the_same_bits_each_time() {
    on_a_device(|gpu| {
        let mut rng = SmallRng::seed_from_u64(1);
        let mut value = || rng.random_range(-1.0..1.0) * 2f64.powi(rng.random_range(-20..20));
        let values: Vec<f64> = (0..300_000).map(|_| value()).collect();
        let magnitude: f64 = values.iter().map(|value| value.abs()).sum();
        let first = nansum(gpu, &values);
        assert!((first - stats::nansum(&values)).abs() < 1e-13 * magnitude);
        (0..5).for_each(|_| assert_eq!(nansum(gpu, &values).to_bits(), first.to_bits()));
    });
}

#[test]
fn the_window_equals_the_hosts_after_any_pushes_and_reductions() {
    on_a_device(|gpu| {
        let (stream, mut rng) = (Stream::new(gpu).unwrap(), SmallRng::seed_from_u64(2));
        for window in [1, 5, 32, 700] {
            let mut device = WindowedSum::new(&stream, window).unwrap();
            let mut host = stats::WindowedSum::new(vec![0.0; window]).unwrap();
            for _ in 0..60 {
                let len = rng.random_range(0..=window * 3 / 2 + 1);
                let mut value =
                    || if rng.random_ratio(1, 9) { f32::NAN } else { rng.random::<i16>().into() };
                let values: Vec<f32> = (0..len).map(|_| value()).collect();
                let batch = upload(gpu, &values);
                if rng.random_ratio(1, 3) {
                    device.push_nansum(&batch.array(0).unwrap()).unwrap();
                    host.push(stats::nansum(&values));
                } else {
                    device.push(&batch.array(0).unwrap()).unwrap();
                    host.push_slice(&values);
                }
                assert_eq!((device.peek().unwrap(), device.len()), (host.peek(), host.len()));
                if rng.random_ratio(1, 8) {
                    assert_eq!(device.reduce().unwrap(), host.reduce());
                    assert_eq!((device.peek().unwrap(), device.is_empty()), (0.0, true));
                }
            }
        }
    });
}

#[test]
fn a_push_of_any_float_dtype_neither_downloads_nor_blocks() {
    on_the_double(|double| {
        let gpu = Gpu::open(0).unwrap();
        let mut window = WindowedSum::new(&Stream::new(&gpu).unwrap(), 4).unwrap();
        double.hold();
        window.push(&upload(&gpu, &[f16::MAX, f16::ONE]).array(0).unwrap()).unwrap();
        window.push(&upload(&gpu, &[bf16::from_f32(2.0)]).array(0).unwrap()).unwrap();
        window.push(&upload(&gpu, &[4.0f64]).array(0).unwrap()).unwrap();
        window.push_nansum(&upload(&gpu, &[3.0f32, 5.0]).array(0).unwrap()).unwrap();
        assert_eq!((double.get("cuMemcpyDtoHAsync_v2"), double.get("host_waits")), (0, 0));
        assert_eq!(window.peek().unwrap(), 15.0);
    });
}

#[test]
fn integers_and_impossible_windows_are_refused() {
    on_a_device(|gpu| {
        let (stream, batch) = (Stream::new(gpu).unwrap(), upload(gpu, &[1i32]));
        let (array, mut window) = (batch.array(0).unwrap(), WindowedSum::new(&stream, 2).unwrap());
        assert!(matches!(stream.nansum(&array), Err(Error::NotFloat(DType::I32))));
        assert!(matches!(window.push(&array), Err(Error::NotFloat(DType::I32))));
        assert!(window.is_empty());

        assert!(WindowedSum::new(&stream, 0).unwrap_err().to_string().contains("at least one"));
        assert!(matches!(WindowedSum::new(&stream, usize::MAX), Err(Error::Batch(_))));
        assert!(matches!(WindowedSum::new(&stream, 1 << 38), Err(Error::OutOfMemory { .. })));
    });
}
