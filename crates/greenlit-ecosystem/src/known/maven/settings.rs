//! What a sandbox is told of the user's `settings.xml`: where the mirrors are, and no login.

use std::path::Path;
use std::sync::LazyLock;

use greenlit_sandbox::{Policy, Variables};
use regex::Regex;

static MIRROR: LazyLock<Regex> =
    LazyLock::new(|| crate::pattern(r"(?s)<!--.*?(?:-->|$)|<mirror>(.*?)(?:</mirror>|$)"));
/// An address with a query or a variable in it may hold a secret, and does not match.
static ADDRESS: LazyLock<Regex> =
    LazyLock::new(|| crate::pattern(r"^(https?://|file:)(?:[^/]*@)?([\w.:/%~+-]+)$"));
/// Some registries take a token as a part of the path.
static TOKEN: LazyLock<Regex> =
    LazyLock::new(|| crate::pattern(r"[^/]/[\w-]*[A-Za-z0-9]{16}[\w-]*(?:/|$)"));
static NAMES: LazyLock<Regex> = LazyLock::new(|| crate::pattern(r"^[\w.,*!:-]+$"));

pub fn set_variables(policy: &mut Policy, home: &Path, user: &Variables) {
    policy.set("MAVEN_USER_HOME", home.join(".m2"));
    let settings = user
        .home()
        .and_then(|home| std::fs::read(home.join(".m2/settings.xml")).ok());
    let mirrors = mirrors(&String::from_utf8_lossy(&settings.unwrap_or_default()));
    if !mirrors.is_empty() {
        policy.set("GREENLIT_MAVEN_MIRRORS", mirrors);
    }
}

/// A line for each, as `kit/mavenrc.sh` reads them. A confined `setup` may reach each host that a
/// variable calls a `registry`.
fn mirrors(settings: &str) -> String {
    let line = |mirror: &str| {
        let field = |name: &str| {
            let (_, rest) = mirror.split_once(&format!("<{name}>"))?;
            Some(
                rest.split('<')
                    .next()?
                    .split_whitespace()
                    .collect::<String>(),
            )
        };
        let [id, repositories] =
            ["id", "mirrorOf"].map(|name| field(name).filter(|value| NAMES.is_match(value)));
        let url = field("url").filter(|_| field("blocked").as_deref() != Some("true"))?;
        let (_, [scheme, rest]) = ADDRESS
            .captures(&url)
            .filter(|_| !TOKEN.is_match(&url))?
            .extract();
        Some(format!(
            "{} {} registry={scheme}{rest}\n",
            id?, repositories?
        ))
    };
    MIRROR
        .captures_iter(settings)
        .filter_map(|found| line(found.get(1)?.as_str()))
        .collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_mirror_is_passed_on_without_its_login() {
        let mirror = |url| {
            format!(
                "<mirror>\r\n<id>corp</id><mirrorOf>*, !own</mirrorOf><url>{url}</url></mirror>"
            )
        };
        let settings = format!(
            "<server><password>secret</password></server><!-- {} -->{}{}{}",
            mirror("https://old.test"),
            mirror("https://me:secret@corp.test/maven"),
            mirror("https://corp.test/aB3dE6gH9jK2mN5p/maven"),
            mirror("https://corp.test/maven?key=secret"),
        );
        assert_eq!(
            super::mirrors(&settings),
            "corp *,!own registry=https://corp.test/maven\n"
        );
    }
}
