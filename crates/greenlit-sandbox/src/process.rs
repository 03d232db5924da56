//! Starting a supervised program and following it to its end.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fs::File;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::PathBuf;
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use greenlit_core::resources::Excess;
use greenlit_core::secrets::Secrets;
use greenlit_core::text;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt, Take};
use tokio::process::Command;
use tokio::sync::mpsc::UnboundedReceiver;
use tokio::time::{Instant, sleep_until};
use tokio_util::sync::CancellationToken;

use crate::inside::{self, Allowance, Confinement, GRACE, Report, SupervisorRequest};
use crate::output::{Lines, Log};
use crate::policy::{Access, Rule};
use crate::seatbelt::UserFolders;
use crate::{Error, Mechanism, Policy, Sandbox, bubblewrap, machine, seatbelt};

const NEVER: Duration = Duration::from_hours(24 * 365);

#[derive(Clone)]
pub struct Launch {
    pub argv: Vec<String>,
    pub cwd: PathBuf,
    pub policy: Policy,
    /// Written to the program's input, which is then closed.
    pub stdin: Vec<u8>,
    pub timeout: Duration,
    /// How long the program may print nothing.
    pub silence: Duration,
    /// Sends both streams down stdout, in the order they were written.
    pub merge_output: bool,
    /// A longer line arrives in pieces.
    pub longest_line: usize,
    pub log: Option<PathBuf>,
    pub secrets: Secrets,
    /// A locked file that stays locked until the last process is gone, even if greenlit is killed
    /// first.
    pub lease: Option<Arc<File>>,
    /// Set by [`Sandbox::link_to`].
    pub outlet: Option<(Arc<UnixListener>, u16)>,
    /// The inner end of a [`Terminal`](crate::Terminal), in place of `stdin` and the output's pipes.
    pub terminal: Option<Arc<OwnedFd>>,
}

impl Launch {
    pub fn new<S: Into<String>>(
        argv: impl IntoIterator<Item = S>,
        cwd: impl Into<PathBuf>,
        policy: Policy,
    ) -> Self {
        Self {
            argv: argv.into_iter().map(Into::into).collect(),
            cwd: cwd.into(),
            policy,
            stdin: Vec::new(),
            timeout: NEVER,
            silence: NEVER,
            merge_output: false,
            longest_line: 64 << 10,
            log: None,
            secrets: Secrets::default(),
            lease: None,
            outlet: None,
            terminal: None,
        }
    }

    /// Without its folder and its arguments, which could hold a secret.
    fn program_name(&self) -> &str {
        self.argv
            .first()
            .and_then(|program| program.rsplit('/').next())
            .unwrap_or_default()
    }

    /// `sandbox-exec` would only exit with a status that any program could have.
    fn check_has_a_program(&self) -> Result<(), Error> {
        let program = self.argv.first().cloned().unwrap_or_default();
        let path = self.policy.env.get("PATH");
        match which::which_in(
            &program,
            Some(path.map_or("/usr/bin:/bin", String::as_str)),
            &self.cwd,
        ) {
            Ok(_) => Ok(()),
            Err(_) => Err(Error::Start {
                program,
                why: std::io::Error::from(rustix::io::Errno::NOENT).to_string(),
            }),
        }
    }

