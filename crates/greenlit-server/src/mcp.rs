//! The task verbs as MCP tools, on stdin and stdout. The role is the token's, so the owner's verbs
//! are never among them.

use std::path::Path;
use std::time::Duration;

use futures::StreamExt;
use greenlit_core::Logged;
use greenlit_core::record::Backend;
use greenlit_core::task::{Param, Role, Row, Shape, TABLE};
use greenlit_error::{Error, Result};
use greenlit_runs::Controls;
use greenlit_store::Profile;
use greenlit_store::profile::TOKEN;
use greenlit_tasks::{Envelope, Presence, View};
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, Implementation, JsonObject,
    ListToolsResult, PaginatedRequestParams, ProgressNotificationParam, ServerCapabilities,
    ServerConfig, Tool,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt};
use serde_json::{Value, json};
use tokio::sync::{mpsc, oneshot};
use tokio_util::sync::CancellationToken;

use greenlit_app::views::action::arguments;

const AT_ONCE: usize = 4;
/// Clients give up on a silent call after a minute, and a gate can take longer.
const BEAT: Duration = Duration::from_secs(10);
const INSTRUCTIONS: &str = "These tools work a greenlit task. `list` the tasks, `claim` one, and edit the files in the \
    `worktree` that the answer names. Never push or merge yourself. Each answer has `verbs`, which are the tools that you \
    may call now. A refusal says what is `missing` and how to `remediate`: do not repeat it, or you are cut off.";

struct Call {
    name: String,
    args: JsonObject,
    halt: CancellationToken,
    answer: oneshot::Sender<Value>,
}

/// The task service's futures stay on one thread, so calls are handed over to it.
struct Tools {
    role: Role,
    calls: mpsc::Sender<Call>,
}

/// Serves until the client closes stdin.
pub async fn serve(profile: &Profile, dir: &Path, backend: Option<Backend>) -> Result<()> {
    let controls = Controls {
        observer: &|_, _| {},
        halt: &CancellationToken::new(),
        backend,
    };
    let role = greenlit_tasks::TaskService::open(profile, dir, controls)
        .await?
        .agents
        .caller()?
        .role;
    if role == Role::Owner {
        return Err(Error::refused(
            format!("an agent needs a token in {TOKEN}"),
            "issue one: greenlit team token dev NAME",
        ));
    }
    let presence = &Presence::new(profile).await?;
    let (calls, mut queue) = mpsc::channel(AT_ONCE);
    let broken = |error| {
        Error::refused(
            format!("the MCP client did not start a session: {error}"),
            "have an MCP client run this command",
        )
    };
    let service = Tools { role, calls }
        .serve(rmcp::transport::stdio())
        .await
        .map_err(broken)?;
    let gone = CancellationToken::new();
    let ended = async {
        service.waiting().await.or_log("serving the MCP client");
        gone.cancel();
    };
    let queue =
        futures::stream::poll_fn(|context| queue.poll_recv(context)).take_until(gone.cancelled());
    let work = queue.for_each_concurrent(
        AT_ONCE,
        async |Call {
                   name,
                   args,
                   halt,
                   answer,
               }| {
            let called = call(
                profile,
                dir,
                Controls {
                    halt: &halt,
                    ..controls
                },
                presence,
                &name,
                args,
            );
            let stop = async {
                gone.cancelled().await;
                halt.cancel();
                std::future::pending().await
            };
            let value = tokio::select! { value = called => value, never = stop => never };
            _ = answer.send(value.unwrap_or_else(|error| Envelope::failed(error).to_json()));
        },
    );
    tokio::join!(ended, work);
    Ok(())
}

async fn call(
    profile: &Profile,
    dir: &Path,
    controls: Controls<'_>,
    presence: &Presence,
    name: &str,
    mut args: JsonObject,
) -> Result<Value> {
    let service = greenlit_tasks::TaskService::open(profile, dir, controls)
        .await?
        .with_presence(presence);
    if name == "list" {
        return Ok(
            json!({ "tasks": service.list(false)?.iter().map(View::summary).collect::<Vec<_>>(), "next": ["greenlit task claim ID"] }),
        );
    }
    let task = args.remove("task").unwrap_or_default();
    Ok(service
        .call(name, task.as_str().unwrap_or_default(), args)
        .await
        .to_json())
}

fn tool(row: &Row) -> Tool {
    const TASK: Param = Param {
        name: "task",
        shape: Shape::Text,
        is_required: true,
        is_the_owners: false,
        about: "The task's id",
    };
    let params = row.params.iter().filter(|param| !param.is_the_owners);
    Tool::new(
        row.name,
        row.does,
        arguments([&TASK].into_iter().chain(params)),
    )
}

impl ServerHandler for Tools {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("greenlit", env!("CARGO_PKG_VERSION")))
            .with_instructions(format!("Your role is {}. {INSTRUCTIONS}", self.role))
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> std::result::Result<ListToolsResult, ErrorData> {
        let list = Tool::new(
            "list",
            "List this repository's open tasks",
            arguments([].iter()),
        );
        Ok(ListToolsResult::with_all_items(
            [list]
                .into_iter()
                .chain(
                    TABLE
                        .iter()
                        .filter(|row| row.verb.is_for(self.role))
                        .map(tool),
                )
                .collect(),
        ))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> std::result::Result<CallToolResponse, ErrorData> {
        let (answer, mut answered) = oneshot::channel();
        let call = Call {
            name: request.name.into(),
            args: request.arguments.unwrap_or_default(),
            halt: context.ct.child_token(),
            answer,
        };
        _ = self.calls.send(call).await;
        let mut beats = 0.0;
        let value = loop {
            if let Ok(value) = tokio::time::timeout(BEAT, &mut answered).await {
                break value
                    .map_err(|_| ErrorData::internal_error("greenlit is shutting down", None))?;
            }
            beats += 1.0;
            if let Some(token) = context.meta.get_progress_token() {
                _ = context
                    .peer
                    .notify_progress(ProgressNotificationParam::new(token, beats))
                    .await;
            }
        };
        Ok(if value["error"].is_null() {
            CallToolResult::structured(value)
        } else {
            CallToolResult::structured_error(value)
        }
        .into())
    }
}
