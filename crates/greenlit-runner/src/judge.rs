//! A model that only reads, for a rubric or as the second reader: one turn of a worker with no
//! tools, in an empty folder. And a judge's trial on its rubric's examples.

use std::path::{Path, PathBuf};

use greenlit_core::event::TurnEnd;
use greenlit_core::ids::Digest;
use greenlit_core::job::Job;
use greenlit_core::money::{Spend, Usd};
use greenlit_core::outcome::Outcome;
use greenlit_core::text;
use greenlit_error::Result;
use greenlit_fs::{At, files};
use greenlit_gate::Error::{Cancelled, Unjudged};
use greenlit_gate::rubric;
use greenlit_gate::rubric::Judge;
use greenlit_net::{Permissions, Route};
use greenlit_sandbox::{Launch, Policy, Sandbox, Variables};
use greenlit_worker::{Brief, Progress, Turn, TurnReport, Worker, model_hosts};
use serde_json::json;
use tokio_util::sync::CancellationToken;

use crate::network::NetworkAccess;

const TRIAL_VERSION: u32 = 1;

pub struct JudgeModel<'a> {
    /// With the judge as its worker.
    pub job: Job,
    pub worker: Box<dyn Worker>,
    pub sandbox: &'a Sandbox,
    pub variables: &'a Variables,
    /// For its turns' folders.
    pub scratch: PathBuf,
    /// Has a file for each rubric whose examples it has graded correctly.
    pub trials: PathBuf,
    pub route: Route,
    pub unseen: Vec<PathBuf>,
}

