//! Rows by id: their records and their planes, and the plan that decodes some of them.

use super::cut::MAX_STACK;
use super::{Form, HEADER, Heap, Hint, LINK, Links, Plane, Planes, RowLayout};
use crate::Result;
use crate::plan::{Coding, Log, LogExt, Mirrored, Op, OpOrLink, Place, Plan, Source, Spread};
use crate::schema::Schema;

/// In a plan, it stands for a row of zeros.
pub const NO_ROW: u64 = u64::MAX;
/// How much of a plane is prefetched. The hardware prefetcher handles the rest.
const FETCHED: usize = 384;
static ZEROS: [u8; 16 << 10] = [0; _];

/// Where a batch gets one of the rows' fields. Each of its rows has a first and a last id.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Take {
    /// The batch leaves the field out.
    Nothing,
    /// The batch has the field, but with no bytes.
    Empty,
    /// From the row with the first id.
    First,
    /// From the row with the last id.
    Last,
    /// From bytes that the plan is given.
    Given,
}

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
    /// Distinguishes the log of planes from every other in this process.
    pub log_id: u64,
}

impl<H: Heap> Rows<H> {
    /// Where the record of the row `id` starts.
    pub fn record(&self, id: u64) -> u64 {
        (id - self.origin) * self.layout.record_bytes() as u64
    }

    /// Writes the plain fields of the row `id`. `fields` is called with each one's position and
    /// length, and returns its bytes if it is to be written.
    #[inline]
    pub fn write<'f>(&mut self, id: u64, fields: impl Fn(usize, usize) -> Option<&'f [u8]>) {
        let record = self.record(id);
        for (field, &(len, form)) in self.layout.fields.iter().enumerate() {
            if let Form::Plain { offset } = form
                && let Some(bytes) = fields(field, len)
            {
                self.records.write(record + offset as u64, bytes);
            }
        }
    }

    /// The `field` at that position of the row `id`, if it is plain. `spill` has room for it.
    #[inline]
    pub fn plain<'b>(&'b self, id: u64, field: usize, spill: &'b mut [u8]) -> Option<&'b [u8]> {
        let (len, Form::Plain { offset }) = self.layout.fields[field] else { return None };
        Some(self.records.joined(self.record(id) + offset as u64, len, spill))
    }

    /// Hints that the record of the row `id` will soon be read.
    #[inline]
    pub fn prefetch(&self, id: u64) {
        self.records.prefetch(self.record(id), self.layout.record_bytes());
    }

    /// Gives the row `id` its `planes`. The log ended at `start` before the new ones among them.
    pub fn link(&mut self, id: u64, planes: &[Plane], start: u64) {
        // A plane that is shared or coded adds fewer bytes than it has.
        let mut links = Links::Raw(start);
        if self.planes.end - start != self.layout.plane_bytes as u64 {
            links = Links::Linked(self.planes.end);
            planes.iter().for_each(|&plane| self.planes.push_link(plane));
        }
        self.set_links(id, links);
    }

    /// Says where the planes of the row `id` are.
    pub fn set_links(&mut self, id: u64, links: Links) {
        self.records.write(self.record(id) + self.layout.plain_bytes as u64, &links.to_bytes());
    }

    /// Where the planes of the row `id` are.
    #[inline]
    pub fn links(&self, id: u64) -> Links {
        if self.layout.planes == 0 {
            return Links::Raw(0);
        }
        Links::from_bytes(self.records.array(self.record(id) + self.layout.plain_bytes as u64))
    }

    /// The end of the log just after the row `id` was added, or last had its planes updated.
    pub fn planes_end(&self, id: u64) -> u64 {
        self.links(id).after(self.layout.planes, self.layout.plane_bytes).at()
    }

    /// The planes of the row `id`.
    pub fn planes_of(&self, id: u64) -> impl Iterator<Item = Plane> {
        let mut links = self.links(id);
        self.layout.each_plane().map(move |(_, len)| self.planes.follow(&mut links, len))
    }

    /// The same, and how each was placed, if the log ended at `end` before the row.
    pub fn hints(&self, id: u64, mut end: u64) -> impl Iterator<Item = (Plane, Hint)> {
        let planes = self.planes_of(id).zip(self.layout.each_plane());
        planes.map(move |(plane, (_, len))| (plane, self.planes.hint(plane, len, &mut end)))
    }

    /// Whether the log from `end` to the links of the row `id` is that row's new planes and nothing
    /// else, so that its [`hints`](Self::hints) describe all of it.
    pub fn was_appended_at(&self, id: u64, mut end: u64) -> bool {
        let start = end;
        for (plane, (_, len)) in self.planes_of(id).zip(self.layout.each_plane()) {
            if plane.at() > end {
                return false;
            }
            self.planes.hint(plane, len, &mut end);
        }
        match self.links(id) {
            Links::Raw(at) => at == start,
            Links::Linked(at) => at == end,
        }
    }

    /// The plan for a batch with this `schema`, and with one row for each (first, last) pair in
    /// `ids`. `take` says where each field comes from. One field may come from the bytes `given`.
    pub fn plan<'a>(
        &'a self,
        schema: Schema<'a>,
        ids: impl Iterator<Item = [u64; 2]> + Clone,
        take: impl Fn(usize) -> Take,
        given: &'a [u8],
    ) -> impl Plan<'a> {
        Selection { rows: self, schema, ids, take, given }
    }
}

