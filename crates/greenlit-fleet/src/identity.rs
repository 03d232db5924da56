//! The owner's certificate. It signs itself, and each machine is given it by a person and accepts
//! no other.

use std::io;
use std::net::SocketAddr;
use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use greenlit_core::Logged;
use greenlit_core::ids::Digest;
use greenlit_error::{Error, Result};
use greenlit_fs::{At, files};
use greenlit_store::{Profile, json_file};
use greenlit_trust::machines;
use greenlit_trust::machines::Membership;
use serde::{Deserialize, Serialize};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::crypto::aws_lc_rs::default_provider;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::rustls::{RootCertStore, ServerConfig};
use tokio_rustls::server::TlsStream;
use url::Url;

const HANDSHAKE: Duration = Duration::from_secs(10);
const MOST_HANDSHAKES: usize = 1024;

#[derive(Clone, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Certificate(String);

impl FromStr for Certificate {
    type Err = &'static str;

    fn from_str(text: &str) -> std::result::Result<Self, Self::Err> {
        let certificate = Self(text.split_whitespace().collect());
        let is_usable = RootCertStore::empty().add(certificate.der()).is_ok();
        is_usable
            .then_some(certificate)
            .ok_or("that is not a whole certificate, as `greenlit fleet invite` prints it")
    }
}

impl From<Certificate> for String {
    fn from(certificate: Certificate) -> Self {
        certificate.0
    }
}

impl Certificate {
    pub(crate) fn of(membership: &Membership) -> Self {
        Self(membership.certificate.clone())
    }

    fn der(&self) -> CertificateDer<'static> {
        STANDARD.decode(&self.0).unwrap_or_default().into()
    }

    /// What the owner is known by.
    pub(crate) fn id(&self) -> Digest {
        Digest::of(self.der())
    }

    /// The owner can be reached under any name, since nobody else has its key.
    pub(crate) fn client(&self) -> reqwest::Result<reqwest::Client> {
        let only = [reqwest::Certificate::from_der(&self.der())?];
        let builder = reqwest::Client::builder()
            .tls_certs_only(only)
            .tls_danger_accept_invalid_hostnames(true);
        builder
            .https_only(true)
            .no_proxy()
            .redirect(reqwest::redirect::Policy::none())
            .connect_timeout(HANDSHAKE)
            .build()
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Identity {
    pub certificate: Certificate,
    /// PKCS #8, in Base64.
    key: String,
}

impl Identity {
    /// It is made on first use.
    pub fn of(profile: &Profile) -> Result<Self> {
        profile.as_owner()?;
        let file = profile.home.fleet_key();
        let _turn = files::lock_blocking(&file.with_extension("lock"))?;
        if let Some(identity) = json_file::load(file.clone())? {
            return Ok(identity);
        }
        let made = rcgen::generate_simple_self_signed(["greenlit".to_owned()])
            .map_err(io::Error::other)
            .at(&file)?;
        let certificate = STANDARD.encode(made.cert.der());
        let key = STANDARD.encode(made.signing_key.serialize_der());
        let identity = Self {
            certificate: Certificate(certificate),
            key,
        };
        json_file::store(&file, &identity).map(|()| identity)
    }

    pub fn listen(&self, listener: TcpListener) -> Result<Listener> {
        let key = PrivateKeyDer::Pkcs8(STANDARD.decode(&self.key).unwrap_or_default().into());
        let builder = ServerConfig::builder_with_provider(default_provider().into())
            .with_safe_default_protocol_versions();
        let config = builder.and_then(|builder| {
            builder
                .with_no_client_auth()
                .with_single_cert(vec![self.certificate.der()], key)
        });
        let config = config.map_err(|error| Error::Damaged {
            file: "keys/fleet.json".into(),
            why: error.to_string(),
        })?;
        Ok(Listener {
            listener,
            acceptor: Arc::new(config).into(),
            handshakes: JoinSet::new(),
        })
    }
}

/// What a machine must be told to work for this owner, which it reaches at `url`.
pub fn invitation(profile: &Profile, url: Url) -> Result<Membership> {
    Ok(Membership {
        owner: url,
        certificate: Identity::of(profile)?.certificate.into(),
        signers: machines::signers(profile.as_owner()?)?,
    })
}

/// A slow handshake holds up no other.
pub(crate) struct Listener {
    listener: TcpListener,
    acceptor: TlsAcceptor,
    handshakes: JoinSet<Option<(TlsStream<TcpStream>, SocketAddr)>>,
}

impl axum::serve::Listener for Listener {
    type Io = TlsStream<TcpStream>;
    type Addr = SocketAddr;

    async fn accept(&mut self) -> (Self::Io, SocketAddr) {
        loop {
            tokio::select! {
                (stream, from) = axum::serve::Listener::accept(&mut self.listener), if self.handshakes.len() < MOST_HANDSHAKES => {
                    stream.set_nodelay(true).or_log("setting TCP_NODELAY");
                    let handshake = tokio::time::timeout(HANDSHAKE, self.acceptor.accept(stream));
                    self.handshakes.spawn(async move { Some((handshake.await.ok()?.ok()?, from)) });
                }
                Some(done) = self.handshakes.join_next() => {
                    if let Ok(Some(ready)) = done {
                        return ready;
                    }
                }
            }
        }
    }

    fn local_addr(&self) -> io::Result<SocketAddr> {
        self.listener.local_addr()
    }
}
