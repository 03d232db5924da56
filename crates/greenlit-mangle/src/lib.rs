//! Mangles valid samples, and gives each result to a test. It knows nothing of coverage, and so
//! runs on stable Rust.
//!
//! `FUZZ_CASES` and `FUZZ_SEED` choose how many inputs each test gets, and which.

use std::panic::{AssertUnwindSafe, catch_unwind};

use fastrand::Rng;

/// For the quick loop. `scripts/test` asks for more.
const USUAL_CASES: u64 = 50;
const LONGEST: usize = 6 << 10;
/// What parsers trip over: letters of several bytes, letters whose other case has another length,
/// the ends of things.
#[rustfmt::skip]
const AWKWARD: &[&str] = &[
    "é", "İ", "ẞ", "ǅ", "\u{212a}", "😀", "٣", "½", "\u{301}", "\u{a0}", "\u{2028}", "\u{3000}", "\u{202e}", "\u{feff}", "—", "’",
    "\r", "\n", "\r\n", "\n\n", "\t", " ", "\0", "\x1b[", "\\", "\"", "'", "\"\"\"", "`", "```", "---", "#", "-", ".", ",", ":", "=", "*",
    "/", "..", "$", "&", "&#0;", "<", ">", "</", "<!--", "-->", "{", "}", "[", "]", "(", ")", "0", "-1", "1e999", "4294967296",
    "18446744073709551616", "null",
];

fn mangle(random: &mut Rng, bytes: &mut Vec<u8>, samples: &[impl AsRef<[u8]>]) {
    let at = random.usize(..=bytes.len());
    let longest = [1, 4, 20, 200][random.usize(..4)];
    let end = (at + random.usize(..=longest)).min(bytes.len());
    let awkward = AWKWARD[random.usize(..AWKWARD.len())].as_bytes();
    let (place, new) = match random.u8(..20) {
        0..5 => (at..at, awkward.to_vec()),
        5..9 => (at..end, awkward.to_vec()),
        9..12 => (at..end, Vec::new()),
        12 => (at..bytes.len(), Vec::new()),
        13 => (at..end, bytes[at..end].to_ascii_uppercase()),
        14 => (at..end, vec![random.u8(..)]),
        15 => (at..at, awkward.repeat(1 << random.usize(..12))),
        16 => (at..at, bytes[at..end].repeat(1 << random.usize(..6))),
        _ => {
            let other = samples[random.usize(..samples.len())].as_ref();
            let from = random.usize(..=other.len());
            (
                at..at,
                other[from..(from + random.usize(..=longest)).min(other.len())].to_vec(),
            )
        }
    };
    bytes.splice(place, new);
    bytes.truncate(LONGEST);
}

/// Fails with the first input for which `test` panics.
pub fn bytes(samples: &[impl AsRef<[u8]>], test: impl Fn(&[u8])) {
    let setting = |name| {
        std::env::var(name)
            .ok()
            .map(|value| value.parse::<u64>().expect("a number"))
    };
    let mut random = Rng::with_seed(setting("FUZZ_SEED").unwrap_or(1));
    for case in 0..setting("FUZZ_CASES").unwrap_or(USUAL_CASES) {
        let mut input = samples[random.usize(..samples.len())].as_ref().to_vec();
        (0..random.usize(1..=5)).for_each(|_| mangle(&mut random, &mut input, samples));
        let is_well = catch_unwind(AssertUnwindSafe(|| test(&input))).is_ok();
        assert!(
            is_well,
            "case {case}: {:?}",
            String::from_utf8_lossy(&input)
        );
    }
}

pub fn text(samples: &[impl AsRef<[u8]>], test: impl Fn(&str)) {
    bytes(samples, |input| test(&String::from_utf8_lossy(input)));
}
