//! Reads a state of either version with one derived `Deserialize`.

use core::fmt;

use serde::de::{self, DeserializeSeed, IntoDeserializer, MapAccess, SeqAccess, Visitor};
use serde::{Deserializer, forward_to_deserialize_any};

use super::Version;

/// A deserializer for a struct whose first field is a [`Version`] and whose last is a checksum.
///
/// A format that stores fields by position cannot tell that version 1 has no checksum, and would
/// take the bytes that follow for one. This ends the struct before that field.
#[derive(Debug)]
pub struct Versioned<D>(pub D);

impl<'de, D: Deserializer<'de>> Deserializer<'de> for Versioned<D> {
    type Error = D::Error;

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        name: &'static str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, D::Error> {
        self.0.deserialize_struct(name, fields, StructVisitor { visitor, fields: fields.len() })
    }

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, D::Error> {
        self.0.deserialize_any(visitor)
    }

    forward_to_deserialize_any! {
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf option unit
        unit_struct newtype_struct seq tuple tuple_struct map enum identifier ignored_any
    }
}

struct StructVisitor<V> {
    visitor: V,
    fields: usize,
}

impl<'de, V: Visitor<'de>> Visitor<'de> for StructVisitor<V> {
    type Value = V::Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a saved state")
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<V::Value, A::Error> {
        self.visitor.visit_map(map)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut rest: A) -> Result<V::Value, A::Error> {
        let version = rest.next_element()?.ok_or_else(|| de::Error::invalid_length(0, &self))?;
        let left = self.fields - 1 - usize::from(version == Version::Unchecked);
        self.visitor.visit_seq(Fields { version: Some(version), rest, left })
    }
}

/// The version that was read already, and then `left` more fields.
struct Fields<A> {
    version: Option<Version>,
    rest: A,
    left: usize,
}

impl<'de, A: SeqAccess<'de>> SeqAccess<'de> for Fields<A> {
    type Error = A::Error;

    fn next_element_seed<T: DeserializeSeed<'de>>(
        &mut self,
        seed: T,
    ) -> Result<Option<T::Value>, A::Error> {
        if let Some(version) = self.version.take() {
            return seed.deserialize(u8::from(version).into_deserializer()).map(Some);
        }
        let Some(left) = self.left.checked_sub(1) else { return Ok(None) };
        self.left = left;
        self.rest.next_element_seed(seed)
    }
}
