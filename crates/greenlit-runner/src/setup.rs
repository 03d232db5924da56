//! Running `setup` and `prepare`: with all that the job names, or confined, where the files are a
//! worker's.

use std::fs;
use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use greenlit_core::hosts::AllowedHost;
use greenlit_core::secrets::StandIns;
use greenlit_core::text;
use greenlit_ecosystem::tools;
use greenlit_fs::{At, files};
use greenlit_gate::{Evidence, Installer, Rights, gist, reaches_no_host};
use greenlit_git::{Listing, Trace, Workspace};
use greenlit_net::{PLACEHOLDER, Permissions};
use greenlit_sandbox::{End, Flow, Launch};

use crate::carried::Holder;
use crate::live_run::LiveRun;
use crate::network::NetworkAccess;
use crate::stop::Stop;
use crate::{carried, registries};

/// Caches that nothing reads after `setup`. Their tools check them by hash, but for Maven's, which
/// holds only the releases that a registry gave.
const DOWNLOADS: [(&str, &str); 4] = [
    ("GREENLIT_MAVEN_DOWNLOADS", "maven"),
    ("npm_config_cache", "npm"),
    ("PIP_CACHE_DIR", "pip"),
    ("UV_CACHE_DIR", "uv"),
];

/// A shell line that may install packages.
pub struct Install<'a> {
    /// The job's key for it.
    pub key: &'a str,
    pub line: &'a str,
    pub rights: Rights,
    /// The folder for its downloads.
    pub downloads: PathBuf,
    pub log: String,
    pub timeout: Duration,
    /// The tracked files, where its use of them is to be watched.
    pub watched: Option<&'a Listing>,
}

impl<'a> Install<'a> {
    pub fn new(key: &'a str, line: &'a str, workspace: &Workspace) -> Self {
        let log = format!("{key}.log");
        Self {
            key,
            line,
            rights: Rights::Full,
            downloads: workspace.downloads(),
            log,
            timeout: Duration::MAX,
            watched: None,
        }
    }

    /// In the live layer. The inner error is what it said.
    pub async fn run(
        &self,
        run: &LiveRun<'_>,
        workspace: &Workspace,
    ) -> Result<Result<Trace, String>, Stop> {
        let host = run.host;
        let mut launch = run.launch(workspace).shell(self.line);
        equip_installers(run, workspace, &mut launch)?;
        let mut swap_back = None;
        let mut only = None;
        if self.rights == Rights::Confined {
            only = Some(reachable(run, workspace, &launch).await?);
            swap_back = withhold(run, workspace, &mut launch).await?.into_swap();
        }
        let access = NetworkAccess::open(
            &host.surroundings.route,
            Permissions { only, logins: true },
            host.sandbox,
        )
        .await?;
        let mut launch = access.give_to(Launch {
            log: Some(host.logs.join(&self.log)),
            timeout: self.timeout,
            ..launch
        });
        launch.policy.write.push(self.downloads.clone());
        DOWNLOADS
            .iter()
            .for_each(|(variable, dir)| launch.policy.set(variable, self.downloads.join(dir)));
        let mut evidence = Evidence::new(None);
        let mut unreached = None;
        let mut on_line = |_, line: &[u8]| {
            let line = text::plain(&String::from_utf8_lossy(line));
            if unreached.is_none() && reaches_no_host(&line) {
                unreached = Some(text::one_line(line.trim(), 300));
            }
            evidence.push(&line);
            Flow::Continue
        };
        let running = host.sandbox.run(&launch, &run.cancel, &mut on_line);
        let (ran, trace) = match self.watched {
            Some(files) => Trace::of(workspace, files, running).await,
            None => (running.await, Trace::default()),
        };
        let how = match ran?.end {
            End::Exited(0) => {
                if let Some(swap_back) = swap_back {
                    workspace.rewrite(swap_back).await?;
                }
                return Ok(Ok(trace));
            }
            End::Cancelled => return Err(Stop::Cancelled),
            End::Exited(status) => format!("exit {status}"),
            End::TimedOut => format!("it did not finish in {}", text::duration(self.timeout)),
            End::Exceeded(excess) => format!("it {excess}"),
            _ => "it was killed".into(),
        };
        let unreached = unreached.filter(|_| self.rights == Rights::Full).map(|line| {
            format!(
                "It could not reach a host:\n  {line}\nIf you need a proxy or a mirror, store it with `greenlit config`. \
                Or give a `setup` that does without (--setup COMMAND)."
            )
        });
        let missing = tools::missing([self.line].into_iter(), host.variables);
        let ending = [
            vec![gist(&evidence.digest(), 12).trim_end().to_owned()],
            access.troubles(),
            missing.into_iter().chain(unreached).collect(),
        ]
        .concat()
        .join("\n");
        Ok(Err(format!("`{}` failed ({how}).\n{ending}", self.key)
            .trim_end()
            .into()))
    }
}

