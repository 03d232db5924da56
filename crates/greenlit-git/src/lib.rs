//! The one place that calls git: the user's repository, and the workspaces that runs lease.

mod additions;
mod branches;
mod call;
mod commits;
mod diff;
mod freeze;
mod furnishings;
mod gaps;
mod history;
mod ignores;
mod known;
mod landmarks;
mod layer;
mod lfs;
mod lineage;
mod listing;
mod mirror;
mod notes;
mod outputs;
mod refs;
mod remote;
mod repo;
mod search;
mod seeding;
mod settings;
mod slots;
mod snapshot;
mod submodules;
mod survey;
mod transaction;
mod transfer;
mod trees;
mod uncommitted;
mod version;
mod warmth;
mod watch;
mod work_branches;
mod workspace;
mod write_back;

use std::path::PathBuf;
use std::sync::LazyLock;

pub use self::additions::merge_with_additions;
pub use self::branches::{Merged, has_conflict_markers};
pub use self::commits::Commits;
pub use self::freeze::{Freeze, Frozen};
pub use self::furnishings::Furnishings;
pub use self::gaps::{Gaps, Missing};
pub use self::ignores::{ALWAYS as ALWAYS_IGNORED, rules as ignore_rules};
pub use self::layer::Glance;
pub use self::lineage::Lineage;
pub use self::listing::{Listing, TreeEntry};
pub use self::notes::Notes;
pub use self::refs::{Operation, flat_name};
pub use self::remote::{Remote, Remotes};
pub use self::repo::{Identity, Merge, Repo};
pub use self::search::absent_from;
pub use self::slots::{Reclaimed, Slot, Slots};
pub use self::snapshot::{Contents, MARKS_OF_OUTPUT, Seed};
pub use self::transfer::{Original, Part, Transfer};
pub use self::trees::{Edit, Line};
pub use self::uncommitted::Uncommitted;
pub use self::warmth::{Trace, Warmth};
pub use self::watch::Opened;
pub use self::work_branches::{Branch, Step, WorkBranches};
pub use self::workspace::Workspace;
pub use self::workspace::rebase::{earlier_warmth, rebase_warm};
pub use self::write_back::OwnFiles;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("git is not on PATH")]
    NoGit,
    #[error("this is {0}, and greenlit needs {major}.{minor} or later", major = version::OLDEST_GIT.0, minor = version::OLDEST_GIT.1)]
    OldGit(String),
    #[error("{} cannot be used as a repository: {why}", dir.display())]
    NotARepository { dir: PathBuf, why: String },
    #[error("{} holds more than 100,000 files or 2 GiB that no commit has", .0.display())]
    TooLarge(PathBuf),
    #[error("the change would overwrite {}, which was not part of the run", .0.display())]
    InTheWay(PathBuf),
    #[error("`{0}` has moved meanwhile, and was left as it is")]
    Moved(String),
    #[error("a `git {operation}` is under way in {}", dir.display())]
    Unfinished { operation: Operation, dir: PathBuf },
    #[error("git cannot make {wanted} while there is {by}")]
    Blocked { wanted: String, by: String },
    #[error("this is a partial clone, and the files that it lacks could not be fetched: {0}")]
    Unfetched(Box<Error>),
    #[error("{0}")]
    Remote(String),
    /// A rule of the forge's, which another try would meet again.
    #[error("the forge refused the push to `{branch}`: {said}")]
    Rejected { branch: String, said: String },
    #[error("git {verb} failed: {said}")]
    Git { verb: String, said: String },
    #[error("`carry` names {path}, which {why}")]
    Carry { path: String, why: &'static str },
    #[error(transparent)]
    File(#[from] greenlit_fs::Error),
    #[error(transparent)]
    Sandbox(#[from] greenlit_sandbox::Error),
}

pub type Result<T> = std::result::Result<T, Error>;

/// For a walk that looks at folders side by side. It goes one call deeper for each, and a tree can
/// be very deep.
fn in_parallel<T: Send>(walk: impl FnOnce() -> T + Send) -> T {
    static POOL: LazyLock<Option<rayon::ThreadPool>> = LazyLock::new(|| {
        let threads = std::thread::available_parallelism()
            .map_or(1, usize::from)
            .min(8);
        rayon::ThreadPoolBuilder::new()
            .num_threads(threads)
            .stack_size(64 << 20)
            .build()
            .ok()
    });
    match &*POOL {
        Some(pool) => pool.install(walk),
        None => walk(),
    }
}
