//! The HTTP that the hosted forges share: the token, rate limits, paging, and what a status means.

use std::time::{Duration, Instant};

use greenlit_core::retry::RetryPolicy;
use greenlit_core::text;
use greenlit_net::{Route, explain};
use jiff::Timestamp;
use reqwest::header::{ACCEPT, CONTENT_TYPE, HeaderMap, USER_AGENT};
use reqwest::{Method, RequestBuilder};
use serde::de::DeserializeOwned;
use serde_json::Value;
use url::Url;

use crate::app::{App, Lease};
use crate::{Error, Kind, Result, Site};

const REQUEST_TIMEOUT: Duration = Duration::from_secs(60);
const LONGEST_ANSWER: usize = 32 << 20;
pub(crate) const MOST_PAGES: usize = 100;
/// A rate limit that ends within this time is waited out.
const SHORT_WAIT: Duration = Duration::from_secs(10);
const WHEN_LIMITED: RetryPolicy = RetryPolicy::doubling(3, Duration::ZERO);
/// What GitHub asks for when it names no time.
const UNSTATED_WAIT: Duration = Duration::from_secs(60);
const LONGEST_WAIT: Duration = Duration::from_hours(24);
const AGENT: &str = concat!("greenlit/", env!("CARGO_PKG_VERSION"));

pub(crate) struct Http {
    client: reqwest::Client,
    token: String,
    app: Option<App>,
    pub(crate) site: Site,
    /// The repository's path under the API.
    project: Vec<String>,
}

/// Any answer but an outage or a rate limit.
pub(crate) struct Reply {
    pub(crate) status: u16,
    /// `Null` unless it was JSON.
    pub(crate) body: Value,
    /// The forge's reason, on one line and without the token.
    pub(crate) said: String,
    bytes: Vec<u8>,
    headers: HeaderMap,
    call: String,
    kind: Kind,
}

/// A token goes into a header and into git's credential protocol, where a line break would start
/// another field.
pub(crate) fn checked_token(token: &str) -> Result<&str> {
    let token = token.trim_start_matches('\u{feff}').trim();
    let what = match token {
        "" => "the token is empty",
        _ if token.bytes().all(|byte| byte.is_ascii_graphic()) => return Ok(token),
        _ => "the token has a space, a line break or a character outside ASCII in it",
    };
    Err(Error::Denied {
        what: what.into(),
        remedy: "give the token alone to `greenlit forge login`".into(),
    })
}

pub(crate) fn lacking(kind: Kind, what: String) -> Error {
    let rights = match kind {
        Kind::GitHub => {
            "the `repo` scope (a fine-grained one: write access to Contents, Pull requests and Commit statuses)"
        }
        Kind::Gitea => "the scopes `write:repository`, `write:issue` and `read:user`",
        Kind::GitLab => "the `api` scope",
    };
    let remedy = format!(
        "run `greenlit forge login` with a token that has {rights}, of an account that may push"
    );
    Error::Denied { what, remedy }
}

/// `base` with each of `names` as one more segment, whatever characters it has.
fn under<'a>(base: &Url, names: impl IntoIterator<Item = &'a str>) -> Result<Url> {
    let mut url = base.clone();
    for name in names {
        match url.path_segments_mut() {
            Ok(mut path) if !matches!(name, "" | "." | "..") => _ = path.pop_if_empty().push(name),
            _ => {
                return Err(Error::Refused(format!(
                    "{name:?} cannot be a name on a forge"
                )));
            }
        }
    }
    Ok(url)
}

/// A call's method, host and path, which is all of it that is logged.
fn without_query(call: &str) -> &str {
    call.split('?').next().unwrap_or_default()
}

pub(crate) fn with_query(mut url: Url, pairs: &[(&str, &str)]) -> Url {
    url.query_pairs_mut().extend_pairs(pairs);
    url
}

