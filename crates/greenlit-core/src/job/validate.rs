//! The rules of `job-v1`, key by key.

use std::collections::BTreeSet;
use std::time::Duration;

use super::document::Node;
use super::reader::{Field, Problems, Table};
use super::{
    DEFAULT_TOOLS, Intent, Job, Kind, Learning, Problem, Provider, Stage, cadence, mcp, rubric,
    service, spec_hash, stage, workers,
};
use crate::ids::{Label, MOST_LABELS};
use crate::money::{Price, Usd};
use crate::resources::NamedLimits;
use crate::scope::{self, Globs};
use crate::verbs::Verb;

#[rustfmt::skip]
pub const JOB_KEYS: &[&str] = &[
    "schema", "job", "goal", "provider", "close", "budgetUsd", "description", "conditions", "escalation", "verdictType",
    "model", "baseUrl", "price", "command", "writeScope", "protect", "unprotect", "setup", "carry", "workdir", "env",
    "read", "tools", "maxAttempts", "maxWallMs", "maxSilenceMs", "cadence", "service", "hostPorts", "hostSockets",
    "workerNetwork", "quarantine", "plan", "maxRounds", "contextTokens", "issue", "issueLabel", "judge", "documents", "mcp", "record", "prepare", "playbook", "playbookFrom",
    "labels", "maxMemoryMb", "maxProcesses", "maxDiskMb", "secondReader", "tolerate", "ci", "intent", "fallback", "agentHooks", "agentMcp", "$schema",
];
const MAX_STAGES: usize = 64;
const MAX_SERVICES: usize = 16;
const DEFAULT_ATTEMPTS: u64 = 5;
const DEFAULT_ROUNDS: u64 = 50;
const DEFAULT_WALL: Duration = Duration::from_hours(2);
const DEFAULT_SILENCE: Duration = Duration::from_mins(20);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    Run,
    Gate,
}

pub fn job(mut node: Node, purpose: Purpose) -> Result<Job, Vec<Problem>> {
    super::spelling::respell(&mut node, "");
    let node = &node;
    let problems = Problems::default();
    let job = Field::root(node, &problems)
        .table(JOB_KEYS)
        .and_then(|table| read(&table, node, purpose));
    let problems = problems.into_sorted();
    job.filter(|_| problems.is_empty()).ok_or(problems)
}

