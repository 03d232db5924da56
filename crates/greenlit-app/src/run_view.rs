//! A run as it stands, with all that a decision about it rests on.

use greenlit_core::door::{Status, Verb};
use greenlit_core::event::{Decision, Event, Task};
use greenlit_core::ids::{RunId, TaskId};
use greenlit_core::plan::{Ending, PlanStep};
use greenlit_core::record::{Enforcement, Judgement, LeftOut, Listed};
use greenlit_core::state::RunState;
use greenlit_core::{calls, words};
use greenlit_error::Result;
use greenlit_store::journal::Reader;
use greenlit_store::{Profile, Run, Summary, records, repositories};
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::json;

use crate::place::{Place, version};

#[derive(Serialize, JsonSchema)]
pub struct RunRow {
    #[serde(flatten)]
    summary: Summary,
    place: Place,
}

pub fn row(mut summary: Summary) -> RunRow {
    let place = Place::of(&summary.repo);
    summary.repo = place.root.clone().into();
    RunRow { summary, place }
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
enum StepState {
    Done,
    /// Before its exits held.
    Ended,
    Going,
    Ahead,
}

#[derive(Serialize, JsonSchema)]
struct Step {
    id: String,
    action: String,
    /// What shows that it is done.
    exits: Vec<String>,
    state: StepState,
    tries: usize,
    why: Vec<String>,
}

/// One turn of the worker. Its entries are those above `after`, up to `until`.
#[derive(Serialize, JsonSchema)]
struct Turn {
    title: String,
    after: u64,
    until: u64,
}

#[derive(Serialize, JsonSchema)]
struct Judged {
    title: String,
    /// The tree had been judged before, and the gate was not run again.
    repeat: bool,
    judgement: Judgement,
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
}

async fn onto(profile: &Profile, run: &Run) -> Option<String> {
    let request = Some(&run.state.request)
        .filter(|request| run.verbs().contains(&Verb::Accept) && !request.snapshot)?;
    repositories::of_run(profile, request)
        .await
        .ok()?
        .current_branch()
        .await
        .ok()?
}

pub async fn version_now(profile: &Profile, run: &Run) -> String {
    version_of(run, onto(profile, run).await.as_deref())
}

fn version_of(run: &Run, onto: Option<&str>) -> String {
    let state = &run.state;
    let is_running = run.status == Status::Running;
    let work = (!is_running).then(|| {
        json!([
            state.candidate,
            state.ended,
            state.decision,
            state.request.job.hash()
        ])
    });
    version(&json!([run.status, work, state.asking(), onto]))
}

fn steps(state: &RunState) -> Vec<Step> {
    let step = |step: &PlanStep, state, tries, why| Step {
        id: step.id.to_string(),
        action: step.action.clone(),
        exits: step.exits.iter().map(ToString::to_string).collect(),
        state,
        tries,
        why,
    };
    let planning = &state.planning;
    let executed = planning.executed.iter().map(|done| match done.ending {
        Ending::Done => step(&done.step, StepState::Done, done.tries, Vec::new()),
        ending => step(
            &done.step,
            StepState::Ended,
            done.tries,
            vec![ending.to_string()],
        ),
    });
    let unmet = || {
        planning
            .unmet
            .iter()
            .map(|finding| finding.summary.clone())
            .collect()
    };
    let going = planning.going.iter().map(|going| {
        step(
            &going.step,
            StepState::Going,
            going.tries.len() + 1,
            unmet(),
        )
    });
    // The first of those ahead is the one that is going, or has just ended early.
    let is_listed = planning.going.is_some()
        || planning
            .executed
            .last()
            .is_some_and(|last| last.ending != Ending::Done);
    let ahead = planning
        .ahead
        .iter()
        .skip(is_listed.into())
        .map(|ahead| step(ahead, StepState::Ahead, 0, Vec::new()));
    executed.chain(going).chain(ahead).collect()
}

fn judged(state: &RunState) -> Vec<Judged> {
    let one = |title: String, repeat, judgement: &Judgement| Judged {
        title,
        repeat,
        judgement: judgement.clone(),
    };
    let seed = state
        .at_seed
        .iter()
        .map(|judgement| one("Before any change".into(), false, judgement));
    let prepared = state
        .prepared
        .iter()
        .map(|prepared| one("After prepare".into(), false, &prepared.judgement));
    let attempts = state.attempts.iter().zip(1..).map(|(attempt, number)| {
        one(
            format!("Attempt {number}"),
            attempt.repeat,
            &attempt.judgement,
        )
    });
    let landed = state
        .landed()
        .map(|(_, _, judgement)| one("As it landed".into(), false, judgement));
    seed.chain(prepared).chain(attempts).chain(landed).collect()
}

/// `trouble` is what went wrong with the last change to it, where no record says so.
pub async fn of(profile: &Profile, id: &RunId, trouble: Option<String>) -> Result<RunView> {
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
    let onto = onto(profile, &run).await;
    let limits = words::limits(state.enforcement.as_ref(), &request.job);
    Ok(RunView {
        row: row(run.summary()),
        version: version_of(&run, onto.as_deref()),
        onto,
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
            .chain(words::unlanded(state))
            .chain(wanted)
            .chain(limits)
            .chain(trouble)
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
