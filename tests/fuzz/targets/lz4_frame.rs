//! Frames, whole and in pieces, against a model. An input is two settings and the frames.

#![no_main]

use batchwire::lz4::{self, FrameOptions, FrameReader};
use batchwire::{ErrorKind, HeapBlock, Result, Storage};
use batchwire_fuzz::lz4::{STORED, frame, model};
use batchwire_fuzz::samples::drifting;

batchwire_fuzz::target!(seeds, check);

/// Several times the history that linked blocks keep.
const MAX_CONTENT: usize = 200_000;

fn compress(content: &[u8], settings: u8) -> Vec<u8> {
    let options = FrameOptions::new()
        .with_block_checksums(settings & 1 == 0)
        .with_content_checksum(settings & 2 == 0);
    let sized = options.with_content_size(content.len() as u64);
    let options = if settings & 4 == 0 { sized } else { options };
    let mut frame = vec![0; lz4::frame_bound(content.len(), &options)];
    let len = lz4::compress(content, &options, &mut frame).unwrap();
    frame[..len].to_vec()
}

fn seeds() -> Vec<Vec<u8>> {
    let mut frames = Vec::from_iter((0..8).map(|settings| compress(&drifting(90, 9), settings)));
    frames.push([&frames[0][..], &[0x50, 0x2a, 0x4d, 0x18, 1, 0, 0, 0, 7], &frames[7]].concat());
    frames.push(compress(&[3; 70_000], 7));
    let far = [&[0x0f, 4, 0][..], &[255; 140], &[0, 0]].concat();
    frames.push(frame(&[(STORED, b"history"), (0, &far), (0, &far), (0, &[0x04, 255, 255, 0])]));
    frames.iter().map(|frame| [&[5, 9], &frame[..]].concat()).collect()
}

fn check(input: &[u8]) -> Option<()> {
    let (&[piece, settings], frames) = input.split_first_chunk()?;
    let (mut frames, piece) = (frames.to_vec(), usize::from(piece) + 1);
    let expected = model(&mut frames, settings % 16 != 0);
    let room = expected.as_ref().map_or(usize::from(settings) << 4, Vec::len);
    if room > MAX_CONTENT {
        return None;
    }
    let mut output = vec![0xaa; room];
    let whole = lz4::decompress(&frames, &mut output).map(|len| output[..len].to_vec());
    assert!(whole.as_ref().ok() == expected.as_ref(), "{:?}", whole.err());

    let is_cramped = |found: &Result<_>| {
        found.as_ref().is_err_and(|error| matches!(error.kind(), ErrorKind::OutputTooSmall { .. }))
    };
    let growing =
        read(FrameReader::new(HeapBlock::default(), HeapBlock::default()), &frames, piece);
    assert!(growing == whole || is_cramped(&whole) && growing.is_err());
    let [mut staging, mut window] = [vec![0; frames.len()], vec![0; room]];
    let fixed = read(FrameReader::new(&mut staging[..], &mut window[..]), &frames, piece);
    assert!(fixed == growing || is_cramped(&fixed) && growing.is_err());

    let content = expected?;
    assert!(model(&mut compress(&content, settings >> 4), false) == Some(content));
    Some(())
}

fn read(mut reader: FrameReader<impl Storage>, frames: &[u8], piece: usize) -> Result<Vec<u8>> {
    let mut content = Vec::new();
    for mut piece in frames.chunks(piece) {
        while let Some(block) = reader.read(&mut piece)? {
            content.extend(block);
        }
    }
    reader.finish().map(|()| content)
}
