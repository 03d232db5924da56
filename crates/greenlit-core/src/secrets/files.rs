//! Finding the secrets in a file that a job carries.
//!
//! It reads no format whole. A secret stands after a name in nearly the same way in all of them,
//! and one that is commented out, or in a file that does not parse, is no less a secret.

use std::sync::LazyLock;

use regex::Regex;

use super::values::{PASSWORD_IN_SHORT, SECRET_WORDS, with_its_parts, words_of};
use super::values::{
    is_named_secret, is_placeholder, is_plain, is_secret_word, passwords_in, pattern,
};
use super::{SHORTEST, in_variable, key_shaped};
use crate::dotenv;

/// A file with more random words than this is data.
const MOST_GUESSES: usize = 50;
/// A longer word is an image or the like, in base64.
const LONGEST_GUESS: usize = 2000;
/// Random, and no secret.
#[rustfmt::skip]
const ID_WORDS: [&str; 15] = [
    "checksum", "commit", "digest", "etag", "fingerprint", "guid", "hash", "id", "integrity", "md", "rev", "revision",
    "sha", "uuid", "version",
];
/// In these, a value without quotes is an expression.
#[rustfmt::skip]
const CODE: [&str; 25] = [
    "c", "cc", "cjs", "cpp", "cs", "css", "cts", "go", "h", "html", "java", "js", "jsx", "kt", "map", "md", "mjs", "mts",
    "php", "py", "pyi", "rb", "rs", "ts", "tsx",
];
const KEY_STORES: [&str; 9] = [
    "der", "gpg", "jks", "kdbx", "key", "keystore", "keytab", "p12", "pfx",
];
const SAMPLE: usize = 48;

#[derive(Debug, Default)]
pub struct InFile {
    /// What the file says is secret, by a name or by a well-known form.
    pub stated: Vec<String>,
    /// Words that only look random.
    pub guessed: Vec<String>,
    /// Stretches of a key that is not text, by which a copy of it is known.
    pub samples: Vec<Vec<u8>>,
}

impl InFile {
    pub fn is_empty(&self) -> bool {
        self.stated.is_empty() && self.guessed.is_empty() && self.samples.is_empty()
    }
}

/// Whether a file is worth reading among installed packages, whose code is full of words such as
/// `token`.
pub fn is_named_for_secrets(name: &str) -> bool {
    let extension = extension(name);
    let is_listed =
        ["npmrc", "netrc", "pypirc", "pgpass", "envrc", "pem"].contains(&extension.as_str());
    let says_so = || words_of(name).iter().any(|word| is_secret_word(word));
    is_listed || dotenv::is_named_so(name) || (!CODE.contains(&extension.as_str()) && says_so())
}

/// `name` is the file's own, without its folders.
pub fn in_file(name: &str, bytes: &[u8]) -> InFile {
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(bytes);
    let extension = extension(name);
    let mut found = InFile::default();
    if (is_malformed || text.contains('\0')) && KEY_STORES.contains(&extension.as_str()) {
        // A format's own head is at the start, and the same in every file.
        found.samples.extend(
            bytes[bytes.len() / 2..]
                .chunks_exact(SAMPLE)
                .take(1)
                .map(Vec::from),
        );
        found.samples.extend(
            (SHORTEST..2 * SAMPLE)
                .contains(&bytes.len())
                .then(|| bytes.to_vec()),
        );
    }
    if dotenv::is_named_so(name) {
        found.stated = in_dotenv(bytes);
    } else if text.contains('\0') {
        return found;
    }
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    let is_code = CODE.contains(&extension.as_str());
    found.stated.extend(private_keys(&text));
    found
        .stated
        .extend(key_shaped(text.as_bytes()).map(|place| text[place].to_owned()));
    found.stated.extend(passwords_in(&text));
    found
        .stated
        .extend(named_values(&text, is_code).flat_map(|value| with_its_parts(&value)));
    found.stated.extend(nested_values(&text));
    found.stated.extend(whole_lines(name, &text));
    found.stated.retain(|value| value.len() >= SHORTEST);
    let guessed: Vec<&str> = random_words(name, &text).take(MOST_GUESSES + 1).collect();
    if guessed.len() <= MOST_GUESSES {
        found.guessed = guessed.into_iter().flat_map(with_its_parts).collect();
    }
    found
}

