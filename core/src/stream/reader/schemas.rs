//! Keeps a reader's schemas, and holds the packets that come before theirs.

use super::{Front, Reader, Stage, Step, key};
use crate::packet::Framed;
use crate::schema::Schema;
use crate::stream::shelf::{self, Item, Refusal};
use crate::stream::{Incident, Placement, placement};
use crate::{ErrorKind, Limit, Limits, Result, Storage};

/// The room that a reader which can grow has for superseded schemas, in schemas of the largest size.
const SPARE_SCHEMAS: usize = 16;

impl<S: Storage> Reader<S> {
    /// Stores the schema that the front packet carries, or looks up the one that it names.
    pub(super) fn find_schema(&mut self) -> Result<Stage> {
        let Some(front) = &mut self.front else { return Ok(Stage::Done) };
        let (key, framed) = (key(&front.header), front.framed(&self.scanner, &self.window));
        let known = self.schemas.find(key, 0);
        front.schema = known.clone();
        let Some(carried) = framed.items()?.schema else {
            self.incidents.extend(known.is_none().then_some(Incident::BeforeSchema));
            return Ok(if known.is_some() { Stage::Due } else { Stage::Holding });
        };
        if known.as_ref().is_some_and(|known| self.schemas.bytes(known) == carried) {
            return Ok(Stage::Due);
        }
        let schema = framed.schema(None, &self.limits)?;
        let largest = shelf::room_for(self.limits.get(Limit::SchemaBytes));
        front.schema.take().inspect(|item| self.schemas.remove(item));
        loop {
            // Twice what is in use, so that the cost of clearing is amortised over the schemas
            // added since the last time.
            let in_use = self.schemas_in_use.saturating_mul(2);
            let most = largest.saturating_mul(SPARE_SCHEMAS).saturating_add(in_use);
            match self.schemas.push(key, schema.field_count() as u64, &[schema.bytes()], most) {
                Ok(()) => {
                    front.schema = self.schemas.find(key, 0);
                    return Ok(Stage::Releasing(0));
                }
                Err(Refusal::TooLarge) => return Ok(Stage::Due),
                Err(Refusal::Failed(error)) => return Err(error),
                // Evict superseded schemas first. A schema that is in use is evicted only from a
                // fixed buffer.
                Err(Refusal::Full) => {
                    let won_room = self.schemas.retain(|key| self.sources.uses(key));
                    let before = core::mem::replace(&mut self.schemas_in_use, self.schemas.kept());
                    if !won_room && self.schemas_in_use <= before {
                        let oldest = self.schemas.items(0).next();
                        oldest.inspect(|item| self.schemas.remove(item));
                    }
                }
            }
        }
    }

    /// Holds the front packet, or discards the oldest to make room for it.
    pub(super) fn hold(&mut self) -> Result<(Stage, Option<Step>)> {
        let Some(front) = &self.front else { return Ok((Stage::Done, None)) };
        let Front { header, offset, placement, .. } = *front;
        let parts = [&placement.store(), front.framed(&self.scanner, &self.window).bytes];
        Ok(match self.held.push(key(&header), offset, &parts, self.limits.get(Limit::HeldBytes)) {
            Ok(()) => (Stage::Done, None),
            Err(Refusal::Full) => (Stage::Holding, self.give_up_oldest()?),
            Err(Refusal::Failed(error)) => return Err(error.at(offset)),
            Err(Refusal::TooLarge) => {
                self.refuse_front(ErrorKind::MissingSchema(header.schema_hash).into())?
            }
        })
    }

    pub(super) fn give_up_oldest(&mut self) -> Result<Option<Step>> {
        let Some(item) = self.held.items(0).next() else { return Ok(None) };
        self.held.remove(&item);
        let (Framed { header, .. }, placement) = self.held_packet(&item)?;
        self.refuse(item.note, header, placement, ErrorKind::MissingSchema(item.key.hash).into())
    }

    pub(super) fn release(&mut self, item: Item) -> Result<Option<Step>> {
        self.held.remove(&item);
        let Some(front) = &self.front else { return Ok(None) };
        let (framed, placement) = self.held_packet(&item)?;
        let header = framed.header;
        match self.check(&framed, front) {
            Ok(len) => {
                self.released = Some((item, len));
                Ok(self.hand_over(header.stamp.source, header.rows))
            }
            Err(error) => self.refuse(item.note, header, placement, error),
        }
    }

    pub(super) fn held_packet(&self, item: &Item) -> Result<(Framed<'_>, Placement)> {
        let (stored, bytes) = self.held.bytes(item).split_at(size_of::<placement::Stored>());
        let placement = Placement::load(core::array::from_fn(|at| stored[at]));
        Ok((Framed::at_front(bytes, &Limits::NONE)?, placement))
    }

    /// Checks the front packet, or one that was held for its schema, and returns its decoded length.
    pub(super) fn check(&self, framed: &Framed<'_>, front: &Front) -> Result<usize> {
        framed.check(self.schema_of(framed, front)?, &self.limits)
    }

    #[inline]
    pub(super) fn schema_of<'a>(
        &'a self,
        framed: &Framed<'a>,
        front: &Front,
    ) -> Result<Schema<'a>> {
        match &front.schema {
            // It is the one that the front packet carries, if any. Held packets carry none.
            Some(item) => {
                Ok(Schema::from_parts(self.schemas.bytes(item), item.key.hash, item.note as usize))
            }
            None => framed.schema(None, &self.limits),
        }
    }
}
