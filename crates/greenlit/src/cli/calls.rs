//! Allowing or denying a call that has effects: by a command, or at the terminal that the run is
//! on.

use greenlit_core::calls::Call;
use greenlit_core::ids::RunId;
use greenlit_core::text::visible_name;
use greenlit_error::Result;
use greenlit_runs::calls;
use greenlit_store::lookup;
use serde_json::json;
use tokio::sync::watch::Receiver;

use super::args::CallName;
use super::{Context, failure};

/// The call that a run of this process is waiting with.
pub type Asking = Option<(RunId, Call)>;

pub async fn consent(
    context: &Context,
    CallName { run, call }: &CallName,
    denial: Option<&str>,
) -> Result<u8> {
    let id = lookup::find(&context.profile, &run.name, &context.dir).await?;
    let call = calls::answer(context.profile.as_owner()?, &id, *call, denial)?;
    let text = format!(
        "{}: {}",
        if denial.is_some() {
            "Denied"
        } else {
            "Allowed, once"
        },
        visible_name(&call.title())
    );
    context.out.result(
        &text,
        &json!({ "run": id, "call": call.number, "allowed": denial.is_none() }),
    );
    Ok(0)
}

/// It never returns. A question is dropped when its answer comes from elsewhere.
pub async fn ask_about_calls(context: &Context, mut asking: Receiver<Asking>) {
    while context.out.can_ask() {
        let waiting = asking.borrow_and_update().clone();
        let answer = async {
            // To read the terminal from the background would stop the process.
            let is_in_front =
                rustix::termios::tcgetpgrp(std::io::stdin()) == Ok(rustix::process::getpgrp());
            if let Some((run, call)) = waiting.filter(|_| is_in_front) {
                // With the number, because what was typed before the question must not answer it.
                let question = format!(
                    "Type `allow {0}`, or `deny {0}` and your reason: ",
                    call.number
                );
                while let Some(typed) = context.out.ask(&question).await {
                    let mut words = typed.trim().splitn(3, ' ');
                    let denial =
                        match (words.next().map(str::to_lowercase).as_deref(), words.next()) {
                            (_, number) if number != Some(&call.number.to_string()) => continue,
                            (Some("allow"), _) => None,
                            (Some("deny"), _) => Some(words.next().unwrap_or_default()),
                            _ => continue,
                        };
                    match context
                        .profile
                        .as_owner()
                        .and_then(|owner| calls::answer(owner, &run, call.number, denial))
                    {
                        Ok(_) => break,
                        Err(error) => context.out.say(&failure::describe(&error)),
                    }
                }
            }
            std::future::pending().await
        };
        tokio::select! {
            Ok(()) = asking.changed() => {}
            () = answer => {}
        }
    }
    std::future::pending().await
}
