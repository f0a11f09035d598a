//! Rows by id: their records and their planes, and the plan that decodes some of them.

use super::layout::LONGEST_STACK;
use super::planes::{LINK, Links};
use super::{Form, HEADER, Heap, Hint, Plane, Planes, RowLayout};
use crate::Result;
use crate::plan::{Coding, Log, LogExt, Mirrored, Op, OpOrLink, Place, Plan, Source, Spread};
use crate::schema::Schema;

/// How much of a plane is fetched ahead. The processor follows a longer one by itself.
const FETCHED: usize = 384;

/// The rows of one schema. Only ids that the logs hold are asked for.
pub struct Rows<H: Heap> {
    /// How each is kept.
    pub layout: RowLayout<H>,
    /// A record for each row.
    pub records: H::Log,
    /// Their planes, and their links to them.
    pub planes: Planes<H::Log>,
    /// The id whose record is at position 0.
    pub origin: u64,
    /// Tells the log of planes from every other in this process.
    pub log_id: u64,
}

impl<H: Heap> Rows<H> {
    /// Where the record of the row `id` starts.
    pub fn record(&self, id: u64) -> u64 {
        (id - self.origin) * self.layout.record_bytes() as u64
    }

    /// Writes the row `id`, which is number `row` of `columns`. Its `planes` have been put in the log, which
    /// ended at `start` before them.
    #[inline]
    pub fn push(
        &mut self,
        id: u64,
        (columns, row): (&[&[u8]], usize),
        planes: &[Plane],
        start: u64,
    ) {
        let record = self.record(id);
        for (&(len, form), column) in self.layout.fields.iter().zip(columns) {
            if let Form::Plain { offset } = form {
                self.records.write(record + offset as u64, &column[row * len..][..len]);
            }
        }
        if planes.is_empty() {
            return;
        }
        // A plane that is shared or coded adds fewer bytes than it has.
        let mut links = Links::Raw(start);
        if self.planes.end - start != self.layout.plane_bytes as u64 {
            links = Links::Linked(self.planes.end);
            planes.iter().for_each(|&plane| self.planes.push_link(plane));
        }
        self.records.write(record + self.layout.plain_bytes as u64, &links.to_bytes());
    }

    #[inline]
    fn links(&self, id: u64) -> Links {
        if self.layout.planes == 0 {
            return Links::Raw(0);
        }
        Links::from_bytes(self.records.array(self.record(id) + self.layout.plain_bytes as u64))
    }

    /// Where the planes ended once the row `id` had come.
    pub fn planes_end(&self, id: u64) -> u64 {
        match self.links(id) {
            Links::Raw(at) => at + self.layout.plane_bytes as u64,
            Links::Linked(at) => at + (self.layout.planes * LINK) as u64,
        }
    }

    /// The planes of the row `id`, and how each was placed, if the log ended at `end` before it.
    pub fn hints(&self, id: u64, mut end: u64) -> impl Iterator<Item = (Plane, Hint)> {
        let mut links = self.links(id);
        self.layout.plane_lens().map(move |len| {
            let plane = self.planes.follow(&mut links, len);
            (plane, self.planes.hint(plane, len, &mut end))
        })
    }

    /// The plan that makes a batch of the rows `ids`, which have this `schema`. It fills the fields
    /// whose positions are `chosen`, and reads nothing of the others.
    pub fn plan<'a>(
        &'a self,
        schema: Schema<'a>,
        ids: impl Iterator<Item = u64> + Clone,
        chosen: impl Fn(usize) -> bool,
    ) -> impl Plan<'a> {
        Selection { rows: self, schema, ids, chosen }
    }

    /// A row's record leads to its links, and those to its planes, and each is likely to miss the
    /// cache. So each of the next three rows is taken one step along.
    fn fetch_ahead<const FOLLOWS: bool>(&self, mut ids: impl Iterator<Item = u64>) {
        if FOLLOWS {
            self.fetch_planes(&mut ids);
        }
        if let Some(id) = ids.nth(if FOLLOWS { 0 } else { 2 }) {
            self.records.prefetch(self.record(id), self.layout.record_bytes());
        }
    }

    #[inline]
    fn fetch_planes(&self, mut ids: impl Iterator<Item = u64>) {
        let (log, planes) = (&self.planes.log, self.layout.planes);
        if let Some(mut links @ Links::Linked(_)) = ids.next().map(|id| self.links(id)) {
            for _ in 0..planes.min(2 * LONGEST_STACK) {
                log.prefetch(self.planes.follow(&mut links, 0).at(), FETCHED);
            }
        }
        match ids.next().map(|id| self.links(id)) {
            Some(Links::Linked(at)) => log.prefetch(at, FETCHED.min(planes * LINK)),
            Some(Links::Raw(at)) => log.prefetch(at, FETCHED.min(self.layout.plane_bytes)),
            None => {}
        }
    }
}

