//! Recognising secrets, by their value or by their shape, and keeping them out of records.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::LazyLock;

use regex::bytes::{Regex, RegexBuilder};

/// Shorter values turn up in ordinary text by chance.
const SHORTEST: usize = 8;
/// Longer values are matched piece by piece, which bounds what a stream has to hold back.
pub const LONGEST: usize = 4096;
const MASK: &str = "[redacted]";

const SHAPES: &str = concat!(
    r"(?-u)\b(?:sk-[A-Za-z0-9_-]{20,400}|[sr]k_live_[A-Za-z0-9]{16,200}|gh[pousr]_[A-Za-z0-9]{20,255}",
    r"|github_pat_[A-Za-z0-9_]{20,255}|glpat-[A-Za-z0-9_-]{20,255}|xox[abeprs]-[A-Za-z0-9-]{10,255}",
    r"|(?:AKIA|ASIA)[0-9A-Z]{16}\b|AIza[A-Za-z0-9_-]{35}|npm_[A-Za-z0-9]{36}|pypi-AgE[A-Za-z0-9_-]{20,400}",
    r"|greenlit_(?:panel_)?[0-9a-f]{64}|hf_[A-Za-z0-9]{30,100})|-----BEGIN [A-Z ]{0,20}PRIVATE KEY-----",
);
static SHAPED: LazyLock<Regex> = LazyLock::new(|| Regex::new(SHAPES).expect("a valid pattern"));

/// What the panel's token starts with.
pub const PANEL_TOKEN: &str = "greenlit_panel_";

pub fn holds_panel_token(text: &[u8]) -> bool {
    static TOKEN: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(&format!("{PANEL_TOKEN}[0-9a-f]{{64}}")).expect("a valid pattern"));
    TOKEN.is_match(text)
}

/// Where the text holds something shaped like a well-known service's key.
pub fn key_shaped(text: &[u8]) -> impl Iterator<Item = Range<usize>> {
    // A name such as `sk-learn-pipeline-clean-up` has the prefix, but not the look of random text.
    let is_words = |key: &[u8]| {
        key.split(|byte| *byte == b'-').all(|word| word.len() < 16 && word.iter().all(u8::is_ascii_lowercase))
    };
    SHAPED.find_iter(text).filter(move |found| !is_words(found.as_bytes())).map(|found| found.range())
}

static SETTING: LazyLock<Regex> = LazyLock::new(|| {
    let address = r"(?:[a-z0-9]+://)?(?:localhost|::1|[*.]*[a-z0-9-]+(?:\.[a-z0-9-]+)+)(?::[0-9]+)?(?:/[0-9]{0,2})?";
    Regex::new(&format!(r"^(?:[A-Za-z][a-z]{{0,11}}|[A-Z]{{0,12}}|[0-9]{{1,8}}|/[^+=]*|{address}(?:, ?{address})*)$"))
        .expect("a valid pattern")
});

/// Whether a variable that a job passes on is treated as a secret. Only plain settings are not: a short word or
/// number, a path, or addresses that carry no login, path or query.
fn is_secret_variable(name: &str, value: &str) -> bool {
    let name = name.to_ascii_uppercase();
    let named_so = ["KEY", "TOKEN", "SECRET", "PASS", "CREDENTIAL", "AUTH"].iter().any(|word| name.contains(word));
    named_so || !is_plain(value)
}

pub fn is_plain(value: &str) -> bool {
    SETTING.is_match(value.as_bytes())
}

/// What to keep out of records for a variable: its value, and by itself the password of an address.
pub fn in_variable(name: &str, value: &str) -> Vec<String> {
    let password = url::Url::parse(value).ok().and_then(|url| url.password().map(str::to_owned));
    let values = [value.to_owned()].into_iter().chain(password);
    values.filter(|part| is_secret_variable(name, value) && part.len() >= SHORTEST).collect()
}

/// The secret values in play during a run.
#[derive(Clone, Default)]
pub struct Secrets {
    values: Vec<String>,
    matcher: Option<Regex>,
}

impl Secrets {
    /// These and some more. A value of several lines is matched line by line, and also as JSON would spell it.
    #[must_use]
    pub fn with(&self, more: impl IntoIterator<Item = String>) -> Self {
        let mut values = self.values.clone();
        for value in more {
            for mut line in value.lines().map(str::trim).filter(|line| !line.starts_with("-----")) {
                while line.len() >= SHORTEST {
                    let (piece, rest) = line.split_at(line.floor_char_boundary(LONGEST / 6));
                    let quoted = serde_json::Value::from(piece).to_string();
                    values.extend([piece.to_owned(), quoted[1..quoted.len() - 1].to_owned()]);
                    line = rest;
                }
            }
        }
        values.sort_by(|a, b| b.len().cmp(&a.len()).then(a.cmp(b)));
        values.dedup();
        let pattern = values.iter().map(|value| regex::escape(value)).collect::<Vec<_>>().join("|");
        let matcher = (!values.is_empty())
            .then(|| RegexBuilder::new(&pattern).size_limit(usize::MAX).build().expect("escaped literals are valid"));
        Self { values, matcher }
    }