impl Http {
    pub(crate) fn new(site: &Site, token: &str, route: &Route) -> Result<Self> {
        let project = match (site.kind, site.project()?) {
            (Kind::GitLab, names) => vec!["projects".into(), names.join("/")],
            (_, names) => [vec!["repos".into()], names].concat(),
        };
        if site.kind != Kind::GitHub && App::of(token)?.is_some() {
            return Err(Error::Refused(format!(
                "only GitHub has apps; on {}, give the token of an account that is only for greenlit",
                site.kind
            )));
        }
        let client = route
            .client()
            .map_err(|error| Error::Refused(error.to_string()))?;
        Ok(Self {
            client,
            token: checked_token(token)?.into(),
            app: App::of(checked_token(token)?)?,
            site: site.clone(),
            project,
        })
    }

    /// `None` unless an app is the author.
    pub(crate) async fn lease(&self) -> Result<Option<Lease>> {
        match &self.app {
            Some(app) => app.lease(self).await.map(Some),
            None => Ok(None),
        }
    }

    async fn token(&self) -> Result<String> {
        Ok(self
            .lease()
            .await?
            .map_or_else(|| self.token.clone(), |lease| lease.token))
    }

    /// A job's log. GitHub sends the reader on to an address that is signed, and that gets no token.
    pub(crate) async fn log(&self, url: Url) -> Result<String> {
        let mut reply = self.get(url).await?;
        let is_safe = |to: &Url| to.scheme() == "https" || to.origin() == self.site.api.origin();
        if let Some(to) = reply
            .header("location")
            .and_then(|to| to.parse().ok())
            .filter(is_safe)
        {
            reply = self
                .send("GET a log", || self.client.get(to.clone()))
                .await?;
        }
        Ok(String::from_utf8_lossy(&reply.ok()?.bytes).into_owned())
    }

    pub(crate) fn api(&self, names: &[&str]) -> Result<Url> {
        under(&self.site.api, names.iter().copied())
    }

    pub(crate) fn repo(&self, names: &[&str]) -> Result<Url> {
        under(
            &self.site.api,
            self.project
                .iter()
                .map(String::as_str)
                .chain(names.iter().copied()),
        )
    }

    pub(crate) async fn get(&self, url: Url) -> Result<Reply> {
        self.call(Method::GET, url, None).await
    }

    pub(crate) async fn post(&self, url: Url, body: Value) -> Result<Reply> {
        self.call(Method::POST, url, Some(body)).await
    }

    pub(crate) async fn put(&self, url: Url, body: Value) -> Result<Reply> {
        self.call(Method::PUT, url, Some(body)).await
    }

    pub(crate) async fn patch(&self, url: Url, body: Value) -> Result<Reply> {
        self.call(Method::PATCH, url, Some(body)).await
    }

    /// All of a list, or an error. `field` names the array where a page is an object.
    ///
    /// A `next` link is only a sign that there is more. Pages are asked for by number at the same
    /// address, so the token goes nowhere else, and a forge that is wrong about its own address
    /// still works.
    pub(crate) async fn list<T: DeserializeOwned>(
        &self,
        url: Url,
        field: Option<&str>,
    ) -> Result<Vec<T>> {
        let size = if self.site.kind == Kind::Gitea {
            ("limit", "50")
        } else {
            ("per_page", "100")
        };
        let mut all = Vec::new();
        for page in 1..=MOST_PAGES {
            let reply = self
                .get(with_query(
                    url.clone(),
                    &[size, ("page", &page.to_string())],
                ))
                .await?
                .ok()?;
            let items: Vec<T> =
                reply.read(field.map_or(&reply.body, |field| &reply.body[field]))?;
            let is_empty = items.is_empty();
            all.extend(items);
            let mut links = reply
                .headers
                .get_all("link")
                .iter()
                .filter_map(|link| link.to_str().ok());
            let has_next = links.any(|link| link.contains("rel=\"next\""));
            // Some of Gitea's lists have a count and no links.
            let is_short = reply
                .number("x-total-count")
                .is_some_and(|total| (all.len() as i64) < total);
            if !has_next && (is_empty || !is_short) {
                return Ok(all);
            }
        }
        Err(Error::Refused(format!(
            "the list at {url} has more than {MOST_PAGES} pages"
        )))
    }

