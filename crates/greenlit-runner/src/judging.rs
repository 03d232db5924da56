//! Asking the gate: about the baseline before any work, and about each candidate.

use std::path::Path;

use greenlit_core::best_of::BestOf;
use greenlit_core::event::{Event, Step};
use greenlit_core::ids::ObjectId;
use greenlit_core::job::guards;
use greenlit_core::outcome::Outcome;
use greenlit_core::record::{Candidate, Exclusion, StageRecord};
use greenlit_gate::{Baseline, Gate, Leave, Outside, Reader, Rights, Subject, Verdict};
use greenlit_git::{Workspace, has_conflict_markers};

use crate::live_run::LiveRun;
use crate::second_reader::SecondReader;
use crate::stop::Stop;
use crate::{consulting, gate, warm};

/// Leaves the slot warm and the seed judged.
pub(crate) async fn measure_seed(
    run: &LiveRun<'_>,
    workspace: &mut Workspace,
) -> Result<Baseline, Stop> {
    let request = run.request;
    // A person who gives feedback has seen how the close fails, and goes on all the same.
    let is_first_turn = request.feedback.is_empty()
        && !request.is_by_hand
        && request.question().is_none()
        && run.baseline_rights() == Rights::Full
        && run.recorder.read(|state| state.attempts_started == 0);
    let outside = outside(run);
    let mut baseline =
        measure_baseline(run, workspace, Some(&outside).filter(|_| is_first_turn)).await?;
    let follows = |best_of: &BestOf| best_of.number(&request.run) > 1;
    let may_end_here = request.rerun_of.is_none()
        && request.task.is_none()
        && request.question().is_none()
        && !request.best_of.as_ref().is_some_and(follows);
    let passes = baseline.verdict().is_green() || request.job.prepare.is_some();
    if may_end_here && passes && baseline.passes_from_storage(&request.job) {
        // What a check says can depend on the date, and `already-green` says that it passes now.
        match workspace.is_warm(&warm::warm_key(run)) {
            true => workspace.enter_gate(&request.baseline).await?,
            false => warm::build(run, workspace).await?,
        }
        baseline = measure(run, workspace, Results::Fresh, Some(&outside)).await?;
    }
    if baseline.fault.is_none() {
        consulting::calibrate(run).await?;
    }
    // A resumed run has its record of the seed already, unless that is where it stopped.
    if run.recorder.read(|state| state.attempts_started == 0) && request.question().is_none() {
        let verdict = match request.seed == request.baseline
            || request.is_by_hand
            || baseline.fault.is_some()
        {
            true => baseline.verdict(),
            false => verdict(run, workspace, &baseline, &request.seed, None, "seed").await?,
        };
        run.recorder.record(Event::SeedJudged {
            judgement: verdict.into_record(),
        });
    }
    usable(baseline)
}

fn outside<'a>(run: &LiveRun<'a>) -> Outside<'a> {
    Outside {
        checkout: run.host.repo.root(),
        home: run.host.variables.home(),
    }
}

/// The close on the baseline, with no run to follow.
pub async fn measure_alone(run: &LiveRun<'_>) -> Result<Baseline, Stop> {
    let mut workspace = warm::lease(run).await?;
    let baseline = measure_baseline(run, &mut workspace, Some(&outside(run))).await?;
    workspace.close().await?;
    Ok(baseline)
}

/// Judges the request's seed, with no worker.
pub async fn judge_seed(
    run: &LiveRun<'_>,
    approved_by: Option<String>,
    label: &str,
) -> Result<Verdict, Stop> {
    let mut workspace = warm::lease(run).await?;
    let baseline = usable(measure_baseline(run, &mut workspace, None).await?)?;
    consulting::calibrate(run).await?;
    run.step(Step::Subject);
    let verdict = verdict(
        run,
        &mut workspace,
        &baseline,
        &run.request.seed,
        approved_by,
        label,
    )
    .await?;
    workspace.close().await?;
    Ok(verdict)
}

