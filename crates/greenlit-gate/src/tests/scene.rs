//! A job on a repository, measured at its baseline, whose candidates a test can have judged.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::Duration;

use greenlit_core::approval::Approved;
use greenlit_core::event::Step;
use greenlit_core::ids::{Digest, ObjectId};
use greenlit_core::job::Job;
use greenlit_core::record::{Backend, Judgement, StageRecord};
use greenlit_git::{Edit, Furnishings, Listing, Repo, Slots, Trace, Workspace};
use greenlit_sandbox::{Launch, Policy, Sandbox, Variables};
use serde_json::{Value, json};
use tokio::runtime::Runtime;
use tokio_util::sync::CancellationToken;

use super::told::Told;
use crate::{
    Baseline, Cache, Gate, Hidden, Installer, Layer, Leave, Reading, Result, Rights, Subject,
};

/// In place of a file's text: the file is deleted.
pub const GONE: &str = "\0";
const PATH: &str = "/usr/bin:/bin";

pub type Files<'a> = &'a [(&'a str, &'a str)];

/// A scene before it is laid out.
pub struct Draft {
    job: Value,
    /// From the scene's folder.
    files: BTreeMap<String, String>,
    has_a_cache: bool,
}

impl Draft {
    pub fn new(close: Value, files: Files<'_>) -> Self {
        let job = json!({
            "schema": "job-v1", "job": "fix", "goal": "Make it pass.", "budgetUsd": 1,
            "provider": "command", "command": ["true"], "close": close,
        });
        let draft = Self {
            job,
            files: BTreeMap::new(),
            has_a_cache: false,
        };
        files
            .iter()
            .fold(draft, |draft, (path, text)| draft.file(path, text))
    }

    pub fn file(self, path: &str, text: &str) -> Self {
        self.beside(&format!("repo/{path}"), text)
    }

    /// A file outside the repository. Commands find its folder in `SIDE`, and the job its hidden files.
    pub fn beside(mut self, path: &str, text: &str) -> Self {
        self.files.insert(path.into(), text.into());
        self
    }

    pub fn key(mut self, key: &str, value: Value) -> Self {
        self.job[key] = value;
        self
    }

    /// Sets keys of the last stage.
    pub fn stage(mut self, keys: Value) -> Self {
        let stage = self.close().last_mut().unwrap().as_object_mut().unwrap();
        stage.extend(keys.as_object().unwrap().clone());
        stage.retain(|_, value| !value.is_null());
        self
    }

    pub fn first(mut self, stage: Value) -> Self {
        self.close().insert(0, stage);
        self
    }

    pub fn then(mut self, stage: Value) -> Self {
        self.close().push(stage);
        self
    }

    pub fn with_a_cache(self) -> Self {
        Self {
            has_a_cache: true,
            ..self
        }
    }

    fn close(&mut self) -> &mut Vec<Value> {
        self.job["close"].as_array_mut().unwrap()
    }

    pub fn start(self) -> Scene {
        let folder = tempfile::tempdir().unwrap();
        let side = folder.path().canonicalize().unwrap();
        for (path, text) in &self.files {
            greenlit_fs::files::write_whole(&side.join(path), text.as_bytes()).unwrap();
        }
        fs::create_dir(side.join("logs")).unwrap();
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()
            .unwrap();
        let job = Job::parse(self.job.to_string().as_bytes()).unwrap();
        let sandbox = runtime.block_on(Sandbox::open(Backend::None, &Variables::default()));
        let setting = Setting {
            hidden: Hidden::load(&job, &side).unwrap(),
            job,
            sandbox: sandbox.unwrap(),
            logs: side.join("logs"),
            side,
            cancel: CancellationToken::new(),
            nothing: Judgement::new("0".repeat(40).parse().unwrap(), Vec::new()),
            has_a_cache: self.has_a_cache,
            refreshes: false,
            steps: Mutex::default(),
        };
        let (workspace, baseline) = runtime.block_on(async {
            let mut workspace = setting.workspace().await;
            let baseline = setting.measure(&mut workspace, true).await;
            (workspace, baseline)
        });
        Scene {
            setting,
            workspace,
            baseline,
            approved: Vec::new(),
            whole: None,
            siblings: None,
            runtime,
            _folder: folder,
        }
    }
}

