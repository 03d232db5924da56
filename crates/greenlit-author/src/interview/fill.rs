//! Filling a template in from an interview's answers.

use greenlit_core::interview::{Fault, Topic};
use greenlit_core::scope::Globs;
use greenlit_core::text::slug;
use greenlit_document::Format;
use greenlit_error::{Error, Result};
use greenlit_fs::files;
use serde_json::{Value, json};

use crate::interview::conversation::refuse;
use crate::interview::draft::{Declared, Draft, between};
use crate::interview::state::Interview;
use crate::interview::template::Template;

/// The line of totals of coverage.py, Istanbul, node:test, cargo-llvm-cov and `go tool cover`.
const COVERAGE: &str = r"(?i)^\W*(?:total|all files)\b.*?([\d.]+)\s*[%|]";

/// A job that asks for a test cannot be done within a scope that has no place for one.
fn make_room_for_tests(interview: &Interview<'_>, draft: &mut Draft) {
    let is_test = |file: &&String| {
        file.to_lowercase()
            .split(['/', '.', '_', '-'])
            .any(|part| ["test", "tests", "spec"].contains(&part))
    };
    let tests: Vec<&String> = interview
        .files
        .iter()
        .filter(|file| file.starts_with(&interview.workdir))
        .filter(is_test)
        .collect();
    let scope = Globs::new(&draft.write_scope).unwrap_or_default();
    if let Some(first) = tests
        .first()
        .filter(|_| !draft.write_scope.is_empty() && !tests.iter().any(|test| scope.matches(test)))
    {
        let place = first
            .rsplit_once('/')
            .map_or("*test*", |(folder, _)| folder);
        draft.notes.push(format!(
            "The job asks for tests, so {place} may change too. The tests that are there stay protected."
        ));
        draft.write_scope.push(place.into());
    }
}

async fn rubric(interview: &Interview<'_>, banned: Option<&str>) -> Result<Value> {
    let answers = &interview.answers;
    let wanted = answers
        .of(Topic::Good)
        .split([';', '\n'])
        .map(str::trim)
        .filter(|wanted| !wanted.is_empty());
    let criterion = |(wanted, number): (&str, u32)| json!({ "name": format!("{number}-{}", slug(wanted, "wanted")), "ask": wanted, "rule": "present" });
    let banned =
        banned.map(|pattern| json!({ "name": "wording", "rule": "absent", "pattern": pattern }));
    let criteria: Vec<Value> = wanted.zip(1..).map(criterion).chain(banned).collect();
    let mut examples = Vec::new();
    for (verdict, topic) in [("pass", Topic::Passing), ("fail", Topic::Failing)] {
        let answer = answers.of(topic);
        let file = interview.repo.root().join(answer);
        let text = match file.is_file() {
            true => greenlit_document::text(
                Format::of(answer),
                &files::read_at_most(&file, greenlit_document::MAX_BYTES + 1)?,
            )
            .map_err(|why| {
                Error::refused(
                    format!("{answer} cannot be read: {why}"),
                    "name another file",
                )
            })?,
            false if answer.contains(char::is_whitespace) => answer.into(),
            false => {
                return refuse(
                    Fault::MissingFiles,
                    format!("the example {answer} does not exist"),
                    &["name a file, or write the example out"],
                    &[topic],
                );
            }
        };
        examples.push(json!({ "verdict": verdict, "text": text }));
    }
    Ok(
        json!({ "name": "rubric", "kind": "rubric", "path": answers.of(Topic::Document), "criteria": criteria, "examples": examples }),
    )
}

