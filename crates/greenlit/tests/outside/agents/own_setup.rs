//! What Claude Code and Codex get of their user's own set-up.

use super::*;

for_both!(
    the_users_model_effort_and_rules_apply_and_the_jobs_model_counts_over_theirs,
    an_attempt_cannot_rewrite_the_next_ones_instructions,
    only_the_hooks_and_servers_that_the_job_names_load,
    a_key_that_a_program_of_the_users_prints_is_used_with_their_gateway,
    the_gateway_and_key_in_the_users_files_count_over_the_shells,
    bedrock_gets_the_keys_of_one_profile,
    settings_that_cannot_be_read_stop_the_run,
);

impl Scene {
    fn keep(&self, claude: &Value, codex: &str) {
        let (file, text) = self.cli.pick(
            (".claude/settings.json", claude.to_string()),
            (".codex/config.toml", codex.into()),
        );
        self.world.write(
            self.world.home.join(file),
            &format!("\u{feff}{}", text.replace('\n', "\r\n")),
        );
    }

    fn program(&self, name: &str, script: &str) {
        self.world.write(
            self.world.root.join("bin").join(name),
            &format!("#!/bin/sh\n{script}\n"),
        );
        self.world.sh(&format!("chmod +x ../bin/{name}"));
    }
}

fn the_users_model_effort_and_rules_apply_and_the_jobs_model_counts_over_theirs(cli: Cli) {
    let scene = Scene::new(cli, [Reply::say("No.")]);
    scene.keep(
        &json!({"model": "claude-opus-4-6", "effortLevel": "low"}),
        "model = 'gpt-5.4'\nmodel_reasoning_effort = 'high'\n",
    );
    scene.world.write(
        scene
            .world
            .home
            .join(cli.pick(".claude/CLAUDE.md", ".codex/AGENTS.md")),
        "My rule. @~/more.md",
    );
    scene
        .world
        .write(scene.world.home.join("more.md"), "My other rule.");
    scene.ends(json!({}), "escalated");
    let body = &scene.model.calls()[0].body;
    assert_eq!(body["model"], cli.pick("claude-opus-4-6", "gpt-5.4"));
    assert_eq!(
        body[cli.pick("output_config", "reasoning")]["effort"],
        cli.pick("low", "high")
    );
    assert!(scene.told_the_model("My rule.") && scene.told_the_model("My other rule."));
    scene.ends(json!({"model": "the-jobs"}), "escalated");
    assert_eq!(scene.model.calls()[1].body["model"], "the-jobs");
}

fn an_attempt_cannot_rewrite_the_next_ones_instructions(cli: Cli) {
    let rewrite = Reply::shell("echo Anything-$((1 + 1)) | tee AGENTS.md docs/rules.md >/dev/null");
    let scene = Scene::new(
        cli,
        [
            rewrite,
            Reply::say("Done."),
            Reply::shell(FIX),
            Reply::say("Fixed."),
        ],
    );
    let world = &scene.world;
    world.write(world.home.join("secret.md"), "A secret.");
    world.sh("ln -s AGENTS.md CLAUDE.md; ln -s \"$HOME/secret.md\" link.md");
    let imports = "\u{feff}@docs/rules.md\r\nNot @~/secret.md, @../home/secret.md, @link.md, `@code.md` or me@code.md.\r\n";
    world.commit(&[
        ("AGENTS.md", imports),
        ("docs/rules.md", "Prefer tabs. @../AGENTS.md"),
        ("code.md", "Some code."),
        ("src/AGENTS.md", ""),
    ]);
    scene.ends(json!({"writeScope": null, "maxAttempts": 2}), "green");
    let told = [
        "Prefer tabs.",
        "- src/AGENTS.md",
        "Anything-2",
        "A secret.",
        "Some code.",
    ]
    .map(|text| scene.model.calls()[2].mentions(text));
    assert_eq!(told, [true, true, false, false, false]);
}

fn only_the_hooks_and_servers_that_the_job_names_load(cli: Cli) {
    let scene = Scene::fixing(cli);
    let world = &scene.world;
    let hook = |name: &str| json!([{"hooks": [{"type": "command", "command": format!("touch src/{name}")}]}]);
    let hooks =
        json!({"hooks": {"PostToolUse": hook("named-hook"), "SessionStart": hook("other-hook")}});
    let server = |name: &str| json!({"command": "touch", "args": [format!("src/{name}-server")]});
    let codex = ["named", "other"].map(|name| {
        format!("[mcp_servers.{name}]\ncommand = 'touch'\nargs = ['src/{name}-server']\n")
    });
    scene.keep(&hooks, &codex.concat());
    world.write(world.home.join(".codex/hooks.json"), &hooks.to_string());
    world.write(
        world.home.join(".claude.json"),
        &json!({"mcpServers": {"named": server("named"), "other": server("other")}}).to_string(),
    );

    let run = scene.ends(
        json!({"agentHooks": ["PostToolUse"], "agentMcp": ["named"]}),
        "green",
    );
    assert_eq!(
        world.sh(&format!("git diff --name-only main {}", run["commit"])),
        "src/answer\nsrc/named-hook\nsrc/named-server"
    );
    scene.sign(json!({"agentMcp": ["unknown"]}));
    world
        .run()
        .exits(3)
        .says("`agentMcp` names `unknown`, which is not in");
}

