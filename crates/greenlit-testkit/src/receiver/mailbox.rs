//! Just enough of an SMTP server to take a message and say how it came.

use std::collections::VecDeque;
use std::io;
use std::sync::{Arc, Mutex};

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::ServerConfig;
use tokio_rustls::rustls::crypto::aws_lc_rs::default_provider;
use tokio_rustls::rustls::pki_types::PrivateKeyDer;

use super::Server;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tls {
    None,
    /// Offers STARTTLS.
    Offered,
    FromTheStart,
}

#[derive(Clone, Debug, Default)]
pub struct Mail {
    /// The envelope's sender.
    pub from: String,
    /// The envelope's recipients.
    pub to: Vec<String>,
    /// The user and the password. Any are taken.
    pub login: Option<(String, String)>,
    pub was_encrypted: bool,
    /// The headers and the body, still encoded.
    pub data: String,
}

impl Mail {
    /// Unfolded, and not decoded.
    pub fn header(&self, name: &str) -> Option<String> {
        let head = self.data.split("\r\n\r\n").next()?.replace("\r\n ", " ");
        let mut fields = head.lines().filter_map(|line| line.split_once(": "));
        fields
            .find(|(found, _)| found.eq_ignore_ascii_case(name))
            .map(|(_, value)| value.into())
    }

    /// The body as a reader sees it, with `\n` between its lines and none after them.
    pub fn text(&self) -> String {
        let body = self
            .data
            .split_once("\r\n\r\n")
            .map_or("", |(_, body)| body);
        let bytes = match self.header("content-transfer-encoding").as_deref() {
            Some("base64") => STANDARD.decode(body.replace("\r\n", "")).unwrap(),
            Some("quoted-printable") => {
                let as_in_a_url = body
                    .replace("=\r\n", "")
                    .replace('%', "=25")
                    .replace('=', "%");
                percent_encoding::percent_decode_str(&as_in_a_url).collect()
            }
            _ => body.into(),
        };
        String::from_utf8(bytes)
            .unwrap()
            .replace("\r\n", "\n")
            .trim_end_matches('\n')
            .into()
    }
}

#[derive(Default)]
struct Script {
    answers: VecDeque<u16>,
    messages: Vec<Mail>,
}

pub struct Mailbox {
    /// In PEM form: what a client must trust.
    pub certificate: String,
    tls: Tls,
    server: Server,
    script: Arc<Mutex<Script>>,
}

impl Mailbox {
    pub fn start() -> Self {
        Self::with(Tls::None)
    }

    pub fn with(tls: Tls) -> Self {
        let script = Arc::<Mutex<Script>>::default();
        let (certificate, acceptor) = self_signed();
        let shared = script.clone();
        let server = Server::start(|listener| async move {
            while let Ok((client, _)) = listener.accept().await {
                tokio::spawn(session(client, tls, acceptor.clone(), shared.clone()));
            }
        });
        Self {
            certificate,
            tls,
            server,
            script,
        }
    }

    pub fn url(&self) -> String {
        format!(
            "{}://{}",
            if self.tls == Tls::FromTheStart {
                "smtps"
            } else {
                "smtp"
            },
            self.server.address
        )
    }

    /// The codes for the next messages, in place of any that are left. Those after them get 250. A
    /// recipient named `gone` is always refused.
    pub fn answer_with(&self, codes: &[u16]) {
        self.script.lock().unwrap().answers = codes.iter().copied().collect();
    }

    /// Those that were accepted.
    pub fn messages(&self) -> Vec<Mail> {
        self.script.lock().unwrap().messages.clone()
    }
}

