//! Whose keys count: the machines that an owner trusts, and the owner and the signers that a
//! machine does.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use greenlit_core::ids::MachineName;
use greenlit_error::{Error, Result};
use greenlit_fs::{At, files};
use greenlit_store::{Home, Owner, database, json_file};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use url::Url;

use crate::grants::Grant;
use crate::key;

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

pub fn machine_key(home: &Home) -> Result<Key> {
    key::fingerprint_of_own(&home.machine_key()).map(Key)
}

pub fn sign_request(home: &Home, body: &impl Serialize) -> Result<Signed> {
    let file = home.machine_key();
    let body = serde_json::to_string(body).at(&file)?;
    Ok(Signed {
        signature: key::sign_with_own(&file, NAMESPACE, body.as_bytes())?,
        body,
    })
}

/// greenlit's own key for jobs, and every other that has signed a job or a plan here.
pub fn signers(owner: Owner<'_>) -> Result<BTreeSet<Key>> {
    let profile = owner.profile();
    let mut signers = vec![key::fingerprint_of_own(&profile.home.signing_key())?];
    let list = |dir| {
        std::fs::read_dir(dir)
            .into_iter()
            .flatten()
            .flatten()
            .map(|entry| entry.path())
    };
    for grant in list(profile.home.grants())
        .flat_map(list)
        .filter_map(|file| std::fs::read(file).ok())
    {
        signers.extend(serde_json::from_slice::<Grant>(&grant).map(|grant| grant.signer));
    }
    if let Some(store) = database::shared(&profile.home)? {
        signers.extend(
            store
                .projects_everywhere()?
                .into_iter()
                .map(|project| project.signed.signer),
        );
    }
    Ok(signers
        .iter()
        .filter_map(|signer| signer.parse().ok())
        .collect())
}

pub fn membership(home: &Home) -> Result<Membership> {
    let remedy =
        "run `greenlit fleet invite URL` on the owner, and the command that it prints here";
    json_file::load::<Option<_>>(home.fleet().join("membership.json"))?
        .ok_or_else(|| Error::refused("this machine has not joined a fleet", remedy))
}

pub fn join(owner: Owner<'_>, membership: &Membership) -> Result<()> {
    let profile = owner.profile();
    json_file::store(&profile.home.fleet().join("membership.json"), membership)
}

pub fn trusted_machines(home: &Home) -> Result<BTreeMap<MachineName, Key>> {
    json_file::load(home.fleet().join("trusted.json"))
}

pub fn machine_with(home: &Home, key: &str) -> Result<Option<MachineName>> {
    Ok(trusted_machines(home)?
        .into_iter()
        .find(|(_, trusted)| trusted == key)
        .map(|(name, _)| name))
}

/// With no key, takes the trust away.
pub fn trust(owner: Owner<'_>, name: &MachineName, key: Option<Key>) -> Result<()> {
    let profile = owner.profile();
    let _turn = files::lock_blocking(&profile.home.fleet().join("trusted.lock"))?;
    let mut trusted = trusted_machines(&profile.home)?;
    match (trusted.remove(name), key) {
        (None, None) => {
            return Err(Error::refused(
                format!("no machine is called {name}"),
                "`greenlit fleet status` lists them",
            ));
        }
        (Some(old), Some(new)) if old != new => {
            let remedy = format!("choose another name, or first: greenlit fleet distrust {name}");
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
    json_file::store(&profile.home.fleet().join("trusted.json"), trusted)
}

impl Key {
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

/// Whether a key that has signed a receipt is this machine's, or that of a trusted machine of its
/// fleet.
pub fn is_trusted(home: &Home, fingerprint: &str) -> Result<bool> {
    let is_own = key::fingerprint(&home.machine_key()).is_some_and(|own| own == fingerprint);
    Ok(is_own || machine_with(home, fingerprint)?.is_some())
}