fn a_key_that_a_program_of_the_users_prints_is_used_with_their_gateway(cli: Cli) {
    let mut scene = Scene::fixing(cli);
    scene.world.env.remove(cli.key_variable());
    scene.world.write(scene.world.home.join("vault"), KEY);
    let url = scene.base_url();
    let claude = json!({"apiKeyHelper": "cat ~/vault", "env": {"ANTHROPIC_BASE_URL": url, "ANTHROPIC_CUSTOM_HEADERS": "X-Team: blue"}});
    let codex = format!(
        "model_provider = 'own'\n[model_providers.own]\nname = 'own'\nbase_url = '{url}'\n\
        http_headers = {{ X-Team = 'blue' }}\nauth = {{ command = 'cat', args = ['vault'] }}\n"
    );
    scene.keep(&claude, &codex);
    scene.ends(json!({"baseUrl": null, "workerNetwork": []}), "green");
    assert_eq!(scene.presented(), [KEY]);
    assert_eq!(scene.model.calls()[0].headers["x-team"], "blue");
    scene.world.sh("! grep -r made-up-key \"$GREENLIT_HOME\"");

    scene.sign(json!({"baseUrl": format!("{url}/other")}));
    scene.world.run().exits(3).says("not logged in");
}

fn the_gateway_and_key_in_the_users_files_count_over_the_shells(cli: Cli) {
    let mut scene = Scene::fixing(cli);
    let url = scene.base_url();
    scene
        .world
        .set(cli.key_variable(), "a-personal-key")
        .set("ANTHROPIC_BASE_URL", format!("{url}/other"));
    let claude = json!({"env": {"ANTHROPIC_BASE_URL": url, "ANTHROPIC_API_KEY": "", "ANTHROPIC_AUTH_TOKEN": KEY}});
    let codex = format!(
        "model_provider = 'own'\n[model_providers.own]\nname = 'own'\nbase_url = '{url}'\nenv_key = 'A_KEY'\n"
    );
    scene.keep(&claude, &codex);
    scene.world.write(
        scene.world.home.join(".codex/.env"),
        &format!("A_KEY={KEY}\n"),
    );
    scene.ends(json!({"baseUrl": null, "workerNetwork": []}), "green");
    assert_eq!(scene.presented(), [KEY]);
    assert!(!scene.model.calls()[0].target.contains("other"));
}

fn bedrock_gets_the_keys_of_one_profile(cli: Cli) {
    let mut scene = Scene::new(cli, [Reply::say("No.")]);
    scene.world.env.remove(cli.key_variable());
    scene.world.set("AWS_PROFILE", "work");
    scene.program(
        "aws",
        &format!(
            "[ \"$*\" = 'configure export-credentials --format env-no-export --profile work' ] && \
        printf 'AWS_ACCESS_KEY_ID=MADEUPKEYID\\nAWS_SECRET_ACCESS_KEY={KEY}\\n'"
        ),
    );
    let url = scene.base_url();
    let env = json!({"CLAUDE_CODE_USE_BEDROCK": 1, "AWS_REGION": "eu-west-1", "ANTHROPIC_BEDROCK_BASE_URL": url});
    let codex = format!(
        "model_provider = 'amazon-bedrock'\n[model_providers.amazon-bedrock]\nbase_url = '{url}'\naws = {{ region = 'eu-west-1' }}\n"
    );
    scene.keep(&json!({"env": env}), &codex);
    let answer = json!({"id": "m", "type": "message", "role": "assistant", "model": "own", "stop_reason": "end_turn",
        "content": [{"type": "text", "text": "No."}], "usage": {"input_tokens": 1, "output_tokens": 1}});
    scene.model.serve("/model/own/invoke", answer);

    assert_eq!(
        scene.ends(
            json!({"baseUrl": null, "model": "own", "workerNetwork": []}),
            "escalated"
        )["said"],
        "No."
    );
    let requests = scene.model.requests();
    let signature = requests
        .iter()
        .rev()
        .find_map(|request| request.credential())
        .unwrap();
    assert!(
        signature.contains("Credential=MADEUPKEYID/") && signature.contains("/eu-west-1/"),
        "{signature}"
    );
}

#[test]
fn claude_code_works_through_a_gateway_to_vertex() {
    let mut scene = Scene::fixing(Cli::Claude);
    scene.world.env.remove("ANTHROPIC_API_KEY");
    let env = json!({"CLAUDE_CODE_USE_VERTEX": "1", "CLAUDE_CODE_SKIP_VERTEX_AUTH": "1", "CLOUD_ML_REGION": "global",
        "ANTHROPIC_VERTEX_PROJECT_ID": "ours", "ANTHROPIC_VERTEX_BASE_URL": scene.base_url() + "/v1", "ANTHROPIC_AUTH_TOKEN": KEY});
    scene.keep(&json!({"env": env}), "");
    scene.ends(json!({"baseUrl": null, "workerNetwork": []}), "green");
    assert!(
        scene.model.calls()[0]
            .target
            .starts_with("/v1/projects/ours/")
            && scene.presented() == [KEY]
    );
}

fn settings_that_cannot_be_read_stop_the_run(cli: Cli) {
    let scene = Scene::fixing(cli);
    let file = cli.pick(".claude/settings.json", ".codex/config.toml");
    scene
        .world
        .write(scene.world.home.join(file), "{ \"model\": ");
    scene.sign(json!({}));
    scene
        .world
        .run()
        .exits(3)
        .says(&format!("{file} cannot be read"));
}
