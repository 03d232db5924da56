//! Fitting a digest into a channel's limit.
//!
//! Lengths are in UTF-16 code units. No service counts more than that for a character.

use greenlit_core::text;

use crate::Digest;
use crate::digest::paragraphs;

/// Lists are tried at these lengths before any sentence is cut.
const ENTRIES: [usize; 6] = [usize::MAX, 10, 7, 5, 3, 1];

pub struct Page {
    pub words: String,
    /// Kept apart because it alone may be shown as a link.
    pub link: String,
}

impl Page {
    pub fn text(&self) -> String {
        paragraphs([self.words.clone(), self.link.clone()])
    }
}

pub fn length(text: &str) -> usize {
    text.encode_utf16().count()
}

/// Only the report is ever cut, down to its subject. So this is over the limit where the commands
/// by themselves are.
pub fn fitted(digest: &Digest, limit: usize) -> Page {
    let page = |report| Page {
        words: paragraphs([report, digest.actions()]),
        link: text::plain(&digest.link),
    };
    let shorter = ENTRIES
        .into_iter()
        .map(|most| page(digest.report(most)))
        .find(|page| length(&page.text()) <= limit);
    shorter.unwrap_or_else(|| {
        let room = limit.saturating_sub(length(&page("…".into()).text()));
        let report = digest.report(1);
        page(if room > length(&digest.subject()) {
            format!("{}…", start(&report, room))
        } else {
            digest.subject()
        })
    })
}

/// One page, unless the commands need more.
pub fn pages(digest: &Digest, limit: usize) -> Vec<Page> {
    let whole = fitted(digest, limit);
    if length(&whole.text()) <= limit {
        return vec![whole];
    }
    let text = whole.text();
    let mut pages = Vec::new();
    let mut rest = text.as_str();
    while !rest.is_empty() {
        let most = start(rest, limit);
        let end = most
            .rfind('\n')
            .filter(|_| most.len() < rest.len())
            .map_or(most.len(), |at| at + 1);
        pages.push(Page {
            words: rest[..end].trim_end_matches('\n').into(),
            link: String::new(),
        });
        rest = &rest[end..];
    }
    pages.retain(|page| !page.words.trim().is_empty());
    pages
}

fn start(text: &str, limit: usize) -> &str {
    let mut used = 0;
    let over = text.char_indices().find(|(_, c)| {
        used += c.len_utf16();
        used > limit
    });
    &text[..over.map_or(text.len(), |(at, _)| at)]
}
