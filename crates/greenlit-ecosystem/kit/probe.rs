//! Called by code that greenlit has rewritten for one run. It replays a changed function's calls,
//! and calls near them, on its old text and on its new one. For a refactor, it only records the
//! answers, which greenlit compares between trees.
//!
//! Each watched function has this as a module of its own, in a crate of any edition, with or
//! without `std`.

extern crate std;

use self::std::fmt::Debug;
use self::std::io::Write;
use self::std::ops::Deref;
use self::std::path::{Path, PathBuf};
use self::std::prelude::v1::*;
use self::std::sync::atomic::{AtomicBool, Ordering};
use self::std::sync::{mpsc, Mutex};
use self::std::time::{Duration, Instant};
use self::std::{format, fs, panic, process, thread, vec};

const MOST_CALLS: usize = 2000;
const MOST_DIFFERING: usize = 12;
const MOST_EXPLORED: usize = 40;
const LONGEST_TEXT: usize = 300;
const REPEATS: usize = 12;
const TIME_IN_ALL: Duration = Duration::from_secs(5);

/// An argument, as far as it can be varied.
#[derive(Clone, PartialEq)]
pub enum Value {
    Whole(i128),
    Real(f64),
    Text(String),
    List(Vec<Value>),
    /// It stays as it is. This is how it prints.
    Fixed(String),
}

pub trait Vary: Sized {
    fn value(&self) -> Value;
    fn make(value: &Value) -> Option<Self>;
}

macro_rules! numbers {
    ($shape:ident: $($kind:ty),*) => {$(
        impl Vary for $kind {
            fn value(&self) -> Value {
                Value::$shape(*self as _)
            }
            fn make(value: &Value) -> Option<Self> {
                match *value {
                    Value::Whole(number) if (number as $kind).value() == *value => Some(number as $kind),
                    Value::Real(number) => Some(number as $kind),
                    _ => None,
                }
            }
        }
    )*};
}
numbers!(Whole: i8, i16, i32, i64, i128, isize, u8, u16, u32, u64, u128, usize);
numbers!(Real: f32, f64);

impl Vary for String {
    fn value(&self) -> Value {
        Value::Text(self.clone())
    }
    fn make(value: &Value) -> Option<Self> {
        Some(value.plain())
    }
}

impl<T: Vary> Vary for Vec<T> {
    fn value(&self) -> Value {
        (&self[..]).value()
    }
    fn make(value: &Value) -> Option<Self> {
        match *value {
            Value::List(ref items) => items.iter().map(T::make).collect(),
            _ => None,
        }
    }
}

// A reference has to last for as long as the signature says, so what it refers to is leaked.
impl Vary for &str {
    fn value(&self) -> Value {
        Value::Text(self.to_string())
    }
    fn make(value: &Value) -> Option<Self> {
        Some(Box::leak(value.plain().into_boxed_str()))
    }
}

impl<T: Vary> Vary for &[T] {
    fn value(&self) -> Value {
        Value::List(self.iter().map(T::value).collect())
    }
    fn make(value: &Value) -> Option<Self> {
        Some(Vec::make(value)?.leak())
    }
}

impl<T: Vary> Vary for &T {
    fn value(&self) -> Value {
        T::value(self)
    }
    fn make(value: &Value) -> Option<Self> {
        Some(Box::leak(Box::new(T::make(value)?)))
    }
}

/// A method is looked for on each of these in turn, and the first whose bounds hold is called.
pub struct Varied<'a, T>(Copied<'a, T>);
pub struct Copied<'a, T>(Opaque<'a, T>);
pub struct Opaque<'a, T>(&'a T);

pub fn argument<T>(value: &T) -> Varied<'_, T> {
    Varied(Copied(Opaque(value)))
}

impl<'a, T> Deref for Varied<'a, T> {
    type Target = Copied<'a, T>;
    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl<'a, T> Deref for Copied<'a, T> {
    type Target = Opaque<'a, T>;
    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl<T: Vary> Varied<'_, T> {
    pub fn value(&self) -> Value {
        T::value(self.0 .0 .0)
    }
    pub fn copy(&self, value: &Value) -> Option<T> {
        T::make(value)
    }
}

impl<T: Clone> Copied<'_, T> {
    pub fn copy(&self, _: &Value) -> Option<T> {
        Some(T::clone(self.0 .0))
    }
}

impl<T: Debug> Copied<'_, T> {
    pub fn value(&self) -> Value {
        Value::Fixed(format!("{:?}", self.0 .0))
    }
    pub fn show(&self) -> Option<String> {
        Some(format!("{:?}", self.0 .0))
    }
}

impl<T> Opaque<'_, T> {
    pub fn value(&self) -> Value {
        Value::Fixed("_".to_string())
    }
    pub fn copy(&self, _: &Value) -> Option<T> {
        None
    }
    pub fn show(&self) -> Option<String> {
        None
    }
}

pub fn once<T, F: FnOnce() -> T>(body: F) -> T {
    body()
}

