//! Confinement that Linux applies from the inside: Landlock, and the loss of every capability.

use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{fs, io};

use landlock::{
    ABI, Access as _, AccessFs, AccessNet, BitFlags, NetPort, Ruleset, RulesetAttr, RulesetCreated,
    RulesetCreatedAttr, Scope, path_beneath_rules,
};
use rustix::process::{DumpableBehavior, Signal};
use rustix::thread::{CapabilitySet, CapabilitySets};

use super::{Confinement, namespaces};
use crate::policy::{Access, Network, Rule};

/// An older kernel enforces the part it knows. The probe finds out how much that is.
const NEWEST: ABI = ABI::V10;
const DEVICES: &[&str] = &[
    "/dev/null",
    "/dev/zero",
    "/dev/full",
    "/dev/random",
    "/dev/urandom",
    "/dev/tty",
    "/dev/shm",
];
/// Granted only when freshly mounted: the host's would include the user's terminal.
const TERMINALS: &[&str] = &["/dev/ptmx", "/dev/pts"];

/// Must run while the supervisor still has one thread.
pub fn prepare(command: &mut Command, confinement: &Confinement) -> io::Result<()> {
    rustix::process::set_child_subreaper(Some(rustix::process::getpid()))?;
    let ruleset = match confinement {
        Confinement::None => None,
        Confinement::ScopesOnly => Some(
            Ruleset::default()
                .scope(Scope::AbstractUnixSocket)
                .and_then(Ruleset::create),
        ),
        Confinement::Landlock {
            rules,
            network,
            namespaces,
            ports,
            alias,
        } => {
            if *namespaces {
                namespaces::enter(rules, *network, *alias)?;
            }
            Some(ruleset(rules, *network, ports, *namespaces))
        }
    };
    let mut ruleset = ruleset.transpose().map_err(io::Error::other)?;
    // Otherwise the program could attach to the supervisor, and write its report for it.
    rustix::process::set_dumpable_behavior(DumpableBehavior::NotDumpable)?;
    let in_child = move || {
        if let Some(ruleset) = ruleset.take() {
            // Landlock also sets no_new_privs, which keeps root from getting these back at exec.
            let none = CapabilitySet::empty();
            rustix::thread::set_capabilities(
                None,
                CapabilitySets {
                    effective: none,
                    permitted: none,
                    inheritable: none,
                },
            )?;
            ruleset.restrict_self().map_err(io::Error::other)?;
        }
        Ok(rustix::process::set_parent_process_death_signal(Some(
            Signal::KILL,
        ))?)
    };
    // SAFETY: the supervisor has one thread when it forks, so no lock can be held in the child.
    unsafe { command.pre_exec(in_child) };
    Ok(())
}

fn ruleset(
    rules: &[Rule],
    network: Network,
    ports: &[u16],
    namespaces: bool,
) -> Result<RulesetCreated, landlock::RulesetError> {
    let read = AccessFs::from_read(NEWEST);
    let all = AccessFs::from_all(NEWEST);
    let mut ruleset = Ruleset::default()
        .handle_access(all)?
        .scope(Scope::from_all(NEWEST))?;
    let goes_by_port = network == Network::Private && !namespaces;
    if goes_by_port {
        // Port rules cannot tell the host's loopback from one's own, so there is none but the
        // links.
        ruleset = ruleset.handle_access(AccessNet::from_all(NEWEST))?;
    }
    let devices = DEVICES
        .iter()
        .chain(TERMINALS.iter().filter(|_| namespaces));
    let mut created = ruleset
        .create()?
        .add_rules(path_beneath_rules(["/proc"], read))?
        .add_rules(path_beneath_rules(devices, all))?;
    for port in ports.iter().filter(|_| goes_by_port) {
        created = created.add_rule(NetPort::new(*port, AccessNet::from_all(NEWEST)))?;
    }
    for rule in rules {
        let access = match rule.access {
            Access::None => continue,
            Access::Read => read,
            Access::Write => all,
        };
        let hidden: Vec<&Path> = rules
            .iter()
            .filter(|r| r.access == Access::None)
            .map(|r| r.path.as_path())
            .collect();
        let mut grants = Vec::new();
        around(&rule.path, access, &hidden, &mut grants);
        for (path, access) in grants {
            created = created.add_rules(path_beneath_rules([path], access))?;
        }
    }
    Ok(created)
}

/// Landlock only grants, so a folder with something hidden in it is granted piece by piece.
fn around(
    path: &Path,
    access: BitFlags<AccessFs>,
    hidden: &[&Path],
    grants: &mut Vec<(PathBuf, BitFlags<AccessFs>)>,
) {
    let inside: Vec<&Path> = hidden
        .iter()
        .copied()
        .filter(|hidden| hidden.starts_with(path))
        .collect();
    if inside.is_empty() {
        return grants.push((path.to_owned(), access));
    }
    if inside.contains(&path) {
        return;
    }
    if !inside.iter().any(|hidden| hidden.is_dir()) {
        grants.push((path.to_owned(), AccessFs::ReadDir.into()));
    }
    for entry in fs::read_dir(path).into_iter().flatten().flatten() {
        // A rule on a symlink would be a rule on its target.
        if entry.file_type().is_ok_and(|kind| !kind.is_symlink()) {
            around(&entry.path(), access, &inside, grants);
        }
    }
}
