//! Reads what has been saved, to count its packets and losses as a later reader will.

use std::time::Duration;

use anyhow::Result;
use batchwire::packet::Packet;
use batchwire::{HeapBlock, Limits};
use batchwire_core::stream::{Buffers, Mode, Reader, Report};
use indicatif::HumanBytes;

use super::rate::Rate;

pub struct Meter {
    reader: Reader<HeapBlock>,
    saved: u64,
    decoded: u64,
    saved_at_last_packet: u64,
    bytes: Rate,
    packets: Rate,
    rows: Rate,
}

impl Meter {
    pub fn new(limits: Limits) -> Self {
        Self {
            reader: Reader::new(Buffers::default()).with_mode(Mode::Salvage).with_limits(limits),
            saved: 0,
            decoded: 0,
            saved_at_last_packet: 0,
            bytes: Rate::default(),
            packets: Rate::default(),
            rows: Rate::default(),
        }
    }

    /// Counts `bytes`, and calls `each` for each packet that they complete.
    pub fn count(&mut self, mut bytes: &[u8], mut each: impl FnMut(&Packet<'_>)) -> Result<()> {
        self.saved += bytes.len() as u64;
        while let Some(packet) = self.reader.read(&mut bytes)? {
            self.decoded += packet.decoded_len() as u64;
            self.saved_at_last_packet = self.saved;
            each(&packet);
        }
        Ok(())
    }

    pub fn end(&mut self, each: impl FnMut(&Packet<'_>)) -> Result<()> {
        self.reader.end_input();
        self.count(&[], each)
    }

    /// Whether any packet has come, though perhaps not its schema.
    pub fn has_source(&self) -> bool {
        self.reader.sources().next().is_some()
    }

    pub fn update_rates(&mut self, now: Duration) {
        let report = self.reader.report();
        self.bytes.update(now, self.saved);
        self.packets.update(now, report.packets);
        self.rows.update(now, report.rows);
    }

    pub fn live_line(&self, now: Duration) -> String {
        let whole = |rate: &Rate| rate.per_second(now).map(|rate| rate.round() as u64);
        let byte_rate = whole(&self.bytes).map_or("? B".into(), |it| HumanBytes(it).to_string());
        let row_rate = whole(&self.rows).map_or("?".into(), |it| it.to_string());
        let (rates, totals) = (format!("{byte_rate}/s, {row_rate} rows/s"), self.totals());
        // The reader counts bytes as skipped only when a packet or the end follows them.
        match self.saved - self.saved_at_last_packet {
            unread @ 1.. if self.packets.is_stalled(now) => {
                format!("{rates}, no packet in the last {}, {totals}", HumanBytes(unread))
            }
            _ => format!("{rates}, {totals}{}", no_losses(self.reader.report())),
        }
    }

    /// What to say at the end.
    pub fn summary(&self, has_serial_port: bool) -> impl Iterator<Item = String> + use<> {
        let (report, saved) = (self.reader.report(), HumanBytes(self.saved));
        let totals = format!("recorded {saved}, {}{}", self.totals(), no_losses(report));
        let advice = if self.saved > 0 && report.packets == 0 {
            Some(format!(
                "no packet could be read{} If the device prints a table, \
                 `batchwire pack` reads the recording",
                if has_serial_port { "; is --baud right?" } else { "." }
            ))
        } else if report.bytes_skipped + report.unreadable + report.unfinished > 0 {
            Some("the recording has damage, so `batchwire unpack` will need --salvage".into())
        } else {
            None
        };
        [totals].into_iter().chain(advice)
    }

    fn totals(&self) -> String {
        let ratio = self.decoded as f64 / self.saved.max(1) as f64;
        format!("ratio {ratio:.2}, {}", self.reader.report())
    }
}

fn no_losses(report: Report) -> &'static str {
    if report.packets > 0 && report.is_lossless() { ", no losses" } else { "" }
}
