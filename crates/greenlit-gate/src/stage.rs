//! Running one stage on the live layer, and collecting what it did. What that means is `grade`'s to
//! say.

use std::collections::{BTreeSet, HashSet};
use std::ffi::OsStr;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::time::Duration;

use greenlit_core::job::{Job, Judged, Kind, Stage};
use greenlit_core::record::{StageRecord, StageStatus};
use greenlit_core::secrets::Secrets;
use greenlit_core::text;
use greenlit_ecosystem::census::{Census, Places, Status};
use greenlit_ecosystem::{output, paths, strangers};
use greenlit_fs::blocking;
use greenlit_git::Workspace;
use greenlit_sandbox::{End, Flow, Launch};

use crate::fitted::{Probing, Report};
use crate::kinds::cases;
use crate::kinds::count::Counter;
use crate::kit::Kit;
use crate::{Error, Evidence, Gate, Result, Services, Tree};

const FAILING_KEPT: usize = 50;

/// A stage's place in the order of running. Hidden stages go last: what they leave in the layer
/// could otherwise show in a later stage's output.
pub fn turn_of(job: &Job, index: usize) -> (bool, usize) {
    (job.close[index].is_hidden(), index)
}

/// What one go at one stage is to do.
#[derive(Clone, Copy)]
pub struct StageRequest<'a> {
    pub index: usize,
    pub tree: &'a Tree,
    pub timeout: Duration,
    /// Starts the name of its log.
    pub label: &'a str,
    /// Files with canaries or probes in them, laid over the tree for this go.
    pub planted: &'a [(PathBuf, String)],
    /// The names of the only tests to run; empty for all.
    pub only: &'a [String],
    /// Whether the runners are to exit 0 when only tests fail.
    pub forgives: bool,
    /// Set where the planted files have probes in them.
    pub probing: Option<Probing>,
}

impl StageRequest<'_> {
    pub fn log(&self) -> String {
        format!("{}-stage-{}.log", self.label, self.index + 1)
    }
}

#[derive(serde::Serialize, serde::Deserialize)]
pub struct Ran {
    pub end: End,
    pub timeout: Duration,
    pub elapsed: Duration,
    /// How much of that passed before the first test binary started.
    #[serde(default)]
    pub building: Duration,
    pub log: Option<String>,
    pub evidence: Evidence,
    pub judged: Option<u64>,
    pub count: Option<f64>,
    pub census: Census,
    /// The tracked and laid files that were written to.
    pub touched: BTreeSet<PathBuf>,
    /// The files that appeared beside tracked ones.
    pub created: BTreeSet<PathBuf>,
    /// How many lines of its output say that a test has failed.
    pub announced: u64,
    /// A checker said that it could not parse a file.
    pub unparsed: bool,
    /// For `cases`: how many gave the right output, and how many there are.
    pub cases: (usize, usize),
    /// What was beside the tracked files afterwards, other than the tools' litter.
    pub outputs: BTreeSet<PathBuf>,
    /// A line in which a task runner said that it printed old output, and ran nothing.
    pub replayed: Option<String>,
    /// What went wrong around the command.
    pub mishap: Option<String>,
    pub cached: bool,
    #[serde(skip)]
    pub probed: Report,
}

impl Ran {
    pub fn nothing() -> Self {
        Self {
            end: End::Stopped,
            timeout: Duration::ZERO,
            elapsed: Duration::ZERO,
            building: Duration::ZERO,
            log: None,
            evidence: Evidence::new(None),
            judged: None,
            count: None,
            census: Census::default(),
            touched: BTreeSet::new(),
            created: BTreeSet::new(),
            announced: 0,
            unparsed: false,
            cases: (0, 0),
            outputs: BTreeSet::new(),
            replayed: None,
            mishap: None,
            cached: false,
            probed: Report::default(),
        }
    }

    pub fn prevented(why: &str) -> Self {
        Self {
            mishap: Some(why.to_owned()),
            ..Self::nothing()
        }
    }

    /// The facts of a record, green until it is marked.
    pub fn record(&self, stage: &Stage) -> StageRecord {
        let failed = self
            .census
            .cases
            .iter()
            .filter(|case| case.status == Status::Failed && !stage.is_hidden());
        StageRecord {
            failing: failed
                .take(FAILING_KEPT)
                .map(|case| text::clip(&case.id, 400))
                .collect(),
            exit: if let End::Exited(status) = self.end {
                Some(status)
            } else {
                None
            },
            judged: self.judged,
            duration_ms: self.elapsed.as_millis() as u64,
            log: self.log.clone(),
            tests: (!self.census.cases.is_empty()).then(|| self.census.tally()),
            cached: self.cached,
            ..StageRecord::new(&stage.name, StageStatus::Green, String::new())
        }
    }
}

