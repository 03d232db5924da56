//! Tasks: runs carried through review to a merge.
//!
//! [`TaskService`] is the way in. It joins the services of this crate, each of which has one job
//! and acts on a [`LockedTask`]. What is to happen to a task is decided in
//! `greenlit_core::task::decide`.

mod adopt;
mod agents;
mod answers;
mod approvals;
mod args;
mod body;
mod branches;
mod budget;
mod commands;
mod create;
mod develop;
mod drive;
mod dropped;
mod endings;
mod envelope;
mod failure;
mod folder;
mod forge_link;
mod gate;
mod hearing;
mod holdups;
mod jobs;
mod ladder;
mod locked;
mod merge;
mod merged_work;
mod notice;
mod outbox;
mod presence;
mod receipts;
mod request;
mod review_verbs;
mod reviewer;
mod runs;
mod service;
mod settings;
mod team;
mod tree;
mod verbs;
mod work_verbs;
mod worktrees;

pub use self::adopt::Adoption;
pub use self::agents::Agents;
pub use self::args::Args;
pub use self::body::title_of;
pub use self::branches::{Branches, Divergence, conflicting};
pub use self::budget::Budget;
pub use self::create::NewTasks;
pub use self::drive::Driver;
pub use self::endings::Endings;
pub use self::envelope::{Envelope, GitState, View};
pub use self::failure::{halted, is_out_of_reach, trouble};
pub use self::folder::TeamFolder;
pub use self::forge_link::ForgeLink;
pub use self::gate::TaskGate;
pub use self::holdups::Holdups;
pub use self::jobs::SignedJobs;
pub use self::ladder::LadderService;
pub use self::locked::{LockedTask, TaskLocks};
pub use self::merge::Merger;
pub use self::merged_work::MergedWork;
pub use self::notice::Watcher;
pub use self::outbox::Outbox;
pub use self::presence::Presence;
pub use self::runs::TaskRuns;
pub use self::service::{Inputs, TaskService};
pub use self::settings::TeamSettings;
pub use self::team::{Player, SETTINGS, Team};
pub use self::tree::check_above;
pub use self::verbs::Verbs;
