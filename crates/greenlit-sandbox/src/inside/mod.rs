//! The parts that run in a process of their own: the supervisor and the probe. All of greenlit's
//! `unsafe` is here.
//!
//! That process has no log, and its stderr is the program's. It tells greenlit what matters in a
//! [`Report`].
#![allow(unsafe_code)]

mod backstops;
#[cfg(target_os = "linux")]
mod confine;
mod family;
mod meter;
#[cfg(target_os = "linux")]
mod namespaces;
mod relay;
mod supervisor;
#[cfg_attr(target_os = "macos", path = "darwin.rs")]
#[cfg_attr(not(target_os = "macos"), path = "linux.rs")]
pub mod system;
mod terminal;

use std::collections::BTreeMap;
use std::os::fd::{AsFd, RawFd};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;
use std::sync::Arc;
use std::time::Duration;

use greenlit_core::resources::Excess;
use serde::{Deserialize, Serialize};

pub use self::meter::Allowance;
pub use self::terminal::Terminal;
use crate::policy::{Network, Rule};

pub const ROLE: &str = "GREENLIT_PROCESS_ROLE";
pub const SUPERVISOR: &str = "supervisor";
pub const PROBE: &str = "probe";
/// The time between SIGTERM and SIGKILL.
pub const GRACE: Duration = Duration::from_secs(5);

/// What the supervisor is to run, and within which bounds.
///
/// It is the first line on the control socket. The program's input follows it; the socket's end
/// means stop.
#[derive(Serialize, Deserialize)]
pub struct SupervisorRequest {
    pub argv: Vec<String>,
    pub env: BTreeMap<String, String>,
    pub cwd: PathBuf,
    pub confinement: Confinement,
    pub allowance: Allowance,
    pub merge_output: bool,
    pub stdin_bytes: usize,
    /// What follows those bytes on the socket is input too.
    pub is_fed: bool,
    pub inlets: Vec<(u16, PathBuf)>,
    /// An inherited listener, and the program's port that it leads to.
    pub outlet: Option<(RawFd, u16)>,
    /// An inherited terminal, in place of the pipes.
    pub terminal: Option<RawFd>,
}

#[derive(Serialize, Deserialize)]
pub enum Confinement {
    None,
    /// Under bubblewrap, a program that shares the host's network would also share its abstract
    /// sockets.
    ScopesOnly,
    Landlock {
        rules: Vec<Rule>,
        network: Network,
        namespaces: bool,
        ports: Vec<u16>,
        alias: Option<u32>,
    },
}

/// The supervisor's answer, once the whole tree is gone.
#[derive(Serialize, Deserialize)]
pub enum Report {
    Exited(i32),
    Signalled(i32),
    Exceeded(Excess),
    NotStarted(String),
    NotConfined(String),
}

/// Whether Landlock's namespaces mount a new `/dev/shm`, which would cover any rule's path in the
/// old one.
pub fn gets_own_shared_memory(rules: &[Rule]) -> bool {
    !rules.iter().any(|rule| rule.path.starts_with("/dev/shm"))
}

/// The loader calls this before `main`, in every program that links this crate.
#[used]
#[cfg_attr(target_os = "macos", unsafe(link_section = "__DATA,__mod_init_func"))]
#[cfg_attr(not(target_os = "macos"), unsafe(link_section = ".init_array"))]
static BEFORE_MAIN: extern "C" fn() = take_role;

extern "C" fn take_role() {
    let done = match std::env::var(ROLE).as_deref() {
        Ok(SUPERVISOR) => supervisor::main(),
        Ok(PROBE) => crate::probe::main(),
        _ => return,
    };
    std::process::exit(i32::from(done.is_err()));
}

/// Gives the child a session of its own, out of reach of the terminal and its Ctrl-C, and lets it
/// inherit `kept`.
pub fn detach(command: &mut Command, kept: Vec<Arc<dyn AsFd + Send + Sync>>) {
    let in_child = move || {
        rustix::process::setsid()?;
        for fd in &kept {
            rustix::io::fcntl_setfd(fd, rustix::io::FdFlags::empty())?;
        }
        Ok(())
    };
    // SAFETY: the closure makes only async-signal-safe system calls and does not allocate.
    unsafe { command.pre_exec(in_child) };
}
