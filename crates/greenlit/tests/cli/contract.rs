//! What programs are written against: commands, routes and the Rust API. The fields of `--json` are
//! in `formats`.
//!
//! `UPDATE_DOCS=1` adds what is new to `contract.txt`, and never takes a line out.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use greenlit::{
    Approval, Backend, Error, Event, Halt, Job, Options, Outcome, Report, Turn, TurnReport, Worker,
};
use greenlit_testkit::World;
use serde_json::Value;

use crate::world;

/// A line for each command, option and value, and one for all that a command must be given.
fn commands(world: &World, path: &[&str], lines: &mut BTreeSet<String>) {
    let help = world.greenlit(&[path, &["-h"]].concat()).exits(0).stdout;
    let name = [&["greenlit"], path].concat().join(" ");
    let part = |title: &'static str| {
        help.lines()
            .skip_while(move |line| *line != title)
            .skip(1)
            .take_while(|line| !line.is_empty())
    };
    let usage = help
        .lines()
        .find_map(|line| line.strip_prefix("Usage: "))
        .unwrap();
    let needed = regex::Regex::new(r" \[[^\]]*\](\.\.\.)?")
        .unwrap()
        .replace_all(usage, "");
    lines.insert(
        regex::Regex::new("<[A-Z_:0-9]+>")
            .unwrap()
            .replace_all(&needed, "<>")
            .into(),
    );
    let option = regex::Regex::new(r"(?m)^ {2,6}(?:(-\w), )?(--[\w-]+)( <)?").unwrap();
    for found in option.captures_iter(&help).filter(|found| {
        path.is_empty() || !["--json", "--sandbox", "--here", "--help"].contains(&&found[2])
    }) {
        let names = [found.get(1), found.get(2)].into_iter().flatten();
        lines.extend(names.map(|flag| {
            format!(
                "{name}: {}{}",
                flag.as_str(),
                if found.get(3).is_some() { " <>" } else { "" }
            )
        }));
    }
    lines.extend(
        (1..=part("Arguments:")
            .filter(|line| !line.starts_with("   "))
            .count())
            .map(|at| format!("{name}: argument {at}")),
    );
    for command in crate::commands_in(&help) {
        commands(world, &[path, &[command]].concat(), lines);
    }
}

/// A line for each field with its type, each value of a list of them, and each set of fields that a
/// request must have.
fn fields(schema: &Value, place: &str, is_request: bool, lines: &mut BTreeSet<String>) {
    let Some(parts) = schema.as_object() else {
        return;
    };
    for (key, value) in parts {
        let each = || {
            value
                .as_array()
                .map_or(std::slice::from_ref(value), Vec::as_slice)
                .iter()
        };
        match key.as_str() {
            "type" | "$ref" | "const" | "enum" => {
                lines.extend(each().map(|one| format!("{place} is {one}")))
            }
            "properties" => value.as_object().unwrap().iter().for_each(|(name, field)| {
                lines.insert(format!("{place}.{name}"));
                fields(field, &format!("{place}.{name}"), is_request, lines);
            }),
            "items" | "additionalProperties" => {
                fields(value, &format!("{place}[]"), is_request, lines)
            }
            "anyOf" | "oneOf" | "allOf" => {
                each().for_each(|one| fields(one, place, is_request, lines))
            }
            _ => {}
        }
    }
    lines.extend(
        (is_request && parts.contains_key("properties"))
            .then(|| format!("{place} needs {}", schema["required"])),
    );
}

fn routes(api: &Value, lines: &mut BTreeSet<String>) {
    let entries = |value: &Value| value.as_object().cloned().unwrap_or_default();
    let mut requests = String::new();
    for (path, methods) in entries(&api["paths"]) {
        for (method, route) in entries(&methods) {
            let name = format!("{method} {path}");
            let parameters = route["parameters"].as_array().cloned().unwrap_or_default();
            let needed: Vec<_> = parameters
                .iter()
                .filter(|one| one["required"] == true)
                .map(|one| crate::text(&one["name"]))
                .collect();
            lines.insert(format!("{name} needs {needed:?}"));
            lines.extend(
                parameters
                    .iter()
                    .filter(|one| one["required"] != true)
                    .map(|one| format!("{name} takes {}", one["name"])),
            );
            fields(
                &route["requestBody"]["content"]["application/json"]["schema"],
                &format!("{name} body"),
                true,
                lines,
            );
            fields(
                &route["responses"]["200"]["content"]["application/json"]["schema"],
                &format!("{name} answer"),
                false,
                lines,
            );
            requests += &route["requestBody"].to_string();
        }
    }
    for (name, schema) in entries(&api["components"]["schemas"]) {
        fields(
            &schema,
            &name,
            requests.contains(&format!("/{name}\"")),
            lines,
        );
    }
}

