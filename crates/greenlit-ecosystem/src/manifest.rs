//! Files that are partly the worker's: a package's version and registry dependencies are, and the
//! rest is not.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use globset::GlobSet;
use greenlit_git::Listing;
use regex::Regex;
use serde_json::{Map, Value};

use crate::entry::{Format, Manifest};
use crate::known::ALL;
use crate::known::python::REQUIREMENT;
use crate::{paths, pattern, tools};

static MANIFESTS: LazyLock<Vec<(GlobSet, &Manifest)>> = LazyLock::new(|| {
    let files =
        |manifest: &Manifest| paths::set_of(manifest.files.iter().map(|glob| format!("**/{glob}")));
    manifests()
        .map(|manifest| (files(manifest), manifest))
        .collect()
});
static PLUGIN: LazyLock<Regex> = LazyLock::new(|| {
    pattern(&format!(
        "(?i)^(?:{})",
        tools::joined(|entry| entry.packages.plugins)
    ))
});
static VERSION: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"^(?:[~^<>=*\sv]*[0-9*][\w\s.,*+|~^<>=!-]*|\*|[a-z]*|catalog:[\w-]*)$")
});
/// Where a lock file says that a package comes from.
static SOURCE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r#"(?m)(?:\["@?[^"@\s]+@(?:[^"\s]*", ")?|(?:resolved|tarball|resolution|source|registry|git|path|directory|[{ ] url)"?\s*[:= ]\s*\{?\s*"?)((?:[\w+]+://[^/"\s]+)|(?:file|link|portal|github):[^"\s]+|\.\.?/[^"\s]*)"#,
    )
});

#[rustfmt::skip]
const DESCRIPTIVE: &[&str] = &[
    "version", "description", "keywords", "license", "author", "authors", "homepage", "repository", "readme", "categories",
    "classifiers", "urls", "rust-version", "engines",
];
#[rustfmt::skip]
const DEPENDENCIES: &[&str] = &[
    "dependencies", "devDependencies", "peerDependencies", "optionalDependencies", "dev-dependencies", "build-dependencies",
];
const LISTS_OF_DEPENDENCIES: &[&str] = &[
    "optional-dependencies",
    "dependency-groups",
    "dev-dependencies",
];
const INSTALL_SCRIPTS: &[&str] = &[
    "preinstall",
    "install",
    "postinstall",
    "prepare",
    "preprepare",
    "postprepare",
    "prepublish",
];
/// Tables that can put other code in a dependency's place, or have a runner load a plugin.
const REDIRECTS: &[&str] = &[
    "patch",
    "replace",
    "overrides",
    "resolutions",
    "sources",
    "pytest11",
];
/// The tables in which the keys above mean what they say. `*` is any one name.
#[rustfmt::skip]
const SECTIONS: &[&str] = &[
    "", "package", "workspace", "workspace.package", "target.*", "project", "tool.poetry", "tool.poetry.group.*",
    "tool.hatch.envs.*",
];

pub struct Merged {
    /// The baseline's file, with the worker's own parts taken from the candidate.
    pub content: Vec<u8>,
    /// What the candidate adds that only a person can allow.
    pub forbidden: Vec<String>,
}

fn manifests() -> impl Iterator<Item = &'static Manifest> {
    ALL.iter().flat_map(|entry| entry.packages.manifests)
}

/// The kind of manifest or lock file that a path is. An installed package's is none.
pub fn of(path: &Path) -> Option<&'static Manifest> {
    let found = MANIFESTS
        .iter()
        .find(|(files, _)| files.is_match(path))
        .map(|(_, manifest)| *manifest);
    found.filter(|_| path.iter().all(|part| part != "node_modules"))
}

pub fn is_lock_file(path: &Path) -> bool {
    of(path).is_some_and(|manifest| matches!(manifest.format, Format::Lock))
}

/// The nearest folder above a file that is a package.
pub fn package_around(path: &Path, files: &Listing) -> Option<PathBuf> {
    let names = || {
        manifests()
            .filter(|manifest| manifest.is_package)
            .flat_map(|manifest| manifest.files)
    };
    path.ancestors()
        .find(|dir| names().any(|name| files.contains_key(dir.join(name))))
        .map(Path::to_owned)
}

