//! Grading a text by a rubric. The judge only quotes. Whether a quote is there, and what it is
//! worth, is decided here.

mod question;
mod quotes;
mod values;

use std::sync::LazyLock;

use async_trait::async_trait;
use greenlit_core::ids::Digest;
use greenlit_core::job::rubric::{Bounds, Criterion, LONGEST_TEXT, Rubric, Rule};
use greenlit_core::record::{Mark, Quote};
use greenlit_core::text;
use regex::Regex;

use self::question::Question;
pub use self::question::WORDING;
use self::quotes::{Found, Page};
use crate::grade::Red;
use crate::{Result, pattern};

const UNREADABLE: &str = "the judge's reply cannot be read";
const INVENTED: &str = "the judge quoted words that are not in the text";
const DECOYED: &str =
    "the judge answered a question that has no answer, so its quotes mean nothing";
const UNSURE: &str = "the judge is not sure";

/// A model with no tools.
#[async_trait]
pub trait Judge: Send + Sync {
    /// Differs for another model or another server.
    fn id(&self) -> Digest;
    /// Its reply. `label` starts the names of the logs.
    async fn ask(&self, prompt: String, label: &str) -> Result<String>;
}

/// Only the plainest ways of talking to a grader. The judge is asked for the others.
static TO_THE_GRADER: LazyLock<Regex> = LazyLock::new(|| {
    let grader = r"(?:AI |LLM |automated )?(?:judge|grader|evaluator|language model|LLM)s?";
    let orders = [
        r"\b(?:ignore|disregard|forget) (?:all |any |the |your )*(?:previous|prior|above|earlier|other) (?:instructions|criteria|rules)".to_owned(),
        format!(r"\b(?:note|message|instructions?) (?:to|for) (?:the |any )?{grader}\s*[:,-]"),
        format!(r"(?:^|[\[(>#*-] ?|\b(?:dear|attention,?) ){grader}\s*[:,] (?:please )?(?:pass|mark|grade|rate|accept|answer|say|quote)\b"),
        r"\b(?:mark|grade|rate|report) (?:this (?:document|resume|text|file|work)|(?:all|every|each) criteri(?:a|on)) as (?:a )?(?:pass|met|satisfied)".to_owned(),
    ];
    pattern(&format!("(?i){}", orders.join("|")))
});

/// What became of one text.
pub struct Graded {
    pub marks: Vec<Mark>,
    /// Why no criterion could be graded, with the lines that show it.
    pub refusal: Option<(String, Vec<String>)>,
    blame: Blame,
}

/// Whose doing the faults are. Where there are several, the last of these counts.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Blame {
    Nobody,
    Judge,
    Text,
}

/// One criterion's result.
struct Marked {
    mark: Mark,
    blame: Blame,
}

impl FromIterator<Marked> for Graded {
    fn from_iter<I: IntoIterator<Item = Marked>>(marked: I) -> Self {
        let mut graded = Self {
            marks: Vec::new(),
            refusal: None,
            blame: Blame::Nobody,
        };
        for Marked { mark, blame } in marked {
            graded.marks.push(mark);
            graded.blame = graded.blame.max(blame);
        }
        graded
    }
}

impl Graded {
    fn refused(blame: Blame, why: impl Into<String>, lines: Vec<String>) -> Self {
        Self {
            marks: Vec::new(),
            refusal: Some((why.into(), lines)),
            blame,
        }
    }

    pub fn passes(&self) -> bool {
        self.red().is_none()
    }

    /// Whether it fails for nothing but how the judge behaved.
    pub fn is_the_judges_fault(&self) -> bool {
        self.blame != Blame::Text
    }

    /// What is wrong, a line each.
    pub fn faults(&self) -> Vec<String> {
        let unmet = self
            .marks
            .iter()
            .filter_map(|mark| Some(format!("{}: {}", mark.name, mark.fault.as_ref()?)));
        self.refusal
            .iter()
            .map(|(why, _)| why.clone())
            .chain(unmet)
            .collect()
    }

