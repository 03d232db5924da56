//! The server in front of every test forge. It records calls, and spoils or holds the ones that a
//! test asks it to.

use std::net::{Ipv4Addr, TcpListener};
use std::pin::Pin;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, mpsc};
use std::thread::JoinHandle;

use axum::body::{Body, Bytes};
use axum::extract::{Request, State};
use axum::handler::Handler;
use axum::http::{HeaderMap, HeaderName, Method, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};
use tokio::runtime::Handle;
use tokio::sync::oneshot;

use crate::wait_until;

#[derive(Clone, Debug)]
pub enum Fault {
    /// HTTP 429 with this `Retry-After`.
    RateLimit { seconds: u64 },
    /// The call takes effect, and the connection breaks.
    LostAnswer,
    /// The call has no effect, and after this long the connection breaks.
    Hang(std::time::Duration),
    /// The call has no effect, and gets this.
    Answer {
        status: u16,
        headers: Vec<(&'static str, String)>,
        body: Value,
    },
}

impl Fault {
    pub fn answer(status: u16, headers: &[(&'static str, &str)], body: Value) -> Self {
        Self::Answer {
            status,
            headers: headers
                .iter()
                .map(|&(name, value)| (name, value.into()))
                .collect(),
            body,
        }
    }
}

/// A call and the forge's answer to it. A body that is not JSON is `Null`.
#[derive(Clone, Debug)]
pub struct Exchange {
    pub method: String,
    pub path: String,
    pub query: Vec<(String, String)>,
    pub request: Value,
    pub status: u16,
    pub response: Value,
}

/// The answer goes out when this is dropped.
pub struct Hold {
    has_merged: Arc<AtomicBool>,
    _release: oneshot::Sender<()>,
}

impl Hold {
    /// Returns once the merge has taken effect.
    #[track_caller]
    pub fn wait(&self) {
        wait_until("a pull request is merged", || {
            self.has_merged.load(Ordering::SeqCst)
        });
    }
}

pub(super) struct Call {
    pub method: Method,
    pub uri: Uri,
    pub headers: HeaderMap,
    pub body: Bytes,
}

#[derive(Clone)]
pub(super) struct Answer {
    pub status: u16,
    pub headers: HeaderMap,
    pub body: Bytes,
}

impl Call {
    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap_or_default()
    }

    pub fn header(&self, name: &str) -> &str {
        self.headers
            .get(name)
            .and_then(|value| value.to_str().ok())
            .unwrap_or_default()
    }

    pub fn query(&self) -> Vec<(String, String)> {
        url::form_urlencoded::parse(self.uri.query().unwrap_or_default().as_bytes())
            .into_owned()
            .collect()
    }

    pub fn parameter(&self, name: &str) -> Option<String> {
        self.query()
            .into_iter()
            .find(|(key, _)| key == name)
            .map(|(_, value)| value)
    }
}

impl Answer {
    pub fn json(status: u16, body: Value) -> Self {
        Self {
            status,
            headers: HeaderMap::new(),
            body: body.to_string().into(),
        }
        .with("content-type", "application/json")
    }

    pub fn with(mut self, name: &str, value: &str) -> Self {
        self.headers
            .insert(name.parse::<HeaderName>().unwrap(), value.parse().unwrap());
        self
    }

