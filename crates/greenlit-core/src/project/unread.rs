//! Finding the lines of a plan that look like an item, a check or a round, and that were not read
//! as one.
//!
//! Markdown swallows such a line in many ways, so none of those is looked for. Each line that looks
//! the part must be accounted for instead.

use std::ops::Range;
use std::sync::LazyLock;

use pulldown_cmark::{CodeBlockKind, Event, Parser, Tag};
use regex::Regex;

use super::lines::pattern;
use crate::job::Problem;

const MOST_PROBLEMS: usize = 100;

/// What can stand before a line's first word: space, bullets, numbers, tags and emphasis. A quote's
/// `>` cannot.
const LEAD: &str = r#"^(?:[^\w>`<"'\[]|_|\d+[.)]|\w[.)]\s|<[^>]*>)*"#;
/// With any one mark in it but a digit, which makes a footnote. `(`, `[` or `:` after it makes a
/// link.
const BOX: &str =
    r"(?:\[(?:\s+|\s*[^\]\d\s]\s*)\\?\](?:\s+\S|[^\s(\[:])|\[\\?\]\s+\S|[☐☑☒□◻⬜]\s*\S)";
const CHECK: &str = r"(?:checks?(?:\s*\d+)?|new[-_ ]?tests?)[*_`]*";

static ITEM_LIKE: LazyLock<Regex> = LazyLock::new(|| pattern(&format!("{LEAD}{BOX}")));
static CHECK_LIKE: LazyLock<Regex> = LazyLock::new(|| {
    let named = format!(r"`?{CHECK}\s*[:：]");
    let with_a_command = format!(
        r"(?:{CHECK}(?:[\s=–—-]+|\s+with\s+)`[^`]+`|(?:verify|test)[*_]*:[*_\s]*`[^` ]+ [^`]+`)\.?\s*$"
    );
    pattern(&format!(
        r"(?i){LEAD}(?:\[.?\][\s*_]*)?(?:{named}|{with_a_command}|(?-i:verify:\s*\S|test:\s*`[^`]+`\s*$))"
    ))
});
/// A sentence that happens to start with the word.
static PROSE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"^[*_]*(?:Checks?|New tests?)[*_]*:[\p{L}\p{N}\s*,;'’()]*(?:[.!?](?:\s[^`]*)?)?$")
});
static CHECK_IN_AN_ITEMS_LINE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(&format!(
        r"(?i)(?:[\](,;.|–—]|\s-)[\s*_]*{CHECK}\s*:[\s*_]*`[^`]+`[).\s]*$|\s{CHECK}:\s*`[^` ]+ [^`]+`[.\s]*$"
    ))
});
/// A check or an `after` in brackets.
pub static ASIDE: LazyLock<Regex> = LazyLock::new(|| pattern(r"\((check|new-tests|after):"));
static CHECK_AFTER_A_SENTENCE: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"^[^>`]*[.;] (?:check|new-tests): *`[^`]+`[.\s]*$"));
static ROUND_LIKE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"(?i)^\s*(?:(?:#+|<h\d>)[^\w>`]*round\s*#?\d|\*\*round\s*#?\d[^*]*\*\*\s*$)")
});
static NOT_SHOWN: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?is)<!--.*?-->|<pre\b.*?</pre>"));

const UNREAD_ITEM: &str = "this looks like an item, and would not be read as one; start the line with `- [ ] `, with \
    no indent, and with a blank line after any text or HTML above. If it is no item, quote it with `> `";
const UNREAD_CHECK: &str = "this looks like a check, and would not be run; write it directly under its item, two \
    spaces in and with no box, as `- check: COMMAND`. If it is no check, quote it with `> `";
const UNREAD_ASIDE: &str =
    "what is in these brackets would be read as words; write it under the item, two spaces in";
const UNREAD_ROUND: &str = "this looks like a round, and would not start one; write `## Round N` with no indent, and \
    with a blank line after any HTML above";

/// What the reader made of a line.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reading {
    /// Prose, or nothing at all.
    Other,
    Item,
    /// Words for the worker of the item above.
    Note,
    /// The same, under a task's heading, where a box is one of its steps.
    Step,
    /// A round, a setting, or a mistake that has been named.
    Understood,
}

