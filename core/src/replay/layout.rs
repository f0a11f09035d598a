//! How each field of a row is cut into planes, judged from its shape alone.
//!
//! A wrong guess costs memory and never a bit of data.
//!
//! The cut is frozen, with its three constants and the order of the planes: a saved buffer has a hint
//! for each plane, and `docs/replay.md` specifies them. Another cut needs a new version of the hints,
//! and this one must stay for old files. Classes and their codecs are free to change.

use core::iter::repeat_n;

use super::planes::{LINK, Links};
use super::{Codec, Heap};
use crate::plan::MAX_CHANNELS;
use crate::schema::{Field, Schema};

/// A smaller plane would save little more than it costs to refer to.
const SMALLEST_PLANE: usize = 64;
/// An axis this short is more likely a stack of frames than a side of an image.
pub(super) const LONGEST_STACK: usize = 16;
const _: () = assert!(LONGEST_STACK <= MAX_CHANNELS);
/// An axis of any length is a sequence of frames if each is an image of this many bytes.
const SMALLEST_IMAGE: usize = 4096;

/// How one field is kept.
#[derive(Clone, Copy)]
#[allow(missing_docs, reason = "each variant's doc names its fields")]
pub enum Form {
    /// As it is, at this `offset` in the row's record.
    Plain { offset: usize },
    /// As planes of a `class`, which lie back to back in the row.
    Planes { class: usize },
    /// As planes of a `class`, which are the `count` channels of pixels with elements of `size` bytes.
    Channels { class: usize, count: usize, size: usize },
}

/// Planes that are alike, and so may share bytes and key frames, whichever field they are in.
#[derive(Clone, Copy, PartialEq)]
pub struct Class {
    /// The bytes of each.
    pub len: usize,
    /// Their LZ4 codec.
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
    /// The bytes of the largest field whose channels are taken apart.
    pub image_bytes: usize,
}

impl<H: Heap> RowLayout<H> {
    /// Every field is plain unless `with_planes`. `fields` is empty, with room for the schema's.
    pub fn new(schema: Schema<'_>, with_planes: bool, fields: H::List<(usize, Form)>) -> Self {
        let classes = H::List::default();
        let mut layout =
            Self { fields, classes, plain_bytes: 0, planes: 0, plane_bytes: 0, image_bytes: 0 };
        for field in schema.fields() {
            let row_bytes = field.row_bytes();
            let form = if with_planes && row_bytes >= SMALLEST_PLANE {
                layout.cut(&field)
            } else {
                layout.plain_bytes += row_bytes;
                Form::Plain { offset: layout.plain_bytes - row_bytes }
            };
            layout.fields.extend([(row_bytes, form)]);
        }
        layout
    }

    fn cut(&mut self, field: &Field<'_>) -> Form {
        let (row_shape, row_bytes) = (field.row_shape(), field.row_bytes());
        let (mut shape, mut len) = (&row_shape[..], row_bytes);
        while let [frames, rest @ ..] = shape {
            let frame = len / frames;
            let is_stack = *frames <= LONGEST_STACK && frame >= SMALLEST_PLANE;
            let is_image = matches!(rest, [_, width, ..] if *width > LONGEST_STACK);
            if !(is_stack || is_image && frame >= SMALLEST_IMAGE) {
                break;
            }
            (shape, len) = (rest, frame);
        }
        let mut channels = None;
        if let [rest @ .., count @ 2..=LONGEST_STACK] = shape
            && len == row_bytes
            && len / count >= SMALLEST_PLANE
        {
            (shape, len, channels) = (rest, len / count, Some(*count));
            self.image_bytes = self.image_bytes.max(row_bytes);
        }
        self.planes += row_bytes / len;
        self.plane_bytes += row_bytes;

        let new = Class { len, codec: Codec::new(field.dtype(), shape) };
        let class = self.classes.iter().position(|class| *class == new).unwrap_or_else(|| {
            self.classes.extend([new]);
            self.classes.len() - 1
        });
        let size = field.dtype().size();
        channels.map_or(Form::Planes { class }, |count| Form::Channels { class, count, size })
    }

    /// The length of each of a row's planes.
    pub(super) fn plane_lens(&self) -> impl Iterator<Item = usize> {
        self.fields.iter().flat_map(|&(row_bytes, form)| match form {
            Form::Plain { .. } => repeat_n(0, 0),
            Form::Planes { class } | Form::Channels { class, .. } => {
                repeat_n(self.classes[class].len, row_bytes / self.classes[class].len)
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

    /// The most that a row adds to the log of planes.
    pub fn max_appended(&self) -> usize {
        self.plane_bytes + self.planes * LINK
    }
}
