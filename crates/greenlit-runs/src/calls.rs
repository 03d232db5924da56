//! Allowing or denying a call that has effects.

use std::io::Write;

use greenlit_core::calls::Call;
use greenlit_core::door::Status;
use greenlit_core::ids::RunId;
use greenlit_error::{Error, Result};
use greenlit_fs::At;
use greenlit_runner::consent::Consent;
use greenlit_store::{Owner, records};

use crate::message;

/// Allows the call that a run is waiting with, or denies it with a reason. The first answer stands.
pub fn answer(owner: Owner<'_>, id: &RunId, number: usize, denial: Option<&str>) -> Result<Call> {
    let profile = owner.profile();
    let run = records::show(&profile.home, id)?;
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
            message::message(text, "")
        }
    };
    let consent = Consent::new(denial.map(reason).transpose()?);
    let folder = profile.home.made(profile.home.consents(id))?;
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
