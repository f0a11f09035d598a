//! Drives the decoder that keeps each distinct plane of a block once.

use batchwire_core::adapter::{Coding, PlaneStore, SparseBlock};

struct Store {
    memory: Vec<u8>,
    used: usize,
    len: usize,
}

impl PlaneStore for Store {
    fn memory(&mut self) -> (&mut [u8], usize) {
        (&mut self.memory, self.used)
    }

    fn keep(&mut self, _: &[usize]) -> usize {
        let plane = &self.memory[self.used..][..self.len];
        let start = self.len * self.memory.chunks(self.len).position(|it| it == plane).unwrap();
        self.used = self.used.max(start + self.len);
        start
    }
}

/// `block` gives `count` planes of `len` bytes that are `expected`, or is refused if that is `None`.
pub fn check(block: &[u8], coding: Coding, [count, len]: [usize; 2], expected: Option<&[u8]>) {
    // The length only decides whether a block is worth decoding this way, and here all are.
    let block = SparseBlock::new(block, coding, u32::MAX as usize).unwrap();
    for slack in [0, SparseBlock::SLACK] {
        let mut store = Store { memory: vec![0xaa; count * len + slack], used: 0, len };
        let mut starts = vec![0; count];
        let found = block.decode(len, &mut starts, &mut store).ok().map(|()| {
            let kept = &store.memory[..store.used];
            Vec::from_iter(starts.iter().map(|&start| &kept[start..][..len])).concat()
        });
        assert!(found.as_deref() == expected);
    }
}
