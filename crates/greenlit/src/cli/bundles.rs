//! `export`, and running what it wrote.

use std::path::Path;

use greenlit_author::bundle;
use greenlit_author::bundle::Bundle;
use greenlit_author::pipeline::Pipeline;
use greenlit_core::text;
use greenlit_core::text::{indent, quoted, visible};
use greenlit_error::{Error, Result};
use greenlit_runs::launch;
use greenlit_store::repositories;
use greenlit_trust::{JobFile, grants};
use serde_json::json;

use super::args::Signing;
use super::routine_args::{Ci, ExportArgs};
use super::{Context, jobs, playbooks, view};

pub async fn export(
    context: &Context,
    ExportArgs {
        job,
        dir,
        workflow,
        repo,
        key,
    }: ExportArgs,
) -> Result<u8> {
    let file = JobFile::load(&job)?;
    let pipeline = workflow.map(|ci| match ci {
        Ci::Github => Pipeline::GitHub,
        Ci::Gitea => Pipeline::Gitea,
        Ci::Gitlab => Pipeline::GitLab,
    });
    let repo = playbooks::repo_of(context, &file.job.name, repo.as_deref()).await?;
    let exported = greenlit_app::jobs::export(
        context.profile.as_owner()?,
        &repo,
        &file,
        &dir,
        key.as_deref(),
        pipeline,
    )
    .await?;
    let runner = quoted(dir.join("run"));
    let signer = &exported.signer;
    let entries = exported.entries;
    let written = &exported.workflow;
    let mut text = format!(
        "Exported {}, with {entries} of its playbook's entries. In a repository elsewhere:\n",
        file.job.name
    );
    text += &format!("  {runner}\nor with nobody there to ask:\n  {runner} --signer {signer}\n");
    text.extend(
        pipeline
            .zip(written.as_ref())
            .map(|(pipeline, file)| format!("Read {}, and {}.\n", quoted(file), pipeline.place())),
    );
    let zone = file
        .job
        .cadence
        .as_ref()
        .and_then(|cadence| cadence.zone())
        .filter(|_| written.is_some());
    text.extend(
        zone.map(|zone| format!("Its schedule is in UTC, and not in {}.\n", visible(zone))),
    );
    let json = greenlit_core::json::joined(
        json!({ "job": file.job.name, "specHash": file.job.hash() }),
        json!(exported),
    );
    context.out.result(&text, &json);
    Ok(0)
}

pub async fn run_bundle(
    context: &Context,
    dir: &Path,
    trusted: Option<&str>,
    signing: &Signing,
) -> Result<u8> {
    let bundle = Bundle::open(dir)?;
    let repo = repositories::open(&context.profile, &context.dir).await?;
    match trusted.map(str::trim) {
        Some(trusted) if trusted != bundle.signer => {
            return Err(Error::Unapproved {
                why: format!("the bundle is signed by another key, {}", bundle.signer),
                file: None,
            });
        }
        None if grants::verify(&context.profile.home, &repo, &bundle.file).is_err() => {
            let earlier = grants::for_job(&context.profile.home, &repo, &bundle.file.job)
                .ok()
                .flatten();
            context.out.say(&view::grant::describe(
                &bundle.file,
                repo.root(),
                earlier.as_ref(),
                &context.profile.variables,
            ));
            let advice: String = bundle
                .entries
                .iter()
                .map(|entry| indent(&visible(&entry.tip.text), "  | "))
                .collect();
            context.out.say(&if advice.is_empty() {
                advice
            } else {
                format!("Its playbook, which the worker is given as advice:\n{advice} ")
            });
            context.out.say(&format!(
                "The bundle is signed by {}.",
                text::visible_name(&bundle.signer)
            ));
            jobs::confirm(context, signing).await?;
        }
        _ => {}
    }
    bundle::take_on(context.profile.as_owner()?, &repo, &bundle).await?;
    context
        .attend(async |controls| {
            launch::run_file(&context.profile, &context.dir, &bundle.file.path, controls).await
        })
        .await
}
