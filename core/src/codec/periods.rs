//! Finds the shape of flat rows from their data.
//!
//! An image's line is a whole number of pixels, and its frame a whole number of lines, so each
//! stride divides the row's length. The right divisor is a distance at which elements are very
//! similar, and more so than at distances a few pixels or lines to either side.

use core::ops::RangeInclusive;

use super::geometry::{Axes, MAX_STACK};
use super::probe::scatter;

/// Shorter rows are not looked at, nor are fields of fewer bytes.
const MIN_ROW: usize = 768;
const MIN_FIELD_BYTES: usize = 4096;
/// The minimum width or height of an image, in pixels.
const MIN_SIDE: usize = 16;
/// A common multiple of the supported numbers of elements per pixel.
const ROUND: usize = 12;
/// The size of each sample in bytes, and the maximum number of samples.
const SAMPLE: usize = 32;
const SAMPLES: usize = 20;

type Sample = [u8; SAMPLE];

/// Detects the axes of the rows in `bytes`, each of which has `len` elements of `size` bytes.
pub(super) fn find(bytes: &[u8], size: usize, len: usize) -> Option<Axes> {
    if len < MIN_ROW || bytes.len() < MIN_FIELD_BYTES {
        return None;
    }
    let samples = Samples::of(bytes, size, len)?;
    let pixel = samples.pixel(len);
    let frames = samples.stacked_frames(len, pixel);
    let pixels = len / pixel / frames;
    // Most images are at most four times as wide as high, which rules out frames and pairs of lines.
    let (usual, widest) = (2 * pixels.isqrt() - 1, pixels / MIN_SIDE);
    let line = |widths| samples.period(pixels, pixel, pixel, widths, 3);
    let Some(width) =
        line(MIN_SIDE.max(usual / 16)..=usual.min(widest)).or_else(|| line(usual + 1..=widest))
    else {
        return (pixels < len).then(|| Axes::of(&[frames, pixels, pixel]));
    };
    let lines = pixels / width;
    let heights = MIN_SIDE.max(width * 2 / 3)..=lines / 2;
    let height = samples.period(lines, width * pixel, pixel, heights, 1).unwrap_or(lines);
    Some(Axes::of(&[frames * lines / height, height, width, pixel]))
}

/// Positions where the data is not constant. Only those can tell one distance from another.
struct Samples<'a> {
    bytes: &'a [u8],
    size: usize,
    /// Each starts a pixel, and is more than 3/4 of a row into `bytes`.
    places: heapless::Vec<usize, SAMPLES>,
}

impl<'a> Samples<'a> {
    fn of(bytes: &'a [u8], size: usize, len: usize) -> Option<Self> {
        let (round, step) = (ROUND * size, (2 * ROUND * size).min(ROUND * 8));
        let (first, end) = (len / 4 * 3 / ROUND + 2, (bytes.len() - SAMPLE) / round - 1);
        let is_busy = |&at: &usize| {
            let (here, later) = (sample(bytes, at), sample(bytes, at + round));
            here[..SAMPLE / 2] != later[..SAMPLE / 2]
        };
        let places = (0..2 * SAMPLES).filter_map(|number| {
            let from = (first + scatter(number, end - first)) * round;
            (from..end * round).step_by(step).take(24).find(is_busy)
        });
        let places: heapless::Vec<_, SAMPLES> = places.take(SAMPLES).collect();
        (places.len() >= 3).then_some(Self { bytes, size, places })
    }

    /// Each sample, with what lies `distance` elements before it, if anything does.
    fn pairs(&self, distance: usize) -> impl Iterator<Item = (&'a Sample, &'a Sample)> {
        let (bytes, back) = (self.bytes, distance * self.size);
        let pair =
            move |&at: &usize| Some((sample(bytes, at), sample(bytes, at.checked_sub(back)?)));
        self.places.iter().filter_map(pair)
    }

    /// The difference between the samples and the data `distance` elements before them.
    fn dissimilarity(&self, distance: usize) -> u32 {
        let pairs = self.pairs(distance);
        match self.size {
            1 => sums(pairs, capped).iter().map(|&sum| u32::from(sum)).sum(),
            2 => pairs
                .map(|pair| bits_of_differences(pair, |it| u16::from_ne_bytes(it).into()))
                .sum(),
            4 => pairs
                .map(|pair| bits_of_differences(pair, |it| u32::from_ne_bytes(it).into()))
                .sum(),
            _ => pairs.map(|pair| bits_of_differences(pair, u64::from_ne_bytes)).sum(),
        }
    }

    /// The same for the gradients from one `pixel` to the next. Edges line up only at the right
    /// distance, even if lines or planes differ in brightness.
    fn dissimilarity_of_steps(&self, distance: usize, pixel: usize) -> u32 {
        if self.size > 1 {
            return 0;
        }
        let mut sums = [0u8; SAMPLE];
        for &at in &self.places {
            let steps = |at: usize| -> Sample {
                let (here, before) = (sample(self.bytes, at), sample(self.bytes, at - pixel));
                core::array::from_fn(|byte| here[byte].wrapping_sub(before[byte]) ^ 0x80)
            };
            let (here, there) = (steps(at), steps(at - distance));
            sums = core::array::from_fn(|byte| sums[byte] + capped(here[byte], there[byte]));
        }
        sums.iter().map(|&sum| u32::from(sum)).sum()
    }

