//! Turns edits of lines into replacements in the XML of each part.

use std::collections::{BTreeMap, HashSet};

use quick_xml::escape::partial_escape;

use super::lines::{Added, Edits};
use super::read::Paragraph;
use super::xml::Span;
use super::{Line, MAX_UNPACKED, Part, words};
use crate::{Error, LINE_BREAK};

/// The name and new XML of each part that changes.
pub fn apply<'a>(
    parts: &'a [Part],
    old: &[Line],
    edits: &Edits,
) -> Result<Vec<(&'a str, String)>, Error> {
    let mut writers: Vec<Writer> = parts
        .iter()
        .map(|part| Writer {
            part,
            splices: BTreeMap::new(),
        })
        .collect();
    let staying = old
        .iter()
        .zip(&edits.kept)
        .filter(|(line, kept)| kept.is_some() || line.paragraph.pinned);
    let mut filled: HashSet<_> = staying.map(|(line, _)| line.group()).collect();

    let mut budget = MAX_UNPACKED;
    for (gap, added) in edits
        .added
        .iter()
        .enumerate()
        .filter(|(_, added)| !added.is_empty())
    {
        let (neighbour, at) =
            place(parts, old, gap, added).ok_or(Error::CannotWrite { line: 1 })?;
        filled.insert(neighbour.group());
        let writer = &mut writers[neighbour.part];
        let mut model = writer.model(neighbour.paragraph);
        for line in added {
            let source = line
                .moved_from
                .map(|index| old[index])
                .filter(|source| source.part == neighbour.part);
            if let Some(source) = source {
                model = writer.model(source.paragraph);
            }
            let xml = match source {
                Some(source) if !source.paragraph.pinned => writer.copy(source.paragraph),
                _ => model.paragraph(line.text),
            };
            budget = budget
                .checked_sub(xml.len())
                .ok_or(Error::UnpacksTooLarge)?;
            writer.replace(at..at, &xml);
        }
    }

    for (line, kept) in old.iter().zip(&edits.kept) {
        let writer = &mut writers[line.part];
        let paragraph = line.paragraph;
        match kept {
            Some(text) if *text == paragraph.text => continue,
            Some(text) => writer.change(paragraph, text),
            None if paragraph.pinned || filled.insert(line.group()) => writer.empty(paragraph),
            None => writer.remove(paragraph),
        }
        paragraph
            .bindings
            .iter()
            .for_each(|binding| writer.replace(binding.clone(), ""));
    }
    Ok(writers
        .into_iter()
        .filter(|writer| !writer.splices.is_empty())
        .map(Writer::finish)
        .collect())
}

/// The neighbour that added lines are more likely to belong with, and the offset beside it.
fn place<'a>(
    parts: &[Part],
    old: &[Line<'a>],
    gap: usize,
    added: &[Added],
) -> Option<(Line<'a>, usize)> {
    let home = added
        .iter()
        .find_map(|line| line.moved_from)
        .map(|index| old[index].group());
    let next = old.get(gap).map(|line| (*line, line.paragraph.outer.start));
    let previous = old[..gap].last().filter(|line| !line.paragraph.hosts_next);
    // Of equals, the last is taken.
    next.into_iter()
        .chain(previous.map(|line| (*line, line.paragraph.outer.end)))
        .max_by_key(|(line, _)| {
            let Paragraph { text, look, .. } = line.paragraph;
            let is_prose = !text.is_empty() && look.heading != Some(true);
            (
                Some(line.group()) == home,
                parts[line.part].is_body,
                is_prose,
                !text.is_empty(),
                look.list == Some(true),
            )
        })
}

/// What new text takes from a paragraph.
struct Model<'a> {
    prefix: &'a str,
    properties: &'a str,
    format: &'a str,
}

impl Model<'_> {
    fn paragraph(&self, text: &str) -> String {
        let w = self.prefix;
        format!("<{w}p>{}{}</{w}p>", self.properties, self.run(text))
    }

    fn run(&self, text: &str) -> String {
        let w = self.prefix;
        if text.is_empty() {
            String::new()
        } else {
            format!("<{w}r>{}{}</{w}r>", self.format, run_content(w, text))
        }
    }
}

