//! The door: what happened, the evidence, and the commands that can follow.

use std::time::Duration;

use console::style;
use greenlit_core::door::{PAUSE_LASTS, Status, Verb};
use greenlit_core::event::Decision;
use greenlit_core::fitted;
use greenlit_core::money::Spend;
use greenlit_core::outcome::Outcome;
use greenlit_core::record::{
    Candidate, Change, ChangeKind, Defence, Exclusion, Judgement, StageRecord, StageStatus,
};
use greenlit_core::text;
use greenlit_core::text::{indent, visible, visible_name};
use greenlit_core::words::{labels, limits, question, whereabouts};
use greenlit_store::{Home, Run};
use serde_json::{Value, json};

use super::{coloured, extend, heading, local, plan, soft};

const FILES_SHOWN: usize = 25;
const EVIDENCE_SHOWN: usize = 25;

/// `texts` is what it says of the run's documents.
pub fn describe(run: &Run, home: &Home, texts: &str) -> String {
    let mut text = account(run) + texts + "\n";
    for (label, path) in [
        ("Receipt", home.receipt(run.id())),
        ("Logs", home.logs(run.id())),
    ] {
        text.extend(
            path.exists()
                .then(|| format!("{label}: {}\n", visible_name(&path.to_string_lossy()))),
        );
    }
    text + "\n" + &standing(run)
}

/// What happened, and the evidence.
pub fn account(run: &Run) -> String {
    let state = &run.state;
    let request = &run.state.request;
    let word = state
        .outcome()
        .map_or(run.status.to_string(), |outcome| outcome.to_string());
    let attempts = text::count(state.attempts_started as usize, "attempt");
    let time = text::duration(state.elapsed);
    let mut text = format!(
        "{}  {}, run {}\n",
        coloured(state.outcome(), word).bold(),
        request.job.name,
        request.run
    );
    text.extend(state.ended.iter().map(|(_, reason)| visible(reason) + "\n"));
    text += &format!(
        "{attempts} in {time}; cost {}, with a budget of {}\n",
        state.spend(),
        request.job.budget
    );
    text.extend(whereabouts(state).map(|places| places + "\n"));
    text.extend((state.judging != Spend::NOTHING).then(|| {
        let who = request
            .job
            .judge
            .as_ref()
            .map_or("second reader", |_| "judge");
        format!("Of that, the {who}: {}\n", state.judging)
    }));
    let given = request.deal.given.len();
    let withheld = request
        .deal
        .tossed
        .values()
        .filter(|is_given| !**is_given)
        .count();
    if given + withheld > 0 && state.attempts_started > 0 {
        let survey = if request.deal.survey().is_some() {
            "; the survey was not done again"
        } else {
            ""
        };
        text +=
            &format!("Of its playbook's entries, {given} given and {withheld} withheld{survey}\n");
    }
    text += &plan::describe(state);
    if let Some(work) = run.work() {
        text += &changes(work, run);
    }
    text.extend(state.candidate.iter().map(left_out));
    if let Some(judgement) = state.judgement() {
        let title = match (state.attempts.len(), &state.candidate) {
            (0, _) if state.prepared.is_some() => "Stages, after `prepare`".into(),
            (0, _) => "Stages, before any change".into(),
            (last, Some(newest)) if newest.tree != judgement.tree => {
                format!("Stages, on attempt {last}")
            }
            _ => "Stages".to_owned(),
        };
        text += &(heading(&title) + &stages(judgement) + &for_review(judgement));
    }
    if !state.said.is_empty()
        && !matches!(
            state.outcome(),
            Some(Outcome::Blocked | Outcome::ProviderRed | Outcome::PlanRed)
        )
    {
        text +=
            &(heading("The worker's last words, which are not evidence") + &quote(&state.said, 8));
    }
    text + &soft::calls(&state.calls)
        + &plan::wanted(state)
        + &good_to_know(
            &[
                state.notes.clone(),
                limits(state.enforcement.as_ref(), &request.job),
            ]
            .concat(),
        )
}

