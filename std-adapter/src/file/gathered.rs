//! Joins the packets of a stream that can be read only once.

use std::ops::Range;

use batchwire_core::adapter::input_of;

use super::conventions::{self, Runs};
use crate::heap::reserve;
use crate::packet::Packet;
use crate::replay::SavedSettings;
use crate::schema::Schema;
use crate::stream::{Mode, Placement};
use crate::{ErrorKind, Input, Limits, Result};

/// Copies of packets that a reader lent, each with its schema, to be joined at the end.
#[derive(Debug, Default)]
pub struct Gathered {
    bytes: Vec<u8>,
    packets: Vec<PacketCopy>,
    /// How many of the packets have been taken.
    taken: usize,
}

/// A packet's source, and the places in the gathered bytes of itself and its schema.
#[derive(Debug)]
struct PacketCopy {
    source: u32,
    placement: Placement,
    packet: Range<usize>,
    schema: Range<usize>,
}

impl Gathered {
    /// Keeps a copy of `packet`.
    pub fn push(&mut self, packet: &Packet<'_>) -> Result<()> {
        reserve(&mut self.packets, 1)?;
        let schema = match self.packets.last().map(|last| last.schema.clone()) {
            Some(last) if self.bytes[last.clone()] == *packet.schema().bytes() => last,
            _ => self.keep(packet.schema().bytes())?,
        };
        let (source, placement) = (packet.stamp().source, packet.placement());
        let packet = self.keep(packet.bytes())?;
        self.packets.push(PacketCopy { source, placement, packet, schema });
        Ok(())
    }

    fn keep(&mut self, bytes: &[u8]) -> Result<Range<usize>> {
        reserve(&mut self.bytes, bytes.len())?;
        self.bytes.extend_from_slice(bytes);
        Ok(self.bytes.len() - bytes.len()..self.bytes.len())
    }

    pub fn byte_len(&self) -> usize {
        self.bytes.len()
    }

    /// The sources of the first packet and of the last.
    pub fn end_sources(&self) -> Option<(u32, u32)> {
        Some((self.packets.get(self.taken)?.source, self.packets.last()?.source))
    }

    pub fn first(&self, limits: &Limits) -> Result<Option<Packet<'_>>> {
        self.packets.get(self.taken).map(|copy| self.parse(copy, limits)).transpose()
    }

    pub fn remove_first(&mut self) {
        self.taken = self.packets.len().min(self.taken + 1);
    }

    /// The packets of whole runs, for a `Purpose::Load` join, and a warning of any others.
    pub fn inputs(&self, mode: Mode, limits: &Limits) -> Result<(Vec<Input<'_>>, Option<String>)> {
        if self.first(limits)?.is_some_and(|first| SavedSettings::starts_compact(&first)) {
            let why = "it is a compact save of a replay buffer, whose frames only \
                       ReplayBuffer.load and Dataset can read";
            return Err(ErrorKind::InvalidArgument(why).into());
        }
        let inputs = self.of_whole_runs(limits, |packet, repeats| input_of(&packet, repeats))?;
        let left_out = self.packets.len() - self.taken - inputs.len();
        Ok((inputs, conventions::left_out(left_out, mode)?))
    }

    /// The same packets, as they are.
    pub fn packets(&self, limits: &Limits) -> Result<Vec<Packet<'_>>> {
        self.of_whole_runs(limits, |packet, _| packet)
    }

    /// `make` is told whether a packet's 0-d values only repeat.
    fn of_whole_runs<'a, T>(
        &'a self,
        limits: &Limits,
        make: impl Fn(Packet<'a>, bool) -> T,
    ) -> Result<Vec<T>> {
        let (mut made, copies) = (Vec::new(), &self.packets[self.taken..]);
        reserve(&mut made, copies.len())?;
        let (mut runs, mut schema, mut whole) = (Runs::default(), None, 0);
        for copy in copies {
            let packet = self.parse(copy, limits)?;
            if schema.replace(&copy.schema) != Some(&copy.schema) {
                runs.expect(packet.schema());
            }
            let run = runs.follow(&packet);
            if run.starts {
                made.truncate(whole);
            }
            made.push(make(packet, run.repeats));
            if run.ends {
                whole = made.len();
            }
        }
        made.truncate(whole);
        Ok(made)
    }

    fn parse(&self, copy: &PacketCopy, limits: &Limits) -> Result<Packet<'_>> {
        let schema = Schema::parse(&self.bytes[copy.schema.clone()], limits)?;
        let packet = Packet::parse_with_schema(&self.bytes[copy.packet.clone()], schema, limits)?;
        Ok(packet.placed(copy.placement))
    }
}