fn extension(name: &str) -> String {
    name.rsplit_once('.')
        .map_or(String::new(), |(_, extension)| {
            extension.to_ascii_lowercase()
        })
}

fn in_dotenv(bytes: &[u8]) -> Vec<String> {
    let mut found = Vec::new();
    for (name, value) in dotenv::every_assignment(bytes) {
        found.extend(in_variable(&name, &value));
        // Node's loader takes the rest for a comment.
        found.extend(
            value
                .split_once('#')
                .iter()
                .flat_map(|(start, _)| in_variable(&name, start)),
        );
        // Too short to be known by itself, it is still known beside its name.
        if value.len() < SHORTEST
            && is_named_secret(&name)
            && !value.bytes().all(|byte| byte.is_ascii_alphabetic())
        {
            let is_a_number = value.parse::<u16>().is_ok();
            let quotes = ["", "'", "\""].into_iter().filter(|_| !is_a_number);
            found.extend(quotes.map(|quote| format!("{name}={quote}{value}{quote}")));
        }
    }
    found
}

/// The lines of each key in PEM, also where a JSON string holds it.
fn private_keys(text: &str) -> impl Iterator<Item = String> {
    static BLOCK: LazyLock<Regex> = LazyLock::new(|| {
        pattern(r"(?s)-----BEGIN [A-Z0-9 ]*PRIVATE KEY[A-Z ]*-----(.*?)-----END ")
    });
    static LINE: LazyLock<Regex> = LazyLock::new(|| pattern("[A-Za-z0-9+/]{16,}={0,2}"));
    let bodies = BLOCK
        .captures_iter(text)
        .map(|block| block[1].replace("\\n", "\n").replace("\\/", "/"));
    bodies.flat_map(|body| {
        LINE.find_iter(&body)
            .map(|line| line.as_str().to_owned())
            .collect::<Vec<_>>()
    })
}

