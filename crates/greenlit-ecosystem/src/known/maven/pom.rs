//! The parts of a `pom.xml` that are the worker's: libraries from a registry, and their versions.

use std::sync::LazyLock;

use regex::{Captures, Regex};

use crate::entry::Format;
use crate::known::java::RUNNER;

pub const FORMAT: Format = Format::Text {
    fixed,
    forbidden: r"<systemPath>[^<]*|<(?:pluginR|r)epository>(?:\s*<\w+>[^<]*</\w+>)*",
};

/// The first group is what stays whole: text that only looks like markup, and the plugins with
/// their own dependencies.
static PART: LazyLock<Regex> = LazyLock::new(|| {
    let value = r"[\w\s.,*${}\[\]()+-]*";
    let field =
        format!(r"\s*<(?:groupId|artifactId|version|scope|type|classifier|optional)>{value}</\w+>");
    let exclusions =
        format!(r"\s*<exclusions>(?:\s*<exclusion>(?:{field})*\s*</exclusion>)*\s*</exclusions>");
    crate::pattern(&format!(
        r"(?s)(<!\[CDATA\[.*?(?:\]\]>|$)|<\?.*?(?:\?>|$)|<build>.*?(?:</build>|$))|(<!--.*?(?:-->|$))|</?dependencies>|<dependency>(?:{field}|{exclusions})*\s*</dependency>|<[\w.-]+[.-]version>[\w.-]*</[\w.-]+>"
    ))
});

fn fixed(text: &str) -> String {
    let keep = |part: &Captures<'_>| {
        let whole = &part[0];
        let steers =
            RUNNER.is_match(whole) || (whole.ends_with("version>") && whole.contains("plugin"));
        let stays = part.get(1).is_some() || (part.get(2).is_none() && steers);
        if stays {
            whole.to_owned()
        } else {
            String::new()
        }
    };
    PART.replace_all(text, keep).into_owned()
}
