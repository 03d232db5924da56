//! Writing a plan or a job for a person to edit and sign: from a goal, or from the forge's issues.

use std::io::Write;
use std::path::{Path, PathBuf};

use greenlit_core::ids::RunId;
use greenlit_core::job::{Job, Kind, Stage};
use greenlit_core::project::{Check, Item, Plan, Round};
use greenlit_core::secrets::Secrets;
use greenlit_core::text::{quoted, slug};
use greenlit_core::{project, text};
use greenlit_error::{Error, Result};
use greenlit_forge::Issue;
use greenlit_fs::{At, files};
use greenlit_git::Repo;
use greenlit_runs::{Controls, launch, message};
use greenlit_store::{Owner, Profile, Store};
use greenlit_tasks::{ForgeLink, TaskService};
use greenlit_trust::JobFile;
use greenlit_trust::job_file::place;
use serde_json::{Value, json};

use super::plan_file::PlanFile;

const LONGEST_ISSUE: usize = 32 << 10;
const SETTINGS: &str =
    "parallel: 2\nautoAdvance: 0s   # the wait between rounds; 24h by default, or \"off\"\n";

/// The same for a draft and for proposals.
pub const ITEM_FORM: &str = "\
Write Markdown, in this form, and nothing else:

    - [ ] short-id: What to do, in one line
      - Anything that whoever does it must know, such as the files.
      - check: `a shell line that fails today, and passes once this is done`

Each item is done by a worker who sees only that item, and must be small enough for one sitting. A check may name a test \
file that the item is to write. Leave it out where no command can tell.";

const ROUND_FORM: &str = "Put the items under headings such as `## Round 1: Foundations`. The items of a round are done at \
the same time, so where one needs another of its round, add the line `  - after: other-id`. Use at most 30 items.";

/// The stage that most likely runs the tests, which is where a new one has to show.
fn suite(job: &Job) -> Result<&Stage> {
    let commands = job.close.iter().filter(|stage| {
        matches!(
            stage.kind,
            Kind::Command | Kind::NoRegressions | Kind::NewTests
        ) && !stage.is_hidden()
    });
    let is_about_tests = |stage: &Stage| {
        ["test", "suite", "spec", "jest"]
            .iter()
            .any(|word| stage.name.contains(word) || stage.cmd.contains(word))
    };
    let none = || {
        Error::refused(
            "the job has no stage that runs tests, so it cannot ask for a new one",
            "add one to its close",
        )
    };
    commands
        .min_by_key(|stage| !is_about_tests(stage))
        .ok_or_else(none)
}

/// Anyone can write an issue, so its words are marked as somebody else's.
pub(crate) fn snapshot(issue: &Issue) -> String {
    let body = text::clip(
        text::plain(&issue.body.replace("\r\n", "\n")).trim(),
        LONGEST_ISSUE,
    );
    let by = text::one_line(
        if issue.author.is_empty() {
            "a deleted account"
        } else {
            &issue.author
        },
        100,
    );
    Secrets::default().redact(&format!(
        "From {}, by {by}:\n{}",
        text::one_line(&issue.url, 300),
        text::indent(&body, "> ")
    ))
}

pub fn unreadable(run: &RunId, invalid: &greenlit_core::job::InvalidJob) -> Error {
    let reason = format!(
        "The worker's answer cannot be used. `greenlit show {run}` has it.\n{}",
        text::clip(&invalid.to_string(), 2000)
    );
    Error::Stopped {
        outcome: greenlit_core::outcome::Outcome::PlanRed,
        reason,
    }
}

pub struct Drafts<'a> {
    profile: &'a Profile,
    controls: Controls<'a>,
    repo: &'a Repo,
    store: &'a Store,
    cwd: &'a Path,
    forge: &'a ForgeLink<'a>,
}

impl<'a> Drafts<'a> {
    pub fn of(tasks: &'a TaskService<'a>) -> Self {
        Self {
            profile: tasks.inputs.profile,
            controls: tasks.inputs.controls,
            repo: &tasks.inputs.repo,
            store: &tasks.inputs.store,
            cwd: &tasks.inputs.cwd,
            forge: &tasks.forge,
        }
    }

    /// Refuses before anything is spent.
    pub fn free_for_plan(&self, _: Owner<'_>, file: &Path) -> Result<PathBuf> {
        match place(&self.cwd.join(file))? {
            file if file.symlink_metadata().is_ok() => Err(Error::refused(
                format!("{} is there already", quoted(&file)),
                "name another file with --out",
            )),
            file => Ok(file),
        }
    }