/// All that a gate borrows.
pub struct Setting {
    pub job: Job,
    pub side: PathBuf,
    pub refreshes: bool,
    pub cancel: CancellationToken,
    hidden: Hidden,
    sandbox: Sandbox,
    logs: PathBuf,
    nothing: Judgement,
    has_a_cache: bool,
    steps: Mutex<Vec<Step>>,
}

impl Setting {
    async fn workspace(&self) -> Workspace {
        let git = Variables::of_this_process().which("git").unwrap();
        let path = format!("{}:{PATH}", git.parent().unwrap().display());
        let pairs = [("PATH", &*path), ("GIT_CONFIG_NOSYSTEM", "1")];
        let variables = pairs.map(|(name, value)| (name.to_owned(), value.to_owned()));
        let repo = Repo::create(
            &self.side.join("repo"),
            "first",
            &variables.into_iter().collect(),
        )
        .await
        .unwrap();
        let head = repo.resolve("HEAD").await.unwrap().unwrap();
        let slots = Slots::new(self.side.join("slots"), self.side.join("shared"));
        let slot = slots.lease("repo", &Digest::of("warm"), None).unwrap();
        let opened = Workspace::open(slot, &repo, &head, Furnishings::default());
        let mut workspace = opened.await.unwrap();
        workspace.begin_warm(&[]).await.unwrap();
        let mut trace = Trace::default();
        if self.job.setup.is_some() {
            let files = workspace.list(&head).await.unwrap();
            let set_up = self.set_up(&workspace, &files, Rights::Full, Duration::MAX, "");
            trace = set_up.await.unwrap().unwrap();
        }
        workspace.note_setup(trace, None).await.unwrap();
        workspace
    }

    async fn measure(&self, workspace: &mut Workspace, builds: bool) -> Baseline {
        let gate = self.gate(workspace, &|_| {});
        let mut baseline = gate.measure(workspace, builds).await.unwrap();
        if builds {
            workspace.seal_warm(&Digest::of("warm")).await.unwrap();
        }
        if self.hidden.folders().next().is_some() {
            workspace.enter_built().await.unwrap();
            gate.measure_hidden(workspace, &mut baseline).await.unwrap();
        }
        // A busy machine must not make a suite a slow one.
        for stage in &mut baseline.stages {
            stage.ran.elapsed = Duration::ZERO;
        }
        baseline
    }

    fn gate<'a>(
        &'a self,
        workspace: &Workspace,
        on_step: &'a (dyn Fn(Step) + Send + Sync),
    ) -> Gate<'a> {
        let mut policy = Policy::bare();
        policy.set("PATH", PATH);
        policy.set("SIDE", &self.side);
        policy.set("HOME", workspace.home());
        policy.set("TMPDIR", workspace.tmp());
        let launch = Launch::new(["true"], workspace.tree(), policy);
        let mut online = launch.clone();
        online.policy.set("ONLINE", "yes");
        let cache = Cache {
            folder: self.side.join("results"),
            environment: Digest::of(""),
            is_refreshed: self.refreshes,
        };
        Gate {
            job: &self.job,
            goal: self.job.goal.clone(),
            reader: None,
            hidden: &self.hidden,
            sandbox: &self.sandbox,
            launch,
            online,
            logs: &self.logs,
            cancel: &self.cancel,
            on_step,
            installer: self,
            cache: self.has_a_cache.then_some(cache),
            layer: Layer::default(),
            reading: Reading::Recorded(&self.nothing),
        }
    }
}

/// `setup` finds its rights in `RIGHTS`.
#[async_trait::async_trait]
impl Installer for Setting {
    async fn set_up(
        &self,
        workspace: &Workspace,
        files: &Listing,
        rights: Rights,
        _timeout: Duration,
        _label: &str,
    ) -> Result<std::result::Result<Trace, String>> {
        let rights = if rights == Rights::Full {
            "full"
        } else {
            "confined"
        };
        let mut shell = tokio::process::Command::new("/bin/sh");
        shell
            .args(["-ec", self.job.setup.as_ref().unwrap()])
            .current_dir(workspace.tree());
        shell
            .env_clear()
            .envs([("PATH", PATH), ("RIGHTS", rights)])
            .env("SIDE", &self.side);
        let (status, trace) = Trace::of(workspace, files, async { shell.status().await }).await;
        Ok(status
            .unwrap()
            .success()
            .then_some(trace)
            .ok_or("It failed.".into()))
    }
}

