//! Finds the constant that a sample of floats are whole multiples of, perhaps with an offset.
//!
//! Euclid's algorithm on the gaps between the sorted floats finds the spacing of a grid, with a
//! bound on its error carried along. The spacing is then turned into the arithmetic that made the
//! floats, which is checked against their bits. Decimals too long for that are found as in ALP, by
//! trying the powers of ten.

use super::mapping::{Mapping, ROUNDER, Scaled, integer_to_float, is_scale, round, to_float};
use super::plan::{correction_bits, sort};
use super::{low_bits, vectorised};
use crate::simd::Level;

/// The bits of an `f64` that an `f32` lacks.
const WIDENED: u32 = f64::MANTISSA_DIGITS - f32::MANTISSA_DIGITS;

/// A scale that suits a sample.
pub(super) struct FoundScale {
    pub(super) scaled: Scaled,
    /// The scale's bounds, if only a range is known for it.
    pub(super) bounds: Option<Bounds>,
    /// Whether it is exact on a grid much coarser than the floats' precision, and so is no
    /// coincidence.
    pub(super) is_clear: bool,
}

/// The scale of `values`, which are pairs of neighbours among finite floats of `size` bytes.
#[inline(never)]
pub(super) fn find<const N: usize>(
    level: Level,
    values: &[u64; N],
    size: usize,
) -> Option<FoundScale> {
    let is_single = |&value: &u64| value & low_bits(WIDENED) == 0;
    // Halves and quarters are f32s by chance, and either arithmetic is exact for them.
    let single = size == 4 || values.iter().all(is_single);
    let mut search =
        Search { level, values, size, single, best: None, bits: usize::MAX, bounds: None };
    let (largest, least_step) = search.extremes();
    let is_coarse = |spacing: f64| spacing > 16.0 * ulp(largest, single);
    // Most readings step by one count somewhere, and many have a whole number of counts per unit.
    let divisor = round(1.0 / least_step);
    if is_coarse(least_step)
        && (divisor * least_step - 1.0).abs() <= 2.0 * divisor * ulp(largest, single)
    {
        let scaled = search.quotient(divisor);
        if scaled.is_valid() && search.test(scaled, &mut [0; N]).1 == 0 {
            return Some(FoundScale { scaled, bounds: None, is_clear: true });
        }
    }
    let points = Points::new(level, values, size, single);
    let (gaps, mut spacing) = (points.gaps(level), 0.0);
    let order = gaps.get(..points.len.saturating_sub(1)).filter(|order| order.len() >= 3);
    // An f64 has bits to spare, so it can afford a looser tolerance. A stray point makes two gaps
    // that are smaller than the spacing, so the last try skips some.
    let loose = ulp(largest, single) * if single { 3.0 } else { 1024.0 };
    let tries = [
        (Slack::Part(1.0 / 64.0), 0),
        (Slack::Ulps(1.5), 0),
        (Slack::Fixed(loose), points.len / 6),
    ];
    for (slack, skipped) in tries {
        let Some(grid) = order.and_then(|order| points.grid(order.get(skipped..)?, slack)) else {
            continue;
        };
        // A finer grid has longer integers.
        spacing = if spacing == 0.0 { grid.spacing } else { spacing };
        let more = N * doublings(spacing / grid.spacing);
        search.on_grid(&points, &grid, more);
        if let (Some(scaled), true) = (search.best, search.bits == more) {
            return Some(FoundScale {
                scaled,
                bounds: search.bounds,
                is_clear: is_coarse(grid.spacing),
            });
        } else if search.bits <= more + 4 * N {
            break;
        }
    }
    search.decimals(largest, spacing);
    Some(FoundScale { scaled: search.best?, bounds: None, is_clear: false })
}

/// Roughly how many bits an integer gains when it is multiplied by `factor`.
fn doublings(factor: f64) -> usize {
    ((1.5 * factor).to_bits() >> 52).saturating_sub(1023) as usize
}

/// The candidates so far.
struct Search<'a, const N: usize> {
    level: Level,
    values: &'a [u64; N],
    size: usize,
    single: bool,
    best: Option<Scaled>,
    /// The best candidate's cost in bits: its corrections, plus the extra width of its integers
    /// over those of the first grid.
    bits: usize,
    /// The bounds of the last scale that was tried without an offset.
    bounds: Option<Bounds>,
}

