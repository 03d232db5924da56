//! Finding what is damaged in the state folder, and putting its databases right.

use std::fs;
use std::path::{Path, PathBuf};

use greenlit_core::door::Status;
use greenlit_core::ids::TaskId;
use greenlit_core::money::Spend;
use greenlit_core::record::Request;
use greenlit_core::task::Task;
use greenlit_error::{Error, Loss, Result};
use greenlit_fs::{At, files};
use jiff::{SignedDuration, Timestamp};
use rusqlite::params;
use serde_json::json;

use crate::backups::{Backups, fault_of, was_made, witness_of};
use crate::bills::Bill;
use crate::database::Store;
use crate::home::Home;
use crate::ledger::Charge;
use crate::profile::Profile;
use crate::{caps, json_file, records};

/// The folders whose JSON files are settings or records, each with how far below it they lie.
const JSON_FOLDERS: [(&str, usize); 5] = [
    ("", 0),
    ("keys", 0),
    ("tasks", 1),
    ("grants", 1),
    ("bills", 1),
];
/// A run's money is set aside a little before it starts.
const MARGIN: SignedDuration = SignedDuration::from_hours(1);

pub struct Health {
    pub faults: Vec<Error>,
    /// The time of the newest sound copy of `tasks.db`.
    pub backed_up: Option<Timestamp>,
}

pub enum TasksNow {
    Untouched,
    FromBackup(Timestamp),
    Empty,
}

pub struct Restored {
    pub tasks: TasksNow,
    pub has_rebuilt_index: bool,
    /// The folder that has the damaged `tasks.db`.
    pub kept: Option<PathBuf>,
}

fn fault_of_tasks(home: &Home) -> Result<Option<Loss>> {
    let file = home.tasks();
    let is_witnessed = was_made(&file);
    Ok(fault_of(&file)?.filter(|how| is_witnessed || matches!(how, Loss::Damaged(_))))
}

/// One that is gone or empty is rebuilt when it is next opened.
fn fault_of_index(home: &Home) -> Result<Option<Loss>> {
    Ok(fault_of(&home.index())?.filter(|how| matches!(how, Loss::Damaged(_))))
}

fn json_files(dir: &Path, depth: usize) -> Vec<PathBuf> {
    let paths = fs::read_dir(dir)
        .into_iter()
        .flatten()
        .flatten()
        .map(|entry| entry.path());
    match depth {
        0 => paths
            .filter(|path| path.extension().is_some_and(|end| end == "json"))
            .collect(),
        _ => paths.flat_map(|dir| json_files(&dir, depth - 1)).collect(),
    }
}

/// Reads both databases through, and each file of settings.
pub fn examine(home: &Home) -> Health {
    let mut faults = Vec::new();
    let tasks = fault_of_tasks(home).map(|how| {
        how.map(|how| Error::StoreLost {
            file: home.tasks(),
            how,
        })
    });
    let index = fault_of_index(home).map(|how| {
        how.map(|how| Error::IndexLost {
            file: home.index(),
            how,
        })
    });
    faults.extend(
        [tasks, index]
            .into_iter()
            .filter_map(|found| found.unwrap_or_else(Some)),
    );
    for (folder, depth) in JSON_FOLDERS {
        let files = json_files(&home.root().join(folder), depth);
        faults.extend(
            files
                .into_iter()
                .filter_map(|file| json_file::check(file).err()),
        );
    }
    let backed_up = Backups::of(&home.tasks())
        .newest_sound()
        .ok()
        .flatten()
        .map(|(_, at)| at);
    Health { faults, backed_up }
}

