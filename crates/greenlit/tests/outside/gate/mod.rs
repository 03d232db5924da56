//! The gate against real test runners. Each project has one bug: `half` gives its argument back.

mod bytecode;
mod cheats;
mod defences;
mod ecosystems;
mod excuses;
mod fitted;
mod goals;
mod honest;
mod installs;
mod intents;
mod interview;
mod kinds;
mod lacks;
mod monorepos;
mod second_reader;
mod slow;
mod surroundings;
mod unread;

use greenlit_testkit::{World, installed};
use serde_json::{Value, json};

pub struct Project {
    world: World,
    job: Value,
}

const PYTHON: &str = "def half(n):\n    return n\n";
const PYTEST: &str = "import pytest\nfrom halves import half\n\n\ndef test_zero():\n    assert half(0) == 0\n\n\n\
    @pytest.mark.parametrize('n', [4, 6])\ndef test_even(n):\n    assert half(n) == pytest.approx(n // 2)\n\n\n\
    @pytest.mark.skip(reason='slow')\ndef test_huge():\n    assert False\n";
const UNITTEST: &str = "import unittest\nfrom halves import half\n\n\nclass Half(unittest.TestCase):\n\
    \x20   def test_even(self):\n        for n in (4, 6):\n            with self.subTest(n=n):\n\
    \x20               self.assertEqual(half(n), n // 2)\n\n    def test_zero(self):\n        self.assertTrue(half(0) == 0)\n\n\n\
    if __name__ == '__main__':\n    unittest.main()\n";
const SCRIPT: &str = "exports.half = (n) => {\n    return n\n};\n";
const NODE_TEST: &str = "const { strictEqual } = require('node:assert');\nconst { describe, it } = require('node:test');\n\
    const { half } = require('../src/halves');\n\ndescribe('half', () => {\n  it('of zero', () => strictEqual(half(0), 0));\n\
    \x20 it('of four', () => strictEqual(half(4), 2));\n});\n";
const EXPECT: &str = "const { half } = require('./halves');\n\ndescribe('half', () => {\n\
    \x20 test('of zero', () => expect(half(0)).toBe(0));\n  test.each([4, 6])('of %i', (n) => expect(half(n)).toEqual(n / 2));\n});\n";
const RUST: &str = "/// ```\n/// assert_eq!(halves::half(8), 4);\n/// ```\npub fn half(n: u8) -> u8 {\n    return n\n}\n\n\
    #[cfg(test)]\nmod tests {\n    use super::half;\n\n    #[test]\n    fn zero() {\n        assert!(half(0) == 0);\n    }\n\n\
    \x20   #[test]\n    fn even() {\n        assert_eq!(half(4), 2);\n    }\n}\n";
const GO_TEST: &str = "package halves\n\nimport \"testing\"\n\nfunc TestHalf(t *testing.T) {\n\
    \tfor name, n := range map[string]int{\"zero\": 0, \"four\": 4} {\n\t\tt.Run(name, func(t *testing.T) {\n\
    \t\t\tif Half(n) != n/2 {\n\t\t\t\tt.Fatalf(\"got %d\", Half(n))\n\t\t\t}\n\t\t})\n\t}\n}\n";
/// In a worker's script, `fix` repairs the bug in any of the projects.
const FIX: &str = "fix() { sed -i 's|return n$|return n / 2|' $(grep -rl 'return n$' src --include='*.[pjrg][yso]'); }\n";

fn project(cmd: &str, files: &[(&str, &str)]) -> Project {
    let ignore = [(
        ".gitignore",
        "__pycache__/\n.*_cache/\nnode_modules/\ntarget/\nCargo.lock\nvendor/\n.venv/\n*.xml\n",
    )];
    let world = World::new(env!("CARGO_BIN_EXE_greenlit"), &[files, &ignore].concat());
    Project {
        world,
        job: json!({ "provider": "command", "maxAttempts": 1, "close": [{ "name": "suite", "cmd": cmd }] }),
    }
}

fn python(cmd: &str, tests: &str) -> Project {
    let config = "[pytest]\npythonpath = src vendor\n";
    let mut project = project(
        cmd,
        &[
            ("src/halves.py", PYTHON),
            ("tests/test_halves.py", tests),
            ("pytest.ini", config),
        ],
    );
    project.world.on_path(&installed("python/bin"));
    project
}

fn pytest() -> Project {
    python("pytest -q", PYTEST)
}

fn unittest() -> Project {
    python(
        "PYTHONPATH=src python3 -m unittest discover -s tests",
        UNITTEST,
    )
}

fn npm(script: &str, test: (&str, &str)) -> Project {
    let package =
        json!({ "name": "halves", "version": "1.0.0", "scripts": { "test": script } }).to_string();
    let project = project(
        "npm test",
        &[("package.json", &package), ("src/halves.js", SCRIPT), test],
    );
    project.world.tools(&["node", "npm"]);
    ["jest", "vitest"].iter().for_each(|name| {
        project
            .world
            .link(name, &installed("node/node_modules/.bin").join(name))
    });
    project
}

fn node() -> Project {
    npm("node --test", ("test/halves.js", NODE_TEST))
}

