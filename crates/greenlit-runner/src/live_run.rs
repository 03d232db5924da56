//! A run that is under way, and what setup, the worker and the gate find around them.

use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use greenlit_core::event::{Event, Step, TurnEnd};
use greenlit_core::job::Job;
use greenlit_core::record::Request;
use greenlit_core::retry::RetryPolicy;
use greenlit_core::secrets::Secrets;
use greenlit_ecosystem::editable;
use greenlit_gate::Rights;
use greenlit_git::Workspace;
use greenlit_sandbox::Launch;
use greenlit_worker::Worker;
use jiff::{SignedDuration, Timestamp};
use tokio_util::sync::CancellationToken;

use crate::host::Host;
use crate::recorder::Recorder;

impl LiveRun<'_> {
    /// The job, with the worker that has the run now.
    pub(crate) fn job_at_work(&self) -> Job {
        self.request
            .job
            .with_worker(self.recorder.read(|state| state.lineup.now.worker))
    }

    /// The variables that the job names, where they are set.
    pub(crate) fn named_variables(&self) -> impl Iterator<Item = (&str, &str)> {
        self.request
            .job
            .env
            .iter()
            .filter_map(|name| Some((name.as_str(), self.host.variables.get(name)?)))
    }

    /// Where an entry of `read` leads. `None` if it is not there, or is in the state folder or a
    /// hidden one.
    pub fn readable(&self, written: &str) -> Option<PathBuf> {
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

    /// Where an entry of `hostSockets` leads. It is opened for writing, so it must be nothing but a
    /// socket.
    pub fn socket(&self, written: &str) -> Option<PathBuf> {
        self.readable(written).filter(|path| {
            path.metadata()
                .is_ok_and(|meta| meta.file_type().is_socket())
        })
    }

    /// A launch in the live layer, with no network and no program yet.
    pub fn launch(&self, workspace: &Workspace) -> Launch {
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
        policy.read.extend(
            granted
                .into_iter()
                .chain(workspace.neighbours())
                .chain(workspace.objects()),
        );
        policy.end_searches_at(workspace.tree().parent().unwrap_or(Path::new("/")));
        if !self.request.job.sets_ci {
            policy.env.remove("CI");
        }
        policy
            .write
            .extend([workspace.tree(), workspace.home(), workspace.tmp()]);
        policy.throwaway.clone_from(&policy.write);
        policy.limits = self.request.job.resources;
        policy.set("HOME", workspace.home());
        policy.set("TMPDIR", workspace.tmp());
        greenlit_ecosystem::home::set_variables(
            &mut policy,
            &workspace.home(),
            self.host.variables,
        );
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
            .registries
            .variables
            .iter()
            .map(|(name, url)| (*name, url.as_str()));
        for (name, value) in registries.chain(carried).chain(self.named_variables()) {
            policy.set(name, value);
        }
        if !self.host.editable.is_empty() {
            let own = self
                .host
                .editable
                .iter()
                .map(|dir| workspace.tree().join(dir).components().collect());
            let named = policy
                .env
                .get(editable::VARIABLE)
                .into_iter()
                .flat_map(std::env::split_paths);
            let all = std::env::join_paths(own.chain(named)).unwrap_or_default();
            policy.set(editable::VARIABLE, all);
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

    pub fn step(&self, step: Step) {
        self.recorder.record(Event::Step { step });
    }

    pub fn name_the_sandbox(&self) {
        self.recorder.record(Event::Sandboxed {
            enforcement: self.host.sandbox.enforcement().clone(),
        });
        self.host
            .sandbox
            .passed_over
            .iter()
            .for_each(|why| self.note(format!("{why}.")));
        self.host
            .surroundings
            .dotenv
            .note
            .iter()
            .for_each(|note| self.note(note.clone()));
    }

    pub(crate) fn note(&self, text: String) {
        self.recorder.record(Event::Note { text });
    }

    /// Waits until the provider's own time, and at least for a pause that doubles with each refusal
    /// in a row.
    pub(crate) async fn wait_out(&self, end: &TurnEnd, in_a_row: &mut u32) {
        let TurnEnd::Throttled { reason, until } = end else {
            return *in_a_row = 0;
        };
        let pause = WHEN_THROTTLED
            .pause(*in_a_row, None)
            .unwrap_or(LONGEST_WAIT);
        *in_a_row += 1;
        // Only a usage limit comes with the time at which it resets.
        let is_usage_limit = until.is_some();
        let until = (Timestamp::now() + pause).max(until.unwrap_or_default());
        let wait = until.duration_since(Timestamp::now()).unsigned_abs();
        let parked =
            is_usage_limit && self.recorder.read(|state| state.parked) + wait <= LONGEST_PARKED;
        self.recorder.record(Event::Waiting {
            until,
            reason: reason.clone(),
            parked,
        });
        self.recorder.clock(|clock| clock.is_parked = parked);
        // By the calendar, in short naps: a timer would not count the time that the machine is
        // asleep.
        while !self.cancel.is_cancelled() && Timestamp::now() < until {
            let nap = until
                .duration_since(Timestamp::now())
                .min(SignedDuration::from_secs(5))
                .unsigned_abs();
            self.cancel
                .run_until_cancelled(tokio::time::sleep(nap))
                .await;
        }
        self.recorder.clock(|clock| clock.is_parked = false);
    }

    pub(crate) fn secrets_with(&self, worker: &dyn Worker) -> Secrets {
        self.host.surroundings.secrets.with(worker.secrets())
    }

    pub(crate) fn baseline_rights(&self) -> Rights {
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
}

pub struct LiveRun<'a> {
    pub request: &'a Request,
    pub host: &'a Host<'a>,
    pub recorder: &'a Recorder<'a>,
    /// Fires on a halt, and when the time is up.
    pub cancel: CancellationToken,
}

const WHEN_THROTTLED: RetryPolicy = RetryPolicy {
    longest_pause: LONGEST_WAIT,
    ..RetryPolicy::doubling(RetryPolicy::ENDLESS, Duration::from_secs(5))
};

const LONGEST_WAIT: Duration = Duration::from_mins(15);

/// A weekly limit, and a day to spare. Past this a wait counts, so that every run ends.
pub(crate) const LONGEST_PARKED: Duration = Duration::from_hours(8 * 24);
