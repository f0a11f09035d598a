//! Floats in saved state, which must come back bit for bit or its checksum fails.
//!
//! Text formats such as JSON have no NaN or infinity, and their parsers may round a long number
//! wrongly, as `serde_json` does by default. So those floats go as strings.

use core::fmt::{self, Write};

use serde::{Deserialize, Deserializer, Serialize, Serializer, de, ser};

const QUIET_NAN: f64 = f64::from_bits(0x7ff8 << 48);
/// Up to 15 digits and a point. The digits and their power of ten are then both exact as floats,
/// so even a parser that only divides one by the other rounds correctly.
const MAX_PLAIN_LEN: usize = 16;

/// An `f64` that is serialized by this module.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Float(#[serde(with = "self")] f64);

impl From<f64> for Float {
    fn from(value: f64) -> Self {
        Self(value)
    }
}

impl From<Float> for f64 {
    fn from(value: Float) -> Self {
        value.0
    }
}

/// The name of a float that is not finite, as JavaScript and Python both parse it.
pub fn non_finite_name(value: f64) -> Option<&'static str> {
    match value {
        f64::INFINITY => Some("Infinity"),
        f64::NEG_INFINITY => Some("-Infinity"),
        _ => value.is_nan().then_some("NaN"),
    }
}

pub(super) fn serialize<S: Serializer>(value: &f64, serializer: S) -> Result<S::Ok, S::Error> {
    if !serializer.is_human_readable() {
        // A name keeps no NaN's sign or payload, and a checksum must hold in every format.
        return serializer.serialize_f64(if value.is_nan() { QUIET_NAN } else { *value });
    }
    if let Some(name) = non_finite_name(*value) {
        return serializer.serialize_str(name);
    }
    let mut digits = heapless::String::<32>::new();
    write!(digits, "{value:?}").map_err(ser::Error::custom)?;
    if digits.len() <= MAX_PLAIN_LEN && !digits.contains('e') {
        serializer.serialize_f64(*value)
    } else {
        serializer.serialize_str(&digits)
    }
}

pub(super) fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<f64, D::Error> {
    if deserializer.is_human_readable() {
        deserializer.deserialize_any(NumberOrString)
    } else {
        f64::deserialize(deserializer)
    }
}

struct NumberOrString;

impl de::Visitor<'_> for NumberOrString {
    type Value = f64;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(r#"a number, or one in a string such as "1e-9", "NaN" or "Infinity""#)
    }

    fn visit_f64<E>(self, value: f64) -> Result<f64, E> {
        Ok(value)
    }

    fn visit_i64<E>(self, value: i64) -> Result<f64, E> {
        Ok(value as f64)
    }

    fn visit_u64<E>(self, value: u64) -> Result<f64, E> {
        Ok(value as f64)
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<f64, E> {
        text.parse().map_err(|_| E::invalid_value(de::Unexpected::Str(text), &self))
    }
}
