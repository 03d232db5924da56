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
            claude: AgentCli { is_anthropics: true, has_adapter: true, ..AgentCli::new("claude-code", Meter::Cost) },
            codex: AgentCli { has_adapter: true, ..AgentCli::new("codex", Meter::Tokens) },
            gemini: AgentCli::new("gemini", Meter::Tokens),
            opencode: AgentCli::new("opencode", Meter::Cost),
            copilot: AgentCli::new("copilot", Meter::Unsure),
            cursor: AgentCli { can_judge: false, ..AgentCli::new("cursor", Meter::Unsure) },
            goose: AgentCli { can_judge: false, ..AgentCli::new("goose", Meter::Unsure) },
            aider: AgentCli { can_judge: false, ..AgentCli::new("aider", Meter::Unsure) },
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
    pub meter: Meter,
    /// Whether it can be started with no tools, as a judge or a second reader.
    pub can_judge: bool,
    /// It is driven in its own terms, and not as a preset. A job can then name hooks and MCP servers of the user's.
    pub has_adapter: bool,
    /// Whether its models are Anthropic's.
    pub is_anthropics: bool,
}

/// What an agent CLI says of its spending while it works.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Meter {
    Cost,
    /// It is metered where its model's price is known.
    Tokens,
    /// Whatever it says is counted, and may come too late to hold it to a budget.
    Unsure,
}

impl AgentCli {
    pub const fn new(name: &'static str, meter: Meter) -> Self {
        Self {
            name,
            meter,
            can_judge: true,
            has_adapter: false,
            is_anthropics: false,
        }
    }

    pub const ALL: &[Self] = agent_clis!(without_modules);
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Provider {
    AnthropicApi,
    OpenaiApi,
    Agent(AgentCli),
    /// Any program that speaks the Agent Client Protocol.
    Acp,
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
            Self::Acp => "acp",
            Self::Command => "command",
        }
    }

    /// Whether greenlit's own agent does the work.
    pub fn is_api(self) -> bool {
        matches!(self, Self::AnthropicApi | Self::OpenaiApi)
    }

    pub fn can_judge(self) -> bool {
        self.is_api() || matches!(self, Self::Agent(cli) if cli.can_judge)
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
        let all = agents.chain([
            Self::Acp,
            Self::Command,
            Self::AnthropicApi,
            Self::OpenaiApi,
        ]);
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
