//! One turn of an agent CLI: a fresh configuration folder, the credential, and following the
//! session to its end.

use std::collections::BTreeSet;
use std::fs::{self, DirBuilder};
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use async_trait::async_trait;
use greenlit_core::event::TurnEnd;
use greenlit_core::job::Job;
use greenlit_core::money::{Price, Spend, Tokens};
use greenlit_core::secrets::Secrets;
use greenlit_core::text;
use greenlit_sandbox::{End, Flow, Launch, Stream, Variables};

use crate::cli::{Cli, Session, Starter};
use crate::credential::{Credential, Source};
use crate::login::Loan;
use crate::transcript::Transcripts;
use crate::{LONGEST_ANSWER, Progress, Turn, TurnReport, Unavailable, Worker, gave_up};

/// Time for a CLI to finish its transcript after its result.
const LINGER: Duration = Duration::from_secs(3);
const POLL: Duration = Duration::from_millis(200);
/// One event can hold a whole file, and is of no use in pieces.
const LONGEST_EVENT: usize = 16 << 20;

pub(crate) struct Agent {
    cli: &'static Cli,
    starter: Box<dyn Starter>,
    program: PathBuf,
    sources: Vec<Source>,
    price: Option<Price>,
    /// Every value so far: an access token outlives the refresh that replaces it.
    secrets: Mutex<BTreeSet<String>>,
}

impl Agent {
    pub(crate) fn new(
        cli: &'static Cli,
        job: &Job,
        variables: &Variables,
    ) -> Result<Self, Unavailable> {
        let program = variables.which(cli.program).ok_or_else(|| Unavailable {
            problem: format!("`{}` is not on PATH", cli.program),
            remedy: format!(
                "install it with `npm install -g {}`, or choose another `provider`",
                cli.package
            ),
        })?;
        let starter = (cli.starter)(job, variables);
        let agent = Self {
            sources: starter.sources(variables),
            cli,
            starter,
            program,
            price: job.price,
            secrets: Mutex::default(),
        };
        agent.credential()?;
        Ok(agent)
    }

    /// Looked up for each turn, because the user's own sessions refresh a login too.
    fn credential(&self) -> Result<Credential, Unavailable> {
        let credential = Credential::find(&self.sources, self.cli.program, self.cli.how_to_log_in)?;
        lock(&self.secrets).extend(credential.secrets());
        Ok(credential)
    }

    async fn run(&self, turn: &Turn<'_>, credential: Credential) -> io::Result<TurnReport> {
        // The scratch folder starts empty, so no earlier turn can have left a setting here.
        let folder = turn.scratch.join(self.cli.program);
        DirBuilder::new().mode(0o700).create(&folder)?;
        let mut launch = Launch {
            argv: vec![self.program.to_string_lossy().into_owned()],
            secrets: turn.launch.secrets.with(self.secrets()),
            longest_line: LONGEST_EVENT,
            merge_output: false,
            ..turn.launch.clone()
        };
        self.starter.configure(turn, &folder, &mut launch)?;
        launch
            .policy
            .hide
            .extend(self.sources.iter().flat_map(Source::files));
        let loan = credential.hand_over(&folder, &mut launch.policy)?;
        let watch = Mutex::new(Watch {
            turn,
            session: (self.cli.session)(),
            price: self.price,
            transcripts: Transcripts::under(
                folder.join(self.cli.transcripts),
                launch.secrets.clone(),
            ),
            loan,
            secrets: launch.secrets.clone(),
            refreshed: Vec::new(),
            shown: None,
            complaint: String::new(),
        });

        let started = Instant::now();
        let ended = follow(
            turn,
            &launch,
            &watch,
            self.price.is_some() || !self.cli.keeps_a_cap,
        )
        .await;

        let mut watch = watch.into_inner().unwrap_or_else(PoisonError::into_inner);
        watch.poll();
        lock(&self.secrets).extend(watch.refreshed.iter().cloned());
        if let Some(log) = launch
            .log
            .as_deref()
            .filter(|_| !watch.refreshed.is_empty())
            && let Err(error) = redact_again(log, &watch.secrets)
        {
            watch.show(&format!(
                "the log may hold the refreshed login, and could not be rewritten: {error}"
            ));
        }
        let Tokens {
            input,
            output,
            cache_read,
            cache_write,
        } = watch.spend().tokens;
        let ms = started.elapsed().as_millis() as u64;
        tracing::debug!(
            program = self.cli.program,
            input,
            output,
            cache_read,
            cache_write,
            ms,
            "agent's turn"
        );
        Ok(watch.report(self.cli.program, ended))
    }
}

#[async_trait]
impl Worker for Agent {
    async fn turn(&self, turn: &Turn<'_>) -> TurnReport {
        let reason = match self.credential() {
            Ok(credential) => match self.run(turn, credential).await {
                Ok(report) => return report,
                Err(error) => format!(
                    "The turn of `{}` could not be prepared: {error}",
                    self.cli.program
                ),
            },
            Err(Unavailable { problem, remedy }) => format!("{problem}; {remedy}"),
        };
        TurnReport {
            end: TurnEnd::Failed { reason },
            spend: Spend::NOTHING,
            said: String::new(),
        }
    }

    fn secrets(&self) -> Vec<String> {
        lock(&self.secrets).iter().cloned().collect()
    }
}

