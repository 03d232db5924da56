//! Who may use the panel. It can sign jobs and run commands, and every worker and web page can
//! reach loopback.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::{HeaderMap, HeaderValue, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use greenlit_core::ids::Digest;
use greenlit_core::secrets::PANEL_TOKEN;
use greenlit_error::{Error, Result};
use subtle::ConstantTimeEq;
use url::{Host, Url};

use super::problem::Problem;
use super::{App, assets};

pub const PAGE_KEY: &str = "x-greenlit-key";
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
    base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'";
const HEADERS: [(&str, &str); 6] = [
    ("content-security-policy", POLICY),
    ("x-content-type-options", "nosniff"),
    ("referrer-policy", "same-origin"),
    ("cross-origin-resource-policy", "same-origin"),
    ("cross-origin-opener-policy", "same-origin"),
    ("cache-control", "no-store"),
];

pub struct Guard {
    bound: SocketAddr,
    origins: Vec<Url>,
    token: String,
    /// A browser sends a cookie to every port of its host, and so to a server that a worker has
    /// started. So the cookie is not enough. A call also needs `page_key`, which is kept where only
    /// this origin's scripts can get at it.
    cookie: String,
    page_key: String,
}

fn is_same(given: &str, secret: &str) -> bool {
    given.as_bytes().ct_eq(secret.as_bytes()).into()
}

fn text<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name).map(|value| value.to_str().unwrap_or("?"))
}

impl Guard {
    pub fn new(bound: SocketAddr, origins: &[Url]) -> Result<Self> {
        if let Some(odd) = origins
            .iter()
            .find(|url| !matches!(url.scheme(), "http" | "https") || url.path() != "/")
        {
            return Err(Error::refused(
                format!("{odd} is not an origin"),
                "give one as in https://HOST, with no path",
            ));
        }
        let secret = || greenlit_fs::random::<32>().map(|bytes| Digest::of(bytes).to_string());
        Ok(Self {
            bound,
            origins: origins.into(),
            token: format!("{PANEL_TOKEN}{}", secret()?),
            cookie: secret()?,
            page_key: secret()?,
        })
    }

    pub fn token(&self) -> &str {
        &self.token
    }

    /// The one that the link has.
    pub fn origin(&self) -> String {
        let ip = Some(self.bound.ip())
            .filter(|ip| !ip.is_unspecified())
            .unwrap_or(Ipv4Addr::LOCALHOST.into());
        let own = || format!("http://{}", SocketAddr::new(ip, self.bound.port()));
        self.origins
            .first()
            .map_or_else(own, |url| url.origin().ascii_serialization())
    }

    /// Any other name could be one that a foreign page has pointed at this machine. The port may be
    /// a tunnel's.
    fn is_own(&self, url: &Url) -> bool {
        let is_bound = |ip: IpAddr| {
            ip.is_loopback() || ip == self.bound.ip() || self.bound.ip().is_unspecified()
        };
        match url.host() {
            host if self.origins.iter().any(|origin| origin.host() == host) => true,
            Some(Host::Ipv4(ip)) => is_bound(ip.into()),
            Some(Host::Ipv6(ip)) => is_bound(ip.into()),
            host => host == Some(Host::Domain("localhost")),
        }
    }

    fn check_place(&self, headers: &HeaderMap) -> std::result::Result<(), Problem> {
        let foreign = |error, message: &str| {
            Problem::new(
                StatusCode::FORBIDDEN,
                error,
                message,
                "use the link that `greenlit serve` printed, or start it with --origin",
            )
        };
        let host = text(headers, "host").filter(|host| !host.contains(['@', '/', '\\', '?', '#']));
        let own = host
            .and_then(|host| Url::parse(&format!("http://{host}")).ok())
            .filter(|url| self.is_own(url));
        let own =
            own.ok_or_else(|| foreign("foreign-host", "the panel is not served under that name"))?;
        let is_allowed = |origin: &str| {
            self.origins
                .iter()
                .chain([&own])
                .any(|url| url.origin().ascii_serialization() == origin)
        };
        match text(headers, "origin").is_none_or(is_allowed) {
            true => Ok(()),
            false => Err(foreign(
                "foreign-origin",
                "a page of another origin cannot use the panel",
            )),
        }
    }

