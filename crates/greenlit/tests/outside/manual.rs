//! The tutorial and the guides, typed into a terminal. Only the agent is a script.

use std::fs;
use std::path::Path;

use greenlit_testkit::World;
use regex::Regex;

use crate::terminal::Terminal;

const TUTORIAL: &str = include_str!("../../../../docs/tutorial.md");
const GUIDES: &str = include_str!("../../../../docs/guides.md");
const AGENT: &str = r#"#!/bin/sh
case "$GREENLIT_ITEM" in
mean) code='sum(numbers) / len(numbers)' expected=4 ;;
variance) code='mean([(n - mean(numbers)) ** 2 for n in numbers])' expected=5 ;;
*) sed -i 's|return .*|return (ordered[len(ordered) // 2] + ordered[(len(ordered) - 1) // 2]) / 2|' stats.py; exit ;;
esac
printf '\n\ndef %s(numbers):\n    return %s\n' "$GREENLIT_ITEM" "$code" >>stats.py
cat >"test_$GREENLIT_ITEM.py" <<EOF
import unittest

import stats


class Test(unittest.TestCase):
    def test_it(self):
        self.assertEqual(stats.$GREENLIT_ITEM([1, 3, 5, 7]), $expected)
EOF
"#;

/// The fenced blocks of a text: the prose before each, its language, and its lines.
fn blocks(text: &str) -> Vec<[&str; 3]> {
    let fenced = Regex::new(r"(?s)(.*?)```(\w+)\n(.*?)```").unwrap();
    let found = fenced.captures_iter(text);
    found.map(|parts| parts.extract().1).collect()
}

fn world() -> World {
    let world = World::new(env!("CARGO_BIN_EXE_greenlit"), &[]);
    world.link("python3", "/usr/bin/python3".as_ref());
    world.write("../bin/agent", AGENT);
    world.sh("chmod +x ../bin/agent");
    world
        .greenlit(&["config", "set", "agent", "agent"])
        .exits(0);
    world
}

/// Saves the files that `text` gives, runs its commands, and finds each line of output that it shows.
#[track_caller]
fn follow(world: &mut World, text: &str, signatures: usize) {
    let saved_as = Regex::new(r"as `([^`]+)`:\s*$").unwrap();
    let mut script = String::new();
    let mut shown = Vec::new();
    for [prose, language, lines] in blocks(text) {
        match language {
            "sh" => script += &lines.replace("   # exits 1", " && exit 9 || [ $? = 1 ]"),
            "text" => shown.extend(lines.lines()),
            _ => world.write(
                &saved_as.captures(prose).unwrap()[1],
                &lines.replace("\"claude-code\"", "\"command\"\ncommand = [\"agent\"]"),
            ),
        }
    }
    assert!(script.contains("greenlit "));
    world.write("../steps", &script);
    let terminal = Terminal::of_line(world.set("PAGER", "cat"), "sh -e ../steps");
    (0..signatures).for_each(|_| terminal.answer("Sign it?", "y"));
    let screen = terminal.wait_for("\nexit 0");
    for line in shown {
        assert!(screen.contains(line), "expected {line:?} in\n{screen}");
    }
}

/// A guide, in the tutorial's project with its bug, after a shell line.
#[track_caller]
fn guide(title: &str, before: &str, signatures: usize) -> World {
    let mut world = world();
    let project = blocks(TUTORIAL)
        .into_iter()
        .find_map(|[.., lines]| lines.split_once("cd median\n"));
    world.sh(&format!("{}{before}", project.unwrap().1));
    world
        .set("SOURCE", "https://example.test/greenlit")
        .set("REV", "1".repeat(40));
    let section = GUIDES.split("\n## ").find(|part| part.starts_with(title));
    follow(&mut world, section.unwrap(), signatures);
    world
}

const FIXED: &str = "agent; git commit -qam 'Fix median'";

#[test]
fn the_tutorial_ends_with_a_verified_fix() {
    let mut world = world();
    follow(&mut world, TUTORIAL, 1);
    world.sh("cd median; python3 -B -m unittest; git diff --quiet HEAD^ test_stats.py");
}

#[test]
fn the_guide_to_a_bug_lands_its_fix() {
    guide("Fix a bug", "", 1).sh("python3 -B -m unittest");
}

#[test]
fn the_guide_to_the_hook_leaves_the_settings_as_they_were() {
    let before = r#"mkdir ~/.claude; echo '{"model": "mine"}' >~/.claude/settings.json"#;
    let world = guide("Hold your own agent", before, 0);
    assert_eq!(
        world.sh("cat ~/.claude/settings.json"),
        r#"{"model": "mine"}"#
    );
}

#[test]
fn the_guide_to_pull_requests_commits_a_workflow_and_passes_a_fix() {
    let before = format!(
        "git clone -q --bare . ../origin; git remote add origin ../origin; git fetch -q; git remote set-head origin main
        git switch -qc my-branch; {FIXED}; git switch -q main"
    );
    guide("Judge pull requests", &before, 0).sh("git show main:.github/workflows/greenlit.yml");
}

#[test]
fn the_guide_to_a_plan_builds_both_items() {
    let world = guide("A night's plan", FIXED, 1);
    let built = world.sh("git show greenlit/project/summary:stats.py");
    assert!(built.contains("def mean") && built.contains("def variance"));
}

#[test]
fn the_guide_to_a_recurring_job_proposes_its_change() {
    let world = guide("A recurring job", FIXED, 1);
    let branch = "git for-each-ref --format='%(refname)' refs/heads/greenlit/task";
    let proposed = world.sh(&format!("git show $({branch}):API.txt"));
    assert!(proposed.contains("median(numbers)"));
}

#[test]
fn each_link_in_the_manual_leads_to_a_page_and_a_heading() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    let link = Regex::new(r"\]\(([\w./-]*)(?:#([\w-]+))?\)").unwrap();
    let anchor = |heading: &str| {
        let words = heading.trim_start_matches('#').trim().to_lowercase();
        words
            .replace(' ', "-")
            .replace(|char: char| !char.is_alphanumeric() && char != '-', "")
    };
    let folders = [root.join("docs"), root];
    let pages = folders
        .iter()
        .flat_map(|folder| fs::read_dir(folder).unwrap())
        .map(|entry| entry.unwrap().path())
        .filter(|path| path.extension().is_some_and(|kind| kind == "md"));
    let mut broken = Vec::new();
    for page in pages {
        for found in link.captures_iter(&fs::read_to_string(&page).unwrap()) {
            let target = match &found[1] {
                "" => page.clone(),
                path => page.with_file_name(path),
            };
            let is_there = found.get(2).map_or(target.exists(), |wanted| {
                let text = fs::read_to_string(&target).unwrap_or_default();
                let mut headings = text.lines().filter(|line| line.starts_with('#'));
                headings.any(|heading| anchor(heading) == wanted.as_str())
            });
            if !is_there {
                broken.push(format!("{}: {}", page.display(), &found[0]));
            }
        }
    }
    assert_eq!(broken, [""; 0]);
}
