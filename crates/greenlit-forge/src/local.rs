//! The forge that needs no server: the branches are the repository's own, and pull requests are
//! entries in a file.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::ErrorKind;
use std::path::PathBuf;

use async_trait::async_trait;
use greenlit_core::ids::ObjectId;
use greenlit_fs::{At, files};
use greenlit_git::{Remote, Repo};
use serde::{Deserialize, Serialize};

use crate::{
    Access, Ci, Comment, Error, Failure, Forge, Issue, Merge, MergeRequest, Method, NewPull, Pull,
    PullState, Result, Rules,
};

const VERSION: u32 = 1;

pub struct Local {
    pub repo: Repo,
    pub file: PathBuf,
    /// Whether its merge commits are signed.
    pub signs: bool,
}

#[derive(Serialize, Deserialize)]
struct Stored {
    version: u32,
    pulls: Vec<Entry>,
}

#[derive(Serialize, Deserialize)]
struct Entry {
    #[serde(flatten)]
    pull: Pull,
    title: String,
    body: String,
    reviews: BTreeMap<String, String>,
    /// Recorded before the base is moved to it, so that a crash in between can be told apart
    /// afterwards.
    merging: Option<ObjectId>,
    /// The newest head that was seen to have something of its own. A branch that is reset to its
    /// base was not merged.
    proposed: ObjectId,
}

impl From<greenlit_fs::Error> for Error {
    fn from(error: greenlit_fs::Error) -> Self {
        greenlit_git::Error::from(error).into()
    }
}

impl From<greenlit_git::Error> for Error {
    fn from(error: greenlit_git::Error) -> Self {
        Self::Refused(error.to_string())
    }
}

fn no_issues() -> Error {
    Error::Refused(
        "the local forge has no issues; name a forge that has with `greenlit forge set`".into(),
    )
}

/// The file, locked.
struct Book<'a> {
    local: &'a Local,
    stored: Stored,
    _lock: File,
}

impl Book<'_> {
    fn entry(&mut self, number: u64) -> Result<&mut Entry> {
        self.stored
            .pulls
            .iter_mut()
            .find(|entry| entry.pull.number == number)
            .ok_or_else(|| Error::Refused(format!("there is no pull request {number}")))
    }

    fn save(&self) -> Result<()> {
        Ok(files::write_whole(
            &self.local.file,
            &serde_json::to_vec_pretty(&self.stored).at(&self.local.file)?,
        )?)
    }
}

impl Local {
    async fn book(&self) -> Result<Book<'_>> {
        let lock = files::lock(&self.file.with_extension("lock")).await?;
        let saved = std::fs::read(&self.file);
        let mut pulls = match saved.as_deref().map(serde_json::from_slice) {
            Err(error) if error.kind() == ErrorKind::NotFound => Vec::new(),
            Ok(Ok(Stored {
                version: ..=VERSION,
                pulls,
            })) => pulls,
            _ => {
                return Err(Error::Refused(format!(
                    "{} is damaged, or of a newer version",
                    self.file.display()
                )));
            }
        };
        let mut is_behind = false;
        for Entry { pull, merging, .. } in pulls
            .iter_mut()
            .filter(|entry| entry.pull.state == PullState::Open)
        {
            if let Some(commit) = merging
                && let Some(base) = self.repo.tip(&pull.base).await?
                && self.repo.is_ancestor(commit, &base).await.unwrap_or(false)
            {
                pull.state = PullState::Merged(commit.clone());
                is_behind = true;
            }
        }
        let book = Book {
            local: self,
            stored: Stored {
                version: VERSION,
                pulls,
            },
            _lock: lock,
        };
        if is_behind {
            book.save()?;
        }
        Ok(book)
    }

    async fn tip(&self, branch: &str) -> Result<ObjectId> {
        self.repo
            .tip(branch)
            .await?
            .ok_or_else(|| Error::Refused(format!("there is no branch `{branch}`")))
    }
}

#[async_trait]
impl Forge for Local {
    async fn access(&self) -> Result<Access> {
        let default_branch = self
            .repo
            .main_line()
            .await?
            .ok_or_else(|| Error::Refused("the repository has no main branch".into()))?;
        Ok(Access {
            user: self.repo.identity().await.to_string(),
            default_branch,
            may_change_workflows: true,
        })
    }

    async fn remote(&self) -> Result<Remote> {
        Ok(self.repo.remotes().as_remote())
    }

    async fn rules(&self, _: &str) -> Result<Rules> {
        Ok(Rules {
            methods: vec![Method::Squash, Method::Merge],
            ..Rules::default()
        })
    }

    async fn open_pull(&self, new: &NewPull) -> Result<(Pull, Vec<String>)> {
        let mut book = self.book().await?;
        let proposed = self.tip(&new.head).await?;
        self.tip(&new.base).await?;
        let is_it = |pull: &&Pull| {
            pull.state == PullState::Open && pull.head == new.head && pull.base == new.base
        };
        let open = book
            .stored
            .pulls
            .iter()
            .map(|entry| &entry.pull)
            .find(is_it)
            .map(|pull| pull.number);
        let number = open.unwrap_or(book.stored.pulls.len() as u64 + 1);
        if open.is_none() {
            let pull = Pull {
                number,
                url: None,
                head: new.head.clone(),
                base: new.base.clone(),
                is_draft: new.is_draft,
                state: PullState::Open,
            };
            book.stored.pulls.push(Entry {
                pull,
                title: String::new(),
                body: String::new(),
                reviews: BTreeMap::new(),
                merging: None,
                proposed,
            });
        }
        let entry = book.entry(number)?;
        entry.title = new.title.clone();
        entry.body = new.body.clone();
        let pull = entry.pull.clone();
        book.save().map(|()| (pull, Vec::new()))
    }

