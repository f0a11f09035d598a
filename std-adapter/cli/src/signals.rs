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

    // ctrlc takes all three signals over, so those that were ignored are set back. Blocking them
    // covers the moment between, and no more: serialport unblocks every signal while it waits.
    // SAFETY: zeros are valid for both structures, each pointer is to one of them or may be null,
    // and ignoring a signal runs no code.
    unsafe {
        let is_ignored = |&signal: &libc::c_int| {
            let mut action: libc::sigaction = zeroed();
            libc::sigaction(signal, null(), &mut action);
            action.sa_sigaction == libc::SIG_IGN
        };
        let ignored = [libc::SIGINT, libc::SIGTERM, libc::SIGHUP].into_iter().filter(is_ignored);
        let (ignored, mut blocked) = (Vec::from_iter(ignored), zeroed());
        libc::sigemptyset(&mut blocked);
        for &signal in &ignored {
            libc::sigaddset(&mut blocked, signal);
        }
        libc::pthread_sigmask(libc::SIG_BLOCK, &blocked, null_mut());
        ctrlc::set_handler(handler)?;
        for signal in ignored {
            libc::signal(signal, libc::SIG_IGN);
        }
    }
    Ok(())
}
