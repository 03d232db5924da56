//! Before any worker: a slot, the warm layer that `setup` builds in it, and the close at the seed.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use greenlit_core::event::{Event, Step};
use greenlit_core::ids::{Digest, ObjectId};
use greenlit_core::outcome::Outcome;
use greenlit_core::text;
use greenlit_gate::{Evidence, Measured, Verdict};
use greenlit_git::{At, Workspace};
use greenlit_sandbox::{End, Flow, Launch, Network};

use super::{Runner, Stop};

/// Caches that their tools check by hash, and that nothing reads after `setup`.
const DOWNLOADS: [(&str, &str); 3] = [("npm_config_cache", "npm"), ("PIP_CACHE_DIR", "pip"), ("UV_CACHE_DIR", "uv")];

impl Runner<'_> {
    pub(super) async fn lease(&self) -> Result<Workspace, Stop> {
        self.step(Step::Workspace);
        let (host, job) = (self.host, &self.request.job);
        fs::create_dir_all(&host.logs).at(&host.logs)?;
        for name in job.env.iter().filter(|name| host.variables.get(name).is_none()) {
            self.note(format!("The job names the variable {name}, which is not set."));
        }
        for path in job.read.iter().filter(|path| self.readable(path).is_none()) {
            self.note(format!("`read` names {path}, which does not exist or is in greenlit's state folder."));
        }
        let slot = host.slots.lease(&host.repo.id(), &self.warm_key())?;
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

    /// Leaves the slot warm and the seed judged.
    pub(super) async fn measure_seed(&self, workspace: &mut Workspace) -> Result<(), Stop> {
        let seed = &self.request.seed;
        let at_baseline = self.warm(workspace).await?;
        // A resumed run has this already, unless it is the close that stopped it.
        if self.recorder.read(|state| state.at_seed.is_some() && state.attempts_started > 0) {
            return Ok(());
        }
        let measured = match at_baseline {
            Some(measured) if *seed == self.request.baseline => measured,
            _ => {
                self.step(Step::Seed);
                workspace.enter_gate(seed).await?;
                self.gate(workspace, &self.on_stage()).measure(workspace, seed, "seed").await?
            }
        };
        self.recorder.record(Event::SeedJudged { judgement: measured.verdict.into_record() });
        // A rerun's seed is a worker's work, and a close that it broke is an ordinary red.
        let fault = measured.fault.filter(|_| *seed == self.request.baseline);
        fault.map_or(Ok(()), |fault| Err(Stop::Red(Outcome::CloseRed, fault)))
    }

    /// Judges one commit that descends from the baseline, with no worker.
    pub async fn judge_alone(&self, commit: &ObjectId, label: &str) -> Result<Verdict, Stop> {
        let mut workspace = self.lease().await?;
        self.warm(&mut workspace).await?;
        workspace.fetch(commit).await?;
        let verdict = self.gate(&workspace, &self.on_stage()).judge(&mut workspace, commit, label).await?;
        workspace.close().await?;
        Ok(verdict)
    }

    /// Builds the warm layer unless the slot has it. Building it runs the close at the baseline, which is returned.
    async fn warm(&self, workspace: &mut Workspace) -> Result<Option<Measured>, Stop> {
        let (key, job) = (self.warm_key(), &self.request.job);
        if workspace.is_warm(&key) {
            return Ok(None);
        }
        workspace.begin_warm(&job.carry).await?;
        if !workspace.tree().join(&job.workdir).is_dir() {
            return Err(Stop::Red(
                Outcome::SetupRed,
                format!("`workdir` names {}, which is not committed.", job.workdir),
            ));
        }
        if let Some(setup) = &job.setup {
            self.set_up(workspace, setup).await?;
        }
        self.step(Step::Seed);
        let measured =
            self.gate(workspace, &self.on_stage()).measure(workspace, &self.request.baseline, "seed").await?;
        // A layer that the close cannot run on is not worth keeping: the next run tries `setup` again.
        if measured.fault.is_none() || self.request.seed != self.request.baseline || self.has_begun() {
            workspace.seal_warm(&key).await?;
        }
        Ok(Some(measured))
    }

    fn has_begun(&self) -> bool {
        self.recorder.read(|state| state.attempts_started > 0)
    }

    async fn set_up(&self, workspace: &Workspace, setup: &str) -> Result<(), Stop> {
        self.step(Step::Setup);
        let mut launch = Launch { log: Some(self.host.logs.join("setup.log")), ..self.launch(workspace).shell(setup) };
        launch.policy.network = Network::Host;
        launch.policy.write.push(workspace.downloads());
        DOWNLOADS.iter().for_each(|(variable, dir)| launch.policy.set(variable, workspace.downloads().join(dir)));
        launch.policy.set("UV_LINK_MODE", "copy");
        if let Some(theirs) = launch.policy.env.get("CARGO_HOME") {
            let private = workspace.home().join(".cargo");
            fs::create_dir_all(&private).at(&private)?;
            // Their mirrors and build settings still apply.
            let config = Path::new(theirs).join("config.toml");
            if config.exists() {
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
            let digest = evidence.digest();
            let lines: Vec<&str> = digest.lines().collect();
            let ending = lines[lines.len().saturating_sub(20)..].join("\n");
            return Err(Stop::Red(Outcome::SetupRed, format!("`setup` failed ({how}).\n{ending}").trim_end().into()));
        }
        if let Some((first, rest)) = workspace.restore_tracked().await?.split_first() {
            let more = if rest.is_empty() { String::new() } else { format!(" and {} more", rest.len()) };
            self.note(format!("`setup` changed tracked files, which were put back: {}{more}.", first.display()));
        }
        Ok(())
    }

    /// Everything that the warm layer is made from.
    fn warm_key(&self) -> Digest {
        let (job, host) = (&self.request.job, self.host);
        let carried: Vec<Digest> = job.carry.iter().map(|path| stamp(&host.repo.root().join(path))).collect();
        // A folder's time changes when a program in it is installed, upgraded or removed.
        let programs: Vec<_> = host.variables.path().iter().map(|dir| dir.metadata().ok().map(written)).collect();
        let close: Vec<_> = job.close.iter().map(|stage| (&stage.cmd, stage.network)).collect();
        let named: Vec<_> = self.named_variables().collect();
        let from_job = (&job.setup, &job.carry, carried, &job.workdir, &job.read, named, close);
        let from_host = (self.toolchains().env, programs, self.request.backend);
        Digest::of(serde_json::json!([1, self.request.baseline, from_job, from_host]).to_string())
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
