//! Saving and loading.

use std::fs;
use std::io::{Seek, Write};

use batchwire::ArrayView;
use batchwire::executor::{Component, Executor, ExecutorError, ExecutorOptions, Scope};

use super::model::{self, Rig, START, assert_says, bump};

fn new<B: Rig>() -> Executor<B> {
    model::built(ExecutorOptions::new())
}

pub fn a_checkpoint_restores_the_variables_and_the_step<B: Rig>() {
    let (folder, mut trainer) = (tempfile::tempdir().unwrap(), new::<B>());
    let path = folder.path().join("new folder/model.safetensors");
    trainer.save(&path).unwrap();
    trainer.execute([bump()]).unwrap();
    trainer.set_step(u64::MAX);
    trainer.save(&path).unwrap();
    assert_eq!(fs::read_dir(path.parent().unwrap()).unwrap().count(), 1);

    let mut restored = new::<B>();
    restored.load(&path).unwrap();
    assert_eq!((model::total(&mut restored), restored.step()), (vec![11.0, 22.0, 33.0], u64::MAX));
    assert_says(trainer.save(folder.path()), "not a regular file");
}

pub fn the_latest_checkpoint_is_that_of_the_highest_step<B: Rig>() {
    let (folder, mut executor) = (tempfile::tempdir().unwrap(), new::<B>());
    let named = |name| folder.path().join("run").join(name);
    let path = named("model-2.safetensors");
    assert!(matches!(executor.load_latest(&path), Err(ExecutorError::NoCheckpoint { .. })));
    // Neither the order of saving nor that of the names is that of the steps.
    for step in [9, 100, 20] {
        executor.execute([bump()]).unwrap();
        executor.set_step(step);
        executor.save_with_step(&path).unwrap();
    }
    for other in ["model-999.safetensors", "model-2-999.json", "model-2-best.safetensors"] {
        fs::write(named(other), "").unwrap();
    }
    executor.save(&path).unwrap();
    assert_eq!(executor.load_latest(&path).unwrap(), named("model-2-100.safetensors"));
    assert_eq!((model::total(&mut executor), executor.step()), (vec![21.0, 42.0, 63.0], 100));

    assert_says(executor.load_latest(folder.path()), "it is a folder");

    executor.set_step(101);
    executor.save(&path).unwrap();
    assert_eq!(executor.load_latest(&path).unwrap(), path);
    fs::write(named("model-2-102.safetensors"), "").unwrap();
    assert_says(executor.load_latest(&path), r#"model-2-102.safetensors": truncated"#);
}

pub fn a_load_that_does_not_fit_names_the_variable_and_changes_nothing<B: Rig>() {
    let (folder, mut executor) = (tempfile::tempdir().unwrap(), new::<B>());
    let path = folder.path().join("model.safetensors");
    let pixels = ArrayView::new(&[0u8; 2], &[1, 2]).unwrap();
    for (odd, words) in [
        (vec![], r#"variable "counter/pixels": the file lacks it"#),
        (vec![("pixels", pixels), ("zzz", pixels)], r#"there is no variable "counter/zzz""#),
        (vec![("pixels", ArrayView::vector(&[0u8; 2]))], r#""counter/pixels": the shape is [2]"#),
        (vec![("pixels", ArrayView::vector(&[0i64]))], r#""counter/pixels": the dtype is i64"#),
    ] {
        let create = move |scope: &mut Scope<'_, B>| {
            scope.variable("total", ArrayView::vector(&[0f32; 3]))?;
            scope.variable("unused", ArrayView::new::<f64>(&[], &[0, 4])?)?;
            Ok(odd.iter().try_for_each(|&(name, value)| scope.variable(name, value).map(drop))?)
        };
        let mut other = Executor::new(ExecutorOptions::new()).unwrap();
        other.build([Component::new("counter", create, [])], model::spaces()).unwrap();
        other.set_step(5);
        other.save(&path).unwrap();
        assert_says(executor.load(&path), words);
        assert_eq!((model::total(&mut executor), executor.step()), (START.to_vec(), 0));
    }
}

pub fn a_file_cut_anywhere_is_refused_and_changes_nothing<B: Rig>() {
    let (folder, mut executor) = (tempfile::tempdir().unwrap(), new::<B>());
    let path = folder.path().join("model.safetensors");
    assert_says(executor.load(&path), "model.safetensors");
    executor.save(&path).unwrap();
    executor.execute([bump()]).unwrap();
    let whole = fs::read(&path).unwrap();
    let cuts = (0..whole.len()).map(|len| whole[..len].to_vec());
    for bytes in cuts.chain([[&whole[..], &[0]].concat(), b"some other file".to_vec()]) {
        fs::write(&path, bytes).unwrap();
        assert!(matches!(executor.load(&path), Err(ExecutorError::Checkpoint { .. })));
    }
    assert_eq!(model::total(&mut executor), [11.0, 22.0, 33.0]);
}

pub fn no_flipped_bit_gives_another_value_or_step<B: Rig>() {
    let (folder, mut executor) = (tempfile::tempdir().unwrap(), new::<B>());
    let path = folder.path().join("model.safetensors");
    let state = |executor: &Executor<B>| {
        let variables = executor.variable_list(executor.variable_names().unwrap()).unwrap();
        let bytes: Vec<_> = variables.iter().map(|array| array.view().bytes().to_vec()).collect();
        (bytes, executor.step())
    };
    executor.set_step(120);
    executor.save(&path).unwrap();
    let (whole, saved) = (fs::read(&path).unwrap(), state(&executor));
    for at in 0..whole.len() {
        let mut damaged = whole.clone();
        damaged[at] ^= 1;
        fs::write(&path, damaged).unwrap();
        let outcome = executor.load(&path);
        assert_eq!(state(&executor), saved, "byte {at}");
        assert!(outcome.is_err(), "byte {at}");
        if at == whole.len() - 1 {
            assert_says(outcome, "it is damaged: its checksum is");
        }
    }
}

pub fn no_flipped_bit_makes_an_older_checkpoint_the_latest<B: Rig>() {
    let (folder, mut executor) = (tempfile::tempdir().unwrap(), new::<B>());
    let path = folder.path().join("model.safetensors");
    executor.set_step(500);
    executor.save_with_step(&path).unwrap();
    executor.set_step(900);
    executor.save(&path).unwrap();
    let whole = fs::read(&path).unwrap();
    let mut file = fs::File::options().write(true).open(&path).unwrap();
    for bit in 0..8 * whole.len() {
        let mut damaged = whole.clone();
        damaged[bit / 8] ^= 1 << (bit % 8);
        file.rewind().and_then(|()| file.write_all(&damaged)).unwrap();
        assert_says(executor.load_latest(&path), "model.safetensors");
    }
    assert_eq!(executor.step(), 900);
}
