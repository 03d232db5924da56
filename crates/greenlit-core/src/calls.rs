//! Calls of MCP tools, as greenlit saw them. The worker's account of a call is never used.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::job::Job;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Call {
    /// From 1, through a run and its reruns.
    pub number: usize,
    pub server: String,
    pub tool: String,
    pub arguments: Value,
    /// It changes something outside.
    pub effects: bool,
    #[serde(flatten)]
    pub status: CallStatus,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "status", rename_all = "kebab-case")]
pub enum CallStatus {
    /// It has not been sent, and waits for a person.
    Asked,
    Denied {
        reason: String,
    },
    /// It may have reached the server, and no answer has come.
    Sent,
    Failed {
        result: String,
    },
    Done {
        result: String,
    },
}

impl Call {
    pub fn title(&self) -> String {
        format!("{}.{} {}", self.server, self.tool, self.arguments)
    }

    pub fn is_like(&self, other: &Self) -> bool {
        let canonical = |call: &Self| serde_json_canonicalizer::to_vec(&call.arguments).ok();
        (&self.server, &self.tool) == (&other.server, &other.tool)
            && canonical(self) == canonical(other)
    }

    pub fn standing(&self) -> String {
        match &self.status {
            CallStatus::Asked => "not made, because nobody has allowed it".into(),
            CallStatus::Denied { reason } => format!("denied. {reason}").trim_end().into(),
            CallStatus::Sent => {
                "sent, and never answered; whether it took effect is unknown".into()
            }
            CallStatus::Failed { result } => format!("failed: {result}"),
            CallStatus::Done { result } => format!("done: {result}"),
        }
    }
}

/// The text of the job's `record`. It holds only what servers answered, because the arguments are the worker's words.
pub fn record(job: &Job, calls: &[Call]) -> String {
    let is_recorded = |call: &Call| {
        job.mcp.iter().any(|server| {
            server.name.as_str() == call.server && server.recorded.contains(&call.tool)
        })
    };
    let entry = |call: &Call| match &call.status {
        CallStatus::Done { result } if is_recorded(call) => Some(format!(
            "## {}.{}\n\n{}\n",
            call.server,
            call.tool,
            result.trim()
        )),
        _ => None,
    };
    calls
        .iter()
        .filter_map(entry)
        .collect::<Vec<_>>()
        .join("\n")
}