    pub(crate) async fn git_login(&self, user: &str) -> Result<(String, String)> {
        let user = match self.site.kind {
            Kind::GitHub => "x-access-token",
            Kind::Gitea => user,
            Kind::GitLab => "oauth2",
        };
        Ok((user.into(), self.token().await?))
    }

    /// The first step of a push, which changes nothing. No API says whether the token itself may
    /// push.
    pub(crate) async fn greet_git(&self, user: &str) -> Result<Reply> {
        let (user, token) = self.git_login(user).await?;
        let url = format!(
            "{}/info/refs?service=git-receive-pack",
            self.site.clone_url()
        );
        self.send(&format!("GET {url}"), || {
            self.client.get(&url).basic_auth(&user, Some(&token))
        })
        .await
    }

    async fn call(&self, method: Method, url: Url, body: Option<Value>) -> Result<Reply> {
        self.call_as(&self.token().await?, method, url, body).await
    }

    pub(crate) async fn call_as(
        &self,
        bearer: &str,
        method: Method,
        url: Url,
        body: Option<Value>,
    ) -> Result<Reply> {
        let request = || {
            let request = self
                .client
                .request(method.clone(), url.clone())
                .bearer_auth(bearer);
            let request = match self.site.kind {
                // Later versions drop `merge_commit_sha`.
                Kind::GitHub => request
                    .header(ACCEPT, "application/vnd.github+json")
                    .header("x-github-api-version", "2022-11-28"),
                _ => request.header(ACCEPT, "application/json"),
            };
            match &body {
                Some(body) => request
                    .header(CONTENT_TYPE, "application/json")
                    .body(body.to_string()),
                None => request,
            }
        };
        self.send(
            &format!("{method} {}", &url[..url::Position::AfterPath]),
            request,
        )
        .await
    }

    /// Only a call that a rate limit turned away is sent again here: no other is known to have had
    /// no effect.
    async fn send(&self, call: &str, request: impl Fn() -> RequestBuilder) -> Result<Reply> {
        let mut waits = 0;
        loop {
            let started = Instant::now();
            let reply = self.exchange(call, request()).await;
            let status = reply.as_ref().ok().map(|reply| reply.status);
            tracing::debug!(
                call = without_query(call),
                status,
                ms = started.elapsed().as_millis() as u64,
                "forge call"
            );
            let reply = reply?;
            let short_wait = reply
                .wait()
                .filter(|wait| reply.status < 500 && *wait <= SHORT_WAIT);
            if let Some(pause) = short_wait.and_then(|asked| WHEN_LIMITED.pause(waits, Some(asked)))
            {
                waits += 1;
                tokio::time::sleep(pause).await;
                continue;
            }
            match reply.wait() {
                None if reply.status < 500 && reply.status != 408 => return Ok(reply),
                retry_after => {
                    return Err(Error::Unavailable {
                        what: reply.describe(),
                        retry_after,
                    });
                }
            }
        }
    }

    async fn exchange(&self, call: &str, request: RequestBuilder) -> Result<Reply> {
        let broken = |error: reqwest::Error| Error::Unavailable {
            what: format!(
                "{call} failed: {}",
                self.safe(&explain(&error.without_url()))
            ),
            retry_after: None,
        };
        let mut response = request
            .header(USER_AGENT, AGENT)
            .timeout(REQUEST_TIMEOUT)
            .send()
            .await
            .map_err(broken)?;
        let mut bytes = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(broken)? {
            bytes.extend_from_slice(&chunk);
            if bytes.len() > LONGEST_ANSWER {
                return Err(Error::Refused(format!(
                    "the answer to {call} is over {} MiB",
                    LONGEST_ANSWER >> 20
                )));
            }
        }
        let status = response.status().as_u16();
        let headers = response.headers().clone();
        let body: Value = serde_json::from_slice(&bytes).unwrap_or_default();
        let mut reasons: Vec<String> = ["message", "errors", "error", "error_description"]
            .iter()
            .flat_map(|key| words(&body[key]))
            .collect();
        if status == 403 {
            let needed = headers
                .get("x-accepted-github-permissions")
                .and_then(|value| value.to_str().ok());
            reasons.extend(
                needed
                    .or(body["scope"].as_str())
                    .map(|needed| format!("it needs {needed}")),
            );
        }
        if status >= 400 && body.is_null() && !bytes.trim_ascii_start().starts_with(b"<") {
            reasons.push(String::from_utf8_lossy(&bytes).into_owned());
        }
        let said = self.safe(&reasons.join("; "));
        Ok(Reply {
            status,
            body,
            said,
            bytes,
            headers,
            call: call.into(),
            kind: self.site.kind,
        })
    }

