//! Running one stage, and reading its result by `expect` and `judged`.

use std::time::Duration;

use greenlit_core::ids::Digest;
use greenlit_core::job::{Judged, Stage};
use greenlit_core::record::{StageRecord, StageStatus};
use greenlit_core::text;
use greenlit_sandbox::{End, Flow, Launch, Network};

use crate::{Error, Evidence, Gate};

pub const DEFAULT_TIMEOUT: Duration = Duration::from_mins(30);

pub struct Ran {
    pub record: StageRecord,
    pub end: End,
    pub evidence: Evidence,
}

impl Gate<'_> {
    pub(crate) async fn run(&self, stage: &Stage, log: &str) -> Result<Ran, Error> {
        (self.on_stage)(stage);
        let timeout = stage.timeout.unwrap_or(DEFAULT_TIMEOUT);
        let mut launch = Launch { timeout, log: Some(self.logs.join(log)), ..self.launch.shell(&stage.cmd) };
        launch.policy.network = if stage.network { Network::Host } else { Network::Private };
        let (mut evidence, mut judged) = (Evidence::new(stage.gap_keep.clone()), None);
        let mut on_line = |_, line: &[u8]| {
            let line = text::plain(&String::from_utf8_lossy(line));
            for count in stage.judged.iter().flat_map(|judged| counts(judged, line.trim_end_matches('\n'))) {
                judged = Some(count.saturating_add(judged.unwrap_or(0)));
            }
            evidence.push(&line);
            Flow::Continue
        };
        // A candidate can delete the folder that the job works in. That is its failure, not the machine's.
        let (end, elapsed) = if launch.cwd.is_dir() {
            let finished = self.sandbox.run(&launch, self.cancel, &mut on_line).await?;
            (finished.end, finished.elapsed)
        } else {
            evidence.push(&format!("the folder `{}` does not exist", self.job.workdir));
            (End::Stopped, Duration::ZERO)
        };
        if end == End::Cancelled {
            return Err(Error::Cancelled);
        }
        let result = read(stage, end, judged);
        let record = StageRecord {
            name: stage.name.clone(),
            status: if result.is_ok() { StageStatus::Green } else { StageStatus::Red },
            exit: if let End::Exited(status) = end { Some(status) } else { None },
            judged,
            duration_ms: elapsed.as_millis() as u64,
            evidence: if result.is_ok() { String::new() } else { evidence.digest() },
            failure: result.as_ref().err().map(|summary| Digest::of(format!("{summary}\n{}", evidence.fingerprint()))),
            summary: result.unwrap_or_else(|summary| summary),
            log: Some(log.to_owned()),
        };
        Ok(Ran { record, end, evidence })
    }
}

pub fn not_run(stage: &Stage, because: &str) -> StageRecord {
    StageRecord {
        name: stage.name.clone(),
        status: StageStatus::NotRun,
        summary: format!("not run, because `{because}` did not pass"),
        exit: None,
        judged: None,
        duration_ms: 0,
        evidence: String::new(),
        failure: None,
        log: None,
    }
}

/// The number in each match's first group that took part.
fn counts<'a>(judged: &'a Judged, line: &'a str) -> impl Iterator<Item = u64> + 'a {
    let matches = judged.pattern.captures_iter(line);
    matches.filter_map(|groups| groups.iter().skip(1).flatten().next()?.as_str().replace(',', "").parse().ok())
}

/// The stage's summary: `Ok` if it is green.
fn read(stage: &Stage, end: End, count: Option<u64>) -> Result<String, String> {
    match (end, &stage.judged, count) {
        (End::TimedOut, ..) => {
            Err(format!("did not finish in {}", text::duration(stage.timeout.unwrap_or(DEFAULT_TIMEOUT))))
        }
        (End::Signalled(signal), ..) => Err(format!("killed by signal {signal}")),
        (End::Silent | End::Stopped | End::Cancelled, ..) => Err("could not run".into()),
        (End::Exited(status), ..) if status != stage.expect => Err(format!("exit {status}, expected {}", stage.expect)),
        (End::Exited(status), None, _) => Ok(format!("exit {status}")),
        (End::Exited(status), Some(judged), None) => {
            Err(format!("exit {status}, but no line of its output matches `{}`", judged.pattern))
        }
        (End::Exited(status), Some(judged), Some(count)) if count < judged.min => {
            Err(format!("exit {status}, but it judged {count}, and must judge at least {}", judged.min))
        }
        (End::Exited(status), Some(_), Some(count)) => Ok(format!("exit {status}, judged {count}")),
    }
}
