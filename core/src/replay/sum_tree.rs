//! A sum tree of scaled priorities: each row's priority to the power alpha.
//!
//! A node's position follows from the ids under it, and its sum is always recomputed from its
//! children. So rounding errors do not accumulate, and a loaded buffer samples exactly like the one
//! that was saved.

use core::ops::Range;

use crate::plan::{Log, LogExt};

/// The log2 of a node's fan-out. A node's children are all on one page.
const FAN_BITS: usize = 5;
/// The rows, and the levels above them. The last has a node for every million rows.
pub const LEVELS: usize = 5;
const _: () = assert!(NODE << FAN_BITS <= 512);

const LEAF: usize = size_of::<f32>();
const NODE: usize = size_of::<Node>();

/// The sum of some priorities, and the smallest of them that is not 0.
#[derive(Clone, Copy)]
struct Node {
    sum: f64,
    least: f64,
}

impl Node {
    const NOTHING: Self = Self { sum: 0.0, least: f64::INFINITY };

    #[inline]
    fn of_leaf(bytes: &[u8; LEAF]) -> Self {
        let sum = f32::from_ne_bytes(*bytes).into();
        Self { sum, least: if sum > 0.0 { sum } else { f64::INFINITY } }
    }

    #[inline]
    fn from_bytes(bytes: &[u8; NODE]) -> Self {
        let [sum, least] = bytemuck::cast(*bytes);
        Self { sum, least }
    }

    #[inline]
    fn join(self, other: Self) -> Self {
        Self { sum: self.sum + other.sum, least: self.least.min(other.least) }
    }
}

/// `held`, in each method, is the ids of the rows in the buffer.
pub struct SumTree<L> {
    /// The rows' priorities, and each level of nodes above them.
    pub levels: [L; LEVELS],
}

impl<L: Log> SumTree<L> {
    /// The bytes of the node at `level` that is above the row `id`.
    #[inline]
    pub fn place(level: usize, id: u64) -> Range<u64> {
        let size = if level == 0 { LEAF } else { NODE } as u64;
        let start = (id >> (FAN_BITS * level)) * size;
        start..start + size
    }

    /// The scaled priority of the row `id`.
    pub fn get(&self, id: u64) -> f32 {
        f32::from_ne_bytes(self.levels[0].array(Self::place(0, id).start))
    }

    /// The tree is out of date until [`refresh`](Self::refresh).
    pub fn set(&mut self, id: u64, scaled: f32) {
        self.levels[0].write(Self::place(0, id).start, &scaled.to_ne_bytes());
    }

    /// Sums the nodes above the rows `changed`, which are held.
    pub fn refresh(&mut self, changed: Range<u64>, held: &Range<u64>) {
        for level in (1..LEVELS).filter(|_| !changed.is_empty()) {
            for parent in above(&changed, level) {
                let mut node = Node::NOTHING;
                let children = children(parent, level - 1, held);
                self.visit(level - 1, children, |_, child| node = node.join(child));
                let bytes: [u8; NODE] = bytemuck::cast([node.sum, node.least]);
                self.levels[level].write(parent * NODE as u64, &bytes);
            }
        }
    }

    /// The sum of all priorities, and the smallest nonzero one. There must be at least one row.
    pub fn sum_and_min(&self, held: &Range<u64>) -> (f64, f64) {
        let mut root = Node::NOTHING;
        self.visit(LEVELS - 1, above(held, LEVELS - 1), |_, node| root = root.join(node));
        (root.sum, root.least)
    }

    /// The row at which the prefix sum of priorities passes `target`. Some row must have a nonzero
    /// priority. The row that is found then has one too, however the sums were rounded.
    pub fn find(&self, mut target: f64, held: &Range<u64>) -> u64 {
        let (mut nodes, mut found) = (above(held, LEVELS - 1), 0);
        for level in (0..LEVELS).rev() {
            let mut left = target;
            self.visit(level, nodes, |index, node| {
                if left >= 0.0 && node.sum > 0.0 {
                    (found, target) = (index, left);
                }
                left -= node.sum;
            });
            nodes = children(found, level.saturating_sub(1), held);
        }
        found
    }

    fn visit(&self, level: usize, nodes: Range<u64>, mut each: impl FnMut(u64, Node)) {
        let size = if level == 0 { LEAF } else { NODE };
        let (mut index, count) = (nodes.start, (nodes.end - nodes.start) as usize);
        let mut next = |node| {
            each(index, node);
            index += 1;
        };
        for piece in self.levels[level].pieces(nodes.start * size as u64, count * size) {
            match level {
                0 => piece.as_chunks().0.iter().map(Node::of_leaf).for_each(&mut next),
                _ => piece.as_chunks().0.iter().map(Node::from_bytes).for_each(&mut next),
            }
        }
    }
}

/// The nodes at `level` that are above some of `ids`, which are not empty.
#[inline]
fn above(ids: &Range<u64>, level: usize) -> Range<u64> {
    ids.start >> (FAN_BITS * level)..((ids.end - 1) >> (FAN_BITS * level)) + 1
}

/// The nodes at `level` that are children of `parent`, and above rows that are held.
#[inline]
fn children(parent: u64, level: usize, held: &Range<u64>) -> Range<u64> {
    let live = above(held, level);
    live.start.max(parent << FAN_BITS)..live.end.min((parent + 1) << FAN_BITS)
}
