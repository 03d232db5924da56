//! A plan's body: its rounds, their items, and what each item waits for.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;

use super::headed::{self, Open};
use super::lines::{self, Form, Line, pattern};
use super::unread::{Reading, Readings};
use super::{Check, Item, MOST_ITEMS, Round};
use crate::ids::{Digest, JobName};
use crate::job::Problem;
use crate::job::reader::{nearest, respelled};

const KEYS: [&str; 4] = ["check", "new-tests", "after", "issue"];
const OTHER_WORDS_FOR_AFTER: [&str; 3] = ["depends", "depends-on", "blocked-by"];
const LABELS: [&str; 9] = [
    "note", "notes", "nb", "see", "hint", "warning", "context", "goal", "why",
];
/// It leaves room in the name of a stage.
const LONGEST_ID: usize = 48;
const LONGEST_ITEM: usize = 96 << 10;
const MOST_CHECKS: usize = 8;
const TOO_MANY: &str = "a plan has at most 500 items";
const NO_BOX: &str = "this has no box, so it would not be done; start it with `- [ ] `. If it is no item, take its bullet away";

static ROUND: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?i)^round\b\s*(?:#?\d+\s*(?:[:.)–—-]|$)|\w*\s*:)\s*"));
static ROUND_HEADING: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?i)^round\s*#?\d+\b\s*[:.)–—-]?\s*"));
static ID: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"^`?([A-Za-z0-9][A-Za-z0-9_-]*)`?\s?:\s+(\S.*)"));
/// `id: text`, as an item would have it. A capital or one of [`LABELS`] makes it a remark.
static BARE_ITEM: LazyLock<Regex> = LazyLock::new(|| pattern(r"^([a-z0-9][a-z0-9_-]*):\s+\S"));
static KEY: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"^([A-Za-z][A-Za-z _-]{2,11}?)\s*:\s*(.*)"));

#[derive(Default)]
pub struct Body {
    pub title: String,
    pub notes: String,
    pub rounds: Vec<Round>,
}

fn round_in_text(text: &str) -> Option<regex::Match<'_>> {
    static IDIOM: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"(?i)^round (?:trips?|robin|up|down|off)\b"));
    ROUND.find(text).filter(|_| !IDIOM.is_match(text))
}

/// The title of the round that this line starts, if it says "Round".
fn round_title(line: &Line) -> Option<&str> {
    let found = match line.form {
        _ if line.depth > 0 => None,
        Form::Heading(_) => ROUND_HEADING.find(&line.text).or(ROUND.find(&line.text)),
        Form::Text => round_in_text(&line.text),
        _ => None,
    };
    found.map(|found| line.text[found.end()..].trim())
}

pub fn has_named_rounds(text: &str) -> bool {
    lines::read(text, 0)
        .iter()
        .any(|line| round_title(line).is_some())
}

/// The same for the same words, whatever their case and punctuation.
pub fn slug(text: &str) -> JobName {
    let lower = text.to_lowercase();
    let whole = lower
        .split(|c: char| !c.is_alphanumeric())
        .filter(|word| !word.is_empty())
        .collect::<Vec<_>>()
        .join("-");
    whole
        .parse()
        .ok()
        .filter(|_| whole.len() <= LONGEST_ID)
        .unwrap_or_else(|| {
            let start: String = whole
                .chars()
                .filter(char::is_ascii)
                .take(LONGEST_ID - 7)
                .collect();
            let mark = Digest::of(if whole.is_empty() { &lower } else { &whole });
            format!("{start}-{}", &mark.short()[..6])
                .trim_start_matches('-')
                .parse()
                .expect("letters, digits and dashes")
        })
}

fn add_line(notes: &mut String, line: &Line, text: &str) {
    let raw = text[line.span.clone()].trim();
    let note = match line.form {
        Form::Code => format!("```\n{}\n```", line.text.trim_end()),
        Form::Quote => crate::text::indent(&line.text, "> "),
        Form::Bullet => format!("- {raw}"),
        Form::Box(is_ticked) => format!("- [{}] {raw}", if is_ticked { 'x' } else { ' ' }),
        Form::Text | Form::Heading(_) => raw.to_owned(),
    };
    notes.extend([if notes.is_empty() { "" } else { "\n" }, note.trim_end()]);
}

