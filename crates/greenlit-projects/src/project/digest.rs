//! A project's digests. Each is stored in the same transaction as the record that its event has
//! been reported.

use greenlit_core::ids;
use greenlit_core::ids::JobName;
use greenlit_core::project::{
    Hold, ItemProgress, ItemState, Project, ProjectProgress, RoundProgress, RoundStatus, Stop,
};
use greenlit_core::task::Task;
use greenlit_core::text::quoted;
use greenlit_error::Result;
use greenlit_notify::{Digest, Kind};
use greenlit_runs::digests;
use greenlit_store::{Profile, Store};
use greenlit_tasks::{TaskService, Team};
use jiff::Timestamp;
use serde_json::json;

use super::directive::check_version;
use super::report::guard;
use super::reports::Reports;

fn url(task: &Task) -> Option<String> {
    task.pull.as_ref()?.url.clone()
}

fn landed(one: &ItemProgress) -> String {
    let unchecked = if one.item.checks.is_empty() {
        format!(" ({})", guard(&one.item))
    } else {
        String::new()
    };
    let waits = if one.state == ItemState::PrOpen {
        ", which waits to be merged"
    } else {
        ""
    };
    format!("{}{unchecked}{waits}: {}", one.item.id, one.item.text)
}

fn evidence(one: &ItemProgress) -> Option<String> {
    let id = &one.item.id;
    let task = one.task.as_ref();
    Some(
        match (one.state, task.and_then(|task| task.landed.as_ref())) {
            (ItemState::Merged, Some(landed)) => {
                format!("{id}: merged as {}", landed.commit.short())
            }
            (ItemState::PrOpen, _) => {
                format!(
                    "{id}: {}",
                    task.and_then(url)
                        .unwrap_or(format!("open, from {}", task?.branch))
                )
            }
            _ if !one.why.is_empty() => format!("{id}: {}. {}", one.word(), one.why),
            _ => return None,
        },
    )
}

pub struct Digests<'a> {
    profile: &'a Profile,
    store: &'a Store,
    team: &'a Team,
    reports: Reports<'a>,
}

impl<'a> Digests<'a> {
    pub fn of(tasks: &'a TaskService<'a>) -> Self {
        Self {
            profile: tasks.inputs.profile,
            store: &tasks.inputs.store,
            team: &tasks.inputs.team,
            reports: Reports::of(tasks),
        }
    }

    fn digest(
        &self,
        progress: &ProjectProgress,
        round: Option<&RoundProgress>,
        kind: Kind,
        event: serde_json::Value,
    ) -> Digest {
        let project = &progress.project;
        let next = self.reports.next(progress, true);
        let mut items: Vec<&ItemProgress> = round.iter().flat_map(|round| &round.items).collect();
        let what_landed = items
            .iter()
            .filter(|one| one.state.has_landed())
            .map(|one| landed(one))
            .collect();
        // What went wrong comes first, since only ten are kept.
        items.sort_by_key(|one| (one.state.is_done(), one.state == ItemState::Waiting));
        let pulls = progress.root.iter().chain(
            items
                .iter()
                .filter(|one| one.state != ItemState::Merged)
                .flat_map(|one| &one.task),
        );
        let regressed: Vec<&str> = items
            .iter()
            .filter(|one| one.state == ItemState::Regressed)
            .map(|one| one.item.id.as_str())
            .collect();
        let place = format!("cd {} &&", quoted(&project.repo));
        Digest {
            key: format!(
                "{}-{}",
                project.id(),
                ids::Digest::of(json!([self.store.repo, event]).to_string()).short()
            ),
            kind,
            project_id: project.id().to_string(),
            project_title: project.signed.plan.title.clone(),
            round: round.map(|round| round.number as u32),
            round_title: round.map_or(String::new(), |round| round.title.clone()),
            version: project.version + 1,
            what_landed,
            evidence: items.iter().filter_map(|one| evidence(one)).collect(),
            likely_cause: items
                .iter()
                .find(|one| one.state.is_missing())
                .map_or(String::new(), |one| format!("{}: {}", one.item.id, one.why)),
            next_step: if next.command.is_empty() {
                next.what
            } else {
                format!("{}\n{place} {}", next.what, next.command)
            },
            how_to_stop: format!(
                "{place} greenlit project {} {}",
                if project.stop.is_some() {
                    "abandon -m REASON"
                } else {
                    "halt"
                },
                project.id()
            ),
            link: pulls
                .filter_map(url)
                .next()
                .or(self
                    .team
                    .forge
                    .as_ref()
                    .map(|hosting| hosting.site.url.to_string()))
                .unwrap_or_default(),
            what_halted: match kind {
                _ if !regressed.is_empty() => {
                    format!(
                        "The advance, because these have regressed: {}.",
                        regressed.join(", ")
                    )
                }
                Kind::Failed => "The round: none of its items passed.".into(),
                _ => String::new(),
            },
        }
    }

