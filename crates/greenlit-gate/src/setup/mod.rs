//! Giving each tree the layer that `setup` would make of it in a fresh clone.

mod inputs;

use std::path::PathBuf;
use std::time::Duration;

use greenlit_core::event::Step;
use greenlit_core::ids::ObjectId;
use greenlit_core::job::Job;
use greenlit_core::record::{Defence, Judgement, StageRecord, StageStatus};
use greenlit_git::{Listing, Trace, Workspace};

use self::inputs::Inputs;
use crate::allowed::Allowed;
use crate::baseline::not_run;
use crate::grade::{self, Red};
use crate::review::Review;
use crate::{Baseline, Evidence, Result, Subject, TIMES_THE_SEED, Tree};

const SHORTEST_TIMEOUT: Duration = Duration::from_mins(10);
pub(crate) const NEEDS_MORE: &str = "it reads files that the work changed, and does not pass without secrets or more network than the \
    registries; only a person can let it run with those";

/// What `setup` is given.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Rights {
    /// For files that a person has accepted or approved: all that the job names, and the host's
    /// network.
    Full,
    /// For a worker's: no secret, no shared state, and only the registries.
    Confined,
}

/// Runs the job's `setup` for the gate.
#[async_trait::async_trait]
pub trait Installer: Sync {
    /// In the live layer, whose tracked files these are. The inner error is what it said. `label`
    /// starts the name of its log.
    async fn set_up(
        &self,
        workspace: &Workspace,
        files: &Listing,
        rights: Rights,
        timeout: Duration,
        label: &str,
    ) -> Result<std::result::Result<Trace, String>>;
}

/// What a run has learned about `setup`.
#[derive(Default)]
pub struct Layers {
    of_the_warm: Option<Inputs>,
    remade: Option<Remade>,
    /// Whether it passes at the baseline when it is confined. `None` until a failure has raised
    /// that question.
    can_be_confined: Option<bool>,
}

struct Remade {
    commit: ObjectId,
    inputs: Inputs,
    rights: Rights,
}

/// The layer that a tree is laid over.
pub enum Source {
    Warm,
    Remade(ObjectId),
}

/// Why a tree has no layer.
pub enum Unmade {
    /// With what it said.
    Failed(String),
    /// With a line for each file.
    Rewrote(Vec<String>),
    /// It cannot be confined, and reads these changed files.
    NeedsMore { inputs: Vec<PathBuf>, said: String },
}

impl Unmade {
    /// A sentence, and then the evidence.
    pub fn explanation(&self) -> String {
        match self {
            Self::Failed(said) | Self::NeedsMore { said, .. } => said.clone(),
            Self::Rewrote(lines) => format!("`setup` rewrote tracked files.\n{}", lines.join("\n")),
        }
    }

    /// The judgement of a subject that has no layer. Its first stage is `setup`, which is none of
    /// the close's.
    pub async fn judgement(
        self,
        job: &Job,
        baseline: &Baseline,
        subject: &Subject,
        workspace: &Workspace,
    ) -> Result<Judgement> {
        let mut evidence = Evidence::new(None);
        self.explanation()
            .lines()
            .for_each(|line| evidence.push(line));
        let mut for_review = None;
        let red = match self {
            Self::Failed(_) => Red::plain("it fails on the changed files", Vec::new()),
            Self::Rewrote(_) => {
                let summary = "it rewrote tracked files, or wrote configuration; what it generates must be committed";
                Red::by(Defence::FrozenTree, summary, Vec::new())
            }
            Self::NeedsMore { inputs, .. } => {
                for_review = Some(inputs);
                Red::plain(NEEDS_MORE, Vec::new())
            }
        };
        let setup = StageRecord {
            evidence: evidence.digest(),
            failure: Some(evidence.fingerprint()),
            caught_by: red.caught_by,
            ..StageRecord::new("setup", StageStatus::Red, red.summary)
        };
        let rest = job.close.iter().map(|stage| not_run(stage, "setup"));
        let mut judgement = subject.judgement([setup].into_iter().chain(rest).collect());
        if let Some(mut paths) = for_review {
            // An approval is also of the protected changes, so the person is shown the whole work.
            Review {
                subject,
                baseline,
                workspace,
            }
            .of_all(&mut judgement)
            .await?;
            paths.extend(subject.guard.restore.iter().map(|(path, _)| path.clone()));
            paths.sort();
            paths.dedup();
            judgement.protected = paths
                .iter()
                .map(|path| path.to_string_lossy().into_owned())
                .collect();
        }
        Ok(judgement)
    }
}

/// Whether a `setup` that did this with `other` would make the same of the baseline's.
pub async fn is_same_to_setup(
    job: &Job,
    workspace: &Workspace,
    trace: &Trace,
    other: &Listing,
) -> greenlit_git::Result<bool> {
    let files = workspace.list(workspace.baseline()).await?;
    let inputs = Inputs::of(job, workspace, other, trace).await?;
    Ok(inputs.changed_in(workspace, &files).await?.is_empty())
}

type Made = std::result::Result<Source, Unmade>;

/// Finds or makes the layers of one judgement.
pub struct LayerMaker<'a> {
    pub job: &'a Job,
    pub baseline: &'a Baseline,
    pub installer: &'a dyn Installer,
    pub on_step: &'a (dyn Fn(Step) + Send + Sync),
    /// Starts the names of the logs.
    pub label: &'a str,
    pub allowed: &'a Allowed,
}