#[test]
fn no_command_option_route_or_field_has_gone() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let mut now = BTreeSet::new();
    commands(&world(), &[], &mut now);
    // Another test holds this file to the code.
    routes(
        &serde_json::from_slice(&fs::read(root.join("../../docs/openapi.json")).unwrap()).unwrap(),
        &mut now,
    );
    let file = root.join("tests/formats/contract.txt");
    let mut promised: BTreeSet<String> = fs::read_to_string(&file)
        .unwrap()
        .lines()
        .map(str::to_owned)
        .collect();
    assert_eq!(
        promised.difference(&now).collect::<Vec<_>>(),
        [""; 0],
        "programs that use these would break"
    );
    if std::env::var_os("UPDATE_DOCS").is_some() {
        promised.clone_from(&now);
        fs::write(
            &file,
            now.iter()
                .map(|line| format!("{line}\n"))
                .collect::<String>(),
        )
        .unwrap();
    }
    assert_eq!(
        now.difference(&promised).collect::<Vec<_>>(),
        [""; 0],
        "these are new; run the tests with UPDATE_DOCS=1"
    );
}

/// A program that uses all of the library, with every type spelled out. Add to it, and change
/// nothing.
struct Everything;

#[greenlit::async_trait]
impl Worker for Everything {
    async fn turn(&self, turn: &Turn<'_>) -> TurnReport {
        let _: (&str, u32, &Path, f64) = (
            turn.prompt(),
            turn.attempt(),
            turn.workspace(),
            turn.budget_usd(),
        );
        let _: [TurnReport; 2] = [
            TurnReport::gave_up("why"),
            TurnReport::failed(String::new()),
        ];
        turn.progress("at work");
        let ran: Result<i32, TurnReport> = tokio::select! {
            ran = turn.exec(&["sh", "-c", crate::FIX]) => ran,
            () = turn.stopped() => Ok(1),
        };
        ran.map_or_else(
            |stopped| stopped,
            |_| {
                TurnReport::finished()
                    .with_words("Done.")
                    .with_cost_usd(0.25)
            },
        )
    }
}

fn is_shared<T: Clone + Send + Sync + 'static>(_: &T) {}

fn is_sent<T: Send>(value: T) -> T {
    value
}

#[tokio::test]
async fn a_program_that_uses_the_whole_library_still_builds_and_runs() {
    let world = crate::signed("", serde_json::json!({}));
    let refused: Error = Job::parse("").unwrap_err();
    let _: (&(dyn std::error::Error + Send + Sync), Option<Outcome>) =
        (&refused, refused.outcome());
    let job: Job = Job::parse(fs::read(&world.job).unwrap()).unwrap();
    let _: &str = job.name();
    let hash: &str = job.spec_hash();
    let (approvals, halt): ([Approval; 1], Halt) =
        ([Approval::new(hash, String::from("me"))], Halt::default());
    let options: Options = Options::new(PathBuf::from(&world.repo))
        .state_dir(&world.state)
        .sandbox(if cfg!(target_os = "macos") {
            Backend::Seatbelt
        } else {
            Backend::Bubblewrap
        });
    let options = options.variables(world.env.clone()).halt_with(&halt);
    is_shared(&(
        job.clone(),
        approvals.clone(),
        halt.clone(),
        options.clone(),
    ));
    let sink = |event: &Event<'_>| _ = <[String; 2]>::from((event.kind(), event.to_json()));
    let report: Report = is_sent(greenlit::run_job(
        &job,
        &approvals,
        &Everything,
        sink,
        options,
    ))
    .await
    .unwrap();
    halt.halt();
    is_shared(&report);
    let _: (&str, &str, Option<&str>, Option<&str>) = (
        report.run(),
        report.reason(),
        report.commit(),
        report.branch(),
    );
    assert_eq!(
        (report.outcome(), report.attempts(), report.cost_usd()),
        (Outcome::Green, 1u32, Some(0.25f64))
    );

    use Outcome::*;
    #[rustfmt::skip]
    let outcomes = [
        Green, AlreadyGreen, Answered, Red, Escalated, StepStalled, NeedsReview, Blocked, PlanRed, CapHalt, WallHalt, Halted, JobRed,
        UnapprovedSpec, PricingRed, SetupRed, CloseRed, ProviderRed,
    ];
    let rows = outcomes.map(|outcome| {
        format!(
            "{outcome} {}{}",
            outcome.exit_code(),
            if outcome.can_resume() { "+" } else { "" }
        )
    });
    let promised = "green 0, already-green 0, answered 0, red 1, escalated 1, step-stalled 1, needs-review 1, blocked 1, plan-red 1, \
        cap-halt 1, wall-halt 1, halted 1+, job-red 2, unapproved-spec 2, pricing-red 2, setup-red 3+, close-red 3+, provider-red 3+";
    assert_eq!((rows.join(", "), Green.name()), (promised.into(), "green"));
    assert_eq!(
        [
            Backend::Bubblewrap,
            Backend::Landlock,
            Backend::Seatbelt,
            Backend::None
        ],
        Backend::ALL
    );
    assert_eq!(
        Backend::ALL.map(Backend::name),
        ["bubblewrap", "landlock", "seatbelt", "none"]
    );
}
