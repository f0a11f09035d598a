//! The image filter's kernels, which must also agree with each other and with the format's model.

use std::collections::HashMap;

use rand::Rng;

use super::each_case;
use crate::codec::image::tests::{any_block, any_frames, any_layout};
use crate::codec::image::{decode, encode, model};
use crate::codec::slack;
use crate::write_only::Byte;

/// Lines of up to this many pixels have every remainder, and more units than a probe.
const WIDEST: usize = 100;

#[test]
fn the_image_encoder_stays_within_its_buffers_and_writes_the_same_on_every_set() {
    let mut blocks = HashMap::new();
    let mut compared = 0;
    each_case(|rig, width| {
        if width > WIDEST {
            return;
        }
        let layout = any_layout(&mut rig.rng, width);
        let (size, bytes) = (layout.element_size, any_frames(&mut rig.rng, &layout));
        let encoder = |bytes: &[u8], output: &mut [u8]| encode(bytes, &layout, output);
        let (len, output) = rig.run(&bytes, bytes.len() + slack(bytes.len()), encoder);
        let block = len.map(|len| output[..len].to_vec());
        if let Some(block) = &block {
            let room = block.len() + rig.rng.random_range(0..200) - block.len().min(20);
            rig.run(&bytes, room, encoder);
            rig.decode(block, &bytes, |block, to| decode(block, size, u8::write_only(to)).is_ok());
            compared += 1;
        }
        let first =
            blocks.entry((std::format!("{layout:?}"), bytes)).or_insert_with(|| block.clone());
        assert!(*first == block, "{layout:?}");
    });
    assert!(blocks.len() <= 4 * WIDEST, "the sets were given different cases");
    assert!(compared > 250, "only {compared} cases reach the decoder");
}

#[test]
fn the_image_decoder_stays_within_its_buffers_and_does_what_the_model_does() {
    let (mut accepted, mut refused) = (0, 0);
    each_case(|rig, width| {
        if width > WIDEST {
            return;
        }
        let layout = any_layout(&mut rig.rng, width);
        let size = layout.element_size;
        let (mut block, len) = any_block(&mut rig.rng, &layout);
        // Undamaged, then with damage to the header or the modes, and then with damage anywhere.
        for reach in [block.len().min(16), block.len(), 1] {
            let (found, output) =
                rig.run(&block, len, |block, to| decode(block, size, u8::write_only(to)));
            assert!(found.ok().map(|()| output) == model::decode(&block, size, len), "{layout:?}");
            *if found.is_ok() { &mut accepted } else { &mut refused } += 1;
            block[rig.rng.random_range(0..reach)] ^= 1 << rig.rng.random_range(0..8);
        }
    });
    assert!(accepted > 300 && refused > 300, "{accepted} accepted and {refused} refused");
}