    /// Gitea repeats a token that it does not know.
    fn safe(&self, words: &str) -> String {
        text::one_line(&words.replace(&self.token, "[token]"), 500)
    }
}

fn words(reason: &Value) -> Vec<String> {
    match reason {
        Value::Null => Vec::new(),
        Value::String(text) => vec![text.clone()],
        Value::Array(reasons) => reasons.iter().flat_map(words).collect(),
        other => other
            .get("message")
            .map_or_else(|| vec![other.to_string()], words),
    }
}

impl Reply {
    pub(crate) fn is_ok(&self) -> bool {
        (200..300).contains(&self.status)
    }

    pub(crate) fn ok(self) -> Result<Self> {
        match self.status {
            _ if self.is_ok() => Ok(self),
            401 | 403 => Err(lacking(self.kind, self.describe())),
            300..=399 => Err(Error::Refused(format!(
                "{}; if the repository has moved, give `greenlit forge set` its new address",
                self.describe()
            ))),
            _ => Err(Error::Refused(self.describe())),
        }
    }

    pub(crate) fn json<T: DeserializeOwned>(self) -> Result<T> {
        let reply = self.ok()?;
        reply.read(&reply.body)
    }

    /// `None` for a 404.
    pub(crate) fn found<T: DeserializeOwned>(self) -> Result<Option<T>> {
        if self.status == 404 {
            Ok(None)
        } else {
            self.json().map(Some)
        }
    }

    pub(crate) fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    pub(crate) fn describe(&self) -> String {
        let colon = if self.said.is_empty() { "" } else { ": " };
        format!(
            "{} was answered with {}{colon}{}",
            self.call, self.status, self.said
        )
    }

    fn number(&self, name: &str) -> Option<i64> {
        self.header(name)?.trim().parse().ok()
    }

    /// The parser's message is left out, because it quotes the answer.
    fn read<T: DeserializeOwned>(&self, value: &Value) -> Result<T> {
        T::deserialize(value).map_err(|_| {
            let call = &self.call;
            let kind = self.kind;
            Error::Refused(format!(
                "the answer to {call} is not what {kind} sends; check the forge's kind and address"
            ))
        })
    }

    /// How long the forge wants to be left alone, if that is what this answer says.
    fn wait(&self) -> Option<Duration> {
        if !matches!(self.status, 403 | 429 | 503) {
            return None;
        }
        let date = |name| {
            jiff::fmt::rfc2822::parse(self.header(name)?)
                .ok()
                .map(|at| at.timestamp().as_second())
        };
        // By the forge's clock, which is the one that its limit runs on.
        let now = date("date").unwrap_or_else(|| Timestamp::now().as_second());
        let reset = ["x-ratelimit", "ratelimit"]
            .into_iter()
            .filter(|name| self.number(&format!("{name}-remaining")) == Some(0))
            .find_map(|name| self.number(&format!("{name}-reset")));
        let until = date("retry-after")
            .or(reset)
            .map(|then| then.saturating_sub(now).max(1));
        let stated = self
            .number("retry-after")
            .or(until)
            .map(|seconds| Duration::from_secs(seconds.max(0) as u64));
        let is_limit = self.status == 429 || self.said.to_lowercase().contains("rate limit");
        stated
            .map(|wait| wait.min(LONGEST_WAIT))
            .or(is_limit.then_some(UNSTATED_WAIT))
    }
}
