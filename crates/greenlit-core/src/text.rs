//! Making other people's text safe and short enough to show.

use std::sync::LazyLock;
use std::time::Duration;

use regex::Regex;

static ESCAPES: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\)|\([A-Z0-9])")
        .expect("a valid pattern")
});

/// Characters that move the cursor or reorder what a terminal shows.
fn steers_a_terminal(c: char) -> bool {
    (c.is_control() && c != '\n' && c != '\t')
        || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// A program's output without its colours and other terminal controls.
pub fn plain(text: &str) -> String {
    if !text.contains(steers_a_terminal) {
        return text.to_owned();
    }
    ESCAPES.replace_all(text, "").replace(steers_a_terminal, "")
}

/// Text with its controls spelled out, for when a person must see exactly what is there.
pub fn visible(text: &str) -> String {
    text.chars()
        .map(|c| {
            if steers_a_terminal(c) {
                c.escape_default().to_string()
            } else {
                c.to_string()
            }
        })
        .collect()
}

/// Like [`visible`], for a name that must also stay on one line.
pub fn visible_name(text: &str) -> String {
    visible(text).replace('\n', "\\n")
}

/// At most `bytes` of the text, with `…` where it was cut.
pub fn clip(text: &str, bytes: usize) -> String {
    if text.len() <= bytes {
        text.to_owned()
    } else {
        format!("{}…", &text[..text.floor_char_boundary(bytes)])
    }
}

pub fn one_line(text: &str, bytes: usize) -> String {
    let start = plain(&clip(text, bytes.saturating_mul(4)));
    clip(
        &start.split_whitespace().collect::<Vec<_>>().join(" "),
        bytes,
    )
}

pub fn indent(text: &str, by: &str) -> String {
    text.lines()
        .map(|line| format!("{by}{line}").trim_end().to_owned() + "\n")
        .collect()
}

pub fn count(n: usize, noun: &str) -> String {
    format!("{n} {noun}{}", if n == 1 { "" } else { "s" })
}

/// The first few paths, and how many more there are. `None` if there are none.
pub fn some_paths(paths: &[std::path::PathBuf]) -> Option<String> {
    let first: Vec<_> = paths
        .iter()
        .take(3)
        .map(|path| path.to_string_lossy())
        .collect();
    let more = if paths.len() > first.len() {
        format!(" and {} more", paths.len() - first.len())
    } else {
        String::new()
    };
    (!paths.is_empty()).then(|| first.join(", ") + &more)
}

/// The last JSON object that has this key. Models put words and code fences around it.
pub fn object_in<'a>(answer: &'a str, key: &str) -> Result<&'a str, String> {
    let mut found = None;
    let mut error = None;
    let mut from = 0;
    for (start, _) in answer.match_indices('{').take(2000) {
        let mut values =
            serde_json::Deserializer::from_str(&answer[start..]).into_iter::<serde_json::Value>();
        match (start >= from).then(|| values.next()).flatten() {
            Some(Ok(value)) => {
                from = start + values.byte_offset();
                found = value.get(key).map(|_| &answer[start..from]).or(found);
            }
            Some(Err(why)) if answer[start + 1..].trim_start().starts_with('"') => {
                error = error.or(Some(why))
            }
            _ => {}
        }
    }
    found.ok_or_else(|| match error {
        Some(why) => format!("the answer is not valid JSON: {why}"),
        None => format!("the answer holds no JSON object with `{key}`"),
    })
}

pub fn duration(time: Duration) -> String {
    let hours = time.as_secs() / 3600;
    let minutes = time.as_secs() / 60 % 60;
    let seconds = time.as_secs() % 60;
    match (hours, minutes, seconds) {
        (0, 0, 0..10) if time.subsec_millis() > 0 => format!("{:.1}s", time.as_secs_f64()),
        (0, 0, _) => format!("{seconds}s"),
        (0, _, 0) => format!("{minutes}m"),
        (0, _, _) => format!("{minutes}m{seconds:02}s"),
        (_, 0, _) => format!("{hours}h"),
        _ => format!("{hours}h{minutes:02}m"),
    }
}

/// A word as it would be typed in a shell.
pub fn quoted(word: impl AsRef<std::ffi::OsStr>) -> String {
    visible_name(&shlex::try_quote(&word.as_ref().to_string_lossy()).unwrap_or_default())
}

/// A short name made of the first words of a text.
pub fn slug(goal: &str, if_empty: &str) -> String {
    let words = goal
        .split(|c: char| !c.is_ascii_alphanumeric())
        .filter(|word| (1..=16).contains(&word.len()));
    let mut slug = words
        .take(5)
        .collect::<Vec<_>>()
        .join("-")
        .to_ascii_lowercase();
    slug.truncate(40);
    if slug.is_empty() {
        if_empty.into()
    } else {
        slug.trim_end_matches('-').to_owned()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn output_loses_its_colours_titles_and_cursor_moves() {
        assert_eq!(
            plain("\x1b[31mred\x1b[0m\r\x1b]0;title\x07 \u{202e}ok\x1b\n"),
            "red ok\n"
        );
    }

    #[test]
    fn a_command_cannot_hide_part_of_itself() {
        assert_eq!(visible("rm x\r\x1b[2Kls"), "rm x\\r\\u{1b}[2Kls");
    }

    #[test]
    fn clipping_keeps_whole_characters() {
        assert_eq!(clip("léeme", 2), "l…");
    }
}
