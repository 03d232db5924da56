//! Single ports that lead out of a private network: to a service in another sandbox, or to the
//! host.
//!
//! A network namespace has no way out, but a unix socket is a file. So the supervisor listens on
//! the port inside, and relays each connection to a socket. Whoever holds its other end connects to
//! the same port where they are, and sends one byte to say that this worked. A back end without
//! namespaces shares the host's loopback, and needs no relay.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::os::unix::net::UnixListener;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpSocket, TcpStream, UnixStream};
use tokio::task::JoinSet;
use tokio_util::task::AbortOnDropHandle;

use crate::{Launch, Mechanism, Network, Policy, Sandbox};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Port {
    pub number: u16,
    pub(crate) socket: Option<PathBuf>,
    pub(crate) is_the_hosts: bool,
}

/// The way to one port. It closes when it is dropped.
pub struct Link {
    port: Port,
    _folder: Option<tempfile::TempDir>,
    /// Bound and not listening, which keeps the number from being given out again while a worker
    /// may need it.
    _reserved: Option<TcpSocket>,
    _relay: Option<AbortOnDropHandle<()>>,
}

/// `localhost` is either of these, depending on who resolves it.
pub(crate) fn loopback(port: u16) -> [SocketAddr; 2] {
    [
        IpAddr::from(Ipv4Addr::LOCALHOST),
        Ipv6Addr::LOCALHOST.into(),
    ]
    .map(|address| (address, port).into())
}

/// Short, because a socket's path is limited to about 100 bytes.
pub(crate) fn socket_folder() -> io::Result<tempfile::TempDir> {
    let mut builder = tempfile::Builder::new();
    builder
        .prefix("gl")
        .permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
    builder.tempdir_in("/tmp").or_else(|_| builder.tempdir())
}

impl Sandbox {
    /// Whether [`Network::Private`] is a namespace here, which nothing leaves but through a
    /// [`Link`].
    pub fn has_own_network(&self) -> bool {
        matches!(
            self.mechanism,
            Mechanism::Bubblewrap { .. } | Mechanism::Landlock { namespaces: true }
        )
    }

    /// Picks a free port for the program that `server` starts.
    pub fn link_to(&self, server: &mut Launch) -> io::Result<Link> {
        let reserved = TcpSocket::new_v4()?;
        reserved.set_reuseaddr(true)?;
        reserved.bind(loopback(0)[0])?;
        let (mut link, listener) = self.link(reserved.local_addr()?.port(), false)?;
        server.outlet = listener.map(|listener| (Arc::new(listener), link.port.number));
        // BSD would not let the server share the port with the reservation.
        link._reserved = Some(reserved).filter(|_| self.has_own_network());
        if !self.has_own_network() {
            server.policy.ports.push(link.port.clone());
        }
        Ok(link)
    }

    pub fn link_to_host(&self, port: u16) -> io::Result<Link> {
        let (mut link, listener) = self.link(port, true)?;
        if let Some(listener) = listener {
            listener.set_nonblocking(true)?;
            let relay = relay_to_host(tokio::net::UnixListener::from_std(listener)?, port);
            link._relay = Some(AbortOnDropHandle::new(tokio::spawn(relay)));
        }
        Ok(link)
    }

    fn link(&self, number: u16, is_the_hosts: bool) -> io::Result<(Link, Option<UnixListener>)> {
        let folder = self.has_own_network().then(socket_folder).transpose()?;
        let socket = folder.as_ref().map(|folder| folder.path().join("socket"));
        let listener = socket.as_ref().map(UnixListener::bind).transpose()?;
        Ok((
            Link {
                port: Port {
                    number,
                    socket,
                    is_the_hosts,
                },
                _folder: folder,
                _reserved: None,
                _relay: None,
            },
            listener,
        ))
    }
}

impl Link {
    pub fn port(&self) -> u16 {
        self.port.number
    }

    pub fn open_in(&self, policy: &mut Policy) {
        if policy
            .ports
            .iter()
            .all(|open| open.number != self.port.number)
        {
            policy.read.extend(
                self.port
                    .socket
                    .iter()
                    .filter_map(|socket| Some(socket.parent()?.to_owned())),
            );
            policy.ports.push(self.port.clone());
        }
    }

    /// Whether something at the far end takes a connection.
    pub async fn is_up(&self) -> bool {
        match &self.port.socket {
            Some(socket) => async { UnixStream::connect(socket).await?.read_u8().await }
                .await
                .is_ok(),
            None => TcpStream::connect(&loopback(self.port.number)[..])
                .await
                .is_ok(),
        }
    }
}

impl Policy {
    /// The ports that the supervisor has to listen on, each with its socket.
    pub(crate) fn inlets(&self) -> Vec<(u16, PathBuf)> {
        let needed = self
            .ports
            .iter()
            .filter(|port| !port.is_the_hosts || self.network == Network::Private);
        needed
            .filter_map(|port| Some((port.number, port.socket.clone()?)))
            .collect()
    }
}

async fn relay_to_host(listener: tokio::net::UnixListener, port: u16) {
    let mut connections = JoinSet::new();
    loop {
        while connections.try_join_next().is_some() {}
        let Ok((mut inside, _)) = listener.accept().await else {
            // Out of descriptors, until some connection ends.
            tokio::time::sleep(Duration::from_millis(50)).await;
            continue;
        };
        connections.spawn(async move {
            let mut host = TcpStream::connect(&loopback(port)[..]).await?;
            host.set_nodelay(true)?;
            inside.write_u8(1).await?;
            tokio::io::copy_bidirectional(&mut inside, &mut host).await
        });
    }
}
