//! `restore`: putting the state folder's databases right.

use greenlit_core::text::quoted;
use greenlit_error::Result;
use greenlit_store::restore;
use greenlit_store::restore::TasksNow;
use serde_json::json;

use super::Context;
use super::view::local;

pub fn run(context: &Context, is_afresh: bool) -> Result<u8> {
    let restored = restore::restore(&context.profile, is_afresh)?;
    let (name, as_of, words) = match restored.tasks {
        TasksNow::Untouched => (
            "untouched",
            None,
            "tasks.db is sound, and was left as it is.".to_owned(),
        ),
        TasksNow::FromBackup(at) => (
            "restored",
            Some(at.to_string()),
            format!(
                "tasks.db is back as it was at {}. Money that was spent since then still counts.",
                local(at)
            ),
        ),
        TasksNow::Empty => (
            "empty",
            None,
            "tasks.db starts empty. This month's spending still counts.".to_owned(),
        ),
    };
    let mut lines = vec![words];
    lines.extend(
        restored
            .kept
            .iter()
            .map(|dir| format!("The damaged file is kept in {}.", quoted(dir))),
    );
    lines.extend(
        restored
            .has_rebuilt_index
            .then(|| "greenlit.db was damaged, and is rebuilt from the journals.".into()),
    );
    let json = json!({
        "tasks": name,
        "asOf": as_of,
        "kept": restored.kept.as_ref().map(|dir| dir.to_string_lossy()),
        "indexRebuilt": restored.has_rebuilt_index,
    });
    context.out.result(&lines.join("\n"), &json);
    Ok(0)
}
