//! A package's script as the steps that it comes to, and which of those only check.

use serde_json::Value;

use crate::stated::commands;

/// Scripts may call each other without end.
const MOST_CALLS: usize = 100;
const AT_A_PLACE: &str =
    r"^\s+\d+:\d+\s+(?:error|warning)\s|^\s*\S+:\d+:\d+: |^\s+[✖⚠]\s+\d+:\d+\s";
const TYPE_ERROR: &str = r"\berror\b.* TS\d+: ";

/// A program, the packages that may bring it, and the pattern of a finding.
#[rustfmt::skip]
const CHECKERS: &[(&str, &[&str], &str)] = &[
    ("eslint", &["eslint"], AT_A_PLACE), ("xo", &["xo"], AT_A_PLACE), ("standard", &["standard"], AT_A_PLACE),
    ("semistandard", &["semistandard"], AT_A_PLACE), ("ts-standard", &["ts-standard"], AT_A_PLACE), ("tsd", &["tsd"], AT_A_PLACE),
    ("jshint", &["jshint"], r": line \d+, col \d+, "), ("tslint", &["tslint"], "^(?:ERROR|WARNING): "),
    ("tsc", &["typescript"], TYPE_ERROR), ("vue-tsc", &["vue-tsc"], TYPE_ERROR),
    ("prettier", &["prettier"], r"^(?:\[warn\] )?\S+\.\w+$"), ("biome", &["@biomejs/biome"], r"^\S+ .*━━━"),
    ("oxlint", &["oxlint"], r"^\s+[x!×⚠] \S+\(|^\S+:\d+:\d+: "),
];
/// For any other program that a `lint` script runs.
const OTHER_CHECKER: (&str, &str) = ("lint", r"(?i)\b(?:error|warning)\b");

#[derive(Clone, Copy, PartialEq)]
pub enum Job {
    /// It tests or builds, or may.
    Work,
    /// The checker's name, and the pattern of a finding.
    Check(&'static str, &'static str),
    /// It asks a service, or sends a report to one.
    Online,
}

pub struct Step {
    /// A line of shell that needs the package's programs on `PATH`.
    pub line: String,
    /// The package's script that is just this step, where there is one.
    pub script: Option<String>,
    pub job: Job,
}

pub struct Package<'a> {
    pub json: &'a Value,
    /// Whether `tsc` only checks, also with no option that says so.
    pub emits_nothing: bool,
}

