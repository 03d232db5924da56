//! The commands that only look at a run: `status`, `show`, `diff` and `logs`.

use std::io::Write;
use std::path::Path;

use console::style;
use greenlit_core::door::{Status, Verb};
use greenlit_core::outcome::Outcome;
use greenlit_core::text::{visible, visible_name};
use greenlit_error::Result;
use greenlit_fs::At;
use greenlit_runs::{run_branch, texts};
use greenlit_store::{Run, Summary, records, repositories};
use serde_json::{Value, json};

use super::args::RunName;
use super::view::stages::{self, Room};
use super::view::{door, door_json, list, next, soft};
use super::{Context, refused, runs};

/// `status` looks this far back for runs that wait.
const RECENT: u32 = 100;
const OTHERS_SHOWN: usize = 10;

async fn read(context: &Context, run: &RunName) -> Result<Run> {
    records::show(&context.profile.home, &runs::find(context, run).await?)
}

/// A run's door, as text and as JSON.
pub async fn door(context: &Context, run: &Run, room: Room) -> (String, Value) {
    let profile = &context.profile;
    let texts = texts::of_run(profile, run).await.unwrap_or_default();
    let mut more = soft::texts(&texts, Some(run.id()).filter(|_| room != Room::Full));
    let mut json = door_json::of(run, &profile.home);
    json["documents"] = json!(texts);
    if run.verbs().contains(&Verb::Accept) && !run.state.request.snapshot {
        let message = greenlit_app::door::commit_message(profile, run).await.ok();
        more.extend(
            message
                .as_deref()
                .map(|message| door::commit_message(run, message, room)),
        );
        json["commitMessage"] = json!(message);
    }
    (door::describe(run, &profile.home, &more, room), json)
}

/// The change that landed, or else all that `accept` would commit: with the person's own commits and uncommitted work.
async fn patch(context: &Context, run: &Run) -> Result<Option<String>> {
    let request = &run.state.request;
    let Some(work) = run.work() else {
        return Ok(None);
    };
    let repo = repositories::of_run(&context.profile, request).await?;
    let own = run_branch::users_commits(&repo, &run.state)
        .await
        .ok()
        .flatten();
    let unlanded = (
        request.uncommitted_on.as_ref().unwrap_or(&request.baseline),
        own.as_ref().unwrap_or(&work.commit),
    );
    let (from, to) = run
        .state
        .landed()
        .map_or(unlanded, |(onto, commit, _)| (onto, commit));
    Ok(Some(repo.patch(from, to, &[]).await?))
}

pub async fn show(context: &Context, run: &RunName, diff: bool, full: bool) -> Result<u8> {
    let run = read(context, run).await?;
    let (mut text, mut json) = door(
        context,
        &run,
        if diff || full {
            Room::Full
        } else {
            Room::of(&run)
        },
    )
    .await;
    if diff && let Some(patch) = patch(context, &run).await? {
        text += &format!("\n{}", stages::patch(&patch));
        json["diff"] = patch.into();
    }
    context.out.result(&text, &json);
    Ok(0)
}

pub async fn diff(context: &Context, run: &RunName, review: bool) -> Result<u8> {
    let run = read(context, run).await?;
    let (patch, none) = match review {
        true => (
            run.state.judgement().and_then(|last| last.review.clone()),
            "has nothing for you to review",
        ),
        false => (patch(context, &run).await?, "has changed nothing"),
    };
    let patch = patch.unwrap_or_default();
    if patch.is_empty() {
        context.out.say(&format!("Run {} {none}.", run.id()));
    }
    match context.out.is_piped() {
        true => _ = std::io::stdout().write_all(patch.as_bytes()),
        false => {
            context.out.text(&stages::patch(&patch));
            context.out.json(&json!({ "run": run.id(), "diff": patch }));
        }
    }
    Ok(0)
}

