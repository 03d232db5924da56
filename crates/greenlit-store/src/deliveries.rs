//! The digests, and the outbox of those that a channel has not had yet.

use greenlit_error::Result;
use greenlit_notify::Digest;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::database;
use crate::database::Store;
use crate::home::Home;

/// One digest that one channel has not had yet.
#[derive(Serialize, Deserialize)]
pub struct Delivery {
    pub channel: String,
    pub digest: Digest,
    /// Why it was given up. It then waits in the inbox.
    pub failure: Option<String>,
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
