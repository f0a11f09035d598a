//! Writes to standard error, on a thread that the recording never waits for.
//!
//! On a terminal, a panel of live figures stays below the messages. Each write leaves the terminal
//! in its usual modes, with the cursor at the panel's top. So there is nothing to restore after a
//! kill or Ctrl-Z, and a resize cannot move the place from which the panel is erased.

use std::collections::VecDeque;
use std::io::{self, Write};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use batchwire::Limits;
use batchwire::packet::Packet;
use console::Term;

use super::is_stopping;
use super::watch::{Latest, Size, View};
use crate::terminal::printable;

const FRAME: Duration = Duration::from_millis(100);
/// The interval between the values that `--watch` prints to a file or a pipe.
const PLAIN_FRAME: Duration = Duration::from_secs(1);
const PLAIN_SIZE: Size = Size { columns: 120, lines: 200 };
/// Lines that wait to be shown. The newest are kept, since a board's last message matters most.
const MAX_LINES: usize = 4096;
/// How long a recording that was stopped waits for standard error to accept its summary.
const PATIENCE: Duration = Duration::from_secs(5);

/// The lock is never held during a write or a decode.
#[derive(Default)]
struct Mailbox {
    lines: VecDeque<String>,
    lines_left_out: u64,
    status: String,
    latest: Latest,
    summary: Option<Vec<String>>,
}

pub struct Screen {
    mailbox: Arc<Mutex<Mailbox>>,
    watches: bool,
    thread: JoinHandle<()>,
    /// Is disconnected when the thread ends.
    ended: mpsc::Receiver<()>,
}

fn lock(mailbox: &Mutex<Mailbox>) -> MutexGuard<'_, Mailbox> {
    mailbox.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Screen {
    pub fn start(watches: bool, limits: Limits) -> Result<Self> {
        let (mailbox, (alive, ended)) = (Arc::<Mutex<Mailbox>>::default(), mpsc::channel());
        let shared = mailbox.clone();
        let thread = thread::Builder::new().spawn(move || {
            show(&shared, View::new(limits));
            drop(alive);
        });
        Ok(Self { mailbox, watches, thread: thread.context("cannot start a thread")?, ended })
    }

    pub fn say(&self, news: String) {
        self.quote("batchwire", &news);
    }

    pub fn quote(&self, speaker: &str, line: &str) {
        let mut mailbox = lock(&self.mailbox);
        if mailbox.lines.len() == MAX_LINES {
            mailbox.lines.pop_front();
            mailbox.lines_left_out += 1;
        }
        mailbox.lines.push_back(format!("{speaker}: {line}"));
        if mailbox.lines.len() == MAX_LINES / 4 {
            self.thread.thread().unpark();
        }
    }

    pub fn set_status(&self, status: String) {
        lock(&self.mailbox).status = status;
    }

    pub fn watch(&self, packet: &Packet<'_>) {
        if self.watches {
            lock(&self.mailbox).latest.put(packet);
        }
    }

    /// Leaves the last values and `summary` in the panel's place.
    pub fn finish(self, summary: impl Iterator<Item = String>) {
        lock(&self.mailbox).summary = Some(summary.collect());
        self.thread.thread().unpark();
        while self.ended.recv_timeout(PATIENCE) == Err(RecvTimeoutError::Timeout) && !is_stopping()
        {
        }
    }
}

fn show(mailbox: &Mutex<Mailbox>, mut view: View) {
    let terminal = Some(Term::stderr()).filter(takes_escapes);
    let (mut drawn, mut printed, mut is_new) = (Vec::new(), Instant::now(), false);
    loop {
        let mut mail = {
            let mut mailbox = lock(mailbox);
            let status = mailbox.status.clone();
            std::mem::replace(&mut *mailbox, Mailbox { status, ..Mailbox::default() })
        };
        is_new |= view.update(mail.latest);
        if let count @ 1.. = mail.lines_left_out {
            mail.lines.push_front(format!("batchwire: {count} lines came too fast to be shown"));
        }
        let size = terminal.as_ref().map(size_of);
        let is_due = match size {
            Some(_) => mail.summary.is_some(),
            None => is_new && (mail.summary.is_some() || printed.elapsed() >= PLAIN_FRAME),
        };
        if is_due {
            mail.lines.extend(view.draw(size.unwrap_or(PLAIN_SIZE)));
            (printed, is_new) = (Instant::now(), false);
        }
        mail.lines.extend(mail.summary.iter().flatten().map(|line| format!("batchwire: {line}")));
        let panel = match size {
            Some(size) if mail.summary.is_none() => panel(&view, &mail.status, size),
            _ => Vec::new(),
        };
        if !mail.lines.is_empty() || panel != drawn {
            // There is nowhere left to report a failure of this.
            let _ = io::stderr().write_all(frame(&drawn, &mail.lines, &panel).as_bytes());
            drawn = panel;
        }
        if mail.summary.is_some() {
            return;
        }
        thread::park_timeout(FRAME);
    }
}

fn takes_escapes(terminal: &Term) -> bool {
    // On Windows, asking about colours is what switches escapes on.
    let is_able = !cfg!(windows) || terminal.features().colors_supported();
    terminal.is_term() && is_able && std::env::var_os("TERM").is_none_or(|name| name != "dumb")
}

fn size_of(terminal: &Term) -> Size {
    let (lines, columns) = terminal.size();
    // The last column would wrap on some terminals, and one line is left for the latest message.
    Size { columns: usize::from(columns).max(2) - 1, lines: usize::from(lines).max(2) - 1 }
}

/// The values, and below them the status, which is wrapped after its commas.
fn panel(view: &View, status: &str, size: Size) -> Vec<String> {
    let mut lines: Vec<String> = Vec::new();
    for part in status.split_inclusive(", ") {
        match lines.last_mut() {
            Some(line) if line.len() + part.trim_end().len() <= size.columns => line.push_str(part),
            _ => lines.push(part.into()),
        }
    }
    lines.truncate(size.lines);
    let mut panel = view.draw(Size { lines: size.lines - lines.len(), ..size });
    panel.extend(lines.iter().map(|line| line.trim_end().into()));
    panel
}

/// The bytes that put `lines` and then `panel` in the place of the `old` panel.
fn frame(old: &[String], lines: &VecDeque<String>, panel: &[String]) -> String {
    const ERASE_LINE: &str = "\x1b[2K";
    const ERASE_BELOW: &str = "\x1b[J";
    const WRAP: [&str; 2] = ["\x1b[?7l", "\x1b[?7h"];

    let mut frame = String::new();
    if !old.is_empty() {
        frame.push('\r');
        // Erasing all first would flicker, so that is only done when the lines change places.
        if !lines.is_empty() || panel.len() != old.len() {
            // From the second column, since some terminals save a screen that is erased whole.
            frame.extend([ERASE_LINE, "\x1b[C", ERASE_BELOW, "\r"]);
        }
    }
    lines.iter().for_each(|line| frame.extend([&printable(line), "\n"]));
    if let Some(below) = panel.len().checked_sub(1) {
        // The terminal may have shrunk since it was measured, and a line must not wrap.
        frame.push_str(WRAP[0]);
        for (at, line) in panel.iter().enumerate() {
            frame.extend([if at == 0 { "" } else { "\r\n" }, ERASE_LINE, line]);
        }
        frame.extend([ERASE_BELOW, WRAP[1], "\r"]);
        if below > 0 {
            frame.push_str(&format!("\x1b[{below}A"));
        }
    }
    frame
}
