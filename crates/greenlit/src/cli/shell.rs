//! `shell`: the person in a run's sandbox.

use std::io::stdin;

use greenlit_core::text::{indent, visible};
use greenlit_error::Result;
use greenlit_fs::At;
use greenlit_runner::visit::Visitor;
use greenlit_runs::step_in;
use serde_json::json;

use super::args::RunName;
use super::output::Output;
use super::view::door;
use super::view::live::Live;
use super::{Context, runs};

struct Person<'a> {
    out: Output,
    live: &'a Live,
    script: Option<String>,
}

impl Visitor for Person<'_> {
    fn script(&self) -> Option<&str> {
        self.script.as_deref()
    }

    fn welcome(&self, fault: Option<&str>) {
        self.live.rest();
        self.out.say(&match fault {
            Some(why) => format!("This is the sandbox as the failure left it. Nothing that you change is kept.\n{}", indent(&visible(why), "  | ")),
            None => "This is the run's work, in its sandbox. When you leave, what you have changed is judged.".into(),
        });
    }

    fn hear(&self, line: &str) {
        self.out
            .passing(&(visible(&console::strip_ansi_codes(line)) + "\n"));
    }
}

pub async fn shell(context: &Context, run: &RunName, command: Option<String>) -> Result<u8> {
    let id = runs::find(context, run).await?;
    let script = match command {
        None if !context.out.can_ask() => Some(std::io::read_to_string(stdin()).at("stdin")?),
        command => command,
    };
    let live = Live::new(context.out);
    let person = Person {
        out: context.out,
        live: &live,
        script,
    };
    let visited = context.live_as(&live, async |controls| {
        step_in::shell(context.profile.as_owner()?, &id, &person, controls).await
    });
    let (visit, judged) = visited.await?;
    live.rest();
    context.out.say(&door::left_out(&visit.left_out, false));
    if let Some(run) = judged {
        return Ok(context.arrive(&run).await);
    }
    context.out.say(&format!(
        "Nothing has changed, so run {id} stands as it did."
    ));
    context
        .out
        .json(&json!({ "run": id, "edited": false, "status": visit.status }));
    Ok(u8::try_from(visit.status).unwrap_or(1))
}
