//! A slot, and the warm layer that `setup` builds in it.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use greenlit_core::event::Step;
use greenlit_core::hosts::AllowedHost;
use greenlit_core::ids::Digest;
use greenlit_core::outcome::Outcome;
use greenlit_core::text;
use greenlit_gate::Evidence;
use greenlit_git::{At, Workspace};
use greenlit_net::{PLACEHOLDER, Terms};
use greenlit_sandbox::{End, Flow, Launch};

use super::surroundings::WayOut;
use super::{Runner, Stop};

/// Caches that their tools check by hash, and that nothing reads after `setup`.
const DOWNLOADS: [(&str, &str); 3] = [("npm_config_cache", "npm"), ("PIP_CACHE_DIR", "pip"), ("UV_CACHE_DIR", "uv")];

#[rustfmt::skip]
const PUBLIC_REGISTRIES: [&str; 8] = [
    "https://registry.npmjs.org", "https://registry.yarnpkg.com", "https://pypi.org", "https://files.pythonhosted.org",
    "https://index.crates.io", "https://static.crates.io", "https://proxy.golang.org", "https://sum.golang.org",
];

/// A candidate's manifests and lock files, which are all of it that `setup` is ever given.
pub type Overlay = BTreeMap<PathBuf, Vec<u8>>;

