//! The MCP tools of an agent in a person's own chat, on stdin and stdout.

use std::path::Path;

use futures::StreamExt;
use greenlit_app::handoff::{self, Propose, Report, Start};
use greenlit_core::Logged;
use greenlit_core::record::Backend;
use greenlit_error::{Error, Result};
use greenlit_store::Owner;
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, Implementation, ListToolsResult,
    PaginatedRequestParams, ServerCapabilities, ServerConfig, Tool,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::sync::{mpsc, oneshot};

const AT_ONCE: usize = 4;
const INSTRUCTIONS: &str = "These tools hand a coding job to an unattended, sandboxed run, and read its result. \
    Only the person signs a job and accepts its work.";

/// greenlit's futures stay on one thread, so calls are handed over to it.
struct Tools(
    mpsc::Sender<(
        CallToolRequestParams,
        oneshot::Sender<std::result::Result<Value, Value>>,
    )>,
);

fn tool<T: JsonSchema>(name: &'static str) -> Tool {
    let mut schema = schemars::schema_for!(T)
        .as_object()
        .cloned()
        .unwrap_or_default();
    let about = schema.remove("description").unwrap_or_default();
    Tool::new(name, about.as_str().unwrap_or_default().to_owned(), schema)
}

fn arguments<T: DeserializeOwned>(request: CallToolRequestParams) -> Result<T> {
    serde_json::from_value(request.arguments.unwrap_or_default().into()).map_err(|error| {
        Error::refused(
            format!("the arguments are wrong: {error}"),
            "follow the tool's schema",
        )
    })
}

/// Serves until the client closes stdin.
pub async fn serve(owner: Owner<'_>, dir: &Path, backend: Option<Backend>) -> Result<()> {
    let profile = owner.profile();
    let (calls, mut queue) = mpsc::channel(AT_ONCE);
    let broken = |error| {
        Error::refused(
            format!("the MCP client did not start a session: {error}"),
            "have an MCP client run this command",
        )
    };
    let service = Tools(calls)
        .serve(rmcp::transport::stdio())
        .await
        .map_err(broken)?;
    // Two starts at once would each find that the job has no run.
    let starting = tokio::sync::Mutex::new(());
    let call = async |request: CallToolRequestParams| match &*request.name {
        "propose" => handoff::propose(profile, dir, arguments(request)?).await,
        "start" => {
            let _turn = starting.lock().await;
            handoff::start(profile, dir, arguments(request)?, backend).await
        }
        "result" => handoff::report(profile, dir, arguments(request)?).await,
        _ => Err(Error::refused(
            "there is no such tool",
            "call `propose`, `start` or `result`",
        )),
    };
    let work = futures::stream::poll_fn(|context| queue.poll_recv(context)).for_each_concurrent(
        AT_ONCE,
        async |(request, answer)| {
            _ = answer.send(
                Box::pin(call(request))
                    .await
                    .map_err(|error| error.to_json()),
            );
        },
    );
    tokio::select! {
        ended = service.waiting() => drop(ended.or_log("serving the MCP client")),
        () = work => {}
    }
    Ok(())
}

impl ServerHandler for Tools {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("greenlit", env!("CARGO_PKG_VERSION")))
            .with_instructions(INSTRUCTIONS)
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> std::result::Result<ListToolsResult, ErrorData> {
        Ok(ListToolsResult::with_all_items(vec![
            tool::<Propose>("propose"),
            tool::<Start>("start"),
            tool::<Report>("result"),
        ]))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        _: RequestContext<RoleServer>,
    ) -> std::result::Result<CallToolResponse, ErrorData> {
        let (answer, answered) = oneshot::channel();
        _ = self.0.send((request, answer)).await;
        let value = answered
            .await
            .map_err(|_| ErrorData::internal_error("greenlit is shutting down", None))?;
        Ok(value
            .map_or_else(CallToolResult::structured_error, CallToolResult::structured)
            .into())
    }
}