fn run_content(w: &str, text: &str) -> String {
    const ELEMENTS: [(char, &str); 3] = [
        ('\t', "tab"),
        (LINE_BREAK, "br"),
        ('\u{2011}', "noBreakHyphen"),
    ];
    let mut xml = String::new();
    for chunk in text.split_inclusive(ELEMENTS.map(|(character, _)| character)) {
        let ending = ELEMENTS
            .iter()
            .find_map(|(character, name)| Some((chunk.strip_suffix(*character)?, name)));
        let words = ending.map_or(chunk, |(words, _)| words);
        if !words.is_empty() {
            xml += &format!(
                "<{w}t xml:space=\"preserve\">{}</{w}t>",
                partial_escape(words)
            );
        }
        if let Some((_, name)) = ending {
            xml += &format!("<{w}{name}/>");
        }
    }
    xml
}

struct Writer<'a> {
    part: &'a Part,
    splices: BTreeMap<(usize, usize), String>,
}

impl<'a> Writer<'a> {
    fn model<'p>(&self, paragraph: &'p Paragraph) -> Model<'p>
    where
        'a: 'p,
    {
        let format = words::main_format(paragraph, &self.part.contents.formats);
        Model {
            prefix: &paragraph.prefix,
            properties: &paragraph.properties,
            format,
        }
    }

    fn change(&mut self, paragraph: &Paragraph, text: &str) {
        let words::Shares { head, pieces, tail } =
            words::share_out(paragraph, &self.part.contents.formats, text);
        for (piece, share) in paragraph.pieces.iter().zip(pieces) {
            if share.is_empty() || share != paragraph.text[piece.text.clone()] {
                self.replace(
                    piece.element.clone(),
                    &run_content(&paragraph.prefix, &share),
                );
            }
        }
        if !head.is_empty() {
            self.replace(
                paragraph.runs_start..paragraph.runs_start,
                &self.model(paragraph).run(&head),
            );
        }
        if !tail.is_empty() {
            self.append(paragraph, &self.model(paragraph).run(&tail));
        }
    }

    /// The paragraph stays, and its empty `t` says that it has no line.
    fn empty(&mut self, paragraph: &Paragraph) {
        let w = &paragraph.prefix;
        self.change(paragraph, "");
        self.append(paragraph, &format!("<{w}r><{w}t/></{w}r>"));
    }

    fn remove(&mut self, paragraph: &Paragraph) {
        let marks: String = paragraph
            .marks
            .iter()
            .map(|mark| &self.part.xml[mark.clone()])
            .collect();
        self.replace(paragraph.outer.clone(), &marks);
    }

    /// Without its id and its marks, which stay at the old place.
    fn copy(&self, paragraph: &Paragraph) -> String {
        let mut bare = Writer {
            part: self.part,
            splices: BTreeMap::new(),
        };
        paragraph
            .marks
            .iter()
            .for_each(|mark| bare.replace(mark.clone(), ""));
        format!(
            "<{w}p>{}</{w}p>",
            bare.render(paragraph.inner.clone()),
            w = paragraph.prefix
        )
    }

    fn append(&mut self, paragraph: &Paragraph, xml: &str) {
        let end = paragraph.inner.end;
        if end == paragraph.outer.end {
            self.replace(
                end - "/>".len()..end,
                &format!(">{xml}</{}p>", paragraph.prefix),
            );
        } else {
            self.replace(end..end, xml);
        }
    }

    fn replace(&mut self, span: Span, xml: &str) {
        self.splices
            .entry((span.start, span.end))
            .or_default()
            .push_str(xml);
    }

    fn render(&self, span: Span) -> String {
        let mut xml = String::new();
        let mut done = span.start;
        for (&(start, end), replacement) in self.splices.range((span.start, 0)..(span.end, 0)) {
            // One that starts earlier lies inside something that was removed.
            if start >= done {
                xml.extend([&self.part.xml[done..start], replacement]);
                done = end;
            }
        }
        xml + &self.part.xml[done..span.end]
    }

    fn finish(mut self) -> (&'a str, String) {
        for mirror in &self.part.contents.mirrors {
            if self
                .splices
                .range((mirror.original.start, 0)..(mirror.original.end, 0))
                .next()
                .is_some()
            {
                let xml = if mirror.alike {
                    self.render(mirror.original.clone())
                } else {
                    String::new()
                };
                self.replace(mirror.copy.clone(), &xml);
            }
        }
        (&self.part.name, self.render(0..self.part.xml.len()))
    }
}
