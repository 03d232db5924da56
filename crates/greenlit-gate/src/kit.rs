//! Getting a report out of a test runner, wherever in a stage's command it sits.
//!
//! The command is never parsed or rewritten. Each runner is reached through what it reads from its surroundings: a
//! variable, a hook, or a shim on `PATH`. The scripts are in `kit/`, and the stage can read them but not change them.

use std::fs::{self, File, Permissions};
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use greenlit_git::{At, Result, Workspace, files};
use greenlit_sandbox::Policy;
use tokio::net::unix::pipe;

use crate::census::LARGEST_REPORT;
use crate::stage::Order;

const SHIM: &str = include_str!("../kit/shim.sh");
const LIBTEST: &str = include_str!("../kit/libtest.sh");
const SHIMMED: [&str; 5] = ["node", "cargo", "python3", "python", "pytest"];
const SCRIPTS: [(&str, &str); 9] = [
    ("bin/greenlit-libtest", LIBTEST),
    ("bin/greenlit-rustdoc", LIBTEST),
    ("bin/greenlit-gotest", include_str!("../kit/gotest.sh")),
    ("forgiving.cjs", include_str!("../kit/forgiving.cjs")),
    (
        "site/_greenlit_forgiving.py",
        include_str!("../kit/_greenlit_forgiving.py"),
    ),
    ("hook.cjs", include_str!("../kit/hook.cjs")),
    ("reporter.cjs", include_str!("../kit/reporter.cjs")),
    (
        "site/sitecustomize.py",
        include_str!("../kit/sitecustomize.py"),
    ),
    ("site/_greenlit.py", include_str!("../kit/_greenlit.py")),
];

/// Every package's tests run, also after a red one, with these variables, and never from a cache.
const TASK_RUNNERS: [(&str, &str); 8] = [
    ("TURBO_FORCE", "true"),
    ("TURBO_ENV_MODE", "loose"),
    ("TURBO_DAEMON", "false"),
    ("TURBO_TELEMETRY_DISABLED", "1"),
    ("NX_SKIP_NX_CACHE", "true"),
    ("NX_DAEMON", "false"),
    ("NX_NO_CLOUD", "true"),
    ("NX_BAIL", "false"),
];

pub struct Kit {
    dir: PathBuf,
    /// Files put into the tree's virtualenvs, where a `PYTHONPATH` of the command's own cannot displace the hook.
    laid: Vec<PathBuf>,
    /// pytest would overwrite a file each time it runs, so it writes to a pipe. The sender keeps that open in between.
    pytest: (pipe::Receiver, pipe::Sender),
}

impl Kit {
    /// With `own_report`, pytest's is left where it goes.
    pub fn install(
        workspace: &Workspace,
        workdir: &Path,
        policy: &mut Policy,
        Order { only, forgives, .. }: Order<'_>,
        own_report: bool,
    ) -> Result<Self> {
        let dir = workspace.gate_folder();
        let path = policy.env.get("PATH").cloned().unwrap_or_default();
        let present = SHIMMED
            .iter()
            .filter(|program| std::env::split_paths(&path).any(|dir| dir.join(program).exists()));
        let shims: Vec<String> = present
            .map(|program| format!("{program}/{program}"))
            .collect();
        for (name, text) in SCRIPTS
            .into_iter()
            .chain(shims.iter().map(|name| (name.as_str(), SHIM)))
        {
            let file = dir.join(name);
            if fs::read(&file).ok().as_deref() != Some(text.as_bytes()) {
                files::write_whole(&file, text.as_bytes())?;
                fs::set_permissions(&file, Permissions::from_mode(0o755)).at(&file)?;
            }
        }
        let pattern: Vec<String> = only
            .iter()
            .map(|name| name.replace(|c: char| !c.is_alphanumeric() && c != '_', "."))
            .collect();
        for (name, lines) in [("only", only.join("\n")), ("only.re", pattern.join("|"))] {
            fs::write(
                dir.join(name),
                if only.is_empty() { lines } else { lines + "\n" },
            )
            .at(&dir)?;
        }
        match forgives {
            true => fs::write(dir.join("forgiving"), "").at(&dir)?,
            false => files::remove(&dir.join("forgiving"))?,
        }
        files::make_empty(&dir.join("reports"))?;
        let fifo = dir.join("reports/pytest.xml");
        make_fifo(&fifo)?;
        let pytest = (
            pipe::OpenOptions::new().open_receiver(&fifo).at(&fifo)?,
            pipe::OpenOptions::new().open_sender(&fifo).at(&fifo)?,
        );

        policy.read.push(dir.clone());
        policy.write.push(dir.join("reports"));
        let first = shims
            .iter()
            .filter_map(|name| name.split('/').next())
            .chain(["bin"]);
        policy.set(
            "PATH",
            first
                .map(|name| format!("{}:", dir.join(name).display()))
                .collect::<String>()
                + &path,
        );
        let mut append = |name: &str, separator: &str, ours: String| {
            policy.set(
                name,
                policy
                    .env
                    .get(name)
                    .map_or(ours.clone(), |theirs| format!("{theirs}{separator}{ours}")),
            );
        };
        let junit = if own_report {
            String::new()
        } else {
            format!(
                " '--junitxml={}'",
                fifo.to_string_lossy().replace('\'', r"'\''")
            )
        };
        append(
            "PYTEST_ADDOPTS",
            " ",
            format!("--continue-on-collection-errors --maxfail=0{junit}"),
        );
        append(
            "PYTHONPATH",
            ":",
            dir.join("site").to_string_lossy().into_owned(),
        );
        append("GOFLAGS", " ", "-exec=greenlit-gotest -count=1".into());
        TASK_RUNNERS
            .iter()
            .for_each(|(name, value)| policy.set(name, value));
        for system in ["UNKNOWN_LINUX_GNU", "UNKNOWN_LINUX_MUSL", "APPLE_DARWIN"] {
            policy.set(
                &format!(
                    "CARGO_TARGET_{}_{system}_RUNNER",
                    std::env::consts::ARCH.to_uppercase()
                ),
                "greenlit-libtest",
            );
        }
        policy.set("RUSTDOC", "greenlit-rustdoc");

        let laid: Vec<PathBuf> = site_folders(workspace, workdir)
            .map(|site| site.join("_greenlit.pth"))
            .collect();
        // Python reads such a file in the locale's encoding, so the path is spelled in ASCII.
        let site: Vec<u8> = dir.join("site").into_os_string().into_encoded_bytes();
        let line = format!(
            "import os, sys; sys.path.append(os.fsdecode(bytes({site:?}))); import _greenlit\n"
        );
        laid.iter()
            .try_for_each(|file| workspace.lay(file, line.as_bytes(), false))?;
        Ok(Self { dir, laid, pytest })
    }

