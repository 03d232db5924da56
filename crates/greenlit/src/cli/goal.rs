//! `run "goal"`: from a sentence to a signed job, with one question and one signature.

use std::path::PathBuf;

use console::style;
use greenlit_author::goal;
use greenlit_author::propose::{self, Proof, Reach, Wishes};
use greenlit_author::refit::{COVERED, fit};
use greenlit_author::usual::Usual;
use greenlit_core::job::{Intent, Job};
use greenlit_core::record::Listed;
use greenlit_core::text::{visible, visible_name};
use greenlit_error::{Error, Result};
use greenlit_fs::At;
use greenlit_git::Repo;
use greenlit_runs::best_of;
use greenlit_runs::{Controls, signing, workers};
use greenlit_store::Profile;

use super::args::Signing;
use super::job_args::{Manner, Means, Overrides};
use super::view::live::Live;
use super::{Context, jobs, refused, view};

pub fn wishes(profile: &Profile, goal: String, overrides: Overrides) -> Result<Wishes> {
    let Overrides {
        check,
        means,
        fallback,
        plan,
        budget,
        new_tests,
        tolerate,
        read,
        env,
        host_port,
        network,
        no_ci,
    } = overrides;
    let real = |path: &PathBuf| {
        Ok::<_, Error>(path.canonicalize().at(path)?.to_string_lossy().into_owned())
    };
    let reach = Reach {
        read: read.iter().map(real).collect::<Result<_>>()?,
        env,
        host_ports: host_port,
        network,
        without_ci: no_ci,
    };
    let Means {
        intent,
        setup,
        carry,
        provider,
        command,
        model,
        base_url,
        price,
    } = means;
    if let Some(intent) = intent.filter(|intent| new_tests && !intent.wants_a_test()) {
        return refused(
            &format!(
                "--new-tests does not go with --intent {intent}, where {}",
                intent.about()
            ),
            "leave one of them out",
        );
    }
    let command = propose::words_of(&command.unwrap_or_default())?;
    Wishes {
        name: None,
        goal,
        intent,
        suite: None,
        checks: check,
        setup,
        carry,
        provider,
        command,
        model,
        base_url,
        price,
        fallbacks: fallback,
        plan,
        budget,
        proof: if new_tests {
            Proof::NewTests
        } else {
            Proof::Checks
        },
        tolerated: tolerate,
        without: Vec::new(),
        reach,
    }
    .with_defaults(profile)
}

fn is_asked(context: &Context, signing: &Signing) -> bool {
    context.out.can_ask() && !signing.yes
}

/// The repository, with the uncommitted work in its seed if the person wants that.
pub async fn offer_uncommitted(context: &Context, repo: Repo, signing: &Signing) -> Repo {
    if repo.starts_uncommitted()
        || !is_asked(context, signing)
        || !matches!(repo.resolve("HEAD").await, Ok(Some(_)))
    {
        return repo;
    }
    // What cannot be taken is not offered.
    let paths = repo.uncommitted().paths(&[]).await.unwrap_or_default().0;
    let names: Listed<_> = paths
        .iter()
        .map(|path| visible_name(&path.to_string_lossy()))
        .collect();
    let question = format!(
        "You have not committed {}.\nStart from your files as they are?",
        names.lines(3, String::clone).join(", ")
    );
    match !paths.is_empty() && context.out.confirm(&question).await {
        true => repo.with_uncommitted(),
        false => repo,
    }
}

async fn ask_intent(context: &Context, likely: Intent) -> Result<Intent> {
    let choices = (1..).zip(Intent::NAMES).map(|(number, (name, intent))| {
        format!("  {number}  {name:<10}{}\n", style(intent.about()).dim())
    });
    context.out.say(&format!(
        "{}\n{}",
        style("What kind of work is it?").bold(),
        choices.collect::<String>()
    ));
    loop {
        let Some(typed) = context.out.ask(&format!("[{likely}] > ")).await else {
            return Err(Error::Unapproved {
                why: "not signed".into(),
                file: None,
            });
        };
        let typed = typed.trim().to_lowercase();
        let mut choices = (1..).zip(Intent::NAMES);
        match choices.find(|(number, (name, _)): &(u8, _)| {
            name.starts_with(&typed) || number.to_string() == typed
        }) {
            _ if typed.is_empty() => return Ok(likely),
            Some((_, (_, intent))) => return Ok(intent),
            None => context.out.say("Type one of those words, or its number."),
        }
    }
}

pub async fn run(
    context: &Context,
    repo: Repo,
    mut wishes: Wishes,
    manner: Manner,
    signing: &Signing,
) -> Result<u8> {
    let (profile, dir) = (&context.profile, &context.dir);
    let owner = profile.as_owner()?;
    let repo = &offer_uncommitted(context, repo, signing).await;
    if wishes.intent.is_none() && wishes.proof == Proof::Checks {
        wishes.intent = Some(
            match is_asked(context, signing) && !goal::is_about_checks(&wishes.goal) {
                true => ask_intent(context, goal::likely_intent(&wishes.goal)).await?,
                // A guess could choose a weaker proof with nobody there to see it.
                false => Intent::Change,
            },
        );
    }
    let file = propose::propose(profile, repo, dir, &wishes).await?;
    workers::check_worker(profile, &file.job)?;
    manner
        .contest()
        .map_or(Ok(()), |_| best_of::check(profile, &file.job))?;
    jobs::show_grant(context, repo, &file).await?;
    if let Some(usual) = Usual::find(repo, dir)? {
        context.out.say(&visible(&usual.notice(&file.job)));
    }
    context.out.say(&format!("{}\n ", style(COVERED).dim()));
    jobs::confirm(context, signing).await?;
    let live = Live::new(context.out);
    let tell = |why: &str, before: &Job, after: &Job| {
        live.rest();
        let changes = view::grant::differences(before, after);
        context.out.say(&format!("{}\n{changes} ", visible(why)));
    };
    let fitted = async |controls: Controls<'_>| {
        fit(profile, (repo, dir), (file, wishes), &tell, controls).await
    };
    let file = context.live_as(&live, fitted).await?;
    signing::sign(owner, repo, &file, signing.key.as_deref()).await?;
    jobs::say_where(context, &file);
    jobs::run_signed(context, repo, &file, manner).await
}
