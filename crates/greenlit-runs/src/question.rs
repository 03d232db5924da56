//! A question to the gate outside a run, and its answer.

use greenlit_core::job::Kind;
use greenlit_core::money::Spend;
use greenlit_core::record::{Judgement, Request};
use greenlit_error::{Error, Result};
use greenlit_gate::names_unwritten_test;
use greenlit_git::Repo;
use greenlit_trust::Green;
use greenlit_trust::claim::Site;
use serde::{Deserialize, Serialize};

/// What the gate is asked about a request's seed.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct GateQuery {
    pub approved_by: Option<String>,
    /// Starts the names of its logs.
    pub label: String,
    /// Only whether the tests that the baseline has still pass.
    pub only_tests: bool,
}

pub struct GateAnswer {
    pub verdict: Result<Judgement>,
    /// Where the whole close was asked about, and has passed.
    pub green: Option<Green>,
    pub notes: Vec<String>,
    /// On a rubric's judge, with a verdict or without.
    pub spend: Spend,
    pub site: Site,
}

impl GateQuery {
    pub fn new(approved_by: Option<String>, label: &str) -> Self {
        Self {
            approved_by,
            label: label.into(),
            only_tests: false,
        }
    }

    /// The request with the stages that are asked about. The job's document, and so its hash, stays
    /// as it was signed.
    pub async fn narrow(&self, request: &Request, repo: &Repo) -> Result<Request> {
        let mut request = request.clone();
        if self.only_tests {
            let files = repo.files(&request.baseline).await?;
            let close = &mut request.job.close;
            close.retain(|stage| match stage.kind {
                Kind::Command | Kind::NoRegressions => !stage.is_hidden(),
                Kind::NewTests => !names_unwritten_test(&stage.cmd, &files),
                _ => false,
            });
            let new = close
                .iter_mut()
                .filter(|stage| matches!(stage.kind, Kind::NewTests));
            new.for_each(|stage| stage.kind = Kind::Command);
        }
        Ok(request)
    }
}

impl GateAnswer {
    /// `what` is the error's text, if it is not green.
    pub(crate) fn into_green(self, what: impl Into<String>) -> Result<(Green, Site)> {
        match (self.verdict?, self.green) {
            (_, Some(green)) => Ok((green, self.site)),
            (judgement, None) => Err(Error::Red {
                what: what.into(),
                judgement: judgement.into(),
            }),
        }
    }

    pub fn failed(error: Error) -> Self {
        Self {
            verdict: Err(error),
            green: None,
            notes: Vec::new(),
            spend: Spend::NOTHING,
            site: Site::default(),
        }
    }
}
