//! Opens the driver at run time.

use std::sync::OnceLock;

use libloading::Library;

/// The driver, which stays loaded for good, or the loader's words for why there is none.
pub(crate) fn load() -> Result<&'static Library, &'static str> {
    static DRIVER: OnceLock<Result<Library, String>> = OnceLock::new();
    // SAFETY: this runs the driver's initialisers, as linking with it would.
    let open = || unsafe { Library::new("libcuda.so.1") }.map_err(|error| error.to_string());
    DRIVER.get_or_init(open).as_ref().map_err(String::as_str)
}