pub fn merge(format: Format, baseline: &[u8], candidate: &[u8]) -> Merged {
    let [old, new] = [baseline, candidate].map(|bytes| encoding_rs::UTF_8.decode(bytes).0);
    let mut forbidden = Vec::new();
    // `None` where the candidate's file can stand as it is.
    let merged: Option<String> = match format {
        Format::Lock => {
            let sources = |text: &str| {
                SOURCE
                    .captures_iter(text)
                    .map(|found| found[1].to_owned())
                    .collect::<BTreeSet<_>>()
            };
            let known = |source: &&String| {
                ALL.iter()
                    .flat_map(|entry| entry.packages.registries)
                    .any(|registry| {
                        *source == registry || source.ends_with(&format!("https://{registry}"))
                    })
            };
            forbidden.extend(
                sources(&new)
                    .difference(&sources(&old))
                    .filter(|source| !known(source))
                    .map(|source| format!("a package from {source}")),
            );
            (!forbidden.is_empty()).then(|| old.to_string())
        }
        Format::Lines {
            is_owned,
            is_forbidden,
        } => by_line(&old, &new, &mut forbidden, is_owned, is_forbidden),
        Format::Text {
            fixed,
            forbidden: wanted,
        } => by_text([&old, &new].map(|text| fixed(text)), wanted, &mut forbidden)
            .then(|| old.to_string()),
        Format::Json | Format::Toml => {
            let is_json = matches!(format, Format::Json);
            let parse = |text: &str| -> Option<Value> {
                if is_json {
                    serde_json::from_str(text).ok()
                } else {
                    toml::from_str(text).ok()
                }
            };
            match (parse(&old), parse(&new)) {
                (Some(Value::Object(then)), Some(Value::Object(now))) => {
                    let merged = table(&[], &then, &now, &mut forbidden);
                    let text = if is_json {
                        serde_json::to_string_pretty(&merged).ok()
                    } else {
                        toml::to_string(&merged).ok()
                    };
                    (merged != now).then(|| {
                        text.filter(|_| merged != then)
                            .unwrap_or_else(|| old.to_string())
                    })
                }
                _ => Some(old.to_string()),
            }
        }
    };
    let content = match merged {
        None => candidate.to_vec(),
        Some(text) if text == old => baseline.to_vec(),
        Some(text) => text.into_bytes(),
    };
    Merged { content, forbidden }
}

fn package_of(requirement: &str) -> String {
    requirement
        .split(|c: char| !c.is_alphanumeric() && !"._-".contains(c))
        .next()
        .unwrap_or_default()
        .to_lowercase()
}

fn is_new_plugin<'a>(requirement: &str, mut before: impl Iterator<Item = &'a str>) -> bool {
    PLUGIN.is_match(requirement) && before.all(|old| package_of(old) != package_of(requirement))
}

/// Whether the fixed parts differ in more than their layout.
fn by_text(texts: [String; 2], wanted: &str, forbidden: &mut Vec<String>) -> bool {
    let wanted = pattern(wanted);
    let [then, now] = texts.each_ref().map(|text| {
        let found = wanted.find_iter(text);
        found
            .map(|found| format!("`{}`", found.as_str().trim()))
            .collect::<BTreeSet<_>>()
    });
    forbidden.extend(now.difference(&then).cloned());
    let [then, now] = texts.each_ref().map(|text| {
        let lines = text.lines().map(str::trim);
        lines.filter(|line| !line.is_empty())
    });
    !then.eq(now)
}

fn by_line(
    old: &str,
    new: &str,
    forbidden: &mut Vec<String>,
    is_owned: fn(&str) -> bool,
    is_forbidden: fn(&str) -> bool,
) -> Option<String> {
    fn meant(text: &str) -> impl Iterator<Item = &str> + Clone {
        let bare = text.lines().map(|line| {
            line.split(" #")
                .next()
                .unwrap_or_default()
                .trim()
                .trim_end_matches('\\')
                .trim_end()
        });
        bare.filter(|line| !line.is_empty() && !line.starts_with('#') && !line.starts_with("//"))
    }
    let is_fixed = |line: &&str| !is_owned(line) || is_new_plugin(line, meant(old));
    let then: Vec<&str> = meant(old).filter(is_fixed).collect();
    let now: Vec<&str> = meant(new).filter(is_fixed).collect();
    forbidden.extend(
        now.iter()
            .filter(|line| !then.contains(line) && is_forbidden(line))
            .map(|line| format!("`{line}`")),
    );
    (then != now).then(|| old.to_owned())
}

