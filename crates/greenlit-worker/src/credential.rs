//! Choosing the one credential that an agent CLI gets.

use std::io;
use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use greenlit_core::record::Backend;
use greenlit_core::{dotenv, text};
use greenlit_sandbox::{Policy, Variables};
use tempfile::TempDir;

use crate::Unavailable;
use crate::login::in_place::InPlace;
use crate::login::{Format, Loan, Login, Store};

const PATIENCE: Duration = Duration::from_mins(1);
const SETUP_TOKEN: &str =
    "run `claude setup-token`, and set CLAUDE_CODE_OAUTH_TOKEN to what it prints";

pub(crate) enum Source {
    /// `name` is the variable in which the CLI expects the value.
    Variable {
        name: String,
        value: Option<String>,
    },
    /// `server` is where calls would go, unless that is where the CLI itself would send this login.
    Stored {
        format: Format,
        stores: Vec<Store>,
        server: Option<String>,
    },
    /// A Claude subscription's.
    InPlace {
        file: PathBuf,
        server: Option<String>,
    },
    Printed(Printed),
}

/// A shell line of the user's that prints a credential. It runs before each turn, outside the sandbox.
#[derive(Clone)]
pub(crate) enum Printed {
    /// It prints one value, for each of these variables.
    Key(String, &'static [&'static str]),
    /// It prints `NAME=VALUE` lines.
    Assignments(String),
}

impl Source {
    pub(crate) fn variable(name: &str, variables: &Variables) -> Self {
        Self::Variable {
            name: name.into(),
            value: variables.get(name).map(str::to_owned),
        }
    }

    pub(crate) fn files(&self) -> Vec<PathBuf> {
        match self {
            Self::Variable { .. } | Self::Printed(_) => Vec::new(),
            Self::Stored { stores, .. } => stores.iter().filter_map(Store::file).collect(),
            Self::InPlace { file, .. } => vec![file.clone()],
        }
    }
}

pub(crate) enum Credential {
    Variables(Vec<(String, String)>),
    Stored(Login),
    InPlace(InPlace),
    Printed(Printed),
}

/// What a turn holds of a credential. Dropping it takes that back.
#[derive(Default)]
pub(crate) struct Held {
    pub loan: Option<Loan>,
    pub in_place: Option<(InPlace, Option<TempDir>)>,
}

impl Credential {
    pub(crate) fn find(
        sources: &[Source],
        program: &str,
        how_to_log_in: &str,
    ) -> Result<Self, Unavailable> {
        let mut missing = Unavailable::new(format!("`{program}` is not logged in"), how_to_log_in);
        for source in sources {
            let (found, server) = match source {
                Source::Variable { name, value } => (
                    value
                        .clone()
                        .map(|value| Self::Variables(vec![(name.clone(), value)])),
                    &None,
                ),
                Source::Printed(printed) => (Some(Self::Printed(printed.clone())), &None),
                Source::Stored {
                    format,
                    stores,
                    server,
                } => (
                    Login::find(format, stores.iter().cloned()).map(Self::Stored),
                    server,
                ),
                Source::InPlace { file, server } => {
                    (InPlace::find(file).map(Self::InPlace), server)
                }
            };
            match (
                found,
                server.as_deref().filter(|server| !is_loopback(server)),
            ) {
                (None, _) => {}
                (Some(Self::InPlace(login)), None) if login.has_other_secrets() => {
                    let problem = "the file with Claude Code's login has other logins too, which a worker must not see, \
                        and Anthropic's terms let greenlit make no copy without them";
                    return Err(Unavailable::new(problem, SETUP_TOKEN));
                }
                (Some(found), None) => return Ok(found),
                (Some(_), Some(server)) => {
                    let key = sources.iter().find_map(|source| match source {
                        Source::Variable { name, .. } => Some(name.as_str()),
                        _ => None,
                    });
                    missing = Unavailable::new(
                        format!(
                            "the stored login of `{program}` is not for {server}, so it is not sent there"
                        ),
                        format!(
                            "set {} to a key for that server",
                            key.unwrap_or("its variable")
                        ),
                    );
                }
            }
        }
        sources
            .is_empty()
            .then(|| Self::Variables(Vec::new()))
            .ok_or(missing)
    }