pub fn list(values: &[Value]) -> Vec<Value> {
    values.to_vec()
}

pub fn some(shown: String) -> Option<String> {
    Some(shown)
}

fn shifted(letter: char, by: usize) -> char {
    match letter {
        '0'..='9' => (b'0' + (letter as u8 - b'0' + by as u8) % 10) as char,
        'a'..='z' => (b'a' + (letter as u8 - b'a' + by as u8) % 26) as char,
        'A'..='Z' => (b'A' + (letter as u8 - b'A' + by as u8) % 26) as char,
        _ if letter.is_ascii() => 'x',
        _ => char::from_u32(letter as u32 ^ 1).unwrap_or('x'),
    }
}

fn edits<T: Clone>(items: &[T], seed: usize, other: &dyn Fn(&T, usize) -> T) -> Vec<Vec<T>> {
    let size = items.len();
    let splice =
        |from: usize, to: usize, middle: &[T]| [&items[..from], middle, &items[to..]].concat();
    let mut found = Vec::new();
    for turn in (0..8).filter(|_| size > 0) {
        let at = (seed + turn * (size / 8).max(1)) % size;
        let other = [other(&items[at], turn)];
        found.push(splice(at, at + 1, &other));
        found.push(splice(at, at + 1, &[]));
        found.push(splice(at, at, &items[at..=at]));
        if turn < 2 {
            found.push(splice(0, 0, &other));
            found.push(splice(size, size, &other));
        }
    }
    found
}

impl Value {
    fn plain(&self) -> String {
        match *self {
            Value::Whole(number) => number.to_string(),
            Value::Real(number) => number.to_string(),
            Value::Text(ref text) | Value::Fixed(ref text) => text.clone(),
            Value::List(ref items) => format!("[{}]", show(items)),
        }
    }

    /// Values of the same shape, each one small edit away.
    fn near(&self, seed: usize) -> Vec<Value> {
        let steps = [1, -1, 2, -2, 3 + seed as i128 % 5, 10, -10, 60, 100, 1000];
        let found: Vec<Value> = match *self {
            Value::Whole(number) => {
                let added = steps.iter().map(|step| number.saturating_add(*step));
                let scaled = [2, 10, 1000, -1]
                    .iter()
                    .map(|by| number.saturating_mul(*by));
                let all = added.chain(scaled).chain(vec![number / 2, number / 10]);
                all.map(Value::Whole).collect()
            }
            Value::Real(number) => {
                let added = steps.iter().map(|step| number + *step as f64);
                let factors = [1.001, 0.999, 1.0000001, 2.0, 10.0, 1000.0, 0.5, 0.1, -1.0];
                let all = added.chain(factors.iter().map(|by| number * by));
                all.map(Value::Real).collect()
            }
            Value::Text(ref text) => {
                let letters: Vec<char> = text.chars().collect();
                let all = edits(&letters, seed, &|letter, turn| {
                    shifted(*letter, 1 + (seed + turn) % 8)
                });
                all.iter()
                    .map(|letters| Value::Text(letters.iter().collect()))
                    .collect()
            }
            Value::List(ref items) => {
                let other =
                    |item: &Value, turn: usize| item.near(seed).get(turn).unwrap_or(item).clone();
                edits(items, seed, &other)
                    .into_iter()
                    .map(Value::List)
                    .collect()
            }
            Value::Fixed(_) => Vec::new(),
        };
        let is_first = |at: usize| found[at] != *self && !found[..at].contains(&found[at]);
        (0..found.len())
            .filter(|at| is_first(*at))
            .map(|at| found[at].clone())
            .collect()
    }
}

fn show(values: &[Value]) -> String {
    let one = |value: &Value| match *value {
        Value::Text(ref text) => format!("{:?}", text),
        _ => value.plain(),
    };
    values.iter().map(one).collect::<Vec<_>>().join(", ")
}

fn quoted(text: &str) -> String {
    let units = text.chars().take(LONGEST_TEXT).collect::<String>();
    let escaped = units.encode_utf16().map(|unit| format!("\\u{:04x}", unit));
    format!("\"{}\"", escaped.collect::<String>())
}

fn in_the_kit(name: &str) -> PathBuf {
    Path::new(file!()).with_file_name(name)
}

fn report(kind: &str, what: &str) {
    let line = format!("{{\"{}\":{}}}\n", kind, what);
    let file = fs::OpenOptions::new()
        .create(true)
        .append(true)
        .open(in_the_kit("reports/probes.jsonl"));
    let _ = file.and_then(|mut file| file.write_all(line.as_bytes()));
}

pub fn enter(id: usize) {
    static HAS_RUN: AtomicBool = AtomicBool::new(false);
    if !HAS_RUN.swap(true, Ordering::Relaxed) {
        report("entered", &id.to_string());
    }
}

/// Runs the old text (`true`) or the new one. `None` if the call cannot be made, or its answer shown.
type Twins<'a> = &'a dyn Fn(bool, &[Value]) -> Option<String>;

