//! The supervisor's ends of the links that `link` describes.

use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::os::fd::FromRawFd;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::PathBuf;
use std::thread;
use std::time::Duration;

use super::SupervisorRequest;
use crate::link::loopback;

pub struct Relays {
    inlets: Vec<(TcpListener, PathBuf)>,
    outlet: Option<(UnixListener, u16)>,
}

impl Relays {
    /// Call this in the program's network namespace, and before it starts.
    pub fn bind(request: &SupervisorRequest) -> io::Result<Self> {
        let mut inlets = Vec::new();
        for (port, socket) in &request.inlets {
            let [v4, v6] = loopback(*port).map(TcpListener::bind);
            let v4 = v4.map_err(|error| io::Error::other(format!("port {port}: {error}")))?;
            inlets.extend(
                [v4].into_iter()
                    .chain(v6)
                    .map(|listener| (listener, socket.clone())),
            );
        }
        // SAFETY: greenlit left this descriptor open for the supervisor, and nothing else here uses
        // it.
        let outlet = request
            .outlet
            .map(|(fd, port)| (unsafe { UnixListener::from_raw_fd(fd) }, port));
        Ok(Self { inlets, outlet })
    }

    /// The threads end with the supervisor.
    pub fn start(self) {
        for (listener, socket) in self.inlets {
            let relay = move |tcp: TcpStream| {
                let mut unix = UnixStream::connect(&socket)?;
                unix.read_exact(&mut [0])?;
                join(&tcp, &unix)
            };
            serve(move || listener.accept().map(|(tcp, _)| tcp), relay);
        }
        if let Some((listener, port)) = self.outlet {
            let relay = move |mut unix: UnixStream| {
                let tcp = TcpStream::connect(&loopback(port)[..])?;
                unix.write_all(&[1])?;
                join(&tcp, &unix)
            };
            serve(move || listener.accept().map(|(unix, _)| unix), relay);
        }
    }
}

fn serve<S: Send + 'static>(
    accept: impl Fn() -> io::Result<S> + Send + 'static,
    relay: impl Fn(S) -> io::Result<()> + Clone + Send + 'static,
) {
    thread::spawn(move || {
        loop {
            let relay = relay.clone();
            if accept()
                .and_then(|stream| thread::Builder::new().spawn(move || relay(stream)))
                .is_err()
            {
                // Out of descriptors or threads, until some connection ends.
                thread::sleep(Duration::from_millis(50));
            }
        }
    });
}

fn join(mut tcp: &TcpStream, mut unix: &UnixStream) -> io::Result<()> {
    tcp.set_nodelay(true)?;
    thread::scope(|scope| {
        thread::Builder::new().spawn_scoped(scope, move || {
            let ended = io::copy(&mut tcp, &mut unix);
            unix.shutdown(if ended.is_ok() {
                Shutdown::Write
            } else {
                Shutdown::Both
            })
        })?;
        let ended = io::copy(&mut unix, &mut tcp);
        tcp.shutdown(if ended.is_ok() {
            Shutdown::Write
        } else {
            Shutdown::Both
        })
    })
}