/// Reads every key before the first `?`, so that one mistake does not hide the next.
fn read(table: &Table<'_>, node: &Node, purpose: Purpose) -> Option<Job> {
    let for_a_run = |key| {
        if purpose == Purpose::Run {
            table.required(key)
        } else {
            table.get(key)
        }
    };
    for_a_run("schema").map(|schema| schema.word(&["job-v1"]));
    check_descriptive_keys(table);
    let name = for_a_run("job").map_or("gate".parse().ok(), |name| name.parsed(str::parse));
    let goal = for_a_run("goal").map_or(Some(String::new()), Field::text);
    let intent = table
        .get("intent")
        .and_then(|word| word.one_of(&Intent::NAMES));
    let first = workers::read(table, purpose == Purpose::Run);
    let fallbacks = table.get("fallback").and_then(workers::fallbacks);
    let workers = [vec![first.clone()], fallbacks.unwrap_or_default()].concat();
    let is_named = table.get("provider").is_some();
    let write_scope = table
        .get("writeScope")
        .and_then(|field| field.filled_list(glob));
    let [protect, unprotect] =
        ["protect", "unprotect"].map(|key| globs(table, key, table.list(key, glob)));
    let setup = table.get("setup").and_then(Field::text);
    let carry = table.list("carry", |path| path.parsed(carried_path));
    let workdir = table
        .get("workdir")
        .and_then(|path| path.parsed(scope::relative));
    let env = table.list("env", |name| name.parsed(variable));
    let read = table.list("read", |path| path.parsed(readable_path));
    let budget = for_a_run("budgetUsd").map_or(Some(Usd::ZERO), |field| match dollars(field)? {
        Usd::ZERO => field.refuse("the budget must be more than zero"),
        budget => Some(budget),
    });
    let max_attempts = table
        .get("maxAttempts")
        .and_then(|count| count.whole(1..=1000));
    let max_wall = table.get("maxWallMs").and_then(milliseconds);
    let max_silence = table.get("maxSilenceMs").and_then(milliseconds);
    let amount = |key| {
        table
            .get(key)
            .and_then(|amount| amount.whole(1..=1_000_000_000))
    };
    let resources = NamedLimits {
        memory_mb: amount("maxMemoryMb"),
        processes: amount("maxProcesses"),
        disk_mb: amount("maxDiskMb"),
    };
    let mut close = table.required("close").and_then(|field| {
        let mut names = Vec::new();
        let stages = field.filled_list(|stage| stage::read(stage, &mut names))?;
        if stages.len() > MAX_STAGES {
            field.refuse(format!("at most {MAX_STAGES} stages"))
        } else {
            Some(stages)
        }
    });
    let services = table.get("service").and_then(|field| {
        let mut names = Vec::new();
        let services = field.list(|service| service::read(service, &mut names))?;
        if services.len() > MAX_SERVICES {
            field.refuse(format!("at most {MAX_SERVICES} services"))
        } else {
            Some(services)
        }
    });
    // A sandbox has no right to listen on a lower port, which is how it is led to the host's.
    let host_ports = table.list("hostPorts", |port| {
        port.whole(1024..=65535).map(|port| port as u16)
    });
    let host_sockets = table.list("hostSockets", |path| path.parsed(readable_path));
    let worker_network = table
        .get("workerNetwork")
        .and_then(|hosts| hosts.list(|host| host.parsed(str::parse)));
    let quarantine = table.list("quarantine", Field::text).into_iter().collect();
    let tolerated = table.list("tolerate", Field::text).into_iter().collect();
    let sets_ci = table.get("ci").and_then(Field::flag).unwrap_or(true);
    let tools = table
        .get("tools")
        .and_then(|tools| tools.list(|tool| tool.one_of(&Verb::NAMES)));
    let plans = table
        .get("plan")
        .and_then(|plan| plan.one_of(&[("auto", true), ("none", false)]));
    let max_rounds = table
        .get("maxRounds")
        .and_then(|count| count.whole(1..=1000));
    let second_reader = table
        .get("secondReader")
        .and_then(Field::flag)
        .unwrap_or(true);
    let judge = table.get("judge").and_then(rubric::judge);
    let unsupported = close
        .as_deref()
        .and_then(|close| check_verdict_type(table, close))
        .into_iter()
        .collect();
    let documents = documents(table, close.as_deref().unwrap_or_default());
    let mcp = table.get("mcp").and_then(|field| {
        let mut names = Vec::new();
        match field.list(|server| mcp::read(server, &mut names))? {
            _ if is_named && workers.iter().any(|worker| !worker.provider.is_api()) => field.refuse(
                "greenlit must make and record each call itself, so the provider must be `anthropic-api` or `openai-api`",
            ),
            servers if servers.len() > MAX_SERVICES => field.refuse(format!("at most {MAX_SERVICES} servers")),
            servers => Some(servers),
        }
    });
    let record = table
        .get("record")
        .and_then(|field| match field.parsed(stage::inner_path)? {
            _ if table.get("mcp").is_none() => {
                field.refuse("there is no `mcp` server whose results it could hold")
            }
            path if is_document(&path) || is_of_git(&path) => {
                field.refuse("name a text file, such as record.md")
            }
            path => Some(path),
        });
    let issue = table
        .get("issue")
        .and_then(|number| number.whole(1..=1 << 53));
    if let (Some(plan), Some(true), Some(_)) = (table.get("plan"), plans, &record) {
        plan.refuse::<()>(
            "a plan can end on earlier files, whose `record` would lack later calls; use \"none\"",
        );
    }
    for stage in close.iter_mut().flatten() {
        // A server's words are not markup, so nothing in them can hide the rest.
        if let Kind::Rubric(rubric) = &mut stage.kind {
            rubric.is_markdown &= record.as_ref() != Some(&rubric.path);
        }
    }
    let cadence = table.get("cadence").and_then(cadence::read);
    let issue_label = table.get("issueLabel").and_then(|field| {
        match ["cadence", "issue"]
            .into_iter()
            .find(|key| table.get(key).is_some())
        {
            Some(key) => field.refuse(format!("a job that takes labelled issues has no `{key}`")),
            None => field.text().map(|label| label.trim().to_owned()),
        }
    });
    let prepare = table.get("prepare").and_then(Field::text);
    let learning = table
        .get("playbook")
        .and_then(|word| word.one_of(&Learning::NAMES))
        .unwrap_or(Learning::Use);
    let playbook_from = table
        .get("playbookFrom")
        .and_then(|name| name.parsed(str::parse));
    let labels = table.get("labels").and_then(|field| {
        match field.list(|label| label.parsed(Label::typed))? {
            labels if labels.len() > MOST_LABELS => {
                field.refuse(format!("at most {MOST_LABELS} labels"))
            }
            labels => Some(labels),
        }
    });
    let document = node.to_json();
    Some(Job {
        hash: spec_hash(&document),
        document,
        name: name?,
        goal: goal?,
        intent,
        provider: first.provider,
        model: first.model,
        base_url: first.base_url,
        price: first.price,
        context_tokens: first.context_tokens,
        command: first.command,
        extras: first.extras,
        workers,
        tools: tools
            .unwrap_or_else(|| DEFAULT_TOOLS.into_iter().filter_map(Verb::named).collect())
            .into_iter()
            .collect(),
        plans,
        max_rounds: max_rounds.unwrap_or(DEFAULT_ROUNDS) as u32,
        write_scope: globs(
            table,
            "writeScope",
            write_scope.unwrap_or_else(|| vec!["**".into()]),
        )?,
        protect: protect?,
        unprotect: unprotect?,
        setup,
        carry,
        workdir: workdir.unwrap_or_default(),
        env,
        read,
        services: services.unwrap_or_default(),
        host_ports,
        host_sockets,
        worker_network,
        quarantine,
        tolerated,
        sets_ci,
        budget: budget?,
        max_attempts: max_attempts.unwrap_or(DEFAULT_ATTEMPTS) as u32,
        max_wall: max_wall.unwrap_or(DEFAULT_WALL),
        max_silence: max_silence.unwrap_or(DEFAULT_SILENCE),
        resources,
        close: close?,
        cadence,
        prepare,
        learning,
        playbook_from,
        judge,
        second_reader,
        documents,
        mcp: mcp.unwrap_or_default(),
        record,
        issue,
        issue_label,
        labels: labels.into_iter().flatten().collect(),
        unsupported,
    })
}

