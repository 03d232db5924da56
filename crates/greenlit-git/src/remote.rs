//! Fetching from a forge and pushing to it. The user's own remotes and their tracking branches are
//! left alone.

use greenlit_core::ids::ObjectId;

use crate::call::{Git, parse_id};
use crate::{Error, Repo, Result};

/// git gives up on a transfer that has been this slow for two minutes.
const PATIENCE: [(&str, &str); 2] = [
    ("GIT_HTTP_LOW_SPEED_LIMIT", "1"),
    ("GIT_HTTP_LOW_SPEED_TIME", "120"),
];
const HELPER: &str = r#"!f() { test "$1" != get || printf 'username=%s\npassword=%s\n' "$GREENLIT_GIT_USER" "$GREENLIT_GIT_TOKEN"; }; f"#;

#[derive(Clone)]
pub struct Remote {
    /// An address, or the path of a git directory.
    pub url: String,
    /// A user and a token.
    pub login: Option<(String, String)>,
}

impl Remote {
    /// The token reaches git through a helper that answers only for this address, and is in no
    /// argument or file.
    fn git(&self, repo: &Repo) -> Git {
        let git = PATIENCE
            .iter()
            .fold(repo.git.clone(), |git, (name, value)| git.with(name, value));
        let Some((user, token)) = &self.login else {
            return git;
        };
        // The empty helper drops the user's own, which would store the token.
        let settings = [
            ("credential.helper".to_owned(), ""),
            (format!("credential.{}.helper", self.url), HELPER),
            ("http.followRedirects".into(), "false"),
        ];
        // After any settings that the user's own environment gives in this way.
        let first: usize = git
            .variable("GIT_CONFIG_COUNT")
            .and_then(|count| count.parse().ok())
            .unwrap_or(0);
        let git = git
            .with("GIT_CONFIG_COUNT", (first + settings.len()).to_string())
            .with("GREENLIT_GIT_USER", user)
            .with("GREENLIT_GIT_TOKEN", token);
        (first..)
            .zip(&settings)
            .fold(git, |git, (n, (key, value))| {
                git.with(&format!("GIT_CONFIG_KEY_{n}"), key)
                    .with(&format!("GIT_CONFIG_VALUE_{n}"), value)
            })
    }
}

fn unreachable(error: Error) -> Error {
    Error::Remote(error.to_string())
}

/// A forge also rejects a push when it fails itself, or when the branch has just moved.
fn refusal(error: Error, branch: &str) -> Error {
    let Error::Git { said, .. } = &error else {
        return unreachable(error);
    };
    let words = said.to_lowercase();
    let has = |any: &[&str]| any.iter().any(|one| words.contains(one));
    let passing = [
        "cannot lock ref",
        "failed to update ref",
        "incorrect old value",
        "internal server error",
        "internal error",
        "unpacker error",
        "timed out",
        "try again",
    ];
    if !has(&["[remote rejected]", "returned error: 403"]) || has(&passing) {
        return unreachable(error);
    }
    let said = greenlit_core::text::one_line(&said.replace("remote:", ""), 1000);
    Error::Rejected {
        branch: branch.into(),
        said,
    }
}

/// A repository's dealings with other repositories.
pub struct Remotes<'a> {
    pub(crate) repo: &'a Repo,
}

