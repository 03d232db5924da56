//! Getting a report out of a test runner, wherever in a stage's command it sits.

use std::path::{Path, PathBuf};

use greenlit_git::Workspace;
use greenlit_sandbox::Policy;

/// What the gate puts around every stage, so that a runner leaves a report. The command is never
/// parsed or rewritten.
///
/// All goes into one folder, the kit, which a stage can read and not change. In it:
///
/// - `reports/<runner>-<pid>.<anything>` is where the hook writes a report. Only `reports/` can be written to.
/// - `only` has the names of the only tests to run, one to a line, and `only.re` has them as one pattern. Both are
///   empty where all are to run. A hook that ignores them is slower, and still right.
/// - `forgiving` exists where failing tests are not to fail the runner. A hook that obeys it writes how many it forgave
///   to `reports/forgiven-<pid>`. One that does not cannot serve a quarantine or a `no-regressions` stage.
/// - `probing` exists where the code has [`Probes`](super::Probes) in it, and `recording` where those are only to
///   record answers.
///
/// A hook sets `GREENLIT_NESTED=1`, so that a runner which a test starts does not report as well.
pub struct Hook {
    /// A program's name, and lines of `sh`. Where the program is on `PATH`, a shim stands in front
    /// of it, and runs these lines and then `exec "$program" "$@"`. They may add to the arguments,
    /// or run `"$program"` and `exit` themselves. `$kit` is the kit's folder.
    pub shims: &'static [(&'static str, &'static str)],
    /// Each script's path in the kit, and its text. `bin/` is on `PATH`.
    pub files: &'static [(&'static str, &'static str)],
    pub variables: &'static [(&'static str, &'static str)],
    /// For what the fields above cannot say.
    pub prepare: fn(&mut Surroundings<'_>),
    /// A name in `reports/` that is to be a pipe, for a runner that would write over its report
    /// each time it runs.
    pub pipe: Option<&'static str>,
}

impl Hook {
    pub const NONE: Self = Self {
        shims: &[],
        files: &[],
        variables: &[],
        prepare: |_| {},
        pipe: None,
    };

    /// The whole text of a shim that has these lines.
    pub fn shim(lines: &str) -> String {
        format!(
            "{}{lines}\nexec \"$program\" \"$@\"\n",
            include_str!("../../kit/shim.sh")
        )
    }
}

/// What a stage is about to start in.
pub struct Surroundings<'a> {
    pub kit: &'a Path,
    pub workspace: &'a Workspace,
    pub workdir: &'a Path,
    pub policy: &'a mut Policy,
    /// Whether the stage names a `report`, which must be left where it goes.
    pub has_own_report: bool,
    /// Files to lay into the tree while the stage runs, each with its text.
    pub laid: Vec<(PathBuf, String)>,
}

impl Surroundings<'_> {
    /// Adds to a variable that the job may have set too.
    pub fn append(&mut self, name: &str, separator: &str, ours: &str) {
        let theirs = self.policy.env.get(name);
        let value = theirs.map_or(ours.to_owned(), |theirs| {
            format!("{theirs}{separator}{ours}")
        });
        self.policy.set(name, value);
    }
}
