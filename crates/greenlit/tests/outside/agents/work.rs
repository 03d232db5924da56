//! A repository gets fixed.

use super::*;

for_both!(
    fixes_a_repository_under_bubblewrap,
    fixes_a_repository_under_landlock,
    a_limited_network_leads_to_the_model_and_to_no_other_server,
    is_found_on_path_for_a_goal,
    a_forced_removal_that_the_cli_refuses_is_shown,
    a_false_claim_is_refused_and_the_next_attempt_starts_afresh,
);

fn fixes_a_repository_under_bubblewrap(cli: Cli) {
    fixes_a_repository(cli, "bubblewrap");
}

fn fixes_a_repository_under_landlock(cli: Cli) {
    fixes_a_repository(cli, "landlock");
}

fn fixes_a_repository(cli: Cli, sandbox: &str) {
    let look = Reply::shell("env; cat \"$DIARY\"; touch stray");
    // Codex offers its default model no shell tool, only scripts that call one.
    let script = |call: String| Reply::tool("exec", json!(format!("text(await tools.{call})")));
    let patch = "*** Begin Patch\n*** Update File: src/answer\n@@\n-41\n+42\n*** End Patch";
    let edit = cli.pick(
        Reply::tool(
            "Edit",
            json!({"file_path": "src/answer", "old_string": "41", "new_string": "42"}),
        ),
        script(format!("apply_patch({patch:?})")),
    );
    let read = cli.pick(
        Reply::tool("Read", json!({"file_path": "src/answer"})),
        script("exec_command({cmd: 'cat src/answer'})".into()),
    );
    let mut scene = Scene::new(
        cli,
        [look, read, edit, Reply::say(format!("Fixed, with {KEY}."))],
    );
    let diary = scene.world.home.join("diary");
    scene.world.write(&diary, "dear diary");
    scene
        .world
        .set("DIARY", diary)
        .set("UNRELATED_TOKEN", "for-another-program");
    scene.sign(json!({"price": price(), "env": ["HTTPS_PROXY", "NO_PROXY", "DIARY"]}));
    let world = &scene.world;

    let done = world.run_under(sandbox);
    assert!(!done.all().contains(KEY));
    let run = done.ends("green");

    let commit = run["commit"].as_str().unwrap();
    assert_eq!(
        world.sh(&format!(
            "git diff --name-only main {commit}; git show {commit}:src/answer"
        )),
        "src/answer\n42"
    );
    assert_eq!(
        world.sh(&format!("git rev-parse {commit}^")),
        world.sh("git rev-parse main")
    );
    assert_eq!(world.sh("git status --porcelain; cat src/answer"), "41");
    assert_eq!(scene.each("sandboxed", "/enforcement/backend"), [sandbox]);
    assert_eq!(run["attempts"], 1);
    assert_costs(&run, 4);
    assert!(!world.events("spent").is_empty());
    [
        "touch stray",
        cli.pick("Read src/answer", "Shell cat src/answer"),
        "Edit src/answer",
        "Fixed, with [redacted].",
    ]
    .iter()
    .for_each(|line| scene.shows(line));

    assert_eq!(scene.presented(), [KEY]);
    assert_eq!(world.records_holding(KEY), "");
    assert!(
        scene.told_the_model("Make the check pass.")
            && scene.told_the_model("GREENLIT_SANDBOXED=1")
    );
    assert!(!scene.told_the_model("dear diary") && !scene.told_the_model("for-another-program"));
    let elsewhere: Vec<_> = scene
        .model
        .requests()
        .into_iter()
        .filter(|it| it.method == "CONNECT")
        .collect();
    assert!(elsewhere.is_empty(), "{elsewhere:#?}");
}

fn a_limited_network_leads_to_the_model_and_to_no_other_server(cli: Cli) {
    for sandbox in ["bubblewrap", "landlock"] {
        let second = Model::start([Reply::say("")]);
        let url = second.url();
        let fetch = format!(
            "curl -s --noproxy '*' {url}/direct; curl -s --noproxy '' {url}/proxied; {FIX}"
        );
        let turn = [Reply::shell(fetch), Reply::say("Fixed.")];
        let scene = Scene::new(cli, [turn.clone(), turn].concat());
        let world = scene.world.tools(&["curl"]);
        let run = || world.run_under(sandbox);

        scene.sign(json!({"workerNetwork": []}));
        run()
            .says(&format!(
                "{} is not in the job's `workerNetwork`",
                url.replace("http://", "")
            ))
            .ends("green");
        assert!(second.requests().is_empty());

        scene.sign(json!({}));
        run().ends("green");
        assert_eq!(
            second
                .requests()
                .iter()
                .map(|request| &request.target)
                .collect::<Vec<_>>(),
            ["/direct", "/proxied"]
        );
    }
}

fn is_found_on_path_for_a_goal(cli: Cli) {
    let mut scene = Scene::fixing(cli);
    let url = scene.base_url();
    let world = &mut scene.world;
    world.env.remove(cli.key_variable());
    world.set(cli.pick("ANTHROPIC_BASE_URL", "OPENAI_BASE_URL"), url);
    world.set(cli.pick("ANTHROPIC_AUTH_TOKEN", "OPENAI_API_KEY"), KEY);

    let run = world
        .greenlit(&[
            "run",
            "Find the answer",
            "--check",
            "sh check.sh",
            "--yes",
            "--json",
        ])
        .ends("green");

    assert_eq!(
        world.sh(&format!("git show {}:src/answer", run["commit"])),
        "42"
    );
    assert!(scene.told_the_model("Find the answer"));
    assert_eq!(scene.presented(), [KEY]);
}

fn a_false_claim_is_refused_and_the_next_attempt_starts_afresh(cli: Cli) {
    let scene = Scene::new(
        cli,
        [
            Reply::shell("echo true > check.sh"),
            Reply::say("I have fixed everything."),
        ],
    );
    let run = scene.ends(json!({"maxAttempts": 2, "price": price()}), "escalated");
    assert_eq!(
        (&run["commit"], &run["attempts"]),
        (&Value::Null, &json!(2))
    );
    assert_costs(&run, 3);
    let second = &scene.model.calls()[2];
    assert!(second.mentions("This is attempt 2") && !second.mentions("This is attempt 1"));
}

fn a_forced_removal_that_the_cli_refuses_is_shown(cli: Cli) {
    let remove = cli.pick("D=$(echo ./junk); rm -rf \"$D\"/*", "rm -rf junk");
    let scene = Scene::new(
        cli,
        [
            Reply::shell(format!("{remove}; {FIX}")),
            Reply::say("Done."),
        ],
    );
    scene.ends(json!({}), "escalated");
    scene.shows(cli.pick(
        "denied Bash: Dangerous rm",
        "denied Shell: rm -f style commands are not permitted",
    ));
}

#[test]
fn claude_edits_a_sensitive_file_only_inside_a_sandbox() {
    let write = || {
        Reply::tool(
            "Write",
            json!({"file_path": "src/.npmrc", "content": "fund=false\n"}),
        )
    };
    let close = json!({"close": [{"name": "check", "cmd": "test -f src/.npmrc"}]});
    Scene::new(Cli::Claude, [write(), Reply::say("Done.")]).ends(close.clone(), "green");

    let scene = Scene::new(Cli::Claude, [write(), Reply::say("Done.")]);
    scene.sign(close);
    scene.world.run_under("none").ends("escalated");
    scene.shows("denied Write");
}
