use std::fmt;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fact {
    pub kind: FactKind,
    pub text: String,
    /// From 1.
    pub line: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FactKind {
    Name,
    Date,
    Number,
}

impl fmt::Display for FactKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            FactKind::Name => "name",
            FactKind::Date => "date",
            FactKind::Number => "number",
        })
    }
}

pub fn new_facts(_originals: &[&str], _text: &str) -> Vec<Fact> {
    Vec::new()
}
