//! LZ4 frames against the public frame specification, over fixed buffers.

use batchwire_core::lz4::{self, BlockSize, FrameOptions, FrameReader, FrameWriter};
use batchwire_core::{ErrorKind, Result};
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};
use xxhash_rust::xxh32::xxh32;

use crate::samples::{noise, text};
use crate::spec::{compressed, stored};

const END: [u8; 4] = [0; 4];

fn header(descriptor: &[u8]) -> Vec<u8> {
    [&[0x04, 0x22, 0x4d, 0x18], descriptor, &[(xxh32(descriptor, 0) >> 8) as u8]].concat()
}

fn checksum(bytes: &[u8]) -> Vec<u8> {
    xxh32(bytes, 0).to_le_bytes().to_vec()
}

fn compress(content: &[u8], options: FrameOptions) -> Vec<u8> {
    let mut frame = vec![0; lz4::frame_bound(content.len(), &options)];
    let len = lz4::compress(content, &options, &mut frame).unwrap();
    frame.truncate(len);
    frame
}

fn read_in_pieces(frames: &[u8], piece: usize, staging: usize, window: usize) -> Result<Vec<u8>> {
    let (mut staging, mut window, mut all) = (vec![0; staging], vec![0; window], Vec::new());
    let mut reader = FrameReader::new(&mut staging[..], &mut window[..]);
    for mut piece in frames.chunks(piece) {
        while let Some(content) = reader.read(&mut piece)? {
            all.extend(content);
        }
    }
    reader.finish().map(|()| all)
}

/// Reads small frames whole and in pieces, which must agree.
fn read(frames: &[u8]) -> Result<Vec<u8>> {
    let mut output = [0; 1024];
    let whole = lz4::decompress(frames, &mut output).map(|len| output[..len].to_vec());
    for piece in [1, 7] {
        assert_eq!(read_in_pieces(frames, piece, 65_540, 1024), whole);
    }
    whole
}

fn checked(content: &[u8]) -> Vec<u8> {
    let options = FrameOptions::new().with_block_checksums(true);
    compress(content, options.with_content_size(content.len() as u64))
}

#[test]
fn a_frame_has_the_bytes_that_the_specification_gives() {
    let start = header(&[0x7c, 0x40, 2, 0, 0, 0, 0, 0, 0, 0]);
    let expected = [start, stored(b"hi"), checksum(b"hi"), END.into(), checksum(b"hi")];
    assert_eq!(checked(b"hi"), expected.concat());
    let bare = FrameOptions::new().with_content_checksum(false).with_block_size(BlockSize::MiB4);
    assert_eq!(compress(b"", bare), [header(&[0x60, 0x70]), END.into()].concat());
}

#[test]
fn skippable_frames_empty_blocks_and_frames_back_to_back_are_read() {
    let skippable = |last: u8, len: u8| {
        [vec![0x50 + last, 0x2a, 0x4d, 0x18, len, 0, 0, 0], vec![0xff; len.into()]].concat()
    };
    let empty_blocks = [header(&[0x70, 0x40]), stored(b""), checksum(b""), END.into()].concat();
    let bare = [header(&[0x60, 0x40]), stored(b""), compressed(&[0]), stored(b"b"), END.into()];
    let frames = [
        skippable(0, 0),
        checked(b"a"),
        skippable(15, 30),
        empty_blocks,
        bare.concat(),
        skippable(3, 1),
    ];
    assert_eq!(read(&frames.concat()).unwrap(), b"ab");
}

#[test]
fn a_match_reaches_an_earlier_block_only_in_the_same_linked_frame() {
    let (first, repeat) = (stored(b"abcd"), compressed(&[0x00, 4, 0, 0x10, b'e']));
    let frame =
        |flags, blocks: &[&[u8]]| [header(&[flags, 0x40]), blocks.concat(), END.into()].concat();
    assert_eq!(read(&frame(0x40, &[&first, &repeat])).unwrap(), b"abcdabcde");
    let two_frames = [frame(0x40, &[&first]), frame(0x40, &[&repeat])].concat();
    for frames in [frame(0x60, &[&first, &repeat]), two_frames] {
        assert!(read(&frames).unwrap_err().to_string().contains("points outside"));
    }
}

#[test]
fn the_farthest_match_is_found_in_a_window_of_the_stated_size() {
    let content = noise(3 << 16, 0);
    let blocks = content.chunks(1 << 16).flat_map(stored).collect();
    let frame = [header(&[0x40, 0x40]), blocks, compressed(&[0, 0xff, 0xff, 0]), END.into()];
    let (staging, window) = (BlockSize::KiB64.staging_bytes(), BlockSize::KiB64.window_bytes());
    let all = read_in_pieces(&frame.concat(), 1000, staging, window).unwrap();
    assert!(all == [&content[..], &content[content.len() - 65_535..][..4]].concat());
}

#[test]
fn legacy_frames_dictionaries_and_later_versions_are_named() {
    let refusal = |frame: &[u8]| read(frame).unwrap_err().kind();
    assert_eq!(refusal(&[0x02, 0x21, 0x4c, 0x18, 0, 0]), ErrorKind::LegacyFrame);
    assert_eq!(refusal(&header(&[0x61, 0x40, 1, 2, 0, 0])), ErrorKind::DictionaryId(0x201));
    let sized = header(&[0x69, 0x40, 9, 0, 0, 0, 0, 0, 0, 0, 7, 0, 0, 0]);
    assert_eq!(refusal(&sized), ErrorKind::DictionaryId(7));
    assert_eq!(refusal(&header(&[0xa0, 0x40])), ErrorKind::UnknownVersion(2));
    for reserved in [[0x62, 0x40], [0x60, 0x30], [0x60, 0x41], [0x60, 0xc0]] {
        assert!(refusal(&header(&reserved)).to_string().contains("reserved"));
    }
}

