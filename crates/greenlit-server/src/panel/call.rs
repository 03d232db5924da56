//! One request, as its handler sees it. A handler that starts something long answers early, and
//! stays with it.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::str::FromStr;
use std::sync::{Arc, Mutex};

use axum::http::StatusCode;
use greenlit_git::Repo;
use greenlit_runs::{Controls, places};
use greenlit_store::{Profile, repositories};
use greenlit_tasks::TaskService;
use serde::Serialize;
use serde_json::{Value, json};
use tokio::sync::{OwnedSemaphorePermit, oneshot};

use super::problem::{Problem, Result};
use super::{App, lock};

pub struct Call {
    pub app: Arc<App>,
    params: BTreeMap<String, String>,
    /// Its `If-Match`, where it is a change.
    version: Option<String>,
    is_exclusive: bool,
    reply: Mutex<Option<oneshot::Sender<Result<Value>>>>,
}

impl Call {
    /// Until a change has its answer, no other can come between its look at the version and its
    /// work.
    pub fn begin(
        app: Arc<App>,
        params: BTreeMap<String, String>,
        version: Option<String>,
        is_exclusive: bool,
    ) -> Result<(Self, oneshot::Receiver<Result<Value>>)> {
        let (reply, answered) = oneshot::channel();
        let call = Self {
            app,
            params,
            version,
            is_exclusive,
            reply: Mutex::default(),
        };
        if is_exclusive && !lock(&call.app.busy).insert(call.subject()) {
            return Err(Problem::new(
                StatusCode::CONFLICT,
                "busy",
                "another change to this is under way",
                "try again when it is done",
            ));
        }
        *lock(&call.reply) = Some(reply);
        Ok((call, answered))
    }

    fn subject(&self) -> String {
        json!(self.params).to_string()
    }

    /// The way to answer, the first time that it is asked for. From then on another change may
    /// begin.
    fn release(&self) -> Option<oneshot::Sender<Result<Value>>> {
        let reply = lock(&self.reply).take()?;
        if self.is_exclusive {
            lock(&self.app.busy).remove(&self.subject());
        }
        Some(reply)
    }

    /// Only the first counts.
    fn send(&self, result: Result<Value>) {
        if let Some(reply) = self.release() {
            _ = reply.send(result);
        }
    }

    pub fn answer_now(&self, value: impl Serialize) {
        self.send(Ok(json!(value)));
        self.app.changed();
    }

    pub fn refuse_now(&self, problem: Problem) {
        self.send(Err(problem));
    }

    /// From then on, an error reaches nobody unless it is kept.
    pub fn has_answered(&self) -> bool {
        lock(&self.reply).is_none()
    }

    pub fn end(self, result: Result<Value>, is_a_change: bool) {
        self.send(result);
        if is_a_change {
            self.app.changed();
        }
    }

    /// To be held by work that goes on after its answer.
    pub fn lasting(&self) -> Result<OwnedSemaphorePermit> {
        self.app.lasting.clone().try_acquire_owned().map_err(|_| {
            let message = format!(
                "{} things that were started here are going on",
                super::MOST_LASTING
            );
            Problem::new(
                StatusCode::TOO_MANY_REQUESTS,
                "busy",
                message,
                "wait for one, or halt one",
            )
        })
    }

    pub fn expect(&self, version: &str) -> Result<()> {
        if self
            .version
            .as_deref()
            .is_some_and(|given| given.trim() == "*")
        {
            Ok(())
        } else {
            self.expect_exactly(version)
        }
    }

    /// For a signature, which is only ever for what was shown.
    pub fn expect_exactly(&self, version: &str) -> Result<()> {
        match self
            .version
            .iter()
            .flat_map(|given| given.split(','))
            .any(|tag| tag.trim().trim_matches('"') == version)
        {
            true => Ok(()),
            false => Err(Problem::new(
                StatusCode::PRECONDITION_FAILED,
                "changed",
                "it has changed since you looked, so nothing was done",
                "look again, and then decide",
            )),
        }
    }

    pub fn profile(&self) -> &Profile {
        &self.app.profile
    }

    pub fn controls(&self) -> Controls<'_> {
        self.app.controls()
    }

    pub fn param<T: FromStr>(&self, name: &str) -> Result<T> {
        self.params
            .get(name)
            .and_then(|text| text.parse().ok())
            .ok_or_else(|| Problem::missing(name))
    }

    /// Of the path's `{repo}`.
    pub fn root(&self) -> Result<PathBuf> {
        self.root_named(&self.param::<String>("repo")?)
    }

    pub fn root_named(&self, id: &str) -> Result<PathBuf> {
        places::all(&self.profile().home)?
            .into_iter()
            .find(|root| Repo::folder_name(root) == id)
            .ok_or_else(|| Problem::missing("repo"))
    }

    pub async fn repo(&self) -> Result<Repo> {
        Ok(repositories::open(self.profile(), &self.root()?).await?)
    }

    pub async fn task_service(&self) -> Result<TaskService<'_>> {
        Ok(
            greenlit_tasks::TaskService::open(self.profile(), &self.root()?, self.controls())
                .await?,
        )
    }

    /// One for each repository that is known, with its root.
    pub async fn task_services(&self) -> Result<Vec<(PathBuf, TaskService<'_>)>> {
        let mut services = BTreeMap::new();
        for root in places::all(&self.profile().home)? {
            if let Ok(service) =
                greenlit_tasks::TaskService::open(self.profile(), &root, self.controls()).await
            {
                services
                    .entry(service.inputs.repo.id())
                    .or_insert((root, service));
            }
        }
        Ok(services.into_values().collect())
    }

    /// A path as a person types it. One that is relative is from `base`.
    pub fn path(&self, typed: &str, base: &std::path::Path) -> Result<PathBuf> {
        let typed = typed.trim().trim_matches(['"', '\'']);
        let home = self
            .profile()
            .variables
            .home()
            .filter(|_| typed == "~" || typed.starts_with("~/"));
        match home {
            _ if typed.is_empty() || typed.contains('\0') => {
                Err(Problem::bad("that is not a path"))
            }
            Some(home) => Ok(home.join(typed[1..].trim_start_matches('/'))),
            None => Ok(base.join(typed)),
        }
    }
}

impl Drop for Call {
    /// A handler that has panicked must not leave its subject busy.
    fn drop(&mut self) {
        self.release();
    }
}
