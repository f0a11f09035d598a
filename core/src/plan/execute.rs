//! Runs a plan on the caller's thread. Every other executor must produce the same bytes.

use super::{Coding, Lend, Log, MAX_CHANNELS, Memory, Op, Place, Plan, Scratch, Source, Spread};
use crate::codec::plane::{channels, patch};
use crate::codec::{decompress, swap_if_big_endian};
use crate::lz4::sequences::Lengths;
use crate::write_only::{Byte, WriteOnly};
use crate::{ErrorKind, Result};

/// How many of the latest sources in the log are remembered. Stacks of frames overlap, and a copy
/// is faster than decoding again.
const REMEMBERED: usize = 8;

/// Runs plans in host memory.
pub trait Executor {
    /// Writes every place of `plan` in `memory`, or returns an error.
    fn execute<'a>(
        self,
        plan: impl Plan<'a>,
        memory: &mut (impl Memory + ?Sized),
        scratch: &Scratch<impl Lend>,
    ) -> Result<()>;
}

/// Runs each operation as it is listed.
#[derive(Clone, Copy, Debug)]
pub struct OneThread;

impl Executor for OneThread {
    fn execute<'a>(
        self,
        plan: impl Plan<'a>,
        memory: &mut (impl Memory + ?Sized),
        Scratch { staging, spill }: &Scratch<impl Lend>,
    ) -> Result<()> {
        let (log, schema) = (plan.log(), plan.schema());
        let (mut latest, mut count) = ([None::<(Coded<'a>, usize, usize)>; REMEMBERED], 0);
        let mut image = None;
        plan.for_each(
            // Once this is inlined, each of a plan's call sites keeps only the arm that it reaches.
            #[inline(always)]
            |op| {
                let (coded, Place { field, start, len, spread }) = (Coded::of(&op), op.place);
                let done = match (spread, op.source) {
                    (Spread::Contiguous, Source::Bytes(bytes)) => {
                        op.coding.decode(bytes, log, memory.field(field).part(start, len))
                    }
                    (Spread::Contiguous, Source::Log { .. }) => {
                        // Lets another thread have the staging memory meanwhile.
                        image = None;
                        let earlier = latest.iter().flatten().find(|(other, ..)| *other == coded);
                        let done = match earlier {
                            Some(&(_, field, start)) => {
                                memory.copy(field, start, op.place);
                                Ok(())
                            }
                            None => coded.decode(log, spill, memory.field(field).part(start, len)),
                        };
                        (latest[count % REMEMBERED], count) =
                            (Some((coded, field, start)), count + 1);
                        done
                    }
                    (Spread::Strided { run, stride }, Source::Bytes(bytes))
                        if op.coding == Coding::RAW =>
                    {
                        memory.field(field).scatter(start, bytes, run, stride);
                        Ok(())
                    }
                    (Spread::Strided { run, stride }, _) => {
                        image = None;
                        let mut staging = staging.lend();
                        let bytes = &mut staging.as_mut()[..len];
                        (coded.decode(log, spill, u8::write_only(bytes)))
                            .map(|()| memory.field(field).scatter(start, bytes, run, stride))
                    }
                    (Spread::Channel { index, count, element_size }, _) => {
                        let (staging, image) =
                            image.get_or_insert_with(|| (staging.lend(), Image::EMPTY));
                        image.channels[usize::from(index)] = Some(coded);
                        if index + 1 < count {
                            return Ok(());
                        }
                        let pixels = memory.field(field).part(start, len * usize::from(count));
                        (image.decode(count.into(), len, staging.as_mut(), log, spill)).map(
                            |planes| {
                                channels::join(&planes[..count.into()], element_size.into(), pixels)
                            },
                        )
                    }
                };
                done.map_err(|kind| op.error(schema, kind))
            },
        )
    }
}

impl Op<'_> {
    /// Its coded bytes, unless they lie on several pages of `log`.
    #[inline]
    pub fn bytes<'s>(&'s self, log: &'s impl Log) -> Option<&'s [u8]> {
        Coded::of(self).bytes(log)
    }

    /// Decodes its [`bytes`](Self::bytes) to `output`, whatever its place, which is as long.
    pub fn decode(&self, log: &impl Log, output: &mut WriteOnly) -> Result<(), ErrorKind> {
        let bytes = self.bytes(log).ok_or(ErrorKind::InvalidArgument("a source is in pieces"))?;
        self.coding.decode(bytes, log, output)
    }
}

impl Coding {
    /// Decodes `input`, which must fill `output` exactly. A patch's key is in `log`.
    #[inline(always)]
    pub fn decode(
        self,
        input: &[u8],
        log: &impl Log,
        output: &mut WriteOnly,
    ) -> Result<(), ErrorKind> {
        let (bytes, element_size) = match self {
            Self::Stored { element_size } => (output.copy_from(input), element_size),
            Self::Lz4 { element_size } => (decompress(input, Lengths::Lz4, output)?, element_size),
            Self::Filtered(how) => return how.decode(input, output),
            #[cfg(any(feature = "std", test))]
            Self::Small(how) => return crate::codec::entropy::decode(input, how, output),
            #[cfg(not(any(feature = "std", test)))]
            Self::Small(_) => return Err(crate::Level::NOT_BUILT),
            Self::Patch { key } => {
                let key = log.pieces(key, output.len());
                return patch::apply(input, output.gather(key));
            }
        };
        swap_if_big_endian(bytes, element_size.into());
        Ok(())
    }
}

/// Everything that determines the `len` bytes that an operation decodes to.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Coded<'a> {
    source: Source<'a>,
    coding: Coding,
    len: usize,
}

