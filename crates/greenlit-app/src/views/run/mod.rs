//! A run as it stands, with all that a decision about it rests on.

pub mod actions;
mod course;
pub mod decision;

use greenlit_core::door::{Status, Verb};
use greenlit_core::event::{Decision, Event, Task};
use greenlit_core::ids::{RunId, TaskId};
use greenlit_core::record::{Enforcement, LeftOut, Listed};
use greenlit_core::{calls, words};
use greenlit_error::Result;
use greenlit_store::journal::Reader;
use greenlit_store::{Profile, Run, Summary, records};
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::json;

use self::course::{Judged, Step, Turn, judged, steps};
use self::decision::{AtTheDoor, Target};
use super::action::Action;
use super::badge::Badge;
use super::place::{Place, version};
use crate::troubles::Troubles;

#[derive(Serialize, JsonSchema)]
pub struct RunRow {
    #[serde(flatten)]
    summary: Summary,
    place: Place,
    pub badge: Badge,
    /// How it ended, whatever has been decided since.
    verdict: Option<Badge>,
}

pub fn row(mut summary: Summary) -> RunRow {
    let place = Place::of(&summary.repo);
    summary.repo = place.root.clone().into();
    RunRow {
        badge: Badge::of_run(summary.status, summary.outcome),
        verdict: summary.outcome.map(Badge::of_outcome),
        summary,
        place,
    }
}

/// As `row`, with what only its journal says.
pub fn row_of(run: &Run) -> RunRow {
    let mut row = row(run.summary());
    if run.status == Status::Waiting && run.state.unlanded.is_some() {
        row.badge = Badge::unlanded();
    }
    row
}

/// The rows of a list. Only a green that waits can have failed to land.
pub fn rows(profile: &Profile, runs: Vec<Summary>) -> Vec<RunRow> {
    let one = |summary: Summary| {
        let waits = summary.status == Status::Waiting && summary.commit.is_some();
        let whole = waits.then(|| records::show(&profile.home, &summary.run).ok());
        whole
            .flatten()
            .map_or_else(|| row(summary), |run| row_of(&run))
    };
    runs.into_iter().map(one).collect()
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(rename = "Run")]
pub struct RunView {
    #[serde(flatten)]
    row: RunRow,
    /// It stays the same while the run is only working.
    version: String,
    goal: String,
    task: Option<TaskId>,
    rerun_of: Option<RunId>,
    feedback: Vec<String>,
    signer: String,
    /// Each machine of the fleet that has had it, in order.
    machines: Vec<greenlit_core::ids::MachineName>,
    doing: Option<String>,
    /// When `elapsedMs` was so, while the run's clock goes.
    clock_at: Option<String>,
    resumes_at: Option<String>,
    budget_usd: f64,
    max_wall_ms: u64,
    max_attempts: u32,
    steps: Vec<Step>,
    turns: Vec<Turn>,
    /// All that the gate has said, oldest first.
    judged: Vec<Judged>,
    /// Whether the gate has seen the newest work.
    is_judged: bool,
    changes_total: usize,
    left_out: Listed<LeftOut>,
    /// The worker's last words, which are not evidence.
    said: String,
    /// What a person should know before deciding.
    cautions: Vec<String>,
    sandbox: Option<Enforcement>,
    unstable: Vec<String>,
    /// Those that have outside effects.
    calls: Vec<calls::Call>,
    /// The call that waits for you.
    asking: Option<calls::Call>,
    question: &'static str,
    verbs: Vec<Verb>,
    /// The branch that `accept` would move. Null where none is checked out, as in a plain folder.
    onto: Option<String>,
    can_open_pr: bool,
    decision: Option<Decision>,
    /// The kind of work, and what that is held to.
    intent: Option<String>,
    door: AtTheDoor,
    /// What a decision that was made in this panel is busy with.
    under_way: Option<String>,
    actions: Vec<Action>,
}

pub async fn version_now(profile: &Profile, run: &Run) -> String {
    version_of(run, Target::of(profile, run).await.as_ref())
}

fn version_of(run: &Run, target: Option<&Target>) -> String {
    let state = &run.state;
    let is_running = run.status == Status::Running;
    let work = (!is_running).then(|| {
        json!([
            state.candidate,
            state.ended,
            state.decision,
            state.unlanded.as_ref().map(|refusal| &refusal.onto),
            state.request.job.hash()
        ])
    });
    let onto = target.map(|target| &target.branch);
    version(&json!([run.status, work, state.asking(), onto]))
}