struct Site {
    seen: Vec<String>,
    differing: usize,
    spent: Duration,
}

pub fn compare(id: usize, call: &dyn Fn() -> Vec<Value>, twins: Twins<'_>) {
    static SITE: Mutex<Site> = Mutex::new(Site {
        seen: Vec::new(),
        differing: 0,
        spent: Duration::ZERO,
    });
    enter(id);
    let mut site = match SITE.try_lock() {
        Ok(site) => site,
        Err(_) => return,
    };
    if site.seen.len() >= MOST_CALLS || site.differing >= MOST_DIFFERING || site.spent > TIME_IN_ALL
    {
        return;
    }
    // Calls that a replay makes are not compared. The other functions' modules learn of it by this.
    let mark = in_the_kit(&format!("reports/replaying-{}", process::id()));
    if mark.exists() || fs::create_dir(&mark).is_err() {
        return;
    }
    let started = Instant::now();
    let call = call();
    if !site.seen.contains(&show(&call)) {
        site.seen.push(show(&call));
        // A thread cannot be stopped from outside.
        let (done, waiting) = mpsc::channel::<()>();
        thread::spawn(move || {
            if waiting.recv_timeout(TIME_IN_ALL) == Err(mpsc::RecvTimeoutError::Timeout) {
                process::exit(1);
            }
        });
        if in_the_kit("recording").exists() {
            record(id, &call, twins, site.seen.len() <= MOST_EXPLORED);
        } else {
            site.differing += examine(id, &call, twins, site.seen.len() == 1).map_or(0, |()| 1);
        }
        drop(done);
    }
    site.spent += started.elapsed();
    let _ = fs::remove_dir(mark);
}

fn replay(twins: Twins<'_>, is_old: bool, call: &[Value]) -> Option<String> {
    let replay = panic::AssertUnwindSafe(|| twins(is_old, call));
    panic::catch_unwind(replay).unwrap_or_else(|_| Some("a panic".to_string()))
}

fn seed() -> Option<usize> {
    fs::read_to_string(in_the_kit("probing")).ok()?.parse().ok()
}

fn record(id: usize, call: &[Value], twins: Twins<'_>, explores: bool) {
    let shown = show(call);
    let answer = replay(twins, false, call).filter(|_| shown.len() < LONGEST_TEXT);
    if let Some(answer) =
        answer.filter(|answer| replay(twins, false, call).as_ref() == Some(answer))
    {
        let line = format!(
            "{{\"id\":{},\"call\":{},\"answer\":{}}}",
            id,
            quoted(&shown),
            quoted(&answer)
        );
        report("answered", &line);
        for (at, value) in call.iter().enumerate().filter(|_| explores) {
            for other in value.near(seed().unwrap_or(0)) {
                record(
                    id,
                    &[&call[..at], &[other], &call[at + 1..]].concat(),
                    twins,
                    false,
                );
            }
        }
    }
}

/// `Some` if the two texts differ for this call.
fn examine(id: usize, call: &[Value], twins: Twins<'_>, is_first: bool) -> Option<()> {
    let answer = |is_old: bool, call: &[Value]| replay(twins, is_old, call);
    let old = answer(true, call)?;
    let new = answer(false, call)?;
    if old == new && !is_first {
        return None;
    }
    let mut answers: Vec<String> = (0..REPEATS).filter_map(|_| answer(false, call)).collect();
    answers.push(new.clone());
    if (0..REPEATS).any(|_| answer(true, call).as_ref() != Some(&old)) {
        return None;
    }
    let head = format!("\"id\":{},\"call\":{}", id, quoted(&show(call)));
    answers.sort();
    answers.dedup();
    // A new answer each time is a clock's or an id's. A few that come round again are a script's.
    if answers.len() > 1 && (answers.contains(&old) || answers.len() <= REPEATS / 2) {
        report("wavers", &format!("{{{}}}", head));
        return None;
    } else if old == new {
        return None;
    }
    let seed = seed()?;
    let mut slots = Vec::new();
    for (at, value) in call.iter().enumerate() {
        let mut tried = 0;
        let mut changed = Vec::new();
        for other in value.near(seed) {
            let shown = quoted(&other.plain());
            let call = [&call[..at], &[other], &call[at + 1..]].concat();
            if let (Some(old), Some(new)) = (answer(true, &call), answer(false, &call)) {
                tried += 1;
                changed.extend(Some(shown).filter(|_| old != new));
            }
        }
        if tried > 0 {
            let value = quoted(&value.plain());
            slots.push(format!(
                "{{\"value\":{},\"tried\":{},\"changed\":[{}]}}",
                value,
                tried,
                changed.join(",")
            ));
        }
    }
    let rest = format!(
        "\"answer\":{},\"slots\":[{}]",
        quoted(&new),
        slots.join(",")
    );
    report("differs", &format!("{{{},{}}}", head, rest));
    Some(())
}
