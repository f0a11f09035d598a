//! A writer made from `docs/format.md` alone. It writes whatever it is told, with good checksums.

pub const STORED: u32 = 1 << 31;

pub fn crc(bytes: &[u8]) -> u32 {
    static TABLE: std::sync::LazyLock<[u32; 256]> = std::sync::LazyLock::new(|| {
        let shift = |crc: u32, _| (crc >> 1) ^ (0xedb8_8320 * (crc & 1));
        std::array::from_fn(|byte| (0..8).fold(byte as u32, shift))
    });
    let table = &*TABLE;
    !bytes.iter().fold(!0, |crc: u32, &byte| (crc >> 8) ^ table[(crc as u8 ^ byte) as usize])
}

pub fn varint(value: u64) -> Vec<u8> {
    match value {
        ..0x80 => vec![value as u8],
        _ => [vec![value as u8 | 0x80], varint(value >> 7)].concat(),
    }
}

pub fn sized(bytes: &[u8]) -> Vec<u8> {
    [&varint(bytes.len() as u64), bytes].concat()
}

pub fn key(key: &str) -> Vec<u8> {
    [&varint(4 * key.len() as u64), key.as_bytes()].concat()
}

pub fn index(position: u64) -> Vec<u8> {
    varint(4 * position + 1)
}

/// An entry of a schema. `rest` starts with the kind.
pub fn leaf(path: &[Vec<u8>], rest: &[u8]) -> Vec<u8> {
    sized(&[&sized(&path.concat()), rest].concat())
}

/// The entry of an array with rows, in the outermost dict.
pub fn field(name: &str, dtype: u8, row_shape: &[u64]) -> Vec<u8> {
    let dims: Vec<u8> = row_shape.iter().flat_map(|&dim| varint(dim)).collect();
    leaf(&[key(name)], &[vec![0, dtype], sized(&dims)].concat())
}

pub fn stored(data: &[u8]) -> Vec<u8> {
    [&(data.len() as u32 | STORED).to_le_bytes(), data].concat()
}

pub fn compressed(data: &[u8]) -> Vec<u8> {
    [&(data.len() as u32).to_le_bytes(), data].concat()
}

/// A body whose blocks hold up to 64 KiB.
pub fn body(blocks: &[Vec<u8>]) -> Vec<u8> {
    [vec![0x04, 0x22, 0x4d, 0x18, 0x60, 0x40, 0x82], blocks.concat(), vec![0; 4]].concat()
}

#[derive(Clone, Debug, Default)]
pub struct Parts {
    pub version: u8,
    pub kind: u8,
    pub wide: bool,
    pub hash: u32,
    /// Source, boot id, sequence number and time.
    pub origin: [u64; 4],
    pub rows: u64,
    pub dropped: u64,
    pub items: Vec<(u64, Vec<u8>)>,
    pub entries: Vec<u8>,
    pub body: Vec<u8>,
}

impl Parts {
    /// A standalone packet that carries its schema.
    pub fn new(schema: &[u8], rows: u64, entries: &[u8], blocks: &[Vec<u8>]) -> Self {
        Self {
            version: 1,
            hash: crc(schema),
            rows,
            items: vec![(2, schema.to_vec())],
            entries: entries.to_vec(),
            body: if blocks.is_empty() { Vec::new() } else { body(blocks) },
            ..Self::default()
        }
    }

    pub fn bytes(&self) -> Vec<u8> {
        let has_items = !self.items.is_empty();
        let items = self.items.iter().flat_map(|(tag, item)| [varint(*tag), sized(item)].concat());
        let directory: Vec<u8> =
            items.chain(has_items.then_some(0)).chain(self.entries.clone()).collect();
        let (len, widths) =
            if self.wide { (71, [4, 8, 8, 8, 8, 8, 8]) } else { (40, [2, 4, 3, 4, 2, 4, 2]) };
        let mut packet = vec![0x5b, 0x2a, 0x4d, 0x18];
        packet.extend((len - 8 + directory.len() as u32).to_le_bytes());
        packet.push(
            self.version << 4 | u8::from(has_items) << 3 | u8::from(self.wide) << 2 | self.kind,
        );
        packet.extend(self.hash.to_le_bytes());
        let numbers = [self.rows, self.dropped, self.body.len() as u64];
        for (number, width) in self.origin.iter().chain(&numbers).zip(widths) {
            packet.extend(&number.to_le_bytes()[..width]);
        }
        packet.extend([0; 6].iter().chain(&directory).chain(&self.body));
        seal(&mut packet);
        packet
    }
}

/// Makes both checksums right.
pub fn seal(packet: &mut [u8]) {
    let len = if packet[8] & 4 == 0 { 40 } else { 71 };
    let checksum = crc(&[&packet[len..], &packet[..len - 6]].concat());
    packet[len - 6..len - 2].copy_from_slice(&checksum.to_le_bytes());
    let check = crc(&packet[..len - 2]) as u16;
    packet[len - 2..len].copy_from_slice(&check.to_le_bytes());
}
