//! Finding out what a back end really enforces here, by trying each thing from inside on targets
//! made for the purpose.

mod attempts;
mod record;

use std::collections::BTreeMap;
use std::fs;
use std::io::{self, Write};
use std::net::{TcpListener, UdpSocket};
use std::os::unix::net::UnixListener;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use greenlit_core::record::{Backend, Enforcement, Guard};
use greenlit_core::resources::Excess;
use serde::{Deserialize, Serialize};
use tokio::sync::Mutex;
use tokio_util::sync::CancellationToken;

use self::attempts::{ANY_PORT, Finding, Targets};
use self::record::Record;
use crate::{End, Error, Flow, Launch, Mechanism, Network, Policy, Sandbox, Stream, inside};

const ESSENTIAL: [Guard; 3] = [Guard::Read, Guard::Write, Guard::Environment];
const HOLDS_FOR: Duration = Duration::from_mins(1);
const THREADS: u64 = 8;
/// Memory and threads are read from Linux's `/proc`, so elsewhere no stop would come.
const IS_METERED: bool = cfg!(target_os = "linux");
/// How long the probe waits to be stopped.
const PATIENCE: Duration = Duration::from_secs(if IS_METERED { 20 } else { 0 });

/// What one launch of the probe does.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
enum Trial {
    /// Tries the network, and then writes a file where it is allowed no disk.
    AsGate,
    /// Tries the other ways out, and then starts too many threads.
    AsWorker,
    /// Only waits, where it is allowed no memory.
    Idle,
}

/// A project asks at each step of each item, and a machine seldom changes.
pub async fn recall_or_run(
    sandbox: &Sandbox,
    kept_in: Option<&Path>,
) -> Result<Enforcement, Error> {
    static RECENT: Mutex<Vec<(Mechanism, Instant, Enforcement)>> = Mutex::const_new(Vec::new());
    let mut recent = RECENT.lock().await;
    recent.retain(|(_, at, _)| at.elapsed() < HOLDS_FOR);
    if let Some((.., enforcement)) = recent
        .iter()
        .find(|(mechanism, ..)| *mechanism == sandbox.mechanism)
    {
        return Ok(enforcement.clone());
    }
    let record = kept_in.and_then(|file| Record::of(sandbox, file));
    if let Some(found) = record
        .as_ref()
        .and_then(|record| record.recall(&sandbox.enforcement))
    {
        return Ok(found);
    }
    let found = run(sandbox).await?;
    record.inspect(|record| record.keep(&found));
    recent.push((sandbox.mechanism.clone(), Instant::now(), found.clone()));
    Ok(found)
}

async fn run(sandbox: &Sandbox) -> Result<Enforcement, Error> {
    let folder = crate::link::socket_folder()?;
    fs::write(folder.path().join("file"), "")?;
    let _unix = UnixListener::bind(folder.path().join("socket"))?;
    #[cfg(target_os = "linux")]
    let _abstract = UnixListener::bind_addr(&attempts::abstract_address(folder.path())?)?;
    let tcp = TcpListener::bind(ANY_PORT)?;
    let udp = UdpSocket::bind(ANY_PORT)?;
    let targets = Targets {
        folder: folder.path().to_owned(),
        pid: rustix::process::getpid().as_raw_pid(),
        pid_namespace: attempts::pid_namespace(),
        tcp: tcp.local_addr()?,
        udp: udp.local_addr()?,
    };
    let (as_gate, as_worker, idle) = tokio::try_join!(
        ask(sandbox, &targets, Trial::AsGate),
        ask(sandbox, &targets, Trial::AsWorker),
        ask(sandbox, &targets, Trial::Idle)
    )?;
    let mut findings = BTreeMap::from_iter([as_gate, as_worker, idle].concat());
    udp.set_nonblocking(true)?;
    if udp.recv(&mut [0]).is_err() && findings.get(&Guard::Udp) == Some(&Finding::Open) {
        findings.insert(Guard::Udp, Finding::Held);
    }
    let outside = [targets.try_the_network(), targets.try_the_rest()].concat();
    for (guard, control) in outside {
        if let Some(found) = findings
            .get_mut(&guard)
            .filter(|_| guard != Guard::Loopback)
        {
            *found = found.given(control);
        }
    }
    conclude(&sandbox.enforcement, &findings)
}

/// A back end is refused unless it is known to hold the essential guards.
fn conclude(
    blank: &Enforcement,
    findings: &BTreeMap<Guard, Finding>,
) -> Result<Enforcement, Error> {
    let with = |wanted| {
        let guards = findings.iter().filter(|(_, found)| **found == wanted);
        guards.map(|(guard, _)| *guard).collect()
    };
    let enforcement = Enforcement {
        holds: with(Finding::Held),
        gaps: with(Finding::Open),
        unknown: with(Finding::Unknown),
        ..blank.clone()
    };
    let missing = ESSENTIAL
        .into_iter()
        .find(|guard| !enforcement.holds.contains(guard));
    match missing.filter(|_| enforcement.backend != Backend::None) {
        Some(guard) if enforcement.gaps.contains(&guard) => {
            Err(Error::Broken(format!("inside it, {}", guard.gap())))
        }
        Some(guard) => Err(Error::Broken(guard.doubt())),
        None => Ok(enforcement),
    }
}

