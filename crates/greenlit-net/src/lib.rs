//! The gateway: a proxy of greenlit's own, through which a sandboxed program reaches the network.
//!
//! It adds the login of the company's proxy and of each registry on the way out, so none of them
//! ever enters a sandbox. It can also keep a program to a list of hosts.

mod certificates;
mod gateway;
mod relay;

use std::path::PathBuf;

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use serde::{Deserialize, Serialize};
use url::Url;

pub use self::certificates::{read_bundle, to_pem, with_the_systems};
pub use self::gateway::{Gateway, Permissions};

/// What a tool that insists on having a token is given. The gateway puts the real one in its place.
pub const PLACEHOLDER: &str = "greenlit-adds-the-token";
pub const LOOPBACK: &str = "localhost,127.0.0.1,::1";

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the CA bundle {} cannot be used: {why}", file.display())]
    Bundle { file: PathBuf, why: String },
    #[error("the network gateway failed: {0}")]
    Gateway(String),
}

/// How this machine reaches the outside.
#[derive(Clone, Default)]
pub struct Route {
    /// It may hold a login.
    pub proxy: Option<Url>,
    /// In the form of `NO_PROXY`. The loopback is always among them.
    pub no_proxy: String,
    pub ca_bundle: Option<PathBuf>,
    pub logins: Vec<Login>,
}

impl Route {
    /// For greenlit's own calls. It follows no redirect, which could take a key to another host.
    pub fn client(&self) -> Result<reqwest::Client, Error> {
        self.client_trusting(&certificates::trusted(self.ca_bundle.as_deref())?)
    }

    fn client_trusting(
        &self,
        trusted: &certificates::Certificates,
    ) -> Result<reqwest::Client, Error> {
        let client = reqwest::Client::builder()
            .no_proxy()
            .redirect(reqwest::redirect::Policy::none());
        // The gateway passes a body on as it came.
        let mut client = client
            .no_gzip()
            .connect_timeout(relay::CONNECT_TIMEOUT)
            .tls_backend_preconfigured(certificates::client(trusted)?);
        if let Some(proxy) = &self.proxy {
            let all =
                reqwest::Proxy::all(proxy.clone()).map_err(|error| failed(error.without_url()))?;
            client = client.proxy(all.no_proxy(reqwest::NoProxy::from_string(&format!(
                "{LOOPBACK},{}",
                self.no_proxy
            ))));
        }
        client.build().map_err(failed)
    }
}

/// A credential, and the address under which it is sent.
#[derive(Clone, Serialize, Deserialize)]
pub struct Login {
    pub url: Url,
    /// With a user the secret is a password, and without one a bearer token.
    pub user: Option<String>,
    pub secret: String,
}

impl Login {
    fn covers(&self, url: &Url) -> bool {
        let rest = url
            .path()
            .strip_prefix(self.url.path().trim_end_matches('/'));
        url.origin() == self.url.origin()
            && rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
    }

    fn authorization(&self) -> String {
        self.user.as_ref().map_or_else(
            || format!("Bearer {}", self.secret),
            |user| basic(user, &self.secret),
        )
    }
}

fn basic(user: &str, password: &str) -> String {
    format!("Basic {}", STANDARD.encode(format!("{user}:{password}")))
}

/// An error with its causes, which is where a network library says what happened.
pub fn explain(error: &(dyn std::error::Error + 'static)) -> String {
    std::iter::successors(Some(error), |error| error.source())
        .map(ToString::to_string)
        .collect::<Vec<_>>()
        .join(": ")
}

fn failed(error: impl std::error::Error + 'static) -> Error {
    Error::Gateway(explain(&error))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_login_goes_only_under_its_own_address() {
        let login = Login {
            url: "https://corp.test/npm/".parse().unwrap(),
            user: None,
            secret: String::new(),
        };
        let covers = |url: &str| login.covers(&url.parse().unwrap());
        assert!(covers("https://corp.test/npm") && covers("https://CORP.test:443/npm/a?b"));
        for url in [
            "http://corp.test/npm/a",
            "https://corp.test:8443/npm/a",
            "https://corp.test/npm-other/a",
            "https://corp.test/npm/%2e%2e/a",
            "https://corp.test.evil.test/npm/a",
        ] {
            assert!(!covers(url), "{url}");
        }
    }
}
