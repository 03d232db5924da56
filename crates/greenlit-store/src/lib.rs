//! The state folder: journals, all SQL, and the one ledger of money.

pub mod agents;
mod backups;
pub mod bills;
pub mod caps;
pub mod config;
pub mod database;
pub mod deliveries;
pub mod home;
pub mod index;
pub mod journal;
pub mod json_file;
pub mod ledger;
pub mod location;
pub mod locked_run;
pub mod lookup;
mod migrations;
pub mod moves;
pub mod outbox;
mod parsed;
pub mod playbooks;
pub mod profile;
pub mod projects;
pub mod pulse;
pub mod records;
pub mod register;
pub mod repositories;
pub mod restore;
pub mod routines;
pub mod run;
pub mod tasks;

pub use self::database::Store;
pub use self::home::Home;
pub use self::locked_run::LockedRun;
pub use self::profile::{Owner, Profile};
pub use self::run::{Run, Summary, WorkersPart};
pub use self::tasks::OpenPull;
