//! A method that does nothing, so that all of a call's time is the executor's.

use batchwire::executor::{Call, Component, Executor, Host, HostTensor, Method, Space};
use batchwire::{Array, BoxError, DType, Nested};
use batchwire_benches::table::{Table, Target, figure};
use batchwire_benches::timing::interleaved;

const SIZES: [usize; 3] = [16, 1 << 16, 1 << 28];

pub fn run(targets: &mut Table) -> Result<(), BoxError> {
    let mut contenders = SIZES.map(|bytes| contender(bytes).unwrap());
    let seconds = interleaved(&mut contenders.each_mut().map(|run| run as &mut dyn FnMut()));
    let mut table = Table::new(["bytes of the argument and of the result", "a call, ns"]);
    for (bytes, seconds) in SIZES.iter().zip(&seconds) {
        table.row([bytes.to_string(), figure(seconds * 1e9)]);
    }
    println!("{table}");
    let measure = "a host call with 256 MiB arrays, against 16 bytes";
    targets.target(measure, Target::AtMost(1.1), seconds[2] / seconds[0]);
    Ok(())
}

/// Lends one array to a method, and sends another through it to come back as the result.
fn contender(bytes: usize) -> Result<impl FnMut(), BoxError> {
    let pass = Method::<Host, _>::new("pass", &["lent", "owned"], |(), context| {
        std::hint::black_box(context.tensor("lent")?);
        Ok(context.input("owned")?.clone())
    });
    let mut executor = Executor::new(Default::default())?;
    let spaces = ["lent", "owned"].map(|name| (name, Space::new(DType::U8, &[]).with_batch_rank()));
    executor.build([Component::new("c", |_| Ok(()), [pass])], spaces)?;
    let lent = Array::zeros(DType::U8, &[bytes])?;
    let mut owned = Some(Array::zeros(DType::U8, &[bytes])?);
    Ok(move || {
        let tensor = Nested::Leaf(HostTensor::from(owned.take().unwrap()));
        let call = Call::new("pass").arg(&lent).tensors(tensor);
        owned = Some(executor.execute([call]).unwrap().into_array().unwrap());
    })
}
