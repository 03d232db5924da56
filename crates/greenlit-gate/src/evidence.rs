//! Reducing output of any size to the lines that say what failed, and to a fingerprint of that
//! failure.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::LazyLock;

use greenlit_core::ids::Digest;
use greenlit_core::text;
use greenlit_ecosystem::output;
use regex::Regex;

/// Output up to this size is kept whole.
const WHOLE: usize = 12_000;
const LONGEST_LINE: usize = 400;
/// What a kept line costs beyond its text: the notice of a cut may come before it.
const PER_LINE: usize = 24;
const MOST_FINGERPRINTED: usize = 50_000;

/// Each kind of line has its own room, so that a flood of one kind cannot push out another.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Asked,
    Name,
    Error,
    Place,
}
const ROOM: [usize; 4] = [6000, 6000, 3000, 3000];
const TAIL_ROOM: usize = 3000;

fn pattern(alternatives: &[&str]) -> Regex {
    crate::pattern(&alternatives.join("|"))
}

static ERROR: LazyLock<Regex> = LazyLock::new(|| {
    pattern(&[
        r"^E {2,}\S",
        r"(?:Error|Exception|error|ERROR|[Ff]atal|warning|panic)(?:\[\w+\]| \[\w+\]| TS\d+)?: ",
        r"panicked at |^\s*(?:left|right|[Ee]xpected|[Aa]ctual|Received): |[Aa]ssertion",
    ])
});
static PLACE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(&[
        r"[\w-]\.[A-Za-z]{1,5}(?::[0-9]+|\([0-9]+,[0-9]+\))",
        r#"File ".+", line [0-9]+"#,
    ])
});

/// What differs between two runs of the same failure: times, places in a file, addresses, ids,
/// temporary paths.
static NOISE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(&[
        r"\S*/tmp/\S*",
        r"0x[0-9a-fA-F]+|(?-u:\b)[0-9a-f]{8,}(?-u:\b)",
        r"[0-9]+(?:\.[0-9]+)? ?(?:[mµun]?s|secs?|seconds?)(?-u:\b)",
        r"[0-9]+(?:[.:][0-9]+)+|:[0-9]+|line [0-9]+|[0-9]{4,}",
        r"\[ *[0-9]+%\]|\( *[0-9]+/[0-9]+\)|^\s*not ok [0-9]+",
    ])
});

#[derive(serde::Serialize, serde::Deserialize)]
pub struct Evidence {
    #[serde(skip)]
    asked: Option<Regex>,
    lines: u64,
    whole: Option<String>,
    kept: BTreeMap<u64, String>,
    used: [usize; 4],
    names_cut: u64,
    tail: VecDeque<(u64, String)>,
    tail_used: usize,
    names: BTreeSet<Digest>,
    errors: BTreeSet<Digest>,
    /// Whether one of those is more than a warning.
    has_an_error: bool,
}

impl Evidence {
    /// `asked` matches lines that must be kept.
    pub fn new(asked: Option<Regex>) -> Self {
        Self {
            asked,
            lines: 0,
            whole: Some(String::new()),
            kept: BTreeMap::new(),
            used: [0; 4],
            names_cut: 0,
            tail: VecDeque::new(),
            tail_used: 0,
            names: BTreeSet::new(),
            errors: BTreeSet::new(),
            has_an_error: false,
        }
    }

    pub fn push(&mut self, line: &str) {
        let line = line.trim_end();
        let is_asked = self
            .asked
            .as_ref()
            .is_some_and(|asked| asked.is_match(line));
        self.whole = self
            .whole
            .take()
            .filter(|whole| whole.len() + line.len() < WHOLE)
            .map(|whole| whole + line + "\n");
        let line = text::clip(line, LONGEST_LINE);
        let kind = classify(&line);
        match kind {
            // pytest puts the message after the name, and a message can hold anything.
            Some(Kind::Name) if line.starts_with("FAILED ") => {
                remember(
                    &mut self.names,
                    line.split(" - ").next().unwrap_or_default(),
                );
            }
            Some(Kind::Name) => remember(&mut self.names, &line),
            Some(kind) => {
                self.has_an_error |= kind == Kind::Error && !line.contains("arning");
                remember(&mut self.errors, &line);
            }
            None => {}
        }
        let cost = line.len() + PER_LINE;
        let mut rooms = is_asked
            .then_some(Kind::Asked)
            .into_iter()
            .chain(kind)
            .map(|kind| kind as usize);
        if let Some(room) = rooms.find(|room| self.used[*room] + cost <= ROOM[*room]) {
            self.used[room] += cost;
            self.kept.insert(self.lines, line.clone());
        } else if is_asked || kind == Some(Kind::Name) {
            self.names_cut += 1;
        }
        self.tail_used += line.len() + 1;
        self.tail.push_back((self.lines, line));
        while self.tail_used > TAIL_ROOM {
            self.tail_used -= self.tail.pop_front().map_or(0, |(_, line)| line.len() + 1);
        }
        self.lines += 1;
    }

