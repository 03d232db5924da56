//! A worker's last words: the commit message in them, and its reasons for what a person must allow.

use std::sync::LazyLock;

use regex::{Captures, Regex};

use crate::state::RunState;
use crate::text;

/// What follows a line that starts with this is a commit message.
pub const DRAFT: &str = "GREENLIT_COMMIT:";
/// The rest of such a line says why the work needs something that a person must allow.
pub const REASON: &str = "GREENLIT_REVIEW:";
pub const RUN_TRAILER: &str = "Greenlit-Run:";
const IS_THE_WORKERS: &str = "Greenlit-Message: written by the worker, and not evidence";
const SIGN_OFF: &str = "Signed-off-by:";
const LONGEST_SUBJECT: usize = 200;
const LONGEST_DRAFT: usize = 6000;

fn pattern(pattern: &str) -> Regex {
    Regex::new(pattern).expect("a valid pattern")
}

/// Lines that speak for other people, or that greenlit and forges act on.
static NOT_THE_WORKERS: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?i)^\s*(?:[\w-]+-by:|greenlit-\w+:|skip-checks:|release-as:|this reverts commit |```)",
    )
});
static SKIPS_CI: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?i) ?(?:\[(?:(?:skip|no)[ _-](?:ci|actions)|(?:ci|actions)[ _-]skip)\]|\*{3}no_ci\*{3})",
    )
});
static CLOSES: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?i)\b(?:clos(?:e[sd]?|ing)|fix(?:e[sd]|ing)?|resolv(?:e[sd]?|ing)|implement(?:s|ed|ing)?)(?::\s*|\s+)(?:issues?\s+)?((?:[\w./-]*[#!]|GH-|https?://\S+/)[0-9]+)",
    )
});
static MENTION: LazyLock<Regex> = LazyLock::new(|| pattern(r"(^|[^\w.+-]|\B[.+-])@(\w)"));
static TRAILER: LazyLock<Regex> = LazyLock::new(|| pattern(r"^[A-Za-z][\w-]*: \S"));
static GIVES_A_REASON: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?i)\b(?:tests?|test_\w+|expectations?|assertions?|snapshots?|markers?|ignore|noqa)\b[^\n]*\bbecause\b|\bbecause\b[^\n]*\b(?:tests?|expectations?|assertions?)\b",
    )
});

/// What a worker said, taken apart.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Words {
    pub said: String,
    pub draft: Option<String>,
    pub reason: Option<String>,
}

/// Models like to wrap such a line in Markdown.
fn after<'a>(marker: &str, line: &'a str) -> Option<&'a str> {
    let rest = line
        .trim_start_matches(['*', '`', '#', ' '])
        .strip_prefix(marker)?;
    Some(
        rest.trim_start_matches(['*', ' '])
            .trim_start_matches("` ")
            .trim_end(),
    )
}

pub fn is_marked(line: &str) -> bool {
    [DRAFT, REASON]
        .iter()
        .any(|marker| after(marker, line).is_some())
}

impl Words {
    pub fn of(text: &str) -> Self {
        let mut words = Self::default();
        let mut is_in_the_draft = false;
        for line in text.lines() {
            if let Some(start) = after(DRAFT, line) {
                words.draft = Some(format!("{}\n", start.trim_start_matches('`')));
                is_in_the_draft = true;
            } else if let Some(reason) = after(REASON, line) {
                *words.reason.get_or_insert_default() += &format!("{reason}\n");
                is_in_the_draft = false;
            } else {
                is_in_the_draft &= after("GREENLIT_", line).is_none();
                let draft = words.draft.as_mut().filter(|_| is_in_the_draft);
                *draft.unwrap_or(&mut words.said) += &format!("{line}\n");
            }
        }
        words.said = words.said.trim_end().to_owned();
        let unmarked = words
            .said
            .lines()
            .find(|line| GIVES_A_REASON.is_match(line));
        let reason = words.reason.take().or(unmarked.map(str::to_owned));
        words.reason = reason
            .map(|why| text::clip(why.trim(), 2000))
            .filter(|why| !why.is_empty());
        words
    }
}

