//! The `job-v1` format: what a person signs.

mod cadence;
pub(crate) mod document;
pub mod guards;
mod intent;
mod kind;
mod mcp;
mod provider;
pub(crate) mod reader;
pub mod rubric;
mod service;
mod spelling;
mod stage;
mod validate;
mod workers;

use std::collections::BTreeSet;
use std::fmt;
use std::mem::take;
use std::ops::Range;
use std::time::Duration;

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;

pub use self::cadence::Cadence;
pub use self::intent::Intent;
pub use self::kind::{Bound, Count, DiffRules, Facts, FileRules, Kind, Schema, schema_errors};
pub use self::mcp::McpServer;
pub use self::provider::{AgentCli, Meter, Provider};
use self::rubric::{Judge, Rubric};
pub use self::service::Service;
pub use self::spelling::keys_under;
pub use self::stage::{Judged, Stage};
use self::validate::Purpose;
pub use self::workers::{Extras, NamedWorker};
use crate::hosts::AllowedHost;
use crate::ids::{Digest, JobName, Labels};
use crate::money::{Price, Usd};
use crate::resources::NamedLimits;
use crate::scope::Globs;
use crate::secrets;
use crate::verbs::Verbs;

pub const MAX_BYTES: usize = 1 << 20;

/// What the spec hash fills in for an absent `tools`. Signatures depend on this list, so it can
/// never change.
const DEFAULT_TOOLS: [&str; 14] = [
    "read", "grep", "write", "edit", "recall", "get", "impact", "related", "recent", "compress",
    "peek", "stash", "remember", "forget",
];

/// What a job does with its playbook.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Learning {
    Use,
    /// Each unproven entry is withheld from half the runs.
    Test,
    Off,
}

impl Learning {
    const NAMES: [(&str, Self); 3] = [("use", Self::Use), ("test", Self::Test), ("off", Self::Off)];
}

/// A valid job. It serialises as the document that was hashed, so a stored copy still matches its
/// signature.
#[derive(Clone, Debug)]
pub struct Job {
    document: Value,
    hash: Digest,
    pub name: JobName,
    pub goal: String,
    pub intent: Option<Intent>,
    pub provider: Provider,
    pub model: Option<String>,
    pub base_url: Option<String>,
    pub price: Option<Price>,
    pub context_tokens: Option<u64>,
    pub command: Vec<String>,
    pub extras: Extras,
    /// In the order in which they take over. The fields above are those of the one that is at work.
    pub workers: Vec<NamedWorker>,
    pub tools: Verbs,
    /// Whether the worker writes a plan first. `None` leaves that to the kind of worker.
    pub plans: Option<bool>,
    /// The most model calls in one turn of the built-in agent.
    pub max_rounds: u32,
    pub write_scope: Globs,
    pub protect: Globs,
    pub unprotect: Globs,
    pub setup: Option<String>,
    pub carry: Vec<String>,
    /// Relative to the repository's root; empty for the root itself.
    pub workdir: String,
    pub env: Vec<String>,
    pub read: Vec<String>,
    pub services: Vec<Service>,
    /// Ports of the machine's loopback, and its sockets, that the worker and the stages may use.
    pub host_ports: Vec<u16>,
    pub host_sockets: Vec<String>,
    /// Where set, the worker reaches only these and its model.
    pub worker_network: Option<Vec<AllowedHost>>,
    /// The ids of tests whose failures do not count.
    pub quarantine: BTreeSet<String>,
    /// The ids of tests that may go on failing, if they fail at the baseline.
    pub tolerated: BTreeSet<String>,
    /// Whether its programs get `CI=true`.
    pub sets_ci: bool,
    pub budget: Usd,
    pub max_attempts: u32,
    pub max_wall: Duration,
    pub max_silence: Duration,
    pub resources: NamedLimits,
    pub close: Vec<Stage>,
    pub cadence: Option<Cadence>,
    /// A shell line that makes the mechanical part of the change, before any worker.
    pub prepare: Option<String>,
    pub learning: Learning,
    /// Another job of the repository, whose playbook this one starts with.
    pub playbook_from: Option<JobName>,
    pub judge: Option<Judge>,
    /// Whether its model, if it has one, reads work that would be green.
    pub second_reader: bool,
    /// Word and PDF files, which the worker is given as text.
    pub documents: BTreeSet<String>,
    pub mcp: Vec<McpServer>,
    /// The file that greenlit writes the results of MCP tools into.
    pub record: Option<String>,
    /// The forge's issue that its pull request closes.
    pub issue: Option<u64>,
    /// Once it is registered, it takes each issue that an authorised account gives this label.
    pub issue_label: Option<String>,
    /// On a fleet, it runs on the machines that have exactly these.
    pub labels: Labels,
    /// What the job asks for that the format allows and this version cannot enforce. Such a job is
    /// never run.
    pub unsupported: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Problem {
    /// Bytes of [`InvalidJob::text`].
    pub span: Range<usize>,
    pub message: String,
}

impl Problem {
    pub(crate) fn new(span: Range<usize>, message: impl Into<String>) -> Self {
        Self {
            span,
            message: message.into(),
        }
    }
}

#[derive(Clone, Debug, thiserror::Error)]
pub struct InvalidJob {
    /// The file's text, with anything shaped like a key starred out.
    pub text: String,
    pub problems: Vec<Problem>,
}

impl InvalidJob {
    pub(crate) fn whole(message: impl Into<String>) -> Self {
        Self {
            text: String::new(),
            problems: vec![Problem::new(0..0, message)],
        }
    }