/// An item, and where each thing in it was written.
struct Written {
    item: Item,
    round: usize,
    span: Range<usize>,
    after: Vec<(JobName, Range<usize>)>,
}

fn new_item(line: &Line, is_ticked: bool) -> Result<Item, &'static str> {
    let whole = line.text.split_whitespace().collect::<Vec<_>>().join(" ");
    let (id, text) = match ID.captures(&whole) {
        Some(found) if found[1].len() > LONGEST_ID => {
            return Err("an item's id is at most 48 characters");
        }
        Some(found) => (slug_or_id(&found[1]), found[2].to_owned()),
        None => (slug(&whole), whole),
    };
    Ok(Item {
        id,
        text,
        is_ticked,
        notes: String::new(),
        checks: Vec::new(),
        after: BTreeSet::new(),
        issue: None,
    })
}

fn slug_or_id(word: &str) -> JobName {
    word.to_lowercase().parse().unwrap_or_else(|_| slug(word))
}

/// The key and the value, if the line sets one. The error is for a word that is nearly a key.
fn setting(line: &Line) -> Result<Option<(&'static str, &str)>, String> {
    let can_set = matches!(line.form, Form::Text | Form::Bullet) && line.depth <= 2;
    let Some(found) = KEY.captures(&line.text).filter(|_| can_set) else {
        return Ok(None);
    };
    let word = found[1].replace(' ', "-");
    let value = found.get(2).map_or("", |value| value.as_str().trim());
    let key = respelled(&word, &KEYS).or(respelled(&word, &OTHER_WORDS_FOR_AFTER).map(|_| "after"));
    match (
        key,
        KEYS.iter()
            .find(|key| strsim::damerau_levenshtein(&word.to_lowercase(), key) == 1),
    ) {
        (None, Some(key)) => Err(format!("unknown key `{word}`; did you mean `{key}`?")),
        (key, _) => Ok(key.map(|key| (key, value))),
    }
}

/// A command outside backticks is taken as it was typed, since Markdown would read its `*` and `\`.
fn command(
    line: &Line,
    value: &str,
    text: &str,
    block: Option<Line>,
) -> Result<String, &'static str> {
    let typed = text[line.span.clone()]
        .split_once(':')
        .map_or("", |(_, rest)| rest.trim_start_matches('*').trim());
    let cmd = match (&line.code[..], block) {
        (_, Some(block)) => block.text,
        ([code], _) if value.trim_end_matches('.') == format!("`{code}`") => code.clone(),
        ([], _) if !typed.contains('`') => typed.to_owned(),
        _ => return Err("put the whole command in one pair of backticks, with nothing beside it"),
    };
    Some(cmd.trim().to_owned())
        .filter(|cmd| !cmd.is_empty())
        .ok_or("the check has no command")
}

fn ids_in(value: &str) -> Vec<JobName> {
    let names = value
        .split([',', ';', ' ', '`'])
        .map(|name| name.trim_end_matches('.'));
    names
        .filter(|name| !matches!(*name, "" | "and" | "&"))
        .map(slug_or_id)
        .collect()
}

/// What a line that sets nothing would wait for. It is a mistake if those are all items, and
/// otherwise prose.
fn stray_after(line: &Line) -> Option<(Vec<JobName>, Range<usize>)> {
    let found = KEY
        .captures(&line.text)
        .filter(|_| matches!(line.form, Form::Text | Form::Bullet | Form::Box(_)))?;
    let word = found[1].replace(' ', "-");
    respelled(&word, &["after"]).or(respelled(&word, &OTHER_WORDS_FOR_AFTER))?;
    Some((ids_in(&found[2]), line.span.clone())).filter(|(ids, _)| !ids.is_empty())
}

/// Whether a bullet is an item but for its box: by its form beside one item, or by its place
/// between two.
fn lacks_only_a_box(line: &Line, follows_an_item: bool, next: Option<&Line>) -> bool {
    let precedes_an_item =
        next.is_some_and(|next| matches!((next.form, next.depth), (Form::Box(_), 1)));
    let is_shaped_so = line.text.starts_with("TODO")
        || BARE_ITEM
            .captures(&line.text)
            .is_some_and(|found| !LABELS.contains(&&found[1]));
    let is_between = follows_an_item
        && precedes_an_item
        && !ID.is_match(&line.text)
        && !line.text.starts_with('[');
    line.form == Form::Bullet
        && line.depth == 1
        && (is_between || (is_shaped_so && (follows_an_item || precedes_an_item)))
}

