//! Telling a secret from a setting, by its name and by the look of its value.

use std::sync::LazyLock;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use percent_encoding::percent_decode_str;
use regex::Regex;

use super::SHORTEST;

#[rustfmt::skip]
pub(super) const SECRET_WORDS: [&str; 19] = [
    "key", "token", "secret", "pass", "password", "passwd", "passphrase", "pwd", "credential", "auth", "authorization",
    "salt", "pepper", "signing", "mnemonic", "cookie", "webhook", "dsn", "private",
];
/// It counts only as a whole word.
pub(super) const PASSWORD_IN_SHORT: &str = "pw";
/// They start like one of the secret words, and are not.
const LOOKALIKES: [&str; 7] = [
    "author",
    "authors",
    "keyboard",
    "keycloak",
    "keyword",
    "keywords",
    "tokenizer",
];
/// `TOKEN_URL` and `PASSWORD_FILE` are about a secret, and hold none.
#[rustfmt::skip]
const SETTING_WORDS: [&str; 44] = [
    "age", "algorithm", "audience", "backend", "days", "dir", "domain", "driver", "enabled", "endpoint", "expiration",
    "expires", "expiry", "file", "header", "host", "hours", "in", "issuer", "length", "lifetime", "method", "minutes", "mode",
    "ms", "name", "path", "policy", "prefix", "provider", "region", "rounds", "scope", "scopes", "seconds", "size", "strategy",
    "timeout", "ttl", "type", "uri", "url", "user", "username",
];
/// `MAX_TOKENS` counts some.
const COUNTING_WORDS: [&str; 5] = ["max", "min", "limit", "num", "count"];
/// These name a whole subject, as in `AUTH_REALM`, unless they come last.
const SUBJECTS: [&str; 4] = ["auth", "cookie", "private", "signing"];
const MOST_WORDS: usize = 4;

pub(super) fn pattern(source: &str) -> Regex {
    Regex::new(source).expect("a valid pattern")
}

/// The words of `DB_PASSWORD`, `apiKey` or `client-secret`, in lower case.
pub(super) fn words_of(name: &str) -> Vec<String> {
    static WORD: LazyLock<Regex> = LazyLock::new(|| pattern("[A-Z]?[a-z]+|[A-Z]+[a-z]*"));
    WORD.find_iter(name)
        .map(|word| word.as_str().to_ascii_lowercase())
        .collect()
}

/// Whether the word is one such as `token`, `tokens` or `apitoken`.
pub(super) fn is_secret_word(word: &str) -> bool {
    let singular = word.strip_suffix('s').unwrap_or(word);
    word == PASSWORD_IN_SHORT
        || SECRET_WORDS
            .iter()
            .any(|secret| word.ends_with(secret) || singular.ends_with(secret))
}

pub(super) fn is_named_secret(name: &str) -> bool {
    let words = words_of(name);
    let Some(last) = words.last() else {
        return false;
    };
    let says_so = |word: &String| {
        let is_telling =
            |secret: &&str| word.contains(secret) && (word == last || !SUBJECTS.contains(secret));
        word == PASSWORD_IN_SHORT
            || (!LOOKALIKES.contains(&word.as_str()) && SECRET_WORDS.iter().any(is_telling))
    };
    let counts = words
        .iter()
        .any(|word| COUNTING_WORDS.contains(&word.as_str()));
    words.iter().any(says_so) && !counts && !SETTING_WORDS.contains(&last.as_str())
}

/// Whether the value reads as a setting: words, a path, addresses with no login or query, or a list
/// or a known form of those.
pub(super) fn is_plain(value: &str) -> bool {
    static FORMS: LazyLock<[Regex; 3]> = LazyLock::new(|| {
        [
            // A database's file, an image or a model with its tag, and a sender.
            pattern(r"^(?:file|sqlite):/*(.+)$"),
            pattern(r"^([^:]+):(?:latest|v?[0-9]{1,3}[a-z]?(?:[.-][a-z0-9]{1,10}){0,3})$"),
            pattern(r"^([A-Za-z ]{1,40}) <([^<>]+)>$"),
        ]
    });
    static FLAGS_OR_CRON: LazyLock<Regex> = LazyLock::new(|| {
        pattern(
            r"^(?:(?:--[a-z-]{1,40}(?:=[0-9]{1,5})? ?)+|(?:[0-9*/,?-]+ ){1,5}\*(?: [0-9A-Z*/,?-]{1,15}){0,4})$",
        )
    });
    let has_plain_parts = |form: &Regex| {
        form.captures(value).is_some_and(|found| {
            found
                .iter()
                .skip(1)
                .flatten()
                .all(|part| is_words(part.as_str()))
        })
    };
    is_words(value)
        || FLAGS_OR_CRON.is_match(value)
        || FORMS.iter().any(has_plain_parts)
        || serde_json::from_str::<Vec<String>>(value)
            .is_ok_and(|list| list.iter().all(|entry| is_words(entry)))
}

