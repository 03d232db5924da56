//! E-mail, over SMTP.

use std::sync::Arc;
use std::time::Duration;

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use greenlit_net::{Route, explain, read_bundle};
use lettre::Message;
use lettre::message::header::{HeaderName, HeaderValue};
use lettre::message::{Mailbox, SinglePart};
use lettre::transport::smtp::authentication::{Credentials, Mechanism};
use lettre::transport::smtp::client::{AsyncSmtpConnection, Certificate, TlsParameters};
use lettre::transport::smtp::commands::{Data, Mail, Rcpt};
use lettre::transport::smtp::extension::{ClientId, Extension, MailBodyParameter, MailParameter};
use lettre::transport::smtp::{self, SUBMISSION_PORT, SUBMISSIONS_PORT};
use sha2::{Digest as _, Sha256};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tokio_rustls::rustls::crypto::aws_lc_rs::default_provider;
use tokio_rustls::rustls::pki_types::{CertificateDer, ServerName};
use tokio_rustls::rustls::{ClientConfig, RootCertStore};
use url::Url;

use crate::retry::Failure;
use crate::wire::{Stream, Wire};
use crate::{Digest, http};

const GOODBYE: Duration = Duration::from_secs(1);

pub fn check(
    server: &Url,
    login: [Option<&str>; 2],
    from: &str,
    to: &[String],
) -> Result<(), String> {
    let has_more = !matches!(server.path(), "" | "/")
        || server.query().is_some()
        || server.fragment().is_some();
    if !matches!(server.scheme(), "smtp" | "smtps")
        || http::bare_host(server).is_empty()
        || has_more
    {
        return Err("a mail server is smtps://HOST:465, or smtp://HOST:587 for STARTTLS".into());
    }
    if !server.username().is_empty() || server.password().is_some() {
        return Err("a mail server's address must not have a login in it; give the user and the password apart".into());
    }
    match login {
        [None, None] => {}
        [None | Some(""), _] => return Err("a password needs a user".into()),
        [_, None | Some("")] => return Err("a user needs a password".into()),
        _ if login
            .iter()
            .flatten()
            .any(|part| part.contains(char::is_control)) =>
        {
            return Err(
                "a user or a password cannot hold a line break or another control character".into(),
            );
        }
        _ => {}
    }
    if to.is_empty() {
        return Err("an e-mail needs at least one recipient".into());
    }
    to.iter()
        .map(String::as_str)
        .chain([from])
        .try_for_each(|address| mailbox(address).map(drop))
}

/// Also in the forms that travel, which a server may repeat in its refusal.
pub fn secrets(user: &str, password: &str) -> Vec<String> {
    vec![
        password.into(),
        STANDARD.encode(password),
        STANDARD.encode(format!("\0{user}\0{password}")),
    ]
}

fn mailbox(address: &str) -> Result<Mailbox, String> {
    let parsed = address
        .parse()
        .ok()
        .filter(|_| !address.contains(char::is_control));
    parsed.ok_or_else(|| format!("{address:?} is not an e-mail address such as ann@example.com"))
}

