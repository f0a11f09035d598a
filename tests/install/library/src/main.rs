//! Packs frames and rewards, and decodes two packets into one batch.

use batchwire::{ArrayView, pack, unpack_concat};

fn main() -> Result<(), batchwire::Error> {
    let frames: Vec<u8> = (0..32 * 84 * 84).map(|at| (at % 84) as u8).collect();
    let rewards: Vec<f32> = (0..32u8).map(f32::from).collect();
    let packet = pack(&[
        ("obs", ArrayView::new(&frames, &[32, 84, 84])?),
        ("reward", ArrayView::vector(&rewards)),
    ])?;
    assert!(packet.len() < frames.len() / 10);

    let batch = unpack_concat([&packet, &packet])?;
    assert!(batch.slice::<u8>("obs")? == frames.repeat(2));
    assert_eq!(batch.slice::<f32>("reward")?, rewards.repeat(2));
    Ok(())
}
