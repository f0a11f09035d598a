//! Where each field of a row is kept, given its cut. A later release may change the classes and
//! their codecs.

use core::iter::repeat_n;

use super::planes::{LINK, Links};
use super::{Codec, Cut, Heap};
use crate::Shape;
use crate::schema::{Field, Schema};

/// How one field is kept.
#[derive(Clone, Copy)]
#[allow(missing_docs, reason = "each variant's doc names its fields")]
pub enum Form {
    /// Uncompressed, at this `offset` in the row's record.
    Plain { offset: usize },
    /// As `count` planes of a `class`, which lie back to back in the row.
    Planes { class: usize, count: usize },
    /// As planes of a `class`, which are the `count` channels of pixels with elements of `size` bytes.
    Channels { class: usize, count: usize, size: usize },
}

/// Planes that are alike, and so may share bytes and key frames, whichever field they are in.
#[derive(Clone, Copy, PartialEq)]
pub struct Class {
    /// The bytes of each.
    pub len: usize,
    /// Their codec.
    pub codec: Codec,
}

/// How the rows of one schema are kept.
pub struct RowLayout<H: Heap> {
    /// The bytes of each field in one row, and its form.
    pub fields: H::List<(usize, Form)>,
    /// The classes that the forms name.
    pub classes: H::List<Class>,
    /// The bytes of a row's plain fields.
    pub plain_bytes: usize,
    /// The number of a row's planes.
    pub planes: usize,
    /// Their bytes.
    pub plane_bytes: usize,
    /// The bytes of the largest field whose channels are deinterleaved.
    pub image_bytes: usize,
}

impl<H: Heap> RowLayout<H> {
    /// Each of `cuts` fits its field of the schema. `fields` is empty, with room for the schema's.
    pub fn new(
        schema: Schema<'_>,
        cuts: impl Iterator<Item = Cut>,
        fields: H::List<(usize, Form)>,
    ) -> Self {
        let classes = H::List::default();
        let mut layout =
            Self { fields, classes, plain_bytes: 0, planes: 0, plane_bytes: 0, image_bytes: 0 };
        for (field, cut) in schema.fields().zip(cuts) {
            let row_bytes = field.row_bytes();
            let form = match cut {
                Cut::Plain => {
                    layout.plain_bytes += row_bytes;
                    Form::Plain { offset: layout.plain_bytes - row_bytes }
                }
                Cut::Planes(count) => {
                    Form::Planes { class: layout.add(&field, count, false), count }
                }
                Cut::Channels(count) => {
                    layout.image_bytes = layout.image_bytes.max(row_bytes);
                    let (class, size) = (layout.add(&field, count, true), field.dtype().size());
                    Form::Channels { class, count, size }
                }
            };
            layout.fields.extend([(row_bytes, form)]);
        }
        layout
    }

    /// Counts the planes of `field`, and returns their class.
    fn add(&mut self, field: &Field<'_>, count: usize, are_channels: bool) -> usize {
        self.planes += count;
        self.plane_bytes += field.row_bytes();
        let new =
            Class { len: field.row_bytes() / count, codec: codec(field, count, are_channels) };
        self.classes.iter().position(|class| *class == new).unwrap_or_else(|| {
            self.classes.extend([new]);
            self.classes.len() - 1
        })
    }

    /// The cut of each field.
    pub fn cuts(&self) -> impl Iterator<Item = Cut> + Clone {
        self.fields.iter().map(|&(_, form)| match form {
            Form::Plain { .. } => Cut::Plain,
            Form::Planes { count, .. } => Cut::Planes(count),
            Form::Channels { count, .. } => Cut::Channels(count),
        })
    }

    /// The position of the field of each of a row's planes, and the plane's length.
    pub fn each_plane(&self) -> impl Iterator<Item = (usize, usize)> {
        self.fields.iter().enumerate().flat_map(|(field, &(_, form))| match form {
            Form::Plain { .. } => repeat_n((field, 0), 0),
            Form::Planes { class, count } | Form::Channels { class, count, .. } => {
                repeat_n((field, self.classes[class].len), count)
            }
        })
    }

    /// The bytes of the largest plane.
    pub fn largest_plane(&self) -> usize {
        self.classes.iter().map(|class| class.len).max().unwrap_or(0)
    }

    /// The bytes of a row's record: its plain fields, and then where its planes are if it has any.
    pub fn record_bytes(&self) -> usize {
        self.plain_bytes + if self.planes > 0 { Links::BYTES } else { 0 }
    }

    /// The maximum number of bytes that a row adds to the log of planes.
    pub fn max_appended(&self) -> usize {
        self.plane_bytes + self.planes * LINK
    }
}

/// The codec for one of the `count` planes of `field`, based on a plane's shape under that cut.
fn codec(field: &Field<'_>, mut count: usize, are_channels: bool) -> Codec {
    let elements = field.row_bytes() / field.dtype().size() / count;
    let mut shape: heapless::Vec<usize, { Shape::MAX_RANK }> =
        field.row_shape().iter().copied().collect();
    while count > 1 && !shape.is_empty() {
        let axis = if are_channels { shape.len() - 1 } else { 0 };
        if count.is_multiple_of(shape[axis]) {
            count /= shape.remove(axis);
        } else if shape[axis].is_multiple_of(count) {
            (shape[axis], count) = (shape[axis] / count, 1);
        } else {
            return Codec::new(field.dtype(), &[elements]);
        }
    }
    Codec::new(field.dtype(), &shape)
}
