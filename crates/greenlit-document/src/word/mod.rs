//! A Word document as lines of text, and the way back.

mod lines;
mod package;
mod read;
mod styles;
mod words;
mod write;
mod xml;

use std::collections::{HashMap, HashSet};

use self::package::{Package, Relation};
use self::read::{Contents, Paragraph};
use self::styles::Styles;
use self::xml::Element;
use crate::Error;

/// Of all the parts that are read. Images are never unpacked.
pub const MAX_UNPACKED: usize = 32 << 20;
/// In one part.
pub const MAX_ELEMENTS: usize = 1_000_000;
pub const MAX_DEPTH: usize = 128;

struct Part {
    name: String,
    xml: String,
    is_body: bool,
    contents: Contents,
}

/// A paragraph, and the index of the part that holds it.
#[derive(Clone, Copy)]
struct Line<'a> {
    part: usize,
    paragraph: &'a Paragraph,
}

impl Line<'_> {
    fn group(&self) -> (usize, usize) {
        (self.part, self.paragraph.group)
    }
}

pub fn text(docx: &[u8]) -> Result<String, Error> {
    let parts = parts(&mut Package::open(docx)?)?;
    Ok(lines_of(&parts)
        .iter()
        .flat_map(|line| [&line.paragraph.text, "\n"])
        .collect())
}

pub fn rewrite(docx: &[u8], edited: &str) -> Result<Vec<u8>, Error> {
    let mut package = Package::open(docx)?;
    let parts = parts(&mut package)?;
    let old = lines_of(&parts);
    let starts_with_bom = old
        .first()
        .is_some_and(|line| line.paragraph.text.starts_with('\u{FEFF}'));
    let edited = edited
        .strip_prefix('\u{FEFF}')
        .filter(|_| !starts_with_bom)
        .unwrap_or(edited);
    let new: Vec<&str> = edited.lines().take(MAX_ELEMENTS + 1).collect();
    if old.iter().map(|line| &line.paragraph.text).eq(&new) {
        return Ok(docx.to_vec());
    }
    check_writable(&new)?;

    let changed = write::apply(&parts, &old, &lines::edits(&old, &new))?;
    let written = package
        .with(&changed)
        .map_err(|error| xml::damaged("list", error))?;

    let read_back = crate::text(crate::Format::Word, &written)?;
    if read_back.lines().eq(new.iter().copied()) {
        return Ok(written);
    }
    Err(Error::CannotWrite {
        line: 1 + read_back
            .lines()
            .zip(new)
            .take_while(|(a, b)| a == b)
            .count(),
    })
}

fn check_writable(lines: &[&str]) -> Result<(), Error> {
    if lines.len() > MAX_ELEMENTS {
        return Err(Error::UnpacksTooLarge);
    }
    for (line, text) in (1..).zip(lines) {
        if let Some(character) = text
            .chars()
            .find(|c| matches!(c, '\0'..='\x08' | '\n'..='\x1F' | '\u{FFFE}' | '\u{FFFF}'))
        {
            return Err(Error::IllegalCharacter { line, character });
        }
    }
    Ok(())
}

fn lines_of(parts: &[Part]) -> Vec<Line<'_>> {
    let all = parts.iter().enumerate();
    all.flat_map(|(part, one)| {
        one.contents
            .paragraphs
            .iter()
            .map(move |paragraph| Line { part, paragraph })
    })
    .collect()
}

/// The parts that a reader sees, in reading order.
fn parts(package: &mut Package) -> Result<Vec<Part>, Error> {
    let main = package
        .relations("")?
        .into_iter()
        .find(|r| r.kind == "officeDocument")
        .ok_or(Error::NotWord)?
        .part;
    let relations = package.relations(&main)?;
    let part_for = |kind: &str| {
        relations
            .iter()
            .find(|relation| relation.kind == kind)
            .map(|r| r.part.as_str())
    };
    let styles = match part_for("styles") {
        Some(name) => Styles::read(&xml::parse(name, &package.read(name)?)?),
        None => Styles::default(),
    };
    let even_pages_differ = match part_for("settings") {
        Some(name) => {
            xml::parse(name, &package.read(name)?)?.switch("evenAndOddHeaders") == Some(true)
        }
        None => false,
    };

    let source = package.read(&main)?;
    let root = xml::parse(&main, &source)?;
    if root.name() != "document" {
        return Err(Error::NotWord);
    }
    let [headers, footers] = ["headerReference", "footerReference"]
        .map(|kind| shown_margins(&root, kind, even_pages_differ, &relations));
    let contents = read::contents(&source, &root, &styles);
    drop(root);

    let mut seen = HashSet::from([main.as_str()]);
    let mut load = |names: Vec<_>| -> Result<Vec<Part>, Error> {
        let unseen = names.into_iter().filter(|name| seen.insert(*name));
        unseen
            .map(|name| side_part(package, name, &styles, &contents))
            .collect()
    };
    let mut parts = load(headers)?;
    let after = load(
        part_for("footnotes")
            .into_iter()
            .chain(part_for("endnotes"))
            .chain(footers)
            .collect(),
    )?;
    parts.push(Part {
        name: main.clone(),
        xml: source,
        is_body: true,
        contents,
    });
    parts.extend(after);
    Ok(parts)
}

/// Word keeps the headers and footers of first and even pages in the file after they are switched
/// off.
fn shown_margins<'a>(
    root: &Element,
    kind: &str,
    even_pages_differ: bool,
    relations: &'a [Relation],
) -> Vec<&'a str> {
    let by_id: HashMap<_, _> = relations
        .iter()
        .map(|relation| (&relation.id, relation.part.as_str()))
        .collect();
    let sections = root.find_all("sectPr");
    let first_page_differs = sections
        .iter()
        .any(|section| section.switch("titlePg") == Some(true));
    let references = sections
        .iter()
        .flat_map(|section| &section.children)
        .filter(|child| child.name() == kind);
    let shown = references.filter(|reference| match reference.attribute("type").as_deref() {
        Some("first") => first_page_differs,
        Some("even") => even_pages_differ,
        _ => true,
    });
    shown
        .filter_map(|reference| by_id.get(&reference.attribute("id")?).copied())
        .collect()
}

fn side_part(
    package: &mut Package,
    name: &str,
    styles: &Styles,
    body: &Contents,
) -> Result<Part, Error> {
    let source = package.read(name)?;
    let mut root = xml::parse(name, &source)?;
    root.children.retain(|child| match child.name() {
        kind @ ("footnote" | "endnote") => child
            .attribute("id")
            .is_some_and(|id| body.notes.contains(&(kind.into(), id))),
        _ => true,
    });
    let contents = read::contents(&source, &root, styles);
    Ok(Part {
        name: name.into(),
        xml: source,
        is_body: false,
        contents,
    })
}
