//! The user's remotes and main branches, as a workspace has them. Checks compare with these.
//!
//! Each branch stands where the baseline parts from it. So `origin/main...HEAD` means what it does
//! in the checkout, and no later commit is given away.

use greenlit_core::ids::ObjectId;

use crate::{Repo, Result};

const MAIN_LINES: [&str; 5] = ["HEAD", "main", "master", "develop", "trunk"];
/// Each costs a call of git. The main lines come first, and then the newest.
const MOST_BRANCHES: usize = 16;

/// Lines for `packed-refs`. Where the workspace has `only_the_baseline`, no other commit is named.
pub async fn branches(repo: &Repo, baseline: &ObjectId, only_the_baseline: bool) -> Result<String> {
    let local = MAIN_LINES.map(|name| format!("refs/heads/{name}"));
    let mut words = vec![
        "for-each-ref",
        "--sort=-committerdate",
        "--format=%(objectname) %(refname)",
        "refs/remotes",
    ];
    words.extend(local.iter().map(String::as_str));
    let listed = repo.git.text(&words).await?;
    let mut found: Vec<(ObjectId, &str)> = listed
        .lines()
        .filter_map(|line| line.split_once(' '))
        .filter(|(_, name)| !name.contains("/greenlit/"))
        .filter_map(|(id, name)| Some((id.parse().ok()?, name)))
        .collect();
    found.sort_by_key(|(_, name)| {
        !name
            .rsplit('/')
            .next()
            .is_some_and(|last| MAIN_LINES.contains(&last))
    });
    let mut lines = String::new();
    for (tip, name) in found.into_iter().take(MOST_BRANCHES) {
        let parting = match tip {
            tip if tip == *baseline => Some(tip),
            _ if only_the_baseline => None,
            // A branch whose objects are damaged is no reason to stop.
            tip => repo.merge_base(&tip, baseline).await.ok().flatten(),
        };
        lines.extend(parting.map(|commit| format!("{commit} {name}\n")));
    }
    Ok(lines)
}

/// A section of git's configuration for a remote, with no login in its address.
pub fn remote(name: &str, url: &str) -> Option<String> {
    let url = match url.split_once("://") {
        Some((scheme, rest)) => format!("{scheme}://{}", rest.rsplit('@').next()?),
        None => url.to_owned(),
    };
    let url = url.split(['?', '#']).next()?;
    // `helper::address` is a command, and can hold anything.
    let is_plain = |text: &str| !text.contains(['"', '\\', '\n']) && !text.contains("::");
    (is_plain(name) && is_plain(url)).then(|| format!("[remote \"{name}\"]\nurl = \"{url}\"\n"))
}
