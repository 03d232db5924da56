//! A program of the user's own, which is handed the digest.

use std::path::Path;
use std::time::Duration;

use greenlit_core::record::Backend;
use greenlit_core::secrets::{Secrets, in_variable};
use greenlit_core::text;
use greenlit_sandbox::{End, Error, Flow, Launch, Policy, Sandbox, Stream, Variables};
use tokio_util::sync::CancellationToken;

use crate::retry::Failure;
use crate::{Digest, pages};

const TEXT: &str = "GREENLIT_DIGEST_TEXT";
/// Linux starts no program with a variable over 128 KiB, and a code unit takes up to three bytes.
const LONGEST_TEXT: usize = 32_000;

pub fn check(argv: &[String]) -> Result<(), String> {
    match argv.first().map(String::as_str) {
        None | Some("") => Err("a command channel needs a program to run".into()),
        _ if argv.iter().any(|word| word.contains('\0')) => {
            Err("a command cannot hold a NUL character".into())
        }
        // It would name another file in each repository.
        Some(program) if program.contains('/') && !program.starts_with('/') => {
            Err("give the program as an absolute path, or as a name that is on PATH".into())
        }
        Some(_) => Ok(()),
    }
}

pub struct Program {
    supervisor: Sandbox,
    launch: Launch,
}

impl Program {
    /// It is the user's, so it is supervised but not confined, and it has their environment.
    pub async fn new(
        argv: &[String],
        digest: &Digest,
        variables: &Variables,
        deadline: Duration,
    ) -> Result<Self, String> {
        let found = variables
            .which(&argv[0])
            .ok_or_else(|| format!("there is no program `{}` to run", argv[0]))?;
        let argv = [found.to_string_lossy().into_owned()]
            .into_iter()
            .chain(argv[1..].iter().cloned());
        let mut policy = Policy::bare();
        policy.env.extend(
            variables
                .iter()
                .map(|(name, value)| (name.clone(), value.clone())),
        );
        policy.set(TEXT, pages::fitted(digest, LONGEST_TEXT).text());
        let folder = variables
            .home()
            .filter(|home| home.is_dir())
            .unwrap_or(Path::new("/"));
        let launch = Launch {
            stdin: (digest.json() + "\n").into_bytes(),
            timeout: deadline,
            secrets: Secrets::default().with(
                variables
                    .iter()
                    .flat_map(|(name, value)| in_variable(name, value)),
            ),
            ..Launch::new(argv, folder, policy)
        };
        let supervisor = Sandbox::open(Backend::None, variables)
            .await
            .map_err(|error| error.to_string())?;
        Ok(Self { supervisor, launch })
    }

    pub async fn run(&self) -> Result<(), Failure> {
        let mut printed = None;
        let mut complaint = None;
        let mut keep_last = |stream, line: &[u8]| {
            if !line.trim_ascii().is_empty() {
                let last = if stream == Stream::Stderr {
                    &mut complaint
                } else {
                    &mut printed
                };
                *last = Some(String::from_utf8_lossy(line).into_owned());
            }
            Flow::Continue
        };
        let how = match self
            .supervisor
            .run(&self.launch, &CancellationToken::new(), &mut keep_last)
            .await
        {
            Ok(finished) => match finished.end {
                End::Exited(0) => return Ok(()),
                End::Exited(code) => format!("exited with {code}"),
                End::Signalled(signal) => format!("was ended by signal {signal}"),
                _ => format!("was stopped after {}", text::duration(self.launch.timeout)),
            },
            Err(error @ Error::Start { .. }) => return Err(Failure::lasting(error.to_string())),
            Err(error) => return Err(Failure::passing(error.to_string())),
        };
        let said = complaint
            .or(printed)
            .map(|line| format!(": {line}"))
            .unwrap_or_default();
        Err(Failure::passing(format!("the command {how}{said}")))
    }
}
