//! The agent CLIs, one module each. The list is `agent_clis!`, in
//! `greenlit-core/src/job/provider.rs`.

#[cfg(test)]
mod conformance;

use greenlit_core::job::{AgentCli, Meter, Provider};

use crate::cli::Cli;

macro_rules! with_modules {
    ($($module:ident: $named:expr,)*) => {
        $(mod $module;)*
        static ALL: &[(AgentCli, &Cli)] = &[$(($named, &$module::CLI)),*];
    };
}
greenlit_core::agent_clis!(with_modules);

/// Best first.
pub fn all() -> impl Iterator<Item = (Provider, &'static Cli)> {
    ALL.iter()
        .map(|(named, cli)| (Provider::Agent(*named), *cli))
}

/// `None` for a provider that is no agent CLI.
pub fn of(provider: Provider) -> Option<&'static Cli> {
    all()
        .find(|(known, _)| *known == provider)
        .map(|(_, cli)| cli)
}