    /// Each problem with its line, counted from 1.
    pub fn lines(&self) -> impl Iterator<Item = (usize, &Problem)> {
        let breaks: Vec<usize> = self.text.match_indices('\n').map(|(at, _)| at).collect();
        self.problems.iter().map(move |problem| {
            (
                breaks.partition_point(|at| *at < problem.span.start) + 1,
                problem,
            )
        })
    }
}

impl fmt::Display for InvalidJob {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let lines: Vec<_> = self
            .lines()
            .map(|(line, problem)| format!("line {line}: {}", problem.message))
            .collect();
        f.write_str(&lines.join("\n"))
    }
}

impl Job {
    pub fn parse(bytes: &[u8]) -> Result<Self, InvalidJob> {
        Self::parse_for(bytes, Purpose::Run)
    }

    /// For judging work that was done elsewhere, where a close is all that a job needs. It cannot
    /// be run or stored.
    pub fn parse_close(bytes: &[u8]) -> Result<Self, InvalidJob> {
        Self::parse_for(bytes, Purpose::Gate)
    }

    fn parse_for(bytes: &[u8], purpose: Purpose) -> Result<Self, InvalidJob> {
        if bytes.len() > MAX_BYTES {
            return Err(InvalidJob::whole("a job file can be at most 1 MiB"));
        }
        read_text(bytes, std::convert::identity, |text| {
            match validate::job(document::parse(text)?, purpose)? {
                job if job.holds_key() => Err(vec![Problem::new(0..0, KEY_SHAPED)]),
                job => Ok(job),
            }
        })
    }

    /// The same job with more stages at the end of its close. It has a hash of its own.
    pub fn with_stages(&self, stages: &[Value]) -> Result<Self, InvalidJob> {
        let mut document = self.document.clone();
        document["close"]
            .as_array_mut()
            .into_iter()
            .for_each(|close| close.extend_from_slice(stages));
        Self::parse(document.to_string().as_bytes())
    }

    /// Finds a key that the file spelled with escapes.
    fn holds_key(&self) -> bool {
        secrets::key_shaped(self.document.to_string().replace("\\n", " ").as_bytes())
            .next()
            .is_some()
    }

    pub fn hash(&self) -> &Digest {
        &self.hash
    }

    pub fn document(&self) -> &Value {
        &self.document
    }

    /// What the gate's verdict can depend on that is not made afresh for it.
    pub fn shared_state(&self) -> Vec<String> {
        let ports = self.host_ports.iter().map(|port| format!("port {port}"));
        ports
            .chain(
                self.host_sockets
                    .iter()
                    .map(|socket| format!("socket {socket}")),
            )
            .collect()
    }

