//! Starts one program, and ends its whole tree when the program exits, passes a limit, or the
//! socket to greenlit closes.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::time::{Duration, Instant};
use std::{fs, thread};

use rustix::io::Errno;
use rustix::process::{Pid, Signal, WaitOptions, WaitStatus};

use super::backstops::{self, KilledFirst};
use super::family::Family;
use super::meter::Meter;
use super::relay::Relays;
use super::{GRACE, Report, SupervisorRequest};

/// Linux hands orphans to the supervisor. Elsewhere they are known by their session.
const ADOPTS_ORPHANS: bool = cfg!(target_os = "linux");

enum News {
    Ended(WaitStatus),
    NoChildren,
    ControlClosed,
}

pub fn main() -> io::Result<()> {
    let mut socket = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    let mut control = BufReader::new(socket.try_clone()?);
    let mut line = String::new();
    control.read_line(&mut line)?;
    let request: SupervisorRequest = serde_json::from_str(&line)?;
    let mut input = vec![0; request.stdin_bytes];
    control.read_exact(&mut input)?;
    let killed_first = KilledFirst::begin();
    let report = match command(&request).and_then(|command| Ok((command, Relays::bind(&request)?)))
    {
        Ok((mut command, relays)) => {
            let meter = Meter::new(request.allowance);
            let started = command.spawn();
            drop(killed_first);
            match started {
                Ok(child) => supervise(child, relays, meter, (input, request.is_fed), control),
                Err(error) => Report::NotStarted(error.to_string()),
            }
        }
        Err(error) => Report::NotConfined(error.to_string()),
    };
    socket.write_all(&serde_json::to_vec(&report)?)
}

fn command(request: &SupervisorRequest) -> io::Result<Command> {
    let (program, args) = request
        .argv
        .split_first()
        .ok_or(io::ErrorKind::InvalidInput)?;
    let mut command = Command::new(program);
    command
        .args(args)
        .env_clear()
        .envs(&request.env)
        .current_dir(&request.cwd)
        .stdin(Stdio::piped());
    // A group of its own, so that a script's `kill 0` does not reach the supervisor.
    match request.terminal {
        Some(terminal) => super::terminal::attach(&mut command, terminal)?,
        None => _ = command.process_group(0),
    }
    if request.merge_output {
        command.stderr(io::stdout());
    }
    for entry in fs::read_dir("/dev/fd")? {
        if let Some(fd) = entry?
            .file_name()
            .to_str()
            .and_then(|name| name.parse::<i32>().ok())
            .filter(|fd| *fd > 2)
        {
            // SAFETY: this only sets a flag, and does nothing to a number that is not an open
            // descriptor.
            unsafe { libc::fcntl(fd, libc::F_SETFD, libc::FD_CLOEXEC) };
        }
    }
    backstops::limit_forks(&mut command, request.allowance.limits);
    #[cfg(target_os = "linux")]
    super::confine::prepare(&mut command, &request.confinement)?;
    Ok(command)
}

fn supervise(
    mut child: Child,
    relays: Relays,
    mut meter: Meter,
    (input, is_fed): (Vec<u8>, bool),
    mut control: impl Read + Send + 'static,
) -> Report {
    for signal in [libc::SIGPIPE, libc::SIGTERM, libc::SIGINT, libc::SIGHUP] {
        // SAFETY: ignoring a signal installs no handler. It comes after the spawn, so the program
        // does not inherit it.
        unsafe { libc::signal(signal, libc::SIG_IGN) };
    }
    let program = Pid::from_child(&child);
    let stdin = child.stdin.take();
    relays.start();
    let (sender, news) = mpsc::channel();
    let reaper = sender.clone();
    // Through a queue, so that a program which does not read cannot keep the socket's end from
    // being seen.
    let (feed, fed) = mpsc::channel::<Vec<u8>>();
    let feed = is_fed.then_some(feed);
    thread::spawn(move || {
        stdin.map(|mut stdin| {
            [input]
                .into_iter()
                .chain(fed)
                .try_for_each(|bytes| stdin.write_all(&bytes))
        })
    });
    thread::spawn(move || reap(program, &reaper));
    let closed = sender.clone();
    thread::spawn(move || {
        let mut buffer = [0; 8192];
        while let Ok(length @ 1..) = control.read(&mut buffer) {
            feed.iter()
                .for_each(|feed| _ = feed.send(buffer[..length].to_vec()));
        }
        closed.send(News::ControlClosed)
    });

    let mut family = if ADOPTS_ORPHANS {
        Family::default()
    } else {
        Family::by_sessions(program)
    };
    let mut report = loop {
        match news.recv_timeout(meter.pause()) {
            Err(RecvTimeoutError::Timeout) => match meter.look(&mut family, Some(program)) {
                Some(excess) => break Report::Exceeded(excess),
                None => continue,
            },
            Ok(News::Ended(status)) => match status.exit_status() {
                Some(code) => break Report::Exited(code),
                None => {
                    break Report::Signalled(status.terminating_signal().unwrap_or(libc::SIGKILL));
                }
            },
            _ => break Report::Signalled(libc::SIGTERM),
        }
    };
    if let Report::Exceeded(_) = report {
        // No fork can slip past a signal to the whole group. Whatever it misses is ended one by
        // one.
        _ = rustix::process::kill_process_group(program, Signal::KILL);
        end_all(&mut family, &news, &mut |_| true);
    } else {
        let asked = Instant::now();
        // What is left has its time to end, but not to grow.
        end_all(&mut family, &news, &mut |family| {
            asked.elapsed() >= GRACE || meter.look(family, None).is_some()
        });
        report = meter.last_look().map_or(report, Report::Exceeded);
    }
    if matches!(report, Report::Exceeded(excess) if excess.is_of_disk()) {
        meter.free_the_disk();
    }
    report
}

/// Sends SIGTERM, and SIGKILL from when `is_due` first says so. Returns once every process is gone.
fn end_all(
    family: &mut Family,
    news: &Receiver<News>,
    is_due: &mut dyn FnMut(&mut Family) -> bool,
) {
    let all_gone = |family: &mut Family, wait| match news.recv_timeout(wait) {
        Ok(News::NoChildren) if ADOPTS_ORPHANS => true,
        _ => !ADOPTS_ORPHANS && family.members().is_empty(),
    };
    if all_gone(family, Duration::from_millis(2)) {
        return;
    }
    family.signal(&[Signal::TERM, Signal::CONT]);
    let mut kills = false;
    while !all_gone(family, Duration::from_millis(20)) {
        kills = kills || is_due(family);
        if kills {
            family.signal(&[Signal::KILL]);
        }
    }
}

fn reap(program: Pid, news: &Sender<News>) {
    loop {
        match rustix::process::wait(WaitOptions::empty()) {
            Ok(Some((pid, status))) if pid == program => drop(news.send(News::Ended(status))),
            Ok(_) | Err(Errno::INTR) => {}
            Err(_) => return drop(news.send(News::NoChildren)),
        }
    }
}
