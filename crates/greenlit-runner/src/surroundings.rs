//! What a run takes from the machine for as long as it lasts: secrets, ports, and the way to the
//! network.

use std::path::Path;

use greenlit_core::ids::ObjectId;
use greenlit_core::job::Job;
use greenlit_core::record::Request;
use greenlit_core::secrets;
use greenlit_core::secrets::Secrets;
use greenlit_error::Result;
use greenlit_git::{Gaps, Repo};
use greenlit_net::{Permissions, Route};
use greenlit_sandbox::{Link, Sandbox, Variables};

use crate::dotenv::Exported;
use crate::network::{NetworkAccess, link_all};
use crate::{carried, dotenv};

/// The registries that the machine is set up with.
pub struct Registries {
    /// What points each installer at its registry.
    pub variables: Vec<(&'static str, String)>,
    pub npmrc: String,
    pub addresses: Vec<String>,
    /// Of every stored login, the proxy's too.
    pub secrets: Vec<String>,
}

pub struct Surroundings {
    pub registries: Registries,
    pub route: Route,
    pub dotenv: Exported,
    pub secrets: Secrets,
    /// What the baseline and the seed lack on this machine. Mostly nothing.
    pub gaps: Vec<Gaps>,
    pub host_ports: Vec<Link>,
    /// For the stages that have the network.
    pub access: NetworkAccess,
}

impl Surroundings {
    pub async fn open(
        request: &Request,
        route: Route,
        registries: Registries,
        repo: &Repo,
        sandbox: &Sandbox,
        variables: &Variables,
    ) -> Result<Self> {
        let job = &request.job;
        let mut gaps = vec![repo.missing().complete(&request.baseline).await?];
        if request.seed != request.baseline {
            gaps.push(repo.missing().complete(&request.seed).await?);
        }
        gaps.dedup();
        let dotenv = dotenv::exported(&dotenv::carried(job, Path::new(&request.repo))?);
        let logins = registries.secrets.clone();
        let secrets = secrets_of(
            &request.job,
            &request.repo,
            repo,
            &request.baseline,
            variables,
        )
        .await?
        .with(logins);
        let access = match job.close.iter().any(|stage| stage.network) {
            true => NetworkAccess::open(&route, Permissions::default(), sandbox).await?,
            false => NetworkAccess::default(),
        };
        let host_ports = link_all(sandbox, job.host_ports.iter().copied())?;
        Ok(Self {
            registries,
            route,
            dotenv,
            gaps,
            secrets,
            host_ports,
            access,
        })
    }
}

/// Those in the job's variables and carried files. A value that the baseline has too, such as the
/// password `postgres`, is none.
pub async fn secrets_of(
    job: &Job,
    checkout: &Path,
    repo: &Repo,
    baseline: &ObjectId,
    variables: &Variables,
) -> Result<Secrets> {
    let named = job
        .variables()
        .filter_map(|name| Some(secrets::in_variable(name, variables.get(name)?)));
    let mut values: Vec<String> = named.flatten().collect();
    let mut samples = Vec::new();
    for holder in carried::holders(job, checkout).await? {
        values.extend(holder.found.stated);
        values.extend(holder.found.guessed);
        samples.extend(holder.found.samples);
    }
    let values = greenlit_git::absent_from(repo, baseline, values).await?;
    Ok(Secrets::default().with(values).with_samples(samples))
}
