//! The block decoders against lz4_flex's. An input is three settings, a history and a block.

#![no_main]

use batchwire::lz4::decompress;
use batchwire_core::adapter::Coding;
use batchwire_fuzz::lz4::{STORED, flex_block, frame};
use batchwire_fuzz::planes;
use batchwire_fuzz::samples::drifting;

batchwire_fuzz::target!(seeds, check);

fn seeds() -> Vec<Vec<u8>> {
    let seed = |(len, period)| {
        let options = batchwire::lz4::FrameOptions::new().with_content_checksum(false);
        let mut frame = vec![0; batchwire::lz4::frame_bound(len, &options)];
        let end = batchwire::lz4::compress(&drifting(len, period), &options, &mut frame).unwrap();
        [&[0, 128, 9], &frame[11..end - 4]].concat()
    };
    [(120, 12), (300, 17), (900, 40), (2000, 150)].map(seed).into()
}

fn check(input: &[u8]) -> Option<()> {
    let (&[history, spare, room], rest) = input.split_first_chunk()?;
    let (history, block) = rest.split_at_checked(history.into()).filter(|(_, b)| !b.is_empty())?;
    let expected = flex_block(block, history, 4 << 20);
    if history.is_empty() {
        check_planes(
            block,
            expected.as_deref(),
            usize::from(room % 32) + 1,
            usize::from(spare) + 1,
        );
    }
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

/// Takes `block` as `count` planes of `len` bytes, and as up to that many that its content does make.
fn check_planes(block: &[u8], content: Option<&[u8]>, count: usize, len: usize) {
    let coding = Coding::Lz4 { element_size: 1 };
    planes::check(block, coding, [count, len], content.filter(|it| it.len() == count * len));
    if let Some(total @ 1..=0x2_0000) = content.map(<[u8]>::len) {
        let count = (1..=count).rfind(|&count| total.is_multiple_of(count)).unwrap();
        planes::check(block, coding, [count, total / count], content);
    }
}