    fn cookie_name(&self) -> String {
        format!("greenlit-{}", self.bound.port())
    }

    fn check_token(&self, request: &Request) -> std::result::Result<(), Problem> {
        let headers = request.headers();
        let name = self.cookie_name();
        let bearer = text(headers, "authorization").and_then(|value| value.split_once(' '));
        let has_token = bearer.is_some_and(|(scheme, token)| {
            scheme.eq_ignore_ascii_case("bearer") && is_same(token.trim(), &self.token)
        });
        // Another port's cookies come in the same header, and need not be ASCII.
        let mut cookies = headers
            .get_all(header::COOKIE)
            .iter()
            .map(|value| String::from_utf8_lossy(value.as_bytes()));
        let is_ours = |cookie: &str| {
            cookie
                .trim()
                .split_once('=')
                .is_some_and(|(key, value)| key == name && is_same(value, &self.cookie))
        };
        let has_cookie = cookies.any(|line| line.split(';').any(is_ours));
        // A browser opens a stream with no header of the page's. This one says only that something
        // has changed.
        let may_go_on = (request.method().is_safe() && request.uri().path() == "/api/events")
            || text(headers, PAGE_KEY).is_some_and(|key| is_same(key, &self.page_key));
        if has_token || (has_cookie && may_go_on) {
            Ok(())
        } else {
            Err(not_signed_in())
        }
    }

    /// A fragment is never sent to a server. The page takes its key from there, and then out of the
    /// address.
    fn sign_in(&self, token: &str, headers: &HeaderMap) -> Response {
        if !is_same(token, &self.token) {
            return match text(headers, "accept").is_some_and(|accept| accept.contains("text/html"))
            {
                true => (StatusCode::SEE_OTHER, [(header::LOCATION, "/#refused")]).into_response(),
                false => not_signed_in().into_response(),
            };
        }
        let is_secure = self
            .origins
            .iter()
            .any(|url| url.scheme() == "https" && Some(url.authority()) == text(headers, "host"));
        let secure = if is_secure { "; Secure" } else { "" };
        let cookie = format!(
            "{}={}; Path=/; Max-Age=2592000; HttpOnly; SameSite=Strict{secure}",
            self.cookie_name(),
            self.cookie
        );
        (
            StatusCode::SEE_OTHER,
            [
                (header::SET_COOKIE, cookie),
                (header::LOCATION, format!("/#key={}", self.page_key)),
            ],
        )
            .into_response()
    }
}

fn not_signed_in() -> Problem {
    let remedy = "open the link that `greenlit panel` prints, or send its token as `Authorization: Bearer TOKEN`";
    Problem::new(
        StatusCode::UNAUTHORIZED,
        "not-signed-in",
        "this needs the panel's token",
        remedy,
    )
}

/// Every request comes through here. Only the sign-in and the page's own files need no token.
pub async fn admit(State(app): State<Arc<App>>, request: Request, next: Next) -> Response {
    let guard = &app.guard;
    let uri = request.uri();
    let is_get = request.method().is_safe();
    let token = uri.query().and_then(|query| {
        query
            .split('&')
            .find_map(|pair| pair.strip_prefix("token="))
    });
    let mut response = match (
        guard.check_place(request.headers()),
        token,
        assets::named(uri.path()),
    ) {
        (Err(problem), ..) => problem.into_response(),
        (_, Some(token), _) if is_get && uri.path() == "/" => {
            guard.sign_in(token, request.headers())
        }
        (_, _, Some(asset)) if is_get => asset,
        _ => match guard.check_token(&request) {
            Ok(()) => next.run(request).await,
            Err(problem) => problem.into_response(),
        },
    };
    if response.status() == StatusCode::UNAUTHORIZED {
        response
            .headers_mut()
            .insert(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
    }
    for (name, value) in HEADERS {
        response
            .headers_mut()
            .insert(name, HeaderValue::from_static(value));
    }
    response
}
