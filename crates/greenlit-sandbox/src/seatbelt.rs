//! A policy as a macOS Seatbelt profile. Paths go in as parameters, so that no name can become part
//! of the profile.

use crate::policy::{Access, Network, Policy};

const BASE: &str = r#"(version 1)
(deny default)
(allow process-exec process-fork sysctl-read ipc-posix-sem ipc-posix-shm pseudo-tty file-read-metadata)
(allow signal process-info* (target same-sandbox))
(allow file-read* (literal "/") (literal "/dev") (literal "/dev/random") (literal "/dev/urandom"))
(allow file-read* file-write-data file-ioctl
  (literal "/dev/null") (literal "/dev/zero") (literal "/dev/ptmx") (literal "/dev/dtracehelper") (subpath "/dev/fd"))
(allow file-read* file-write* file-ioctl (require-all (regex #"^/dev/ttys[0-9]+$") (extension "com.apple.sandbox.pty")))
(allow mach-lookup
  (global-name "com.apple.system.opendirectoryd.libinfo")
  (global-name "com.apple.system.opendirectoryd.membership")
  (global-name "com.apple.system.notification_center")
  (global-name "com.apple.bsd.dirhelper"))
(allow system-socket)
"#;
const HOST_NETWORK: &str = r#"(allow network-outbound (remote ip) (literal "/private/var/run/mDNSResponder"))
(allow network-bind network-inbound (local ip))
(allow mach-lookup
  (global-name "com.apple.SystemConfiguration.DNSConfiguration")
  (global-name "com.apple.SystemConfiguration.configd")
  (global-name "com.apple.networkd")
  (global-name "com.apple.trustd.agent"))
"#;
/// macOS has one loopback for all, so the probe reports that the gate can reach the host's.
const LOOPBACK: &str = r#"(allow network-outbound (remote ip "localhost:*"))
(allow network-bind network-inbound (local ip "localhost:*"))
"#;

/// What goes before the program's own arguments. The last rule that matches decides, so deeper
/// paths come later.
pub fn prefix(policy: &Policy) -> Vec<String> {
    let mut profile = BASE.to_owned()
        + if policy.network == Network::Host {
            HOST_NETWORK
        } else {
            LOOPBACK
        };
    let mut args = vec!["/usr/bin/sandbox-exec".to_owned()];
    for (n, rule) in policy.rules().iter().enumerate() {
        let path = format!("(subpath (param \"P{n}\"))");
        profile += &match rule.access {
            Access::None => format!("(deny file-read-data file-write* {path})\n"),
            Access::Read => format!(
                "(allow file-read* file-map-executable {path})\n(deny file-write* {path})\n"
            ),
            Access::Write => {
                format!("(allow file-read* file-map-executable file-write* network* {path})\n")
            }
        };
        args.push(format!("-DP{n}={}", rule.path.display()));
    }
    args.extend(["-p".to_owned(), profile, "--".to_owned()]);
    args
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_hidden_folder_is_denied_after_its_parent_and_no_path_enters_the_profile() {
        let root = tempfile::tempdir().unwrap();
        let hidden = root.path().join("a\") (allow default");
        std::fs::create_dir(&hidden).unwrap();
        let args = prefix(&Policy {
            read: vec![root.path().into()],
            hide: vec![hidden],
            ..Policy::bare()
        });
        let profile = &args[args.len() - 2];
        assert!(
            args[2].starts_with("-DP1=") && args[2].ends_with("(allow default"),
            "{args:?}"
        );
        assert!(
            profile.ends_with("(deny file-read-data file-write* (subpath (param \"P1\")))\n"),
            "{profile}"
        );
        assert!(!profile.contains("allow default") && !profile.contains("(remote ip)"));
    }
}