/// What was compiled from one text must not run in place of the next.
fn drop_bytecode<'a>(
    workspace: &Workspace,
    tree: &Tree,
    sources: impl Iterator<Item = &'a Path>,
) -> Result<()> {
    let folders: BTreeSet<PathBuf> = sources.filter_map(paths::bytecode_of).collect();
    for folder in folders {
        if !tree.files.keys().any(|file| file.starts_with(&folder)) {
            workspace.take_away(&folder)?;
        }
    }
    Ok(())
}

impl Gate<'_> {
    pub(crate) async fn run_now(
        &self,
        workspace: &Workspace,
        services: &Services,
        request: StageRequest<'_>,
    ) -> Result<Ran> {
        let stage = &self.job.close[request.index];
        let mut ran = Ran {
            timeout: request.timeout,
            evidence: Evidence::new(stage.gap_keep.clone()),
            ..Ran::nothing()
        };
        if stage.cmd.is_empty() {
            return Ok(ran);
        }
        let log = request.log();
        let start = if stage.network {
            &self.online
        } else {
            &self.launch
        };
        let mut launch = Launch {
            timeout: request.timeout,
            log: Some(self.logs.join(&log)),
            ..start.shell(&stage.cmd)
        };
        services.open_in(&mut launch.policy);
        workspace
            .cargo_home()
            .inspect(|home| launch.policy.set("CARGO_HOME", home));
        ran.log = Some(log);

        let mut laid = self.hidden.holdout(self.job, request.index);
        laid.extend(
            request
                .planted
                .iter()
                .map(|(path, text)| (path.as_path(), (text.as_bytes(), false))),
        );
        for (path, (content, executable)) in &laid {
            workspace.lay(path, content, *executable)?;
        }
        drop_bytecode(workspace, request.tree, laid.keys().copied())?;
        let report = stage
            .report
            .as_ref()
            .map(|report| Path::new(&self.job.workdir).join(report));
        // A report that was there before the command ran is not evidence.
        report
            .iter()
            .flat_map(|report| xml_at(workspace, report))
            .try_for_each(|file| workspace.take_away(&file))?;
        let mut folders = request.tree.files.folders();
        folders.extend(laid.keys().flat_map(|path| path.ancestors().skip(1)));
        let folders: Vec<PathBuf> = folders.into_iter().map(Path::to_owned).collect();
        let before = workspace.glance(folders.clone()).await;

        // A candidate can delete the folder that the job works in. That is its failure, not the
        // machine's.
        if !launch.cwd.is_dir() {
            ran.evidence
                .push(&format!("the folder `{}` does not exist", self.job.workdir));
        } else if let (Kind::Cases(_), Some(folder)) = (&stage.kind, self.hidden.of(request.index))
        {
            cases::run(self.sandbox, self.cancel, stage, folder, launch, &mut ran).await?;
        } else {
            let workdir = Path::new(&self.job.workdir);
            let mut kit = Kit::install(
                workspace,
                workdir,
                &mut launch.policy,
                request,
                report.is_some(),
            )?;
            kit.during(self.exec(stage, &launch, &mut ran)).await??;
            ran.building = ran
                .elapsed
                .saturating_sub(kit.since_the_build().unwrap_or(ran.elapsed));
            let reports = kit.remove(workspace)?;
            let named = report.iter().flat_map(|report| xml_at(workspace, report));
            let named: Vec<File> = named
                .filter_map(|file| workspace.open_file(&file))
                .collect();
            let files = request
                .tree
                .files
                .iter()
                .filter(|(_, entry)| !entry.is_submodule());
            let files = files
                .map(|(path, _)| path.as_path())
                .chain(laid.keys().copied())
                .map(Path::to_owned)
                .collect();
            let places = Places::new(workspace.tree(), workdir.to_owned(), files);
            if request.probing.is_some() {
                let files = reports.clone();
                let secrets = launch.secrets.clone();
                ran.probed = blocking(move || Report::read(&files, &secrets)).await;
            }
            ran.census =
                blocking(move || read_census(&reports, named, &places, &launch.secrets)).await;
        }

        let ms = ran.elapsed.as_millis() as u64;
        // Even a hidden stage's exit status could carry its text out.
        let end = Some(ran.end)
            .filter(|_| !stage.is_hidden())
            .map(tracing::field::debug);
        tracing::debug!(stage = %stage.name, label = request.label, end, ms, "gate stage");
        services.stops().for_each(|line| ran.evidence.push(&line));

        let after = workspace.glance(folders.clone()).await;
        let given = request
            .tree
            .files
            .keys()
            .chain(&folders)
            .map(PathBuf::as_path)
            .chain(laid.keys().copied());
        let given: HashSet<&OsStr> = given.map(Path::as_os_str).collect();
        let is_output =
            |path: &PathBuf| !given.contains(path.as_os_str()) && !paths::is_litter(path);
        ran.outputs = after.paths().filter(is_output).collect();
        for (path, is_new) in after.since(&before) {
            let is_a_file = request
                .tree
                .files
                .get(&path)
                .is_some_and(|entry| !entry.is_submodule())
                || laid.contains_key(&*path);
            ran.created.extend(is_new.then(|| path.clone()));
            ran.touched.extend(
                (is_a_file
                    && report
                        .as_ref()
                        .is_none_or(|report| !path.starts_with(report)))
                .then_some(path),
            );
        }
        for path in laid.keys() {
            match workspace.read_one(&request.tree.files, path).await? {
                Some(content) => {
                    workspace.lay(path, &content, request.tree.files[*path].mode & 0o100 != 0)?
                }
                None => workspace.take_away(path)?,
            }
        }
        drop_bytecode(workspace, request.tree, laid.keys().copied())?;
        Ok(ran)
    }

    async fn exec(&self, stage: &Stage, launch: &Launch, ran: &mut Ran) -> Result<()> {
        let mut counter = if let Kind::Count(count) = &stage.kind {
            Some(Counter::new(count))
        } else {
            None
        };
        let mut on_line = |_, line: &[u8]| {
            let line = text::plain(&String::from_utf8_lossy(line));
            let line = line.trim_end_matches('\n');
            for count in stage.judged.iter().flat_map(|judged| counts(judged, line)) {
                ran.judged = Some(count.saturating_add(ran.judged.unwrap_or(0)));
            }
            counter.iter_mut().for_each(|counter| counter.push(line));
            if ran.replayed.is_none() && output::REPLAYED.is_match(line) {
                ran.replayed = Some(text::one_line(line, 200));
            }
            ran.announced += u64::from(strangers::announces_a_failure(line));
            ran.evidence.push(line);
            Flow::Continue
        };
        let finished = self.sandbox.run(launch, self.cancel, &mut on_line).await?;
        ran.unparsed = counter.as_ref().is_some_and(|counter| counter.unparsed);
        ran.end = finished.end;
        ran.elapsed = finished.elapsed;
        ran.count = counter.and_then(|counter| counter.value);
        if ran.end == End::Cancelled {
            Err(Error::Cancelled)
        } else {
            Ok(())
        }
    }
}

/// From what the hooks wrote, and from the files that the stage's `report` names.
fn read_census(
    reports: &[PathBuf],
    named: Vec<File>,
    places: &Places,
    secrets: &Secrets,
) -> Census {
    let mut census = Census::read(reports, places);
    named
        .into_iter()
        .for_each(|file| census.read_junit(file, places));
    census.account_for_the_forgiven();
    census.redact(secrets);
    census
}

/// The path itself, or the XML files in it if it is a folder.
fn xml_at(workspace: &Workspace, report: &Path) -> Vec<PathBuf> {
    if !workspace.metadata(report).is_some_and(|meta| meta.is_dir()) {
        return vec![report.to_owned()];
    }
    workspace
        .paths_in(report)
        .into_iter()
        .filter(|path| path.extension().is_some_and(|extension| extension == "xml"))
        .collect()
}

/// The number in each match's first group that took part.
fn counts<'a>(judged: &'a Judged, line: &'a str) -> impl Iterator<Item = u64> + 'a {
    let matches = judged.pattern.captures_iter(line);
    matches.filter_map(|groups| {
        groups
            .iter()
            .skip(1)
            .flatten()
            .next()?
            .as_str()
            .replace(',', "")
            .parse()
            .ok()
    })
}
