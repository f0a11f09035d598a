//! Packs arrays and batches into packets on the heap.

use std::cell::RefCell;
use std::fmt;

use batchwire_core::adapter::{BlockJob, write_with};
use batchwire_core::packet::Draft;

use crate::FieldName;
use crate::schema::Field;
use crate::{
    BatchView, Error, ErrorKind, Filter, Level, Limits, Packable, Release, Result, heap, threads,
};

/// The largest buffer that a thread keeps between calls of [`pack`].
///
/// Up to this size glibc zeroes a new buffer by writing it, which takes as long as packing does.
pub const KEPT_BYTES: usize = 32 << 20;

/// Packs an array or a batch as one packet, which needs nothing else to be unpacked.
///
/// The same value always gives the same bytes. For settings, or to reuse a buffer, see [`Packer`].
pub fn pack(value: &(impl Packable + ?Sized)) -> Result<Vec<u8>> {
    thread_local!(static KEPT: RefCell<Packer> = RefCell::default());
    let pack_with = |packer: &mut Packer| {
        let len = packer.pack(value).map(<[u8]>::len);
        let mut packet = Vec::new();
        if packer.buffer.len() > KEPT_BYTES {
            // Its untouched pages never had physical memory, and shrinking it releases them.
            packet = std::mem::take(&mut packer.buffer).into_vec();
            packet.truncate(len?);
            packet.shrink_to_fit();
        } else {
            let len = len?;
            packet.try_reserve_exact(len).map_err(|_| ErrorKind::OutOfMemory(len))?;
            packet.extend_from_slice(&packer.buffer[..len]);
        }
        Ok(packet)
    };
    // The thread-local is unavailable while the thread is exiting.
    let kept =
        KEPT.try_with(|kept| kept.try_borrow_mut().ok().map(|mut kept| pack_with(&mut kept)));
    kept.ok().flatten().unwrap_or_else(|| pack_with(&mut Packer::new()))
}

/// Packs with settings of your choosing, into a buffer that it reuses.
///
/// ```
/// use batchwire::{ArrayView, Filter, Packer};
///
/// let mut packer = Packer::new().with_filter(Filter::None).with_threads(2);
/// let packet: &[u8] = packer.pack(&ArrayView::vector(&[1u32, 2, 3]))?;
/// # Ok::<(), batchwire::Error>(())
/// ```
pub struct Packer {
    filter: Filter,
    field_filters: Vec<(FieldName, Filter)>,
    level: Level,
    readable_by: Option<Release>,
    threads: usize,
    pub(crate) limits: Limits,
    pub(crate) buffer: Box<[u8]>,
}

impl Packer {
    /// Picks each field's filter from its data, at the fast level, on one thread.
    pub fn new() -> Self {
        let (field_filters, level, readable_by, buffer) = Default::default();
        Self {
            filter: Filter::Auto,
            field_filters,
            level,
            readable_by,
            threads: 1,
            limits: Limits::DEFAULT,
            buffer,
        }
    }

    /// Sets the filter of every field.
    #[must_use]
    pub fn with_filter(self, filter: Filter) -> Self {
        Self { filter, ..self }
    }

    /// Sets the filter of one field, or of all that are nested under `name`, which is the text of a
    /// [`FieldName`]. Packing a value that lacks it is an error.
    #[must_use]
    pub fn with_field_filter(self, name: impl Into<String>, filter: Filter) -> Self {
        self.with_filter_of(name.into().into(), filter)
    }

    /// The same for any name.
    #[doc(hidden)]
    #[must_use]
    pub fn with_filter_of(mut self, name: FieldName, filter: Filter) -> Self {
        self.field_filters.push((name, filter));
        self
    }

    /// Sets the level of every field but those with [`Filter::None`], which stay plain LZ4.
    ///
    /// ```
    /// use batchwire::{ArrayView, Level, Packer, pack};
    ///
    /// let squares = Vec::from_iter((0..10_000u32).map(|n| (n * n / 97 % 23) as u8));
    /// let mut packer = Packer::new().with_level(Level::Small);
    /// let small = packer.pack(&ArrayView::vector(&squares))?;
    /// assert!(small.len() < pack(&ArrayView::vector(&squares))?.len());
    /// # Ok::<(), batchwire::Error>(())
    /// ```
    #[must_use]
    pub fn with_level(self, level: Level) -> Self {
        Self { level, ..self }
    }

    /// Writes only what `release` can read, for example for firmware that has not been updated.
    /// `Auto` chooses among that release's filters. Packing with any other filter or level is an
    /// error.
    #[must_use]
    pub fn with_readable_by(self, release: Release) -> Self {
        Self { readable_by: Some(release), ..self }
    }

    /// Refuses settings that contradict each other, for a binding that must know before it packs.
    #[doc(hidden)]
    pub fn check(&self) -> Result<()> {
        let Some(release) = self.readable_by else { return Ok(()) };
        release.check(self.filter, self.level)?;
        self.field_filters.iter().try_for_each(|(name, filter)| {
            release.check(*filter, self.level).map_err(|kind| Error::from(kind).in_field(name))
        })
    }

    /// Sets the maximum number of threads that encode: 1 by default, and 0 for one per core. One
    /// thread is started for each 4 MiB of work. The packet does not depend on their number.
    #[must_use]
    pub fn with_threads(self, threads: usize) -> Self {
        Self { threads, ..self }
    }

    /// Sets the limits that a packet must keep to.
    #[must_use]
    pub fn with_limits(self, limits: Limits) -> Self {
        Self { limits, ..self }
    }

    /// Packs one value. The packet is borrowed until the next call.
    pub fn pack(&mut self, value: &(impl Packable + ?Sized)) -> Result<&[u8]> {
        let limits = self.limits;
        let len = value.as_batch(&limits, |batch| self.write(batch, Draft::new(batch)))?;
        Ok(&self.buffer[..len])
    }

    /// Writes `draft`, which is of `batch`, to the buffer.
    pub(crate) fn write(&mut self, batch: BatchView<'_>, draft: Draft<'_>) -> Result<usize> {
        let mut named = Vec::new();
        heap::reserve(&mut named, self.field_filters.len())?;
        for (name, filter) in &self.field_filters {
            let absent = || Error::from(ErrorKind::NoSuchField).in_field(name);
            named.push((name.find(batch.schema())?.ok_or_else(absent)?, *filter));
        }
        let filters = |field: &Field<'_>| {
            let own = named.iter().rfind(|(subtree, _)| subtree.covers(field.path()));
            own.map_or(self.filter, |&(_, filter)| filter)
        };
        let draft = draft.with_filters(&filters).with_level(self.level).with_limits(self.limits);
        let draft = self.readable_by.map_or(draft, |release| draft.with_readable_by(release));
        let threads = threads::worth_using(self.threads, || batch.byte_len());
        loop {
            let written = match threads {
                1 => draft.write(&mut self.buffer),
                _ => write_with(&draft, &mut self.buffer, |jobs| {
                    threads::share(threads, jobs, BlockJob::run)
                }),
            };
            // A buffer that is too small is refused before any work is done.
            let Err(ErrorKind::OutputTooSmall { needed, .. }) =
                written.as_ref().map_err(Error::kind)
            else {
                return written;
            };
            self.buffer = Box::default();
            self.buffer = heap::zeroed(needed)?;
        }
    }
}

impl Default for Packer {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for Packer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (f.debug_struct("Packer").field("filter", &self.filter))
            .field("field_filters", &self.field_filters)
            .field("level", &self.level)
            .field("readable_by", &self.readable_by)
            .field("threads", &self.threads)
            .finish_non_exhaustive()
    }
}
