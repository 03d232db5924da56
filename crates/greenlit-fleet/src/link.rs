//! A machine's calls to the owner. For an attempt, each is tried again for as long as the owner has
//! been heard lately.

use std::path::Path;
use std::sync::Mutex;
use std::time::Duration;

use futures::TryStreamExt;
use greenlit_core::ids::{Digest, RunId};
use greenlit_core::text;
use greenlit_error::{Error, Result};
use greenlit_fs::At;
use greenlit_trust::machines::Membership;
use reqwest::{Method, RequestBuilder, Response, StatusCode, header};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::io::AsyncWriteExt;
use tokio::time::{Instant, sleep, sleep_until};
use tokio_util::io::{ReaderStream, StreamReader};

use crate::identity::Certificate;
use crate::support::{lock, with_causes};
use crate::wire::{PART, ROOT};

const PAUSE: Duration = Duration::from_millis(250);

#[derive(Debug)]
pub enum Fault {
    /// Nothing more is to be done about the run, by anyone.
    Over,
    Untrusted,
    /// Another attempt has the run.
    Fenced,
    /// Another attempt will have it.
    Lost(String),
    /// It is worth trying again.
    Unreached(String),
    /// Another attempt would fare no better.
    Failed(Error),
}

impl<E: Into<Error>> From<E> for Fault {
    fn from(error: E) -> Self {
        Self::Failed(error.into())
    }
}

impl std::fmt::Display for Fault {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Over => f.write_str("the owner has ended it"),
            Self::Untrusted => f.write_str("the owner does not trust this machine"),
            Self::Fenced => f.write_str("another attempt has it"),
            Self::Lost(why) => f.write_str(why),
            Self::Unreached(why) => write!(f, "the owner cannot be reached: {why}"),
            Self::Failed(error) => error.fmt(f),
        }
    }
}

pub type Heard<T> = std::result::Result<T, Fault>;

fn unreached(error: impl std::error::Error + 'static) -> Fault {
    Fault::Unreached(with_causes(&error))
}

pub struct Line {
    pub owner: Digest,
    client: reqwest::Client,
    root: String,
}

impl Line {
    pub fn open(membership: &Membership) -> Result<Self> {
        let certificate = Certificate::of(membership);
        let remedy = "run `greenlit fleet join` again";
        let client = certificate
            .client()
            .map_err(|error| Error::refused(with_causes(&error), remedy))?;
        Ok(Self {
            owner: certificate.id(),
            client,
            root: format!("{}{ROOT}", membership.owner.origin().ascii_serialization()),
        })
    }

    fn request(&self, method: Method, path: &str) -> RequestBuilder {
        self.client.request(method, format!("{}/{path}", self.root))
    }

    pub fn post(&self, path: &str, body: &impl Serialize) -> RequestBuilder {
        let body = serde_json::to_vec(body).unwrap_or_default();
        self.request(Method::POST, path)
            .header(header::CONTENT_TYPE, "application/json")
            .body(body)
    }
}

pub async fn send(request: RequestBuilder) -> Heard<Response> {
    let response = request
        .send()
        .await
        .map_err(|error| unreached(error.without_url()))?;
    let status = response.status();
    if status.is_success() {
        return Ok(response);
    }
    let said = text::one_line(&response.text().await.unwrap_or_default(), 1000);
    Err(match status {
        StatusCode::GONE => Fault::Over,
        StatusCode::FORBIDDEN => Fault::Untrusted,
        StatusCode::CONFLICT => Fault::Fenced,
        _ if status.is_server_error() => Fault::Unreached(said),
        _ => Fault::Failed(Error::Fleet {
            what: format!("the owner refused: {said}"),
            remedy: String::new(),
        }),
    })
}

pub async fn read<T: DeserializeOwned>(response: Response) -> Heard<T> {
    serde_json::from_slice(&response.bytes().await.map_err(unreached)?).map_err(|error| {
        let what = format!("the owner's answer is not understood: {error}");
        let remedy = "upgrade greenlit".into();
        Fault::Failed(Error::Fleet { what, remedy })
    })
}

