use std::sync::{Arc, Mutex};

use greenlit_testkit::model::{Model, Reply};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::json;

use super::{
    CALL_USD, CHAT, MESSAGES, RESPONSES, done, fix, on_each_wire, output_limit, scene, sign, tools,
    write,
};
use crate::plans::{plan, step};

#[test]
fn a_listed_model_has_its_price_and_any_other_is_refused_before_a_call() {
    let (world, _model) = scene(
        ("anthropic-api", "claude-haiku-4-5-20251001"),
        [fix(), done()],
        json!({ "plan": "none", "price": null }),
    );
    assert_eq!(world.run().ends("green")["cost"]["usd"], 0.002_616);
    for name in ["tiny", "gpt-5.6-pro", "claude-opus-5-9"] {
        let (world, model) = scene(("openai-api", name), [done()], json!({ "price": null }));
        assert!(
            world.run().says(name).ends("pricing-red")["run"].is_null()
                && model.requests().is_empty()
        );
    }
}

#[test]
fn a_price_without_cache_rates_has_anthropics_surcharge_for_a_write() {
    for (wire, usd) in [(MESSAGES, 0.003_475), (RESPONSES, 0.003_46)] {
        let (world, _model) = scene(
            wire,
            [fix(), done()],
            json!({ "plan": "none", "price": { "input": 1, "output": 10 } }),
        );
        assert!(
            (world.run().ends("green")["cost"]["usd"].as_f64().unwrap() - usd).abs() < 2e-6,
            "{wire:?}"
        );
    }
}

#[test]
fn the_output_limit_shrinks_to_the_money_until_no_call_fits() {
    on_each_wire(|wire| {
        let mut world = crate::world();
        let mut count = 0;
        let model = Model::answering(move |request| {
            count += 1;
            Reply::Using(
                [1000, output_limit(request), 0, 0],
                write("src/answer", &count.to_string()).into(),
            )
        });
        sign(
            &mut world,
            wire,
            &model,
            json!({ "plan": "none", "budgetUsd": 0.5 }),
        );
        let spent = world.run().ends("cap-halt")["cost"]["usd"]
            .as_f64()
            .unwrap();
        let limits: Vec<u64> = model.calls().iter().map(output_limit).collect();
        assert!(
            (0.48..=0.5).contains(&spent)
                && (23_000..=25_000).contains(&limits[0])
                && limits[1] < 13_000,
            "{spent} {limits:?}"
        );
    });
}

#[test]
fn passing_faults_are_retried_and_a_broken_call_is_charged_at_its_reservation() {
    on_each_wire(|wire| {
        let script = [
            Reply::RetryAfter("1.5".into()),
            Reply::error(503, "api_error", "later"),
            fix(),
            done(),
        ];
        let (world, _model) = scene(wire, script, json!({ "plan": "none" }));
        assert_eq!(
            world.run().says("retry 1 in 1.5s: HTTP 429").ends("green")["cost"]["usd"],
            2.0 * CALL_USD
        );

        for unknown in [
            vec![Reply::Broken, fix(), done()],
            vec![fix(), Reply::SayUncounted("Done.".into())],
        ] {
            let (world, _model) = scene(wire, unknown, json!({ "plan": "none" }));
            let cost = &world.run().says("cost incomplete").ends("green")["cost"];
            assert!(
                cost["usd"].is_null()
                    && (0.32..0.36).contains(&cost["reservedUsd"].as_f64().unwrap()),
                "{cost}"
            );
        }
    });
}

#[test]
fn throttling_inside_a_stream_is_waited_out_for_nothing_and_an_overflow_there_is_compacted() {
    for (wire, busy, too_long) in [
        (MESSAGES, "overloaded_error", "request_too_large"),
        (RESPONSES, "rate_limit_exceeded", "context_length_exceeded"),
        (CHAT, "server_is_overloaded", "context_length_exceeded"),
    ] {
        let long = write("src/long", &"A line of some length.\n".repeat(2000));
        let script = [
            Reply::StreamError(busy.into()),
            long,
            Reply::StreamError(too_long.into()),
            fix(),
            done(),
        ];
        let (world, _model) = scene(wire, script, json!({ "plan": "none" }));
        let run = world
            .run()
            .says("retry 1 ")
            .says("which the server found too long")
            .ends("green");
        assert!(
            (run["cost"]["usd"].as_f64().unwrap() - 3.0 * CALL_USD).abs() < 1e-9,
            "{run}"
        );
    }
}

#[test]
fn a_wait_for_the_provider_outlasts_the_surveys_share_and_does_not_end_it() {
    let (world, model) = scene(
        CHAT,
        [Reply::RetryAfter("700".into()), done()],
        json!({ "maxWallMs": 8000 }),
    );
    world.run().ends("wall-halt");
    assert_eq!(
        (model.calls().len(), world.events("turn-started").len()),
        (1, 1)
    );
}

