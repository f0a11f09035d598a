//! Encodes and decodes one packet of frames, and then the same with liblz4: `steps FILE.npy`.
//!
//! It calls [`mark`] around each step, so that `count.py` can tell them apart in QEMU's log. The
//! benchmarks' package would take minutes to cross-compile, so `suites/neon.sh` builds this alone.

use std::hint::black_box;

use batchwire_core::packet::{Draft, Packet};
use batchwire_core::schema::{FieldSpec, Schema};
use batchwire_core::{ArrayView, BatchView, DType, Limits, schema};

const ROWS: usize = 32;
const LAYOUTS: [(&str, &[usize], Schema); 3] = [
    ("-84x84.npy", &[ROWS, 84, 84], schema![FieldSpec::new("obs", DType::U8, &[84, 84])]),
    ("-4x84x84.npy", &[ROWS, 4, 84, 84], schema![FieldSpec::new("obs", DType::U8, &[4, 84, 84])]),
    ("-84x84x4.npy", &[ROWS, 84, 84, 4], schema![FieldSpec::new("obs", DType::U8, &[84, 84, 4])]),
];

unsafe extern "C" {
    fn LZ4_compress_default(from: *const u8, to: *mut u8, len: i32, room: i32) -> i32;
    fn LZ4_decompress_safe(from: *const u8, to: *mut u8, len: i32, room: i32) -> i32;
}

#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn mark() {
    black_box(());
}

fn main() {
    let path = std::env::args().nth(1).expect("usage: steps FILE.npy");
    let (_, shape, schema) = LAYOUTS.iter().find(|it| path.ends_with(it.0)).expect("a layout");
    let (file, len) = (std::fs::read(&path).expect("the file"), shape.iter().product::<usize>());
    // The last rows, which need no look at the header.
    let rows = &file[file.len() - len..];
    let arrays = [ArrayView::new(rows, shape).expect("rows")];
    let (mut coded, mut ours, mut theirs) = (vec![0; 2 * len], vec![0; len], vec![0; len]);

    mark();
    let batch = BatchView::new(*schema, &arrays).expect("a batch");
    let end = Draft::new(batch).write(&mut coded).expect("a packet");
    mark();
    let packet = Packet::parse(&coded[..end], &Limits::DEFAULT).expect("a good packet");
    packet.fields().try_for_each(|field| field.decode_into(&mut ours)).expect("good blocks");
    mark();
    // SAFETY: each pointer is given with no more than the length of its slice.
    unsafe {
        let (from, len) = (coded.as_mut_ptr(), len as i32);
        let end = LZ4_compress_default(rows.as_ptr(), from, len, 2 * len);
        mark();
        LZ4_decompress_safe(from, theirs.as_mut_ptr(), end, len);
    }
    mark();
    assert!(ours == rows && theirs == rows);
    println!("{len}");
}
