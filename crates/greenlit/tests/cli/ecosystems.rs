//! The manual's table of ecosystems comes from their entries.

use greenlit_ecosystem::{ALL, Ecosystem};

const HEAD: &str = "| Language | Census and canary | Suppression markers | Echoes, test awareness | Neighbours | Wrong answers |\n\
    |---|---|---|---|---|---|\n";

fn row(language: &'static Ecosystem) -> Option<String> {
    let probes = &language.syntax?.probes;
    let host = language.language.unwrap_or(language);
    let is_its = |entry: &&&Ecosystem| std::ptr::eq(entry.language.unwrap_or(entry), host);
    let own = || ALL.iter().filter(is_its);
    let runners: Vec<&str> = own()
        .filter(|entry| entry.runner.is_some())
        .map(|entry| {
            if entry.title == "Go" {
                "`go test`"
            } else {
                entry.title
            }
        })
        .collect();
    let markers = ALL
        .iter()
        .flat_map(|entry| entry.tools)
        .filter_map(|tool| tool.markers.as_ref());
    let mut markers: Vec<String> = markers
        .filter(|markers| {
            markers
                .extensions
                .iter()
                .any(|extension| language.extensions.contains(extension))
        })
        .map(|markers| format!("`{}`", markers.example))
        .collect();
    markers.dedup();
    let [neighbours, wrong_answers] =
        [probes.watch.is_some(), probes.expect.is_some()].map(|has| if has { "yes" } else { "no" });
    Some(format!(
        "| {} | {} | {} | yes | {neighbours} | {wrong_answers} |\n",
        language.title,
        runners.join(", "),
        markers.join(", ")
    ))
}

#[test]
fn the_manual_has_the_table_as_the_entries_are() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/ecosystems.md");
    let page = std::fs::read_to_string(path).unwrap();
    let (before, rest) = page.split_once("| Language |").unwrap();
    let (_, after) = rest.split_once("\n\n").unwrap();
    let rows: String = ALL.iter().copied().filter_map(row).collect();
    let current = format!("{before}{HEAD}{rows}\n{after}");
    if std::env::var_os("UPDATE_DOCS").is_some() {
        return std::fs::write(path, current).unwrap();
    }
    assert_eq!(page, current, "run this with UPDATE_DOCS=1");
}