struct Selection<'a, H: Heap, I, F> {
    rows: &'a Rows<H>,
    schema: Schema<'a>,
    ids: I,
    chosen: F,
}

impl<'a, H: Heap, I: Iterator<Item = u64> + Clone, F: Fn(usize) -> bool> Plan<'a>
    for Selection<'a, H, I, F>
{
    type Log = H::Log;

    fn log(&self) -> &'a H::Log {
        &self.rows.planes.log
    }

    fn schema(&self) -> Schema<'a> {
        self.schema
    }

    fn for_each(self, mut each: impl FnMut(Op<'a>) -> Result<()>) -> Result<()> {
        self.list::<true>(
            #[inline(always)]
            |listed| match listed {
                OpOrLink::Op(op) => each(op),
                OpOrLink::Link { .. } => unreachable!("every link has been followed"),
            },
        )
    }

    fn mirrored(&self) -> Option<Mirrored> {
        let Rows { layout, planes, log_id, .. } = self.rows;
        let (held, longest) = (H::start(&planes.log)..planes.end, HEADER + layout.largest_plane());
        Some(Mirrored { id: *log_id, held, longest })
    }

    fn for_each_with_links(self, each: impl FnMut(OpOrLink<'a>) -> Result<()>) -> Result<()> {
        self.list::<false>(each)
    }
}

impl<'a, H: Heap, I: Iterator<Item = u64> + Clone, F: Fn(usize) -> bool> Selection<'a, H, I, F> {
    /// Lists the operations, and `FOLLOWS` the links or leaves them to the executor.
    #[inline(always)]
    fn list<const FOLLOWS: bool>(
        self,
        mut each: impl FnMut(OpOrLink<'a>) -> Result<()>,
    ) -> Result<()> {
        let Self { rows, mut ids, chosen, .. } = self;
        let (fields, planes) = (rows.layout.fields.iter().enumerate(), &rows.planes);
        let has_planes = (fields.clone())
            .any(|(field, (_, form))| chosen(field) && !matches!(form, Form::Plain { .. }));
        for row in 0.. {
            let Some(id) = ids.next() else { break };
            let (record, mut links) = (rows.record(id), Links::Raw(0));
            if has_planes {
                rows.fetch_ahead::<FOLLOWS>(ids.clone());
                links = rows.links(id);
            }
            for (field, &(row_bytes, form)) in fields.clone() {
                let mut start = row * row_bytes;
                match form {
                    Form::Plain { offset } if chosen(field) => {
                        for bytes in rows.records.pieces(record + offset as u64, row_bytes) {
                            let place = Place::new(field, start, bytes.len());
                            each(OpOrLink::Op(Op::new(Source::Bytes(bytes), Coding::RAW, place)))?;
                            start += bytes.len();
                        }
                    }
                    Form::Planes { class } if chosen(field) => {
                        let (len, end) = (rows.layout.classes[class].len, start + row_bytes);
                        while start < end {
                            each(
                                planes.op_or_link::<FOLLOWS>(
                                    &mut links,
                                    Place::new(field, start, len),
                                ),
                            )?;
                            start += len;
                        }
                    }
                    Form::Channels { class, count, size } if chosen(field) => {
                        let (len, count, element_size) =
                            (rows.layout.classes[class].len, count as u8, size as u8);
                        for index in 0..count {
                            let spread = Spread::Channel { index, count, element_size };
                            let place = Place { field, start, len, spread };
                            each(planes.op_or_link::<FOLLOWS>(&mut links, place))?;
                        }
                    }
                    Form::Plain { .. } => {}
                    Form::Planes { class } | Form::Channels { class, .. } => match &mut links {
                        Links::Raw(at) => *at += row_bytes as u64,
                        Links::Linked(at) => {
                            *at += (row_bytes / rows.layout.classes[class].len * LINK) as u64
                        }
                    },
                }
            }
        }
        Ok(())
    }
}
