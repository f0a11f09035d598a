//! Frames made and read without our own LZ4 code.

use xxhash_rust::xxh32::xxh32;

/// Set in a block's size when its bytes are not compressed.
pub const STORED: u32 = 1 << 31;
const MAGIC: u32 = 0x184d_2204;

/// A frame with no checksums of linked blocks of up to 4 MiB, each with its flag.
pub fn frame(blocks: &[(u32, &[u8])]) -> Vec<u8> {
    let descriptor = [0x40, 0x70];
    let mut frame = [&MAGIC.to_le_bytes()[..], &descriptor].concat();
    frame.push((xxh32(&descriptor, 0) >> 8) as u8);
    for (flag, block) in blocks {
        frame.extend((block.len() as u32 | flag).to_le_bytes());
        frame.extend(*block);
    }
    frame.extend([0; 4]);
    frame
}

/// What lz4_flex makes of `block` after `history`, if that is no more than `room` bytes.
pub fn flex_block(block: &[u8], history: &[u8], room: usize) -> Option<Vec<u8>> {
    let mut content = vec![0; room.min(255 * block.len())];
    let len = lz4_flex::block::decompress_into_with_dict(block, &mut content, history).ok()?;
    content.truncate(len);
    Some(content)
}

/// The content of one frame or more, by the specification and lz4_flex's block decoder.
///
/// With `repair`, each checksum that is reached is put right, and so cannot be the fault.
pub fn model(mut input: &mut [u8], repair: bool) -> Option<Vec<u8>> {
    let mut content = Vec::new();
    loop {
        match word(&mut input)? {
            MAGIC => content.extend(model_frame(&mut input, repair)?),
            0x184d_2a50..=0x184d_2a5f => {
                let len = word(&mut input)? as usize;
                input.split_off_mut(..len)?;
            }
            _ => return None,
        }
        if input.is_empty() {
            return Some(content);
        }
    }
}

fn model_frame(input: &mut &mut [u8], repair: bool) -> Option<Vec<u8>> {
    let check = |input: &mut &mut [u8], sum: &[u8]| {
        let stated = input.split_off_mut(..sum.len())?;
        if repair {
            stated.copy_from_slice(sum);
        }
        (stated == sum).then_some(())
    };
    let flags = *input.first()?;
    let [has_dictionary, _, has_sum, has_size, has_block_sums, is_independent] =
        std::array::from_fn(|bit| flags >> bit & 1 == 1);
    let len = 2 + 8 * usize::from(has_size) + 4 * usize::from(has_dictionary);
    let descriptor = input.split_off_mut(..len)?;
    check(input, &[(xxh32(descriptor, 0) >> 8) as u8])?;
    let (0x40, code @ (0x40 | 0x50 | 0x60 | 0x70)) = (flags & 0xc3, descriptor[1]) else {
        return None;
    };
    let (most, mut content) = (1 << (8 + code / 8), Vec::new());
    while let size @ 1.. = word(input)? {
        let block = input.split_off_mut(..(size & !STORED) as usize).filter(|b| b.len() <= most)?;
        if has_block_sums {
            check(input, &xxh32(block, 0).to_le_bytes())?;
        }
        let history = if is_independent { &[][..] } else { &content };
        content.extend(match size & STORED {
            0 => flex_block(block, history, most)?,
            _ => block.to_vec(),
        });
    }
    if has_sum {
        check(input, &xxh32(&content, 0).to_le_bytes())?;
    }
    (!has_size || descriptor[2..] == (content.len() as u64).to_le_bytes()).then_some(content)
}

fn word(input: &mut &mut [u8]) -> Option<u32> {
    input.split_off_mut(..4)?.first_chunk().copied().map(u32::from_le_bytes)
}
