//! How a field's rows are split into planes. A poor split costs memory, but never loses data.

use crate::DType;
use crate::plan::MAX_CHANNELS;
use crate::schema::Field;

/// A smaller plane would save little more than it costs to refer to.
const MIN_PLANE_BYTES: usize = 64;
/// An axis this short is more likely a stack of frames than a side of an image.
pub(super) const MAX_STACK: usize = 16;
/// An axis of any length is a sequence of frames if each is an image of this many bytes.
const MIN_IMAGE_BYTES: usize = 4096;
/// The channels of a colour image.
const COLOURS: usize = 3;
// Saved buffers have images of this many channels.
const _: () = assert!(MAX_CHANNELS >= 64);

/// The planes of one row of a field.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cut {
    /// No planes: the field is stored in the row's record.
    Plain,
    /// This many planes, back to back.
    Planes(usize),
    /// This many planes, with their elements interleaved.
    Channels(usize),
}

impl Cut {
    /// The best guess from the shape of `field`. A later release may change the guess.
    pub fn of(field: &Field<'_>) -> Self {
        if let Some(cut) = Self::into_colour_images(field) {
            return cut;
        }
        let shape = field.row_shape();
        let first = shape.iter().position(|&len| len != 1).unwrap_or(0);
        // A deep stack with the channels last has square or colour frames.
        if let [height, width, count] = shape[first..]
            && (MAX_STACK + 1..height.min(width)).contains(&count)
            && (height == width || count.is_multiple_of(COLOURS))
            && Self::Channels(count).fits(field)
        {
            return Self::Channels(count);
        }
        Self::of_version_1(field)
    }

    /// The cut into colour images, if the shape of `field` is that of one or of a stack of them. Its
    /// colours are alike, so an image is much smaller whole than as three planes.
    ///
    /// A stack of three grey frames has the same shape, and only [`between`](Self::between) can
    /// distinguish them.
    pub fn into_colour_images(field: &Field<'_>) -> Option<Self> {
        let is_side = |len: usize| len > MAX_STACK;
        let images = match field.row_shape()[..] {
            _ if !matches!(field.dtype(), DType::U8 | DType::U16) => return None,
            [ref outer @ .., height, width, COLOURS] if is_side(height) && is_side(width) => {
                outer.iter().product()
            }
            [ref outer @ .., channels, height, width]
                if channels.is_multiple_of(COLOURS)
                    && channels <= MAX_STACK
                    && is_side(height)
                    && is_side(width) =>
            {
                outer.iter().product::<usize>() * channels / COLOURS
            }
            _ => return None,
        };
        Some(Self::Planes(images)).filter(|cut| cut.fits(field))
    }

    /// The cut that version 1 of a saved buffer's hints implies. It is frozen, with its three
    /// constants: `docs/stored.md` specifies it.
    pub fn of_version_1(field: &Field<'_>) -> Self {
        let (row_shape, row_bytes) = (field.row_shape(), field.row_bytes());
        if row_bytes < MIN_PLANE_BYTES {
            return Self::Plain;
        }
        let (mut shape, mut len) = (&row_shape[..], row_bytes);
        while let [frames, rest @ ..] = shape {
            let frame = len / frames;
            let is_stack = *frames <= MAX_STACK && frame >= MIN_PLANE_BYTES;
            let is_image = matches!(rest, [_, width, ..] if *width > MAX_STACK);
            if !(is_stack || is_image && frame >= MIN_IMAGE_BYTES) {
                break;
            }
            (shape, len) = (rest, frame);
        }
        match *shape {
            [.., count @ 2..=MAX_STACK] if len == row_bytes && len / count >= MIN_PLANE_BYTES => {
                Self::Channels(count)
            }
            _ => Self::Planes(row_bytes / len),
        }
    }

    /// Whether `field` can be cut so.
    pub fn fits(self, field: &Field<'_>) -> bool {
        match self {
            Self::Plain => true,
            Self::Planes(count @ 1..) | Self::Channels(count @ 2..=MAX_CHANNELS) => {
                (field.row_bytes() / field.dtype().size()).is_multiple_of(count)
                    && field.row_bytes() / count >= MIN_PLANE_BYTES
            }
            _ => false,
        }
    }

    /// The cut under which `later` is `earlier` shifted by one frame, as a stack of frames is from
    /// one step to the next. Both are rows of `field`. This finds the frames of rows with no shape.
    pub fn between(field: &Field<'_>, earlier: &[u8], later: &[u8]) -> Option<Self> {
        /// Blank rows match under any shift, so a match must include this many of their edges.
        const EDGES: usize = 8;
        let size = field.dtype().size();
        let len = later.len() / size;
        let is_same =
            |at: usize, from: usize| later[at * size..][..size] == earlier[from * size..][..size];
        let is_edge = |&at: &usize| later[at * size..][..size] != later[(at - 1) * size..][..size];
        let edges: heapless::Vec<usize, { 4 * EDGES }> =
            (1..len).filter(is_edge).take(4 * EDGES).collect();
        if edges.len() < EDGES || earlier == later {
            return None;
        }
        // Within each `period` elements, all but the last `shift` have moved `shift` places towards
        // the front.
        let is_moved = |period: usize, shift: usize| {
            let is_kept = |at: &usize| at % period + shift < period;
            let probes = edges.iter().flat_map(|&at| [at - 1, at]).filter(is_kept);
            probes.clone().count() >= 2 * EDGES
                && probes.chain((0..len).filter(is_kept)).all(|at| is_same(at, at + shift))
        };
        // An episode's first stack repeats one frame, and so also matches as fewer frames.
        (2..=MAX_CHANNELS).rev().find_map(|frames| {
            let cuts = [
                (Self::Planes(frames), len, len / frames),
                (Self::Channels(frames), frames, 1),
                (Self::Channels(COLOURS * frames), COLOURS * frames, COLOURS),
            ];
            let found = cuts
                .into_iter()
                .find(|&(cut, period, shift)| cut.fits(field) && is_moved(period, shift));
            found.map(|(cut, ..)| cut)
        })
    }
}