pub fn good_to_know(cautions: &[String]) -> String {
    let lines: String = cautions
        .iter()
        .map(|caution| format!("  {}\n", visible_name(caution)))
        .collect();
    if lines.is_empty() {
        lines
    } else {
        heading("Good to know") + &lines
    }
}

/// What a person is asked about or has approved, and where they are asked, the changes themselves.
pub fn for_review(judgement: &Judgement) -> String {
    let changes = judgement.review.as_ref();
    let changes = changes.map_or(String::new(), |review| format!("\n{}", patch(review)));
    approved_findings(judgement) + &protected(judgement) + &changes
}

/// Until they are approved, findings are the evidence of a red stage.
fn approved_findings(judgement: &Judgement) -> String {
    let Some(by) = judgement
        .approved_by
        .as_ref()
        .filter(|_| !judgement.findings.is_empty())
    else {
        return String::new();
    };
    let lines = judgement.findings.iter();
    let lines: String = lines
        .map(|finding| format!("  {}\n", visible_name(&finding.to_string())))
        .collect();
    let by = visible_name(by);
    heading(&format!(
        "Signs that it only fits the tests, approved by {by}"
    )) + &lines
}

fn protected(judgement: &Judgement) -> String {
    if judgement.protected.total == 0 {
        return String::new();
    }
    let title = match (&judgement.approved_by, judgement.is_green()) {
        (Some(by), _) => format!(
            "Protected files that changed, approved by {}",
            visible_name(by)
        ),
        (None, true)
            if judgement
                .stages
                .iter()
                .any(|stage| stage.defences.contains(&Defence::GuardedRun)) =>
        {
            "Protected files that changed; the checks pass as they were before, too".into()
        }
        (None, _) if judgement.awaits_setup() => {
            "Changed files that `setup` reads, or that are protected".into()
        }
        (None, _) => "Protected files that changed".into(),
    };
    let files = indent(
        &judgement
            .protected
            .lines(usize::MAX, |path| visible_name(path))
            .join("\n"),
        "  ",
    );
    heading(&title) + &files
}

/// What was decided, or what is being asked.
pub fn standing(run: &Run) -> String {
    let id = run.id();
    if let Some(call) = run.state.asking().filter(|_| run.status == Status::Running) {
        return soft::asking(id, call);
    }
    let line = match (&run.state.decision, run.status) {
        (
            Some((
                Decision::Accept {
                    originals: Some(originals),
                    ..
                },
                _,
            )),
            _,
        ) => format!(
            "Run {id} is accepted, and its files are written back.\nThe originals are in {}",
            visible_name(&originals.to_string_lossy())
        ),
        (
            Some((
                Decision::Accept {
                    commit,
                    branch,
                    again,
                    ..
                },
                _,
            )),
            _,
        ) => {
            let again = if again.is_some() {
                " It is not the run's own commit, so it was judged again."
            } else {
                ""
            };
            format!(
                "Run {id} is accepted: {} is on {}.{again}",
                commit.short(),
                visible_name(branch)
            )
        }
        (Some((Decision::Deliver { task }, _)), _) if run.is_returned() => {
            format!(
                "Run {id} went to task {task}, whose work was given up. {}",
                question(&run.state)
            )
        }
        (Some((Decision::Deliver { task }, _)), _) => {
            format!("Run {id} has gone to its task: greenlit task status {task}")
        }
        (Some((Decision::Answered, _)), _) => {
            format!("Run {id} only answered a question, and changed nothing.")
        }
        (Some((Decision::Reject { reason }, _)), _) => {
            format!("Run {id} is rejected: {}", visible(reason))
        }
        (Some((Decision::Rerun { feedback, run }, _)), _) => {
            format!("Run {id} was rerun as {run}: {}", visible(feedback))
        }
        (Some((_, at)), Status::Paused) => {
            format!("Run {id} is paused until {}.", local(*at + PAUSE_LASTS))
        }
        (_, Status::Expired) => {
            format!("Run {id} was paused for more than 60 days, and has expired.")
        }
        (_, Status::Running) => match run.state.resumes_at {
            Some(at) => format!(
                "Run {id} is waiting for its provider, and goes on at {}.",
                local(at)
            ),
            None if run.state.handover.is_some() && run.state.machine.is_none() => {
                format!(
                    "Run {id} is waiting for a machine with {}.",
                    labels(&run.state.request.job.labels)
                )
            }
            None => format!("Run {id} is running."),
        },
        (_, Status::Interrupted) if run.state.handover.is_some() => {
            format!(
                "Run {id} is the fleet's, whose owner is not serving. `greenlit serve --temporal` takes it up again."
            )
        }
        _ if let Some(terms) = &run.state.request.task => {
            format!(
                "Run {id} is part of a task, and goes on with it: greenlit task run {}",
                terms.task
            )
        }
        (_, Status::Interrupted) => {
            format!("Run {id} was interrupted: its process ended before it did.")
        }
        _ => question(&run.state).into(),
    };
    let next = next(run);
    let width = next
        .iter()
        .map(|(command, _)| command.len())
        .max()
        .unwrap_or(0);
    let next: String = next
        .iter()
        .map(|(command, does)| format!("  {command:width$}  {}\n", style(does).dim()))
        .collect();
    format!("{}\n{next}", style(line).bold())
}

