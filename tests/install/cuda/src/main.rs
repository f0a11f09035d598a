//! Takes two packets to the device, and sums a field there.

use batchwire::{ArrayView, pack};
use batchwire_cuda::{Gpu, Stream, Uploader};

fn main() -> Result<(), batchwire_cuda::Error> {
    let packet = pack(&[("reward", ArrayView::vector(&[1.0f32, f32::NAN, 0.5]))])?;
    let gpu = Gpu::open(0)?;
    let batch = Uploader::new(&gpu)?.concat([&packet, &packet])?;
    assert_eq!(Stream::new(&gpu)?.nansum(&batch.array("reward")?)?, 3.0);
    Ok(())
}
