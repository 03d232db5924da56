//! The parts of a project file that are the worker's: its version, packages from a registry, and
//! the list of its sources.

use std::sync::LazyLock;

use regex::{Captures, Regex};

use crate::entry::Format;

pub const FORMAT: Format = Format::Text {
    fixed,
    forbidden: r"<(?:HintPath|Restore\w*Sources)>[^<]*",
};

/// The first group only looks like markup.
static PART: LazyLock<Regex> = LazyLock::new(|| {
    let package = r#"<Package(?:Reference|Version)(?:\s+(?:Include|Version|PrivateAssets)="[\w\s.,;*+\[\]()-]*")+\s*/>"#;
    let source = r#"<Compile\s+Include="[\w ./\\-]+\.cs"\s*/>"#;
    let version = r"<(?:Version|VersionPrefix|PackageReleaseNotes)>[^<$]*</\w+>";
    crate::pattern(&format!(
        r"(?s)(<!\[CDATA\[.*?(?:\]\]>|$)|<\?.*?(?:\?>|$))|(<!--.*?(?:-->|$))|{package}|{source}|{version}"
    ))
});
/// Packages and sources that decide which tests are found.
static OF_TESTS: LazyLock<Regex> = LazyLock::new(|| crate::pattern("(?i)test|[xnt]unit|coverlet"));
static EMPTY_GROUP: LazyLock<Regex> =
    LazyLock::new(|| crate::pattern(r"<ItemGroup>\s*</ItemGroup>"));

fn fixed(text: &str) -> String {
    let keep = |part: &Captures<'_>| {
        let stays = part.get(1).is_some() || (part.get(2).is_none() && OF_TESTS.is_match(&part[0]));
        if stays {
            part[0].to_owned()
        } else {
            String::new()
        }
    };
    EMPTY_GROUP
        .replace_all(&PART.replace_all(text, keep), "")
        .into_owned()
}
