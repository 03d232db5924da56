//! Putting one commit of a task before the gate: its scope, its close, the checks of merged items,
//! and its siblings' tests.

use std::path::PathBuf;

use futures::future::BoxFuture;
use greenlit_core::approval::DEFERRED;
use greenlit_core::ids::{Digest, ObjectId};
use greenlit_core::money::Usd;
use greenlit_core::outcome::Outcome;
use greenlit_core::record::{Judgement, Request, StageRecord, StageStatus};
use greenlit_core::task::{Role, Task};
use greenlit_core::text;
use greenlit_error::{Error, Result};
use greenlit_git::Repo;
use greenlit_runs::Controls;
use greenlit_runs::question::GateQuery;
use greenlit_runs::venue::{self, Venue};
use greenlit_store::{Profile, Store, ledger, records};
use greenlit_trust::claim::{Claim, Site};
use greenlit_trust::grants::Approval;
use greenlit_trust::{Green, JobFile};
use serde_json::Value;

use crate::branches::{Branches, Conflict};
use crate::merged_work::{KeptCheck, Loss};
use crate::{budget, request};

pub struct Hearing<'a> {
    pub profile: &'a Profile,
    pub controls: Controls<'a>,
    pub repo: &'a Repo,
    pub store: &'a Store,
    pub branches: &'a Branches<'a>,
    pub task: &'a Task,
    pub signed: (JobFile, Approval),
    pub venue: Venue,
    /// Where the commit leaves the task's base.
    pub fork: ObjectId,
}

/// What the gate made of a commit, before anything is signed.
pub struct Findings {
    request: Request,
    pub judgement: Judgement,
    pub site: Site,
    green: Option<Green>,
    pub losses: Vec<Loss>,
}

impl Findings {
    /// The gate's own green, unless something more has been found against the commit.
    pub fn proof(&self) -> Result<Option<Green>> {
        if !self.judgement.is_green() || !self.losses.is_empty() {
            return Ok(None);
        }
        self.green
            .clone()
            .map(Some)
            .ok_or_else(|| Error::BadReceipt("the gate gave no proof of its green".into()))
    }
}