    /// A person may have merged it with git. The first commit of the base that has the head is then
    /// the merge.
    async fn pull(&self, number: u64) -> Result<Pull> {
        let mut book = self.book().await?;
        let Entry { pull, proposed, .. } = book.entry(number)?;
        let before = (pull.clone(), proposed.clone());
        if pull.state == PullState::Open
            && let (Some(head), Some(base)) = (
                self.repo.tip(&pull.head).await?,
                self.repo.tip(&pull.base).await?,
            )
        {
            match self.repo.landing_of(&head, &base).await? {
                Some(commit)
                    if self
                        .repo
                        .is_ancestor(proposed, &base)
                        .await
                        .unwrap_or(false) =>
                {
                    pull.state = PullState::Merged(commit)
                }
                Some(_) => {}
                None => *proposed = head,
            }
        }
        let now = (pull.clone(), proposed.clone());
        if now != before {
            book.save()?;
        }
        Ok(now.0)
    }

    async fn close_pull(&self, number: u64) -> Result<()> {
        let mut book = self.book().await?;
        let state = &mut book.entry(number)?.pull.state;
        if *state == PullState::Open {
            *state = PullState::Closed;
            book.save()?;
        }
        Ok(())
    }

    async fn review(&self, number: u64, key: &str, _: bool, body: &str) -> Result<()> {
        let mut book = self.book().await?;
        book.entry(number)?
            .reviews
            .entry(key.into())
            .or_insert_with(|| body.into());
        book.save()
    }

    async fn reply(&self, number: u64, _: (&str, &str), key: &str, body: &str) -> Result<()> {
        self.review(number, key, false, body).await
    }

    /// There is no page to write on. A person uses `task fail` or `task reject`.
    async fn comments(&self, number: u64) -> Result<Vec<Comment>> {
        self.book().await?.entry(number).map(|_| Vec::new())
    }

    async fn can_write(&self, user: &str) -> Result<bool> {
        Ok(user == self.repo.identity().await.to_string())
    }

    /// The receipt, which is a note on the commit, is the only status here.
    async fn set_status(&self, _: &ObjectId, _: bool, _: &str) -> Result<()> {
        Ok(())
    }

    async fn ci(&self, _: &ObjectId, _: &[String]) -> Result<Ci> {
        Ok(Ci::Absent)
    }

    async fn failures(&self, _: &ObjectId) -> Result<Vec<Failure>> {
        Ok(Vec::new())
    }

    async fn merge(&self, request: MergeRequest<'_>) -> Result<Merge> {
        let MergeRequest {
            number,
            head,
            method,
            title,
            message,
            ..
        } = request;
        // Notices a merge that a person has made.
        self.pull(number).await?;
        let mut book = self.book().await?;
        let pull = book.entry(number)?.pull.clone();
        match pull.state {
            PullState::Merged(commit) => return Ok(Merge::Done(commit)),
            PullState::Closed => return Ok(Merge::Forbidden("the pull request is closed".into())),
            PullState::Open if self.tip(&pull.head).await? != *head => return Ok(Merge::HeadMoved),
            PullState::Open => {}
        }
        let base = self.tip(&pull.base).await?;
        if request.base.is_some_and(|pinned| *pinned != base) {
            return Ok(Merge::HeadMoved);
        }
        let merged = self.repo.merge(&base, head).await?;
        if !merged.conflicts.is_empty() {
            return Ok(Merge::Conflict);
        }
        let parents = if method == Method::Squash {
            vec![&base]
        } else {
            vec![&base, head]
        };
        let commit = self
            .repo
            .commit_tree(
                &merged.tree,
                &parents,
                &format!("{title}\n\n{message}"),
                self.signs,
            )
            .await?;
        book.entry(number)?.merging = Some(commit.clone());
        book.save()?;
        if let Err(error) = self
            .repo
            .move_branch(&pull.base, Some(&base), &commit)
            .await
        {
            return Ok(match error {
                // The caller looks at the base again, and judges what it finds.
                greenlit_git::Error::Moved(_) => Merge::HeadMoved,
                error => Merge::Forbidden(format!("`{}` could not be moved: {error}", pull.base)),
            });
        }
        book.entry(number)?.pull = Pull {
            is_draft: false,
            state: PullState::Merged(commit.clone()),
            ..pull
        };
        book.save().map(|()| Merge::Done(commit))
    }

    async fn is_queued(&self, _: u64) -> Result<bool> {
        Ok(false)
    }

    async fn dequeue(&self, _: u64) -> Result<()> {
        Ok(())
    }

    async fn labeller(&self, _: u64, _: &str) -> Result<Option<String>> {
        Err(no_issues())
    }

    async fn comment_on_issue(&self, _: u64, _: &str, _: &str) -> Result<()> {
        Err(no_issues())
    }

    async fn issues(&self, _: &str) -> Result<Vec<Issue>> {
        Err(no_issues())
    }

    async fn issue(&self, _: u64) -> Result<Issue> {
        Err(no_issues())
    }
}
