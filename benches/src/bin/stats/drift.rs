//! The error of a windowed sum after 10^8 pushes, against Python's exact `math.fsum`.

use batchwire::stats::{Kind, Stat, StatsOptions};
use batchwire_benches::table::{Table, Target, figure};
use rand::{Rng, SeedableRng, rngs::SmallRng};

use crate::peer::Python;

const PHASES: usize = 100;
const PUSHES_PER_PHASE: usize = 1_000_000;
const WINDOW: usize = 10_000;

/// Each phase spans 12 orders of magnitude at a scale of its own, so that what large values leave
/// behind shows against the small ones that follow. The sum is checked after each phase.
pub fn after_many_pushes(python: &mut Python, targets: &mut Table) -> Table {
    let mut rng = SmallRng::seed_from_u64(3);
    let mut stat =
        Stat::new(StatsOptions::new(Kind::Sum).with_window(WINDOW)).expect("it is valid");
    let (mut window, mut running) = (vec![0.0; WINDOW], 0.0);
    let mut worst = [0f64; 2];
    for _ in 0..PHASES {
        let scale = 10f64.powi(rng.random_range(-30..30));
        for i in 0..PUSHES_PER_PHASE {
            let value =
                scale * rng.random_range(-1.0..1.0) * (1u64 << rng.random_range(0..40)) as f64;
            stat.push(value).expect("it is a number");
            running += value - std::mem::replace(&mut window[i % WINDOW], value);
        }
        python.load(&window);
        let (exact, magnitudes) = (python.fsum(), window.iter().map(|v| v.abs()).sum::<f64>());
        let ours = stat.peek().as_f64().filter(|sum| sum.is_finite()).expect("the sum is finite");
        for (worst, sum) in worst.iter_mut().zip([ours, running]) {
            *worst = worst.max((sum - exact).abs() / magnitudes);
        }
    }
    targets.target("relative error over 10^8 pushes", Target::AtMost(1e-12), worst[0]);
    let mut table = Table::new(["windowed sum", "worst error, relative to the sum of magnitudes"]);
    table.row(["batchwire", &figure(worst[0])]);
    table.row(["adding the new value and subtracting the old", &format!("{:.1e}", worst[1])]);
    table
}
