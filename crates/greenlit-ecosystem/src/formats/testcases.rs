//! The `testcase` elements of an XML report, for runners that each mean something else by them.

use std::collections::BTreeMap;
use std::io::BufRead;

use quick_xml::Reader;
use quick_xml::events::{BytesStart, Event};

#[derive(Default)]
pub struct Element {
    pub name: String,
    attributes: BTreeMap<String, String>,
    /// As it is written, less its references.
    pub text: String,
    pub children: Vec<Self>,
}

impl Element {
    fn of(start: &BytesStart<'_>) -> Self {
        let mut attributes = start.attributes();
        // Looking for duplicates takes the square of their number.
        attributes.with_checks(false);
        let attributes = attributes.map_while(Result::ok).map(|attribute| {
            let value = quick_xml::escape::unescape(&attribute.value)
                .map_or_else(|_| attribute.value.to_string(), Into::into);
            (attribute.key.as_ref().to_owned(), value)
        });
        Self {
            name: start.local_name().as_ref().to_owned(),
            attributes: attributes.collect(),
            ..Self::default()
        }
    }

    /// Empty where there is none.
    pub fn attribute(&self, name: &str) -> &str {
        self.attributes.get(name).map_or("", String::as_str)
    }

    pub fn child(&self, name: &str) -> Option<&Self> {
        self.children.iter().find(|child| child.name == name)
    }
}

/// Reads documents in a row, and gives how many there were. `None` if one breaks off.
pub fn read(report: &mut dyn BufRead, mut each: impl FnMut(&Element)) -> Option<usize> {
    let mut reader = Reader::from_reader(report);
    reader.config_mut().expand_empty_elements = true;
    let mut buffer = Vec::new();
    let mut depth = 0usize;
    let mut documents = 0;
    let mut case: Option<Element> = None;
    let mut is_in_a_child = false;
    loop {
        buffer.clear();
        match reader.read_event_into(&mut buffer).ok()? {
            Event::Start(start) => {
                depth += 1;
                is_in_a_child = case.is_some();
                match &mut case {
                    Some(case) => case.children.push(Element::of(&start)),
                    None => case = Some(Element::of(&start)).filter(|new| new.name == "testcase"),
                }
            }
            Event::Text(text) if is_in_a_child => {
                if let Some(child) = case.as_mut().and_then(|case| case.children.last_mut()) {
                    child.text += &text;
                }
            }
            Event::End(end) => {
                depth = depth.saturating_sub(1);
                is_in_a_child = false;
                documents += usize::from(depth == 0);
                if let Some(case) = case.take_if(|_| end.local_name().as_ref() == "testcase") {
                    each(&case);
                }
            }
            Event::Eof => return (depth == 0).then_some(documents),
            _ => {}
        }
    }
}
