//! Asking the process that has a run to stop it.

use std::time::Duration;

use greenlit_core::ids::RunId;
use greenlit_error::{Error, Result};
use greenlit_fs::files;
use greenlit_store::{Home, journal};

const HALT_PATIENCE: Duration = Duration::from_mins(2);

pub(crate) async fn ask_to_halt(home: &Home, id: &RunId) -> Result<()> {
    let stopped = async {
        while journal::is_owned(&home.journal(id)) {
            // Asked again each time: an owner that is just starting clears what was asked of the
            // one before.
            files::write_whole(&home.halt_request(id), b"")?;
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
        files::remove(&home.halt_request(id))
    };
    let late = |_| {
        Error::refused(
            format!("run {id} has not stopped yet"),
            "the request stands; try `greenlit watch`",
        )
    };
    Ok(tokio::time::timeout(HALT_PATIENCE, stopped)
        .await
        .map_err(late)??)
}
