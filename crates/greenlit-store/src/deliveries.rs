//! The digests, and the outbox of those that a channel has not had yet.

use greenlit_error::Result;
use greenlit_notify::Digest;
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::database;
use crate::database::Store;
use crate::home::Home;

const SHORTEST_PAUSE: SignedDuration = SignedDuration::from_secs(15);
const LONGEST_PAUSE: SignedDuration = SignedDuration::from_mins(30);
const RETRIED_FOR: SignedDuration = SignedDuration::from_hours(24);

/// One digest that one channel has not had yet.
#[derive(Serialize, Deserialize)]
pub struct Delivery {
    pub channel: String,
    pub digest: Digest,
    /// Why the last try failed. It then shows in the inbox.
    pub failure: Option<String>,
    /// Set while a failure may still pass.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub retry: Option<Retry>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Retry {
    /// The first failure.
    pub since: Timestamp,
    pub at: Timestamp,
}

impl Delivery {
    pub fn is_due(&self, now: Timestamp) -> bool {
        self.failure.is_none() || self.retry.is_some_and(|retry| retry.at <= now)
    }

    /// Each pause is half as long as it has failed for. `asked` is the least that the channel wants, and `None` where it
    /// has refused for good.
    pub fn fail(&mut self, why: String, asked: Option<std::time::Duration>, now: Timestamp) {
        let since = self.retry.map_or(now, |retry| retry.since);
        let failing = now.duration_since(since);
        let pause = (failing / 2)
            .clamp(SHORTEST_PAUSE, LONGEST_PAUSE)
            .unsigned_abs();
        self.failure = Some(why);
        self.retry = asked.filter(|_| failing < RETRIED_FOR).map(|asked| Retry {
            since,
            at: now + pause.max(asked.min(RETRIED_FOR.unsigned_abs())),
        });
    }
}

/// Oldest first.
pub fn all(home: &Home) -> Result<Vec<Delivery>> {
    database::shared(home)?.map_or(Ok(Vec::new()), |store| {
        store.bodies("deliveries ORDER BY rowid", [])
    })
}

pub fn put(store: &Store, delivery: &Delivery) -> Result<()> {
    let sql = "INSERT INTO deliveries VALUES (?1, ?2, ?3) ON CONFLICT (key, channel) DO UPDATE SET body = ?3";
    store
        .execute(
            sql,
            [
                &delivery.digest.key,
                &delivery.channel,
                &json!(delivery).to_string(),
            ],
        )
        .map(drop)
}

/// Says whether it is new.
pub fn add_digest(store: &Store, digest: &Digest) -> Result<bool> {
    let values = [&digest.key, &store.repo, &json!(digest).to_string()];
    Ok(store.execute("INSERT OR IGNORE INTO digests VALUES (?1, ?2, ?3)", values)? > 0)
}

pub fn remove_delivery(store: &Store, delivery: &Delivery) -> Result<()> {
    let sql = "DELETE FROM deliveries WHERE key = ?1 AND channel = ?2";
    store
        .execute(sql, [&delivery.digest.key, &delivery.channel])
        .map(drop)
}

/// Makes all that were given up due again.
pub fn retry_deliveries(store: &Store) -> Result<()> {
    store
        .execute(
            "UPDATE deliveries SET body = json_set(body, '$.failure', NULL)",
            [],
        )
        .map(drop)
}

/// Those of one digest. Gives their number.
pub fn remove_deliveries(store: &Store, key: &str) -> Result<usize> {
    store.execute("DELETE FROM deliveries WHERE key = ?1", [key])
}
