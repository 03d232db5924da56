//! A job's MCP servers. greenlit makes each call, puts it in the journal, and asks a person first
//! if it has effects.

use std::time::Duration;

use async_trait::async_trait;
use greenlit_core::calls::{Call, CallStatus};
use greenlit_core::event::{Event, Step};
use greenlit_core::job::McpServer;
use greenlit_core::outcome::Outcome;
use greenlit_core::{Logged, text};
use greenlit_fs::At;
use greenlit_git::Workspace;
use greenlit_net::Permissions;
use greenlit_sandbox::Launch;
use greenlit_worker::mcp::{Answer, Client};
use greenlit_worker::{Offer, Toolbox};
use jiff::{SignedDuration, Timestamp};
use serde_json::{Map, Value};
use tokio_util::sync::CancellationToken;

use crate::consent::Consent;
use crate::live_run::LiveRun;
use crate::network::NetworkAccess;
use crate::stop::Stop;
use crate::warm;

const MOST_CALLS: usize = 500;
const LONGEST_RESULT: usize = 64 << 10;
/// A person has to read them.
const LONGEST_ARGUMENTS: usize = 16 << 10;
const LONGEST_WAIT: SignedDuration = SignedDuration::from_hours(24);

pub struct Tools<'a> {
    run: &'a LiveRun<'a>,
    clients: Vec<(&'a McpServer, Client)>,
    /// The baseline after `setup`, in a slot that no worker or gate has. The servers run there.
    workspace: Workspace,
    _access: NetworkAccess,
}

/// `None` for a job with no server, and for a question, which may change nothing.
pub(crate) async fn start_tools<'a>(run: &'a LiveRun<'a>) -> Result<Option<Tools<'a>>, Stop> {
    let job = &run.request.job;
    let host = run.host;
    let red = |why| Stop::Red(Outcome::SetupRed, why);
    if job.mcp.is_empty() || run.request.question().is_some() {
        return Ok(None);
    }
    let mut workspace = warm::lease_for(run, &warm::servers_key(run), None).await?;
    let key = warm::servers_key(run);
    if !workspace.is_warm(&key) {
        warm::build(run, &mut workspace).await?;
        workspace.seal_warm(&key).await?;
    }
    workspace.enter_gate(&run.request.baseline).await?;
    run.step(Step::Servers);
    let permissions = Permissions {
        only: job.worker_network.clone(),
        logins: false,
    };
    let access = NetworkAccess::open(&host.surroundings.route, permissions, host.sandbox).await?;
    let mut clients = Vec::new();
    for server in &job.mcp {
        let log = host.logs.join(format!("mcp-{}.log", server.name));
        let data = host.servers_data.join(server.name.as_str());
        std::fs::create_dir_all(&data).at(&data)?;
        let mut launch = access.give_to(Launch {
            log: Some(log),
            ..run.launch(&workspace).shell(&server.cmd)
        });
        launch.policy.set("GREENLIT_MCP_DATA", &data);
        server.env.iter().for_each(|name| {
            host.variables
                .get(name)
                .into_iter()
                .for_each(|value| launch.policy.set(name, value))
        });
        launch.policy.write.push(data);
        let client = match Client::start(host.sandbox, launch, &run.cancel).await {
            Err(_) if run.cancel.is_cancelled() => return Err(Stop::Cancelled),
            started => {
                started.map_err(|why| red(format!("The MCP server `{}` {why}", server.name)))?
            }
        };
        let has: Vec<&str> = client.tools.iter().map(|tool| &*tool.name).collect();
        if let Some(tool) = server
            .tools
            .iter()
            .find(|tool| !has.contains(&tool.as_str()))
        {
            let has = text::one_line(&has.join(", "), 1000);
            return Err(red(format!(
                "The MCP server `{}` has no tool `{tool}`. It has: {has}",
                server.name
            )));
        }
        clients.push((server, client));
    }
    Ok(Some(Tools {
        run,
        clients,
        workspace,
        _access: access,
    }))
}

