//! What `batchwire record` makes of a link. An input is three settings and the link's bytes.

#![no_main]

use std::time::{Duration, Instant};

use batchwire::stream::{Event, Mode, Reader};
use batchwire::{Filter, Packer};
use batchwire_fuzz::packet::repair_all;
use batchwire_fuzz::samples::{ARRIVALS, MEANING, VALUES};
use batchwire_fuzz::target::LIMITS;
use batchwire_fuzz_cli::senders::{Piece, Senders};
use batchwire_fuzz_cli::watch::{Latest, Size, View};

batchwire_fuzz::target!(seeds, check);

fn seeds() -> Vec<Vec<u8>> {
    let mut packer = Packer::new().with_filter(Filter::None);
    let mut links = Vec::from_iter(VALUES.iter().map(|value| packer.pack(value).unwrap().to_vec()));
    let (cut, long) = (&links[1][..70], "é, ".repeat(300));
    links.push([b"boot\r\n", cut, b"panicked at main.rs\n", long.as_bytes(), &links[0]].concat());
    links.extend([ARRIVALS, MEANING].map(Vec::from));
    links.iter().map(|link| [&[30, 80, 24], &link[..]].concat()).collect()
}

fn check(input: &[u8]) -> Option<()> {
    let (&[piece, columns, lines], link) = input.split_first_chunk()?;
    let mut link = link.to_vec();
    repair_all(&mut link);
    let packets = cut(&link, usize::MAX);
    assert_eq!(cut(&link, usize::from(piece) + 1), packets);

    let mut reader = Reader::new(&link[..]).with_mode(Mode::Salvage).with_limits(LIMITS);
    let mut latest = Latest::default();
    while let Some(event) = reader.next_event().unwrap() {
        if let Event::Packet { packet, offset, .. } = event {
            assert!(packets.contains(&(offset as usize, packet.bytes().len())));
            latest.put(&packet);
        }
    }
    let (mut view, size) =
        (View::new(LIMITS), Size { columns: columns.into(), lines: lines.into() });
    view.update(latest);
    let screen = view.draw(size);
    assert!(screen.len() <= size.lines && !screen.concat().contains(char::is_control));
    (!packets.is_empty()).then_some(())
}

/// The start and length of each packet, when two senders take turns to send `link` in pieces.
fn cut(link: &[u8], piece: usize) -> Vec<(usize, usize)> {
    let (mut senders, mut now) = (Senders::new(LIMITS), Instant::now());
    let (mut saved, mut packets) = ([Vec::new(), Vec::new()], [Vec::new(), Vec::new()]);
    let mut take = |id: u8, piece: Piece<'_>| {
        let saved = &mut saved[usize::from(id)];
        match piece {
            Piece::Packet(bytes, ..) => {
                packets[usize::from(id)].push((saved.len(), bytes.len()));
                saved.extend_from_slice(bytes);
            }
            Piece::Other(bytes) => saved.extend_from_slice(bytes),
            Piece::Line(line) => assert!(!line.is_empty() && !line.contains('\n')),
        }
    };
    for bytes in link.chunks(piece) {
        senders.push(0, now, bytes, &mut take).unwrap();
        // Only the first falls silent.
        now += Duration::from_secs(1);
        senders.push(1, now, bytes, &mut take).unwrap();
        senders.notice_silence(now, &mut take);
    }
    senders.close(0, &mut take).unwrap();
    senders.close_all(&mut take).unwrap();
    assert!(saved == [link, link] && packets[0] == packets[1]);
    packets[0].clone()
}
