//! Taking a warm layer on to a newer baseline, of which `setup` would make the same.

use std::fs;

use greenlit_core::ids::{Digest, ObjectId};
use greenlit_fs::{At, blocking, files};

use super::{GATE, LIVE_INDEX, WARMTH, WORK, Workspace};
use crate::outputs::Inventory;
use crate::{Result, Trace, in_parallel};

/// The commit of the slot's warm layer and what `setup` did there, if that layer could be taken on.
pub async fn earlier_warmth(workspace: &Workspace, kin: &Digest) -> Option<(ObjectId, Trace)> {
    // One that asked git may have put the commit's id into a version.
    let warmth = workspace
        .warmth
        .as_ref()
        .filter(|warmth| !warmth.is_spoiled && !warmth.setup.asked_git)?;
    let old: ObjectId = warmth
        .commit
        .parse()
        .ok()
        .filter(|_| workspace.slot.is_kin(kin))?;
    // The slot has only the baseline's own history, and of a partial clone not even that.
    let is_ancestor = [
        "merge-base",
        "--is-ancestor",
        old.as_str(),
        workspace.baseline.as_str(),
    ];
    workspace.git.text(&is_ancestor).await.ok()?;
    Some((old, warmth.setup.clone()))
}

/// The layer is then live, as after `setup`, and has yet to be sealed.
pub async fn rebase_warm(workspace: &mut Workspace, old: &ObjectId) -> Result<()> {
    let baseline = workspace.baseline.clone();
    let stale = [
        "key",
        WARMTH,
        "work.manifest",
        "gate.manifest",
        "baseline.index",
        WORK,
        GATE,
        "live",
    ];
    let stale = stale.map(|name| workspace.slot.path(name));
    let [warm, live, index, live_index] =
        ["warm", "live", "warm.index", LIVE_INDEX].map(|name| workspace.slot.path(name));
    let built = workspace
        .warmth
        .iter_mut()
        .flat_map(|warmth| warmth.built.drain(..));
    let gone: Vec<_> = stale
        .into_iter()
        .chain(built.map(|path| warm.join(path)))
        .collect();
    blocking(move || gone.iter().try_for_each(|path| files::remove(path))).await?;
    fs::rename(&warm, &live).at(&warm)?;
    workspace.live = None;
    workspace.work = None;
    workspace.check_out(("warm.index", old), &baseline).await?;
    fs::copy(live_index, &index).at(&index)?;
    for edit in workspace.warmth.iter().flat_map(|warmth| &warmth.edits) {
        edit.apply(workspace)?;
    }
    files::make_empty(&workspace.tmp())?;
    workspace.after_setup = Some(blocking(move || in_parallel(|| Inventory::of(&live))).await);
    Ok(())
}
