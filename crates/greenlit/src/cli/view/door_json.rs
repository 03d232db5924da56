//! A run as `--json` gives it.

use greenlit_core::door::Status;
use greenlit_store::{Home, Run};
use serde_json::{Value, json};

use super::{extend, next, plan};

pub fn of(run: &Run, home: &Home) -> Value {
    let landed = run.state.landed();
    let judgement = landed
        .map(|(_, _, judgement)| judgement)
        .or(run.state.judgement());
    let receipt = run.receipt(home);
    let state = &run.state;
    let mut json = json!(run.summary());
    let candidate = state.candidate.as_ref();
    let words = (1..).zip(&state.attempts).map(|(number, one): (u32, _)| json!({ "attempt": number, "said": one.said, "reason": one.reason }));
    let more = json!({
        "goal": state.request.job.goal,
        "intent": state.request.job.intent.map(|intent| intent.to_string()),
        "baseline": landed.map_or(&state.request.baseline, |(onto, ..)| onto),
        "task": state.request.task.as_ref().map(|terms| &terms.task),
        "rerunOf": state.request.rerun_of,
        "signer": state.request.signer,
        "stages": judgement.map_or(&[][..], |judgement| &judgement.stages),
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
        "candidates": super::workers::candidates_json(state),
        "asking": state.asking().filter(|_| run.status == Status::Running),
        "said": state.said,
        "words": words.collect::<Vec<_>>(),
        "unlanded": state.unlanded,
        "notes": state.notes,
        "sandbox": state.enforcement,
        "decision": state.decision.as_ref().map(|(decision, _)| decision),
        "protected": judgement.map_or(&[][..], |judgement| &judgement.protected.first),
        "findings": judgement.map_or(&[][..], |judgement| &judgement.findings),
        "review": judgement.and_then(|judgement| judgement.review.as_ref()),
        "approvedBy": judgement.and_then(|judgement| judgement.approved_by.as_ref()),
        "receipt": receipt.exists().then(|| receipt.to_string_lossy()),
        "logs": home.logs(run.id()).to_string_lossy(),
        "next": next::commands(run).into_iter().map(|(command, _)| command).collect::<Vec<_>>(),
    });
    extend(&mut json, more);
    json
}