/// The word before the number in a title such as `Phase 2`.
fn series_of(round: &Round) -> Option<String> {
    let (word, rest) = round.title.split_once(' ')?;
    rest.starts_with(char::is_numeric)
        .then(|| word.to_lowercase())
}

/// Whether `next` is more of the same bullet.
fn continues(line: &Line, next: &Line, readings: &Readings<'_>) -> bool {
    line.form == Form::Bullet
        && next.form == Form::Text
        && next.depth == line.depth
        && readings.are_adjacent(&line.span, &next.span)
        && matches!(setting(next), Ok(None))
}

impl Written {
    fn set(
        &mut self,
        line: &Line,
        (key, value): (&str, &str),
        text: &str,
        block: Option<Line>,
    ) -> Result<(), String> {
        match key {
            "after" => {
                let ids = ids_in(value);
                if ids.is_empty() {
                    return Err("`after` names no item".into());
                }
                self.after
                    .extend(ids.iter().map(|id| (id.clone(), line.span.clone())));
                self.item.after.extend(ids);
            }
            "issue" => {
                let number = value
                    .trim_start_matches('#')
                    .parse()
                    .ok()
                    .filter(|_| self.item.issue.is_none());
                self.item.issue = Some(number.ok_or("an item has one `issue`, which is a number")?);
            }
            _ if self.item.checks.len() == MOST_CHECKS => {
                return Err("an item has at most 8 checks".into());
            }
            _ => {
                let cmd = command(line, value, text, block)?;
                self.item.checks.push(Check {
                    cmd,
                    wants_new_tests: key == "new-tests",
                });
            }
        }
        Ok(())
    }
}

