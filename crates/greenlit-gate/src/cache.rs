//! What a stage did on a tree, kept across runs. Only the command's doing is stored: it is graded
//! afresh each time.

use std::path::PathBuf;
use std::time::Duration;

use greenlit_core::Logged;
use greenlit_core::ids::{Digest, ObjectId};
use greenlit_core::job::Kind;
use greenlit_core::record::Defence;
use greenlit_fs::{blocking, files};
use greenlit_git::Workspace;
use greenlit_sandbox::End;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::stage::{Ran, turn_of};
use crate::{Baseline, Gate, Tree, is_on};

/// A registry's newest versions and the date are in no key, so nothing is believed for ever.
pub const RESULTS_LAST: Duration = Duration::from_hours(7 * 24);
/// A pass of a worker's tree can be all that a green rests on, so it is believed for about as long
/// as a run takes.
const PASSES_OF_WORK_LAST: Duration = Duration::from_hours(1);
pub(crate) const VERSION: u32 = 1;

pub struct Cache {
    pub folder: PathBuf,
    /// Stands for all that a stage finds around it, but for the baseline.
    pub environment: Digest,
    /// Results are stored, and none is taken.
    pub is_refreshed: bool,
}

impl Cache {
    /// Where the result with this key is, or would be.
    pub(crate) fn file(&self, key: &serde_json::Value) -> PathBuf {
        self.folder
            .join(format!("{}.json", Digest::of(key.to_string())))
    }
}

#[derive(Serialize, Deserialize)]
struct Stored<R> {
    version: u32,
    baseline: ObjectId,
    ran: R,
}

/// The file that a result has, or would have.
pub(crate) struct Shelf {
    file: PathBuf,
    /// How long a pass in it is believed, and how long a failure.
    lasts: [Duration; 2],
}

impl Shelf {
    /// `None` for a stage whose result depends on more than the tree and the environment.
    pub fn of(gate: &Gate<'_>, baseline: &Baseline, tree: &Tree, index: usize) -> Option<Self> {
        let cache = gate.cache.as_ref()?;
        let job = gate.job;
        let so_far =
            || (0..job.close.len()).filter(|other| turn_of(job, *other) <= turn_of(job, index));
        let is_closed =
            so_far().all(|other| !job.close[other].network) && job.shared_state().is_empty();
        let as_it_runs = |other: usize| {
            let mut stage = job.document()["close"][other].clone();
            // That kind changes only what is asked of the result.
            if let (Kind::NewTests, Some(keys)) = (&job.close[other].kind, stage.as_object_mut()) {
                keys.retain(|key, _| key != "kind");
            }
            stage
        };
        let stages: Vec<_> = so_far().map(as_it_runs).collect();
        let hidden = gate
            .hidden
            .hashes()
            .into_iter()
            .filter(|_| job.close[index].is_hidden())
            .collect::<Vec<_>>();
        let key = serde_json::json!([
            cache.environment,
            baseline.forgives(job, index),
            tree.id,
            stages,
            hidden,
            job.document()["service"],
            // The other defences act on a result, and these two on the run itself.
            ([Defence::Holdout, Defence::Cases].map(is_on))
        ]);
        let is_wanted = is_closed && job.close[index].cache && !job.close[index].cmd.is_empty();
        let lasts = match tree.id == baseline.tree.id {
            _ if cache.is_refreshed => [Duration::ZERO; 2],
            true => [RESULTS_LAST; 2],
            false => [PASSES_OF_WORK_LAST, RESULTS_LAST],
        };
        is_wanted.then(|| Self {
            file: cache.file(&key),
            lasts,
        })
    }

    /// A failure may come from what `setup` made of another baseline, so only a pass is taken over
    /// from one.
    pub async fn take(&self, workspace: &Workspace, expect: i32) -> Option<Ran> {
        let age = self.file.metadata().ok()?.modified().ok()?.elapsed().ok()?;
        let Stored::<Ran> {
            version,
            baseline,
            ran,
        } = load(self.file.clone()).await?;
        let has_passed = ran.end == End::Exited(expect);
        let is_fresh = age < self.lasts[usize::from(!has_passed)];
        let holds =
            version == VERSION && is_fresh && (has_passed || baseline == *workspace.baseline());
        holds.then_some(Ran {
            cached: true,
            ..ran
        })
    }

    pub async fn put(&self, workspace: &Workspace, ran: &Ran) {
        if matches!(ran.end, End::Exited(0..126)) && ran.mishap.is_none() {
            store(
                self.file.clone(),
                &Stored {
                    version: VERSION,
                    baseline: workspace.baseline().clone(),
                    ran,
                },
            )
            .await;
        }
    }

    pub fn clear(&self) {
        files::remove(&self.file).or_log("removing a stored result");
    }
}

/// `None` for a file that is not there, or cannot be read.
pub(crate) async fn load<T: DeserializeOwned + Send + 'static>(file: PathBuf) -> Option<T> {
    blocking(move || serde_json::from_slice(&std::fs::read(file).ok()?).ok()).await
}

/// A result that cannot be stored is only paid for again.
pub(crate) async fn store(file: PathBuf, result: &impl Serialize) {
    if let Some(bytes) = serde_json::to_vec(result).or_log("encoding a result") {
        blocking(move || files::write_whole(&file, &bytes))
            .await
            .or_log("storing a result");
    }
}
