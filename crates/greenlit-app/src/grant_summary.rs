//! What a signature grants, in words, and what differs from an earlier one.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use greenlit_core::job::{Job, Learning, McpServer, Meter, NamedWorker, Provider, Service};
use greenlit_core::models::{Model, PRICES_AS_OF};
use greenlit_core::text::{quoted, visible_name};
use greenlit_core::{secrets, text, verbs, words};
use greenlit_ecosystem::tools;
use greenlit_runner::dotenv;
use greenlit_runner::dotenv::EnvFile;
use greenlit_sandbox::Variables;
use greenlit_trust::JobFile;
use greenlit_worker::agents;
use serde_json::Value;

/// Each with its label.
pub fn rows(file: &JobFile, repo: &Path, variables: &Variables) -> Vec<(&'static str, String)> {
    let job = &file.job;
    let lent: Vec<String> = job
        .with_each_worker()
        .flat_map(|job| greenlit_worker::lent_to(&job, variables))
        .collect();
    let unset = |name: &String| {
        if variables.get(name).is_some() {
            name.clone()
        } else {
            format!("{name} (not set)")
        }
    };
    let named: Vec<String> = job.env.iter().map(unset).collect();
    let carried = dotenv::carried(job, repo).unwrap_or_default();
    let commands = job
        .setup
        .iter()
        .chain(job.close.iter().map(|stage| &stage.cmd));
    let missing = tools::missing(commands.map(String::as_str), variables);
    let ci = "CI=true (`ci = false`, or --no-ci, takes it away)";
    let variables: Vec<String> = (!named.is_empty())
        .then(|| named.join(", "))
        .into_iter()
        .chain(carried.iter().map(keys))
        .chain(job.sets_ci.then(|| ci.to_owned()))
        .collect();
    let scope = job.write_scope.written().join(", ");
    let limits = format!(
        "{}, {}",
        text::count(job.max_attempts as usize, "attempt"),
        text::duration(job.max_wall)
    );
    let mut rows = vec![
        ("Goal", job.goal.trim().to_owned()),
        (
            "Kind",
            job.intent.map_or(String::new(), |intent| {
                format!("{intent}: {}", intent.about())
            }),
        ),
        ("Worker", worker(job)),
        (
            "Sends to",
            job.base_url.as_ref().map_or(String::new(), |url| {
                format!("{url}: your code and the worker's key")
            }),
        ),
        ("Or else", fallbacks(job)),
        ("It gets", lent.join("\n")),
        (
            "Verbs",
            if job.workers.iter().any(|worker| worker.provider.is_api()) {
                verbs::list(&job.tools)
            } else {
                String::new()
            },
        ),
        (
            "Plan",
            if job.wants_a_plan(job.provider.is_api()) {
                let when = if job.may_skip_its_plan() {
                    " if the job is large"
                } else {
                    ""
                };
                format!("the worker writes one{when}, within what is shown here")
            } else {
                String::new()
            },
        ),
        (
            "Closes",
            job.issue.map_or(String::new(), |number| {
                format!("issue {number}, through its pull request")
            }),
        ),
        ("Folder", job.workdir.clone()),
        (
            "Setup",
            job.setup.as_ref().map_or(String::new(), |setup| {
                format!("{setup}\n(with the network)")
            }),
        ),
    ];
    rows.extend(job.prepare.iter().map(|line| {
        (
            "Prepare",
            format!("{line}\n(with the network, before any worker)"),
        )
    }));
    rows.extend((!job.labels.is_empty()).then(|| {
        (
            "Fleet",
            format!("machines with {}", words::labels(&job.labels)),
        )
    }));
    rows.extend(
        job.cadence
            .iter()
            .map(|cadence| ("Cadence", cadence.to_string())),
    );
    rows.extend(job.playbook_from.iter().map(|other| {
        (
            "Playbook",
            format!("it is given what the job `{other}` learns"),
        )
    }));
    rows.extend((job.learning == Learning::Test).then(|| {
        (
            "Playbook",
            "each unproven entry is withheld from half the runs".into(),
        )
    }));
    rows.extend(
        job.services
            .iter()
            .map(|service| ("Service", self::service(service))),
    );
    rows.extend(
        job.mcp
            .iter()
            .map(|server| ("MCP server", self::server(server))),
    );
    rows.extend(
        job.record
            .iter()
            .map(|path| ("Records", format!("their results, in {path}"))),
    );
    rows.push((
        "Documents",
        job.documents.iter().cloned().collect::<Vec<_>>().join(", "),
    ));
    rows.extend((0..job.close.len()).map(|index| ("Check", stage(file, index))));
    rows.extend(job.as_judge().map(|judge| ("Judge", self::judge(&judge))));
    rows.extend([
        (
            "May change",
            if scope == "**" {
                "any file".into()
            } else {
                scope
            },
        ),
        ("Protects", job.protect.written().join(", ")),
        ("Unprotects", job.unprotect.written().join(", ")),
        ("May read", job.read.join(", ")),
        ("Copies in", job.carry.join(", ")),
        (
            "Variables",
            Some(variables.join("\n"))
                .filter(|text| !text.is_empty())
                .unwrap_or("none".into()),
        ),
        ("Shares", job.shared_state().join(", ")),
        (
            "Quarantine",
            job.quarantine
                .iter()
                .map(|test| visible_name(test))
                .collect::<Vec<_>>()
                .join("\n"),
        ),
        (
            "Tolerates",
            job.tolerated
                .iter()
                .map(|test| visible_name(test))
                .collect::<Vec<_>>()
                .join("\n"),
        ),
        (
            "Missing",
            missing.into_iter().collect::<Vec<_>>().join("\n"),
        ),
        ("Limits", format!("{}, {limits}", job.budget)),
        ("May take", job.resources.words().join(", ")),
    ]);
    rows.retain(|(_, value)| !value.is_empty());
    rows
}

