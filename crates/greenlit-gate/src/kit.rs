//! Putting the runners' hooks around a stage, and collecting the reports that they leave.
//!
//! Each runner is reached through what it reads from its surroundings: a variable, a script, or a
//! shim on `PATH`.

use std::fs::{self, File, Permissions};
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::task::{Context, Poll};
use std::time::Duration;

use greenlit_ecosystem::entry::{Hook, Surroundings};
use greenlit_ecosystem::home;
use greenlit_ecosystem::reports::LARGEST_REPORT;
use greenlit_fs::{At, files};
use greenlit_git::{Result, Workspace};
use greenlit_sandbox::Policy;
use tokio::net::unix::pipe;

use crate::stage::StageRequest;

/// The folder of the hooks' scripts, which a stage can read but not change.
pub struct Kit {
    dir: PathBuf,
    /// Files that a hook had put into the tree.
    laid: Vec<PathBuf>,
    pipes: Vec<ReportPipe>,
}

fn hooks() -> impl Iterator<Item = &'static Hook> {
    greenlit_ecosystem::ALL.iter().map(|entry| &entry.hook)
}

impl Kit {
    pub fn install(
        workspace: &Workspace,
        workdir: &Path,
        policy: &mut Policy,
        request: StageRequest<'_>,
        has_own_report: bool,
    ) -> Result<Self> {
        let dir = workspace.gate_folder();
        let path = policy.env.get("PATH").cloned().unwrap_or_default();
        let mut first_on_path = String::new();
        for (program, lines) in hooks().flat_map(|hook| hook.shims) {
            if home::is_on_path(policy, program) {
                write_script(&dir.join(program).join(program), &Hook::shim(lines))?;
                first_on_path += &format!("{}:", dir.join(program).display());
            }
        }
        for (name, text) in hooks().flat_map(|hook| hook.files) {
            write_script(&dir.join(name), text)?;
        }
        home::lay_files(policy, &workspace.home())?;
        write_request(&dir, request)?;
        files::make_empty(&dir.join("reports"))?;
        let pipes = hooks()
            .filter_map(|hook| hook.pipe)
            .map(|name| ReportPipe::open(&dir, name))
            .collect::<Result<_>>()?;

        policy.read.push(dir.clone());
        policy.write.push(dir.join("reports"));
        policy.set(
            "PATH",
            format!("{first_on_path}{}:{path}", dir.join("bin").display()),
        );
        let mut stage = Surroundings {
            kit: &dir,
            workspace,
            workdir,
            policy,
            has_own_report,
            laid: Vec::new(),
        };
        for hook in hooks() {
            hook.variables
                .iter()
                .for_each(|(name, value)| stage.policy.set(name, value));
            (hook.prepare)(&mut stage);
        }
        let mut laid = Vec::new();
        for (file, text) in stage.laid {
            workspace.lay(&file, text.as_bytes(), false)?;
            laid.push(file);
        }
        Ok(Self { dir, laid, pipes })
    }

    /// Runs a stage, copying what is written to the pipes as it comes.
    pub async fn during<T>(&mut self, stage: impl Future<Output = T>) -> Result<T> {
        let mut stage = std::pin::pin!(stage);
        std::future::poll_fn(|context| {
            let Poll::Ready(result) = stage.as_mut().poll(context) else {
                self.pipes
                    .iter_mut()
                    .try_for_each(|pipe| pipe.copy_while_ready(context))?;
                return Poll::Pending;
            };
            Poll::Ready(
                self.pipes
                    .iter_mut()
                    .try_for_each(ReportPipe::copy_the_rest)
                    .map(|()| result),
            )
        })
        .await
    }

    /// The time since the first test binary started, for a runner that builds those.
    pub fn since_the_build(&self) -> Option<Duration> {
        self.dir
            .join("reports/built")
            .symlink_metadata()
            .ok()?
            .modified()
            .ok()?
            .elapsed()
            .ok()
    }

    /// Takes the kit out of the tree, and gives the plain files that the runners wrote, in request.
    pub fn remove(self, workspace: &Workspace) -> Result<Vec<PathBuf>> {
        self.laid
            .iter()
            .try_for_each(|file| workspace.take_away(file))?;
        let entries = fs::read_dir(self.dir.join("reports"))
            .into_iter()
            .flatten()
            .flatten();
        let plain = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_file()));
        let mut reports: Vec<PathBuf> = plain
            .map(|entry| entry.path())
            .chain(self.pipes.into_iter().map(|pipe| pipe.path))
            .collect();
        reports.sort();
        Ok(reports)
    }
}

