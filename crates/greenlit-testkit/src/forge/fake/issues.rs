//! The issues of a fake, and the words that close them.

use super::git::Bare;
use super::state::State;

const DEFAULT_BRANCH: &str = "main";
/// Those that GitHub and GitLab share.
const KEYWORDS: [&str; 9] = [
    "close", "closes", "closed", "fix", "fixes", "fixed", "resolve", "resolves", "resolved",
];

#[derive(Clone, Default)]
pub struct Issue {
    pub number: u64,
    pub title: String,
    pub body: String,
    pub labels: Vec<String>,
    pub is_closed: bool,
    pub is_confidential: bool,
    /// Who gave it which label, oldest first.
    pub labelled: Vec<(String, String)>,
    pub notes: Vec<super::state::Note>,
}

/// The numbers that follow a keyword, outside blocks of code.
fn closed_by(text: &str) -> Vec<u64> {
    let mut numbers = Vec::new();
    for line in text.split("```").step_by(2).flat_map(str::lines) {
        let words: Vec<_> = line.split_whitespace().collect();
        for pair in words
            .windows(2)
            .filter(|pair| KEYWORDS.iter().any(|it| it.eq_ignore_ascii_case(pair[0])))
        {
            let digits = pair[1]
                .strip_prefix('#')
                .and_then(|rest| rest.split(|c: char| !c.is_ascii_digit()).next());
            numbers.extend(digits.and_then(|digits| digits.parse::<u64>().ok()));
        }
    }
    numbers
}

impl State {
    /// The issues, once all that has reached the default branch has closed those that it names: the
    /// body of a pull request, or the message of a commit.
    pub fn issues(&mut self, bare: &Bare) -> &mut Vec<Issue> {
        let mut closed = Vec::new();
        for pull in self
            .pulls
            .iter_mut()
            .filter(|pull| pull.merge_commit.is_some() && pull.base == DEFAULT_BRANCH)
        {
            if !std::mem::replace(&mut pull.has_closed_issues, true) {
                closed.extend(closed_by(&pull.body));
            }
        }
        if let Some(tip) = bare.tip(DEFAULT_BRANCH) {
            let since = self.searched_up_to.replace(tip.clone());
            closed.extend(
                bare.messages(since.as_deref(), &tip)
                    .split('\0')
                    .flat_map(closed_by),
            );
        }
        self.issues
            .iter_mut()
            .for_each(|issue| issue.is_closed |= closed.contains(&issue.number));
        &mut self.issues
    }

    pub fn note_on_issue(
        &mut self,
        bare: &Bare,
        number: u64,
        author: &str,
        body: &str,
    ) -> Option<super::state::Note> {
        let note = super::state::Note {
            id: self.next_id(),
            author: author.into(),
            kind: super::state::NoteKind::Comment,
            body: body.into(),
        };
        self.issue(bare, number)?.notes.push(note.clone());
        Some(note)
    }

    pub fn issue(&mut self, bare: &Bare, number: u64) -> Option<&mut Issue> {
        self.issues(bare)
            .iter_mut()
            .find(|issue| issue.number == number)
    }
}