    /// Runs what has to run for it to be good now. `again` looks it up anew.
    pub(crate) async fn fetch(
        self,
        variables: &Variables,
        again: impl FnOnce() -> Result<Self, Unavailable>,
    ) -> Result<Self, Unavailable> {
        Ok(match self {
            Self::Printed(Printed::Key(line, names)) => {
                let key = output_of(&line, variables).await?;
                Self::Variables(
                    names
                        .iter()
                        .map(|name| ((*name).to_owned(), key.clone()))
                        .collect(),
                )
            }
            Self::Printed(Printed::Assignments(line)) => Self::Variables(
                dotenv::parse(output_of(&line, variables).await?.as_bytes())
                    .into_iter()
                    .collect(),
            ),
            Self::InPlace(login) if login.is_due() => {
                // It calls no model, and renews a login that is due. Whether that worked shows in the file.
                _ = output_of("claude auth status", variables).await;
                match again()? {
                    Self::InPlace(login) if login.has_ended() => {
                        let problem =
                            "Claude Code's login has ended, and Claude Code did not renew it";
                        return Err(Unavailable::new(problem, "run `claude auth login`"));
                    }
                    renewed => renewed,
                }
            }
            ready => ready,
        })
    }

    pub(crate) fn secrets(&self) -> Vec<String> {
        match self {
            Self::Variables(all) => all
                .iter()
                .filter(|(name, _)| !name.ends_with("EXPIRATION"))
                .map(|(_, value)| value.clone())
                .collect(),
            Self::Stored(login) => login.secrets(),
            Self::InPlace(login) => login.secrets(),
            Self::Printed(_) => Vec::new(),
        }
    }

    /// Puts it where the CLI will look: in its environment, or in its configuration folder.
    pub(crate) fn hand_over(
        self,
        folder: &Path,
        policy: &mut Policy,
        backend: Backend,
    ) -> io::Result<Held> {
        let mut held = Held::default();
        match self {
            Self::Variables(all) => all.iter().for_each(|(name, value)| policy.set(name, value)),
            Self::Stored(login) => held.loan = Some(login.lend(folder)?),
            Self::InPlace(login) => {
                let link = login.open_to(policy, backend)?;
                held.in_place = Some((login, link));
            }
            Self::Printed(_) => return Err(io::Error::other("its credential was not fetched")),
        }
        Ok(held)
    }
}

/// In the user's home, so that no file of a repository has a say in it.
async fn output_of(line: &str, variables: &Variables) -> Result<String, Unavailable> {
    let mut shell = tokio::process::Command::new("/bin/sh");
    shell
        .args(["-c", line])
        .env_clear()
        .envs(variables.iter())
        .stdin(Stdio::null())
        .kill_on_drop(true);
    shell.current_dir(variables.home().unwrap_or(Path::new("/")));
    let why = match tokio::time::timeout(PATIENCE, shell.output()).await {
        Ok(Ok(output)) if output.status.success() && !output.stdout.trim_ascii().is_empty() => {
            return Ok(String::from_utf8_lossy(output.stdout.trim_ascii()).into());
        }
        Ok(Ok(output)) => format!(
            "{}. {}",
            output.status,
            text::one_line(&String::from_utf8_lossy(&output.stderr), 300)
        ),
        Ok(Err(error)) => error.to_string(),
        Err(_) => format!("it took over {}", text::duration(PATIENCE)),
    };
    let program = line.split_whitespace().next().unwrap_or_default();
    Err(Unavailable::new(
        format!("`{program}` gave no credential for the agent: {why}"),
        "see that it works in your own shell",
    ))
}

pub(crate) fn is_loopback(url: &str) -> bool {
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
