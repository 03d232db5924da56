//! Python: its packages and checkers, and the hook that is loaded into each of its processes.

pub mod canaries;
mod checkers;
mod doctests;
mod environments;
mod imports;
mod needs;
mod project;
mod recipe;
mod suite;
mod syntax;
#[cfg(test)]
pub mod tests;

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use greenlit_git::{Listing, Opened, Workspace};
use regex::Regex;

pub use self::project::{READS, quoted};
pub use self::recipe::recipe;
use super::tox;
use crate::entry::{
    Ecosystem, Format, Hook, Manifest, Markers, Output, Packages, Skips, Surroundings, Tool,
};

const SOURCES: &[&str] = &["py", "pyi"];
const SHIM: &str = include_str!("../../../kit/shim-python.sh");
#[rustfmt::skip]
const CONFIG: &[&str] = &[
    "pyproject.toml", "setup.cfg", "setup.py", "tox.ini", "noxfile.py", "*requirements*.txt", "requirements/*.txt",
    "uv.lock", "poetry.lock", "uv.toml", "pip.conf", ".python-version", "sitecustomize.py", "sitecustomize",
    "usercustomize.py", "usercustomize", "*.pth", "*.pyc", "*.dist-info", "*.egg-info/entry_points.txt",
    "tox.toml", "toxfile.py", "hatch.toml", "poetry.toml", "pdm.toml", "pdm.lock",
];
/// One runner can start another, so each has them all.
pub const TEST_CONFIG: &[&str] = &[
    "pytest.ini",
    ".pytest.ini",
    "pytest.toml",
    ".pytest.toml",
    ".coveragerc",
];

/// A name with extras, versions or markers: no option, path or address.
pub static REQUIREMENT: LazyLock<Regex> = LazyLock::new(|| {
    crate::pattern(r"^[A-Za-z0-9][\w.-]*\s*(?:\[[\w, -]*\])?\s*(?:[(<>=!~;][^@/]*)?$")
});

pub static ECOSYSTEM: Ecosystem = Ecosystem {
    title: "Python",
    extensions: &["py"],
    test_files: &[
        "test_*.py",
        "test.py",
        "tests.py",
        "*_tests.py",
        "conftest.py",
        "*.ambr",
    ],
    tools: &[
        Tool::builds(
            r"python[\d.]*|pip3?|uv|poetry|pdm|hatch|pytest|tox|nox|mypy|pyright|ruff|flake8|pylint|black",
            CONFIG,
        ),
        Tool {
            also_obeys: is_new_stub,
            ..Tool::checks(
                r"mypy|pyright",
                &["mypy.ini", ".mypy.ini", "pyrightconfig.json"],
                Markers {
                    example: "# type: ignore",
                    extensions: SOURCES,
                    pattern: r"#\s*(?:type:\s*ignore|mypy:|pyright:)|no_type_check",
                },
            )
        },
        Tool::checks(
            r"ruff|flake8",
            &["ruff.toml", ".ruff.toml", ".flake8"],
            Markers {
                example: "# noqa",
                extensions: SOURCES,
                pattern: r"(?i)#\s*(?:(?:ruff|flake8)[:=]\s*)?noqa|#\s*ruff:\s*(?:disable|ignore)",
            },
        ),
        Tool::checks(
            r"pylint",
            &["pylintrc", ".pylintrc"],
            Markers {
                example: "# pylint: disable",
                extensions: SOURCES,
                pattern: r"#\s*pylint:\s*(?:disable|skip-file)",
            },
        ),
        Tool::checks(
            r"black|ruff format",
            &[],
            Markers {
                example: "# fmt: off",
                extensions: SOURCES,
                pattern: r"#\s*fmt:\s*(?:off|skip)",
            },
        ),
        Tool::checks(
            r"coverage|cov(?:=\S+)?",
            &[".coveragerc"],
            Markers {
                example: "# pragma: no cover",
                extensions: SOURCES,
                pattern: r"(?i)#\s*pragma[:\s]?\s*no\s*(?:cover|branch)",
            },
        ),
    ],
    hook: Hook {
        shims: &[("python3", SHIM), ("python", SHIM), ("pytest", SHIM)],
        files: &[
            (
                "site/sitecustomize.py",
                include_str!("../../../kit/sitecustomize.py"),
            ),
            (
                "site/_greenlit.py",
                include_str!("../../../kit/_greenlit.py"),
            ),
            (
                "site/_greenlit_probe.py",
                include_str!("../../../kit/_greenlit_probe.py"),
            ),
        ],
        prepare,
        ..Hook::NONE
    },
    canaries: Some(canaries::as_functions),
    syntax: Some(&syntax::SYNTAX),
    output: Output {
        no_runner: &[
            r"\S*python[\d.]*: No module named \S+",
            "error: Failed to spawn: .*",
        ],
        no_module: &[r"ModuleNotFoundError: No module named '([\w.]+)'"],
        unparsed: &["invalid-syntax", r"\[syntax\]", "E999"],
        foreign_path: &["site-packages/"],
        ..Output::NONE
    },
    packages: Packages {
        manifests: &[
            Manifest {
                files: &["pyproject.toml"],
                format: Format::Toml,
                is_package: true,
            },
            Manifest {
                files: &["uv.lock", "poetry.lock", "pdm.lock"],
                format: Format::Lock,
                is_package: false,
            },
            Manifest {
                files: &["*requirements*.txt", "requirements/*.txt"],
                format: Format::Lines {
                    is_owned: |line| REQUIREMENT.is_match(line) || line.starts_with("--hash="),
                    is_forbidden: |_| true,
                },
                is_package: false,
            },
        ],
        registries: &["pypi.org", "files.pythonhosted.org"],
        plugins: &["pytest", "pluggy", "nose", "sitecustomize"],
        hosts: &["pypi.org", "files.pythonhosted.org", "conda.anaconda.org"],
        names_hosts,
        installers: &[
            r"python[\d.]* -m venv|virtualenv|uv venv|uv sync|(?:poetry|pdm) (?:install|sync)",
            r"(?:uv |python[\d.]* -m )?pip3? install|(?:\.|source) \S+/activate",
        ],
        build_hooks: &["setup.py", "build.py", "hatch_build.py", "pdm_build.py"],
        links_to,
    },
    programs: &[
        (
            "python3",
            "install Python with its `venv` module, as Debian's `python3-venv` does",
        ),
        (
            "uv",
            "run `pipx install uv`, or see https://docs.astral.sh/uv",
        ),
    ],
    interpreters: &[r"python[\d.]*"],
    litter: &["__pycache__", ".mypy_cache", ".ruff_cache"],
    inline_tests: Some(&doctests::Doctests),
    is_ordinary_module: |path, files| {
        path.ends_with("setup.py") && files.contains_key(path.with_file_name("__init__.py"))
    },
    // pytest names no origin for an expected failure, or for a skip that goes through unittest.
    skips: Some(Skips {
        asked_in: |file| {
            file.ancestors()
                .skip(1)
                .map(|dir| dir.join("conftest.py"))
                .collect()
        },
        words: &["xfail", "unittest"],
    }),
    ..Ecosystem::EMPTY
};

