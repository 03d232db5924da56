//! What this machine has and enforces, and how to get the rest.

use std::path::Path;

use greenlit_author::connect;
use greenlit_author::propose::detected_checks;
use greenlit_core::record::{Backend, Enforcement};
use greenlit_error::{Error, Result};
use greenlit_git::Repo;
use greenlit_runner::awake::Awake;
use greenlit_sandbox::Sandbox;
use greenlit_store::restore::{self, Health};
use greenlit_store::{Home, Profile, repositories};
use jiff::Timestamp;
use serde::Serialize;

#[derive(Serialize)]
pub struct Diagnosis {
    /// Whether a run can start.
    pub ready: bool,
    /// Those that work, the strongest first.
    pub sandboxes: Vec<Enforcement>,
    pub findings: Vec<Finding>,
    #[serde(skip)]
    pub is_damaged: bool,
}

#[derive(Serialize)]
pub struct Finding {
    pub name: String,
    pub ok: bool,
    pub detail: String,
    pub remedy: Option<String>,
}

impl Finding {
    fn of(name: impl ToString, found: std::result::Result<String, (String, String)>) -> Self {
        match found {
            Ok(detail) => Self {
                name: name.to_string(),
                ok: true,
                detail,
                remedy: None,
            },
            Err((detail, remedy)) => Self {
                name: name.to_string(),
                ok: false,
                detail,
                remedy: Some(remedy),
            },
        }
    }

    fn of_the_state(home: &Home, health: &Health, local: fn(Timestamp) -> String) -> Vec<Self> {
        let fault = |error: &Error| {
            Self::of(
                "state",
                Err((error.to_string(), error.remedy().unwrap_or_default())),
            )
        };
        let mut findings: Vec<Self> = health.faults.iter().map(fault).collect();
        if findings.is_empty() {
            findings.push(Self::of(
                "state",
                Ok(home.root().to_string_lossy().into_owned()),
            ));
        }
        findings.extend(
            health
                .backed_up
                .map(|at| Self::of("backup", Ok(format!("tasks.db as it was at {}", local(at))))),
        );
        findings
    }
}

/// `local` writes a time for the reader.
pub async fn examine(
    profile: &Profile,
    dir: &Path,
    local: fn(Timestamp) -> String,
) -> Result<Diagnosis> {
    let variables = &profile.variables;
    let git = Repo::version(variables)
        .await
        .map_err(Error::from)
        .map_err(|error| (error.to_string(), error.remedy().unwrap_or_default()));
    let mut findings = vec![Finding::of("git", git)];
    let backends: &[Backend] = if cfg!(target_os = "macos") {
        &[Backend::Seatbelt]
    } else {
        &[Backend::Bubblewrap, Backend::Landlock]
    };
    let mut sandboxes = Vec::new();
    for backend in backends {
        let found = Sandbox::open(*backend, variables)
            .await
            .map(|sandbox| sandbox.enforcement().clone());
        let detail = found.as_ref().map(|found| match &found.shortfalls()[..] {
            [] => format!(
                "holds all {} guards that the probe tries",
                found.holds.len()
            ),
            shortfalls => format!("works, but {}", shortfalls.join("; ")),
        });
        findings.push(Finding::of(
            backend,
            detail.map_err(|error| (error.to_string(), how_to_get(*backend).into())),
        ));
        sandboxes.extend(found);
    }
    if let Some(limits) = sandboxes.first().and_then(|found| found.default_limits) {
        findings.push(Finding::of(
            "limits",
            Ok(format!(
                "{limits} for each program, unless its job names others"
            )),
        ));
    }
    for provider in connect::offered(profile) {
        let is_untried = greenlit_worker::agents::of(provider).is_some_and(|cli| !cli.is_tried);
        let provider = provider.name();
        let ready = if is_untried {
            "ready (this preset is untried)"
        } else {
            "ready (not tried against the provider)"
        };
        let ready = connect::lack_of(profile, provider)?.map_or(Ok(ready.into()), Err);
        findings.push(Finding::of(
            provider,
            ready.map_err(|missing| (missing.problem, missing.remedy)),
        ));
    }
    let stays_awake = async { Some(Awake::keep(variables)?.release().await) }.await == Some(true);
    let cannot = || {
        (
            "the machine cannot be kept awake".into(),
            "if it ever sleeps, install systemd and allow sleep inhibitors".into(),
        )
    };
    findings.push(Finding::of(
        "sleep",
        stays_awake
            .then(|| "the machine is kept awake during a run".into())
            .ok_or_else(cannot),
    ));
    findings.push(Finding::of(
        "this folder",
        what_would_be_checked(profile, dir).await,
    ));
    let health = restore::examine(&profile.home);
    findings.extend(Finding::of_the_state(&profile.home, &health, local));

    let ready = findings[0].ok && !sandboxes.is_empty() && health.faults.is_empty();
    Ok(Diagnosis {
        ready,
        sandboxes,
        findings,
        is_damaged: !health.faults.is_empty(),
    })
}

async fn what_would_be_checked(
    profile: &Profile,
    dir: &Path,
) -> std::result::Result<String, (String, String)> {
    let checks =
        async { detected_checks(profile, &repositories::open(profile, dir).await?, dir).await };
    match checks.await {
        Ok(checks) if checks.is_empty() => Err((
            "no test suite was found".into(),
            "give `run` a --check".into(),
        )),
        Ok(checks) => Ok(format!(
            "`run \"GOAL\"` would check with: {}",
            checks.join("; ")
        )),
        Err(error) => Err((
            error.to_string(),
            "run greenlit in a project's folder".into(),
        )),
    }
}

fn how_to_get(backend: Backend) -> &'static str {
    match backend {
        Backend::Bubblewrap => {
            "install the `bubblewrap` package and allow it user namespaces (AppArmor and Docker forbid them by default)"
        }
        Backend::Landlock => "use a current Linux kernel with `landlock` in its `lsm=` list",
        _ => "it comes with macOS, and cannot be used from inside another sandbox",
    }
}
