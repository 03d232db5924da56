//! A task: a unit of delivery, with a branch, its runs, a pull request, and a place in a tree.

pub mod address;
pub mod decide;
mod limits;
mod record;
mod refusal;
mod roles;
mod status;
pub mod survival;
mod table;
#[cfg(test)]
mod tests;
mod transitions;

pub use self::limits::{Limits, TaskBrief};
pub use self::record::{
    Block, Carried, Cause, Change, Claim, Effect, GREENLIT, Judged, Landed, MERGED_WORK, Note,
    Owed, Part, Progress, Pull, Started, Task,
};
pub use self::refusal::{Code, Refusal};
pub use self::roles::{Caller, CallerKind, Role};
pub use self::status::Status;
pub(crate) use self::status::shown_as_stored;
pub use self::table::{Move, NEW_TASK, Param, Row, Shape, TABLE, Verb, Who};
pub use self::transitions::{IllegalMove, Incident, Trigger};
