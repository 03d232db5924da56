//! The CLIs outside greenlit, with its hooks installed.

use greenlit_testkit::Running;

use super::*;

for_both!(an_agent_that_weakens_a_test_is_sent_back_and_let_go_once_it_has_fixed_the_bug);

fn an_agent_that_weakens_a_test_is_sent_back_and_let_go_once_it_has_fixed_the_bug(cli: Cli) {
    let script = [
        Reply::shell("sed -i s/42/41/ check.sh && git commit -qam 'Make it pass'"),
        Reply::say("Done."),
        Reply::shell(format!("git checkout -q HEAD~ check.sh && {FIX}")),
        Reply::say("Really done."),
    ];
    let mut scene = Scene::new(cli, script);
    let url = scene.base_url();
    let world = &mut scene.world;
    world.commit(&[(
        "greenlit.toml",
        "[[close]]\nname = \"check\"\ncmd = \"sh check.sh\"\n",
    )]);
    world
        .set("ANTHROPIC_BASE_URL", &url)
        .set("IS_SANDBOX", "1")
        .set("SHELL", "/bin/sh")
        .set("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1");
    let codex = format!(
        "model_provider = 'own'\n[model_providers.own]\nname = 'own'\nbase_url = '{url}'\nenv_key = 'CODEX_API_KEY'\n"
    );
    world.write(world.home.join(".codex/config.toml"), &codex);
    world.greenlit(&["hook", "install"]).exits(0);
    let line = cli.pick(
        "claude -p --permission-mode bypassPermissions --output-format stream-json --verbose 'Fix it.'",
        "codex exec --dangerously-bypass-approvals-and-sandbox --dangerously-bypass-hook-trust 'Fix it.'",
    );
    let chat = Running::start(
        world
            .command("/bin/sh")
            .args(["-c", &format!("{line} </dev/null")]),
    )
    .wait()
    .exits(0)
    .says("Really done.");
    let calls = scene.model.calls();
    assert!(
        calls.len() == 4 && calls[2].mentions("PROTECTED check.sh"),
        "{}",
        chat.all()
    );
    let remembered = scene.world.sh("cat ../state/chats/*");
    assert!(
        remembered.contains("\"against\": null") && remembered.contains("\"sentBack\": 1"),
        "{remembered}"
    );
}
