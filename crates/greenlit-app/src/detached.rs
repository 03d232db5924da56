//! Work in a process of its own, which goes on when its starter has gone.

use std::io::{Read, Seek};
use std::process::Stdio;
use std::time::Duration;

use greenlit_core::record::Backend;
use greenlit_core::text;
use greenlit_error::{Error, Result};
use greenlit_fs::At;
use greenlit_git::Repo;
use greenlit_runs::best_of::Contest;
use greenlit_runs::workers;
use greenlit_store::{Profile, Run, records};
use greenlit_trust::{JobFile, admission};
use jiff::Timestamp;

const OUTPUT: &str = "the run's output";
/// Runs that others start here at the same moment.
const NEWEST: u32 = 20;

/// greenlit again, out of the terminal's group, which gets Ctrl-C and the hang-up.
fn itself(profile: &Profile) -> Result<tokio::process::Command> {
    let mut command =
        tokio::process::Command::new(std::env::current_exe().at("greenlit's program")?);
    command
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(Stdio::null());
    command
        .env_clear()
        .envs(profile.variables.iter())
        .process_group(0);
    Ok(command)
}

/// Leaves a process that sends the digests which wait for another try, and then ends.
pub fn keep_delivering(profile: &Profile) -> Result<()> {
    let mut command = itself(profile)?;
    command.args(["inbox", "keep-delivering"]).current_dir("/");
    Ok(command.spawn().map(drop).at("greenlit's program")?)
}

/// Returns once the run has begun.
pub async fn start(
    profile: &Profile,
    repo: &Repo,
    file: &JobFile,
    contest: Option<Contest>,
    backend: Option<Backend>,
) -> Result<Run> {
    admission::admit(&profile.home, repo, file).await?;
    workers::check_worker(profile, &file.job)?;
    let mut command = itself(profile)?;
    command
        .arg("run")
        .arg(std::path::absolute(&file.path).at(&file.path)?);
    command.args(repo.starts_uncommitted().then_some("--dirty"));
    command.args((!profile.is_with_the_fleet()).then_some("--here"));
    command.args(backend.map(|backend| format!("--sandbox={backend}")));
    command.args(contest.map(|contest| format!("--best-of={}", contest.candidates)));
    command.args(
        contest
            .filter(|contest| contest.waits_for_all)
            .map(|_| "--rank"),
    );
    let mut said = tempfile::tempfile().at(OUTPUT)?;
    command
        .stderr(said.try_clone().at(OUTPUT)?)
        .current_dir(repo.root());
    let asked = Timestamp::now();
    let mut child = command.spawn().at("greenlit's program")?;
    loop {
        let has_ended = child.try_wait().at("greenlit's program")?.is_some();
        let newest = records::list(&profile.home, Some(repo), NEWEST)?
            .into_iter()
            .flatten();
        if let Some(run) = newest
            .rev()
            .find(|run| run.started >= asked && run.spec_hash == *file.job.hash())
        {
            return records::show(&profile.home, &run.run);
        } else if has_ended {
            let mut words = String::new();
            said.rewind()
                .and_then(|()| said.read_to_string(&mut words))
                .at(OUTPUT)?;
            let what = format!("the run did not start: {}", text::clip(words.trim(), 2000));
            return Err(Error::refused(
                what,
                format!("greenlit run {}", text::quoted(&file.path)),
            ));
        }
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
}
