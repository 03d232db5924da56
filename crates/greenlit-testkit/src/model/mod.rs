//! A scripted model server on loopback, for plain synchronous tests.
//!
//! It streams Anthropic's `POST /v1/messages` and OpenAI's `POST /v1/responses` and
//! `/v1/chat/completions`, and Gemini's, from one script, so a test can run the same story through any kind of
//! client.

mod judge;
mod wire;

use std::collections::HashMap;
use std::net::{Ipv4Addr, TcpListener};
use std::sync::{Arc, Condvar, Mutex, MutexGuard};
use std::thread::JoinHandle;
use std::time::Duration;

use axum::extract::State;
use axum::handler::Handler;
use axum::http::{HeaderMap, Method, StatusCode};
use axum::response::{IntoResponse, Response};
use serde_json::Value;
use tokio::sync::oneshot;

pub use judge::Reading;
use wire::Api;

/// Long enough for a loaded machine; it is only ever reached by a test that fails.
const PATIENCE: Duration = Duration::from_secs(60);

/// The tokens that every answered call reports. The four kinds do not overlap.
pub mod usage {
    pub const INPUT: u64 = 1000;
    pub const OUTPUT: u64 = 50;
    pub const CACHE_READ: u64 = 200;
    pub const CACHE_WRITE: u64 = 30;
}

/// What the model does with one call.
#[derive(Clone, Debug)]
pub enum Reply {
    /// Ends the turn with these words.
    Say(String),
    /// Ends the turn with these words, and reports no tokens, as some compatible servers do.
    SayUncounted(String),
    /// Runs a line with the shell tool of whichever agent CLI is calling.
    Shell(String),
    /// Calls any tool by name. For Codex, a name may be `namespace.tool`, and a string is a
    /// free-form tool's input.
    Tool { name: String, input: Value },
    /// Several calls in one reply, each a name and the very text of its arguments.
    Calls(Vec<(String, String)>),
    /// That reply, with the output limit as its reason to stop.
    CutOff(Box<Reply>),
    /// That reply, with these counts of input, output, cache read and cache write.
    Using([u64; 4], Box<Reply>),
    /// The start of a stream, and no more.
    Broken,
    /// The start of a stream, and then an error of this kind inside it, as the caller's provider
    /// sends one.
    StreamError(String),
    /// HTTP 429, with this `Retry-After`.
    RetryAfter(String),
    /// Refuses the call with an error of this kind, in the caller's format.
    Error {
        status: u16,
        kind: String,
        message: String,
    },
    /// Refuses the call as a subscription does when its allowance is used up until this Unix time.
    UsageLimit { resets_at: i64 },
    /// Accepts the call and never answers.
    Hang,
}

impl Reply {
    pub fn say(text: impl Into<String>) -> Self {
        Self::Say(text.into())
    }

    pub fn shell(line: impl Into<String>) -> Self {
        Self::Shell(line.into())
    }

    pub fn tool(name: impl Into<String>, input: Value) -> Self {
        Self::Tool {
            name: name.into(),
            input,
        }
    }

    pub fn error(status: u16, kind: impl Into<String>, message: impl Into<String>) -> Self {
        Self::Error {
            status,
            kind: kind.into(),
            message: message.into(),
        }
    }
}

/// One request, as it arrived.
#[derive(Clone, Debug)]
pub struct Request {
    pub method: Method,
    /// The path, or `host:port` for a `CONNECT`.
    pub target: String,
    pub headers: HeaderMap,
    /// `Null` unless the body was JSON.
    pub body: Value,
    pub bytes: Vec<u8>,
}

impl Request {
    /// The API key or bearer token that the caller presented.
    pub fn credential(&self) -> Option<&str> {
        let header = self
            .headers
            .get("x-api-key")
            .or_else(|| self.headers.get("x-goog-api-key"))
            .or_else(|| self.headers.get("authorization"))?
            .to_str()
            .ok()?;
        Some(header.strip_prefix("Bearer ").unwrap_or(header))
    }

    /// Whether the body holds this text anywhere: in the prompt, the tools or a tool's result.
    pub fn mentions(&self, text: &str) -> bool {
        let quoted = Value::from(text).to_string();
        self.body.to_string().contains(&quoted[1..quoted.len() - 1])
    }

    fn api(&self) -> Option<Api> {
        (self.method == Method::POST)
            .then(|| Api::at(&self.target))
            .flatten()
    }
}

struct Ledger {
    answer: Box<dyn FnMut(&Request) -> Reply + Send>,
    fixed: HashMap<String, Value>,
    requests: Vec<Request>,
}

impl Ledger {
    fn calls(&self) -> impl Iterator<Item = &Request> {
        self.requests
            .iter()
            .filter(|request| request.api().is_some())
    }
}

struct Shared {
    ledger: Mutex<Ledger>,
    arrived: Condvar,
}

