//! A bundled example, taken through the real loop in a repository and a state folder that are
//! thrown away.

use console::style;
use greenlit_author::propose::detected_provider;
use greenlit_core::outcome::Outcome;
use greenlit_core::text::quoted;
use greenlit_error::Result;
use greenlit_fs::{At, files};
use greenlit_git::Repo;
use greenlit_runs::{launch, signing};
use greenlit_store::Profile;
use greenlit_trust::JobFile;

use super::Context;
use super::view::{door, grant, stages};

const JOB: &str = include_str!("../../demo/job.toml");
const PROJECT: [(&str, &str); 3] = [
    ("src/calendar.sh", include_str!("../../demo/calendar.sh")),
    ("tests/calendar.sh", include_str!("../../demo/test.sh")),
    (
        "scripted-worker.sh",
        include_str!("../../demo/scripted-worker.sh"),
    ),
];
const INTRODUCTION: &str = "A small shell library has a failing test. The worker is a script, not a model: it claims success too \
    early,\nthen rewrites the test, and only then fixes the bug. The signature, the sandbox and the gate are the real ones.\n ";

pub async fn demo(context: &Context) -> Result<u8> {
    let scratch = tempfile::Builder::new()
        .prefix("greenlit-demo-")
        .tempdir()
        .at(std::env::temp_dir())?;
    let dir = scratch.path().join("calendar");
    let file = scratch.path().join("job.toml");
    PROJECT
        .iter()
        .try_for_each(|(path, text)| files::write_whole(&dir.join(path), text.as_bytes()))?;
    files::write_whole(&file, JOB.as_bytes())?;
    let profile = Profile::open(
        context.profile.variables.clone(),
        Some(scratch.path().join("state")),
    )?;
    let repo = Repo::create(&dir, "Add a calendar", &profile.variables).await?;
    let job = JobFile::load(&file)?;

    context.out.say(INTRODUCTION);
    context.out.say(&grant::describe(
        &job,
        repo.root(),
        None,
        &profile.variables,
    ));
    signing::sign(profile.as_owner()?, &repo, &job, None).await?;
    let run = context
        .live(async |controls| launch::run_file(&profile, &dir, &file, controls).await)
        .await?;

    let mut text = door::account(&run, stages::Room::Usual);
    if let Some(commit) = run.state.green_commit() {
        text += &format!(
            "\n{}",
            stages::patch(&repo.patch(&run.state.request.seed, commit, &[]).await?)
        );
    }
    let program = std::env::current_exe()
        .ok()
        .filter(|_| profile.variables.which("greenlit").is_none());
    let program = program.map_or("greenlit".into(), quoted);
    let provider = detected_provider(&profile);
    let command = format!(
        "{program} run \"fix the failing tests\" --provider {}",
        provider.unwrap_or("claude-code")
    );
    let first = if provider.is_some() {
        ""
    } else {
        ", once you have Claude Code, Codex or an API key"
    };
    text += &format!(
        "\nNow in a repository of your own{first}:\n\n  {}\n",
        style(&command).bold()
    );
    let mut json = serde_json::json!(run.summary());
    json["next"] = command.into();
    context.out.result(&text, &json);
    Ok(run.state.outcome().map_or(1, Outcome::exit_code))
}