    pub fn names_a_failure(&self) -> bool {
        !self.names.is_empty()
    }

    pub fn names_an_error(&self) -> bool {
        self.has_an_error
    }

    /// The output, or the lines that matter in their order, with every cut announced.
    pub fn digest(&self) -> String {
        if let Some(whole) = &self.whole {
            return whole.clone();
        }
        let tail = self.tail.iter().map(|(number, line)| (number, line));
        let mut digest = String::new();
        let mut next = 0;
        for (number, line) in self.kept.iter().chain(tail).collect::<BTreeMap<_, _>>() {
            if *number > next {
                digest += &format!("[{} cut]\n", text::count((number - next) as usize, "line"));
            }
            digest = digest + line + "\n";
            next = number + 1;
        }
        if self.names_cut > 0 {
            digest += &format!(
                "[{} more lines that name a failure did not fit]\n",
                self.names_cut
            );
        }
        digest
    }

    pub fn ending(&self, most: usize) -> String {
        let lines = self.tail.iter().skip(self.tail.len().saturating_sub(most));
        lines
            .map(|(_, line)| line.as_str())
            .collect::<Vec<_>>()
            .join("\n")
    }

    /// The set of failing tests; where none is named, the set of errors; failing that, how the
    /// output ends.
    pub fn fingerprint(&self) -> Digest {
        let mut ending = BTreeSet::new();
        self.tail
            .iter()
            .rev()
            .take(20)
            .for_each(|(_, line)| remember(&mut ending, line));
        let set = [&self.names, &self.errors]
            .into_iter()
            .find(|set| !set.is_empty())
            .unwrap_or(&ending);
        Digest::of(set.iter().map(Digest::as_str).collect::<String>())
    }
}

/// At most so many lines of some output: those that name a failure and its cause, or else how it begins, and then
/// how it ends. A cut is marked.
pub fn gist(output: &str, most: usize) -> String {
    let lines: &Vec<&str> = &output
        .lines()
        .filter(|line| !line.trim().is_empty())
        .collect();
    let kinds: &Vec<Option<Kind>> = &lines.iter().map(|line| classify(line)).collect();
    let of = |kind| {
        let is_one = move |at: &usize| kinds[*at] == Some(kind) && !lines[*at].contains("arning");
        (0..lines.len()).filter(is_one)
    };
    let share = most.div_ceil(3);
    // Many programs say why they fail first, and then how they are used.
    let has_cause = of(Kind::Name).chain(of(Kind::Error)).next().is_some();
    let first = (0..lines.len()).take(if has_cause { 0 } else { (most / 3).max(1) });
    let wanted = of(Kind::Name)
        .take(share)
        .chain(of(Kind::Error).take(share))
        .chain(first)
        .chain(of(Kind::Place).take(1));
    let mut kept = BTreeSet::new();
    for at in wanted.chain((0..lines.len()).rev()) {
        if kept.len() == most {
            break;
        }
        kept.insert(at);
    }
    let mut next = 0;
    let line = |at: usize| {
        let mark = if at > std::mem::replace(&mut next, at + 1) && !lines[at].starts_with('…') {
            "… "
        } else {
            ""
        };
        format!("{mark}{}\n", lines[at])
    };
    kept.into_iter().map(line).collect()
}

fn classify(line: &str) -> Option<Kind> {
    if output::FAILURE.is_match(line) {
        Some(Kind::Name)
    } else if ERROR.is_match(line) {
        Some(Kind::Error)
    } else {
        (PLACE.is_match(line) && !output::FOREIGN_PATH.is_match(line)).then_some(Kind::Place)
    }
}