/// Where some heading says "Round", only those start one. Otherwise each heading with items under
/// it does, unless the plan has a heading for each task.
pub fn read(text: &str, start: usize) -> Result<Body, Vec<Problem>> {
    let lines = lines::read(text, start);
    let is_named = lines.iter().any(|line| round_title(line).is_some());
    // With no number and no second one, such a heading at the top is the plan's title.
    let is_title = |line: &Line| {
        line.form == Form::Heading(1) && line.text.to_lowercase().starts_with("task:")
    };
    let is_headed = lines
        .iter()
        .any(|line| headed::task_in(line).is_some() && !is_title(line));
    let mut task = None::<Open>;
    let mut body = Body::default();
    let mut items = Vec::<Written>::new();
    let mut problems = Vec::new();
    body.rounds.extend((!is_named).then(Round::default));
    // The level of the open round's heading, and whether the last entry of the outermost list is an
    // item.
    let mut level = (!is_named).then_some(0);
    let mut is_in_item = false;
    let mut lines = lines.into_iter().peekable();
    let mut readings = Readings::of(text);
    // The first plain bullet of each round, and the `after`s that are under no item or too deep
    // under one.
    let mut first_bullets = BTreeMap::new();
    let mut stray_afters = Vec::new();
    while let Some(line) = lines.next() {
        let mut refuse = |why: &str| problems.push(Problem::new(line.span.clone(), why));
        let heading = if let (Form::Heading(level), 0) = (line.form, line.depth) {
            Some(level)
        } else {
            None
        };
        let set = setting(&line);
        let follows_an_item = is_in_item;
        is_in_item &= line.depth > 1
            || (line.depth == 1 && (line.form != Form::Bullet || !matches!(set, Ok(None))));
        task.take_if(|open| {
            heading.is_some_and(|new| new <= open.level) || round_title(&line).is_some()
        });
        is_in_item |= task.is_some();
        if let Some((depth, words)) =
            headed::task_in(&line).filter(|_| is_headed && !is_title(&line))
        {
            let named = Line {
                text: words.into(),
                ..Line::default()
            };
            match new_item(&named, false) {
                _ if items.len() == MOST_ITEMS => {
                    return Err(vec![Problem::new(line.span, TOO_MANY)]);
                }
                _ if level.is_none() => {
                    refuse("this task is in no round; put it under a round's heading")
                }
                Ok(item) => {
                    readings.mark(&line.span, Reading::Item);
                    items.push(Written {
                        item,
                        round: body.rounds.len() - 1,
                        span: line.span,
                        after: Vec::new(),
                    });
                    task = Some(Open::new(depth));
                }
                Err(why) => refuse(why),
            }
        } else if let (Some(open), Some(written), Ok(None) | Err(_)) =
            (&mut task, items.last_mut(), &set)
        {
            if let Form::Box(is_ticked) = line.form {
                written.item.is_ticked = open.is_done_with(is_ticked);
            }
            readings.mark(&line.span, Reading::Step);
            add_line(&mut written.item.notes, &line, text);
        } else if heading == Some(1)
            && body.title.is_empty()
            && round_title(&line).is_none()
            && items.is_empty()
        {
            body.title = crate::text::one_line(&line.text, 190);
        } else if let Some(title) = round_title(&line).or(heading
            .filter(|_| !is_named && !is_headed)
            .map(|_| line.text.trim()))
        {
            body.rounds.push(Round {
                title: crate::text::one_line(title, 190),
                ..Round::default()
            });
            level = heading.or(Some(2));
            if round_title(&line).is_some() {
                readings.mark(&line.span, Reading::Understood);
            }
        } else if let (Form::Box(is_ticked), 1) = (line.form, line.depth) {
            match new_item(&line, is_ticked) {
                _ if is_headed => refuse(headed::STRAY_BOX),
                _ if items.len() == MOST_ITEMS => {
                    return Err(vec![Problem::new(line.span, TOO_MANY)]);
                }
                _ if level.is_none() => refuse(
                    "this item is in no round; put it under a round's heading, or take its box away",
                ),
                Ok(item) => {
                    readings.mark(&line.span, Reading::Item);
                    items.push(Written {
                        item,
                        round: body.rounds.len() - 1,
                        span: line.span,
                        after: Vec::new(),
                    });
                    is_in_item = true;
                }
                Err(why) => refuse(why),
            }
        } else if let Some(written) = items.last_mut().filter(|_| is_in_item) {
            match set {
                Ok(None) if line.form == Form::Text && round_in_text(&line.text).is_some() => {
                    refuse(
                        "this is read as part of the item above; to start a round, put `## ` before it",
                    );
                }
                Ok(None) if line.form == Form::Box(false) && written.item.is_ticked => {
                    refuse(
                        "this is under a ticked item, so it would not be done; tick it, or make it an item of its own",
                    );
                }
                Ok(None) => {
                    readings.mark(&line.span, Reading::Note);
                    stray_afters.extend(stray_after(&line));
                    add_line(&mut written.item.notes, &line, text);
                }
                Ok(Some(set)) => {
                    let block = lines.next_if(|next| set.1.is_empty() && next.form == Form::Code);
                    let end = block.as_ref().map_or(line.span.end, |block| block.span.end);
                    readings.mark(&(line.span.start..end), Reading::Understood);
                    let is_bare_command =
                        matches!(set.0, "check" | "new-tests") && line.code.is_empty();
                    if is_bare_command
                        && lines
                            .peek()
                            .is_some_and(|next| continues(&line, next, &readings))
                    {
                        refuse(
                            "the next line would be left out of this command; put all of it in one pair of backticks",
                        );
                    }
                    let is_second_command = |next: &Line| {
                        let is_only_code = matches!(&next.code[..], [code] if next.text.trim() == format!("`{code}`"));
                        is_only_code
                            && (next.depth > line.depth || continues(&line, next, &readings))
                    };
                    if matches!(set.0, "check" | "new-tests")
                        && !line.code.is_empty()
                        && lines.peek().is_some_and(is_second_command)
                    {
                        refuse(
                            "the command on the next line would not be run; give it a `- check:` of its own",
                        );
                    }
                    written
                        .set(&line, set, text, block)
                        .unwrap_or_else(|why| refuse(&why));
                }
                Err(why) => refuse(&why),
            }
        } else if let (Ok(Some((key @ ("check" | "new-tests"), _))), false) =
            (set, line.code.is_empty())
        {
            refuse(&format!(
                "this `{key}` is under no item; indent it below a line that starts with `- [ ]`"
            ));
        } else if lacks_only_a_box(&line, follows_an_item, lines.peek()) {
            refuse(NO_BOX);
        } else {
            level = level.filter(|open| heading.is_none_or(|new| new > *open));
            stray_afters.extend(stray_after(&line));
            if level.is_some() && line.form == Form::Bullet {
                first_bullets
                    .entry(body.rounds.len() - 1)
                    .or_insert(line.span.clone());
            }
            let round = body.rounds.last_mut().filter(|_| level.is_some());
            add_line(
                round.map_or(&mut body.notes, |round| &mut round.notes),
                &line,
                text,
            );
        }
    }
    problems
        .iter()
        .for_each(|problem| readings.mark(&problem.span, Reading::Understood));
    problems.extend(readings.unread(start));
    if problems.is_empty() && !items.is_empty() {
        let series: BTreeSet<String> = items
            .iter()
            .filter_map(|written| series_of(&body.rounds[written.round]))
            .collect();
        let is_a_round = |round: usize| {
            is_named || series_of(&body.rounds[round]).is_some_and(|word| series.contains(&word))
        };
        first_bullets.retain(|round, _| {
            is_a_round(*round) && items.iter().all(|written| written.round != *round)
        });
        problems.extend(
            first_bullets
                .into_values()
                .map(|span| Problem::new(span, NO_BOX)),
        );
    }
    stray_afters.retain(|(ids, _)| {
        ids.iter()
            .all(|id| items.iter().any(|written| written.item.id == *id))
    });
    problems.extend(stray_afters.into_iter().map(|(_, span)| {
        Problem::new(
            span,
            "this `after` would not hold; write it directly under its item, two spaces in",
        )
    }));
    for at in (1..items.len()).filter(|_| is_headed) {
        if items[at].item.after.is_empty() {
            items[at].item.after = [items[at - 1].item.id.clone()].into();
        }
    }
    problems.extend(faults(&items));
    if problems.is_empty() && items.is_empty() {
        problems.push(Problem::new(
            start..start,
            "there is no item; write each as `- [ ] id: What to do`",
        ));
    }
    items
        .into_iter()
        .for_each(|written| body.rounds[written.round].items.push(written.item));
    for empty in body
        .rounds
        .extract_if(.., |round| round.items.is_empty())
        .filter(|round| !round.notes.is_empty())
    {
        body.notes = [&*body.notes, &empty.notes].join("\n").trim().to_owned();
    }
    if problems.is_empty() {
        Ok(body)
    } else {
        Err(problems)
    }
}