fn next(run: &Run) -> Vec<(String, &'static str)> {
    let id = run.id();
    let command = |verb| match verb {
        Verb::Accept if run.state.request.snapshot => (
            format!("greenlit accept {id}"),
            "write the files back, keeping the originals",
        ),
        Verb::Accept if run.state.request.job.issue.is_some() => (
            format!("greenlit accept {id} --pr"),
            "open a pull request that closes the issue",
        ),
        Verb::Accept => (format!("greenlit accept {id}"), "bring it onto your branch"),
        Verb::Approve if run.state.awaits_setup() => (
            format!("greenlit approve {id}"),
            "allow that, for this tree only",
        ),
        Verb::Approve => (
            format!("greenlit approve {id}"),
            "allow them, for this tree only",
        ),
        Verb::Quarantine => (
            format!("greenlit quarantine {id}"),
            "sign the job again, with the unstable tests set aside",
        ),
        Verb::Resume => (
            format!("greenlit resume {id}"),
            "go on from where it stopped",
        ),
        Verb::Rerun if run.work().is_none() => (
            format!("greenlit rerun {id} -m TEXT"),
            "go again with feedback, and fresh money and time",
        ),
        Verb::Rerun => (
            format!("greenlit rerun {id} -m TEXT"),
            "go on from this work with feedback, and fresh money and time",
        ),
        Verb::Pause => (format!("greenlit pause {id}"), "decide later"),
        Verb::Reject if run.work().is_none() => {
            (format!("greenlit reject {id} -m TEXT"), "close it")
        }
        Verb::Reject => (format!("greenlit reject {id} -m TEXT"), "discard it"),
        Verb::Halt => (format!("greenlit halt {id}"), "stop it"),
    };
    let look = match (run.status, run.work()) {
        (Status::Running, _) => Some((format!("greenlit watch {id}"), "follow it")),
        (Status::Waiting | Status::Paused, Some(_)) => {
            Some((format!("greenlit show {id} --diff"), "read the change"))
        }
        _ => None,
    };
    let mut next: Vec<_> = look.into_iter().collect();
    for verb in run.verbs() {
        next.push(command(verb));
        let can_propose = verb == Verb::Accept && run.can_be_proposed();
        next.extend(
            (can_propose && run.state.request.job.issue.is_none()).then(|| {
                (
                    format!("greenlit accept {id} --pr"),
                    "open a pull request for it",
                )
            }),
        );
    }
    next
}