fn remember(set: &mut BTreeSet<Digest>, line: &str) {
    if set.len() < MOST_FINGERPRINTED {
        set.insert(Digest::of(
            NOISE
                .replace_all(line, "")
                .split_whitespace()
                .collect::<String>(),
        ));
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn of(output: &str, asked: Option<&str>) -> Evidence {
        let mut evidence = Evidence::new(asked.map(|asked| Regex::new(asked).unwrap()));
        output.lines().for_each(|line| evidence.push(line));
        evidence
    }

    #[test]
    fn names_files_and_lines_survive_from_the_middle_of_a_flood() {
        let noise = "downloading the internet\n".repeat(5000);
        let wanted = [
            "FAILED tests/test_a.py::test_b - assert 1 == 2",
            "test parser::nested ... FAILED",
            "    --- FAIL: TestSum/negative (0.00s)",
            "not ok 3 - even",
            "  ● sums › two",
            "  --> src/lib.rs:14:9",
            "src/a.ts(3,7): error TS2322: wrong type",
            "  File \"src/stats.py\", line 4, in median",
            "widget 7 is crooked",
        ];
        let digest = of(
            &format!("{noise}{}\n{noise}", wanted.join(&format!("\n{noise}"))),
            Some("crooked"),
        )
        .digest();
        for line in wanted {
            assert!(digest.contains(&format!("{line}\n")), "{line}");
        }
        assert!(digest.starts_with("[5000 lines cut]\n"));
    }

    #[test]
    fn a_flood_of_warnings_leaves_room_for_the_failing_test() {
        let output = format!(
            "{}FAILED a.py::b\n{}",
            "a.py:1: warning: old\n".repeat(9000),
            "done\n".repeat(9000)
        );
        assert!(of(&output, None).digest().contains("FAILED a.py::b"));
    }

    #[test]
    fn failures_that_do_not_fit_are_counted() {
        let output: String = (0..1000)
            .map(|n| format!("FAILED a.py::test_{n}\n"))
            .collect();
        assert!(
            of(&output, None)
                .digest()
                .ends_with("more lines that name a failure did not fit]\n")
        );
    }

    #[test]
    fn timings_order_and_line_numbers_do_not_make_a_new_failure() {
        let same = |a: &str, b: &str| of(a, None).fingerprint() == of(b, None).fingerprint();
        assert!(same(
            "✖ a (1.2ms)\n✖ b (3ms)\ntook 4s",
            "✖ b (0.4ms)\n✖ a (7ms)\ntook 9s"
        ));
        assert!(same(
            "FAILED a.py::b - got <X at 0x7f>",
            "FAILED a.py::b - got 17"
        ));
        assert!(same("src/a.rs:3:1: error: no", "src/a.rs:19:4: error: no"));
        assert!(same(
            "broken at 12:00:01, pid 40211",
            "broken at 12:00:09, pid 40388"
        ));
        assert!(!same("✖ a (1ms)\n✖ b (3ms)", "✖ a (1ms)"));
        assert!(!same("FAILED a.py::b[1]", "FAILED a.py::b[2]"));
        assert!(!same("5 problems left", "3 problems left"));
    }

    #[test]
    fn fuzz_output() {
        let sample = "test a::b ... FAILED\nerror[E0308]: no\n --> src/a.rs:12:5\nFAILED tests/a.py::t - boom\nnot ok 3 - c # 12ms\n1 failed in 0.3s\n";
        greenlit_mangle::text(&[sample], |output| {
            let mut evidence = Evidence::new(None);
            output.lines().for_each(|line| evidence.push(line));
            assert!(evidence.digest().len() < 32 << 10);
            _ = (evidence.fingerprint(), evidence.ending(3));
        });
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 32, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]
        #[test]
        fn a_digest_is_bounded_and_accounts_for_every_line(
            lines in prop::collection::vec("(FAILED |error: |a.rs:1 |keep |)\\PC{0,300}", 0..400),
        ) {
            let mut evidence = Evidence::new(Regex::new("^keep").ok());
            lines.iter().for_each(|line| evidence.push(line));
            let digest = evidence.digest();
            prop_assert!(digest.len() <= 22_000);
            let cut = Regex::new(r"^\[(\d+) lines? cut\]$").unwrap();
            let weigh = |line: &str| cut.captures(line).map_or(1, |found| found[1].parse().unwrap());
            let counted: usize = digest.lines().filter(|line| !line.ends_with("did not fit]")).map(weigh).sum();
            prop_assert_eq!(counted, lines.len());
        }
    }
}
