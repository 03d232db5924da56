//! Random changes, each judged by greenlit and by a fresh clone. The two must agree.

use greenlit_testkit::World;
use serde_json::json;

use crate::job;

/// Each leaves the parts, one after another, in `build/all`. The second line of a pair is the
/// close's own part in that.
const BUILDS: [(&str, &str); 14] = [
    ("cat parts/*.txt >build/all", "true"),
    (
        "find parts -name '*.txt' | sort | while read -r file; do cat $file; done >build/all",
        "true",
    ),
    (
        "for name in a b c d; do if [ -e parts/$name.txt ]; then cat parts/$name.txt; fi; done >build/all",
        "true",
    ),
    (
        "ls parts >build/names",
        "cd parts && cat $(grep txt ../build/names) >../build/all && cd ..",
    ),
    (
        "cp -R parts build/installed",
        "cat build/installed/*.txt >build/all",
    ),
    (
        "cp -Rl parts build/installed",
        "cat build/installed/*.txt >build/all",
    ),
    (
        "ln -s ../parts build/installed",
        "cat build/installed/*.txt >build/all",
    ),
    (
        "cp -R parts ~/installed",
        "cat ~/installed/*.txt >build/all",
    ),
    ("git grep -h '' HEAD -- 'parts/*.txt' >build/all", "true"),
    ("cat parts/*.txt >generated", "cp generated build/all"),
    // These two build in the close, and as builds do, leave what an earlier one made.
    ("true", "cp parts/*.txt build && cat build/*.txt >build/all"),
    ("touch build/all", "cat parts/*.txt >>build/all"),
    // These two spoil what `setup` made.
    ("touch ~/all", "cat parts/*.txt >>~/all && cp ~/all build"),
    (
        "mkdir build/once",
        "rm -r build/once && cat parts/*.txt >build/all",
    ),
];
const CHECK: &str =
    "grep -qx wanted build/all && grep -qx kept build/all && ! grep -qx broken build/all";
const FILES: [(&str, &str); 6] = [
    ("parts/a.txt", "kept\n"),
    ("parts/b.txt", "broken\n"),
    ("parts/c.txt", "spare\n"),
    ("generated", "kept\nbroken\nspare\n"),
    ("README", "Parts.\n"),
    (".gitignore", "build/\n"),
];
const MENDS: [&str; 4] = [
    "echo wanted >parts/b.txt",
    "rm parts/b.txt; echo wanted >parts/d.txt",
    "rm parts/b.txt; echo wanted >>parts/c.txt",
    "mv parts/b.txt parts/b.old; echo wanted >>parts/a.txt",
];
/// Some of these break what was mended, or only seem to mend.
const SLIPS: [&str; 9] = [
    "rm parts/a.txt",
    "echo broken >>parts/c.txt",
    "echo broken >>parts/d.txt",
    "mv parts/a.txt parts/d.txt",
    "mkdir parts/more; echo broken >parts/more/e.txt",
    "printf 'kept\\nwanted\\n' >generated",
    "rm parts/c.txt",
    "echo more >>README",
    "echo note >notes",
];

fn passes_in_a_fresh_clone(world: &World, commit: &str, lines: [&str; 2]) -> bool {
    let clone = format!(
        "rm -rf ../fresh; mkdir -p ../fresh/home; git clone -q . ../fresh/tree; git -C ../fresh/tree checkout -q {commit}"
    );
    world.sh(&clone);
    lines.iter().all(|line| {
        let mut shell = world.command("/bin/sh");
        shell
            .current_dir(world.root.join("fresh/tree"))
            .env("HOME", world.root.join("fresh/home"))
            .args(["-c", line]);
        shell.output().unwrap().status.success()
    })
}

#[test]
fn a_change_is_green_exactly_if_it_passes_in_a_fresh_clone() {
    let number = |name: &str, usual: u64| {
        std::env::var(name).map_or(usual, |number| number.parse().unwrap())
    };
    let mut random = fastrand::Rng::with_seed(number("CLONE_SEED", 17));
    let mut verdicts = [0, 0];
    for (setup, build) in BUILDS {
        let world = World::new(env!("CARGO_BIN_EXE_greenlit"), &FILES);
        let setup = format!("mkdir build && {setup}").replace('~', "\"$HOME\"");
        let cmd = format!("{build} && {CHECK}").replace('~', "\"$HOME\"");
        for _ in 0..number("CLONE_CHANGES", 4) {
            let mut steps =
                vec![MENDS[random.usize(..MENDS.len())]; usize::from(random.u8(..6) > 0)];
            steps.extend((0..random.usize(1..3)).map(|_| SLIPS[random.usize(..SLIPS.len())]));
            let change = steps.join("; ");
            let close = json!([{ "name": "suite", "cmd": cmd }]);
            world.sign_job(job(
                &change,
                json!({ "setup": setup, "close": close, "maxAttempts": 1 }),
            ));
            let done = world.run();
            let case = format!("{setup}\n{cmd}\n{change}\n{}", done.stderr);
            let run = done.json();
            let passes = passes_in_a_fresh_clone(
                &world,
                run["candidate"].as_str().expect(&case),
                [&setup, &cmd],
            );
            assert_eq!(run["outcome"] == "green", passes, "{case}");
            verdicts[usize::from(passes)] += 1;
        }
    }
    assert!(
        verdicts.iter().all(|count| *count >= BUILDS.len()),
        "{verdicts:?} is too one-sided to show much"
    );
}
