//! What a run takes from the machine for as long as it lasts: secrets, ports, and the way to the network.

use std::path::Path;

use greenlit_core::hosts::AllowedHost;
use greenlit_core::ids::ObjectId;
use greenlit_core::job::Job;
use greenlit_core::record::Request;
use greenlit_core::secrets::{self, Secrets};
use greenlit_git::{Gaps, Repo};
use greenlit_net::{Gateway, Route, Terms};
use greenlit_sandbox::{Launch, Link, Network, Sandbox, Variables};

use super::carried;
use crate::Result;
use crate::config::Config;
use crate::dotenv::{self, Exported};

pub struct Surroundings {
    pub config: Config,
    pub route: Route,
    pub(super) dotenv: Exported,
    pub secrets: Secrets,
    /// What the baseline and the seed lack on this machine. Mostly nothing.
    pub gaps: Vec<Gaps>,
    pub host_ports: Vec<Link>,
    /// For the stages that have the network.
    pub way_out: WayOut,
}

impl Surroundings {
    pub async fn open(
        request: &Request,
        config: Config,
        repo: &Repo,
        sandbox: &Sandbox,
        variables: &Variables,
    ) -> Result<Self> {
        let (job, route) = (&request.job, config.route(variables)?);
        let mut gaps = vec![repo.complete(&request.baseline).await?];
        if request.seed != request.baseline {
            gaps.push(repo.complete(&request.seed).await?);
        }
        gaps.dedup();
        let dotenv = dotenv::exported(&dotenv::carried(job, Path::new(&request.repo))?);
        let logins = config.logins.iter().map(|login| login.secret.clone());
        let secrets = secrets_of(
            &request.job,
            &request.repo,
            repo,
            &request.baseline,
            variables,
        )
        .await?
        .with(logins);
        let way_out = match job.close.iter().any(|stage| stage.network) {
            true => WayOut::open(&route, Terms::default(), sandbox).await?,
            false => WayOut::default(),
        };
        let host_ports = link_all(sandbox, job.host_ports.iter().copied())?;
        Ok(Self {
            config,
            route,
            dotenv,
            gaps,
            secrets,
            host_ports,
            way_out,
        })
    }
}

/// Those in the job's variables and carried files. A value that the baseline has too, such as the password `postgres`,
/// is none.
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
    for holder in carried::holders(job, checkout)? {
        values.extend(holder.found.stated);
        values.extend(holder.found.guessed);
        samples.extend(holder.found.samples);
    }
    let values = greenlit_git::absent_from(repo, baseline, values).await?;
    Ok(Secrets::default().with(values).with_samples(samples))
}

fn link_all(sandbox: &Sandbox, ports: impl Iterator<Item = u16>) -> Result<Vec<Link>> {
    Ok(ports
        .map(|port| sandbox.link_to_host(port))
        .collect::<std::io::Result<_>>()
        .map_err(greenlit_sandbox::Error::from)?)
}

/// The network as one program has it.
#[derive(Default)]
pub struct WayOut {
    gateway: Option<Gateway>,
    /// Where it is limited, the only ports that lead out.
    links: Option<Vec<Link>>,
}

impl WayOut {
    pub async fn open(route: &Route, terms: Terms, sandbox: &Sandbox) -> Result<Self> {
        let local = |only: &Vec<AllowedHost>| {
            only.iter()
                .filter_map(AllowedHost::loopback_port)
                .filter(|port| *port >= 1024)
                .collect()
        };
        let local: Option<Vec<u16>> = terms.only.as_ref().map(local);
        let gateway = Gateway::open(route, terms).await?;
        let links = local
            .map(|local| link_all(sandbox, gateway.iter().map(Gateway::port).chain(local)))
            .transpose()?;
        Ok(Self { gateway, links })
    }

    pub fn give_to(&self, mut launch: Launch) -> Launch {
        launch.policy.network = if self.links.is_some() {
            Network::Private
        } else {
            Network::Host
        };
        self.links
            .iter()
            .flatten()
            .for_each(|link| link.open_in(&mut launch.policy));
        if let Some(gateway) = &self.gateway {
            gateway
                .variables()
                .iter()
                .for_each(|(name, value)| launch.policy.set(name, value));
            gateway
                .bundle()
                .into_iter()
                .for_each(|bundle| launch.policy.trust(bundle));
            launch.secrets = launch.secrets.with([gateway.password().to_owned()]);
        }
        launch
    }

    pub fn troubles(&self) -> Vec<String> {
        self.gateway.iter().flat_map(Gateway::troubles).collect()
    }
}
