//! Finds the paragraphs of one part, and the places in its XML that an edit of each would touch.

use std::collections::HashSet;

use super::styles::{Look, Styles};
use super::xml::{Element, Span};
use crate::LINE_BREAK;

/// Properties that a new paragraph or run does not take from its neighbour.
const NOT_INHERITED: [&str; 8] = [
    "sectPr",
    "pageBreakBefore",
    "pPrChange",
    "rPrChange",
    "ins",
    "del",
    "moveFrom",
    "moveTo",
];

#[derive(Default)]
pub struct Paragraph {
    pub text: String,
    pub pieces: Vec<Piece>,
    pub prefix: String,
    pub outer: Span,
    pub inner: Span,
    pub runs_start: usize,
    /// The `pPr` for a new paragraph like this one.
    pub properties: String,
    /// The `rPr` of the paragraph mark, which is the format of an empty paragraph.
    pub mark_format: String,
    pub look: Look,
    /// Bookmarks and the like, which are valid between paragraphs too.
    pub marks: Vec<Span>,
    /// What would make Word replace the text of a content control in or around it.
    pub bindings: Vec<Span>,
    /// It holds something besides text that would be lost with it.
    pub pinned: bool,
    /// The next line is in a text box inside it.
    pub hosts_next: bool,
    /// Shared by siblings with no table between them. Word needs one of them to stay.
    pub group: usize,
    /// Where the innermost table around it starts.
    pub table: Option<usize>,
}

/// One element of a run that a reader sees: text, a tab or a line break.
pub struct Piece {
    pub element: Span,
    /// Its share of the paragraph's text.
    pub text: Span,
    /// An index into `Contents::formats`.
    pub format: usize,
    /// Where the hyperlink or field around it starts.
    pub link: Option<usize>,
    /// It is a tab or a line break.
    pub is_gap: bool,
}

/// A text box that is stored twice, the second time for older programs.
pub struct Mirror {
    pub original: Span,
    pub copy: Span,
    /// If not, the copy cannot be brought up to date, and goes.
    pub alike: bool,
}

#[derive(Default)]
pub struct Contents {
    pub paragraphs: Vec<Paragraph>,
    /// The `rPr` of each run.
    pub formats: Vec<String>,
    /// Inner ones come first.
    pub mirrors: Vec<Mirror>,
    /// The kind and id of each footnote and endnote that it refers to.
    pub notes: HashSet<(String, String)>,
}

/// What holds at a place in the tree.
#[derive(Clone, Copy, Default)]
struct Place {
    paragraph: Option<usize>,
    format: usize,
    hidden: bool,
    link: Option<usize>,
    table: Option<usize>,
}

struct Field {
    start: usize,
    shows_result: bool,
    /// It lies in the instruction of another field.
    buried: bool,
}

struct Reader<'a> {
    xml: &'a str,
    styles: &'a Styles,
    contents: Contents,
    lineless: HashSet<usize>,
    lines: usize,
    fields: Vec<Field>,
    bindings: Vec<Span>,
}

pub fn contents(xml: &str, root: &Element, styles: &Styles) -> Contents {
    let contents = Contents {
        formats: vec![String::new()],
        ..Contents::default()
    };
    let (lineless, lines, fields, bindings) = Default::default();
    let mut reader = Reader {
        xml,
        styles,
        contents,
        lineless,
        lines,
        fields,
        bindings,
    };
    reader.children(root, Place::default());
    let Reader {
        mut contents,
        lineless,
        ..
    } = reader;
    contents
        .paragraphs
        .retain(|paragraph| !lineless.contains(&paragraph.outer.start));
    contents
}