    /// Takes away all that only a signature can grant, and gives the keys that had asked for
    /// something.
    pub fn revoke(&mut self) -> Vec<&'static str> {
        let asked = [
            ("env", take(&mut self.env).len()),
            ("read", take(&mut self.read).len()),
            ("carry", take(&mut self.carry).len()),
            ("hostPorts", take(&mut self.host_ports).len()),
            ("hostSockets", take(&mut self.host_sockets).len()),
            ("judge", take(&mut self.judge).iter().len()),
            ("maxMemoryMb", self.resources.memory_mb.take().iter().len()),
            ("maxProcesses", self.resources.processes.take().iter().len()),
            ("maxDiskMb", self.resources.disk_mb.take().iter().len()),
        ];
        asked
            .into_iter()
            .filter(|(_, count)| *count > 0)
            .map(|(key, _)| key)
            .collect()
    }

    /// Every variable that it names, for anyone.
    pub fn variables(&self) -> impl Iterator<Item = &String> {
        self.env
            .iter()
            .chain(self.mcp.iter().flat_map(|server| &server.env))
    }

    /// Whether at least half of the stages of each that run a command or read a text do just as one
    /// of the other's does.
    pub fn has_a_close_like(&self, other: &Self) -> bool {
        let stages = |job: &Self| -> BTreeSet<String> {
            let each = job.close.iter().map(|stage| {
                format!(
                    "{}{}",
                    stage.cmd.split_whitespace().collect::<String>(),
                    stage.texts().pop().map_or("", |path| path)
                )
            });
            each.filter(|stage| !stage.is_empty()).collect()
        };
        let ours = stages(self);
        let theirs = stages(other);
        ours.intersection(&theirs).count() * 2 >= ours.len().max(theirs.len()).max(1)
    }

    /// Each with its stage's place in the close.
    pub fn rubrics(&self) -> impl Iterator<Item = (usize, &Rubric)> {
        let stages = self.close.iter().enumerate();
        stages.filter_map(|(index, stage)| {
            if let Kind::Rubric(rubric) = &stage.kind {
                Some((index, rubric))
            } else {
                None
            }
        })
    }

    /// The job with one of its `workers` at work.
    #[must_use]
    pub fn with_worker(&self, place: usize) -> Self {
        let Some(worker) = self.workers.get(place).cloned() else {
            return self.clone();
        };
        Self {
            provider: worker.provider,
            model: worker.model,
            base_url: worker.base_url,
            price: worker.price,
            context_tokens: worker.context_tokens,
            command: worker.command,
            extras: worker.extras,
            ..self.clone()
        }
    }

    /// The job as each of its workers has it.
    pub fn with_each_worker(&self) -> impl Iterator<Item = Self> {
        (0..self.workers.len()).map(|place| self.with_worker(place))
    }

    /// The job with its judge as the worker, who has no tool and reaches nothing but the model.
    pub fn as_judge(&self) -> Option<Self> {
        let Judge {
            provider,
            model,
            base_url,
            price,
            context_tokens,
        } = self.judge.clone()?;
        let model = Some(model);
        let tools = Verbs::new();
        let worker_network = Some(Vec::new());
        Some(Self {
            provider,
            model,
            base_url,
            price,
            context_tokens,
            tools,
            worker_network,
            extras: Extras::default(),
            ..self.clone()
        })
    }

    /// The job with its second reader as the worker: its own model, with no tool.
    pub fn as_second_reader(&self) -> Option<Self> {
        (self.second_reader && self.provider.can_judge()).then(|| Self {
            extras: Extras::default(),
            tools: Verbs::new(),
            worker_network: Some(Vec::new()),
            ..self.clone()
        })
    }

    /// Tasks and `gate` judge commits from anywhere, and run a job many times. Only one run can
    /// stand for its own calls.
    pub fn stands_alone(&self) -> bool {
        self.record.is_some() || self.mcp.iter().any(|server| !server.effects.is_empty())
    }

    /// A plan's steps are checked by files and stages, which says nothing about a document's text
    /// or a tool's call.
    pub fn wants_a_plan(&self, is_built_in: bool) -> bool {
        self.plans.unwrap_or(
            is_built_in && self.judge.is_none() && self.mcp.is_empty() && self.documents.is_empty(),
        )
    }

    /// Whether its worker may do a small job in place of the survey, and so skip the plan.
    pub fn may_skip_its_plan(&self) -> bool {
        self.plans.is_none()
    }

    /// Whether greenlit can read what this job's worker spends, so that `budgetUsd` bounds it.
    pub fn is_metered(&self) -> bool {
        match self.provider {
            Provider::Command
            | Provider::Acp
            | Provider::Agent(AgentCli {
                meter: Meter::Unsure,
                ..
            }) => false,
            Provider::Agent(AgentCli {
                meter: Meter::Tokens,
                ..
            }) => {
                self.price.is_some()
                    || self
                        .model
                        .as_deref()
                        .is_none_or(|name| crate::models::guessed_price(name).is_some())
            }
            Provider::Agent(_) | Provider::AnthropicApi | Provider::OpenaiApi => true,
        }
    }
}