    pub fn is_empty(&self) -> bool {
        self.values.is_empty()
    }

    /// Whether `new` holds one of the values that `old` did not. Shapes do not count: test suites are full of fake keys.
    pub fn added(&self, old: &[u8], new: &[u8]) -> bool {
        self.matcher.as_ref().is_some_and(|matcher| {
            let known: Vec<&[u8]> = matcher.find_iter(old).map(|found| found.as_bytes()).collect();
            matcher.find_iter(new).any(|found| !known.contains(&found.as_bytes()))
        })
    }

    /// The places to mask, in order and not overlapping.
    pub fn find(&self, text: &[u8]) -> Vec<Range<usize>> {
        let values = self.matcher.iter().flat_map(|matcher| matcher.find_iter(text)).map(|found| found.range());
        let mut places: Vec<_> = values.chain(key_shaped(text)).collect();
        places.sort_by_key(|place| place.start);
        places.dedup_by(|next, kept| {
            let overlaps = next.start < kept.end;
            if overlaps {
                kept.end = kept.end.max(next.end);
            }
            overlaps
        });
        places
    }

    pub fn redact_bytes<'a>(&self, text: &'a [u8]) -> Cow<'a, [u8]> {
        let places = self.find(text);
        if places.is_empty() {
            return Cow::Borrowed(text);
        }
        let (mut masked, mut from) = (Vec::with_capacity(text.len()), 0);
        for place in places {
            masked.extend_from_slice(&text[from..place.start]);
            masked.extend_from_slice(MASK.as_bytes());
            from = place.end;
        }
        masked.extend_from_slice(&text[from..]);
        Cow::Owned(masked)
    }

    /// For a model, which has to see the made-up keys in a test as they are.
    pub fn redact_values(&self, text: &str) -> String {
        let masked = self.matcher.as_ref().map(|matcher| matcher.replace_all(text.as_bytes(), MASK.as_bytes()));
        masked.map_or_else(|| text.to_owned(), |masked| String::from_utf8_lossy(&masked).into_owned())
    }

    pub fn redact(&self, text: &str) -> String {
        String::from_utf8_lossy(&self.redact_bytes(text.as_bytes())).into_owned()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_are_masked_as_typed_as_json_and_line_by_line() {
        let secrets = Secrets::default().with(["pa\"ss\\word-1".into(), "first-line-1\nsecond-line-2".into()]);
        assert_eq!(
            secrets.redact(r#"pa"ss\word-1 "pa\"ss\\word-1" second-line-2"#),
            r#"[redacted] "[redacted]" [redacted]"#
        );
    }

    #[test]
    fn a_key_is_masked_by_its_shape_but_a_hyphenated_name_is_not() {
        let key = format!("sk-ant-api03-{}", "Ab1".repeat(12));
        assert_eq!(Secrets::default().redact(&format!("key={key};")), "key=[redacted];");
        for name in ["sk-learn-pipeline-clean-up-job", "task-0123456789abcdef0123456789"] {
            assert_eq!(Secrets::default().redact(name), name);
        }
    }

    #[test]
    fn a_value_that_a_file_already_held_is_not_a_leak() {
        let secrets = Secrets::default().with(["hunter2-hunter2".into()]);
        assert!(secrets.added(b"", b"x = hunter2-hunter2"));
        assert!(!secrets.added(b"hunter2-hunter2", b"x = hunter2-hunter2"));
    }

    #[test]
    fn plain_settings_are_not_secrets() {
        assert!(!is_secret_variable("NODE_ENV", "production"));
        assert!(is_secret_variable("DB_PASSWORD", "production"));
        assert!(is_secret_variable("DATABASE_URL", "postgres://u:p@db/app"));
    }

    #[test]
    fn addresses_and_numbers_are_settings_unless_they_carry_more() {
        for value in [
            "production",
            "Development",
            "CRITICAL",
            "8080",
            "/opt/sdk",
            "127.0.0.1,localhost,.corp.example",
            "http://proxy.example:3128/",
        ] {
            assert!(!is_secret_variable("SOME", value), "{value}");
            assert!(is_secret_variable("SOME_TOKEN", value), "{value}");
        }
        for value in
            ["postgres://me:pw@db.example", "https://hooks.example/T0/B1/xyz", "9f8e7d6c5b4a39281706", "xQzRtkPw"]
        {
            assert!(is_secret_variable("SOME", value), "{value}");
        }
    }
}
