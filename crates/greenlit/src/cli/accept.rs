//! The two verbs that say yes, to a run or to a task: `approve` allows changes, and `accept` merges.

use greenlit_app::door::{self, Choice};
use greenlit_core::door::Verb;
use greenlit_core::ids::{RunId, TaskId};
use greenlit_core::task;
use greenlit_error::Result;
use greenlit_fs::{At, files};
use greenlit_store::{records, repositories};
use serde_json::Map;

use super::args::{AcceptArgs, RunName};
use super::task_args::{TaskCommand, VerbCall};
use super::{Context, refused, runs, tasks};

const SCISSORS: &str = "# ------------------------ >8 ------------------------";
const LONGEST_FILE: usize = 1 << 20;

enum Named {
    Run(RunId),
    Task(TaskId),
}

/// A task goes by its whole id, so that the start of a run's never means one.
async fn find(context: &Context, given: &RunName) -> Result<Named> {
    let run = runs::find(context, given).await;
    let is_a_runs = given.name.eq_ignore_ascii_case("last")
        || run.as_ref().is_ok_and(|id| id.as_str() == given.name);
    if let Some(id) = given.name.parse().ok().filter(|_| !is_a_runs)
        && let Ok(service) = tasks::quiet_tasks(context).await
        && service.stored(&id)?.is_some()
    {
        return Ok(Named::Task(id));
    }
    run.map(Named::Run)
}

async fn tell_task(
    context: &Context,
    id: &TaskId,
    verb: task::Verb,
    args: Map<String, serde_json::Value>,
) -> Result<u8> {
    tasks::task(
        context,
        TaskCommand::Verb(VerbCall {
            verb: Some(verb),
            task: Some(id.to_string()),
            args,
        }),
    )
    .await
}

pub async fn approve(context: &Context, given: &RunName) -> Result<u8> {
    match find(context, given).await? {
        Named::Run(id) => runs::carry_out(context, &id, Choice::Approve).await,
        Named::Task(id) => {
            tell_task(
                context,
                &id,
                task::Verb::Unblock,
                Map::from_iter([("approve".into(), true.into())]),
            )
            .await
        }
    }
}

pub async fn accept(
    context: &Context,
    AcceptArgs {
        run,
        pr,
        message,
        edit,
    }: AcceptArgs,
) -> Result<u8> {
    let mut message = (!message.is_empty()).then(|| message.join("\n\n"));
    let id = match find(context, &run).await? {
        Named::Run(id) => id,
        Named::Task(_) if pr || edit || message.is_some() => {
            return refused(
                "that is a task, which has its commits and its pull request already",
                "accept it with no options",
            );
        }
        Named::Task(id) => return tell_task(context, &id, task::Verb::Approve, Map::new()).await,
    };
    if pr {
        super::team::find_forge(context).await?;
    }
    if edit {
        message = edited(context, &id, message).await?;
    }
    match pr {
        true => tasks::accept_as_task(context, &id, message.as_deref()).await,
        false => {
            runs::carry_out(
                context,
                &id,
                Choice::Accept {
                    dir: Some(&context.dir),
                    message: message.as_deref(),
                },
            )
            .await
        }
    }
}

/// What the person makes of the message. One that they leave as it is stays the worker's.
async fn edited(context: &Context, id: &RunId, given: Option<String>) -> Result<Option<String>> {
    let profile = context.profile.as_owner()?.profile();
    let run = records::show(&profile.home, id)?;
    if !run.verbs().contains(&Verb::Accept) {
        return refused(
            &format!("run {id} cannot be accepted as it stands"),
            &format!("greenlit status {id}"),
        );
    }
    let draft = match &given {
        Some(given) => given.clone(),
        None => door::commit_message(profile, &run).await?,
    };
    let editor = repositories::of_run(profile, &run.state.request)
        .await?
        .commits()
        .editor()
        .await?;
    let folder = tempfile::tempdir().at("a temporary folder")?;
    let file = folder.path().join("COMMIT_EDITMSG");
    let text = format!(
        "{}\n\n{SCISSORS}\n# What is above that line is the message. With none, nothing is accepted.\n",
        draft.trim_end()
    );
    files::write_whole(&file, text.as_bytes())?;
    // As git does it: the editor is a shell line.
    let mut shell = tokio::process::Command::new("sh");
    if !shell
        .args(["-c", &format!("{editor} \"$@\""), "sh"])
        .arg(&file)
        .status()
        .await
        .at("sh")?
        .success()
    {
        return refused(
            "the editor failed, so nothing was accepted",
            "set git's core.editor, or give the message with -m",
        );
    }
    let bytes = files::read_at_most(&file, LONGEST_FILE)?;
    let text = encoding_rs::UTF_8.decode(&bytes).0;
    let own: Vec<&str> = text.lines().take_while(|line| *line != SCISSORS).collect();
    let own = own.join("\n").trim().to_owned();
    Ok(if own == draft.trim() {
        given
    } else {
        Some(own)
    })
}
