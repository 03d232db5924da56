//! Runs on many machines. Temporal holds the queues, notices a dead machine and counts the
//! attempts, and it is told nothing of a run but its id. All else passes between a machine and the
//! owner, over the owner's own route.

pub mod custody;
pub mod guest;
mod identity;
mod link;
mod machine;
mod offer;
mod owned;
mod owner;
pub mod parcel;
mod route;
mod support;
mod temporal;
mod visit;
mod wire;
mod workflow;

pub use self::identity::{Certificate, invitation};
pub use self::machine::work;
pub use self::offer::Offer;
pub use self::owner::{Owner, Settings};
pub use self::support::Tell;
pub use self::temporal::Temporal;
