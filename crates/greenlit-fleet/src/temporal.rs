//! The connection to Temporal, and the one workflow: a run is one activity, which is tried until it
//! is done.

use std::path::{Path, PathBuf};
use std::time::Duration;

use greenlit_core::ids::{Digest, Labels};
use greenlit_error::Error;
use greenlit_fs::At;
use greenlit_store::Profile;
use temporalio_client::{
    Client, ClientOptions, ClientTlsOptions, Connection, ConnectionOptions, TlsOptions,
};
use temporalio_sdk::runtime::RuntimeOptions;
use temporalio_sdk::{Runtime, Worker, WorkerOptions};
use url::Url;

use crate::support::with_causes;

/// The SDK's macros name `Result` too, with their own errors.
type Result<T, E = Error> = std::result::Result<T, E>;

const API_KEY: &str = "TEMPORAL_API_KEY";
const PATIENCE: Duration = Duration::from_secs(15);

/// How to reach the server.
#[derive(Clone)]
pub struct Temporal {
    /// `HOST:PORT`, or that after `https://` or `http://`.
    pub address: String,
    pub namespace: String,
    pub authority: Option<PathBuf>,
    /// This client's certificate, and its key.
    pub identity: Option<(PathBuf, PathBuf)>,
    pub server_name: Option<String>,
}

fn pem(file: &Path) -> Result<Vec<u8>> {
    let bundle = greenlit_net::read_bundle(file)
        .map_err(|error| Error::refused(error.to_string(), "name a PEM file"))?;
    Ok(greenlit_net::to_pem(&bundle).into_bytes())
}

impl Temporal {
    /// With no scheme, TLS is used where there is a key or a certificate to use it with.
    fn url(&self, has_key: bool) -> Result<Url> {
        let has_tls =
            self.authority.is_some() || self.identity.is_some() || self.server_name.is_some();
        let url = match self.address.trim() {
            address if address.contains("://") => Url::parse(address),
            address => {
                let port = if address
                    .rsplit_once(':')
                    .is_some_and(|(_, port)| !port.ends_with(']'))
                {
                    ""
                } else {
                    ":7233"
                };
                Url::parse(&format!(
                    "{}://{address}{port}",
                    if has_key || has_tls { "https" } else { "http" }
                ))
            }
        };
        let is_bare =
            |url: &Url| url.username().is_empty() && url.password().is_none() && url.path() == "/";
        match url
            .ok()
            .filter(|url| matches!(url.scheme(), "http" | "https") && is_bare(url))
        {
            None => Err(Error::refused(
                "that is not the address of a Temporal server",
                "give it as HOST:PORT",
            )),
            Some(url) if url.scheme() == "http" && (has_key || has_tls) => Err(Error::refused(
                format!("with http://, neither {API_KEY} nor a certificate can be used"),
                "leave the scheme out, or make it https://",
            )),
            Some(url) => Ok(url),
        }
    }

    pub(crate) async fn connect(&self, profile: &Profile, identity: String) -> Result<Client> {
        let key = profile
            .variables
            .get(API_KEY)
            .map(|key| key.trim().to_owned());
        let url = self.url(key.is_some())?;
        let own = self.identity.as_ref().map(|(certificate, key)| {
            let key = std::fs::read(key).at(key)?;
            Ok::<_, Error>(
                ClientTlsOptions::builder()
                    .client_cert(pem(certificate)?)
                    .client_private_key(key)
                    .build(),
            )
        });
        let tls = TlsOptions::builder()
            .maybe_server_root_ca_cert(self.authority.as_deref().map(pem).transpose()?)
            .maybe_client_tls_options(own.transpose()?)
            .maybe_domain(self.server_name.clone());
        let options = ConnectionOptions::new(url.clone())
            .identity(identity)
            .maybe_tls_options((url.scheme() == "https").then(|| tls.build()))
            .maybe_api_key(key);
        let unreached = |why: String| {
            let remedy = format!("check the address, the --temporal-* options and {API_KEY}");
            Error::Fleet {
                what: format!(
                    "cannot use Temporal at {}: {why}",
                    url.origin().ascii_serialization()
                ),
                remedy,
            }
        };
        let connection = tokio::time::timeout(PATIENCE, Connection::connect(options.build())).await;
        let connection = connection.map_err(|_| unreached("it does not answer".into()))?;
        let connection = connection.map_err(|error| unreached(with_causes(&error)))?;
        Client::new(connection, ClientOptions::new(&self.namespace).build())
            .map_err(|error| unreached(with_causes(&error)))
    }
}

pub(crate) fn failed(error: impl std::error::Error + 'static) -> Error {
    let remedy =
        "check that the namespace exists, and that this key or certificate may use it".into();
    Error::Fleet {
        what: format!("Temporal failed: {}", with_causes(&error)),
        remedy,
    }
}

/// Of the owner's own workflows. Owners that share a namespace share no queue.
pub(crate) fn owners_queue(owner: &Digest) -> String {
    format!("greenlit-{}", owner.short())
}

pub(crate) fn queue(owner: &Digest, labels: &Labels) -> String {
    labels
        .iter()
        .fold(format!("{}/runs", owners_queue(owner)), |name, label| {
            format!("{name}+{label}")
        })
}

/// The SDK would otherwise hash the whole program for its build's id.
pub(crate) fn deployment() -> temporalio_common::worker::WorkerDeploymentOptions {
    temporalio_common::worker::WorkerDeploymentOptions::from_build_id(
        concat!("greenlit-", env!("CARGO_PKG_VERSION")).into(),
    )
}

/// Until `stop`, and then until what it has taken on is over.
pub(crate) async fn poll(
    client: Client,
    options: WorkerOptions,
    stop: impl Future<Output = ()>,
) -> Result<()> {
    let quiet = RuntimeOptions::builder()
        .heartbeat_interval(None)
        .build()
        .map_err(std::io::Error::other);
    let runtime = Runtime::from_current_tokio(quiet.map_err(failed)?).map_err(failed)?;
    let mut worker = Worker::new(&runtime, client, options).map_err(failed)?;
    let shut_down = worker.shutdown_handle();
    let stopping = async {
        stop.await;
        shut_down();
        std::future::pending().await
    };
    tokio::select! {
        ended = worker.run() => ended.map_err(failed),
        never = stopping => never,
    }
}
