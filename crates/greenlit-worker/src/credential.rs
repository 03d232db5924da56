//! Choosing the one credential that an agent CLI gets.

use std::io;
use std::net::IpAddr;
use std::path::{Path, PathBuf};

use greenlit_sandbox::{Policy, Variables};

use crate::Unavailable;
use crate::login::{Format, Loan, Login, Store};

pub(crate) enum Source {
    /// `name` is the variable in which the CLI expects the value.
    Variable {
        name: &'static str,
        value: Option<String>,
    },
    /// `server` is where calls would go, unless that is where the CLI itself would send this login.
    Stored {
        format: &'static Format,
        stores: Vec<Store>,
        server: Option<String>,
    },
}

impl Source {
    pub(crate) fn variable(name: &'static str, variables: &Variables) -> Self {
        Self::Variable {
            name,
            value: variables.get(name).map(str::to_owned),
        }
    }

    pub(crate) fn files(&self) -> Vec<PathBuf> {
        match self {
            Self::Variable { .. } => Vec::new(),
            Self::Stored { stores, .. } => stores.iter().filter_map(Store::file).collect(),
        }
    }
}

pub(crate) enum Credential {
    Variable { name: &'static str, value: String },
    Stored(Login),
}

impl Credential {
    pub(crate) fn find(
        sources: &[Source],
        program: &str,
        how_to_log_in: &str,
    ) -> Result<Self, Unavailable> {
        let mut missing = Unavailable {
            problem: format!("`{program}` is not logged in"),
            remedy: how_to_log_in.into(),
        };
        for source in sources {
            match source {
                Source::Variable { value: None, .. } => {}
                Source::Variable {
                    name,
                    value: Some(value),
                } => {
                    return Ok(Self::Variable {
                        name,
                        value: value.clone(),
                    });
                }
                Source::Stored {
                    format,
                    stores,
                    server,
                } => {
                    let Some(login) = Login::find(format, stores.iter().cloned()) else {
                        continue;
                    };
                    let Some(server) = server.as_deref().filter(|server| !is_loopback(server))
                    else {
                        return Ok(Self::Stored(login));
                    };
                    let key = sources.iter().find_map(|source| match source {
                        Source::Variable { name, .. } => Some(*name),
                        Source::Stored { .. } => None,
                    });
                    missing = Unavailable {
                        problem: format!(
                            "the stored login of `{program}` is not for {server}, so it is not sent there"
                        ),
                        remedy: format!(
                            "set {} to a key for that server",
                            key.unwrap_or("its variable")
                        ),
                    };
                }
            }
        }
        Err(missing)
    }

    pub(crate) fn secrets(&self) -> Vec<String> {
        match self {
            Self::Variable { value, .. } => vec![value.clone()],
            Self::Stored(login) => login.secrets(),
        }
    }

    /// Puts it where the CLI will look: in its environment, or in its configuration folder.
    pub(crate) fn hand_over(self, folder: &Path, policy: &mut Policy) -> io::Result<Option<Loan>> {
        match self {
            Self::Variable { name, value } => {
                policy.set(name, value);
                Ok(None)
            }
            Self::Stored(login) => login.lend(folder).map(Some),
        }
    }
}

fn is_loopback(url: &str) -> bool {
    let authority = url
        .split_once("://")
        .and_then(|(_, rest)| rest.split('/').next())
        .unwrap_or_default();
    let port = authority
        .rsplit_once(':')
        .filter(|(_, port)| port.parse::<u16>().is_ok());
    let host = port.map_or(authority, |(host, _)| host);
    host == "localhost"
        || host
            .trim_matches(['[', ']'])
            .parse::<IpAddr>()
            .is_ok_and(|address| address.is_loopback())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_that_only_looks_local_is_not_loopback() {
        for url in [
            "http://127.0.0.1:4000/v1",
            "http://localhost",
            "http://[::1]",
            "https://[::1]:8443/",
        ] {
            assert!(is_loopback(url), "{url}");
        }
        for url in [
            "http://localhost.a.invalid",
            "http://127.0.0.1:1@a.invalid",
            "http://a.invalid/127.0.0.1",
            "",
        ] {
            assert!(!is_loopback(url), "{url}");
        }
    }
}
