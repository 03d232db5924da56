//! A tree of XML elements that knows where each one lies in its source, so that an edit can leave
//! the rest alone.

use std::ops::Range;

use quick_xml::events::{BytesStart, Event};
use quick_xml::name::ResolveResult;
use quick_xml::{NsReader, XmlVersion, escape};

use super::{MAX_DEPTH, MAX_ELEMENTS};
use crate::Error;

pub type Span = Range<usize>;

const WORD: [&str; 2] = [
    "http://schemas.openxmlformats.org/wordprocessingml/2006/main",
    "http://purl.oclc.org/ooxml/wordprocessingml/main",
];

pub struct Element<'a> {
    /// What stands between the start tag's brackets.
    tag: &'a str,
    /// With its colon, or empty.
    pub prefix: &'a str,
    pub local: &'a str,
    in_word: bool,
    pub outer: Span,
    /// Empty, at the end of `outer`, for an element that closes itself.
    pub inner: Span,
    pub children: Vec<Element<'a>>,
    pub text: String,
}

impl<'a> Element<'a> {
    /// The name of a WordprocessingML element. Any other has none, as drawings have a `p`, `r` and
    /// `t` of their own.
    pub fn name(&self) -> &'a str {
        if self.in_word { self.local } else { "" }
    }

    pub fn child(&self, name: &str) -> Option<&Self> {
        self.children.iter().find(|child| child.name() == name)
    }

    pub fn attribute(&self, local: &str) -> Option<String> {
        let start = BytesStart::from_content(self.tag, self.prefix.len() + self.local.len());
        let mut attributes = start.attributes();
        let found = attributes
            .with_checks(false)
            .map_while(Result::ok)
            .find(|a| a.key.local_name().into_inner() == local)?;
        Some(
            found
                .normalized_value(XmlVersion::Implicit1_0)
                .ok()?
                .into_owned(),
        )
    }

    pub fn value_of(&self, child: &str) -> Option<String> {
        self.child(child)?.attribute("val")
    }

    /// An on-or-off property, if it is set.
    pub fn switch(&self, child: &str) -> Option<bool> {
        Some(!matches!(
            self.child(child)?.attribute("val").as_deref(),
            Some("0" | "false" | "off")
        ))
    }

    /// The outermost elements of that name below this one.
    pub fn find_all(&self, name: &str) -> Vec<&Self> {
        self.children
            .iter()
            .flat_map(|c| {
                if c.name() == name {
                    vec![c]
                } else {
                    c.find_all(name)
                }
            })
            .collect()
    }
}

pub fn damaged(part: &str, cause: impl ToString) -> Error {
    Error::DamagedWord {
        part: part.into(),
        cause: cause.to_string(),
    }
}

pub fn parse<'a>(part: &str, xml: &'a str) -> Result<Element<'a>, Error> {
    let mut reader = NsReader::from_str(xml);
    let mut open: Vec<Element> = Vec::new();
    let mut count = 0;
    loop {
        let start = reader.buffer_position() as usize;
        let (namespace, event) = reader
            .read_resolved_event()
            .map_err(|error| damaged(part, error))?;
        let in_word = matches!(namespace, ResolveResult::Bound(bound) if WORD.contains(&bound.0));
        let end = reader.buffer_position() as usize;
        let mut add_text = |text: &str| {
            open.last_mut()
                .into_iter()
                .for_each(|element| element.text.push_str(text))
        };
        match &event {
            Event::Start(tag) | Event::Empty(tag) => {
                count += 1;
                if count > MAX_ELEMENTS {
                    return Err(Error::UnpacksTooLarge);
                }
                if open.len() == MAX_DEPTH {
                    return Err(Error::TooDeep);
                }
                let name = tag.name().0.len();
                let tag = xml
                    .get(start + 1..start + 1 + tag.len())
                    .ok_or_else(|| damaged(part, "a stray character"))?;
                let (prefix, local) =
                    tag[..name].split_at(tag[..name].find(':').map_or(0, |colon| colon + 1));
                let (children, text) = Default::default();
                open.push(Element {
                    tag,
                    prefix,
                    local,
                    in_word,
                    outer: start..end,
                    inner: end..end,
                    children,
                    text,
                });
            }
            Event::Text(text) => add_text(&text.xml10_content()),
            Event::CData(text) => add_text(&text.xml10_content()),
            Event::GeneralRef(_) => {
                add_text(&escape::unescape(&xml[start..end]).map_err(|e| damaged(part, e))?)
            }
            Event::DocType(_) => return Err(damaged(part, "it has a DTD")),
            Event::Eof => return Err(damaged(part, "it ends early")),
            _ => {}
        }
        if matches!(event, Event::End(_) | Event::Empty(_))
            && let Some(mut element) = open.pop()
        {
            element.outer.end = end;
            element.inner.end = start.max(element.inner.start);
            element.children.shrink_to_fit();
            match open.last_mut() {
                Some(parent) => parent.children.push(element),
                None => return Ok(element),
            }
        }
    }
}
