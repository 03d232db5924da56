//! The state folder, and where each thing is kept in it.

use std::fs::DirBuilder;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use greenlit_core::Logged;
use greenlit_core::ids::{JobName, RunId};
use greenlit_error::{Error, Result};
use greenlit_fs::{At, files};
use greenlit_git::{Repo, Slots};
use greenlit_sandbox::Variables;

use crate::{backups, relocation};

#[derive(Clone, Debug)]
pub struct Home(PathBuf);

impl Home {
    pub fn open(dir: Option<PathBuf>, variables: &Variables) -> Result<Self> {
        let of_xdg = variables
            .get("XDG_STATE_HOME")
            .map(|dir| Path::new(dir).join("greenlit"))
            .filter(|dir| dir.is_absolute());
        let dir = dir
            .or_else(|| variables.get("GREENLIT_HOME").map(PathBuf::from))
            .or(of_xdg)
            .or_else(|| variables.home().map(Self::default_under));
        let dir = dir.ok_or_else(|| {
            Error::refused("there is no folder for state", "set HOME or GREENLIT_HOME")
        })?;
        DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(&dir)
            .at(&dir)?;
        Ok(Self(dir.canonicalize().at(&dir)?))
    }

    /// It has no space in it, which node-gyp and many a makefile cannot build under. A folder at
    /// the place that macOS has for such things is taken along.
    fn default_under(user: &Path) -> PathBuf {
        let former = Self(user.join("Library/Application Support/greenlit"));
        let usual = user.join(".local/state/greenlit");
        if !former.0.is_dir() {
            return usual;
        }
        // The id of a repository in `clones` comes from its path, and all its records go by that.
        let has_clones = files::entries(&former.clones()).is_ok_and(|all| !all.is_empty());
        if !former.0.is_symlink() && !has_clones {
            relocation::take_along(&former.0, &usual, &former.slots())
                .or_log("moving the state folder");
        }
        // This is a link by now, unless it had to stay.
        if former.0.is_dir() { former.0 } else { usual }
    }

    pub fn root(&self) -> &Path {
        &self.0
    }

    pub fn journal(&self, run: &RunId) -> PathBuf {
        self.runs().join(run.as_str()).join("journal.jsonl")
    }

    pub fn logs(&self, run: &RunId) -> PathBuf {
        self.all_logs().join(run.as_str())
    }

    pub fn chats(&self) -> PathBuf {
        self.0.join("chats")
    }

    /// With the keys, since an agent's settings may hold one.
    pub fn settings_before_hooks(&self) -> PathBuf {
        self.0.join("keys/before-hooks.json")
    }

    pub fn all_logs(&self) -> PathBuf {
        self.0.join("logs")
    }

    pub fn runs(&self) -> PathBuf {
        self.0.join("runs")
    }

    /// While this file exists, the run's owner is asked to stop.
    pub fn halt_request(&self, run: &RunId) -> PathBuf {
        self.journal(run).with_file_name("halt")
    }

    pub fn runs_notes(&self, run: &RunId) -> PathBuf {
        self.journal(run).with_file_name("notes.json")
    }

    /// What judges were paid outside runs, by month.
    pub fn bills(&self) -> PathBuf {
        self.0.join("bills")
    }

    pub fn caps(&self) -> PathBuf {
        self.0.join("caps.json")
    }

    /// Of the repositories that jobs are registered for by their address.
    pub fn clones(&self) -> PathBuf {
        self.0.join("clones")
    }

    pub fn schedule_lock(&self, name: &str) -> PathBuf {
        self.0.join("schedule").join(name)
    }

    pub fn consents(&self, run: &RunId) -> PathBuf {
        self.journal(run).with_file_name("consents")
    }

    /// A file for each rubric whose examples a judge has graded correctly.
    pub fn trials(&self) -> PathBuf {
        self.0.join("calibrated")
    }

    /// The scratch folders of judges.
    pub fn judges(&self) -> PathBuf {
        self.0.join("judges")
    }

    /// What a job's MCP servers keep from run to run.
    pub fn servers_data(&self, repo: &Repo, job: &JobName) -> PathBuf {
        self.0.join("mcp").join(repo.id()).join(job.as_str())
    }

    pub fn made(&self, dir: PathBuf) -> Result<PathBuf> {
        std::fs::create_dir_all(&dir).at(&dir)?;
        Ok(dir)
    }

    pub fn index(&self) -> PathBuf {
        self.0.join("greenlit.db")
    }

    pub fn slots(&self) -> Slots {
        Slots::new(self.0.join("slots"), self.0.join("lfs"))
    }

    /// The git directories of plain folders.
    pub fn folders(&self) -> PathBuf {
        self.0.join("folders")
    }

    pub fn originals(&self, run: &RunId) -> PathBuf {
        self.journal(run).with_file_name("originals")
    }

