//! From options, components and spaces to a built executor, and on to its end.

use std::sync::{Arc, Mutex};
use std::thread::sleep;
use std::time::Duration;

use batchwire::dealloc::{Deallocate, Service, ServiceOptions};
use batchwire::executor::{
    Call, Component, Executor, ExecutorError, ExecutorOptions, Method, Scope, Space, Variable,
};
use batchwire::{ArrayView, DType, Device, Nested};

use super::model::{self, Rig, START, assert_says, echo};

const PAUSE: Duration = Duration::from_millis(5);
const PATIENCE: Duration = Duration::from_secs(60);

fn new<B: Rig>() -> Executor<B> {
    Executor::new(ExecutorOptions::new()).unwrap()
}

pub fn the_build_times_both_phases_of_each_component<B: Rig>() {
    let create = |_: &mut Scope<'_, B>| {
        sleep(PAUSE);
        Ok(())
    };
    let slow = |name| Component::new(name, create, []);
    let times = new().build([slow("b"), slow("a")], model::spaces()).unwrap();
    let [b, a] = &times.components[..] else { panic!("{times:?}") };
    assert_eq!([&b.name, &a.name], ["b", "a"]);
    assert!(a.create >= PAUSE && b.create >= PAUSE, "{times:?}");
    assert!(times.total >= a.collect + a.create + b.collect + b.create, "{times:?}");
}

pub fn sample_runs_come_once_after_every_check_and_leave_no_trace<B: Rig>() {
    let seen = Arc::new(Mutex::new(Vec::new()));
    let spy = || {
        let seen = Arc::clone(&seen);
        let look = Method::<B, _>::new("look", &["x"], move |runs: &mut u32, context| {
            let shape = B::describe(context.tensor("x")?)?.1.to_vec();
            *runs += 1;
            seen.lock().unwrap().push((context.is_sample(), *runs, shape));
            Ok(Nested::Tuple(Vec::new()))
        });
        Component::new("spy", |_| Ok(0), [look])
    };
    let cloth = |scope: &mut Scope<'_, B>| Ok(scope.variable("v", ArrayView::vector(&START))?);
    let stain = Method::<B, _>::new("stain", &["row"], |variable: &mut Variable<B>, context| {
        variable.set(context.tensor("row")?.clone())?;
        Ok(Nested::None)
    });
    let ink = Component::new("ink", |scope| Ok(scope.shared("cloth/v")?), [stain]);
    let mut spaces = model::spaces();
    spaces.push(("x", Space::float(&[5]).with_batch_rank().with_time_major().into()));

    let mut executor = new();
    executor.build([spy(), model::mirror(), model::mirror()], spaces.clone()).unwrap_err();
    assert!(seen.lock().unwrap().is_empty());
    executor.build([spy(), Component::new("cloth", cloth, []), ink], spaces).unwrap();
    assert_eq!(executor.variable("cloth/v").unwrap().view(), ArrayView::vector(&START));
    let dye = ArrayView::vector(&[9f32; 3]);
    executor.execute([Call::new("stain").arg(dye)]).unwrap();
    assert_eq!(executor.variable("cloth/v").unwrap().view(), dye);
    let x = ArrayView::new(&[0f32; 5], &[1, 1, 5]).unwrap();
    assert!(executor.execute([Call::new("look").arg(x)]).unwrap().is_empty());
    assert_eq!(*seen.lock().unwrap(), [(true, 1, vec![3, 2, 5]), (false, 1, vec![1, 1, 5])]);
}

