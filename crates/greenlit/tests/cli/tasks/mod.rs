//! Tasks, on the forge `local` and on the two fakes.

mod agents;
mod branches;
mod forges;
mod protected;
mod refs;
mod restore;
mod running;

mod verbs;
mod watching;

use greenlit_testkit::crew::Crew;
use greenlit_testkit::forge::Hosted;
use serde_json::Value;

use crate::text;

fn local() -> Crew {
    Crew::new(env!("CARGO_BIN_EXE_greenlit"), None)
}

fn on(hosted: Hosted) -> Crew {
    Crew::new(env!("CARGO_BIN_EXE_greenlit"), Some(hosted))
}

/// A root that the owner has claimed, with this edit committed.
fn committed(crew: &Crew, edit: &str) -> String {
    let id = crew.add(None, "By hand", "", &[]);
    crew.task(&["claim", &id]).is("in_progress");
    crew.in_worktree(&id, edit);
    crew.task(&["commit", &id, ".", "-m", "Edit"])
        .is("in_progress");
    id
}

fn causes(envelope: &Value) -> Vec<&str> {
    envelope["history"]
        .as_array()
        .unwrap()
        .iter()
        .map(|change| text(&change["cause"]))
        .collect()
}

#[test]
fn the_manual_has_the_table_as_it_is() {
    use greenlit_core::task::{Status, TABLE};
    let states = |states: &[Status]| match states.len() {
        0 => "stays".into(),
        9 => "any open state but `blocked`".into(),
        10 => "any open state".into(),
        12 => "any state".into(),
        _ => states
            .iter()
            .map(|state| format!("`{state}`"))
            .collect::<Vec<_>>()
            .join(", "),
    };
    let mut table =
        String::from("| Verb | Who | From | To | What it does |\n|---|---|---|---|---|\n");
    for row in &TABLE {
        for (at, one) in row.moves.iter().enumerate() {
            let who = one
                .who
                .iter()
                .map(ToString::to_string)
                .collect::<Vec<_>>()
                .join(", ");
            let (name, does) = if at == 0 {
                (format!("`{}`", row.name), row.does)
            } else {
                Default::default()
            };
            table += &format!(
                "| {name} | {who} | {} | {} | {does} |\n",
                states(one.from),
                states(one.to)
            );
        }
    }
    let file = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/tasks.md");
    let page = std::fs::read_to_string(file).unwrap();
    let start = page.find("| Verb |").unwrap();
    let old = &page[start..=start + page[start..].find("\n\n").unwrap()];
    if std::env::var_os("UPDATE_DOCS").is_some() {
        return std::fs::write(file, page.replace(old, &table)).unwrap();
    }
    assert_eq!(old, table, "run the tests with UPDATE_DOCS=1");
}
