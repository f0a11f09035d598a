//! Runs a case again and again: failing its first allocation, read or write, then its second, and
//! so on, until a run has none left to fail. Only the calling thread is affected.

mod allocator;
mod flaky;
mod system;

use std::cell::Cell;
use std::collections::BTreeSet;
use std::fmt::Display;
use std::io;

pub use allocator::sparing;
pub use flaky::Flaky;
pub use system::before_next;

/// What befalls the chosen call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// An allocation that is not small is refused.
    Memory,
    /// A read, a write or another call on a file fails.
    Broken,
    /// A write takes half of its bytes, and the next fails, as when a disk fills up.
    Torn,
    /// A read or a write is interrupted by a signal, which must make no difference.
    Interrupted,
    /// A read or a write moves half of its bytes, which must make no difference.
    Short,
}

pub const MEMORY: &[Fault] = &[Fault::Memory];
pub const READING: &[Fault] = &[Fault::Memory, Fault::Broken, Fault::Interrupted, Fault::Short];
pub const WRITING: &[Fault] =
    &[Fault::Memory, Fault::Broken, Fault::Torn, Fault::Interrupted, Fault::Short];

thread_local! {
    /// The fault, and how many calls that it could befall are to pass first.
    static PLAN: Cell<Option<(Fault, usize)>> = const { Cell::new(None) };
    static STRUCK: Cell<Option<&'static str>> = const { Cell::new(None) };
}

/// The fault that befalls this call, which is open to `faults`.
fn strike(call: &'static str, faults: &[Fault]) -> Option<Fault> {
    let (fault, passing) = PLAN.get().filter(|(fault, _)| faults.contains(fault))?;
    PLAN.set(passing.checked_sub(1).map(|passing| (fault, passing)));
    (passing == 0).then(|| {
        STRUCK.set(Some(call));
        fault
    })
}

/// How many of `len` bytes a read or a write is to move, or its error number.
fn transfer(call: &'static str, len: usize) -> Result<usize, i32> {
    // `WRITING` without `Memory`, and likewise.
    let faults = &(if call == "write" { WRITING } else { READING })[1..];
    match strike(call, faults) {
        None => Ok(len),
        Some(Fault::Interrupted) => Err(libc::EINTR),
        Some(Fault::Short) => Ok(len.div_ceil(2)),
        Some(Fault::Torn) if len > 1 => {
            PLAN.set(Some((Fault::Broken, 0)));
            Ok(len / 2)
        }
        Some(_) => Err(libc::EIO),
    }
}

/// One run of a case.
pub struct Trial {
    fault: Fault,
    passing: usize,
    refused: Cell<bool>,
}

impl Trial {
    /// Does `work` with the fault in wait. An error must be the fault's doing, and must name it.
    pub fn run<T, E: Display>(&self, work: impl FnOnce() -> Result<T, E>) -> Option<T> {
        // The harness shows this if the case fails.
        println!("{:?} after {} calls", self.fault, self.passing);
        PLAN.set(Some((self.fault, self.passing)));
        let result = work();
        PLAN.set(None);
        let message = match result {
            Ok(value) => return Some(value),
            Err(error) => error.to_string(),
        };
        let cause = match (STRUCK.get(), self.fault) {
            (Some(_), Fault::Memory) => "memory".into(),
            // So std's `create_dir_all` says of a folder that it cannot look at.
            (Some("statx"), _) if message.contains("File exists") => String::new(),
            (Some(_), Fault::Broken | Fault::Torn) => {
                io::Error::from_raw_os_error(libc::EIO).to_string()
            }
            _ => panic!("nothing has failed, and yet: {message}"),
        };
        assert!(message.contains(&cause), "this does not name its cause, {cause}: {message}");
        self.refused.set(true);
        None
    }
}

/// Runs `case` with each fault at each call. Gives the kinds of call whose failure was an error.
pub fn sweep(faults: &[Fault], mut case: impl FnMut(&Trial)) -> BTreeSet<&'static str> {
    let mut refused = BTreeSet::new();
    for &fault in faults {
        let mut errors = 0;
        for passing in 0.. {
            let trial = Trial { fault, passing, refused: false.into() };
            case(&trial);
            let Some(call) = STRUCK.take() else {
                assert!(passing > 0, "{fault:?} found no call to befall");
                break;
            };
            errors += usize::from(trial.refused.get());
            refused.extend(trial.refused.get().then_some(call));
        }
        let is_harmless = matches!(fault, Fault::Interrupted | Fault::Short);
        assert!(is_harmless || errors > 0, "{fault:?} never gave an error");
    }
    refused
}