fn changes(work: &Candidate, run: &Run) -> String {
    let line = |change: &Change| {
        let kind = match change.kind {
            ChangeKind::Added => "added",
            ChangeKind::Modified => "changed",
            ChangeKind::Deleted => "deleted",
        };
        let lines = |(added, removed)| {
            format!(
                "{} {}",
                style(format!("+{added}")).green(),
                style(format!("-{removed}")).red()
            )
        };
        format!(
            "{kind:<8}{}  {}",
            visible_name(&change.path),
            change.lines.map_or("binary".into(), lines)
        )
    };
    let judged = if run.state.judgement_of(&work.tree).is_some() {
        ""
    } else {
        ", not judged"
    };
    let place = match run.status {
        _ if run.state.request.snapshot => String::new(),
        Status::Waiting | Status::Paused | Status::Running | Status::Interrupted => {
            format!(" on {}", run.state.branch)
        }
        _ => String::new(),
    };
    let title = format!(
        "{} in {}{place}{judged}",
        text::count(work.changes.total, "file"),
        work.commit.short()
    );
    heading(&title) + &indent(&work.changes.lines(FILES_SHOWN, line).join("\n"), "  ")
}

fn left_out(candidate: &Candidate) -> String {
    if candidate.left_out.total == 0 {
        return String::new();
    }
    // The surprising kinds sort first. Build output is expected, and a few examples of it are
    // enough.
    let expected = |why| matches!(why, Exclusion::Ignored | Exclusion::SetupOutput);
    let most = FILES_SHOWN.min(
        3 + candidate
            .left_out
            .first
            .iter()
            .filter(|left| !expected(left.why))
            .count(),
    );
    let lines = candidate.left_out.lines(most, |left| {
        format!("{} ({})", visible_name(&left.path), left.why)
    });
    heading("Left out") + &indent(&lines.join("\n"), "  ")
}

pub fn stages(judgement: &Judgement) -> String {
    judgement
        .stages
        .iter()
        .map(|stage| {
            let evidence = if stage.criteria.is_empty() {
                quote(&stage.evidence, EVIDENCE_SHOWN)
            } else {
                soft::criteria(stage)
            };
            stage_line(stage) + &held_by(stage) + &reach(stage) + &set_aside(stage) + &evidence
        })
        .collect()
}

/// What the defences against fitted work could not say, and what the tests do not notice.
fn reach(stage: &StageRecord) -> String {
    let unreached = fitted::unreached_lines(&stage.unreached).into_iter();
    let lines = unreached.map(|line| format!("could not try {line}"));
    lines
        .chain(stage.undone.iter().map(ToString::to_string))
        .filter(|_| stage.status == StageStatus::Green)
        .map(|line| format!("        {}\n", visible_name(&line)))
        .collect()
}

fn set_aside(stage: &StageRecord) -> String {
    let lists = [
        ("unstable", &stage.unstable),
        ("failed in quarantine", &stage.quarantined),
    ];
    let line =
        |what, test: &String| format!("        {}: {}\n", style(what).yellow(), visible_name(test));
    lists
        .iter()
        .flat_map(|(what, tests)| {
            tests
                .iter()
                .take(FILES_SHOWN)
                .map(move |test| line(what, test))
        })
        .collect()
}

fn held_by(stage: &StageRecord) -> String {
    let names: Vec<String> = stage.defences.iter().map(ToString::to_string).collect();
    let line = match (stage.caught_by, stage.status) {
        (Some(defence), _) => format!("caught by: {defence}"),
        (_, StageStatus::Green) if stage.exit_code_only => {
            format!(
                "{}; held by: {}",
                style("no test results could be read").yellow(),
                names.join(", ")
            )
        }
        (_, StageStatus::Green) if !names.is_empty() => format!("held by: {}", names.join(", ")),
        _ => return String::new(),
    };
    format!("        {line}\n")
}

