//! Which greenlit a workflow installs. That is best settled when the file is written, since a fork's
//! pull request gets none of the repository's variables.

use greenlit_core::ids::{Digest, ObjectId};
use greenlit_error::{Error, Result};
use greenlit_git::{Remote, Repo};
use url::Url;

use crate::yaml::scalar;

const VERSION: &str = env!("CARGO_PKG_VERSION");
const BUILD: &str = include_str!("build.yml");

/// What the user has said of it.
pub struct Source {
    /// A git address.
    pub address: String,
    pub commit: Option<ObjectId>,
    /// Of the `SHA256SUMS` of this version's release.
    pub checksum: Option<Digest>,
}

pub enum Pin {
    /// Installed by the Action at `commit` of a repository on GitHub.
    Release {
        repository: String,
        commit: ObjectId,
        checksum: Digest,
    },
    Build {
        address: String,
        commit: ObjectId,
    },
    /// Built from what the repository's variables say. For a fork, the cache's key then ends before
    /// the commit, and so matches the newest build.
    Variables,
}

impl Pin {
    pub async fn of(repo: &Repo, source: Source) -> Result<Self> {
        let Source {
            address,
            commit,
            checksum,
        } = source;
        scalar(&address)?;
        let url = Url::parse(&address).map_err(|_| {
            Error::refused(
                format!("`{address}` is not an address that cargo can build from"),
                "give it as https://HOST/PATH",
            )
        })?;
        if url.password().is_some() {
            return Err(Error::refused(
                "the address holds a password, and the workflow is committed",
                "give it without one",
            ));
        }
        let release = checksum
            .map(|checksum| Ok::<_, Error>((on_github(&url)?, checksum)))
            .transpose()?;
        let commit = match commit {
            Some(commit) => commit,
            None => look_up(repo, &address, release.is_some()).await?,
        };
        Ok(match release {
            Some((repository, checksum)) => Self::Release {
                repository,
                commit,
                checksum,
            },
            None => Self::Build { address, commit },
        })
    }

    pub fn commit(&self) -> Option<&ObjectId> {
        match self {
            Self::Release { commit, .. } | Self::Build { commit, .. } => Some(commit),
            Self::Variables => None,
        }
    }

    /// The workflow's steps that put greenlit on `PATH`.
    pub(super) fn steps(&self) -> Result<String> {
        Ok(match self {
            Self::Release {
                repository,
                commit,
                checksum,
            } => format!(
                "- uses: {repository}@{commit}\n  with:\n    version: \"{VERSION}\"\n    checksum: \"{checksum}\"\n"
            ),
            Self::Build { address, commit } => BUILD
                .replace("@COMMIT@", commit.as_str())
                .replace("@SOURCE@", &scalar(address)?),
            Self::Variables => BUILD
                .replace("@COMMIT@", "${{ vars.GREENLIT_REV }}")
                .replace("@SOURCE@", "${{ vars.GREENLIT_SOURCE }}"),
        })
    }
}

/// `OWNER/NAME`.
fn on_github(url: &Url) -> Result<String> {
    let path = url.path().trim_matches('/').trim_end_matches(".git");
    let is_a_name = |part: &str| {
        !part.is_empty()
            && part
                .chars()
                .all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
    };
    match path.split_once('/') {
        Some((owner, name))
            if url.host_str() == Some("github.com") && is_a_name(owner) && is_a_name(name) =>
        {
            Ok(path.to_owned())
        }
        _ => Err(Error::refused(
            format!("a release is installed by an Action, and {url} is no repository on GitHub"),
            "give https://github.com/OWNER/NAME, or leave --checksum out to have greenlit built",
        )),
    }
}

/// The commit of this version's tag. A build can do with the newest, where there is no such tag.
async fn look_up(repo: &Repo, address: &str, is_release: bool) -> Result<ObjectId> {
    let remedy = "check the address, or name the commit with --rev";
    let remote = Remote {
        url: address.to_owned(),
        login: None,
    };
    let tag = format!("refs/tags/v{VERSION}");
    // An annotated tag's commit has the first name.
    let mut names = vec![format!("{tag}^{{}}"), tag];
    names.extend((!is_release).then(|| "HEAD".to_owned()));
    let found = repo.remotes().first_of(&remote, &names).await;
    found
        .map_err(|error| Error::refused(format!("{address} could not be read: {error}"), remedy))?
        .ok_or_else(|| Error::refused(format!("{address} has no tag v{VERSION}"), remedy))
}
