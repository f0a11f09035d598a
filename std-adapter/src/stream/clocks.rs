//! Fits each boot's clock to the wall clock, from the times at which its packets arrived.
//!
//! A packet can arrive late but never early. So the true line lies under every arrival, and the
//! best guess at it is the edge of their lower convex hull that spans their middle. Delays and
//! bursts, however many, only add points above that. Drift changes with temperature, so a line is
//! fitted around each minute, and times in between are interpolated.

use std::collections::HashMap;

use batchwire_core::stream::Arrival;

use crate::{ErrorKind, Result, heap};

/// A stretch of arrivals ends once it has lasted this long and has this many.
const STRETCH_US: f64 = 60e6;
const STRETCH_ARRIVALS: f64 = 16.0;
/// How many stretches each line is fitted to.
const NEIGHBOURHOOD: usize = 5;
/// Even an RC oscillator is within this. A steeper edge is a backlog that fills or drains.
const MAX_DRIFT: f64 = 0.05;
/// Random delays leave a hull with few corners. This bounds the work for any others.
const MAX_CORNERS: usize = 64;

/// The clock of every boot whose packets' arrivals were noted.
///
/// ```
/// use batchwire::stream::{Clocks, Event, Reader};
/// # let recording = std::io::empty();
///
/// let (mut reader, mut clocks) = (Reader::new(recording), Clocks::new());
/// while let Some(event) = reader.next_event()? {
///     if let Event::Arrival(arrival) = event {
///         clocks.add(arrival)?;
///     }
/// }
/// if let Some(clock) = clocks.get(7, 0) {
///     println!("source 7 started at {} µs since 1970", clock.wall_time_us(0));
/// }
/// # Ok::<(), batchwire::stream::StreamError>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct Clocks(HashMap<(u32, u64), FittedClock>);

impl Clocks {
    /// None yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Refines the fit of one boot's clock. It fails only for lack of memory.
    pub fn add(&mut self, arrival: Arrival) -> Result<()> {
        let bytes = self.0.len().saturating_mul(2 * size_of::<FittedClock>());
        self.0.try_reserve(1).map_err(|_| ErrorKind::OutOfMemory(bytes))?;
        let origin = (arrival.clock_us, arrival.wall_time_us);
        let new = FittedClock { origin, arrivals: 0, stretches: Vec::new() };
        self.0.entry((arrival.source, arrival.boot_number)).or_insert(new).add(arrival)
    }

    /// The clock of one boot, numbered as in a [`Placement`](super::Placement).
    pub fn get(&self, source: u32, boot_number: u64) -> Option<&FittedClock> {
        self.0.get(&(source, boot_number))
    }

    /// Each source's id, boot number and clock, in that order.
    pub fn iter(&self) -> impl Iterator<Item = (u32, u64, &FittedClock)> {
        let mut all = Vec::from_iter(self.0.iter().map(|(&(id, boot), clock)| (id, boot, clock)));
        all.sort_unstable_by_key(|&(source, boot_number, _)| (source, boot_number));
        all.into_iter()
    }
}

/// Converts times on one boot's clock to the wall clock.
///
/// The results are late by the link's minimum latency, which arrival times cannot reveal.
#[derive(Clone, Debug)]
pub struct FittedClock {
    /// The first arrival, which points are measured from.
    origin: (u64, i64),
    arrivals: u64,
    stretches: Vec<Stretch>,
}

/// A time on the source's clock, and how far the wall clock had gained on it at the arrival.
#[derive(Clone, Copy, Debug, Default)]
struct Point {
    time: f64,
    gain: f64,
}

#[derive(Clone, Debug, Default)]
struct Stretch {
    hull: Vec<Point>,
    count: f64,
    mean_time: f64,
    /// The fitted line: its gain at `mean_time`, and its slope.
    gain: f64,
    slope: f64,
}

impl FittedClock {
    /// The time in microseconds since 1970, in UTC, at which the source's clock read `clock_us`.
    pub fn wall_time_us(&self, clock_us: u64) -> i64 {
        let time = i128::from(clock_us) - i128::from(self.origin.0);
        let gain = self.gain_at(time as f64).round() as i64;
        let wall = i128::from(self.origin.1) + time + i128::from(gain);
        wall.clamp(i64::MIN.into(), i64::MAX.into()) as i64
    }

