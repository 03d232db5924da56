//! The rules that turn a worker's words into a line that reads well on a phone. They trim, and
//! never withhold.

use std::sync::LazyLock;

use greenlit_core::secrets::Secrets;
use greenlit_core::text;
use regex::Regex;
use serde_json::Value;

/// The rules look no further into a text, which bounds their time.
const LONGEST_INPUT: usize = 64 << 10;
/// Up to this size JSON is a value in a sentence, such as what a test expected.
const LONGEST_JSON: usize = 60;
const LEFT_OUT: &str = "[…]";

fn any_of(patterns: &[&str]) -> Regex {
    Regex::new(&patterns.join("|")).expect("a valid pattern")
}

/// [`Secrets`] knows a private key only by its first line.
static PRIVATE_KEY: LazyLock<Regex> = LazyLock::new(|| {
    any_of(&[r"(?s)-----BEGIN [A-Z ]{0,20}PRIVATE KEY-----.*?(?:-----END [A-Z ]+-----|\z)"])
});

static DEBUG_LINE: LazyLock<Regex> = LazyLock::new(|| {
    any_of(&[
        // JavaScript, Java and Rust
        r"^\s*at (?:.*\(.*(?::[0-9]+|native|Native Method|Unknown Source|<anonymous>)\)|(?:async )?\S+:[0-9]+)(?: \{)?$",
        r"^\s*\.\.\. [0-9]+ (?:more|common frames omitted)$",
        r"^stack backtrace:$|^\s+[0-9]+: +(?:0x[0-9a-f]+ - .*|<.*|\S+)$|^note: .*RUST_BACKTRACE",
        // Python, Go, Ruby and gdb
        r"^Traceback \(most recent call last\):$|^During handling of the above|^The above exception was",
        r"^goroutine [0-9]+ \[.*\]:$|^\s+\S+\.go:[0-9]+(?: \+0x[0-9a-f]+)?$|^created by \S+\.\S+",
        r"^[a-z][A-Za-z0-9_/-]*\.\S+\((?:[{}, .?_]|0x[0-9a-f]+)*\)$",
        r"^\s+from \S+:[0-9]+:in |^#[0-9]+ +0x[0-9a-f]+ ",
        // Hex dumps
        r"^\s*(?:0x)?[0-9a-fA-F]{4,16}:?(?: +(?:[0-9a-fA-F]{2}){1,2}){6,}(?: |$)",
        // Rulers and carets
        r"^[\s=~^*_|-]+$",
    ])
});
static PYTHON_FRAME: LazyLock<Regex> =
    LazyLock::new(|| any_of(&[r#"^\s+File "[^"]+", line [0-9]+"#]));

static LOG_PREFIX: LazyLock<Regex> = LazyLock::new(|| {
    let time = r"(?:[0-9]{4}[-/][0-9]{2}[-/][0-9]{2}[T ])?[0-9]{2}:[0-9]{2}:[0-9]{2}(?:[.,][0-9]+)?(?:Z|[+-][0-9:]{4,5})?";
    let level = r"(?:TRACE|DEBUG|INFO|WARN(?:ING)?|ERROR|FATAL)";
    let bracketed = format!(r"\[(?:{time}|(?:{time} +)?(?i:{level})(?: +[^\] ]+)? *)\]");
    any_of(&[&format!(
        r"^\s*(?:(?:{bracketed}|{time}|{level}:[a-z_.]+:|{level}\b|npm ERR!):?(?: +[-|] )? *)+"
    )])
});

/// What is left of debug output that was already put on one line.
static DEBUG_RUN: LazyLock<Regex> = LazyLock::new(|| {
    any_of(&[
        r"(?: at (?:async |new )?[^ ()]+ ?\([^ ()]+:[0-9]+\))+",
        r#" ?Traceback \(most recent call last\):(?: File "[^"]+", line [0-9]+(?:, in \S+)?)?"#,
        r#" File "[^"]+", line [0-9]+, in \S+"#,
        r"(?: (?:0x)?[0-9a-fA-F]{2}\b,?){12,}",
        r"(?:\\x[0-9a-fA-F]{2}){8,}",
        // Longer than any hash that names a commit or a spec.
        r" ?[0-9a-fA-F]{96,}",
    ])
});
static JSON_START: LazyLock<Regex> = LazyLock::new(|| any_of(&[r#"(?:\[\s*)*\{\s*"|\[\s*""#]));

/// The text without secrets and terminal controls, and otherwise as it was.
pub fn masked(text: &str, secrets: &Secrets) -> String {
    let hide = |text: &str| secrets.redact(&PRIVATE_KEY.replace_all(text, "[redacted]"));
    // A colour code can sit inside a secret, and a stray escape can swallow a secret's first
    // letter.
    let hidden = hide(text);
    match hide(&text::plain(&hidden)) {
        plain if plain.trim().is_empty() && !text.trim().is_empty() => LEFT_OUT.into(),
        plain => plain,
    }
}

pub fn flat(text: &str) -> String {
    text::plain(text)
        .split_whitespace()
        .collect::<Vec<_>>()
        .join(" ")
}

/// One line of about `bytes`. Joining lines can put a secret together, so they are masked on both
/// sides of that.
pub fn title(text: &str, bytes: usize, secrets: &Secrets) -> String {
    let line = masked(&flat(&masked(text, secrets)), secrets);
    if line.len() <= bytes + '…'.len_utf8() {
        line
    } else {
        text::clip(&line, bytes)
    }
}

/// Like [`title`], and without debug output, unless that is all there is.
pub fn words(text: &str, bytes: usize, secrets: &Secrets) -> String {
    let whole = masked(text, secrets);
    let whole = text::clip(whole.trim_start_matches('\n'), LONGEST_INPUT);
    let prose = prose(&without_json(&whole));
    let prose = DEBUG_RUN.replace_all(&prose, format!(" {LEFT_OUT}"));
    let says_something = prose.contains(char::is_alphanumeric);
    let first_line = || {
        whole
            .lines()
            .find(|line| line.contains(char::is_alphanumeric))
            .unwrap_or(&whole)
    };
    match title(
        if says_something { &prose } else { first_line() },
        bytes,
        secrets,
    ) {
        line if line.is_empty() && !text.trim().is_empty() => LEFT_OUT.into(),
        line => line,
    }
}

fn prose(text: &str) -> String {
    let mut kept = Vec::new();
    let mut in_frame = false;
    for line in text.lines() {
        let prefix = LOG_PREFIX.find(line).map_or("", |prefix| prefix.as_str());
        let rest = line[prefix.len()..].trim_end();
        // Python prints each frame's source below it, indented further.
        in_frame = PYTHON_FRAME.is_match(rest) || (in_frame && rest.starts_with("    "));
        let is_chatter = ["DEBUG", "TRACE"]
            .iter()
            .any(|level| prefix.to_ascii_uppercase().contains(level));
        if !(in_frame || is_chatter || DEBUG_LINE.is_match(rest)) {
            kept.push(rest);
        }
    }
    flat(&kept.join(" "))
}

/// A blob gives way to the message inside it, which is what an API's error has to say.
fn without_json(mut text: &str) -> String {
    let mut kept = String::new();
    while let Some(start) = JSON_START.find(text) {
        let (before, rest) = text.split_at(start.start());
        let mut values = serde_json::Deserializer::from_str(rest).into_iter::<Value>();
        let (length, instead) = match values.next() {
            Some(Ok(value)) if values.byte_offset() > LONGEST_JSON => (
                values.byte_offset(),
                message(&value).unwrap_or(LEFT_OUT).to_owned(),
            ),
            Some(Err(error)) if error.is_eof() && rest.len() > LONGEST_JSON => {
                (rest.len(), LEFT_OUT.to_owned())
            }
            _ => (start.len(), start.as_str().to_owned()),
        };
        kept.extend([before, &instead]);
        text = &rest[length..];
    }
    kept + text
}

fn message(value: &Value) -> Option<&str> {
    value.as_str().or_else(|| {
        ["message", "msg", "error"]
            .iter()
            .find_map(|key| message(value.get(key)?))
    })
}

/// The first entries that are not blank, and one that counts the rest. It carries on an earlier
/// cut's count.
pub fn first(entries: &[String], most: usize) -> Vec<String> {
    let mut entries: Vec<&String> = entries
        .iter()
        .filter(|entry| !entry.trim().is_empty())
        .collect();
    let counted = entries.last().and_then(|last| {
        last.strip_prefix("… and ")?
            .strip_suffix(" more")?
            .parse()
            .ok()
    });
    let counted: Option<usize> = counted.filter(|count| *count > 0);
    entries.truncate(entries.len() - usize::from(counted.is_some()));
    let more = entries
        .len()
        .saturating_sub(most)
        .saturating_add(counted.unwrap_or(0));
    entries
        .into_iter()
        .take(most)
        .cloned()
        .chain((more > 0).then(|| format!("… and {more} more")))
        .collect()
}