impl<const N: usize> Search<'_, N> {
    fn plain(&self, scale: f64, divides: bool) -> Scaled {
        Scaled { scale, offset: 0.0, divides, rounder: 0.0, single: self.single }
    }

    /// Division by a whole number. In f32, a product gives the same bits and is faster.
    fn quotient(&self, divisor: f64) -> Scaled {
        if self.single { self.plain(1.0 / divisor, false) } else { self.plain(divisor, true) }
    }

    /// The largest magnitude, and the least step within a pair that is not 0.
    fn extremes(&self) -> (f64, f64) {
        // The bits of positive floats are in the floats' order, and 0 wraps to the largest.
        let (mut largest, mut least) = (0, f64::MAX.to_bits() - 1);
        for &[a, b] in self.values.as_chunks().0 {
            let (a, b) = (to_float(a, self.size), to_float(b, self.size));
            largest = largest.max(a.abs().to_bits()).max(b.abs().to_bits());
            least = least.min((a - b).abs().to_bits().wrapping_sub(1));
        }
        (f64::from_bits(largest), f64::from_bits(least + 1))
    }

    /// The number of values that `scaled` is not near, and the bits of all corrections.
    #[inline(never)]
    fn test(&self, scaled: Scaled, integers: &mut [u64; N]) -> (usize, usize) {
        vectorised(
            self.level,
            #[inline(always)]
            || {
                let (mapping, mut misses) = (Mapping::Scaled(scaled), [0; N]);
                mapping.integers::<true>(self.size, self.values, integers);
                if mapping.misses::<true>(self.size, (self.values, integers), &mut misses) == 0 {
                    return (0, 0);
                }
                // An f64 that was multiplied by a tenth, and not divided by ten, is one ULP off. -0
                // is 0.
                let slack = u64::from(!self.single);
                let is_far = |&&miss: &&u64| {
                    miss.wrapping_add(slack) > 2 * slack && miss << 1 << (64 - 8 * self.size) != 0
                };
                let count = misses.iter().filter(is_far).count();
                (count, correction_bits(&misses, self.values, &mapping, self.size))
            },
        )
    }

    /// Keeps `scaled` if it is the best so far, given that its integers take `more` bits.
    fn consider(&mut self, scaled: Scaled, more: usize) {
        // Penalise an offset: it takes eight more bytes, and it overfits the sample.
        let more = more + if scaled.offset == 0.0 { 0 } else { N / 4 };
        if self.bits > more && scaled.is_valid() {
            let bits = self.test(scaled, &mut [0; N]).1 + more;
            if bits < self.bits {
                (self.best, self.bits) = (Some(scaled), bits);
            }
        }
    }

    /// Tries the formulas that could have produced the points of `grid`, whose integers take `more`
    /// extra bits.
    fn on_grid(&mut self, points: &Points<N>, grid: &Grid, more: usize) {
        self.multiples(points, grid, more);
        if self.bits > more {
            let (line, far) = (points.fit(grid), points.farthest(grid));
            // Far from zero, counting the steps correctly may need the fitted line's more accurate
            // spacing.
            if round(far / line.scale) != round(far / grid.spacing) {
                self.multiples(points, &Grid { spacing: line.scale, ..*grid }, more);
            }
            self.consider(line, more);
        }
    }

    /// Tries the formulas that have no offset.
    fn multiples(&mut self, points: &Points<N>, grid: &Grid, more: usize) {
        // Many constants are whole divisors, and rounding to one takes out the spacing's error.
        let divisor = round(1.0 / grid.spacing);
        let is_whole = (divisor * grid.spacing - 1.0).abs() <= divisor * grid.error;
        let spacing = if is_whole { 1.0 / divisor } else { grid.spacing };
        let far = points.farthest(grid);
        let count = round(far / spacing);
        let scale = far / count;
        if !is_scale(scale) || (scale - spacing).abs() > 2.0 * grid.error + points.ulp(far / count)
        {
            return;
        }
        if !self.single {
            if is_whole {
                self.consider(self.plain(divisor, true), more);
            }
            // The quotient is within one ULP of the original constant, whether that was a
            // multiplier or a divisor.
            for nudge in [0, 1, -1] {
                let near = |float: f64| f64::from_bits(float.to_bits().wrapping_add_signed(nudge));
                self.consider(self.plain(near(scale), false), more);
                self.consider(self.plain(near(count / far), true), more);
            }
            return;
        }
        // Any f32 formula with a single rounding equals a product in f64. Constants that are f32s
        // come first, since they will be exact outside the sample too.
        let mut integers = [0; N];
        self.test(self.plain(scale, false), &mut integers);
        let mut bounds = Bounds { low: 0.0, high: f64::MAX };
        let middle = bounds.tighten(self.values, &integers, self.size);
        let scale = middle.unwrap_or_else(|| points.mean_scale(grid, scale));
        let narrow = |float: f64| f64::from(float as f32);
        for scale in
            [if is_whole { spacing } else { 0.0 }, narrow(scale), 1.0 / narrow(1.0 / scale), scale]
        {
            self.consider(self.plain(scale, false), more);
        }
        self.bounds = middle.map(|_| bounds);
    }

    /// Tries the fewest decimal places that nearly all of the values have. The candidates so far
    /// have `spacing`.
    fn decimals(&mut self, largest: f64, spacing: f64) {
        let limit = if self.single { (1u64 << 24) as f64 } else { (1u64 << 49) as f64 };
        // Powers of ten up to the largest scale are exact.
        let (mut power, mut places) = (1.0, 0);
        while places < 19 && power * 10.0 * largest < limit {
            (power, places) = (power * 10.0, places + 1);
        }
        let mut found = None;
        for _ in 0..=places {
            let scaled = self.quotient(power);
            if power * largest >= limit || self.test(scaled, &mut [0; N]).0 > N / 8 {
                break;
            }
            (found, power) = (Some((scaled, power)), power / 10.0);
        }
        if let Some((scaled, power)) = found {
            let more = N * doublings(spacing * power);
            self.consider(scaled, more);
            self.consider(self.plain(1.0 / power, false), more);
        }
    }
}

