//! The commands that take a job: `check`, `sign` and `run`.

use std::path::Path;

use console::style;
use greenlit_app::grant::BeforeSigning;
use greenlit_author::bundle::MANIFEST;
use greenlit_core::job::{Intent, Job};
use greenlit_core::outcome::Outcome;
use greenlit_core::text::{quoted, visible};
use greenlit_error::{Error, Result};
use greenlit_git::Repo;
use greenlit_projects::project::Drafts;
use greenlit_runs::best_of;
use greenlit_runs::{Controls, launch, signing, workers};
use greenlit_sandbox::Variables;
use greenlit_store::repositories;
use greenlit_trust::JobFile;
use greenlit_trust::grants::Grant;
use greenlit_trust::statement::signature_file;
use serde_json::json;

use super::args::Signing;
use super::job_args::{Manner, Overrides, RunArgs};
use super::output::Output;
use super::view::live::Live;
use super::{Context, bundles, failure, goal, projects, refused, tasks, view};

const ISSUE_GOAL: &str = "Resolve this issue, and add a test that shows it.";

pub async fn check(out: Output, file: &Path, close_only: bool) -> Result<u8> {
    let checked = async {
        let file = if close_only {
            JobFile::load_close(file)
        } else {
            JobFile::load(file)
        }?;
        // Outside a repository there is no history to look in. `sign` and `run` look again.
        if let Ok(repo) = Repo::discover(Path::new("."), &Variables::of_this_process()).await {
            file.check_hidden(&repo).await?;
            file.check_guards(&repo).await?;
        }
        Ok(file.job)
    };
    match checked.await {
        Ok(job) => {
            let mut text = format!(
                "{} {} {}\n",
                style("valid").green().bold(),
                job.name,
                job.hash()
            );
            text.extend((!close_only).then(|| view::grant::warnings(&job)));
            out.result(
                &text,
                &json!({ "valid": true, "job": job.name, "specHash": job.hash(), "unsupported": job.unsupported }),
            );
            Ok(0)
        }
        Err(error) => Ok(invalid(out, &error)),
    }
}

/// The answer of a `check` that has failed.
pub fn invalid(out: Output, error: &Error) -> u8 {
    let mut json = json!({ "valid": false, "specHash": null });
    view::extend(&mut json, error.to_json());
    out.say(&failure::describe(error));
    out.json(&json);
    Outcome::JobRed.exit_code()
}

pub async fn sign(context: &Context, path: &Path, signing: &Signing) -> Result<u8> {
    let file = JobFile::load(path)?;
    let repo = repositories::open(&context.profile, &context.dir).await?;
    file.check_hidden(&repo).await?;
    file.check_guards(&repo).await?;
    let grant = ask_and_sign(context, &repo, &file, signing).await?;
    let text = format!(
        "Signed with {}.\nRun it: greenlit run {}",
        grant.signer,
        quoted(path)
    );
    let signature = signature_file(path).to_string_lossy().into_owned();
    let json = json!({ "job": file.job.name, "specHash": file.job.hash(), "signer": grant.signer, "signature": signature });
    context.out.result(&text, &json);
    Ok(0)
}

pub async fn run(
    context: &Context,
    RunArgs {
        job,
        issue,
        signer,
        dirty,
        manner,
        mut overrides,
        signing,
    }: RunArgs,
) -> Result<u8> {
    let open = async || {
        let repo = repositories::open(&context.profile, &context.dir).await?;
        Ok::<_, Error>(if dirty { repo.with_uncommitted() } else { repo })
    };
    if let Some(number) = issue {
        let means = &mut overrides.means;
        means.intent = means
            .intent
            .or((job.is_none() && !overrides.new_tests).then_some(Intent::Change));
        let goal = if means.intent.is_none_or(Intent::wants_a_test) {
            ISSUE_GOAL
        } else {
            "Resolve this issue."
        };
        let like = projects::job_like(context, job.as_deref(), overrides, goal).await?;
        let file = Drafts::of(&tasks::quiet_tasks(context).await?)
            .job_for_issue(number, &like)
            .await?;
        let repo = &goal::offer_uncommitted(context, open().await?, &signing).await;
        sign_for_a_run(context, repo, &file, &signing).await?;
        return run_signed(context, repo, &file, manner).await;
    }
    let job = job.unwrap_or_default();
    let is_bundle = job.join(MANIFEST).is_file();
    if signer.is_some() && !is_bundle {
        return refused(
            "--signer is for an exported job, and this is none",
            "name the folder that `greenlit export` wrote",
        );
    } else if !is_bundle && !names_a_file(&job) {
        // `job` or `job.tml` is hardly a goal, where `job.toml` is there.
        let mut meant = ["toml", "json"]
            .map(|kind| job.with_extension(kind))
            .into_iter();
        if let Some(file) =
            meant.find(|file| file.is_file() && !job.to_string_lossy().contains(' '))
        {
            return refused(
                &format!("there is no file {}", quoted(&job)),
                &format!("greenlit run {}", quoted(file)),
            );
        }
        let wishes = goal::wishes(&context.profile, job.to_string_lossy().into(), overrides)?;
        return goal::run(context, open().await?, wishes, manner, &signing).await;
    }
    if overrides != Overrides::default() {
        return refused(
            "options cannot change a signed job",
            "edit the file, and sign it again",
        );
    }
    if is_bundle && dirty {
        return refused(
            "an exported job starts from a commit",
            "commit your work, or leave --dirty out",
        );
    } else if is_bundle && (manner.contest().is_some() || manner.detach) {
        return refused(
            "an exported job runs as one candidate, in the foreground",
            "leave --best-of and --detach out",
        );
    } else if is_bundle {
        return bundles::run_bundle(context, &job, signer.as_deref(), &signing).await;
    }
    let file = JobFile::load(&job)?;
    run_signed(context, &open().await?, &file, manner).await
}

