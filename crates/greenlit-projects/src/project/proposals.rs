//! Items that a worker proposes after exploring the repository, and what the person made of each.

use std::path::Path;

use greenlit_core::ids::Digest;
use greenlit_core::project::{Item, Plan, Round};
use greenlit_core::{project, text};
use greenlit_error::{Error, Result};
use greenlit_fs::At;
use greenlit_git::Repo;
use greenlit_runs::message::message;
use greenlit_runs::{Controls, launch};
use greenlit_store::projects::{Fate, Proposal};
use greenlit_store::{Owner, Profile, Store};
use greenlit_tasks::TaskService;
use greenlit_trust::JobFile;
use jiff::Timestamp;

use super::drafting::{Drafts, ITEM_FORM, unreadable};
use super::plan_file;

const MOST_AT_ONCE: usize = 10;
const REMEMBERED: usize = 30;
const NOTHING: &str = "NOTHING TO PROPOSE";
const ROUND: &str = "Proposed";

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

pub struct Proposals<'a> {
    profile: &'a Profile,
    controls: Controls<'a>,
    repo: &'a Repo,
    store: &'a Store,
    cwd: &'a Path,
    drafts: Drafts<'a>,
}

impl<'a> Proposals<'a> {
    pub fn of(tasks: &'a TaskService<'a>) -> Self {
        Self {
            profile: tasks.inputs.profile,
            controls: tasks.inputs.controls,
            repo: &tasks.inputs.repo,
            store: &tasks.inputs.store,
            cwd: &tasks.inputs.cwd,
            drafts: Drafts::of(tasks),
        }
    }

    /// In the order in which they were made or decided.
    pub fn all(&self) -> Result<Vec<Proposal>> {
        self.store.proposals()
    }

    /// Runs a signed job read-only, and gives the proposals that are new.
    pub async fn ask(&self, _: Owner<'_>, job: &Path) -> Result<Vec<Proposal>> {
        let job = JobFile::load(&self.cwd.join(job))?;
        let (run, answer) = launch::inquire(
            self.profile,
            self.repo,
            &job,
            inquiry(&self.all()?),
            self.controls,
        )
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
            if self.store.add_proposal(&proposal)? {
                new.push(proposal);
            }
        }
        Ok(new)
    }

    /// With a plan, which is made if it is not there, the proposal is accepted into it. With none,
    /// it is rejected.
    pub fn decide(
        &self,
        owner: Owner<'_>,
        name: &str,
        plan: Option<&Path>,
        reason: &str,
    ) -> Result<Proposal> {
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
            let found: Vec<Proposal> = self.all()?.into_iter().filter(is_it).collect();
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
            self.store.update_proposal(&decided)?;
            plan.map(|plan| self.add_to_plan(owner, &self.cwd.join(plan), &decided))
                .transpose()?;
            Ok(decided)
        })
    }

    fn add_to_plan(&self, owner: Owner<'_>, file: &Path, proposal: &Proposal) -> Result<()> {
        let mut round = Round {
            title: ROUND.into(),
            notes: String::new(),
            items: vec![proposal.item.clone()],
        };
        if !file.exists() {
            return self
                .drafts
                .write_plan(
                    owner,
                    file,
                    "Proposed work",
                    &JobFile::load(&proposal.job_file)?,
                    &[round],
                )
                .map(drop);
        }
        let plan = plan_file::read(file)?;
        let item = &mut round.items[0];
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