impl Remotes<'_> {
    /// Where a branch is on the forge now, with its objects brought here. `None` if it is not
    /// there.
    pub async fn fetch(&self, remote: &Remote, branch: &str) -> Result<Option<ObjectId>> {
        if self.is_itself(remote) {
            return self.repo.tip(branch).await;
        }
        let name = format!("refs/heads/{branch}");
        let Some(tip) = self.first_of(remote, &[name]).await? else {
            return Ok(None);
        };
        self.fetch_commit(remote, &tip).await.map(|()| Some(tip))
    }

    /// Where the first of these refs that the forge has is now. Their names are full ones.
    pub async fn first_of(&self, remote: &Remote, names: &[String]) -> Result<Option<ObjectId>> {
        let mut args = vec!["ls-remote", "--", &remote.url];
        args.extend(names.iter().map(String::as_str));
        let listed = remote
            .git(self.repo)
            .text(&args)
            .await
            .map_err(unreachable)?;
        let refs = || listed.lines().filter_map(|line| line.split_once('\t'));
        let found = names
            .iter()
            .find_map(|name| refs().find(|(_, found)| found == name));
        found
            .map(|(id, _)| parse_id("ls-remote", id.as_bytes()))
            .transpose()
    }

    /// The full names of the forge's refs that end in one of these patterns.
    pub(crate) async fn refs_on(
        &self,
        remote: &Remote,
        patterns: &[String],
    ) -> Result<Vec<String>> {
        if self.is_itself(remote) {
            return Ok(Vec::new());
        }
        let mut args = vec!["ls-remote", "--", &remote.url];
        args.extend(patterns.iter().map(String::as_str));
        let listed = remote
            .git(self.repo)
            .text(&args)
            .await
            .map_err(unreachable)?;
        Ok(listed
            .lines()
            .filter_map(|line| Some(line.split_once('\t')?.1.to_owned()))
            .collect())
    }

    /// Into no ref, so that two fetches cannot collide.
    pub async fn fetch_commit(&self, remote: &Remote, commit: &ObjectId) -> Result<()> {
        if self.is_itself(remote) {
            return self.repo.tree_of(commit).await.map(drop);
        }
        let args = [
            "-c",
            "protocol.version=2",
            "fetch",
            "--quiet",
            "--no-tags",
            "--no-write-fetch-head",
            "--recurse-submodules=no",
            "--",
            &remote.url,
            commit.as_str(),
        ];
        remote
            .git(self.repo)
            .text(&args)
            .await
            .map(drop)
            .map_err(unreachable)
    }

    /// Sets a branch on the forge, provided that it is still at `from`. The caller decides whether
    /// that may lose commits.
    pub async fn push(
        &self,
        remote: &Remote,
        branch: &str,
        from: Option<&ObjectId>,
        to: &ObjectId,
    ) -> Result<()> {
        if self.is_itself(remote) {
            let tip = self.repo.tip(branch).await?;
            return match tip.as_ref() {
                tip if tip == from || tip == Some(to) => {
                    self.repo.move_branch(branch, tip, to).await
                }
                _ => Err(Error::Remote(format!("`{branch}` has moved meanwhile"))),
            };
        }
        let git = remote.git(self.repo);
        // git's own hook for this is off, as all hooks are.
        if self.repo.settings.lfs.is_some() {
            git.text(&["lfs", "push", &remote.url, to.as_str()])
                .await
                .map_err(unreachable)?;
        }
        let lease = format!(
            "--force-with-lease=refs/heads/{branch}:{}",
            from.map_or("", ObjectId::as_str)
        );
        let refspec = format!("{to}:refs/heads/{branch}");
        git.text(&[
            "push",
            "--quiet",
            "--no-follow-tags",
            "--no-signed",
            "--recurse-submodules=no",
            &lease,
            "--",
            &remote.url,
            &refspec,
        ])
        .await
        .map(drop)
        .map_err(|error| refusal(error, branch))
    }

    pub async fn remote_url(&self, name: &str) -> Result<Option<String>> {
        match name
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
        {
            true => {
                self.repo
                    .git
                    .ask(&["config", "--get", &format!("remote.{name}.url")])
                    .await
            }
            false => Ok(None),
        }
    }

    /// For work with no forge.
    pub fn as_remote(&self) -> Remote {
        Remote {
            url: self.repo.common_dir().to_string_lossy().into_owned(),
            login: None,
        }
    }

    fn is_itself(&self, remote: &Remote) -> bool {
        remote.url == self.as_remote().url
    }
}
