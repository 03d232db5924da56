//! A person's answer to a call that has effects. It reaches the run's owner as a file, as a halt does.

use std::io::Write;
use std::path::{Path, PathBuf};

use greenlit_core::calls::Call;
use greenlit_core::door::Status;
use greenlit_core::ids::{Digest, RunId};
use greenlit_git::At;
use serde::{Deserialize, Serialize};

use crate::{Engine, Error, Result};

const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
pub(crate) struct Consent {
    version: u32,
    /// The reason, which may be empty, where the answer is no.
    pub denial: Option<String>,
}

impl Consent {
    /// Its name binds an answer to the very call that the person saw.
    fn file(folder: &Path, call: &Call) -> PathBuf {
        folder.join(format!("{}-{}.json", call.number, Digest::of(call.title())))
    }

    pub fn given(folder: &Path, call: &Call) -> Option<Self> {
        let consent: Self =
            serde_json::from_slice(&std::fs::read(Self::file(folder, call)).ok()?).ok()?;
        (consent.version == VERSION).then_some(consent)
    }
}

impl Engine {
    /// Allows the call that a run is waiting with, or denies it with a reason. The first answer stands.
    pub fn consent(&self, id: &RunId, number: usize, denial: Option<&str>) -> Result<Call> {
        self.as_owner()?;
        let run = self.show(id)?;
        let look = format!("`greenlit show {id}` says what it is doing");
        let call = match run.state.asking().filter(|_| run.status == Status::Running) {
            Some(call) if call.number == number => call.clone(),
            Some(call) => {
                return Err(Error::refused(
                    format!(
                        "run {id} is waiting with call {}, not {number}",
                        call.number
                    ),
                    look,
                ));
            }
            None => {
                return Err(Error::refused(
                    format!("run {id} is not waiting with a call"),
                    look,
                ));
            }
        };
        let reason = |text: &str| {
            if text.trim().is_empty() {
                Ok(String::new())
            } else {
                crate::owner::message(text, "")
            }
        };
        let consent = Consent {
            version: VERSION,
            denial: denial.map(reason).transpose()?,
        };
        let folder = self.home.made(self.home.consents(id))?;
        let mut file = tempfile::NamedTempFile::new_in(&folder).at(&folder)?;
        file.write_all(&serde_json::to_vec(&consent).at(&folder)?)
            .at(&folder)?;
        match file
            .persist_noclobber(Consent::file(&folder, &call))
            .map_err(|failed| failed.error)
        {
            Err(error) if error.kind() == std::io::ErrorKind::AlreadyExists => Err(Error::refused(
                format!("call {number} has its answer already"),
                look,
            )),
            persisted => Ok(persisted.map(|_| call).at(&folder)?),
        }
    }
}
