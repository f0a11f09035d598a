//! Lists of values, written from where they lie and read into a buffer.

use core::{fmt, marker::PhantomData};

use serde::{Deserialize, Deserializer, Serialize, Serializer, de, ser::SerializeSeq};

use crate::stats::{Buffer, Sample};

/// Values to write.
pub(super) struct Borrowed<I>(pub(super) I);

impl<'a, T, I> Serialize for Borrowed<I>
where
    T: Sample<Stored: Serialize> + 'a,
    I: Iterator<Item = &'a T> + Clone,
{
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut list = serializer.serialize_seq(Some(self.0.clone().count()))?;
        for value in self.0.clone() {
            list.serialize_element(&T::Stored::from(value.clone()))?;
        }
        list.end()
    }
}

/// Values as a checksum covers them, whatever type holds their text.
pub(super) struct Plain<I>(pub(super) I);

impl<'a, T: Sample + 'a, I: Iterator<Item = &'a T> + Clone> Serialize for Plain<I> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.0.clone().map(T::plain))
    }
}

/// Values that were read. The buffer grows as they arrive, whatever length the input claims.
pub(super) struct Owned<T, B> {
    pub(super) buffer: B,
    len: usize,
    sample: PhantomData<T>,
}

impl<T, B: Buffer<T>> Owned<T, B> {
    pub(super) fn values(&self) -> &[T] {
        &self.buffer.slots()[..self.len]
    }
}

impl<'de, T: Sample<Stored: Deserialize<'de>>, B: Buffer<T>> Deserialize<'de> for Owned<T, B> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_seq(Self { buffer: B::empty(), len: 0, sample: PhantomData })
    }
}

impl<'de, T: Sample<Stored: Deserialize<'de>>, B: Buffer<T>> de::Visitor<'de> for Owned<T, B> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a list of values")
    }

    fn visit_seq<A: de::SeqAccess<'de>>(mut self, mut list: A) -> Result<Self, A::Error> {
        while let Some(value) = list.next_element::<T::Stored>()? {
            self.buffer.reserve(self.len + 1).map_err(de::Error::custom)?;
            self.buffer.slots_mut(self.len + 1)[self.len] = value.into();
            self.len += 1;
        }
        Ok(self)
    }
}
