//! One connection through the gateway: a tunnel, or requests that are sent on with a login.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use greenlit_core::hosts::AllowedHost;
use greenlit_core::text;
use hyper::body::Incoming;
use hyper::header::{
    AUTHORIZATION, HeaderMap, HeaderValue, PROXY_AUTHENTICATE, PROXY_AUTHORIZATION,
};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Method, Request, Response, StatusCode, Uri};
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::legacy::connect::proxy::Tunnel;
use hyper_util::client::proxy::matcher::Matcher;
use hyper_util::rt::TokioIo;
use reqwest::Body;
use tokio::net::TcpStream;
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;
use tower_service::Service;
use url::Url;

use crate::{Login, PLACEHOLDER, explain};

pub const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);
const MOST_TROUBLES: usize = 10;
/// These are about one connection. `host` is made again from the address, so that it cannot name
/// another server.
const NOT_SENT_ON: [&str; 9] = [
    "connection",
    "host",
    "keep-alive",
    "proxy-authenticate",
    "proxy-authorization",
    "proxy-connection",
    "te",
    "transfer-encoding",
    "upgrade",
];

pub struct Relay {
    /// The `Proxy-Authorization` that a client must show. Other programs share the host's loopback.
    pub pass: String,
    pub only: Option<Vec<AllowedHost>>,
    pub logins: Vec<Login>,
    pub stand_in: Option<TlsAcceptor>,
    pub client: reqwest::Client,
    pub upstream: Matcher,
    pub open: CancellationToken,
    pub troubles: Mutex<BTreeMap<String, String>>,
}

