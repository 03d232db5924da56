//! The questions, in their order, and what an answer to each must be.

use greenlit_core::interview::{Fault, Topic};
use greenlit_core::money::Usd;
use greenlit_error::{Error, Result};
use greenlit_runs::message;

use crate::interview::conversation::{News, Question, refuse};
use crate::interview::state::{COMPOSE, Interview};
use crate::interview::template::Template;
use crate::propose::DEFAULT_BUDGET;

pub const NOTHING: &str = "none";
pub(crate) const OF_PATHS: [Topic; 4] = [
    Topic::Document,
    Topic::Sources,
    Topic::MayChange,
    Topic::MustNotChange,
];

fn words(topic: Topic) -> (&'static str, &'static str) {
    match topic {
        Topic::Goal => (
            "What is the job?",
            "Say what should be true when it is done.",
        ),
        Topic::Template => ("How should its checks be made?", ""),
        Topic::Document => (
            "Which file holds the work?",
            "Markdown, plain text or .docx.",
        ),
        Topic::Sources => (
            "Which other files may it draw on?",
            "PDFs too, with commas between them.",
        ),
        Topic::MayChange => (
            "What may change?",
            "Files and folders from the root, with commas between them.",
        ),
        Topic::MustNotChange => (
            "What must not change?",
            "The same. Any tests are protected already.",
        ),
        Topic::Check => (
            "How do you check it today?",
            "The command that you would type, or `none`.",
        ),
        Topic::Target => ("What coverage should it reach?", "In percent."),
        Topic::Worse => (
            "What would count as worse?",
            "Put a command that must keep passing in `backticks`, and words that must not be written in \"quotes\".",
        ),
        Topic::DecidedBy => ("Is done decided by a check, or by judgement?", ""),
        Topic::Good => (
            "What does a good version have?",
            "Things that could be quoted from it, with semicolons between them.",
        ),
        Topic::Passing => (
            "Give an example that passes.",
            "A few sentences, or the name of a file.",
        ),
        Topic::Failing => (
            "Give an example that fails.",
            "A few sentences, or the name of a file.",
        ),
        Topic::Judge => (
            "Which model should be the judge?",
            "Its full name, so that it stays the same.",
        ),
        Topic::Cadence => ("How often should it run?", ""),
        Topic::BudgetUsd => ("How much may one run spend?", "In US dollars."),
        Topic::Commands => ("May they be run?", ""),
        Topic::Rubric => (
            "Is this rubric right?",
            "If not, say what should be different.",
        ),
    }
}