fn write_script(file: &Path, text: &str) -> Result<()> {
    if fs::read(file).ok().as_deref() != Some(text.as_bytes()) {
        files::write_whole(file, text.as_bytes())?;
        fs::set_permissions(file, Permissions::from_mode(0o755)).at(file)?;
    }
    Ok(())
}

/// Tells the hooks which tests to run, whether to forgive failing ones, and whether there are probes.
fn write_request(
    dir: &Path,
    StageRequest {
        only,
        forgives,
        probing,
        ..
    }: StageRequest<'_>,
) -> Result<()> {
    let pattern: Vec<String> = only
        .iter()
        .map(|name| name.replace(|c: char| !c.is_alphanumeric() && c != '_', "."))
        .collect();
    for (name, lines) in [("only", only.join("\n")), ("only.re", pattern.join("|"))] {
        fs::write(
            dir.join(name),
            if only.is_empty() { lines } else { lines + "\n" },
        )
        .at(dir)?;
    }
    match probing {
        Some(probing) => fs::write(dir.join("probing"), probing.seed.to_string()).at(dir)?,
        None => files::remove(&dir.join("probing"))?,
    }
    let records = probing.is_some_and(|probing| probing.records);
    for (name, is_set) in [("forgiving", forgives), ("recording", records)] {
        match is_set {
            true => fs::write(dir.join(name), "").at(dir)?,
            false => files::remove(&dir.join(name))?,
        }
    }
    Ok(())
}

/// What a runner writes to in place of a file that it would overwrite each time it runs.
struct ReportPipe {
    receiver: pipe::Receiver,
    /// Keeps the pipe open between the runner's runs.
    _sender: pipe::Sender,
    copy: File,
    /// The copy's.
    path: PathBuf,
    room: usize,
}

impl ReportPipe {
    const CHUNK: usize = 16 << 10;

    fn open(kit: &Path, name: &str) -> Result<Self> {
        let fifo = kit.join("reports").join(name);
        make_fifo(&fifo)?;
        let path = kit.join(name);
        Ok(Self {
            receiver: pipe::OpenOptions::new().open_receiver(&fifo).at(&fifo)?,
            _sender: pipe::OpenOptions::new().open_sender(&fifo).at(&fifo)?,
            copy: File::create(&path).at(&path)?,
            path,
            room: LARGEST_REPORT as usize,
        })
    }

    fn copy_while_ready(&mut self, context: &mut Context<'_>) -> Result<()> {
        while let Poll::Ready(ready) = self.receiver.poll_read_ready(context) {
            ready.at(&self.path)?;
            let mut chunk = [0; Self::CHUNK];
            let size = self.receiver.try_read(&mut chunk).unwrap_or(0);
            self.keep(&chunk[..size])?;
        }
        Ok(())
    }

    /// Reads directly: the runtime may not have heard yet that there is more.
    fn copy_the_rest(&mut self) -> Result<()> {
        let mut chunk = [0; Self::CHUNK];
        while let Ok(size @ 1..) = rustix::io::read(&self.receiver, &mut chunk[..]) {
            self.keep(&chunk[..size])?;
        }
        Ok(())
    }

    fn keep(&mut self, bytes: &[u8]) -> Result<()> {
        let kept = &bytes[..bytes.len().min(self.room)];
        self.room -= kept.len();
        Ok(self.copy.write_all(kept).at(&self.path)?)
    }
}

#[cfg(target_os = "linux")]
fn make_fifo(path: &Path) -> Result<()> {
    Ok(rustix::fs::mkfifoat(
        rustix::fs::CWD,
        path,
        rustix::fs::Mode::RUSR | rustix::fs::Mode::WUSR,
    )
    .at(path)?)
}

#[cfg(not(target_os = "linux"))]
fn make_fifo(path: &Path) -> Result<()> {
    Ok(std::process::Command::new("/usr/bin/mkfifo")
        .arg(path)
        .status()
        .map(drop)
        .at(path)?)
}
