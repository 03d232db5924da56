//! A slot, and the warm layer that `setup` builds in it.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use greenlit_core::event::Step;
use greenlit_core::ids::Digest;
use greenlit_core::outcome::Outcome;
use greenlit_core::record::Backend;
use greenlit_core::text;
use greenlit_fs::At;
use greenlit_gate::{Rights, is_same_to_setup};
use greenlit_git::{Furnishings, Trace, Workspace, rebase_warm};

use crate::live_run::LiveRun;
use crate::setup::Install;
use crate::stop::Stop;

pub async fn lease(run: &LiveRun<'_>) -> Result<Workspace, Stop> {
    // A task goes back and forth between two baselines, and is best served by a slot for each.
    let kin = kin(run).filter(|_| run.request.task.is_none());
    lease_for(run, &warm_key(run), kin.as_ref()).await
}

/// Of the slot that MCP servers run in. No close builds anything there.
pub(crate) fn servers_key(run: &LiveRun<'_>) -> Digest {
    Digest::of(format!("servers {}", warm_key(run)))
}

pub(crate) async fn lease_for(
    run: &LiveRun<'_>,
    key: &Digest,
    kin: Option<&Digest>,
) -> Result<Workspace, Stop> {
    run.step(Step::Workspace);
    let host = run.host;
    let job = &run.request.job;
    fs::create_dir_all(&host.logs).at(&host.logs)?;
    for name in job
        .variables()
        .filter(|name| host.variables.get(name).is_none())
    {
        run.note(format!(
            "The job names the variable {name}, which is not set."
        ));
    }
    for path in job.read.iter().filter(|path| run.readable(path).is_none()) {
        run.note(format!(
            "`read` names {path}, which does not exist or must stay hidden."
        ));
    }
    for path in job
        .host_sockets
        .iter()
        .filter(|path| run.socket(path).is_none())
    {
        run.note(format!(
            "`hostSockets` names {path}, which is not a socket here."
        ));
    }
    let open = host
        .toolchains
        .env
        .get("PATH")
        .map(|path| std::env::split_paths(path).collect::<Vec<_>>())
        .unwrap_or_default();
    let mut closed = host.variables.path();
    closed.retain(|dir| dir.is_dir() && dir.starts_with(host.repo.root()) && !open.contains(dir));
    if let Some(folders) = text::some_paths(&closed) {
        run.note(format!(
            "Your checkout is hidden, so PATH goes without {folders}. A command can name the workspace's own."
        ));
    }
    for gaps in &host.surroundings.gaps {
        if let Some(paths) = text::some_paths(&gaps.submodules) {
            run.note(format!("Submodules are empty: {paths}. `git submodule update --init --recursive` fetches them."));
        }
        if let Some(paths) = text::some_paths(&gaps.large_files) {
            run.note(format!(
                "LFS files are only pointers: {paths}. `git lfs pull` fetches them."
            ));
        }
    }
    let slot = host.slots.lease(&host.repo.id(), key, kin)?;
    let furnishings = Furnishings {
        readable: job
            .read
            .iter()
            .filter_map(|path| run.readable(path))
            .collect(),
        home_files: host.home_files.clone(),
        needs_short_tmp: host.sandbox.enforcement().backend != Backend::Bubblewrap,
    };
    let workspace = Workspace::open(slot, host.repo, &run.request.baseline, furnishings).await?;
    let mut commits = run.recorder.read(|state| {
        let newest = state.candidate.iter().map(|candidate| &candidate.commit);
        [&run.request.seed, state.checkpoint()]
            .into_iter()
            .chain(newest)
            .cloned()
            .collect::<Vec<_>>()
    });
    commits.dedup();
    for commit in &commits {
        workspace.fetch(commit).await?;
    }
    Ok(workspace)
}

/// Starts a warm layer from that of an earlier commit, if `setup` reads nothing that has changed since. Says whether
/// it did.
pub async fn rebase(run: &LiveRun<'_>, workspace: &mut Workspace) -> Result<bool, Stop> {
    let Some(kin) = kin(run) else {
        return Ok(false);
    };
    let Some((commit, trace)) = greenlit_git::earlier_warmth(workspace, &kin).await else {
        return Ok(false);
    };
    let is_same = is_same_to_setup(
        &run.request.job,
        workspace,
        &trace,
        &workspace.list(&commit).await?,
    )
    .await?;
    if is_same {
        rebase_warm(workspace, &commit).await?;
    }
    Ok(is_same)
}

