//! Get values from a store, and free their ids in batches.
//!
//! ```
//! use batchwire::store::{DirectoryStore, FreeingOptions, FreeingStore};
//! use batchwire::{ArrayView, pack, unpack_concat};
//!
//! # let folder = tempfile::tempdir()?;
//! // A collector:
//! DirectoryStore::open(&folder)?.put(&pack(&[("reward", ArrayView::vector(&[1.5f32]))])?)?;
//!
//! // The trainer, in another process:
//! let store = FreeingStore::new(DirectoryStore::open(&folder)?, FreeingOptions::new())?;
//! let packets = store.get_and_free_many(&store.unread()?)?;
//! assert_eq!(unpack_concat(&packets)?.slice::<f32>("reward")?, [1.5]);
//!
//! store.flush()?; // or wait for 100 more, or for 10 seconds
//! assert!(store.store().list()?.is_empty());
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod directory;
mod freeing;

use std::hash::Hash;

pub use directory::{DirectoryError, DirectoryStore, PacketId};
pub use freeing::{FreeingOptions, FreeingStore, GetError};

/// Values that stay until they are freed.
pub trait Store {
    /// The name of a value.
    type Id: Clone + Eq + Hash;
    /// What a get returns. It stays valid after its id is freed.
    type Value;
    /// Why a call failed.
    type Error;

    /// The value of `id`.
    fn get(&self, id: &Self::Id) -> Result<Self::Value, Self::Error>;

    /// Frees all of `ids`. After an error or a panic they are all offered again, so an id that is
    /// gone already must not be an error.
    fn free(&self, ids: &[Self::Id]) -> Result<(), Self::Error>;
}
