//! Jobs that run on their cadence: what is registered for which repository, and how each stands.

mod announce;
mod chores;
mod clones;
mod decide;
mod deliver;
mod intake;
mod pass;
mod register;
mod scheduler;
mod visit;
mod watch;

pub use self::clones::{Forged, clone_of, likely_seed};
pub use self::pass::Throttle;
pub use self::register::{
    add_routine, check_schedulable, pause_routine, remove_routine, routines_named,
};
pub use self::scheduler::Scheduler;
pub use self::visit::{End, Visit};
