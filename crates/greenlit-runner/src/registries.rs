//! The hosts that packages come from, which are all of the network that `setup` has on a worker's
//! files.

use std::path::Path;
use std::sync::LazyLock;

use greenlit_core::hosts::AllowedHost;
use greenlit_git::Workspace;
use regex::Regex;

/// The files that name a source of packages also have links to home pages and donations, which this
/// passes over.
static SOURCE: LazyLock<Regex> = LazyLock::new(|| {
    let before = r"registry|index|goproxy|find-links|resolved|tarball|remote:|git\+|sparse\+|^\s*url\s*=| @ |(?:^| )-[if] ";
    Regex::new(&format!(
        r#"(?im)(?:{before})[^\n/]{{0,40}}?(https?://[^\s"'/,]+)(\S*)"#
    ))
    .expect("a valid pattern")
});

fn named_in(text: &str) -> impl Iterator<Item = AllowedHost> {
    // Each lock file of Cargo's has this name for crates.io.
    let sources = SOURCE
        .captures_iter(text)
        .filter(|found| !found[2].contains("crates.io-index"));
    sources.filter_map(|found| AllowedHost::of_url(&found[1]))
}

/// The public ones, and those that the baseline or these `settings` name. A worker's files add
/// none.
pub async fn all(workspace: &Workspace, settings: &str) -> greenlit_git::Result<Vec<AllowedHost>> {
    let files = workspace.list(workspace.baseline()).await?;
    let packages = || greenlit_ecosystem::ALL.iter().map(|entry| &entry.packages);
    let is_naming = |path: &&Path| packages().any(|packages| (packages.names_hosts)(path));
    let paths: Vec<&Path> = files.keys().map(AsRef::as_ref).filter(is_naming).collect();
    let mut hosts: Vec<AllowedHost> = packages()
        .flat_map(|packages| packages.hosts)
        .filter_map(|host| host.parse().ok())
        .collect();
    for text in workspace
        .read(&files, &paths)
        .await?
        .into_iter()
        .flatten()
        .chain([settings.into()])
    {
        for host in named_in(&String::from_utf8_lossy(&text)) {
            if !hosts.contains(&host) {
                hosts.push(host);
            }
        }
    }
    Ok(hosts)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_source_of_packages_is_found_and_another_link_is_not() {
        let text = r#"
            @corp:registry=https://npm.corp.test/repo/
            "resolved": "https://mirror.test:8443/a/-/a-1.tgz",
            "funding": { "url": "https://donate.test/a" }
            Homepage = "https://home.test"
            --extra-index-url https://user:pass@wheels.test/simple
            source = "registry+https://github.com/rust-lang/crates.io-index"
            source = "git+https://git.test/lib#1"
        "#;
        let hosts: Vec<String> = named_in(text).map(|host| host.to_string()).collect();
        assert_eq!(
            hosts,
            [
                "npm.corp.test:443",
                "mirror.test:8443",
                "wheels.test:443",
                "git.test:443"
            ]
        );
    }
}
