//! A company's network on loopback: a private registry, and a proxy that opens TLS with an
//! authority of its own.
//!
//! No resolver knows the registry's name, so a client can reach it only through the proxy.

use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use axum::extract::{Request, State};
use axum::handler::Handler;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::Runtime;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::ServerConfig;
use tokio_rustls::rustls::crypto::aws_lc_rs::default_provider;
use tokio_rustls::rustls::pki_types::PrivateKeyDer;

pub const REGISTRY: &str = "https://registry.company.test";
/// Another name for the same server, for which there is no login.
pub const ELSEWHERE: &str = "https://elsewhere.company.test";
/// Not shaped like any service's key, so only keeping it out can keep it out of a record.
pub const TOKEN: &str = "registry-pass-7c41e09b";
pub const PROXY_PASSWORD: &str = "pro%xy:p@ss-5d82a1";

pub struct Company {
    pub proxy: String,
    /// In PEM form.
    pub authority: String,
    shared: Arc<Shared>,
    _runtime: Runtime,
}

struct Shared {
    folder: PathBuf,
    seen: Mutex<Vec<String>>,
}

impl Company {
    /// The registry serves the files of `folder` to those who have the token. A folder's page is
    /// its `index`.
    pub fn start(folder: &Path) -> Self {
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .worker_threads(1)
            .enable_all()
            .build()
            .unwrap();
        let [registry, proxy] = [(); 2].map(|()| {
            runtime
                .block_on(TcpListener::bind((Ipv4Addr::LOCALHOST, 0)))
                .unwrap()
        });
        let behind = registry.local_addr().unwrap();
        let address = proxy.local_addr().unwrap();
        let shared = Arc::new(Shared {
            folder: folder.to_owned(),
            seen: Mutex::default(),
        });
        let (authority, acceptor) = certificates();
        let service = serve.with_state(shared.clone()).into_make_service();
        runtime.spawn(async { axum::serve(registry, service).await });
        runtime.spawn(async move {
            while let Ok((client, _)) = proxy.accept().await {
                tokio::spawn(tunnel(client, acceptor.clone(), behind));
            }
        });
        Self {
            proxy: format!("http://{address}"),
            authority,
            shared,
            _runtime: runtime,
        }
    }

    /// A line for each request that the registry got: its method, its address, and whether it had
    /// the token.
    pub fn seen(&self) -> Vec<String> {
        self.shared.seen.lock().unwrap().clone()
    }
}

fn certificates() -> (String, TlsAcceptor) {
    let mut authority = CertificateParams::default();
    authority
        .distinguished_name
        .push(DnType::CommonName, "A company's authority");
    authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate().unwrap()).unwrap();
    let names = [REGISTRY, ELSEWHERE].map(|url| url.replace("https://", ""));
    let key = KeyPair::generate().unwrap();
    let chain = vec![
        CertificateParams::new(names)
            .unwrap()
            .signed_by(&key, &authority)
            .unwrap()
            .der()
            .clone(),
    ];
    let config = ServerConfig::builder_with_provider(default_provider().into())
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth()
        .with_single_cert(chain, PrivateKeyDer::Pkcs8(key.serialize_der().into()));
    let lines: Vec<String> = authority
        .der()
        .chunks(48)
        .map(|chunk| STANDARD.encode(chunk))
        .collect();
    (
        format!(
            "-----BEGIN CERTIFICATE-----\n{}\n-----END CERTIFICATE-----\n",
            lines.join("\n")
        ),
        Arc::new(config.unwrap()).into(),
    )
}

async fn tunnel(
    client: TcpStream,
    acceptor: TlsAcceptor,
    registry: std::net::SocketAddr,
) -> std::io::Result<()> {
    let mut client = BufReader::new(client);
    let mut head = String::new();
    while !head.ends_with("\r\n\r\n") && client.read_line(&mut head).await? > 0 {}
    if !head.contains(&STANDARD.encode(format!("employee:{PROXY_PASSWORD}"))) {
        return client
            .write_all(
                b"HTTP/1.1 407 Who is it\r\nProxy-Authenticate: Basic\r\nConnection: close\r\n\r\n",
            )
            .await;
    } else if !head.starts_with("CONNECT ") || !head.contains(".company.test:443 ") {
        return client
            .write_all(b"HTTP/1.1 403 Not there\r\nContent-Length: 0\r\n\r\n")
            .await;
    }
    client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await?;
    tokio::io::copy_bidirectional(
        &mut acceptor.accept(client).await?,
        &mut TcpStream::connect(registry).await?,
    )
    .await
    .map(drop)
}

async fn serve(State(shared): State<Arc<Shared>>, request: Request) -> Response {
    let text = |name| {
        request
            .headers()
            .get(name)
            .and_then(|value| value.to_str().ok())
            .unwrap_or_default()
    };
    let forms = [
        TOKEN.to_owned(),
        format!("Bearer {TOKEN}"),
        format!("Basic {}", STANDARD.encode(format!("builder:{TOKEN}"))),
    ];
    let has_token = forms.iter().any(|form| form == text(header::AUTHORIZATION));
    let path = request.uri().path();
    let line = format!(
        "{} https://{}{path} {}",
        request.method(),
        text(header::HOST),
        if has_token { "token" } else { "none" }
    );
    shared.seen.lock().unwrap().push(line);
    let file = shared
        .folder
        .join(path[1..].replace("%2f", "/").replace("%2F", "/"));
    match std::fs::read(if file.is_dir() {
        file.join("index")
    } else {
        file
    }) {
        _ if !has_token => StatusCode::UNAUTHORIZED.into_response(),
        Ok(page) if page.starts_with(b"<") => {
            ([(header::CONTENT_TYPE, "text/html")], page).into_response()
        }
        Ok(bytes) => bytes.into_response(),
        Err(_) => StatusCode::NOT_FOUND.into_response(),
    }
}