    /// Queues a digest for each round that has ended in a way that nobody has been told of, and for
    /// a blocked root.
    pub fn report_rounds(&self, id: &JobName) -> Result<Vec<Digest>> {
        self.store.change_project(id, |project, before| {
            let ended: Vec<&RoundProgress> = before
                .rounds
                .iter()
                .filter(|round| round.is_unreported())
                .collect();
            for one in ended.iter().flat_map(|round| &round.items) {
                project.mark(&one.item.id).reported = one.stamp();
                project.round_ended = Some(Timestamp::now());
            }
            let progress = self.progress_with(project)?;
            let mut digests = Vec::new();
            for round in ended {
                let kind = match round.status {
                    RoundStatus::Complete => Kind::Complete,
                    RoundStatus::PartiallyComplete => Kind::PartiallyComplete,
                    _ if round.needs_review() => Kind::PartiallyComplete,
                    _ => Kind::Failed,
                };
                let digest = self.digest(
                    &progress,
                    Some(round),
                    kind,
                    json!([project.version, round.number]),
                );
                digests.extend(digests::enqueue(
                    self.profile,
                    self.store,
                    digest,
                    &project.signed.job,
                )?);
            }
            if let Some((root, block)) = progress
                .root
                .as_ref()
                .and_then(|root| Some((root, root.block.as_ref()?)))
            {
                let digest = self.digest(
                    &progress,
                    progress.rounds.last(),
                    Kind::Halted,
                    json!([root.id, root.history.len()]),
                );
                let digest = Digest {
                    what_halted: "The project's pull request.".into(),
                    likely_cause: block.reason.clone(),
                    ..digest
                };
                digests.extend(digests::enqueue(
                    self.profile,
                    self.store,
                    digest,
                    &project.signed.job,
                )?);
            }
            Ok(digests)
        })
    }

    fn progress_with(&self, project: &Project) -> Result<ProjectProgress> {
        Ok(ProjectProgress::of(
            project.clone(),
            self.store.tasks_of(project.id())?,
        ))
    }

    /// Records a stop and queues its digest, unless a person has stopped the project already. The
    /// same fault with no progress in between is one event, so a `project run` from cron does not
    /// repeat it.
    pub fn stop(&self, id: &JobName, stop: Stop, version: Option<u64>) -> Result<Option<Digest>> {
        self.store.change_project(id, |project, before| {
            check_version(project, version)?;
            if matches!(
                before.hold(Timestamp::now()),
                Some(Hold::Halted | Hold::Abandoned)
            ) {
                return Ok(None);
            }
            project.stop = Some(stop.clone());
            let progress = self.progress_with(project)?;
            let changes: usize = progress
                .items()
                .flat_map(|one| &one.task)
                .map(|task| task.history.len() + 1)
                .sum();
            let event = json!([
                stop,
                project.signed.at,
                changes,
                stop.by.as_ref().map(|_| project.version)
            ]);
            let round = progress.current().or(progress.rounds.last());
            let digest = self.digest(&progress, round, Kind::Halted, event);
            let what_halted = round.map_or("The project.".into(), |round| {
                format!("The project, at round {}.", round.number)
            });
            let digest = Digest {
                likely_cause: stop.what.to_string(),
                what_halted,
                evidence: [stop.evidence, digest.evidence].concat(),
                ..digest
            };
            digests::enqueue(self.profile, self.store, digest, &project.signed.job)
        })
    }
}