impl Package<'_> {
    pub fn script(&self, name: &str) -> Option<&str> {
        self.json["scripts"][name].as_str()
    }

    /// With those of its `pre` and `post` scripts, and of the scripts that it calls.
    pub fn steps(&self, name: &str) -> Vec<Step> {
        let mut steps = Vec::new();
        self.add_steps(name, &mut 0, false, &mut steps);
        steps
    }

    fn add_steps(&self, name: &str, calls: &mut usize, is_lint: bool, steps: &mut Vec<Step>) {
        *calls += 1;
        let start = steps.len();
        let is_lint = is_lint || name.split(':').any(|part| part == "lint");
        let scripts = ["pre", "", "post"].map(|hook| self.script(&format!("{hook}{name}")));
        for line in scripts.into_iter().flatten().flat_map(parts) {
            let called = self.called_by(line);
            if called.is_empty() || *calls + called.len() > MOST_CALLS {
                steps.push(Step {
                    line: line.to_owned(),
                    script: None,
                    job: self.job_of(line, is_lint),
                });
            } else {
                (called.iter()).for_each(|name| self.add_steps(name, calls, is_lint, steps));
            }
        }
        // What is all of one kind stays whole, and runs as the project has it.
        if let [first, rest @ ..] = &steps[start..]
            && rest.iter().all(|step| step.job == first.job)
            && steps[start..]
                .iter()
                .all(|step| step.job == Job::Work || !step.line.contains("--fix"))
        {
            let whole = Step {
                line: String::new(),
                script: Some(name.to_owned()),
                job: first.job,
            };
            steps.splice(start.., [whole]);
        }
    }

    /// The scripts that a line runs, if it does nothing else.
    fn called_by(&self, line: &str) -> Vec<String> {
        let [words] = &commands(line)[..] else {
            return Vec::new();
        };
        let is_quiet =
            |word: &&str| matches!(*word, "-s" | "--silent" | "-p" | "--parallel" | "--serial");
        let words: Vec<&str> = words
            .iter()
            .map(String::as_str)
            .filter(|word| !is_quiet(word))
            .collect();
        let names = match &words[..] {
            [
                "npm" | "pnpm" | "yarn" | "bun",
                "run" | "run-script",
                names @ ..,
            ]
            | ["node", "--run", names @ ..]
            | ["npm" | "pnpm" | "yarn", names @ ..]
                if names.len() == 1 =>
            {
                names
            }
            ["run-s" | "run-p" | "npm-run-all", names @ ..] => names,
            _ => &[],
        };
        let all = self.json["scripts"].as_object().into_iter().flatten();
        let matching = |name: &&str| {
            let fits = |script: &&String| match name.strip_suffix('*') {
                Some(start) => script
                    .strip_prefix(start)
                    .is_some_and(|rest| !rest.contains(':')),
                None => script == name,
            };
            let found: Vec<String> = all
                .clone()
                .map(|(script, _)| script)
                .filter(fits)
                .cloned()
                .collect();
            (!found.is_empty()).then_some(found)
        };
        let found: Option<Vec<_>> = names.iter().map(matching).collect();
        found.unwrap_or_default().concat()
    }

    fn job_of(&self, line: &str, is_lint: bool) -> Job {
        let [words] = &commands(line)[..] else {
            return Job::Work;
        };
        let is_prefix =
            |word: &&str| matches!(*word, "npx" | "bunx" | "cross-env") || word.contains('=');
        let words: Vec<&str> = words
            .iter()
            .map(String::as_str)
            .skip_while(is_prefix)
            .collect();
        let has = |options: &[&str]| words.iter().any(|word| options.contains(word));
        let program = words
            .first()
            .and_then(|word| word.rsplit('/').next())
            .unwrap_or_default();
        let is_installed = |name: &&str| {
            ["devDependencies", "dependencies"]
                .iter()
                .any(|key| self.json[key].get(name).is_some())
        };
        let only_checks = match program {
            "tsc" | "vue-tsc" => has(&["--noEmit"]) || (self.emits_nothing && words.len() == 1),
            "prettier" => {
                has(&["--check", "-c", "--list-different", "-l"]) && !has(&["--write", "-w"])
            }
            _ => !has(&["--write", "-w", "--apply", "--watch", "--init"]),
        };
        let known = CHECKERS.iter().find(|(name, ..)| *name == program);
        let is_audit =
            has(&["audit"]) && (program.starts_with("npm") || matches!(program, "pnpm" | "yarn"));
        match known {
            Some((name, packages, finding)) if only_checks && packages.iter().any(is_installed) => {
                Job::Check(name, finding)
            }
            _ if is_audit
                || matches!(program, "aud" | "codecov" | "coveralls" | "snyk" | "nsp") =>
            {
                Job::Online
            }
            None if is_lint && only_checks => Job::Check(OTHER_CHECKER.0, OTHER_CHECKER.1),
            _ => Job::Work,
        }
    }
}

/// What `&&` joins, unless one part may depend on another in a way that only the shell knows.
fn parts(script: &str) -> Vec<&str> {
    let parts: Vec<&str> = script.split("&&").map(str::trim).collect();
    let stands_alone = |part: &&str| {
        let first = part.split(' ').next().unwrap_or_default();
        shlex::split(part).is_some()
            && !["||", ";", "(", "`", "\n", "#"]
                .iter()
                .any(|sign| part.contains(sign))
            && !matches!(first, "" | "cd" | "export" | "set" | "." | "source")
    };
    match parts.iter().all(stands_alone) {
        true => parts,
        false => vec![script],
    }
}