struct Selection<'a, H: Heap, I, F> {
    rows: &'a Rows<H>,
    schema: Schema<'a>,
    ids: I,
    take: F,
    given: &'a [u8],
}

impl<'a, H: Heap, I: Iterator<Item = [u64; 2]> + Clone, F: Fn(usize) -> Take> Plan<'a>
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

impl<'a, H: Heap, I: Iterator<Item = [u64; 2]> + Clone, F: Fn(usize) -> Take>
    Selection<'a, H, I, F>
{
    /// Lists the operations. With `FOLLOWS`, it follows the links itself. Otherwise it leaves them
    /// to the executor.
    #[inline(always)]
    fn list<const FOLLOWS: bool>(
        self,
        mut each: impl FnMut(OpOrLink<'a>) -> Result<()>,
    ) -> Result<()> {
        let Self { rows, mut ids, take, given, .. } = self;
        let (layout, planes) = (&rows.layout, &rows.planes);
        let fields = layout.fields.iter().enumerate().map(|(field, kept)| (take(field), kept));
        let has_planes = fields.clone().any(|(take, (_, form))| {
            matches!(take, Take::First | Take::Last) && !matches!(form, Form::Plain { .. })
        });
        let copy = |bytes: &'a [u8], field, start| {
            let place = Place::new(field, start, bytes.len());
            OpOrLink::Op(Op::new(Source::Bytes(bytes), Coding::RAW, place))
        };
        for row in 0.. {
            let Some(pair) = ids.next() else { break };
            let mut links = [Links::Raw(0); 2];
            if has_planes {
                Self::fetch_ahead::<FOLLOWS>(rows, ids.clone(), &take);
                links = pair.map(|id| if id == NO_ROW { Links::Raw(0) } else { rows.links(id) });
            }
            // The field's position in the batch, and the planes before it and their bytes.
            let (mut field, mut before) = (0, (0, 0));
            for (take, &(row_bytes, form)) in fields.clone() {
                let side = usize::from(take == Take::Last);
                let (mut start, end) = (row * row_bytes, (row + 1) * row_bytes);
                let links = &mut links[side].after(before.0, before.1);
                match (take, form) {
                    (Take::Given, _) if row == 0 => each(copy(given, field, 0))?,
                    (Take::Nothing | Take::Empty | Take::Given, _) => {}
                    _ if pair[side] == NO_ROW => {
                        for start in (start..end).step_by(ZEROS.len()) {
                            each(copy(&ZEROS[..ZEROS.len().min(end - start)], field, start))?;
                        }
                    }
                    (_, Form::Plain { offset }) => {
                        let at = rows.record(pair[side]) + offset as u64;
                        for bytes in rows.records.pieces(at, row_bytes) {
                            each(copy(bytes, field, start))?;
                            start += bytes.len();
                        }
                    }
                    (_, Form::Planes { class, .. }) => {
                        let len = layout.classes[class].len;
                        while start < end {
                            each(
                                planes.op_or_link::<FOLLOWS>(links, Place::new(field, start, len)),
                            )?;
                            start += len;
                        }
                    }
                    (_, Form::Channels { class, count, size }) => {
                        let (len, count, element_size) =
                            (layout.classes[class].len, count as u8, size as u8);
                        for index in 0..count {
                            let spread = Spread::Channel { index, count, element_size };
                            let place = Place { field, start, len, spread };
                            each(planes.op_or_link::<FOLLOWS>(links, place))?;
                        }
                    }
                }
                field += usize::from(take != Take::Nothing);
                if let Form::Planes { count, .. } | Form::Channels { count, .. } = form {
                    before = (before.0 + count, before.1 + row_bytes);
                }
            }
        }
        Ok(())
    }

    /// A row's record leads to its links, and those to its planes, and each is likely to miss the
    /// cache. So each of the next three rows is prefetched one step further.
    #[inline]
    fn fetch_ahead<const FOLLOWS: bool>(rows: &Rows<H>, mut ids: I, take: &F) {
        let (log, layout) = (&rows.planes.log, &rows.layout);
        let held = |pair: Option<[u64; 2]>| pair.filter(|pair| !pair.contains(&NO_ROW));
        let each = |[first, last]: [u64; 2]| {
            [first, last].into_iter().take(1 + usize::from(first != last))
        };
        let [next, second, third] = [ids.next(), ids.next(), ids.next()].map(held);
        if let Some(links) = next.filter(|_| FOLLOWS).map(|pair| pair.map(|id| rows.links(id))) {
            let mut before = 0;
            for (field, &(_, form)) in layout.fields.iter().enumerate() {
                let (Form::Planes { count, .. } | Form::Channels { count, .. }) = form else {
                    continue;
                };
                if let take @ (Take::First | Take::Last) = take(field)
                    && let mut links @ Links::Linked(_) =
                        links[usize::from(take == Take::Last)].after(before, 0)
                {
                    for _ in before..(before + count).min(2 * MAX_STACK) {
                        log.prefetch(rows.planes.follow(&mut links, 0).at(), FETCHED);
                    }
                }
                before += count;
            }
        }
        for id in second.filter(|_| FOLLOWS).into_iter().flat_map(each) {
            match rows.links(id) {
                Links::Linked(at) => log.prefetch(at, FETCHED.min(layout.planes * LINK)),
                Links::Raw(at) => log.prefetch(at, FETCHED.min(layout.plane_bytes)),
            }
        }
        third.into_iter().flat_map(each).for_each(|id| rows.prefetch(id));
    }
}