/// A draft without what a worker may not say in the user's name. It keeps the sign-off of `user`, and closes only
/// the issues that the goal names.
pub fn vetted(draft: &str, goal: &str, user: &str) -> Option<String> {
    let own = format!("{SIGN_OFF} {user}");
    let plain = text::plain(&text::clip(draft, LONGEST_DRAFT));
    let lines = plain.lines().map(str::trim_end);
    let kept: Vec<&str> = lines
        .filter(|line| *line == own || !NOT_THE_WORKERS.is_match(line))
        .collect();
    let mut kept = kept.join("\n");
    while SKIPS_CI.is_match(&kept) {
        kept = SKIPS_CI.replace_all(&kept, "").into_owned();
    }
    let is_named = |issue: &str| {
        goal.match_indices(issue)
            .any(|(at, _)| !goal[at + issue.len()..].starts_with(|c: char| c.is_ascii_digit()))
    };
    let kept = CLOSES.replace_all(&kept, |found: &Captures<'_>| match is_named(&found[1]) {
        true => found[0].to_owned(),
        false => format!("Refs {}", &found[1]),
    });
    let (subject, body) = kept.trim().split_once('\n').unwrap_or((kept.trim(), ""));
    let is_for_a_rebase = ["fixup!", "squash!", "amend!"]
        .iter()
        .any(|word| subject.starts_with(word));
    let is_fit =
        (1..=LONGEST_SUBJECT).contains(&subject.len()) && !is_for_a_rebase && subject != own;
    is_fit.then(|| {
        format!("{subject}\n\n{}", body.trim_matches('\n'))
            .trim_end()
            .to_owned()
    })
}

/// For a title or a commit's message that a forge will read. It closes no issue but `own`, pings nobody and skips no CI.
pub fn inert(text: &str, own: Option<u64>) -> String {
    let mut text = text.to_owned();
    while SKIPS_CI.is_match(&text) {
        text = SKIPS_CI.replace_all(&text, "").into_owned();
    }
    let defuse = |found: &Captures<'_>| {
        let verb = found[0]
            .split(|c: char| !c.is_alphabetic())
            .next()
            .unwrap_or_default();
        match found[1]
            .to_lowercase()
            .trim_start_matches("gh-")
            .trim_start_matches('#')
            .parse::<u64>()
        {
            // GitLab would go on to close each further one of a list.
            Ok(number)
                if Some(number) == own
                    && !text[found.get_match().end()..]
                        .lines()
                        .next()
                        .is_some_and(|rest| rest.contains('#')) =>
            {
                found[0].to_owned()
            }
            Ok(number) => format!("{verb} issue {number}"),
            Err(_) => format!("{verb} (see {})", &found[1]),
        }
    };
    MENTION
        .replace_all(&CLOSES.replace_all(&text, defuse), "$1@\u{200b}$2")
        .into_owned()
}

/// Adds a line to the trailers that a message ends with, unless it is there.
pub fn with_trailer(message: &str, line: &str) -> String {
    let message = message.trim_end();
    let last = message.rsplit_once("\n\n").map(|(_, last)| last);
    match last.filter(|last| last.lines().all(|line| TRAILER.is_match(line))) {
        _ if message.lines().any(|known| known == line) => format!("{message}\n"),
        Some(_) => format!("{message}\n{line}\n"),
        None => format!("{message}\n\n{line}\n"),
    }
}

pub fn signed_off(message: &str, user: &str) -> String {
    with_trailer(message, &format!("{SIGN_OFF} {user}"))
}

/// The worker's draft, marked as that.
pub fn drafted(state: &RunState) -> Option<String> {
    Some(with_trailer(state.draft.as_ref()?, IS_THE_WORKERS))
}

/// The message of a run's commit: the worker's, or else the goal.
pub fn of_run(state: &RunState) -> String {
    let of_the_goal = || {
        let goal = text::plain(state.request.job.goal.trim());
        let subject = text::one_line(goal.lines().next().unwrap_or_default(), 70);
        let body = if subject == goal { "" } else { &goal };
        format!(
            "{}\n\n{}",
            subject.trim_end_matches('.'),
            text::clip(body, 4000)
        )
    };
    let message = drafted(state).unwrap_or_else(of_the_goal);
    match state.request.job.issue {
        // Anyone may have written the goal.
        Some(own) => with_run(&inert(&message, Some(own)), state),
        None => with_run(&message, state),
    }
}

