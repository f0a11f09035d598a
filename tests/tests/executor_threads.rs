//! The thread count takes effect on candle. Each case runs in a process of its own, whose
//! environment asks candle for four threads.

use std::collections::HashMap;
use std::process::Command;
use std::{env, fs, thread};

use batchwire::Nested;
use batchwire::executor::candle_core::{DType, Device, Tensor};
use batchwire::executor::{Candle, Component, Executor, ExecutorOptions, Method, Space};

fn main() {
    if !cfg!(target_os = "linux") {
        return batchwire_tests::skip("executor_threads", "it reads Linux's /proc");
    }
    let Ok(case) = env::var("CASE") else {
        for case in ["default", "two", "default, late", "two, late", "two, set first"] {
            let mut child = Command::new(env::current_exe().unwrap());
            child.envs([("CASE", case), ("RAYON_NUM_THREADS", "4"), ("CANDLE_NUM_THREADS", "4")]);
            assert!(child.status().unwrap().success(), "{case}");
            println!("test threads: {case} ... ok");
        }
        return;
    };
    let is_late = case.ends_with("late");
    if case.ends_with("set first") {
        Candle::set_process_threads(2).unwrap();
    }
    if case.contains(',') {
        thread::spawn(|| {
            loop {
                thread::park()
            }
        });
        Candle::set_process_threads(3).unwrap_err();
    }
    let (options, expected) = match case.starts_with("two") {
        true => (ExecutorOptions::new().with_threads(2), 2),
        false => (ExecutorOptions::new(), 1),
    };
    let method = |name, work: fn(&Tensor) -> Tensor| {
        Method::<Candle, _>::new(name, &[], move |square, _| {
            work(square);
            Ok(Nested::None)
        })
    };
    let methods =
        [method("product", |a| a.matmul(a).unwrap()), method("exp", |a| a.exp().unwrap())];
    let create = |_: &mut batchwire::executor::Scope<'_, _>| {
        Ok(Tensor::ones((768, 768), DType::F32, &Device::Cpu)?)
    };
    let mut executor = Executor::new(options).unwrap();
    executor.build([Component::new("c", create, methods)], [("none", Space::float(&[]))]).unwrap();
    assert_busy_threads(expected, || drop(executor.execute(["product"]).unwrap()));
    if !is_late {
        assert_busy_threads(expected, || drop(executor.execute(["exp"]).unwrap()));
    }
}

/// Checks how many threads have a real share of `work`, which is repeated for a second of their
/// time. A loaded machine may starve one for a while, so too few get a minute.
fn assert_busy_threads(expected: usize, mut work: impl FnMut()) {
    let before = ticks();
    loop {
        (0..4).for_each(|_| work());
        let spent = ticks().into_iter().map(|(id, now)| now - before.get(&id).unwrap_or(&0));
        let spent: Vec<_> = spent.collect();
        let total: u64 = spent.iter().sum();
        let busy = spent.iter().filter(|&&ticks| ticks * 10 > total).count();
        if total >= if busy < expected { 6000 } else { 100 } {
            return assert_eq!(busy, expected, "{spent:?}");
        }
    }
}

/// The processor time of each thread, in hundredths of a second.
fn ticks() -> HashMap<String, u64> {
    let of_thread = |entry: std::io::Result<fs::DirEntry>| {
        let stat = fs::read_to_string(entry.unwrap().path().join("stat")).unwrap();
        let (id, fields) = stat.rsplit_once(") ").unwrap();
        let user_and_system = fields.split(' ').skip(11).take(2);
        (id.to_owned(), user_and_system.map(|ticks| ticks.parse::<u64>().unwrap()).sum())
    };
    fs::read_dir("/proc/self/task").unwrap().map(of_thread).collect()
}
