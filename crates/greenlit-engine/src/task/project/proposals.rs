//! Items that a worker proposes after exploring the repository, and what the person made of each.

use std::path::Path;

use greenlit_core::ids::{Digest, JobName, RunId};
use greenlit_core::project::{self, Item, Plan, Round};
use greenlit_core::text;
use greenlit_git::At;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::drafting::{ITEM_FORM, unreadable};
use super::plan_file;
use crate::owner::message;
use crate::task::Desk;
use crate::{Error, JobFile, Result};

const MOST_AT_ONCE: usize = 10;
const REMEMBERED: usize = 30;
const NOTHING: &str = "NOTHING TO PROPOSE";
const ROUND: &str = "Proposed";

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Fate {
    Pending,
    Accepted,
    Rejected,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Proposal {
    /// From its title, so that the same proposal is never made twice.
    pub id: String,
    pub job: JobName,
    pub job_file: std::path::PathBuf,
    pub run: RunId,
    pub item: Item,
    pub status: Fate,
    pub reason: String,
    /// When it was made, and then when it was decided.
    pub at: Timestamp,
}

impl Proposal {
    pub fn is_pending(&self) -> bool {
        self.status == Fate::Pending
    }
}

fn inquiry(earlier: &[Proposal]) -> String {
    let list = |fate: Fate, words: &str| {
        let newest = earlier
            .iter()
            .rev()
            .filter(|proposal| proposal.status == fate)
            .take(REMEMBERED);
        let line = |Proposal { item, reason, .. }: &Proposal| {
            let reason = if reason.is_empty() {
                String::new()
            } else {
                format!(": {}", text::one_line(reason, 500))
            };
            format!("| \"{}\"{reason}\n", text::one_line(&item.text, 200))
        };
        Some(newest.map(line).collect::<String>())
            .filter(|lines| !lines.is_empty())
            .map_or(String::new(), |lines| format!("\n{words}\n\n{lines}"))
    };
    format!(
        "Propose up to {MOST_AT_ONCE} items of work that the job asks you to look for. A person decides on each. {ITEM_FORM}\n\n\
         If you find nothing worth doing, answer `{NOTHING}`.\n{}{}{}",
        list(
            Fate::Rejected,
            "The person rejected these, for the reasons given. Propose neither them nor their like."
        ),
        list(Fate::Accepted, "These are accepted already."),
        list(Fate::Pending, "These are proposed already."),
    )
}

impl Desk<'_> {
    /// In the order in which they were made or decided.
    pub fn proposals(&self) -> Result<Vec<Proposal>> {
        let mut all: Vec<Proposal> = self.store.bodies(
            "proposals WHERE repo = ?1 ORDER BY rowid",
            [&self.store.repo],
        )?;
        all.sort_by_key(|proposal| proposal.at);
        Ok(all)
    }

    /// Says whether it was stored. `verb` says what happens to one that is there.
    fn put_proposal(&self, verb: &str, proposal: &Proposal) -> Result<bool> {
        let values = [
            &self.store.repo,
            &proposal.id,
            &serde_json::to_string(proposal).at(&proposal.job_file)?,
        ];
        Ok(self.store.execute(
            &format!("INSERT OR {verb} INTO proposals VALUES (?1, ?2, ?3)"),
            values,
        )? > 0)
    }

    /// Runs a signed job read-only, and gives the proposals that are new.
    pub async fn propose_items(&self, job: &Path) -> Result<Vec<Proposal>> {
        self.engine.as_owner()?;
        let job = JobFile::load(&self.cwd.join(job))?;
        let (run, answer) = self
            .engine
            .inquire(&self.repo, &job, inquiry(&self.proposals()?), self.controls)
            .await?;
        let rounds = match Plan::rounds_in(&answer) {
            Err(_) if answer.to_uppercase().contains(NOTHING) => Vec::new(),
            rounds => rounds.map_err(|invalid| unreadable(&run, &invalid))?,
        };
        self.store.remember_checkout(self.repo.root())?;
        let mut new = Vec::new();
        for item in rounds
            .into_iter()
            .flat_map(|round| round.items)
            .take(MOST_AT_ONCE)
        {
            let proposal = Proposal {
                id: Digest::of(Item::new(None, &item.text, "").id.as_str()).short()[..8].to_owned(),
                job: job.job.name.clone(),
                job_file: job.path.clone(),
                run: run.clone(),
                // Each is decided by itself.
                item: Item {
                    after: Default::default(),
                    issue: None,
                    is_ticked: false,
                    ..item
                },
                status: Fate::Pending,
                reason: String::new(),
                at: Timestamp::now(),
            };
            if self.put_proposal("IGNORE", &proposal)? {
                new.push(proposal);
            }
        }
        Ok(new)
    }

    /// With a plan, which is made if it is not there, the proposal is accepted into it. With none, it is rejected.
    pub fn decide_proposal(
        &self,
        name: &str,
        plan: Option<&Path>,
        reason: &str,
    ) -> Result<Proposal> {
        self.engine.as_owner()?;
        let reason = if plan.is_some() && reason.trim().is_empty() {
            String::new()
        } else {
            message(reason, "a rejection needs a reason")?
        };
        self.store.together(|| {
            let name = name.to_lowercase();
            let is_it = |proposal: &Proposal| {
                proposal.is_pending()
                    && !name.is_empty()
                    && (proposal.id.starts_with(&name) || proposal.item.id.as_str() == name)
            };
            let found: Vec<Proposal> = self.proposals()?.into_iter().filter(is_it).collect();
            let what = format!(
                "{} proposal that waits is named `{name}`",
                if found.is_empty() {
                    "no"
                } else {
                    "more than one"
                }
            );
            let [found] = found
                .try_into()
                .map_err(|_| Error::refused(what, "`greenlit project proposals` lists them"))?;
            let status = if plan.is_some() {
                Fate::Accepted
            } else {
                Fate::Rejected
            };
            let decided = Proposal {
                status,
                reason,
                at: Timestamp::now(),
                ..found
            };
            self.put_proposal("REPLACE", &decided)?;
            plan.map(|plan| self.add_to_plan(&self.cwd.join(plan), &decided))
                .transpose()?;
            Ok(decided)
        })
    }

    fn add_to_plan(&self, file: &Path, proposal: &Proposal) -> Result<()> {
        let mut round = Round {
            title: ROUND.into(),
            notes: String::new(),
            items: vec![proposal.item.clone()],
        };
        if !file.exists() {
            return self
                .write_plan(
                    file,
                    "Proposed work",
                    &JobFile::load(&proposal.job_file)?,
                    &[round],
                )
                .map(drop);
        }
        let (plan, item) = (plan_file::read(file)?, &mut round.items[0]);
        // A crash can come between the two writes.
        if plan.items().any(|other| other.text == item.text) {
            return Ok(());
        } else if plan.items().any(|other| other.id == item.id) {
            item.id = format!("{:.39}-{}", item.id, proposal.id)
                .parse()
                .unwrap_or(item.id.clone());
        }
        let old = std::fs::read_to_string(file).at(file)?;
        let text = project::appended(&old, &plan.rounds, &round);
        if Plan::parse(text.as_bytes())
            .map(|new| new.items().count())
            .ok()
            != Some(plan.items().count() + 1)
        {
            return Err(Error::refused(
                "an item cannot be added at the end of that plan",
                "let the file end with a round, or name another",
            ));
        }
        Ok(std::fs::File::options()
            .append(true)
            .open(file)
            .and_then(|mut plan| {
                std::io::Write::write_all(&mut plan, &text.as_bytes()[old.len()..])
            })
            .at(file)?)
    }
}