impl Tools<'_> {
    pub async fn stop(self) {
        futures::future::join_all(self.clients.into_iter().map(|(_, client)| client.stop())).await;
        self.workspace
            .close()
            .await
            .or_log("tidying the servers' workspace");
    }

    fn record(&self, call: &Call, status: CallStatus) {
        self.run.recorder.record(Event::Call {
            call: Call {
                status,
                ..call.clone()
            },
        });
    }

    /// The wait does not count against the run's time. After a day the run halts, with the call not
    /// made.
    async fn consent(&self, call: &Call, cancel: &CancellationToken) -> Option<Consent> {
        let run = self.run;
        let until = Timestamp::now() + LONGEST_WAIT;
        self.record(call, CallStatus::Asked);
        run.recorder.clock(|clock| clock.is_parked = true);
        let consent = loop {
            match Consent::given(&run.host.consents, call) {
                None if Timestamp::now() >= until => {
                    run.note(format!(
                        "Nobody allowed or denied call {} within a day.",
                        call.number
                    ));
                    run.cancel.cancel();
                    break None;
                }
                None if !cancel.is_cancelled() => {
                    tokio::time::sleep(Duration::from_millis(100)).await
                }
                consent => break consent,
            }
        };
        run.recorder.clock(|clock| clock.is_parked = false);
        consent
    }

    async fn send(
        &self,
        client: &Client,
        call: &Call,
        arguments: Map<String, Value>,
        cancel: &CancellationToken,
    ) -> Result<String, String> {
        if client.is_gone() || cancel.is_cancelled() {
            return Err(format!(
                "the server `{}` has ended, so the call was not made",
                call.server
            ));
        }
        self.record(call, CallStatus::Sent);
        // A journal that could not take that entry has cancelled the run, and then nothing is sent.
        let answer = cancel
            .run_until_cancelled(client.call(
                &call.tool,
                arguments,
                self.run.request.job.max_silence,
            ))
            .await;
        let kept = |words: &str| {
            text::clip(
                &text::plain(&self.run.host.surroundings.secrets.redact(words)),
                LONGEST_RESULT,
            )
        };
        match answer.unwrap_or(Answer::Lost("the turn is over".into())) {
            Answer::Done(words) => {
                self.record(
                    call,
                    CallStatus::Done {
                        result: kept(&words),
                    },
                );
                Ok(kept(&words))
            }
            Answer::Failed(words) => {
                self.record(
                    call,
                    CallStatus::Failed {
                        result: kept(&words),
                    },
                );
                Err(format!("the tool failed: {words}"))
            }
            Answer::Lost(why) => Err(format!("whether the call took effect is unknown: {why}")),
        }
    }
}

#[async_trait]
impl Toolbox for Tools<'_> {
    fn offers(&self) -> Vec<Offer> {
        let granted = self.clients.iter().flat_map(|(server, client)| {
            let tools = client
                .tools
                .iter()
                .filter(|tool| server.tools.contains(&tool.name));
            tools.map(|tool| Offer {
                name: server.alias(&tool.name),
                ..tool.clone()
            })
        });
        granted.collect()
    }

    async fn call(
        &self,
        name: &str,
        arguments: &Value,
        cancel: &CancellationToken,
    ) -> Result<String, String> {
        let found = self.clients.iter().find_map(|(server, client)| {
            Some((
                server,
                client,
                server
                    .tools
                    .iter()
                    .find(|tool| server.alias(tool) == name)?,
            ))
        });
        let (server, client, tool) = found.ok_or("there is no such tool")?;
        let written = arguments.to_string();
        let arguments = match arguments {
            _ if written.len() > LONGEST_ARGUMENTS => {
                return Err("the arguments are over 16 KiB".into());
            }
            _ if self.run.host.surroundings.secrets.redact(&written) != written => {
                return Err("the arguments hold a secret".into());
            }
            Value::Object(arguments) => arguments.clone(),
            Value::String(text) if text.is_empty() => Map::new(),
            _ => return Err("the arguments are not a valid JSON object".into()),
        };
        let mut call = Call {
            number: 0,
            server: server.name.to_string(),
            tool: tool.clone(),
            arguments: arguments.clone().into(),
            effects: server.effects.contains(tool),
            status: CallStatus::Asked,
        };
        let (made, earlier) = self.run.recorder.read(|state| {
            let is_settled = |old: &&Call| {
                old.is_like(&call)
                    && old.status != CallStatus::Asked
                    && (old.effects || call.effects)
            };
            (
                state.calls.len(),
                state.calls.iter().rfind(is_settled).cloned(),
            )
        });
        let is_inherited = |old: &Call| old.number <= self.run.request.calls.len();
        match earlier {
            Some(Call {
                status: CallStatus::Done { result },
                ..
            }) => {
                return Ok(format!(
                    "This very call was made before, and is not made again. Its result was:\n{result}"
                ));
            }
            // With a rerun, the person may have changed their mind.
            Some(
                old @ Call {
                    status: CallStatus::Denied { .. },
                    ..
                },
            ) if is_inherited(&old) => {}
            Some(old) => {
                return Err(format!(
                    "this very call is not made again; it was {}",
                    old.standing()
                ));
            }
            None if made >= MOST_CALLS => {
                return Err(format!(
                    "a run can make at most {MOST_CALLS} calls of tools"
                ));
            }
            None => {}
        }
        if let Some(unknown) = self.run.recorder.read(|state| {
            state
                .unknown_effect()
                .filter(|_| call.effects)
                .map(|call| call.number)
        }) {
            return Err(format!(
                "whether call {unknown} took effect is unknown, so no other call with effects is made; stop now"
            ));
        }
        call.number = made + 1;
        if call.effects && !client.is_gone() {
            let consent = self
                .consent(&call, cancel)
                .await
                .ok_or("the turn is over")?;
            if let Some(reason) = consent.denial {
                self.record(
                    &call,
                    CallStatus::Denied {
                        reason: reason.clone(),
                    },
                );
                return Err(format!("the owner denied this call. {reason}")
                    .trim_end_matches(['.', ' '])
                    .into());
            }
        }
        self.send(client, &call, arguments, cancel).await
    }
}
