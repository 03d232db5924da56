//! The `command` provider: any program that reads a prompt and edits the folder it starts in.

use std::sync::LazyLock;

use async_trait::async_trait;
use greenlit_core::event::TurnEnd;
use greenlit_core::job::Job;
use greenlit_core::message;
use greenlit_core::money::Spend;
use greenlit_sandbox::{End, Flow, Launch, Stream, Variables};

use crate::{LONGEST_ANSWER, Progress, Turn, TurnReport, Unavailable, Worker, gave_up};

/// What agents say last when they have no credential.
static WANTS_A_LOGIN: LazyLock<regex::Regex> = LazyLock::new(|| {
    let lacks = r"(?:no|missing|invalid) (?:\w+ )?(?:api[ _]?key|credentials)|api[ _]?key (?:is )?(?:not set|missing|required)";
    let asks = r"not (?:logged|signed) in|not authenticated|please (?:log ?in|sign in|authenticate|set an auth)|authentication required";
    regex::Regex::new(&format!("(?i)\\b(?:{lacks}|{asks})")).expect("a valid pattern")
});

pub struct Command {
    argv: Vec<String>,
}

impl Command {
    pub fn new(job: &Job, variables: &Variables) -> Result<Self, Unavailable> {
        check_program(&job.command[0], variables)?;
        Ok(Self {
            argv: job.command.clone(),
        })
    }
}

/// Whether the first word of a job's `command` can be started, as far as is known yet.
pub(crate) fn check_program(program: &str, variables: &Variables) -> Result<(), Unavailable> {
    // A relative path is in the workspace, which does not exist yet.
    let in_workspace = program.contains('/') && !program.starts_with('/');
    if !in_workspace && variables.which(program).is_none() {
        return Err(Unavailable {
            problem: format!("the worker's program `{program}` was not found"),
            remedy:
                "install it, or correct `command`: a list of the program and then each argument"
                    .into(),
        });
    }
    Ok(())
}

#[async_trait]
impl Worker for Command {
    async fn turn(&self, turn: &Turn<'_>) -> TurnReport {
        let mut launch = Launch {
            argv: self.argv.clone(),
            ..turn.launch.clone()
        };
        if self.argv[0].starts_with('/') {
            launch.policy.read.push(self.argv[0].clone().into());
        }
        let mut said = String::new();
        let mut giving_up = None;
        let mut answer = Vec::new();
        // All that it prints from a marked line on.
        let mut marked = String::new();
        let mut on_line = |stream, line: &[u8]| {
            if stream == Stream::Stdout && answer.len() < LONGEST_ANSWER {
                answer.extend_from_slice(line);
            }
            let line = String::from_utf8_lossy(&line[..line.len().min(2000)]);
            let is_marked =
                stream == Stream::Stdout && (!marked.is_empty() || message::is_marked(&line));
            if is_marked && marked.len() < LONGEST_ANSWER {
                marked += &line;
            }
            if !line.trim().is_empty() {
                if stream == Stream::Stdout {
                    giving_up = gave_up(&line).or(giving_up.take());
                }
                if !is_marked {
                    line.trim_end().clone_into(&mut said);
                }
                (turn.progress)(Progress::Text(line.trim_end().into()));
            }
            Flow::Continue
        };
        let end = match turn.exec(&launch, &mut on_line).await {
            // The shell's statuses for a program that is missing or cannot be executed.
            Ok(End::Exited(status @ (126 | 127))) => TurnEnd::Failed {
                reason: format!("The worker could not run (exit {status}): {said}"),
            },
            Ok(End::Exited(status @ 1..))
                if giving_up.is_none() && WANTS_A_LOGIN.is_match(&said) =>
            {
                TurnEnd::Failed {
                    reason: format!(
                        "The worker is not logged in (exit {status}): {said}\n\
                    It has an empty home. Give it the variable with its key: `env` in the job, or --env NAME."
                    ),
                }
            }
            Ok(end @ (End::Exited(1..) | End::Signalled(_)))
                if turn.brief.counts_crashes && giving_up.is_none() =>
            {
                let how = match end {
                    End::Exited(status) => format!("exit {status}"),
                    _ => "a signal".into(),
                };
                TurnEnd::Failed {
                    reason: format!("The worker crashed ({how}). {said}")
                        .trim_end()
                        .into(),
                }
            }
            Ok(_) => giving_up.unwrap_or(TurnEnd::Finished),
            Err(end) => end,
        };
        let said = if turn.brief.wants_answer {
            String::from_utf8_lossy(&answer).into_owned()
        } else {
            format!("{said}\n{marked}").trim().to_owned()
        };
        TurnReport {
            end,
            spend: Spend::UNKNOWN,
            said,
        }
    }
}
