//! The lines of a build script and of a version catalog that are the worker's: libraries from a
//! registry, and their versions.

use std::sync::LazyLock;

use regex::Regex;

use crate::entry::Format;
use crate::known::java::RUNNER;

pub const BUILD: Format = Format::Text {
    fixed: fixed_in_build,
    forbidden: r"(?m)\b(?:[aA]pi|[iI]mplementation|Only)[ (]+(?:files|fileTree)\(.*|^.*\b(?:maven\s*[({]|flatDir|mavenLocal|url\s*[= ]\s*(?:uri\()?.https?:).*",
};
pub const CATALOG: Format = Format::Text {
    fixed: fixed_in_catalog,
    forbidden: r"\[plugins\.[^\]]*\]",
};

/// A line that does nothing but name one library, by its coordinates or from a catalog.
static LIBRARY: LazyLock<Regex> = LazyLock::new(|| {
    let name = r#"(?:["'][\w.-]+:[\w.-]+(?::(?:[\w.+:@-]|\$\w|\$\{[\w.]+\})+)?["']|libs\.[\w.]+)"#;
    crate::pattern(&format!(
        r"^(?:api|implementation|(?:compile|runtime)Only|\w+(?:Api|Implementation|(?:Compile|Runtime)Only))(?: +{name}|\({name}\)|[ (](?:platform)\({name}\)\)?)\s*(?://.*)?$"
    ))
});

fn fixed_in_build(text: &str) -> String {
    let is_owned = |line: &str| {
        let is_a_comment = line.starts_with("//") && !line.contains("*/") && !line.contains('$');
        is_a_comment || (LIBRARY.is_match(line) && !RUNNER.is_match(line))
    };
    let lines = text.split(['\r', '\n']).map(str::trim);
    let kept: Vec<&str> = lines
        .filter(|line| !line.is_empty() && !is_owned(line))
        .collect();
    kept.join("\n").replace("dependencies {\n}", "")
}

/// A catalog that cannot be read is fixed as a whole.
fn fixed_in_catalog(text: &str) -> String {
    let Ok(mut catalog) = toml::from_str::<toml::Table>(text) else {
        return text.to_owned();
    };
    for section in ["versions", "libraries", "bundles"] {
        if let Some(toml::Value::Table(entries)) = catalog.get_mut(section) {
            entries.retain(|name, entry| RUNNER.is_match(&format!("{name} {entry}")));
        }
    }
    catalog.to_string()
}
