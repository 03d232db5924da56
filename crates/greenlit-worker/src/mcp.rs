//! A client of one MCP server, which runs in a sandbox and speaks on its stdin and stdout.

use std::time::Duration;

use futures::StreamExt;
use greenlit_core::Logged;
use greenlit_core::text;
use greenlit_sandbox::{Flow, Launch, Sandbox, Stream};
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ClientJsonRpcMessage, ContentBlock,
    ProtocolVersion, ResourceContents, ServerJsonRpcMessage,
};
use rmcp::service::{ClientLifecycleMode, ClientServiceExt, RunningService};
use rmcp::{RoleClient, ServiceError};
use serde_json::{Map, Value};
use tokio::task::JoinHandle;
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::Offer;

/// `npx` may have to download the server first.
const START: Duration = Duration::from_mins(3);
/// One message can hold a screenshot.
const LONGEST_MESSAGE: usize = 32 << 20;
const MOST_PAGES: usize = 100;

pub struct Client {
    service: RunningService<RoleClient, ()>,
    /// Under the server's own names.
    pub tools: Vec<Offer>,
    /// Gives the end of the server's stderr.
    process: JoinHandle<String>,
    stop: DropGuard,
}

pub enum Answer {
    Done(String),
    /// The server has said that it failed.
    Failed(String),
    /// No answer came, so the call may or may not have been carried out.
    Lost(String),
}

impl Client {
    /// The error is the rest of a sentence about the server.
    pub async fn start(
        sandbox: &Sandbox,
        launch: Launch,
        cancel: &CancellationToken,
    ) -> Result<Self, String> {
        // Servers from before `server/discover` are the most, and some of them end at a request
        // that they do not know.
        match Self::start_as(
            ClientLifecycleMode::Initialize,
            sandbox,
            launch.clone(),
            cancel,
        )
        .await
        {
            Err((true, why)) => {
                let mode = ClientLifecycleMode::Discover {
                    preferred_versions: vec![ProtocolVersion::LATEST],
                };
                Self::start_as(mode, sandbox, launch, cancel)
                    .await
                    .map_err(|_| why)
            }
            first => first.map_err(|(_, why)| why),
        }
    }

    /// The error says too whether the server was there to refuse.
    async fn start_as(
        mode: ClientLifecycleMode,
        sandbox: &Sandbox,
        launch: Launch,
        cancel: &CancellationToken,
    ) -> Result<Self, (bool, String)> {
        let (feed, fed) = tokio::sync::mpsc::unbounded_channel();
        let (heard, messages) = futures::channel::mpsc::unbounded();
        let launch = Launch {
            merge_output: false,
            longest_line: LONGEST_MESSAGE,
            ..launch
        };
        let sandbox = sandbox.clone();
        let stop = cancel.child_token();
        let stopped = stop.clone();
        let process = tokio::spawn(async move {
            let mut said = String::new();
            let mut on_line = |stream, line: &[u8]| {
                match (stream, serde_json::from_slice::<ServerJsonRpcMessage>(line)) {
                    // They are in the log, and nothing here acts on one.
                    (Stream::Stdout, Ok(ServerJsonRpcMessage::Notification(_))) => {}
                    (Stream::Stdout, Ok(message)) => _ = heard.unbounded_send(message),
                    _ if line.trim_ascii().is_empty() => {}
                    _ => said = text::one_line(&String::from_utf8_lossy(line), 300),
                }
                Flow::Continue
            };
            match sandbox
                .run_fed(&launch, Some(fed), &stopped, &mut on_line)
                .await
            {
                Ok(_) => said,
                Err(error) => error.to_string(),
            }
        });
        let sink = futures::sink::unfold(feed, async |feed, message: ClientJsonRpcMessage| {
            let line = serde_json::to_string(&message)? + "\n";
            feed.send(line.into_bytes())
                .map(|()| feed)
                .map_err(std::io::Error::other)
        });
        let transport = (Box::pin(sink), messages.boxed());
        let stop = stop.drop_guard();
        let opening = async {
            let service =
                ().serve_with_lifecycle(transport, mode)
                    .await
                    .map_err(|error| {
                        (
                            matches!(error, rmcp::service::ClientInitializeError::JsonRpcError(_)),
                            error.to_string(),
                        )
                    })?;
            let tools = service
                .list_all_tools_with_max_pages(MOST_PAGES)
                .await
                .map_err(|error| (false, error.to_string()))?;
            Ok((service, tools.items))
        };
        let late = || Err((false, format!("no answer in {}", text::duration(START))));
        match tokio::time::timeout(START, opening)
            .await
            .unwrap_or_else(|_| late())
        {
            Ok((service, tools)) => {
                let offer = |tool: rmcp::model::Tool| Offer {
                    name: tool.name.into(),
                    description: text::clip(&tool.description.unwrap_or_default(), 4000),
                    schema: Value::Object((*tool.input_schema).clone()),
                };
                Ok(Self {
                    service,
                    tools: tools.into_iter().map(offer).collect(),
                    process,
                    stop,
                })
            }
            Err((refused, why)) => {
                drop(stop);
                let said = process.await.unwrap_or_default();
                Err((
                    refused,
                    format!(
                        "did not start: {}",
                        if said.is_empty() || refused {
                            why
                        } else {
                            said
                        }
                    ),
                ))
            }
        }
    }

    pub fn is_gone(&self) -> bool {
        self.process.is_finished()
    }

    /// The request is sent once, whatever comes back.
    pub async fn call(&self, tool: &str, arguments: Map<String, Value>, limit: Duration) -> Answer {
        let request = CallToolRequestParams::new(tool.to_owned()).with_arguments(arguments);
        match tokio::time::timeout(limit, self.service.call_tool_once(request)).await {
            Ok(Ok(CallToolResponse::Complete(result))) if result.is_error == Some(true) => {
                Answer::Failed(words(&result))
            }
            Ok(Ok(CallToolResponse::Complete(result))) => Answer::Done(words(&result)),
            Ok(Ok(_)) => Answer::Lost(
                "the server wants more input, or more time, which greenlit cannot give".into(),
            ),
            Ok(Err(ServiceError::McpError(error))) => Answer::Failed(error.message.into()),
            Ok(Err(error)) => Answer::Lost(error.to_string()),
            Err(_) => Answer::Lost(format!("no answer in {}", text::duration(limit))),
        }
    }

    /// Returns once its processes are gone.
    pub async fn stop(self) {
        drop(self.stop);
        self.process
            .await
            .or_log("waiting for an MCP server to end");
    }
}

fn words(result: &CallToolResult) -> String {
    let block = |block: &ContentBlock| match block {
        ContentBlock::Text(content) => content.text.clone(),
        ContentBlock::Resource(embedded)
            if let ResourceContents::TextResourceContents { text, .. } = &embedded.resource =>
        {
            text.clone()
        }
        ContentBlock::ResourceLink(link) => link.uri.clone(),
        _ => "[content that is not text]".into(),
    };
    match &result.structured_content {
        Some(value) if result.content.is_empty() => format!("{value:#}"),
        _ => result
            .content
            .iter()
            .map(block)
            .collect::<Vec<_>>()
            .join("\n"),
    }
}