/// A reading for each line of a plan's text.
pub struct Readings<'a> {
    text: &'a str,
    starts: Vec<usize>,
    readings: Vec<Reading>,
}

impl<'a> Readings<'a> {
    pub fn of(text: &'a str) -> Self {
        let starts: Vec<usize> = [0]
            .into_iter()
            .chain(text.match_indices('\n').map(|(at, _)| at + 1))
            .collect();
        Self {
            text,
            readings: vec![Reading::Other; starts.len()],
            starts,
        }
    }

    fn line_at(&self, offset: usize) -> usize {
        self.starts.partition_point(|start| *start <= offset) - 1
    }

    pub fn mark(&mut self, span: &Range<usize>, reading: Reading) {
        let first = self.line_at(span.start);
        let last = self.line_at(span.end.saturating_sub(1)).max(first);
        // A stray backtick makes one piece of an item and the lines under it.
        let last = if reading == Reading::Item {
            first
        } else {
            last
        };
        self.readings[first..=last].fill(reading);
    }

    /// Whether the second span starts on the line after the first one's end.
    pub fn are_adjacent(&self, first: &Range<usize>, second: &Range<usize>) -> bool {
        self.line_at(first.end) + 1 == self.line_at(second.start)
    }

    /// A problem for each line that would be passed over. `body` is where the Markdown starts.
    pub fn unread(&self, body: usize) -> Vec<Problem> {
        let shown = without_examples(self.text, body);
        let mut items_indent = 0;
        let mut problems = Vec::new();
        for ((line, start), reading) in shown.split('\n').zip(&self.starts).zip(&self.readings) {
            let indent = line.len() - line.trim_start().len();
            let why = match reading {
                Reading::Understood => None,
                Reading::Item => {
                    items_indent = indent;
                    let has_aside = line
                        .split('`')
                        .step_by(2)
                        .any(|words| ASIDE.is_match(words));
                    let has_check = CHECK_IN_AN_ITEMS_LINE
                        .is_match(line)
                        .then_some(UNREAD_CHECK);
                    has_check.or(has_aside.then_some(UNREAD_ASIDE))
                }
                _ if CHECK_LIKE.is_match(line) && !PROSE.is_match(line) => Some(UNREAD_CHECK),
                Reading::Note | Reading::Step if CHECK_AFTER_A_SENTENCE.is_match(line) => {
                    Some(UNREAD_CHECK)
                }
                _ if ROUND_LIKE.is_match(line) => Some(UNREAD_ROUND),
                Reading::Step => None,
                Reading::Note if indent > items_indent => None,
                _ => ITEM_LIKE.is_match(line).then_some(UNREAD_ITEM),
            };
            problems.extend(why.map(|why| Problem::new(start + indent..start + line.len(), why)));
            if problems.len() == MOST_PROBLEMS {
                break;
            }
        }
        problems
    }
}

/// The text with spaces in place of its comments and fenced code, each only where it is properly
/// closed.
fn without_examples(text: &str, body: usize) -> String {
    let mut shown = text.as_bytes().to_vec();
    let mut blank = |span: Range<usize>| {
        shown[span]
            .iter_mut()
            .filter(|byte| **byte != b'\n')
            .for_each(|byte| *byte = b' ');
    };
    for (event, span) in Parser::new(&text[body..]).into_offset_iter() {
        let start = body + span.start;
        let source = &text[start..body + span.end];
        match event {
            Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(_))) if is_closed(source) => {
                blank(start..start + source.len());
            }
            Event::Start(Tag::HtmlBlock) | Event::InlineHtml(_) => {
                NOT_SHOWN
                    .find_iter(source)
                    .for_each(|found| blank(start + found.start()..start + found.end()));
            }
            _ => {}
        }
    }
    String::from_utf8(shown).expect("only whole characters are replaced")
}

/// A fence that is left open runs to the end of the file, or through the opening of the next block
/// to its end.
fn is_closed(block: &str) -> bool {
    let mut lines = block.trim().lines().map(str::trim);
    let opening = lines.next().unwrap_or_default();
    let fence = &opening[..opening.len() - opening.trim_start_matches(['`', '~']).len()];
    lines
        .next_back()
        .is_some_and(|last| last.starts_with(fence))
        && !lines.any(|line| line.starts_with(fence))
}
