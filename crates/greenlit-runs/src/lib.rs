//! Starting a run, and everything around one: the door, playbooks, digests and the fleet's orders.
//!
//! The large futures that many others await are boxed. Otherwise each of those would hold one
//! whole, on the stack, and every crate that calls them would compile it again.

pub mod accept;
pub mod best_of;
mod bills;
pub mod calls;
pub mod checkout;
pub mod commit_gate;
pub mod controls;
pub mod digests;
pub mod disk;
pub mod door;
pub mod drive;
pub mod fleet_status;
pub mod gc;
mod halting;
pub mod handover;
pub mod host;
mod landing;
pub mod launch;
mod local_gate;
pub mod locking;
pub mod message;
pub mod orders;
pub mod places;
pub mod playbook;
pub mod quarantine;
pub mod question;
pub mod rehearsal;
mod rejudge;
pub mod resume;
pub mod review;
pub mod run_branch;
pub mod signing;
pub mod start;
pub mod stats;
pub mod step_in;
pub mod texts;
pub mod venue;
pub mod verify;
mod wind_up;
pub mod wording;
pub mod workers;

pub use self::controls::Controls;
