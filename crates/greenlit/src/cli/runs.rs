//! The commands that take a run: following it, and deciding about it.

use std::path::Path;
use std::time::Duration;

use greenlit_app::door::{Choice, Quarantined};
use greenlit_core::door::Status;
use greenlit_core::ids::RunId;
use greenlit_core::outcome::Outcome;
use greenlit_core::text;
use greenlit_error::Result;
use greenlit_runs::{Controls, gc};
use greenlit_store::journal::Reader;
use greenlit_store::{Run, lookup, records, repositories};
use serde_json::json;

use super::args::{RunName, Signing};
use super::view::live::Live;
use super::view::stages::Room;
use super::view::{door_json, list, next};
use super::{Context, failure, inspect, jobs};

/// Prints the door, and gives the outcome's exit status.
pub async fn door(context: &Context, run: &Run) -> u8 {
    let (text, json) = inspect::door(context, run, Room::of(run)).await;
    context.out.result(&text, &json);
    let outcome = run
        .state
        .outcome()
        .filter(|_| run.status != Status::Running);
    outcome.unwrap_or(Outcome::Halted).exit_code()
}

/// One line on where the run stands now, and what can follow.
fn decided(context: &Context, run: &Run) -> Result<u8> {
    context.out.result(
        &next::standing(run),
        &door_json::of(run, &context.profile.home),
    );
    Ok(0)
}

pub async fn find(context: &Context, run: &RunName) -> Result<RunId> {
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
    let home = &context.profile.home;
    let mut run = records::show(home, &id)?;
    if greenlit_runs::best_of::is_contested(home, &run) {
        context.out.say("Waiting for the other candidates.");
        while greenlit_runs::best_of::is_contested(home, &run) {
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
        run = records::show(home, &id)?;
    }
    Ok(door(
        context,
        &records::show(home, &records::best_candidate(home, &run.summary()))?,
    )
    .await)
}

/// A choice that the gate or a worker follows up is shown as it goes.
pub async fn decide(context: &Context, run: &RunName, choice: Choice<'_>) -> Result<u8> {
    carry_out(context, &find(context, run).await?, choice).await
}

pub async fn carry_out(context: &Context, id: &RunId, choice: Choice<'_>) -> Result<u8> {
    let decide = async |controls: Controls<'_>| {
        greenlit_app::door::decide(context.profile.as_owner()?, id, choice, controls).await
    };
    match choice {
        Choice::Approve | Choice::Resume | Choice::Rerun { .. } => context.attend(decide).await,
        Choice::Accept { .. } => match context.live(decide).await? {
            run if run.status == Status::Accepted => decided(context, &run),
            // The person's own commits were judged, and did not pass.
            run => Ok(context.arrive(&run).await.max(1)),
        },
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
        .result(text, &door_json::of(&run, &context.profile.home));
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
