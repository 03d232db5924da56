//! A GitHub App as the author. Its private key signs for tokens that last an hour, and that reach one repository.

use aws_lc_rs::rand::SystemRandom;
use aws_lc_rs::signature::{RSA_PKCS1_SHA256, RsaKeyPair};
use base64::Engine as _;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use jiff::{SignedDuration, Timestamp};
use reqwest::Method;
use rustls_pki_types::PrivateKeyDer;
use rustls_pki_types::pem::PemObject;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::Mutex;

use crate::http::Http;
use crate::{Error, Result};

const PREFIX: &str = "github-app:";
/// So that a push which has begun can end.
const RENEWED_BEFORE: SignedDuration = SignedDuration::from_mins(10);

pub(crate) struct App {
    id: String,
    key: RsaKeyPair,
    lease: Mutex<Option<Lease>>,
}

#[derive(Clone, Deserialize)]
pub(crate) struct Lease {
    pub(crate) token: String,
    expires_at: Timestamp,
    #[serde(default)]
    pub(crate) permissions: Value,
    #[serde(skip)]
    pub(crate) user: String,
}

fn denied(what: impl Into<String>, remedy: &str) -> Error {
    Error::Denied {
        what: what.into(),
        remedy: remedy.into(),
    }
}

fn no_key() -> Error {
    denied(
        "that is not an app's private key",
        "give the .pem file from the app's settings: greenlit forge login --app ID < KEY.pem",
    )
}

/// An app's id and its key as one word, which is stored and used as a token is.
pub fn app_login(id: &str, pem: &str) -> Result<String> {
    if id.is_empty()
        || !id
            .bytes()
            .all(|byte| byte.is_ascii_alphanumeric() || byte == b'.')
    {
        return Err(denied(
            "that is not an app's id",
            "give the App ID or the Client ID from its settings",
        ));
    }
    let key = PrivateKeyDer::from_pem_slice(pem.as_bytes()).map_err(|_| no_key())?;
    let login = format!("{PREFIX}{id}:{}", URL_SAFE_NO_PAD.encode(key.secret_der()));
    App::of(&login).map(|_| login)
}

impl App {
    /// `None` for a plain token.
    pub(crate) fn of(login: &str) -> Result<Option<Self>> {
        let Some((id, key)) = login
            .strip_prefix(PREFIX)
            .and_then(|rest| rest.split_once(':'))
        else {
            return Ok(None);
        };
        let der = URL_SAFE_NO_PAD.decode(key).map_err(|_| no_key())?;
        let key = RsaKeyPair::from_der(&der)
            .or_else(|_| RsaKeyPair::from_pkcs8(&der))
            .map_err(|_| no_key())?;
        Ok(Some(Self {
            id: id.into(),
            key,
            lease: Mutex::default(),
        }))
    }

    /// GitHub allows ten minutes, and advises starting a minute early, for clocks that differ.
    fn web_token(&self) -> Result<String> {
        let now = Timestamp::now().as_second();
        let issuer = self.id.parse::<u64>().map_or(json!(self.id), Value::from);
        let parts = [
            json!({ "alg": "RS256", "typ": "JWT" }),
            json!({ "iat": now - 60, "exp": now + 480, "iss": issuer }),
        ];
        let signed = parts
            .map(|part| URL_SAFE_NO_PAD.encode(part.to_string()))
            .join(".");
        let mut signature = vec![0; self.key.public_modulus_len()];
        self.key
            .sign(
                &RSA_PKCS1_SHA256,
                &SystemRandom::new(),
                signed.as_bytes(),
                &mut signature,
            )
            .map_err(|_| no_key())?;
        Ok(format!("{signed}.{}", URL_SAFE_NO_PAD.encode(signature)))
    }

    pub(crate) async fn lease(&self, http: &Http) -> Result<Lease> {
        #[derive(Deserialize)]
        struct Installation {
            id: u64,
            app_slug: String,
        }
        let mut held = self.lease.lock().await;
        if let Some(lease) = held
            .as_ref()
            .filter(|lease| Timestamp::now() + RENEWED_BEFORE < lease.expires_at)
        {
            return Ok(lease.clone());
        }
        let bearer = self.web_token()?;
        let reply = http
            .call_as(&bearer, Method::GET, http.repo(&["installation"])?, None)
            .await?;
        let installation: Installation = match reply.status {
            401 => {
                return Err(denied(
                    reply.describe(),
                    "check the app's id, its key and this machine's clock",
                ));
            }
            404 => {
                return Err(denied(
                    format!("the app is not installed on {}", http.site.url),
                    "install it there",
                ));
            }
            _ => reply.json()?,
        };
        let url = http.api(&[
            "app",
            "installations",
            &installation.id.to_string(),
            "access_tokens",
        ])?;
        let only_here = json!({ "repositories": http.site.project()?[1..] });
        let lease = Lease {
            user: format!("{}[bot]", installation.app_slug),
            ..http
                .call_as(&bearer, Method::POST, url, Some(only_here))
                .await?
                .json()?
        };
        Ok(held.insert(lease).clone())
    }
}

impl Lease {
    pub(crate) fn check_rights(&self) -> Result<()> {
        let needed = [
            ("contents", "Contents"),
            ("pull_requests", "Pull requests"),
            ("statuses", "Commit statuses"),
        ];
        match needed
            .into_iter()
            .find(|(key, _)| self.permissions[key] != "write")
        {
            Some((_, right)) => Err(denied(
                format!("the app lacks write access to {right}"),
                "add that in its settings, and accept it for the installation",
            )),
            None => Ok(()),
        }
    }
}