/// The scales whose products round to the `f32`s that have been seen.
#[derive(Clone, Copy, Debug)]
pub(super) struct Bounds {
    low: f64,
    high: f64,
}

impl Bounds {
    /// Narrows the bounds with more values and their integers. Returns the midpoint, or `None` if
    /// no scale fits.
    #[inline(never)]
    pub(super) fn tighten(&mut self, values: &[u64], integers: &[u64], size: usize) -> Option<f64> {
        for (&value, &integer) in values.iter().zip(integers) {
            let (float, count) = (to_float(value, size).abs(), integer_to_float(integer).abs());
            if count != 0.0 && float.is_finite() {
                let (half, inverse) = (ulp(float, true) / 2.0, 1.0 / count);
                self.low = self.low.max((float - half) * inverse);
                self.high = self.high.min((float + half) * inverse);
            }
        }
        let middle = (self.low + self.high) / 2.0;
        (self.low <= self.high && is_scale(middle)).then_some(middle)
    }
}

/// The distance from `float` to the next larger one.
fn ulp(float: f64, single: bool) -> f64 {
    let power = f64::from_bits(float.to_bits() & f64::INFINITY.to_bits());
    power * if single { f32::EPSILON.into() } else { f64::EPSILON }
}

/// Evenly spaced floats.
struct Grid {
    /// One of them.
    anchor: f64,
    spacing: f64,
    /// How far the true spacing may be from that.
    error: f64,
    /// The set of the points that are on it.
    members: u32,
}

/// The tolerance for the gap between two floats to count as a whole number of grid steps.
#[derive(Clone, Copy)]
enum Slack {
    /// This fraction of the smallest gap, for floats that were printed or had an offset cancelled.
    Part(f64),
    /// This many units in their last place.
    Ulps(f64),
    Fixed(f64),
}

/// The distinct floats of a sample, in order.
struct Points<const N: usize> {
    floats: [f64; N],
    len: usize,
    single: bool,
}

