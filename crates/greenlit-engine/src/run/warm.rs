//! A slot, and the warm layer that `setup` builds in it.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use greenlit_core::event::Step;
use greenlit_core::ids::Digest;
use greenlit_core::outcome::Outcome;
use greenlit_core::text;
use greenlit_gate::Rights;
use greenlit_git::{At, Trace, Workspace};

use super::setup::Install;
use super::{Runner, Stop};

impl Runner<'_> {
    pub(super) async fn lease(&self) -> Result<Workspace, Stop> {
        self.lease_for(&self.warm_key()).await
    }

    /// Of the slot that MCP servers run in. No close builds anything there.
    pub(super) fn servers_key(&self) -> Digest {
        Digest::of(format!("servers {}", self.warm_key()))
    }

    pub(super) async fn lease_for(&self, key: &Digest) -> Result<Workspace, Stop> {
        self.step(Step::Workspace);
        let (host, job) = (self.host, &self.request.job);
        fs::create_dir_all(&host.logs).at(&host.logs)?;
        for name in job
            .variables()
            .filter(|name| host.variables.get(name).is_none())
        {
            self.note(format!(
                "The job names the variable {name}, which is not set."
            ));
        }
        for path in job.read.iter().filter(|path| self.readable(path).is_none()) {
            self.note(format!(
                "`read` names {path}, which does not exist or must stay hidden."
            ));
        }
        for path in job
            .host_sockets
            .iter()
            .filter(|path| self.socket(path).is_none())
        {
            self.note(format!(
                "`hostSockets` names {path}, which is not a socket here."
            ));
        }
        for gaps in &host.surroundings.gaps {
            if let Some(paths) = text::some_paths(&gaps.submodules) {
                self.note(format!(
                    "Submodules are empty: {paths}. `git submodule update --init --recursive` fetches them."
                ));
            }
            if let Some(paths) = text::some_paths(&gaps.large_files) {
                self.note(format!(
                    "LFS files are only pointers: {paths}. `git lfs pull` fetches them."
                ));
            }
        }
        let slot = host.slots.lease(&host.repo.id(), key)?;
        let workspace = Workspace::open(slot, host.repo, &self.request.baseline).await?;
        let mut commits = self.recorder.read(|state| {
            let newest = state.candidate.iter().map(|candidate| &candidate.commit);
            [&self.request.seed, state.checkpoint()]
                .into_iter()
                .chain(newest)
                .cloned()
                .collect::<Vec<_>>()
        });
        commits.dedup();
        for commit in &commits {
            workspace.fetch(commit).await?;
        }
        Ok(workspace)
    }

    /// Starts a warm layer: the baseline, after `setup`.
    pub(super) async fn build(&self, workspace: &mut Workspace) -> Result<(), Stop> {
        let job = &self.request.job;
        workspace.begin_warm(&job.carry).await?;
        if !workspace.tree().join(&job.workdir).is_dir() {
            return Err(Stop::Red(
                Outcome::SetupRed,
                format!("`workdir` names {}, which is not committed.", job.workdir),
            ));
        }
        let mut trace = Trace::default();
        if let Some(line) = &job.setup {
            self.step(Step::Setup);
            let files = workspace.list(&self.request.baseline).await?;
            let mut install = Install {
                rights: self.baseline_rights(),
                watched: Some(&files),
                ..Install::new("setup", line, workspace)
            };
            if install.rights == Rights::Confined {
                install.downloads = workspace.copy_of_downloads().await?;
            }
            trace = install
                .run(self, workspace)
                .await?
                .map_err(|said| Stop::Red(Outcome::SetupRed, said))?;
        }
        if let Some(paths) = text::some_paths(&workspace.note_setup(trace).await?) {
            self.note(format!(
                "`setup` changes tracked files: {paths}. The checks see that, and no commit has it."
            ));
        }
        Ok(())
    }

    pub(super) fn baseline_rights(&self) -> Rights {
        let is_a_workers = self
            .request
            .task
            .as_ref()
            .is_some_and(|terms| terms.has_workers_baseline);
        if is_a_workers {
            Rights::Confined
        } else {
            Rights::Full
        }
    }

    /// Everything that the warm layer is made from.
    pub(super) fn warm_key(&self) -> Digest {
        // A project's items share a layer, or each would run `setup` again.
        let shared = self
            .request
            .job
            .close
            .iter()
            .filter(|stage| self.request.item().is_none() || !stage.is_an_items());
        let close: Vec<_> = shared.map(|stage| (&stage.cmd, stage.network)).collect();
        let is_confined = self.baseline_rights() == Rights::Confined;
        Digest::of(
            serde_json::json!([3, self.request.baseline, close, is_confined, self.inputs()])
                .to_string(),
        )
    }

    /// Everything around a stage that its result can depend on, but for the baseline.
    pub(super) fn environment(&self) -> Digest {
        let read: Vec<_> = self
            .request
            .job
            .read
            .iter()
            .map(|path| self.readable(path).map(|path| stamp(&path)))
            .collect();
        // Another build of greenlit may read a runner's report differently.
        let reader = std::env::current_exe()
            .and_then(fs::metadata)
            .ok()
            .map(written);
        Digest::of(
            serde_json::json!([self.host.repo.id(), read, reader, self.inputs()]).to_string(),
        )
    }

    fn inputs(&self) -> serde_json::Value {
        let (job, host) = (&self.request.job, self.host);
        let carried: Vec<Digest> = job
            .carry
            .iter()
            .map(|path| stamp(&host.repo.root().join(path)))
            .collect();
        // A folder's time changes when a program in it is installed, upgraded or removed.
        let programs: Vec<_> = host
            .variables
            .path()
            .iter()
            .map(|dir| dir.metadata().ok().map(written))
            .collect();
        let named: Vec<_> = self.named_variables().collect();
        let from_job = (
            &job.setup,
            &job.carry,
            carried,
            &job.workdir,
            &job.read,
            named,
        );
        let from_host = (
            &host.toolchains.env,
            programs,
            self.host.sandbox.enforcement(),
        );
        let registries = (
            host.surroundings
                .config
                .registry_variables()
                .collect::<Vec<_>>(),
            host.surroundings.config.npmrc(),
        );
        serde_json::json!([
            from_job,
            from_host,
            registries,
            format!("{:?}", host.surroundings.gaps)
        ])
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
    let mut entries: Vec<String> = fs::read_dir(path)
        .into_iter()
        .flatten()
        .flatten()
        .map(below)
        .collect();
    entries.sort();
    Digest::of(format!(
        "{:?} {entries:?}",
        path.metadata().ok().map(written)
    ))
}
