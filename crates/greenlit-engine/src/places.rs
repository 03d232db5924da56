//! The checkouts that this machine's greenlit has to do with, and the jobs that are signed for each.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use greenlit_core::job::Job;
use greenlit_git::{Repo, files};

use crate::signing::Grant;
use crate::{Engine, Result, config};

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

impl Engine {
    /// The roots that are still there: those that were picked, newest first, and then the others.
    pub fn places(&self) -> Result<Vec<PathBuf>> {
        let mut roots: Vec<PathBuf> = config::load(self.home.places())?;
        let signed = entries(&self.home.grants())
            .filter_map(|dir| entries(&dir).find_map(|file| read(file)?.repo));
        roots.extend(
            signed
                .chain(self.roots_of_runs()?)
                .chain(self.checkouts()?)
                .collect::<BTreeSet<_>>(),
        );
        let mut seen = BTreeSet::new();
        roots.retain(|root| seen.insert(root.clone()) && root.is_dir());
        Ok(roots)
    }

    /// Remembers the repository that holds a folder, or else the plain folder, and gives its root.
    pub async fn pick(&self, dir: &Path) -> Result<PathBuf> {
        self.as_owner()?;
        let root = self.repo(dir).await?.root().to_owned();
        let _turn = files::lock_blocking(&self.home.config().with_extension("lock"))?;
        let picked: Vec<PathBuf> = config::load(self.home.places())?;
        let picked = [&root]
            .into_iter()
            .chain(picked.iter().filter(|other| **other != root));
        config::store(
            &self.home.places(),
            picked.take(MOST_PICKED).collect::<Vec<_>>(),
        )?;
        self.home.stir();
        Ok(root)
    }

    /// By name. One that cannot be read does not hide the others.
    pub fn grants(&self, repo: &Repo) -> Vec<Grant> {
        entries(&self.home.grants().join(repo.id()))
            .collect::<BTreeSet<_>>()
            .into_iter()
            .filter_map(read)
            .collect()
    }

    /// A grant from before they named their files leaves it to the job's newest run.
    pub fn file_of(&self, repo: &Repo, grant: &Grant) -> Result<Option<PathBuf>> {
        if grant.file.is_some() {
            return Ok(grant.file.clone());
        }
        let newest = self
            .runs_after(Some(repo.root()), None, 1, |run| run.job == grant.job.name)?
            .pop();
        Ok(newest
            .map(|run| self.show(&run.run))
            .transpose()?
            .and_then(|run| run.state.request.job_file))
    }

    /// Where a job is kept that the person has named no file for.
    pub fn usual_file(&self, repo: &Repo, job: &Job) -> PathBuf {
        self.home
            .proposals(repo)
            .join(format!("{}-{}.toml", job.name, job.hash().short()))
    }
}
