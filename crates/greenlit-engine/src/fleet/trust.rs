//! Whose keys count: the machines that an owner trusts, and the owner and the signers that a machine does.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use greenlit_core::ids::MachineName;
use greenlit_git::{At, files};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use url::Url;

use crate::signing::key;
use crate::{Engine, Error, Result, config};

/// Neither a job's nor a receipt's, so that a request can stand for neither.
const NAMESPACE: &str = "greenlit-fleet";

/// The fingerprint of an SSH key, as `ssh-keygen -l` prints it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Key(String);

impl std::str::FromStr for Key {
    type Err = &'static str;

    fn from_str(text: &str) -> std::result::Result<Self, Self::Err> {
        let found = text
            .trim()
            .parse::<ssh_key::Fingerprint>()
            .ok()
            .filter(|found| found.is_sha256());
        found
            .map(|found| Self(found.to_string()))
            .ok_or("a key's fingerprint is `SHA256:` and 43 more characters")
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

impl PartialEq<str> for Key {
    fn eq(&self, other: &str) -> bool {
        self.0 == other
    }
}

/// What a machine has been told by the person who set it up.
#[derive(Clone, Serialize, Deserialize)]
pub struct Membership {
    pub owner: Url,
    /// The owner's, as DER in Base64. No other is accepted, whoever vouches for it.
    pub certificate: String,
    /// Of jobs and plans.
    pub signers: BTreeSet<Key>,
}

/// A request from a machine, with the signature of the key that signs its receipts.
#[derive(Serialize, Deserialize)]
pub struct Signed {
    body: String,
    signature: String,
}

impl Signed {
    /// `None` unless the signature is good. Whether the key is trusted is another question.
    pub fn open<T: DeserializeOwned>(&self) -> Option<(T, Key)> {
        let key = key::verify(self.signature.as_bytes(), NAMESPACE, self.body.as_bytes()).ok()?;
        Some((serde_json::from_str(&self.body).ok()?, Key(key)))
    }
}

impl Engine {
    pub fn machine_key(&self) -> Result<Key> {
        key::fingerprint_of_own(&self.home.machine_key()).map(Key)
    }

    pub fn sign_request(&self, body: &impl Serialize) -> Result<Signed> {
        let file = self.home.machine_key();
        let body = serde_json::to_string(body).at(&file)?;
        Ok(Signed {
            signature: key::sign_with_own(&file, NAMESPACE, body.as_bytes())?,
            body,
        })
    }

    /// greenlit's own key for jobs, and every other that has signed a job or a plan here.
    pub fn signers(&self) -> Result<BTreeSet<Key>> {
        self.as_owner()?;
        let mut signers = vec![key::fingerprint_of_own(&self.home.signing_key())?];
        let list = |dir| {
            std::fs::read_dir(dir)
                .into_iter()
                .flatten()
                .flatten()
                .map(|entry| entry.path())
        };
        for grant in list(self.home.grants())
            .flat_map(list)
            .filter_map(|file| std::fs::read(file).ok())
        {
            signers.extend(
                serde_json::from_slice::<crate::signing::Grant>(&grant).map(|grant| grant.signer),
            );
        }
        if let Some(store) = self.shared_store()? {
            signers.extend(
                store
                    .bodies::<greenlit_core::project::Project>("projects", [])?
                    .into_iter()
                    .map(|project| project.signed.signer),
            );
        }
        Ok(signers
            .iter()
            .filter_map(|signer| signer.parse().ok())
            .collect())
    }

    pub fn membership(&self) -> Result<Membership> {
        let remedy =
            "run `greenlit fleet invite URL` on the owner, and the command that it prints here";
        config::load::<Option<_>>(self.home.fleet().join("membership.json"))?
            .ok_or_else(|| Error::refused("this machine has not joined a fleet", remedy))
    }

    pub fn join(&self, membership: &Membership) -> Result<()> {
        self.as_owner()?;
        config::store(&self.home.fleet().join("membership.json"), membership)
    }

    pub fn trusted_machines(&self) -> Result<BTreeMap<MachineName, Key>> {
        config::load(self.home.fleet().join("trusted.json"))
    }

    pub fn machine_with(&self, key: &str) -> Result<Option<MachineName>> {
        Ok(self
            .trusted_machines()?
            .into_iter()
            .find(|(_, trusted)| trusted == key)
            .map(|(name, _)| name))
    }

    /// With no key, takes the trust away.
    pub fn trust(&self, name: &MachineName, key: Option<Key>) -> Result<()> {
        self.as_owner()?;
        let _turn = files::lock_blocking(&self.home.fleet().join("trusted.lock"))?;
        let mut trusted = self.trusted_machines()?;
        match (trusted.remove(name), key) {
            (None, None) => {
                return Err(Error::refused(
                    format!("no machine is called {name}"),
                    "`greenlit fleet status` lists them",
                ));
            }
            (Some(old), Some(new)) if old != new => {
                let remedy =
                    format!("choose another name, or first: greenlit fleet distrust {name}");
                return Err(Error::refused(
                    format!("{name} is a machine with another key"),
                    remedy,
                ));
            }
            (_, key) => {
                trusted.retain(|_, known| Some(&*known) != key.as_ref());
                trusted.extend(key.map(|key| (name.clone(), key)));
            }
        }
        config::store(&self.home.fleet().join("trusted.json"), trusted)
    }
}

impl Key {
    pub fn as_str(&self) -> &str {
        &self.0
    }
}
