//! The command lines of tasks, and of what they are set up with. The verbs come from the table.

use std::path::PathBuf;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Arg, ArgAction, ArgMatches, Command, FromArgMatches, Subcommand};
use greenlit_core::task::{NEW_TASK, Param, Role, Shape, TABLE, Verb};
use greenlit_forge::Kind;
use serde_json::{Map, Value, json};

use super::job_args::dollars;

#[derive(Subcommand)]
pub enum TaskCommand {
    #[command(flatten)]
    Verb(VerbCall),
    /// Take a task and its subtasks as far as they go without a person
    Run {
        /// A task's id, or the start of it
        #[arg(value_name = "ID")]
        name: String,
        /// The most that all its runs may spend, those so far included [default: as it is; at
        /// first, the job's]
        #[arg(long, value_name = "USD", value_parser = dollars)]
        budget: Option<f64>,
        /// How long to wait for the forge's CI
        #[arg(long, value_name = "MINUTES", default_value_t = 30)]
        wait: u32,
    },
    /// List this repository's open tasks
    List {
        /// Also those that are over
        #[arg(long)]
        all: bool,
    },
    /// List the verbs that were refused, newest first
    Refusals {
        /// List at most this many
        #[arg(long, value_name = "N", default_value_t = 50)]
        limit: u32,
    },
}

#[derive(Subcommand)]
pub enum TeamCommand {
    /// Change a setting
    Set {
        /// As `greenlit team` lists it
        key: String,
        /// For a list, names with commas between them
        #[arg(allow_hyphen_values = true)]
        value: String,
    },
    /// Bring a setting's default back
    Unset {
        /// As for `set`
        key: String,
    },
    /// Print a new token for an agent, which it is given in GREENLIT_TOKEN
    Token {
        /// What the agent may do
        #[arg(value_parser = role(), ignore_case = true)]
        role: Role,
        /// What it is called in the record [default: its role]
        name: Option<String>,
    },
    /// Make an agent's token worthless
    Revoke {
        /// As `greenlit team` lists it
        name: String,
    },
    /// Let an agent that was cut off go on
    Restore {
        /// As `greenlit team` lists it
        name: String,
    },
}

#[derive(Subcommand)]
pub enum ForgeCommand {
    /// Say where this repository's pull requests go
    Set {
        /// The repository's address, one of its remotes, or `local` for plain git
        #[arg(default_value = "origin")]
        address: String,
        /// github, gitea, forgejo or gitlab [default: from the address, for the well-known hosts]
        #[arg(long, value_parser = |text: &str| text.parse::<Kind>().map_err(|error| error.to_string()))]
        kind: Option<Kind>,
        /// The root of its API [default: the usual place]
        #[arg(long, value_name = "URL")]
        api: Option<String>,
        /// A variable that holds the token [default: GITHUB_TOKEN for github.com, GITLAB_TOKEN for
        /// gitlab.com]
        #[arg(long, value_name = "NAME")]
        token_env: Option<String>,
    },
    /// Store the forge's token, encrypted. It is read from stdin
    Login {
        /// Act as the GitHub App with this id. Its private key is read from stdin, in place of a token
        #[arg(long, value_name = "ID")]
        app: Option<String>,
    },
    /// Delete the stored token
    Logout,
}

#[derive(Subcommand)]
pub enum LadderCommand {
    /// Name the branches, from the one that work goes into up to production
    Set {
        /// Such as: main staging prod
        #[arg(required = true, value_name = "BRANCH", value_delimiter = ',')]
        rungs: Vec<String>,
        /// The signed job whose close judges each step, and whose worker resolves conflicts
        #[arg(long, value_name = "FILE")]
        job: PathBuf,
    },
    /// Have no ladder
    Unset,
    /// Carry hotfixes from the top rung downward. The step into the head rung is a pull request for
    /// you
    Sync,
    /// Open a pull request from a rung into the one above it
    Promote {
        /// The rung to promote [default: the lowest that has something new]
        rung: Option<String>,
    },
}

fn role() -> impl TypedValueParser<Value = Role> {
    let named = |name: String| {
        Role::CREW
            .into_iter()
            .find(|role| role.to_string().eq_ignore_ascii_case(&name))
            .ok_or("not a role")
    };
    PossibleValuesParser::new(["dev", "qa", "documenter", "reviewer", "pm"]).try_map(named)
}

/// `new`, or a verb of the table.
pub struct VerbCall {
    pub verb: Option<Verb>,
    /// For `new`, the parent.
    pub task: Option<String>,
    pub args: Map<String, Value>,
}

fn argument(param: &Param) -> Arg {
    let arg = Arg::new(param.name)
        .help(param.about)
        .required(param.is_required);
    match (param.name, param.shape) {
        ("title", _) => arg.value_name("TITLE"),
        ("files", _) => arg.value_name("FILE").num_args(1..),
        ("message", _) => arg
            .short('m')
            .long("message")
            .value_name("TEXT")
            .allow_hyphen_values(true),
        (name, Shape::Flag) => arg.long(name).action(ArgAction::SetTrue),
        (name, Shape::Dollars) => arg.long(name).value_name("USD").value_parser(dollars),
        (name, Shape::Text) => {
            arg.long(name)
                .value_name(if name == "job" { "FILE" } else { "TEXT" })
        }
        (name, Shape::List) => {
            let value = match name {
                "after" => "ID",
                "scope" => "GLOB",
                _ => "TEXT",
            };
            arg.long(name)
                .value_name(value)
                .action(ArgAction::Append)
                .help(format!("{}; give it again for more", param.about))
        }
    }
}

impl Subcommand for VerbCall {
    fn augment_subcommands(command: Command) -> Command {
        let parent = Arg::new("task")
            .long("parent")
            .value_name("ID")
            .help("Make it a subtask of this one");
        let new = Command::new("new")
            .about("Add a task")
            .args(NEW_TASK.iter().map(argument))
            .arg(parent);
        let id = Arg::new("task")
            .value_name("ID")
            .required(true)
            .help("A task's id, or the start of it");
        let verbs = TABLE.iter().map(|row| {
            Command::new(row.name)
                .about(row.does)
                .arg(&id)
                .args(row.params.iter().map(argument))
        });
        command.subcommand(new).subcommands(verbs)
    }

    fn augment_subcommands_for_update(command: Command) -> Command {
        Self::augment_subcommands(command)
    }

    fn has_subcommand(name: &str) -> bool {
        name == "new" || Verb::named(name).is_some()
    }
}

impl FromArgMatches for VerbCall {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let (name, given) = matches
            .subcommand()
            .ok_or_else(|| clap::Error::new(clap::error::ErrorKind::MissingSubcommand))?;
        let value = |param: &Param| match param.shape {
            Shape::Text => json!(given.get_one::<String>(param.name)),
            Shape::List => given
                .get_many::<String>(param.name)
                .into_iter()
                .flatten()
                .cloned()
                .collect(),
            Shape::Flag => given.get_flag(param.name).into(),
            Shape::Dollars => json!(given.get_one::<f64>(param.name)),
        };
        let verb = Verb::named(name);
        let args = verb
            .map_or(NEW_TASK, |verb| verb.row().params)
            .iter()
            .map(|param| (param.name.to_owned(), value(param)))
            .collect();
        Ok(Self {
            verb,
            task: given.get_one("task").cloned(),
            args,
        })
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|new| *self = new)
    }
}