/// Decodes a file that a person wrote, has `tidy` respell it, and reads it. It may hold nothing
/// shaped like a key.
pub(crate) fn read_text<T>(
    bytes: &[u8],
    tidy: fn(String) -> String,
    read: impl FnOnce(&str) -> Result<T, Vec<Problem>>,
) -> Result<T, InvalidJob> {
    let (text, _, malformed) = encoding_rs::UTF_8.decode(bytes);
    if malformed || text.contains('\0') {
        return Err(InvalidJob::whole(
            "the file is not UTF-8 text; save it as UTF-8",
        ));
    }
    // Otherwise a checkout with CRLF would change every multi-line string, and with them the hash.
    let mut text = tidy(text.replace("\r\n", "\n"));
    let keys: Vec<_> = secrets::key_shaped(text.as_bytes()).collect();
    let mut problems = match read(&text) {
        Ok(value) if keys.is_empty() => return Ok(value),
        read => read.err().unwrap_or_default(),
    };
    problems.retain(|problem| keys.is_empty() || problem.message != KEY_SHAPED);
    for key in keys {
        text.replace_range(key.clone(), &"*".repeat(key.len()));
        problems.push(Problem::new(key, KEY_SHAPED));
    }
    for problem in &mut problems {
        problem.message = secrets::Secrets::default().redact(&problem.message);
    }
    problems.sort_by_key(|problem| problem.span.start);
    Err(InvalidJob { text, problems })
}

/// The text of a job file with another `quarantine`, and the rest as it was written. `None` if it
/// does not parse.
pub fn with_quarantine(text: &str, tests: &BTreeSet<String>) -> Option<String> {
    let document::Data::Table(entries) = document::parse(text).ok()?.data else {
        return None;
    };
    let newline = if text.contains("\r\n") { "\r\n" } else { "\n" };
    // A JSON string is a TOML string too.
    let items: Vec<String> = tests
        .iter()
        .map(|test| format!("{newline}  {}", Value::from(test.as_str())))
        .collect();
    let list = format!("[{}{newline}]", items.join(","));
    let first = entries.iter().map(|entry| entry.key_span.start).min()?;
    let (place, new) = match entries
        .iter()
        .find(|entry| entry.key.eq_ignore_ascii_case("quarantine"))
    {
        Some(entry) => (entry.value.span.clone(), list),
        None if document::is_json(text) => {
            (first..first, format!("\"quarantine\": {list},{newline}  "))
        }
        None => (first..first, format!("quarantine = {list}{newline}")),
    };
    Some(format!(
        "{}{new}{}",
        &text[..place.start],
        &text[place.end..]
    ))
}

const KEY_SHAPED: &str = "this looks like a secret key, and this file is shared and stored; put it in a variable and name that in the job's `env`";

fn spec_hash(document: &Value) -> Digest {
    let mut filled = document.clone();
    if let Some(table) = filled.as_object_mut() {
        table
            .entry("tools")
            .or_insert_with(|| DEFAULT_TOOLS.as_slice().into());
    }
    Digest::of(
        serde_json_canonicalizer::to_vec(&filled).expect("a JSON value has a canonical form"),
    )
}

impl Serialize for Job {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.document.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Job {
    /// Skips the search for keys: a shape that is recognised later must not make a stored job
    /// unreadable.
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = Value::deserialize(deserializer)?.to_string();
        let job = document::parse(&text).and_then(|node| validate::job(node, Purpose::Run));
        job.map_err(|problems| serde::de::Error::custom(InvalidJob { text, problems }))
    }
}
