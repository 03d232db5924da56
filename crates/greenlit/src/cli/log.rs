//! The log: on stderr for `-v` and `GREENLIT_LOG`, and in a file of bounded size for `serve`.

use std::io;
use std::sync::{Arc, Mutex, PoisonError};

use greenlit_core::secrets::{self, Secrets};
use greenlit_core::text;
use greenlit_error::{Error, Result};
use greenlit_fs::BoundedLog;
use greenlit_sandbox::Variables;
use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::{Layer, fmt};

use super::output::Output;

const VARIABLE: &str = "GREENLIT_LOG";
/// Of the lines that a long command prints anyway.
pub const PRINTED: &str = "greenlit::said";
/// Of each of the two files.
pub const FILE_BYTES: u64 = 4 << 20;
const LONGEST_LINE: usize = 4000;

/// The level that the person has asked for.
pub fn level(is_verbose: bool, variables: &Variables) -> Result<LevelFilter> {
    let Some(word) = variables
        .get(VARIABLE)
        .map(str::trim)
        .filter(|word| !word.is_empty() && !is_verbose)
    else {
        return Ok(if is_verbose {
            LevelFilter::DEBUG
        } else {
            LevelFilter::OFF
        });
    };
    word.parse().map_err(|_| {
        Error::refused(
            format!("{VARIABLE} is `{word}`, which is no level"),
            "set it to debug, info, warn or off",
        )
    })
}

/// Only greenlit's own lines are kept, because a library's may hold a header or a body.
pub fn start(level: LevelFilter, out: Output, file: Option<BoundedLog>, variables: &Variables) {
    if level == LevelFilter::OFF && file.is_none() {
        return;
    }
    let known = Secrets::default().with(
        variables
            .iter()
            .flat_map(|(name, value)| secrets::in_variable(name, value)),
    );
    let layer = |take: Take, targets: Targets| {
        let lines = Lines {
            take,
            secrets: known.clone(),
        };
        fmt::layer()
            .with_ansi(false)
            .with_writer(move || lines.clone())
            .with_filter(targets)
            .boxed()
    };
    let own = |level| Targets::new().with_target("greenlit", level);
    let to_terminal: Take = Arc::new(move |line| {
        out.say(line);
        Ok(())
    });
    let mut layers = vec![layer(
        to_terminal,
        own(level).with_target(PRINTED, LevelFilter::OFF),
    )];
    if let Some(file) = file.map(Mutex::new) {
        let to_file: Take = Arc::new(move |line| {
            file.lock()
                .unwrap_or_else(PoisonError::into_inner)
                .add(line)
        });
        layers.push(layer(to_file, own(LevelFilter::DEBUG)));
    }
    tracing::subscriber::set_global_default(tracing_subscriber::registry().with(layers))
        .expect("it is started once");
}

type Take = Arc<dyn Fn(&str) -> io::Result<()> + Send + Sync>;

/// Makes each event one line of plain text, with no secret.
#[derive(Clone)]
struct Lines {
    take: Take,
    secrets: Secrets,
}

impl io::Write for Lines {
    fn write(&mut self, event: &[u8]) -> io::Result<usize> {
        let line = self
            .secrets
            .redact(String::from_utf8_lossy(event).trim_end());
        (self.take)(&text::visible_name(&text::clip(&line, LONGEST_LINE))).map(|()| event.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
