//! The one way in which a run begins.

use greenlit_core::event::Event;
use greenlit_core::record::Request;
use greenlit_core::state::RunState;
use greenlit_error::{Error, Result};
use greenlit_fs::files;
use greenlit_gate::Hidden;
use greenlit_git::{Repo, flat_name};
use greenlit_store::index::Index;
use greenlit_store::journal::Journal;
use greenlit_store::{Home, LockedRun, Profile, Run, caps, index};
use greenlit_trust::admission;
use greenlit_trust::grants::Approval;
use jiff::Timestamp;

use crate::controls::Controls;
use crate::venue::{Hired, Venue};
use crate::{drive, playbook, venue};

/// All that a new run is made of.
pub struct Start<'a> {
    pub repo: &'a Repo,
    pub venue: &'a Venue<Hired<'a>>,
    /// It must be for the request's job.
    pub approval: &'a Approval,
    pub request: Request,
    pub hidden: &'a Hidden,
    /// For the top of its journal.
    pub notes: Vec<String>,
}

/// Begins a run, and takes it to its outcome. Every run begins here.
///
/// A caller that keeps a record of its own has two places for that: `before` is awaited when
/// nothing but the caps can still refuse the run, and `created` is called once the run has a
/// journal.
pub async fn start(
    profile: &Profile,
    Start {
        repo,
        venue,
        approval,
        request,
        hidden,
        notes,
    }: Start<'_>,
    before: impl Future<Output = Result<()>>,
    created: impl FnOnce() -> Result<()>,
    controls: Controls<'_>,
) -> Result<Run> {
    admission::approval_for(&request.job, std::slice::from_ref(approval))?;
    admission::runnable(&request.job)?;
    check_state_folder(profile, repo)?;
    let request = venue.host(Request {
        signer: approval.signer.clone(),
        hidden: hidden.hashes(),
        ..request
    });
    let ready = venue::ready(profile, venue, &request, (repo, hidden)).await?;
    before.await?;
    let locked = create(&profile.home, repo, request, controls).await?;
    created()?;
    tracing::debug!(run = %locked.run.id(), "run started");
    drive::drive(
        profile,
        locked,
        notes.into_iter().map(|text| Event::Note { text }).collect(),
        ready,
        controls,
    )
    .await
}

/// Inside the checkout, the keys could become part of a seed.
pub(crate) fn check_state_folder(profile: &Profile, repo: &Repo) -> Result<()> {
    if profile.home.root().starts_with(repo.root()) && profile.variables.home() != Some(repo.root())
    {
        return Err(Error::refused(
            "the state folder is inside the checkout",
            "set GREENLIT_HOME to a folder outside",
        ));
    }
    Ok(())
}

/// Within the machine's caps, and with its part of the playbook.
async fn create(
    home: &Home,
    repo: &Repo,
    mut request: Request,
    controls: Controls<'_>,
) -> Result<LockedRun> {
    let branch = request.branch();
    let notes = repo.notes();
    let ((), is_blocked) = tokio::try_join!(
        notes.check_notes_can_be_kept(),
        repo.is_blocked(&branch, None)
    )?;
    request.deal = playbook::deal(home, repo, &request).await?;
    caps::reserve(home, &request)?;
    let mut state = RunState::new(request.clone(), Timestamp::now());
    // The row comes first: a row without a journal is passed over, but a journal without a row
    // could not be found.
    Index::open(home)?.add(&state)?;
    let journal = Journal::create(&home.journal(&request.run))?;
    if is_blocked {
        state.branch = flat_name(&branch);
        index::relocate(home, &request.run, |location| {
            location.branch = Some(flat_name(&branch))
        })?;
    }
    if let Ok(notes) = std::fs::read(home.agents_notes(repo, &request.job.name)) {
        files::write_whole(&home.runs_notes(&request.run), &notes)?;
    }
    let mut locked = LockedRun {
        journal,
        run: Run::of(state, true),
        entries: 0,
    };
    locked.record(
        Event::Started {
            request: Box::new(request),
        },
        controls.observer,
    )?;
    Ok(locked)
}
