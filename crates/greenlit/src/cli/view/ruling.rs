//! What the gate said about a commit that was made elsewhere.

use greenlit_core::doubt::Doubt;
use greenlit_core::outcome::Outcome;
use greenlit_core::text::visible_name;
use greenlit_runs::commit_gate::Ruling;
use serde_json::{Value, json};

use super::{coloured, door, stages};

pub fn reason(ruling: &Ruling) -> String {
    let (it, who) = if ruling.is_of_files {
        ("work", "You")
    } else {
        ("commit", "A maintainer")
    };
    match (ruling.outcome(), Doubt::of(&ruling.judgement)) {
        (Outcome::Green, _) => format!("The {it} passes every check."),
        (Outcome::NeedsReview, _) if ruling.judgement.inconclusive => {
            "Only tests fail that are unstable at the merge base too. Mend them, or add them to the job's `quarantine` on the base.".into()
        }
        (Outcome::NeedsReview, Some(doubt @ Doubt::Setup)) => {
            format!("The {it} {}. {who} can let its code have those, with --approve.", doubt.what())
        }
        (Outcome::NeedsReview, Some(doubt)) => format!("The {it} {}. {who} can allow that with --approve.", doubt.what()),
        _ => format!("The {it} does not pass."),
    }
}

/// What did not stand behind the verdict.
pub fn cautions(ruling: &Ruling, report_only: bool) -> Vec<String> {
    let lenient = (report_only && ruling.outcome() != Outcome::Green)
        .then(|| "This is only a report, so the exit status is 0.".into());
    [
        ruling.notes.clone(),
        greenlit_core::words::limits(Some(&ruling.sandbox), &ruling.job),
        lenient.into_iter().collect(),
    ]
    .concat()
}

pub fn describe(ruling: &Ruling, report_only: bool) -> String {
    let outcome = ruling.outcome();
    let (base, baseline) = &ruling.base;
    format!(
        "{}  {}, against {}, its merge base with {}\n{}\n\n{}{}{}\nLogs: {}\n",
        coloured(Some(outcome), outcome).bold(),
        if ruling.is_of_files {
            "your files"
        } else {
            ruling.commit.short()
        },
        baseline.short(),
        visible_name(base),
        reason(ruling),
        stages::stages(&ruling.judgement),
        stages::for_review(&ruling.judgement),
        door::good_to_know(&cautions(ruling, report_only)),
        visible_name(&ruling.logs.to_string_lossy()),
    )
}

pub fn to_json(ruling: &Ruling) -> Value {
    let judgement = &ruling.judgement;
    json!({
        "outcome": ruling.outcome(),
        "reason": reason(ruling),
        "commit": ruling.commit,
        "base": ruling.base.0,
        "baseline": ruling.base.1,
        "specHash": ruling.job.hash(),
        "stages": judgement.stages,
        "protected": judgement.protected.first,
        "findings": judgement.findings,
        "review": judgement.review,
        "approvedBy": judgement.approved_by,
        "unstable": judgement.unstable().collect::<Vec<_>>(),
        "notes": ruling.notes,
        "sandbox": ruling.sandbox,
        "logs": ruling.logs.to_string_lossy(),
    })
}