    #[must_use]
    pub fn shell(&self, line: &str) -> Self {
        Self {
            argv: vec!["/bin/sh".into(), "-c".into(), line.into()],
            merge_output: true,
            ..self.clone()
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stream {
    Stdout,
    Stderr,
}

/// What the reader of a line wants to happen.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flow {
    Continue,
    /// The program has said all that matters. Stop it if it has not ended by itself in this time.
    StopIn(Duration),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum End {
    Exited(i32),
    Signalled(i32),
    TimedOut,
    Silent,
    Exceeded(Excess),
    /// By [`Flow::StopIn`].
    Stopped,
    Cancelled,
}

#[derive(Clone, Copy, Debug)]
pub struct Finished {
    pub end: End,
    pub elapsed: Duration,
}

impl Sandbox {
    /// Runs a program until it and all its descendants are gone. `on_line` gets each redacted line
    /// with its newline. Dropping the future also stops the tree, without waiting for it.
    pub async fn run(
        &self,
        launch: &Launch,
        cancel: &CancellationToken,
        on_line: &mut (dyn FnMut(Stream, &[u8]) -> Flow + Send),
    ) -> Result<Finished, Error> {
        self.run_fed(launch, None, cancel, on_line).await
    }

    /// With a `feed`, the program's input stays open, and gets whatever comes from there.
    pub async fn run_fed(
        &self,
        launch: &Launch,
        feed: Option<UnboundedReceiver<Vec<u8>>>,
        cancel: &CancellationToken,
        on_line: &mut (dyn FnMut(Stream, &[u8]) -> Flow + Send),
    ) -> Result<Finished, Error> {
        let started = Instant::now();
        let finished = self.follow(launch, feed, cancel, on_line).await;
        tracing::debug!(
            backend = %self.enforcement.backend,
            program = launch.program_name(),
            network = ?launch.policy.network,
            end = finished.as_ref().map_or_else(|_| "failed to run".to_owned(), |finished| format!("{:?}", finished.end)),
            ms = started.elapsed().as_millis(),
            "sandbox"
        );
        finished
    }

    async fn follow(
        &self,
        launch: &Launch,
        mut feed: Option<UnboundedReceiver<Vec<u8>>>,
        cancel: &CancellationToken,
        on_line: &mut (dyn FnMut(Stream, &[u8]) -> Flow + Send),
    ) -> Result<Finished, Error> {
        let started = Instant::now();
        if cancel.is_cancelled() {
            return Ok(Finished {
                end: End::Cancelled,
                elapsed: Duration::ZERO,
            });
        }
        let mut log = launch.log.as_deref().map(Log::append_to).transpose()?;
        if self.mechanism == Mechanism::Seatbelt {
            launch.check_has_a_program()?;
        }
        let user_folders = self.user_folders()?;
        let request = self.request(launch, feed.is_some(), user_folders.as_ref())?;
        let (ours, theirs) = UnixStream::pair()?;
        let mut child = self
            .supervisor_command(launch)
            .stdin(OwnedFd::from(theirs))
            .spawn()?;
        ours.set_nonblocking(true)?;
        let mut control = tokio::net::UnixStream::from_std(ours)?;
        // A supervisor that cannot take its request has said why on stderr, which is read below.
        if let Err(error) = control.write_all(&request).await {
            tracing::debug!(%error, "the supervisor did not take its request");
        }

        let mut stdout = Pipe::new(child.stdout.take(), launch);
        let mut stderr = Pipe::new(child.stderr.take(), launch);
        let mut complaint = String::new();
        let mut limit = (started + launch.timeout.min(NEVER), End::TimedOut);
        let mut heard = started;
        let mut stopped: Option<End> = None;
        let mut is_supervised = true;
        while stdout.is_open() || stderr.is_open() {
            let silent = (heard + launch.silence.min(NEVER), End::Silent);
            let (due, cause) = if stopped.is_none() && silent.0 < limit.0 {
                silent
            } else {
                limit
            };
            let event = tokio::select! {
                ready = stdout.read(&launch.secrets) => Ok((Stream::Stdout, ready?)),
                ready = stderr.read(&launch.secrets) => Ok((Stream::Stderr, ready?)),
                Some(bytes) = async { feed.as_mut()?.recv().await }, if stopped.is_none() => {
                    // A supervisor that has gone is noticed by its pipes.
                    if let Some(Err(error)) = cancel.run_until_cancelled(control.write_all(&bytes)).await {
                        tracing::debug!(%error, "the supervisor did not take the program's input");
                    }
                    continue;
                }
                status = child.wait(), if is_supervised => {
                    is_supervised = false;
                    // All that it could find has gone. Whatever still has the pipes is not waited for.
                    if status?.success() {
                        stdout.end_after_what_is_there()?;
                        stderr.end_after_what_is_there()?;
                    }
                    continue;
                }
                () = sleep_until(due) => Err(cause),
                () = cancel.cancelled(), if stopped.is_none() => Err(End::Cancelled),
            };
            match event {
                Ok((stream, ready)) => {
                    heard = Instant::now();
                    log.as_mut().map(|log| log.write(&ready)).transpose()?;
                    if stream == Stream::Stderr && complaint.is_empty() {
                        complaint = text::one_line(&String::from_utf8_lossy(&ready), 300);
                    }
                    for line in ready.split_inclusive(|byte| *byte == b'\n') {
                        match on_line(stream, line) {
                            Flow::StopIn(time) if stopped.is_none() && heard + time < limit.0 => {
                                limit = (heard + time, End::Stopped);
                            }
                            _ => {}
                        }
                    }
                }
                // Only where nothing is confined can a program freeze its supervisor, or pass our
                // pipes outside.
                Err(_) if stopped.is_some() => {
                    if is_supervised {
                        child.start_kill()?;
                    }
                    break;
                }
                Err(cause) => {
                    stopped = Some(cause);
                    limit.0 = Instant::now() + GRACE * 2;
                    if let Err(error) = control.shutdown().await {
                        tracing::debug!(%error, "the supervisor could not be told to stop");
                    }
                }
            }
        }
        child.wait().await?;
        let mut report = vec![0; 4096];
        let length = rustix::io::read(&control, &mut report[..]).unwrap_or(0);
        let report = serde_json::from_slice(&report[..length]);
        if let Ok(Report::Exceeded(excess)) = report {
            let line = format!("[greenlit stopped it: it {excess}]\n");
            log.as_mut()
                .map(|log| log.write(line.as_bytes()))
                .transpose()?;
            on_line(Stream::Stderr, line.as_bytes());
        }
        log.map(Log::finish).transpose()?;
        let end = match (stopped, report) {
            (_, Ok(Report::Exceeded(excess))) if !cancel.is_cancelled() => End::Exceeded(excess),
            (Some(end), _) => end,
            (_, Ok(Report::Exceeded(_))) => End::Cancelled,
            (_, Ok(Report::Exited(code))) => End::Exited(code),
            (_, Ok(Report::Signalled(signal))) => End::Signalled(signal),
            (_, Ok(Report::NotStarted(why))) => {
                return Err(Error::Start {
                    program: launch.argv[0].clone(),
                    why,
                });
            }
            (_, Ok(Report::NotConfined(why))) => return Err(Error::Broken(why)),
            (_, Err(_)) if complaint.is_empty() => {
                return Err(Error::Broken("its supervisor was killed".into()));
            }
            (_, Err(_)) => return Err(Error::Broken(complaint)),
        };
        Ok(Finished {
            end,
            elapsed: started.elapsed(),
        })
    }

    /// Its environment is empty and its request comes over a socket, so `/proc` shows no secret for
    /// it or for `bwrap`.
    fn supervisor_command(&self, launch: &Launch) -> Command {
        let mut command = match &self.mechanism {
            Mechanism::Bubblewrap { program } => {
                let mut command = Command::new(program);
                command.args(bubblewrap::arguments(&launch.policy, &self.supervisor));
                command
            }
            _ => Command::new(&self.supervisor),
        };
        command
            .env_clear()
            .env(inside::ROLE, inside::SUPERVISOR)
            .current_dir("/");
        command.stdout(Stdio::piped()).stderr(Stdio::piped());
        let lease = launch.lease.iter().map(|file| file.clone() as _);
        let outlet = launch.outlet.iter();
        inside::detach(
            command.as_std_mut(),
            lease
                .chain(outlet.map(|(listener, _)| listener.clone() as _))
                .chain(launch.terminal.iter().map(|terminal| terminal.clone() as _))
                .collect(),
        );
        command
    }

    fn user_folders(&self) -> std::io::Result<Option<UserFolders>> {
        inside::system::user_folders()
            .filter(|_| self.mechanism == Mechanism::Seatbelt)
            .map(|[temporary, cache]| UserFolders::within(&temporary, &cache))
            .transpose()
    }

    fn request(
        &self,
        launch: &Launch,
        is_fed: bool,
        user_folders: Option<&UserFolders>,
    ) -> std::io::Result<Vec<u8>> {
        let mut argv = launch.argv.clone();
        let mut policy = Cow::Borrowed(&launch.policy);
        if let Some(folders) = user_folders {
            folders.open_in(policy.to_mut());
        }
        let policy = &*policy;
        let rules = policy.rules();
        let allowance = self.allowance(policy, &rules);
        let mut env: BTreeMap<_, _> = policy.env.clone();
        let confinement = match self.mechanism {
            Mechanism::Bubblewrap { .. } => {
                if let Some([_, short]) = bubblewrap::short_tmp(policy, &rules) {
                    env.insert("TMPDIR".into(), short.to_string_lossy().into_owned());
                }
                Confinement::ScopesOnly
            }
            Mechanism::Landlock { namespaces } => {
                let ports = policy.ports.iter().map(|port| port.number).collect();
                Confinement::Landlock {
                    rules,
                    network: policy.network,
                    namespaces,
                    ports,
                    alias: policy.alias(),
                }
            }
            Mechanism::Seatbelt => {
                argv.splice(..0, seatbelt::prefix(policy, &launch.cwd));
                Confinement::None
            }
            Mechanism::None => Confinement::None,
        };
        // zsh keeps its here-documents in `/tmp`, whatever `TMPDIR` is.
        if let Some(prefix) = env.get("TMPDIR").map(|folder| format!("{folder}/zsh")) {
            env.insert("TMPPREFIX".into(), prefix);
        }
        env.insert("PWD".into(), launch.cwd.to_string_lossy().into_owned());
        let cwd = launch.cwd.clone();
        let merge_output = launch.merge_output;
        let stdin_bytes = launch.stdin.len();
        let inlets = policy.inlets();
        let outlet = launch
            .outlet
            .as_ref()
            .map(|(listener, port)| (listener.as_raw_fd(), *port));
        let mut bytes = serde_json::to_vec(&SupervisorRequest {
            argv,
            env,
            cwd,
            confinement,
            allowance,
            merge_output,
            stdin_bytes,
            is_fed,
            inlets,
            outlet,
            terminal: launch
                .terminal
                .as_ref()
                .map(|terminal| terminal.as_raw_fd()),
        })?;
        bytes.push(b'\n');
        bytes.extend_from_slice(&launch.stdin);
        Ok(bytes)
    }

    fn allowance(&self, policy: &Policy, rules: &[Rule]) -> Allowance {
        let real = |path: &PathBuf| path.canonicalize().ok();
        let writable = rules.iter().filter(|rule| rule.access == Access::Write);
        let on_disk: Vec<PathBuf> = writable.map(|rule| rule.path.clone()).collect();
        let in_memory = match self.mechanism {
            Mechanism::Bubblewrap { .. } => bubblewrap::in_memory(rules),
            Mechanism::Landlock { namespaces: true } if inside::gets_own_shared_memory(rules) => {
                vec!["/dev/shm".into()]
            }
            _ => Vec::new(),
        };
        Allowance {
            limits: policy.limits.over(
                self.enforcement
                    .default_limits
                    .unwrap_or_else(machine::default_limits),
            ),
            throwaway: policy
                .throwaway
                .iter()
                .filter_map(real)
                .filter(|path| on_disk.contains(path))
                .collect(),
            on_disk,
            in_memory,
        }
    }
}

struct Pipe<R> {
    reader: Option<Take<R>>,
    buffer: Vec<u8>,
    lines: Lines,
}

impl<R: AsyncRead + AsFd + Unpin> Pipe<R> {
    fn new(reader: Option<R>, launch: &Launch) -> Self {
        Self {
            reader: reader.map(|reader| reader.take(u64::MAX)),
            buffer: vec![0; 64 << 10],
            lines: Lines::new(launch.longest_line),
        }
    }

    fn is_open(&self) -> bool {
        self.reader.is_some()
    }

    fn end_after_what_is_there(&mut self) -> std::io::Result<()> {
        if let Some(reader) = &mut self.reader {
            reader.set_limit(rustix::io::ioctl_fionread(reader.get_ref())?);
        }
        Ok(())
    }

    /// Never resolves once the pipe has closed.
    async fn read(&mut self, secrets: &Secrets) -> std::io::Result<Vec<u8>> {
        let Some(reader) = &mut self.reader else {
            return std::future::pending().await;
        };
        let length = reader.read(&mut self.buffer).await?;
        if length == 0 {
            self.reader = None;
        }
        Ok(self.lines.push(&self.buffer[..length], secrets))
    }
}
