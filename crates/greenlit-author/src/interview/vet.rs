//! What stands between a draft and a job: the real files, the person's yes to its commands, and one
//! run of its close.

use std::path::Path;
use std::sync::LazyLock;

use greenlit_core::interview::{Fault, Topic};
use greenlit_core::job::{Job, Kind, Schema, Stage};
use greenlit_core::outcome::Outcome;
use greenlit_core::record::{Judgement, StageStatus};
use greenlit_core::text;
use greenlit_document::Format;
use greenlit_error::Result;
use greenlit_gate::Unusable;
use greenlit_runner::stop::Stop;
use greenlit_runs::rehearsal::rehearse;
use regex::Regex;

use crate::interview::conversation::{News, refuse};
use crate::interview::draft::{Draft, between};
use crate::interview::questions::{OF_PATHS, question};
use crate::interview::state::Interview;

const SOURCES: [&str; 12] = [
    "py", "js", "mjs", "cjs", "jsx", "ts", "tsx", "rs", "go", "sh", "rb", "php",
];
/// `setup` or an earlier stage makes these.
const BUILT: [&str; 6] = ["node_modules", "target", "dist", "build", "out", "venv"];

static CANNOT_FAIL: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?:^|;|\|\|)\s*(?:true|:|exit 0|echo\b[^;&|]*)\s*;?\s*$").expect("a valid pattern")
});

/// The source files that a command names.
fn files_named(stage: &Stage) -> Vec<String> {
    let words = shlex::split(&stage.cmd).unwrap_or_default();
    let is_source = |path: &&str| {
        let first = path.split('/').next().unwrap_or_default();
        path.rsplit_once('.')
            .is_some_and(|(_, extension)| SOURCES.contains(&extension))
            && path
                .chars()
                .all(|c| c.is_alphanumeric() || "/._-*".contains(c))
            && !(path.starts_with(['-', '/', '.']) || BUILT.contains(&first))
    };
    // After a `cd`, or with output sent to a file, there is no telling where a path leads or who
    // makes it.
    let is_plain = !words.iter().any(|word| word == "cd" || word.contains('>'))
        && !matches!(stage.kind, Kind::NewTests);
    let paths = words
        .iter()
        .filter(|_| is_plain)
        .filter_map(|word| word.trim_start_matches("./").split("::").next());
    paths.filter(is_source).map(str::to_owned).collect()
}

fn words(text: &str) -> String {
    let words = text
        .split(|c: char| !c.is_alphanumeric())
        .filter(|word| !word.is_empty());
    format!(" {} ", words.collect::<Vec<_>>().join(" ").to_lowercase())
}

