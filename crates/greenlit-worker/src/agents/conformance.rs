//! What every agent CLI of the list must do. None is run: each is held to the sample that it
//! brings.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::PermissionsExt;

use greenlit_core::event::TurnEnd;
use greenlit_core::job::{Job, Provider};
use greenlit_core::money::{Price, Spend, Usd};
use greenlit_sandbox::Variables;
use serde_json::{Value, json};

use super::all;
use crate::cli::{Cli, Session};
use crate::{for_job, model_hosts};

fn job(provider: Provider) -> Job {
    let close = json!([{ "name": "suite", "cmd": "true" }]);
    let job = json!({ "schema": "job-v1", "job": "a", "goal": "b", "provider": provider.name(), "budgetUsd": 1, "close": close });
    Job::parse(job.to_string().as_bytes()).unwrap()
}

fn variables(pairs: &[(&str, &str)]) -> Variables {
    pairs
        .iter()
        .map(|(name, value)| ((*name).to_owned(), (*value).to_owned()))
        .collect()
}

/// A session that has heard these lines, and did not end before the last.
fn after(cli: &Cli, lines: &str) -> Box<dyn Session> {
    let mut session = (cli.session)();
    for line in lines.lines() {
        assert_eq!(session.end(), None, "{}", cli.program);
        match serde_json::from_str(line) {
            Ok(event) => _ = session.event(&event),
            Err(_) => _ = session.text(line),
        }
    }
    session.exited();
    session
}

#[test]
fn each_has_a_name_of_its_own_that_a_job_can_use() {
    let mut programs = BTreeSet::new();
    for (provider, cli) in all() {
        assert_eq!(job(provider).provider, provider);
        assert!(programs.insert(cli.program), "{provider}");
    }
}

#[test]
fn each_needs_its_program_and_a_credential_which_is_then_a_secret() {
    for (provider, cli) in all() {
        let folder = tempfile::tempdir().unwrap();
        let path = ("PATH", folder.path().to_str().unwrap());
        let worker = |pairs: &[(&str, &str)]| for_job(&job(provider), &variables(pairs));
        let Err(missing) = worker(&[path]) else {
            panic!("{provider} starts without its program")
        };
        assert!(missing.remedy.contains(&cli.source.advice()), "{provider}");

        let program = folder.path().join(cli.program);
        fs::write(&program, "#!/bin/sh\n").unwrap();
        fs::set_permissions(&program, fs::Permissions::from_mode(0o755)).unwrap();
        let Err(logged_out) = worker(&[path]) else {
            panic!("{provider} starts without a credential")
        };
        assert!(logged_out.remedy.contains(cli.key), "{provider}");

        assert_eq!(
            worker(&[path, (cli.key, "a-made-up-key")])
                .unwrap()
                .secrets(),
            ["a-made-up-key"],
            "{provider}"
        );
    }
}

#[test]
fn each_reaches_its_own_servers_or_only_the_chosen_one() {
    for (provider, cli) in all() {
        let key = variables(&[(cli.key, "a-made-up-key")]);
        let mut job = job(provider);
        assert!(!model_hosts(&job, &key).is_empty(), "{provider}");
        job.base_url = Some("https://models.invalid".into());
        let chosen = model_hosts(&job, &key);
        assert_eq!(
            chosen.iter().map(ToString::to_string).collect::<Vec<_>>(),
            ["models.invalid:443"],
            "{provider}"
        );
    }
}

#[test]
fn a_finished_turn_has_its_words_and_is_charged_by_the_jobs_price() {
    let rate = Usd::from_dollars(1000.0).unwrap();
    let price = Price {
        input: rate,
        output: rate,
        cache_read: rate,
        cache_write: rate,
    };
    for (provider, cli) in all() {
        let session = after(cli, cli.sample.finished);
        assert_eq!(
            (session.end(), session.said()),
            (Some(TurnEnd::Finished), "Done."),
            "{provider}"
        );
        let spend = session.spend(Some(price));
        if spend == Spend::UNKNOWN {
            assert!(!job(provider).is_metered(), "{provider}");
            continue;
        }
        assert_eq!(
            (spend.tokens.input, spend.tokens.output),
            (10, 5),
            "{provider}"
        );
        assert_eq!(
            (spend.at_least, spend.exact),
            (price.of(spend.tokens), true),
            "{provider}"
        );
    }
}

#[test]
fn a_failed_turn_says_why() {
    for (provider, cli) in all() {
        let end = after(cli, cli.sample.failed).end();
        assert!(
            matches!(&end, Some(TurnEnd::Failed { reason }) if reason.contains("no such model")),
            "{provider}: {end:?}"
        );
    }
}

#[test]
fn a_turn_that_gave_no_result_has_not_ended_and_its_cost_is_unknown() {
    for (provider, cli) in all() {
        let mut session = (cli.session)();
        for noise in [Value::Null, json!([1]), json!({ "type": "unheard-of" })] {
            session.event(&noise);
            session.record(&noise);
        }
        assert_eq!(session.end(), None, "{provider}");
        assert!(!session.spend(None).exact, "{provider}");
    }
}
