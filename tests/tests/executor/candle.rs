//! The candle backend: gradients, views and dtypes.

use batchwire::executor::candle_core::{Tensor, Var};
use batchwire::executor::{
    Call, Candle, Component, Executor, ExecutorOptions, Method, Scope, Space, Variable,
};
use batchwire::{ArrayView, BoxError, DType, Nested};

use crate::suite;
use crate::suite::model::{self, Rig, assert_says, floats};

impl Rig for Candle {
    type Adder = ();

    fn adder(&self) -> Result<(), BoxError> {
        Ok(())
    }

    fn add(&self, _: &(), left: &Tensor, right: &Tensor) -> Result<Tensor, BoxError> {
        Ok((left + right)?)
    }
}

suite!(Candle, directly);

#[test]
fn a_gradient_step_on_a_var_is_seen_by_the_executor_and_a_set_by_the_var() {
    let create = |scope: &mut Scope<'_, Candle>| {
        assert!(scope.backend().device().is_cpu());
        Ok(Var::from_tensor(&scope.floats("w", &[3], || 1.0)?.get())?)
    };
    let learn = Method::<Candle, _>::new("learn", &["row"], |w: &mut Var, context| {
        let loss = (w.as_tensor() - context.tensor("row")?)?.sqr()?.sum_all()?;
        let gradient = loss.backward()?.remove(w).ok_or("no gradient")?;
        w.set(&(w.as_tensor() - (&gradient * 0.25)?)?)?;
        Ok(Nested::tuple([loss, gradient]))
    });
    let mut executor = Executor::new(ExecutorOptions::new()).unwrap();
    executor.build([Component::new("c", create, [learn])], model::spaces()).unwrap();
    let target = ArrayView::vector(&[1.0f32, 2.0, 5.0]);
    let results = executor.execute([Call::new("learn").arg(target)]).unwrap();
    assert_eq!((floats(&results[0]), floats(&results[1])), (vec![17.0], vec![0.0, -2.0, -8.0]));
    assert_eq!(executor.variable("c/w").unwrap().as_slice::<f32>().unwrap(), [1.0, 1.5, 3.0]);

    executor.set_variables(&Nested::dict([("c/w", target)])).unwrap();
    assert_eq!(floats(&executor.execute([Call::new("learn").arg(target)]).unwrap()[0]), [0.0]);
}

#[test]
fn views_come_back_in_row_major_order_and_can_set_their_own_variable() {
    let create = |scope: &mut Scope<'_, Candle>| {
        Ok(scope.variable("w", ArrayView::new(&[1f32, 2.0, 3.0, 4.0], &[2, 2])?)?)
    };
    let turn = Method::<Candle, _>::new("turn", &[], |w: &mut Variable<Candle>, _| {
        w.set(w.get().t()?)?;
        let w = w.get();
        let last = w.get(1)?;
        Ok(Nested::tuple([w.t()?, last.broadcast_left(2)?, last, w.narrow(0, 2, 0)?]))
    });
    let mut executor = Executor::new(ExecutorOptions::new()).unwrap();
    executor.build([Component::new("c", create, [turn])], model::spaces()).unwrap();
    let results: Vec<_> = executor.execute(["turn"]).unwrap().iter().map(floats).collect();
    assert_eq!(results, [&[1.0, 2.0, 3.0, 4.0][..], &[2.0, 4.0, 2.0, 4.0], &[2.0, 4.0], &[]]);
}

#[test]
fn a_variables_tensor_follows_a_set_and_a_copy_of_it_does_not() {
    let create = |scope: &mut Scope<'_, Candle>| {
        let variable = scope.floats("w", &[], || 1.0)?;
        let (live, old) = (variable.get(), variable.get().copy()?.detach());
        variable.set((&old + 1.0)?)?;
        assert_eq!([live.to_scalar::<f32>()?, old.to_scalar()?], [2.0, 1.0]);
        Ok(())
    };
    let mut executor = Executor::new(ExecutorOptions::new()).unwrap();
    executor.build([Component::new("c", create, [])], model::spaces()).unwrap();
}

#[test]
fn bools_become_bytes_and_a_dtype_that_candle_lacks_is_refused_by_the_build() {
    let mut executor = model::echoing::<Candle>(Space::new(DType::Bool, &[2]), Default::default());
    let echoed = executor.execute([Call::new("echo").arg(ArrayView::vector(&[true, false]))]);
    assert_eq!(echoed.unwrap().into_array().unwrap().view(), ArrayView::vector(&[1u8, 0]));

    let mut executor = Executor::<Candle>::new(ExecutorOptions::new()).unwrap();
    let component = Component::new("c", |_| Ok(()), [model::echo("echo", &["x"])]);
    let space = Nested::<Space>::dict([("depth", Space::new(DType::U16, &[]))]);
    let words = r#"input "x": field "depth": the backend has no u16"#;
    assert_says(executor.build([component], [("x", space)]), words);
}