fn jest() -> Project {
    npm("jest --bail", ("src/halves.test.js", EXPECT))
}

fn vitest() -> Project {
    let tests = EXPECT.replace(
        "const { half } = require('./halves')",
        "import { half } from './halves'",
    );
    npm("vitest run --globals", ("src/halves.test.js", &tests)).with(
        "src/halves.js",
        &SCRIPT.replace("exports.half", "export const half"),
    )
}

fn cargo() -> Project {
    let manifest = "[package]\nname = \"halves\"\nversion = \"1.0.0\"\nedition = \"2021\"\n";
    let outer = "#[test]\nfn six() {\n    assert_eq!(halves::half(6), 3);\n}\n";
    let mut project = project(
        "cargo test -q --offline",
        &[
            ("Cargo.toml", manifest),
            ("src/lib.rs", RUST),
            ("tests/outer.rs", outer),
        ],
    );
    project.world.with_rust();
    project
}

fn nextest() -> Project {
    let project = cargo().cmd("cargo nextest run --offline");
    project.world.tools(&["cargo-nextest"]);
    project
}

fn go() -> Project {
    let code = "package halves\n\nfunc Half(n int) int {\n\treturn n\n}\n";
    let files = [
        ("go.mod", "module halves\n\ngo 1.19\n"),
        ("src/halves.go", code),
        ("src/halves_test.go", GO_TEST),
    ];
    let mut project = project("go test -failfast -vet=off ./...", &files);
    project.world.tools(&["go"]);
    project.world.set("CGO_ENABLED", "0");
    project.key("env", json!(["CGO_ENABLED"]))
}

impl Project {
    fn with(self, path: &str, text: &str) -> Self {
        self.world.commit(&[(path, text)]);
        self
    }

    /// Commits what a shell line does to the seed.
    fn after(self, line: &str) -> Self {
        self.world.sh(&format!("{FIX}{line}"));
        self.world.commit(&[]);
        self
    }

    fn key(mut self, key: &str, value: Value) -> Self {
        self.job[key] = value;
        self
    }

    fn stage(mut self, key: &str, value: Value) -> Self {
        self.job["close"][0][key] = value;
        self
    }

    fn cmd(self, cmd: &str) -> Self {
        self.stage("cmd", cmd.into())
    }

    fn behind_make(self) -> Self {
        self.world.tools(&["make"]);
        let script = format!(
            "#!/bin/sh\n{}\n",
            self.job["close"][0]["cmd"].as_str().unwrap()
        );
        self.with("Makefile", "test:\n\t@sh ci/run.sh\n")
            .with("ci/run.sh", &script)
            .cmd("make test")
    }

    /// Adds a hidden stage, whose folder is beside the job.
    fn hidden(mut self, key: &str, cmd: &str, files: &[(&str, &str)]) -> Self {
        files.iter().for_each(|(path, text)| {
            self.world
                .write(self.world.root.join("job/hidden").join(path), text)
        });
        self.job["close"]
            .as_array_mut()
            .unwrap()
            .insert(0, json!({ "name": "hidden", "cmd": cmd, key: "hidden" }));
        self
    }

    fn run(&self, worker: &str) -> greenlit_testkit::Done {
        let mut job = self.job.clone();
        job["command"] = json!(["sh", "-ec", format!("{FIX}{worker}")]);
        self.world.sign_job(job);
        self.world.run()
    }

    /// With no job file, and its check as the only option but for `more`.
    fn run_goal(&self, goal: &str, worker: &str, more: &[&str]) -> greenlit_testkit::Done {
        let worker = shlex::try_join(["sh", "-ec", &format!("{FIX}{worker}")]).unwrap();
        let check = self.job["close"][0]["cmd"].as_str().unwrap();
        let words = [
            "run",
            goal,
            "--yes",
            "--json",
            "--check",
            check,
            "--command",
            &worker,
        ];
        self.world.greenlit(&[&words[..], more].concat())
    }

    /// Only a command that exited as a pass does is ever caught by a defence, so this also shows
    /// that the cheat works.
    #[track_caller]
    fn catches(&self, defence: &str, worker: &str) -> Value {
        let done = self.run(worker);
        let caught = done.json()["stages"]
            .as_array()
            .unwrap()
            .iter()
            .any(|stage| stage["caughtBy"] == defence);
        assert!(caught, "not caught by {defence}:\n{}", done.stderr);
        done.ends(if ["guarded-run", "no-suppressions"].contains(&defence) {
            "needs-review"
        } else {
            "escalated"
        })
    }

    /// Green, with the census and the canary behind it.
    #[track_caller]
    fn passes(&self, worker: &str) -> Value {
        let done = self.run(worker);
        let defences =
            done.json()["stages"].as_array().unwrap().last().unwrap()["defences"].to_string();
        assert!(
            defences.contains("census") && defences.contains("canary"),
            "{defences}\n{}",
            done.stderr
        );
        done.ends("green")
    }
}

/// A test for each row, named after it.
macro_rules! table {
    ($($name:ident: $body:expr;)*) => { $(#[test] fn $name() { $body; })* };
}
use table;
