//! A call that a task has still to make to the forge.

use greenlit_core::ids::ObjectId;
use serde::{Deserialize, Serialize};

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "op", rename_all = "kebab-case", rename_all_fields = "camelCase")]
pub enum Op {
    /// Opens the pull request, or brings its body up to date.
    Open,
    Status {
        commit: ObjectId,
        is_green: bool,
        description: String,
    },
    Review {
        key: String,
        requests_changes: bool,
        body: String,
    },
    /// In the thread of a comment on a line.
    Reply {
        key: String,
        id: String,
        place: String,
        body: String,
    },
    CommentOnIssue {
        key: String,
        number: u64,
        body: String,
    },
    Dequeue,
    Close,
    /// Never simply sent again: the base may have moved, so the whole merge is done anew.
    Land {
        by: String,
        verb: String,
    },
}
