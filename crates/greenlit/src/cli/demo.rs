//! A bundled example, taken through the real loop in a repository and a state folder that are thrown away.

use console::style;
use greenlit_core::outcome::Outcome;
use greenlit_engine::propose::detected_provider;
use greenlit_engine::{Engine, JobFile, Result};
use greenlit_git::{At, Repo, files};

use super::view::{door, grant};
use super::{Context, quoted, refused};

const JOB: &str = include_str!("../../demo/job.toml");
const PROJECT: [(&str, &str); 4] = [
    (".gitignore", "/target\nCargo.lock\n"),
    (
        "Cargo.toml",
        "[package]\nname = \"calendar\"\nversion = \"0.1.0\"\nedition = \"2021\"\n\n[workspace]\n",
    ),
    ("src/lib.rs", include_str!("../../demo/calendar.rs")),
    (
        "scripted-worker.sh",
        include_str!("../../demo/scripted-worker.sh"),
    ),
];
const INTRODUCTION: &str = "A small Rust crate has a failing test. The worker is a script, not a model: it first claims \
    success\nwithout fixing the bug, and then fixes it. The signature, the sandbox and the gate are the real ones.\n ";

impl Context {
    pub async fn demo(&self) -> Result<u8> {
        if self.engine.variables.which("cargo").is_none() {
            return refused(
                "the demo is a Rust crate, and `cargo` is not on PATH",
                "install Rust, or start with `greenlit init`",
            );
        }
        let scratch = tempfile::Builder::new()
            .prefix("greenlit-demo-")
            .tempdir()
            .at(std::env::temp_dir())?;
        let (dir, file) = (
            scratch.path().join("calendar"),
            scratch.path().join("job.toml"),
        );
        PROJECT
            .iter()
            .try_for_each(|(path, text)| files::write_whole(&dir.join(path), text.as_bytes()))?;
        files::write_whole(&file, JOB.as_bytes())?;
        let engine = Engine::open(
            self.engine.variables.clone(),
            Some(scratch.path().join("state")),
        )?;
        let (repo, job) = (
            Repo::create(&dir, "Add a calendar", &engine.variables).await?,
            JobFile::load(&file)?,
        );

        self.out.say(INTRODUCTION);
        self.out
            .say(&grant::describe(&job, repo.root(), None, &engine.variables));
        engine.sign(&repo, &job, None).await?;
        let run = self
            .live(async |controls| engine.run_file(&dir, &file, controls).await)
            .await?;

        let mut text = door::account(&run);
        if let Some(commit) = run.state.green_commit() {
            text += &format!(
                "\n{}",
                door::patch(&repo.patch(&run.state.request.seed, commit, &[]).await?)
            );
        }
        let program = std::env::current_exe()
            .ok()
            .filter(|_| engine.variables.which("greenlit").is_none());
        let (program, provider) = (
            program.map_or("greenlit".into(), quoted),
            detected_provider(&engine),
        );
        let command = format!(
            "{program} run \"fix the failing tests\" --provider {}",
            provider.unwrap_or("claude-code")
        );
        let first = if provider.is_some() {
            ""
        } else {
            ", once you have Claude Code, Codex or an API key"
        };
        text += &format!(
            "\nNow in a repository of your own{first}:\n\n  {}\n",
            style(&command).bold()
        );
        let mut json = serde_json::json!(run.summary());
        json["next"] = command.into();
        self.out.result(&text, &json);
        Ok(run.state.outcome().map_or(1, Outcome::exit_code))
    }
}
