//! Signing a job, once its judge has graded the rubric's examples correctly.

use std::path::Path;
use std::sync::{Mutex, PoisonError};

use async_trait::async_trait;
use greenlit_core::ids::Digest;
use greenlit_core::job::Job;
use greenlit_core::money::{Spend, Usd};
use greenlit_core::outcome::Outcome;
use greenlit_core::record::Backend;
use greenlit_error::{Error, Result};
use greenlit_gate::Error::Unjudged;
use greenlit_gate::rubric::Judge;
use greenlit_git::Repo;
use greenlit_runner::judge::{JudgeModel, reply_of};
use greenlit_runner::stop::Stop;
use greenlit_store::{Owner, config, routines};
use greenlit_trust::grants::Grant;
use greenlit_trust::statement::Statement;
use greenlit_trust::{JobFile, grants, signer};
use tokio_util::sync::CancellationToken;

use crate::bills::OpenBill;
use crate::controls::Controls;
use crate::host;

/// The judge outside any run, where all its turns together may cost `budget`.
struct BeforeSigning<'a> {
    model: &'a JudgeModel<'a>,
    halt: &'a CancellationToken,
    budget: Usd,
    spend: Mutex<Spend>,
}

impl BeforeSigning<'_> {
    fn add(&self, more: Spend) -> Spend {
        let mut spend = self.spend.lock().unwrap_or_else(PoisonError::into_inner);
        *spend = *spend + more;
        *spend
    }
}

#[async_trait]
impl Judge for BeforeSigning<'_> {
    fn id(&self) -> Digest {
        self.model.id()
    }

    async fn ask(&self, prompt: String, _: &str) -> greenlit_gate::Result<String> {
        let budget = self
            .budget
            .saturating_sub(self.add(Spend::NOTHING).charged());
        let report = self
            .model
            .turn(prompt, (None, budget), self.halt, &|_| {})
            .await;
        let report = report.map_err(|error| Unjudged(Outcome::SetupRed, error.to_string()))?;
        self.add(report.spend);
        reply_of(report)
    }
}

/// Refuses a job whose judge misgrades an example. Gives what finding that out cost, unless it was
/// known.
pub async fn calibrate(
    owner: Owner<'_>,
    repo: &Repo,
    job: &Job,
    controls: Controls<'_>,
) -> Result<Option<Spend>> {
    let profile = owner.profile();
    let Some(judge) = &job.judge else {
        return Ok(None);
    };
    // Through an API, no program is started.
    let sandbox = profile
        .sandbox(
            judge
                .provider
                .is_api()
                .then_some(Backend::None)
                .or(controls.backend),
        )
        .await?;
    let model = host::judge_model(
        profile,
        job,
        repo,
        &sandbox,
        config::read(&profile.home)?.route(&profile.variables)?,
    )?;
    let Some(model) = model.as_ref().filter(|model| model.is_untried()) else {
        return Ok(None);
    };
    let bill = OpenBill::new(profile, job.budget, None)?;
    let judge = BeforeSigning {
        model,
        halt: controls.halt,
        budget: bill.allowed(),
        spend: Spend::NOTHING.into(),
    };
    let tried = model
        .try_out(&judge)
        .await
        .map_err(|error| Stop::from(error).into());
    let spend = judge.add(Spend::NOTHING);
    let tried = bill.settle(spend, tried)?;
    tried
        .map(|()| Some(spend))
        .map_err(|wrong| Error::Misgraded(format!("{wrong}\nFinding that out cost {spend}.")))
}

/// Signs with the SSH key at `key`, or else with greenlit's own, which is made on first use.
pub async fn sign(
    owner: Owner<'_>,
    repo: &Repo,
    signed: &JobFile,
    key: Option<&Path>,
) -> Result<Grant> {
    let profile = owner.profile();
    let job = &signed.job;
    let statement = Statement::of(signed);
    let routine = routines::of_file(&profile.home, repo, &job.name, &signed.path)?;
    if routine.is_some() && job.cadence.is_some() {
        routines::cadence_of(job)?;
    }
    calibrate(
        owner,
        repo,
        job,
        Controls {
            observer: &|_, _| {},
            halt: &Default::default(),
            backend: None,
        },
    )
    .await?;
    let signer = signer::sign_beside(owner, &signed.path, &statement, key).await?;
    let grant = grants::grant_to(&profile.home, repo, signed, signer)?;
    routine.map_or(Ok(()), |routine| {
        routines::follow(&profile.home, routine, job)
    })?;
    Ok(grant)
}
