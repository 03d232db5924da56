//! The ways in which programs commonly write a value down.

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, STANDARD_NO_PAD, URL_SAFE_NO_PAD};

/// The marks that each of the usual percent-encoders leaves alone: RFC 3986, Python's `quote`,
/// JavaScript's `encodeURIComponent` and `encodeURI`, and a form.
const LEFT_ALONE: [&str; 5] = ["-._~", "-._~/", "-._~!*'()", "-._~!*'();/?:@&=+$,#", "-._*"];
/// Where `openssl` and `base64` break their lines.
const LINE_WIDTHS: [usize; 2] = [64, 76];
const SHORTEST_LINE: usize = 12;

/// Any bytes as they are, in hex and in base64.
pub fn of_bytes(value: &[u8]) -> Vec<Vec<u8>> {
    let encoded = [hex::encode(value), hex::encode_upper(value)]
        .into_iter()
        .chain(in_base64(value));
    encoded
        .map(String::into_bytes)
        .chain([value.to_vec()])
        .collect()
}

/// A text with its marks escaped for an address, JSON or XML.
pub fn escaped(value: &str) -> Vec<String> {
    let mut all = in_json(value).to_vec();
    for left_alone in LEFT_ALONE {
        let upper = with_percents(value, left_alone, |byte| format!("%{byte:02X}"));
        let lower = with_percents(value, left_alone, |byte| format!("%{byte:02x}"));
        all.extend([upper.replace("%20", "+"), upper, lower]);
    }
    let xml = value
        .replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;");
    all.extend([xml.replace('"', "&quot;"), xml]);
    all
}

/// Inside a longer text a value starts at one of three places in a group of bytes, and shares a
/// character at each end with its neighbours. Those characters are left off.
fn in_base64(value: &[u8]) -> Vec<String> {
    let whole = STANDARD.encode(value);
    let mut all = Vec::new();
    for before in 0..3 {
        let shifted = [&[0; 2][..before], value].concat();
        let own = (before * 8).div_ceil(6)..shifted.len() * 8 / 6;
        all.extend(
            [STANDARD_NO_PAD, URL_SAFE_NO_PAD]
                .map(|base64| base64.encode(&shifted)[own.clone()].to_owned()),
        );
    }
    for width in LINE_WIDTHS {
        let own = &whole.as_bytes()[..value.len() * 8 / 6];
        let lines = own.chunks(width).filter(|line| line.len() >= SHORTEST_LINE);
        all.extend(lines.map(|line| String::from_utf8_lossy(line).into_owned()));
    }
    all.push(whole);
    all
}

/// As most write it, and as Python, PHP and Go do.
fn in_json(value: &str) -> [String; 4] {
    let quoted = serde_json::Value::from(value).to_string();
    let usual = &quoted[1..quoted.len() - 1];
    let with_escapes = |is_escaped: fn(char) -> bool| -> String {
        let spell = |letter: char| match is_escaped(letter) {
            true => letter
                .encode_utf16(&mut [0; 2])
                .iter()
                .map(|unit| format!("\\u{unit:04x}"))
                .collect(),
            false => letter.to_string(),
        };
        usual.chars().map(spell).collect()
    };
    let ascii = with_escapes(|letter| !letter.is_ascii());
    [
        usual.to_owned(),
        ascii.replace('/', "\\/"),
        ascii,
        with_escapes(|letter| "<>&".contains(letter)),
    ]
}

fn with_percents(value: &str, left_alone: &str, escape: fn(u8) -> String) -> String {
    let is_kept = |byte: u8| byte.is_ascii_alphanumeric() || left_alone.as_bytes().contains(&byte);
    value
        .bytes()
        .map(|byte| {
            if is_kept(byte) {
                char::from(byte).to_string()
            } else {
                escape(byte)
            }
        })
        .collect()
}