/// Gives the verdict, unless the run has judged this tree before.
pub async fn judge(
    run: &LiveRun<'_>,
    workspace: &mut Workspace,
    baseline: &Baseline,
    candidate: &Candidate,
) -> Result<Option<Verdict>, Stop> {
    // A plan can end after a turn that was cut short, whose work is then on the branch and was
    // never looked at.
    if run
        .recorder
        .read(|state| state.candidate.as_ref() != Some(candidate))
    {
        workspace
            .deliver(&candidate.commit, &run.request.branch())
            .await?;
        run.recorder.record(Event::Frozen {
            candidate: candidate.clone(),
        });
    }
    let (known, attempt) = run.recorder.read(|state| {
        (
            state.judgement_of(&candidate.tree).cloned(),
            state.attempts_started,
        )
    });
    let refusal = leak_in(run, candidate).or(conflicts_in(run, workspace, candidate).await?);
    let verdict = match (refusal, known) {
        (Some(refusal), _) => refusal,
        (None, Some(judgement)) => {
            run.recorder.record(Event::Judged {
                judgement,
                again: true,
            });
            return Ok(None);
        }
        (None, None) => {
            let label = format!("attempt-{attempt}");
            let subject = subject(run, workspace, baseline, &candidate.commit, None).await?;
            let reader = SecondReader::of(run);
            let reader = reader.as_ref().map(|reader| reader as &dyn Reader);
            ask_the_gate(run, workspace, baseline, &subject, reader, &label).await?
        }
    };
    run.recorder.record(Event::Judged {
        judgement: verdict.record().clone(),
        again: false,
    });
    Ok(Some(verdict))
}

/// Takes the seed for the work.
pub async fn judge_by_hand(
    run: &LiveRun<'_>,
    workspace: &mut Workspace,
    baseline: &Baseline,
) -> Result<Option<Verdict>, Stop> {
    let commit = run.request.seed.clone();
    let tree = workspace.tree_of(&commit).await?;
    let candidate = Candidate {
        changes: workspace.changes(&tree).await?,
        commit,
        tree,
        left_out: Default::default(),
    };
    run.step(Step::Subject);
    judge(run, workspace, baseline, &candidate).await
}

/// A test need not read every file that had a conflict.
async fn conflicts_in(
    run: &LiveRun<'_>,
    workspace: &Workspace,
    candidate: &Candidate,
) -> Result<Option<Verdict>, Stop> {
    let mut marked = Vec::new();
    for path in &run.request.conflicts {
        let bytes = workspace
            .read_one(&workspace.list(&candidate.commit).await?, path)
            .await?;
        marked.extend(
            path.to_str()
                .filter(|_| has_conflict_markers(&bytes.unwrap_or_default())),
        );
    }
    Ok((!marked.is_empty())
        .then(|| Verdict::conflicted(&run.request.job, &candidate.tree, &marked)))
}

/// `whole` is who allows all of this commit.
async fn subject(
    run: &LiveRun<'_>,
    workspace: &Workspace,
    baseline: &Baseline,
    commit: &ObjectId,
    whole: Option<String>,
) -> Result<Subject, Stop> {
    let request = run.request;
    let siblings = request
        .task
        .as_ref()
        .and_then(|task| task.siblings.as_ref());
    let leave = Leave {
        whole,
        approved: &request.approved,
        siblings,
    };
    Ok(Subject::of(&request.job, workspace, baseline, commit, leave).await?)
}

/// The verdict behind a green that the journal has. One that was reached before a crash is only a
/// record, so that tree is judged again.
pub(crate) async fn confirm(
    run: &LiveRun<'_>,
    workspace: &mut Workspace,
    baseline: &Baseline,
    newest: Option<Verdict>,
) -> Result<Verdict, Stop> {
    let (commit, judged) = run
        .recorder
        .read(|state| (state.checkpoint().clone(), state.judgement().cloned()));
    if let Some(newest) =
        newest.filter(|newest| newest.is_green() && Some(newest.record()) == judged.as_ref())
    {
        return Ok(newest);
    }
    let again = verdict(run, workspace, baseline, &commit, None, "again").await?;
    match again.record().first_red() {
        None if again.is_green() => Ok(again),
        red => {
            let why = red.map_or(String::new(), |red| {
                format!(" `{}`: {}.", red.name, red.summary)
            });
            Err(Stop::Red(
                Outcome::SetupRed,
                format!("The work had passed, and did not when it was judged again.{why}"),
            ))
        }
    }
}

pub(crate) fn leak_in(run: &LiveRun<'_>, candidate: &Candidate) -> Option<Verdict> {
    let leaks = candidate
        .left_out
        .first
        .iter()
        .filter(|left| left.why == Exclusion::Secret);
    let leaks: Vec<&str> = leaks.map(|left| left.path.as_str()).collect();
    (!leaks.is_empty()).then(|| Verdict::leaking(&run.request.job, &candidate.tree, &leaks))
}

