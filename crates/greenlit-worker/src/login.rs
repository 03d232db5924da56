//! Lending a CLI's stored login to one turn, and bringing a refreshed one back.
//!
//! A refresh token works once. If the turn's refresh were thrown away with its home, the user would
//! be logged out.

pub(crate) mod in_place;
mod store;

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::OwnedFd;
use std::path::Path;

use rustix::fs::{AtFlags, Mode, OFlags};
use serde_json::{Map, Value};

pub(crate) use store::Store;

const LARGEST: u64 = 64 << 10;

/// How a CLI lays out its login. Fields are JSON pointers.
#[derive(Clone)]
pub(crate) struct Format {
    pub file: &'static str,
    /// The top-level keys that make up the login. The rest of the document stays with the user.
    pub keys: Vec<String>,
    /// A login has at least one of these.
    pub secrets: Vec<String>,
    /// What a refresh replaces. Nothing else is ever copied back.
    pub renewed: Vec<String>,
    /// Whether the second login is a later one of the first's account, as far as the format can
    /// tell.
    pub succeeds: fn(&Value, &Value) -> bool,
}

impl Format {
    pub(crate) fn new(
        file: &'static str,
        [keys, secrets, renewed]: [&[&str]; 3],
        succeeds: fn(&Value, &Value) -> bool,
    ) -> Self {
        let [keys, secrets, renewed] =
            [keys, secrets, renewed].map(|list| list.iter().map(|one| (*one).to_owned()).collect());
        Self {
            file,
            keys,
            secrets,
            renewed,
            succeeds,
        }
    }

    fn secrets_in(&self, document: &Value) -> Vec<String> {
        let values = self
            .secrets
            .iter()
            .filter_map(|field| document.pointer(field)?.as_str());
        values
            .filter(|value| !value.is_empty())
            .map(str::to_owned)
            .collect()
    }

    /// `onto` with the renewed fields of `from`, provided that each keeps its type and could be a
    /// token.
    fn renew(&self, onto: &Value, from: &Value) -> Option<Value> {
        let mut renewed = onto.clone();
        for field in &self.renewed {
            let Some(old) = renewed.pointer_mut(field).filter(|old| !old.is_null()) else {
                continue;
            };
            let new = from.pointer(field)?;
            let fits = match new.as_str() {
                Some(text) => {
                    old.is_string()
                        && !text.is_empty()
                        && text.bytes().all(|byte| byte.is_ascii_graphic())
                }
                None => old.is_number() && new.is_number(),
            };
            *old = fits.then(|| new.clone())?;
        }
        Some(renewed)
    }
}

/// A login as it stood in the user's store.
pub(crate) struct Login {
    format: Format,
    store: Store,
    document: Value,
}

impl Login {
    /// The login in the first store that has one.
    pub(crate) fn find(format: &Format, stores: impl IntoIterator<Item = Store>) -> Option<Self> {
        stores.into_iter().find_map(|store| {
            let whole = store.read()?;
            let kept = format
                .keys
                .iter()
                .filter_map(|key| Some((key.clone(), whole.get(key)?.clone())));
            let document = Value::Object(kept.collect::<Map<_, _>>());
            (!format.secrets_in(&document).is_empty()).then(|| Self {
                format: format.clone(),
                store,
                document,
            })
        })
    }

    pub(crate) fn secrets(&self) -> Vec<String> {
        self.format.secrets_in(&self.document)
    }

    /// Puts a copy in `folder`, which no worker has had yet.
    pub(crate) fn lend(self, folder: &Path) -> io::Result<Loan> {
        let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        let folder = rustix::fs::open(folder, flags, Mode::empty())?;
        let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
        let copy = rustix::fs::openat(&folder, self.format.file, flags, Mode::RUSR | Mode::WUSR)?;
        File::from(copy).write_all(self.document.to_string().as_bytes())?;
        Ok(Loan {
            seen: self.document.clone(),
            login: self,
            folder,
        })
    }
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum Kept {
    #[error("the turn changed its copy of the login, but not by refreshing it; yours is untouched")]
    NotARefresh,
    #[error("the turn refreshed its copy of the login, but yours changed meanwhile and is kept")]
    Superseded,
    #[error(
        "the turn refreshed the login, but it could not be saved ({0}); you may have to log in again"
    )]
    Unsaved(#[from] io::Error),
}

/// A change that the turn made to its copy.
pub(crate) struct Change {
    pub secrets: Vec<String>,
    pub saved: Result<(), Kept>,
}

/// A login's copy in a turn's hands. Dropping it removes the copy.
pub(crate) struct Loan {
    login: Login,
    /// Held open, so that swapping the folder for a link cannot make greenlit read or delete
    /// elsewhere.
    folder: OwnedFd,
    seen: Value,
}

impl Loan {
    /// Looks for a change to the copy, and saves it in the user's store if it is a refresh.
    pub(crate) fn collect(&mut self) -> Option<Change> {
        self.seen = self.copy().filter(|copy| *copy != self.seen)?;
        Some(Change {
            secrets: self.login.format.secrets_in(&self.seen),
            saved: self.save(),
        })
    }

    fn copy(&self) -> Option<Value> {
        let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
        let file = File::from(
            rustix::fs::openat(&self.folder, self.login.format.file, flags, Mode::empty()).ok()?,
        );
        file.metadata().ok().filter(|found| found.is_file())?;
        let mut bytes = Vec::new();
        file.take(LARGEST).read_to_end(&mut bytes).ok()?;
        serde_json::from_slice(&bytes).ok()
    }

