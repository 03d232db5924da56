//! greenlit's half of the conversation: it opens a session, gives the prompt, and allows each tool.
//!
//! It offers the agent neither files nor a terminal, since those would be outside the sandbox.

use std::io;
use std::path::Path;
use std::time::Duration;

use agent_client_protocol::schema::ProtocolVersion;
use agent_client_protocol::v1::ConnectionTo;
use agent_client_protocol::v1::schema::{
    ContentBlock, InitializeRequest, NewSessionRequest, PermissionOptionKind, PromptRequest,
    RequestPermissionOutcome, RequestPermissionRequest, RequestPermissionResponse,
    SelectedPermissionOutcome, SessionConfigOptionCategory, SessionId,
    SetSessionConfigOptionRequest, TextContent,
};
use agent_client_protocol::{Agent, Client, Lines};
use futures::channel::mpsc as lines;
use greenlit_core::text;
use serde_json::Value;
use tokio::sync::mpsc;

/// `npx` may have to download the agent first.
const START: Duration = Duration::from_mins(3);

/// Takes what the agent prints.
pub(crate) struct Ears(lines::UnboundedSender<io::Result<String>>);

pub(crate) struct Wire {
    said: mpsc::UnboundedSender<Vec<u8>>,
    heard: lines::UnboundedReceiver<io::Result<String>>,
}

/// The second is the agent's input.
pub(crate) fn wire() -> (Ears, mpsc::UnboundedReceiver<Vec<u8>>, Wire) {
    let (said, feed) = mpsc::unbounded_channel();
    let (ears, heard) = lines::unbounded();
    (Ears(ears), feed, Wire { said, heard })
}

impl Ears {
    /// Notifications are for the [session](super::session), and would only pile up here.
    pub(crate) fn hear(&self, line: &[u8]) {
        if serde_json::from_slice(line).is_ok_and(|message: Value| message.get("id").is_some()) {
            _ = self
                .0
                .unbounded_send(Ok(String::from_utf8_lossy(line.trim_ascii()).into()));
        }
    }
}

pub(crate) struct Conversation<'a> {
    pub cwd: &'a Path,
    pub prompt: &'a str,
    pub model: Option<&'a str>,
    pub allows_tools: bool,
    /// Says whether the tool may go ahead.
    pub before_a_tool: &'a (dyn Fn() -> bool + Sync),
}

impl Conversation<'_> {
    /// Returns when the agent has answered the prompt. The error says why it could not be asked.
    pub(crate) async fn hold(&self, Wire { said, heard }: Wire) -> Result<(), String> {
        let sink = futures::sink::unfold(said, async |said, line: String| {
            said.send((line + "\n").into_bytes())
                .map(|()| said)
                .map_err(io::Error::other)
        });
        let client = Client.v1().on_receive_request(
            async |request: RequestPermissionRequest, responder, _connection| {
                responder.respond(self.answer(&request))
            },
            agent_client_protocol::on_receive_request!(),
        );
        let talk = async |agent: ConnectionTo<Agent>| {
            let late = |_| format!("it opened no session in {}", text::duration(START));
            let session = match tokio::time::timeout(START, self.open(&agent))
                .await
                .map_err(late)
                .flatten()
            {
                Ok(session) => session,
                Err(why) => return Ok(Err(why)),
            };
            let prompt = vec![ContentBlock::Text(TextContent::new(self.prompt))];
            agent
                .send_request(PromptRequest::new(session, prompt))
                .block_task()
                .await?;
            Ok(Ok(()))
        };
        let talked = client
            .connect_with(Lines::new(Box::pin(sink), heard), talk)
            .await;
        talked.map_err(|error| error.to_string())?
    }

    async fn open(&self, agent: &ConnectionTo<Agent>) -> Result<SessionId, String> {
        let words = |error: agent_client_protocol::Error| error.to_string();
        let greeting = agent
            .send_request(InitializeRequest::new(ProtocolVersion::V1))
            .block_task()
            .await
            .map_err(words)?;
        if greeting.protocol_version != ProtocolVersion::V1 {
            return Err(format!(
                "it speaks version {} of the protocol, and greenlit speaks 1",
                greeting.protocol_version
            ));
        }
        let opened = agent
            .send_request(NewSessionRequest::new(self.cwd))
            .block_task()
            .await
            .map_err(words)?;
        if let Some(model) = self.model {
            let mut options = opened.config_options.iter().flatten();
            let choice =
                options.find(|option| option.category == Some(SessionConfigOptionCategory::Model));
            let choice = choice.ok_or(
                "it offers no choice of model, so name that in `command`, and not in `model`",
            )?;
            let request = SetSessionConfigOptionRequest::new(
                opened.session_id.clone(),
                choice.id.clone(),
                model,
            );
            agent
                .send_request(request)
                .block_task()
                .await
                .map_err(words)?;
        }
        Ok(opened.session_id)
    }

    /// The sandbox is what holds the agent, and nobody is there to ask.
    fn answer(&self, request: &RequestPermissionRequest) -> RequestPermissionResponse {
        use PermissionOptionKind::{AllowAlways, AllowOnce, RejectAlways, RejectOnce};
        let kinds = if self.allows_tools && (self.before_a_tool)() {
            [AllowOnce, AllowAlways]
        } else {
            [RejectOnce, RejectAlways]
        };
        let option = kinds
            .iter()
            .find_map(|kind| request.options.iter().find(|option| option.kind == *kind));
        RequestPermissionResponse::new(option.map_or(
            RequestPermissionOutcome::Cancelled,
            |option| {
                RequestPermissionOutcome::Selected(SelectedPermissionOutcome::new(
                    option.option_id.clone(),
                ))
            },
        ))
    }
}
