//! The entropy stage of the small level.

use std::vec;

use rand::Rng;

use super::each_case;
use crate::codec::{self, Block, Choice, Filtered, entropy};
use crate::write_only::Byte;
use crate::{DType, Filter};

#[test]
fn the_entropy_stage_stays_within_its_buffers_and_is_the_same_on_every_instruction_set() {
    let (mut coded, mut sums) = (0, vec![]);
    each_case(|rig, len| {
        let period = rig.rng.random_range(1..=len.div_ceil(3));
        // Few values make for Huffman codes and short matches, and a wrong shape for new offsets.
        let values = [255, 15, 3][rig.rng.random_range(0..3)];
        let row_bytes = if rig.rng.random() { period } else { 1 };
        let mut bytes = rig.repeats(len, period);
        bytes.iter_mut().for_each(|byte| *byte &= values);
        let filter = Filter::None;
        let encoder = |bytes: &[u8], to: &mut [u8]| {
            let block = Block::new(DType::U8, &[row_bytes], bytes);
            entropy::encode(Choice { filter, distance: 0 }, &block, to)
        };
        let (end, block) = rig.run(&bytes, len + codec::slack(len), encoder);
        let block = &block[..end.unwrap_or(0)];
        sums.push(crate::checksum::crc32(0, block));
        if end.is_some() {
            coded += 1;
            rig.decode(block, &bytes, |block, to| {
                let how = Filtered { filter, element_size: 1, row_bytes, distance: 0 };
                entropy::decode(block, how, u8::write_only(to)).is_ok()
            });
        }
    });
    assert!(coded > 1000, "only {coded} cases reach the decoder");
    let each = sums.len() / super::Level::available().count();
    assert!(sums.chunks(each).all(|set| set == &sums[..each]));
}