pub fn bad_names_and_spaces_are_refused_and_the_build_can_be_tried_again<B: Rig>() {
    let mut executor = new::<B>();
    let with = |name, method| Component::new(name, |_| Ok(()), [method]);
    let mut refuses = |component, x: Nested<Space>, words| {
        let spaces = model::spaces().into_iter().chain([("x", x)]);
        assert_says(executor.build([model::mirror(), component], spaces), words);
    };
    let (fine, one) = (|| Nested::None, Space::float(&[1]));
    refuses(with("mirror", echo("m", &[])), fine(), r#"component name "mirror" is used twice"#);
    refuses(with("a/b", echo("m", &[])), fine(), "has a slash");
    refuses(with("c", echo("", &[])), fine(), r#"a method of "c" has no name"#);
    refuses(with("c", echo("echo_row", &[])), fine(), r#"method name "echo_row" is used twice"#);
    refuses(with("c", echo("m", &["x", "x"])), fine(), r#"input "x": it is named twice"#);
    refuses(with("c", echo("m", &["step"])), fine(), r#"no space "step"; did you mean "steps"?"#);
    let twice = Nested::dict([("k", one.clone()), ("j", one.clone()), ("k", one)]);
    refuses(with("c", echo("m", &["x"])), twice, r#"input "x": field "k""#);
    refuses(with("c", echo("m", &["x"])), Space::float(&[1; 9]).into(), "limit of 8");
    refuses(with("c", echo("m", &["x"])), Space::float(&[usize::MAX]).into(), "overflows");
    refuses(with("c", echo("m", &["x"])), Space::float(&[1 << 29]).into(), "limit of 1073741824");

    let broken = Method::new("m", &["row"], |_, context| Ok(context.input("rows")?.clone()));
    let words = r#""m" failed: on the build's sample input: there is no input "rows""#;
    refuses(with("c", broken), fine(), words);
    let repeats = |scope: &mut Scope<'_, B>| {
        Ok([scope.floats("w", &[1], || 0.0)?, scope.floats("w", &[1], || 0.0)?])
    };
    refuses(Component::new("c", repeats, []), fine(), r#"variable "c/w": the name is used twice"#);
    let spaces = model::spaces().into_iter().chain([("row", fine())]);
    assert_says(executor.build([], spaces), r#"the space name "row" is used twice"#);

    executor.build([model::counter()], model::spaces()).unwrap();
    assert_eq!(model::total(&mut executor), START);
    assert!(matches!(executor.build([], model::spaces()), Err(ExecutorError::AlreadyBuilt)));
}

pub fn the_float_type_is_that_of_spaces_variables_and_numbers<B: Rig>() {
    for float in [DType::F16, DType::BF16, DType::F32, DType::F64] {
        let mut executor = Executor::<B>::new(ExecutorOptions::new().with_float(float)).unwrap();
        let create = move |scope: &mut Scope<'_, B>| {
            assert_eq!(scope.space("rate")?.leaf().unwrap().dtype(), Some(float));
            scope.floats("w", &[], || -1.5)?;
            Ok(())
        };
        let component = Component::new("c", create, [echo("echo", &["rate"])]);
        executor.build([component], model::spaces()).unwrap();
        let echoed = executor.execute([Call::new("echo").arg(-1.5)]).unwrap().into_array().unwrap();
        let expected = match float {
            DType::F16 => 0xbe00u16.to_ne_bytes().to_vec(),
            DType::BF16 => 0xbfc0u16.to_ne_bytes().to_vec(),
            DType::F32 => (-1.5f32).to_ne_bytes().to_vec(),
            _ => (-1.5f64).to_ne_bytes().to_vec(),
        };
        for array in [echoed, executor.variable("c/w").unwrap()] {
            assert_eq!(array.view(), ArrayView::from_bytes(float, &[], &expected).unwrap());
        }
    }
    let integers = ExecutorOptions::new().with_float(DType::I32);
    assert_says(Executor::<B>::new(integers), "i32 is not a float type");
    assert_says(Executor::<B>::new(ExecutorOptions::new().with_threads(5000)), "limit of 4096");
}

pub fn devices_are_listed_and_an_absent_one_is_refused<B: Rig>() {
    let (first, absent) = (Executor::<B>::available_devices().unwrap()[0], Device::Accelerator(99));
    let words = format!("cannot use device 99; it has {first}");
    assert_says(Executor::<B>::new(ExecutorOptions::new().with_device(absent)), &words);
    let mut executor = new::<B>();
    assert_says(executor.build([model::mirror().with_device(absent)], model::spaces()), &words);
    executor
        .build([model::mirror().with_device(first), model::counter()], model::spaces())
        .unwrap();
    assert_eq!(executor.component_devices().unwrap(), [("mirror", first), ("counter", first)]);
}

pub fn nothing_runs_before_the_build_or_after_terminate<B: Rig>() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("model.safetensors");
    let all_say = |executor: &mut Executor<B>, words| {
        assert_says(executor.execute(["total"]), words);
        assert_says(executor.variable("counter/total"), words);
        assert_says(executor.set_variables(&Nested::Dict(Vec::new())), words);
        assert_says(executor.save(&path), words);
        assert_says(executor.load(&path), words);
        assert_says(executor.load_latest(&path), words);
        assert_says(executor.component_devices(), words);
    };
    let mut executor = new();
    all_say(&mut executor, "has not been built");
    executor.build([model::counter()], model::spaces()).unwrap();
    assert_eq!(model::total(&mut executor), START);
    executor.terminate(PATIENCE).unwrap();
    all_say(&mut executor, "has been terminated");
    assert_says(executor.build([], model::spaces()), "has been terminated");
    executor.terminate(PATIENCE).unwrap();
    assert!(!path.exists());
}

pub fn terminate_drains_the_frees_that_components_deferred<B: Rig>() {
    struct Slow;
    impl Deallocate for Slow {
        fn device(&self) -> Device {
            Device::Host
        }

        fn size_in_bytes(&self) -> usize {
            1
        }
    }
    impl Drop for Slow {
        fn drop(&mut self) {
            sleep(10 * PAUSE);
        }
    }

    let service = Service::start(ServiceOptions::new()).unwrap();
    let mut executor = Executor::<B>::new(ExecutorOptions::new().with_service(&service)).unwrap();
    let create = |scope: &mut Scope<'_, B>| {
        Ok(scope.options().service().unwrap().track(Slow).map_err(|refusal| refusal.error)?)
    };
    executor.build([Component::new("c", create, [])], model::spaces()).unwrap();
    executor.terminate(PATIENCE).unwrap();
    // One of the state that the sample runs had, and one of the state that was kept.
    assert_eq!(service.counters(Device::Host).unwrap().freed.bytes, 2);
}