pub async fn of(profile: &Profile, id: &RunId, under_way: Option<String>) -> Result<RunView> {
    let mut reader = Reader::open(&profile.home.journal(id))?;
    let mut turns = Vec::<Turn>::new();
    let is_owned = reader.is_owned();
    let mut doing = None;
    let mut clock_at = None::<Timestamp>;
    reader.skim(|entry, state| {
        let now = words::doing(&entry.event, state);
        match (
            &entry.event,
            turns.last_mut().filter(|last| last.until == u64::MAX),
        ) {
            (Event::TurnStarted { attempt, task }, _) => {
                let title = if *task == Task::Work {
                    format!("attempt {attempt}")
                } else {
                    now.clone().unwrap_or_default()
                };
                turns.push(Turn {
                    title,
                    after: entry.seq,
                    until: u64::MAX,
                });
            }
            (Event::TurnEnded { .. } | Event::Resumed | Event::Claimed { .. }, Some(open)) => {
                open.until = entry.seq - 1
            }
            _ => {}
        }
        let is_waiting = state.resumes_at.is_some()
            || state.asking().is_some()
            || matches!(entry.event, Event::HandedOver);
        doing = now.or(doing.take());
        clock_at = Some(entry.at).filter(|_| !is_waiting);
    })?;
    turns
        .iter_mut()
        .for_each(|turn| turn.until = turn.until.min(reader.entries()));
    let run = records::with_delivery(
        &profile.home,
        Run::of(
            reader
                .state
                .ok_or_else(|| records::never_started(&profile.home, id))?,
            is_owned,
        ),
    );
    let state = &run.state;
    let request = &run.state.request;
    let is_running = run.status == Status::Running;
    let wanted = greenlit_core::verbs::list(&state.wanted);
    let wanted = (!wanted.is_empty()).then(|| {
        format!("The worker asked for a verb that the job's `tools` do not grant: {wanted}.")
    });
    let target = Target::of(profile, &run).await;
    let version = version_of(&run, target.as_ref());
    let trouble = Troubles::of(&profile.home, id).at(&version);
    let limits = words::limits(state.enforcement.as_ref(), &request.job);
    Ok(RunView {
        row: row_of(&run),
        version,
        intent: request
            .job
            .intent
            .map(|intent| format!("{intent}: {}", intent.about())),
        door: decision::of(&run, target.as_ref(), trouble),
        actions: match under_way {
            Some(_) => Vec::new(),
            None => actions::of(profile, &run, target.as_ref()).await,
        },
        under_way,
        onto: target.map(|target| target.branch),
        goal: request.job.goal.clone(),
        task: request.task.as_ref().map(|terms| terms.task.clone()),
        rerun_of: request.rerun_of.clone(),
        feedback: request.feedback.clone(),
        signer: request.signer.clone(),
        machines: state.machines.clone(),
        doing: doing.filter(|_| is_running),
        clock_at: clock_at.filter(|_| is_running).map(|at| at.to_string()),
        resumes_at: state
            .resumes_at
            .filter(|_| is_running)
            .map(|at| at.to_string()),
        budget_usd: request.job.budget.dollars(),
        max_wall_ms: request.job.max_wall.as_millis() as u64,
        max_attempts: request.job.max_attempts,
        steps: steps(state),
        turns,
        judged: judged(state),
        is_judged: run
            .work()
            .is_some_and(|work| state.judgement_of(&work.tree).is_some()),
        changes_total: run.work().map_or(0, |work| work.changes.total),
        left_out: state
            .candidate
            .as_ref()
            .map(|candidate| candidate.left_out.clone())
            .unwrap_or_default(),
        said: state.said.clone(),
        cautions: state
            .notes
            .iter()
            .cloned()
            .chain(wanted)
            .chain(limits)
            .collect(),
        sandbox: state.enforcement.clone(),
        unstable: state.unstable().into_iter().cloned().collect(),
        calls: state
            .calls
            .iter()
            .filter(|call| call.effects)
            .cloned()
            .collect(),
        asking: state.asking().filter(|_| is_running).cloned(),
        question: words::question(state),
        verbs: run.verbs(),
        can_open_pr: run.verbs().contains(&Verb::Accept) && run.can_be_proposed(),
        decision: state
            .decision
            .as_ref()
            .map(|(decision, _)| decision.clone()),
    })
}
