//! A Makefile's rules, as far as its text shows them.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::LazyLock;

use regex::{Captures, Regex};

use crate::pattern;

/// How many bytes all of a file's variables may add to it.
const MOST_GROWTH: usize = 1 << 20;
const DEEPEST_VARIABLE: usize = 6;

static DEFINITION: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"^\s*(?:export\s+|override\s+)?([\w.-]+)\s*(\+|\?|:*)=(.*)"));
/// A substitution is left out, since what it changes is an extension.
static VARIABLE: LazyLock<Regex> = LazyLock::new(|| pattern(r"\$[({]([\w.-]+)(?::[^(){}]*)?[)}]"));

pub struct Rule {
    pub targets: Vec<String>,
    pub needs: Vec<String>,
    pub recipe: Vec<String>,
}

pub struct Makefile {
    pub rules: Vec<Rule>,
    by_target: HashMap<String, Vec<usize>>,
}

struct Variables<'a> {
    values: HashMap<&'a str, String>,
    room: usize,
}

impl<'a> Variables<'a> {
    fn of(text: &'a str) -> Self {
        let built_in = [("CC", "cc"), ("CXX", "c++"), ("MAKE", "make")];
        let mut values: HashMap<_, _> = built_in
            .map(|(name, value)| (name, value.to_owned()))
            .into();
        let lines = text.lines().filter(|line| !line.starts_with('\t'));
        for definition in lines.filter_map(|line| DEFINITION.captures(line)) {
            let [name, operator, value] = definition.extract().1;
            let known = values.entry(name).or_default();
            match operator {
                "+" => known.push(' '),
                _ => known.clear(),
            }
            known.push_str(value.split(" #").next().unwrap_or_default().trim());
        }
        Self {
            values,
            room: MOST_GROWTH,
        }
    }

    /// One that is not known is written as the shell would have it.
    fn expand(&mut self, text: &str) -> String {
        let mut value_of = |variable: &Captures<'_>| match self.values.get(&variable[1]) {
            Some(value) if value.len() <= self.room => {
                self.room -= value.len();
                value.clone()
            }
            _ => format!("${}", &variable[1]),
        };
        (0..DEEPEST_VARIABLE).fold(text.to_owned(), |text, _| {
            VARIABLE.replace_all(&text, &mut value_of).into_owned()
        })
    }
}

impl Makefile {
    pub fn parse(text: &str) -> Self {
        let text = text.replace('\r', "").replace("\\\n", " ");
        let mut variables = Variables::of(&text);
        let mut rules: Vec<Rule> = Vec::new();
        let words = |text: &str| text.split_whitespace().map(str::to_owned).collect();
        let command = |line: &str| {
            line.trim_start_matches(['\t', ' ', '@', '-', '+'])
                .to_owned()
        };
        for line in text.lines() {
            if line.starts_with('\t') {
                let line = command(&variables.expand(line));
                if let Some(rule) = rules.last_mut() {
                    rule.recipe.push(line);
                }
            } else if !line.starts_with('#') && !DEFINITION.is_match(line) {
                let line = variables.expand(line.split(" #").next().unwrap_or_default());
                let Some((targets, rest)) = line.split_once(':') else {
                    continue;
                };
                let (needs, recipe) = rest.split_once(';').unzip();
                rules.push(Rule {
                    targets: words(targets),
                    needs: words(needs.unwrap_or(rest).trim_start_matches(':')),
                    recipe: recipe.map(command).into_iter().collect(),
                });
            }
        }
        // Special targets and suffix rules are never asked for.
        let is_special = |target: &String| target.starts_with('.') && !target.contains('/');
        rules.retain(|rule| !rule.targets.iter().all(is_special));
        let mut by_target: HashMap<String, Vec<usize>> = HashMap::new();
        for (index, rule) in rules.iter().enumerate() {
            for target in &rule.targets {
                by_target.entry(target.clone()).or_default().push(index);
            }
        }
        Self { rules, by_target }
    }

    pub fn has(&self, target: &str) -> bool {
        self.by_target.contains_key(target)
    }

    /// The targets that a call with these words asks for.
    pub fn goals<'a>(&'a self, words: &[&'a str]) -> Vec<&'a str> {
        let mut goals: Vec<&str> = words
            .iter()
            .copied()
            .filter(|word| self.has(word))
            .collect();
        if goals.is_empty() {
            let all = self.rules.iter().flat_map(|rule| &rule.targets);
            goals.extend(all.map(String::as_str).find(|target| !target.contains('%')));
        }
        goals
    }

    /// Each rule once, in the order of the file.
    pub fn rules_of(&self, targets: &[&str]) -> impl Iterator<Item = &Rule> + use<'_> {
        let indices = targets
            .iter()
            .filter_map(|target| self.by_target.get(*target));
        let indices: BTreeSet<usize> = indices.flatten().copied().collect();
        indices.into_iter().map(|index| &self.rules[index])
    }

    /// The goals, and all that they depend on.
    pub fn needed_by<'a>(&'a self, goals: &[&'a str]) -> Vec<&'a str> {
        self.needed_without(goals, |_| false)
    }

    /// The same, but for the targets that `skips` chooses and what only those lead to.
    pub fn needed_without<'a>(
        &'a self,
        goals: &[&'a str],
        skips: impl Fn(&str) -> bool,
    ) -> Vec<&'a str> {
        let mut waiting = goals.to_vec();
        let mut needed = BTreeSet::new();
        let mut followed = HashSet::new();
        while let Some(target) = waiting.pop() {
            if !skips(target) && needed.insert(target) {
                let rules = self.by_target.get(target).into_iter().flatten();
                let rules = rules.filter(|index| followed.insert(**index));
                waiting.extend(
                    rules
                        .flat_map(|index| &self.rules[*index].needs)
                        .map(String::as_str),
                );
            }
        }
        needed.into_iter().collect()
    }

    /// Whether a target makes a program of its own name, and does not run it.
    pub fn only_links(&self, target: &str) -> bool {
        let recipe: Vec<&String> = self
            .rules_of(&[target])
            .flat_map(|rule| &rule.recipe)
            .collect();
        let mut needs = self.rules_of(&[target]).flat_map(|rule| &rule.needs);
        let is_output = |pair: &[&str]| pair[0] == "-o" && ["$@", target].contains(&pair[1]);
        match recipe[..] {
            [] => needs.any(|need| super::test_sources::stem(need) == Some(target)),
            [line] => {
                let words: Vec<&str> = line.split_whitespace().collect();
                !line.contains([';', '&']) && words.windows(2).any(is_output)
            }
            _ => false,
        }
    }
}
