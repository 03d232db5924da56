//! The commands that take a run: following it, and deciding about it.

use std::path::Path;
use std::time::Duration;

use greenlit_app::door::{Choice, Quarantined};
use greenlit_core::door::Status;
use greenlit_core::ids::RunId;
use greenlit_core::outcome::Outcome;
use greenlit_core::text;
use greenlit_error::Result;
use greenlit_runs::{Controls, gc, texts};
use greenlit_store::journal::Reader;
use greenlit_store::{Run, lookup, records, repositories};
use serde_json::json;

use super::args::{RunName, Signing};
use super::view::live::Live;
use super::view::{door, list, soft};
use super::{Context, failure, jobs};

/// Prints the door, and gives the outcome's exit status.
pub async fn door(context: &Context, run: &Run) -> u8 {
    let texts = texts::of_run(&context.profile, run)
        .await
        .unwrap_or_default();
    let mut json = door::to_json(run, &context.profile.home);
    json["documents"] = json!(texts);
    context.out.result(
        &door::describe(
            run,
            &context.profile.home,
            &soft::texts(&texts, Some(run.id())),
        ),
        &json,
    );
    let outcome = run
        .state
        .outcome()
        .filter(|_| run.status != Status::Running);
    outcome.unwrap_or(Outcome::Halted).exit_code()
}

/// One line on where the run stands now, and what can follow.
fn decided(context: &Context, run: &Run) -> Result<u8> {
    context.out.result(
        &door::standing(run),
        &door::to_json(run, &context.profile.home),
    );
    Ok(0)
}

async fn find(context: &Context, run: &RunName) -> Result<RunId> {
    lookup::find(&context.profile, &run.name, &context.dir).await
}

pub async fn runs(context: &Context, all: bool, limit: u32) -> Result<u8> {
    let repo = if all {
        None
    } else {
        Some(repositories::open(&context.profile, &context.dir).await?)
    };
    let found = records::list(&context.profile.home, repo.as_ref(), limit)?;
    if found.len() == limit as usize {
        context.out.say(&format!(
            "These are the newest {limit}; --limit lists more."
        ));
    }
    let readable = found.into_iter().filter_map(|run| {
        run.inspect_err(|error| context.out.say(&failure::describe(error)))
            .ok()
    });
    let runs: Vec<_> = readable.collect();
    context.out.result(&list::table(&runs, all), &runs);
    Ok(0)
}

pub async fn show(context: &Context, run: &RunName, diff: bool) -> Result<u8> {
    let run = records::show(&context.profile.home, &find(context, run).await?)?;
    let home = &context.profile.home;
    let request = &run.state.request;
    let texts = texts::of_run(&context.profile, &run)
        .await
        .unwrap_or_default();
    let mut json = door::to_json(&run, home);
    let mut text = door::describe(
        &run,
        home,
        &soft::texts(&texts, Some(run.id()).filter(|_| !diff)),
    );
    json["documents"] = json!(texts);
    if let (true, Some(work)) = (diff, run.work()) {
        let patch = repositories::of_run(&context.profile, request)
            .await?
            .patch(&request.baseline, &work.commit, &[])
            .await?;
        text += &format!("\n{}", door::patch(&patch));
        json["diff"] = patch.into();
    }
    context.out.result(&text, &json);
    Ok(0)
}

pub async fn watch(context: &Context, run: &RunName) -> Result<u8> {
    let id = find(context, run).await?;
    let mut reader = Reader::open(&context.profile.home.journal(&id))?;
    let live = Live::new(context.out);
    loop {
        let owned = reader.is_owned();
        reader.catch_up(|entry, state| live.see(entry, state))?;
        if !owned {
            break;
        }
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
    drop(live);
    Ok(door(context, &records::show(&context.profile.home, &id)?).await)
}

/// A choice that the gate or a worker follows up is shown as it goes.
pub async fn decide(context: &Context, run: &RunName, choice: Choice<'_>) -> Result<u8> {
    let id = find(context, run).await?;
    let decide = async |controls: Controls<'_>| {
        greenlit_app::door::decide(context.profile.as_owner()?, &id, choice, controls).await
    };
    match choice {
        Choice::Approve | Choice::Resume | Choice::Rerun { .. } => context.attend(decide).await,
        Choice::Accept(_) => decided(context, &context.live(decide).await?),
        Choice::Pause | Choice::Reject { .. } | Choice::Halt => {
            decided(context, &decide(context.quiet()).await?)
        }
    }
}

pub async fn quarantine(context: &Context, run: &RunName, signing: &Signing) -> Result<u8> {
    let id = find(context, run).await?;
    let owner = context.profile.as_owner()?;
    let signed = greenlit_app::door::quarantine(owner, &id, async |repo, file| {
        jobs::ask_and_sign(context, repo, file, signing).await
    });
    let Quarantined::Ended(run) = signed.await? else {
        return context
            .attend(async |controls| {
                greenlit_app::door::decide(owner, &id, Choice::Resume, controls).await
            })
            .await;
    };
    let text = "Signed. Later runs of the job, and a rerun of this one, do not count those tests' failures.";
    context
        .out
        .result(text, &door::to_json(&run, &context.profile.home));
    Ok(0)
}

pub async fn moved(context: &Context, from: &Path) -> Result<u8> {
    let root = repositories::moved(&context.profile, &context.dir, from).await?;
    let root = root.to_string_lossy();
    let text = format!(
        "Its signatures, runs, tasks and schedule are now those of {}.",
        text::visible_name(&root)
    );
    context.out.result(&text, &json!({ "repo": root }));
    Ok(0)
}

pub async fn gc(context: &Context) -> Result<u8> {
    let freed = gc::collect(context.profile.as_owner()?).await?;
    let branches = if freed.branches == 1 {
        "1 branch".into()
    } else {
        format!("{} branches", freed.branches)
    };
    let workspaces = text::count(freed.workspaces, "workspace");
    let bytes = indicatif::HumanBytes(freed.bytes);
    context.out.result(
        &format!("Removed {workspaces} and {branches}, and freed {bytes}."),
        &freed,
    );
    Ok(0)
}
