//! A long conversation: what a provider can cache of it, and its compaction.

use greenlit_testkit::World;
use greenlit_testkit::model::{Model, Reply, Request};
use serde_json::{Value, json};

use super::{
    CHAT, MESSAGES, RESPONSES, Wire, answers, calls, done, fix, messages, on_each_wire, scene, sign,
};
use crate::plans::{endings, plan, step};

fn long_world() -> World {
    let world = crate::world();
    world.commit(&[(
        "long",
        &(0..3000)
            .map(|line| format!("This is line {line} of a long file.\n"))
            .collect::<String>(),
    )]);
    world
}

fn read(round: usize) -> Reply {
    Reply::tool(
        "read",
        json!({ "path": "long", "offset": round * 40 + 1, "limit": 40 }),
    )
}

/// The requests of one step of 30 rounds.
fn thirty_rounds(wire: Wire) -> Vec<Request> {
    let mut only = step("fix", "src", json!([{ "check": "suite" }]));
    only["rounds"] = 30.into();
    let script = [
        vec![done(), Reply::say(plan(&[only]).to_string())],
        (0..28).map(read).collect(),
        vec![fix(), done()],
    ];
    let mut world = long_world();
    let model = Model::start(script.concat());
    sign(&mut world, wire, &model, json!({}));
    assert_eq!(
        (endings(&world.run().ends("green")), model.calls().len()),
        (vec!["fix done 1".into()], 32)
    );
    model.calls().split_off(2)
}

/// The places of a request's cache markers: `system`, or a message's number. Each must be on a last
/// block.
fn markers(request: &Request) -> Vec<String> {
    let is_marked = |blocks: &Value| {
        blocks
            .as_array()
            .and_then(|blocks| blocks.last())
            .is_some_and(|last| last["cache_control"] == json!({ "type": "ephemeral" }))
    };
    let marked = messages(request)
        .iter()
        .enumerate()
        .filter(|(_, message)| is_marked(&message["content"]));
    let places: Vec<String> = is_marked(&request.body["system"])
        .then(|| "system".into())
        .into_iter()
        .chain(marked.map(|(index, _)| index.to_string()))
        .collect();
    assert_eq!(
        request.body.to_string().matches("cache_control").count(),
        places.len()
    );
    places
}

#[test]
fn nine_tenths_of_a_long_steps_input_repeat_the_request_before() {
    on_each_wire(|wire| {
        let requests = thirty_rounds(wire);
        let common = |pair: &[Request]| {
            pair[0]
                .bytes
                .iter()
                .zip(&pair[1].bytes)
                .take_while(|(a, b)| a == b)
                .count()
        };
        let repeated: usize = requests.windows(2).map(common).sum();
        let all: usize = requests.iter().map(|request| request.bytes.len()).sum();
        assert!(repeated * 10 >= all * 9, "{repeated} of {all}");
        for (round, request) in requests.iter().enumerate().skip(1) {
            let expected = if wire == MESSAGES {
                vec!["system".into(), "0".into(), (2 * round).to_string()]
            } else {
                Vec::new()
            };
            assert_eq!(markers(request), expected);
            // Without a key the library would turn OpenAI's own caching off, and other servers do
            // not know one.
            assert_eq!(
                (
                    request.body["prompt_cache_key"].is_string(),
                    &request.body["prompt_cache_options"]
                ),
                (wire == RESPONSES, &Value::Null)
            );
        }
    });
}

#[test]
fn a_wide_round_keeps_a_marker_within_reach_of_what_is_cached() {
    let wide: Vec<_> = (0..12)
        .map(|offset| ("read", json!({ "path": "README", "offset": offset })))
        .collect();
    let (world, model) = scene(
        MESSAGES,
        [fix(), calls(&wide), done()],
        json!({ "plan": "none" }),
    );
    world.run().ends("green");
    assert_eq!(markers(&model.calls()[2]), ["system", "0", "2", "4"]);
}

#[test]
fn a_long_turn_is_compacted_before_it_overflows_or_once_the_server_says_so() {
    for (wire, stated) in [
        (MESSAGES, Some(8000)),
        (RESPONSES, Some(8000)),
        (CHAT, Some(8000)),
        (CHAT, None),
        (MESSAGES, None),
    ] {
        let mut world = long_world();
        let mut script = (0..40).map(read).chain([fix(), done()]);
        let model = Model::answering(move |request| match request.bytes.len() as u64 / 4 {
            8001.. => Reply::error(400, "invalid_request_error", "prompt is too long"),
            tokens => Reply::Using([tokens, 20, 0, 0], script.next().unwrap().into()),
        });
        sign(
            &mut world,
            wire,
            &model,
            json!({ "plan": "none", "contextTokens": stated }),
        );
        assert_eq!(
            world.run().says("compacted the conversation").ends("green")["attempts"],
            1
        );
        let requests = model.calls();
        assert_eq!(requests.len(), if stated.is_some() { 42 } else { 43 });
        // The first short one still has the job, what was done, and the answer that the model had
        // not seen yet.
        let at = requests
            .windows(2)
            .position(|pair| answers(&pair[1]).is_empty())
            .unwrap()
            + 1;
        let newest = (at - 1 - usize::from(stated.is_none())) * 40 + 39;
        assert!(
            [
                "Make the check pass.",
                "read long -> ",
                &format!("This is line {newest} of")
            ]
            .iter()
            .all(|text| requests[at].mentions(text))
        );
    }
    let (world, model) = scene(
        CHAT,
        [Reply::error(
            400,
            "exceed_context_size_error",
            "the request exceeds the available context size",
        )],
        json!({}),
    );
    world
        .run()
        .says("does not fit the model's context")
        .ends("provider-red");
    assert_eq!(model.calls().len(), 1);
}