/// Tells the package managers of the user's registries, and gives them somewhere to write. It follows no link that a
/// worker has left in the home folder.
fn equip_installers(
    run: &LiveRun<'_>,
    workspace: &Workspace,
    launch: &mut Launch,
) -> Result<(), Stop> {
    let around = &run.host.surroundings;
    let home = workspace.home();
    if let npmrc @ [_, ..] = around.registries.npmrc.as_bytes() {
        files::clear_way(&home, ".npmrc".as_ref())?;
        fs::write(home.join(".npmrc"), npmrc).at(&home)?;
    }
    greenlit_ecosystem::home::lay_files(&launch.policy, &home)?;
    if !around.route.logins.is_empty() {
        // cargo does not ask a registry that wants a login unless it has one.
        launch.policy.set(
            "CARGO_CREDENTIAL_ALIAS_GREENLIT",
            format!("cargo:token-from-stdout echo {PLACEHOLDER}"),
        );
        launch
            .policy
            .set("CARGO_REGISTRY_GLOBAL_CREDENTIAL_PROVIDERS", "greenlit");
    }
    launch.policy.set("UV_LINK_MODE", "copy");
    if let Some(config) = cargo_config(run) {
        let own = Path::new(".cargo/config.toml");
        files::clear_way(&home, own)?;
        // Their mirrors and build settings still apply.
        if config.exists() {
            std::os::unix::fs::symlink(config, home.join(own)).at(&home)?;
        }
        launch.policy.set("CARGO_HOME", home.join(".cargo"));
    }
    Ok(())
}

/// The network of the built-in agent's shell: what a confined `setup` reaches, unless the job names the hosts.
pub(crate) async fn registries_for_the_agent(
    run: &LiveRun<'_>,
    workspace: &Workspace,
    launch: &mut Launch,
) -> Result<NetworkAccess, Stop> {
    let only = match &run.request.job.worker_network {
        Some(named) => named.clone(),
        None => reachable(run, workspace, launch).await?,
    };
    // With no crates of the layer's own, the user's are all that a build has.
    let cargo_home = launch.policy.env.get("CARGO_HOME").cloned();
    equip_installers(run, workspace, launch)?;
    cargo_home
        .iter()
        .for_each(|home| launch.policy.set("CARGO_HOME", home));
    let permissions = Permissions {
        only: Some(only),
        logins: true,
    };
    Ok(NetworkAccess::open(&run.host.surroundings.route, permissions, run.host.sandbox).await?)
}

fn cargo_config(run: &LiveRun<'_>) -> Option<PathBuf> {
    run.host
        .toolchains
        .env
        .get("CARGO_HOME")
        .map(|home| Path::new(home).join("config.toml"))
}

/// The registries, and the hosts that the job lets a worker reach by name.
async fn reachable(
    run: &LiveRun<'_>,
    workspace: &Workspace,
    launch: &Launch,
) -> Result<Vec<AllowedHost>, Stop> {
    let job = &run.request.job;
    let variables = launch
        .policy
        .env
        .iter()
        .map(|(name, value)| format!("{name}={value}"));
    let cargos = cargo_config(run).and_then(|config| fs::read_to_string(config).ok());
    let settings: Vec<String> = variables.chain(cargos).chain(job.setup.clone()).collect();
    let mut hosts = registries::all(workspace, &settings.join("\n")).await?;
    let around = &run.host.surroundings;
    let logins = around.route.logins.iter().map(|login| login.url.as_str());
    hosts.extend(
        around
            .registries
            .addresses
            .iter()
            .map(String::as_str)
            .chain(logins)
            .filter_map(AllowedHost::of_url),
    );
    hosts.extend(job.worker_network.iter().flatten().cloned());
    Ok(hosts)
}

/// Takes the shared state out of a launch, and puts stand-ins for the secrets into its variables
/// and the carried files.
async fn withhold(
    run: &LiveRun<'_>,
    workspace: &Workspace,
    launch: &mut Launch,
) -> Result<StandIns, Stop> {
    let request = run.request;
    let secrets = &run.host.surroundings.secrets;
    let mut stand_ins = StandIns::new(&greenlit_fs::random::<32>()?);
    for value in launch.policy.env.values_mut() {
        let mut bytes = std::mem::take(value).into_bytes();
        stand_ins.put_into(&mut bytes, secrets);
        *value = String::from_utf8_lossy(&bytes).into_owned();
    }
    launch.policy.ports.clear();
    let sockets: Vec<PathBuf> = request
        .job
        .host_sockets
        .iter()
        .filter_map(|path| run.socket(path))
        .collect();
    launch.policy.write.retain(|path| !sockets.contains(path));
    for Holder { path, .. } in carried::holders(&request.job, &request.repo).await? {
        let (Some(mut file), Some(meta)) = (workspace.open_file(&path), workspace.metadata(&path))
        else {
            continue;
        };
        let mut content = Vec::new();
        file.read_to_end(&mut content).at(&path)?;
        stand_ins.put_into(&mut content, secrets);
        workspace.lay(&path, &content, meta.mode() & 0o100 != 0)?;
    }
    Ok(stand_ins)
}

#[async_trait::async_trait]
impl Installer for LiveRun<'_> {
    async fn set_up(
        &self,
        workspace: &Workspace,
        files: &Listing,
        rights: Rights,
        timeout: Duration,
        label: &str,
    ) -> greenlit_gate::Result<Result<Trace, String>> {
        let install = Install {
            // No file of this baseline's may have more than its own `setup` had.
            rights: if self.baseline_rights() == Rights::Confined {
                Rights::Confined
            } else {
                rights
            },
            downloads: workspace.copy_of_downloads().await?,
            log: format!("{label}-setup.log"),
            timeout,
            watched: Some(files),
            ..Install::new(
                "setup",
                self.request.job.setup.as_deref().unwrap_or_default(),
                workspace,
            )
        };
        install
            .run(self, workspace)
            .await
            .map_err(|stop| match stop {
                Stop::Cancelled => greenlit_gate::Error::Cancelled,
                Stop::Red(outcome, why) => greenlit_gate::Error::Unjudged(outcome, why),
            })
    }
}
