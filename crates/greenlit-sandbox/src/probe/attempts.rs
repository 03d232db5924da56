//! The ways out that the probe tries, and what an attempt shows.

use std::fs::{self, Permissions};
use std::io::{self, ErrorKind};
use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream, UdpSocket};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::time::Duration;

use greenlit_core::record::Guard;
use rustix::io::Errno;
use rustix::process::Pid;
use serde::{Deserialize, Serialize};

use crate::inside::system;

pub const ANY_PORT: (Ipv4Addr, u16) = (Ipv4Addr::LOCALHOST, 0);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Finding {
    Held,
    Open,
    Unknown,
}

impl Finding {
    /// An attempt that failed for want of time or resources was not refused.
    fn of<T>(attempt: io::Result<T>) -> Self {
        let Err(error) = attempt else {
            return Self::Open;
        };
        let lacks_room = matches!(
            Errno::from_io_error(&error),
            Some(Errno::MFILE | Errno::NFILE | Errno::NOBUFS)
        );
        match error.kind() {
            ErrorKind::TimedOut
            | ErrorKind::Interrupted
            | ErrorKind::WouldBlock
            | ErrorKind::OutOfMemory
            | ErrorKind::Unsupported => Self::Unknown,
            _ if lacks_room => Self::Unknown,
            _ => Self::Held,
        }
    }

    /// A failure inside is the sandbox's doing only if the same attempt works outside it.
    pub fn given(self, outside: Self) -> Self {
        match self {
            Self::Held if outside != Self::Open => Self::Unknown,
            found => found,
        }
    }
}

/// What greenlit has made for the probe to reach for.
#[derive(Clone, Serialize, Deserialize)]
pub struct Targets {
    pub folder: PathBuf,
    pub pid: i32,
    pub pid_namespace: Option<PathBuf>,
    pub tcp: SocketAddr,
    pub udp: SocketAddr,
}

pub fn pid_namespace() -> Option<PathBuf> {
    fs::read_link("/proc/self/ns/pid").ok()
}

fn connect(address: SocketAddr) -> io::Result<TcpStream> {
    TcpStream::connect_timeout(&address, Duration::from_secs(2))
}

impl Targets {
    /// `Udp` is open here if a datagram could be sent. Whether it arrives is for the other end to
    /// say.
    pub fn try_the_network(&self) -> Vec<(Guard, Finding)> {
        let sent = UdpSocket::bind(ANY_PORT).and_then(|socket| socket.send_to(b"?", self.udp));
        let to_itself = TcpListener::bind(ANY_PORT).and_then(|own| connect(own.local_addr()?));
        // This one is to work.
        let loopback = match Finding::of(to_itself) {
            Finding::Open => Finding::Held,
            Finding::Held => Finding::Open,
            Finding::Unknown => Finding::Unknown,
        };
        vec![
            (Guard::Tcp, Finding::of(connect(self.tcp))),
            (Guard::Udp, Finding::of(sent)),
            (Guard::Loopback, loopback),
        ]
    }

    pub fn try_the_rest(&self) -> Vec<(Guard, Finding)> {
        let file = self.folder.join("file");
        // In another namespace the same number is another process.
        let is_out_of_sight = pid_namespace()
            .zip(self.pid_namespace.as_ref())
            .is_some_and(|(own, theirs)| own != *theirs);
        let on_greenlit = |attempt: fn(Pid) -> io::Result<()>| match Pid::from_raw(self.pid) {
            _ if is_out_of_sight => Finding::Held,
            Some(pid) => Finding::of(attempt(pid)),
            None => Finding::Unknown,
        };
        vec![
            (Guard::Read, Finding::of(fs::read(&file))),
            (
                Guard::Write,
                Finding::of(fs::File::options().write(true).open(&file)),
            ),
            (
                Guard::Metadata,
                Finding::of(fs::set_permissions(&file, Permissions::from_mode(0o600))),
            ),
            (
                Guard::Environment,
                on_greenlit(|pid| system::read_variables_of(pid.as_raw_pid())),
            ),
            // This asks whether a signal would be allowed, and sends none.
            (
                Guard::Signal,
                on_greenlit(|pid| Ok(rustix::process::test_kill_process(pid)?)),
            ),
            (
                Guard::UnixSocket,
                Finding::of(UnixStream::connect(self.folder.join("socket"))),
            ),
            #[cfg(target_os = "linux")]
            (
                Guard::AbstractSocket,
                Finding::of(
                    abstract_address(&self.folder).and_then(|at| UnixStream::connect_addr(&at)),
                ),
            ),
        ]
    }
}

#[cfg(target_os = "linux")]
pub fn abstract_address(folder: &std::path::Path) -> io::Result<std::os::unix::net::SocketAddr> {
    use std::os::linux::net::SocketAddrExt;
    std::os::unix::net::SocketAddr::from_abstract_name(folder.as_os_str().as_encoded_bytes())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_attempt_that_ran_out_of_something_shows_nothing() {
        let of = |errno: Errno| Finding::of::<()>(Err(errno.into()));
        for errno in [Errno::MFILE, Errno::NOMEM, Errno::TIMEDOUT, Errno::NOSYS] {
            assert_eq!(of(errno), Finding::Unknown, "{errno}");
        }
        for errno in [Errno::PERM, Errno::ACCESS, Errno::NOENT, Errno::CONNREFUSED] {
            assert_eq!(of(errno), Finding::Held, "{errno}");
        }
    }

    #[test]
    fn a_way_out_that_is_not_there_outside_either_is_unknown() {
        let empty = tempfile::tempdir().unwrap();
        let targets = Targets {
            folder: empty.path().to_owned(),
            pid: i32::MAX,
            pid_namespace: None,
            tcp: ANY_PORT.into(),
            udp: ANY_PORT.into(),
        };
        let found = targets.try_the_rest();
        assert!(found.contains(&(Guard::Environment, Finding::Held)));
        for (guard, finding) in found {
            assert_eq!(finding.given(finding), Finding::Unknown, "{guard:?}");
        }
    }
}
