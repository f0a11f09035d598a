//! Data for seeds.

use std::sync::LazyLock;

use batchwire::schema::{Time, TimeUnit};
use batchwire::{ArrayView, DType, Nested};

/// A collector's recording from source 3, with times, holes, a late packet and arrival notes.
pub const ARRIVALS: &[u8] = include_bytes!("../../data/stored/v2/arrivals.bwire");
/// A file whose schema has every attribute.
pub const MEANING: &[u8] = include_bytes!("../../data/stored/v2/meaning.bwire");

/// `len` bytes in which each `period` is much like the one before.
pub fn drifting(len: usize, period: usize) -> Vec<u8> {
    let byte = |at: usize| {
        let (row, place) = (at / period, at % period);
        place * place / 7 + if place % 8 == 0 { row * row / 5 } else { 0 }
    };
    (0..len).map(|at| byte(at) as u8).collect()
}

/// Values with every kind of leaf and of nesting.
pub static VALUES: LazyLock<Vec<Nested<ArrayView<'static>>>> = LazyLock::new(values);

fn values() -> Vec<Nested<ArrayView<'static>>> {
    let array = |dtype: DType, shape: &[usize]| {
        let row = dtype.size() * shape.iter().skip(1).product::<usize>();
        let bytes = drifting(row * shape.first().unwrap_or(&1), row.max(1));
        ArrayView::from_bytes(dtype, shape, bytes.leak()).unwrap()
    };
    let time = array(DType::U32, &[9]).with_time(Time::elapsed(TimeUnit::Seconds)).unwrap();
    vec![
        array(DType::U8, &[2, 2]).into(),
        array(DType::F64, &[20, 2]).into(),
        Nested::dict([("t", time), ("accel", array(DType::I16, &[30, 3]))]),
        Nested::dict([
            ("obs", Nested::tuple([array(DType::U8, &[3, 8, 9]), array(DType::F32, &[0, 4])])),
            ("step", ArrayView::number(&7i64).into()),
            ("scale", array(DType::BF16, &[]).into()),
            (
                "info",
                Nested::Tuple(vec![Nested::None, Nested::Dict(vec![]), Nested::Tuple(vec![])]),
            ),
        ]),
    ]
}
