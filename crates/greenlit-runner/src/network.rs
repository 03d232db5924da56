//! The network as one sandboxed program has it.

use greenlit_core::hosts::AllowedHost;
use greenlit_error::Result;
use greenlit_net::{Gateway, Permissions, Route};
use greenlit_sandbox::{Launch, Link, Network, Sandbox};

pub(crate) fn link_all(sandbox: &Sandbox, ports: impl Iterator<Item = u16>) -> Result<Vec<Link>> {
    Ok(ports
        .map(|port| sandbox.link_to_host(port))
        .collect::<std::io::Result<_>>()
        .map_err(greenlit_sandbox::Error::from)?)
}

/// The network as one program has it.
#[derive(Default)]
pub struct NetworkAccess {
    gateway: Option<Gateway>,
    /// Where it is limited, the only ports that lead out.
    links: Option<Vec<Link>>,
}

impl NetworkAccess {
    pub async fn open(route: &Route, permissions: Permissions, sandbox: &Sandbox) -> Result<Self> {
        let local = |only: &Vec<AllowedHost>| {
            only.iter()
                .filter_map(AllowedHost::loopback_port)
                .filter(|port| *port >= 1024)
                .collect()
        };
        let local: Option<Vec<u16>> = permissions.only.as_ref().map(local);
        let gateway = Gateway::open(route, permissions).await?;
        let links = local
            .map(|local| link_all(sandbox, gateway.iter().map(Gateway::port).chain(local)))
            .transpose()?;
        Ok(Self { gateway, links })
    }

    pub(crate) fn give_to(&self, mut launch: Launch) -> Launch {
        launch.policy.network = if self.links.is_some() {
            Network::Private
        } else {
            Network::Host
        };
        self.links
            .iter()
            .flatten()
            .for_each(|link| link.open_in(&mut launch.policy));
        if let Some(gateway) = &self.gateway {
            launch.policy.has_a_gateway = true;
            gateway
                .variables()
                .iter()
                .for_each(|(name, value)| launch.policy.set(name, value));
            gateway
                .bundle()
                .into_iter()
                .for_each(|bundle| launch.policy.trust(bundle));
            launch.secrets = launch.secrets.with([gateway.password().to_owned()]);
        }
        launch
    }

    pub fn troubles(&self) -> Vec<String> {
        self.gateway.iter().flat_map(Gateway::troubles).collect()
    }
}
