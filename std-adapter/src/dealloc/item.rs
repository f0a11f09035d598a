//! What can be tracked, and what is known of it.

use std::fmt;
use std::panic::Location;
use std::time::Instant;

use crate::{Batch, BoxError, Device, HeapBlock, Storage};

/// Something that names its device, and so can be tracked.
pub trait Deallocate: Send + Sized + 'static {
    /// The device whose threads must free it. This is called once, when it is tracked.
    fn device(&self) -> Device;

    /// The bytes that freeing it releases. This is called when it is tracked, and again when it is
    /// dropped.
    fn size_in_bytes(&self) -> usize;

    /// Frees it, on one of its device's threads. By default, drops it.
    fn deallocate(self) -> Result<(), BoxError> {
        Ok(())
    }
}

/// Host memory, whatever `T` is. What the elements own is not counted, and is simply dropped.
impl<T: Send + 'static> Deallocate for Vec<T> {
    fn device(&self) -> Device {
        Device::Host
    }

    fn size_in_bytes(&self) -> usize {
        self.capacity() * size_of::<T>()
    }
}

/// Host memory, whatever `T` is. To free a `T` on its own device, track it unboxed.
impl<T: Send + ?Sized + 'static> Deallocate for Box<T> {
    fn device(&self) -> Device {
        Device::Host
    }

    fn size_in_bytes(&self) -> usize {
        size_of_val::<T>(self)
    }
}

impl Deallocate for HeapBlock {
    fn device(&self) -> Device {
        Device::Host
    }

    fn size_in_bytes(&self) -> usize {
        self.bytes().len()
    }
}

/// Has the same device, size and deallocator as its storage.
impl<S: Storage + Deallocate> Deallocate for Batch<S> {
    fn device(&self) -> Device {
        self.storage().device()
    }

    fn size_in_bytes(&self) -> usize {
        self.storage().size_in_bytes()
    }

    fn deallocate(self) -> Result<(), BoxError> {
        self.into_storage().deallocate()
    }
}

/// Work that may still be using an item, such as a copy or a kernel. A closure that returns a
/// `bool` is a fence.
pub trait Fence: Send + 'static {
    /// Whether the work has finished. This should not block.
    ///
    /// It is polled on the threads of the item's device, from the item's drop until it returns
    /// true, and is then dropped there. After an error or a panic, the item may still be in use, so
    /// it is reported and never freed.
    fn is_ready(&mut self) -> Result<bool, BoxError>;
}

impl<F: FnMut() -> bool + Send + 'static> Fence for F {
    fn is_ready(&mut self) -> Result<bool, BoxError> {
        Ok(self())
    }
}

/// What the service knows of a tracked item.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct LiveItem {
    /// Unique in the process. Later items have greater ids.
    pub id: u64,
    /// The device that it named.
    pub device: Device,
    /// The size that it reported.
    pub bytes: u64,
    /// Its type, for people to read.
    pub type_name: &'static str,
    /// The call that tracked it.
    pub location: &'static Location<'static>,
    /// When that was.
    pub since: Instant,
}

impl fmt::Display for LiveItem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { id, device, bytes, type_name, location, .. } = self;
        write!(f, "item {id} ({type_name}, {bytes} bytes on {device}, tracked at {location})")
    }
}