/// The keys of a `.env` file, and never its values.
fn keys(file: &EnvFile) -> String {
    let key = |(name, value): (&String, &String)| match secrets::in_variable(name, value).is_empty()
    {
        true => name.clone(),
        false => format!("{name} (secret)"),
    };
    format!(
        "from {}: {}",
        file.path,
        file.values.iter().map(key).collect::<Vec<_>>().join(", ")
    )
}

fn server(server: &McpServer) -> String {
    let (asked, free): (Vec<_>, Vec<_>) = server
        .tools
        .iter()
        .cloned()
        .partition(|tool| server.effects.contains(tool));
    let line = |words: &str, tools: Vec<String>| {
        if tools.is_empty() {
            String::new()
        } else {
            format!("\n{words}: {}", tools.join(", "))
        }
    };
    let tools = line("called without asking", free)
        + &line("each call waits for you", asked)
        + &line("it alone gets", server.env.clone());
    format!(
        "{}: {}\n(sandboxed, with the worker's network){tools}",
        server.name,
        server.cmd.trim()
    )
}

fn judge(job: &Job) -> String {
    let place = job.base_url.as_ref().map_or(String::new(), |url| {
        format!("\nSends to {url}: the text, and that provider's key")
    });
    let examples: usize = job.rubrics().map(|(_, rubric)| rubric.examples.len()).sum();
    format!(
        "{} on {}, with no tools{place}\nSigning pays it to grade {}",
        Model::of(job).name,
        job.provider,
        text::count(examples, "example")
    )
}

fn service(service: &Service) -> String {
    let ready = service
        .ready
        .iter()
        .map(|ready| format!("\n(ready when: {ready})"));
    let variables = service
        .variables("$PORT")
        .into_iter()
        .map(|(name, value)| format!("\n{name}={value}"));
    format!(
        "{}: {}{}",
        service.name,
        service.cmd.trim(),
        ready.chain(variables).collect::<String>()
    )
}

pub fn warnings(job: &Job) -> Vec<String> {
    let mut warnings = Vec::new();
    if !job.shared_state().is_empty() {
        warnings
            .push("The worker can change what is behind a host port or socket, and the gate then sees that.".into());
    }
    if job.worker_network.is_some() && job.close.iter().any(|stage| stage.network) {
        warnings.push("A stage has the whole network, and runs the worker's code.".into());
    }
    if job
        .with_each_worker()
        .any(|job| job.provider.is_api() && Model::of(&job).price.is_none())
    {
        warnings.push(
            "greenlit has no price for this model, and will not run the job without a `price`."
                .into(),
        );
    }
    if job.as_judge().is_some_and(|judge| !judge.is_metered()) {
        warnings.push(
            "The judge's model is not one of OpenAI's, and it has no `price`: the budget does not bound it.".into(),
        );
    }
    if job.tools.contains(&verbs::Verb::Run)
        && job.mcp.iter().any(|server| !server.effects.is_empty())
    {
        warnings.push(
            "The worker has a shell, with the job's `env`. Give a server's login only in that server's own `env`."
                .into(),
        );
    }
    if let Some(job) = job.with_each_worker().find(|job| !job.is_metered()) {
        let why = if matches!(job.provider, Provider::Agent(cli) if cli.meter == Meter::Tokens) {
            "The model is not one of OpenAI's or Google's, and the job has no `price`"
        } else if job.provider != Provider::Command {
            "This worker may not say what it costs until a turn is over, if at all"
        } else {
            "This worker's cost cannot be read"
        };
        warnings.push(format!(
            "{why}: only time and attempts bound what it spends."
        ));
    }
    let is_untried =
        |worker: &&NamedWorker| agents::of(worker.provider).is_some_and(|cli| !cli.is_tried);
    warnings.extend(job.workers.iter().filter(is_untried).map(|worker| {
        format!(
            "The preset for `{}` is untried: it was written from that agent's docs.",
            worker.provider
        )
    }));
    warnings.extend(
        job.unsupported
            .iter()
            .map(|what| format!("This version cannot enforce {what}, and will not run the job.")),
    );
    warnings
}