/// Runs the CLI. A clock drives the polling as well, because a subagent spends without a line of
/// output.
async fn follow(
    turn: &Turn<'_>,
    launch: &Launch,
    watch: &Mutex<Watch<'_>>,
    is_capped_here: bool,
) -> Result<End, TurnEnd> {
    let stop = turn.cancel.child_token();
    let stoppable = Turn {
        cancel: &stop,
        prompt: String::new(),
        home: turn.home.clone(),
        scratch: turn.scratch.clone(),
        launch: launch.clone(),
        ..*turn
    };
    let check_cap = |watch: &Watch<'_>| {
        if is_capped_here && watch.session.end().is_none() && watch.spend().charged() >= turn.budget
        {
            stop.cancel();
        }
    };
    let mut on_line = |stream, line: &[u8]| {
        let mut watch = lock(watch);
        let flow = watch.line(stream, line);
        check_cap(&watch);
        flow
    };
    let mut running = std::pin::pin!(stoppable.exec(launch, &mut on_line));
    let mut clock = tokio::time::interval(POLL);
    loop {
        tokio::select! {
            ended = &mut running => return match ended {
                Err(TurnEnd::Cancelled) if !turn.cancel.is_cancelled() => Err(TurnEnd::OutOfMoney),
                ended => ended,
            },
            _ = clock.tick() => {
                let mut watch = lock(watch);
                watch.poll();
                check_cap(&watch);
            }
        }
    }
}

/// Everything that is kept up to date while the CLI runs.
struct Watch<'a> {
    turn: &'a Turn<'a>,
    session: Box<dyn Session>,
    price: Option<Price>,
    transcripts: Transcripts,
    loan: Option<Loan>,
    secrets: Secrets,
    refreshed: Vec<String>,
    shown: Option<Spend>,
    /// The end of its stderr, which is all there is to go on when it stops without a result.
    complaint: String,
}

impl Watch<'_> {
    fn line(&mut self, stream: Stream, line: &[u8]) -> Flow {
        if stream == Stream::Stderr {
            let line = String::from_utf8_lossy(line);
            if let Some(remark) = self.session.remark(&line) {
                self.poll();
                self.show(&remark);
            }
            self.complaint += &text::one_line(&line, 300);
            self.complaint.push(' ');
            self.complaint.drain(
                ..self
                    .complaint
                    .floor_char_boundary(self.complaint.len().saturating_sub(600)),
            );
        } else if let Ok(event) = serde_json::from_slice(line) {
            let lines = self.session.event(&event);
            if let Some(wait) = self.session.take_throttling() {
                (self.turn.progress)(Progress::Throttled(wait));
            }
            if !lines.is_empty() {
                // First, so that a token from a refresh a moment ago is already known as a secret.
                self.poll();
            }
            lines.iter().for_each(|line| self.show(line));
        }
        if self.session.end().is_some() {
            Flow::StopIn(LINGER)
        } else {
            Flow::Continue
        }
    }

    fn poll(&mut self) {
        /// Far more than honest refreshes make; each one enlarges the matcher.
        const MOST_REFRESHED: usize = 300;
        if let Some(change) = self.loan.as_mut().and_then(Loan::collect) {
            if self.refreshed.len() < MOST_REFRESHED {
                self.secrets = self.secrets.with(change.secrets.clone());
                self.refreshed.extend(change.secrets);
            }
            if let Err(kept) = change.saved {
                self.show(&kept.to_string());
            }
        }
        self.transcripts.poll(|record| self.session.record(record));
        let spend = self.spend();
        if spend.tokens != Spend::NOTHING.tokens && self.shown.replace(spend) != Some(spend) {
            (self.turn.progress)(Progress::Spent(spend));
        }
    }

    fn spend(&self) -> Spend {
        self.session.spend(self.price)
    }

    fn show(&self, line: &str) {
        let workspace = format!("{}/", self.turn.launch.cwd.display());
        // Redacted before it is cut, so that no cut leaves part of a secret unrecognised.
        let line = text::one_line(&self.secrets.redact(line).replace(&workspace, ""), 200);
        if !line.is_empty() {
            (self.turn.progress)(Progress::Text(line));
        }
    }

    fn report(self, program: &str, ended: Result<End, TurnEnd>) -> TurnReport {
        let said = self.secrets.redact(self.session.said());
        let tidy = |reason: &str| text::one_line(&self.secrets.redact(reason), 1000);
        // A CLI that is cut off may still print a result, which leaves out the call that was under
        // way.
        let spend = self.spend();
        let spend = Spend {
            exact: spend.exact && ended.is_ok(),
            ..spend
        };
        let end = match (self.session.end(), ended) {
            (_, Err(end)) => end,
            (Some(TurnEnd::Finished), _) => gave_up(&said).unwrap_or(TurnEnd::Finished),
            (Some(TurnEnd::Failed { reason }), _) => TurnEnd::Failed {
                reason: tidy(&reason),
            },
            (Some(TurnEnd::Throttled { reason, until }), _) => TurnEnd::Throttled {
                reason: tidy(&reason),
                until,
            },
            (Some(end), _) => end,
            (None, Ok(end)) => {
                let how = match end {
                    End::Exited(status) => format!("exited with status {status}"),
                    End::Signalled(signal) => format!("was killed by signal {signal}"),
                    _ => "was stopped".to_owned(),
                };
                TurnEnd::Failed {
                    reason: tidy(&format!(
                        "`{program}` {how} and gave no result. {}",
                        self.complaint
                    )),
                }
            }
        };
        TurnReport {
            end,
            spend,
            said: text::clip(&said, LONGEST_ANSWER),
        }
    }
}

/// The log was redacted as it was written, with the secrets known when the turn began.
fn redact_again(log: &Path, secrets: &Secrets) -> io::Result<()> {
    let written = fs::read(log)?;
    let redacted = secrets.redact_bytes(&written);
    if *redacted == *written {
        Ok(())
    } else {
        fs::write(log, redacted)
    }
}

fn lock<T>(shared: &Mutex<T>) -> MutexGuard<'_, T> {
    shared.lock().unwrap_or_else(PoisonError::into_inner)
}
