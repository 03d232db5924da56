//! What a worker is asked to say when it stops, and what is kept of that.

use std::io::Read;

use greenlit_core::event::Event;
use greenlit_core::message::{self, DRAFT, REASON, Words};
use greenlit_core::text::{self, indent};
use greenlit_git::Workspace;

use crate::evidence::QUOTE;
use crate::live_run::LiveRun;

/// Where git leaves the message of the newest commit.
const OF_ITS_OWN_COMMIT: &str = ".git/COMMIT_EDITMSG";
const LONGEST: u64 = 16 << 10;

/// No marker starts a line here, so a worker that prints its prompt has said nothing by that.
pub async fn asked_for(run: &LiveRun<'_>) -> String {
    let request = run.request;
    let tip = request.uncommitted_on.as_ref().unwrap_or(&request.baseline);
    let subjects = match request.snapshot {
        true => String::new(),
        false => run
            .host
            .repo
            .commits()
            .subjects(tip)
            .await
            .unwrap_or_default(),
    };
    let subjects: Vec<String> = subjects
        .lines()
        .map(|line| text::one_line(line, 120))
        .collect();
    let which = if request.task.is_some() {
        "what you change now"
    } else {
        "the whole change"
    };
    let mut text = format!(
        "\n# Your last message\n\n\
        - If you changed or removed an old test, added a marker that silences a checker, or could not test the work, say why on a line \
        that starts with `{REASON}`. A person then reads it, and you are not asked again.\n\
        - End it with a commit message for {which}, after a line that has only `{DRAFT}`. Say what changes and why, \
        in the repository's own style and by its rules, with lines of at most 72 characters. Leave out the checks, \
        the feedback, and how you went about it.\n"
    );
    if !subjects.is_empty() {
        text += &format!(
            "\nThe newest commits have these subjects:\n{}",
            indent(&subjects.join("\n"), QUOTE)
        );
    }
    if let Some(draft) = run.recorder.read(|state| state.draft.clone()) {
        text += &format!(
            "\nThe message so far, which stays unless you write another:\n{}",
            indent(&draft, QUOTE)
        );
    }
    text
}

/// Records the reason and the commit message. A worker that wrote none may have made a commit in its folder.
/// `redact` takes the secrets out of that.
pub async fn keep(
    run: &LiveRun<'_>,
    workspace: &Workspace,
    words: Words,
    redact: impl Fn(&str) -> String,
) {
    if let Some(reason) = words.reason {
        run.recorder.record(Event::Explained { reason });
    }
    let of_its_commit = || {
        let mut bytes = Vec::new();
        workspace
            .open_file(OF_ITS_OWN_COMMIT.as_ref())?
            .take(LONGEST)
            .read_to_end(&mut bytes)
            .ok()?;
        let text = redact(&String::from_utf8_lossy(&bytes));
        let lines = text.lines().take_while(|line| !line.contains("-- >8 --"));
        Some(
            lines
                .filter(|line| !line.starts_with("# ") && *line != "#")
                .collect::<Vec<_>>()
                .join("\n"),
        )
    };
    let Some(draft) = words.draft.or_else(of_its_commit) else {
        return;
    };
    let user = run.host.repo.identity().await.to_string();
    if let Some(draft) = message::vetted(&draft, &run.request.whole_goal(), &user) {
        run.recorder.record(Event::Described { draft });
    }
}