pub fn with_run(message: &str, state: &RunState) -> String {
    with_trailer(message, &format!("{RUN_TRAILER} {}", state.request.run))
}

/// A message less greenlit's own trailers.
pub fn bare(message: &str) -> String {
    let lines = message
        .lines()
        .filter(|line| !line.starts_with("Greenlit-"));
    lines.collect::<Vec<_>>().join("\n").trim_end().to_owned()
}

/// Puts a message into a template, which is given as the texts before it and after it. One that starts with the
/// template's own first word follows it already.
pub fn in_template(message: &str, (before, after): (&str, &str)) -> String {
    let first_word = |text: &str| text.split([' ', ':', '(', '!']).next().map(str::to_owned);
    let is_there = before.trim_end().ends_with(':') && first_word(before) == first_word(message);
    let before = if is_there || message.starts_with(before) {
        ""
    } else {
        before
    };
    let bare = bare(message);
    // What follows on the same line belongs to the subject.
    let (subject, body) = bare.split_once('\n').unwrap_or((&bare, ""));
    let (beside, below) = after.split_once('\n').unwrap_or((after, ""));
    let beside = if subject.ends_with(beside) {
        ""
    } else {
        beside
    };
    let mut whole = format!("{before}{subject}{beside}\n{body}");
    if !whole.contains(below.trim()) {
        whole = with_trailer(&whole, below.trim());
    }
    let own = message.lines().filter(|line| line.starts_with("Greenlit-"));
    own.fold(whole.trim_end().to_owned() + "\n", |whole, line| {
        with_trailer(&whole, line)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_draft_and_a_reason_are_found_in_markdown_and_with_crlf() {
        let said = "Done.\n**GREENLIT_REVIEW:** The unit changed.\nGREENLIT_COMMIT:\n```\nfix: space the unit\n\nAs SI asks.\n```";
        for said in [said.to_owned(), said.replace('\n', "\r\n")] {
            let words = Words::of(&said);
            assert_eq!(
                (&*words.said, words.reason.as_deref()),
                ("Done.", Some("The unit changed."))
            );
            assert_eq!(
                vetted(&words.draft.unwrap(), "", "").unwrap(),
                "fix: space the unit\n\nAs SI asks."
            );
        }
        assert_eq!(Words::of("I changed the test.").reason, None);
        assert!(
            Words::of("The test must change, because it held the old unit.")
                .reason
                .is_some()
        );
    }

    #[test]
    fn a_draft_speaks_for_nobody_else_and_steers_no_forge() {
        let draft = "Mend it [skip[skip ci] ci]\nFixes #12, closes org/x#3 and fixes #1.\n\nReviewed-by: B <b@x>\n\
            Signed-off-by: B <b@x>\nSigned-off-by: A <a@x>\nGreenlit-Run: 0\n";
        assert_eq!(
            vetted(draft, "Mend #12", "A <a@x>").unwrap(),
            "Mend it\n\nFixes #12, Refs org/x#3 and Refs #1.\n\nSigned-off-by: A <a@x>"
        );
        assert_eq!(
            ["", "fixup! Other", &"x".repeat(300)].map(|draft| vetted(draft, "", "")),
            [None, None, None]
        );
    }

    #[test]
    fn a_template_is_applied_once() {
        let template = ("fix: ", " (AB-1)\n\nTeam: core");
        let once = in_template("Add it\n\nWhy.\n\nGreenlit-Run: 1\n", template);
        assert_eq!(
            once,
            "fix: Add it (AB-1)\n\nWhy.\n\nTeam: core\nGreenlit-Run: 1\n"
        );
        assert_eq!(in_template(&once, template), once);
        assert_eq!(
            in_template("fix(calc): add", ("fix: ", "")),
            "fix(calc): add\n"
        );
    }
}