impl Runner<'_> {
    pub(super) async fn lease(&self, overlay: &Overlay) -> Result<Workspace, Stop> {
        self.lease_for(&self.warm_key(overlay)).await
    }

    /// Of the slot that MCP servers run in. No close builds anything there.
    pub(super) fn servers_key(&self) -> Digest {
        Digest::of(format!("servers {}", self.warm_key(&Overlay::new())))
    }

    pub(super) async fn lease_for(&self, key: &Digest) -> Result<Workspace, Stop> {
        self.step(Step::Workspace);
        let (host, job) = (self.host, &self.request.job);
        fs::create_dir_all(&host.logs).at(&host.logs)?;
        for name in job.variables().filter(|name| host.variables.get(name).is_none()) {
            self.note(format!("The job names the variable {name}, which is not set."));
        }
        for path in job.read.iter().filter(|path| self.readable(path).is_none()) {
            self.note(format!("`read` names {path}, which does not exist or must stay hidden."));
        }
        for path in job.host_sockets.iter().filter(|path| self.socket(path).is_none()) {
            self.note(format!("`hostSockets` names {path}, which is not a socket here."));
        }
        for gaps in &host.surroundings.gaps {
            if let Some(paths) = text::some_paths(&gaps.submodules) {
                self.note(format!(
                    "Submodules are empty: {paths}. `git submodule update --init --recursive` fetches them."
                ));
            }
            if let Some(paths) = text::some_paths(&gaps.large_files) {
                self.note(format!("LFS files are only pointers: {paths}. `git lfs pull` fetches them."));
            }
        }
        let slot = host.slots.lease(&host.repo.id(), key)?;
        let workspace = Workspace::open(slot, host.repo, &self.request.baseline).await?;
        let mut commits = self.recorder.read(|state| {
            let newest = state.candidate.iter().map(|candidate| &candidate.commit);
            [&self.request.seed, state.checkpoint()].into_iter().chain(newest).cloned().collect::<Vec<_>>()
        });
        commits.dedup();
        for commit in &commits {
            workspace.fetch(commit).await?;
        }
        Ok(workspace)
    }

    /// Starts a warm layer: the baseline with `overlay` on it, after `setup`. The inner error is what `setup` said.
    pub(super) async fn build(&self, workspace: &mut Workspace, overlay: &Overlay) -> Result<Result<(), String>, Stop> {
        let job = &self.request.job;
        workspace.begin_warm(&job.carry).await?;
        if !workspace.tree().join(&job.workdir).is_dir() {
            return Err(Stop::Red(
                Outcome::SetupRed,
                format!("`workdir` names {}, which is not committed.", job.workdir),
            ));
        }
        overlay.iter().try_for_each(|(path, content)| workspace.lay(path, content, false))?;
        if let npmrc @ [_, ..] = self.host.surroundings.config.npmrc().as_bytes() {
            fs::write(workspace.home().join(".npmrc"), npmrc).at(workspace.home())?;
        }
        let is_the_workers =
            !overlay.is_empty() || self.request.task.as_ref().is_some_and(|terms| terms.has_workers_baseline);
        if let Some(setup) = &job.setup
            && let failed @ Err(_) = self.with_registries(workspace, Step::Setup, setup, is_the_workers).await?
        {
            return Ok(failed);
        }
        overlay.keys().try_for_each(|path| workspace.take_away(path))?;
        let restored = workspace.restore_tracked().await?;
        if let Some(paths) = text::some_paths(&restored).filter(|_| overlay.is_empty()) {
            self.note(format!("`setup` changed tracked files, which were put back: {paths}."));
        }
        Ok(Ok(()))
    }

    /// Runs `setup` or `prepare`. With `by_the_worker`, it installs dependencies that the worker chose, so the limit on the worker's network holds.
    pub(super) async fn with_registries(
        &self,
        workspace: &Workspace,
        step: Step,
        line: &str,
        by_the_worker: bool,
    ) -> Result<Result<(), String>, Stop> {
        let key = format!("{step:?}").to_lowercase();
        self.step(step);
        let around = &self.host.surroundings;
        let mut registries = Vec::from(PUBLIC_REGISTRIES);
        registries.extend(around.config.registries());
        let mut only = self.request.job.worker_network.clone().filter(|_| by_the_worker);
        only.iter_mut().for_each(|only| only.extend(registries.iter().filter_map(|url| AllowedHost::of_url(url))));
        let way_out = WayOut::open(&around.route, Terms { only, logins: true }, self.host.sandbox).await?;
        let log = Some(self.host.logs.join(format!("{key}.log")));
        let mut launch = way_out.give_to(Launch { log, ..self.launch(workspace).shell(line) });
        if !around.route.logins.is_empty() {
            // cargo does not ask a registry that wants a login unless it has one.
            launch.policy.set("CARGO_CREDENTIAL_ALIAS_GREENLIT", format!("cargo:token-from-stdout echo {PLACEHOLDER}"));
            launch.policy.set("CARGO_REGISTRY_GLOBAL_CREDENTIAL_PROVIDERS", "greenlit");
        }
        launch.policy.write.push(workspace.downloads());
        DOWNLOADS.iter().for_each(|(variable, dir)| launch.policy.set(variable, workspace.downloads().join(dir)));
        launch.policy.set("UV_LINK_MODE", "copy");
        if let Some(theirs) = launch.policy.env.get("CARGO_HOME") {
            let private = workspace.home().join(".cargo");
            fs::create_dir_all(&private).at(&private)?;
            // Their mirrors and build settings still apply.
            let config = Path::new(theirs).join("config.toml");
            if config.exists() && !private.join("config.toml").exists() {
                std::os::unix::fs::symlink(config, private.join("config.toml")).at(&private)?;
            }
            launch.policy.set("CARGO_HOME", private);
        }
        let mut evidence = Evidence::new(None);
        let mut on_line = |_, line: &[u8]| {
            evidence.push(&text::plain(&String::from_utf8_lossy(line)));
            Flow::Continue
        };
        let how = match self.host.sandbox.run(&launch, &self.cancel, &mut on_line).await?.end {
            End::Exited(0) => None,
            End::Cancelled => return Err(Stop::Cancelled),
            End::Exited(status) => Some(format!("exit {status}")),
            _ => Some("it was killed".into()),
        };
        if let Some(how) = how {
            let ending = [vec![evidence.ending(20)], way_out.troubles()].concat().join("\n");
            return Ok(Err(format!("`{key}` failed ({how}).\n{ending}").trim_end().into()));
        }
        Ok(Ok(()))
    }

    /// Everything that the warm layer is made from.
    pub(super) fn warm_key(&self, overlay: &Overlay) -> Digest {
        // A project's items share a layer, or each would run `setup` again.
        let shared =
            self.request.job.close.iter().filter(|stage| self.request.item().is_none() || !stage.is_an_items());
        let close: Vec<_> = shared.map(|stage| (&stage.cmd, stage.network)).collect();
        Digest::of(serde_json::json!([2, self.request.baseline, close, self.inputs(overlay)]).to_string())
    }

    /// Everything around a stage that its result can depend on, but for the baseline.
    pub(super) fn environment(&self, overlay: &Overlay) -> Digest {
        let read: Vec<_> =
            self.request.job.read.iter().map(|path| self.readable(path).map(|path| stamp(&path))).collect();
        // Another build of greenlit may read a runner's report differently.
        let reader = std::env::current_exe().and_then(fs::metadata).ok().map(written);
        Digest::of(serde_json::json!([self.host.repo.id(), read, reader, self.inputs(overlay)]).to_string())
    }

    fn inputs(&self, overlay: &Overlay) -> serde_json::Value {
        let overlay: Vec<_> =
            overlay.iter().map(|(path, content)| (path.to_string_lossy(), Digest::of(content))).collect();
        let (job, host) = (&self.request.job, self.host);
        let carried: Vec<Digest> = job.carry.iter().map(|path| stamp(&host.repo.root().join(path))).collect();
        // A folder's time changes when a program in it is installed, upgraded or removed.
        let programs: Vec<_> = host.variables.path().iter().map(|dir| dir.metadata().ok().map(written)).collect();
        let named: Vec<_> = self.named_variables().collect();
        let from_job = (&job.setup, &job.carry, carried, &job.workdir, &job.read, named);
        let from_host = (&host.toolchains.env, programs, self.host.sandbox.enforcement());
        let registries =
            (host.surroundings.config.registry_variables().collect::<Vec<_>>(), host.surroundings.config.npmrc());
        serde_json::json!([overlay, from_job, from_host, registries, format!("{:?}", host.surroundings.gaps)])
    }
}

fn written(meta: fs::Metadata) -> (u64, i64, i64) {
    (meta.len(), meta.mtime(), meta.mtime_nsec())
}

/// Changes when anything at or under the path does.
fn stamp(path: &Path) -> Digest {
    let below = |entry: fs::DirEntry| match entry.metadata() {
        Ok(meta) if meta.is_dir() => format!("{:?} {}", entry.file_name(), stamp(&entry.path())),
        meta => format!("{:?} {:?}", entry.file_name(), meta.ok().map(written)),
    };
    let mut entries: Vec<String> = fs::read_dir(path).into_iter().flatten().flatten().map(below).collect();
    entries.sort();
    Digest::of(format!("{:?} {entries:?}", path.metadata().ok().map(written)))
}