/// With `outside`, a stage that lacks something of the user's is a fault.
pub(crate) async fn measure_baseline(
    run: &LiveRun<'_>,
    workspace: &mut Workspace,
    outside: Option<&Outside<'_>>,
) -> Result<Baseline, Stop> {
    check_guards(run, workspace).await?;
    if !workspace.is_warm(&warm::warm_key(run)) && !warm::rebase(run, workspace).await? {
        warm::build(run, workspace).await?;
    }
    run.step(Step::Seed);
    measure(run, workspace, Results::Recalled, outside).await
}

/// Where the slot is not warm yet, what the close builds here becomes part of the warm layer.
async fn measure(
    run: &LiveRun<'_>,
    workspace: &mut Workspace,
    results: Results,
    outside: Option<&Outside<'_>>,
) -> Result<Baseline, Stop> {
    let key = warm::warm_key(run);
    let was_warm = workspace.is_warm(&key);
    let on_step = |step| run.step(step);
    let gate = results.of(gate::open(run, workspace, &on_step));
    let mut baseline = gate.measure(workspace, !was_warm).await?;
    if let Some(outside) = outside {
        Box::pin(outside.examine(&gate, workspace, &mut baseline)).await?;
    }
    // A layer that the close cannot run on is not worth keeping: the next run tries `setup` again.
    if baseline.fault.is_some() {
        return Ok(baseline);
    }
    if !was_warm {
        workspace.seal_warm(&key).await?;
    }
    if run.host.hidden.folders().next().is_some() {
        workspace.enter_built().await?;
        results
            .of(gate::open(run, workspace, &on_step))
            .measure_hidden(workspace, &mut baseline)
            .await?;
    }
    Ok(baseline)
}

/// A receipt is checked by the job that it was given for, whatever that guards.
async fn check_guards(run: &LiveRun<'_>, workspace: &Workspace) -> Result<(), Stop> {
    let baseline = workspace.list(&run.request.baseline).await?;
    let seed = workspace.list(&run.request.seed).await?;
    let files: Vec<&Path> = baseline
        .keys()
        .chain(seed.keys())
        .map(AsRef::as_ref)
        .collect();
    match guards::unmatched(&run.request.job, &files).filter(|_| run.host.recorded.is_none()) {
        Some(why) => Err(Stop::Red(Outcome::CloseRed, format!("The job's {why}."))),
        None => Ok(()),
    }
}

pub async fn verdict(
    run: &LiveRun<'_>,
    workspace: &mut Workspace,
    baseline: &Baseline,
    commit: &ObjectId,
    approved_by: Option<String>,
    label: &str,
) -> Result<Verdict, Stop> {
    let subject = subject(run, workspace, baseline, commit, approved_by).await?;
    ask_the_gate(run, workspace, baseline, &subject, None, label).await
}

async fn ask_the_gate(
    run: &LiveRun<'_>,
    workspace: &mut Workspace,
    baseline: &Baseline,
    subject: &Subject,
    reader: Option<&dyn Reader>,
    label: &str,
) -> Result<Verdict, Stop> {
    // A green of the baseline's own tree is an `already-green` by another name.
    let results = if subject.is_the(baseline) {
        Results::Fresh
    } else {
        Results::Recalled
    };
    let on_step = |step| run.step(step);
    let gate = results.of(Gate {
        reader,
        ..gate::open(run, workspace, &on_step)
    });
    // On the heap, or each caller up to the run loop would hold all of a judgement's state.
    Ok(Box::pin(gate.judge(workspace, baseline, subject, label)).await?)
}

/// For a step of a plan: the first of these stages that is red.
pub(crate) async fn first_red(
    run: &LiveRun<'_>,
    workspace: &mut Workspace,
    baseline: &Baseline,
    commit: &ObjectId,
    stages: &[usize],
    label: &str,
) -> Result<Option<StageRecord>, Stop> {
    let subject = subject(run, workspace, baseline, commit, None).await?;
    Ok(gate::open(run, workspace, &|step| run.step(step))
        .check(workspace, baseline, &subject, stages, label)
        .await?)
}

/// Whether a stored result may stand in for a stage.
#[derive(Clone, Copy)]
enum Results {
    Recalled,
    Fresh,
}

impl Results {
    fn of(self, mut gate: Gate<'_>) -> Gate<'_> {
        gate.cache
            .iter_mut()
            .for_each(|cache| cache.is_refreshed = matches!(self, Self::Fresh));
        gate
    }
}

pub(crate) fn usable(baseline: Baseline) -> Result<Baseline, Stop> {
    baseline.fault.clone().map_or(Ok(baseline), |fault| {
        Err(Stop::Red(Outcome::CloseRed, fault.why))
    })
}