impl Interview<'_> {
    /// Gives what each stage measured.
    pub async fn vet(&mut self, draft: &Draft) -> Result<Judgement> {
        self.measured = None;
        let job = self.job_of(draft, None)?.1;
        self.person.hear(News::Drafted(&job));
        self.check_files(&job)?;
        if let Some(stage) = job.close.iter().find(|stage| {
            !matches!(stage.kind, Kind::Count(_) | Kind::Cases(_))
                && CANNOT_FAIL.is_match(&stage.cmd)
        }) {
            let what = format!(
                "the stage `{}` grades nothing: `{}` cannot fail",
                stage.name, stage.cmd
            );
            return refuse(
                Fault::GradesNothing,
                what,
                &["give a command that fails while the work is not done"],
                &[Topic::Check],
            );
        }
        self.allow_commands(&job).await?;
        let at_seed = self.measure(&job).await?;
        self.check_purpose(draft, &job, &at_seed).map(|()| at_seed)
    }

    /// An answer's lines, or where it has backticks, what is in those.
    pub(crate) fn commands_in(&self, topic: Topic) -> Vec<String> {
        let lines = self
            .answers
            .of(topic)
            .lines()
            .map(str::trim)
            .filter(|line| !line.is_empty());
        lines
            .flat_map(|line| {
                Some(between(line, '`'))
                    .filter(|marked| !marked.is_empty())
                    .unwrap_or(vec![line.into()])
            })
            .collect()
    }

    fn nearest(&self, path: &str) -> Option<&str> {
        let stem = path.trim_end_matches(['*', '/']).to_lowercase();
        let known = self
            .files
            .iter()
            .flat_map(|file| Path::new(file).ancestors().filter_map(Path::to_str));
        let near = known.filter(|known| known.len().abs_diff(stem.len()) <= 2 && !known.is_empty());
        let scored = near.map(|known| (strsim::osa_distance(&stem, &known.to_lowercase()), known));
        scored
            .filter(|(distance, _)| *distance <= 1 + stem.len() / 8)
            .min()
            .map(|(_, known)| known)
    }

    /// Straight after the answer. A composer can make sense of words, and is left to.
    pub(crate) fn check_paths(&self, topic: Topic) -> Result<()> {
        let paths = self.listed(topic);
        match &paths[..] {
            _ if topic != Topic::Document => {}
            [path] if Format::of(path) == Format::Pdf => {
                let options =
                    ["name a Markdown, text or .docx file; the PDF can be one that it draws on"];
                let what = format!("{path} is a PDF, which can be read but not edited");
                return refuse(Fault::Unanswered, what, &options, &[topic]);
            }
            [path] if !self.files.contains(path) && self.has(path) => {
                let what = format!("{path} is not one file");
                return refuse(Fault::Unanswered, what, &["name the file"], &[topic]);
            }
            [_] => {}
            _ => {
                let what = "the work is in one file, and that names none or several";
                return refuse(Fault::MissingFiles, what, &["name that file"], &[topic]);
            }
        }
        let is_open =
            self.template().is_none() && matches!(topic, Topic::MayChange | Topic::MustNotChange);
        let wanted = if topic == Topic::MayChange {
            self.slips(&paths)
        } else {
            paths.iter().collect()
        };
        let missing = wanted
            .into_iter()
            .filter(|_| OF_PATHS.contains(&topic) && !is_open)
            .find(|path| self.lacks(path));
        missing.map_or(Ok(()), |path| self.refuse_path("your answer", path, topic))
    }

    fn lacks(&self, path: &String) -> bool {
        !self.files.contains(path) && !self.has(path)
    }

    /// A scope may hold a place that is still to be made, but not that alone, and not a slip for
    /// one that is there.
    fn slips<'g>(&self, scope: &'g [String]) -> Vec<&'g String> {
        scope
            .iter()
            .filter(|glob| self.nearest(glob).is_some() || !scope.iter().any(|glob| self.has(glob)))
            .collect()
    }

    fn refuse_path(&self, who: &str, path: &str, topic: Topic) -> Result<()> {
        let below = Some(format!("{}/{path}", self.workdir)).filter(|below| self.has(below));
        let instead = below.as_deref().or(self.nearest(path)).map_or(
            "give paths from the root, with commas between them".into(),
            |near| format!("name {near}, if you meant that"),
        );
        let what = format!("{who} names \"{path}\", which is not among the files");
        refuse(
            Fault::MissingFiles,
            what,
            &[
                &instead,
                "if it is new and this is a git repository, commit it first",
            ],
            &[topic],
        )
    }

    fn check_files(&self, job: &Job) -> Result<()> {
        let scope = self.slips(job.write_scope.written()).into_iter();
        let mut named: Vec<(String, String, Topic)> = scope
            .map(|glob| ("the scope".into(), glob.clone(), Topic::MayChange))
            .collect();
        let topic_of = |path: &String| {
            if self.listed(Topic::Sources).contains(path) {
                Topic::Sources
            } else {
                Topic::Document
            }
        };
        named.extend(
            job.documents
                .iter()
                .map(|path| ("the job".into(), path.clone(), topic_of(path))),
        );
        named.extend(
            (!job.workdir.is_empty())
                .then(|| ("`workdir`".into(), job.workdir.clone(), Topic::Template)),
        );
        for stage in &job.close {
            let mut paths: Vec<(String, Topic)> = stage
                .texts()
                .into_iter()
                .map(|path| (path.clone(), topic_of(path)))
                .collect();
            paths.extend(files_named(stage).iter().map(|path| {
                (
                    Path::new(&job.workdir).join(path).to_string_lossy().into(),
                    Topic::Check,
                )
            }));
            match &stage.kind {
                Kind::Diff(rules) => paths.extend(
                    rules
                        .unchanged
                        .iter()
                        .flat_map(|globs| globs.written())
                        .map(|glob| (glob.clone(), Topic::MustNotChange)),
                ),
                Kind::File(rules) if let Some(Schema::File(path)) = &rules.schema => {
                    paths.push((path.clone(), Topic::Check))
                }
                // The worker may be the one to write it.
                Kind::File(rules)
                    if !job.write_scope.matches(&rules.path)
                        || self.nearest(&rules.path).is_some() =>
                {
                    paths.push((rules.path.clone(), Topic::Check))
                }
                _ => {}
            }
            named.extend(
                paths
                    .into_iter()
                    .map(|(path, topic)| (format!("the stage `{}`", stage.name), path, topic)),
            );
        }
        named
            .iter()
            .find(|(_, path, _)| self.lacks(path))
            .map_or(Ok(()), |(who, path, topic)| {
                self.refuse_path(who, path, *topic)
            })
    }

    async fn allow_commands(&mut self, job: &Job) -> Result<()> {
        let mut given = between(self.answers.of(Topic::Worse), '`');
        given.extend(
            self.commands_in(Topic::Check)
                .into_iter()
                .filter(|_| !self.assumed.contains(&Topic::Check)),
        );
        let setup = job
            .setup
            .iter()
            .filter(|setup| self.preset.wishes.setup.as_ref() != Some(setup));
        // The network is something that the person did not give, even for a command that they did.
        let stages = job.close.iter().filter(|stage| {
            !stage.cmd.is_empty() && (stage.network || !given.contains(&stage.cmd.trim().into()))
        });
        let line = |(cmd, network): (&String, bool)| {
            format!(
                "{cmd}{}",
                if network { "   (with the network)" } else { "" }
            )
        };
        let mut new: Vec<String> = setup
            .map(|setup| (setup, true))
            .chain(stages.map(|stage| (&stage.cmd, stage.network)))
            .map(line)
            .collect();
        new.retain(|line| !self.allowed.contains(line));
        if new.is_empty() {
            return Ok(());
        }
        self.person.hear(News::Commands(&new));
        if !self.preset.runs_any_command
            && self.put(&question(Topic::Commands, Some("no"))).await? != "yes"
        {
            let options = [
                "give the check yourself, and the setup with --setup",
                "allow them: answer yes, or add --yes",
            ];
            return refuse(
                Fault::Declined,
                "the commands above were not allowed, so nothing was run",
                &options,
                &[Topic::Check],
            );
        }
        self.allowed.extend(new);
        Ok(())
    }

    async fn measure(&mut self, job: &Job) -> Result<Judgement> {
        let fault = match rehearse(self.profile, self.repo, job, self.controls).await? {
            Ok(baseline) => {
                let at_seed = baseline.verdict().into_record();
                self.person.hear(News::Measured(&at_seed));
                let Some(fault) = baseline.fault else {
                    return Ok(at_seed);
                };
                self.measured = Some(at_seed);
                fault
            }
            Err(Stop::Red(Outcome::SetupRed, why)) => Unusable {
                why,
                grades_nothing: false,
            },
            Err(stop) => return Err(stop.into()),
        };
        match fault.grades_nothing {
            true => refuse(
                Fault::GradesNothing,
                fault.why.trim_end(),
                &[
                    "give a command that finds your tests, or prints the number to be counted",
                    "if there are none yet, choose the `bug` template",
                ],
                &[Topic::Template, Topic::Check],
            ),
            false => refuse(
                Fault::CannotRun,
                fault.why.trim_end(),
                &[
                    "correct the command",
                    "install what it needs, or name a command that does with --setup",
                ],
                &[Topic::Check],
            ),
        }
    }

    /// A stage that fails now is something that the worker must bring about, so the goal has to ask
    /// for it.
    fn check_purpose(&self, draft: &Draft, job: &Job, at_seed: &Judgement) -> Result<()> {
        let runs_something = job.close.iter().any(|stage| !stage.cmd.is_empty());
        if at_seed.is_green() && (self.answers.of(Topic::Cadence) == "once" || !runs_something) {
            let options = [
                "choose the `bug` template, which asks for a new test",
                "give a check that fails today",
                "if it is to keep things as they are, have it run daily or weekly",
            ];
            let what = "every stage passes already, so the close grades nothing: it could not tell done from not begun";
            return refuse(
                Fault::GradesNothing,
                what,
                &options,
                &[Topic::Template, Topic::Cadence],
            );
        }
        let goal = words(&job.goal);
        let is_said =
            |quote: &String| words(quote).trim().len() >= 4 && goal.contains(&words(quote));
        let unsaid = draft
            .close
            .iter()
            .zip(&job.close)
            .zip(&at_seed.stages)
            .find(|((declared, _), record)| {
                record.status != StageStatus::Green
                    && !declared.goal_says.as_ref().is_some_and(is_said)
                    && self.template().is_none()
            });
        let Some(((_, stage), _)) = unsaid else {
            return Ok(());
        };
        let judges = if stage.cmd.is_empty() {
            stage.requirement()
        } else {
            format!("runs `{}`", stage.cmd)
        };
        let what = format!(
            "the goal does not state what the stage `{}` judges, and that fails today: it {}",
            stage.name,
            text::one_line(&judges, 300)
        );
        refuse(
            Fault::GoalSilent,
            what,
            &[
                "say in the goal that this must hold",
                "give a check that fits the goal",
            ],
            &[Topic::Goal, Topic::Check],
        )
    }
}