#[test]
fn a_size_that_lies_is_called_corrupt() {
    let sized =
        |size| [header(&[0x68, 0x40, size, 0, 0, 0, 0, 0, 0, 0]), stored(b"hi"), END.into()];
    assert_eq!(read(&sized(2).concat()).unwrap(), b"hi");
    for size in [1, 3] {
        assert!(read(&sized(size).concat()).unwrap_err().to_string().contains("not the size"));
    }
    let run = [&[0x1f, 0, 1, 0][..], &[255; 257], &[0, 0]].concat();
    for block in [stored(&[0; 65_537]), compressed(&run)] {
        let frame = [header(&[0x60, 0x40]), block, END.into()].concat();
        let error = lz4::decompress(&frame, &mut vec![0; 1 << 17]).unwrap_err();
        assert!(error.to_string().contains("larger than its frame allows"), "{error}");
    }
}

#[test]
fn a_frame_cut_at_any_length_is_called_truncated() {
    let frame = checked(&text(300));
    for len in 0..frame.len() {
        assert!(matches!(read(&frame[..len]).unwrap_err().kind(), ErrorKind::Truncated(_)));
    }
}

#[test]
fn a_flip_of_any_bit_of_a_checksummed_frame_is_an_error() {
    let mut frame = checked(&text(200));
    for bit in 0..8 * frame.len() {
        frame[bit / 8] ^= 1 << (bit % 8);
        assert!(read(&frame).is_err(), "bit {bit}");
        frame[bit / 8] ^= 1 << (bit % 8);
    }
}

#[test]
fn a_mutated_frame_with_no_checksum_writes_nothing_outside_the_output() {
    let original = compress(&text(600), FrameOptions::new().with_content_checksum(false));
    let (mut rng, mut accepted) = (SmallRng::seed_from_u64(3), 0);
    for _ in 0..5000 {
        let mut frame = original.clone();
        frame[rng.random_range(..original.len())] = rng.random();
        let mut memory = [0xaa; 900];
        accepted += usize::from(lz4::decompress(&frame, &mut memory[100..750]).is_ok());
        assert!(memory[..100].iter().chain(&memory[750..]).all(|&byte| byte == 0xaa));
    }
    assert!((100..4900).contains(&accepted), "{accepted}");
}

#[test]
fn any_buffer_too_small_is_called_so() {
    let too_small = |kind| matches!(kind, ErrorKind::OutputTooSmall { .. });
    for content in [text(300), noise(300, 0)] {
        let frame = checked(&content);
        for len in 0..300 {
            assert!(too_small(lz4::decompress(&frame, &mut vec![0; len]).unwrap_err().kind()));
        }
        assert_eq!(lz4::decompress(&frame, &mut [0; 300]), Ok(300));
        assert!(too_small(read_in_pieces(&frame, 9, 20, 300).unwrap_err().kind()));
        assert!(too_small(read_in_pieces(&frame, 9, 304, 299).unwrap_err().kind()));
        assert_eq!(read_in_pieces(&frame, 9, 304, 300), Ok(content));
    }
}

#[test]
fn a_reader_that_has_failed_keeps_giving_its_error() {
    let (mut staging, mut window) = ([0; 32], [0; 32]);
    let mut reader = FrameReader::new(&mut staging[..], &mut window[..]);
    let error = reader.read(&mut &b"not a frame"[..]).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::BadMagic("an LZ4 frame"));
    assert_eq!(reader.read(&mut &checked(b"a")[..]), Err(error.clone()));
    assert_eq!(reader.finish(), Err(error));
}

#[test]
fn the_bound_is_enough_for_noise_and_is_what_the_writer_asks_for() {
    let options = FrameOptions::new().with_block_checksums(true);
    for len in [0, 1, 64, 65, 65_535, 65_536, 65_537, 140_000] {
        let (content, options) = (noise(len, 0), options.with_content_size(len as u64));
        assert_eq!(compress(&content, options).len(), 15 + len + 8 * len.div_ceil(1 << 16) + 8);
        let needed = lz4::frame_bound(len, &options);
        let error = lz4::compress(&content, &options, &mut vec![0; needed - 1]).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::OutputTooSmall { needed, available: needed - 1 });
    }
    assert_eq!(const { lz4::frame_bound(usize::MAX, &FrameOptions::new()) }, usize::MAX);
}

#[test]
fn a_writer_is_held_to_its_content_size_and_an_error_changes_nothing() {
    let mut writer = FrameWriter::new(FrameOptions::new().with_content_size(4));
    let (mut frames, mut len) = ([0; 300], 0);
    for _ in 0..2 {
        assert!(writer.write(b"ab", &mut [0; 3]).is_err());
        len += writer.write(b"ab", &mut frames[len..]).unwrap();
        assert!(writer.finish(&mut frames[len..]).is_err());
        assert!(writer.write(b"cde", &mut frames[len..]).is_err());
        len += writer.write(b"cd", &mut frames[len..]).unwrap();
        assert!(writer.finish(&mut [0; 7]).is_err());
        len += writer.finish(&mut frames[len..]).unwrap();
    }
    assert_eq!(read(&frames[..len]).unwrap(), b"abcdabcd");
}
