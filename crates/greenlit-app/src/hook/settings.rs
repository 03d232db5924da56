//! Putting greenlit's hooks into an agent's settings, and taking them out again.

use std::collections::BTreeMap;
use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use greenlit_core::ids::Digest;
use greenlit_core::text::quoted;
use greenlit_error::{Error, Result};
use greenlit_fs::{At, files};
use greenlit_store::{Owner, json_file};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::agents::Agent;

/// How long the gate may take over one turn, in seconds.
pub const LIMIT: u64 = 3300;
/// The agent's own limit is later, so that greenlit can still say that it has no verdict.
const GRACE: u64 = 300;
const MARK: &str = greenlit_worker::HOOK_MARK;

/// A file as it was before the hooks, to be put back if nothing else has changed it since.
#[derive(Serialize, Deserialize)]
struct Before {
    text: Option<String>,
    written: Digest,
}

pub struct Settings<'a> {
    owner: Owner<'a>,
    agent: &'a Agent,
    /// With links followed, since settings are often kept in a repository of dotfiles.
    pub path: PathBuf,
    text: Option<String>,
    values: Map<String, Value>,
}

fn is_ours(hook: &Value) -> bool {
    hook["command"]
        .as_str()
        .is_some_and(|command| command.contains(MARK) && command.contains(" --within "))
}

/// Says whether there were any. What held only those goes with them.
fn take_ours(values: &mut Map<String, Value>) -> bool {
    let Some(Value::Object(events)) = values.get_mut("hooks") else {
        return false;
    };
    let mut had_any = false;
    events.retain(|_, groups| {
        let Value::Array(groups) = groups else {
            return true;
        };
        let count = groups.len();
        groups.retain_mut(|group| {
            let Some(Value::Array(hooks)) = group.get_mut("hooks") else {
                return true;
            };
            let taken = hooks.extract_if(.., |hook| is_ours(hook)).count();
            had_any |= taken > 0;
            taken == 0 || !hooks.is_empty()
        });
        groups.len() == count || !groups.is_empty()
    });
    if had_any && events.is_empty() {
        values.shift_remove("hooks");
    }
    had_any
}

impl<'a> Settings<'a> {
    /// Unless they are to be installed, a file that has none of the hooks need not be valid.
    pub fn read(owner: Owner<'a>, agent: &'a Agent, to_install: bool) -> Result<Self> {
        let path = agent
            .settings(&owner.profile().variables)
            .ok_or_else(|| Error::refused("there is no home folder", "set HOME"))?;
        let path = path.canonicalize().unwrap_or(path);
        let text = match fs::read_to_string(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => None,
            read => Some(read.at(&path)?),
        };
        let json = text
            .as_deref()
            .map(|text| text.trim_start_matches('\u{feff}').trim())
            .filter(|json| !json.is_empty() && (to_install || json.contains(MARK)));
        // The parser's own message could quote a secret.
        let values = serde_json::from_str(json.unwrap_or("{}")).map_err(|error| {
            let what = format!(
                "{} is not a plain JSON object, at line {}",
                path.display(),
                error.line()
            );
            Error::refused(
                what,
                "mend it, or take its comments out; nothing was changed",
            )
        })?;
        Ok(Self {
            owner,
            agent,
            path,
            text,
            values,
        })
    }

    pub fn has_the_hooks(&self) -> bool {
        take_ours(&mut self.values.clone())
    }

    pub fn install(&self, program: &Path) -> Result<()> {
        let mut values = self.values.clone();
        let had_them = take_ours(&mut values);
        let command = format!(
            "{}{MARK}{} --within {LIMIT}",
            quoted(program),
            self.agent.name
        );
        let hook = json!({ "type": "command", "command": command, "timeout": (LIMIT + GRACE) * self.agent.units_in_a_second });
        for event in self.agent.events {
            let events = values.entry("hooks").or_insert(json!({})).as_object_mut();
            let groups =
                events.and_then(|events| events.entry(event).or_insert(json!([])).as_array_mut());
            let odd = || {
                Error::refused(
                    format!(
                        "`hooks` in {} is not as {} reads it",
                        self.path.display(),
                        self.agent.title
                    ),
                    "mend it first",
                )
            };
            groups.ok_or_else(odd)?.push(json!({ "hooks": [hook] }));
        }
        let text = format!("{:#}\n", Value::Object(values));
        let before = if had_them {
            self.before()?
        } else {
            Some(self.text.clone())
        };
        self.keep(before.map(|before| Before {
            text: before,
            written: Digest::of(&text),
        }))?;
        self.write(&text)
    }

    /// Says whether they were there.
    pub fn remove(&self) -> Result<bool> {
        let mut values = self.values.clone();
        if !take_ours(&mut values) {
            return Ok(false);
        }
        match self.before()? {
            Some(Some(text)) => self.write(&text)?,
            Some(None) => fs::remove_file(&self.path).at(&self.path)?,
            None => self.write(&format!("{:#}\n", Value::Object(values)))?,
        }
        self.keep(None).map(|()| true)
    }

    fn kept(&self) -> Result<BTreeMap<PathBuf, Before>> {
        json_file::load(self.owner.profile().home.settings_before_hooks())
    }

    /// `None` where the file has changed since greenlit wrote it.
    fn before(&self) -> Result<Option<Option<String>>> {
        let now = Digest::of(self.text.as_deref().unwrap_or_default());
        Ok(self
            .kept()?
            .remove(&self.path)
            .filter(|before| before.written == now)
            .map(|before| before.text))
    }

    fn keep(&self, before: Option<Before>) -> Result<()> {
        let mut kept = self.kept()?;
        kept.remove(&self.path);
        kept.extend(before.map(|before| (self.path.clone(), before)));
        json_file::store(&self.owner.profile().home.settings_before_hooks(), kept)
    }

    fn write(&self, text: &str) -> Result<()> {
        let mode = fs::metadata(&self.path).map(|meta| meta.permissions());
        files::write_whole(&self.path, text.as_bytes())?;
        Ok(mode
            .map_or(Ok(()), |mode| fs::set_permissions(&self.path, mode))
            .at(&self.path)?)
    }
}
