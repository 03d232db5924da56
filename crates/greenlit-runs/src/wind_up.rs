//! What follows the end of a run.

use greenlit_core::event::Event;
use greenlit_core::state::RunState;
use greenlit_error::Result;
use greenlit_git::Repo;
use greenlit_store::{Profile, caps};
use greenlit_trust::{Green, receipt};

use crate::{digests, playbook, run_branch};

/// Gives a note for each part that failed. `green` is `None` for a green of the fleet's, which came
/// with its receipt.
pub(crate) async fn wind_up(
    profile: &Profile,
    repo: &Repo,
    ended: &RunState,
    green: Option<Green>,
) -> Vec<Event> {
    let home = &profile.home;
    let green = green.or_else(|| receipt::green_of_run(home, ended));
    let signed = match &green {
        Some(green) => receipt::keep_for_run(home, repo, green, ended).await,
        None => Ok(()),
    };
    // Of candidates, only the best is announced.
    let is_one_of_several = ended.request.best_of.is_some() && !ended.was_resumed;
    let parts = [
        (
            "The receipt could not be written, and `verify` will try again",
            signed,
        ),
        (
            "The work may be on another branch",
            run_branch::record_name(home, repo, ended).await,
        ),
        (
            "No digest will be sent",
            if is_one_of_several {
                Ok(())
            } else {
                digests::announce(profile, repo, ended)
            },
        ),
        (
            "The playbook or the caps could not be brought up to date",
            caps::settle(home, ended)
                .and(playbook::learn_from(home, repo, ended, green.as_ref()).await),
        ),
    ];
    let note = |(what, done): (&str, Result<()>)| {
        Some(Event::Note {
            text: format!("{what}: {}", done.err()?),
        })
    };
    parts.into_iter().filter_map(note).collect()
}
