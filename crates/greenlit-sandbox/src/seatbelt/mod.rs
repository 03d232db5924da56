//! A policy as a macOS Seatbelt profile. Paths go in as parameters, so that no name can become part
//! of the profile.

mod user_folders;

use std::path::Path;

pub use self::user_folders::UserFolders;
use crate::policy::{Access, Network, Policy};

const BASE: &str = include_str!("base.sb");
const HOST_NETWORK: &str = r#"(allow network-outbound (remote ip) (literal "/private/var/run/mDNSResponder"))
(allow network-bind network-inbound (local ip))
(allow mach-lookup
  (global-name "com.apple.SystemConfiguration.DNSConfiguration")
  (global-name "com.apple.SystemConfiguration.configd")
  (global-name "com.apple.networkd"))
"#;
/// macOS has one loopback for all, so the probe reports that the gate can reach the host's.
const LOOPBACK: &str = r#"(allow network-outbound (remote ip "localhost:*"))
(allow network-bind network-inbound (local ip "localhost:*"))
"#;
/// The system's TLS has these services verify a certificate. They can reach the network for their
/// caller, so a program that has no way out does not get them.
const CERTIFICATES: &str = r#"(allow mach-lookup
  (global-name "com.apple.SecurityServer")
  (global-name "com.apple.ocspd")
  (global-name "com.apple.trustd.agent"))
"#;
/// A rule that names an operation outranks any with a wildcard, wherever that stands. So the rules
/// that open a path name the same operations as those that close one.
const READING: &str = "file-read-data file-read-xattr file-map-executable";

/// What goes before the program's own arguments. The last rule that matches decides, so deeper
/// paths come later.
pub fn prefix(policy: &Policy, cwd: &Path) -> Vec<String> {
    let mut profile = BASE.to_owned();
    profile += match policy.network {
        Network::Host => HOST_NETWORK,
        Network::Private => LOOPBACK,
    };
    if policy.network == Network::Host || policy.has_a_gateway {
        profile += CERTIFICATES;
    }
    let mut args = vec!["/usr/bin/sandbox-exec".to_owned()];
    let mut parameter = |path: &Path| {
        let name = format!("P{}", args.len());
        args.push(format!("-D{name}={}", path.display()));
        format!("(param \"{name}\")")
    };
    for rule in policy.rules() {
        let path = format!("(subpath {})", parameter(&rule.path));
        profile += &match rule.access {
            Access::None => format!("(deny {READING} file-write* {path})\n"),
            Access::Read => format!("(allow {READING} {path})\n(deny file-write* {path})\n"),
            Access::Write => format!("(allow {READING} file-write* network* {path})\n"),
        };
    }
    // Claude Code and Bun list each folder above their own. This shows only the names in those.
    let cwd = cwd.canonicalize().unwrap_or_default();
    for folder in cwd.ancestors().skip(1) {
        profile += &format!("(allow file-read-data (literal {}))\n", parameter(folder));
    }
    args.extend(["-p".to_owned(), profile, "--".to_owned()]);
    args
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    /// The profile on one line for each rule, without comments and with its parameters filled in.
    fn rules(policy: &Policy, cwd: &Path) -> Vec<String> {
        let args = prefix(policy, cwd);
        let mut profile = args[args.len() - 2].replace("\n  ", " ");
        let parameters = args
            .iter()
            .filter_map(|arg| arg.strip_prefix("-D")?.split_once('='));
        for (name, path) in parameters {
            profile = profile.replace(&format!("(param \"{name}\")"), path);
        }
        let lines = profile.lines().filter(|line| line.starts_with('('));
        lines.map(str::to_owned).collect()
    }

    #[test]
    fn no_path_enters_the_profile() {
        let root = tempfile::tempdir().unwrap();
        let odd = root.path().join("a\") (allow default/tree");
        fs::create_dir_all(&odd).unwrap();
        let policy = Policy {
            write: vec![odd.clone()],
            ..Policy::bare()
        };
        let args = prefix(&policy, &odd);
        let naming = args.iter().filter(|arg| arg.contains("allow default"));
        assert_eq!(naming.map(|arg| &arg[..2]).collect::<Vec<_>>(), ["-D"; 2]);
    }

    #[test]
    fn a_workspace_in_a_hidden_folder_is_opened_by_the_operations_that_closed_that() {
        let temporary = tempfile::tempdir().unwrap();
        let root = temporary.path().canonicalize().unwrap();
        let tree = root.join("home/tree");
        fs::create_dir_all(&tree).unwrap();
        let policy = Policy {
            read: vec![root.clone()],
            hide: vec![root.join("home")],
            write: vec![tree.clone()],
            ..Policy::bare()
        };
        let root = root.to_str().unwrap();
        let about_it: Vec<String> = rules(&policy, &tree)
            .iter()
            .filter(|rule| rule.contains(root))
            .map(|rule| rule.replace(root, "").replace(READING, "READING"))
            .collect();
        assert_eq!(
            about_it,
            [
                "(allow READING (subpath ))",
                "(deny file-write* (subpath ))",
                "(deny READING file-write* (subpath /home))",
                "(allow READING file-write* network* (subpath /home/tree))",
                "(allow file-read-data (literal /home))",
                "(allow file-read-data (literal ))",
            ]
        );
    }

    #[test]
    fn both_ways_to_another_processs_variables_are_closed() {
        let rules = rules(&Policy::bare(), Path::new("/"));
        let about = |word| Vec::from_iter(rules.iter().filter(|rule| rule.contains(word)));
        assert_eq!(
            about("process-info"),
            [
                "(deny process-info* process-info-pidinfo)",
                "(allow process-info* process-info-pidinfo (target same-sandbox))"
            ]
        );
        let [sysctls] = about("sysctl-read")[..] else {
            panic!("{rules:?}");
        };
        assert!(sysctls.starts_with("(allow sysctl-read (sysctl-name"));
        for name in sysctls.split('"').skip(1).step_by(2) {
            assert!(!"kern.procargs2.1".starts_with(name), "{name}");
        }
    }

    #[test]
    fn only_a_program_with_a_way_out_can_have_a_certificate_verified() {
        for (network, has_a_gateway, verifies) in [
            (Network::Host, false, true),
            (Network::Private, true, true),
            (Network::Private, false, false),
        ] {
            let policy = Policy {
                network,
                has_a_gateway,
                ..Policy::bare()
            };
            let rules = rules(&policy, Path::new("/"));
            let has = |word| rules.iter().any(|rule| rule.contains(word));
            assert_eq!(has("com.apple.SecurityServer"), verifies);
            assert_eq!(has("com.apple.trustd"), verifies);
            assert_eq!(has("(remote ip)"), network == Network::Host);
            for rule in &rules {
                assert_eq!(rule.matches('(').count(), rule.matches(')').count());
            }
        }
    }
}
