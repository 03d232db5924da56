//! `export`, and running what it wrote.

use std::path::Path;

use greenlit_core::text::{self, indent, visible};
use greenlit_engine::bundle::{Bundle, Pipeline};
use greenlit_engine::{Error, JobFile, Result};
use serde_json::json;

use super::args::Signing;
use super::routine_args::{Ci, ExportArgs};
use super::{Context, quoted, view};

impl Context {
    pub async fn export(
        &self,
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
        let repo = self.repo_of(&file.job.name, repo.as_deref()).await?;
        let (bundle, written) = self
            .engine
            .export(&repo, &file, &dir, key.as_deref(), pipeline)
            .await?;
        let (runner, signer, entries) = (
            quoted(dir.join("run")),
            &bundle.signer,
            bundle.entries.len(),
        );
        let mut text = format!(
            "Exported {}, with {entries} of its playbook's entries. In a repository elsewhere:\n",
            file.job.name
        );
        text +=
            &format!("  {runner}\nor with nobody there to ask:\n  {runner} --signer {signer}\n");
        text.extend(
            pipeline.zip(written.as_ref()).map(|(pipeline, file)| {
                format!("Read {}, and {}.\n", quoted(file), pipeline.place())
            }),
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
        let json = json!({
            "job": file.job.name, "specHash": file.job.hash(), "bundle": dir.to_string_lossy(), "signer": signer, "entries": entries,
            "workflow": written.as_ref().map(|file| file.to_string_lossy()),
        });
        self.out.result(&text, &json);
        Ok(0)
    }

    pub async fn run_bundle(
        &self,
        dir: &Path,
        trusted: Option<&str>,
        signing: &Signing,
    ) -> Result<u8> {
        let (bundle, repo) = (Bundle::open(dir)?, self.engine.repo(&self.dir).await?);
        match trusted.map(str::trim) {
            Some(trusted) if trusted != bundle.signer => {
                return Err(Error::Unapproved {
                    why: format!("the bundle is signed by another key, {}", bundle.signer),
                    file: None,
                });
            }
            None if self.engine.verify(&repo, &bundle.file).is_err() => {
                let earlier = self.engine.grant(&repo, &bundle.file.job).ok().flatten();
                self.out.say(&view::grant::describe(
                    &bundle.file,
                    repo.root(),
                    earlier.as_ref(),
                    &self.engine.variables,
                ));
                let advice: String = bundle
                    .entries
                    .iter()
                    .map(|entry| indent(&visible(&entry.tip.text), "  | "))
                    .collect();
                self.out.say(&if advice.is_empty() {
                    advice
                } else {
                    format!("Its playbook, which the worker is given as advice:\n{advice} ")
                });
                self.out.say(&format!(
                    "The bundle is signed by {}.",
                    text::visible_name(&bundle.signer)
                ));
                self.confirm(signing).await?;
            }
            _ => {}
        }
        self.engine.take_on(&repo, &bundle).await?;
        self.attend(async |controls| {
            self.engine
                .run_file(&self.dir, &bundle.file.path, controls)
                .await
        })
        .await
    }
}
