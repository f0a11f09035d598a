//! What each kind should give, worked out from all the raw values at every read.

use batchwire::stats::{Kind, StatsOptions, Value};

/// The values of one stat, grouped by the worker that they were pushed into.
type Groups = Vec<Vec<f64>>;

#[derive(Clone)]
pub struct Model {
    options: StatsOptions,
    root: bool,
    pushed: Vec<f64>,
    merged: Groups,
    latest: Groups,
    /// Everything pushed or merged since the last reduce, in order of arrival.
    arrivals: Vec<f64>,
}

impl Model {
    pub fn new(options: StatsOptions, root: bool) -> Self {
        Self { options, root, pushed: vec![], merged: vec![], latest: vec![], arrivals: vec![] }
    }

    pub fn push(&mut self, value: f64) {
        self.arrivals.push(value);
        self.pushed.push(value);
        if Some(self.pushed.len() - 1) == self.options.window() {
            self.pushed.remove(0);
        }
    }

    /// Merges workers that were each pushed these values.
    pub fn merge(&mut self, workers: &[Vec<f64>]) {
        let window = self.options.window().unwrap_or(usize::MAX);
        let kept = |values: &Vec<f64>| values[values.len().saturating_sub(window)..].to_vec();
        self.latest = workers.iter().map(kept).collect();
        if self.options.keeps_window() {
            return self.latest.concat().into_iter().for_each(|value| self.push(value));
        }
        self.merged.extend(self.latest.clone());
        self.arrivals.extend(self.latest.concat());
    }

    pub fn clear(&mut self) {
        if self.root && self.options.kind() == Kind::LifetimeSum || self.options.keeps_window() {
            return;
        }
        if self.options.kind() != Kind::Ema {
            self.pushed.clear();
        }
        self.merged.clear();
        self.arrivals.clear();
    }

    /// The values that a peek covers, or a peek at the latest merge.
    pub fn groups(&self, latest: bool) -> Groups {
        match self.options.kind() {
            _ if latest => self.latest.clone(),
            Kind::Item => vec![self.arrivals.clone()],
            _ => [&self.merged[..], std::slice::from_ref(&self.pushed)].concat(),
        }
    }

    pub fn peek(&self, latest: bool) -> Value {
        let groups = self.groups(latest);
        let all = groups.concat();
        let mut numbers = numbers(&all);
        match self.options.kind() {
            Kind::Sum | Kind::LifetimeSum => numbers.iter().sum::<f64>().into(),
            Kind::Mean => mean(&numbers).into(),
            Kind::Std => {
                let squares =
                    |center| Vec::from_iter(numbers.iter().map(|x: &f64| f64::powi(x - center, 2)));
                mean(&numbers).and_then(|center: f64| mean(&squares(center))).map(f64::sqrt).into()
            }
            Kind::Min => numbers.into_iter().reduce(f64::min).into(),
            Kind::Max => numbers.into_iter().reduce(f64::max).into(),
            Kind::Ema => {
                let c = self.options.coefficient().unwrap();
                let step = |old, new| if c == 1.0 { new } else { c * new + (1.0 - c) * old };
                let average = |group: &Vec<f64>| self::numbers(group).into_iter().reduce(step);
                mean(&groups.iter().filter_map(average).collect::<Vec<_>>()).into()
            }
            Kind::Percentiles => {
                numbers.sort_by(f64::total_cmp);
                let entry = |&p: &f64| (p.to_string(), percentile(&numbers, p).into());
                Value::Map(self.options.percentiles().iter().map(entry).collect())
            }
            Kind::Item => all.last().copied().into(),
            Kind::ItemSeries => Value::List(all.into_iter().map(Value::Number).collect()),
            kind => panic!("the model lacks {kind}"),
        }
    }
}

pub fn numbers(values: &[f64]) -> Vec<f64> {
    values.iter().copied().filter(|value| !value.is_nan()).collect()
}

fn mean(values: &[f64]) -> Option<f64> {
    (!values.is_empty()).then(|| values.iter().sum::<f64>() / values.len() as f64)
}

fn percentile(sorted: &[f64], percent: f64) -> Option<f64> {
    let rank = percent / 100.0 * sorted.len().checked_sub(1)? as f64;
    let (low, high) = (sorted[rank.floor() as usize], sorted[rank.ceil() as usize]);
    Some(if low == high { low } else { low * (1.0 - rank.fract()) + high * rank.fract() })
}

/// Whether two values are equal to 1e-12, relative or absolute, with NaN equal to NaN.
pub fn close(a: &Value, b: &Value) -> bool {
    match (a, b) {
        (&Value::Number(a), &Value::Number(b)) if a.is_finite() && b.is_finite() => {
            (a - b).abs() <= 1e-12 * b.abs().max(1.0)
        }
        (Value::Number(a), Value::Number(b)) => a == b || (a.is_nan() && b.is_nan()),
        (Value::List(a), Value::List(b)) => {
            a.len() == b.len() && a.iter().zip(b).all(|(a, b)| close(a, b))
        }
        (Value::Map(a), Value::Map(b)) => {
            a.len() == b.len() && a.iter().zip(b).all(|(a, b)| a.0 == b.0 && close(&a.1, &b.1))
        }
        _ => a == b,
    }
}