impl Shared {
    fn ledger(&self) -> MutexGuard<'_, Ledger> {
        self.ledger
            .lock()
            .expect("nothing panics while holding the ledger")
    }
}

/// The server. It stops when dropped.
///
/// It also refuses and records every `CONNECT`, so naming it as `HTTPS_PROXY` keeps a client away
/// from real hosts.
pub struct Model {
    url: String,
    shared: Arc<Shared>,
    running: Option<(oneshot::Sender<()>, JoinHandle<()>)>,
}

impl Model {
    /// Answers calls with `script` in order. The last reply repeats for ever.
    pub fn start(script: impl IntoIterator<Item = Reply>) -> Self {
        let script: Vec<_> = script.into_iter().collect();
        assert!(!script.is_empty(), "a script needs at least one reply");
        let mut calls = 0..;
        Self::answering(move |_| {
            script[calls.next().unwrap_or_default().min(script.len() - 1)].clone()
        })
    }

    pub fn answering(answer: impl FnMut(&Request) -> Reply + Send + 'static) -> Self {
        let ledger = Mutex::new(Ledger {
            answer: Box::new(answer),
            fixed: HashMap::new(),
            requests: Vec::new(),
        });
        let shared = Arc::new(Shared {
            ledger,
            arrived: Condvar::new(),
        });

        let listener =
            TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).expect("a free port on loopback");
        listener
            .set_nonblocking(true)
            .expect("a non-blocking listener");
        let url = format!("http://{}", listener.local_addr().expect("a bound address"));
        let service = respond.with_state(Arc::clone(&shared)).into_make_service();
        let (stop, stopped) = oneshot::channel();
        let thread = std::thread::spawn(move || {
            let runtime = tokio::runtime::Builder::new_current_thread()
                .enable_all()
                .build()
                .expect("a runtime");
            runtime.block_on(async {
                let listener =
                    tokio::net::TcpListener::from_std(listener).expect("an async listener");
                // A graceful shutdown would wait for a hung call.
                tokio::select! {
                    _ = axum::serve(listener, service) => {}
                    _ = stopped => {}
                }
            });
        });
        Self {
            url,
            shared,
            running: Some((stop, thread)),
        }
    }

    /// `http://127.0.0.1:PORT`. Anthropic's clients take it as it is; OpenAI's want `/v1` after it.
    pub fn url(&self) -> &str {
        &self.url
    }

    /// Serves `body` at `path`, for the endpoints beside the model, such as a token refresh.
    pub fn serve(&self, path: &str, body: Value) {
        self.shared.ledger().fixed.insert(path.to_owned(), body);
    }

    /// Every request so far.
    pub fn requests(&self) -> Vec<Request> {
        self.shared.ledger().requests.clone()
    }

    /// The requests that called the model.
    pub fn calls(&self) -> Vec<Request> {
        self.shared.ledger().calls().cloned().collect()
    }

    /// Blocks until the model has been called `count` times.
    pub fn wait_for_calls(&self, count: usize) {
        let too_few = |ledger: &mut Ledger| ledger.calls().count() < count;
        let waited =
            self.shared
                .arrived
                .wait_timeout_while(self.shared.ledger(), PATIENCE, too_few);
        let timed_out = waited
            .expect("nothing panics while holding the ledger")
            .1
            .timed_out();
        assert!(!timed_out, "the model was not called {count} times");
    }
}

impl Drop for Model {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.running.take() {
            drop(stop);
            let _ = thread.join();
        }
    }
}

async fn respond(State(shared): State<Arc<Shared>>, request: axum::extract::Request) -> Response {
    let (head, body) = request.into_parts();
    let bytes = axum::body::to_bytes(body, usize::MAX)
        .await
        .unwrap_or_default();
    let target = if head.method == Method::CONNECT {
        head.uri.to_string()
    } else {
        head.uri.path().to_owned()
    };
    let body = serde_json::from_slice(&bytes).unwrap_or_default();
    let request = Request {
        method: head.method,
        target,
        headers: head.headers,
        body,
        bytes: bytes.into(),
    };

    let response = {
        let mut ledger = shared.ledger();
        let response = match (request.api(), ledger.fixed.get(&request.target)) {
            (Some(api), _) => {
                let call = ledger.calls().count();
                api.render(&(ledger.answer)(&request), call, &request)
            }
            (None, Some(body)) => Some(axum::Json(body).into_response()),
            // This status sends a client that prefers WebSockets straight to plain HTTP.
            _ if request.headers.contains_key("upgrade") => {
                Some(StatusCode::UPGRADE_REQUIRED.into_response())
            }
            _ => Some(StatusCode::NOT_FOUND.into_response()),
        };
        ledger.requests.push(request);
        response
    };
    shared.arrived.notify_all();
    match response {
        Some(response) => response,
        None => std::future::pending().await,
    }
}
