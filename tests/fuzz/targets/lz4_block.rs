//! The block decoder against lz4_flex's. An input is three settings, a history and a block.

#![no_main]

use batchwire::lz4::decompress;
use batchwire_fuzz::lz4::{STORED, flex_block, frame};
use batchwire_fuzz::samples::drifting;

batchwire_fuzz::target!(seeds, check);

fn seeds() -> Vec<Vec<u8>> {
    let seed = |(len, period)| {
        let options = batchwire::lz4::FrameOptions::new().with_content_checksum(false);
        let mut frame = vec![0; batchwire::lz4::frame_bound(len, &options)];
        let end = batchwire::lz4::compress(&drifting(len, period), &options, &mut frame).unwrap();
        [&[0, 128, 0], &frame[11..end - 4]].concat()
    };
    [(60, 3), (300, 17), (900, 40), (2000, 150)].map(seed).into()
}

fn check(input: &[u8]) -> Option<()> {
    let (&[history, spare, room], rest) = input.split_first_chunk()?;
    let (history, block) = rest.split_at_checked(history.into()).filter(|(_, b)| !b.is_empty())?;
    let expected = flex_block(block, history, 4 << 20);
    // The output is an allocation of its own, which ends about where the content does.
    let room = match &expected {
        Some(content) => (content.len() + usize::from(spare)).saturating_sub(64),
        None => usize::from(u16::from_le_bytes([spare, room])),
    };
    let mut output = vec![0xaa; history.len() + room];
    let found = decompress(&frame(&[(STORED, history), (0, block)]), &mut output);
    let found = found.ok().map(|len| &output[history.len()..len]);
    assert!(found == expected.as_deref().filter(|content| content.len() <= room));
    found.map(drop)
}
