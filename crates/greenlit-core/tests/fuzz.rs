//! Whatever a person, a worker or a repository writes, reading it does not panic, and what is read holds together.

use greenlit_core::job::{self, InvalidJob, Job};
use greenlit_core::project::{self, Plan};
use greenlit_core::secrets::Secrets;
use greenlit_core::{dotenv, hosts, plan, playbook, scope, text};

const TOML: &str = r#"schema = "job-v1"
job = "fix"
goal = """Make it
pass."""
provider = "anthropic-api"
budgetUsd = 1.5
writeScope = ["src/**", "a/{b,c}.rs"]
quarantine = ["slow"]
cadence = { cron = "30 2 * * 1-5", tz = "Europe/Paris" }
workerNetwork = ["*.example.test:8080"]
[[close]]
name = "suite"
cmd = "npm test"
judged = { pattern = '(\d+) passed', min = 3 }
[[close]]
name = "count"
kind = "count"
cmd = "lint"
pattern = "warning"
atMost = "seed"
"#;
const JSON: &str = r#"{"schema": "job-v1", "job": "j", "goal": "g\u00e9", "provider": "command", "command": ["sh"], "budgetUsd": 1,
 "verdictType": "softgreen", "judge": {"provider": "openai-api", "model": "gpt-5.6", "price": {"input": 1, "output": 2}},
 "close": [{"name": "r", "kind": "rubric", "path": "a.md", "criteria": [{"name": "c", "ask": "a", "rule": "date", "atLeast": "2027-01-31"}],
 "examples": [{"verdict": "pass", "text": "x"}, {"verdict": "fail", "text": "y"}]}]}"#;
const PLAN: &str = "---\nid: p\ntitle: \"A plan\"\njob: job.toml # beside\nparallel: 2\nbudgetUsd: $20\nautoAdvance: 30m\n---\n# Top\nProse.\n\n\
    ## Round 1: First\n- [ ] a: Do **it**\n  - check: `sh tests/a.sh`\n  - issue: #12\n  - [ ] nested\n* [x] Done already\n\n```\n- [ ] no\n```\n\
    ## Round 2\n1. [ ] b: Then `this`\n   - after: a\n   - new-tests: pytest\n";

fn points_into_its_text(invalid: &InvalidJob) {
    assert!(!invalid.problems.is_empty() && !invalid.to_string().is_empty());
    assert!(
        invalid
            .problems
            .iter()
            .all(|problem| problem.span.start <= invalid.text.len()),
        "{invalid:?}"
    );
}

#[test]
fn jobs() {
    assert!(Job::parse(TOML.as_bytes()).is_ok() && Job::parse(JSON.as_bytes()).is_ok());
    greenlit_mangle::bytes(&[TOML, JSON], |bytes| match Job::parse(bytes) {
        Ok(job) => {
            let stored: Job = serde_json::from_str(&serde_json::to_string(&job).unwrap()).unwrap();
            assert_eq!(stored.hash(), job.hash());
            let written = String::from_utf8_lossy(bytes);
            let tests = ["a \"test\"".to_owned()].into();
            if let Some(changed) = job::with_quarantine(&written, &tests) {
                assert_eq!(Job::parse(changed.as_bytes()).unwrap().quarantine, tests);
            }
        }
        Err(invalid) => points_into_its_text(&invalid),
    });
}

#[test]
fn projects() {
    assert_eq!(Plan::parse(PLAN.as_bytes()).unwrap().items().count(), 3);
    greenlit_mangle::bytes(&[PLAN], |bytes| {
        _ = Plan::rounds_in(&String::from_utf8_lossy(bytes));
        match Plan::parse(bytes) {
            Ok(plan) => {
                let stored: Plan =
                    serde_json::from_str(&serde_json::to_string(&plan).unwrap()).unwrap();
                assert_eq!(stored.hash(), plan.hash());
                let ids: std::collections::BTreeSet<_> =
                    plan.items().map(|item| &item.id).collect();
                assert!(
                    ids.len() == plan.items().count()
                        && plan
                            .items()
                            .flat_map(|item| &item.after)
                            .all(|id| ids.contains(id))
                );
                _ = project::draft("p", &plan.title, &plan.job, "", &plan.rounds);
            }
            Err(invalid) => points_into_its_text(&invalid),
        }
    });
}

#[test]
fn a_workers_plan_never_reaches_outside_its_job() {
    let job = Job::parse(TOML.as_bytes()).unwrap();
    let standing = plan::Outstanding {
        red: ["suite".into()].into(),
        owed: [].into(),
    };
    let answer = r#"Here it is: ```json
{"schema": "plan-v1", "steps": [{"id": "fix", "action": "Mend it.", "verbs": ["read", "edit"], "rounds": 20,
 "writeScope": ["src/a/**"], "exits": [{"check": "suite"}]}]}```"#;
    assert!(
        plan::read(answer, &job, &standing).plan.is_some(),
        "{:?}",
        plan::read(answer, &job, &standing)
    );
    greenlit_mangle::text(&[answer], |answer| {
        for step in plan::read(answer, &job, &standing)
            .plan
            .iter()
            .flat_map(|plan| &plan.steps)
        {
            assert!(!step.scope(&job).matches("elsewhere") && step.verbs.is_subset(&job.tools));
        }
    });
}

#[test]
fn small_texts() {
    let secrets = Secrets::default().with(["hunter2-7c41e09b".to_owned()]);
    let samples = [
        "export A=\"b\\n c\" # d\nE='f'\nURL=postgres://user:hunter2-7c41e09b@host/db\n",
        "\x1b[31mred\x1b[0m\r\nGREENLIT_RULE: Use é.\n```json\n{\"key\": [1, {\"a\": \"}\"}]}\n```",
        "./src/../a/**/{b,c}.rs",
        "*.example.test:8080",
    ];
    greenlit_mangle::text(&samples, |words| {
        dotenv::parse(words.as_bytes())
            .iter()
            .for_each(|(name, value)| _ = greenlit_core::secrets::in_variable(name, value));
        _ = (
            text::object_in(words, "key"),
            words.parse::<hosts::AllowedHost>(),
            playbook::rules_in(words).count(),
        );
        _ = (
            scope::Globs::new([words]).map(|globs| globs.contains(words)),
            text::clip(words, 9),
        );
        assert!(!secrets.redact(words).contains("hunter2-7c41e09b"));
        assert!(
            !text::visible_name(words).contains(|c: char| c.is_control() && c != '\t')
                && !text::one_line(words, 30).contains('\n')
        );
        assert!(
            scope::relative(words).is_err()
                || scope::relative(words)
                    .unwrap()
                    .split('/')
                    .all(|part| part != "..")
        );
    });
}
