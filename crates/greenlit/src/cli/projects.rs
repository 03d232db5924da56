//! `project`: plans, their rounds, and proposals.

use std::path::Path;

use greenlit_core::text::visible;
use greenlit_engine::task::Desk;
use greenlit_engine::task::project::{News, Order, Pace, PlanFile, Report};
use greenlit_engine::{Error, JobFile, Result};
use serde_json::json;

use super::args::{Overrides, Signing};
use super::project_args::{Drafting, Going, Named, ProjectCommand, ProposalCommand, Words};
use super::view::live::Live;
use super::view::{self, project};
use super::{Context, jobs, quoted, refused};

const GOAL: &str = "Do the one item of the project that you are given.";

impl Context {
    pub async fn project(&self, command: ProjectCommand) -> Result<u8> {
        match command {
            ProjectCommand::Check { plan } => self.check_plan(&plan).await,
            ProjectCommand::Sign { plan, signing } => self.sign_plan(&plan, &signing).await,
            ProjectCommand::Run(going) => self.run_project(going, false).await,
            ProjectCommand::Resume(going) => self.run_project(going, true).await,
            ProjectCommand::Status(Named { name }) => {
                let report = self
                    .at_desk(async |desk| desk.project_status(name.as_deref()).await)
                    .await?;
                self.out
                    .result(&project::describe(&report), &report.to_json());
                Ok(report.error.map_or(0, |error| error.class().1))
            }
            ProjectCommand::Next(Named { name }) => {
                let Report { next, error, .. } = self
                    .at_desk(async |desk| desk.project_status(name.as_deref()).await)
                    .await?;
                error.map_or(Ok(()), Err)?;
                self.out.result(&project::next(&next), &next);
                Ok(0)
            }
            ProjectCommand::List => {
                let reports = self.at_desk(async |desk| desk.reports()).await?;
                self.out.result(
                    &project::list(&reports),
                    &reports.iter().map(Report::to_json).collect::<Vec<_>>(),
                );
                Ok(0)
            }
            ProjectCommand::Halt(it) => self.order(it.project, Order::Halt, it.words).await,
            ProjectCommand::Ack(it) => self.order(it.project, Order::Ack, it.words).await,
            ProjectCommand::AcceptPartial(it) => {
                self.order(it.project, Order::AcceptPartial, it.words).await
            }
            ProjectCommand::Abandon(it) => self.order(it.project, Order::Abandon, it.words).await,
            ProjectCommand::Skip {
                project,
                item,
                words,
            } => self.order(project, Order::Skip(item), words).await,
            ProjectCommand::Retry {
                project,
                item,
                words,
            } => self.order(project, Order::Retry(item), words).await,
            ProjectCommand::Plan {
                goal,
                signing,
                drafting,
            } => self.draft(Source::Goal(&goal, &signing), drafting).await,
            ProjectCommand::Import { label, drafting } => {
                self.draft(Source::Label(&label), drafting).await
            }
            ProjectCommand::Propose { job } => {
                let new = self
                    .at_desk(async |desk| desk.propose_items(&job).await)
                    .await?;
                self.out.result(
                    &project::proposals(&new, "The worker has nothing new to propose."),
                    &new,
                );
                Ok(0)
            }
            ProjectCommand::Proposals { command, all } => self.proposals(command, all).await,
        }
    }

    fn tell(&self, news: News<'_>) {
        self.out.say(&project::news(&news));
    }

    async fn check_plan(&self, path: &Path) -> Result<u8> {
        match async {
            self.quiet_desk()
                .await?
                .outlook(&PlanFile::load(path)?)
                .await
        }
        .await
        {
            Ok(outlook) => {
                let mut json = outlook.report.to_json();
                json.as_object_mut().map(|json| json.shift_remove("next"));
                view::extend(
                    &mut json,
                    json!({ "valid": true, "estimate": outlook.estimate, "stages": outlook.stages, "warnings": outlook.warnings }),
                );
                self.out.result(&project::outlook(&outlook), &json);
                Ok(0)
            }
            Err(error) => Ok(jobs::invalid(self.out, &error)),
        }
    }

    async fn sign_plan(&self, path: &Path, signing: &Signing) -> Result<u8> {
        let (file, desk) = (PlanFile::load(path)?, self.quiet_desk().await?);
        let outlook = desk.outlook(&file).await?;
        self.out.say(&view::grant::describe(
            &file.job,
            desk.checkout().1,
            None,
            &self.engine.variables,
        ));
        self.out.say(&project::outlook(&outlook));
        if let Some(earlier) = &outlook.earlier {
            let drift = desk
                .drift(&desk.report(&file.plan.id)?.standing)
                .await
                .ok()
                .flatten();
            self.out
                .say(&project::changes(earlier, &file, drift.as_ref()));
        }
        self.confirm(signing).await?;
        self.calibrate(&self.engine.repo(&self.dir).await?, &file.job.job)
            .await?;
        let report = desk.sign_plan(&file, signing.key.as_deref()).await?;
        let mut json = report.to_json();
        json["signer"] = json!(report.standing.project.signed.signer);
        self.out.result(
            &format!(
                "Signed with {}.\n{}",
                report.standing.project.signed.signer,
                project::next(&report.next)
            ),
            &json,
        );
        Ok(0)
    }

