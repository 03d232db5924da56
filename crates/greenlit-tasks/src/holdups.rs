//! What kept tasks from going further during one command, although nothing was refused.

use std::sync::{Mutex, MutexGuard, PoisonError};

use greenlit_core::ids::TaskId;
use greenlit_core::task::Code;
use greenlit_error::{Error, Result};

/// The newest for each task.
#[derive(Default)]
pub struct Holdups(Mutex<Vec<(TaskId, Error)>>);

impl Holdups {
    fn all(&self) -> MutexGuard<'_, Vec<(TaskId, Error)>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn add(&self, id: &TaskId, error: Error) {
        tracing::debug!(task = %id, "held up: {}", crate::failure::code(&error));
        let mut all = self.all();
        all.retain(|(other, _)| other != id);
        all.push((id.clone(), error));
    }

    /// Keeps the error, if there is one.
    pub fn note(&self, id: &TaskId, result: Result<()>) {
        if let Err(error) = result {
            self.add(id, error);
        }
    }

    pub fn forget(&self, is_past: impl Fn(&TaskId, &Error) -> bool) {
        self.all().retain(|(id, error)| !is_past(id, error));
    }

    pub fn take(&self) -> Vec<(TaskId, Error)> {
        std::mem::take(&mut self.all())
    }

    /// The tasks that a refusal with this code holds up.
    pub fn with_code(&self, code: Code) -> Vec<TaskId> {
        let has_it = |error: &Error| matches!(error, Error::Verb(refusal) if refusal.code == code);
        self.all()
            .iter()
            .filter(|(_, error)| has_it(error))
            .map(|(id, _)| id.clone())
            .collect()
    }
}