fn fallbacks(job: &Job) -> String {
    let each = job.with_each_worker().skip(1).map(|job| {
        let place = job
            .base_url
            .iter()
            .map(|url| format!("\nSends to {url}: your code and that worker's key"));
        worker(&job) + &place.collect::<String>()
    });
    each.collect::<Vec<_>>().join("\n")
}

fn worker(job: &Job) -> String {
    if job.provider.is_api() {
        let model = Model::of(job);
        let source = if job.price.is_some() {
            String::new()
        } else {
            format!(", as of {PRICES_AS_OF}")
        };
        let price = model.price.map(|price| {
            format!(
                "\n({} in, {} out per million tokens{source})",
                price.input, price.output
            )
        });
        return format!(
            "greenlit's own agent, on {} with model {}{}",
            job.provider,
            model.name,
            price.unwrap_or_default()
        );
    }
    let who = match (&job.model, job.provider) {
        (_, Provider::Command) => job.command.iter().map(quoted).collect::<Vec<_>>().join(" "),
        (model, Provider::Acp) => {
            let words: Vec<_> = job.command.iter().map(quoted).collect();
            format!(
                "{} over ACP{}",
                words.join(" "),
                model
                    .iter()
                    .map(|name| format!(", model {name}"))
                    .collect::<String>()
            )
        }
        (Some(model), provider) => format!("{provider}, model {model}"),
        (None, provider) => provider.to_string(),
    };
    let price = job.price.map_or(String::new(), |price| {
        format!(
            "; {} in, {} out per million tokens",
            price.input, price.output
        )
    });
    let network = job
        .worker_network
        .as_ref()
        .map_or("with the network".into(), |hosts| {
            format!(
                "reaching only its model{}",
                hosts
                    .iter()
                    .map(|host| format!(", {host}"))
                    .collect::<String>()
            )
        });
    format!("{who} (sandboxed, {network}{price})")
}

fn stage(file: &JobFile, index: usize) -> String {
    let stage = &file.job.close[index];
    let mut terms = vec![stage.requirement()];
    terms.retain(|term| term != "must exit with status 0");
    terms.extend(stage.network.then(|| "with the network".to_owned()));
    let folder = file.hidden.folders().filter(|(at, _)| *at == index);
    terms.extend(folder.map(|(_, folder)| {
        format!(
            "{} in {}",
            text::count(folder.files.len(), "hidden file"),
            folder.path.display()
        )
    }));
    match (stage.cmd.trim_end(), terms.join("; ")) {
        ("", terms) => format!("{}: {terms}", stage.name),
        (cmd, terms) if terms.is_empty() => format!("{}: {cmd}", stage.name),
        (cmd, terms) => format!("{}: {cmd}\n({terms})", stage.name),
    }
}

/// Each `KEY = VALUE` that has gone, after a `-`, and each that has come, after a `+`.
pub fn differences(earlier: &Job, job: &Job) -> Vec<String> {
    let mut old = BTreeMap::new();
    let mut new = BTreeMap::new();
    flatten("", earlier.document(), &mut old);
    flatten("", job.document(), &mut new);
    let keys = old.keys().chain(new.keys()).collect::<BTreeSet<_>>();
    let lines = |key: &String| {
        [('-', &old), ('+', &new)]
            .map(|(sign, values)| Some(format!("{sign} {key} = {}", values.get(key)?)))
    };
    keys.into_iter()
        .filter(|key| old.get(*key) != new.get(*key))
        .flat_map(lines)
        .flatten()
        .collect()
}

fn flatten(path: &str, value: &Value, into: &mut BTreeMap<String, Value>) {
    match value {
        Value::Object(table) => {
            table.iter().for_each(|(key, value)| {
                flatten(format!("{path}.{key}").trim_start_matches('.'), value, into)
            });
        }
        Value::Array(items) if items.iter().any(Value::is_object) => {
            items
                .iter()
                .enumerate()
                .for_each(|(index, item)| flatten(&format!("{path}[{}]", index + 1), item, into));
        }
        _ => drop(into.insert(path.to_owned(), value.clone())),
    }
}
