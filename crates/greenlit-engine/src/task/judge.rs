//! Asking the gate about a task's branch.

use std::path::PathBuf;

use futures::future::LocalBoxFuture;
use greenlit_core::ids::{Digest, ObjectId};
use greenlit_core::money::Usd;
use greenlit_core::record::{Backend, Judgement, Request, StageRecord, StageStatus};
use greenlit_core::task::{Approved, Cause, Judged, Role, Terms};
use greenlit_core::text;
use greenlit_gate::Hidden;
use greenlit_git::{At, files};
use serde_json::{Value, json};

use super::body;
use super::branch::Conflict;
use super::held::Held;
use super::merged_work::{self, KeptCheck, Loss};
use crate::receipt::Claim;
use crate::signing::Approval;
use crate::venue::{Asking, Site, Venue};
use crate::{Error, JobFile, Result};

const NEEDS_REVIEW: &str = "It passes its own tests, and changes protected content. The owner can allow that with `unblock --approve`.";
const NEEDS_SETUP: &str = "It changes what `setup` reads, and `setup` needs its secrets or its network. With `unblock --approve`, the owner lets its code have those.";
const UNSTABLE: &str = "It fails only for tests that are unstable without it too. Mend them, or sign the job with them in its `quarantine`.";

const UNDOES_WORK: &str = "If that is meant, the owner can allow it with `unblock --approve`.";

/// What the gate made of a branch, before anything is signed.
struct Hearing {
    request: Request,
    judgement: Judgement,
    site: Site,
    /// Found only where the judgement is green.
    losses: Vec<Loss>,
}

