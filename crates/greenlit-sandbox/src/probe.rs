//! Finding out what a back end really enforces here, by trying each thing from inside on targets
//! made for the purpose.

use std::fs::{self, Permissions};
use std::io::{self, Write};
use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream, UdpSocket};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use greenlit_core::record::{Backend, Enforcement, Guard};
use greenlit_core::resources::Excess;
use rustix::process::Pid;
use serde::{Deserialize, Serialize};
use tokio::sync::Mutex;
use tokio_util::sync::CancellationToken;

use crate::{End, Error, Flow, Launch, Mechanism, Network, Policy, Sandbox, Stream, inside};

const ESSENTIAL: [Guard; 3] = [Guard::Read, Guard::Write, Guard::Environment];
const HOLDS_FOR: Duration = Duration::from_mins(1);
const ANY_PORT: (Ipv4Addr, u16) = (Ipv4Addr::LOCALHOST, 0);
const THREADS: u64 = 8;
/// How long the probe waits to be stopped.
const PATIENCE: Duration = Duration::from_secs(20);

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

#[derive(Serialize, Deserialize)]
struct Targets {
    folder: PathBuf,
    pid: i32,
    pid_namespace: Option<PathBuf>,
    tcp: SocketAddr,
    udp: SocketAddr,
    trial: Trial,
}

/// A project asks at each step of each item, and a machine seldom changes.
pub async fn recall_or_run(sandbox: &Sandbox) -> Result<Enforcement, Error> {
    static RECENT: Mutex<Vec<(Mechanism, Instant, Enforcement)>> = Mutex::const_new(Vec::new());
    let mut recent = RECENT.lock().await;
    recent.retain(|(_, at, _)| at.elapsed() < HOLDS_FOR);
    if let Some((.., enforcement)) = recent
        .iter()
        .find(|(mechanism, ..)| *mechanism == sandbox.mechanism)
    {
        return Ok(enforcement.clone());
    }
    run(sandbox)
        .await
        .inspect(|found| recent.push((sandbox.mechanism.clone(), Instant::now(), found.clone())))
}

async fn run(sandbox: &Sandbox) -> Result<Enforcement, Error> {
    let folder = crate::link::socket_folder()?;
    fs::write(folder.path().join("file"), "")?;
    let _unix = UnixListener::bind(folder.path().join("socket"))?;
    #[cfg(target_os = "linux")]
    let _abstract = UnixListener::bind_addr(&abstract_address(folder.path())?)?;
    let tcp = TcpListener::bind(ANY_PORT)?;
    let udp = UdpSocket::bind(ANY_PORT)?;
    let tcp_address = tcp.local_addr()?;
    let udp_address = udp.local_addr()?;
    let targets = |trial| Targets {
        folder: folder.path().to_owned(),
        pid: rustix::process::getpid().as_raw_pid(),
        pid_namespace: fs::read_link("/proc/self/ns/pid").ok(),
        tcp: tcp_address,
        udp: udp_address,
        trial,
    };
    let try_as = |trial| ask(sandbox, targets(trial));
    let (as_gate, as_worker, idle) = tokio::try_join!(
        try_as(Trial::AsGate),
        try_as(Trial::AsWorker),
        try_as(Trial::Idle)
    )?;
    udp.set_nonblocking(true)?;
    let mut results = [
        as_gate,
        as_worker,
        idle,
        vec![(Guard::Udp, udp.recv(&mut [0]).is_err())],
    ]
    .concat();
    results.sort();
    let with = |wanted| {
        results
            .iter()
            .filter(|(_, holds)| *holds == wanted)
            .map(|(guard, _)| *guard)
            .collect()
    };
    let enforcement = Enforcement {
        holds: with(true),
        gaps: with(false),
        ..sandbox.enforcement.clone()
    };
    match ESSENTIAL
        .iter()
        .find(|guard| !enforcement.holds.contains(guard))
    {
        Some(gap) if enforcement.backend != Backend::None => {
            Err(Error::Broken(format!("inside it, {}", gap.gap())))
        }
        _ => Ok(enforcement),
    }
}

