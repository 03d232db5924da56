//! What the top of the program adds to an error: its name, its exit status, and what to do next.

use greenlit_core::cost::Cost;
use greenlit_core::money::Spend;
use greenlit_core::text::quoted;
use greenlit_forge::Error as Forge;
use greenlit_git::Error as Git;
use serde_json::{Value, json};

use crate::error::Error;

impl Error {
    pub fn remedy(&self) -> Option<String> {
        Some(match self {
            Self::Fleet { remedy, .. } if remedy.is_empty() => return None,
            Self::Refused { remedy, .. } | Self::Fleet { remedy, .. } => remedy.clone(),
            Self::Verb(refusal) => refusal.remediate.clone(),
            Self::Interview(refusal) => refusal.options.join("; or "),
            Self::Forge(Forge::Unavailable { .. }) => "try again later; nothing is lost".into(),
            Self::StoreLost { .. } => "put greenlit's own backup in its place: greenlit restore".into(),
            Self::IndexLost { .. } => "have it rebuilt: greenlit restore".into(),
            Self::Damaged { .. } => "put that file back from a copy of your own, or move it away to go on without it".into(),
            _ if self.is_locked_out() => "close the program that has the state folder's database open, and try again".into(),
            Self::Store(_) => "check the disk that the state folder is on; `greenlit doctor` looks for damage".into(),
            Self::UnreadableJob(_) => "check the path, or write a job: greenlit init".into(),
            Self::Worker(unavailable) => unavailable.remedy.clone(),
            Self::Unapproved { file: Some(file), .. } => format!("read it and sign it: greenlit sign {}", quoted(file)),
            Self::UnapprovedPlan { file, .. } => format!("read it and sign it: greenlit project sign {}", quoted(file)),
            Self::Unpriced(_) => "give the job `price = { input = 3, output = 15 }` (with a goal, --price 3,15), in dollars per million tokens; 0 for a local model".into(),
            Self::UnpricedJudge(_) => "give `judge` a `price = { input = 1, output = 5 }`, in dollars per million tokens; 0 for a local model".into(),
            Self::Misgraded(_) => "sharpen a criterion's `ask` or rule, correct the example, or choose a stronger judge".into(),
            Self::Unsupported(_) => "take that out of the job, and sign it again".into(),
            Self::Red { .. } => "nothing was changed; run the job again from where the branch is now".into(),
            Self::Sandbox(_) => "`greenlit doctor` says what this machine can enforce".into(),
            Self::Git(Git::NoGit) => "install git".into(),
            Self::Git(Git::OldGit(_)) => "install a newer git; on Ubuntu 22.04 it comes from ppa:git-core/ppa".into(),
            Self::Git(Git::NotARepository { .. }) => "run this in the project's git repository; a plain folder has runs, but no tasks, pull requests or `gate`".into(),
            Self::Git(Git::TooLarge(_)) => "name what is not needed in a .gitignore, or commit the files to git".into(),
            Self::Git(Git::InTheWay(_)) => "move it away, and try again".into(),
            Self::Git(Git::Rejected { .. }) => "change that rule, or give the token the right that it names".into(),
            Self::Git(Git::Moved(_)) => "try again".into(),
            Self::Git(Git::Unfinished { operation, .. }) => format!("end it with {}, and try again", operation.ways_out()),
            Self::Git(Git::Blocked { by, .. }) => format!("rename {by}, and try again"),
            Self::Git(Git::Unfetched(_)) => "check that `git fetch` works here without asking for a password".into(),
            Self::Index(_) => "check the disk; if the file is damaged, have it rebuilt: greenlit restore".into(),
            Self::Newer { .. } => "upgrade greenlit".into(),
            _ => return None,
        })
    }

    /// The kind's name, and the exit status that goes with it.
    pub fn class(&self) -> (&'static str, u8) {
        match (self, self.outcome()) {
            (_, Some(outcome)) => (outcome.name(), outcome.exit_code()),
            (Self::Red { .. }, _) => ("red", 1),
            (Self::StoreLost { .. }, _) => ("store-lost", 3),
            _ if self.is_locked_out() => ("store-locked", 3),
            (Self::Interview(refusal), _) => (refusal.kind.name(), 2),
            (Self::BadReceipt(_), _) => ("bad-receipt", 1),
            (
                Self::Refused { .. }
                | Self::Verb(_)
                | Self::Git(Git::NotARepository { .. } | Git::TooLarge(_) | Git::InTheWay(_))
                | Self::Git(
                    Git::Moved(_)
                    | Git::Rejected { .. }
                    | Git::Unfinished { .. }
                    | Git::Blocked { .. },
                ),
                _,
            ) => ("refused", 2),
            _ => ("failed", 3),
        }
    }

    fn is_locked_out(&self) -> bool {
        matches!(self, Self::Store(error) | Self::Index(error) if error.sqlite_error_code() == Some(rusqlite::ErrorCode::DatabaseBusy))
    }

    /// As `--json` and the API give it.
    pub fn to_json(&self) -> Value {
        let mut json = json!({ "error": self.class().0, "message": self.to_string(), "remediate": self.remedy() });
        if let Some(outcome) = self.outcome() {
            let no_run = json!({ "run": null, "outcome": outcome, "commit": null, "attempts": 0, "cost": Cost::from(Spend::NOTHING) });
            json = greenlit_core::json::joined(json, no_run);
        }
        match self {
            Self::InvalidJob { invalid, .. } | Self::InvalidPlan { invalid, .. } => {
                let problems = invalid
                    .lines()
                    .map(|(line, problem)| json!({ "line": line, "message": problem.message }));
                json["problems"] = problems.collect();
            }
            Self::Red { judgement, .. } => json["stages"] = json!(judgement.stages),
            Self::Interview(refusal) => json["options"] = json!(refusal.options),
            Self::BadReceipt(_) => json["verified"] = false.into(),
            _ => {}
        }
        json
    }
}