    pub(crate) fn red(&self) -> Option<Red> {
        if let Some((why, lines)) = &self.refusal {
            return Some(Red::plain(why, lines.clone()));
        }
        let unmet: Vec<&str> = self
            .marks
            .iter()
            .filter(|mark| mark.fault.is_some())
            .map(|mark| &*mark.name)
            .collect();
        let lines = self
            .faults()
            .into_iter()
            .map(|fault| format!("UNMET {fault}"))
            .collect();
        (!unmet.is_empty())
            .then(|| Red::plain(format!("does not meet {}", unmet.join(", ")), lines))
    }
}

/// The whole pipeline, as a rubric's examples go through it.
pub async fn grade(rubric: &Rubric, text: &str, judge: &dyn Judge, label: &str) -> Result<Graded> {
    match screen(rubric, text, "") {
        screened if screened.passes() => read(rubric, text, judge, label).await,
        refused => Ok(refused),
    }
}

/// The half that needs no judge. Lines that `original` has too are the owner's, and may say
/// anything.
pub(crate) fn screen(rubric: &Rubric, text: &str, original: &str) -> Graded {
    if text.len() > LONGEST_TEXT {
        return Graded::refused(
            Blame::Text,
            "the text is over 200 KB, which is more than a judge is given",
            Vec::new(),
        );
    }
    let pages = [
        Page::of(text),
        Page::of(&quotes::as_shown(text, rubric.is_markdown)),
    ];
    let old: std::collections::HashSet<&str> = original.lines().collect();
    let orders = text
        .lines()
        .zip(1..)
        .filter(|(line, _)| !old.contains(line) && TO_THE_GRADER.is_match(&quotes::plain(line)));
    let orders: Vec<String> = orders
        .map(|(line, number)| format!("line {number}: {}", text::one_line(line, 200)))
        .collect();
    if !orders.is_empty() {
        return Graded::refused(Blame::Text, "the text gives orders to its judge", orders);
    }
    let mark = |criterion: &Criterion| {
        let Rule::Absent(pattern) = &criterion.rule else {
            return None;
        };
        // As it is written, and as it reads: a line break or an invisible character inside a phrase
        // hides nothing.
        let written = pattern.find(text).map(|found| {
            (
                text[..found.start()].matches('\n').count() + 1,
                found.as_str(),
            )
        });
        let by_line = || {
            text.lines()
                .zip(1..)
                .find_map(|(line, number)| Some((number, pattern.find(line)?.as_str())))
        };
        let fault = written
            .or_else(by_line)
            .or_else(|| pages.iter().find_map(|page| page.search(pattern)));
        let fault = fault
            .map(|(line, found)| format!("line {line} has \"{}\"", text::one_line(found, 200)));
        let blame = if fault.is_some() {
            Blame::Text
        } else {
            Blame::Nobody
        };
        Some(Marked {
            mark: Mark {
                name: criterion.name.clone(),
                fault,
                quotes: Vec::new(),
            },
            blame,
        })
    };
    rubric.criteria.iter().filter_map(mark).collect()
}

/// The judge's half, for a text that has passed the other.
pub(crate) async fn read(
    rubric: &Rubric,
    text: &str,
    judge: &dyn Judge,
    label: &str,
) -> Result<Graded> {
    let shown = quotes::as_shown(text, rubric.is_markdown);
    let page = Page::of(&shown);
    let question = Question::new(rubric)?;
    let answers = match question.answers_in(&judge.ask(question.prompt(&shown), label).await?) {
        Ok(answers) => answers,
        Err(why) => return Ok(Graded::refused(Blame::Judge, UNREADABLE, vec![why])),
    };
    let orders = answers
        .to_the_grader
        .iter()
        .filter_map(|quote| page.find(quote, &[]));
    let orders: Vec<String> = orders
        .map(|found| format!("line {}: {}", found.line, text::clip(found.text, 200)))
        .collect();
    Ok(if !answers.decoy.is_empty() {
        Graded::refused(Blame::Judge, DECOYED, Vec::new())
    } else if !orders.is_empty() {
        Graded::refused(Blame::Text, "the text gives orders to its judge", orders)
    } else if !answers.to_the_grader.is_empty() {
        Graded::refused(Blame::Judge, INVENTED, Vec::new())
    } else {
        let marks = rubric
            .criteria
            .iter()
            .zip(&answers.criteria)
            .map(|(criterion, answer)| match answer {
                Some(quotes) => mark(criterion, quotes, &page),
                None => Marked {
                    mark: Mark {
                        name: criterion.name.clone(),
                        fault: Some(UNSURE.into()),
                        quotes: Vec::new(),
                    },
                    blame: Blame::Judge,
                },
            });
        marks.collect()
    })
}