async fn sign_for_a_run(
    context: &Context,
    repo: &Repo,
    file: &JobFile,
    signing: &Signing,
) -> Result<()> {
    // Nobody should be asked to sign for an agent that cannot start.
    workers::check_worker(&context.profile, &file.job)?;
    ask_and_sign(context, repo, file, signing).await?;
    say_where(context, file);
    Ok(())
}

pub fn say_where(context: &Context, file: &JobFile) {
    context.out.say(&format!(
        "Signed. The job is saved as {}\n ",
        visible(&file.path.to_string_lossy())
    ));
}

pub async fn run_signed(
    context: &Context,
    repo: &Repo,
    file: &JobFile,
    manner: Manner,
) -> Result<u8> {
    let profile = &context.profile;
    if manner.detach {
        let run =
            greenlit_app::detached::start(profile, repo, file, manner.contest(), context.backend)
                .await?;
        context.out.result(
            &view::next::standing(&run),
            &view::door_json::of(&run, &profile.home),
        );
        return Ok(0);
    }
    let Some(contest) = manner.contest() else {
        return context
            .attend(async |controls| launch::run_in(profile, repo, file, controls).await)
            .await;
    };
    let all = async |controls: Controls<'_>| {
        Box::pin(best_of::run(
            profile.as_owner()?,
            repo,
            file,
            contest,
            controls,
        ))
        .await
    };
    let best = context.live_as(&Live::of_many(context.out), all).await?;
    Ok(context.arrive(&best).await)
}

pub async fn show_grant(context: &Context, repo: &Repo, file: &JobFile) -> Result<()> {
    let BeforeSigning {
        earlier,
        left_behind,
        playbook,
        schedule,
    } = BeforeSigning::of(&context.profile, repo, file).await?;
    context.out.say(&view::grant::describe(
        file,
        repo.root(),
        earlier.as_ref(),
        &context.profile.variables,
    ));
    if let Some(paths) = left_behind {
        context.out.say(&visible(&format!(
            "The checks will not have your {paths}. `carry` in the job, or --carry, brings it in.\n "
        )));
    }
    if let Some(change) = schedule {
        context.out.say(&visible(&format!("{change}\n ")));
    }
    if let Some((other, entries)) = playbook {
        context.out.say(&format!(
            "The job `{other}` has a like close, and a playbook (entries: {entries}; see `greenlit playbook {other}`).\n\
            To start with that, add `playbookFrom = \"{other}\"` to this job, and sign it.\n "
        ));
    }
    Ok(())
}

pub async fn ask_and_sign(
    context: &Context,
    repo: &Repo,
    file: &JobFile,
    signing: &Signing,
) -> Result<Grant> {
    show_grant(context, repo, file).await?;
    confirm(context, signing).await?;
    calibrate(context, repo, &file.job).await?;
    signing::sign(
        context.profile.as_owner()?,
        repo,
        file,
        signing.key.as_deref(),
    )
    .await
}

pub async fn calibrate(context: &Context, repo: &Repo, job: &Job) -> Result<()> {
    if job.judge.is_some() {
        context
            .out
            .say("Trying the judge on the rubric's examples.");
        let spend = context
            .live(async |controls| {
                signing::calibrate(context.profile.as_owner()?, repo, job, controls).await
            })
            .await?;
        let cost = spend.map_or("as it did before".into(), |spend| format!("for {spend}"));
        context
            .out
            .say(&format!("It graded every example correctly, {cost}."));
    }
    Ok(())
}

pub async fn confirm(context: &Context, signing: &Signing) -> Result<()> {
    let unsigned = |why: &str| {
        Err(Error::Unapproved {
            why: why.into(),
            file: None,
        })
    };
    if !signing.yes && !context.out.can_ask() {
        return unsigned(
            "not signed, because there is no terminal to ask on; add --yes to sign what is shown above",
        );
    }
    if !signing.yes && !context.out.confirm("Sign it?").await {
        return unsigned("not signed");
    }
    Ok(())
}

/// A mistyped file name must not become a goal that an agent is paid to work on.
fn names_a_file(word: &Path) -> bool {
    let text = word.to_string_lossy().to_lowercase();
    let has_extension = text.ends_with(".toml") || text.ends_with(".json");
    let one_word = !text.contains(char::is_whitespace);
    word.is_file()
        || (has_extension && (one_word || text.starts_with(['/', '.'])))
        || (one_word && text.contains('/'))
}
