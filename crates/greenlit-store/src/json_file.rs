//! The state folder's versioned JSON files.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use greenlit_error::{Error, Result};
use greenlit_fs::{At, files};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

const VERSION: u64 = 1;

#[derive(Serialize, Deserialize)]
struct Stored<T> {
    version: u64,
    values: T,
}

pub fn load<T: DeserializeOwned + Default>(file: PathBuf) -> Result<T> {
    let bytes = match std::fs::read(&file) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(T::default()),
        read => read.at(&file)?,
    };
    // The parser's own message could quote a secret.
    let damaged = |why: &str| Error::Damaged {
        file: file.clone(),
        why: why.into(),
    };
    let stored =
        serde_json::from_str::<Stored<serde_json::Value>>(&encoding_rs::UTF_8.decode(&bytes).0);
    match stored.map_err(|error| {
        damaged(&format!(
            "line {} is not as greenlit writes it",
            error.line()
        ))
    })? {
        Stored { version, .. } if version > VERSION => Err(Error::Newer { file, version }),
        Stored { values, .. } => {
            serde_json::from_value(values).map_err(|_| damaged("a value is of the wrong kind"))
        }
    }
}

/// Whether a JSON file of the state folder can be read, whatever its format.
pub fn check(file: PathBuf) -> Result<()> {
    let bytes = std::fs::read(&file).at(&file)?;
    match serde_json::from_str::<serde_json::Value>(&encoding_rs::UTF_8.decode(&bytes).0) {
        Ok(_) => Ok(()),
        Err(error) => Err(Error::Damaged {
            file,
            why: format!("line {} is not as greenlit writes it", error.line()),
        }),
    }
}

pub fn store(file: &Path, values: impl Serialize) -> Result<()> {
    Ok(files::write_whole(
        file,
        &serde_json::to_vec_pretty(&Stored {
            version: VERSION,
            values,
        })
        .at(file)?,
    )?)
}