    pub fn signing_key(&self) -> PathBuf {
        self.0.join("keys/jobs_ed25519")
    }

    /// It signs receipts, and no job.
    pub fn machine_key(&self) -> PathBuf {
        self.0.join("keys/receipts_ed25519")
    }

    pub fn receipt(&self, run: &RunId) -> PathBuf {
        receipt_beside(&self.journal(run))
    }

    /// Of the commit that `accept` made, where that is not the run's own.
    pub fn landed_receipt(&self, run: &RunId) -> PathBuf {
        self.journal(run).with_file_name("landed.json")
    }

    pub fn config(&self) -> PathBuf {
        self.0.join("config.json")
    }

    /// What `serve` has done of late.
    pub fn serve_log(&self) -> PathBuf {
        self.0.join("trace.log")
    }

    pub(crate) fn authorities(&self) -> PathBuf {
        self.0.join("authorities.pem")
    }

    pub fn logins(&self) -> PathBuf {
        self.0.join("keys/logins.json")
    }

    pub fn channels(&self) -> PathBuf {
        self.0.join("keys/channels.json")
    }

    pub fn results(&self) -> PathBuf {
        self.0.join("results")
    }

    /// What the sandbox's probe last found.
    pub fn probe(&self) -> PathBuf {
        self.0.join("probe.json")
    }

    pub fn symbols(&self) -> PathBuf {
        self.0.join("symbols")
    }

    /// Notes that each run of the job starts with a copy of.
    pub fn agents_notes(&self, repo: &Repo, job: &JobName) -> PathBuf {
        self.0
            .join("memory")
            .join(repo.id())
            .join(format!("{job}.json"))
    }

    pub fn tasks(&self) -> PathBuf {
        self.0.join("tasks.db")
    }

    /// It is made on first use. One that has been lost counts, so that opening it says so.
    pub fn has_tasks(&self) -> bool {
        self.tasks().exists() || backups::was_made(&self.tasks())
    }

    /// A repository's team, its local pull requests, and its tasks' receipts and locks.
    pub fn team_folder(&self, repo: &Repo) -> PathBuf {
        self.0.join("tasks").join(repo.id())
    }

    pub fn presence(&self, name: &str) -> PathBuf {
        self.0.join("tasks/alive").join(name)
    }

    pub fn vault(&self) -> PathBuf {
        self.0.join("keys/forges")
    }

    pub fn notes_lock(&self) -> PathBuf {
        self.0.join("notes.lock")
    }

    pub fn grant(&self, repo: &Repo, job: &JobName) -> PathBuf {
        self.grants().join(repo.id()).join(format!("{job}.json"))
    }

    pub fn grants(&self) -> PathBuf {
        self.0.join("grants")
    }

    /// The folders that were picked in the panel.
    pub fn places(&self) -> PathBuf {
        self.0.join("places.json")
    }

    pub fn interviews(&self) -> PathBuf {
        self.root().join("interviews")
    }

    /// What went wrong with work that the panel started, where no other record says so.
    pub fn troubles(&self) -> PathBuf {
        self.root().join("troubles")
    }

    pub fn model(&self) -> PathBuf {
        self.0.join("keys/model.json")
    }

    /// The running panel's token, its address and its lock.
    pub fn panel(&self) -> PathBuf {
        self.0.join("keys/panel")
    }

    /// Tells whoever watches that a run, a signature or a setting has changed, by the time of the
    /// folder of runs.
    pub fn stir(&self) {
        std::fs::create_dir_all(self.runs()).or_log("making the folder of runs");
        files::touch(&self.runs());
    }

    /// All that an owner of a fleet, or one of its machines, keeps for that.
    pub fn fleet(&self) -> PathBuf {
        self.0.join(FLEET)
    }

    /// While this file exists, the journal with this id is the fleet's to write.
    pub fn order(&self, id: &RunId) -> PathBuf {
        self.fleet().join(ORDERS).join(id.as_str())
    }

    /// The journal of one question to the fleet's gate. It lasts until the answer is read.
    pub fn gate_journal(&self, id: &RunId) -> PathBuf {
        self.fleet()
            .join("gates")
            .join(id.as_str())
            .join("journal.jsonl")
    }

    /// What the owner of a fleet is known by to its machines.
    pub fn fleet_key(&self) -> PathBuf {
        self.0.join("keys/fleet.json")
    }

    pub fn proposals(&self, repo: &Repo) -> PathBuf {
        self.0.join("jobs").join(repo.id())
    }
}

pub(crate) const FLEET: &str = "fleet";

pub const ORDERS: &str = "orders";

/// Held by the one `serve` that owns the fleet.
pub const FLEET_LOCK: &str = "owner.lock";

/// Where the receipt of a green is kept, for a run's journal and for a question's.
pub fn receipt_beside(journal: &Path) -> PathBuf {
    journal.with_file_name("receipt.json")
}