/// Keys that are signed, and that a run does not read.
fn check_descriptive_keys(table: &Table<'_>) {
    table.get("description").map(Field::any_text);
    table.get("$schema").map(Field::text);
    if let Some(conditions) = table.get("conditions").and_then(Field::entries) {
        conditions
            .fields()
            .for_each(|condition| _ = condition.any_text());
    }
    table.get("escalation").and_then(|field| {
        field
            .table(&["mode"])?
            .required("mode")?
            .word(&["decision-ready"])
    });
}

/// A rubric, a judge and `softgreen` go together. Gives what the format allows and greenlit cannot
/// enforce.
fn check_verdict_type(table: &Table<'_>, close: &[Stage]) -> Option<String> {
    let is_soft = table
        .get("verdictType")
        .and_then(|kind| kind.word(&["green", "softgreen"]))
        == Some("softgreen");
    if !close
        .iter()
        .any(|stage| matches!(stage.kind, Kind::Rubric(_)))
    {
        table.get("judge").map(|judge| {
            judge.refuse::<()>("the close has no stage of kind `rubric` for it to read")
        });
        return is_soft
            .then(|| "`verdictType = \"softgreen\"` with no stage of kind `rubric`".into());
    }
    table.required("judge");
    if is_soft {
        None
    } else {
        table
            .get("close")?
            .refuse("a rubric needs `verdictType = \"softgreen\"`")
    }
}