/// Replaces whichever database is damaged, and leaves a sound one alone. With `is_afresh`, no
/// backup is used.
pub fn restore(profile: &Profile, is_afresh: bool) -> Result<Restored> {
    profile.as_owner()?;
    let home = &profile.home;
    let file = home.tasks();
    let backups = Backups::of(&file);
    let _turn = backups.lock()?;
    let has_rebuilt_index = fault_of_index(home)?.is_some();
    if has_rebuilt_index {
        with_its_journal(&home.index())
            .iter()
            .try_for_each(|file| files::remove(file))?;
    }
    let Some(how) = fault_of_tasks(home)? else {
        return Ok(Restored {
            tasks: TasksNow::Untouched,
            has_rebuilt_index,
            kept: None,
        });
    };
    let backup = if is_afresh {
        None
    } else {
        backups.newest_sound()?
    };
    if backup.is_none() && !is_afresh {
        return Err(Error::refused(
            format!(
                "{} {how}, and there is no sound backup of it",
                file.display()
            ),
            "put a copy of your own in its place; or go on without its tasks, projects, playbooks and schedule: \
            greenlit restore --empty",
        ));
    }

    // It is made whole beside its place, so that no command sees it with money missing.
    let scratch = tempfile::tempdir_in(home.root()).at(home.root())?;
    let draft = scratch.path().join("tasks.db");
    if let Some((copy, _)) = &backup {
        fs::copy(copy, &draft).at(copy)?;
    }
    let store = Store::open(draft.clone(), String::new())?;
    caps::count_this_month(&profile.home, &store)?;
    if let Some((_, at)) = &backup {
        charge_since(profile, &store, *at)?;
    }
    drop(store);
    fs::File::open(&draft)
        .and_then(|draft| draft.sync_all())
        .at(&draft)?;
    if is_afresh {
        backups.retire()?;
    }
    files::write_whole(&witness_of(&file), b"")?;
    let kept = backups.keep("damaged", &with_its_journal(&file))?;
    fs::rename(&draft, &file).at(&file)?;
    home.stir();
    let tasks = backup.map_or(TasksNow::Empty, |(_, at)| TasksNow::FromBackup(at));
    Ok(Restored {
        tasks,
        has_rebuilt_index,
        kept,
    })
}

/// SQLite would roll a journal that stayed behind into the next file of that name.
fn with_its_journal(database: &Path) -> [PathBuf; 2] {
    [database.to_owned(), database.with_extension("db-journal")]
}

/// Takes from the budgets of tasks and projects what was spent after the backup was made.
fn charge_since(profile: &Profile, store: &Store, backed_up: Timestamp) -> Result<()> {
    for summary in records::runs_since(&profile.home, backed_up - MARGIN)? {
        let run = records::show(&profile.home, &summary.run)?;
        let request = &run.state.request;
        let Some(terms) = &request.task else { continue };
        let (reserved, spend) = match run.status {
            Status::Running => (request.job.budget, Spend::UNKNOWN),
            _ => (run.state.cost_at_most(), run.state.spend()),
        };
        let charge = Charge {
            run: summary.run,
            tasks: Vec::new(),
            reserved,
            spend: Some(spend),
            project: None,
        };
        enter(store, &terms.task, Some(request), charge)?;
    }
    for bill in Bill::all_since(&profile.home, backed_up)? {
        if let Some(task) = &bill.task {
            enter(
                store,
                task,
                None,
                Charge {
                    spend: bill.spend.or(Some(Spend::UNKNOWN)),
                    ..bill.charge()
                },
            )?;
        }
    }
    Ok(())
}

/// A charge that the backup has stays as it is. An item's task may be newer than the backup, and
/// its project still pays.
fn enter(store: &Store, id: &TaskId, request: Option<&Request>, mut charge: Charge) -> Result<()> {
    charge.tasks = store
        .bodies::<Task>("tasks WHERE id = ?1", [id.as_str()])?
        .pop()
        .map(|task| task.above)
        .unwrap_or_default();
    charge.tasks.push(id.clone());
    let of_the_task = "(SELECT json_quote(repo || '/' || (tasks.body ->> '$.part.project')) AS body FROM tasks WHERE id = ?1)";
    charge.project = store
        .bodies::<Option<String>>(of_the_task, [id.as_str()])?
        .pop()
        .flatten();
    if let (None, Some((request, item))) = (
        &charge.project,
        request.and_then(|request| Some((request, request.item()?))),
    ) {
        let of_the_item = "(SELECT json_quote(repo || '/' || projects.id) AS body \
            FROM projects, json_tree(projects.body, '$.signed.plan.rounds') AS node \
            WHERE projects.body ->> '$.repo' = ?1 AND node.key = 'id' AND node.atom = ?2)";
        charge.project = store
            .bodies(
                of_the_item,
                [&request.repo.to_string_lossy(), item.as_str()],
            )?
            .pop();
    }
    let values = params![
        charge.run.as_str(),
        charge.tasks[0].as_str(),
        json!(charge).to_string()
    ];
    store
        .execute(
            "INSERT INTO charges VALUES (?1, ?2, ?3) ON CONFLICT (run) DO NOTHING",
            values,
        )
        .map(drop)
}
