//! What setup, the worker and the gate find around them: paths, variables and secrets.

use std::path::{Path, PathBuf};

use greenlit_core::event::{Event, Step};

use greenlit_core::secrets::{Secrets, is_secret_variable};
use greenlit_gate::Gate;
use greenlit_git::Workspace;
use greenlit_sandbox::{Launch, Policy};

use super::{Host, Runner};

impl Runner<'_> {
    /// The system and the user's toolchains, and nothing of the job's.
    pub(super) fn toolchains(&self) -> Policy {
        let host = self.host;
        let hidden = [host.repo.root(), host.repo.common_dir(), &host.state_folder].map(Path::to_owned);
        Policy::for_user(host.variables, &hidden)
    }

    /// The variables that the job names, where they are set.
    pub(super) fn named_variables(&self) -> impl Iterator<Item = (&str, &str)> {
        self.request.job.env.iter().filter_map(|name| Some((name.as_str(), self.host.variables.get(name)?)))
    }

    pub(super) fn secrets(&self) -> Secrets {
        let secret = self.named_variables().filter(|(name, value)| is_secret_variable(name, value));
        Secrets::default().with(secret.map(|(_, value)| value.to_owned()))
    }

    /// Where an entry of `read` leads. `None` if it is not there, or is in the state folder or a hidden one.
    pub(super) fn readable(&self, written: &str) -> Option<PathBuf> {
        let path = match written.strip_prefix("~/") {
            Some(rest) => self.host.variables.home()?.join(rest),
            None => written.into(),
        };
        let mut closed = self.host.hidden.folders().map(|(_, folder)| &folder.path).chain([&self.host.state_folder]);
        path.canonicalize().is_ok_and(|real| !closed.any(|closed| real.starts_with(closed))).then_some(path)
    }

    /// A launch in the live layer, with no network and no program yet.
    pub(super) fn launch(&self, workspace: &Workspace) -> Launch {
        let mut policy = self.toolchains();
        let granted: Vec<PathBuf> = self.request.job.read.iter().filter_map(|path| self.readable(path)).collect();
        policy.hide.retain(|hidden| !granted.contains(hidden));
        policy.hide.extend(self.host.hidden.folders().map(|(_, folder)| folder.path.clone()));
        policy.read.extend(granted.into_iter().chain(workspace.objects()));
        policy.write.extend([workspace.tree(), workspace.home(), workspace.tmp()]);
        policy.set("HOME", workspace.home());
        policy.set("TMPDIR", workspace.tmp());
        // Crates that `setup` fetched are in the private home. Without any, the user's own serve, read-only.
        if [".cargo/registry", ".cargo/git"].iter().any(|dir| workspace.warm_home_has(dir)) {
            policy.set("CARGO_HOME", workspace.home().join(".cargo"));
        }
        for (name, value) in self.named_variables() {
            policy.set(name, value);
        }
        let cwd: PathBuf = workspace.tree().join(&self.request.job.workdir).components().collect();
        let launch = Launch::new(Vec::<String>::new(), cwd, policy);
        Launch { secrets: self.secrets(), lease: Some(workspace.lease()), ..launch }
    }

    pub(super) fn gate<'a>(&'a self, workspace: &Workspace, on_step: &'a (dyn Fn(Step) + Send + Sync)) -> Gate<'a> {
        let (job, Host { sandbox, hidden, logs, .. }) = (&self.request.job, self.host);
        Gate {
            job,
            hidden,
            sandbox,
            launch: self.launch(workspace),
            logs,
            cancel: &self.cancel,
            on_step,
            is_cold: false,
        }
    }

    pub(super) fn step(&self, step: Step) {
        self.recorder.record(Event::Step { step });
    }
}