fn table(
    path: &[&str],
    then: &Map<String, Value>,
    now: &Map<String, Value>,
    forbidden: &mut Vec<String>,
) -> Map<String, Value> {
    let fits = |section: &&str| {
        let parts: Vec<&str> = section.split('.').filter(|part| !part.is_empty()).collect();
        parts.len() == path.len()
            && parts
                .iter()
                .zip(path)
                .all(|(part, name)| *part == "*" || part == name)
    };
    let is_section = SECTIONS.iter().any(fits);
    let parent = path.last().copied().unwrap_or_default();
    let mut merged = then.clone();
    let empty = Map::new();
    for key in then.keys().chain(now.keys()).collect::<BTreeSet<_>>() {
        let old = then.get(key);
        let new = now.get(key);
        let names_dependencies = (is_section && DEPENDENCIES.contains(&&**key))
            || LISTS_OF_DEPENDENCIES.contains(&parent);
        let value = match new {
            _ if old == new => continue,
            _ if is_section && DESCRIPTIVE.contains(&&**key) => new.cloned(),
            _ if names_dependencies => dependencies(old, new, forbidden),
            Some(_)
                if REDIRECTS.contains(&&**key)
                    || (path == ["scripts"] && INSTALL_SCRIPTS.contains(&&**key)) =>
            {
                forbidden.push(format!(
                    "a change to `{}`",
                    [path, &[key]].concat().join(".")
                ));
                continue;
            }
            Some(Value::Object(new)) if old.is_none_or(Value::is_object) => {
                let inner = table(
                    &[path, &[key]].concat(),
                    old.and_then(Value::as_object).unwrap_or(&empty),
                    new,
                    forbidden,
                );
                (!inner.is_empty() || old.is_some() || new.is_empty())
                    .then_some(Value::Object(inner))
            }
            _ => continue,
        };
        match value {
            Some(value) => merged.insert(key.clone(), value),
            None => merged.shift_remove(key),
        };
    }
    merged
}