    /// By how many parts in a million the source's clock runs fast, on average.
    pub fn drift_ppm(&self) -> f64 {
        let slope = match &self.stretches[..] {
            [first, .., last] => first.knot().slope_to(last.knot()),
            only => only.first().map_or(0.0, |stretch| stretch.slope),
        };
        (1.0 / (1.0 + slope) - 1.0) * 1e6
    }

    /// How many arrivals were noted.
    pub fn arrivals(&self) -> u64 {
        self.arrivals
    }

    fn gain_at(&self, time: f64) -> f64 {
        let (before, after) =
            self.stretches.split_at(self.stretches.partition_point(|it| it.mean_time <= time));
        let (from, slope) = match (before.last(), after.first()) {
            (Some(before), Some(after)) => (before, before.knot().slope_to(after.knot())),
            (Some(end), None) | (None, Some(end)) => (end, end.slope),
            (None, None) => return 0.0,
        };
        from.gain + slope * (time - from.mean_time)
    }

    fn add(&mut self, arrival: Arrival) -> Result<()> {
        self.arrivals += 1;
        let time = i128::from(arrival.clock_us) - i128::from(self.origin.0);
        let gain = i128::from(arrival.wall_time_us) - i128::from(self.origin.1) - time;
        let point = Point { time: time as f64, gain: gain as f64 };
        // A packet that was overtaken was delayed more than the one that overtook it.
        let newest = self.stretches.last().and_then(|stretch| stretch.hull.last());
        if newest.is_some_and(|newest| point.time <= newest.time) {
            return Ok(());
        }
        let has_room =
            |it: &Stretch| it.count < STRETCH_ARRIVALS || point.time - it.hull[0].time < STRETCH_US;
        heap::reserve(&mut self.stretches, 1)?;
        let mut stretch = self.stretches.pop_if(|it| has_room(it)).unwrap_or_default();
        if stretch.hull.len() == MAX_CORNERS {
            stretch.hull.remove(MAX_CORNERS / 2);
        }
        extend_hull(&mut stretch.hull, point);
        stretch.count += 1.0;
        stretch.mean_time += (point.time - stretch.mean_time) / stretch.count;
        self.stretches.push(stretch);
        self.fit_newest();
        Ok(())
    }

    /// Fits the stretches whose neighbourhood has the newest in it. The others' lines are final.
    fn fit_newest(&mut self) {
        let from = self.stretches.len().saturating_sub(NEIGHBOURHOOD);
        let (near, mut hull) = (&mut self.stretches[from..], Vec::new());
        near.iter().flat_map(|it| &it.hull).for_each(|&point| extend_hull(&mut hull, point));
        let count: f64 = near.iter().map(|it| it.count).sum();
        let middle = near.iter().map(|it| it.mean_time * it.count).sum::<f64>() / count;
        let (through, slope) = line_under(&hull, middle);
        for stretch in &mut near[if from == 0 { 0 } else { NEIGHBOURHOOD / 2 }..] {
            stretch.gain = through.gain + slope * (stretch.mean_time - through.time);
            stretch.slope = slope;
        }
    }
}

impl Point {
    fn slope_to(self, later: Self) -> f64 {
        (later.gain - self.gain) / (later.time - self.time)
    }
}

impl Stretch {
    fn knot(&self) -> Point {
        Point { time: self.mean_time, gain: self.gain }
    }
}

/// Adds a later point to a lower convex hull.
fn extend_hull(hull: &mut Vec<Point>, point: Point) {
    while matches!(hull[..], [.., a, b] if a.slope_to(b) >= b.slope_to(point)) {
        hull.pop();
    }
    hull.push(point);
}

/// A point and the slope of the line that runs closest under a hull of one point or more, whose
/// arrivals have their mean time at `middle`.
fn line_under(hull: &[Point], middle: f64) -> (Point, f64) {
    let edges = hull.windows(2).map(|pair| (pair[0], pair[1]));
    let plausible = edges.filter(|(from, to)| from.slope_to(*to).abs() <= MAX_DRIFT);
    // If a backlog covers the middle, use another edge, unless that edge is short compared with its
    // distance from the middle.
    let reach = |(from, to): &(Point, Point)| {
        let distance = (from.time - middle).max(middle - to.time);
        distance / (to.time - from.time)
    };
    let lowest = hull.iter().copied().min_by(|a, b| a.gain.total_cmp(&b.gain));
    match plausible.min_by(|a, b| reach(a).total_cmp(&reach(b))) {
        Some(edge) if reach(&edge) <= 8.0 => (edge.0, edge.0.slope_to(edge.1)),
        _ => (lowest.unwrap_or_default(), 0.0),
    }
}
