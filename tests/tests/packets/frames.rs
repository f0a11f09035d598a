//! LZ4 frames both ways, against the `lz4` program, python-lz4 and other people's files.

use batchwire::lz4::{self, BlockSize, FrameOptions, FrameReader, FrameWriter};
use batchwire::{ArrayView, ErrorKind, Filter, HeapBlock, Packer, Storage, stream::Writer};

use crate::peers::Peer;
use crate::samples::{noise, text, video, walk};

const BLOCK_SIZES: [BlockSize; 4] =
    [BlockSize::KiB64, BlockSize::KiB256, BlockSize::MiB1, BlockSize::MiB4];

/// Makes compressed blocks, stored ones and long runs.
fn mixed(len: usize) -> Vec<u8> {
    let parts = [text(90_000), noise(140_000, 0), vec![7; 30_000], video(9, 5000)].concat();
    parts.into_iter().cycle().take(len).collect()
}

fn read_in_pieces(mut reader: FrameReader<impl Storage>, frames: &[u8], piece: usize) -> Vec<u8> {
    let mut all = Vec::new();
    for mut piece in frames.chunks(piece) {
        while let Some(content) = reader.read(&mut piece).unwrap() {
            all.extend(content);
        }
    }
    reader.finish().unwrap();
    all
}

/// Reads whole into an exact fit, and in pieces with buffers that grow and with fixed ones.
#[track_caller]
fn assert_holds(frames: &[u8], content: &[u8], size: BlockSize, pieces: &[usize]) {
    let mut output = vec![0; content.len()];
    assert_eq!(lz4::decompress(frames, &mut output), Ok(content.len()));
    assert!(output == content);
    let (mut staging, mut window) = (vec![0; size.staging_bytes()], vec![0; size.window_bytes()]);
    for &piece in pieces {
        let growing = FrameReader::new(HeapBlock::default(), HeapBlock::default());
        assert!(read_in_pieces(growing, frames, piece) == content, "pieces of {piece}");
        let fixed = FrameReader::new(&mut staging[..], &mut window[..]);
        assert!(read_in_pieces(fixed, frames, piece) == content, "pieces of {piece}");
    }
}

/// A frame for every mix of options, each written in two pieces; and its content.
fn our_frames() -> Vec<(Vec<u8>, Vec<u8>)> {
    let mut all = Vec::new();
    for (size, flags) in BLOCK_SIZES.iter().flat_map(|&size| (0..8).map(move |f| (size, f))) {
        let lens = [size.bytes() + 9000, 0, 1, 13, 64, 65, 70_000, 300_000];
        let content = mixed(lens[(flags + size as usize) % 8]);
        let mut options = FrameOptions::new()
            .with_block_size(size)
            .with_block_checksums(flags & 1 != 0)
            .with_content_checksum(flags & 2 != 0);
        if flags & 4 != 0 {
            options = options.with_content_size(content.len() as u64);
        }
        let (mut writer, mut frame) = (FrameWriter::new(options), Vec::new());
        let mut output = vec![0; lz4::frame_bound(content.len(), &options)];
        for piece in <[_; 2]>::from(content.split_at(content.len() / 1000)) {
            let len = writer.write(piece, &mut output).unwrap();
            frame.extend(&output[..len]);
        }
        let len = writer.finish(&mut output).unwrap();
        frame.extend(&output[..len]);
        all.push((frame, content));
    }
    all
}

#[test]
fn the_reference_files_give_their_originals() {
    let Some(data) = batchwire_tests::reference_data("reference LZ4 files") else { return };
    let paths = std::fs::read_dir(data.join("lz4")).unwrap().map(|entry| entry.unwrap().path());
    let frames: Vec<_> = paths.filter(|path| path.extension() == Some("lz4".as_ref())).collect();
    assert!(!frames.is_empty());
    for path in frames {
        let [frame, original] =
            [&path, &path.with_extension("")].map(|p| std::fs::read(p).unwrap());
        assert_holds(&frame, &original, BlockSize::MiB4, &[1, 2, 3, 100, usize::MAX]);
    }
}

