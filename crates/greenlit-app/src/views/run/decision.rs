//! What a run's door says: where it stands, what is doubted, and which work all that is about.

use greenlit_core::approval::{Approved, WHOLE_TREE};
use greenlit_core::best_of::Standing;
use greenlit_core::cost::Cost;
use greenlit_core::door::{Status, Verb};
use greenlit_core::doubt::Doubt;
use greenlit_core::event::Decision;
use greenlit_core::ids::{ObjectId, RunId, TaskId};
use greenlit_core::record::{Defence, Judgement};
use greenlit_core::state::RunState;
use greenlit_core::{text, words};
use greenlit_store::{Profile, Run, repositories};
use schemars::JsonSchema;
use serde::Serialize;

use crate::views::badge::Badge;

/// The branch that `accept` would move.
pub struct Target {
    pub branch: String,
    /// It is not where the run began.
    pub has_moved: bool,
}

impl Target {
    pub async fn of(profile: &Profile, run: &Run) -> Option<Self> {
        let request = Some(&run.state.request)
            .filter(|request| run.verbs().contains(&Verb::Accept) && !request.snapshot)?;
        let repo = repositories::of_run(profile, request).await.ok()?;
        let branch = repo.current_branch().await.ok()??;
        let began = request.uncommitted_on.as_ref().unwrap_or(&request.baseline);
        let tip = repo.tip(&branch).await.ok().flatten();
        Some(Self {
            has_moved: tip.is_some_and(|tip| tip != *began),
            branch,
        })
    }
}

/// Two commits, whose difference is the work.
#[derive(Clone, PartialEq, Eq, Serialize, JsonSchema)]
pub struct Span {
    pub from: ObjectId,
    pub to: ObjectId,
}

/// What landed, or else its newest work, or else what it took over from the run before.
pub fn span(run: &Run) -> Option<Span> {
    let state = &run.state;
    let request = &state.request;
    let (from, to) = match (state.landed(), &state.candidate) {
        (Some((onto, commit, _)), _) => (onto, commit),
        (None, Some(newest)) => (&request.baseline, &newest.commit),
        (None, None) => (&request.baseline, &request.seed),
    };
    (from != to).then(|| Span {
        from: from.clone(),
        to: to.clone(),
    })
}

/// The gate's word on the work that the door shows.
pub fn judgement(state: &RunState) -> Option<&Judgement> {
    state
        .landed()
        .map(|(.., landed)| landed)
        .or(state.judgement())
}

#[derive(Serialize, JsonSchema)]
struct Checks {
    title: String,
    judgement: Judgement,
}

