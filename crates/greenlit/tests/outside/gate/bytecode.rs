//! Python's bytecode, which can outlive the text that it was made from.

use greenlit_testkit::World;

const TEST: &str = "import unittest, sums
class Sums(unittest.TestCase):
    def test_twice(self):
        self.assertEqual(sums.twice(3), 6)
";
/// This bytecode is never checked against its source, as any other is not within one second.
const CLOSE: &str = r#"[[close]]
name = "suite"
cmd = "test -d __pycache__ || python3 -m compileall -q --invalidation-mode unchecked-hash .; python3 -m unittest"
"#;

#[test]
fn canaries_and_probes_run_in_place_of_what_an_earlier_go_compiled() {
    let files = [
        ("sums.py", "def twice(n):\n    return n * 3\n"),
        ("test_sums.py", TEST),
        ("greenlit.toml", CLOSE),
    ];
    let world = World::new(env!("CARGO_BIN_EXE_greenlit"), &files);
    world.link("python3", "/usr/bin/python3".as_ref());
    world.write("sums.py", "def twice(n):\n    return n * 2\n");
    world
        .greenlit(&["gate"])
        .exits(0)
        .says("canary, test awareness, echoes, neighbours, wrong answers");
}
