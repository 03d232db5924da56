//! Writing a plan file, for items that came from a worker or from a forge. Their words stay words.

use super::{Item, Round, items};
use crate::ids::JobName;
use crate::secrets::Secrets;
use crate::text;

const LONGEST_NOTES: usize = 32 << 10;

fn fence(code: &str, shortest: usize) -> String {
    "`".repeat(
        code.split(|c| c != '`')
            .map(str::len)
            .max()
            .unwrap_or(0)
            .max(shortest - 1)
            + 1,
    )
}

/// One line that reads back as itself.
fn words(text: &str) -> String {
    let line = text::one_line(text, 1000);
    let mut written = String::new();
    let pieces: Vec<&str> = line.split('`').collect();
    for (at, piece) in pieces.iter().enumerate() {
        let is_code = at % 2 == 1
            && pieces.len() % 2 == 1
            && !piece.trim().is_empty()
            && !line.contains("``");
        if is_code {
            written += &format!("`{piece}`");
            continue;
        }
        let escaped: String = piece
            .chars()
            .flat_map(|c| {
                "\\*_[]<&"
                    .contains(c)
                    .then_some('\\')
                    .into_iter()
                    .chain([c])
            })
            .collect();
        written += &super::unread::ASIDE.replace_all(&escaped, r"($1\:");
        // Before code, a colon could pass for that of a check.
        if at + 1 < pieces.len() && piece.trim_end().ends_with(':') {
            written.insert(written.trim_end().len() - 1, '\\');
        }
    }
    written
}

impl Item {
    /// With no checks. Its id is a slug of its text, unless it is given one.
    pub fn new(id: Option<JobName>, text: &str, notes: &str) -> Self {
        let id = id.unwrap_or_else(|| items::slug(text));
        let text = text.to_owned();
        Self {
            id,
            text,
            is_ticked: false,
            notes: notes.into(),
            checks: vec![],
            after: Default::default(),
            issue: None,
        }
    }

    fn markdown(&self) -> String {
        let mut lines = vec![format!("- [ ] {}: {}", self.id, words(&self.text))];
        lines.extend(self.issue.map(|number| format!("  - issue: {number}")));
        let after: Vec<&str> = self.after.iter().map(JobName::as_str).collect();
        lines.extend((!after.is_empty()).then(|| format!("  - after: {}", after.join(", "))));
        for check in &self.checks {
            let key = if check.wants_new_tests {
                "new-tests"
            } else {
                "check"
            };
            let cmd = text::plain(&check.cmd);
            lines.push(match cmd.contains(['`', '\n']) {
                true => format!(
                    "  - {key}:\n{}",
                    text::indent(&format!("{0}\n{cmd}\n{0}", fence(&cmd, 3)), "    ")
                ),
                false => format!("  - {key}: `{cmd}`"),
            });
        }
        // In a block of code, nothing in them can become an item, a check or a round, and no HTML
        // is hidden.
        let notes = text::clip(text::plain(&self.notes).trim(), LONGEST_NOTES);
        lines.extend(
            (!notes.is_empty())
                .then(|| text::indent(&format!("{0}\n{notes}\n{0}", fence(&notes, 3)), "  ")),
        );
        Secrets::default().redact(
            &lines
                .iter()
                .map(|line| format!("{}\n", line.trim_end()))
                .collect::<String>(),
        )
    }
}

fn round(number: Option<usize>, round: &Round) -> String {
    let heading = match (number, words(&round.title)) {
        (Some(number), title) if title.is_empty() => format!("Round {number}"),
        (Some(number), title) => format!("Round {number}: {title}"),
        (None, title) => title,
    };
    format!(
        "\n## {heading}\n{}",
        round.items.iter().map(Item::markdown).collect::<String>()
    )
}

/// A whole plan file. `settings` are more lines of front matter.
pub fn draft(id: &str, title: &str, job: &str, settings: &str, rounds: &[Round]) -> String {
    // A JSON string is a YAML string too.
    let [title, job] = [&*text::one_line(title, 180), job].map(serde_json::Value::from);
    let rounds: String = rounds
        .iter()
        .enumerate()
        .map(|(at, one)| round(Some(at + 1), one))
        .collect();
    format!("---\nid: {id}\ntitle: {title}\njob: {job}\n{settings}---{rounds}")
}

/// The text of a plan with these items at its end, in its last round if that has their title, or
/// else in a new one.
pub fn appended(text: &str, rounds: &[Round], more: &Round) -> String {
    let number = items::has_named_rounds(text).then_some(rounds.len() + 1);
    let added = match rounds.last().is_some_and(|last| last.title == more.title) {
        true => more.items.iter().map(Item::markdown).collect(),
        false => round(number, more),
    };
    let added = format!("{}{added}", if text.ends_with('\n') { "" } else { "\n" });
    text.to_owned()
        + &if text.contains("\r\n") {
            added.replace('\n', "\r\n")
        } else {
            added
        }
}
