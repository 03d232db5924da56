//! Reading a plan before signing it, and signing it.

use greenlit_core::ids::JobName;
use greenlit_core::project::{ItemProgress, RoundProgress};
use greenlit_error::Result;
use greenlit_projects::project::{self, PlanFile, Plans, Report, Reports};
use greenlit_runs::signing;
use greenlit_store::Owner;
use greenlit_tasks::TaskService;
use greenlit_trust::statement;
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::json;

use crate::views::action::{Action, Consequence, Rank};
use crate::views::job::about_signing;
use crate::views::place::version;
use crate::views::terms::Terms;
use crate::{grant_summary, plan_summary};

#[derive(Serialize, JsonSchema)]
struct PlannedItem {
    id: JobName,
    title: String,
    /// What it is held to.
    about: Vec<String>,
    /// For its worker.
    notes: String,
}

#[derive(Serialize, JsonSchema)]
struct PlannedRound {
    number: usize,
    title: String,
    items: Vec<PlannedItem>,
}

#[derive(Serialize, JsonSchema)]
pub struct PlanToSign {
    pub version: String,
    project: JobName,
    title: String,
    /// Of the plan itself.
    plan: Terms,
    job: Terms,
    rounds: Vec<PlannedRound>,
    /// How the files that it names have changed since it was signed, as a patch.
    drift: Option<String>,
    actions: Vec<Action>,
}

/// Nothing is run or stored.
pub async fn to_sign(service: &TaskService<'_>, file: &PlanFile) -> Result<PlanToSign> {
    let inputs = &service.inputs;
    let outlook = Plans::of(service).outlook(file).await?;
    let job = &file.job.job;
    let earlier = outlook.earlier.as_ref();
    let drift = match earlier {
        Some(_) => {
            let progress = Reports::of(service).report(&file.plan.id)?.progress;
            project::drift(service, &progress).await.ok().flatten()
        }
        None => None,
    };
    let drift = drift.map(|drift| drift.patch);
    let item = |one: &ItemProgress| PlannedItem {
        id: one.item.id.clone(),
        title: one.item.text.clone(),
        about: plan_summary::about_item(&outlook, one),
        notes: one.item.notes.clone(),
    };
    let round = |round: &RoundProgress| PlannedRound {
        number: round.number,
        title: round.title.clone(),
        items: round.items.iter().map(item).collect(),
    };
    let then = match earlier {
        Some(_) => "A project that is under way goes on with it.",
        None => "Nothing starts until you run it.",
    };
    let sign = Action::new("sign", "Sign this plan")
        .that(
            Consequence::Grants,
            format!("{} {then}", about_signing(job)),
        )
        .with("file", file.path.to_string_lossy());
    Ok(PlanToSign {
        version: version(&json!([
            file.plan.hash(),
            statement::fingerprint(&file.job),
            file.path.to_string_lossy(),
            drift
        ])),
        project: file.plan.id.clone(),
        title: file.plan.title.clone(),
        plan: Terms {
            rows: plan_summary::rows(&outlook),
            warnings: outlook.warnings.clone(),
            differences: earlier
                .iter()
                .flat_map(|earlier| plan_summary::changed_items(earlier, file))
                .collect(),
        },
        job: Terms {
            rows: grant_summary::rows(&file.job, inputs.repo.root(), &inputs.profile.variables),
            warnings: grant_summary::warnings(job),
            differences: earlier
                .iter()
                .flat_map(|earlier| grant_summary::differences(&earlier.job, job))
                .collect(),
        },
        rounds: outlook.report.progress.rounds.iter().map(round).collect(),
        drift,
        actions: vec![sign.ranked(Rank::Main)],
    })
}

/// With greenlit's own key.
pub async fn sign(owner: Owner<'_>, service: &TaskService<'_>, file: &PlanFile) -> Result<Report> {
    let inputs = &service.inputs;
    signing::calibrate(owner, &inputs.repo, &file.job.job, inputs.controls).await?;
    Plans::of(service).sign(owner, file, None).await
}
