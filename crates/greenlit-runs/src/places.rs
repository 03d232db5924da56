//! The checkouts that this machine's greenlit has to do with, and the jobs that are signed for
//! each.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use greenlit_core::job::Job;
use greenlit_error::Result;
use greenlit_fs::files;
use greenlit_git::Repo;
use greenlit_store::{Home, Owner, json_file, records, repositories, routines};
use greenlit_trust::grants::Grant;

const MOST_PICKED: usize = 200;

fn entries(dir: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(dir)
        .into_iter()
        .flatten()
        .flatten()
        .map(|entry| entry.path())
}

fn read(file: PathBuf) -> Option<Grant> {
    serde_json::from_slice(&fs::read(file).ok()?).ok()
}

/// The roots that are still there: those that were picked, newest first, and then the others.
pub fn all(home: &Home) -> Result<Vec<PathBuf>> {
    let mut roots: Vec<PathBuf> = json_file::load(home.places())?;
    let signed =
        entries(&home.grants()).filter_map(|dir| entries(&dir).find_map(|file| read(file)?.repo));
    roots.extend(
        signed
            .chain(records::roots_of_runs(home)?)
            .chain(routines::checkouts(home)?)
            .collect::<BTreeSet<_>>(),
    );
    let mut seen = BTreeSet::new();
    roots.retain(|root| seen.insert(root.clone()) && root.is_dir());
    Ok(roots)
}

/// Remembers the repository that holds a folder, or else the plain folder, and gives its root.
pub async fn pick(owner: Owner<'_>, dir: &Path) -> Result<PathBuf> {
    let profile = owner.profile();
    let root = repositories::open(profile, dir).await?.root().to_owned();
    let _turn = files::lock_blocking(&profile.home.config().with_extension("lock"))?;
    let picked: Vec<PathBuf> = json_file::load(profile.home.places())?;
    let picked = [&root]
        .into_iter()
        .chain(picked.iter().filter(|other| **other != root));
    json_file::store(
        &profile.home.places(),
        picked.take(MOST_PICKED).collect::<Vec<_>>(),
    )?;
    profile.home.stir();
    Ok(root)
}

/// By name. One that cannot be read does not hide the others.
pub fn grants(home: &Home, repo: &Repo) -> Vec<Grant> {
    entries(&home.grants().join(repo.id()))
        .collect::<BTreeSet<_>>()
        .into_iter()
        .filter_map(read)
        .collect()
}

/// A grant that does not name its file leaves it to the job's newest run.
pub fn file_of(home: &Home, repo: &Repo, grant: &Grant) -> Result<Option<PathBuf>> {
    if grant.file.is_some() {
        return Ok(grant.file.clone());
    }
    let newest = records::list_after(home, Some(repo.root()), None, 1, |run| {
        run.job == grant.job.name
    })?
    .pop();
    Ok(newest
        .map(|run| records::show(home, &run.run))
        .transpose()?
        .and_then(|run| run.state.request.job_file))
}

/// Where a job is kept that the person has named no file for.
pub fn usual_file(home: &Home, repo: &Repo, job: &Job) -> PathBuf {
    home.proposals(repo)
        .join(format!("{}-{}.toml", job.name, job.hash().short()))
}
