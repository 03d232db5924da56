//! Hosts that a limited network may reach.

use std::fmt;
use std::str::FromStr;

use url::{Host, Url};

/// `example.com`, `*.example.com` or `example.com:8443`. Without a port it means 443 and 80.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct AllowedHost {
    host: Host,
    only_below: bool,
    port: Option<u16>,
}

impl AllowedHost {
    pub fn of_url(url: &str) -> Option<Self> {
        let url = Url::parse(url).ok()?;
        Some(Self {
            host: url.host()?.to_owned(),
            only_below: false,
            port: url.port_or_known_default(),
        })
    }

    pub fn allows(&self, url: &Url) -> bool {
        let (Some(host), Some(port)) = (url.host(), url.port_or_known_default()) else {
            return false;
        };
        let is_named = match (&self.host, &host) {
            (Host::Domain(above), Host::Domain(name)) if self.only_below => {
                name.ends_with(&format!(".{above}"))
            }
            _ => self.host == host,
        };
        is_named
            && self
                .port
                .map_or(matches!(port, 80 | 443), |own| own == port)
    }

    /// The port, where this names a server on the machine itself. Programs do not use a proxy for
    /// those.
    pub fn loopback_port(&self) -> Option<u16> {
        self.port
            .filter(|_| ["localhost", "127.0.0.1", "[::1]"].contains(&&*self.host.to_string()))
    }
}

impl FromStr for AllowedHost {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const FORM: &str =
            "expected a host, as in `example.com`, `*.example.com` or `example.com:8443`";
        let (only_below, rest) = text
            .strip_prefix("*.")
            .map_or((false, text), |rest| (true, rest));
        let (host, port) = match rest.rsplit_once(':').filter(|_| !rest.ends_with(']')) {
            Some((host, port)) => (host, Some(port.parse().map_err(|_| FORM)?)),
            None => (rest, None),
        };
        let host = Host::parse(host)
            .ok()
            .filter(|_| !host.contains('*'))
            .ok_or(FORM)?;
        Ok(Self {
            host,
            only_below,
            port,
        })
    }
}

impl fmt::Display for AllowedHost {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{}{}",
            if self.only_below { "*." } else { "" },
            self.host
        )?;
        self.port.map_or(Ok(()), |port| write!(f, ":{port}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_host_is_matched_whole_and_by_its_port() {
        for (written, url, expected) in [
            ("Example.com", "https://example.COM/a", true),
            ("example.com", "http://example.com", true),
            ("example.com", "https://example.com:22", false),
            ("example.com", "https://a.example.com", false),
            ("example.com", "https://example.com.evil.test", false),
            ("example.com", "https://example.com@evil.test", false),
            ("*.example.com", "https://a.b.example.com", true),
            ("*.example.com", "https://badexample.com", false),
            ("127.0.0.1:8080", "http://127.0.0.1:8080", true),
            ("127.0.0.1:8080", "http://127.0.0.1:8081", false),
            ("[::1]", "https://[::1]", true),
        ] {
            let allowed: AllowedHost = written.parse().unwrap();
            assert_eq!(
                allowed.allows(&url.parse().unwrap()),
                expected,
                "{written} {url}"
            );
        }
        for written in [
            "https://example.com",
            "example.com/path",
            "*",
            "a.*.com",
            "a b",
            "",
        ] {
            assert!(written.parse::<AllowedHost>().is_err(), "{written}");
        }
    }
}
