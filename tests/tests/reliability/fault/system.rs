//! The C library's calls on files, which fail when the plan says so. The linker binds std to these,
//! since they are in the program itself.
#![allow(unsafe_code)]

use std::cell::RefCell;
use std::ffi::{c_char, c_int, c_uint, c_void};

use super::{Fault, strike, transfer};

/// Calls the C library's own function of this name.
macro_rules! real {
    ($name:ident($($argument:ident: $type:ty),*) -> $result:ty) => {
        // SAFETY: the signature is the C library's, and the arguments are those of its caller.
        unsafe {
            let name = concat!(stringify!($name), "\0").as_ptr().cast();
            let address = libc::dlsym(libc::RTLD_NEXT, name);
            type Real = Option<unsafe extern "C" fn($($type),*) -> $result>;
            std::mem::transmute::<*mut c_void, Real>(address).unwrap()($($argument),*)
        }
    };
}

fn failing<T>(number: c_int, result: T) -> T {
    // SAFETY: this is the calling thread's own `errno`.
    unsafe { *libc::__errno_location() = number };
    result
}

type Hook = (&'static str, Box<dyn FnOnce() -> Option<c_int>>);

thread_local! {
    static HOOK: RefCell<Option<Hook>> = const { RefCell::new(None) };
}

/// Runs `hook` when this thread next makes `call`, which fails with any error number that it gives.
pub fn before_next(call: &'static str, hook: impl FnOnce() -> Option<c_int> + 'static) {
    HOOK.set(Some((call, Box::new(hook))));
}

/// The error number that `call` is to fail with.
fn error_of(call: &'static str) -> Option<c_int> {
    let hook = HOOK.try_with(|hook| hook.borrow_mut().take_if(|hook| hook.0 == call));
    let hooked = hook.ok().flatten().and_then(|(_, hook)| hook());
    hooked.or_else(|| strike(call, &[Fault::Broken]).map(|_| libc::EIO))
}

macro_rules! may_break {
    ($($name:ident($($argument:ident: $type:ty),*) -> $result:ty = $failure:expr;)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name($($argument: $type),*) -> $result {
            match error_of(stringify!($name)) {
                Some(number) => failing(number, $failure),
                None => real!($name($($argument: $type),*) -> $result),
            }
        }
    )*};
}

type Path = *const c_char;

may_break! {
    open64(path: Path, flags: c_int, mode: c_uint) -> c_int = -1;
    statx(folder: c_int, path: Path, flags: c_int, mask: c_uint, out: *mut c_void) -> c_int = -1;
    readlink(path: Path, out: *mut c_char, len: usize) -> isize = -1;
    lseek64(file: c_int, offset: i64, whence: c_int) -> i64 = -1;
    fchmod(file: c_int, mode: c_uint) -> c_int = -1;
    fsync(file: c_int) -> c_int = -1;
    rename(from: Path, to: Path) -> c_int = -1;
    unlink(path: Path) -> c_int = -1;
    mkdir(path: Path, mode: c_uint) -> c_int = -1;
    opendir(path: Path) -> *mut c_void = std::ptr::null_mut();
    readdir64(folder: *mut c_void) -> *mut c_void = std::ptr::null_mut();
}

/// As on NFS, an exclusive lock needs a file that is open for writing, and a shared one for reading.
#[unsafe(no_mangle)]
unsafe extern "C" fn flock(file: c_int, operation: c_int) -> c_int {
    // SAFETY: this only reads the descriptor's flags.
    let mode = unsafe { libc::fcntl(file, libc::F_GETFL) } & libc::O_ACCMODE;
    let is_refused = matches!(
        (operation & !libc::LOCK_NB, mode),
        (libc::LOCK_EX, libc::O_RDONLY) | (libc::LOCK_SH, libc::O_WRONLY)
    );
    match error_of("flock").or(is_refused.then_some(libc::EBADF)) {
        Some(number) => failing(number, -1),
        None => real!(flock(file: c_int, operation: c_int) -> c_int),
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn read(file: c_int, out: *mut c_void, len: usize) -> isize {
    match transfer("read", len) {
        Ok(len) => real!(read(file: c_int, out: *mut c_void, len: usize) -> isize),
        Err(number) => failing(number, -1),
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn write(file: c_int, bytes: *const c_void, len: usize) -> isize {
    match transfer("write", len) {
        Ok(len) => real!(write(file: c_int, bytes: *const c_void, len: usize) -> isize),
        Err(number) => failing(number, -1),
    }
}