    async fn run_project(&self, Going { project, now, stay }: Going, resumes: bool) -> Result<u8> {
        let (presence, pace) = (
            greenlit_engine::task::Presence::new(&self.engine).await?,
            Pace {
                resumes,
                now,
                stay,
                hurries: false,
            },
        );
        let on_change = |task: &_, change: &_| self.out.say(&project::change(task, change));
        let (report, drift) = self
            .live_as(&Live::of_many(self.out), async |controls| {
                let mut desk = self
                    .engine
                    .desk(&self.dir, controls)
                    .await?
                    .with_presence(&presence);
                desk.on_change = &on_change;
                let report = desk
                    .run_project(project.name.as_deref(), pace, &|news| self.tell(news))
                    .await?;
                let is_held = report
                    .standing
                    .project
                    .stop
                    .as_ref()
                    .is_some_and(|stop| !stop.evidence.is_empty());
                let drift = if is_held {
                    desk.drift(&report.standing).await.ok().flatten()
                } else {
                    None
                };
                Ok((report, drift))
            })
            .await?;
        drift
            .iter()
            .for_each(|drift| self.out.say(&project::drift(drift)));
        self.out.result(
            &format!("\n{}", project::describe(&report)),
            &report.to_json(),
        );
        Ok(report.exit_code())
    }

    async fn order(
        &self,
        Named { name }: Named,
        order: Order,
        Words {
            message,
            if_version,
        }: Words,
    ) -> Result<u8> {
        let words = message.unwrap_or_default();
        let report = self
            .at_desk(async |desk| {
                desk.order(name.as_deref(), order, &words, if_version, &|news| {
                    self.tell(news)
                })
                .await
            })
            .await?;
        self.out
            .result(&project::describe(&report), &report.to_json());
        Ok(0)
    }

    /// The job that is named, or else one that is proposed.
    pub async fn job_like(
        &self,
        file: Option<&Path>,
        overrides: Overrides,
        goal: &str,
    ) -> Result<JobFile> {
        match file {
            Some(_) if overrides != Overrides::default() => {
                refused("options cannot change a job file", "edit the file")
            }
            Some(file) => JobFile::load(&self.dir.join(file)),
            None => {
                self.engine
                    .propose(
                        &self.engine.repo(&self.dir).await?,
                        &self.dir,
                        &jobs::wishes(goal.into(), overrides)?,
                    )
                    .await
            }
        }
    }

    /// From the issues that have a label, or else from a goal, for which the job must be signed.
    async fn draft(
        &self,
        source: Source<'_>,
        Drafting {
            out,
            job,
            overrides,
        }: Drafting,
    ) -> Result<u8> {
        self.quiet_desk().await?.free_for_plan(&out)?;
        let (job, repo) = (
            self.job_like(job.as_deref(), overrides, GOAL).await?,
            self.engine.repo(&self.dir).await?,
        );
        if let (Source::Goal(_, signing), Err(Error::Unapproved { .. })) =
            (source, self.engine.verify(&repo, &job))
        {
            self.engine.check_worker(&job.job)?;
            self.ask_and_sign(&repo, &job, signing).await?;
        }
        let write = async |desk: Desk<'_>| match source {
            Source::Goal(goal, _) => {
                desk.outlook(&desk.draft_plan(goal, &job, &out).await?)
                    .await
            }
            Source::Label(label) => {
                desk.outlook(&desk.import_issues(label, &job, &out).await?)
                    .await
            }
        };
        let outlook = self.at_desk(write).await?;
        let text = format!(
            "{}\nRead and edit {1}, and then: greenlit project sign {1}",
            project::outlook(&outlook),
            quoted(&out)
        );
        self.out.result(&text, &outlook.report.to_json());
        Ok(0)
    }

    async fn proposals(&self, command: Option<ProposalCommand>, all: bool) -> Result<u8> {
        let desk = self.quiet_desk().await?;
        let (decided, text) = match command {
            None => {
                let mut proposals = desk.proposals()?;
                proposals.retain(|proposal| all || proposal.is_pending());
                self.out.result(
                    &project::proposals(
                        &proposals,
                        "No proposal waits. Ask for some: greenlit project propose JOB",
                    ),
                    &proposals,
                );
                return Ok(0);
            }
            Some(ProposalCommand::Accept { id, into, message }) => {
                let text = format!(
                    "It is in {0}. Sign that: greenlit project sign {0}",
                    quoted(&into)
                );
                (
                    desk.decide_proposal(&id, Some(&into), &message.unwrap_or_default())?,
                    text,
                )
            }
            Some(ProposalCommand::Reject { id, message }) => (
                desk.decide_proposal(&id, None, &message)?,
                "It is rejected, and the next cycle's worker is told why.".into(),
            ),
        };
        self.out.result(&visible(&text), &decided);
        Ok(0)
    }
}

#[derive(Clone, Copy)]
enum Source<'a> {
    Goal(&'a str, &'a Signing),
    Label(&'a str),
}
