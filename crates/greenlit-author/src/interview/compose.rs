//! A worker surveys the files and declares a close. It is told what that measured, and may revise
//! it twice.

use greenlit_core::interview::{Fault, Topic};
use greenlit_core::job::{Job, Kind};
use greenlit_core::record::Judgement;
use greenlit_core::text;
use greenlit_core::text::indent;
use greenlit_error::{Error, Result};
use greenlit_runs::launch;
use greenlit_runs::launch::{NewRun, answer_of};
use greenlit_trust::grants::Approval;
use serde_json::{Value, json};

use crate::interview::conversation::{News, refuse};
use crate::interview::draft::Draft;
use crate::interview::questions::question;
use crate::interview::state::Interview;

const CATALOGUE: &str = include_str!("catalogue.md");
const REVISIONS: usize = 2;
const FILES_TOLD: usize = 300;
const KEEP: &str = "keep";

/// A draft that has been measured, and the very words that declared it.
struct Sound {
    draft: Draft,
    at_seed: Judgement,
    declared: String,
}

/// `None` for a composer that keeps its last draft.
fn read(answer: &str) -> Result<Option<(Draft, &str)>> {
    let parse = || {
        let object = text::object_in(answer, "close")?;
        match serde_json::from_str::<Value>(object).is_ok_and(|value| value["close"] == KEEP) {
            true => Ok(None),
            false => serde_json::from_str(object)
                .map(|draft| Some((draft, object)))
                .map_err(|error| error.to_string()),
        }
    };
    parse().or_else(|why: String| {
        refuse(
            Fault::Invalid,
            format!("the composer gave no declaration: {why}"),
            &["try again", "choose a template"],
            &[Topic::Template],
        )
    })
}

fn measured(at_seed: &Judgement) -> String {
    let line = |stage: &greenlit_core::record::StageRecord| {
        format!(
            "- `{}` is {}: {}\n{}",
            stage.name,
            json!(stage.status),
            stage.summary,
            indent(&text::clip(&stage.evidence, 1500), "  | ")
        )
    };
    format!(
        "It was run on the untouched files:\n\n{}",
        at_seed.stages.iter().map(line).collect::<String>()
    )
}

/// For the person to correct. Empty where there is no rubric.
fn rubrics(job: &Job) -> String {
    let mut text = String::new();
    for stage in &job.close {
        let Kind::Rubric(rubric) = &stage.kind else {
            continue;
        };
        text += &format!("`{}` {}\n", stage.name, stage.requirement());
        for example in &rubric.examples {
            text += &format!(
                "This should {}:\n{}",
                if example.passes { "pass" } else { "fail" },
                indent(&example.text, "  | ")
            );
        }
    }
    text
}

