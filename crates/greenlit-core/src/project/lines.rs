//! Markdown as a flat list of lines, each of which knows what it is part of.

use std::ops::Range;
use std::sync::LazyLock;

use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};
use regex::{Captures, Regex};

pub(super) fn pattern(pattern: &str) -> Regex {
    Regex::new(pattern).expect("a valid pattern")
}

/// The bullets that word processors and phones make.
static BULLET: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?m)^([ \t]*)[•◦▪‣·●○■–—][ \t]+"));
/// A box, however it is spaced. `[x](` starts a link.
static BOX: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"(?m)^([ \t]*(?:[-*+]|\d{1,9}[.)]))[ \t]*\[[ \t]*([xX✓✔]?)[ \t]*\](?:[ \t]+|(\w))")
});

/// What people type for a list, as Markdown spells it.
pub fn as_markdown(text: String) -> String {
    let tick = |found: &Captures<'_>| {
        let next = found.get(3).map_or("", |letter| letter.as_str());
        format!(
            "{} [{}] {next}",
            &found[1],
            if found[2].is_empty() { ' ' } else { 'x' }
        )
    };
    BOX.replace_all(
        &BULLET.replace_all(&text.replace('\r', "\n").replace('\u{a0}', " "), "$1- "),
        tick,
    )
    .into_owned()
}

pub fn starts_an_item(line: &str) -> bool {
    BOX.is_match(line)
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Form {
    #[default]
    Text,
    Heading(usize),
    /// The first line of an entry of a list.
    Bullet,
    /// The same, with a box that is ticked or not.
    Box(bool),
    Quote,
    /// A whole block.
    Code,
}

#[derive(Default)]
pub struct Line {
    pub span: Range<usize>,
    pub form: Form,
    /// How many lists it is in.
    pub depth: usize,
    /// As it is shown, with the backticks around code.
    pub text: String,
    /// Each piece of inline code.
    pub code: Vec<String>,
}

/// The lines of `text` from `start` on. HTML blocks and comments are not among them.
pub fn read(text: &str, start: usize) -> Vec<Line> {
    let mut lines = Vec::new();
    let mut line = None::<Line>;
    let mut links = Vec::new();
    let mut depth = 0;
    let mut quotes = 0;
    let mut form = Form::Text;
    for (event, span) in
        Parser::new_ext(&text[start..], Options::ENABLE_TASKLISTS).into_offset_iter()
    {
        let piece = match &event {
            Event::Text(piece) => piece.to_string(),
            Event::Code(code) => format!("`{code}`"),
            Event::InlineHtml(html) if html.starts_with("<!--") => continue,
            Event::InlineHtml(html) => html.to_string(),
            Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) => {
                links.push(dest_url.to_string());
                String::new()
            }
            Event::End(TagEnd::Link | TagEnd::Image) => {
                let is_new =
                    |url: &String| line.as_ref().is_none_or(|line| !line.text.ends_with(url));
                links
                    .pop()
                    .filter(is_new)
                    .map_or(String::new(), |url| format!(" ({url})"))
            }
            Event::Start(Tag::Emphasis | Tag::Strong)
            | Event::End(TagEnd::Emphasis | TagEnd::Strong) => String::new(),
            block => {
                lines.extend(line.take());
                match block {
                    Event::Start(Tag::Item) => {
                        depth += 1;
                        form = Form::Bullet;
                    }
                    Event::End(TagEnd::Item) => {
                        depth -= 1;
                        form = Form::Text;
                    }
                    Event::TaskListMarker(is_ticked) => form = Form::Box(*is_ticked),
                    Event::Start(Tag::BlockQuote(_)) => quotes += 1,
                    Event::End(TagEnd::BlockQuote(_)) => quotes -= 1,
                    Event::Start(Tag::Heading { level, .. }) => {
                        form = Form::Heading(*level as usize)
                    }
                    Event::Start(Tag::CodeBlock(_)) => form = Form::Code,
                    Event::End(TagEnd::Heading(_) | TagEnd::CodeBlock) => form = Form::Text,
                    _ => {}
                }
                continue;
            }
        };
        let span = start + span.start..start + span.end;
        let line = line.get_or_insert_with(|| {
            let form = Some(std::mem::take(&mut form))
                .filter(|_| quotes == 0)
                .unwrap_or(Form::Quote);
            Line {
                span: span.clone(),
                form,
                depth,
                ..Line::default()
            }
        });
        line.span.end = line.span.end.max(span.end);
        line.text += &piece;
        line.code.extend(if let Event::Code(code) = event {
            Some(code.to_string())
        } else {
            None
        });
    }
    lines
}

pub fn longest_code_block(text: &str) -> Option<String> {
    read(text, 0)
        .into_iter()
        .filter(|line| line.form == Form::Code)
        .map(|line| line.text)
        .max_by_key(String::len)
}
