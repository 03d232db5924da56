//! A terminal for a program in a sandbox. It gets one of its own, so it can neither type into the user's nor keep it.

use std::fs::File;
use std::io::{self, Read, Write};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::ptr::null_mut;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::JoinHandle;

use rustix::io::{FdFlags, fcntl_setfd};

const PAUSE_MS: i32 = 50;

fn checked(status: i32) -> io::Result<i32> {
    if status < 0 {
        Err(io::Error::last_os_error())
    } else {
        Ok(status)
    }
}

/// Joins the user's terminal to a new one, for as long as it lasts.
pub struct Terminal {
    /// The end that the program gets.
    pub inner: Arc<OwnedFd>,
    saved: libc::termios,
    is_over: Arc<AtomicBool>,
    relay: Option<JoinHandle<io::Result<()>>>,
}

impl Terminal {
    pub fn open() -> io::Result<Self> {
        let [mut outer, mut inner] = [0; 2];
        // SAFETY: each pointer is to a live value of the type that the call takes, or is null where that is allowed.
        // `tcgetattr` has filled `saved` before it is read, and the two descriptors are new.
        let (outer, inner, saved) = unsafe {
            let mut saved = MaybeUninit::uninit();
            checked(libc::tcgetattr(0, saved.as_mut_ptr()))?;
            checked(libc::openpty(
                &raw mut outer,
                &raw mut inner,
                null_mut(),
                saved.as_mut_ptr(),
                null_mut(),
            ))?;
            (
                File::from_raw_fd(outer),
                OwnedFd::from_raw_fd(inner),
                saved.assume_init(),
            )
        };
        fcntl_setfd(&outer, FdFlags::CLOEXEC)?;
        fcntl_setfd(&inner, FdFlags::CLOEXEC)?;
        let keys = File::from(io::stdin().as_fd().try_clone_to_owned()?);
        let mut raw = saved;
        // SAFETY: `raw` is a whole `termios`.
        unsafe {
            libc::cfmakeraw(&raw mut raw);
            checked(libc::tcsetattr(0, libc::TCSADRAIN, &raw const raw))?;
        }
        pass_size_on(&outer);
        let is_over = Arc::new(AtomicBool::new(false));
        let seen = is_over.clone();
        let relay = Some(std::thread::spawn(move || relay(keys, outer, &seen)));
        Ok(Self {
            inner: inner.into(),
            saved,
            is_over,
            relay,
        })
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        self.is_over.store(true, Ordering::Relaxed);
        if let Some(Ok(Err(error))) = self.relay.take().map(JoinHandle::join) {
            tracing::debug!(%error, "the terminal's relay ended early");
        }
        // SAFETY: `saved` came from `tcgetattr`. Answers to what the program printed are dropped with the unread input.
        unsafe { libc::tcsetattr(0, libc::TCSAFLUSH, &raw const self.saved) };
    }
}

fn pass_size_on(outer: &File) {
    let mut size = MaybeUninit::<libc::winsize>::zeroed();
    // SAFETY: both requests take a pointer to a `winsize`.
    unsafe {
        libc::ioctl(0, libc::TIOCGWINSZ, size.as_mut_ptr());
        libc::ioctl(outer.as_raw_fd(), libc::TIOCSWINSZ, size.as_ptr());
    }
}

fn relay(mut keys: File, mut outer: File, is_over: &AtomicBool) -> io::Result<()> {
    let mut buffer = [0; 4096];
    let mut typed = Vec::new();
    // A program that does not read must not keep its output from being shown.
    rustix::io::ioctl_fionbio(&outer, true)?;
    loop {
        let is_last = is_over.load(Ordering::Relaxed);
        let mut ends = [&keys, &outer].map(|file| libc::pollfd {
            fd: file.as_raw_fd(),
            events: libc::POLLIN,
            revents: 0,
        });
        // SAFETY: the array has as many entries as is said. A signal only ends the wait early.
        unsafe { libc::poll(ends.as_mut_ptr(), 2, if is_last { 0 } else { PAUSE_MS }) };
        let [has_keys, has_output] = ends.map(|end| end.revents != 0);
        if has_output {
            let length = outer.read(&mut buffer)?;
            io::stderr().write_all(&buffer[..length])?;
        } else if is_last {
            return Ok(());
        }
        if has_keys && !is_last {
            match keys.read(&mut buffer)? {
                0 => return Ok(()),
                length => typed.extend_from_slice(&buffer[..length]),
            }
        }
        typed.drain(..outer.write(&typed).unwrap_or(0));
        pass_size_on(&outer);
    }
}

/// In the supervisor: has the program start a session at an inherited terminal.
pub(super) fn attach(command: &mut Command, terminal: RawFd) -> io::Result<()> {
    // SAFETY: greenlit has left this descriptor open for the supervisor, which never closes it.
    let copy = || unsafe { BorrowedFd::borrow_raw(terminal) }.try_clone_to_owned();
    command.stdin(copy()?).stdout(copy()?).stderr(copy()?);
    // SAFETY: the closure makes only async-signal-safe system calls and does not allocate.
    unsafe {
        command.pre_exec(|| {
            rustix::process::setsid()?;
            checked(libc::ioctl(0, libc::TIOCSCTTY as _, 0)).map(drop)
        })
    };
    Ok(())
}
