//! Threads change how long it takes, and nothing else.

use batchwire::{ArrayView, Batch, ErrorKind, Packer, pack, unpack};

use crate::samples::{noise, video, walk};

#[test]
fn any_number_of_threads_gives_the_same_packet_and_the_same_batch() {
    let (frames, noise, signal) = (video(100, 100_800), noise(3 << 20, 0), walk(100_000, 3));
    let fields = [
        ("frames", ArrayView::new(&frames, &[100, 210, 160, 3]).unwrap()),
        ("step", ArrayView::vector(&[7u64])),
        ("noise", ArrayView::vector(&noise)),
        ("signal", ArrayView::new(&signal, &[100_000, 3]).unwrap()),
    ];
    let packet = pack(&fields).unwrap();
    let plain = unpack(&packet).unwrap();
    for threads in [0, 2, usize::MAX] {
        assert!(Packer::new().with_threads(threads).pack(&fields).unwrap() == packet);
        let mut batch = Batch::new().with_threads(threads);
        batch.concat([batchwire::Input::from(&packet), (&plain).into()]).unwrap();
        for (name, array) in fields {
            assert!(batch.array(name).unwrap().bytes() == array.bytes().repeat(2), "{name}");
        }
    }
}

#[test]
fn threads_report_the_first_bad_input_as_one_thread_does() {
    let good = pack(&[("x", ArrayView::new(&vec![0u8; 2 << 20], &[2, 1 << 20]).unwrap())]).unwrap();
    // The block ends with literals. One fewer of them leaves a byte over, which is no sequence.
    let mut bad = good.clone();
    let token = bad.iter().rposition(|&byte| byte != 0).unwrap();
    bad[token] -= 0x10;
    let header = if bad[8] & 4 == 0 { 40 } else { 71 };
    let checksum = crc32fast::hash(&[&bad[header..], &bad[..header - 6]].concat());
    bad[header - 6..header - 2].copy_from_slice(&checksum.to_le_bytes());
    let check = crc32fast::hash(&bad[..header - 2]) as u16;
    bad[header - 2..header].copy_from_slice(&check.to_le_bytes());

    for threads in [1, 3] {
        let mut batch = Batch::new().with_threads(threads);
        let error = batch.concat([&good, &bad, &good, &bad, &bad, &bad]).unwrap_err();
        assert!(matches!(error.kind(), ErrorKind::Corrupt(_)), "{error}");
        assert_eq!((error.input(), error.field(), batch.rows()), (Some(1), Some("x"), 0));
    }
}