pub fn stage_line(stage: &StageRecord) -> String {
    let time = format!(
        " ({}{})",
        text::duration(Duration::from_millis(stage.duration_ms)),
        if stage.cached {
            ", a stored result"
        } else {
            ""
        }
    );
    let (word, time) = match stage.status {
        StageStatus::Green => (style("green").green(), time),
        StageStatus::Red => (style("red  ").red(), time),
        StageStatus::NotRun => (style("-    ").dim(), String::new()),
    };
    format!(
        "  {word} {}: {}{time}\n",
        visible_name(&stage.name),
        visible_name(&stage.summary)
    )
}

/// The last lines of someone else's text.
fn quote(words: &str, most: usize) -> String {
    let lines: Vec<&str> = words
        .lines()
        .filter(|line| !line.trim().is_empty())
        .collect();
    let cut = lines.len().saturating_sub(most);
    let notice = if cut > 0 {
        format!("    [{} cut]\n", text::count(cut, "earlier line"))
    } else {
        String::new()
    };
    notice
        + &lines[cut..]
            .iter()
            .map(|line| format!("    | {}\n", visible(&text::clip(line, 300))))
            .collect::<String>()
}

pub fn patch(patch: &str) -> String {
    let line = |line: &str| match (visible(line), line.as_bytes().first()) {
        (line, _)
            if line.starts_with("+++ ")
                || line.starts_with("--- ")
                || line.starts_with("diff ") =>
        {
            style(line).bold()
        }
        (line, Some(b'+')) => style(line).green(),
        (line, Some(b'-')) => style(line).red(),
        (line, Some(b'@')) => style(line).cyan(),
        (line, _) => style(line),
    };
    patch
        .lines()
        .map(|text| format!("{}\n", line(text)))
        .collect()
}

pub fn to_json(run: &Run, home: &Home) -> Value {
    let judgement = run.state.judgement();
    let receipt = home.receipt(run.id());
    let state = &run.state;
    let mut json = json!(run.summary());
    let candidate = state.candidate.as_ref();
    let more = json!({
        "goal": state.request.job.goal,
        "baseline": state.request.baseline,
        "task": state.request.task.as_ref().map(|terms| &terms.task),
        "rerunOf": state.request.rerun_of,
        "signer": state.request.signer,
        "stages": state.judgement().map_or(&[][..], |judgement| &judgement.stages),
        "changes": candidate.map_or(&[][..], |candidate| &candidate.changes.first),
        "changesTotal": candidate.map_or(0, |candidate| candidate.changes.total),
        "leftOut": candidate.map_or(&[][..], |candidate| &candidate.left_out.first),
        "leftOutTotal": candidate.map_or(0, |candidate| candidate.left_out.total),
        "unstable": state.unstable(),
        "resumesAt": state.resumes_at.filter(|_| run.status == Status::Running),
        "plan": plan::to_json(state),
        "wanted": state.wanted,
        "verdictType": if state.request.job.judge.is_some() { "softgreen" } else { "green" },
        "calls": state.calls,
        "playbook": state.request.deal,
        "machines": state.machines,
        "asking": state.asking().filter(|_| run.status == Status::Running),
        "said": state.said,
        "notes": state.notes,
        "sandbox": state.enforcement,
        "decision": state.decision.as_ref().map(|(decision, _)| decision),
        "protected": judgement.map_or(&[][..], |judgement| &judgement.protected.first),
        "findings": judgement.map_or(&[][..], |judgement| &judgement.findings),
        "review": judgement.and_then(|judgement| judgement.review.as_ref()),
        "approvedBy": judgement.and_then(|judgement| judgement.approved_by.as_ref()),
        "receipt": receipt.exists().then(|| receipt.to_string_lossy()),
        "logs": home.logs(run.id()).to_string_lossy(),
        "next": next(run).into_iter().map(|(command, _)| command).collect::<Vec<_>>(),
    });
    extend(&mut json, more);
    json
}
