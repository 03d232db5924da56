//! One turn of an agent CLI: a fresh configuration folder, the credential, and following the
//! session to its end.

use std::collections::BTreeSet;
use std::fs::{self, DirBuilder};
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use async_trait::async_trait;
use greenlit_core::event::TurnEnd;
use greenlit_core::job::Job;
use greenlit_core::money::{Price, Spend, Tokens};
use greenlit_core::secrets::Secrets;
use greenlit_sandbox::{End, Flow, Launch, Variables};

use crate::acp::client::{self, Conversation};
use crate::aside::SetAside;
use crate::cli::{Cli, Starter};
use crate::credential::{Credential, Source};
use crate::setup::Setup;
use crate::transcript::Transcripts;
use crate::watch::Watch;
use crate::{Layout, Turn, TurnReport, Unavailable, Worker, command};

/// Time for a CLI to finish its transcript after its result. One that is a server has done so, and does not exit.
const LINGER: Duration = Duration::from_secs(3);
const LINGER_OF_A_SERVER: Duration = Duration::from_millis(200);
const POLL: Duration = Duration::from_millis(200);
/// One event can hold a whole file, and is of no use in pieces.
const LONGEST_EVENT: usize = 16 << 20;

pub(crate) struct Agent {
    cli: &'static Cli,
    starter: Box<dyn Starter>,
    setup: Setup,
    /// As it is shown, and as it is started.
    name: String,
    program: String,
    variables: Variables,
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
        let (name, program) = if cli.program.is_empty() {
            command::check_program(&job.command[0], variables)?;
            (job.command[0].clone(), job.command[0].clone())
        } else {
            let found = variables.which(cli.program).ok_or_else(|| {
                let remedy = format!("{}, or choose another `provider`", cli.source.advice());
                Unavailable::new(format!("`{}` is not on PATH", cli.program), remedy)
            })?;
            (cli.program.to_owned(), found.to_string_lossy().into_owned())
        };
        let (setup, starter) = (cli.starter)(job, variables)?;
        let secrets = Mutex::new(setup.secrets.iter().cloned().collect());
        let agent = Self {
            cli,
            starter,
            setup,
            name,
            program,
            variables: variables.clone(),
            price: job.price,
            secrets,
        };
        agent.credential()?;
        Ok(agent)
    }

    /// Looked up for each turn, because the user's own sessions refresh a login too.
    fn credential(&self) -> Result<Credential, Unavailable> {
        let credential = Credential::find(&self.setup.sources, &self.name, self.cli.how_to_log_in)?;
        lock(&self.secrets).extend(credential.secrets());
        Ok(credential)
    }

    async fn run(&self, turn: &Turn<'_>, credential: Credential) -> io::Result<TurnReport> {
        lock(&self.secrets).extend(credential.secrets());
        // The scratch folder starts empty, so no earlier turn can have left a setting here.
        let folder = turn.scratch.join(
            Some(self.cli.program)
                .filter(|name| !name.is_empty())
                .unwrap_or("agent"),
        );
        DirBuilder::new().mode(0o700).create(&folder)?;
        let mut launch = Launch {
            argv: vec![self.program.clone()],
            secrets: turn.launch.secrets.with(self.secrets()),
            longest_line: LONGEST_EVENT,
            merge_output: false,
            ..turn.launch.clone()
        };
        if self.cli.speaks_acp {
            launch.stdin.clear();
        }
        self.setup
            .variables
            .iter()
            .for_each(|(name, value)| launch.policy.set(name, value));
        launch
            .policy
            .read
            .extend(self.setup.readable.iter().cloned());
        launch
            .policy
            .hide
            .retain(|hidden| !self.setup.readable.contains(hidden));
        self.starter.configure(turn, &folder, &mut launch)?;
        launch
            .policy
            .hide
            .extend(self.setup.sources.iter().flat_map(Source::files));
        let held = credential.hand_over(
            &folder,
            &mut launch.policy,
            turn.sandbox.enforcement().backend,
        )?;
        let transcripts =
            Transcripts::under(folder.join(self.cli.transcripts), launch.secrets.clone());
        let watch = Mutex::new(Watch::new(
            turn,
            (self.cli.session)(),
            self.price,
            transcripts,
            held.loan,
            launch.secrets.clone(),
        ));
        let aside = Mutex::new(SetAside::new(self.cli, turn)?);

        let started = Instant::now();
        let ended = self.follow(turn, &launch, &watch, &aside).await;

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
            program = self.name,
            input,
            output,
            cache_read,
            cache_write,
            ms,
            "agent's turn"
        );
        let mut report = watch.report(&self.name, ended);
        if let Err(error) = aside
            .into_inner()
            .unwrap_or_else(PoisonError::into_inner)
            .finish()
        {
            report.end = TurnEnd::Failed {
                reason: format!(
                    "The workspace could not be tidied after `{}`: {error}",
                    self.name
                ),
            };
        } else if matches!(report.end, TurnEnd::Failed { .. })
            && held.in_place.is_some_and(|(login, _)| login.has_lapsed())
        {
            report.end = TurnEnd::Throttled {
                reason: "the login ran out during the turn, and the next has a new one".into(),
                until: None,
            };
        }
        Ok(report)
    }

    /// Runs the CLI. A clock drives the polling as well, because a subagent spends without a line of
    /// output.
    async fn follow(
        &self,
        turn: &Turn<'_>,
        launch: &Launch,
        watch: &Mutex<Watch<'_>>,
        aside: &Mutex<SetAside>,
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
        let is_capped_here = self.price.is_some() || !self.cli.keeps_a_cap;
        let check_cap = |watch: &Watch<'_>| {
            if is_capped_here
                && watch.session.end().is_none()
                && watch.spend().charged() >= turn.budget
            {
                stop.cancel();
            }
        };
        let (ears, feed, wire) = client::wire();
        let linger = if self.cli.speaks_acp {
            LINGER_OF_A_SERVER
        } else {
            LINGER
        };
        let mut on_line = |stream, line: &[u8]| {
            let mut watch = lock(watch);
            if watch.line(stream, line) && self.cli.speaks_acp {
                ears.hear(line);
            }
            check_cap(&watch);
            if watch.session.end().is_some() {
                Flow::StopIn(linger)
            } else {
                Flow::Continue
            }
        };
        let conversation = Conversation {
            cwd: &launch.cwd,
            prompt: &turn.prompt,
            model: self.starter.model_to_select(),
            allows_tools: !turn.brief.is_judge,
            before_a_tool: &|| lock(aside).put_back().is_ok(),
        };
        let feed = self.cli.speaks_acp.then_some(feed);
        let mut running = std::pin::pin!(stoppable.exec_fed(launch, feed, &mut on_line));
        let mut talking = std::pin::pin!(conversation.hold(wire));
        let mut is_talking = self.cli.speaks_acp;
        let mut fault = None;
        let mut clock = tokio::time::interval(POLL);
        loop {
            tokio::select! {
                ended = &mut running => return match ended {
                    Err(TurnEnd::Cancelled) if !turn.cancel.is_cancelled() => Err(fault.unwrap_or(TurnEnd::OutOfMoney)),
                    ended => ended,
                },
                talked = &mut talking, if is_talking => {
                    is_talking = false;
                    let watch = lock(watch);
                    if watch.session.end().is_none() && !stop.is_cancelled() {
                        let why = talked.err().unwrap_or("its answer could not be read".into());
                        let reason = format!("`{}` could not be given the job: {why}. {}", self.name, watch.complaint);
                        fault = Some(TurnEnd::Failed { reason: reason.trim_end().into() });
                        stop.cancel();
                    }
                }
                _ = clock.tick() => {
                    let mut watch = lock(watch);
                    watch.poll();
                    check_cap(&watch);
                }
            }
        }
    }
}

#[async_trait]
impl Worker for Agent {
    async fn turn(&self, turn: &Turn<'_>) -> TurnReport {
        let fetched = async {
            self.credential()?
                .fetch(&self.variables, || self.credential())
                .await
        };
        let end = match turn.cancel.run_until_cancelled(fetched).await {
            Some(Ok(credential)) => match self.run(turn, credential).await {
                Ok(report) => return report,
                Err(error) => TurnEnd::Failed {
                    reason: format!("The turn of `{}` could not be prepared: {error}", self.name),
                },
            },
            Some(Err(Unavailable { problem, remedy })) => TurnEnd::Failed {
                reason: format!("{problem}; {remedy}"),
            },
            None => TurnEnd::Cancelled,
        };
        TurnReport {
            end,
            spend: Spend::NOTHING,
            said: String::new(),
        }
    }

    fn secrets(&self) -> Vec<String> {
        lock(&self.secrets).iter().cloned().collect()
    }

    fn layout(&self) -> Option<Layout> {
        self.setup.layout.clone()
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
