//! Choosing how a pull request is merged, among the methods that its repository allows.

use greenlit_core::ids::ObjectId;
use greenlit_core::task::Task;
use greenlit_error::Result;
use greenlit_forge::Method;
use greenlit_store::Store;

use crate::forge_link::ForgeLink;

/// A squash would leave the rungs with no record of what they have had from each other, and stacked items too. It would
/// make one commit of all a project's items.
fn keeps_its_commits(forge: &ForgeLink<'_>, store: &Store, task: &Task) -> Result<bool> {
    let is_built_on = match (&task.part, task.item(), task.parent()) {
        (Some(part), Some(item), None) => store
            .project(&part.project)?
            .signed
            .plan
            .items()
            .any(|other| other.after.contains(item)),
        _ => false,
    };
    Ok(task.carried.is_some()
        || is_built_on
        || (task.project_of_root().is_some() && !forge.team.is_set("merge")))
}

pub async fn choose(
    forge: &ForgeLink<'_>,
    store: &Store,
    task: &Task,
    (base, head): (&ObjectId, &ObjectId),
) -> Result<Method> {
    let rules = forge.rules(&task.base).await?;
    let mut wanted = vec![Method::Queue];
    // The forge signs a squash itself.
    wanted.extend(
        (rules.wants_signatures && !forge.team.is_on("sign-commits")).then_some(Method::Squash),
    );
    if keeps_its_commits(forge, store, task)? {
        wanted.push(Method::Merge);
        // A rebase drops merge commits, and with them how their conflicts were resolved.
        wanted.extend(
            forge
                .repo
                .lineage()
                .merges_on_the_line(base, head)
                .await?
                .is_empty()
                .then_some(Method::Rebase),
        );
    }
    wanted.extend([
        forge.team.method(),
        Method::Squash,
        Method::Merge,
        Method::Rebase,
    ]);
    Ok(wanted
        .into_iter()
        .find(|method| rules.methods.contains(method))
        .unwrap_or_default())
}
