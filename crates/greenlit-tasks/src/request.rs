//! What the gate, or a run, is told of a task.

use greenlit_core::ids::ObjectId;
use greenlit_core::record::Request;
use greenlit_core::task::{Role, Task, TaskBrief};
use greenlit_error::Result;
use greenlit_runs::venue::Venue;
use greenlit_store::{Home, records};
use greenlit_trust::JobFile;
use greenlit_trust::grants::Approval;

use crate::branches::Branches;
use crate::{approvals, body};

/// The commit that has the work of other tasks below this one's, given where it leaves its base.
pub fn siblings<'a>(task: &'a Task, fork: &'a ObjectId) -> Option<&'a ObjectId> {
    let stacked_on = task.part.as_ref().and_then(|part| part.stacked_on.as_ref());
    task.parent().map(|_| fork).or(stacked_on)
}

/// For judging `seed`, or for a run from it.
pub async fn for_task<W>(
    home: &Home,
    branches: &Branches<'_>,
    task: &Task,
    (file, approval): &(JobFile, Approval),
    venue: &Venue<W>,
    seed: &ObjectId,
    role: Role,
) -> Result<Request> {
    let brief = TaskBrief {
        task: task.id.clone(),
        role,
        goal: body::brief(task),
        limits: task.limits.clone(),
        question: None,
        has_workers_baseline: false,
        item: task.part.as_ref().and_then(|part| part.item.clone()),
        siblings: None,
    };
    let commits = (seed.clone(), branches.baseline(task, seed).await?);
    Ok(venue.host(Request {
        job_file: Some(file.path.clone()),
        signer: approval.signer.clone(),
        hidden: file.hidden.hashes(),
        task: Some(brief),
        approved: approvals::in_force(&branches.store, task)?,
        ..Request::new(
            records::new_id(home)?,
            file.job.clone(),
            branches.repo.root(),
            commits,
            venue.backend(),
        )
    }))
}
