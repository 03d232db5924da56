//! Why work goes to a person, and how that is said to them and to the worker.

use crate::fitted::Finding;
use crate::record::{Defence, Judgement};

/// The gravest comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Doubt {
    Setup,
    Fitted,
    Behaviour,
    Dropped,
    Markers,
    Protected,
    Unproven,
}

impl Doubt {
    /// `None` where nobody is asked.
    pub fn of(judgement: &Judgement) -> Option<Self> {
        if judgement.awaits_setup() {
            return Some(Self::Setup);
        }
        let found = judgement.findings.iter().map(Self::of_finding);
        let protected = judgement.asks_about_protected().then_some(Self::Protected);
        judgement.review.as_ref().and(found.chain(protected).min())
    }

    pub fn of_finding(finding: &Finding) -> Self {
        match finding.defence {
            Defence::NoSuppressions => Self::Markers,
            Defence::Replay => Self::Behaviour,
            Defence::Census => Self::Dropped,
            Defence::RealTest if finding.path.is_empty() => Self::Unproven,
            _ => Self::Fitted,
        }
    }

    /// Ends a sentence that starts with "The work", "The commit" or "It".
    pub const fn what(self) -> &'static str {
        match self {
            Self::Setup => {
                "changes what `setup` reads, and `setup` needs its secrets or its network"
            }
            Self::Fitted => "passes the tests, but may fit them without doing the job",
            Self::Behaviour => "passes the tests, but changes what the code does",
            Self::Dropped => "passes the tests that run, but some no longer do",
            Self::Markers => "passes, but adds a marker that silences a checker",
            Self::Protected => {
                "changes tests, or what runs them, in a way that only a person can allow"
            }
            Self::Unproven => "passes, but no test shows that it does the job",
        }
    }

    pub const fn question(self) -> &'static str {
        match self {
            Self::Setup => "May `setup` run on this work with its secrets and the whole network?",
            Self::Fitted => "Is this work right, in spite of those findings?",
            Self::Behaviour => "Is that change meant?",
            Self::Dropped => "May those tests go?",
            Self::Markers => "Is each of those markers needed?",
            Self::Protected => "Are those changes right?",
            Self::Unproven => "Is this work right, as you read it?",
        }
    }

    /// What the worker can do in place of standing by its work.
    pub const fn remedy(self) -> &'static str {
        match self {
            Self::Setup => "do without those changes",
            Self::Fitted => "make it right for every input that the goal covers",
            Self::Behaviour => "make the code do what it did before",
            Self::Dropped => "bring those tests back",
            Self::Markers => "mend what the checker finds",
            Self::Protected => "undo those changes and fix the code",
            Self::Unproven => "add a test that fails without the change",
        }
    }
}
