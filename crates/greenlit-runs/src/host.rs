//! Putting together what this machine lends to a run.

use std::path::Path;

use greenlit_core::job::Job;
use greenlit_core::models::Model;
use greenlit_core::record::Request;
use greenlit_ecosystem::editable;
use greenlit_error::{Error, Result};
use greenlit_gate::Hidden;
use greenlit_git::Repo;
use greenlit_net::Route;
use greenlit_runner::host::Host;
use greenlit_runner::judge::JudgeModel;
use greenlit_runner::surroundings::{Registries, Surroundings};
use greenlit_sandbox::{Policy, Sandbox};
use greenlit_store::Profile;
use greenlit_store::config::Config;

use crate::workers;

/// `None` for a job with no judge.
pub(crate) fn judge_model<'a>(
    profile: &'a Profile,
    job: &Job,
    repo: &Repo,
    sandbox: &'a Sandbox,
    route: Route,
) -> Result<Option<JudgeModel<'a>>> {
    let Some(job) = job.as_judge() else {
        return Ok(None);
    };
    if let (
        true,
        Model {
            name, price: None, ..
        },
    ) = (job.provider.is_api(), Model::of(&job))
    {
        return Err(Error::UnpricedJudge(name));
    }
    without_tools(profile, job, repo, sandbox, route).map(Some)
}

fn without_tools<'a>(
    profile: &'a Profile,
    job: Job,
    repo: &Repo,
    sandbox: &'a Sandbox,
    route: Route,
) -> Result<JudgeModel<'a>> {
    let worker = workers::for_job(profile, &job)?;
    let home = &profile.home;
    let variables = &profile.variables;
    let unseen = [repo.root(), repo.common_dir(), home.root()]
        .into_iter()
        .chain(repo.main_checkout());
    Ok(JudgeModel {
        job,
        worker,
        sandbox,
        variables,
        scratch: home.judges(),
        trials: home.trials(),
        route,
        unseen: unseen.map(Path::to_owned).collect(),
    })
}

pub async fn open<'a>(
    profile: &'a Profile,
    request: &Request,
    config: Config,
    (repo, sandbox, hidden): (&'a Repo, &'a Sandbox, &'a Hidden),
) -> Result<Host<'a>> {
    let home = &profile.home;
    let variables = &profile.variables;
    let registries = Registries {
        variables: config
            .registry_variables()
            .map(|(name, url)| (name, url.to_owned()))
            .collect(),
        npmrc: config.npmrc(),
        addresses: config.registries().map(str::to_owned).collect(),
        secrets: config
            .logins
            .iter()
            .map(|login| login.secret.clone())
            .collect(),
    };
    let surroundings = Surroundings::open(
        request,
        config.route(variables)?,
        registries,
        repo,
        sandbox,
        variables,
    )
    .await?;
    let slots = home.slots();
    let logs = home.logs(&request.run);
    let state_folder = home.root().to_owned();
    let judge = judge_model(
        profile,
        &request.job,
        repo,
        sandbox,
        surroundings.route.clone(),
    )?;
    // A machine that only judges may lack the job's agent, and needs no reader.
    let reader = |job: Job| {
        let job = job
            .as_second_reader()
            .filter(|_| request.job_file.is_some())?;
        without_tools(profile, job, repo, sandbox, surroundings.route.clone()).ok()
    };
    let readers = request.job.with_each_worker().map(reader).collect();
    let closed = [repo.root(), repo.common_dir(), &state_folder]
        .into_iter()
        .chain(repo.main_checkout());
    let toolchains = Policy::for_user(variables, &closed.map(Path::to_owned).collect::<Vec<_>>());
    Ok(Host {
        editable: editable::folders(&toolchains.read, repo.root()),
        home_files: variables.home_files(repo.root()),
        toolchains,
        judge,
        readers,
        recorded: None,
        consents: home.consents(&request.run),
        servers_data: home.servers_data(repo, &request.job.name),
        repo,
        sandbox,
        hidden,
        variables,
        surroundings,
        results: Some(home.results()),
        index: home.symbols().join(repo.id()),
        notes: home.runs_notes(&request.run),
        slots,
        logs,
        state_folder,
    })
}
