//! A small network's forward pass, from a host slice to a host result.

use std::borrow::Borrow;
use std::hint::black_box;

use batchwire::executor::candle_core::{self, Device, Storage, Tensor, Var};
use batchwire::executor::{
    Call, Candle, Component, Executor, ExecutorOptions, Method, Scope, Space, Variable,
};
use batchwire::{ArrayView, BoxError};
use batchwire_benches::table::{Table, Target, figure};
use batchwire_benches::timing::interleaved;

const WIDTHS: [usize; 4] = [4, 64, 64, 2];

/// Each layer's weights and then its biases. `keep` makes a variable of a name, shape and elements.
fn variables<V>(
    mut keep: impl FnMut(String, &[usize], Vec<f32>) -> Result<V, BoxError>,
) -> Result<Vec<V>, BoxError> {
    let shapes = WIDTHS.windows(2).flat_map(|widths| [widths, &widths[1..]]);
    let variable = |(place, shape): (usize, &[usize])| {
        keep(place.to_string(), shape, wave(shape.iter().product()))
    };
    shapes.enumerate().map(variable).collect()
}

fn forward<T: Borrow<Tensor>>(
    obs: &Tensor,
    variable: impl Fn(usize) -> T,
) -> candle_core::Result<Tensor> {
    let layer = |index: usize, input: &Tensor| {
        input.matmul(variable(2 * index).borrow())?.broadcast_add(variable(2 * index + 1).borrow())
    };
    (1..WIDTHS.len() - 1).try_fold(layer(0, obs)?, |hidden, index| layer(index, &hidden.relu()?))
}

fn wave(len: usize) -> Vec<f32> {
    (0..len).map(|at| (at as f32).sin() / 8.0).collect()
}

fn executor(threads: usize) -> Result<Executor<Candle>, BoxError> {
    let create = |scope: &mut Scope<'_, Candle>| {
        variables(|name, shape, values| Ok(scope.variable(&name, ArrayView::new(&values, shape)?)?))
    };
    let forward =
        Method::<Candle, Vec<Variable<Candle>>>::new("forward", &["obs"], |own, context| {
            Ok(forward(context.tensor("obs")?, |place| own[place].get())?.into())
        });
    let mut executor = Executor::new(ExecutorOptions::new().with_threads(threads))?;
    let spaces = [("obs", Space::float(&WIDTHS[..1]).with_batch_rank())];
    executor.build([Component::new("network", create, [forward])], spaces)?;
    Ok(executor)
}

pub fn run(targets: &mut Table) -> Result<(), BoxError> {
    // The first sets the process to one thread, for the direct calls too. The second asks for
    // another number, and so hands each call to a pool.
    let (mut usual, mut pooled) = (executor(1)?, executor(2)?);
    let own = variables(|_, shape, values| Ok(Var::from_vec(values, shape, &Device::Cpu)?))?;
    let mut table =
        Table::new(["rows", "direct, µs", "executor", "executor with a pool of its own"]);
    for rows in [1, 32, 256] {
        let (obs, shape) = (wave(rows * WIDTHS[0]), [rows, WIDTHS[0]]);
        let direct = || {
            let obs = Tensor::from_slice(black_box(&obs), &shape, &Device::Cpu).unwrap();
            let result = forward(&obs, |place| own[place].as_tensor()).unwrap();
            let Storage::Cpu(storage) = &*result.storage_and_layout().0 else { unreachable!() };
            storage.as_slice::<f32>().unwrap().to_vec()
        };
        let through = |executor: &mut Executor<Candle>| {
            let call = Call::new("forward").arg(ArrayView::new(black_box(&obs), &shape).unwrap());
            executor.execute([call]).unwrap().into_array().unwrap()
        };
        assert_eq!(through(&mut usual).as_slice::<f32>()?, direct());
        let seconds = interleaved(&mut [
            &mut || drop(black_box(direct())),
            &mut || drop(black_box(through(&mut usual))),
            &mut || drop(black_box(through(&mut pooled))),
        ]);
        table.row([rows.to_string()].into_iter().chain(seconds.iter().map(|s| figure(s * 1e6))));
        let measure = format!("a candle network on {rows} rows, against the direct call");
        targets.target(&measure, Target::AtMost(1.05), seconds[1] / seconds[0]);
    }
    println!("{table}");
    Ok(())
}
