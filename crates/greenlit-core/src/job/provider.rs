//! Who does a job's work, as its `provider` names them.

use std::fmt;

/// The agent CLIs, best first: each one's module in `greenlit-worker/src/agents/`, and what a job
/// needs to know of it.
///
/// It is a macro so that the job format here and the workers above are made from one list. `$use`
/// is given the lines.
#[macro_export]
macro_rules! agent_clis {
    ($use:ident) => {
        $use! {
            claude: AgentCli { name: "claude-code", reports_cost: true, is_anthropics: true },
            codex: AgentCli { name: "codex", reports_cost: false, is_anthropics: false },
        }
    };
}

macro_rules! without_modules {
    ($($module:ident: $cli:expr,)*) => { &[$($cli),*] };
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct AgentCli {
    /// The value of `provider`.
    pub name: &'static str,
    /// Whether it says what a turn cost. One that gives only tokens is metered where its model's
    /// price is known.
    pub reports_cost: bool,
    /// Whether its models are Anthropic's.
    pub is_anthropics: bool,
}

impl AgentCli {
    pub const ALL: &[Self] = agent_clis!(without_modules);
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Provider {
    AnthropicApi,
    OpenaiApi,
    Agent(AgentCli),
    Command,
}

impl Provider {
    /// Those that call a model: the agent CLIs, and then the APIs.
    pub fn models() -> impl Iterator<Item = Self> {
        AgentCli::ALL
            .iter()
            .copied()
            .map(Self::Agent)
            .chain([Self::AnthropicApi, Self::OpenaiApi])
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::names()
            .into_iter()
            .find(|(known, _)| *known == name)
            .map(|(_, provider)| provider)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::AnthropicApi => "anthropic-api",
            Self::OpenaiApi => "openai-api",
            Self::Agent(cli) => cli.name,
            Self::Command => "command",
        }
    }

    /// Whether greenlit's own agent does the work.
    pub fn is_api(self) -> bool {
        matches!(self, Self::AnthropicApi | Self::OpenaiApi)
    }

    pub fn is_anthropics(self) -> bool {
        matches!(
            self,
            Self::AnthropicApi
                | Self::Agent(AgentCli {
                    is_anthropics: true,
                    ..
                })
        )
    }

    /// Each word that a job may use.
    pub(super) fn names() -> Vec<(&'static str, Self)> {
        let agents = AgentCli::ALL.iter().copied().map(Self::Agent);
        let all = agents.chain([Self::Command, Self::AnthropicApi, Self::OpenaiApi]);
        let mut names: Vec<_> = all.map(|provider| (provider.name(), provider)).collect();
        let claude_code = names
            .iter()
            .find(|(name, _)| *name == "claude-code")
            .map(|(_, provider)| *provider);
        names.extend(claude_code.map(|provider| ("clipipe-subscription", provider)));
        names
    }
}

impl fmt::Display for Provider {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}