impl Reader<'_> {
    fn children(&mut self, parent: &Element, place: Place) {
        let mut group = parent.outer.start;
        for child in &parent.children {
            match child.name() {
                "p" => self.paragraph(child, group, place),
                "tbl" => {
                    self.children(
                        child,
                        Place {
                            table: Some(child.outer.start),
                            ..place
                        },
                    );
                    group = child.outer.end - 1;
                }
                _ => self.element(child, place),
            }
        }
    }

    fn element(&mut self, element: &Element, place: Place) {
        match element.name() {
            "pPr" | "rPr" | "sdtPr" | "del" | "moveFrom" => {}
            "tr" if element
                .child("trPr")
                .is_some_and(|row| row.child("del").is_some()) => {}
            "r" => self.run(element, place),
            "t" => self.piece(element, &element.text.replace(['\n', '\r'], " "), place),
            "tab" | "ptab" => self.piece(element, "\t", place),
            "noBreakHyphen" => self.piece(element, "\u{2011}", place),
            "br" if matches!(
                element.attribute("type").as_deref(),
                Some("page" | "column")
            ) =>
            {
                self.pin(place)
            }
            "br" | "cr" => self.piece(element, &LINE_BREAK.to_string(), place),
            "hyperlink" | "fldSimple" => self.children(
                element,
                Place {
                    link: Some(element.outer.start),
                    ..place
                },
            ),
            "fldChar" => self.field(element, place),
            "sdt" => self.control(element, place),
            "drawing" | "pict" | "object" | "commentReference" | "footnoteRef" | "endnoteRef" => {
                self.pin(place);
                if !place.hidden {
                    self.children(element, Place::default());
                }
            }
            name @ ("footnoteReference" | "endnoteReference") => {
                self.pin(place);
                let id = element.attribute("id").filter(|_| !place.hidden);
                self.contents
                    .notes
                    .extend(id.map(|id| (name.trim_end_matches("Reference").into(), id)));
            }
            name if ["bookmark", "perm"]
                .iter()
                .any(|kind| name.starts_with(kind))
                || name.contains("Range") =>
            {
                if let Some(index) = place.paragraph {
                    self.contents.paragraphs[index]
                        .marks
                        .push(element.outer.clone());
                }
            }
            "" if element.local == "AlternateContent" => self.alternatives(element, place),
            "" if element.local == "oMath" => self.pin(place),
            _ => self.children(element, place),
        }
    }

    fn paragraph(&mut self, element: &Element, group: usize, place: Place) {
        let properties = element.child("pPr");
        let mark = properties.and_then(|properties| properties.child("rPr"));
        let look = self.styles.paragraph(properties);
        let index = self.contents.paragraphs.len();
        self.contents.paragraphs.push(Paragraph {
            prefix: element.prefix.into(),
            outer: element.outer.clone(),
            inner: element.inner.clone(),
            runs_start: properties.map_or(element.inner.start, |properties| properties.outer.end),
            properties: self.inherited(properties),
            mark_format: self.inherited(mark),
            look,
            bindings: self.bindings.clone(),
            pinned: properties.is_some_and(|properties| properties.child("sectPr").is_some()),
            group,
            table: place.table,
            ..Paragraph::default()
        });
        let lines_before = self.lines;
        self.children(
            element,
            Place {
                paragraph: Some(index),
                ..Place::default()
            },
        );

        let paragraph = &mut self.contents.paragraphs[index];
        paragraph.hosts_next = self.lines > lines_before;
        paragraph.pinned |= paragraph.hosts_next
            || self
                .fields
                .last()
                .is_some_and(|f| f.start > element.outer.start);
        let mark_is_gone = self.styles.hides(mark, look)
            || mark.is_some_and(|mark| mark.child("del").or(mark.child("moveFrom")).is_some());
        // An empty `t` is how a paragraph that had to stay says that its line was deleted.
        if paragraph.text.is_empty() && (mark_is_gone || !paragraph.pieces.is_empty()) {
            self.lineless.insert(element.outer.start);
        } else {
            self.lines += 1;
        }
    }

    fn run(&mut self, element: &Element, place: Place) {
        let Some(index) = place.paragraph else { return };
        let properties = element.child("rPr");
        let hidden = self
            .styles
            .hides(properties, self.contents.paragraphs[index].look);
        self.contents.formats.push(self.inherited(properties));
        self.children(
            element,
            Place {
                format: self.contents.formats.len() - 1,
                hidden,
                ..place
            },
        );
    }

    fn piece(&mut self, element: &Element, text: &str, place: Place) {
        let Some(index) = place
            .paragraph
            .filter(|_| !place.hidden && !self.in_instruction())
        else {
            return;
        };
        let paragraph = &mut self.contents.paragraphs[index];
        let start = paragraph.text.len();
        paragraph.text.push_str(text);
        paragraph.pieces.push(Piece {
            element: element.outer.clone(),
            text: start..paragraph.text.len(),
            format: place.format,
            is_gap: matches!(element.name(), "tab" | "ptab" | "br" | "cr"),
            link: place.link.or(self.fields.last().map(|field| field.start)),
        });
    }

    fn in_instruction(&self) -> bool {
        self.fields
            .last()
            .is_some_and(|field| field.buried || !field.shows_result)
    }

    fn field(&mut self, element: &Element, place: Place) {
        let kind = element.attribute("fldCharType");
        if kind.as_deref() == Some("begin") {
            let buried = self.in_instruction();
            return self.fields.push(Field {
                start: element.outer.start,
                shows_result: false,
                buried,
            });
        }
        let Some(field) = self.fields.pop() else {
            return;
        };
        if place
            .paragraph
            .is_some_and(|index| field.start < self.contents.paragraphs[index].outer.start)
        {
            self.pin(place);
        }
        if kind.as_deref() == Some("separate") {
            self.fields.push(Field {
                shows_result: true,
                ..field
            });
        }
    }

    fn control(&mut self, element: &Element, place: Place) {
        let outside = self.bindings.len();
        for name in ["dataBinding", "showingPlcHdr"] {
            let found = element
                .child("sdtPr")
                .and_then(|all| all.children.iter().find(|one| one.local == name));
            self.bindings
                .extend(found.map(|property| property.outer.clone()));
        }
        if let Some(index) = place.paragraph {
            self.contents.paragraphs[index]
                .bindings
                .extend_from_slice(&self.bindings[outside..]);
        }
        self.children(element, place);
        self.bindings.truncate(outside);
    }

    fn alternatives(&mut self, element: &Element, place: Place) {
        let Some((first, others)) = element.children.split_first() else {
            return;
        };
        self.children(first, place);
        let boxes = first.find_all("txbxContent");
        for other in others {
            let copies = other.find_all("txbxContent");
            if !boxes.is_empty() && boxes.len() == copies.len() {
                let both = boxes.iter().zip(copies);
                let mirrors = both.map(|(a, b)| Mirror {
                    original: a.outer.clone(),
                    copy: b.outer.clone(),
                    alike: true,
                });
                self.contents.mirrors.extend(mirrors);
            } else {
                let original = first.outer.clone();
                let copy = other.outer.clone();
                self.contents.mirrors.push(Mirror {
                    original,
                    copy,
                    alike: false,
                });
            }
        }
    }

    fn pin(&mut self, place: Place) {
        if let Some(index) = place.paragraph {
            self.contents.paragraphs[index].pinned = true;
        }
    }

    fn inherited(&self, properties: Option<&Element>) -> String {
        let Some(element) = properties else {
            return String::new();
        };
        let mut copy = self.xml[element.outer.start..element.inner.start].to_owned();
        for child in element
            .children
            .iter()
            .filter(|child| !NOT_INHERITED.contains(&child.name()))
        {
            match child.name() {
                "rPr" => copy += &self.inherited(Some(child)),
                "vanish" if element.switch("vanish") == Some(true) => {}
                _ => copy += &self.xml[child.outer.clone()],
            }
        }
        copy + &self.xml[element.inner.end..element.outer.end]
    }
}
