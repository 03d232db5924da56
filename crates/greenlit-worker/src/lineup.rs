//! A job's workers as one.

use async_trait::async_trait;

use crate::{Layout, Turn, TurnReport, Worker};

/// It works as its first, and has the secrets of all: they share a workspace and a home.
pub struct Lineup {
    pub first: Box<dyn Worker>,
    pub fallbacks: Vec<Box<dyn Worker>>,
}

#[async_trait]
impl Worker for Lineup {
    async fn turn(&self, turn: &Turn<'_>) -> TurnReport {
        self.first.turn(turn).await
    }

    fn secrets(&self) -> Vec<String> {
        self.fallbacks
            .iter()
            .chain([&self.first])
            .flat_map(|worker| worker.secrets())
            .collect()
    }

    fn is_built_in(&self) -> bool {
        self.first.is_built_in()
    }

    fn layout(&self) -> Option<Layout> {
        self.first.layout()
    }

    fn fallbacks(&self) -> &[Box<dyn Worker>] {
        &self.fallbacks
    }
}

/// One worker of a lineup, which knows the others' secrets too.
pub struct AtWork<'a> {
    one: &'a dyn Worker,
    all: &'a dyn Worker,
}

impl<'a> AtWork<'a> {
    pub fn of(all: &'a dyn Worker, place: usize) -> Self {
        let fallback = place.checked_sub(1).and_then(|at| all.fallbacks().get(at));
        Self {
            one: fallback.map_or(all, |one| &**one),
            all,
        }
    }
}

#[async_trait]
impl Worker for AtWork<'_> {
    async fn turn(&self, turn: &Turn<'_>) -> TurnReport {
        self.one.turn(turn).await
    }

    fn secrets(&self) -> Vec<String> {
        self.all.secrets()
    }

    fn is_built_in(&self) -> bool {
        self.one.is_built_in()
    }

    fn layout(&self) -> Option<Layout> {
        self.one.layout()
    }
}
