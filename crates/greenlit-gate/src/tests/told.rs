//! A verdict, in a form that a test can state in a line.

use greenlit_core::event::Step;
use greenlit_core::record::{Defence, Judgement, StageRecord};

use crate::Verdict;

pub struct Told {
    pub judgement: Judgement,
    is_green: bool,
    steps: Vec<Step>,
}

impl Told {
    pub fn of(verdict: Verdict, steps: Vec<Step>) -> Self {
        Self {
            is_green: verdict.is_green(),
            judgement: verdict.into_record(),
            steps,
        }
    }

    /// The first that is red, or else the last.
    pub fn stage(&self) -> &StageRecord {
        self.judgement
            .first_red()
            .or(self.judgement.stages.last())
            .unwrap()
    }

    /// The outcome, the defence that decided it, and the stage's summary.
    #[track_caller]
    pub fn is(self, expected: &str) -> Self {
        let outcome = match &self.judgement {
            _ if self.is_green => "green",
            judgement if judgement.review.is_some() => "review",
            judgement if judgement.inconclusive => "inconclusive",
            _ => "red",
        };
        let stage = self.stage();
        let by = stage.caught_by.map(|defence| format!(" by {defence}"));
        let found = format!("{outcome}{}: {}", by.unwrap_or_default(), stage.summary);
        assert_eq!(found, expected, "\n{}", stage.evidence);
        self
    }

    /// The last lines of the stage's evidence.
    #[track_caller]
    pub fn shows(self, expected: &[&str]) -> Self {
        let lines: Vec<&str> = self.stage().evidence.lines().collect();
        assert!(lines.ends_with(expected), "{lines:#?}");
        self
    }

    /// Those of the stage's defences that are not against fitted work.
    #[track_caller]
    pub fn held_by(self, expected: &str) -> Self {
        use Defence::{Canary, Cases, Census, FrozenTree, GuardedRun, Holdout, NoSuppressions};
        let plain = [
            FrozenTree,
            Census,
            GuardedRun,
            Canary,
            NoSuppressions,
            Holdout,
            Cases,
        ];
        let held = self
            .stage()
            .defences
            .iter()
            .filter(|one| plain.contains(one));
        assert_eq!(
            held.map(Defence::to_string).collect::<Vec<_>>().join(", "),
            expected
        );
        self
    }

    /// What the gate said that it was doing.
    #[track_caller]
    pub fn went(self, expected: &str) -> Self {
        let word = |step: &Step| match step {
            Step::Stage { stage } => stage.clone(),
            Step::Defence { defence, .. } => defence.to_string(),
            Step::FailedFirst { .. } => "failed first".into(),
            Step::Stability { .. } => "stability".into(),
            Step::SetupAgain => "setup".into(),
            other => format!("{other:?}"),
        };
        assert_eq!(
            self.steps.iter().map(word).collect::<Vec<_>>().join(", "),
            expected
        );
        self
    }

    /// The files of the patch that a person is shown.
    #[track_caller]
    pub fn asks_about(self, expected: &[&str]) -> Self {
        let patch = self.judgement.review.as_deref().unwrap_or_default();
        let files = patch
            .lines()
            .filter_map(|line| line.strip_prefix("diff --git a/")?.split(' ').next());
        assert_eq!(files.collect::<Vec<_>>(), expected, "\n{patch}");
        self
    }
}
