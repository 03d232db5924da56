//! The commands that take a job: `check`, `sign` and `run`.

use std::path::{Path, PathBuf};

use console::style;
use greenlit_core::job::Job;
use greenlit_core::text::visible;
use greenlit_engine::propose::Wishes;
use greenlit_engine::signing::{Grant, signature_file};
use greenlit_engine::{Error, Result, load_job};
use greenlit_git::Repo;
use serde_json::json;

use super::args::{Overrides, RunArgs, Signing};
use super::output::Output;
use super::{Context, failure, quoted, refused, view};

pub fn check(out: Output, file: &Path) -> Result<u8> {
    match load_job(file) {
        Ok(job) => {
            let mut text = format!("{} {} {}\n", style("valid").green().bold(), job.name, job.hash());
            text += &view::grant::warnings(&job);
            out.result(
                &text,
                &json!({ "valid": true, "job": job.name, "specHash": job.hash(), "unsupported": job.unsupported }),
            );
            Ok(0)
        }
        Err(error) => {
            let mut json = json!({ "valid": false, "specHash": null });
            view::extend(&mut json, failure::to_json(&error));
            out.say(&failure::describe(&error));
            out.json(&json);
            Ok(greenlit::Outcome::JobRed.exit_code())
        }
    }
}

impl Context {
    pub async fn sign(&self, file: &Path, signing: &Signing) -> Result<u8> {
        let job = load_job(file)?;
        let grant = self.ask_and_sign(&self.engine.repo(&self.dir).await?, file, &job, signing).await?;
        let text = format!("Signed with {}.\nRun it: greenlit run {}", grant.signer, quoted(file));
        let signature = signature_file(file).to_string_lossy().into_owned();
        let json = json!({ "job": job.name, "specHash": job.hash(), "signer": grant.signer, "signature": signature });
        self.out.result(&text, &json);
        Ok(0)
    }

    pub async fn run(&self, args: RunArgs) -> Result<u8> {
        let file = if names_a_file(&args.job) {
            if args.overrides != Overrides::default() {
                return refused("options cannot change a signed job", "edit the file, and sign it again");
            }
            args.job
        } else {
            self.propose(args).await?
        };
        self.attend(async |controls| self.engine.run_file(&self.dir, &file, controls).await).await
    }

    async fn propose(&self, args: RunArgs) -> Result<PathBuf> {
        let Overrides { check, setup, provider, command, model, budget } = args.overrides;
        let Some(command) = shlex::split(&command.unwrap_or_default()) else {
            return refused("--command has a quote that is not closed", "write it as you would in a shell");
        };
        let goal = args.job.to_string_lossy().into_owned();
        let wishes = Wishes { goal, checks: check, setup, provider, command, model, budget };
        let repo = self.engine.repo(&self.dir).await?;
        let (file, job) = self.engine.propose(&repo, &self.dir, &wishes).await?;
        // Nobody should be asked to sign for an agent that cannot start.
        greenlit_worker::for_job(&job, &self.engine.variables)?;
        self.ask_and_sign(&repo, &file, &job, &args.signing).await?;
        self.out.say(&format!("Signed. The job is saved as {}\n ", visible(&file.to_string_lossy())));
        Ok(file)
    }

    async fn ask_and_sign(&self, repo: &Repo, file: &Path, job: &Job, signing: &Signing) -> Result<Grant> {
        // A grant that cannot be read must not stand in the way of the signature that replaces it.
        let earlier = self.engine.grant(repo, job).ok().flatten();
        self.out.say(&view::grant::describe(job, repo.root(), earlier.as_ref(), &self.engine.variables));
        let unsigned = |why: &str| Err(Error::Unapproved { why: why.into(), file: None });
        if !signing.yes && !self.out.can_ask() {
            return unsigned(
                "not signed, because there is no terminal to ask on; add --yes to sign what is shown above",
            );
        }
        if !signing.yes && !self.out.confirm("Sign it?") {
            return unsigned("not signed");
        }
        self.engine.sign(repo, file, job, signing.key.as_deref()).await
    }
}

/// A mistyped file name must not become a goal that an agent is paid to work on.
fn names_a_file(word: &Path) -> bool {
    let text = word.to_string_lossy().to_lowercase();
    let has_extension = text.ends_with(".toml") || text.ends_with(".json");
    let one_word = !text.contains(char::is_whitespace);
    word.is_file() || (has_extension && (one_word || text.starts_with(['/', '.']))) || (one_word && text.contains('/'))
}