fn choices(words: &[(&'static str, &str)]) -> Vec<(String, String)> {
    words
        .iter()
        .map(|(word, meaning)| ((*word).to_owned(), (*meaning).to_owned()))
        .collect()
}

pub fn question(topic: Topic, default: Option<&str>) -> Question {
    let choices = choices(match topic {
        Topic::DecidedBy => &[
            ("check", "commands and fixed rules"),
            (
                "judgement",
                "a model reads the work, by a rubric that you sign",
            ),
        ],
        Topic::Cadence => &[("once", ""), ("hourly", ""), ("daily", ""), ("weekly", "")],
        Topic::Commands => &[("yes", ""), ("no", "")],
        _ => &[],
    });
    Question {
        topic,
        text: words(topic).0.into(),
        hint: words(topic).1.into(),
        choices,
        default: default.map(str::to_owned),
    }
}

/// The answer in its usual spelling, or what is wrong with it.
fn tidy(question: &Question, typed: &str) -> std::result::Result<String, String> {
    let typed = match (typed.trim(), &question.default) {
        ("", Some(default)) => default,
        ("", None) => return Err("it needs an answer".into()),
        (typed, _) => typed,
    };
    message::message(typed, "").map_err(|error| error.to_string())?;
    let lower = typed.to_lowercase().replace("judgment", "judgement");
    let number = typed.trim_matches(['$', '%', ' ']).parse::<f64>();
    let lower = [
        ("every hour", "hourly"),
        ("every day", "daily"),
        ("nightly", "daily"),
        ("every week", "weekly"),
    ]
    .iter()
    .fold(lower, |lower, (said, word)| lower.replace(said, word));
    let begun: Vec<_> = question
        .choices
        .iter()
        .filter(|(word, meaning)| word.starts_with(&lower) || *meaning == lower)
        .collect();
    match (question.topic, &begun[..]) {
        (Topic::BudgetUsd, _) => number
            .ok()
            .filter(|usd| Usd::from_dollars(*usd) > Some(Usd::ZERO))
            .map(|usd| usd.to_string())
            .ok_or("expected an amount above zero, such as 2.50".into()),
        (Topic::Target, _) => number
            .ok()
            .filter(|percent| *percent > 0.0 && *percent <= 100.0)
            .map(|percent| percent.to_string())
            .ok_or("expected a number up to 100".into()),
        (_, [(word, _)]) => Ok(word.clone()),
        _ if question.choices.is_empty() => {
            let is_nothing = question.default.is_some()
                && [NOTHING, "nothing", "no", "-"].contains(&lower.trim_end_matches('.'));
            Ok(if is_nothing {
                String::new()
            } else {
                typed.into()
            })
        }
        _ => {
            let numbered = lower
                .parse::<usize>()
                .ok()
                .and_then(|number| question.choices.get(number.checked_sub(1)?));
            let words: Vec<&str> = question.choices.iter().map(|(word, _)| &**word).collect();
            numbered
                .map(|(word, _)| word.clone())
                .ok_or(format!("expected one of {}", words.join(", ")))
        }
    }
}

impl Interview<'_> {
    /// Asks until the answer fits.
    pub async fn put(&self, question: &Question) -> Result<String> {
        loop {
            let typed = if self.person.is_present() {
                self.person.answer(question).await
            } else {
                Some(String::new())
            };
            let typed = typed.ok_or_else(|| {
                Error::refused(
                    "the interview was broken off, and nothing was written",
                    "start it again",
                )
            })?;
            match tidy(question, &typed) {
                Ok(answer) => return Ok(answer),
                Err(why) if self.person.is_present() => self
                    .person
                    .hear(News::Said(&format!("That does not fit: {why}."))),
                Err(_) => {
                    let what = format!("there is no answer to \"{}\"", question.text);
                    let key = question.topic.key();
                    return refuse(
                        Fault::Unanswered,
                        what,
                        &[
                            &format!("give `{key}` in a file, with --answers"),
                            "run this on a terminal",
                        ],
                        &[],
                    );
                }
            }
        }
    }

    /// A question is put only where it has no answer yet.
    pub(crate) async fn ask(&mut self, mut question: Question) -> Result<()> {
        let topic = question.topic;
        question.default = self
            .earlier
            .0
            .remove(&topic)
            .filter(|answer| !answer.is_empty() && !OF_PATHS.contains(&topic))
            .or(question.default);
        let answer = match self
            .answers
            .0
            .get(&topic)
            .map(|given| tidy(&question, if given.is_empty() { NOTHING } else { given }))
        {
            Some(Ok(answer)) => answer,
            Some(Err(why)) => {
                return refuse(
                    Fault::Unanswered,
                    format!("`{}`: {why}", topic.key()),
                    &["correct that answer"],
                    &[topic],
                );
            }
            None => {
                self.assumed
                    .extend((!self.person.is_present()).then_some(topic));
                self.put(&question).await?
            }
        };
        if OF_PATHS.contains(&topic) {
            self.look_at_the_files().await?;
        }
        self.person.hear(News::Answered(topic, &answer));
        self.answers.0.insert(topic, answer);
        if topic == Topic::Document
            && let [path] = &self.listed(topic)[..]
        {
            self.answers.0.insert(topic, path.clone());
        }
        self.check_paths(topic)
    }

    pub(crate) async fn ask_all(&mut self) -> Result<()> {
        self.ask(question(Topic::Goal, None)).await?;
        // After a refusal, the template is the person's to choose.
        if let Some(intent) = self
            .preset
            .wishes
            .intent
            .filter(|_| self.earlier.of(Topic::Template).is_empty())
        {
            let template = Template::for_intent(intent, self.answers.of(Topic::Goal));
            self.answers
                .0
                .entry(Topic::Template)
                .or_insert(template.word().into());
        }
        let composer = self.composer().map(|provider| {
            let who = if provider == "command" {
                "your agent"
            } else {
                provider
            };
            (
                COMPOSE.to_owned(),
                format!(
                    "{who} reads the files and drafts them, for up to {}",
                    self.preset.budget
                ),
            )
        });
        let guess = Template::fitting(self.answers.of(Topic::Goal)).map(Template::word);
        let how = question(
            Topic::Template,
            composer.as_ref().map(|_| COMPOSE).or(guess),
        );
        let templates =
            Template::ALL.map(|template| (template.word().to_owned(), template.title().to_owned()));
        self.ask(Question {
            choices: composer.into_iter().chain(templates).collect(),
            ..how
        })
        .await?;

        let template = self.template();
        let is_prose = template == Some(Template::Document)
            || (template.is_none() && self.recipes.is_empty() && self.likely_document().is_some());
        if is_prose {
            self.ask_for_document().await?;
        }
        let scope = if is_prose {
            self.answers.of(Topic::Document)
        } else {
            "anything"
        }
        .to_owned();
        self.ask(question(Topic::MayChange, Some(&scope))).await?;
        self.ask(question(Topic::MustNotChange, Some(NOTHING)))
            .await?;
        let usual = template
            .unwrap_or(Template::Suite)
            .usual_check(self)
            .filter(|_| !is_prose);
        let is_needed = template.is_some_and(|template| template != Template::Docs) && !is_prose;
        self.ask(question(
            Topic::Check,
            usual.as_deref().or((!is_needed).then_some(NOTHING)),
        ))
        .await?;
        if template == Some(Template::Coverage) {
            let words = self
                .answers
                .of(Topic::Goal)
                .replace(" %", "%")
                .replace(" percent", "%");
            let named = words
                .split_whitespace()
                .rev()
                .find_map(|word| Some(word.split_once('%')?.0))
                .filter(|number| number.parse::<f64>().is_ok());
            self.ask(question(Topic::Target, named.or(Some("80"))))
                .await?;
        }
        self.ask(question(Topic::Worse, Some(NOTHING))).await?;
        self.ask(question(
            Topic::DecidedBy,
            Some(if is_prose { "judgement" } else { "check" }),
        ))
        .await?;
        if self.is_judged() {
            self.ask_for_document().await?;
            // A composer drafts what is left open.
            let open = template.is_none().then_some(NOTHING);
            self.ask(question(Topic::Good, open)).await?;
            if template.is_some() {
                self.ask(question(Topic::Passing, None)).await?;
                self.ask(question(
                    Topic::Failing,
                    Some(self.answers.of(Topic::Document)),
                ))
                .await?;
            }
            self.ask(question(Topic::Judge, Some(&self.usual_judge().1)))
                .await?;
        }
        self.ask(question(Topic::Cadence, Some("once"))).await?;
        self.ask(question(
            Topic::BudgetUsd,
            Some(
                &self
                    .preset
                    .wishes
                    .budget
                    .unwrap_or(DEFAULT_BUDGET)
                    .to_string(),
            ),
        ))
        .await
    }

    async fn ask_for_document(&mut self) -> Result<()> {
        self.ask(question(Topic::Document, self.likely_document().as_deref()))
            .await?;
        self.ask(question(Topic::Sources, Some(NOTHING))).await
    }

    /// The one that the goal names, or else the only one.
    fn likely_document(&self) -> Option<String> {
        let goal = self.answers.of(Topic::Goal).to_lowercase();
        let is_document = |path: &&String| {
            [".md", ".docx", ".txt"]
                .iter()
                .any(|end| path.to_lowercase().ends_with(end))
        };
        let all: Vec<&String> = self.files.iter().filter(is_document).collect();
        let stem = |path: &str| {
            std::path::Path::new(path)
                .file_stem()
                .unwrap_or_default()
                .to_string_lossy()
                .to_lowercase()
        };
        let named = all
            .iter()
            .find(|path| goal.contains(&path.to_lowercase()))
            .or(all.iter().find(|path| goal.contains(&stem(path))));
        named
            .or(all.first().filter(|_| all.len() == 1))
            .map(|path| (*path).clone())
    }
}