    pub async fn of(response: reqwest::Result<reqwest::Response>) -> reqwest::Result<Self> {
        let response = response?;
        let status = response.status().as_u16();
        let mut headers = response.headers().clone();
        headers.remove("transfer-encoding");
        Ok(Self {
            status,
            headers,
            body: response.bytes().await?,
        })
    }
}

type Backend = Box<dyn Fn(Call) -> Pin<Box<dyn Future<Output = Answer> + Send>> + Send + Sync>;

#[derive(Default)]
struct Script {
    faults: Vec<(String, String, Fault)>,
    hold: Option<(Arc<AtomicBool>, oneshot::Receiver<()>)>,
    held_branch: Option<String>,
    exchanges: Vec<Exchange>,
}

struct Shared {
    backend: Backend,
    script: Mutex<Script>,
}

pub(super) struct Front {
    origin: String,
    shared: Arc<Shared>,
    runtime: Handle,
    running: Option<(oneshot::Sender<()>, JoinHandle<()>)>,
}

/// A port that is taken, for a forge that must know its address before it can answer.
pub(super) struct Port {
    listener: TcpListener,
    pub origin: String,
}

impl Port {
    pub fn take() -> Self {
        let listener =
            TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).expect("a free port on loopback");
        listener.set_nonblocking(true).unwrap();
        Self {
            origin: format!("http://{}", listener.local_addr().unwrap()),
            listener,
        }
    }

    pub fn serve<F>(self, backend: impl Fn(Call) -> F + Send + Sync + 'static) -> Front
    where
        F: Future<Output = Answer> + Send + 'static,
    {
        let shared = Arc::new(Shared {
            backend: Box::new(move |call| Box::pin(backend(call))),
            script: Mutex::default(),
        });
        let service = respond.with_state(Arc::clone(&shared)).into_make_service();
        let (stop, stopped) = oneshot::channel();
        let (started, handle) = mpsc::channel();
        let thread = std::thread::spawn(move || {
            let runtime = tokio::runtime::Builder::new_current_thread()
                .enable_all()
                .build()
                .unwrap();
            started.send(runtime.handle().clone()).unwrap();
            runtime.block_on(async {
                // A graceful shutdown would wait for a held answer.
                tokio::select! {
                    _ = axum::serve(tokio::net::TcpListener::from_std(self.listener).unwrap(), service) => {}
                    _ = stopped => {}
                }
            });
        });
        Front {
            origin: self.origin,
            shared,
            runtime: handle.recv().unwrap(),
            running: Some((stop, thread)),
        }
    }
}

impl Front {
    pub fn origin(&self) -> &str {
        &self.origin
    }

    pub fn caller(&self) -> Caller {
        self.caller_with(client().user_agent("a test").build().unwrap())
    }

    pub fn caller_with(&self, client: reqwest::Client) -> Caller {
        Caller {
            client,
            runtime: self.runtime.clone(),
        }
    }

    /// The next merge, or with a branch the next push that moves it.
    pub fn hold_next(&self, branch: Option<&str>) -> Hold {
        let has_merged = Arc::<AtomicBool>::default();
        let (release, released) = oneshot::channel();
        let mut script = self.shared.script.lock().unwrap();
        script.hold = Some((Arc::clone(&has_merged), released));
        script.held_branch = branch.map(|name| format!("refs/heads/{name}\0"));
        Hold {
            has_merged,
            _release: release,
        }
    }

    pub fn inject(&self, method: &str, path_end: &str, fault: Fault) {
        self.shared
            .script
            .lock()
            .unwrap()
            .faults
            .push((method.into(), path_end.into(), fault));
    }

    /// Says how many had not been met.
    pub fn clear_faults(&self) -> usize {
        std::mem::take(&mut self.shared.script.lock().unwrap().faults).len()
    }

    pub fn faults_left(&self) -> usize {
        self.shared.script.lock().unwrap().faults.len()
    }