fn is_document(path: &str) -> bool {
    [".docx", ".pdf"]
        .iter()
        .any(|extension| path.to_lowercase().ends_with(extension))
}

fn is_of_git(path: &str) -> bool {
    path.split('/')
        .any(|part| part.eq_ignore_ascii_case(".git"))
}

fn documents(table: &Table<'_>, close: &[Stage]) -> BTreeSet<String> {
    let named = table.list("documents", |field| {
        match field.parsed(stage::inner_path)? {
            path if is_document(&path) => Some(path),
            _ => field.refuse("name a .docx or .pdf file; the worker reads a text file as it is"),
        }
    });
    close
        .iter()
        .flat_map(Stage::texts)
        .filter(|path| is_document(path))
        .cloned()
        .chain(named)
        .collect()
}

pub fn context_tokens(field: Field<'_>) -> Option<u64> {
    field.whole(2048..=10_000_000)
}

pub fn milliseconds(field: Field<'_>) -> Option<Duration> {
    const THIRTY_DAYS: u64 = 30 * 24 * 3600 * 1000;
    field.whole(1..=THIRTY_DAYS).map(Duration::from_millis)
}

fn dollars(field: Field<'_>) -> Option<Usd> {
    Usd::from_dollars(field.number()?)
        .or_else(|| field.refuse("expected dollars, from 0 to a billion"))
}

pub fn price(field: Field<'_>, provider: Option<Provider>) -> Option<Price> {
    let table = field.table(&["input", "output", "cacheRead", "cacheWrite"])?;
    let [input, output] = ["input", "output"].map(|key| table.required(key).and_then(dollars));
    let cache_read = table.get("cacheRead").and_then(dollars).or(input);
    // Anthropic charges a quarter more for input that it writes to its cache.
    let is_anthropics = provider.is_some_and(Provider::is_anthropics);
    let usual_write = input.map(|input| {
        if is_anthropics {
            input + input.part(4)
        } else {
            input
        }
    });
    let cache_write = table.get("cacheWrite").and_then(dollars).or(usual_write);
    Some(Price {
        input: input?,
        output: output?,
        cache_read: cache_read?,
        cache_write: cache_write?,
    })
}

pub fn argv(field: Field<'_>) -> Option<Vec<String>> {
    let argv = field.filled_list(|word| word.any_text().map(str::to_owned))?;
    if argv[0].is_empty() {
        field.refuse("the program's name is empty")
    } else {
        Some(argv)
    }
}

pub fn glob(field: Field<'_>) -> Option<String> {
    field.parsed(|glob| Globs::new([glob]).map(|_| glob.to_owned()))
}

pub fn globs(table: &Table<'_>, key: &str, written: Vec<String>) -> Option<Globs> {
    Globs::new(written).map_or_else(|error| table.get(key)?.refuse(error), Some)
}

pub fn base_url(url: &str) -> Result<String, &'static str> {
    let rest = url
        .strip_prefix("https://")
        .or_else(|| url.strip_prefix("http://"));
    match rest.and_then(|rest| rest.split('/').next()) {
        None | Some("") => Err("expected an address that starts with https:// or http://"),
        Some(host) if host.contains('@') => Err("an address cannot hold a user name or password"),
        Some(_) => Ok(url.to_owned()),
    }
}

fn carried_path(path: &str) -> Result<String, String> {
    let path = scope::relative(path)?;
    if path.is_empty() || is_of_git(&path) {
        return Err("name an ignored file or folder of the checkout".into());
    }
    Ok(path)
}

fn readable_path(path: &str) -> Result<String, &'static str> {
    if path.starts_with('/') || path.starts_with("~/") {
        Ok(path.into())
    } else {
        Err("the path must start with / or ~/")
    }
}

pub fn variable(name: &str) -> Result<String, String> {
    if !name
        .bytes()
        .all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
    {
        Err("list only a variable's name; its value is read from your environment when the job runs".into())
    } else if matches!(name, "HOME" | "PATH" | "TMPDIR") || name.starts_with("GREENLIT_") {
        Err(format!("greenlit sets `{name}` itself"))
    } else {
        Ok(name.to_owned())
    }
}