impl<const N: usize> Points<N> {
    #[inline(never)]
    fn new(level: Level, values: &[u64; N], size: usize, single: bool) -> Self {
        // Turns a float's bits into a signed number of the same order, and back.
        let ordered = |bits: u64| bits ^ ((bits as i64 >> 63) as u64) >> 1;
        let mut sorted = [0; N];
        sort(
            level,
            &values.map(|value| ordered((to_float(value, size) + 0.0).to_bits())),
            &mut sorted,
        );
        let mut points = Self { floats: [0.0; N], len: 0, single };
        for (at, &key) in sorted.iter().enumerate() {
            points.floats[points.len % N] = f64::from_bits(ordered(key));
            points.len += usize::from(sorted.get(at + 1) != Some(&key));
        }
        points
    }

    fn floats(&self) -> &[f64] {
        &self.floats[..self.len.min(N)]
    }

    fn ulp(&self, float: f64) -> f64 {
        ulp(float, self.single)
    }

    fn members(&self, grid: &Grid) -> impl Iterator<Item = f64> {
        super::positions(grid.members).map(|at| self.floats[at % N])
    }

    /// The point of `grid` that is farthest from zero.
    fn farthest(&self, grid: &Grid) -> f64 {
        self.members(grid).fold(0.0, |most, float| most.max(float.abs()))
    }

    /// The index of the lower point of each gap, from the smallest gap up.
    #[inline(never)]
    fn gaps(&self, level: Level) -> [u8; N] {
        // Each gap, with the index of its lower point in place of its lowest bits.
        let mut gaps = [i64::MAX as u64; N];
        for (at, (gap, pair)) in gaps.iter_mut().zip(self.floats().windows(2)).enumerate() {
            *gap = (pair[1] - pair[0]).to_bits() & !(N as u64 - 1) | at as u64;
        }
        let mut sorted = [0; N];
        sort(level, &gaps, &mut sorted);
        sorted.map(|gap| gap as u8 % N as u8)
    }

    /// A grid that nearly all of the points are on, from the gaps in `order`.
    fn grid(&self, order: &[u8], slack: Slack) -> Option<Grid> {
        let ends =
            |at: u8| (self.floats[usize::from(at) % N], self.floats[(usize::from(at) + 1) % N]);
        let (&first, others) = order.split_first()?;
        let (anchor, next) = ends(first);
        let error = |a: f64, b: f64| match slack {
            Slack::Part(part) => (next - anchor) * part,
            Slack::Fixed(error) => error,
            Slack::Ulps(ulps) => self.ulp(a.abs().max(b.abs())) * ulps,
        };
        let mut spacing = Rough { value: next - anchor, error: error(anchor, next) };
        let mut strays = 0;
        for (index, &at) in others.iter().enumerate() {
            let (a, b) = ends(at);
            let gap = Rough { value: b - a, error: error(a, b) };
            // A dozen gaps seldom have a factor in common by chance, so the rest only refine it.
            match if index < 12 { spacing.gcd(gap) } else { spacing.divides(gap).or(Some(spacing)) }
            {
                Some(divisor) => spacing = divisor,
                None if strays < 2 => strays += 1,
                None => return None,
            }
        }
        // Outwards from the anchor, each point on the grid makes the spacing more exact.
        let (mut members, first) = (1 << first, usize::from(first));
        for at in (first + 1..self.len).chain((0..first).rev()) {
            let float = self.floats[at % N];
            let distance = Rough { value: (float - anchor).abs(), error: error(float, anchor) };
            if let Some(refined) = spacing.divides(distance) {
                (spacing, members) = (refined, members | 1 << at);
            }
        }
        let enough = u32::count_ones(members) as usize >= self.len - self.len / 5;
        enough.then_some(Grid { anchor, spacing: spacing.value, error: spacing.error, members })
    }

    /// Refines a `scale` that has no offset, by averaging the scale that each point of `grid`
    /// implies.
    fn mean_scale(&self, grid: &Grid, scale: f64) -> f64 {
        let (mut sum, mut count) = (0.0, 0.0);
        for float in self.members(grid).filter(|float| float.abs() > scale / 2.0) {
            (sum, count) = (sum + float / round(float / scale), count + 1.0);
        }
        sum / count
    }

