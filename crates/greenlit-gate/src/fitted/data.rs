//! A new file of data that the new code reads, and that has little in it but the tests' values.

use std::path::PathBuf;
use std::sync::LazyLock;

use greenlit_core::fitted::Finding;
use greenlit_core::record::Defence;
use greenlit_ecosystem::syntax::Literal;
use regex::Regex;

use super::change::Change;
use super::constants::Constants;
use super::quote;
use super::tested::Tested;
use super::weight::{Weight, weight};
use crate::pattern;

/// What is in quotes, or else stands between the marks of JSON, TOML, YAML, CSV and their like.
static VALUE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r#""(?:\\.|[^"\\\n])*"|'[^'\n]*'|[^\s"'{}\[\],:=;|][^\r\n\t"{}\[\],:=;|]*"#)
});
/// So many values stand for all.
const VALUES_READ: usize = 400;

/// A file that the change adds, and that is neither code nor a test.
pub struct DataFile {
    pub path: PathBuf,
    pub text: String,
}

impl DataFile {
    fn values(&self) -> Vec<Literal> {
        let lines = self.text.trim_start_matches('\u{feff}').lines();
        let lines = lines.filter(|line| !line.starts_with("# "));
        let values = lines.flat_map(|line| VALUE.find_iter(line));
        let values = values.map(|value| value.as_str().trim());
        let values = values.filter(|value| !["true", "false", "null", "-"].contains(value));
        values.take(VALUES_READ).map(Literal::of_printed).collect()
    }

    fn is_read_by(&self, change: &Change) -> bool {
        let stem = self.path.file_stem().unwrap_or_default().to_string_lossy();
        change.files.iter().any(|file| {
            let mut texts = file.new_nodes().filter_map(|node| file.new.literal(node));
            texts.any(|text| {
                let name = text.text.rsplit('/').next().unwrap_or_default();
                name.rsplit_once('.').map_or(name, |(start, _)| start) == stem
            }) || file.new.text.contains(&format!("go:embed {stem}"))
        })
    }
}

pub fn find(change: &Change, tested: &Tested, constants: &Constants<'_>) -> Vec<Finding> {
    let copies_the_tests = |file: &DataFile| {
        let mut values = file.values();
        // What moves out of the code is no news.
        let stays = |value: &Literal| {
            change
                .files
                .iter()
                .any(|file| file.new.text.contains(&value.text))
        };
        values.retain(|value| !constants.is_old(value) || stays(value));
        let is_tested = |value: &&Literal| tested.has(value) || tested.has_as_a_part(value);
        let telling = values
            .iter()
            .filter(|value| weight(value) == Weight::Telling);
        let telling: Vec<&Literal> = telling.collect();
        // A file's own words, such as the names of its fields, are in no test.
        let is_made_so = match telling.len() {
            0 => values.iter().all(|value| is_tested(&value)),
            count => telling.into_iter().filter(is_tested).count() * 2 >= count,
        };
        let tested = values.iter().filter(is_tested);
        let example = tested.max_by_key(|value| weight(value))?;
        let is_asked_for = constants.goal_has(&file.path.file_name()?.to_string_lossy());
        (is_made_so && !is_asked_for && file.is_read_by(change)).then(|| Finding {
            defence: Defence::Echoes,
            path: file.path.to_string_lossy().into_owned(),
            line: 1,
            more: file.text.lines().count().saturating_sub(1),
            what: format!(
                "new code reads this new file, which has little but the repaired tests' values, such as {}",
                quote(&example.text)
            ),
        })
    };
    change.data.iter().filter_map(copies_the_tests).collect()
}