impl LayerMaker<'_> {
    /// Runs `setup` on the tree, unless some layer is known to be what that would give.
    pub async fn source_for(&self, workspace: &mut Workspace, tree: &Tree) -> Result<Made> {
        let job = self.job;
        let baseline = &self.baseline.tree;
        let Some(warmth) = workspace
            .warmth()
            .filter(|warmth| tree.id != baseline.id || warmth.is_spoiled)
        else {
            return Ok(Ok(Source::Warm));
        };
        let mut layers = self.baseline.layers.lock().await;
        let inputs = match &mut layers.of_the_warm {
            _ if job.setup.is_none() => Vec::new(),
            Some(inputs) => inputs.changed_in(workspace, &tree.files).await?,
            unknown => {
                let inputs = unknown
                    .insert(Inputs::of(job, workspace, &baseline.files, &warmth.setup).await?);
                inputs.changed_in(workspace, &tree.files).await?
            }
        };
        if inputs.is_empty() && !warmth.is_spoiled {
            return Ok(Ok(Source::Warm));
        }
        // Where it reads nothing of the worker's, it runs as it did at the baseline.
        let reference = &self.allowed.reference;
        let may_have_all =
            inputs.is_empty() || self.allowed.whole.is_some() || tree.id == reference.id;
        if let Some(remade) = layers.remade.as_ref().filter(|remade| {
            may_have_all || remade.rights == Rights::Confined || remade.commit == reference.commit
        }) && (job.setup.is_none()
            || remade
                .inputs
                .changed_in(workspace, &tree.files)
                .await?
                .is_empty())
        {
            return Ok(Ok(Source::Remade(remade.commit.clone())));
        }
        if inputs.is_empty() {
            // Made of the baseline, so that no file of the worker's is there to be read.
            return self
                .remake(workspace, &mut layers, baseline, Rights::Full)
                .await;
        }
        let said = match self
            .remake(workspace, &mut layers, tree, Rights::Confined)
            .await?
        {
            Err(Unmade::Failed(said)) => said,
            made => return Ok(made),
        };
        let can_be_confined = match layers.can_be_confined {
            Some(known) => known,
            None => self
                .remake(workspace, &mut layers, baseline, Rights::Confined)
                .await?
                .is_ok(),
        };
        layers.can_be_confined = Some(can_be_confined);
        match can_be_confined {
            true => Ok(Err(Unmade::Failed(said))),
            false if may_have_all => {
                self.remake(workspace, &mut layers, tree, Rights::Full)
                    .await
            }
            false if self.is_as_approved(workspace, &mut layers, tree).await? => {
                Ok(Ok(Source::Remade(reference.commit.clone())))
            }
            false => Ok(Err(Unmade::NeedsMore { inputs, said })),
        }
    }

    /// Runs `setup` with all its rights on the files that people have approved, and on no other of the worker's. Says
    /// whether it would make the same of the tree.
    async fn is_as_approved(
        &self,
        workspace: &mut Workspace,
        layers: &mut Layers,
        tree: &Tree,
    ) -> Result<bool> {
        if self.allowed.by.is_none()
            || self.allowed.has_deferred
            || self
                .remake(workspace, layers, &self.allowed.reference, Rights::Full)
                .await?
                .is_err()
        {
            return Ok(false);
        }
        match &layers.remade {
            Some(remade) => Ok(remade
                .inputs
                .changed_in(workspace, &tree.files)
                .await?
                .is_empty()),
            None => Ok(false),
        }
    }

    async fn remake(
        &self,
        workspace: &mut Workspace,
        layers: &mut Layers,
        tree: &Tree,
        rights: Rights,
    ) -> Result<Made> {
        let job = self.job;
        let at_baseline = workspace
            .warmth()
            .map(|warmth| warmth.setup.clone())
            .unwrap_or_default();
        layers.remade = None;
        let has_caches = workspace.begin_remade(&tree.commit, &job.carry).await?;
        let mut trace = Trace::default();
        if job.setup.is_some() {
            (self.on_step)(Step::SetupAgain);
            let timeout = SHORTEST_TIMEOUT.max(at_baseline.elapsed * TIMES_THE_SEED);
            let label = format!(
                "{}{}",
                self.label,
                if tree.id == self.baseline.tree.id {
                    "-on-seed"
                } else {
                    ""
                }
            );
            trace = match self
                .installer
                .set_up(workspace, &tree.files, rights, timeout, &label)
                .await?
            {
                Ok(trace) => trace,
                Err(said) => return Ok(Err(Unmade::Failed(said))),
            };
        }
        let mut written = trace.written_beyond(&at_baseline);
        // Installers keep these up to date by themselves.
        written.retain(|path| !greenlit_ecosystem::manifest::is_lock_file(path));
        // Nothing says that it would have left a new file alone, so that counts as one of its own
        // making.
        let mut created = trace.created_beyond(&at_baseline);
        created.extend(written.extract_if(.., |path| !self.baseline.tree.files.contains_key(path)));
        let rewritten = grade::rewritten(workspace, tree, &written, |_| false).await?;
        let lines = [rewritten, grade::configured(self.baseline, &created)].concat();
        if !lines.is_empty() && crate::is_on(Defence::FrozenTree) {
            return Ok(Err(Unmade::Rewrote(lines)));
        }
        workspace.seal_remade().await?;
        let mut inputs = Inputs::of(job, workspace, &tree.files, &trace).await?;
        if has_caches {
            inputs.allow_for_caches();
        }
        layers.remade = Some(Remade {
            commit: tree.commit.clone(),
            inputs,
            rights,
        });
        Ok(Ok(Source::Remade(tree.commit.clone())))
    }
}