pub struct Scene {
    pub setting: Setting,
    pub workspace: Workspace,
    pub baseline: Baseline,
    pub approved: Vec<Approved>,
    /// Who allows all of each candidate.
    pub whole: Option<String>,
    pub siblings: Option<ObjectId>,
    pub runtime: Runtime,
    _folder: tempfile::TempDir,
}

impl Scene {
    /// The baseline with these files.
    pub fn commit(&self, files: Files<'_>) -> ObjectId {
        let edit = |(path, text): &(&str, &str)| match *text {
            GONE => (PathBuf::from(path), Edit::Remove),
            _ => (PathBuf::from(path), Edit::Content(text.as_bytes().into())),
        };
        self.commit_edits(&files.iter().map(edit).collect::<Vec<_>>())
    }

    pub fn commit_edits(&self, edits: &[(PathBuf, Edit)]) -> ObjectId {
        let commit = self.workspace.edited(self.workspace.baseline(), edits);
        self.runtime.block_on(commit).unwrap()
    }

    pub fn subject(&self, files: Files<'_>) -> Subject {
        self.subject_at(&self.commit(files))
    }

    pub fn subject_at(&self, commit: &ObjectId) -> Subject {
        let leave = Leave {
            whole: self.whole.clone(),
            approved: &self.approved,
            siblings: self.siblings.as_ref(),
        };
        let subject = Subject::of(
            &self.setting.job,
            &self.workspace,
            &self.baseline,
            commit,
            leave,
        );
        self.runtime.block_on(subject).unwrap()
    }

    pub fn try_to_judge(&mut self, files: Files<'_>) -> Result<Told> {
        let subject = self.subject(files);
        let steps = &self.setting.steps;
        let on_step = |step| steps.lock().unwrap().push(step);
        let gate = self.setting.gate(&self.workspace, &on_step);
        let judging = gate.judge(&mut self.workspace, &self.baseline, &subject, "work");
        let verdict = self.runtime.block_on(Box::pin(judging))?;
        Ok(Told::of(
            verdict,
            std::mem::take(&mut steps.lock().unwrap()),
        ))
    }

    pub fn judge(&mut self, files: Files<'_>) -> Told {
        self.try_to_judge(files).unwrap()
    }

    /// The first of these stages that is red, as for a step of a plan.
    pub fn check(&mut self, files: Files<'_>, stages: &[usize]) -> Option<StageRecord> {
        let subject = self.subject(files);
        let gate = self.setting.gate(&self.workspace, &|_| {});
        let checking = gate.check(
            &mut self.workspace,
            &self.baseline,
            &subject,
            stages,
            "step",
        );
        self.runtime.block_on(Box::pin(checking)).unwrap()
    }

    /// As the next run does, on the same warm layer or a new one.
    pub fn measure_again(&mut self, builds: bool) {
        self.baseline = self.runtime.block_on(async {
            if builds {
                self.workspace.begin_warm(&[]).await.unwrap();
            }
            self.setting.measure(&mut self.workspace, builds).await
        });
    }

    /// The verdict on the baseline itself.
    pub fn at_the_seed(&self) -> Told {
        Told::of(self.baseline.verdict(), Vec::new())
    }

    pub fn approve(&mut self, told: &Told) {
        self.approved
            .push(Approved::of("a person", &told.judgement));
    }

    /// Has a stage's run at the baseline count as this long, in all and for its build.
    pub fn took(&mut self, stage: usize, [elapsed, building]: [u64; 2]) {
        let ran = &mut self.baseline.stages[stage].ran;
        ran.elapsed = Duration::from_secs(elapsed);
        ran.building = Duration::from_secs(building);
    }

    pub fn write_beside(&self, path: &str, text: &str) {
        fs::write(self.setting.side.join(path), text).unwrap();
    }

    /// The words that commands have added to `$SIDE/trail` since the last look.
    pub fn trail(&self) -> String {
        let file = self.setting.side.join("trail");
        let trail = fs::read_to_string(&file).unwrap_or_default();
        fs::write(file, "").unwrap();
        trail.split_whitespace().collect::<Vec<_>>().join(" ")
    }

    pub fn has_log(&self, name: &str) -> bool {
        Path::exists(&self.setting.logs.join(name))
    }
}
