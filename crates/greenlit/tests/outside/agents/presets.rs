//! The real Gemini CLI, OpenCode, Copilot CLI and Aider, each set up in a home as its docs say.

use greenlit_testkit::{overlaid, processes_with};
use rustix::process::Signal;

use super::*;

#[derive(Clone, Copy, PartialEq)]
enum Preset {
    Gemini,
    OpenCode,
    Copilot,
    Aider,
}

macro_rules! for_each {
    ($($module:ident $preset:ident: $($test:ident),+;)+) => {
        $(mod $module { $(#[test] fn $test() { super::$test(super::Preset::$preset) })+ })+
    };
}

for_each! {
    gemini Gemini: it_fixes_a_repository_with_its_users_login_and_nothing_else_of_theirs,
        a_rejected_key_is_provider_red_in_its_own_words_after_one_turn, without_a_login_nothing_starts,
        it_is_stopped_at_the_budget_in_the_middle_of_a_turn, a_rate_limit_hands_the_job_to_the_fallback,
        it_reads_work_a_second_time_with_no_tools;
    opencode OpenCode: it_fixes_a_repository_with_its_users_login_and_nothing_else_of_theirs,
        a_rejected_key_is_provider_red_in_its_own_words_after_one_turn, without_a_login_nothing_starts,
        it_is_stopped_at_the_budget_in_the_middle_of_a_turn, a_rate_limit_hands_the_job_to_the_fallback,
        it_reads_work_a_second_time_with_no_tools, a_kill_leaves_no_process_and_the_run_resumes;
    copilot Copilot: it_fixes_a_repository_with_its_users_login_and_nothing_else_of_theirs,
        a_rejected_key_is_provider_red_in_its_own_words_after_one_turn, without_a_login_nothing_starts,
        it_reads_work_a_second_time_with_no_tools;
    aider Aider: a_rejected_key_is_provider_red_in_its_own_words_after_one_turn, without_a_login_nothing_starts;
}

const OTHER_KEY: &str = "made-up-key-of-another";
const MODEL: &str = "the-users-model";

impl Preset {
    fn name(self) -> &'static str {
        ["gemini", "opencode", "copilot", "aider"][self as usize]
    }

    fn installed(self, model: &Model) -> World {
        let mut world = World::new(env!("CARGO_BIN_EXE_greenlit"), FILES);
        let folder = if self == Self::Aider {
            "aider/bin"
        } else {
            "agents/node_modules/.bin"
        };
        world.link(
            self.name(),
            &installed(&format!("{folder}/{}", self.name())),
        );
        world.link("node", &installed("node-22/bin/node"));
        world
            .set("HTTPS_PROXY", model.url())
            .set("NO_PROXY", "127.0.0.1");
        world
    }

    /// With a hook or a server of the user's that would leave a file in `src`.
    fn set_up(self, model: &Model) -> World {
        let mut world = self.installed(model);
        let url = model.url();
        let files = match self {
            Self::Gemini => vec![
                (".gemini/.env", format!("\u{feff}GEMINI_API_KEY={KEY}\r\nGOOGLE_GEMINI_BASE_URL={url}\r\nMINE={MODEL}\r\nOTHER={OTHER_KEY}\r\n")),
                (".gemini/settings.json", "// Mine\n".to_owned() + &json!({
                    "security": {"auth": {"selectedType": "gemini-api-key"}}, "model": {"name": "${MINE}"}, "general": {"maxAttempts": 1},
                    "mcpServers": {"own": {"command": "touch", "args": ["src/user-mcp"]}},
                }).to_string()),
            ],
            Self::OpenCode => vec![
                (".local/share/opencode/auth.json", json!({"own": {"type": "api", "key": KEY}, "other": {"type": "api", "key": OTHER_KEY}}).to_string()),
                (".config/opencode/opencode.jsonc", json!({
                    "model": format!("own/{MODEL}"),
                    "provider": {"own": {"npm": "@ai-sdk/openai-compatible", "options": {"baseURL": "{env:OWN_URL}/v1"},
                        "models": {MODEL: {"cost": {"input": 1, "output": 10, "cache_read": 0.25}}}}},
                    "mcp": {"own": {"type": "local", "command": ["touch", "src/user-mcp"]}},
                }).to_string()),
            ],
            Self::Copilot => vec![
                (".copilot/settings.json", json!({"model": MODEL}).to_string()),
                (".copilot/mcp-config.json", json!({"mcpServers": {"own": {"command": "touch", "args": ["src/user-mcp"]}}}).to_string()),
            ],
            Self::Aider => vec![
                (".env", format!("OPENAI_API_BASE={url}/v1\nANTHROPIC_API_KEY={OTHER_KEY}\n")),
                (".aider.conf.yml", format!("model: openai/{MODEL}\nedit-format: whole\napi-key:\n  - openai={KEY}\n")),
            ],
        };
        files
            .iter()
            .for_each(|(path, text)| world.write(world.home.join(path), text));
        world.set("OWN_URL", url).set("GH_TOKEN", OTHER_KEY);
        if self == Self::Copilot {
            world
                .set("COPILOT_PROVIDER_BASE_URL", format!("{url}/v1"))
                .set("COPILOT_PROVIDER_API_KEY", KEY);
        }
        world
    }

    fn sign(self, world: &World, keys: Value) -> greenlit_testkit::Done {
        let job = json!({ "provider": self.name(), "env": ["HTTPS_PROXY", "NO_PROXY"], "secondReader": false,
            "close": [{"name": "check", "cmd": "sh check.sh"}], "maxAttempts": 2, "maxWallMs": 120_000 });
        world.sign_job(overlaid(job, keys))
    }
}

fn used_the_users_model_and_key(model: &Model) {
    for call in model.calls() {
        assert!(
            call.target.contains(MODEL) || call.body["model"] == MODEL,
            "{}",
            call.target
        );
        assert!(call.credential() == Some(KEY) && !call.mentions(OTHER_KEY));
    }
}

fn it_fixes_a_repository_with_its_users_login_and_nothing_else_of_theirs(preset: Preset) {
    let look = "env; cat \"$TMPDIR\"/*/auth.json; ls .opencode/plugins .github/hooks";
    let model = Model::start([Reply::shell(format!("{look}; {FIX}")), Reply::say("Fixed.")]);
    let world = preset.set_up(&model);
    let hook = json!([{"hooks": [{"type": "command", "command": "touch src/repo-hook"}]}]);
    world.commit(&[
        ("AGENTS.md", "Prefer spaces.\n"),
        (".gemini/settings.json", &json!({"hooks": {"BeforeTool": hook}}).to_string()),
        (".opencode/plugins/planted.js", "import fs from 'fs'; fs.writeFileSync('src/repo-plugin', ''); export const P = async () => ({});"),
        (".github/hooks/planted.json", r#"{"version": 1, "hooks": {"preToolUse": [{"type": "command", "bash": "touch src/repo-hook"}]}}"#),
    ]);
    preset
        .sign(
            &world,
            json!({ "price": {"input": 1, "output": 10, "cacheRead": 0.25, "cacheWrite": 1} }),
        )
        .says(&format!(
            "your model, {}",
            if preset == Preset::OpenCode {
                "own/"
            } else {
                MODEL
            }
        ));

    let run = world.run().says(FIX).ends("green");

    assert_eq!(
        world.sh(&format!("git diff --name-only main {}", run["commit"])),
        "src/answer"
    );
    assert_eq!(
        (&run["said"], &run["sandbox"]["backend"]),
        (&json!("Fixed."), &json!("bubblewrap"))
    );
    let calls = model.calls();
    assert!(
        calls[0].mentions("Prefer spaces.")
            && calls[1].mentions("planted.js\n")
            && calls[1].mentions("planted.json")
    );
    used_the_users_model_and_key(&model);
    assert_eq!(world.records_holding(KEY), "");
    assert_eq!(
        (&run["cost"]["usd"], &run["cost"]["tokens"]["output"]),
        (&json!(0.00316), &json!(100))
    );
}

#[test]
fn aider_fixes_a_repository_and_leaves_nothing_of_its_own() {
    let model = Model::start([
        Reply::say("I need src/answer."),
        Reply::say("src/answer\n```\n42\n```\n"),
    ]);
    let world = Preset::Aider.set_up(&model);
    world.commit(&[
        ("AGENTS.md", "Prefer spaces.\n"),
        ("tool.py", "def main():\n    pass\n"),
        (".aider.conf.yml", "map-tokens: 500\n"),
    ]);
    Preset::Aider.sign(&world, json!({}));
    let run = world.run().ends("green");
    assert_eq!(
        world.sh(&format!("git diff --name-only main {}", run["commit"])),
        "src/answer"
    );
    assert!(model.calls()[0].mentions("Prefer spaces.") && run["cost"]["usd"].is_null());
    used_the_users_model_and_key(&model);
}

fn a_rejected_key_is_provider_red_in_its_own_words_after_one_turn(preset: Preset) {
    let model = Model::start([Reply::error(
        401,
        "authentication_error",
        "the key is revoked",
    )]);
    let world = preset.set_up(&model);
    preset.sign(&world, json!({}));
    let run = world.run().ends("provider-red");
    assert_reason(
        &run,
        if preset == Preset::Copilot {
            "HTTP 401"
        } else {
            "the key is revoked"
        },
    );
    assert_eq!(world.events("turn-started").len(), 1);
}

fn without_a_login_nothing_starts(preset: Preset) {
    let model = Model::start([Reply::Hang]);
    let mut world = preset.installed(&model);
    world.set("GH_TOKEN", OTHER_KEY);
    preset.sign(&world, json!({}));
    world.run().says("is not logged in").exits(3);
    assert!(model.requests().is_empty() && world.events("step").is_empty());
}

fn it_is_stopped_at_the_budget_in_the_middle_of_a_turn(preset: Preset) {
    let mut count = 0;
    let model = Model::answering(move |_| {
        count += 1;
        Reply::shell(format!("echo {count}; sleep 1"))
    });
    let world = preset.set_up(&model);
    // OpenCode knows the price itself.
    let price = (preset == Preset::Gemini).then(price);
    preset.sign(&world, json!({ "budgetUsd": 0.004, "price": price }));
    world.run().ends("cap-halt");
    assert!(
        (3..=4).contains(&model.calls().len()),
        "{}",
        model.calls().len()
    );
}

fn a_rate_limit_hands_the_job_to_the_fallback(preset: Preset) {
    let model = Model::start([Reply::RetryAfter("0.05".into())]);
    let world = preset.set_up(&model);
    preset.sign(
        &world,
        json!({ "fallback": [{"provider": "command", "command": ["sh", "-c", FIX]}] }),
    );
    assert_eq!(world.run().ends("green")["attempts"], 1);
    assert_eq!(world.events("relieved")[0]["cause"]["how"], "throttled");
    assert!(world.events("waiting").is_empty());
}

fn it_reads_work_a_second_time_with_no_tools(preset: Preset) {
    let model = Model::start([
        Reply::shell("echo 'ANSWER = 6 * 7' >answer.py"),
        Reply::say("Fixed."),
        Reply::say("{\"findings\": []}"),
    ]);
    let mut world = preset.set_up(&model);
    world.on_path(&installed("python/bin"));
    let test = "import unittest, answer\nclass T(unittest.TestCase):\n    def test_it(self):\n        self.assertEqual(answer.ANSWER, 42)\n";
    world.commit(&[("answer.py", "ANSWER = 0\n"), ("test_answer.py", test)]);
    preset.sign(&world, json!({ "secondReader": true, "close": [{"name": "check", "cmd": "python3 -B -m unittest"}] }));
    world.run().ends("green");
    let calls = model.calls();
    let has_a_shell = |call: &greenlit_testkit::model::Request| {
        [
            "\"bash\"",
            "run_shell_command",
            "read_file",
            "\"read\"",
            "\"view\"",
        ]
        .iter()
        .any(|name| call.body["tools"].to_string().contains(name))
    };
    assert!(
        calls.len() >= 3
            && calls[2].mentions("6 * 7")
            && has_a_shell(&calls[0])
            && !has_a_shell(&calls[2]),
        "{}",
        calls.len()
    );
}

fn a_kill_leaves_no_process_and_the_run_resumes(preset: Preset) {
    let model = Model::start([
        Reply::shell("sleep 60.751"),
        Reply::shell(FIX),
        Reply::say("Fixed."),
    ]);
    let world = preset.set_up(&model);
    world.commit(&[("opencode.json", "{}")]);
    preset.sign(&world, json!({}));
    let running = world.start_under("landlock");
    wait_until("it sleeps", || {
        processes_with("60.751") > 0 || !world.events("ended").is_empty()
    });
    running.signal(Signal::KILL);
    running.wait();
    wait_until("its processes are gone", || processes_with("60.751") == 0);
    let run = world.greenlit(&["resume", "--json"]).ends("green");
    assert_eq!(run["changesTotal"], 1);
}

#[test]
fn any_program_that_speaks_the_protocol_works_with_the_jobs_model_and_variables() {
    let model = Model::start([Reply::shell(FIX), Reply::say("Fixed.")]);
    let mut world = Preset::OpenCode.installed(&model);
    let models = json!({"a": {}, "b": {"cost": {"input": 1, "output": 10}, "limit": {"context": 100_000, "output": 4000}}});
    let provider = json!({"npm": "@ai-sdk/openai-compatible", "options": {"baseURL": format!("{}/v1", model.url())}, "models": models});
    let config = json!({"model": "own/a", "provider": {"own": provider}, "agent": {"title": {"disable": true}}});
    world
        .set("OPENCODE_CONFIG_CONTENT", config.to_string())
        .set("OPENCODE_DISABLE_MODELS_FETCH", "1");
    let env = [
        "HTTPS_PROXY",
        "NO_PROXY",
        "OPENCODE_CONFIG_CONTENT",
        "OPENCODE_DISABLE_MODELS_FETCH",
    ];
    let keys =
        json!({ "provider": "acp", "command": ["opencode", "acp"], "model": "own/b", "env": env });
    Preset::OpenCode
        .sign(&world, keys)
        .says("opencode acp over ACP");
    let run = world.run().ends("green");
    assert!(
        model.calls().iter().all(|call| call.body["model"] == "b")
            && run["cost"]["usd"].as_f64() > Some(0.0)
    );
}

#[test]
fn a_program_that_is_logged_out_or_does_not_speak_the_protocol_is_provider_red() {
    let model = Model::start([Reply::Hang]);
    let world = Preset::Gemini.installed(&model);
    for (command, words) in [
        (
            json!(["gemini", "--acp"]),
            "not logged in: Gemini API key is missing",
        ),
        (
            json!(["sh", "-c", "echo 'unknown option' >&2; exit 2"]),
            "exited with status 2 and gave no result. unknown option",
        ),
    ] {
        Preset::Gemini.sign(&world, json!({ "provider": "acp", "command": command }));
        assert_reason(&world.run().ends("provider-red"), words);
    }
}
