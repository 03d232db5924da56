//! What the agent keeps outside its conversation: notes, which a green run passes on to its
//! playbook, and parked texts.

use std::collections::BTreeMap;
use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use greenlit_core::ids::JobName;
use greenlit_fs::files;
use serde::{Deserialize, Serialize};

const VERSION: u32 = 1;
const MOST_NOTES: usize = 30;
const LONGEST_NOTE: usize = 1000;
const MOST_PARKED: u64 = 64 << 20;

#[derive(Serialize, Deserialize)]
struct Stored {
    version: u32,
    notes: BTreeMap<String, String>,
}

fn checked(name: &str) -> Result<String, String> {
    name.parse::<JobName>()
        .map(|name| name.as_str().to_ascii_lowercase())
        .map_err(|error| error.to_string())
}

pub fn notes(file: &Path) -> Result<BTreeMap<String, String>, String> {
    match fs::read(file).map(|bytes| serde_json::from_str(&encoding_rs::UTF_8.decode(&bytes).0)) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(BTreeMap::new()),
        Ok(Ok(Stored {
            version: ..=VERSION,
            notes,
        })) => Ok(notes),
        _ => Err(format!(
            "the notes in {} are damaged or of a newer version, and are left alone",
            file.display()
        )),
    }
}

/// `None` deletes the note.
pub fn set_note(file: &Path, name: &str, text: Option<&str>) -> Result<String, String> {
    let name = checked(name)?;
    let _turn =
        files::lock_blocking(&file.with_extension("lock")).map_err(|error| error.to_string())?;
    let mut notes = notes(file)?;
    match (notes.remove(&name), text) {
        (None, None) => return Err(format!("there is no note `{name}`")),
        (_, Some(text)) if text.len() > LONGEST_NOTE => {
            return Err(format!("a note has at most {LONGEST_NOTE} bytes"));
        }
        (_, Some(_)) if notes.len() >= MOST_NOTES => {
            return Err(format!("there are {MOST_NOTES} notes already; forget one"));
        }
        _ => notes.extend(text.map(|text| (name, text.to_owned()))),
    }
    let bytes = serde_json::to_vec_pretty(&Stored {
        version: VERSION,
        notes,
    })
    .map_err(|error| error.to_string())?;
    files::write_whole(file, &bytes)
        .map(|()| "Done.".into())
        .map_err(|error| error.to_string())
}

pub struct Stash(pub PathBuf);

impl Stash {
    pub fn park(&self, name: &str, text: &str) -> Result<String, String> {
        let name = checked(name)?;
        if files::size(&self.0) + text.len() as u64 > MOST_PARKED {
            return Err("a run can park at most 64 MiB".into());
        }
        files::write_whole(&self.0.join(&name), text.as_bytes())
            .map_err(|error| error.to_string())?;
        Ok(format!(
            "{} lines are parked as `{name}`.",
            text.lines().count()
        ))
    }

    pub fn text(&self, name: &str) -> Result<String, String> {
        fs::read_to_string(self.0.join(checked(name)?)).map_err(|_| {
            let entries = fs::read_dir(&self.0)
                .into_iter()
                .flatten()
                .flatten()
                .take(50);
            let names: Vec<String> = entries
                .map(|entry| entry.file_name().to_string_lossy().into_owned())
                .collect();
            format!(
                "nothing is parked under that name; there are: {}",
                names.join(", ")
            )
        })
    }
}
