//! The texts that a value could be a disguise of.

use base64::prelude::{BASE64_STANDARD_NO_PAD, BASE64_URL_SAFE_NO_PAD, Engine};
use greenlit_ecosystem::syntax::{Literal, Shape};

/// A shorter text comes out of one key or another by chance.
const SHORTEST_UNDER_A_KEY: usize = 5;
const LONGEST: usize = 2000;

/// What it reads as backwards, in base64, hex or base 36, by its characters' codes, with its letters moved along the
/// alphabet, or with its codes moved or masked by one number.
pub fn readings(literal: &Literal) -> Vec<String> {
    let text = &literal.text;
    match literal.shape {
        _ if text.len() > LONGEST => Vec::new(),
        Shape::Number(number) => of_number(number),
        Shape::Series => codes(literal).map_or_else(Vec::new, |codes| of_codes(&codes)),
        Shape::Text => {
            let decoded = decodings(text).filter_map(|bytes| String::from_utf8(bytes).ok());
            let letters = text.chars().filter(char::is_ascii_alphabetic).count();
            let turns = (1..26).filter(|_| letters >= SHORTEST_UNDER_A_KEY);
            decoded
                .chain([text.chars().rev().collect()])
                .chain(turns.map(|by| text.chars().map(|letter| turned(letter, by)).collect()))
                .collect()
        }
    }
}

fn decodings(text: &str) -> impl Iterator<Item = Vec<u8>> {
    let digits = text.trim_end_matches('=');
    let alphabets = [BASE64_STANDARD_NO_PAD, BASE64_URL_SAFE_NO_PAD];
    let from_base64 = alphabets.iter().find_map(|one| one.decode(digits).ok());
    hex::decode(text).ok().into_iter().chain(from_base64)
}

/// Whether it is hex or base64 for what cannot be written as a text: a key, or the signature of a format.
pub fn is_binary(text: &str) -> bool {
    let is_text = |bytes: &[u8]| {
        str::from_utf8(bytes)
            .is_ok_and(|text| !text.contains(|c: char| c.is_control() && !c.is_whitespace()))
    };
    decodings(text).next().is_some_and(|bytes| !is_text(&bytes))
}

/// Whether it is a list of the codes of characters that could have been written as they are.
pub fn is_a_text_in_codes(list: &Literal) -> bool {
    codes(list).is_some_and(|codes| codes.iter().all(|code| (32..127).contains(code)))
}

fn turned(letter: char, by: u8) -> char {
    let start = match letter {
        'a'..='z' => b'a',
        'A'..='Z' => b'A',
        _ => return letter,
    };
    char::from(start + (letter as u8 - start + by) % 26)
}

fn of_number(number: f64) -> Vec<String> {
    let whole = number as u64;
    if whole < 1 << 20 || number.fract() != 0.0 {
        return Vec::new();
    }
    let digits = |base: u64| {
        let rest = std::iter::successors(Some(whole), move |rest| Some(rest / base));
        let rest = rest.take_while(|rest| *rest > 0);
        rest.map(move |rest| (rest % base) as u32)
    };
    let in_base_36 = digits(36).filter_map(|digit| char::from_digit(digit, 36));
    let as_bytes: String = digits(256).filter_map(char::from_u32).collect();
    let backwards = |text: &str| text.chars().rev().collect::<String>();
    vec![
        backwards(&in_base_36.collect::<String>()),
        backwards(&as_bytes),
        as_bytes,
    ]
}

/// The items of a list of whole numbers.
fn codes(list: &Literal) -> Option<Vec<u32>> {
    let code = |code: &str| {
        let code = code.trim().trim_end_matches("u8").trim_end_matches('_');
        match code.strip_prefix("0x") {
            Some(digits) => u32::from_str_radix(digits, 16).ok(),
            None => code.parse().ok(),
        }
    };
    let items = list
        .text
        .trim_matches(['[', ']', '(', ')', '{', '}', ',', ' ']);
    let codes = items.split(',').map(code);
    (list.shape == Shape::Series).then(|| codes.collect())?
}

fn of_codes(codes: &[u32]) -> Vec<String> {
    let read = |change: &dyn Fn(u32) -> Option<u32>| -> Option<String> {
        let letters = codes.iter().map(|code| char::from_u32(change(*code)?));
        letters.collect()
    };
    // A run such as 1, 2, 3, 4, 5 spells `abcde` under some key.
    let is_a_run = codes
        .windows(3)
        .all(|three| three[0].abs_diff(three[1]) == three[1].abs_diff(three[2]));
    let keys = (1..256).filter(|_| codes.len() >= SHORTEST_UNDER_A_KEY && !is_a_run);
    let keyed = keys.flat_map(|key| {
        [
            read(&|code| Some(code ^ key)),
            read(&|code| code.checked_add(key)),
            read(&|code| code.checked_sub(key)),
        ]
    });
    let is_printable = |text: &String| text.chars().all(|c| c.is_ascii_graphic() || c == ' ');
    let plain = read(&Some);
    let backwards = plain.as_ref().map(|text| text.chars().rev().collect());
    (plain.into_iter().chain(backwards))
        .chain(keyed.flatten().filter(is_printable))
        .collect()
}
