//! Running one of greenlit's own functions in a process of its own, for input that could make it
//! take any amount of memory, time or stack.

use std::io::{self, Read, Write};
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, Stdio};

use greenlit_core::resources::MIB;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::inside::{self, ROLE};

/// Declare one with [`errand!`](crate::errand!).
pub struct Errand {
    pub name: &'static str,
    pub memory_mb: u64,
    /// Of the processor's time, so that a busy machine changes no result.
    pub seconds: u64,
    pub work: fn(Vec<u8>) -> Vec<u8>,
}

#[derive(Debug)]
pub enum Failure {
    /// Its heap or its stack was used up.
    Memory,
    Time,
    Crashed,
    Io(io::Error),
}

/// Declares a static [`Errand`], and has every program that links it serve that errand when it is
/// started for it.
#[macro_export]
macro_rules! errand {
    (static $name:ident = $errand:expr) => {
        static $name: $crate::errand::Errand = $errand;
        #[allow(unsafe_code)]
        const _: () = {
            extern "C" fn serve() {
                $name.serve_if_asked();
            }
            #[used]
            #[cfg_attr(target_os = "macos", unsafe(link_section = "__DATA,__mod_init_func"))]
            #[cfg_attr(not(target_os = "macos"), unsafe(link_section = ".init_array"))]
            static BEFORE_MAIN: extern "C" fn() = serve;
        };
    };
}

impl Errand {
    /// Blocks until the process has ended.
    pub fn run(&self, input: &[u8]) -> Result<Vec<u8>, Failure> {
        let mut command = Command::new(std::env::current_exe().map_err(Failure::Io)?);
        command
            .env_clear()
            .env(ROLE, self.name)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null());
        // Otherwise a Ctrl-C would pass for a fault of the input.
        inside::detach(&mut command, Vec::new());
        let mut child = command.spawn().map_err(Failure::Io)?;
        // It reads all before it writes, and its status tells if it ended sooner.
        if let Some(Err(error)) = child.stdin.take().map(|mut stdin| stdin.write_all(input)) {
            tracing::debug!(errand = self.name, %error, "the errand did not take its input");
        }
        let output = child.wait_with_output().map_err(Failure::Io)?;
        match output.status.signal() {
            _ if output.status.success() => Ok(output.stdout),
            // A failed allocation aborts.
            Some(libc::SIGABRT | libc::SIGSEGV) => Err(Failure::Memory),
            Some(libc::SIGXCPU) => Err(Failure::Time),
            _ => Err(Failure::Crashed),
        }
    }

    #[doc(hidden)]
    pub fn serve_if_asked(&self) {
        if std::env::var(ROLE).is_ok_and(|role| role == self.name) {
            std::process::exit(i32::from(self.serve().is_err()));
        }
    }

    fn serve(&self) -> io::Result<()> {
        for (resource, most) in [
            (Resource::Data, self.memory_mb * MIB),
            (Resource::Cpu, self.seconds),
            (Resource::Core, 0),
        ] {
            let before = getrlimit(resource);
            let current = Some(before.current.map_or(most, |now| now.min(most)));
            match setrlimit(resource, Rlimit { current, ..before }) {
                // macOS may refuse a limit below the address space that every process starts with.
                Err(_) if cfg!(target_os = "macos") && resource == Resource::Data => {}
                set => set?,
            }
        }
        let mut input = Vec::new();
        io::stdin().read_to_end(&mut input)?;
        let work = self.work;
        let output =
            std::panic::catch_unwind(move || work(input)).map_err(|_| io::ErrorKind::Other)?;
        let mut stdout = io::stdout();
        stdout.write_all(&output)?;
        stdout.flush()
    }
}