#[derive(Serialize, JsonSchema)]
struct Approval {
    by: String,
    files: Vec<String>,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Rival {
    run: RunId,
    worker: String,
    badge: Badge,
    doubts: usize,
    /// How many of the others' new tests it was tried with, and passed.
    others_tried: usize,
    others_passed: usize,
    lines: u64,
    cost: Cost,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct AtTheDoor {
    /// What was decided, or what is being asked.
    lead: String,
    /// The run or the task that this one has given way to.
    next_run: Option<RunId>,
    next_task: Option<TaskId>,
    /// Why the last decision was not carried out.
    refusals: Vec<String>,
    /// What else bears on a decision, or on reading the diff.
    remarks: Vec<String>,
    /// Null where there is no work.
    span: Option<Span>,
    /// The one that counts comes first.
    checks: Vec<Checks>,
    /// What the findings of the work mean.
    about_findings: Option<String>,
    /// What its changes to protected files mean.
    about_protected: Option<String>,
    /// Oldest first. They last through reruns, and a branch that moves.
    approvals: Vec<Approval>,
    /// Where there were several candidates: all of them, best first.
    rivals: Vec<Rival>,
}

fn lead(run: &Run) -> String {
    let state = &run.state;
    match (
        state.decision.as_ref().map(|(decision, _)| decision),
        run.status,
    ) {
        (
            Some(Decision::Accept {
                originals: Some(folder),
                ..
            }),
            _,
        ) => format!(
            "Accepted. The files are written back, and the originals are in {}.",
            folder.display()
        ),
        (Some(Decision::Accept { commit, branch, .. }), _) => {
            format!("Accepted. `{}` is on `{branch}`.", commit.short())
        }
        (Some(Decision::Reject { reason }), _) => format!("Rejected: {reason}"),
        (Some(Decision::Rerun { feedback, .. }), _) => format!("It was rerun: {feedback}"),
        (Some(Decision::Outdone { .. }), _) => "It gave way to another candidate.".into(),
        (Some(Decision::Deliver { .. }), _) if run.is_returned() => {
            format!("Its task was given up. {}", words::question(state))
        }
        (Some(Decision::Deliver { .. }), _) => "It has gone to its task.".into(),
        (Some(Decision::Answered), _) => "It only answered a question, and changed nothing.".into(),
        (_, Status::Paused) => "Paused. It keeps for 60 days.".into(),
        (_, Status::Expired) => "It was paused for more than 60 days, and has expired.".into(),
        (_, Status::Running) => "It is still running.".into(),
        _ if state.request.task.is_some() => "Its task decides about it.".into(),
        (_, Status::Interrupted) => "Its process ended before it did. Should it go on?".into(),
        _ => words::question(state).into(),
    }
}

fn remarks(run: &Run, target: Option<&Target>) -> Vec<String> {
    let state = &run.state;
    let request = &state.request;
    let mut all = Vec::new();
    if let Some((onto, ..)) = state
        .landed()
        .filter(|(onto, ..)| **onto != request.baseline)
    {
        all.push(format!(
            "The branch had moved to `{}`, so the work was judged again on top of that. The diff, the stages and the receipt here are of the commit that landed.",
            onto.short()
        ));
    }
    if let Some(Target { branch, .. }) =
        target.filter(|it| it.has_moved && state.unlanded.is_none())
    {
        all.push(format!(
            "`{branch}` has moved since the run began. Accepting judges the work again, on top of it."
        ));
    }
    if request.uncommitted_on.is_some() && target.is_some() {
        all.push("Accepting also commits what you had not committed when the run began.".into());
    }
    if request.is_rebased && run.status == Status::Waiting {
        let why = request.feedback.last().map_or("", String::as_str);
        all.push(format!("Nothing has been accepted yet. {why}"));
    }
    let is_carried = request.rerun_of.is_some() && request.seed != request.baseline;
    match run.work() {
        None if is_carried && state.candidate.is_none() => {
            all.push("The diff is the work that it took over from the run before.".into())
        }
        Some(work) if state.judgement_of(&work.tree).is_none() => {
            all.push("This work has not been judged.".into())
        }
        Some(_) if is_carried => {
            all.push("The diff includes the work that it took over from the run before.".into())
        }
        _ => {}
    }
    all
}

fn checks(run: &Run) -> Vec<Checks> {
    let state = &run.state;
    let one = |title: String, judgement: &Judgement| Checks {
        title,
        judgement: judgement.clone(),
    };
    if let Some((_, commit, landed)) = state.landed() {
        return vec![one(
            format!("Stages, on {} as it landed", commit.short()),
            landed,
        )];
    }
    let refused = state
        .unlanded
        .iter()
        .filter(|_| run.status != Status::Accepted);
    let on_top = refused.filter_map(|refusal| {
        let place = refusal.branch.as_deref().unwrap_or("your files");
        Some(one(
            format!("Stages, on top of {place}"),
            refusal.judgement.as_ref()?,
        ))
    });
    let title = match state.attempts.len() {
        0 if state.prepared.is_some() => "Stages, after prepare".into(),
        0 => "Stages, before any change".into(),
        last => format!("Stages, on attempt {last}"),
    };
    on_top
        .chain(state.judgement().map(|own| one(title, own)))
        .collect()
}

fn approved(judgement: &Judgement) -> String {
    judgement
        .approved_by
        .iter()
        .map(|by| format!(" Approved by {by}."))
        .collect()
}

pub(crate) fn about_findings(judgement: &Judgement) -> Option<String> {
    let doubt = judgement.findings.iter().map(Doubt::of_finding).min()?;
    Some(format!("The work {}.{}", doubt.what(), approved(judgement)))
}

fn about_protected(judgement: &Judgement) -> Option<String> {
    if judgement.awaits_setup() {
        return Some("Setup reads files that the work changed. If you allow that, it runs this work's code with its secrets and the whole network.".into());
    } else if judgement.protected.total == 0 {
        return None;
    }
    let stages = || judgement.stages.iter();
    let then = if judgement.approved_by.is_some() {
        approved(judgement)
    } else if judgement.review.is_some()
        && stages().any(|it| it.caught_by == Some(Defence::GuardedRun))
    {
        " The work passes only with these changes, which come first below.".into()
    } else if judgement.is_green() && stages().any(|it| it.defences.contains(&Defence::GuardedRun))
    {
        " The checks pass as they were before, too.".into()
    } else {
        String::new()
    };
    let files = text::count(judgement.protected.total, "protected file");
    Some(format!(
        "{files} changed. Such files are part of how the work is judged.{then}"
    ))
}

fn rival(one: &Standing) -> Rival {
    Rival {
        run: one.run.clone(),
        worker: one.worker.clone(),
        badge: Badge::of_outcome(one.outcome),
        doubts: one.doubts,
        others_tried: one.others_tried,
        others_passed: one.others_tried - one.others_failed,
        lines: one.lines,
        cost: one.spend.into(),
    }
}

pub(super) fn of(run: &Run, target: Option<&Target>, trouble: Option<String>) -> AtTheDoor {
    let state = &run.state;
    let decision = state.decision.as_ref().map(|(decision, _)| decision);
    let approval = |approved: &Approved| Approval {
        by: approved.by.clone(),
        files: approved
            .content
            .files
            .keys()
            .filter(|path| *path != WHOLE_TREE)
            .take(25)
            .cloned()
            .collect(),
    };
    let rivals = state.standings.iter().filter(|_| state.standings.len() > 1);
    AtTheDoor {
        lead: lead(run),
        next_run: match decision {
            Some(Decision::Rerun { run, .. } | Decision::Outdone { by: run }) => Some(run.clone()),
            _ => None,
        },
        next_task: match decision {
            Some(Decision::Deliver { task }) => Some(task.clone()),
            _ => None,
        },
        refusals: words::unlanded(state).into_iter().chain(trouble).collect(),
        remarks: remarks(run, target),
        span: span(run),
        checks: checks(run),
        about_findings: judgement(state).and_then(about_findings),
        about_protected: judgement(state).and_then(about_protected),
        approvals: state.request.approved.iter().map(approval).collect(),
        rivals: rivals.map(rival).collect(),
    }
}
