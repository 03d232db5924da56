//! Joining the services of one repository's tasks. This is the only place that knows them all.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use greenlit_core::record::Backend;
use greenlit_error::Result;
use greenlit_git::Repo;
use greenlit_runs::Controls;
use greenlit_store::{Profile, Store, json_file, repositories};
use tokio::sync::OnceCell;
use tokio_util::sync::CancellationToken;

use crate::adopt::Adoption;
use crate::agents::Agents;
use crate::answers::Answers;
use crate::attend::Attendant;
use crate::branches::Branches;
use crate::create::NewTasks;
use crate::develop::Developer;
use crate::drive::Driver;
use crate::endings::Endings;
use crate::folder::TeamFolder;
use crate::forge_link::{Connection, ForgeLink};
use crate::gate::TaskGate;
use crate::holdups::Holdups;
use crate::jobs::SignedJobs;
use crate::ladder::LadderService;
use crate::locked::{Listener, TaskLocks};
use crate::merge::Merger;
use crate::merged_work::MergedWork;
use crate::notice::Watcher;
use crate::outbox::Outbox;
use crate::presence::Presence;
use crate::receipts::Receipts;
use crate::review_verbs::ReviewVerbs;
use crate::reviewer::Reviewer;
use crate::runs::TaskRuns;
use crate::settings::TeamSettings;
use crate::team::Team;
use crate::verbs::Verbs;
use crate::work_verbs::WorkVerbs;
use crate::worktrees::Worktrees;

/// What the services are made from.
#[derive(Clone)]
pub struct Inputs<'a> {
    pub profile: &'a Profile,
    /// The user's checkout, even where the caller is in a task's worktree.
    pub repo: Repo,
    /// Where the caller is.
    pub cwd: PathBuf,
    pub folder: TeamFolder,
    pub store: Arc<Store>,
    pub team: Arc<Team>,
    pub controls: Controls<'a>,
    person: String,
    connection: Arc<OnceCell<Connection>>,
    listener: Listener<'a>,
    presence: Option<&'a Presence>,
    has_queue: bool,
}

/// One caller's dealings with one repository's tasks, for the length of a command.
pub struct TaskService<'a> {
    pub inputs: Inputs<'a>,
    pub holdups: Arc<Holdups>,
    pub agents: Arc<Agents<'a>>,
    pub forge: Arc<ForgeLink<'a>>,
    pub locks: Arc<TaskLocks<'a>>,
    pub jobs: Arc<SignedJobs<'a>>,
    pub branches: Arc<Branches<'a>>,
    pub merged_work: Arc<MergedWork>,
    pub gate: Arc<TaskGate<'a>>,
    pub outbox: Arc<Outbox<'a>>,
    pub runs: Arc<TaskRuns<'a>>,
    pub endings: Arc<Endings<'a>>,
    pub watcher: Arc<Watcher<'a>>,
    pub merger: Arc<Merger<'a>>,
    pub new_tasks: Arc<NewTasks<'a>>,
    pub verbs: Arc<Verbs<'a>>,
    pub driver: Arc<Driver<'a>>,
    pub attendant: Attendant<'a>,
    pub ladder: Arc<LadderService<'a>>,
    pub adoption: Arc<Adoption<'a>>,
    pub settings: Arc<TeamSettings<'a>>,
    pub(crate) answers: Arc<Answers<'a>>,
}

impl<'a> TaskService<'a> {
    pub async fn open(profile: &'a Profile, cwd: &Path, controls: Controls<'a>) -> Result<Self> {
        profile.outside_a_run()?;
        if controls.backend == Some(Backend::None) {
            profile.as_owner()?;
        }
        let repo = repositories::discover(profile, cwd)
            .await?
            .outside_worktrees();
        let person = repo.identity().await.to_string();
        let folder = TeamFolder(profile.home.team_folder(&repo));
        Ok(Self::join(Inputs {
            profile,
            team: Arc::new(json_file::load(folder.team())?),
            store: Arc::new(Store::open(profile.home.tasks(), repo.id())?),
            cwd: cwd.to_owned(),
            connection: Arc::default(),
            listener: &|_, _| {},
            presence: None,
            has_queue: false,
            person,
            repo,
            folder,
            controls,
        }))
    }