fn is_words(value: &str) -> bool {
    static PLACE: LazyLock<Regex> = LazyLock::new(|| {
        let host = r"(?:[a-z0-9]+://)?(?:localhost|::1|[*.]*[a-z0-9-]+(?:\.[a-z0-9-]+)+)(?::[0-9]+)?(?:/[0-9]{0,2})?";
        pattern(&format!(r"^(?:/[^+=]*|{host}(?:, ?{host})*)$"))
    });
    static WORD: LazyLock<Regex> = LazyLock::new(|| {
        pattern(
            r"^(?:(?:[A-Z][a-z]{2,11}){1,3}|[A-Z][a-z]{2,11}[A-Z]{2}|[a-z]{1,12}[0-9]?|[A-Z]{0,12}|[0-9]{1,8}[a-z]?)$",
        )
    });
    // As in a model's name. In an address, it may be part of a hook's secret.
    static SIZE: LazyLock<Regex> = LazyLock::new(|| pattern("^[A-Z][0-9]{1,2}$"));
    // What is left of a colon after this is a login's.
    static SCHEME_OR_PORT: LazyLock<Regex> = LazyLock::new(|| pattern("://|:[0-9]{1,5}(?:/|$)"));
    let is_few = |part: &str| {
        let words: Vec<&str> = part.split(['-', '_', ' ']).collect();
        let is_a_size = |word: &str| !value.contains("://") && SIZE.is_match(word);
        words
            .iter()
            .all(|word| WORD.is_match(word) || is_a_size(word))
            && words
                .iter()
                .filter(|word| !word.starts_with(|first: char| first.is_ascii_digit()))
                .count()
                <= MOST_WORDS
    };
    PLACE.is_match(value)
        || SCHEME_OR_PORT
            .replace_all(value, "/")
            .split(['/', '.', ',', '@'])
            .all(is_few)
}

/// What to keep out of records for a variable: nothing for a plain setting, or else its value and
/// the passwords in it.
pub fn in_variable(name: &str, value: &str) -> Vec<String> {
    if !is_named_secret(name) && is_plain(value) {
        return Vec::new();
    }
    let mut found = with_its_parts(value);
    found.retain(|part| part.len() >= SHORTEST);
    found
}

/// A secret, what it stands for if it is base64, and the passwords in either.
pub(super) fn with_its_parts(value: &str) -> Vec<String> {
    let mut parts = vec![value.to_owned()];
    parts.extend(passwords_in(value));
    let credential = ["Bearer ", "Basic ", "Token "]
        .iter()
        .find_map(|scheme| value.strip_prefix(scheme));
    parts.extend(credential.map(str::to_owned));
    if let Some(decoded) = from_base64(credential.unwrap_or(value)) {
        parts.extend(passwords_in(&decoded));
        // Docker and npm keep `user:password` this way.
        parts.extend(
            decoded
                .split_once(':')
                .map(|(_, password)| password.to_owned()),
        );
        parts.push(decoded);
    }
    parts
}

fn from_base64(value: &str) -> Option<String> {
    let decoded = String::from_utf8(STANDARD.decode(value).ok()?).ok()?;
    let line = decoded.trim_end();
    line.bytes()
        .all(|byte| byte.is_ascii_graphic())
        .then(|| line.to_owned())
}