#[test]
fn what_the_lz4_program_writes_is_read_with_every_option() {
    let Some(lz4) = Peer::lz4("frames from the lz4 program") else { return };
    let options: [&[&str]; 4] = [
        &["-BI"],
        &["-BD", "--no-frame-crc"],
        &["-BI", "-BX", "--no-frame-crc", "--content-size"],
        &["-BD", "-BX", "--content-size", "-3"],
    ];
    for (size, flag) in BLOCK_SIZES.into_iter().zip(["-B4", "-B5", "-B6", "-B7"]) {
        let content = mixed(size.bytes() + 250_000);
        for options in options {
            assert_holds(&lz4.run(&[&[flag], options].concat(), &content), &content, size, &[4099]);
        }
    }
    let content = mixed(100_000);
    let frames =
        [lz4.run(&["-BD", "-B100"], &content), lz4.run(&[], b""), lz4.run(&["-12"], b"ab")];
    let content = [&content[..], b"ab"].concat();
    assert_holds(&frames.concat(), &content, BlockSize::KiB64, &[1, 5, usize::MAX]);
}

#[test]
fn a_legacy_frame_from_the_lz4_program_is_named() {
    let Some(lz4) = Peer::lz4("a legacy frame") else { return };
    let error = lz4::decompress(&lz4.run(&["-l"], b"old"), &mut [0; 9]).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::LegacyFrame);
}

#[test]
fn what_python_lz4_writes_is_read_with_every_option() {
    const SCRIPT: &str = "
import itertools, sys, lz4.frame
data, write = open(sys.argv[1], 'rb').read(), sys.stdout.buffer.write
for size, linked, blocks, content, stated in itertools.product((4, 5, 6, 7), *[(False, True)] * 4):
    write(lz4.frame.compress(data, block_size=size, block_linked=linked, block_checksum=blocks,
                             content_checksum=content, store_size=stated))
with lz4.frame.LZ4FrameCompressor(auto_flush=True) as stream:
    write(stream.begin())
    for at in range(0, len(data), 777):
        write(stream.compress(data[at:at + 777]))
    write(stream.flush())
";
    let Some(python) = Peer::python("frames from python-lz4") else { return };
    let content = mixed(280_000);
    assert_holds(&python.run(&[SCRIPT], &content), &content.repeat(65), BlockSize::MiB4, &[1021]);
}

#[test]
fn the_lz4_program_reads_our_frames_with_every_option() {
    let Some(lz4) = Peer::lz4("our frames in the lz4 program") else { return };
    // One at a time: lz4 1.9.4 can read past the end of a frame with block checksums, its own too.
    for (frame, content) in our_frames() {
        assert!(lz4.run(&["-d"], &frame) == content, "{:02x?}", &frame[4..6]);
    }
}

#[test]
fn python_lz4_reads_our_frames_with_every_option() {
    const SCRIPT: &str = "
import sys, lz4.frame
data = open(sys.argv[1], 'rb').read()
while data:
    content, used = lz4.frame.decompress(data, return_bytes_read=True)
    sys.stdout.buffer.write(content)
    data = data[used:]
";
    let Some(python) = Peer::python("our frames in python-lz4") else { return };
    let (frames, contents): (Vec<_>, Vec<_>) = our_frames().into_iter().unzip();
    assert!(python.run(&[SCRIPT], &frames.concat()) == contents.concat());
}

#[test]
fn with_no_filter_the_lz4_program_gives_a_streams_own_bytes() {
    let Some(lz4) = Peer::lz4("a stream in the lz4 program") else { return };
    let (frames, signal, noise) = (video(40, 100_800), walk(500, 3), noise(70_000, 0));
    let fields = [
        ("frames", ArrayView::new(&frames, &[40, 210, 160, 3]).unwrap()),
        ("signal", ArrayView::new(&signal, &[500, 3]).unwrap()),
        ("noise", ArrayView::vector(&noise)),
        ("near", ArrayView::new(&frames[..3 * 100_800], &[3 * 20, 5040]).unwrap()),
    ];
    let stream = |filter| {
        let packer = Packer::new().with_filter(filter);
        let mut writer = Writer::whole(Vec::new()).unwrap().with_packer(packer);
        writer.write(&fields).unwrap();
        writer.write(&ArrayView::vector::<u8>(&[])).unwrap();
        writer.write_with_metadata(&ArrayView::number(&0x0102u16), b"not content").unwrap();
        writer.finish().unwrap()
    };
    let signal: Vec<u8> = signal.iter().flat_map(|value| value.to_le_bytes()).collect();
    let plain = [&frames[..], &signal, &noise, &frames[..3 * 100_800], &[2, 1]].concat();
    assert!(lz4.run(&["-d"], &stream(Filter::None)) == plain);
    for filter in [Filter::Auto, Filter::Delta, Filter::Sensor] {
        let (stream, mut ours) = (stream(filter), vec![0; plain.len()]);
        let len = lz4::decompress(&stream, &mut ours).unwrap();
        assert!(lz4.run(&["-d"], &stream) == ours[..len] && ours[..len] != plain, "{filter}");
    }
}
