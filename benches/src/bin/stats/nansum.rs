//! `nansum` beside `numpy.nansum`.

use std::{cell::RefCell, hint::black_box};

use batchwire::stats::nansum;
use batchwire_benches::table::{Table, Target, figure};
use batchwire_benches::timing::interleaved;
use bytemuck::Pod;
use rand::{Rng, SeedableRng, rngs::SmallRng};

use crate::peer::Python;

/// Values summed per request, so that the pipe to Python does not count in its time.
const VALUES_PER_REQUEST: usize = 10_000_000;

pub fn beside_numpy(python: &mut Python, targets: &mut Table) -> Table {
    let mut table = Table::new([
        "nansum, 1% NaN",
        "values",
        "GB/s",
        "numpy, summing in f64",
        "numpy, summing in the input's type",
        "times the faster",
    ]);
    let mut rng = SmallRng::seed_from_u64(2);
    let mut worst = [f64::INFINITY; 2];
    for len in [1_000, 100_000, 10_000_000] {
        let value = |_| if rng.random_bool(0.01) { f64::NAN } else { rng.random() };
        let doubles: Vec<f64> = (0..len).map(value).collect();
        let singles: Vec<f32> = doubles.iter().map(|&value| value as f32).collect();
        worst[0] = worst[0].min(compare(&singles, python, &mut table));
        worst[1] = worst[1].min(compare(&doubles, python, &mut table));
    }
    for (dtype, worst) in ["f32", "f64"].into_iter().zip(worst) {
        let measure = format!("nansum of {dtype}, times numpy's speed, worst size");
        targets.target(&measure, Target::AtLeast(3.0), worst);
    }
    table
}

fn compare<T: Pod + Into<f64>>(values: &[T], python: &mut Python, table: &mut Table) -> f64 {
    python.load(values);
    assert!((nansum(values) / python.nansum(8, 1) - 1.0).abs() < 1e-12, "the sums agree");

    let calls = VALUES_PER_REQUEST / values.len();
    let python = RefCell::new(python);
    let times = interleaved(&mut [
        &mut || (0..calls).for_each(|_| _ = black_box(nansum(black_box(values)))),
        &mut || _ = python.borrow_mut().nansum(8, calls),
        &mut || _ = python.borrow_mut().nansum(size_of::<T>(), calls),
    ]);
    let speedup = times[1].min(times[2]) / times[0];
    let speeds = times.iter().map(|time| (calls * size_of_val(values)) as f64 / time / 1e9);
    let case = [std::any::type_name::<T>().into(), values.len().to_string()];
    table.row(case.into_iter().chain(speeds.chain([speedup]).map(figure)));
    speedup
}
