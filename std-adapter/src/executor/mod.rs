//! Calls the named methods of a model's components, with checked arguments, on a backend.
//!
//! ```
//! use batchwire::executor::{Call, Component, Context, Executor, Host, Method, Output, Space};
//! use batchwire::{Array, ArrayView, Nested};
//!
//! fn total<'a>(_: &mut (), context: &Context<'a, Host>) -> Output<'a, Host> {
//!     let sum: f32 = context.tensor("reward")?.as_slice::<f32>()?.iter().sum();
//!     Ok(Nested::Leaf(Array::copy_of(ArrayView::number(&sum))?.into()))
//! }
//!
//! let critic = Component::new("critic", |_| Ok(()), [Method::new("total", &["reward"], total)]);
//! let mut executor = Executor::new(Default::default())?;
//! executor.build([critic], [("reward", Space::float(&[]).with_batch_rank())])?;
//!
//! let call = Call::new("total").arg(ArrayView::vector(&[1.0f32, 0.5]));
//! assert_eq!(executor.execute([call])?.into_array()?.as_slice::<f32>()?, [1.5]);
//! # Ok::<(), batchwire::BoxError>(())
//! ```

mod backend;
mod build;
mod call;
#[cfg(feature = "candle")]
mod candle;
mod cast;
mod checkpoint;
mod component;
mod context;
mod error;
mod host;
mod lifecycle;
mod options;
mod results;
mod space;
mod variable;

pub use backend::Backend;
pub use build::{BuildTimes, ComponentTimes, Scope};
pub use call::{Arg, Call};
#[cfg(feature = "candle")]
pub use candle::Candle;
/// The release of candle whose tensors [`Candle`] uses.
#[cfg(feature = "candle")]
pub use candle_core;
pub use component::{Component, Method, Output};
pub use context::Context;
pub use error::ExecutorError;
pub use host::{Host, HostTensor};
pub use lifecycle::Executor;
pub use options::ExecutorOptions;
pub use results::Results;
pub use space::Space;
pub use variable::Variable;