impl<'a> Coded<'a> {
    #[inline(always)]
    pub(crate) fn of(op: &Op<'a>) -> Self {
        Self { source: op.source, coding: op.coding, len: op.place.len }
    }

    #[inline(always)]
    fn bytes(self, log: &'a impl Log) -> Option<&'a [u8]> {
        match self.source {
            Source::Bytes(bytes) => Some(bytes),
            // An empty patch may end the log.
            Source::Log { len: 0, .. } => Some(&[]),
            Source::Log { at, len } => log.tail(at).get(..len),
        }
    }

    #[inline]
    pub(crate) fn decode(
        self,
        log: &impl Log,
        spill: &impl Lend,
        output: &mut WriteOnly,
    ) -> Result<(), ErrorKind> {
        let (at, len) = match (self.bytes(log), self.source) {
            (Some(bytes), _) | (_, Source::Bytes(bytes)) => {
                return self.coding.decode(bytes, log, output);
            }
            (None, Source::Log { at, len }) => (at, len),
        };
        if self.coding == Coding::RAW {
            output.gather(log.pieces(at, len));
            return Ok(());
        }
        self.coding.decode(log.joined(at, len, spill.lend().as_mut()), log, output)
    }
}

/// The channels of the current image, and those that are still staged from the ones before it.
struct Image<'a> {
    channels: [Option<Coded<'a>>; MAX_CHANNELS],
    /// What is in each `len` bytes of the staging memory.
    staged: [Option<Coded<'a>>; MAX_CHANNELS],
    len: usize,
}

impl Image<'_> {
    const EMPTY: Self =
        Self { channels: [None; MAX_CHANNELS], staged: [None; MAX_CHANNELS], len: 0 };

    /// Decodes those of its first `count` channels that are not staged yet, and returns the bytes
    /// of all of them.
    fn decode<'s>(
        &mut self,
        count: usize,
        len: usize,
        staging: &'s mut [u8],
        log: &impl Log,
        spill: &impl Lend,
    ) -> Result<[&'s [u8]; MAX_CHANNELS], ErrorKind> {
        if core::mem::replace(&mut self.len, len) != len {
            self.staged.fill(None);
        }
        let (channels, staged) = (&self.channels[..count], &mut self.staged[..count]);
        let find = |staged: &[_], channel: &Option<_>| {
            staged.iter().position(|it| it == channel).map(|slot| slot as u8)
        };
        let slots = &mut [None; MAX_CHANNELS][..count];
        slots.iter_mut().zip(channels).for_each(|(slot, channel)| *slot = find(staged, channel));
        let mut taken = slots.iter().flatten().fold(0u64, |taken, slot| taken | 1 << slot);
        for (slot, channel) in slots.iter_mut().zip(channels) {
            *slot = slot.or_else(|| find(staged, channel));
            if let (None, Some(coded)) = (*slot, channel) {
                // There are as many slots as channels, so one is free.
                let free = taken.trailing_ones() as usize;
                coded.decode(log, spill, u8::write_only(staging).part(free * len, len))?;
                (*slot, staged[free], taken) = (Some(free as u8), *channel, taken | 1 << free);
            }
        }
        let mut planes = [&[][..]; MAX_CHANNELS];
        for (plane, slot) in planes.iter_mut().zip(slots.iter()) {
            *plane = slot.map_or(&[], |slot| &staging[usize::from(slot) * len..][..len]);
        }
        Ok(planes)
    }
}