fn self_signed() -> (String, TlsAcceptor) {
    let key = rcgen::KeyPair::generate().unwrap();
    let certificate = rcgen::CertificateParams::new(["127.0.0.1".into()])
        .unwrap()
        .self_signed(&key)
        .unwrap();
    let config = ServerConfig::builder_with_provider(default_provider().into())
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth()
        .with_single_cert(
            vec![certificate.der().clone()],
            PrivateKeyDer::Pkcs8(key.serialize_der().into()),
        );
    let lines: Vec<String> = certificate
        .der()
        .chunks(48)
        .map(|chunk| STANDARD.encode(chunk))
        .collect();
    let pem = format!(
        "-----BEGIN CERTIFICATE-----\n{}\n-----END CERTIFICATE-----\n",
        lines.join("\n")
    );
    (pem, Arc::new(config.unwrap()).into())
}

async fn session(
    mut client: TcpStream,
    tls: Tls,
    acceptor: TlsAcceptor,
    script: Arc<Mutex<Script>>,
) -> io::Result<()> {
    const GREETING: &[u8] = b"220 mailbox.test\r\n";
    if tls != Tls::FromTheStart {
        client.write_all(GREETING).await?;
        if !converse(&mut client, tls, &script).await? {
            return Ok(());
        }
    }
    let mut client = acceptor.accept(client).await?;
    if tls == Tls::FromTheStart {
        client.write_all(GREETING).await?;
    }
    converse(client, Tls::FromTheStart, &script).await.map(drop)
}

/// Whether the client goes on in TLS.
async fn converse(
    client: impl AsyncRead + AsyncWrite + Unpin,
    tls: Tls,
    script: &Mutex<Script>,
) -> io::Result<bool> {
    let mut client = BufReader::new(client);
    let mut mail = Mail {
        was_encrypted: tls == Tls::FromTheStart,
        ..Mail::default()
    };
    loop {
        let line = read_line(&mut client).await?;
        let address = || line.split(['<', '>']).nth(1).unwrap_or_default().to_owned();
        let reply = match line.split_whitespace().collect::<Vec<_>>()[..] {
            ["EHLO", "[127.0.0.1]" | "localhost"] => {
                "421 4.7.0 Try again later, closing connection. (EHLO)".into()
            }
            ["EHLO", _] if tls == Tls::Offered => "250-mailbox.test\r\n250 STARTTLS".into(),
            ["EHLO", _] => "250-mailbox.test\r\n250 AUTH PLAIN".into(),
            ["STARTTLS"] if tls == Tls::Offered => {
                return client.write_all(b"220 Go on\r\n").await.map(|()| true);
            }
            ["AUTH", "PLAIN", login] => {
                let login = String::from_utf8(STANDARD.decode(login).unwrap()).unwrap();
                mail.login = login[1..]
                    .split_once('\0')
                    .map(|(user, password)| (user.into(), password.into()));
                "235 Welcome".into()
            }
            ["MAIL", ..] => {
                mail.from = address();
                mail.to = Vec::new();
                mail.data = String::new();
                "250 Noted".into()
            }
            ["RCPT", ..] if address().starts_with("gone@") => "550 No such user".into(),
            ["RCPT", ..] => {
                mail.to.push(address());
                "250 Noted".into()
            }
            ["DATA"] => {
                client.write_all(b"354 Go on\r\n").await?;
                while let line = read_line(&mut client).await?
                    && line != ".\r\n"
                {
                    mail.data += line.strip_prefix('.').unwrap_or(&line);
                }
                let mut script = script.lock().unwrap();
                let code = script.answers.pop_front().unwrap_or(250);
                script.messages.extend((code == 250).then(|| mail.clone()));
                format!("{code} {}", if code == 250 { "Taken" } else { "Not taken" })
            }
            ["QUIT"] => return client.write_all(b"221 Bye\r\n").await.map(|()| false),
            _ => "502 Unknown".to_owned(),
        };
        client.write_all(format!("{reply}\r\n").as_bytes()).await?;
    }
}

async fn read_line(client: &mut (impl AsyncBufReadExt + Unpin)) -> io::Result<String> {
    let mut line = String::new();
    match client.read_line(&mut line).await? {
        0 => Err(io::ErrorKind::UnexpectedEof.into()),
        _ => Ok(line),
    }
}