pub fn message(from: &str, to: &[String], digest: &Digest) -> Result<Message, String> {
    let from = mailbox(from)?;
    let domain = Some(from.email.domain())
        .filter(|domain| domain.is_ascii())
        .unwrap_or("greenlit.invalid");
    // The same on a redelivery, so that a mail program can drop the copy.
    let id = format!(
        "<{}@{domain}>",
        hex::encode(&Sha256::digest(&digest.key)[..16])
    );
    let mut message = Message::builder()
        .from(from)
        .message_id(Some(id))
        // A reader would decode what follows `=?`, line breaks included.
        .subject(digest.subject().replace("=?", "= ?"))
        .raw_header(HeaderValue::new(
            HeaderName::new_from_ascii_str("Auto-Submitted"),
            "auto-generated".into(),
        ));
    for address in to {
        message = message.to(mailbox(address)?);
    }
    message
        .singlepart(SinglePart::plain(digest.text()))
        .map_err(|error| error.to_string())
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Encryption {
    FromTheStart,
    StartTls,
    /// For a login on the loopback, which a server may take only over TLS.
    StartTlsIfOffered,
    /// A relay on the loopback mostly offers a certificate that nobody has signed.
    None,
}

pub struct Server {
    url: Url,
    pub encryption: Encryption,
    login: Option<Credentials>,
    bundle: Vec<CertificateDer<'static>>,
}

impl Server {
    pub fn new(url: &Url, login: Option<(&str, &str)>, route: &Route) -> Result<Self, String> {
        let encryption = match (url.scheme(), http::is_loopback(url), login) {
            ("smtps", ..) => Encryption::FromTheStart,
            (_, false, _) => Encryption::StartTls,
            (_, true, Some(_)) => Encryption::StartTlsIfOffered,
            (_, true, None) => Encryption::None,
        };
        let bundle = route
            .ca_bundle
            .as_deref()
            .map(read_bundle)
            .transpose()
            .map_err(|error| error.to_string())?;
        let login = login.map(|(user, password)| Credentials::new(user.into(), password.into()));
        Ok(Self {
            url: url.clone(),
            encryption,
            login,
            bundle: bundle.unwrap_or_default(),
        })
    }

    pub async fn send(&self, message: &Message) -> Result<(), Failure> {
        // Google's relay turns away the library's own greeting, `[127.0.0.1]`, and asks for a domain of the sender's.
        let domain = message
            .envelope()
            .from()
            .map(lettre::Address::domain)
            .filter(|domain| domain.is_ascii());
        let hello = ClientId::Domain(domain.unwrap_or("greenlit.invalid").into());
        let failed = |error| self.failure(&error);
        let wire = self.connect().await.map_err(|error| self.broken(&*error))?;
        let mut session = AsyncSmtpConnection::connect_with_transport(Box::new(wire), &hello)
            .await
            .map_err(failed)?;
        match (self.encryption, session.can_starttls()) {
            (Encryption::StartTls | Encryption::StartTlsIfOffered, true) => {
                session
                    .starttls(self.upgrade().map_err(failed)?, &hello)
                    .await
                    .map_err(failed)?;
            }
            (Encryption::StartTls, false) => {
                let host = http::host(&self.url);
                return Err(Failure::lasting(format!(
                    "{host} does not offer STARTTLS, so nothing was sent"
                )));
            }
            _ => {}
        }
        if let Some(login) = &self.login {
            session
                .auth(&[Mechanism::Plain, Mechanism::Login], login)
                .await
                .map_err(failed)?;
        }
        let sent = self.hand_over(&mut session, message).await;
        // The server has decided, whatever becomes of this.
        if !matches!(
            tokio::time::timeout(GOODBYE, session.quit()).await,
            Ok(Ok(_))
        ) {
            tracing::debug!("the mail server did not answer QUIT");
        }
        sent
    }

    /// A recipient whom the server refuses for good fails the delivery, but the others still get
    /// the message.
    async fn hand_over(
        &self,
        session: &mut AsyncSmtpConnection,
        message: &Message,
    ) -> Result<(), Failure> {
        let failed = |error| self.failure(&error);
        let envelope = message.envelope();
        let content = message.formatted();
        let is_ascii = envelope
            .to()
            .iter()
            .chain(envelope.from())
            .all(|address| address.to_string().is_ascii());
        let mut options = Vec::new();
        for (is_needed, extension, option) in [
            (
                !is_ascii,
                Extension::SmtpUtfEight,
                MailParameter::SmtpUtfEight,
            ),
            (
                !content.is_ascii(),
                Extension::EightBitMime,
                MailParameter::Body(MailBodyParameter::EightBitMime),
            ),
        ] {
            if is_needed && !session.server_info().supports_feature(extension) {
                let host = http::host(&self.url);
                return Err(Failure::lasting(format!(
                    "{host} does not offer {extension}, which this message needs"
                )));
            }
            options.extend(is_needed.then_some(option));
        }
        session
            .command(Mail::new(envelope.from().cloned(), options))
            .await
            .map_err(failed)?;
        let mut refusals = Vec::new();
        for address in envelope.to() {
            match session
                .command(Rcpt::new(address.clone(), Vec::new()))
                .await
            {
                Ok(_) => {}
                Err(error) if error.is_permanent() => {
                    refusals.push(format!("for {address}, {}", failed(error).why))
                }
                Err(error) => return Err(failed(error)),
            }
        }
        if refusals.len() == envelope.to().len() {
            return Err(Failure::lasting(refusals.join("; ")));
        }
        session.command(Data).await.map_err(failed)?;
        session.message(&content).await.map_err(failed)?;
        match refusals.is_empty() {
            true => Ok(()),
            false => Err(Failure::lasting(format!(
                "the others have it, but {}",
                refusals.join("; ")
            ))),
        }
    }

    async fn connect(&self) -> Result<Wire, Box<dyn std::error::Error + Send + Sync>> {
        let host = http::bare_host(&self.url);
        let is_tls = self.encryption == Encryption::FromTheStart;
        let port = self.url.port().unwrap_or(if is_tls {
            SUBMISSIONS_PORT
        } else {
            SUBMISSION_PORT
        });
        let socket = TcpStream::connect((host, port)).await?;
        let peer = socket.peer_addr()?;
        let stream: Box<dyn Stream> = if is_tls {
            let mut roots = RootCertStore::empty();
            roots.add_parsable_certificates(
                [
                    rustls_native_certs::load_native_certs().certs,
                    self.bundle.clone(),
                ]
                .concat(),
            );
            let config = ClientConfig::builder_with_provider(default_provider().into());
            let config = config
                .with_safe_default_protocol_versions()?
                .with_root_certificates(roots);
            let connector = TlsConnector::from(Arc::new(config.with_no_client_auth()));
            Box::new(
                connector
                    .connect(ServerName::try_from(host.to_owned())?, socket)
                    .await?,
            )
        } else {
            Box::new(socket)
        };
        Ok(Wire::new(stream, peer))
    }

    fn upgrade(&self) -> Result<TlsParameters, smtp::Error> {
        let mut parameters = TlsParameters::builder(http::bare_host(&self.url).into());
        for certificate in &self.bundle {
            parameters =
                parameters.add_root_certificate(Certificate::from_der(certificate.to_vec())?);
        }
        parameters.build_rustls()
    }

    fn failure(&self, error: &smtp::Error) -> Failure {
        let host = http::host(&self.url);
        let said = std::error::Error::source(error).unwrap_or(error);
        match error.status() {
            Some(code) if error.is_permanent() => {
                Failure::lasting(format!("{host} answered {code}: {said}"))
            }
            Some(code) => Failure::passing(format!("{host} answered {code}: {said}")),
            None if error.is_client() || error.is_tls() => {
                Failure::lasting(format!("{host} cannot be used: {said}"))
            }
            None => self.broken(said),
        }
    }

    fn broken(&self, error: &(dyn std::error::Error + 'static)) -> Failure {
        Failure::of_connection(&http::host(&self.url), &explain(error))
    }
}
