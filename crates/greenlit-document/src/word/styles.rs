//! The little that matters of a style: whether it hides text, and whether it makes a list item or a
//! heading.

use std::collections::HashMap;

use super::xml::Element;

/// Ends a circle of styles that are based on each other.
const MAX_ANCESTORS: usize = 32;

#[derive(Clone, Copy, Default)]
pub struct Look {
    pub hidden: Option<bool>,
    pub list: Option<bool>,
    pub heading: Option<bool>,
}

impl Look {
    fn of(paragraph: Option<&Element>, run: Option<&Element>) -> Look {
        Look {
            hidden: run.and_then(|run| run.switch("vanish")),
            list: paragraph
                .and_then(|p| p.child("numPr")?.value_of("numId"))
                .map(|id| id != "0"),
            heading: paragraph
                .and_then(|p| p.value_of("outlineLvl"))
                .map(|level| level != "9"),
        }
    }

    fn or(self, base: Look) -> Look {
        Look {
            hidden: self.hidden.or(base.hidden),
            list: self.list.or(base.list),
            heading: self.heading.or(base.heading),
        }
    }
}

#[derive(Default)]
pub struct Styles(HashMap<String, (Look, Option<String>)>);

impl Styles {
    pub fn read(root: &Element) -> Styles {
        let styles = root.children.iter().filter_map(|style| {
            let look = Look::of(style.child("pPr"), style.child("rPr"));
            Some((
                style.attribute("styleId")?,
                (look, style.value_of("basedOn")),
            ))
        });
        Styles(styles.collect())
    }

    pub fn paragraph(&self, properties: Option<&Element>) -> Look {
        Look::of(properties, None).or(self.named(properties.and_then(|p| p.value_of("pStyle"))))
    }

    pub fn hides(&self, run_properties: Option<&Element>, paragraph: Look) -> bool {
        let style = self.named(run_properties.and_then(|p| p.value_of("rStyle")));
        Look::of(None, run_properties)
            .or(style)
            .or(paragraph)
            .hidden
            == Some(true)
    }

    fn named(&self, id: Option<String>) -> Look {
        let lineage = std::iter::successors(id.and_then(|id| self.0.get(&id)), |(_, base)| {
            self.0.get(base.as_ref()?)
        });
        lineage
            .take(MAX_ANCESTORS)
            .fold(Look::default(), |look, (base, _)| look.or(*base))
    }
}