    /// Runs a stage, copying what pytest writes as it comes.
    pub async fn during<T>(&self, stage: impl Future<Output = T>) -> Result<T> {
        let file = self.dir.join("pytest.xml");
        let (mut copy, mut room, mut chunk) = (
            File::create(&file).at(&file)?,
            LARGEST_REPORT as usize,
            vec![0; 64 << 10],
        );
        let mut keep = |bytes: &[u8]| {
            let kept = &bytes[..bytes.len().min(room)];
            room -= kept.len();
            copy.write_all(kept).at(&file)
        };
        tokio::pin!(stage);
        loop {
            tokio::select! {
                result = &mut stage => {
                    // Read directly: the runtime may not have heard yet that there is more.
                    while let Ok(size @ 1..) = rustix::io::read(&self.pytest.0, &mut chunk[..]) {
                        keep(&chunk[..size])?;
                    }
                    return Ok(result);
                }
                _ = self.pytest.0.readable() => {
                    let size = self.pytest.0.try_read(&mut chunk).unwrap_or(0);
                    keep(&chunk[..size])?;
                }
            }
        }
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

    /// Takes the kit out of the tree, and gives the plain files that the runners wrote, in order.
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
            .chain([self.dir.join("pytest.xml")])
            .collect();
        reports.sort();
        Ok(reports)
    }
}

#[cfg(target_os = "linux")]
fn make_fifo(path: &Path) -> Result<()> {
    rustix::fs::mkfifoat(
        rustix::fs::CWD,
        path,
        rustix::fs::Mode::RUSR | rustix::fs::Mode::WUSR,
    )
    .at(path)
}

#[cfg(not(target_os = "linux"))]
fn make_fifo(path: &Path) -> Result<()> {
    std::process::Command::new("/usr/bin/mkfifo")
        .arg(path)
        .status()
        .map(drop)
        .at(path)
}

/// The `site-packages` of each virtualenv at the top of the tree or of the job's folder.
fn site_folders<'a>(
    workspace: &'a Workspace,
    workdir: &Path,
) -> impl Iterator<Item = PathBuf> + 'a {
    let mut tops = vec![PathBuf::new(), workdir.to_owned()];
    tops.dedup();
    let folders = tops.into_iter().flat_map(|top| workspace.paths_in(&top));
    let environments = folders.filter(|dir| workspace.metadata(&dir.join("pyvenv.cfg")).is_some());
    let sites = environments
        .flat_map(|dir| workspace.paths_in(&dir.join("lib")))
        .map(|lib| lib.join("site-packages"));
    sites.filter(|site| workspace.metadata(site).is_some_and(|meta| meta.is_dir()))
}
