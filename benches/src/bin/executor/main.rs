//! What the executor adds to a call.

mod candle;
mod host;

use batchwire::BoxError;
use batchwire_benches::table::Table;

fn main() -> Result<(), BoxError> {
    let mut targets = Table::of_targets();
    // First, while the process has one thread.
    candle::run(&mut targets)?;
    host::run(&mut targets)?;
    println!("{targets}");
    Ok(())
}
