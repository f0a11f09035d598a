//! `checkpoint IN OUT` loads a variable of each dtype, reverses each, and saves them a step later.

use batchwire::executor::{Component, Executor, Host, Scope, Space};
use batchwire::{Array, BoxError, DType, Nested};

fn main() -> Result<(), BoxError> {
    let [_, from, to] = &std::env::args().collect::<Vec<_>>()[..] else {
        return Err("usage: checkpoint IN OUT".into());
    };
    let create = |scope: &mut Scope<'_, Host>| {
        // NumPy has no bf16.
        for &dtype in DType::ALL.iter().filter(|&&dtype| dtype != DType::BF16) {
            scope.variable(dtype.name(), Array::zeros(dtype, &[3, 1])?.view())?;
        }
        scope.floats("\"é\"\n", &[], || 0.0)?;
        scope.floats("empty", &[0, 2], || 0.0)?;
        Ok(())
    };
    let mut executor = Executor::new(Default::default())?;
    executor.build([Component::new("model", create, [])], [("none", Nested::<Space>::None)])?;
    executor.load(from)?;
    let reversed = executor.variable_map(executor.variable_names()?)?.try_map(|mut array| {
        let size = array.dtype().size();
        array.bytes_mut().reverse();
        array.bytes_mut().chunks_mut(size).for_each(<[u8]>::reverse);
        Ok::<_, BoxError>(array)
    })?;
    executor.set_variables(&reversed.map(Array::view))?;
    executor.set_step(executor.step() + 1);
    Ok(executor.save(to)?)
}
