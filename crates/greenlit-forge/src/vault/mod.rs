//! Tokens at rest: one file for each site, encrypted with `age`.

mod keyring;

use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::{fmt, fs};

use age::secrecy::ExposeSecret;
use age::{pq, scrypt};
use greenlit_core::ids::Digest;
use greenlit_fs::{At, blocking, files};
use greenlit_sandbox::Variables;
use serde::{Deserialize, Serialize};
use url::Url;

use self::keyring::Keyring;
use crate::http::checked_token;
use crate::{Error, Result, Site};

const VERSION: u64 = 1;
const VARIABLE: &str = "GREENLIT_VAULT_KEY";
const KEY_FILE: &str = "vault.key";
/// log2 of scrypt's cost. It is paid by every command that calls the forge.
const WORK: u8 = 15;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum KeySource {
    Variable,
    Keyring,
    File,
}

impl fmt::Display for KeySource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Variable => write!(f, "the variable {VARIABLE}"),
            Self::Keyring => f.write_str("the system's keyring"),
            Self::File => write!(f, "the private file {KEY_FILE}"),
        }
    }
}

pub struct Vault {
    dir: PathBuf,
    variables: Variables,
}

#[derive(Serialize, Deserialize)]
struct Stored {
    version: u64,
    key: KeySource,
    /// A [`Secret`], encrypted, in hex.
    sealed: String,
}

/// The site is inside the encryption, so that renaming a file cannot send its token to another
/// host.
#[derive(Serialize, Deserialize)]
struct Secret {
    url: Url,
    api: Url,
    token: String,
}

impl Vault {
    pub fn new(dir: &Path, variables: &Variables) -> Self {
        Self {
            dir: dir.to_owned(),
            variables: variables.clone(),
        }
    }

    /// Replaces the site's token, and says where the key to it is.
    pub async fn store(&self, site: &Site, token: &str) -> Result<KeySource> {
        let secret = Secret {
            url: site.url.clone(),
            api: site.api.clone(),
            token: checked_token(token)?.into(),
        };
        let path = self.path(site);
        let _lock = files::lock(&self.dir.join("vault.lock")).await?;
        let (source, key) = self.key_to_store_with(site).await?;
        let plain = serde_json::to_vec(&secret).at(&path)?;
        let sealed = blocking(move || seal(&key, &plain))
            .await
            .map_err(|error| {
                Error::Refused(format!("the token could not be encrypted: {error}"))
            })?;
        let stored = Stored {
            version: VERSION,
            key: source,
            sealed: hex::encode(sealed),
        };
        files::write_whole(&path, &serde_json::to_vec_pretty(&stored).at(&path)?)?;
        Ok(source)
    }

    /// `None` if no token was stored for exactly this address and API.
    pub async fn token(&self, site: &Site) -> Result<Option<String>> {
        let path = self.path(site);
        let Some(bytes) = read(&path)? else {
            return Ok(None);
        };
        let unusable = |why: &str| Error::Denied {
            what: format!("the token in {} cannot be used: {why}", path.display()),
            remedy: "run `greenlit forge login` again".into(),
        };
        let document: serde_json::Value = serde_json::from_slice(&bytes).unwrap_or_default();
        if document["version"].as_u64() > Some(VERSION) {
            return Err(unusable("a newer greenlit wrote it"));
        }
        let stored = Stored::deserialize(document).map_err(|_| unusable("the file is damaged"))?;
        let sealed = hex::decode(&stored.sealed).map_err(|_| unusable("the file is damaged"))?;

        let locked = |why: &str| Error::Denied {
            what: format!(
                "the token for {} is encrypted with a key from {}, which {why}",
                site.url, stored.key
            ),
            remedy: "bring that key back, or run `greenlit forge login` again".into(),
        };
        let key = self
            .key(stored.key, site)
            .await?
            .ok_or_else(|| locked("is not available"))?;
        let plain = blocking(move || open(&key, &sealed))
            .await
            .map_err(|_| locked("does not open it"))?;
        match serde_json::from_slice::<Secret>(&plain) {
            Ok(secret) if secret.url == site.url && secret.api == site.api => {
                Ok(Some(secret.token))
            }
            _ => Err(unusable("it was stored for another address")),
        }
    }

    /// Whether there was a token.
    pub fn forget(&self, site: &Site) -> Result<bool> {
        let path = self.path(site);
        match fs::remove_file(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(false),
            removed => Ok(removed.map(|()| true).at(&path)?),
        }
    }

    fn path(&self, site: &Site) -> PathBuf {
        self.dir.join(format!("token-{}.json", name(site)))
    }

    async fn key(&self, source: KeySource, site: &Site) -> Result<Option<String>> {
        let key = match source {
            KeySource::Variable => self.variables.get(VARIABLE).map(str::to_owned),
            KeySource::Keyring => match Keyring::find(&self.variables) {
                Some(keyring) => keyring.read(&name(site)).await,
                None => None,
            },
            KeySource::File => read(&self.dir.join(KEY_FILE))?
                .map(|key| String::from_utf8_lossy(&key).into_owned()),
        };
        Ok(key
            .map(|key| key.trim().to_owned())
            .filter(|key| !key.is_empty()))
    }

    async fn key_to_store_with(&self, site: &Site) -> Result<(KeySource, String)> {
        for source in [KeySource::Variable, KeySource::Keyring] {
            if let Some(key) = self.key(source, site).await? {
                return Ok((source, key));
            }
        }
        let new = pq::Identity::generate()
            .to_string()
            .expose_secret()
            .to_owned();
        // A locked keyring looks like an empty one. Each site has its own key, so no other token is
        // lost.
        if let Some(keyring) = Keyring::find(&self.variables)
            && keyring.write(&name(site), &new).await
        {
            return Ok((KeySource::Keyring, new));
        }
        if let Some(key) = self.key(KeySource::File, site).await? {
            return Ok((KeySource::File, key));
        }
        files::write_whole(&self.dir.join(KEY_FILE), format!("{new}\n").as_bytes())?;
        Ok((KeySource::File, new))
    }
}

fn name(site: &Site) -> String {
    Digest::of(format!("{} {}", site.url, site.api))
        .short()
        .to_owned()
}

fn read(path: &Path) -> Result<Option<Vec<u8>>> {
    match fs::read(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        read => Ok(Some(read.at(path)?)),
    }
}

/// A key is an age identity, or else a passphrase, which is slow to use by design.
fn seal(key: &str, plain: &[u8]) -> std::result::Result<Vec<u8>, age::EncryptError> {
    if let Ok(identity) = key.parse::<pq::Identity>() {
        return age::encrypt(&identity.to_public(), plain);
    }
    let mut passphrase = scrypt::Recipient::new(key.to_owned().into());
    passphrase.set_work_factor(WORK);
    age::encrypt(&passphrase, plain)
}

fn open(key: &str, sealed: &[u8]) -> std::result::Result<Vec<u8>, age::DecryptError> {
    if let Ok(identity) = key.parse::<pq::Identity>() {
        return age::decrypt(&identity, sealed);
    }
    let mut passphrase = scrypt::Identity::new(key.to_owned().into());
    // The default limit depends on how busy the machine is.
    passphrase.set_max_work_factor(WORK);
    age::decrypt(&passphrase, sealed)
}
