//! Which forge a repository is on, read from an address as a person would paste it.

use std::fmt;
use std::str::FromStr;

use percent_encoding::percent_decode_str;
use serde::{Deserialize, Serialize};
use url::Url;

use crate::{Error, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    GitHub,
    #[serde(alias = "forgejo")]
    Gitea,
    GitLab,
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::GitHub => "github",
            Self::Gitea => "gitea",
            Self::GitLab => "gitlab",
        })
    }
}

impl FromStr for Kind {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match text.trim().to_ascii_lowercase().as_str() {
            "github" => Ok(Self::GitHub),
            "gitea" | "forgejo" => Ok(Self::Gitea),
            "gitlab" => Ok(Self::GitLab),
            _ => Err(refused(format!(
                "{text:?} is not a kind of forge: use github, gitea, forgejo or gitlab"
            ))),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Site {
    pub kind: Kind,
    /// The repository's web address, with no `.git` and no login.
    pub url: Url,
    pub api: Url,
}

impl Site {
    /// No error repeats the address, because people paste addresses with a token in them.
    pub fn new(kind: Option<Kind>, address: &str, api: Option<&str>) -> Result<Self> {
        let mut url = web_address(address.trim())?;
        let host = url.host_str().unwrap_or_default().to_owned();
        let known = public_kind(&host);
        let kind = match (kind, known) {
            (Some(given), Some(known)) if given != known => {
                return Err(refused(format!("{host} is a {known} forge, not {given}")));
            }
            (Some(kind), _) | (_, Some(kind)) => kind,
            (None, None) => {
                return Err(refused(format!(
                    "it is not known which forge {host} runs: add --kind with github, gitea, forgejo or gitlab"
                )));
            }
        };

        let mut names = segments(&url);
        match kind {
            Kind::GitLab => names.truncate(
                names
                    .iter()
                    .position(|name| name == "-")
                    .unwrap_or(names.len()),
            ),
            // Anything before the last two names may be the sub-path that it is served under.
            Kind::Gitea if known.is_none() => {}
            Kind::Gitea | Kind::GitHub => names.truncate(2),
        }
        if let Some(name) = names.last_mut() {
            *name = name.strip_suffix(".git").unwrap_or(name).to_owned();
        }
        if names.len() < 2 || !names.iter().all(|name| is_name(name)) {
            return Err(no_repository());
        }
        url.set_path(&names.join("/"));

        let api = match api {
            Some(api) => api_address(api.trim())?,
            None => usual_api(kind, &url, &names, known.is_some())?,
        };
        Ok(Self { kind, url, api })
    }

    /// The names that the API knows the repository by.
    pub(crate) fn project(&self) -> Result<Vec<String>> {
        let names = segments(&self.url);
        let start = match (self.kind, &segments(&self.api)[..]) {
            (Kind::GitLab, [sub_path @ .., _, _]) if names.starts_with(sub_path) => sub_path.len(),
            (Kind::GitLab, _) => 0,
            _ => names.len().saturating_sub(2),
        };
        Some(names[start..].to_vec())
            .filter(|names| names.len() >= 2)
            .ok_or_else(no_repository)
    }

    pub(crate) fn clone_url(&self) -> String {
        format!("{}.git", self.url)
    }
}

fn refused(why: impl Into<String>) -> Error {
    Error::Refused(why.into())
}

fn no_repository() -> Error {
    refused(
        "the address does not name a repository, as https://HOST/OWNER/NAME or git@HOST:OWNER/NAME.git does",
    )
}

fn is_name(name: &str) -> bool {
    !matches!(name, "" | "." | "..")
        && name
            .chars()
            .all(|c| c.is_alphanumeric() || "-_.+~".contains(c))
}

fn segments(url: &Url) -> Vec<String> {
    let names = url.path().split('/').filter(|name| !name.is_empty());
    names
        .map(|name| percent_decode_str(name).decode_utf8_lossy().into_owned())
        .collect()
}

fn public_kind(host: &str) -> Option<Kind> {
    match host {
        "github.com" => Some(Kind::GitHub),
        "gitlab.com" => Some(Kind::GitLab),
        "codeberg.org" | "gitea.com" => Some(Kind::Gitea),
        _ => host.ends_with(".ghe.com").then_some(Kind::GitHub),
    }
}

/// git's short forms, and an address that was copied without its scheme.
fn with_scheme(address: &str) -> String {
    let first = address.split('/').next().unwrap_or_default();
    // The colons of an IPv6 address do not end the host.
    let host_end = first.rfind(']').unwrap_or(0);
    match first[host_end..]
        .find(':')
        .map(|at| address.split_at(host_end + at))
    {
        _ if address.contains("://") => address.to_owned(),
        Some((host, path)) if host.contains('@') => format!("ssh://{host}/{}", &path[1..]),
        Some((host, path))
            if !first.contains('@') && first[host.len() + 1..].parse::<u16>().is_err() =>
        {
            format!("ssh://{host}/{}", &path[1..])
        }
        _ => format!("https://{address}"),
    }
}

fn web_address(address: &str) -> Result<Url> {
    if address.starts_with(['/', '.', '~']) {
        return Err(refused(
            "the address is a folder; a repository with no server uses the `local` forge",
        ));
    }
    let given = Url::parse(&with_scheme(address)).map_err(|_| no_repository())?;
    if given.password().is_some() {
        return Err(refused(
            "the address holds a password: leave it out, and store a token with `greenlit forge login`",
        ));
    }
    let host = given
        .host_str()
        .ok_or_else(no_repository)?
        .to_ascii_lowercase();
    let host = match host.as_str() {
        "www.github.com" | "ssh.github.com" => "github.com",
        "www.gitlab.com" | "altssh.gitlab.com" => "gitlab.com",
        host => host,
    };
    let port = given
        .port()
        .map(|port| format!(":{port}"))
        .unwrap_or_default();
    let origin = match given.scheme() {
        "http" | "https" if public_kind(host).is_none() => {
            format!("{}://{host}{port}", given.scheme())
        }
        "http" | "https" | "ssh" | "git+ssh" | "git" => format!("https://{host}"),
        _ => return Err(no_repository()),
    };
    Url::parse(&format!("{origin}{}", given.path())).map_err(|_| no_repository())
}

fn api_address(address: &str) -> Result<Url> {
    let url = Url::parse(address.trim_end_matches('/'))
        .ok()
        .filter(|url| matches!(url.scheme(), "http" | "https"));
    url.filter(|url| {
        url.username().is_empty() && [url.password(), url.query(), url.fragment()] == [None; 3]
    })
    .ok_or_else(|| {
        refused("the API's address must start with https:// or http://, and hold no login or query")
    })
}

fn usual_api(kind: Kind, url: &Url, names: &[String], is_public: bool) -> Result<Url> {
    let origin = url.origin().ascii_serialization();
    api_address(&match kind {
        Kind::GitHub if is_public => origin.replace("://", "://api."),
        Kind::GitHub => format!("{origin}/api/v3"),
        Kind::Gitea => format!(
            "{}/api/v1",
            [&[origin], &names[..names.len() - 2]].concat().join("/")
        ),
        Kind::GitLab => format!("{origin}/api/v4"),
    })
}