impl Template {
    /// What would check such a job here, and a Python package that this needs.
    fn tool(self, interview: &Interview<'_>) -> Option<(String, Option<&'static str>)> {
        let recipe = interview.recipes.first()?;
        let python = |package: &'static str, words: &str| {
            let is_on_path =
                recipe.setup.is_none() && interview.profile.variables.which(package).is_some();
            Some(if is_on_path {
                (words.into(), None)
            } else {
                (format!(".venv/bin/python -m {words}"), Some(package))
            })
        };
        let code = if interview.has(&format!("./{}/src", interview.workdir)) {
            "src"
        } else {
            "."
        };
        let line = match (self, recipe.name) {
            (Self::Suite | Self::Bug | Self::Dependencies | Self::Refactor | Self::Docs, _) => {
                &recipe.check
            }
            (Self::Types, "pytest" | "unittest") => {
                return python("mypy", &format!("mypy --strict {code}"));
            }
            (Self::Lints, "pytest" | "unittest") => return python("ruff", "ruff check ."),
            (Self::Coverage, "pytest" | "unittest") => {
                return python("pytest-cov", &format!("pytest --cov={code}"));
            }
            (Self::Types, "node") => "node_modules/.bin/tsc --noEmit --strict",
            (Self::Lints, "node") => "node_modules/.bin/eslint . --max-warnings 0",
            // The table is not printed where the gate asks for a report of the tests.
            (Self::Coverage, "node") if recipe.script.starts_with("jest") => &format!(
                "{}{} --coverage --coverageReporters=json-summary && node -p \"'total ' + require('./coverage/coverage-summary.json').total.lines.pct + '%'\"",
                recipe.check,
                if recipe.check.starts_with("npm") {
                    " --"
                } else {
                    ""
                }
            ),
            (Self::Types, "cargo") => "cargo check --workspace --all-targets --offline",
            (Self::Lints, "cargo") => {
                "cargo clippy --workspace --all-targets --offline -- -D warnings"
            }
            (Self::Coverage, "cargo") => "cargo llvm-cov --workspace --offline --summary-only",
            (Self::Types | Self::Lints, "go") => "go vet ./...",
            (Self::Coverage, "go") => {
                "go test -coverprofile=\"$TMPDIR/cover\" ./... && go tool cover -func=\"$TMPDIR/cover\""
            }
            _ => return None,
        };
        Some((line.into(), None))
    }

    pub(crate) fn usual_check(self, interview: &Interview<'_>) -> Option<String> {
        self.tool(interview).map(|(check, _)| check)
    }

    pub async fn fill(self, interview: &Interview<'_>) -> Result<Draft> {
        let answers = &interview.answers;
        let mut draft = Draft::default();
        let goal = answers.of(Topic::Goal);
        let checks = interview.commands_in(Topic::Check);
        let is_silent = self.said_in(goal).is_none()
            && interview.intent().is_none()
            && !matches!(self, Self::Bug | Self::Document);
        if is_silent && goal.contains(|c: char| c.is_alphabetic() && !c.is_ascii()) {
            draft.done_when = format!("\nIt is done when {}.", self.row().2);
            draft.notes.push(format!(
                "A template reads only English, so this was added to the goal: {}",
                draft.done_when.trim()
            ));
        } else if is_silent {
            let what = format!(
                "the goal does not say that {}, which is what this template judges",
                self.row().2
            );
            let add = format!(
                "say so in the goal: \"{}, so that {}\"",
                goal.trim_end_matches('.'),
                self.row().2
            );
            return refuse(
                Fault::GoalSilent,
                what,
                &[
                    &add,
                    "choose another template; `bug` asks for a test of whatever the goal says",
                ],
                &[Topic::Goal, Topic::Template],
            );
        }
        let mut add = |why: &str, keys: Value| draft.close.push(Declared::new(why, keys));
        let (own, more) = checks
            .split_first()
            .filter(|_| self != Self::Document)
            .map_or(("", &checks[..]), |(own, more)| (own, more));
        match self {
            Self::Document => {
                let path = answers.of(Topic::Document);
                let sources = interview.listed(Topic::Sources);
                add(
                    "The document must change.",
                    json!({ "name": "edited", "kind": "diff", "touches": [path] }),
                );
                let why = "Shows you what the original does not say. With `strict = true`, it is refused.";
                add(
                    why,
                    json!({ "name": "facts", "kind": "facts", "path": path, "sources": sources }),
                );
            }
            _ if own.is_empty() && self != Self::Docs => {
                return refuse(
                    Fault::GradesNothing,
                    "this template needs a command that checks the work",
                    &["give one", "choose the `document` template"],
                    &[Topic::Check],
                );
            }
            Self::Suite => add(
                "Every test must pass, and none may be skipped or weakened.",
                json!({ "name": "suite", "cmd": own }),
            ),
            Self::Bug => add(
                "The change must bring a test that fails without it.",
                json!({ "name": "suite", "kind": "new-tests", "cmd": own }),
            ),
            Self::Types | Self::Lints => add(
                "It must pass, with no new marker that silences it.",
                json!({ "name": self.word(), "cmd": own }),
            ),
            Self::Dependencies => {
                let touches = crate::close::manifests(&interview.files);
                if touches.is_empty() {
                    return refuse(
                        Fault::MissingFiles,
                        "there is no manifest or lock file here",
                        &["commit it first", "choose another template"],
                        &[Topic::Template],
                    );
                }
                add(
                    "Some dependency must change. Which, and how far, is not checked.",
                    json!({ "name": "updated", "kind": "diff", "touches": touches }),
                );
                add(
                    "The tests must pass with the new versions.",
                    json!({ "name": "suite", "cmd": own }),
                );
            }
            Self::Refactor | Self::Docs => {
                add(
                    "Something must change.",
                    json!({ "name": "changed", "kind": "diff", "changed": true }),
                );
                if !own.is_empty() {
                    add(
                        "No test that passes now may fail, or change.",
                        json!({ "name": "suite", "cmd": own, "require": "no-regressions" }),
                    );
                }
            }
            Self::Coverage => {
                let target = answers.of(Topic::Target).parse::<f64>().ok();
                add(
                    "The total in the report must reach the target.",
                    json!({ "name": "coverage", "kind": "count", "cmd": own, "pattern": COVERAGE, "atLeast": target }),
                );
            }
        }
        let suite = interview
            .recipes
            .first()
            .map(|recipe| &recipe.check)
            .filter(|_| matches!(self, Self::Types | Self::Lints));
        if let Some(suite) = suite.filter(|suite| !checks.contains(suite)) {
            add(
                "No test that passes now may fail.",
                json!({ "name": "suite", "cmd": suite, "require": "no-regressions" }),
            );
        }
        let worse = answers.of(Topic::Worse);
        let kept = between(answers.of(Topic::Worse), '`');
        for (check, number) in more.iter().chain(&kept).zip(2..) {
            add(
                "You said that this must pass.",
                json!({ "name": format!("check-{number}"), "cmd": check }),
            );
        }
        let banned: Vec<String> = between(worse, '"')
            .iter()
            .map(|words| regex::escape(words))
            .collect();
        let banned = (!banned.is_empty()).then(|| format!("(?i){}", banned.join("|")));
        let is_read =
            !interview.is_judged() && Format::of(answers.of(Topic::Document)) == Format::Text;
        if interview.is_judged() {
            add(
                "What a good version has, in your words. Sharper rules are in the manual's page on rubrics.",
                rubric(interview, banned.as_deref()).await?,
            );
        } else if let Some(banned) = banned.as_ref().filter(|_| is_read) {
            add(
                "Words that you said must not be written.",
                json!({ "name": "wording", "kind": "diff", "forbid": [banned] }),
            );
        }
        if !worse.is_empty()
            && kept.is_empty()
            && !(banned.is_some() && (is_read || interview.is_judged()))
        {
            draft.notes.push(
                "What would count as worse is told to the worker, and no stage checks it.".into(),
            );
        }
        let commands: Vec<String> = draft
            .close
            .iter()
            .filter_map(|stage| Some(stage.keys.get("cmd")?.as_str()?.into()))
            .collect();
        if !commands.is_empty() {
            draft.workdir = Some(interview.workdir.clone());
            draft.setup = self.setup(interview, &commands);
        }
        let mut draft = interview.settle(draft);
        if matches!(self, Self::Bug | Self::Coverage) {
            make_room_for_tests(interview, &mut draft);
        }
        Ok(draft)
    }

    fn setup(self, interview: &Interview<'_>, commands: &[String]) -> Option<String> {
        let serving = interview
            .recipes
            .iter()
            .filter(|recipe| recipe.serves(commands));
        let mut setup: Vec<String> = serving.filter_map(|recipe| recipe.setup.clone()).collect();
        if let Some((_, Some(package))) = self
            .tool(interview)
            .filter(|(check, _)| commands.contains(check))
        {
            setup.push(match interview.recipes[0].setup.as_deref() {
                Some(own) if own.starts_with("uv ") => format!("uv pip install {package}"),
                Some(_) => format!(".venv/bin/pip install {package}"),
                None => format!("python3 -m venv .venv && .venv/bin/pip install pytest {package}"),
            });
        }
        Some(setup.join(" && "))
    }
}