/// The values of keys such as `password`, `apiKey` and `password_prod`.
fn named_values(text: &str, is_code: bool) -> impl Iterator<Item = String> {
    static KEY: LazyLock<Regex> = LazyLock::new(|| {
        let name = format!(
            "[A-Za-z0-9_.-]*(?i-u:{}|{PASSWORD_IN_SHORT})[A-Za-z0-9_-]*",
            SECRET_WORDS.join("|")
        );
        // JSON, YAML, TOML, INI and most languages; a name and a value as a pair; XML; PHP's
        // `define`.
        let assigned = format!(
            r#"({name})["']?\]?[ \t]*(?:: *[sS]tr[a-z]* *=|=>|:=|[:=])(?:[ \t]*[|>][+-]?\n)?"#
        );
        let paired =
            format!(r#"(?:name|key)["']?[:=] *["']?({name})["']?,?[ \t\n]+["']?value["']?[:=]"#);
        pattern(&format!(
            r#"(?:{paired}|{assigned}|<({name})>|\(["']({name})["'],)[ \t]*"#
        ))
    });
    KEY.captures_iter(text).flat_map(move |key| {
        let name = key
            .iter()
            .skip(1)
            .flatten()
            .next()
            .map_or("", |name| name.as_str());
        let words = words_of(name);
        let last = words.last().map_or("", String::as_str);
        // A webhook's address is its secret.
        let is_telling = is_secret_word(last)
            || (is_named_secret(name)
                && words.iter().any(|word| is_secret_word(word))
                && !ID_WORDS.contains(&last))
            || words.iter().any(|word| word == "webhook");
        // A `key` or a `token` is often no more than a label, and a `password` can be the text of a
        // form.
        let is_a_password = is_secret_word(last)
            && ["pass", "pw", "secret"]
                .iter()
                .any(|word| last.contains(word));
        let is_a_label = |value: &str| {
            is_wording(value) && (!is_a_password || words_of(value).iter().any(|word| word == last))
        };
        let mut values = if is_telling {
            values_at(&text[key.get_match().end()..], is_code)
        } else {
            Vec::new()
        };
        values
            .retain(|value| !is_a_label(value) && !is_placeholder(value) && !value.contains('\n'));
        values
    })
}

/// The readings of the value that a text starts with. One without quotes may end at a space, or
/// with its line.
fn values_at(text: &str, is_code: bool) -> Vec<String> {
    static QUOTED: LazyLock<Regex> =
        LazyLock::new(|| pattern(r#"^(?:\[[ \t\n]*)?(?:("((?:\\.|[^"\\\n])*)")|'([^'\n]*)')"#));
    static WORD: LazyLock<Regex> = LazyLock::new(|| pattern(r#"^(?:Bearer |Basic )?[^ \t\n"'<]+"#));
    static LINE: LazyLock<Regex> =
        LazyLock::new(|| pattern(r#"^([^\n"'<][^\n"<]{0,200}?)(?:[ \t]+[#;]|[ \t]*(?:\n|$))"#));
    if let Some(quoted) = QUOTED.captures(text) {
        let unescaped = quoted
            .get(1)
            .and_then(|whole| serde_json::from_str(whole.as_str()).ok());
        return unescaped
            .or_else(|| Some(quoted.get(2).or(quoted.get(3))?.as_str().to_owned()))
            .into_iter()
            .collect();
    }
    let word = WORD
        .find(text)
        .map(|word| word.as_str().trim_end_matches([',', ';']));
    let line = LINE
        .captures(text)
        .and_then(|line| line.get(1))
        .map(|line| line.as_str());
    word.into_iter()
        .chain(line)
        .filter(|_| !is_code)
        .map(str::to_owned)
        .collect()
}

/// In YAML, the values below a key such as `passwords`.
fn nested_values(text: &str) -> Vec<String> {
    static HEAD: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"(?i)^ *[a-z_]*(?:passwords|secrets|tokens|keys): *$"));
    static ENTRY: LazyLock<Regex> = LazyLock::new(|| pattern(r"^ *(?:[\w.-]+:|-) +"));
    let indent = |line: &str| line.len() - line.trim_start().len();
    let mut head = None;
    let mut values = Vec::new();
    for line in text.lines().filter(|line| !line.trim().is_empty()) {
        head = head
            .filter(|head| indent(line) > *head)
            .or_else(|| HEAD.is_match(line).then(|| indent(line)));
        let entry = ENTRY.find(line).filter(|_| head.is_some());
        values.extend(
            entry.and_then(|entry| values_at(&line[entry.end()..], false).into_iter().next()),
        );
    }
    values.retain(|value| !is_wording(value) && !is_placeholder(value) && !value.ends_with(':'));
    values
}

fn is_wording(value: &str) -> bool {
    static WORDS: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"^(?:(?:[A-Z]?[a-z]{2,14}|[aI])[ ,.:?!_-]*){1,30}$"));
    let has_no_long_run = || {
        value
            .split(|letter: char| !letter.is_ascii_lowercase())
            .all(|run| run.len() < 15)
    };
    is_plain(value) || (WORDS.is_match(value) && has_no_long_run())
}

/// `.pgpass`, `.netrc`, and a file such as `db_password` that holds nothing else.
fn whole_lines(name: &str, text: &str) -> Vec<String> {
    static STRUCTURE: LazyLock<Regex> = LazyLock::new(|| pattern(r#"^[{\[<]|: |=[^=]"#));
    let lines: Vec<&str> = text
        .lines()
        .map(str::trim)
        .filter(|line| !line.is_empty() && !line.starts_with("# "))
        .collect();
    match lines[..] {
        _ if name.contains("pgpass") => lines
            .iter()
            .filter_map(|line| line.splitn(5, ':').nth(4))
            .map(|field| field.replace('\\', ""))
            .collect(),
        _ if name.contains("netrc") => {
            let words: Vec<&str> = text.split_whitespace().collect();
            words
                .windows(2)
                .filter(|pair| pair[0] == "password")
                .map(|pair| pair[1].trim_matches('"').into())
                .collect()
        }
        [line] if is_named_for_secrets(name) && !STRUCTURE.is_match(line) => with_its_parts(line),
        _ => Vec::new(),
    }
}

/// Words that no person would think of, unless what stands before one calls it an id or a public
/// key.
fn random_words<'a>(name: &'a str, text: &'a str) -> impl Iterator<Item = &'a str> {
    static WORD_OR_PUBLIC: LazyLock<Regex> = LazyLock::new(|| {
        pattern(
            r"(?s:-----BEGIN .*?-----END )|(?:ssh|ecdsa)-[a-z0-9-]+ AAAA[^\n]*|([A-Za-z0-9+/_-]{12,}={0,2})",
        )
    });
    let words = WORD_OR_PUBLIC
        .captures_iter(text)
        .filter_map(|found| found.get(1));
    let is_an_id = move |start: usize| {
        let before = text[text.floor_char_boundary(start.saturating_sub(40))..start]
            .rsplit('\n')
            .next();
        let label = before
            .and_then(|before| words_of(before).pop())
            .or_else(|| words_of(name).pop());
        label.is_some_and(|label| ID_WORDS.contains(&label.as_str()))
    };
    let is_a_hash = |word: &str| {
        ["sha1-", "sha256-", "sha384-", "sha512-"]
            .iter()
            .any(|kind| word.starts_with(kind))
    };
    words
        .filter(move |word| {
            looks_random(word.as_str()) && !is_a_hash(word.as_str()) && !is_an_id(word.start())
        })
        .map(|word| word.as_str())
}

/// Whether some part of it goes back and forth between letters and digits, as `sha256` and `i18n`
/// hardly do.
fn looks_random(word: &str) -> bool {
    let turns = |part: &str| {
        part.as_bytes()
            .windows(2)
            .filter(|pair| pair[0].is_ascii_digit() != pair[1].is_ascii_digit())
            .count()
    };
    word.len() <= LONGEST_GUESS
        && word
            .split(['-', '_', '/'])
            .any(|part| part.len() >= 12 && turns(part) >= 4)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn found(name: &str, bytes: impl AsRef<[u8]>) -> Vec<String> {
        let InFile {
            stated, guessed, ..
        } = in_file(name, bytes.as_ref());
        [stated, guessed].concat()
    }

    #[test]
    fn a_password_is_found_in_any_format_however_the_file_was_saved() {
        for (name, text) in [
            (
                "a.json",
                r#"{"db":{"user":"app","password":"swordfishes"}}"#,
            ),
            ("a.yml", "db:\n  # password: swordfishes # the old one\n"),
            ("a.yml", "password: |\n  swordfishes\n"),
            ("a.yml", "- name: DB_PASSWORD\n  value: swordfishes\n"),
            ("a.yml", "data:\n  password: c3dvcmRmaXNoZXM=\n"),
            ("a.toml", "[db]\nclientSecret = 'swordfishes'\n"),
            ("credentials", "[default]\ndb_passwd = swordfishes\n"),
            (
                "a.properties",
                "url=jdbc:mysql://db/app?user=a&password=swordfishes\n",
            ),
            ("a.xml", "<server><password>swordfishes</password></server>"),
            (
                "web.config",
                r#"<add key="SmtpPassword" value="swordfishes" />"#,
            ),
            ("wp-config.php", "define('DB_PASSWORD', 'swordfishes');"),
            ("local.py", "DATABASES = {'PASSWORD': \"swordfishes\"}"),
            (".npmrc", "//registry.example/:_auth=YXBwOnN3b3JkZmlzaGVz\n"),
            (
                ".netrc",
                "machine example.com login app password swordfishes\n",
            ),
            (".pgpass", "db:5432:*:app:swordfishes\n"),
            ("db_password", "swordfishes\n"),
            (".env", "# DB_PWD=swordfishes\n"),
            (".env", "DB_PWD=swordfishes#note\nDB_PWD=other\n"),
        ] {
            let utf16: Vec<u8> = format!("\u{feff}{text}")
                .encode_utf16()
                .flat_map(u16::to_le_bytes)
                .collect();
            for saved in [
                text.into(),
                format!("\u{feff}{}", text.replace('\n', "\r\n")).into_bytes(),
                utf16,
            ] {
                assert!(found(name, saved).contains(&"swordfishes".into()), "{text}");
            }
        }
    }

    #[test]
    fn a_password_is_found_under_a_longer_name_and_with_any_sign_in_it() {
        for (name, text, secret) in [
            (".envrc", "export DB_PASSWORD_PROD='@'", "Tr0ub4dor&3"),
            ("a.json", r#"{"client_secret_value":"@"}"#, "Abc8Q~kLmNop"),
            ("a.json", r#"{"apiKeys":["@"]}"#, "pk.LiveAbCdEfGh"),
            (
                "a.yml",
                "slack_webhook_url: @",
                "https://hooks.example/wXyZaBcD",
            ),
            (
                "a.yml",
                "smtp_password: @ # for mail",
                "abcd efgh ijkl mnop",
            ),
            ("a.yml", "password: @", "Gl0w'worm!991"),
            ("a.yml", "passwords:\n  admin: @", "Adm1n!Zebra42"),
            ("a.py", r#"db_password: str = "@""#, "Typ3d!Python88"),
        ] {
            assert!(
                found(name, text.replace('@', secret)).contains(&secret.into()),
                "{text}"
            );
        }
    }

    #[test]
    fn a_random_word_is_found_wherever_it_stands() {
        for text in [
            "@",
            "user,key\napp,@\n",
            "{\"stripe\": \"@\"}",
            "keys:\n  - @\n",
            "# it used to be @",
        ] {
            let word = "Zx9q7Lm2Vb81Kd04Tt";
            assert!(
                found("notes", text.replace('@', word)).contains(&word.into()),
                "{text}"
            );
        }
    }

    #[test]
    fn each_line_of_a_private_key_is_found_and_none_of_a_certificate() {
        let pem = |kind: &str| {
            format!(
                "-----BEGIN {kind}-----\nAAAAbbbbCCCCdddd\nq1w2e3r4t5y6u7i8\n-----END {kind}-----\n"
            )
        };
        let in_json = serde_json::json!({ "private_key": pem("EC PRIVATE KEY") }).to_string();
        for text in [pem("PRIVATE KEY"), in_json] {
            let found = found("a", text);
            assert!(
                found.contains(&"AAAAbbbbCCCCdddd".into())
                    && found.contains(&"q1w2e3r4t5y6u7i8".into())
            );
        }
        assert_eq!(found("a.pem", pem("CERTIFICATE")), [""; 0]);
    }

    #[test]
    fn settings_labels_ids_and_code_hold_no_secret() {
        let rows: String = (0..99).map(|row| format!("a1b2c3d4e5f6{row}\n")).collect();
        for (name, text) in [
            (
                "a.yml",
                "name: my_project\nregion: us-east-1\ncache_key: user_profile\npassword: ${DB_PASSWORD}\n",
            ),
            (
                "a.json",
                r#"{"forgotPassword": "Forgot your password?", "id": "a1b2c3d4e5f6a7b8", "key": "componentDidMount"}"#,
            ),
            ("lock.json", r#"{"integrity": "sha512-a1b2c3d4e5f6a7b8=="}"#),
            (
                "a.py",
                "password = read_password(prompt)\ntoken = self.next_token\n",
            ),
            (
                "b.yml",
                "password_hint: Use eight letters\nsecrets:\n  db:\n    file: ./db.txt\nother: Adm1n!Zebra42\n",
            ),
            (
                ".env",
                "MAX_TOKENS=128000\nACCESS_TOKEN_EXPIRES_IN=15m\nAUTH_STRATEGY=database\n",
            ),
            ("REVISION", "a1b2c3d4e5f6a7b8\n"),
            ("rows.csv", &rows),
            (
                ".env",
                "# NOTE = these are the settings for your own machine\nAUTH_ENABLED=1\nUSE_TOKEN=true\n",
            ),
        ] {
            assert_eq!(found(name, text), [""; 0], "{text}");
        }
    }

    #[test]
    fn a_short_password_is_known_beside_its_name() {
        assert!(found(".env", "DB_PASS=x7!kQ\n").contains(&"DB_PASS=x7!kQ".into()));
    }
}