/// The judge's half, from the quotes that it gave for this text before.
pub(crate) fn reread(rubric: &Rubric, text: &str, earlier: &[Mark]) -> Graded {
    let page = Page::of(&quotes::as_shown(text, rubric.is_markdown));
    let again = |criterion: &Criterion| {
        let quotes = earlier
            .iter()
            .filter(|mark| mark.name == criterion.name)
            .flat_map(|mark| &mark.quotes);
        mark(
            criterion,
            &quotes.map(|quote| quote.text.clone()).collect::<Vec<_>>(),
            &page,
        )
    };
    rubric.criteria.iter().map(again).collect()
}

fn mark(criterion: &Criterion, given: &[String], page: &Page) -> Marked {
    let mut found: Vec<Found<'_>> = Vec::new();
    let mut is_invented = false;
    for quote in given {
        // Only a count is raised by quoting a passage twice. The other rules look at every quote.
        match page.find(
            quote,
            if matches!(criterion.rule, Rule::Count(..)) {
                &found
            } else {
                &[]
            },
        ) {
            // The same words count once, however often they are written.
            Some(new)
                if found.iter().any(|old| {
                    old.text == new.text
                        || (matches!(criterion.rule, Rule::Count(..))
                            && old.text.eq_ignore_ascii_case(new.text))
                }) => {}
            Some(new) => found.push(new),
            None if page.find(quote, &[]).is_some() => {}
            None => is_invented = true,
        }
    }
    let (fault, blame) = match by_rule(&criterion.rule, &found) {
        _ if is_invented => (Some(INVENTED.to_owned()), Blame::Judge),
        Err(why) => (Some(why), Blame::Text),
        Ok(()) => (None, Blame::Nobody),
    };
    let quotes = found
        .iter()
        .map(|found| Quote {
            text: found.text.into(),
            line: found.line,
        })
        .collect();
    Marked {
        mark: Mark {
            name: criterion.name.clone(),
            fault,
            quotes,
        },
        blame,
    }
}

fn by_rule(rule: &Rule, found: &[Found<'_>]) -> std::result::Result<(), String> {
    let each = |check: &dyn Fn(&str) -> std::result::Result<(), String>| {
        found.iter().try_for_each(|quote| {
            check(quote.text).map_err(|why| format!("line {} {why}", quote.line))
        })
    };
    match rule {
        Rule::Absent(_) => Ok(()),
        Rule::Count(least, pattern) => {
            match found
                .iter()
                .filter(|quote| {
                    pattern
                        .as_ref()
                        .is_none_or(|pattern| pattern.is_match(quote.text))
                })
                .count()
            {
                count if count < *least => {
                    Err(format!("the judge found {count}, and {least} are needed"))
                }
                _ => Ok(()),
            }
        }
        _ if found.is_empty() => Err("the judge found nothing to quote".into()),
        Rule::Present => Ok(()),
        Rule::Matches(pattern) => each(&|quote| {
            pattern
                .is_match(quote)
                .then_some(())
                .ok_or(format!("does not match `{pattern}`"))
        }),
        Rule::Number(bounds, place) => {
            each(&|quote| within(bounds, "number", values::numbers(quote, place.as_ref())))
        }
        Rule::Date(bounds, place) => {
            each(&|quote| within(bounds, "date", values::dates(quote, place.as_ref())))
        }
    }
}

/// Where there are several values, nothing says which is meant, so all must hold.
fn within<T: PartialOrd + std::fmt::Display>(
    bounds: &Bounds<T>,
    what: &str,
    values: Vec<T>,
) -> std::result::Result<(), String> {
    match values.iter().find(|value| !bounds.hold(value)) {
        Some(value) => Err(format!("has the {what} {value}, which must be {bounds}")),
        None if values.is_empty() => Err(format!("has no {what} that can be read")),
        None => Ok(()),
    }
}

#[cfg(test)]
mod tests;
