//! What greenlit says about itself to shells, editors, `man` and agents. None of it needs a state
//! folder.

use std::path::Path;

use clap::CommandFactory;
use greenlit_core::text::visible_name;
use greenlit_error::Result;
use greenlit_fs::At;
use serde_json::{Value, json};

use super::args::Cli;
use super::output::Output;

const CONTEXT: &str = include_str!("../../share/greenlit.context.md");
const SCHEMA: &str = include_str!("../../share/job.schema.json");

pub fn completions(out: Output, shell: clap_complete::Shell) {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "greenlit", &mut script);
    let script = String::from_utf8_lossy(&script);
    out.result(
        &script,
        &json!({ "shell": shell.to_string(), "script": script }),
    );
}

pub fn context(out: Output) {
    out.result(CONTEXT, &json!({ "context": CONTEXT }));
}

pub fn schema(out: Output) {
    out.result(
        SCHEMA,
        &serde_json::from_str::<Value>(SCHEMA).expect("the schema is JSON"),
    );
}

pub fn man(out: Output, dir: &Path) -> Result<()> {
    std::fs::create_dir_all(dir)
        .and_then(|()| clap_mangen::generate_to(Cli::command(), dir))
        .at(dir)?;
    let dir = dir.to_string_lossy();
    out.result(
        &format!("The manual pages are in {}.", visible_name(&dir)),
        &json!({ "folder": dir }),
    );
    Ok(())
}