    /// The line through the points of `grid`, by least squares in units of their last places.
    #[inline(never)]
    fn fit(&self, grid: &Grid) -> Scaled {
        let nearer = |a: f64, b: f64| if b.abs() < a.abs() { b } else { a };
        let (origin, spacing) = (self.members(grid).fold(grid.anchor, nearer), grid.spacing);
        // Subtracting an offset leaves floats that are multiples of a larger number's ULP.
        let last_bit = |float: f64| {
            let zeros = (float.to_bits() | 1 << 52).trailing_zeros();
            if float == 0.0 { f64::MAX } else { ulp(float, false) * (1u64 << zeros) as f64 }
        };
        let (far, quantum) =
            (self.farthest(grid), self.members(grid).map(last_bit).fold(f64::MAX, f64::min));
        let is_cancelled =
            quantum >= self.ulp(far) && 4.0 * quantum < spacing && quantum > self.ulp(origin);
        // A point near zero may have lost some low bits to the offset, so cap its weight.
        let floor = if is_cancelled { quantum } else { self.ulp(far) / 16.0 };
        let point = |float: f64| {
            let n = round((float - origin) / spacing);
            (n, float - origin - n * spacing, self.ulp(float).max(floor))
        };
        let [mut total, mut n1, mut n2, mut r1, mut nr] = [0.0; 5];
        for (n, rest, unit) in self.members(grid).map(point) {
            let weight = (floor / unit) * (floor / unit);
            (total, n1, n2) = (total + weight, n1 + weight * n, n2 + weight * n * n);
            (r1, nr) = (r1 + weight * rest, nr + weight * n * rest);
        }
        let slope = (total * nr - n1 * r1) / (total * n2 - n1 * n1);
        // If some offsets round right for every point, the middle of them is better than the mean.
        let (mut low, mut high) = (f64::MIN, f64::MAX);
        for (n, rest, unit) in self.members(grid).map(point) {
            (low, high) =
                (low.max(rest - n * slope - unit / 2.0), high.min(rest - n * slope + unit / 2.0));
        }
        let rest = if low <= high { (low + high) / 2.0 } else { (r1 - slope * n1) / total };
        let rounder = if is_cancelled { quantum * ROUNDER } else { 0.0 };
        Scaled {
            scale: spacing + slope,
            offset: origin + rest,
            divides: false,
            rounder,
            single: self.single,
        }
    }
}

/// A positive number, and a bound on its error.
#[derive(Clone, Copy)]
struct Rough {
    value: f64,
    error: f64,
}

impl Rough {
    /// The nearest whole quotient of `other` by `self`, and the magnitude of the remainder.
    fn divide(self, other: Self) -> (f64, Self) {
        let times = round(other.value / self.value);
        let value = (other.value - times * self.value).abs();
        (times, Self { value, error: other.error + times * self.error })
    }

    /// Returns `self`, refined by `other`, if `other` is certainly a multiple of it.
    fn divides(self, other: Self) -> Option<Self> {
        let (times, rest) = self.divide(other);
        if !(times >= 1.0 && rest.value <= rest.error && 3.0 * rest.error < self.value) {
            None
        } else if 1.5 * other.error < times * self.error {
            Some(Self { value: other.value / times, error: other.error / times })
        } else {
            Some(self)
        }
    }

    /// The greatest common divisor, unless it is lost in the errors. If `other` is too large to add
    /// any information, returns `self`.
    fn gcd(self, other: Self) -> Option<Self> {
        let (mut divisor, mut dividend) = (self, other);
        // Each round at least halves the divisor, and no error shrinks.
        for round in 0..f64::MANTISSA_DIGITS {
            let (_, rest) = divisor.divide(dividend);
            if round == 0 && 3.0 * rest.error >= self.value {
                return (self.error < self.value / 8.0).then_some(self);
            } else if rest.value <= rest.error {
                let divisor = if round == 0 { self } else { divisor.divides(self)? };
                return divisor.divides(other);
            } else if rest.value < 4.0 * rest.error {
                break;
            }
            (divisor, dividend) = (rest, divisor);
        }
        None
    }
}