impl Held<'_> {
    /// For judging `seed`, or for a run from it.
    pub async fn request<W>(
        &self,
        (file, approval): &(JobFile, Approval),
        venue: &Venue<W>,
        seed: &ObjectId,
        role: Role,
    ) -> Result<Request> {
        let (desk, task) = (self.desk, &self.task);
        let terms = Terms {
            task: task.id.clone(),
            role,
            goal: body::brief(task),
            limits: task.limits.clone(),
            question: None,
            has_workers_baseline: false,
            item: task.part.as_ref().and_then(|part| part.item.clone()),
        };
        let commits = (seed.clone(), self.baseline(seed).await?);
        Ok(venue.host(Request {
            job_file: Some(file.path.clone()),
            signer: approval.signer.clone(),
            hidden: file.hidden.hashes(),
            task: Some(terms),
            ..Request::new(
                desk.engine.new_id()?,
                file.job.clone(),
                desk.repo.root(),
                commits,
                venue.backend(),
            )
        }))
    }

    /// The last commit that a person accepted. Two rungs that merge cleanly hold nothing else.
    pub async fn baseline(&self, head: &ObjectId) -> Result<ObjectId> {
        let (desk, repo) = (self.desk, &self.desk.repo);
        let fork = desk
            .fork(head, &desk.tip(&self.task.main_line).await?)
            .await?;
        let Some(carried) = &self.task.carried else {
            return Ok(fork);
        };
        let merged = repo.merge(&fork, &carried.commit).await?;
        Ok(
            if merged.conflicts.is_empty() && merged.tree == repo.tree_of(head).await? {
                head.clone()
            } else {
                fork
            },
        )
    }

    /// Says whether `head` is green, which then has a receipt. Nothing is run for a tree that has passed on the same terms.
    pub async fn judge(&mut self, head: &ObjectId) -> Result<bool> {
        let (desk, repo) = (self.desk, &self.desk.repo);
        let signed = self.signed().await?;
        let venue = desk
            .engine
            .venue_to_judge(&signed, desk.controls.backend)
            .await?;
        let request = self
            .request(&signed, &venue, head, Role::Dev)
            .await?
            .narrowed();
        let (tree, fork) = (repo.tree_of(head).await?, self.fork_of(head).await?);
        let is_confined = request.backend != Backend::None;
        let own = self
            .task
            .part
            .as_ref()
            .map(|part| part.stages.clone())
            .unwrap_or_default();
        let kept =
            merged_work::checks_in_force(desk, &self.task, &own, head, &request.baseline).await?;
        let mut terms = json!([
            is_confined,
            request.job.hash(),
            request.hidden,
            request.baseline,
            fork,
            tree
        ])
        .to_string();
        terms.extend(kept.iter().map(|check| check.stage.to_string()));
        let key = Digest::of(terms);
        // A fleet's machines choose for themselves to do without a sandbox. That choice does not hold for this one.
        let holds = |green: &Judged| {
            green.key == key && (request.fleet || !is_confined || green.sandbox != Backend::None)
        };
        let (judgement, sandbox) = match self
            .task
            .green()
            .filter(|green| holds(green) && self.receipt_file().exists())
        {
            Some(green) => {
                if green.commit != *head {
                    self.pass_receipt_to(head).await?;
                }
                (green.judgement.clone(), green.sandbox)
            }
            None => {
                let mut hearing = self.hear(&signed, &venue, kept, head, &fork).await?;
                if hearing.judgement.is_green() {
                    hearing
                        .losses
                        .extend(merged_work::dropped_work(desk, &self.task, &fork, head).await?);
                    let told = std::mem::replace(
                        &mut self.task.losses,
                        merged_work::keys(&hearing.losses),
                    );
                    hearing.judgement =
                        merged_work::with_losses(hearing.judgement, &hearing.losses, &told);
                }
                if hearing.judgement.is_green() {
                    files::write_whole(
                        &self.receipt_file(),
                        &self.attach_receipt(&hearing).await?,
                    )?;
                }
                (
                    hearing.judgement,
                    hearing
                        .site
                        .sandbox
                        .map_or(request.backend, |found| found.backend),
                )
            }
        };
        self.task.self_verified = judgement.is_green();
        self.task.judged = Some(Judged {
            commit: head.clone(),
            key,
            sandbox,
            judgement,
        });
        Ok(self.task.self_verified)
    }

    /// Whether `head` is green with these items' checks in place of the task's own. It then has a receipt as its note.
    pub fn judge_with<'a>(
        &'a self,
        checks: &'a [Value],
        head: &'a ObjectId,
    ) -> LocalBoxFuture<'a, Result<bool>> {
        Box::pin(async move {
            let (desk, project) = (
                self.desk,
                self.task.part.as_ref().map_or("", |part| &part.project),
            );
            let signed = desk.signed_in_project(project, checks).await?;
            let venue = desk
                .engine
                .venue_to_judge(&signed, desk.controls.backend)
                .await?;
            let kept = merged_work::checks_in_force(
                desk,
                &self.task,
                checks,
                head,
                &self.baseline(head).await?,
            )
            .await?;
            let hearing = self
                .hear(&signed, &venue, kept, head, &self.fork_of(head).await?)
                .await?;
            let is_green = hearing.judgement.is_green() && hearing.losses.is_empty();
            if is_green {
                self.attach_receipt(&hearing).await?;
            }
            Ok(is_green)
        })
    }

    async fn attach_receipt(
        &self,
        Hearing {
            request,
            judgement,
            site,
            ..
        }: &Hearing,
    ) -> Result<Vec<u8>> {
        let desk = self.desk;
        let claim = Claim::about(
            request,
            judgement,
            site.clone(),
            desk.store.spend(&self.task)?,
        );
        desk.engine.attach(&desk.repo, &request.seed, claim).await
    }

    /// For judging `seed` with these checks after the job's own close. `None` where a close cannot hold that many.
    async fn request_with(
        &self,
        signed: &(JobFile, Approval),
        venue: &Venue,
        checks: &[KeptCheck],
        seed: &ObjectId,
    ) -> Result<Option<Request>> {
        let mut request = self.request(signed, venue, seed, Role::Dev).await?;
        if !checks.is_empty() {
            let stages: Vec<Value> = checks.iter().map(|check| check.stage.clone()).collect();
            let Ok(job) = request.job.with_stages(&stages) else {
                return Ok(None);
            };
            request.job = job;
        }
        Ok(Some(request.narrowed()))
    }

    /// Asks about `head` with the `kept` checks, as many at a time as a close holds. One that fails is set aside as a
    /// loss and the rest are asked again, so that the owner hears of all at once.
    fn hear<'a>(
        &'a self,
        signed: &'a (JobFile, Approval),
        venue: &'a Venue,
        mut kept: Vec<KeptCheck>,
        head: &'a ObjectId,
        fork: &'a ObjectId,
    ) -> LocalBoxFuture<'a, Result<Hearing>> {
        Box::pin(async move {
            let mut losses = Vec::new();
            let mut at_once = kept.len();
            loop {
                let asked = &kept[..at_once.min(kept.len())];
                let Some(request) = self.request_with(signed, venue, asked, head).await? else {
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
                let (judgement, site) = self
                    .judge_anew(&request, venue, &signed.0.hidden, fork)
                    .await?;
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
                    if !self.failed_already(signed, venue, &check, fork).await? {
                        losses.push(Loss::of_a_check(&check, red));
                    }
                } else if judgement.is_green() && asked.len() < kept.len() {
                    kept.drain(..at_once);
                } else {
                    return Ok(Hearing {
                        request,
                        judgement,
                        site,
                        losses,
                    });
                }
            }
        })
    }

    /// Whether a check fails on the base too, as after a person's push. That is not this task's doing, and the root
    /// answers for it.
    async fn failed_already(
        &self,
        signed: &(JobFile, Approval),
        venue: &Venue,
        check: &KeptCheck,
        fork: &ObjectId,
    ) -> Result<bool> {
        if !self.desk.repo.is_ancestor(&check.commit, fork).await? {
            return Ok(false);
        }
        let Some(request) = self
            .request_with(signed, venue, std::slice::from_ref(check), fork)
            .await?
        else {
            return Ok(false);
        };
        let (judgement, _) = self.ask((&request, &signed.0.hidden), venue, false).await?;
        Ok(judgement
            .first_red()
            .is_some_and(|red| check.stage["name"] == *red.name))
    }

    /// The judgement of the request's seed.
    async fn judge_anew(
        &self,
        request: &Request,
        venue: &Venue,
        hidden: &Hidden,
        fork: &ObjectId,
    ) -> Result<(Judgement, Site)> {
        if let Some(red) = self
            .out_of_scope(request, fork, &self.desk.repo.tree_of(&request.seed).await?)
            .await?
        {
            return Ok((red, Site::default()));
        }
        let (first, site) = self.ask((request, hidden), venue, false).await?;
        Ok((
            self.with_siblings_tests(first, (request, hidden), venue, fork)
                .await?,
            site,
        ))
    }

    /// A run keeps such changes out of its candidate. A commit that was made by hand can only be refused.
    async fn out_of_scope(
        &self,
        request: &Request,
        fork: &ObjectId,
        tree: &ObjectId,
    ) -> Result<Option<Judgement>> {
        let repo = &self.desk.repo;
        let carried = match &self.task.carried {
            Some(carried) => repo.merge(fork, &carried.commit).await?,
            None => Conflict {
                tree: fork.clone(),
                conflicts: Vec::new(),
            },
        };
        let mut changed = repo.changed_paths(&carried.tree, tree).await?;
        changed.retain(|path| !carried.conflicts.contains(path));
        let strays = changed
            .iter()
            .filter(|path| !request.job.write_scope.matches(path));
        let evidence: String = strays
            .take(60)
            .map(|path| format!("CHANGED {}\n", text::visible_name(&path.to_string_lossy())))
            .collect();
        let stage = StageRecord::new(
            "scope",
            StageStatus::Red,
            "it changes files outside the task's write scope".into(),
        );
        Ok((!evidence.is_empty()).then(|| {
            Judgement::new(
                tree.clone(),
                vec![StageRecord {
                    failure: Some(Digest::of(&evidence)),
                    evidence,
                    ..stage
                }],
            )
        }))
    }

    async fn ask(
        &self,
        (request, hidden): (&Request, &Hidden),
        venue: &Venue,
        only_tests: bool,
    ) -> Result<(Judgement, Site)> {
        let (desk, engine) = (self.desk, self.desk.engine);
        let ask = async |by| {
            let (mut request, asking) = (
                request.clone(),
                Asking {
                    only_tests,
                    ..Asking::new(by, "task")
                },
            );
            let charge = (!only_tests && request.job.rubrics().next().is_some())
                .then(|| engine.new_id())
                .transpose()?;
            if let Some(charge) = &charge {
                // With no money left, quotes that are stored can still pass.
                request.job.budget = match self.prepay(charge, request.job.budget) {
                    Err(Error::Stopped { .. } | Error::Verb(_)) => Usd::ZERO,
                    cap => cap?,
                };
            }
            let alone = engine
                .judge_at(venue, (&desk.repo, &request, hidden), asking, desk.controls)
                .await;
            if let Some(charge) = &charge {
                desk.store
                    .charge(&self.task, charge, request.job.budget, Some(alone.spend))?;
            }
            Ok::<_, Error>((alone.verdict?, alone.site))
        };
        let first = ask(None).await?;
        match self.approver(&first.0, &request.seed).await? {
            Some(by) => ask(Some(by)).await,
            None => Ok(first),
        }
    }

    /// The baseline does not protect the tests that siblings have added. Where the task touches what they changed, or any
    /// protected file, the stages that run tests are asked again with the parent's branch as the baseline.
    async fn with_siblings_tests(
        &self,
        first: Judgement,
        (request, hidden): (&Request, &Hidden),
        venue: &Venue,
        fork: &ObjectId,
    ) -> Result<Judgement> {
        let stacked_on = self
            .task
            .part
            .as_ref()
            .and_then(|part| part.stacked_on.as_ref());
        let Some(fork) = self
            .task
            .parent()
            .map(|_| fork)
            .or(stacked_on)
            .filter(|_| first.is_green())
        else {
            return Ok(first);
        };
        let repo = &self.desk.repo;
        let (theirs, ours) = (
            repo.changed_paths(&request.baseline, fork).await?,
            repo.changed_paths(fork, &request.seed).await?,
        );
        let is_touchy = |path: &PathBuf| {
            theirs.contains(path)
                || first
                    .protected
                    .first
                    .iter()
                    .any(|protected| path == protected)
        };
        let mut again = Request {
            baseline: fork.clone(),
            ..request.clone()
        };
        // The first judgement says whether `setup` reads the siblings' work, unless this task has undone some of it.
        let since = repo.changed_paths(&request.baseline, &request.seed).await?;
        let may_read_theirs = first.set_up_again || theirs.iter().any(|path| !since.contains(path));
        let is_confined = may_read_theirs && first.approved_by.is_none();
        again
            .task
            .iter_mut()
            .for_each(|terms| terms.has_workers_baseline = is_confined);
        let tests = Asking {
            only_tests: true,
            ..Asking::new(None, "")
        }
        .narrow(&again, repo)
        .await?
        .job
        .close;
        if theirs.is_empty()
            || tests.is_empty()
            || !(ours.iter().any(is_touchy) || first.protected.total > first.protected.first.len())
        {
            return Ok(first);
        }
        match self
            .ask((&again, hidden), venue, true)
            .await
            .map(|(second, _)| second)
        {
            Ok(second) if second.is_green() => Ok(Judgement {
                approved_by: first.approved_by.clone().or(second.approved_by),
                ..first
            }),
            // The close does not run on the parent's branch, so it has no tests to keep. This task may be what mends it.
            Err(Error::Stopped {
                outcome: greenlit_core::outcome::Outcome::CloseRed,
                ..
            }) => Ok(first),
            second => second,
        }
    }

    /// The protected files of a judgement, as a commit has them.
    pub async fn approval(
        &self,
        by: &str,
        judgement: &Judgement,
        commit: &ObjectId,
    ) -> Result<Approved> {
        let listing = self.desk.repo.listing(commit).await?;
        let file = |path: &String| {
            (
                path.clone(),
                listing
                    .get(std::path::Path::new(path))
                    .map(|entry| entry.id.clone()),
            )
        };
        let mut files: std::collections::BTreeMap<_, _> =
            judgement.protected.first.iter().map(file).collect();
        // Where there are too many to list, the approval is for this tree alone.
        files.extend(
            (judgement.protected.total > files.len())
                .then(|| (".".to_owned(), Some(judgement.tree.clone()))),
        );
        let losses = merged_work::loss_in(&self.task)
            .map(|_| self.task.losses.clone())
            .unwrap_or_default();
        Ok(Approved {
            by: by.to_owned(),
            files,
            losses,
        })
    }

    /// An approval holds in the whole tree of tasks, for files that are still as the owner saw them.
    async fn approver(&self, judgement: &Judgement, commit: &ObjectId) -> Result<Option<String>> {
        if judgement.review.is_none() {
            return Ok(None);
        }
        let (needed, tree) = (
            self.approval("", judgement, commit).await?.files,
            self.desk.store.tree(self.task.root())?,
        );
        let given: Vec<&Approved> = tree
            .iter()
            .chain([&self.task])
            .flat_map(|task| &task.approved)
            .collect();
        let by = needed.iter().map(|(path, id)| {
            given
                .iter()
                .find(|approved| approved.files.get(path) == Some(id))
        });
        Ok(by
            .collect::<Option<Vec<_>>>()
            .and_then(|all| all.last().map(|approved| approved.by.clone())))
    }

    /// After a verdict that is not green: blocks the task, and says so, if only a person can mend that.
    pub fn block_for_review(&mut self) -> bool {
        let reason = match self.task.judged.as_ref().map(|judged| &judged.judgement) {
            Some(judgement) if judgement.inconclusive => UNSTABLE.into(),
            Some(judgement) if judgement.awaits_setup() => NEEDS_SETUP.into(),
            Some(judgement) if judgement.review.is_some() => match merged_work::loss_in(&self.task)
            {
                Some(loss) => format!("It undoes merged work: {}. {UNDOES_WORK}", loss.summary),
                None => NEEDS_REVIEW.into(),
            },
            _ => return false,
        };
        self.block(Cause::NeedsReview, reason, "greenlit", "needs-review");
        true
    }

    pub fn turn_back(&mut self) {
        if !self.block_for_review() {
            let red = self
                .task
                .judged
                .as_ref()
                .and_then(|judged| judged.judgement.first_red());
            let why = red.map(|red| {
                format!(
                    "The check `{}` failed: {}.\n{}",
                    red.name, red.summary, red.evidence
                )
            });
            self.tell_next_run(&why.unwrap_or_default());
            self.revise("greenlit", "a red at the gate");
        }
    }

    pub fn receipt_file(&self) -> PathBuf {
        self.desk
            .dir
            .join("receipts")
            .join(format!("{}.json", self.task.id))
    }

    pub async fn pass_receipt_to(&self, commit: &ObjectId) -> Result<()> {
        let file = self.receipt_file();
        Ok(files::write_whole(
            &file,
            &self
                .desk
                .engine
                .reissue(&self.desk.repo, &std::fs::read(&file).at(&file)?, commit)
                .await?,
        )?)
    }
}
