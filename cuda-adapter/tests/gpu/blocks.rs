//! Blocks and packets that are made by hand, as `docs/format.md` specifies them.

use batchwire::{ArrayView, pack, unpack, unpack_concat};
use batchwire_cuda::{Decoding, Error, Gpu, Stream, Uploader};
use rand::Rng;
use rand::rngs::SmallRng;

/// A block of `len` decoded bytes. With a distance it is the delta filter's, and else LZ4.
#[derive(Clone)]
pub struct Block {
    pub coded: Vec<u8>,
    pub len: usize,
    pub distance: Option<usize>,
}

impl Block {
    /// Random sequences, with lengths and offsets that encoders seldom write.
    pub fn random(rng: &mut SmallRng, about: usize, distance: Option<usize>) -> Self {
        let mut block = Self { coded: Vec::new(), len: 0, distance };
        let [literals, matches, offsets] = [(); 3].map(|()| 1 << rng.random_range(0..15));
        while block.len < about {
            let literals =
                rng.random_range(0..literals.min(about / 8)).max(usize::from(block.len == 0));
            let offset = rng.random_range(1..=offsets.min(block.len + literals));
            let len = 4 + rng.random_range(0..matches);
            block.push(rng, literals, Some((offset, len)));
        }
        let literals = rng.random_range(0..3) * 9;
        block.push(rng, literals, None);
        block
    }

    /// Appends a sequence. Its match is an offset and a length.
    pub fn push(&mut self, rng: &mut SmallRng, literals: usize, repeat: Option<(usize, usize)>) {
        let match_len = repeat.map_or(0, |(_, len)| len - 4);
        self.coded.push((literals.min(15) << 4 | match_len.min(15)) as u8);
        self.push_length(literals);
        // Bytes of 255 look like the lengths of sequences that start among them.
        let is_full = rng.random_ratio(1, 8);
        self.coded.extend((0..literals).map(|_| if is_full { 255 } else { rng.random::<u8>() }));
        self.len += literals;
        if let Some((offset, len)) = repeat {
            self.coded.extend((offset as u16).to_le_bytes());
            self.push_length(match_len);
            self.len += len;
        }
    }

    fn push_length(&mut self, len: usize) {
        match (len.checked_sub(15), self.distance) {
            (None, _) => {}
            (Some(more), Some(_)) => push_varint(&mut self.coded, more),
            (Some(more), None) => {
                self.coded.extend(vec![255; more / 255]);
                self.coded.push((more % 255) as u8);
            }
        }
    }

    /// As liblz4 encodes `bytes`, at a level of its high compression, or by default with 0.
    pub fn of_liblz4(bytes: &[u8], level: i32) -> Self {
        let mut coded = vec![0u8; bytes.len() + bytes.len() / 255 + 16];
        let (from, to) = (bytes.as_ptr().cast(), coded.as_mut_ptr().cast());
        let (len, room) = (bytes.len() as i32, coded.len() as i32);
        // SAFETY: each length is its buffer's.
        coded.truncate(unsafe {
            match level {
                0 => lz4_sys::LZ4_compress_default(from, to, len, room),
                _ => lz4_sys::LZ4_compress_HC(from, to, len, room, level),
            }
        } as usize);
        Self { coded, len: bytes.len(), distance: None }
    }

    /// Whether a packet can hold it: a filter's block must be shorter than its rows.
    pub fn fits_a_packet(&self) -> bool {
        self.distance.is_none() || self.coded.len() < self.len
    }

    /// A packet with a sound checksum, whose one field `x` is bytes.
    pub fn packet(&self) -> Vec<u8> {
        let mut entry = vec![self.distance.is_some().into()];
        self.distance.into_iter().for_each(|distance| push_varint(&mut entry, distance));
        packet_like(&bytes_packet(&[0]), self.len, &entry, &self.coded)
    }
}

/// A packet with the schema of `like`, whose one field has this directory `entry` and one block.
pub fn packet_like(like: &[u8], rows: usize, entry: &[u8], coded: &[u8]) -> Vec<u8> {
    let plain = unpack(like).unwrap();
    let schema = plain.schema().bytes();
    let directory = [&[2, schema.len() as u8], schema, &[0], entry].concat();
    let size = coded.len() as u32 | u32::from(entry != [0]) << 31;
    let frame = [0x04, 0x22, 0x4d, 0x18, 0x60, 0x70, 0x73];
    let body = [&frame[..], &size.to_le_bytes(), coded, &[0; 4]].concat();

    let mut header = vec![0x5b, 0x2a, 0x4d, 0x18];
    header.extend((63 + directory.len() as u32).to_le_bytes());
    header.push(0b1_1100);
    header.extend(crc32fast::hash(schema).to_le_bytes());
    header.resize(41, 0);
    header.extend([rows, 0, body.len()].map(|number| (number as u64).to_le_bytes()).concat());
    header.extend(crc32fast::hash(&[&directory[..], &body, &header].concat()).to_le_bytes());
    header.extend(&crc32fast::hash(&header).to_le_bytes()[..2]);
    [header, directory, body].concat()
}

/// Decodes the three packets on the device and on the host. Says if the second was sound.
pub fn packets_agree((uploader, stream): &mut (Uploader, Stream), packets: &[Vec<u8>; 3]) -> bool {
    let device = uploader.concat(packets).and_then(|batch| batch.download(stream));
    match (device, unpack_concat(packets)) {
        (Ok(device), Ok(host)) => {
            assert!(device.view() == host.view(), "the bytes differ");
            true
        }
        (Err(Error::Malformed(device)), Err(host)) => {
            assert_eq!((device.field(), device.input()), (host.field(), host.input()));
            assert_eq!((device.field(), device.input()), (Some("x"), Some(1)));
            false
        }
        // A block that is too short for its rows is refused as the packet is opened.
        (Err(Error::Batch(device)), Err(host)) if device == host => false,
        (device, host) => {
            panic!("the device says {:?}, and the host {:?}", device.err(), host.err())
        }
    }
}

/// One that decodes all that it can on the device, and a stream to download with.
pub fn uploader(gpu: &Gpu) -> (Uploader, Stream) {
    (Uploader::new(gpu).unwrap().with_decoding(Decoding::Device), Stream::new(gpu).unwrap())
}

/// An ordinary packet with the same schema.
pub fn bytes_packet(bytes: &[u8]) -> Vec<u8> {
    pack(&[("x", ArrayView::vector(bytes))]).unwrap()
}

/// A block whose second match starts before the block does.
pub fn malformed() -> Block {
    let coded = vec![0x1f, 7, 1, 0, 255, 255, 71, 0x00, 0xff, 0x7f, 0x00];
    Block { coded, len: 605, distance: None }
}

pub fn push_varint(bytes: &mut Vec<u8>, mut value: usize) {
    while value >= 128 {
        bytes.push(value as u8 | 128);
        value >>= 7;
    }
    bytes.push(value as u8);
}