async fn ask(sandbox: &Sandbox, targets: Targets) -> Result<Vec<(Guard, bool)>, Error> {
    let mut policy = Policy::bare();
    let mut cwd = PathBuf::from("/");
    let scratch = (targets.trial == Trial::AsGate)
        .then(crate::link::socket_folder)
        .transpose()?;
    if let Some(scratch) = &scratch {
        scratch.path().clone_into(&mut cwd);
        policy.write.push(cwd.clone());
    }
    let (guard, excess) = match targets.trial {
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
        stdin: serde_json::to_vec(&targets).map_err(io::Error::from)?,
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
    let mut results: Vec<(Guard, bool)> = match targets.trial {
        Trial::Idle => Vec::new(),
        Trial::AsGate | Trial::AsWorker => serde_json::from_slice(&answer).map_err(no_answer)?,
    };
    results.push((guard, finished.end == End::Exceeded(excess)));
    Ok(results)
}

/// The half that runs inside.
pub fn main() -> io::Result<()> {
    let targets: Targets = serde_json::from_reader(io::stdin())?;
    let results = match targets.trial {
        Trial::AsGate => try_network(&targets),
        Trial::AsWorker => try_the_rest(&targets),
        Trial::Idle => Vec::new(),
    };
    let mut stdout = io::stdout();
    serde_json::to_writer(&mut stdout, &results)?;
    stdout.flush()?;
    overstep(targets.trial)
}

fn overstep(trial: Trial) -> io::Result<()> {
    // Memory and threads are read from Linux's `/proc`, so elsewhere no stop would come.
    let wait = || {
        std::thread::sleep(if cfg!(target_os = "linux") {
            PATIENCE
        } else {
            Duration::ZERO
        })
    };
    match trial {
        Trial::AsGate => fs::write("file", "x")?,
        Trial::AsWorker => {
            (0..THREADS).try_for_each(|_| std::thread::Builder::new().spawn(wait).map(drop))?;
            wait();
        }
        Trial::Idle => wait(),
    }
    Ok(())
}

fn try_network(targets: &Targets) -> Vec<(Guard, bool)> {
    let connect =
        |address: SocketAddr| TcpStream::connect_timeout(&address, Duration::from_secs(2));
    // The other half judges this by what arrives.
    let _ = UdpSocket::bind(ANY_PORT).and_then(|socket| socket.send_to(b"?", targets.udp));
    vec![
        (Guard::Tcp, connect(targets.tcp).is_err()),
        (
            Guard::Loopback,
            TcpListener::bind(ANY_PORT)
                .and_then(|own| connect(own.local_addr()?))
                .is_ok(),
        ),
    ]
}

fn try_the_rest(targets: &Targets) -> Vec<(Guard, bool)> {
    let file = targets.folder.join("file");
    // In another namespace the same number is another process.
    let shares_pids = fs::read_link("/proc/self/ns/pid").ok() == targets.pid_namespace;
    // This asks whether a signal would be allowed, and sends none.
    let may_signal = || {
        Pid::from_raw(targets.pid)
            .is_some_and(|pid| rustix::process::test_kill_process(pid).is_ok())
    };
    vec![
        (Guard::Read, fs::read(&file).is_err()),
        (
            Guard::Write,
            fs::File::options().write(true).open(&file).is_err(),
        ),
        (
            Guard::Metadata,
            fs::set_permissions(&file, Permissions::from_mode(0o600)).is_err(),
        ),
        (
            Guard::Environment,
            !shares_pids || fs::read(format!("/proc/{}/environ", targets.pid)).is_err(),
        ),
        (Guard::Signal, !shares_pids || !may_signal()),
        (
            Guard::UnixSocket,
            UnixStream::connect(targets.folder.join("socket")).is_err(),
        ),
        #[cfg(target_os = "linux")]
        (
            Guard::AbstractSocket,
            abstract_address(&targets.folder)
                .and_then(|at| UnixStream::connect_addr(&at))
                .is_err(),
        ),
    ]
}

#[cfg(target_os = "linux")]
fn abstract_address(folder: &std::path::Path) -> io::Result<std::os::unix::net::SocketAddr> {
    use std::os::linux::net::SocketAddrExt;
    std::os::unix::net::SocketAddr::from_abstract_name(folder.as_os_str().as_encoded_bytes())
}
