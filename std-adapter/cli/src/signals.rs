//! Ctrl-C, and the other signals that ask the CLI to stop.

use anyhow::Result;

/// Calls `handler`, on a thread of its own, at each such signal.
#[cfg(not(unix))]
pub fn on_stop(handler: impl FnMut() + Send + 'static) -> Result<()> {
    Ok(ctrlc::set_handler(handler)?)
}

/// Calls `handler`, on a thread of its own, at each such signal that the parent has not set to be
/// ignored, as `nohup` does SIGHUP. It must be called before any other thread is started.
#[cfg(unix)]
#[allow(unsafe_code)]
pub fn on_stop(handler: impl FnMut() + Send + 'static) -> Result<()> {
    use std::mem::zeroed;
    use std::ptr::{null, null_mut};

    // ctrlc takes all three signals over. Those that were ignored are blocked first, in this thread
    // and so in every later one, and never reach it.
    // SAFETY: zeros are valid for both structures, each pointer is to one of them or may be null,
    // and no handler is changed.
    unsafe {
        let mut ignored: libc::sigset_t = zeroed();
        libc::sigemptyset(&mut ignored);
        for signal in [libc::SIGINT, libc::SIGTERM, libc::SIGHUP] {
            let mut action: libc::sigaction = zeroed();
            libc::sigaction(signal, null(), &mut action);
            if action.sa_sigaction == libc::SIG_IGN {
                libc::sigaddset(&mut ignored, signal);
            }
        }
        libc::pthread_sigmask(libc::SIG_BLOCK, &ignored, null_mut());
    }
    Ok(ctrlc::set_handler(handler)?)
}
