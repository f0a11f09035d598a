//! Model-checks the collector's queue, with its holes and times, compiled over loom's atomics.

#![allow(dead_code, unexpected_cfgs, reason = "the core's modules come without the rest of it")]

#[path = "../../core/src/collector/holes.rs"]
mod holes;
#[path = "../../core/src/collector/producer.rs"]
mod producer;
#[path = "../../core/src/collector/ring.rs"]
mod ring;
#[path = "../../core/src/collector/sampling.rs"]
mod sampling;
#[path = "../../core/src/collector/times.rs"]
mod times;

/// Keeps the numbers that a packet would have as varints.
mod wire {
    pub struct Sink<'a>(pub &'a mut Vec<u64>);
}

mod encode {
    pub fn varint(sink: &mut crate::wire::Sink<'_>, value: u64) {
        sink.0.push(value);
    }
}

use std::fmt;
use std::sync::OnceLock;
use std::time::Duration;

use holes::Holes;
use loom::cell::UnsafeCell;
use loom::sync::atomic::{self, Ordering};
use loom::thread;
use producer::{Producer, PushError};
use sampling::Sampling;
use times::{KNOT_BYTES, Stamper, TIME_WRITER};

/// Where every count starts, so that each wraps within a model.
const START: u32 = u32::MAX - 1;
const PERIOD_US: u64 = 1000;

/// Loom's atomic cannot be made in a `const fn`, so this makes it on first use. That counts as a
/// write, and so must come before a second thread does: see [`shared`].
///
/// Relaxed accesses, such as those to a hole's slot, must not race with each other, so they are also
/// made to a cell. Values alone would not show it: in loom, no load reads a later store, as on Arm.
struct AtomicU32(OnceLock<(atomic::AtomicU32, UnsafeCell<()>)>);

impl AtomicU32 {
    const fn new(zero: u32) -> Self {
        assert!(zero == 0);
        Self(OnceLock::new())
    }

    fn parts(&self) -> &(atomic::AtomicU32, UnsafeCell<()>) {
        self.0.get_or_init(|| (atomic::AtomicU32::new(START), UnsafeCell::new(())))
    }

    fn load(&self, order: Ordering) -> u32 {
        let (value, cell) = self.parts();
        if order == Ordering::Relaxed {
            cell.with(drop);
        }
        value.load(order)
    }

    fn store(&self, new: u32, order: Ordering) {
        let (value, cell) = self.parts();
        if order == Ordering::Relaxed {
            cell.with_mut(drop);
        }
        value.store(new, order);
    }
}

impl fmt::Debug for AtomicU32 {
    fn fmt(&self, _: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.parts();
        Ok(())
    }
}

/// Uses each atomic in `value`, private or not, by printing it.
fn shared<T: fmt::Debug>(value: T) -> &'static T {
    let _ = format!("{value:?}");
    Box::leak(Box::new(value))
}

const fn micros(time: Duration) -> u64 {
    time.as_micros() as u64
}

use micros as saturating_micros;

fn model(check: fn()) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound.get_or_insert(2);
    builder.check(check);
}

fn ring_of(items: usize, item_bytes: usize) -> (ring::Writer<'static>, ring::Reader<'static>) {
    let counts = Box::leak(Box::new(ring::Counts::new()));
    let (writer, reader) = ring::split(counts, vec![0; items * item_bytes].leak(), item_bytes);
    // This uses both counts.
    assert_eq!(writer.room() as usize, items);
    (writer, reader)
}

#[test]
fn a_slot_belongs_to_one_side_at_a_time_and_items_keep_their_order() {
    const SLOTS: usize = 3;
    model(|| {
        let (mut writer, mut reader) = ring_of(SLOTS, 1);
        // Loom does not see the ring's bytes, so each access to a slot is also made to its cell.
        let cells: &[_; SLOTS] = Box::leak(Box::new([(); SLOTS].map(UnsafeCell::new)));
        let pusher = thread::spawn(move || {
            let mut next = 0;
            for wanted in [1, 3, 2] {
                let items = Vec::from_iter((next..).take(writer.room().min(wanted) as usize));
                items.iter().for_each(|&item| cells[usize::from(item) % SLOTS].with_mut(drop));
                match items[..] {
                    [item] => assert!(writer.push(&[item])),
                    _ => writer.extend(&items, items.len() as u32),
                }
                next += items.len() as u8;
            }
            next
        });
        let mut next = 0;
        let mut take = || {
            let items = reader.peek(u32::MAX).concat();
            for &item in &items {
                cells[usize::from(next) % SLOTS].with(drop);
                assert_eq!(item, next);
                next += 1;
            }
            reader.release(items.len() as u32);
        };
        take();
        take();
        let pushed = pusher.join().unwrap();
        take();
        assert_eq!(next, pushed);
    });
}

