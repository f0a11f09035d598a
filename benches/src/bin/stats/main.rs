//! Stats: the cost of a push, nansum beside NumPy's, and the error after many pushes.

mod drift;
mod nansum;
mod peer;
mod pushes;

use batchwire_benches::table::Table;

fn main() {
    let mut python = peer::Python::start();
    let mut targets = Table::of_targets();
    println!("{}", pushes::windows(&mut targets));
    println!("{}", pushes::logger());
    println!("{}", nansum::beside_numpy(&mut python, &mut targets));
    println!("{}", drift::after_many_pushes(&mut python, &mut targets));
    println!("{targets}");
}