    /// The claims that are made from here lapse when `presence` is gone.
    #[must_use]
    pub fn with_presence(self, presence: &'a Presence) -> Self {
        Self::join(Inputs {
            presence: Some(presence),
            ..self.inputs
        })
    }

    #[must_use]
    pub fn with_listener(self, listener: Listener<'a>) -> Self {
        Self::join(Inputs {
            listener,
            ..self.inputs
        })
    }

    /// The merges of a project's items are then only ordered, and left to its merge queue.
    #[must_use]
    pub fn with_queue(self) -> Self {
        Self::join(Inputs {
            has_queue: true,
            ..self.inputs
        })
    }

    /// After a change to the settings.
    pub fn reload(&mut self) -> Result<()> {
        let team = Arc::new(json_file::load(self.inputs.folder.team())?);
        *self = Self::join(Inputs {
            team,
            connection: Arc::default(),
            ..self.inputs.clone()
        });
        Ok(())
    }

    /// For work that goes on beside this service's, and can be halted by itself. It reads the
    /// settings afresh.
    pub fn beside<'b>(&'b self, halt: &'b CancellationToken) -> Result<TaskService<'b>> {
        let inputs: Inputs<'b> = self.inputs.clone();
        let team = Arc::new(json_file::load(inputs.folder.team())?);
        Ok(TaskService::join(Inputs {
            team,
            controls: Controls {
                halt,
                ..inputs.controls
            },
            ..inputs
        }))
    }