impl JudgeModel<'_> {
    pub fn id(&self) -> Digest {
        let addresses =
            ["ANTHROPIC_BASE_URL", "OPENAI_BASE_URL"].map(|name| self.variables.get(name));
        Digest::of(
            json!([
                self.job.document()["judge"],
                self.job.base_url.is_none().then_some(addresses)
            ])
            .to_string(),
        )
    }

    /// `log` is the start of its logs' paths. `spent` hears the turn's running total.
    pub async fn turn(
        &self,
        prompt: String,
        (log, budget): (Option<&Path>, Usd),
        cancel: &CancellationToken,
        spent: &(dyn Fn(Spend) + Send + Sync),
    ) -> Result<TurnReport> {
        // The built-in agent works out for itself what it can afford. A CLI would make its first
        // call regardless.
        if budget.is_zero() && !self.worker.is_built_in() {
            return Ok(TurnReport {
                end: TurnEnd::OutOfMoney,
                spend: Spend::NOTHING,
                said: String::new(),
            });
        }
        std::fs::create_dir_all(&self.scratch).at(&self.scratch)?;
        let folder = tempfile::tempdir_in(&self.scratch).at(&self.scratch)?;
        let [empty, home, scratch] = ["empty", "home", "tmp"].map(|name| folder.path().join(name));
        let mut policy = Policy::for_user(self.variables, &self.unseen);
        for dir in [&empty, &home, &scratch] {
            files::make_empty(dir)?;
            policy.write.push(dir.clone());
        }
        for (path, text) in self.variables.home_files(Path::new("/")) {
            files::write_whole(&home.join(path), text.as_bytes())?;
        }
        policy.set("HOME", &home);
        policy.set("TMPDIR", &scratch);
        if let Some(sent) = log.map(|log| log.with_added_extension("prompt.md")) {
            std::fs::write(&sent, &prompt).at(&sent)?;
        }
        let mut launch = Launch {
            stdin: prompt.clone().into_bytes(),
            silence: self.job.max_silence,
            log: log.map(|log| log.with_added_extension("log")),
            secrets: greenlit_core::secrets::Secrets::default().with(self.worker.secrets()),
            ..Launch::new(Vec::<String>::new(), &empty, policy)
        };
        let permissions = Permissions {
            only: Some(model_hosts(&self.job, self.variables)),
            logins: false,
        };
        let access = if self.worker.is_built_in() {
            None
        } else {
            Some(NetworkAccess::open(&self.route, permissions, self.sandbox).await?)
        };
        if let Some(access) = &access {
            launch = access.give_to(launch);
        }
        let brief = &Brief::of_a_judge(empty, self.route.clone());
        let secrets = launch.secrets.clone();
        let progress = &|progress| {
            if let Progress::Spent(spend) = progress {
                spent(spend);
            }
        };
        let sandbox = self.sandbox;
        let turn = Turn {
            prompt,
            attempt: 1,
            brief,
            budget,
            home,
            scratch,
            launch,
            sandbox,
            cancel,
            toolbox: None,
            progress,
        };
        let mut report = self.worker.turn(&turn).await;
        if let TurnEnd::Failed { reason } | TurnEnd::Throttled { reason, .. } = &mut report.end {
            *reason = text::clip(&text::plain(&secrets.redact(reason)), 2000);
        }
        Ok(report)
    }

    fn trial_of(&self, index: usize) -> PathBuf {
        let key = json!([
            rubric::WORDING,
            self.id(),
            self.job.document()["close"][index]
        ]);
        self.trials
            .join(format!("{}.json", Digest::of(key.to_string())))
    }

    /// Whether some rubric's examples have yet to be graded correctly with this judge.
    pub fn is_untried(&self) -> bool {
        self.job
            .rubrics()
            .any(|(index, _)| !self.trial_of(index).exists())
            && greenlit_gate::tries_judges()
    }

    /// Puts the examples through the whole pipeline. The inner error has a line for each that came
    /// out wrong.
    pub async fn try_out(
        &self,
        judge: &dyn Judge,
    ) -> greenlit_gate::Result<std::result::Result<(), String>> {
        let mut wrong = Vec::new();
        for (index, rubric) in self
            .job
            .rubrics()
            .filter(|(index, _)| !self.trial_of(*index).exists())
        {
            let name = &self.job.close[index].name;
            let before = wrong.len();
            for (example, number) in rubric.examples.iter().zip(1..) {
                let graded = rubric::grade(
                    rubric,
                    &example.text,
                    judge,
                    &format!("example-{}-{number}", index + 1),
                )
                .await?;
                let how = match (example.passes, graded.passes()) {
                    (true, false) => {
                        format!("should pass, and fails: {}", graded.faults().join("; "))
                    }
                    (false, true) => "should fail, and meets every criterion".into(),
                    // A judge that fails at everything has not told this example from the others.
                    (false, false) if graded.is_the_judges_fault() => {
                        format!(
                            "fails only by a fault of the judge: {}",
                            graded.faults().join("; ")
                        )
                    }
                    _ => continue,
                };
                wrong.push(format!("Example {number} of `{name}` {how}."));
            }
            if wrong.len() == before {
                let record = json!({ "version": TRIAL_VERSION, "judge": self.job.document()["judge"], "at": jiff::Timestamp::now() });
                files::write_whole(&self.trial_of(index), record.to_string().as_bytes())?;
            }
        }
        Ok(if wrong.is_empty() {
            Ok(())
        } else {
            Err(wrong.join("\n"))
        })
    }
}

/// A judge that gives up, or is cut off, has replied: with something that cannot be read.
pub fn reply_of(report: TurnReport) -> greenlit_gate::Result<String> {
    let failed = |why: &str| {
        Err(Unjudged(
            Outcome::ProviderRed,
            format!("The judge gave no reply. {why}"),
        ))
    };
    match report.end {
        TurnEnd::Cancelled => Err(Cancelled),
        TurnEnd::OutOfMoney => Err(Unjudged(
            Outcome::CapHalt,
            "What is left of `budgetUsd` does not pay for the judge.".into(),
        )),
        TurnEnd::Failed { reason } | TurnEnd::Throttled { reason, .. } => failed(&reason),
        TurnEnd::Silent | TurnEnd::OutOfTime => failed("It took too long."),
        _ => Ok(report.said),
    }
}