    /// A job that greenlit proposed is copied beside the plan, where it can be edited.
    pub(super) fn write_plan(
        &self,
        owner: Owner<'_>,
        file: &Path,
        title: &str,
        job: &JobFile,
        rounds: &[Round],
    ) -> Result<PlanFile> {
        let file = self.free_for_plan(owner, file)?;
        let mut job_file = place(&job.path)?;
        let create = |file: &Path, bytes: &[u8]| {
            std::fs::File::create_new(file)
                .and_then(|mut new| new.write_all(bytes))
                .at(file)
        };
        if job_file.starts_with(self.profile.home.root()) {
            let copy = file.with_extension("job.toml");
            create(&copy, &std::fs::read(&job_file).at(&job_file)?)?;
            job_file = copy;
        }
        let written = job_file
            .strip_prefix(file.parent().unwrap_or(&file))
            .unwrap_or(&job_file)
            .to_string_lossy();
        let stem = slug(title, "project");
        let taken = self.store.projects()?;
        let mut ids = (1..).map(|number| {
            if number == 1 {
                stem.clone()
            } else {
                format!("{stem}-{number}")
            }
        });
        let id = ids
            .find(|id| taken.iter().all(|project| project.id().as_str() != id))
            .unwrap_or_default();
        let text = project::draft(&id, title, &written, SETTINGS, rounds);
        Plan::parse(text.as_bytes()).map_err(|invalid| Error::InvalidPlan {
            file: "the drafted plan".into(),
            invalid,
        })?;
        create(&file, text.as_bytes())?;
        PlanFile::load(&file)
    }

    pub async fn draft_plan(
        &self,
        owner: Owner<'_>,
        goal: &str,
        job: &JobFile,
        file: &Path,
    ) -> Result<PlanFile> {
        let goal = message::message(goal, "a plan needs a goal")?;
        self.free_for_plan(owner, file)?;
        let inquiry = format!(
            "Draft a plan for this goal:\n\n{}\n{ITEM_FORM}\n\n{ROUND_FORM}\n",
            text::indent(&goal, "| ")
        );
        let (run, answer) =
            launch::inquire(self.profile, self.repo, job, inquiry, self.controls).await?;
        let rounds = Plan::rounds_in(&answer).map_err(|invalid| unreadable(&run, &invalid))?;
        self.write_plan(
            owner,
            file,
            goal.lines()
                .next()
                .unwrap_or_default()
                .trim_end_matches('.'),
            job,
            &rounds,
        )
    }

    pub async fn import_issues(
        &self,
        owner: Owner<'_>,
        label: &str,
        job: &JobFile,
        file: &Path,
    ) -> Result<PlanFile> {
        self.free_for_plan(owner, file)?;
        let check = Check {
            cmd: suite(&job.job)?.cmd.trim().into(),
            wants_new_tests: true,
        };
        let issues = self.forge.issues(label).await?;
        if !(1..=project::MOST_ITEMS).contains(&issues.len()) {
            let what = format!(
                "{} open issues have the label `{label}`, and a plan has 1 to {} items",
                issues.len(),
                project::MOST_ITEMS
            );
            return Err(Error::refused(what, "name another label"));
        }
        let item = |issue: &Issue| Item {
            checks: vec![check.clone()],
            issue: Some(issue.number),
            ..Item::new(
                format!("issue-{}", issue.number).parse().ok(),
                &issue.title,
                &snapshot(issue),
            )
        };
        let round = Round {
            items: issues.iter().map(item).collect(),
            ..Round::default()
        };
        self.write_plan(owner, file, &format!("{label} issues"), job, &[round])
    }

    /// The job for one issue, unsigned: `like` with the issue as its goal, and with a new test
    /// asked for.
    pub async fn job_for_issue(&self, number: u64, like: &JobFile) -> Result<JobFile> {
        let issue = self.forge.issue(number).await?;
        if !issue.is_open {
            return Err(Error::refused(
                format!("issue {number} is closed"),
                "open it again first",
            ));
        }
        let mut document = like.job.document().clone();
        let suite = suite(&like.job)?;
        let wants_a_test = like
            .job
            .intent
            .is_none_or(greenlit_core::job::Intent::wants_a_test);
        for (stage, written) in like
            .job
            .close
            .iter()
            .zip(document["close"].as_array_mut().into_iter().flatten())
        {
            if wants_a_test && stage.name == suite.name && matches!(stage.kind, Kind::Command) {
                written
                    .as_object_mut()
                    .map(|written| written.shift_remove("require"));
                written["kind"] = "new-tests".into();
            }
        }
        // The new file is not beside the hidden folders.
        for (at, folder) in like.hidden.folders() {
            let key = if like.job.close[at].holdout.is_some() {
                "holdout"
            } else {
                "cases"
            };
            document["close"][at][key] = folder.path.to_string_lossy().into();
        }
        if let (Kind::NoRegressions, Value::Array(close)) = (&suite.kind, &mut document["close"])
            && wants_a_test
        {
            close.push(
                json!({ "name": format!("issue-{number}"), "kind": "new-tests", "cmd": suite.cmd }),
            );
        }
        let title = Secrets::default().redact(&text::one_line(&issue.title, 300));
        document["goal"] = format!(
            "{title}\n\n{}\n\n{}",
            like.job.goal.trim(),
            snapshot(&issue)
        )
        .into();
        document["job"] = format!("issue-{number}").into();
        document["issue"] = number.into();
        let file = self
            .profile
            .home
            .proposals(self.repo)
            .join(format!("issue-{number}.json"));
        files::write_whole(&file, &serde_json::to_vec_pretty(&document).at(&file)?)?;
        JobFile::load(&file)
    }
}
