//! An ordered index of the records in a buffer, which needs no memory but a [`Node`] in each.
//!
//! It is a digital search tree: the path to a record spells the leading bits of its key and offset.
//! So it needs no balancing, and no input makes an operation visit more than a few hundred nodes.

use bytemuck::{Pod, Zeroable};

const NONE: usize = usize::MAX;

/// Identifies the schema that a record is, or needs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Key {
    pub(super) source: u32,
    pub(super) hash: u32,
}

/// The start of an indexed record.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Node {
    pub(super) key: Key,
    /// The offsets of the records below, whose next bit is 0 and 1.
    children: [usize; 2],
}

impl Node {
    fn read(bytes: &[u8], at: usize) -> Self {
        bytemuck::pod_read_unaligned(&bytes[at..][..size_of::<Self>()])
    }

    fn write(self, bytes: &mut [u8], at: usize) {
        bytes[at..][..size_of::<Self>()].copy_from_slice(bytemuck::bytes_of(&self));
    }

    /// The side of the lowest child, or of none.
    fn first_side(&self) -> usize {
        usize::from(self.children[0] == NONE)
    }
}

/// Orders records by key, and those of one key by offset.
fn rank(key: Key, at: usize) -> u128 {
    u128::from(key.source) << 96 | u128::from(key.hash) << 64 | at as u128
}

/// Takes the leading bit off `bits`.
fn next_side(bits: &mut u128) -> usize {
    let side = (*bits >> 127) as usize;
    *bits <<= 1;
    side
}

/// Where an offset is kept: in a parent on one side, or else as the root.
type Link = Option<(usize, usize)>;

/// Each call takes the same buffer, in which indexed records do not move.
#[derive(Debug)]
pub(super) struct Index {
    root: usize,
}

impl Index {
    pub(super) const EMPTY: Self = Self { root: NONE };

    /// Writes the node of the record at `at`, and adds it.
    pub(super) fn insert(&mut self, bytes: &mut [u8], key: Key, at: usize) {
        Node { key, children: [NONE; 2] }.write(bytes, at);
        let link = self.link_to(bytes, rank(key, at), NONE);
        self.set(bytes, link, at);
    }

    /// Takes out the record at `at`. Any leaf below it shares its path, and can take its place.
    pub(super) fn remove(&mut self, bytes: &mut [u8], at: usize) {
        let mut node = Node::read(bytes, at);
        let link = self.link_to(bytes, rank(node.key, at), at);
        let (mut leaf, mut leaf_link) = (at, link);
        while node.children != [NONE; 2] {
            let side = node.first_side();
            (leaf, leaf_link) = (node.children[side], Some((leaf, side)));
            node = Node::read(bytes, leaf);
        }
        self.set(bytes, leaf_link, NONE);
        if leaf != at {
            Node { key: node.key, ..Node::read(bytes, at) }.write(bytes, leaf);
            self.set(bytes, link, leaf);
        }
    }

    /// The key and offset of the first record that has `key` and starts at `from` or later, or
    /// else of the first with a higher key.
    pub(super) fn first_from(&self, bytes: &[u8], key: Key, from: usize) -> Option<(Key, usize)> {
        let (lowest, mut best) = (rank(key, from), None);
        let mut visit = |at| {
            let node = Node::read(bytes, at);
            let found = rank(node.key, at);
            if found >= lowest && best.is_none_or(|(key, at)| found < rank(key, at)) {
                best = Some((node.key, at));
            }
            node
        };
        // The record is on the path of `lowest`, or is the least in the last subtree above that.
        let (mut at, mut bits, mut above) = (self.root, lowest, NONE);
        while at != NONE {
            let (children, side) = (visit(at).children, next_side(&mut bits));
            if side == 0 && children[1] != NONE {
                above = children[1];
            }
            at = children[side];
        }
        while above != NONE {
            let node = visit(above);
            above = node.children[node.first_side()];
        }
        best
    }

    /// The link on the path of `bits` that holds `target`.
    fn link_to(&self, bytes: &[u8], mut bits: u128, target: usize) -> Link {
        let (mut at, mut link) = (self.root, None);
        while at != target {
            let side = next_side(&mut bits);
            (at, link) = (Node::read(bytes, at).children[side], Some((at, side)));
        }
        link
    }

    fn set(&mut self, bytes: &mut [u8], link: Link, to: usize) {
        let Some((parent, side)) = link else { return self.root = to };
        let mut node = Node::read(bytes, parent);
        node.children[side] = to;
        node.write(bytes, parent);
    }
}

#[cfg(test)]
mod tests {
    use std::{collections::BTreeSet, vec};

    use rand::{Rng, SeedableRng, rngs::SmallRng};

    use super::*;

    const NODE: usize = size_of::<Node>();

    #[test]
    fn it_agrees_with_an_ordered_set_through_inserts_and_removals() {
        let mut rng = SmallRng::seed_from_u64(1);
        for mask in [0, 3, 0xff, 0x8000_0001, u32::MAX] {
            let (mut index, mut model) = (Index::EMPTY, BTreeSet::new());
            let (mut bytes, mut keys) = (vec![0; 200 * NODE], [None; 200]);
            for _ in 0..5000 {
                let [source, hash] = [(); 2].map(|()| rng.random::<u32>() & mask);
                let (key, slot) = (Key { source, hash }, rng.random_range(0..keys.len()));
                let at = slot * NODE;
                let found = index.first_from(&bytes, key, at);
                let expected = model.range((source, hash, at)..).next().copied();
                assert_eq!(found.map(|(key, at)| (key.source, key.hash, at)), expected);
                if let Some(Key { source, hash }) = keys[slot].take() {
                    index.remove(&mut bytes, at);
                    model.remove(&(source, hash, at));
                } else {
                    index.insert(&mut bytes, key, at);
                    model.insert((source, hash, at));
                    keys[slot] = Some(key);
                }
            }
        }
    }

    #[test]
    fn ids_in_descending_or_ascending_order_make_no_long_path() {
        fn height(bytes: &[u8], at: usize) -> usize {
            let below = |at| Node::read(bytes, at).children.map(|child| height(bytes, child));
            if at == NONE { 0 } else { 1 + below(at).into_iter().max().unwrap() }
        }
        for mask in [0, u32::MAX] {
            let (mut index, mut bytes) = (Index::EMPTY, vec![0; 10_000 * NODE]);
            for number in 0..10_000 {
                let key = Key { source: number ^ mask, hash: 0 };
                index.insert(&mut bytes, key, number as usize * NODE);
            }
            assert!(height(&bytes, index.root) <= 1 + u32::BITS as usize);
        }
    }
}