#[test]
fn a_refusal_is_not_retried_and_costs_nothing() {
    on_each_wire(|wire| {
        for (status, kind, says) in [
            (400, "invalid_request_error", "HTTP 400: why"),
            (401, "authentication_error", "_API_KEY"),
            (429, "insufficient_quota", "why"),
        ] {
            let (world, model) = scene(wire, [Reply::error(status, kind, "why")], json!({}));
            assert_eq!(
                (
                    &world.run().says(says).ends("provider-red")["cost"]["usd"],
                    model.calls().len()
                ),
                (&json!(0.0), 1)
            );
        }
    });
    let (world, model) = scene(CHAT, [done()], json!({}));
    drop(model);
    let run = world.run().says("cannot be reached").says("retry 2 ");
    assert!(!run.stderr.contains("retry 3 "), "{}", run.stderr);
    assert_eq!(run.ends("provider-red")["cost"]["usd"], 0.0);
}

#[test]
fn a_provider_whose_replies_keep_breaking_is_paid_for_five() {
    let (world, model) = scene(
        CHAT,
        (0..8).map(|_| Reply::Broken),
        json!({ "plan": "none" }),
    );
    world.run().says("keeps failing").ends("provider-red");
    assert_eq!(model.calls().len(), 5);
}

#[test]
fn a_call_has_one_deadline_and_a_longer_wait_parks_the_run() {
    on_each_wire(|wire| {
        let (world, _model) = scene(
            wire,
            [Reply::Hang, fix(), done()],
            json!({ "plan": "none", "maxSilenceMs": 3000 }),
        );
        let run = world.run().says("did not answer in 3s").ends("green");
        assert!(run["attempts"] == 2 && run["cost"]["reservedUsd"].as_f64() > Some(0.32));
    });
    let (world, model) = scene(
        CHAT,
        [fix(), Reply::RetryAfter("4".into()), done()],
        json!({ "plan": "none", "maxSilenceMs": 3000 }),
    );
    assert_eq!(
        world
            .run()
            .says("at no cost in attempts or time")
            .ends("green")["attempts"],
        1
    );
    assert_eq!(model.calls()[1].bytes, model.calls()[2].bytes);
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 30, max_shrink_iters: 20, rng_seed: RngSeed::Fixed(5), ..ProptestConfig::default() })]

    /// The server keeps its own bill, and charges in full for a reply that it breaks off or does
    /// not count.
    #[test]
    fn spending_never_passes_the_signed_cap(
        wire in prop::sample::select(vec![MESSAGES, CHAT, RESPONSES]),
        planned: bool,
        cents in 1..200u64,
        rates in [1..20u64, 20..200, 0..20, 0..40],
        bytes_per_token in 1..5u64,
        luck in prop::collection::vec((0..14u8, 0..=100u64, 0..=100u64, 0..=100u64), 1..30),
    ) {
        let mut world = crate::world();
        let bill = Arc::new(Mutex::new(0));
        let mut luck = luck.into_iter().cycle().enumerate();
        let billed = bill.clone();
        let model = Model::answering(move |request| {
            let (count, (kind, output, read, written)) = luck.next().unwrap();
            match kind {
                0 if count < 8 => return Reply::RetryAfter("0".into()),
                1 if count < 8 => return Reply::error(500, "api_error", "later"),
                _ => {}
            }
            let input = request.bytes.len() as u64 / bytes_per_token;
            let read = input * read / 100;
            let output = output_limit(request) * output / 100;
            let usage = [input - read - (input - read) * written / 100, output, read, (input - read) * written / 100];
            *billed.lock().unwrap() += usage.iter().zip(rates).map(|(tokens, rate)| tokens * rate).sum::<u64>();
            let reply = match kind {
                2 if count < 8 => return Reply::Broken,
                3 => return Reply::SayUncounted("Done.".into()),
                4 => Reply::CutOff(done().into()),
                _ if tools(request).is_empty() => Reply::say(plan(&[step("fix", "src", json!([{ "check": "suite" }]))]).to_string()),
                5 => done(),
                6 => Reply::tool("read", json!({ "path": "src/answer" })),
                _ => write("src/answer", &format!("{count}0\n").repeat(usize::from(kind) * 50)),
            };
            Reply::Using(usage, reply.into())
        });
        let price = json!({ "input": rates[0], "output": rates[1], "cacheRead": rates[2], "cacheWrite": rates[3] });
        sign(&mut world, wire, &model, json!({ "budgetUsd": cents as f64 / 100.0, "price": price, "plan": if planned { "auto" } else { "none" } }));
        let run = world.run().json();
        let micro = |key: &str| (run["cost"][key].as_f64().unwrap() * 1e6).round() as u64;
        let bill = *bill.lock().unwrap();
        let charged = micro("atLeastUsd") + micro("reservedUsd");
        prop_assert!(bill <= charged && charged <= cents * 10_000, "billed {bill}, charged {charged}");
        prop_assert!(run["cost"]["usd"].is_null() || bill == charged);
    }
}
