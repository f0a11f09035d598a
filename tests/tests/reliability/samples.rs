//! Values that are large in bytes and in fields, so that what follows either size gets refused.

use std::sync::LazyLock;

use batchwire::executor::{Component, Executor, Host, Scope, Space};
use batchwire::stats::{Kind, Logger, StatsOptions};
use batchwire::{ArrayView, Nested};
use rand::{RngCore, SeedableRng, rngs::SmallRng};

pub type Value = Nested<ArrayView<'static>>;

pub static NOISE: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let mut bytes = vec![0; 1 << 20];
    SmallRng::seed_from_u64(1).fill_bytes(&mut bytes);
    bytes
});

/// Eight rows of two frames, and of 600 small fields. Each `number` gives other bytes.
pub fn rows(number: usize) -> Value {
    let noise = &NOISE[number * 1000..];
    let frames = ArrayView::new(&noise[..8 * 2 * 84 * 84], &[8, 2, 84, 84]).unwrap();
    let small = |at| (format!("a sensor, number {at}"), ArrayView::vector(&noise[at..][..8]));
    Nested::dict((0..600).map(small).chain([("obs".into(), frames)]))
}

/// A worker with a long window, long series and many keys. Each sum is `level`.
pub fn logger(level: f64) -> Logger {
    let logger = Logger::worker();
    for number in 0..2000 {
        logger.log("mean", StatsOptions::new(Kind::Mean).with_window(2000), number).unwrap();
        logger.log("percentiles", Kind::Percentiles, number).unwrap();
        logger.log("items", Kind::ItemSeries, number).unwrap();
    }
    (0..600).for_each(|key| logger.log(["sums", &key.to_string()], Kind::Sum, level).unwrap());
    logger
}

/// A model of two large variables that are full of `level`, which is its step too.
pub fn model(level: u8) -> Executor<Host> {
    let create = move |scope: &mut Scope<'_, Host>| {
        scope.floats("first", &[5000], || level.into())?;
        scope.floats("second", &[100, 70], || level.into())?;
        Ok(())
    };
    let mut executor = Executor::new(Default::default()).unwrap();
    let spaces = [("none", Nested::<Space>::None)];
    executor.build([Component::new("model", create, [])], spaces).unwrap();
    executor.set_step(level.into());
    executor
}

pub fn assert_level(model: &Executor<Host>, level: u8) {
    assert_eq!(model.step(), u64::from(level));
    for name in ["model/first", "model/second"] {
        let variable = model.variable(name).unwrap();
        assert!(variable.as_slice::<f32>().unwrap().iter().all(|&float| float == f32::from(level)));
    }
}