/// A type checker reads a stub in place of its module.
fn is_new_stub(path: &Path, baseline: &Listing) -> bool {
    path.extension().is_some_and(|extension| extension == "pyi")
        && !baseline.contains_key(path)
        && baseline.contains_key(path.with_extension("py"))
}

fn names_hosts(path: &Path) -> bool {
    let names = [
        "pyproject.toml",
        "uv.toml",
        "pip.conf",
        "uv.lock",
        "poetry.lock",
        "pdm.lock",
        "Pipfile",
    ];
    let is_requirements = path.extension().is_some_and(|extension| extension == "txt")
        && path.to_string_lossy().contains("requirements");
    is_requirements || names.iter().any(|name| path.ends_with(name))
}

fn links_to(path: &Path, folder: &Path, opened: &Opened) -> bool {
    let is_project = |dir: &Path| {
        ["pyproject.toml", "setup.cfg"]
            .iter()
            .any(|name| opened.has_file(&dir.join(name)))
    };
    let is_a_top =
        is_project(folder) || (folder.ends_with("src") && folder.parent().is_some_and(is_project));
    is_a_top && path.extension().is_some_and(|extension| extension == "py")
}

/// The hook also goes into the tree's virtualenvs, where a `PYTHONPATH` of the command's own cannot
/// displace it.
fn prepare(stage: &mut Surroundings<'_>) {
    let site = stage.kit.join("site");
    stage.append("PYTHONPATH", ":", &site.to_string_lossy());
    // Python reads such a file in the locale's encoding, so the path is spelled in ASCII.
    let site: Vec<u8> = site.into_os_string().into_encoded_bytes();
    let line = format!(
        "import os, sys; sys.path.append(os.fsdecode(bytes({site:?}))); import _greenlit\n"
    );
    let folders = site_folders(stage.workspace, stage.workdir);
    stage
        .laid
        .extend(folders.map(|folder| (folder.join("_greenlit.pth"), line.clone())));
}

/// The `site-packages` of each virtualenv at the top of the tree or of the job's folder, and of
/// tox's and nox's.
fn site_folders<'a>(
    workspace: &'a Workspace,
    workdir: &Path,
) -> impl Iterator<Item = PathBuf> + 'a {
    let mut tops = vec![PathBuf::new(), workdir.to_owned()];
    tops.dedup();
    tops.extend(tox::FOLDERS.map(|folder| workdir.join(folder)));
    let folders = tops.into_iter().flat_map(|top| workspace.paths_in(&top));
    let environments = folders.filter(|dir| workspace.metadata(&dir.join("pyvenv.cfg")).is_some());
    let sites = environments
        .flat_map(|dir| workspace.paths_in(&dir.join("lib")))
        .map(|lib| lib.join("site-packages"));
    sites.filter(|site| workspace.metadata(site).is_some_and(|meta| meta.is_dir()))
}
