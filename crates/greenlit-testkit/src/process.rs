//! Processes that a test started, and waiting for what they do.

use std::fs::{self, File};
use std::io::{Read, Seek};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

const PATIENCE: Duration = Duration::from_mins(4);

/// Goes before a shell's command to give it a session of its own. macOS has no `setsid`.
pub const SETSID: &str = "/usr/bin/perl -MPOSIX -e 'setsid; exec @ARGV'";

/// Polls until something is so. The limit is there only to end a test that would otherwise hang.
#[track_caller]
pub fn wait_until(what: &str, is_so: impl FnMut() -> bool) {
    wait_within(PATIENCE, what, is_so);
}

#[track_caller]
fn wait_within(patience: Duration, what: &str, mut is_so: impl FnMut() -> bool) {
    let start = Instant::now();
    while !is_so() {
        assert!(start.elapsed() < patience, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

/// How many processes have this word in their command line.
pub fn processes_with(word: &str) -> usize {
    if cfg!(target_os = "macos") {
        let mut ps = Command::new("/bin/ps");
        ps.args(["-Aww", "-o", "args="])
            .env("LC_ALL", "en_US.UTF-8");
        let listing = Running::start(&mut ps).wait().exits(0).stdout;
        return listing.lines().filter(|line| line.contains(word)).count();
    }
    let entries = fs::read_dir("/proc").expect("a /proc").flatten();
    let lines = entries.filter_map(|entry| fs::read(entry.path().join("cmdline")).ok());
    lines
        .filter(|line| String::from_utf8_lossy(line).contains(word))
        .count()
}

pub struct Running {
    child: Child,
    output: [File; 2],
}

#[derive(Debug)]
pub struct Done {
    /// `None` if a signal ended it.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Running {
    pub fn start(command: &mut Command) -> Self {
        let output = [(); 2].map(|()| tempfile::tempfile().unwrap());
        command
            .stdin(Stdio::null())
            .stdout(output[0].try_clone().unwrap())
            .stderr(output[1].try_clone().unwrap());
        Self {
            child: command.spawn().unwrap(),
            output,
        }
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn has_ended(&mut self) -> bool {
        self.child.try_wait().unwrap().is_some()
    }

    /// What it has written to stderr so far.
    pub fn said(&self) -> String {
        let mut bytes = vec![0; self.output[1].metadata().unwrap().len() as usize];
        std::os::unix::fs::FileExt::read_exact_at(&self.output[1], &mut bytes, 0).unwrap();
        String::from_utf8_lossy(&bytes).into_owned()
    }

    #[track_caller]
    pub fn wait_until_it_says(&self, text: &str) {
        let start = Instant::now();
        while !self.said().contains(text) {
            assert!(
                start.elapsed() < PATIENCE,
                "expected {text:?} in\n{}",
                self.said()
            );
            std::thread::sleep(Duration::from_millis(20));
        }
    }

    /// It must not have been seen to end.
    /// The child has not been waited for, so its id cannot have gone to another process.
    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    #[track_caller]
    pub fn wait(self) -> Done {
        self.wait_for(PATIENCE)
    }

    #[track_caller]
    pub fn wait_for(mut self, patience: Duration) -> Done {
        wait_within(patience, "the program ends", || self.has_ended());
        let [stdout, stderr] = self.output.each_ref().map(|mut file| {
            let mut bytes = Vec::new();
            file.rewind()
                .and_then(|()| file.read_to_end(&mut bytes))
                .unwrap();
            String::from_utf8_lossy(&bytes).into_owned()
        });
        Done {
            code: self.child.wait().unwrap().code(),
            stdout,
            stderr,
        }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}

impl Done {
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "\n{}", self.all());
        self
    }

    /// All of stdout, which must be one JSON value.
    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}\n{}", self.all()))
    }

    /// The JSON of a command that must have had this outcome, with the exit status that goes with
    /// it.
    #[track_caller]
    pub fn ends(self, outcome: &str) -> Value {
        assert_eq!(self.json()["outcome"], outcome, "\n{}", self.stderr);
        let code = match outcome {
            "green" | "already-green" => 0,
            "job-red" | "unapproved-spec" | "pricing-red" => 2,
            "setup-red" | "close-red" | "provider-red" => 3,
            _ => 1,
        };
        self.exits(code).json()
    }

    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(
            self.all().contains(text),
            "expected {text:?} in\n{}",
            self.all()
        );
        self
    }

    pub fn all(&self) -> String {
        format!("{}{}", self.stderr, self.stdout)
    }
}