async fn ask(
    sandbox: &Sandbox,
    targets: &Targets,
    trial: Trial,
) -> Result<Vec<(Guard, Finding)>, Error> {
    let mut policy = Policy::bare();
    let mut cwd = PathBuf::from("/");
    let scratch = (trial == Trial::AsGate)
        .then(crate::link::socket_folder)
        .transpose()?;
    if let Some(scratch) = &scratch {
        scratch.path().clone_into(&mut cwd);
        policy.write.push(cwd.clone());
    }
    let (guard, excess) = match trial {
        Trial::AsGate => {
            policy.limits.disk_mb = Some(0);
            (Guard::Disk, Excess::Disk { limit: 0 })
        }
        Trial::AsWorker => {
            policy.network = Network::Host;
            policy.limits.processes = Some(THREADS);
            (Guard::Processes, Excess::Processes { limit: THREADS })
        }
        Trial::Idle => {
            policy.limits.memory_mb = Some(0);
            (Guard::Memory, Excess::Memory { limit: 0 })
        }
    };
    policy.read.push(sandbox.supervisor.clone());
    policy.hide.push(targets.folder.clone());
    policy.set(inside::ROLE, inside::PROBE);
    let launch = Launch {
        stdin: serde_json::to_vec(&(trial, targets)).map_err(io::Error::from)?,
        timeout: Duration::from_secs(60),
        ..Launch::new([sandbox.supervisor.to_string_lossy()], cwd, policy)
    };
    let mut answer = Vec::new();
    let mut collect = |stream, line: &[u8]| {
        answer.extend(line.iter().filter(|_| stream == Stream::Stdout));
        Flow::Continue
    };
    let finished = sandbox
        .run(&launch, &CancellationToken::new(), &mut collect)
        .await?;
    let no_answer = |_| Error::Broken(format!("the probe gave no answer ({:?})", finished.end));
    let mut results: Vec<(Guard, Finding)> = match trial {
        Trial::Idle => Vec::new(),
        Trial::AsGate | Trial::AsWorker => serde_json::from_slice(&answer).map_err(no_answer)?,
    };
    let limit = match finished.end {
        End::Exceeded(passed) if passed == excess => Finding::Held,
        // Processes are still counted there, and the trial has only threads.
        _ if trial == Trial::AsWorker && !IS_METERED => Finding::Unknown,
        End::Exited(0) => Finding::Open,
        _ => Finding::Unknown,
    };
    results.push((guard, limit));
    Ok(results)
}

/// The half that runs inside.
pub fn main() -> io::Result<()> {
    let (trial, targets): (Trial, Targets) = serde_json::from_reader(io::stdin())?;
    let results = match trial {
        Trial::AsGate => targets.try_the_network(),
        Trial::AsWorker => targets.try_the_rest(),
        Trial::Idle => Vec::new(),
    };
    let mut stdout = io::stdout();
    serde_json::to_writer(&mut stdout, &results)?;
    stdout.flush()?;
    overstep(trial)
}

fn overstep(trial: Trial) -> io::Result<()> {
    let wait = || std::thread::sleep(PATIENCE);
    match trial {
        Trial::AsGate => fs::write("file", "x")?,
        Trial::AsWorker if IS_METERED => {
            (0..THREADS).try_for_each(|_| std::thread::Builder::new().spawn(wait).map(drop))?;
            wait();
        }
        Trial::AsWorker | Trial::Idle => wait(),
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn concluded(guard: Guard) -> Result<Enforcement, Error> {
        let blank = Enforcement {
            backend: Backend::Seatbelt,
            holds: Vec::new(),
            gaps: Vec::new(),
            unknown: Vec::new(),
            default_limits: None,
        };
        let mut findings = BTreeMap::from(ESSENTIAL.map(|guard| (guard, Finding::Held)));
        findings.insert(guard, Finding::Unknown);
        conclude(&blank, &findings)
    }

    #[test]
    fn a_guard_that_was_not_tried_is_named_and_never_counts_as_held() {
        let found = concluded(Guard::Processes).unwrap();
        assert_eq!(found.holds, ESSENTIAL);
        assert_eq!(found.unknown, [Guard::Processes]);
        assert_eq!(
            found.shortfalls(),
            ["it is unknown whether a program can start any number of processes"]
        );
        assert_eq!(
            concluded(Guard::Environment).unwrap_err().to_string(),
            "the sandbox failed: it is unknown whether other processes' variables can be read"
        );
    }
}
