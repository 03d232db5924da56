//! Where digests arrive, on loopback: an HTTP server that passes for Slack, Telegram or a webhook,
//! and a mail server. Every method is synchronous, and also works inside an async test.

mod mailbox;

use std::collections::{BTreeMap, VecDeque};
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::{Arc, Mutex};
use std::time::Instant;

use axum::body::Bytes;
use axum::extract::State;
use axum::handler::Handler;
use axum::http::{HeaderMap, HeaderName, StatusCode, Uri};
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio::runtime::Runtime;

pub use self::mailbox::{Mail, Mailbox, Tls};

#[derive(Clone, Debug)]
pub struct Received {
    pub path: String,
    /// Their names are in lower case.
    pub headers: BTreeMap<String, String>,
    pub body: String,
    /// What it was answered with.
    pub status: u16,
    pub at: Instant,
}

impl Received {
    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.body).unwrap_or_else(|error| panic!("{error}\n{}", self.body))
    }
}

struct Answer {
    status: u16,
    headers: HeaderMap,
    /// `None` for what the service would say.
    body: Option<String>,
}

#[derive(Default)]
struct Script {
    answers: VecDeque<Answer>,
    requests: Vec<Received>,
}

pub struct Receiver {
    server: Server,
    script: Arc<Mutex<Script>>,
}

impl Receiver {
    pub fn start() -> Self {
        let script = Arc::<Mutex<Script>>::default();
        let service = respond.with_state(script.clone()).into_make_service();
        Self {
            server: Server::start(|listener| async { _ = axum::serve(listener, service).await }),
            script,
        }
    }

    /// `http://127.0.0.1:PORT`, with no slash at the end. Every path under it is answered.
    pub fn url(&self) -> String {
        format!("http://{}", self.server.address)
    }

    /// The statuses for the next requests, in place of any that are left. Those after them get 200.
    pub fn answer_with(&self, statuses: &[u16]) {
        let answers = statuses.iter().map(|&status| Answer {
            status,
            headers: HeaderMap::new(),
            body: None,
        });
        self.script.lock().unwrap().answers = answers.collect();
    }

    /// One more answer, after those that are already waiting.
    pub fn then_answer(&self, status: u16, headers: &[(&'static str, &str)], body: &str) {
        let headers = headers
            .iter()
            .map(|(name, value)| (HeaderName::from_static(name), value.parse().unwrap()));
        let answer = Answer {
            status,
            headers: headers.collect(),
            body: Some(body.into()),
        };
        self.script.lock().unwrap().answers.push_back(answer);
    }

    pub fn requests(&self) -> Vec<Received> {
        self.script.lock().unwrap().requests.clone()
    }
}

async fn respond(
    State(script): State<Arc<Mutex<Script>>>,
    uri: Uri,
    headers: HeaderMap,
    body: Bytes,
) -> (StatusCode, HeaderMap, String) {
    let mut script = script.lock().unwrap();
    let answer = script.answers.pop_front().unwrap_or(Answer {
        status: 200,
        headers: HeaderMap::new(),
        body: None,
    });
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
    script.requests.push(Received {
        path: uri.path().into(),
        headers: headers
            .iter()
            .map(|(name, value)| (name.to_string(), text(value.as_bytes())))
            .collect(),
        body: text(&body),
        status: answer.status,
        at: Instant::now(),
    });
    let status = StatusCode::from_u16(answer.status).unwrap();
    let reason = status.canonical_reason().unwrap_or_default();
    let usual = match (uri.path().ends_with("/sendMessage"), status.is_success()) {
        (true, true) => {
            json!({ "ok": true, "result": { "message_id": script.requests.len() } }).to_string()
        }
        (true, false) => {
            json!({ "ok": false, "error_code": answer.status, "description": reason }).to_string()
        }
        (false, true) => "ok".into(),
        (false, false) => reason.into(),
    };
    (status, answer.headers, answer.body.unwrap_or(usual))
}

/// A port on loopback, served until this is dropped.
struct Server {
    address: SocketAddr,
    runtime: Option<Runtime>,
}

impl Server {
    fn start<F: Future<Output = ()> + Send + 'static>(
        serve: impl FnOnce(TcpListener) -> F,
    ) -> Self {
        let listener =
            std::net::TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).expect("a free port on loopback");
        listener.set_nonblocking(true).unwrap();
        let address = listener.local_addr().unwrap();
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .worker_threads(1)
            .enable_all()
            .build()
            .unwrap();
        let entered = runtime.enter();
        runtime.spawn(serve(TcpListener::from_std(listener).unwrap()));
        drop(entered);
        Self {
            address,
            runtime: Some(runtime),
        }
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        // Dropping a runtime waits for it, which an async test may not do.
        if let Some(runtime) = self.runtime.take() {
            runtime.shutdown_background();
        }
    }
}