    fn save(&mut self) -> Result<(), Kept> {
        let Login {
            format,
            store,
            document: lent,
        } = &mut self.login;
        let refreshed = format.renew(lent, &self.seen).ok_or(Kept::NotARefresh)?;
        if refreshed == *lent {
            return Ok(());
        }
        if !(format.succeeds)(lent, &self.seen) {
            return Err(Kept::NotARefresh);
        }
        let unchanged = |stored: &Value| format.secrets_in(stored) == format.secrets_in(lent);
        let stored = store.read().filter(unchanged).ok_or(Kept::Superseded)?;
        store.write(&format.renew(&stored, &refreshed).ok_or(Kept::Superseded)?)?;
        *lent = refreshed;
        Ok(())
    }
}

impl Drop for Loan {
    fn drop(&mut self) {
        match rustix::fs::unlinkat(&self.folder, self.login.format.file, AtFlags::empty()) {
            Ok(()) | Err(rustix::io::Errno::NOENT) => {}
            Err(error) => tracing::warn!("removing the turn's copy of the login failed: {error}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::os::unix::fs::{PermissionsExt, symlink};
    use std::path::PathBuf;

    use serde_json::json;

    use super::*;

    fn format() -> Format {
        let is_later = |old: &Value, new: &Value| {
            new["login"]["expires"].as_u64() > old["login"]["expires"].as_u64()
        };
        Format::new(
            "login.json",
            [
                &["login"],
                &["/login/token"],
                &["/login/token", "/login/expires"],
            ],
            is_later,
        )
    }

    struct Lent {
        loan: Loan,
        own: PathBuf,
        copy: PathBuf,
        root: tempfile::TempDir,
    }

    fn login(token: &str, expires: u64) -> Value {
        json!({"login": {"token": token, "expires": expires, "plan": "small"}, "other": "stays home"})
    }

    fn write(path: &Path, document: &Value) {
        fs::write(path, document.to_string()).unwrap();
    }

    fn read(path: &Path) -> Value {
        serde_json::from_slice(&fs::read(path).unwrap()).unwrap()
    }

    fn lent() -> Lent {
        let root = tempfile::tempdir().unwrap();
        let own = root.path().join("login.json");
        let turn = root.path().join("turn");
        write(&own, &login("first", 1));
        fs::create_dir(&turn).unwrap();
        let loan = Login::find(&format(), [Store::File(own.clone())])
            .unwrap()
            .lend(&turn)
            .unwrap();
        Lent {
            loan,
            own,
            copy: turn.join("login.json"),
            root,
        }
    }

    #[test]
    fn a_turn_gets_the_login_alone_and_only_while_it_lasts() {
        let Lent {
            mut loan,
            copy,
            root: _root,
            ..
        } = lent();
        assert_eq!(
            read(&copy),
            json!({"login": {"token": "first", "expires": 1, "plan": "small"}})
        );
        assert_eq!(
            fs::metadata(&copy).unwrap().permissions().mode() & 0o777,
            0o600
        );
        assert!(loan.collect().is_none());
        drop(loan);
        assert!(!copy.exists());
    }

    #[test]
    fn each_refresh_comes_back_and_brings_nothing_with_it() {
        let mut lent = lent();
        for (token, expires) in [("second", 2), ("third", 3)] {
            write(
                &lent.copy,
                &json!({"login": {"token": token, "expires": expires, "plan": "big"}, "other": "x"}),
            );
            let change = lent.loan.collect().unwrap();
            change.saved.unwrap();
            assert_eq!(change.secrets, [token]);
            assert_eq!(read(&lent.own), login(token, expires));
        }
        assert_eq!(
            fs::metadata(&lent.own).unwrap().permissions().mode() & 0o777,
            0o600
        );
    }

    #[test]
    fn a_copy_that_is_emptied_misshapen_or_older_does_not_come_back() {
        let mut lent = lent();
        let misshapen = json!({"login": {"token": {"a": 1}, "expires": 2}});
        for changed in [
            json!({}),
            login("", 2),
            login("two\nlines", 2),
            login("older", 0),
            misshapen,
        ] {
            write(&lent.copy, &changed);
            assert!(
                matches!(lent.loan.collect().unwrap().saved, Err(Kept::NotARefresh)),
                "{changed}"
            );
            assert_eq!(read(&lent.own), login("first", 1));
        }
    }

    #[test]
    fn a_refresh_undoes_neither_a_newer_login_nor_a_logout() {
        let mut lent = lent();
        write(&lent.own, &login("newer", 2));
        write(&lent.copy, &login("second", 3));
        assert!(matches!(
            lent.loan.collect().unwrap().saved,
            Err(Kept::Superseded)
        ));
        assert_eq!(read(&lent.own), login("newer", 2));

        fs::remove_file(&lent.own).unwrap();
        write(&lent.copy, &login("third", 4));
        assert!(matches!(
            lent.loan.collect().unwrap().saved,
            Err(Kept::Superseded)
        ));
        assert!(!lent.own.exists());
    }

    #[test]
    fn a_link_in_place_of_the_copy_is_not_followed() {
        let mut lent = lent();
        let elsewhere = lent.root.path().join("elsewhere.json");
        write(&elsewhere, &login("another", 9));
        fs::remove_file(&lent.copy).unwrap();
        symlink(&elsewhere, &lent.copy).unwrap();
        assert!(lent.loan.collect().is_none());
    }

    #[test]
    fn a_link_in_place_of_the_folder_cannot_delete_the_users_login() {
        let Lent {
            loan, own, root, ..
        } = lent();
        fs::rename(root.path().join("turn"), root.path().join("moved")).unwrap();
        symlink(root.path(), root.path().join("turn")).unwrap();
        drop(loan);
        assert!(own.exists());
        assert!(!root.path().join("moved/login.json").exists());
    }
}