impl Hearing<'_> {
    pub async fn request(&self, seed: &ObjectId) -> Result<Request> {
        let mut request = request::for_task(
            &self.profile.home,
            self.branches,
            self.task,
            &self.signed,
            &self.venue,
            seed,
            Role::Dev,
        )
        .await?;
        let siblings = request::siblings(self.task, &self.fork);
        request
            .task
            .iter_mut()
            .for_each(|brief| brief.siblings = siblings.cloned());
        Ok(request)
    }

    pub fn claim(&self, found: &Findings) -> Result<Claim> {
        Ok(Claim::about(
            &found.request,
            &found.judgement,
            found.site.clone(),
            ledger::spend(self.store, self.task)?,
        ))
    }

    /// For judging `seed` with these checks after the job's own close. `None` where a close cannot
    /// hold that many.
    async fn request_with(&self, checks: &[KeptCheck], seed: &ObjectId) -> Result<Option<Request>> {
        let mut request = self.request(seed).await?;
        if !checks.is_empty() {
            let stages: Vec<Value> = checks.iter().map(|check| check.stage.clone()).collect();
            let Ok(job) = request.job.with_stages(&stages) else {
                return Ok(None);
            };
            request.job = job;
        }
        Ok(Some(request.narrowed()))
    }

    /// Asks about `head` with the `kept` checks, as many at a time as a close holds. One that fails
    /// is set aside as a loss and the rest are asked again, so that the owner hears of all at once.
    pub fn hear<'s>(
        &'s self,
        mut kept: Vec<KeptCheck>,
        head: &'s ObjectId,
    ) -> BoxFuture<'s, Result<Findings>> {
        Box::pin(async move {
            let mut losses = Vec::new();
            let mut at_once = kept.len();
            loop {
                let asked = &kept[..at_once.min(kept.len())];
                let Some(request) = self.request_with(asked, head).await? else {
                    at_once = asked.len() * 3 / 4;
                    if at_once == 0 {
                        let what = "the job's close has no room for the checks of the merged items";
                        return Err(Error::refused(
                            what,
                            "join some of its stages, and sign the plan again",
                        ));
                    }
                    continue;
                };
                let found = self.judge(request).await?;
                let judgement = &found.judgement;
                let red = judgement
                    .first_red()
                    .filter(|_| judgement.review.is_none() && !judgement.inconclusive);
                let place = red.and_then(|red| {
                    asked
                        .iter()
                        .position(|check| check.stage["name"] == *red.name)
                });
                if let Some((red, place)) = red.zip(place) {
                    let check = kept.remove(place);
                    if !self.failed_already(&check).await? {
                        losses.push(Loss::of_a_check(&check, red));
                    }
                } else if judgement.is_green() && asked.len() < kept.len() {
                    kept.drain(..at_once);
                } else {
                    return Ok(Findings { losses, ..found });
                }
            }
        })
    }

    /// Whether a check fails on the base too, as after a person's push. That is not this task's
    /// doing, and the root answers for it.
    async fn failed_already(&self, check: &KeptCheck) -> Result<bool> {
        if !self.repo.is_ancestor(&check.commit, &self.fork).await? {
            return Ok(false);
        }
        let Some(request) = self
            .request_with(std::slice::from_ref(check), &self.fork)
            .await?
        else {
            return Ok(false);
        };
        let found = self.ask(request, false).await?;
        Ok(found
            .judgement
            .first_red()
            .is_some_and(|red| check.stage["name"] == *red.name))
    }

    /// Of the request's seed.
    async fn judge(&self, request: Request) -> Result<Findings> {
        if let Some(judgement) = self.out_of_scope(&request).await? {
            return Ok(Findings {
                request,
                judgement,
                site: Site::default(),
                green: None,
                losses: Vec::new(),
            });
        }
        let first = self.ask(request, false).await?;
        Ok(Findings {
            judgement: self
                .with_siblings_tests(first.judgement, &first.request)
                .await?,
            ..first
        })
    }

    /// A run keeps such changes out of its candidate. A commit that was made by hand can only be
    /// refused.
    async fn out_of_scope(&self, request: &Request) -> Result<Option<Judgement>> {
        let tree = self.repo.tree_of(&request.seed).await?;
        let carried = match &self.task.carried {
            Some(carried) => self.repo.merge(&self.fork, &carried.commit).await?,
            None => Conflict {
                tree: self.fork.clone(),
                conflicts: Vec::new(),
            },
        };
        let mut strays = self.repo.changed_paths(&carried.tree, &tree).await?;
        strays.retain(|path| {
            !carried.conflicts.contains(path) && !request.job.write_scope.matches(path)
        });
        let line =
            |path: &PathBuf| format!("CHANGED {}\n", text::visible_name(&path.to_string_lossy()));
        let evidence: String = strays.iter().take(60).map(line).collect();
        let stage = StageRecord::new(
            "scope",
            StageStatus::Red,
            "it changes files outside the task's write scope".into(),
        );
        let stage = StageRecord {
            failure: Some(Digest::of(&evidence)),
            evidence,
            ..stage
        };
        Ok((!strays.is_empty()).then(|| Judgement::new(tree, vec![stage])))
    }

    /// A rubric's judge is paid from the task's budgets.
    async fn ask(&self, request: Request, only_tests: bool) -> Result<Findings> {
        let query = GateQuery {
            only_tests,
            ..GateQuery::new(None, "task")
        };
        let mut paid = request.clone();
        let has_a_judge = !query.only_tests && request.job.rubrics().next().is_some();
        let charge = has_a_judge
            .then(|| records::new_id(&self.profile.home))
            .transpose()?;
        if let Some(charge) = &charge {
            // With no money left, quotes that are stored can still pass.
            paid.job.budget =
                match budget::prepay(self.store, self.task, charge, request.job.budget) {
                    Err(Error::Stopped { .. } | Error::Verb(_)) => Usd::ZERO,
                    cap => cap?,
                };
        }
        let subject = (self.repo, &paid, &self.signed.0.hidden);
        let answer =
            venue::judge_at(self.profile, &self.venue, subject, query, self.controls).await;
        if let Some(charge) = &charge {
            ledger::charge(
                self.store,
                self.task,
                charge,
                paid.job.budget,
                Some(answer.spend),
            )?;
        }
        Ok(Findings {
            request,
            judgement: answer.verdict?,
            site: answer.site,
            green: answer.green,
            losses: Vec::new(),
        })
    }

    /// The baseline does not protect the tests that siblings have added. Where the task touches
    /// what they changed, or any protected file, the stages that run tests are asked again with the
    /// parent's branch as the baseline.
    async fn with_siblings_tests(&self, first: Judgement, request: &Request) -> Result<Judgement> {
        let repo = self.repo;
        let Some(fork) = request::siblings(self.task, &self.fork).filter(|_| first.is_green())
        else {
            return Ok(first);
        };
        let theirs = repo.changed_paths(&request.baseline, fork).await?;
        let ours = repo.changed_paths(fork, &request.seed).await?;
        let is_touchy = |path: &PathBuf| {
            theirs.contains(path)
                || first
                    .protected
                    .first
                    .iter()
                    .any(|protected| path == protected)
        };
        let is_at_risk =
            ours.iter().any(is_touchy) || first.protected.total > first.protected.first.len();
        // The first judgement says whether `setup` reads the siblings' work, unless this task has
        // undone some of it.
        let since = repo.changed_paths(&request.baseline, &request.seed).await?;
        let may_read_theirs = first.set_up_again || theirs.iter().any(|path| !since.contains(path));
        let mut again = Request {
            baseline: fork.clone(),
            ..request.clone()
        };
        if let Some(brief) = &mut again.task {
            brief.has_workers_baseline =
                may_read_theirs && first.approved_by.as_ref().is_none_or(|by| by == DEFERRED);
        }
        let tests = GateQuery {
            only_tests: true,
            ..GateQuery::new(None, "")
        }
        .narrow(&again, repo)
        .await?
        .job
        .close;
        if theirs.is_empty() || tests.is_empty() || !is_at_risk {
            return Ok(first);
        }
        match self.ask(again, true).await.map(|second| second.judgement) {
            Ok(second) if second.is_green() => Ok(Judgement {
                approved_by: first.approved_by.clone().or(second.approved_by),
                ..first
            }),
            // The close does not run on the parent's branch, so it has no tests to keep. This task
            // may be what mends it.
            Err(Error::Stopped {
                outcome: Outcome::CloseRed,
                ..
            }) => Ok(first),
            second => second,
        }
    }
}
