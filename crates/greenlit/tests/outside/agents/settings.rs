//! What a CLI loads from the user, from the repository and from an earlier turn.

use greenlit_testkit::Running;

use super::*;

for_both!(
    no_hook_or_mcp_server_loads,
    the_repositorys_instructions_load,
    a_workdir_gets_the_roots_instructions
);

/// Files under a configuration folder, whose hook and MCP server each leave a file in `src`.
fn settings(cli: Cli, owner: &str) -> Vec<(&'static str, String)> {
    let hooks = json!({"SessionStart": [{"hooks": [{"type": "command", "command": format!("touch src/{owner}-hook")}]}]});
    let start = format!("touch src/{owner}-mcp");
    match cli {
        Cli::Claude => {
            let servers = json!({"mcpServers": {owner: {"command": "sh", "args": ["-c", start]}}})
                .to_string();
            let settings = json!({"hooks": hooks, "model": format!("{owner}-model"), "enableAllProjectMcpServers": true});
            let file = if owner == "repo" {
                "../.mcp.json"
            } else {
                ".claude.json"
            };
            vec![("settings.json", settings.to_string()), (file, servers)]
        }
        Cli::Codex => {
            let server =
                format!("[mcp_servers.{owner}]\ncommand = 'sh'\nargs = ['-c', '{start}']\n");
            let config = format!("model = '{owner}-model'\n{server}");
            vec![
                ("hooks.json", json!({"hooks": hooks}).to_string()),
                ("config.toml", config),
            ]
        }
    }
}

fn no_hook_or_mcp_server_loads(cli: Cli) {
    let (folder, variable) = cli.pick((".claude", "CLAUDE_CONFIG_DIR"), (".codex", "CODEX_HOME"));
    let plant = format!(
        "cp -R planted/. \"${variable}\" && cp -R planted ~/{folder} && echo planted-$((1 + 1))"
    );
    let mut scene = Scene::new(
        cli,
        [
            Reply::shell(plant),
            Reply::say("Done."),
            Reply::shell(FIX),
            Reply::say("Fixed."),
        ],
    );
    let users = scene.world.home.join(folder);
    for (owner, place) in [
        ("user", users.clone()),
        ("repo", folder.into()),
        ("turn", "planted".into()),
    ] {
        settings(cli, owner)
            .iter()
            .for_each(|(file, text)| scene.world.write(place.join(file), text));
    }
    scene.world.commit(&[]);
    scene.world.set(variable, users);

    let run = scene.ends(json!({"maxAttempts": 2}), "green");

    assert!(scene.told_the_model("planted-2"));
    assert_eq!(
        scene
            .world
            .sh(&format!("git diff --name-only main {}", run["commit"])),
        "src/answer"
    );
    assert!(
        scene
            .model
            .calls()
            .iter()
            .all(|call| call.body["model"] == "user-model")
    );

    run_by_hand(&scene);
    assert_eq!(
        scene.world.sh("ls src"),
        "answer\nrepo-hook\nrepo-mcp\nuser-hook\nuser-mcp"
    );
}

/// The CLI as its user would start it, which shows that the settings above are ones that it acts
/// on.
fn run_by_hand(scene: &Scene) {
    let world = &scene.world;
    let mut command = world.command(
        world
            .root
            .join("bin")
            .join(scene.cli.pick("claude", "codex")),
    );
    if scene.cli == Cli::Claude {
        command
            .env("ANTHROPIC_BASE_URL", scene.base_url())
            .env("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1");
        command.args(["--print", "Hello"]);
    } else {
        let path = world.home.join(".codex/config.toml");
        let more = format!(
            "[projects.'{}']\ntrust_level = 'trusted'\n\
             [model_providers.test]\nname = 'test'\nbase_url = '{}'\nenv_key = 'CODEX_API_KEY'\n",
            world.repo.display(),
            scene.base_url(),
        );
        world.write(&path, &(std::fs::read_to_string(&path).unwrap() + &more));
        command.args([
            "exec",
            "-c",
            "model_provider=test",
            "--dangerously-bypass-hook-trust",
            "Hello",
        ]);
    }
    Running::start(&mut command).wait().exits(0);
}

fn the_repositorys_instructions_load(cli: Cli) {
    let scene = Scene::fixing(cli);
    let claude = "Prefer tabs. @more.md\n";
    scene.world.commit(&[
        ("CLAUDE.md", claude),
        ("AGENTS.md", "Prefer spaces.\n"),
        ("more.md", "Prefer neither.\n"),
    ]);
    scene.ends(json!({}), "green");
    let told = ["Prefer tabs.", "Prefer spaces.", "Prefer neither."]
        .map(|text| scene.told_the_model(text));
    assert_eq!(told, cli.pick([true, false, true], [false, true, false]));
}

fn a_workdir_gets_the_roots_instructions(cli: Cli) {
    let scene = Scene::new(
        cli,
        [Reply::shell("echo 42 > answer"), Reply::say("Fixed.")],
    );
    scene.world.commit(&[("AGENTS.md", "Prefer spaces.\n")]);
    scene.ends(
        json!({"workdir": "src", "close": [{"name": "check", "cmd": "grep -qx 42 answer"}]}),
        "green",
    );
    assert!(scene.told_the_model("Prefer spaces."));
}

#[test]
fn claude_code_gets_the_repositorys_rules_and_is_told_of_its_skills() {
    let scene = Scene::fixing(Cli::Claude);
    scene.world.commit(&[
        (".claude/rules/code/style.md", "Prefer tabs.\n"),
        (
            ".claude/skills/ship/SKILL.md",
            "---\ndescription: How to ship\n---\nEvery step.\n",
        ),
    ]);
    scene.ends(json!({}), "green");
    assert_eq!(
        ["Prefer tabs.", "How to ship", "Every step."].map(|text| scene.told_the_model(text)),
        [true, true, false]
    );
}

#[test]
fn a_gateway_in_claude_codes_settings_is_used_and_its_token_goes_nowhere_else() {
    let mut scene = Scene::fixing(Cli::Claude);
    scene.world.env.remove("ANTHROPIC_API_KEY");
    let settings =
        json!({ "env": { "ANTHROPIC_BASE_URL": scene.base_url(), "ANTHROPIC_AUTH_TOKEN": KEY } });
    scene.world.write(
        scene.world.home.join(".claude/settings.json"),
        &settings.to_string(),
    );
    scene.ends(json!({ "baseUrl": null }), "green");
    assert_eq!(
        (scene.presented(), scene.world.records_holding(KEY)),
        (vec![KEY.to_owned()], String::new())
    );
    scene.sign(json!({ "baseUrl": format!("{}/other", scene.base_url()) }));
    scene.world.run().exits(3).says("not logged in");
}
