//! The Agent Client Protocol, and the `acp` provider: any program that speaks it.

pub(crate) mod client;
pub(crate) mod ending;
pub(crate) mod ledger;
pub(crate) mod session;

use std::io;
use std::path::Path;

use greenlit_sandbox::Launch;

use self::session::{AcpSession, Dialect};
use crate::Turn;
use crate::cli::{Cli, Installer, Sample, Starter};
use crate::setup::Setup;

pub(crate) const SAMPLE: Sample = Sample {
    finished: r#"{"method": "session/update", "params": {"update": {"sessionUpdate": "agent_message_chunk", "content": {"type": "text", "text": "Done."}}}}
        {"id": 3, "result": {"stopReason": "end_turn", "usage": {"inputTokens": 10, "outputTokens": 5, "totalTokens": 15}}}"#,
    failed: r#"{"id": 3, "error": {"code": -32603, "message": "no such model"}}"#,
};

/// Its program is the job's `command`. A preset starts from this too.
pub(crate) const ANY: Cli = Cli {
    program: "",
    source: Installer::Page("its own docs"),
    key: "",
    is_tried: true,
    speaks_acp: true,
    transcripts: "transcripts",
    how_to_log_in: "",
    keeps_a_cap: false,
    would_load: &[],
    litter: &[],
    starter: |job, _| {
        let any = Plain {
            arguments: job.command[1..].to_vec(),
            folder_variable: None,
            model: job.model.clone(),
        };
        let own = job
            .command
            .first()
            .filter(|program| program.starts_with('/'));
        Ok((
            Setup {
                readable: own.into_iter().map(Into::into).collect(),
                ..Setup::default()
            },
            Box::new(any),
        ))
    },
    session: || Box::new(AcpSession::new(&Dialect::PLAIN)),
    sample: SAMPLE,
};

/// An agent that needs no file written for it.
pub(crate) struct Plain {
    pub arguments: Vec<String>,
    /// The variable that moves its configuration.
    pub folder_variable: Option<&'static str>,
    /// To be chosen over the protocol.
    pub model: Option<String>,
}

impl Starter for Plain {
    fn configure(&self, _: &Turn<'_>, folder: &Path, launch: &mut Launch) -> io::Result<()> {
        launch.argv.extend_from_slice(&self.arguments);
        self.folder_variable
            .iter()
            .for_each(|name| launch.policy.set(name, folder));
        Ok(())
    }

    fn model_to_select(&self) -> Option<&str> {
        self.model.as_deref()
    }
}
