//! Noticing that something has changed, whichever process changed it. It only looks at files, so no
//! run waits for it.

use std::path::PathBuf;
use std::time::SystemTime;

use greenlit_core::ids::{Digest, RunId};
use greenlit_error::Result;

use crate::profile::Profile;
use crate::{journal, records};

#[derive(Default)]
pub struct Pulse {
    /// The time of the folder of runs when `running` was found.
    stirred: Option<SystemTime>,
    running: Vec<RunId>,
}

fn stamp(path: PathBuf) -> Option<(SystemTime, u64)> {
    path.metadata()
        .and_then(|meta| Ok((meta.modified()?, meta.len())))
        .ok()
}

impl Pulse {
    /// Differs after a change to a run, a task, a project, the schedule, a signature or the caps.
    pub fn take(&mut self, profile: &Profile) -> Result<Digest> {
        let home = &profile.home;
        let stirred = stamp(home.runs()).map(|(time, _)| time);
        if stirred != self.stirred {
            let running = records::running(&profile.home)?;
            self.stirred = stirred;
            self.running = running.into_iter().map(|run| run.run).collect();
        }
        self.running
            .retain(|run| journal::is_owned(&home.journal(run)));
        let files = self
            .running
            .iter()
            .map(|run| home.journal(run))
            .chain([home.tasks(), home.caps()]);
        Ok(Digest::of(format!(
            "{stirred:?} {:?}",
            files.map(stamp).collect::<Vec<_>>()
        )))
    }
}
