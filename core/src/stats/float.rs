//! Floats in saved state. Text formats such as JSON have no NaN or infinity, so those go by name.

use core::fmt;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

const QUIET_NAN: f64 = f64::from_bits(0x7ff8 << 48);

/// An `f64` that is serialized by this module.
#[derive(Debug, Serialize, Deserialize)]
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
    match non_finite_name(*value) {
        Some(name) if serializer.is_human_readable() => serializer.serialize_str(name),
        // A name keeps no NaN's sign or payload, and a checksum must hold in every format.
        _ if value.is_nan() => serializer.serialize_f64(QUIET_NAN),
        _ => serializer.serialize_f64(*value),
    }
}

pub(super) fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<f64, D::Error> {
    if deserializer.is_human_readable() {
        deserializer.deserialize_any(NumberOrName)
    } else {
        f64::deserialize(deserializer)
    }
}

struct NumberOrName;

impl de::Visitor<'_> for NumberOrName {
    type Value = f64;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(r#"a number, "NaN", "Infinity" or "-Infinity""#)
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

    fn visit_str<E: de::Error>(self, name: &str) -> Result<f64, E> {
        [f64::NAN, f64::INFINITY, f64::NEG_INFINITY]
            .into_iter()
            .find(|&value| non_finite_name(value) == Some(name))
            .ok_or_else(|| E::invalid_value(de::Unexpected::Str(name), &self))
    }
}
