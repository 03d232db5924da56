//! The real `claude` and `codex` programs, against a scripted model server.

/// Makes two tests, one for each CLI, of each function that takes a [`Cli`].
macro_rules! for_both {
    ($($test:ident),+ $(,)?) => {
        mod claude {
            $(#[test] fn $test() { super::$test(super::Cli::Claude) })+
        }
        mod codex {
            $(#[test] fn $test() { super::$test(super::Cli::Codex) })+
        }
    };
}

mod cost;
mod endings;
mod handoff;
mod hooks;
mod judge;
mod login;
mod own_setup;
mod plans;
mod presets;
mod settings;
mod work;

use greenlit_testkit::model::{Model, Reply, usage};
use greenlit_testkit::{World, installed, wait_until};
use serde_json::{Value, json};

/// Not shaped like any service's key, so only knowing its value can keep it out of a record.
const KEY: &str = "made-up-key-4f1c9a7e";
const FILES: &[(&str, &str)] = &[
    ("src/answer", "41\n"),
    ("check.sh", "grep -qx 42 src/answer\n"),
];
const FIX: &str = "echo 42 > src/answer";
/// What one call costs at [`price`].
const CALL_USD: f64 = 0.0017;

#[derive(Clone, Copy, PartialEq)]
enum Cli {
    Claude,
    Codex,
}

impl Cli {
    fn pick<T>(self, claude: T, codex: T) -> T {
        if self == Self::Claude { claude } else { codex }
    }

    fn key_variable(self) -> &'static str {
        self.pick("ANTHROPIC_API_KEY", "CODEX_API_KEY")
    }
}

/// A user who has one CLI, an API key, and a repository whose check fails.
struct Scene {
    cli: Cli,
    world: World,
    model: Model,
}

impl Scene {
    fn new(cli: Cli, script: impl IntoIterator<Item = Reply>) -> Self {
        let mut world = World::new(env!("CARGO_BIN_EXE_greenlit"), FILES);
        let model = Model::start(script);
        let program = cli.pick("claude", "codex");
        world.link(
            program,
            &installed(&format!("node/node_modules/.bin/{program}")),
        );
        if cli == Cli::Codex {
            world.tools(&["node"]);
        }
        // As a proxy the server refuses everything, which keeps the CLIs away from real hosts.
        world
            .set("HTTPS_PROXY", model.url())
            .set("NO_PROXY", "127.0.0.1");
        world
            .set(cli.key_variable(), KEY)
            .set("CLAUDE_CODE_MAX_RETRIES", "0");
        Self { cli, world, model }
    }

    fn fixing(cli: Cli) -> Self {
        Self::new(cli, [Reply::shell(FIX), Reply::say("Fixed.")])
    }

    fn base_url(&self) -> String {
        format!("{}{}", self.model.url(), self.cli.pick("", "/v1"))
    }

    fn sign(&self, keys: Value) {
        let job = json!({ "provider": self.cli.pick("claude-code", "codex"),
            "baseUrl": self.base_url(),
            "env": ["HTTPS_PROXY", "NO_PROXY", "CLAUDE_CODE_MAX_RETRIES", "CODEX_REFRESH_TOKEN_URL_OVERRIDE"],
            "writeScope": ["src/**"],
            "close": [{"name": "check", "cmd": "sh check.sh"}],
            "maxAttempts": 1,
            "maxWallMs": 90_000,
        });
        self.world.sign_job(greenlit_testkit::overlaid(job, keys));
    }

    #[track_caller]
    fn ends(&self, keys: Value, outcome: &str) -> Value {
        self.sign(keys);
        self.world.run().ends(outcome)
    }

    /// Runs the signed job, and interrupts it as soon as something is so.
    #[track_caller]
    fn halt_once(&self, is_so: impl Fn() -> bool) -> Value {
        let running = self.world.start_run();
        wait_until("it is time to halt", || {
            is_so() || !self.world.events("ended").is_empty()
        });
        running.signal(rustix::process::Signal::INT);
        running.wait().ends("halted")
    }

    /// One field of each of the newest run's events of one type.
    fn each(&self, kind: &str, field: &str) -> Vec<Value> {
        self.world
            .events(kind)
            .iter()
            .map(|event| event.pointer(field).cloned().unwrap_or_default())
            .collect()
    }

    #[track_caller]
    fn shows(&self, text: &str) {
        let lines = self.each("progress", "/text");
        assert!(
            lines
                .iter()
                .any(|line| line.as_str().unwrap().contains(text)),
            "no {text:?} in {lines:#?}"
        );
    }

    fn told_the_model(&self, text: &str) -> bool {
        self.model.calls().iter().any(|call| call.mentions(text))
    }

    /// Each call's credential, without repeats.
    fn presented(&self) -> Vec<String> {
        let mut all: Vec<_> = self
            .model
            .calls()
            .iter()
            .map(|call| call.credential().unwrap().to_owned())
            .collect();
        all.dedup();
        all
    }
}

fn price() -> Value {
    json!({"input": 1, "output": 10, "cacheRead": 0.25, "cacheWrite": 5})
}

fn tokens_of(calls: usize) -> Value {
    let [input, output, read, write] = [
        usage::INPUT,
        usage::OUTPUT,
        usage::CACHE_READ,
        usage::CACHE_WRITE,
    ]
    .map(|count| count * calls as u64);
    json!({"input": input, "output": output, "cacheRead": read, "cacheWrite": write})
}

#[track_caller]
fn assert_costs(run: &Value, calls: usize) {
    assert_eq!(run["cost"]["tokens"], tokens_of(calls));
    let usd = run["cost"]["usd"]
        .as_f64()
        .unwrap_or_else(|| panic!("the cost is unknown: {}", run["cost"]));
    assert!(
        (usd - CALL_USD * calls as f64).abs() < 1e-9,
        "{usd} for {calls} calls"
    );
}

#[track_caller]
fn assert_reason(run: &Value, text: &str) {
    assert!(
        run["reason"].as_str().unwrap().contains(text),
        "no {text:?} in {}",
        run["reason"]
    );
}
