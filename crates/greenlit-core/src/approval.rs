//! What a person is asked about, and their yes to it. It is about content, so it outlasts the tree.

use std::collections::{BTreeMap, BTreeSet};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::ids::{Digest, ObjectId};
use crate::record::Judgement;

/// The path under which a whole tree is listed.
pub const WHOLE_TREE: &str = ".";

/// Who allows an item's changes to tests, where its plan leaves their review to the root.
pub const DEFERRED: &str = "nobody yet (the plan leaves that to the root's review)";

/// The changes that a review shows. A file that is not there has no id.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Asked {
    /// Each file as the work has it.
    pub files: BTreeMap<String, Option<ObjectId>>,
    /// Each as it was. One that is not listed was the baseline's.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub from: BTreeMap<String, Option<ObjectId>>,
    /// The tests that no longer run, by [`Asked::key_of`]. `None` where they are not known.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub lost: Option<BTreeSet<String>>,
}

impl Asked {
    /// A hidden test's id must not be in a record.
    pub fn key_of(test: &str) -> String {
        Digest::of(test).short().to_owned()
    }
}

/// A person's yes to what they were shown.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Approved {
    pub by: String,
    #[serde(flatten)]
    pub content: Asked,
    /// The losses of merged work that they saw, and allowed.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub losses: BTreeSet<String>,
}

impl Approved {
    pub fn of(by: &str, shown: &Judgement) -> Self {
        let whole_tree = || Asked {
            files: [(WHOLE_TREE.into(), Some(shown.tree.clone()))].into(),
            ..Asked::default()
        };
        Self {
            by: by.to_owned(),
            content: shown.asked.clone().unwrap_or_else(whole_tree),
            losses: BTreeSet::new(),
        }
    }

    /// Whether it was also a yes to tests that no longer run.
    pub fn lets_tests_go(&self) -> bool {
        self.content
            .lost
            .as_ref()
            .is_some_and(|lost| !lost.is_empty())
    }

    pub fn is_deferred(&self) -> bool {
        self.by == DEFERRED
    }

    /// Whether it was given for this very tree, against this very one.
    pub fn is_for(&self, tree: &ObjectId, baseline: &ObjectId) -> bool {
        let [to, from] = [&self.content.files, &self.content.from]
            .map(|files| files.get(WHOLE_TREE).and_then(Option::as_ref));
        to == Some(tree) && from.is_none_or(|from| from == baseline)
    }
}