    /// Detects the number of elements per pixel, which divides `len`.
    fn pixel(&self, len: usize) -> usize {
        let fits = |&pixel: &usize| len.is_multiple_of(pixel) && pixel * self.size <= SAMPLE;
        let sizes = [4, 3, 2].into_iter().filter(fits);
        let changes = |distance| sums(self.pairs(distance), |a, b| (a != b).into());
        // A frame stack repeats the previous row shifted by one channel, except for the newest
        // frame.
        let new = changes(len - 1);
        let stack = sizes.clone().find(|&pixel| self.is_mostly_at(&new, pixel, pixel - 1, 8));
        // In grey RGB, or in a stack of still frames, values change only at pixel boundaries.
        let grey = || {
            let steps = changes(1);
            sizes.clone().find(|&pixel| self.is_mostly_at(&steps, pixel, 0, 4))
        };
        // A channel is closer to the same channel of the next pixel than to the next channel of its
        // own.
        let colours = || {
            let sizes = sizes.clone().chain([6, ROUND].into_iter().filter(fits));
            let (least, pixel) = sizes.map(|pixel| (self.dissimilarity(pixel), pixel)).min()?;
            (8 * least < 7 * self.dissimilarity(1)).then_some(pixel)
        };
        stack.or_else(grey).or_else(colours).unwrap_or(1)
    }

    /// How many frames lie end to end in a row, if each row is the previous one shifted by a frame.
    fn stacked_frames(&self, len: usize, pixel: usize) -> usize {
        let counts = (2..=MAX_STACK).rev().filter(|&frames| len.is_multiple_of(frames * pixel));
        let mut counts = counts.filter(|&frames| len / frames >= MIN_ROW);
        let is_stack = |&frames: &usize| {
            let same = self.pairs(len - len / frames).filter(|(here, there)| here == there).count();
            // One frame in each row is new.
            3 * same * frames > 2 * self.places.len() * (frames - 1)
        };
        counts.find(is_stack).unwrap_or(1)
    }

    /// Whether `counts` are `times` as high at one `place` in a pixel as at any other.
    fn is_mostly_at(&self, counts: &Sample, pixel: usize, place: usize, times: u32) -> bool {
        let pixels = counts.chunks_exact(pixel * self.size);
        let count =
            |place| pixels.clone().map(|counts| u32::from(counts[place * self.size])).sum::<u32>();
        let most = count(place);
        most >= 2 * times && (0..pixel).all(|other| other == place || times * count(other) < most)
    }

    /// The period of `count` items of `stride` elements, if one among `range` items stands out from
    /// those `aside` items to either side.
    fn period(
        &self,
        count: usize,
        stride: usize,
        pixel: usize,
        range: RangeInclusive<usize>,
        aside: usize,
    ) -> Option<usize> {
        let small = (2..=count.isqrt()).filter(|&divisor| count.is_multiple_of(divisor));
        let divisors = small.flat_map(|divisor| [divisor, count / divisor]);
        let dissimilarity = |period: usize| {
            self.dissimilarity(period * stride)
                + self.dissimilarity_of_steps(period * stride, pixel)
        };
        let periods = divisors.filter(|period| range.contains(period));
        let (least, period) = periods.map(|period| (dissimilarity(period), period)).min()?;
        let stands_out = |by: usize, part: u32| {
            let beside = dissimilarity(period - by).min(dissimilarity(period + by));
            least < beside - beside / part
        };
        (stands_out(aside, 32) && stands_out(3 * aside, 10)).then_some(period)
    }
}

/// The absolute difference, capped so that one large step at an edge does not outweigh many small
/// ones.
#[inline(always)]
fn capped(a: u8, b: u8) -> u8 {
    a.abs_diff(b).min((255 / SAMPLES) as u8)
}

fn sample(bytes: &[u8], at: usize) -> &Sample {
    bytes[at..].first_chunk().unwrap_or(&[0; SAMPLE])
}

/// For each byte of a sample, the sum of `score` over `pairs`. Scores are at most those of [`capped`].
#[inline(always)]
fn sums<'s>(
    pairs: impl Iterator<Item = (&'s Sample, &'s Sample)>,
    score: impl Fn(u8, u8) -> u8,
) -> Sample {
    let mut sums = [0; SAMPLE];
    for (a, b) in pairs {
        for at in 0..SAMPLE {
            sums[at] += score(a[at], b[at]);
        }
    }
    sums
}

fn bits_of_differences<const N: usize>(
    (a, b): (&Sample, &Sample),
    value: impl Fn([u8; N]) -> u64,
) -> u32 {
    let pairs = a.as_chunks().0.iter().zip(b.as_chunks().0);
    // Squared, since the low bits of wide elements are noise at any distance.
    pairs.map(|(&a, &b)| (u64::BITS - value(a).abs_diff(value(b)).leading_zeros()).pow(2)).sum()
}