/// The passwords of the connection strings in a text, as they are written and as a driver reads
/// them.
pub(super) fn passwords_in(text: &str) -> Vec<String> {
    static PLACES: LazyLock<[Regex; 4]> = LazyLock::new(|| {
        let name = "(?i-u:password|passwd|pwd|secret|token|sig|signature|(?:api|access|account|shared)[_-]?key)";
        [
            // Up to the last `@`, since people leave one in a password unescaped.
            pattern(r#"://[^ \t\r\n/:@"']*:([^ \t\r\n/"'][^ \t\r\n"',]*)@"#),
            // A token in the place of the user.
            pattern(r"://([A-Za-z0-9_-]{20,})@"),
            // Go's MySQL driver, and Oracle's.
            pattern(
                r#"[A-Za-z0-9_]:([^ \t\r\n"']+)@(?:tcp|unix)\(|:thin:[A-Za-z0-9_]+/([^ \t\r\n"']+)@"#,
            ),
            // A query, ODBC and ADO.NET, and libpq.
            pattern(&format!(
                r#"(?:[?&;] ?[A-Za-z_]*|(?:host|user|dbname|port)=[^ \r\n]+ +){name}=(?:\{{([^}}\r\n]+)\}}|'([^'\r\n]+)'|([^ \t\r\n&;"'<]+))"#
            )),
        ]
    });
    let matches = PLACES.iter().flat_map(|place| place.captures_iter(text));
    let written = matches.filter_map(|found| Some(found.iter().skip(1).flatten().next()?.as_str()));
    let read = |password: &str| {
        percent_decode_str(password)
            .decode_utf8_lossy()
            .into_owned()
    };
    written
        .filter(|password| !is_placeholder(password))
        .flat_map(|password| [password.into(), read(password)])
        .collect()
}

/// Whether the value only stands for one that is kept elsewhere.
pub(super) fn is_placeholder(value: &str) -> bool {
    static PLACEHOLDER: LazyLock<Regex> = LazyLock::new(|| {
        pattern(r"[$#]\{|\{\{|<%|^\$[A-Z_]+$|^%[(A-Za-z_].*[%s]$|^<.*>$|^\{[A-Za-z_]*\}$|^[*x.]+$")
    });
    PLACEHOLDER.is_match(value)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_setting_is_secret_only_under_a_name_that_says_so() {
        for value in [
            "production",
            "Development",
            "CRITICAL",
            "86400000",
            "/opt/sdk",
            "127.0.0.1,localhost,.corp.example",
            "http://proxy.example:3128/",
            "my_project",
            "eu-west-2",
            "gpt-4o-mini",
            "Europe/Berlin",
            "config.settings.local",
            "noreply@example.com",
            "redis://cache:6379/0",
            "https://api.example.com/v1",
            "file:./dev.db",
            "llama3.1:8b",
            "postgres:16-alpine",
            "Acme <noreply@acme.example>",
            "--max-old-space-size=4096",
            "0 3 * * *",
            r#"["http://localhost:3000"]"#,
            "sentence-transformers/all-MiniLM-L6-v2",
        ] {
            for name in [
                "SOME",
                "AUTHOR",
                "TOKEN_URL",
                "KEYCLOAK_REALM",
                "AUTH_REALM",
                "MAX_TOKENS",
                "TOKEN_EXPIRES_IN",
            ] {
                assert_eq!(in_variable(name, value), [""; 0], "{name}");
            }
            for name in [
                "SOME_TOKEN",
                "DB_PWD",
                "DB_PW",
                "BASIC_AUTH",
                "PGPASSWORD",
                "clientSecret",
                "SECRET_KEY_BASE",
            ] {
                assert_eq!(in_variable(name, value), [value], "{name}");
            }
        }
    }

    #[test]
    fn a_value_that_is_no_plain_setting_is_secret_under_any_name() {
        for value in [
            "postgres://me:pw@db.example",
            "admin:letmein",
            "admin:12345678",
            "https://hooks.example/T0/B1/xyz",
            "9f8e7d6c5b4a39281706",
            "xQzRtkPw",
            "one two three four five six",
        ] {
            assert_eq!(in_variable("SOME", value), [value]);
        }
    }

    #[test]
    fn the_password_of_a_connection_string_is_a_secret_by_itself() {
        for value in [
            "postgres://app:Tr0ub%40dor@db/app",
            "postgres://app:Tr0ub@dor@db/app",
            "redis://:Tr0ub%40dor@cache:6379",
            "mongodb://app:Tr0ub%40dor@h1:27017,h2:27017/app",
            "jdbc:postgresql://db/app?user=a&password=Tr0ub%40dor&ssl=true",
            "jdbc:oracle:thin:app/Tr0ub@dor@db:1521:xe",
            "Server=db; User Id=sa; Password=Tr0ub@dor;",
            "Driver={x};Uid=sa;Pwd={Tr0ub@dor}",
            "host=db user=app password='Tr0ub@dor'",
            "app:Tr0ub@dor@tcp(db:3306)/app",
            "Basic YXBwOlRyMHViQGRvcg==",
        ] {
            assert!(
                in_variable("SOME", value).contains(&"Tr0ub@dor".into()),
                "{value}"
            );
        }
    }
}