impl Interview<'_> {
    pub async fn compose(&mut self) -> Result<(Draft, Judgement)> {
        let mut sound = self.revised(String::new()).await?;
        loop {
            let rubrics = rubrics(&self.job_of(&sound.draft, None)?.1);
            if rubrics.is_empty() {
                return Ok((sound.draft, sound.at_seed));
            }
            self.person.hear(News::Rubric(&rubrics));
            let correction = self.put(&question(Topic::Rubric, Some("yes"))).await?;
            if ["yes", "y"].contains(&correction.to_lowercase().as_str()) {
                return Ok((sound.draft, sound.at_seed));
            } else if correction.is_empty() {
                self.person.hear(News::Said(
                    "Say what should be different, or yes to edit it in the file later.",
                ));
                continue;
            }
            let said = format!(
                "\n# Your last declaration\n\n{}\n\n# The owner's correction\n\n{}",
                sound.declared,
                indent(&correction, "| ")
            );
            // A correction is the owner's word on what done means, so a stage may quote it.
            self.answers
                .0
                .entry(Topic::Good)
                .or_default()
                .push_str(&format!("\n{correction}"));
            self.answers
                .0
                .entry(Topic::Good)
                .and_modify(|good| *good = good.trim().into());
            sound = self.revised(said).await?;
        }
    }

    /// The newest draft that was sound. A revision that breaks one does not lose it.
    async fn revised(&mut self, told: String) -> Result<Sound> {
        let mut sound: Option<Sound> = None;
        let mut news = String::new();
        let mut refusal = None;
        for turn in 0..=REVISIONS {
            self.person.hear(News::Said(if turn == 0 {
                "A worker is drafting the checks."
            } else {
                "It is told the result, and may revise them."
            }));
            let answer = match self
                .consult(format!("{}{told}{news}", self.inquiry()))
                .await
            {
                Err(error)
                    if !self.controls.halt.is_cancelled()
                        && (sound.is_some() || refusal.is_some()) =>
                {
                    self.person.hear(News::Said(&error.to_string()));
                    break;
                }
                answer => answer?,
            };
            let vetted = match read(&answer) {
                Ok(None) => break,
                Ok(Some((_, declared)))
                    if sound
                        .as_ref()
                        .is_some_and(|sound| sound.declared == declared) =>
                {
                    break;
                }
                Ok(Some((draft, declared))) => {
                    let draft = self.settle(draft);
                    self.vet(&draft).await.map(|at_seed| Sound {
                        draft,
                        at_seed,
                        declared: declared.into(),
                    })
                }
                Err(error) => Err(error),
            };
            let result = match vetted {
                Ok(new) => measured(&sound.insert(new).at_seed),
                Err(Error::Interview(refused)) if refused.kind != Fault::Declined => {
                    self.person.hear(News::Said(&format!(
                        "That draft is refused: {}",
                        refused.what
                    )));
                    let output = self
                        .measured
                        .take()
                        .as_ref()
                        .map(measured)
                        .unwrap_or_default();
                    format!(
                        "It is refused:\n\n{}\n{output}",
                        indent(&refusal.insert(refused).what, "| ")
                    )
                }
                Err(Error::Interview(_)) if sound.is_some() => break,
                Err(error) => return Err(error),
            };
            news = format!(
                "\n# Your last declaration\n\n{}\n{result}\nReply with a better one, or with {{\"close\": \"{KEEP}\"}} if there is none.\n",
                indent(&text::clip(&answer, 30_000), "| ")
            );
        }
        match (sound, refusal) {
            (Some(sound), _) => Ok(sound),
            (None, Some(refusal)) => Err(Error::Interview(refusal)),
            (None, None) => refuse(
                Fault::Invalid,
                "the composer gave no declaration",
                &["try again", "choose a template"],
                &[Topic::Template],
            ),
        }
    }

    fn inquiry(&self) -> String {
        let topics = [
            Topic::Document,
            Topic::Sources,
            Topic::MayChange,
            Topic::MustNotChange,
            Topic::Check,
            Topic::Worse,
            Topic::DecidedBy,
            Topic::Good,
            Topic::Cadence,
        ];
        let answered = topics
            .into_iter()
            .filter(|topic| !self.answers.of(*topic).is_empty());
        let answers: String = answered
            .map(|topic| {
                format!(
                    "{}\n{}",
                    question(topic, None).text,
                    indent(self.answers.of(topic), "| ")
                )
            })
            .collect();
        let usual = self.recipes.iter().map(|recipe| {
            format!(
                "In `./{}`, the usual setup is `{}`, and the usual check is `{}`.\n",
                self.workdir,
                recipe.setup.as_deref().unwrap_or_default(),
                recipe.check
            )
        });
        let mut files: Vec<&String> = self.files.iter().collect();
        files.sort_by_key(|file| file.matches('/').count());
        let listing: greenlit_core::record::Listed<_> = files.into_iter().collect();
        format!(
            "{CATALOGUE}\n# The owner's answers\n\n{answers}\n# The files\n\n{}The text of a .docx or .pdf named above is beside it, with `.txt` added.\n\n{}",
            usual.collect::<String>(),
            indent(
                &listing
                    .lines(FILES_TOLD, |file| text::visible_name(file))
                    .join("\n"),
                "- "
            )
        )
    }

    /// The job under which the composer looks. It has no `setup` and no command, and nothing that
    /// it writes is kept.
    pub(crate) fn survey_job(&self) -> Result<Job> {
        let wishes = &self.preset.wishes;
        let mut keys = wishes.worker(self.provider());
        keys.extend(wishes.reach.keys());
        let mut job = json!(keys);
        let is_document = |path: &String| {
            greenlit_document::Format::of(path) != greenlit_document::Format::Text
                && self.files.contains(path)
        };
        let documents: Vec<String> = [Topic::Document, Topic::Sources]
            .into_iter()
            .flat_map(|topic| self.listed(topic))
            .filter(is_document)
            .collect();
        let budget = self.preset.budget.saturating_sub(self.spend.charged());
        if budget == greenlit_core::money::Usd::ZERO {
            let reason = format!(
                "The composer has spent {}, which is all that it may. --budget gives it more.",
                self.spend
            );
            return Err(Error::Stopped {
                outcome: greenlit_core::outcome::Outcome::CapHalt,
                reason,
            });
        }
        let more = json!({
            "schema": "job-v1", "job": "interview", "goal": self.goal(), "budgetUsd": budget.dollars(), "documents": documents,
            "maxWallMs": 1_800_000, "close": [{ "name": "none", "kind": "diff", "changed": true }],
        });
        job.as_object_mut()
            .into_iter()
            .for_each(|job| job.extend(more.as_object().cloned().unwrap_or_default()));
        Job::parse(job.to_string().as_bytes()).map_err(|invalid| Error::InvalidJob {
            file: "the composer's job".into(),
            invalid,
        })
    }

    async fn consult(&mut self, inquiry: String) -> Result<String> {
        let job = &self.survey_job()?;
        let approvals = &[Approval::vouched(
            job.hash().clone(),
            "the interview".into(),
        )];
        let state = launch::ask_worker(
            self.profile,
            NewRun {
                repo: self.repo,
                job,
                file: None,
                approvals,
                worker: None,
            },
            inquiry,
            self.controls,
        )
        .await?;
        self.spend = self.spend + state.spend();
        answer_of(state)
    }
}