/// Each row is one byte, which is its index. It is sampled after as many periods.
struct Source {
    producer: Producer<'static>,
    offered: u8,
    kept: Vec<u8>,
}

impl Source {
    fn push(&mut self, count: u8) {
        let rows = Vec::from_iter(self.offered..self.offered + count);
        self.offered += count;
        let kept = match (&self.producer.stamper, &rows[..]) {
            (Some(_), _) => {
                self.producer.push_at_us(&rows, PERIOD_US * u64::from(self.offered - 1)).unwrap()
            }
            (None, [row]) => self.producer.push(row).is_ok().into(),
            (None, _) => self.producer.push_rows(&rows).unwrap(),
        };
        self.kept.extend(&rows[..kept]);
    }
}

/// Takes rows from the queue as `Sender` does, and checks what a packet would say of them.
struct Link {
    rows: ring::Reader<'static>,
    knots: Option<ring::Reader<'static>>,
    holes: &'static Holes,
    reported: u32,
    sent: Vec<u8>,
}

impl Link {
    /// The index of the next row.
    fn index(&self) -> u8 {
        self.sent.len() as u8 + self.reported.wrapping_sub(START) as u8
    }

    fn send(&mut self, max_rows: u32) {
        // These loads are in the order of `Sender::unbroken_rows`.
        let (mut dropped, mut available) = (self.holes.dropped(), self.rows.len());
        if available > 0 {
            dropped = self.reported;
            available = self.holes.unbroken(self.rows.released(), available, &mut dropped);
        }
        assert!(dropped.wrapping_sub(self.reported) < 100, "the count of drops went back");
        self.reported = dropped;
        let (first, count) = (self.index(), available.min(max_rows));
        if count == 0 {
            return;
        }
        let rows = self.rows.peek(count).concat();
        assert_eq!(rows, Vec::from_iter(first..first + count as u8));
        if let Some(knots) = &mut self.knots {
            let (place, mut numbers) = ((self.rows.released(), count), Vec::new());
            (TIME_WRITER.write)(knots, place, 0, &mut wire::Sink(&mut numbers)).unwrap();
            let span = (count > 1).then_some(count - 1);
            let periods = [first.into()].into_iter().chain(span).map(u64::from);
            assert_eq!(numbers, Vec::from_iter(periods.map(|periods| PERIOD_US * periods)));
            (TIME_WRITER.release)(knots, place);
        }
        self.rows.release(count);
        self.sent.extend(rows);
    }
}

fn queue(capacity: usize, sampling: Option<Sampling>) -> (Source, Link) {
    let ((writer, rows), holes) = (ring_of(capacity, 1), shared(Holes::new()));
    let times = sampling.map(|sampling| {
        let (writer, reader) = ring_of(sampling.knots(capacity, 2), KNOT_BYTES);
        (Stamper::new(writer, &sampling), reader)
    });
    let (stamper, knots) = times.unzip();
    let producer = Producer { rows: writer, holes, stamper };
    let link = Link { rows, knots, holes, reported: START, sent: Vec::new() };
    (Source { producer, offered: 0, kept: Vec::new() }, link)
}

/// Pushes blocks of these sizes while packets of up to those sizes are sent. Then every row must
/// have been sent with its own index, or counted as dropped.
fn race((mut source, mut link): (Source, Link), blocks: &'static [u8], packets: &'static [u32]) {
    // The producer must be the thread that loom runs first. Loom moves a store only before the
    // access that precedes it, which is the producer's own load, and would miss the sender's.
    let sender = thread::spawn(move || {
        packets.iter().for_each(|&rows| link.send(rows));
        link
    });
    blocks.iter().for_each(|&rows| source.push(rows));
    let mut link = sender.join().unwrap();
    while link.rows.len() > 0 {
        link.send(u32::MAX);
    }
    link.send(0);
    assert_eq!((link.index(), link.sent), (source.offered, source.kept));
}

#[test]
fn no_packet_spans_a_hole_and_each_counts_the_drops_before_it() {
    model(|| race(queue(2, None), &[3, 1, 1], &[1, 2]));
}

#[test]
fn a_hole_waits_for_a_slot_when_all_are_taken() {
    model(|| {
        let (mut source, mut link) = queue(5, None);
        source.push(6);
        for _ in 0..4 {
            link.send(1);
            source.push(2);
        }
        link.send(1);
        race((source, link), &[1, 1], &[1, 1]);
    });
}

#[test]
fn rows_keep_their_times_when_a_packet_or_a_drop_cuts_their_block() {
    model(|| race(queue(3, Some(Sampling::steady(1000).with_block_rows(2))), &[2, 3], &[1, 2]));
}