/// One attempt's line.
pub struct Link<'a> {
    pub line: &'a Line,
    pub pass: String,
    run: RunId,
    /// How long it may go on without hearing the owner.
    lease: Duration,
    /// With the newest reason for not having heard it since.
    heard: Mutex<(Instant, String)>,
}

impl<'a> Link<'a> {
    pub fn new(line: &'a Line, run: RunId, lease: Duration) -> Result<Self> {
        let pass = Digest::of(greenlit_fs::random::<32>()?).to_string();
        Ok(Self {
            line,
            pass,
            run,
            lease,
            heard: (Instant::now(), String::new()).into(),
        })
    }

    async fn lapse(&self) -> Fault {
        loop {
            let (heard, why) = lock(&self.heard).clone();
            if heard.elapsed() >= self.lease {
                let why = if why.is_empty() {
                    why
                } else {
                    format!(" ({why})")
                };
                return Fault::Lost(format!(
                    "the owner has not been heard for {}{why}",
                    text::duration(self.lease)
                ));
            }
            sleep_until(heard + self.lease).await;
        }
    }

    /// Every call of the route can be repeated.
    pub async fn persist<T, F: Future<Output = Heard<T>>>(&self, call: impl Fn() -> F) -> Heard<T> {
        let tried = async {
            loop {
                match call().await {
                    Err(Fault::Unreached(why)) => lock(&self.heard).1 = why,
                    answer => {
                        return answer
                            .inspect(|_| *lock(&self.heard) = (Instant::now(), String::new()));
                    }
                }
                sleep(PAUSE).await;
            }
        };
        tokio::select! {
            biased;
            lapsed = self.lapse() => Err(lapsed),
            answer = tried => answer,
        }
    }

    fn post(&self, verb: &str, body: &impl Serialize) -> RequestBuilder {
        self.line
            .post(&format!("runs/{}/{verb}", self.run), body)
            .bearer_auth(&self.pass)
    }

    /// For calls that are soon answered. One that hangs is made again, on another connection.
    pub async fn tell(&self, verb: &str, body: &(impl Serialize + Sync)) -> Heard<()> {
        self.persist(|| send(self.post(verb, body).timeout(self.lease / 2)))
            .await
            .map(drop)
    }

    pub async fn ask<T: DeserializeOwned>(
        &self,
        verb: &str,
        body: &(impl Serialize + Sync),
    ) -> Heard<T> {
        self.persist(|| async {
            read(send(self.post(verb, body).timeout(self.lease / 2)).await?).await
        })
        .await
    }

    pub async fn bytes(&self, verb: &str) -> Heard<Vec<u8>> {
        self.persist(|| async {
            Ok(send(self.post(verb, &()))
                .await?
                .bytes()
                .await
                .map_err(unreached)?
                .into())
        })
        .await
    }

    pub async fn download(
        &self,
        verb: &str,
        body: &(impl Serialize + Sync),
        file: &Path,
    ) -> Heard<()> {
        self.persist(|| async {
            let mut to = tokio::fs::File::create(file).await.at(file)?;
            let from = send(self.post(verb, body))
                .await?
                .bytes_stream()
                .map_err(std::io::Error::other);
            match tokio::io::copy_buf(&mut StreamReader::new(from), &mut to).await {
                Err(error)
                    if error
                        .get_ref()
                        .is_some_and(|inner| inner.is::<reqwest::Error>()) =>
                {
                    Err(unreached(error))
                }
                copied => Ok(copied.and(to.flush().await).at(file)?),
            }
        })
        .await
    }

    pub async fn upload(
        &self,
        verb: &str,
        part: Option<&greenlit_git::Part>,
        file: &Path,
    ) -> Heard<()> {
        self.persist(|| async {
            let from =
                ReaderStream::with_capacity(tokio::fs::File::open(file).await.at(file)?, 256 << 10);
            let mut request = self
                .line
                .request(Method::PUT, &format!("runs/{}/{verb}", self.run))
                .bearer_auth(&self.pass);
            if let Some(part) = part {
                request = request.header(PART, serde_json::json!(part).to_string());
            }
            send(request.body(reqwest::Body::wrap_stream(from)))
                .await
                .map(drop)
        })
        .await
    }
}
