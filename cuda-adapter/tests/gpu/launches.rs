//! Users' own kernels, and tensors for them to write.

use batchwire::{DType, Limit};
use batchwire_cuda::{DeviceArray, DeviceTensor, Error, Gpu, Grid, Kernels, Result, Stream};

use crate::double::PATIENCE;
use crate::isolation::{on_a_device, on_the_double};
use crate::samples::upload;

pub const PTX: &str = include_str!("../kernels/add.ptx");

/// `left + scale * right`, for arrays of `f32` of one shape.
pub fn add(
    (kernels, stream): (&Kernels, &Stream),
    left: DeviceArray<'_>,
    scale: f32,
    right: DeviceArray<'_>,
) -> Result<DeviceTensor> {
    assert_eq!((left.dtype(), right.dtype()), (DType::F32, DType::F32));
    assert_eq!(left.shape(), right.shape());
    let (sums, count) = (DeviceTensor::zeros(stream, DType::F32, left.shape())?, left.len() as u32);
    let arguments = [left.into(), right.into(), scale.into(), (&sums).into(), count.into()];
    // SAFETY: those are its parameters, and each array has `count` floats.
    unsafe { kernels.launch(stream, "add", Grid::line(count.div_ceil(64), 64), &arguments) }?;
    Ok(sums)
}

#[test]
fn a_kernel_sees_its_arrays_and_numbers_though_all_are_dropped_before_it_runs() {
    on_a_device(|gpu| {
        let (stream, kernels) = (Stream::new(gpu).unwrap(), Kernels::load(gpu, PTX).unwrap());
        for len in [0u16, 1, 1000] {
            let values: Vec<f32> = (0..len).map(f32::from).collect();
            let batch = upload(gpu, &values);
            let array = batch.array(0).unwrap();
            let sums = add((&kernels, &stream), array, 0.5, array).unwrap();
            drop(batch);
            let expected: Vec<_> = values.iter().map(|value| 1.5 * value).collect();
            let found = sums.array().download(&stream).unwrap();
            assert_eq!(found.as_slice::<f32>().unwrap(), expected);
        }
    });
}

#[test]
fn each_dimension_of_a_grid_and_its_shared_memory_reach_the_driver() {
    on_the_double(|double| {
        let gpu = Gpu::open(0).unwrap();
        let (stream, kernels) = (Stream::new(&gpu).unwrap(), Kernels::load(&gpu, PTX).unwrap());
        let x = DeviceTensor::zeros(&stream, DType::F32, &[1]).unwrap();
        let arguments = [(&x).into(), (&x).into(), 1f32.into(), (&x).into(), 1u32.into()];
        // SAFETY: those are its parameters, and the array has one float.
        let launch = |grid| unsafe { kernels.launch(&stream, "add", grid, &arguments) }.unwrap();
        launch(Grid::new([2, 3, 4], [5, 6, 7]).with_shared_bytes(512));
        let axes = |what| ["x", "y", "z"].map(|axis| double.get(&format!("{what}_{axis}")));
        assert_eq!((axes("blocks"), axes("threads")), ([2, 3, 4], [5, 6, 7]));
        assert_eq!(double.get("shared_bytes"), 512);

        launch(Grid::new([2, 3, 0], [5, 6, 7]));
        assert_eq!(double.get("cuLaunchKernel"), 1, "a grid of no blocks runs nothing");
    });
}

#[test]
fn zeros_are_zeros_in_reused_memory_and_on_another_stream() {
    on_a_device(|gpu| {
        drop(upload(gpu, &[7u8; 600]));
        gpu.service().flush(PATIENCE).unwrap();
        let zeros = DeviceTensor::zeros(&Stream::new(gpu).unwrap(), DType::U16, &[100, 3]).unwrap();
        assert_eq!(gpu.pool_counters().reused, 1);
        let found = zeros.array().download(&Stream::new(gpu).unwrap()).unwrap();
        assert_eq!((found.shape(), found.view().bytes()), (&[100, 3][..], &[0; 600][..]));
    });
}

#[test]
fn a_wrong_name_or_shape_or_text_is_refused() {
    on_a_device(|gpu| {
        let (stream, kernels) = (Stream::new(gpu).unwrap(), Kernels::load(gpu, PTX).unwrap());
        for name in ["subtract", "add\0"] {
            // SAFETY: nothing is launched.
            let refusal = unsafe { kernels.launch(&stream, name, Grid::line(1, 1), &[]) };
            assert!(matches!(refusal, Err(Error::NoKernel(found)) if found == name));
        }
        assert!(Kernels::load(gpu, "a\0b").unwrap_err().to_string().contains("NUL"));
        let refusal = |shape| DeviceTensor::zeros(&stream, DType::F64, shape).unwrap_err();
        assert!(refusal(&[usize::MAX, 2]).to_string().contains("overflows"));
        assert!(refusal(&[1; 33]).to_string().contains(&Limit::Rank.to_string()));
    });
}

#[test]
fn kernels_and_arrays_of_another_device_are_refused() {
    on_the_double(|_| {
        let [first, second] = [0, 1].map(|ordinal| Gpu::open(ordinal).unwrap());
        let (stream, batch) = (Stream::new(&first).unwrap(), upload(&second, &[1.0f32]));
        assert_eq!((stream.gpu().ordinal(), batch.ordinal()), (0, 1));
        let array = batch.array(0).unwrap();
        let refusal = |gpu| add((&Kernels::load(gpu, PTX).unwrap(), &stream), array, 1.0, array);
        assert!(matches!(refusal(&first), Err(Error::WrongDevice { batch: 1, stream: 0, .. })));
        assert!(refusal(&second).unwrap_err().to_string().contains("another device"));
    });
}
