//! The CLIs outside greenlit, handing a job to an unattended run.

use greenlit_testkit::Running;

use super::*;

for_both!(an_agent_drafts_a_job_that_only_the_person_signs_and_reads_its_result);

fn call(cli: Cli, tool: &str, arguments: Value) -> Reply {
    Reply::tool(
        format!("mcp__greenlit{}{tool}", cli.pick("-chat__", "_chat.")),
        arguments,
    )
}

fn an_agent_drafts_a_job_that_only_the_person_signs_and_reads_its_result(cli: Cli) {
    let goal = "Make the answer 42; it's $wrong";
    let script = [
        call(
            cli,
            "propose",
            json!({"goal": goal, "intent": "fix", "checks": ["sh check.sh"]}),
        ),
        call(cli, "start", json!({"job": "job.toml"})),
        Reply::say("Please sign."),
        call(cli, "result", json!({"waitSeconds": 50})),
        Reply::say("It passed."),
    ];
    let mut scene = Scene::new(cli, script);
    let url = scene.base_url();
    let world = &mut scene.world;
    let job = "schema = 'job-v1'\njob = 'own'\ngoal = 'x'\nprovider = 'command'\ncommand = ['sh']\nbudgetUsd = 1\nclose = [{name = 'a', cmd = 'false'}]\n";
    world.commit(&[("job.toml", job)]);
    world.link("greenlit", env!("CARGO_BIN_EXE_greenlit").as_ref());
    world
        .set("ANTHROPIC_BASE_URL", &url)
        .set("IS_SANDBOX", "1")
        .set("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1");
    let codex = format!(
        "model_provider = 'own'\n[mcp_servers.greenlit]\ncommand = 'the-users-own'\nenabled = false\n[model_providers.own]\nname = 'own'\nbase_url = '{url}'\nenv_key = 'CODEX_API_KEY'\n"
    );
    world.write(world.home.join(".codex/config.toml"), &codex);
    world
        .greenlit(&["config", "set", "agent", &format!("sh -c '{FIX}'")])
        .exits(0);
    world.greenlit(&["skill", "install"]).exits(0);
    world.greenlit(&["skill", "install"]).exits(0);
    let line = cli.pick(
        "claude -p --permission-mode bypassPermissions",
        "codex exec --dangerously-bypass-approvals-and-sandbox",
    );
    let chat = || {
        Running::start(
            world
                .command("/bin/sh")
                .args(["-c", &format!("{line} 'Hand it over.' </dev/null")]),
        )
        .wait()
        .exits(0)
    };

    chat().says("Please sign.");
    let calls = scene.model.calls();
    assert!(calls[0].mentions(cli.pick("Hand long, checkable coding work", "greenlit/SKILL.md")));
    assert!(
        calls[2].mentions("unapproved-spec"),
        "{:#}",
        calls[2].body[cli.pick("messages", "input")]
    );
    assert_eq!(world.greenlit(&["runs", "--json"]).json(), json!([]));
    let command = command_in(&calls[1].body).expect("the agent is given a command");
    world.sh(&command.replace("--detach", "--detach --yes"));

    chat().says("It passed.");
    assert!(scene.model.calls()[4].mentions("passed every stage"));
    assert_eq!(
        world.greenlit(&["show", "--json"]).ends("green")["goal"],
        goal
    );
    world.greenlit(&["skill", "remove"]).exits(0);
    let settings = world.sh(&format!(
        "cat {}; ls ~/.*/skills",
        cli.pick("~/.claude.json", "~/.codex/config.toml")
    ));
    assert!(
        !settings.contains("greenlit-chat")
            && (cli == Cli::Claude || settings.contains("the-users-own"))
            && !settings.ends_with("greenlit"),
        "{settings}"
    );
}

/// The tool's answer is JSON inside a string, perhaps after a heading.
fn command_in(value: &Value) -> Option<String> {
    match value {
        Value::Object(table) if table.contains_key("terms") => {
            table["command"].as_str().map(str::to_owned)
        }
        Value::Object(table) => table.values().find_map(command_in),
        Value::Array(items) => items.iter().find_map(command_in),
        Value::String(text) => command_in(
            &serde_json::Deserializer::from_str(&text[text.find('{')?..])
                .into_iter()
                .next()?
                .ok()?,
        ),
        _ => None,
    }
}
