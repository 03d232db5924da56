//! What this machine has and enforces, and how to get the rest.

use console::style;
use greenlit_core::outcome::Outcome;
use greenlit_core::record::Backend;
use greenlit_core::text::visible;
use greenlit_engine::awake::Awake;
use greenlit_engine::propose::detected_checks;
use greenlit_engine::restore::{self, Health};
use greenlit_engine::{Error, Home, Result};
use greenlit_git::Repo;
use greenlit_sandbox::Sandbox;
use serde::Serialize;
use serde_json::json;

use super::Context;
use super::view::local;

#[derive(Serialize)]
struct Finding {
    name: String,
    ok: bool,
    detail: String,
    remedy: Option<String>,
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

    fn of_the_state(home: &Home, health: &Health) -> Vec<Self> {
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

    fn line(&self) -> String {
        let mark = if self.ok {
            style("ok     ").green()
        } else {
            style("missing").yellow()
        };
        let remedy = self.remedy.as_ref().map_or(String::new(), |remedy| {
            format!("{:22}{}\n", "", visible(remedy))
        });
        format!(
            "{mark} {:<13} {}\n{remedy}",
            self.name,
            visible(&self.detail)
        )
    }
}

impl Context {
    pub async fn doctor(&self) -> Result<u8> {
        let variables = &self.engine.variables;
        let git = Repo::version(variables)
            .await
            .map_err(|error| (error.to_string(), "install git".into()));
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
            let detail = found.as_ref().map(|found| match &found.gaps[..] {
                [] => format!(
                    "holds all {} guards that the probe tries",
                    found.holds.len()
                ),
                gaps => format!(
                    "works, but {}",
                    gaps.iter()
                        .map(|gap| gap.gap())
                        .collect::<Vec<_>>()
                        .join("; ")
                ),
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
        for provider in greenlit_engine::model::PROVIDERS {
            let ready = self
                .engine
                .lack_of(provider)?
                .map_or(Ok("ready (not tried against the provider)".into()), Err);
            findings.push(Finding::of(
                provider,
                ready.map_err(|missing| (missing.problem, missing.remedy)),
            ));
        }
        let stays_awake =
            async { Some(Awake::keep(variables)?.release().await) }.await == Some(true);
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
            self.what_would_be_checked().await,
        ));
        let health = restore::examine(&self.engine.home);
        findings.extend(Finding::of_the_state(&self.engine.home, &health));

        let ready = findings[0].ok && !sandboxes.is_empty() && health.faults.is_empty();
        let verdict = match sandboxes.first() {
            _ if !health.faults.is_empty() => "The state folder needs mending first.".into(),
            Some(first) if ready => format!("Runs will use {}.", first.backend),
            _ => "No run can start here yet.".into(),
        };
        let text = findings.iter().map(Finding::line).collect::<String>() + "\n" + &verdict;
        self.out.result(
            &text,
            &json!({ "ready": ready, "sandboxes": sandboxes, "findings": findings }),
        );
        Ok(if ready {
            0
        } else {
            Outcome::SetupRed.exit_code()
        })
    }

    async fn what_would_be_checked(&self) -> std::result::Result<String, (String, String)> {
        let checks = async {
            detected_checks(&self.engine, &self.engine.repo(&self.dir).await?, &self.dir).await
        };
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
