//! The two streams. Text is built with colour, which is taken out again for a pipe and under
//! `NO_COLOR`.

use std::io::{IsTerminal, Write, stderr, stdin, stdout};

use serde::Serialize;
use tokio::sync::{Mutex, oneshot};

#[derive(Clone, Copy)]
pub struct Output {
    json: bool,
}

impl Output {
    pub fn new(json: bool) -> Self {
        console::set_colors_enabled(true);
        Self { json }
    }

    /// What the command was asked for: on stdout, as text or as JSON.
    pub fn result(self, text: &str, json: &impl Serialize) {
        if self.json {
            self.say(text);
            self.json(json);
        } else {
            write(stdout(), text);
        }
    }

    /// Prints only without `--json`.
    pub fn text(self, text: &str) {
        if !self.json {
            write(stdout(), text);
        }
    }

    /// What another program printed: on stdout, unless the JSON is there.
    pub fn passing(self, text: &str) {
        if self.json {
            self.say(text)
        } else {
            self.text(text)
        }
    }

    /// Whether stdout goes to a program or a file, which need text as it is.
    pub fn is_piped(self) -> bool {
        !self.json && !stdout().is_terminal() && !is_in_actions()
    }

    /// Prints only under `--json`.
    pub fn json(self, value: &impl Serialize) {
        if self.json {
            // A reader that has gone away is no reason to stop a run.
            let text = serde_json::to_string_pretty(value).unwrap_or_default();
            _ = writeln!(
                stdout(),
                "{}",
                if is_in_actions() {
                    text.replace("##[", r"#\u0023[")
                } else {
                    text
                }
            );
        }
    }

    /// A line of a long-running command, with its time.
    pub fn log(self, line: &str) {
        tracing::info!(target: super::log::PRINTED, "{line}");
        self.say(&format!(
            "{}  {}",
            super::view::local(jiff::Timestamp::now()),
            greenlit_core::text::visible_name(line)
        ));
    }

    /// Progress, questions and errors.
    pub fn say(self, text: &str) {
        write(stderr(), text);
    }

    /// Commands for the runner of GitHub Actions, which reads both streams.
    pub fn annotate(self, lines: &[String]) {
        for line in lines.iter().filter(|_| is_in_actions()) {
            _ = if self.json {
                writeln!(stderr(), "{line}")
            } else {
                writeln!(stdout(), "{line}")
            };
        }
    }

    pub fn can_ask(self) -> bool {
        stdin().is_terminal() && stderr().is_terminal()
    }

    pub async fn confirm(self, question: &str) -> bool {
        let answer = self.ask(&format!("{question} [y/N] ")).await;
        matches!(
            answer.unwrap_or_default().trim().to_lowercase().as_str(),
            "y" | "yes"
        )
    }

    /// `None` at the end of the input, and on Ctrl-C, which no longer ends the process once a run
    /// has listened for it.
    pub async fn ask(self, prompt: &str) -> Option<String> {
        /// A read cannot be called off, so one whose question was dropped serves the next.
        static READING: Mutex<Option<oneshot::Receiver<Option<String>>>> = Mutex::const_new(None);
        _ = write!(stderr(), "{prompt}");
        let mut reading = READING.lock().await;
        reading.take_if(|stale| !stale.is_empty() || stale.is_terminated());
        let typed = reading.get_or_insert_with(|| {
            let (send, typed) = oneshot::channel();
            // The runtime would wait for a thread of its own to finish reading before it let the
            // process end.
            std::thread::spawn(|| send.send(stdin().lines().next().and_then(Result::ok)));
            typed
        });
        let answer = tokio::select! {
            answer = typed => answer.ok().flatten().inspect(|_| *reading = None),
            _ = tokio::signal::ctrl_c() => None,
        };
        if answer.is_none() {
            _ = writeln!(stderr());
        }
        answer
    }
}

/// Whether a stream is a terminal that can move its cursor.
pub fn is_live(stream: &impl IsTerminal) -> bool {
    stream.is_terminal() && std::env::var_os("TERM").is_some_and(|term| term != "dumb")
}

pub fn has_colour(stream: &impl IsTerminal) -> bool {
    is_live(stream) && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty())
}

fn is_in_actions() -> bool {
    std::env::var_os("GITHUB_ACTIONS").is_some()
}

/// The runner obeys a line that starts with `::`, or that has `##[` anywhere in it.
fn without_commands(text: &str) -> String {
    let line = |line: &str| {
        if line.trim_start().starts_with("::") {
            line.replacen("::", ": :", 1)
        } else {
            line.to_owned()
        }
    };
    text.split_inclusive('\n')
        .map(line)
        .collect::<String>()
        .replace("##[", "## [")
}

fn write(mut stream: impl Write + IsTerminal, text: &str) {
    let text = if has_colour(&stream) {
        text.into()
    } else {
        console::strip_ansi_codes(text)
    };
    let text = if is_in_actions() {
        without_commands(&text).into()
    } else {
        text
    };
    if !text.is_empty() {
        _ = writeln!(stream, "{}", text.trim_end_matches('\n'));
    }
}
