//! The `opencode` provider: OpenCode, over the Agent Client Protocol.

mod settings;

use std::path::{Path, PathBuf};
use std::{fs, io};

use greenlit_core::money::{Tokens, Usd};
use greenlit_sandbox::Launch;
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::acp::ledger::Call;
use crate::acp::session::{AcpSession, Dialect, Noted};
use crate::cli::{Cli, Installer, Starter, add_words};
use crate::{Turn, acp};

pub static CLI: Cli = Cli {
    program: "opencode",
    source: Installer::Npm("opencode-ai"),
    key: "OPENCODE_API_KEY",
    how_to_log_in: "run `opencode auth login`, or set the key of the model's provider, such as OPENCODE_API_KEY",
    would_load: &[".opencode", "opencode.json", "opencode.jsonc"],
    starter: settings::read,
    session: || {
        Box::new(AcpSession::new(&Dialect {
            record,
            ..Dialect::PLAIN
        }))
    },
    ..acp::ANY
};

const RECORDER: &str = include_str!("opencode/recorder.mjs");

fn record(record: &Value) -> Option<Noted<'_>> {
    let about = &record["properties"];
    if let Some(next) = about["status"]["next"].as_i64() {
        let wait = Timestamp::from_millisecond(next)
            .ok()?
            .duration_since(Timestamp::now());
        return wait.try_into().ok().map(Noted::Retry);
    } else if let Some(status) = about["error"]["data"]["statusCode"].as_i64() {
        return Some(Noted::Status(status));
    }
    let message = &about["info"];
    let count = |path: &str| {
        message["tokens"]
            .pointer(path)
            .and_then(Value::as_u64)
            .unwrap_or(0)
    };
    let tokens = Tokens {
        input: count("/input"),
        output: count("/output").saturating_add(count("/reasoning")),
        cache_read: count("/cache/read"),
        cache_write: count("/cache/write"),
    };
    let cost = Usd::from_dollars(message["cost"].as_f64()?)?;
    Some(Noted::Call(Call {
        id: message["id"].as_str()?,
        model: message["modelID"].as_str()?,
        tokens,
        cost,
    }))
}

struct OpenCode {
    /// Its model, and that model's provider.
    lent: Value,
    /// The user's list of models and prices, which is newer than the one that it comes with.
    catalogue: PathBuf,
    has_the_web: bool,
}

impl Starter for OpenCode {
    fn configure(&self, turn: &Turn<'_>, folder: &Path, launch: &mut Launch) -> io::Result<()> {
        let [recorder, instructions, config] =
            ["recorder.mjs", "instructions.md", "lent.json"].map(|name| folder.join(name));
        let web = if self.has_the_web { "ask" } else { "deny" };
        let mut settings = self.lent.clone();
        // It asks before each tool, which is when the repository's own files for it come back.
        settings["permission"] = match turn.brief.is_judge {
            true => json!({"*": "deny"}),
            false => json!({"*": "ask", "question": "deny", "webfetch": web, "websearch": web}),
        };
        settings["agent"]["title"] = json!({"disable": true});
        settings["snapshot"] = false.into();
        settings["share"] = "disabled".into();
        settings["instructions"] = json!([instructions]);
        settings["plugin"] = json!([format!("file://{}", recorder.display())]);
        fs::write(&recorder, RECORDER)?;
        fs::write(&instructions, &turn.brief.instructions)?;
        fs::write(&config, settings.to_string())?;
        for made in [
            "transcripts",
            "cache/opencode",
            "config/opencode/node_modules",
        ] {
            fs::create_dir_all(folder.join(made))?;
        }
        // Otherwise each turn would wait for it to install a library that the recorder does not use.
        let installed = json!({"packages": {"": {"dependencies": {"@opencode-ai/plugin": "*"}}}});
        fs::write(
            folder.join("config/opencode/package-lock.json"),
            installed.to_string(),
        )?;
        if self.catalogue.is_file() {
            fs::copy(&self.catalogue, folder.join("cache/opencode/models.json"))?;
        }

        add_words(launch, &["acp"]);
        let policy = &mut launch.policy;
        let moved = [
            ("XDG_DATA_HOME", ".local/share", turn.scratch.clone()),
            ("XDG_CONFIG_HOME", ".config", folder.join("config")),
            ("XDG_STATE_HOME", ".local/state", folder.join("state")),
            ("XDG_CACHE_HOME", ".cache", folder.join("cache")),
        ];
        let mut for_shells = json!({});
        for (name, usual, place) in moved {
            for_shells[name] = policy
                .env
                .get(name)
                .map_or(json!(turn.home.join(usual)), |set| json!(set));
            policy.set(name, place);
        }
        policy.set("GREENLIT_SHELL_VARIABLES", for_shells.to_string());
        policy.set(
            "GREENLIT_TRANSCRIPT",
            folder.join("transcripts/events.jsonl"),
        );
        policy.set("OPENCODE_CONFIG", config);
        // It would also read `~/.opencode` and `~/.claude`, where an earlier turn may have left something.
        policy.set("OPENCODE_TEST_HOME", folder);
        for part in [
            "PROJECT_CONFIG",
            "MODELS_FETCH",
            "AUTOUPDATE",
            "LSP_DOWNLOAD",
            "EXTERNAL_SKILLS",
        ] {
            policy.set(&format!("OPENCODE_DISABLE_{part}"), "1");
        }
        Ok(())
    }
}