/// The candidate's dependencies, less those that it may not add.
fn dependencies(
    old: Option<&Value>,
    new: Option<&Value>,
    forbidden: &mut Vec<String>,
) -> Option<Value> {
    let mut allow = |is_allowed: bool, what: String| {
        is_allowed || {
            forbidden.push(format!("the dependency {what}"));
            false
        }
    };
    match new? {
        Value::Array(list) => {
            let before = old.and_then(Value::as_array).map_or(&[][..], Vec::as_slice);
            let is_fine = |text: &str| {
                REQUIREMENT.is_match(text)
                    && !is_new_plugin(text, before.iter().filter_map(Value::as_str))
            };
            Some(
                list.iter()
                    .filter(|item| {
                        allow(
                            before.contains(item) || item.as_str().is_some_and(is_fine),
                            item.to_string(),
                        )
                    })
                    .cloned()
                    .collect(),
            )
        }
        Value::Object(named) => {
            let kept = named.iter().filter_map(|(name, spec)| {
                let before = old.and_then(|old| old.get(name));
                let is_fine = match spec {
                    Value::String(version) => VERSION.is_match(version),
                    // A dependency keeps its source and its real name, and may change its version
                    // and features.
                    Value::Object(_) => [
                        "path", "git", "url", "rev", "branch", "tag", "registry", "package",
                    ]
                    .iter()
                    .all(|key| spec.get(key) == before.and_then(|before| before.get(key))),
                    _ => false,
                };
                let is_allowed = before == Some(spec)
                    || (is_fine && (before.is_some() || !PLUGIN.is_match(name)));
                Some((
                    name.clone(),
                    if allow(is_allowed, format!("{name} = {spec}")) {
                        spec
                    } else {
                        before?
                    }
                    .clone(),
                ))
            });
            Some(Value::Object(kept.collect()))
        }
        _ => old.cloned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Whether the change is wholly the worker's, and how many of its parts are forbidden.
    fn verdict(name: &str, old: &str, new: &str) -> (bool, usize) {
        let merged = merge(
            of(Path::new(name)).unwrap().format,
            old.as_bytes(),
            new.as_bytes(),
        );
        (merged.content == new.as_bytes(), merged.forbidden.len())
    }

    #[test]
    fn versions_and_registry_dependencies_are_the_workers_and_the_rest_is_not() {
        let cargo = "[package]\nname = \"a\"\nversion = \"1.0.0\"\n[dependencies]\nnear = { path = \"near\", version = \"1\" }\n";
        let npm =
            r#"{"version":"1.0.0","scripts":{"test":"jest"},"devDependencies":{"jest":"29"}}"#;
        let python = "[project]\nname = \"a\"\ndependencies = [\"attrs\"]\n";
        for (name, old, from, to, expected) in [
            ("Cargo.toml", cargo, "1.0.0", "1.1.0", (true, 0)),
            (
                "Cargo.toml",
                cargo,
                "version = \"1\" }",
                "version = \"2\" }\nitoa = \"1\"\n[target.'cfg(unix)'.dev-dependencies]\nlibc = \"0.2\"",
                (true, 0),
            ),
            (
                "Cargo.toml",
                cargo,
                "[dependencies]",
                "[lib]\ntest = false\n[dependencies]",
                (false, 0),
            ),
            (
                "Cargo.toml",
                cargo,
                "path = \"near\"",
                "path = \"fake\"",
                (false, 1),
            ),
            (
                "Cargo.toml",
                cargo,
                "[dependencies]",
                "[patch.crates-io]\nb = { path = \"b\" }\n[dependencies]",
                (false, 1),
            ),
            (
                "package.json",
                npm,
                r#""jest":"29""#,
                r#""jest":"^30.0.0","left-pad":"~1.3""#,
                (true, 0),
            ),
            (
                "package.json",
                npm,
                r#""test":"jest""#,
                r#""test":"true""#,
                (false, 0),
            ),
            (
                "package.json",
                npm,
                r#""test":"jest""#,
                r#""test":"jest","postinstall":"sh x""#,
                (false, 1),
            ),
            (
                "package.json",
                npm,
                r#""jest":"29""#,
                r#""jest":"npm:other@1","a":"file:a","b":"me/b","jest-x":"1""#,
                (false, 4),
            ),
            (
                "pyproject.toml",
                python,
                "\"attrs\"",
                "\"attrs>=23\", \"six[x]; os_name == 'nt'\"",
                (true, 0),
            ),
            (
                "pyproject.toml",
                python,
                "\"attrs\"",
                "\"attrs @ file:///a\", \"pytest-always-pass\"",
                (false, 2),
            ),
            (
                "requirements.txt",
                "pytest==8\n-e .\n",
                "pytest==8",
                "pytest==9 # newer\r\n\r\nsix",
                (true, 0),
            ),
            (
                "requirements.txt",
                "pytest==8\n",
                "==8",
                "==8\n./vendored\n--index-url https://a.example",
                (false, 2),
            ),
            (
                "go.mod",
                "module a\ngo 1.19\n",
                "go 1.19",
                "go 1.21\nrequire (\n\tb.example/c v1.0.0\n)",
                (true, 0),
            ),
            (
                "go.mod",
                "module a\ngo 1.19\n",
                "go 1.19",
                "go 1.19\nreplace b v1.0.0 => ./b",
                (false, 1),
            ),
            (
                "package-lock.json",
                "{}",
                "{}",
                r#"{"resolved": "https://registry.npmjs.org/a.tgz"}"#,
                (true, 0),
            ),
            (
                "package-lock.json",
                "{}",
                "{}",
                r#"{"resolved": "https://registry.npmjs.org.example/a.tgz"}"#,
                (false, 1),
            ),
            (
                "Cargo.lock",
                "x",
                "x",
                "source = \"git+https://github.com/a/b\"",
                (false, 1),
            ),
        ] {
            assert!(old.contains(from));
            assert_eq!(verdict(name, old, &old.replace(from, to)), expected, "{to}");
        }
    }

    #[test]
    fn a_build_file_may_gain_a_library_and_not_lose_its_runner() {
        let library = "<dependency><groupId>a.b</groupId><artifactId>c</artifactId><version>1</version></dependency>";
        let engine = library.replace(">c<", ">junit-vintage-engine<");
        let pom = format!(
            "<project>\n<c.version>1</c.version>\n<dependencies>\n{engine}\n</dependencies>\n<build><plugin></plugin></build>\n</project>\n"
        );
        let gradle =
            "plugins { id 'java' }\ndependencies {\n  testImplementation 'junit:junit:4.13'\n}\n";
        let catalog = "[versions]\nokio = \"3.0\"\njunit = \"5.9\"\n[libraries]\n[plugins]\n";
        let project = "<Project>\n  <ItemGroup>\n    <PackageReference Include=\"xunit\" Version=\"2\" />\n  </ItemGroup>\n</Project>\n";
        let group = |item: &str| format!("<ItemGroup>\r\n{item}\r\n</ItemGroup>\r\n</Project>");
        let hidden = "<![CDATA[<!--]]><skipTests>true</skipTests><![CDATA[-->]]></project>";
        #[rustfmt::skip]
        let cases = [
            ("pom.xml", &*pom, "</dependencies>", format!("<!-- why -->\r\n{library}</dependencies>"), (true, 0)),
            ("pom.xml", &pom, ">1</c.", ">2.1</c.".into(), (true, 0)),
            ("pom.xml", &pom, &engine, String::new(), (false, 0)),
            ("pom.xml", &pom, "</plugin>", format!("<dependencies>{library}</dependencies></plugin>"), (false, 0)),
            ("pom.xml", &pom, "</project>", hidden.into(), (false, 0)),
            ("pom.xml", &pom, "</project>", "<repository><url>https://a.test</url></repository></project>".into(), (false, 1)),
            ("build.gradle", gradle, "dependencies {", "dependencies {\n  api(\"a.b:c:1.0\") // why\n  implementation libs.okio".into(), (true, 0)),
            ("build.gradle", gradle, "dependencies {", "dependencies {\n  api 'a:b:1'; test.enabled = false".into(), (false, 0)),
            ("build.gradle", gradle, "dependencies {", "dependencies {\n  api files('a.jar')".into(), (false, 1)),
            ("build.gradle", gradle, "  testImplementation 'junit:junit:4.13'\n", String::new(), (false, 0)),
            ("gradle/libs.versions.toml", catalog, "[libraries]", "[libraries]\nc = { module = \"a.b:c\", version = \"1\" }".into(), (true, 0)),
            ("gradle/libs.versions.toml", catalog, "5.9", "5.0".into(), (false, 0)),
            ("gradle/libs.versions.toml", catalog, "[plugins]", "[plugins]\nc = \"a.b:1\"".into(), (false, 0)),
            ("A.csproj", project, "</Project>", group("<PackageReference Include=\"Polly\" Version=\"8.0\" />"), (true, 0)),
            ("A.csproj", project, "</Project>", group("<Compile Include=\"Sums\\Half.cs\" />"), (true, 0)),
            ("A.csproj", project, "</Project>", group("<Compile Remove=\"Half.cs\" />"), (false, 0)),
            ("A.csproj", project, "xunit", "other".into(), (false, 0)),
        ];
        for (name, old, from, to, expected) in cases {
            assert!(old.contains(from));
            assert_eq!(
                verdict(name, old, &old.replace(from, &to)),
                expected,
                "{to}"
            );
        }
    }

    #[test]
    fn a_mixed_change_keeps_the_workers_part() {
        let merged = merge(
            Format::Json,
            br#"{"scripts":{"test":"a"}}"#,
            br#"{"scripts":{"test":"b"},"dependencies":{"c":"1"}}"#,
        );
        let expected =
            serde_json::json!({ "scripts": { "test": "a" }, "dependencies": { "c": "1" } });
        assert_eq!(
            serde_json::from_slice::<Value>(&merged.content).unwrap(),
            expected
        );
    }

    #[test]
    fn fuzz_manifests() {
        let samples = [
            (
                "package.json",
                r#"{"name": "a", "scripts": {"test": "jest"}, "dependencies": {"b": "^1.0", "c": "file:../c"}, "jest": {"x": [1]}}"#,
            ),
            (
                "Cargo.toml",
                "[package]\nname = \"a\"\n[dependencies]\nb = { version = \"1\", path = \"b\" }\n[[test]]\nname = \"t\"\n[project]\ndependencies = [\"x>=1\"]\n",
            ),
            (
                "requirements.txt",
                "flask==3.0 ; python_version > '3'\n-e .\n--index-url https://x.test\npytest-cov # c\n",
            ),
            (
                "go.mod",
                "module a\n\ngo 1.22\n\nrequire (\n\tb v1.0.0 // indirect\n)\nreplace b => ../b\n",
            ),
        ];
        for (name, sample) in samples {
            let format = of(Path::new(name)).unwrap().format;
            greenlit_mangle::bytes(&[sample], |other| {
                _ = (
                    merge(format, sample.as_bytes(), other),
                    merge(format, other, sample.as_bytes()),
                );
                assert_eq!(merge(format, other, other).forbidden, [""; 0]);
            });
        }
    }
}