    /// Each service is given only those that come before it here.
    fn join(inputs: Inputs<'a>) -> Self {
        let Inputs {
            profile,
            controls,
            ref repo,
            ref cwd,
            ref folder,
            ref store,
            ref team,
            ..
        } = inputs;
        let halt = controls.halt;
        let holdups = Arc::<Holdups>::default();
        let agents = Arc::new(Agents {
            profile,
            store: store.clone(),
            folder: folder.clone(),
            person: inputs.person.clone(),
            presence: inputs.presence,
        });
        let forge = Arc::new(ForgeLink {
            profile,
            repo: repo.clone(),
            team: team.clone(),
            folder: folder.clone(),
            connection: inputs.connection.clone(),
            rules: tokio::sync::Mutex::default(),
        });
        let locks = Arc::new(TaskLocks {
            store: store.clone(),
            folder: folder.clone(),
            listener: inputs.listener,
            max_revisions: team.max_revisions(),
        });
        let jobs = Arc::new(SignedJobs {
            profile,
            repo: repo.clone(),
            store: store.clone(),
        });
        let branches = Arc::new(Branches {
            repo: repo.clone(),
            store: store.clone(),
            team: team.clone(),
            folder: folder.clone(),
            forge: forge.clone(),
            holdups: holdups.clone(),
            halt,
        });
        let worktrees = Arc::new(Worktrees {
            repo: repo.clone(),
            cwd: cwd.clone(),
            variables: &profile.variables,
            forge: forge.clone(),
            jobs: jobs.clone(),
            branches: branches.clone(),
        });
        let merged_work = Arc::new(MergedWork {
            repo: repo.clone(),
            store: store.clone(),
        });
        let receipts = Arc::new(Receipts {
            home: &profile.home,
            repo: repo.clone(),
            folder: folder.clone(),
        });
        let gate = Arc::new(TaskGate {
            profile,
            controls,
            repo: repo.clone(),
            store: store.clone(),
            jobs: jobs.clone(),
            branches: branches.clone(),
            merged_work: merged_work.clone(),
            receipts: receipts.clone(),
        });
        let outbox = Arc::new(Outbox {
            store: store.clone(),
            team: team.clone(),
            folder: folder.clone(),
            forge: forge.clone(),
            holdups: holdups.clone(),
        });
        let runs = Arc::new(TaskRuns {
            profile,
            controls,
            repo: repo.clone(),
            store: store.clone(),
            jobs: jobs.clone(),
            branches: branches.clone(),
        });
        let developer = Arc::new(Developer {
            repo: repo.clone(),
            store: store.clone(),
            jobs: jobs.clone(),
            branches: branches.clone(),
            runs: runs.clone(),
        });
        let endings = Arc::new(Endings {
            repo: repo.clone(),
            forge: forge.clone(),
            receipts,
            runs: runs.clone(),
            outbox: outbox.clone(),
        });
        let watcher = Arc::new(Watcher {
            store: store.clone(),
            agents: agents.clone(),
            forge: forge.clone(),
            outbox: outbox.clone(),
            endings: endings.clone(),
        });
        let merger = Arc::new(Merger {
            repo: repo.clone(),
            store: store.clone(),
            team: team.clone(),
            forge: forge.clone(),
            branches: branches.clone(),
            gate: gate.clone(),
            outbox: outbox.clone(),
            watcher: watcher.clone(),
            endings: endings.clone(),
            has_queue: inputs.has_queue,
        });
        let new_tasks = Arc::new(NewTasks {
            root: repo.root().to_owned(),
            cwd: cwd.clone(),
            store: store.clone(),
            team: team.clone(),
            forge: forge.clone(),
            jobs: jobs.clone(),
            locks: locks.clone(),
        });
        let work = WorkVerbs {
            repo: repo.clone(),
            store: store.clone(),
            forge: forge.clone(),
            jobs: jobs.clone(),
            branches: branches.clone(),
            worktrees,
            gate: gate.clone(),
        };
        let review = ReviewVerbs {
            repo: repo.clone(),
            store: store.clone(),
            team: team.clone(),
            forge: forge.clone(),
            branches: branches.clone(),
            gate: gate.clone(),
            runs: runs.clone(),
            endings: endings.clone(),
            merger: merger.clone(),
        };
        let verbs = Arc::new(Verbs {
            store: store.clone(),
            holdups: holdups.clone(),
            locks: locks.clone(),
            watcher: watcher.clone(),
            outbox: outbox.clone(),
            runs: runs.clone(),
            endings: endings.clone(),
            new_tasks: new_tasks.clone(),
            work,
            review,
        });
        let reviewer = Reviewer {
            repo: repo.clone(),
            branches: branches.clone(),
            runs: runs.clone(),
            developer: developer.clone(),
        };
        let driver = Arc::new(Driver {
            store: store.clone(),
            team: team.clone(),
            holdups: holdups.clone(),
            halt,
            agents: agents.clone(),
            forge: forge.clone(),
            locks: locks.clone(),
            branches: branches.clone(),
            outbox: outbox.clone(),
            watcher: watcher.clone(),
            merger: merger.clone(),
            verbs: verbs.clone(),
            runs: runs.clone(),
            developer,
            reviewer,
        });
        let answers = Arc::new(Answers {
            repo: repo.clone(),
            store: store.clone(),
            team: team.clone(),
            holdups: holdups.clone(),
            agents: agents.clone(),
            forge: forge.clone(),
            branches: branches.clone(),
        });
        let ladder = Arc::new(LadderService {
            repo: repo.clone(),
            store: store.clone(),
            team: team.clone(),
            folder: folder.clone(),
            agents: agents.clone(),
            forge: forge.clone(),
            locks: locks.clone(),
            branches: branches.clone(),
            gate: gate.clone(),
            outbox: outbox.clone(),
            watcher: watcher.clone(),
            new_tasks: new_tasks.clone(),
            verbs: verbs.clone(),
            answers: answers.clone(),
        });
        let adoption = Arc::new(Adoption {
            profile,
            repo: repo.clone(),
            store: store.clone(),
            agents: agents.clone(),
            forge: forge.clone(),
            locks: locks.clone(),
            new_tasks: new_tasks.clone(),
            verbs: verbs.clone(),
            driver: driver.clone(),
        });
        let settings = Arc::new(TeamSettings {
            repo: repo.clone(),
            store: store.clone(),
            folder: folder.clone(),
            forge: forge.clone(),
        });
        Self {
            inputs,
            holdups,
            agents,
            forge,
            locks,
            jobs,
            branches,
            merged_work,
            gate,
            outbox,
            runs,
            endings,
            watcher,
            merger,
            new_tasks,
            verbs,
            attendant: Attendant {
                driver: driver.clone(),
            },
            driver,
            ladder,
            adoption,
            settings,
            answers,
        }
    }
}
