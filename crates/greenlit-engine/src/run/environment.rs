//! What setup, the worker and the gate find around them: paths, variables and secrets.

use std::os::unix::fs::FileTypeExt;
use std::path::PathBuf;

use greenlit_core::event::{Event, Step};
use greenlit_core::ids::Digest;
use greenlit_gate::{Cache, Gate, Layer, Reading};
use greenlit_git::Workspace;
use greenlit_sandbox::Launch;

use super::{Host, Runner};

impl Runner<'_> {
    /// The variables that the job names, where they are set.
    pub(super) fn named_variables(&self) -> impl Iterator<Item = (&str, &str)> {
        self.request
            .job
            .env
            .iter()
            .filter_map(|name| Some((name.as_str(), self.host.variables.get(name)?)))
    }

    /// Where an entry of `read` leads. `None` if it is not there, or is in the state folder or a hidden one.
    pub(super) fn readable(&self, written: &str) -> Option<PathBuf> {
        let path = match written.strip_prefix("~/") {
            Some(rest) => self.host.variables.home()?.join(rest),
            None => written.into(),
        };
        let mut closed = self
            .host
            .hidden
            .folders()
            .map(|(_, folder)| &folder.path)
            .chain([&self.host.state_folder]);
        path.canonicalize()
            .is_ok_and(|real| !closed.any(|closed| real.starts_with(closed)))
            .then_some(path)
    }

    /// Where an entry of `hostSockets` leads. It is opened for writing, so it must be nothing but a socket.
    pub(super) fn socket(&self, written: &str) -> Option<PathBuf> {
        self.readable(written).filter(|path| {
            path.metadata()
                .is_ok_and(|meta| meta.file_type().is_socket())
        })
    }

    /// A launch in the live layer, with no network and no program yet.
    pub(super) fn launch(&self, workspace: &Workspace) -> Launch {
        let mut policy = self.host.toolchains.clone();
        let granted: Vec<PathBuf> = self
            .request
            .job
            .read
            .iter()
            .filter_map(|path| self.readable(path))
            .collect();
        policy.hide.retain(|hidden| !granted.contains(hidden));
        policy.hide.extend(
            self.host
                .hidden
                .folders()
                .map(|(_, folder)| folder.path.clone()),
        );
        policy
            .read
            .extend(granted.into_iter().chain(workspace.objects()));
        policy
            .write
            .extend([workspace.tree(), workspace.home(), workspace.tmp()]);
        policy.throwaway.clone_from(&policy.write);
        policy.limits = self.request.job.resources;
        policy.set("HOME", workspace.home());
        policy.set("TMPDIR", workspace.tmp());
        workspace
            .cargo_home()
            .inspect(|home| policy.set("CARGO_HOME", home));
        let around = &self.host.surroundings;
        around
            .host_ports
            .iter()
            .for_each(|link| link.open_in(&mut policy));
        policy.write.extend(
            self.request
                .job
                .host_sockets
                .iter()
                .filter_map(|path| self.socket(path)),
        );
        let carried = around
            .dotenv
            .variables
            .iter()
            .map(|(name, value)| (name.as_str(), value.as_str()));
        let registries = around
            .config
            .registry_variables()
            .map(|(name, url)| (name as &str, url));
        for (name, value) in registries.chain(carried).chain(self.named_variables()) {
            policy.set(name, value);
        }
        let cwd: PathBuf = workspace
            .tree()
            .join(&self.request.job.workdir)
            .components()
            .collect();
        let launch = Launch::new(Vec::<String>::new(), cwd, policy);
        Launch {
            secrets: around.secrets.clone(),
            lease: Some(workspace.lease()),
            ..launch
        }
    }

    pub(super) fn gate<'a>(
        &'a self,
        workspace: &Workspace,
        on_step: &'a (dyn Fn(Step) + Send + Sync),
    ) -> Gate<'a> {
        let (
            job,
            Host {
                sandbox,
                hidden,
                logs,
                results,
                surroundings,
                ..
            },
        ) = (&self.request.job, self.host);
        let launch = self.launch(workspace);
        // A pass under other limits says nothing about these.
        let environment =
            || Digest::of(serde_json::json!([self.environment(), job.resources]).to_string());
        let cache = |folder| Cache {
            folder,
            environment: environment(),
            is_refreshed: false,
        };
        Gate {
            job,
            hidden,
            sandbox,
            online: surroundings.way_out.give_to(launch.clone()),
            launch,
            logs,
            cancel: &self.cancel,
            on_step,
            installer: self,
            cache: results.clone().map(cache),
            layer: Layer::default(),
            reading: self
                .host
                .recorded
                .map_or(Reading::Ask(self), Reading::Recorded),
        }
    }

    pub(super) fn step(&self, step: Step) {
        self.recorder.record(Event::Step { step });
    }
}
