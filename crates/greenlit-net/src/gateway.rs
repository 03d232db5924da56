//! Opening a gateway, and what a program is told so that it goes through it.

use std::io::Write;
use std::net::Ipv4Addr;
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use greenlit_core::Logged;
use greenlit_core::hosts::AllowedHost;
use hyper_util::client::proxy::matcher::Matcher;
use tempfile::NamedTempFile;
use tokio::net::TcpListener;
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::relay::Relay;
use crate::{Error, LOOPBACK, Route, basic, certificates, failed};

/// A proxy in an installer's configuration file comes before the usual variables, and after the
/// installer's own.
#[rustfmt::skip]
const PROXIES: [&str; 10] = [
    "HTTPS_PROXY", "https_proxy", "HTTP_PROXY", "http_proxy", "YARN_HTTPS_PROXY", "YARN_HTTP_PROXY",
    "npm_config_https_proxy", "npm_config_proxy", "PIP_PROXY", "CARGO_HTTP_PROXY",
];

/// What the program behind a gateway may do.
#[derive(Default)]
pub struct Permissions {
    /// `None` for any host.
    pub only: Option<Vec<AllowedHost>>,
    /// Whether its downloads get the registries' logins.
    pub logins: bool,
}

/// It listens on the host's loopback, for those who know its password, until it is dropped.
pub struct Gateway {
    port: u16,
    password: String,
    bundle: Option<NamedTempFile>,
    relay: Arc<Relay>,
    _open: DropGuard,
}

impl Gateway {
    /// `None` where the program can simply use the host's network.
    pub async fn open(route: &Route, permissions: Permissions) -> Result<Option<Self>, Error> {
        let logins = if permissions.logins {
            route.logins.clone()
        } else {
            Vec::new()
        };
        if route.proxy.is_none()
            && route.ca_bundle.is_none()
            && logins.is_empty()
            && permissions.only.is_none()
        {
            return Ok(None);
        }
        let mut trusted = certificates::trusted(route.ca_bundle.as_deref())?;
        let no_proxy = format!("{LOOPBACK},{}", route.no_proxy);
        let client = route.client_trusting(&trusted)?;
        let mut upstream = Matcher::builder().no(&no_proxy);
        if let Some(proxy) = &route.proxy {
            upstream = upstream.all(proxy.as_str());
        }

        let secure = logins.iter().filter(|login| login.url.scheme() == "https");
        let hosts: Vec<String> = secure
            .filter_map(|login| Some(login.url.host_str()?.trim_matches(['[', ']']).into()))
            .collect();
        let (authority, stand_in) = (!hosts.is_empty())
            .then(|| certificates::stand_in(hosts))
            .transpose()?
            .unzip();
        let has_more_to_trust = authority.is_some() || route.ca_bundle.is_some();
        trusted.extend(authority);
        let write = |mut file: NamedTempFile| {
            file.write_all(certificates::to_pem(&trusted).as_bytes())
                .map(|()| file)
        };
        let bundle = has_more_to_trust
            .then(|| NamedTempFile::with_suffix(".pem").and_then(write))
            .transpose()
            .map_err(failed)?;

        let mut password = [0; 16];
        getrandom::fill(&mut password).map_err(|error| Error::Gateway(error.to_string()))?;
        let password = hex::encode(password);
        let open = CancellationToken::new();
        let relay = Arc::new(Relay {
            pass: basic("greenlit", &password),
            only: permissions.only,
            logins,
            stand_in,
            client,
            upstream: upstream.build(),
            open: open.clone(),
            troubles: Mutex::default(),
        });
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))
            .await
            .map_err(failed)?;
        let port = listener.local_addr().map_err(failed)?.port();
        relay.spawn(listen(listener, relay.clone()));
        Ok(Some(Self {
            port,
            password,
            bundle,
            relay,
            _open: open.drop_guard(),
        }))
    }

    pub fn port(&self) -> u16 {
        self.port
    }

    pub fn password(&self) -> &str {
        &self.password
    }

    /// The certificates that the program must trust, where the system's are not enough.
    pub fn bundle(&self) -> Option<&Path> {
        self.bundle.as_ref().map(NamedTempFile::path)
    }

    pub fn variables(&self) -> Vec<(&'static str, String)> {
        let url = format!("http://greenlit:{}@127.0.0.1:{}", self.password, self.port);
        // A registry on the loopback needs its login too.
        let is_local = |login: &crate::Login| {
            AllowedHost::of_url(login.url.as_str())
                .and_then(|host| host.loopback_port())
                .is_some()
        };
        let direct = if self.relay.logins.iter().any(is_local) {
            ""
        } else {
            LOOPBACK
        };
        let rest = [
            ("NO_PROXY", direct),
            ("no_proxy", direct),
            ("NODE_USE_ENV_PROXY", "1"),
        ];
        PROXIES
            .map(|name| (name, url.as_str()))
            .into_iter()
            .chain(rest)
            .map(|(name, value)| (name, value.to_owned()))
            .collect()
    }

    /// A line for each host that was refused, or could not be reached.
    pub fn troubles(&self) -> Vec<String> {
        self.relay.troubles().values().cloned().collect()
    }
}

async fn listen(listener: TcpListener, relay: Arc<Relay>) {
    loop {
        match listener.accept().await {
            Ok((stream, _)) => {
                stream
                    .set_nodelay(true)
                    .or_log("turning off a connection's delay");
                relay.spawn(relay.clone().serve(stream));
            }
            // Out of descriptors, until some connection ends.
            Err(error) => {
                tracing::debug!("the gateway could not accept a connection: {error}");
                tokio::time::sleep(Duration::from_millis(50)).await;
            }
        }
    }
}
