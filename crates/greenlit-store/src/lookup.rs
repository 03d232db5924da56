//! The run that a person means by a name.

use std::path::Path;

use greenlit_core::ids::RunId;
use greenlit_error::{Error, Result};

use crate::index::Index;
use crate::profile::Profile;
use crate::{records, repositories};

/// The run that a name means: its id, the start of its id, or `last` for the newest of the checkout
/// at `dir`.
pub async fn find(profile: &Profile, name: &str, dir: &Path) -> Result<RunId> {
    let none = |what: String| Error::refused(what, "`greenlit runs` lists them");
    if name.eq_ignore_ascii_case("last") {
        let newest = records::list(
            &profile.home,
            Some(&repositories::open(profile, dir).await?),
            1,
        )?
        .pop();
        let newest = newest.ok_or_else(|| {
            Error::refused(
                "there is no run here yet",
                "start one: greenlit run \"fix the failing tests\"",
            )
        })??;
        return Ok(records::best_candidate(&profile.home, &newest));
    }
    let name = name.to_ascii_lowercase();
    let rows = Index::open(&profile.home)?.rows("WHERE id >= ?1 ORDER BY id LIMIT 2", &[&name])?;
    let mut found = rows
        .into_iter()
        .map(|row| row.id)
        .filter(|id| !name.is_empty() && id.as_str().starts_with(&name));
    match (found.next(), found.next()) {
        (Some(id), None) => Ok(id),
        (Some(_), Some(_)) => Err(none(format!("more than one run starts with `{name}`"))),
        (None, _) => Err(none(format!("there is no run `{name}`"))),
    }
}