    pub fn exchanges(&self) -> Vec<Exchange> {
        self.shared.script.lock().unwrap().exchanges.clone()
    }
}

impl Drop for Front {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.running.take() {
            drop(stop);
            _ = thread.join();
        }
    }
}

/// For loopback only, so it trusts no certificate and knows no proxy.
pub(super) fn client() -> reqwest::ClientBuilder {
    reqwest::Client::builder()
        .no_proxy()
        .no_gzip()
        .tls_certs_only([])
        .redirect(reqwest::redirect::Policy::none())
}

/// Makes blocking calls on the server's thread, so that they also work inside an async test.
pub(super) struct Caller {
    client: reqwest::Client,
    runtime: Handle,
}

impl Caller {
    /// The status is 599 if there was no answer.
    pub fn call(&self, method: &str, url: &str, authorization: &str, body: &Value) -> (u16, Value) {
        let mut request = self
            .client
            .request(method.parse().unwrap(), url)
            .header("authorization", authorization);
        if !body.is_null() {
            request = request
                .header("content-type", "application/json")
                .body(body.to_string());
        }
        let (done, answer) = mpsc::channel();
        self.runtime
            .spawn(async move { _ = done.send(Answer::of(request.send().await).await) });
        match answer.recv().unwrap() {
            Ok(answer) => (
                answer.status,
                serde_json::from_slice(&answer.body).unwrap_or_default(),
            ),
            Err(error) => (599, error.to_string().into()),
        }
    }
}

async fn respond(State(shared): State<Arc<Shared>>, request: Request) -> Response {
    let (parts, body) = request.into_parts();
    let Ok(body) = axum::body::to_bytes(body, usize::MAX).await else {
        return StatusCode::BAD_REQUEST.into_response();
    };
    let call = Call {
        method: parts.method,
        uri: parts.uri,
        headers: parts.headers,
        body,
    };
    let method = call.method.to_string();
    let path = call.uri.path().to_owned();
    let fault = {
        let faults = &mut shared.script.lock().unwrap().faults;
        faults
            .iter()
            .position(|(on, end, _)| *on == method && path.ends_with(end))
            .map(|at| faults.remove(at).2)
    };
    let answer = match &fault {
        Some(Fault::RateLimit { seconds }) => {
            Answer::json(429, json!({ "message": "You have exceeded a rate limit." }))
                .with("retry-after", &seconds.to_string())
        }
        Some(Fault::Answer {
            status,
            headers,
            body,
        }) => headers.iter().fold(
            Answer::json(*status, body.clone()),
            |answer, (name, value)| answer.with(name, value),
        ),
        Some(Fault::Hang(time)) => {
            tokio::time::sleep(*time).await;
            Answer::json(200, Value::Null)
        }
        // A task of its own, so that the call is carried through even if its caller dies.
        None | Some(Fault::LostAnswer) => tokio::spawn(pass_on(shared, call)).await.unwrap(),
    };
    if matches!(fault, Some(Fault::LostAnswer | Fault::Hang(_))) {
        let broken = futures::stream::iter([Err::<Bytes, _>(std::io::Error::other("lost"))]);
        return Body::from_stream(broken).into_response();
    }
    (
        StatusCode::from_u16(answer.status).unwrap(),
        answer.headers,
        answer.body,
    )
        .into_response()
}

async fn pass_on(shared: Arc<Shared>, call: Call) -> Answer {
    let method = call.method.to_string();
    let path = call.uri.path().to_owned();
    let query = call.query();
    let request = call.json();
    let start = String::from_utf8_lossy(&call.body[..call.body.len().min(300)]).into_owned();
    let is_a_move = path.ends_with("/git-receive-pack") && !start.contains(&"0".repeat(40));
    let answer = (shared.backend)(call).await;
    let has_merged = method != "GET" && path.ends_with("/merge") && answer.status == 200;
    let response = serde_json::from_slice(&answer.body).unwrap_or_default();
    let hold = {
        let mut script = shared.script.lock().unwrap();
        script.exchanges.push(Exchange {
            method,
            path,
            query,
            request,
            status: answer.status,
            response,
        });
        let is_it = script
            .held_branch
            .as_ref()
            .map_or(has_merged, |name| is_a_move && start.contains(name));
        script.hold.take_if(|_| is_it)
    };
    if let Some((flag, released)) = hold {
        flag.store(true, Ordering::SeqCst);
        _ = released.await;
    }
    answer
}