/// All that `setup` has, but for the commit. `None` where there is none to be spared.
fn kin(run: &LiveRun<'_>) -> Option<Digest> {
    let is_spared = run.request.job.setup.is_some() && run.baseline_rights() == Rights::Full;
    is_spared.then(|| Digest::of(inputs(run).to_string()))
}

/// Starts a warm layer: the baseline, after `setup`.
pub async fn build(run: &LiveRun<'_>, workspace: &mut Workspace) -> Result<(), Stop> {
    let job = &run.request.job;
    workspace.begin_warm(&job.carry).await?;
    if !workspace.tree().join(&job.workdir).is_dir() {
        return Err(Stop::Red(
            Outcome::SetupRed,
            format!("`workdir` names {}, which is not committed.", job.workdir),
        ));
    }
    let mut trace = Trace::default();
    if let Some(line) = &job.setup {
        run.step(Step::Setup);
        let files = workspace.list(&run.request.baseline).await?;
        let mut install = Install {
            rights: run.baseline_rights(),
            watched: Some(&files),
            ..Install::new("setup", line, workspace)
        };
        if install.rights == Rights::Confined {
            install.downloads = workspace.copy_of_downloads().await?;
        }
        trace = install
            .run(run, workspace)
            .await?
            .map_err(|said| Stop::Red(Outcome::SetupRed, said))?;
    }
    if let Some(paths) = text::some_paths(&workspace.note_setup(trace, kin(run).as_ref()).await?) {
        run.note(format!(
            "`setup` changes tracked files: {paths}. The checks see that, and no commit has it."
        ));
    }
    Ok(())
}

/// Everything that the warm layer is made from.
pub(crate) fn warm_key(run: &LiveRun<'_>) -> Digest {
    // A project's items share a layer, or each would run `setup` again.
    let shared = run
        .request
        .job
        .close
        .iter()
        .filter(|stage| run.request.item().is_none() || !stage.is_an_items());
    let close: Vec<_> = shared.map(|stage| (&stage.cmd, stage.network)).collect();
    let is_confined = run.baseline_rights() == Rights::Confined;
    Digest::of(
        serde_json::json!([3, run.request.baseline, close, is_confined, inputs(run)]).to_string(),
    )
}

/// Everything around a stage that its result can depend on, but for the baseline.
pub fn environment(run: &LiveRun<'_>) -> Digest {
    let read: Vec<_> = run
        .request
        .job
        .read
        .iter()
        .map(|path| run.readable(path).map(|path| stamp(&path)))
        .collect();
    // Another build of greenlit may read a runner's report differently.
    let reader = std::env::current_exe()
        .and_then(fs::metadata)
        .ok()
        .map(written);
    Digest::of(serde_json::json!([run.host.repo.id(), read, reader, inputs(run)]).to_string())
}

fn inputs(run: &LiveRun<'_>) -> serde_json::Value {
    let job = &run.request.job;
    let host = run.host;
    let carried: Vec<Digest> = job
        .carry
        .iter()
        .map(|path| stamp(&host.repo.root().join(path)))
        .collect();
    // A folder's time changes when a program in it is installed, upgraded or removed.
    let programs: Vec<_> = host
        .variables
        .path()
        .iter()
        .map(|dir| dir.metadata().ok().map(written))
        .collect();
    let named: Vec<_> = run.named_variables().collect();
    let from_job = (
        &job.setup,
        &job.carry,
        carried,
        &job.workdir,
        &job.read,
        named,
        job.sets_ci,
    );
    let from_host = (
        &host.toolchains.env,
        programs,
        &host.home_files,
        &host.editable,
        run.host.sandbox.enforcement(),
    );
    let registries = (
        &host.surroundings.registries.variables,
        &host.surroundings.registries.npmrc,
    );
    serde_json::json!([
        from_job,
        from_host,
        registries,
        format!("{:?}", host.surroundings.gaps)
    ])
}

fn written(meta: fs::Metadata) -> (u64, i64, i64) {
    (meta.len(), meta.mtime(), meta.mtime_nsec())
}

/// Changes when anything at or under the path does.
fn stamp(path: &Path) -> Digest {
    let below = |entry: fs::DirEntry| match entry.metadata() {
        Ok(meta) if meta.is_dir() => format!("{:?} {}", entry.file_name(), stamp(&entry.path())),
        meta => format!("{:?} {:?}", entry.file_name(), meta.ok().map(written)),
    };
    let mut entries: Vec<String> = fs::read_dir(path)
        .into_iter()
        .flatten()
        .flatten()
        .map(below)
        .collect();
    entries.sort();
    Digest::of(format!(
        "{:?} {entries:?}",
        path.metadata().ok().map(written)
    ))
}
