//! Which open pull requests are due for a look. The longer one has been quiet, the less often the forge is asked.

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

use futures::StreamExt;
use greenlit_core::ids::TaskId;
use greenlit_error::Result;
use greenlit_runs::Controls;
use greenlit_store::{OpenPull, Profile, Store, database};
use greenlit_tasks::{Presence, TaskService};
use jiff::{SignedDuration, Timestamp};
use tokio::sync::Semaphore;

use super::visit::Log;

const SHORTEST_PAUSE: SignedDuration = SignedDuration::from_secs(4);
const LONGEST_PAUSE: SignedDuration = SignedDuration::from_mins(5);
/// Each may start a run.
const AT_ONCE: usize = 4;

#[derive(Default)]
struct Look {
    /// `None` while one is going on.
    ended: Option<Timestamp>,
    /// What the last one could not do, which has been told.
    trouble: Option<String>,
}

#[derive(Default)]
struct Seen {
    /// With its generation when `open` was read.
    store: Option<(Store, Option<i64>)>,
    open: Vec<OpenPull>,
    looks: BTreeMap<TaskId, Look>,
}

pub struct Watch<'a> {
    profile: &'a Profile,
    controls: Controls<'a>,
    log: Log<'a>,
    places: Semaphore,
    seen: Mutex<Seen>,
}

fn is_due(look: &Look, moved: Timestamp, now: Timestamp) -> bool {
    look.ended.is_some_and(|ended| {
        let shortest = if look.trouble.is_some() {
            LONGEST_PAUSE / 5
        } else {
            SHORTEST_PAUSE
        };
        now.duration_since(ended).abs()
            >= (now.duration_since(moved) / 10).clamp(shortest, LONGEST_PAUSE)
    })
}

impl<'a> Watch<'a> {
    pub fn new(profile: &'a Profile, log: Log<'a>, controls: Controls<'a>) -> Self {
        Self {
            profile,
            controls,
            log,
            places: Semaphore::new(AT_ONCE),
            seen: Mutex::default(),
        }
    }

    fn seen(&self) -> MutexGuard<'_, Seen> {
        self.seen.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Marks them as going on.
    fn due(&self) -> Result<Vec<OpenPull>> {
        let Seen { store, open, looks } = &mut *self.seen();
        if store.is_none() {
            *store = database::shared(&self.profile.home)?.map(|store| (store, None));
        }
        if let Some((store, known)) = store
            && let generation = Some(store.generation()?)
            && generation != *known
        {
            *open = store.open_pulls()?;
            *known = generation;
        }
        looks.retain(|id, look| look.ended.is_none() || open.iter().any(|one| one.task == *id));
        let now = Timestamp::now();
        let is_wanted = |one: &&OpenPull| {
            looks
                .get(&one.task)
                .is_none_or(|look| is_due(look, one.moved, now))
                && one.checkout.exists()
        };
        let due: Vec<OpenPull> = open.iter().filter(is_wanted).cloned().collect();
        for one in &due {
            looks.entry(one.task.clone()).or_default().ended = None;
        }
        Ok(due)
    }

    /// Looks at each that is due, and does what it asks for.
    pub async fn look(&self, presence: &Presence) -> Result<()> {
        let attend = |one: OpenPull| async move {
            let _place = self.places.acquire().await;
            let trouble = self
                .attend(&one, presence)
                .await
                .err()
                .map(|error| error.to_string());
            let look = Look {
                ended: Some(Timestamp::now()),
                trouble: trouble.clone(),
            };
            let told = self
                .seen()
                .looks
                .insert(one.task.clone(), look)
                .and_then(|look| look.trouble);
            if let Some(trouble) = trouble.filter(|trouble| {
                told.as_ref() != Some(trouble) && !self.controls.halt.is_cancelled()
            }) {
                (self.log)(&format!("task {}: {trouble}", one.task));
            }
        };
        futures::stream::iter(self.due()?)
            .for_each_concurrent(AT_ONCE, attend)
            .await;
        Ok(())
    }

    async fn attend(&self, one: &OpenPull, presence: &Presence) -> Result<()> {
        if self.controls.halt.is_cancelled() {
            return Ok(());
        }
        let tell = |task: &greenlit_core::task::Task, change: &greenlit_core::task::Change| {
            if !change.to.is_held() && (!change.to.is_in_review() || change.from.is_held()) {
                (self.log)(&format!(
                    "task {} is {}, after {}.",
                    task.id, change.to, change.cause
                ));
            }
        };
        let tasks = TaskService::open(self.profile, &one.checkout, self.controls).await?;
        Box::pin(
            tasks
                .with_presence(presence)
                .with_listener(&tell)
                .attendant
                .attend(&one.task),
        )
        .await
    }
}