impl Relay {
    /// The task ends when the gateway closes.
    pub fn spawn<T: Send + 'static>(&self, task: impl Future<Output = T> + Send + 'static) {
        tokio::spawn(self.open.clone().run_until_cancelled_owned(task));
    }

    pub fn troubles(&self) -> MutexGuard<'_, BTreeMap<String, String>> {
        self.troubles.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub async fn serve(self: Arc<Self>, stream: TcpStream) -> hyper::Result<()> {
        let service =
            service_fn(|request| async { Ok::<_, Infallible>(self.answer(request).await) });
        http1::Builder::new()
            .serve_connection(TokioIo::new(stream), service)
            .with_upgrades()
            .await
    }

    async fn answer(self: &Arc<Self>, request: Request<Incoming>) -> Response<Body> {
        if request
            .headers()
            .get(PROXY_AUTHORIZATION)
            .is_none_or(|shown| *shown != self.pass)
        {
            let mut challenge = reply(StatusCode::PROXY_AUTHENTICATION_REQUIRED, String::new());
            challenge.headers_mut().insert(
                PROXY_AUTHENTICATE,
                HeaderValue::from_static("Basic realm=\"greenlit\""),
            );
            return challenge;
        }
        let scheme = if request.method() == Method::CONNECT {
            "https://"
        } else {
            ""
        };
        let Ok(url) = Url::parse(&format!("{scheme}{}", request.uri())) else {
            return reply(
                StatusCode::BAD_REQUEST,
                "This is a proxy, and needs a whole address.".into(),
            );
        };
        if self
            .only
            .as_ref()
            .is_some_and(|only| !only.iter().any(|host| host.allows(&url)))
        {
            return self.trouble(
                StatusCode::FORBIDDEN,
                &url,
                "is not in the job's `workerNetwork`",
            );
        }
        match (request.method(), &self.stand_in) {
            (&Method::CONNECT, Some(stand_in))
                if self
                    .logins
                    .iter()
                    .any(|login| login.url.origin() == url.origin()) =>
            {
                self.spawn(self.clone().stand_in_for(url, stand_in.clone(), request));
                reply(StatusCode::OK, String::new())
            }
            (&Method::CONNECT, _) => self.tunnel(&url, request).await,
            _ => self.send_on(url, request).await,
        }
    }

    async fn tunnel(&self, url: &Url, request: Request<Incoming>) -> Response<Body> {
        let dialled = tokio::time::timeout(CONNECT_TIMEOUT, self.dial(url)).await;
        match dialled.unwrap_or_else(|late| Err(late.into())) {
            Ok(mut far) => {
                self.spawn(async move {
                    let mut near = TokioIo::new(hyper::upgrade::on(request).await.ok()?);
                    tokio::io::copy_bidirectional(&mut near, &mut far)
                        .await
                        .ok()
                });
                reply(StatusCode::OK, String::new())
            }
            Err(error) => self.unreachable(url, &*error),
        }
    }

    async fn dial(&self, url: &Url) -> Result<TcpStream, Box<dyn std::error::Error + Send + Sync>> {
        let target = url.origin().ascii_serialization().parse::<Uri>()?;
        let mut connector = HttpConnector::new();
        connector.enforce_http(false);
        connector.set_nodelay(true);
        let Some(proxy) = self.upstream.intercept(&target) else {
            return Ok(connector.call(target).await?.into_inner());
        };
        let mut tunnel = Tunnel::new(proxy.uri().clone(), connector);
        if let Some(login) = proxy.basic_auth() {
            tunnel = tunnel.with_auth(login.clone());
        }
        Ok(tunnel.call(target).await?.into_inner())
    }

    /// Takes the registry's end of the TLS connection, which is the only way to add a header to
    /// what goes through it.
    async fn stand_in_for(
        self: Arc<Self>,
        origin: Url,
        stand_in: TlsAcceptor,
        request: Request<Incoming>,
    ) -> Option<()> {
        let stream = stand_in
            .accept(TokioIo::new(hyper::upgrade::on(request).await.ok()?))
            .await
            .ok()?;
        let service = service_fn(|request: Request<Incoming>| async {
            let mut url = origin.clone();
            url.set_path(request.uri().path());
            url.set_query(request.uri().query());
            Ok::<_, Infallible>(self.send_on(url, request).await)
        });
        http1::Builder::new()
            .serve_connection(TokioIo::new(stream), service)
            .await
            .ok()
    }

    async fn send_on(&self, url: Url, request: Request<Incoming>) -> Response<Body> {
        let (head, body) = request.into_parts();
        let mut headers = end_to_end(head.headers);
        // An install script can use the gateway too. It may download, and must not be able to
        // publish.
        let downloads = matches!(head.method, Method::GET | Method::HEAD)
            || (head.method == Method::POST && url.path().ends_with("/git-upload-pack"));
        let logins = self
            .logins
            .iter()
            .filter(|login| downloads && login.covers(&url));
        if let Some(login) = logins.max_by_key(|login| login.url.path().len()) {
            // cargo sends a token just as it was given.
            let is_bare = login.user.is_none()
                && headers
                    .get(AUTHORIZATION)
                    .is_some_and(|given| given == PLACEHOLDER);
            if let Ok(value) = HeaderValue::try_from(if is_bare {
                login.secret.clone()
            } else {
                login.authorization()
            }) {
                headers.insert(AUTHORIZATION, value);
            }
        }
        match self
            .client
            .request(head.method, url.clone())
            .headers(headers)
            .body(Body::wrap(body))
            .send()
            .await
        {
            Ok(response) => {
                let (mut head, body) = Response::<Body>::from(response).into_parts();
                head.headers = end_to_end(head.headers);
                Response::from_parts(head, body)
            }
            Err(error) => self.unreachable(&url, &error.without_url()),
        }
    }

    fn unreachable(&self, url: &Url, error: &(dyn std::error::Error + 'static)) -> Response<Body> {
        self.trouble(
            StatusCode::BAD_GATEWAY,
            url,
            &format!("could not be reached ({})", explain(error)),
        )
    }

    fn trouble(&self, status: StatusCode, url: &Url, what: &str) -> Response<Body> {
        let host = format!(
            "{}:{}",
            url.host_str().unwrap_or_default(),
            url.port_or_known_default().unwrap_or_default()
        );
        let line = text::one_line(&format!("{host} {what}."), 400);
        let mut troubles = self.troubles();
        if troubles.len() < MOST_TROUBLES {
            troubles.insert(host, line.clone());
        }
        reply(status, format!("greenlit: {line}\n"))
    }
}

fn end_to_end(mut headers: HeaderMap) -> HeaderMap {
    for name in NOT_SENT_ON {
        headers.remove(name);
    }
    headers
}

fn reply(status: StatusCode, text: String) -> Response<Body> {
    let mut response = Response::new(text.into());
    *response.status_mut() = status;
    response
}