fn faults(items: &[Written]) -> Vec<Problem> {
    let mut problems = Vec::new();
    let mut by_id = BTreeMap::new();
    for written @ Written { item, span, .. } in items {
        if by_id.insert(&item.id, written).is_some() {
            let message = format!(
                "another item is also `{}`; start this one with an id of its own and a colon",
                item.id
            );
            problems.push(Problem::new(span.clone(), message));
        }
        if item.texts().map(str::len).sum::<usize>() > LONGEST_ITEM {
            problems.push(Problem::new(
                span.clone(),
                "an item is at most 96 KiB, with all that is under it",
            ));
        }
    }
    let ids: Vec<&str> = by_id.keys().map(|id| id.as_str()).collect();
    for (written, (id, span)) in items
        .iter()
        .flat_map(|written| written.after.iter().map(move |after| (written, after)))
    {
        let message = match by_id.get(id) {
            _ if problems.len() > 100 => break,
            None => {
                let hint = nearest(id.as_str(), &ids)
                    .map_or(String::new(), |id| format!("; did you mean `{id}`?"));
                format!("no item has the id `{id}`{hint}")
            }
            Some(other) if other.round > written.round => format!("`{id}` is in a later round"),
            Some(_) => continue,
        };
        problems.push(Problem::new(span.clone(), message));
    }
    let mut left = by_id;
    while let Some(free) = left
        .values()
        .find(|written| written.item.after.iter().all(|id| !left.contains_key(id)))
    {
        left.remove(&free.item.id);
    }
    if let Some(first) = left.values().min_by_key(|written| written.span.start) {
        let ids: Vec<&str> = left.keys().take(10).map(|id| id.as_str()).collect();
        let message = format!(
            "these items wait for each other, and could never start: {}",
            ids.join(", ")
        );
        problems.push(Problem::new(first.span.clone(), message));
    }
    problems
}