pub async fn status(context: &Context, name: Option<String>) -> Result<u8> {
    let home = &context.profile.home;
    let (run, mut others) = match name {
        Some(name) => (Some(read(context, &RunName { name }).await?), Vec::new()),
        None => {
            let repo = repositories::open(&context.profile, &context.dir).await?;
            let mut recent = records::list(home, Some(&repo), RECENT)?.into_iter();
            let last = recent
                .next()
                .map(|last| records::show(home, &records::best_candidate(home, &last?)))
                .transpose()?;
            let is_another = |run: &Summary| last.as_ref().is_none_or(|last| *last.id() != run.run);
            let others = recent.flatten().filter(is_another).collect();
            (last, others)
        }
    };
    // A green that was rerun is still the best there is, if the rerun came to nothing.
    let failed = run
        .as_ref()
        .filter(|last| last.state.green_commit().is_none());
    let earlier = failed.and_then(|last| last.state.request.rerun_of.as_ref());
    others.retain(|run| {
        (Some(&run.run) == earlier && run.outcome == Some(Outcome::Green))
            || matches!(
                run.status,
                Status::Running | Status::Interrupted | Status::Waiting | Status::Paused
            )
    });
    let mut text = run.as_ref().map_or(list::table(&[], false), |run| {
        format!("{}\n{}", door::headline(run), next::standing(run))
    });
    if !others.is_empty() {
        let title = style(format!("Other runs that are open here: {}", others.len())).bold();
        text += &format!(
            "\n{title}\n{}",
            list::table(&others[..others.len().min(OTHERS_SHOWN)], false)
        );
    }
    context.out.result(
        &text,
        &json!({ "run": run.map(|run| door_json::of(&run, home)), "others": others }),
    );
    Ok(0)
}

/// Oldest first. A run whose logs were collected has none.
fn names_in(folder: &Path) -> Vec<String> {
    let entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
    let dated = entries.filter_map(|entry| {
        let written = entry
            .metadata()
            .ok()
            .filter(std::fs::Metadata::is_file)?
            .modified()
            .ok()?;
        Some((written, entry.file_name().into_string().ok()?))
    });
    let mut dated: Vec<_> = dated.collect();
    dated.sort();
    dated.into_iter().map(|(_, name)| name).collect()
}

/// The log that says most about how the run stands.
fn telling<'a>(run: &Run, names: &'a [String]) -> Option<&'a String> {
    let newest = |part: &str| names.iter().rfind(|name| name.contains(part));
    let red = run
        .state
        .judgement()
        .and_then(|last| last.first_red()?.log.as_deref());
    match run.state.outcome() {
        Some(Outcome::SetupRed) => newest("setup"),
        Some(Outcome::Green | Outcome::NeedsReview | Outcome::Blocked | Outcome::ProviderRed)
        | None => newest("-worker.log"),
        Some(_) => red.and_then(newest),
    }
    .or(names.last())
}

pub async fn logs(context: &Context, run: &RunName, part: Option<&str>, list: bool) -> Result<u8> {
    // They may have the output of hidden tests.
    let home = &context.profile.as_owner()?.profile().home;
    let run = read(context, run).await?;
    let folder = home.logs(run.id());
    let names = names_in(&folder);
    let chosen: Vec<&String> = match part {
        _ if list => Vec::new(),
        Some(part) => names
            .iter()
            .filter(|name| name.to_lowercase().contains(&part.to_lowercase()))
            .collect(),
        None => telling(&run, &names).into_iter().collect(),
    };
    if names.is_empty() {
        return refused(
            &format!("run {} has no logs here", run.id()),
            &format!("greenlit show {}", run.id()),
        );
    } else if chosen.is_empty() && !list {
        return refused(
            "no log has that in its name",
            &format!("greenlit logs {} --list", run.id()),
        );
    } else if list {
        context.out.text(
            &names
                .iter()
                .map(|name| visible_name(name) + "\n")
                .collect::<String>(),
        );
    }
    let mut printed = serde_json::Map::new();
    for name in &chosen {
        let file = folder.join(name);
        let text = String::from_utf8_lossy(&std::fs::read(&file).at(&file)?).into_owned();
        context
            .out
            .say(&style(visible_name(name)).bold().to_string());
        context
            .out
            .text(&visible(&console::strip_ansi_codes(&text)));
        printed.insert((*name).clone(), text.into());
    }
    if part.is_none() && !list && names.len() > 1 {
        context.out.say(
            &style(format!("For the others: greenlit logs {} --list", run.id()))
                .dim()
                .to_string(),
        );
    }
    context.out.json(&json!({ "run": run.id(), "folder": folder.to_string_lossy(), "names": names, "logs": printed }));
    Ok(0)
}
