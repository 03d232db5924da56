//! Bringing a database up to the newest version of its schema.

use rusqlite::{Connection, Transaction, TransactionBehavior};

/// A database's schema, as the oldest released version and the steps from there.
pub struct Schema {
    /// Makes an empty database into version `released`.
    pub tables: &'static str,
    pub released: u32,
    /// Each takes the database to the next version.
    pub steps: &'static [&'static str],
}

/// A version that no step leads on from.
#[derive(Debug, PartialEq, Eq)]
pub enum Unreadable {
    Newer(u32),
    Unreleased(u32),
}

/// It is 0 for an empty database.
pub fn version(connection: &Connection) -> rusqlite::Result<u32> {
    connection.pragma_query_value(None, "user_version", |row| row.get(0))
}

impl Schema {
    fn newest(&self) -> u32 {
        self.released + self.steps.len() as u32
    }

    /// All or nothing is done. `fill` is called in the same transaction, if the database was empty.
    pub fn apply(
        &self,
        connection: &Connection,
        fill: impl FnOnce(&Connection) -> rusqlite::Result<()>,
    ) -> rusqlite::Result<Result<(), Unreadable>> {
        if version(connection)? == self.newest() {
            return Ok(Ok(()));
        }
        let transaction = Transaction::new_unchecked(connection, TransactionBehavior::Immediate)?;
        // Another process may have done it while this one waited for the lock.
        let found = version(&transaction)?;
        match found {
            0 => transaction.execute_batch(self.tables)?,
            _ if found < self.released => return Ok(Err(Unreadable::Unreleased(found))),
            _ if found > self.newest() => return Ok(Err(Unreadable::Newer(found))),
            _ => {}
        }
        for step in &self.steps[found.saturating_sub(self.released) as usize..] {
            transaction.execute_batch(step)?;
        }
        transaction.pragma_update(None, "user_version", self.newest())?;
        if found == 0 {
            fill(&transaction)?;
        }
        transaction.commit().map(Ok)
    }
}

impl Unreadable {
    pub fn of(self, file: std::path::PathBuf) -> greenlit_error::Error {
        match self {
            Self::Newer(version) => greenlit_error::Error::Newer {
                file,
                version: version.into(),
            },
            Self::Unreleased(version) => greenlit_error::Error::Damaged {
                file,
                why: format!("no release wrote format version {version}"),
            },
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const OLD: Schema = Schema {
        tables: "CREATE TABLE t (a);",
        released: 2,
        steps: &[],
    };
    const NEW: Schema = Schema {
        steps: &["ALTER TABLE t ADD COLUMN b DEFAULT 7;"],
        ..OLD
    };

    fn filled(schema: &Schema) -> Connection {
        let connection = Connection::open_in_memory().unwrap();
        schema
            .apply(&connection, |new| {
                new.execute_batch("INSERT INTO t (a) VALUES (1)")
            })
            .unwrap()
            .unwrap();
        connection
    }

    #[test]
    fn an_old_database_and_an_empty_one_end_alike() {
        for connection in [filled(&OLD), filled(&NEW)] {
            NEW.apply(&connection, |_| panic!("it was not empty"))
                .unwrap()
                .unwrap();
            let sum: u32 = connection
                .query_row("SELECT sum(a + b) FROM t", [], |row| row.get(0))
                .unwrap();
            assert_eq!((version(&connection).unwrap(), sum), (3, 8));
        }
    }

    #[test]
    fn a_step_that_fails_leaves_the_database_as_it_was() {
        let connection = filled(&OLD);
        assert!(
            Schema {
                steps: &["DELETE FROM t;", "nonsense"],
                ..OLD
            }
            .apply(&connection, |_| Ok(()))
            .is_err()
        );
        let rows: u32 = connection
            .query_row("SELECT count(*) FROM t", [], |row| row.get(0))
            .unwrap();
        assert_eq!((version(&connection).unwrap(), rows), (2, 1));
    }

    #[test]
    fn a_version_that_is_newer_or_was_never_released_is_refused() {
        let connection = filled(&NEW);
        assert_eq!(
            OLD.apply(&connection, |_| Ok(())).unwrap(),
            Err(Unreadable::Newer(3))
        );
        connection.pragma_update(None, "user_version", 1).unwrap();
        assert_eq!(
            OLD.apply(&connection, |_| Ok(())).unwrap(),
            Err(Unreadable::Unreleased(1))
        );
    }
}
