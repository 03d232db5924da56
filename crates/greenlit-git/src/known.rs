//! What git has said about objects, which never change. Each answer saves the start of a process.

use std::collections::HashMap;
use std::hash::Hash;
use std::path::PathBuf;
use std::sync::{Mutex, MutexGuard, PoisonError};

use greenlit_core::ids::ObjectId;
use greenlit_core::record::Change;
use tokio::sync::OnceCell;

use crate::call::Git;
use crate::{Identity, Listing, Result};

const MOST_ANSWERS: usize = 10_000;
const MOST_LISTINGS: usize = 6;

/// Of one git directory. An object that it lacks is asked about again.
#[derive(Default)]
pub struct Known {
    pub trees: Answers<ObjectId, ObjectId>,
    pub merge_bases: Answers<(ObjectId, ObjectId), Option<ObjectId>>,
    pub ancestry: Answers<(ObjectId, ObjectId), bool>,
    pub changes: Answers<(ObjectId, ObjectId), Vec<(PathBuf, Change)>>,
    pub changed_paths: Answers<(ObjectId, ObjectId), Vec<PathBuf>>,
    pub landings: Answers<(ObjectId, ObjectId), ObjectId>,
    pub identity: OnceCell<Identity>,
    /// The last that was asked for comes last.
    listings: Mutex<Vec<(ObjectId, Listing)>>,
}

pub struct Answers<Q, A>(Mutex<HashMap<Q, A>>);

impl<Q, A> Default for Answers<Q, A> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl<Q: Eq + Hash, A: Clone> Answers<Q, A> {
    pub fn insert(&self, question: Q, answer: A) {
        let mut answers = lock(&self.0);
        if answers.len() >= MOST_ANSWERS {
            answers.clear();
        }
        answers.insert(question, answer);
    }

    pub fn get(&self, question: &Q) -> Option<A> {
        lock(&self.0).get(question).cloned()
    }

    pub async fn get_or(&self, question: Q, ask: impl Future<Output = Result<A>>) -> Result<A> {
        if let Some(answer) = self.get(&question) {
            return Ok(answer);
        }
        ask.await
            .inspect(|answer| self.insert(question, answer.clone()))
    }
}

impl Known {
    pub async fn tree_of(&self, git: &Git, commit: &ObjectId) -> Result<ObjectId> {
        self.trees
            .get_or(
                commit.clone(),
                git.id(
                    &["rev-parse", "--verify", &format!("{commit}^{{tree}}")],
                    b"",
                ),
            )
            .await
    }

    /// `start` is a listing to work from, where there is no better one.
    pub async fn listing(
        &self,
        git: &Git,
        commit: &ObjectId,
        start: Option<(ObjectId, Listing)>,
    ) -> Result<Listing> {
        let nearest = {
            let listings = lock(&self.listings);
            listings
                .iter()
                .find(|(known, _)| known == commit)
                .or(listings.last())
                .cloned()
                .or(start)
        };
        let files = match nearest {
            Some((known, files)) if known == *commit => files,
            Some(nearest) if let Ok(files) = git.list_from(&nearest, commit).await => files,
            _ => git.list(commit).await?,
        };
        let mut listings = lock(&self.listings);
        listings.retain(|(known, _)| known != commit);
        listings.push((commit.clone(), files.clone()));
        if listings.len() > MOST_LISTINGS {
            listings.remove(0);
        }
        Ok(files)
    }
}
