//! A small network's forward pass, from a host slice to a host result.

use std::hint::black_box;

use batchwire::ArrayView;
use batchwire::executor::candle_core::{self, Device, Tensor, Var};
use batchwire::executor::{
    BoxError, Call, Candle, Component, Executor, ExecutorOptions, Method, Scope, Space,
};
use batchwire_benches::table::{Table, Target, figure};
use batchwire_benches::timing::interleaved;

const WIDTHS: [usize; 4] = [4, 64, 64, 2];

/// Each layer's weights and then its biases.
struct Network(Vec<Tensor>);

impl Network {
    /// `keep` makes a variable of each name, shape and elements.
    fn new(
        mut keep: impl FnMut(String, &[usize], Vec<f32>) -> Result<Tensor, BoxError>,
    ) -> Result<Self, BoxError> {
        let shapes = WIDTHS.windows(2).flat_map(|widths| [widths, &widths[1..]]);
        let variable = |(place, shape): (usize, &[usize])| {
            keep(place.to_string(), shape, wave(shape.iter().product()))
        };
        shapes.enumerate().map(variable).collect::<Result<_, _>>().map(Self)
    }

    fn forward(&self, obs: &Tensor) -> candle_core::Result<Tensor> {
        let mut layers = self.0.chunks(2);
        let apply =
            |input: &Tensor, layer: &[Tensor]| input.matmul(&layer[0])?.broadcast_add(&layer[1]);
        let first = apply(obs, layers.next().unwrap())?;
        layers.try_fold(first, |hidden, layer| apply(&hidden.relu()?, layer))
    }
}

fn wave(len: usize) -> Vec<f32> {
    (0..len).map(|at| (at as f32).sin() / 8.0).collect()
}

fn executor(threads: usize) -> Result<Executor<Candle>, BoxError> {
    let create = |scope: &mut Scope<'_, Candle>| {
        Network::new(|name, shape, values| {
            Ok(scope.variable(&name, ArrayView::new(&values, shape)?)?.get())
        })
    };
    let forward =
        Method::<Candle, _>::new("forward", &["obs"], |network: &mut Network, context| {
            Ok(network.forward(context.tensor("obs")?)?.into())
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
    let network = Network::new(|_, shape, values| {
        Ok(Var::from_vec(values, shape, &Device::Cpu)?.into_inner())
    })?;
    let mut table =
        Table::new(["rows", "direct, µs", "executor", "executor with a pool of its own"]);
    for rows in [1, 32, 256] {
        let (obs, shape) = (wave(rows * WIDTHS[0]), [rows, WIDTHS[0]]);
        let direct = || {
            let obs = Tensor::from_slice(black_box(&obs), &shape, &Device::Cpu).unwrap();
            network.forward(&obs).unwrap().flatten_all().unwrap().to_vec1::<f32>().unwrap()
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
