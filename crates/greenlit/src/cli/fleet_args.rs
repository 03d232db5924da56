//! The arguments of `fleet`, and those that it shares with `serve`. These comments are the help
//! text.

use std::net::SocketAddr;
use std::path::PathBuf;

use clap::{Args, Subcommand};
use greenlit_core::ids::{Label, MachineName};
use greenlit_trust::machines::Key;
use url::Url;

const USUAL_PORT: u16 = 7448;

#[derive(Subcommand)]
pub enum FleetCommand {
    /// On the owner: list the machines, and the runs that wait for one
    Status,
    /// On the owner: print the command with which a machine joins
    Invite {
        /// The owner's address, as its machines reach it: HOST or HOST:PORT
        #[arg(value_parser = owner)]
        address: Url,
    },
    /// On a machine: say which owner to work for, and whose jobs to run
    Join {
        /// The owner's address: HOST or HOST:PORT
        #[arg(value_parser = owner)]
        address: Url,
        /// The owner's, as `fleet invite` prints it
        #[arg(long, value_name = "BASE64")]
        certificate: String,
        /// The fingerprint of a key whose jobs and plans may run here. These replace all earlier
        /// ones
        #[arg(long, value_name = "KEY", required = true)]
        signer: Vec<Key>,
    },
    /// On the owner: give runs to a machine, and believe its greens
    Trust {
        /// What to call it
        name: MachineName,
        /// Its key's fingerprint, as `fleet join` prints it
        key: Key,
    },
    /// On the owner: stop trusting a machine. Others go on with its runs
    Distrust {
        /// What it is called
        name: MachineName,
    },
    /// On a machine: run the owner's runs, until stopped
    #[command(mut_arg("temporal", |arg| arg.required(true)))]
    Work {
        /// It takes the jobs whose `labels` are exactly these
        #[arg(long, value_name = "LABEL", value_parser = Label::typed, value_delimiter = ',')]
        label: Vec<Label>,
        /// How many runs may go at once
        #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u16).range(1..=256))]
        slots: u16,
        #[command(flatten)]
        temporal: TemporalArgs,
    },
}

#[derive(Args)]
#[command(next_help_heading = "Fleet")]
pub struct TemporalArgs {
    /// The Temporal server, as HOST:PORT. An API key is read from TEMPORAL_API_KEY
    #[arg(long, value_name = "ADDRESS")]
    #[arg(env = "GREENLIT_TEMPORAL", hide_env_values = true)]
    pub temporal: Option<String>,
    /// Temporal's namespace
    #[arg(
        long,
        value_name = "NAME",
        default_value = "default",
        requires = "temporal"
    )]
    #[arg(env = "GREENLIT_TEMPORAL_NAMESPACE", hide_env_values = true)]
    pub temporal_namespace: String,
    /// The authority of Temporal's certificate, as PEM [default: the system's]
    #[arg(long, value_name = "FILE", requires = "temporal")]
    #[arg(env = "GREENLIT_TEMPORAL_CA", hide_env_values = true)]
    pub temporal_ca: Option<PathBuf>,
    /// A client certificate for Temporal, as PEM
    #[arg(long, value_name = "FILE", requires_all = ["temporal", "temporal_key"])]
    #[arg(env = "GREENLIT_TEMPORAL_CERT", hide_env_values = true)]
    pub temporal_cert: Option<PathBuf>,
    /// That certificate's key, as PEM
    #[arg(long, value_name = "FILE", requires = "temporal_cert")]
    #[arg(env = "GREENLIT_TEMPORAL_KEY", hide_env_values = true)]
    pub temporal_key: Option<PathBuf>,
    /// The name in Temporal's certificate [default: the address's host]
    #[arg(long, value_name = "NAME", requires = "temporal")]
    #[arg(env = "GREENLIT_TEMPORAL_SERVER_NAME", hide_env_values = true)]
    pub temporal_server_name: Option<String>,
}

#[derive(Args)]
pub struct OwnerArgs {
    #[command(flatten)]
    pub temporal: TemporalArgs,
    /// Where the fleet's machines reach this one, over TLS
    #[arg(long, value_name = "IP:PORT", default_value_t = ([0, 0, 0, 0], USUAL_PORT).into(), requires = "temporal")]
    #[arg(env = "GREENLIT_FLEET_LISTEN", hide_env_values = true)]
    pub fleet_listen: SocketAddr,
    /// The seconds after which a silent machine's runs go to another
    #[arg(
        long,
        value_name = "SECONDS",
        default_value_t = 60,
        requires = "temporal"
    )]
    #[arg(value_parser = clap::value_parser!(u16).range(3..=600))]
    #[arg(env = "GREENLIT_HEARTBEAT", hide_env_values = true)]
    pub heartbeat: u16,
}

fn owner(text: &str) -> Result<Url, &'static str> {
    let bare = text
        .trim()
        .trim_start_matches("https://")
        .trim_end_matches('/');
    let has_port = bare
        .rsplit_once(':')
        .is_some_and(|(_, port)| !port.ends_with(']'));
    let url = Url::parse(&if has_port {
        format!("https://{bare}")
    } else {
        format!("https://{bare}:{USUAL_PORT}")
    });
    url.ok()
        .filter(|_| !bare.contains(['/', '@', '?', '#']))
        .ok_or("give it as HOST or HOST:PORT; it is always reached over TLS")
}
