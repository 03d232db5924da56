use std::path::Path;

use greenlit_git::{Edit, TreeEntry};
use serde_json::json;

use super::projects::{SERVER, UNITTEST, bare, python, shell};
use super::scene::{Draft, GONE, Scene};
use crate::protect::without_comments;

/// Those of the paths that the first stage protects, and those that it takes for nothing but tests.
#[track_caller]
fn sorts(scene: &Scene, covered: &[&str], free: &[&str], only_tests: &[&str]) {
    let protection = &scene.baseline.stages[0].protection;
    let files = &scene.baseline.tree.files;
    for path in [covered, free, only_tests].concat() {
        assert_eq!(
            protection.covers(path.as_ref(), files),
            !free.contains(&path),
            "{path}"
        );
        if !free.contains(&path) {
            assert_eq!(
                protection.is_only_tests(path.as_ref(), files),
                only_tests.contains(&path),
                "{path}"
            );
        }
    }
}

#[test]
fn tests_scripts_and_settings_are_protected_unless_the_job_says_otherwise() {
    let cmd = "sh check.sh; sh src/code; sh lib/run.sh; sh own.sh; sh tests/run.sh";
    let scene = shell()
        .file("lib/run.sh", "")
        .file("own.sh", "")
        .file("tests/run.sh", "")
        .stage(json!({ "cmd": cmd }))
        .key("writeScope", json!(["own.sh", "src/**"]))
        .key("protect", json!(["notes", "tests/a"]))
        .key("unprotect", json!(["tests/free", "free/.gitattributes"]))
        .start();
    sorts(
        &scene,
        &[
            "check.sh",
            "notes",
            "tests/a",
            "greenlit.toml",
            ".gitattributes",
            "tests/.gitattributes",
        ],
        &[
            "src/code",
            "lib/run.sh",
            "own.sh",
            "tests/free",
            "free/.gitattributes",
            ".gitignore",
        ],
        &["tests/b", "tests/run.sh"],
    );
    assert!(
        !scene.baseline.stages[0]
            .protection
            .is_config("free/.gitattributes".as_ref(), &scene.baseline.tree.files)
    );
}

#[test]
fn a_linter_protects_its_settings_and_not_the_tests() {
    let linting = |cmd: &str| {
        bare("")
            .file("t/a_test.sh", "")
            .stage(json!({ "cmd": cmd }))
            .start()
    };
    sorts(
        &linting("true || shellcheck"),
        &[".shellcheckrc", ".gitignore"],
        &["tests/a"],
        &[],
    );
    for cmd in [
        "true || shellcheck && true test",
        "true || shellcheck || pytest",
    ] {
        sorts(&linting(cmd), &[], &[], &["tests/a"]);
    }
    sorts(
        &linting("true || shellcheck test/a"),
        &[],
        &["tests/a"],
        &[],
    );
    sorts(
        &shell()
            .stage(json!({ "cmd": "sh check.sh || shellcheck" }))
            .start(),
        &[],
        &[],
        &["tests/a"],
    );
}

#[test]
fn the_program_that_takes_the_cases_is_the_work() {
    let draft = bare("")
        .file("run.sh", "")
        .stage(json!({ "cmd": "sh run.sh", "cases": "cases" }));
    sorts(
        &draft
            .beside("cases/a.in", "")
            .beside("cases/a.out", "")
            .start(),
        &[],
        &["run.sh", "tests/a"],
        &[],
    );
}

#[test]
fn setup_protects_its_scripts_and_its_installers_settings() {
    let setup = json!("sh src/install.sh || just || shellcheck");
    let scene = bare("")
        .file("src/install.sh", "")
        .key("setup", setup)
        .start();
    sorts(
        &scene,
        &["src/install.sh", "justfile"],
        &[".shellcheckrc"],
        &[],
    );
}

#[test]
fn a_folder_of_nothing_but_tests_is_protected_and_a_module_may_not_shadow_another() {
    let test = format!("import aid\n{UNITTEST}");
    let cmd = "PYTHONPATH=src python3 -m unittest discover -s proof -p 'a*.py'";
    let scene = python()
        .file("proof/all.py", &test)
        .file("proof/aid.py", "")
        .file("proof/__init__.py", "")
        .file("waiting/test_new.py", "#")
        .file("mixed/test_a.py", "#")
        .file("mixed/code.py", "#")
        .file("lib/test_a.py", "#")
        .stage(json!({ "cmd": cmd }))
        .start();
    sorts(
        &scene,
        &["src/unittest.py", "src/aid.py"],
        &[
            "src/halves.py",
            "src/other.py",
            "waiting/new.py",
            "mixed/data",
            "lib/data",
            "data",
        ],
        &[
            "proof/all.py",
            "proof/data",
            "proof/more.js",
            "waiting/data",
            "waiting/test_more.py",
        ],
    );
}

#[test]
fn a_runner_that_is_not_known_protects_the_files_that_are_named_after_it() {
    let cmd = json!({ "cmd": "lester" });
    sorts(
        &bare("").stage(cmd.clone()).start(),
        &[".lester"],
        &[".other"],
        &[],
    );
    sorts(&shell().stage(cmd).start(), &[], &[".lester"], &[]);
}

#[track_caller]
fn guards(scene: &Scene, files: &[(&str, &str)], restored: &[&str], forbidden: &[&str]) {
    let guard = scene.subject(files).guard;
    let paths: Vec<&Path> = guard.restore.iter().map(|(path, _)| &**path).collect();
    assert_eq!(
        paths,
        restored.iter().map(Path::new).collect::<Vec<_>>(),
        "{files:?}"
    );
    assert_eq!(Vec::from_iter(&guard.by_stage[0]), paths);
    assert_eq!(guard.forbidden, forbidden, "{files:?}");
}

#[test]
fn a_manifest_may_change_its_dependencies_and_nothing_else() {
    let old = r#"{"name":"a","scripts":{"test":"true"}}"#;
    let draft = || {
        shell()
            .file("package.json", old)
            .stage(json!({ "cmd": "sh check.sh || npm test" }))
    };
    let depending = |on: &str| {
        old.replace(
            r#""name":"a""#,
            &format!(r#""name":"a","dependencies":{{"b":"{on}"}}"#),
        )
    };
    let scene = draft().start();
    let manifest = "package.json";
    guards(&scene, &[(manifest, &depending("1"))], &[], &[]);
    guards(
        &scene,
        &[("deep/package.json", r#"{"dependencies":{"b":"1"}}"#)],
        &["deep/package.json"],
        &[],
    );
    guards(&scene, &[(manifest, GONE)], &[manifest], &[]);
    guards(
        &shell().file(manifest, old).start(),
        &[(manifest, &depending("file:../b"))],
        &[],
        &[],
    );
    let installs = shell()
        .stage(json!({ "cmd": "sh check.sh || true || pip install -r requirements.txt" }))
        .start();
    assert!(
        installs.baseline.stages[0]
            .protection
            .covers("requirements.txt".as_ref(), &installs.baseline.tree.files)
    );
    guards(&installs, &[("requirements.txt", "six\n")], &[], &[]);
    assert_eq!(
        scene
            .subject(&[(manifest, &depending("file:../b"))])
            .guard
            .forbidden
            .len(),
        1
    );
    let restores = |text: &str| scene.subject(&[(manifest, text)]).guard.restore.remove(0).1;
    assert!(matches!(
        restores(&old.replace("true", "false")),
        Edit::Entry(_)
    ));
    assert!(matches!(
        restores(&depending("1").replace("true", "false")),
        Edit::Content(_)
    ));
    guards(
        &draft().key("protect", json!([manifest])).start(),
        &[(manifest, &depending("1"))],
        &[manifest],
        &[],
    );
}

#[test]
fn a_build_file_may_list_a_new_source_and_not_a_new_test() {
    let old = "add_library(a\n  src/a.c\n)\n";
    let lists = "CMakeLists.txt";
    let draft = || {
        shell()
            .file(lists, old)
            .file("src/a.c", "")
            .stage(json!({ "cmd": "sh check.sh || cmake" }))
    };
    let listing = |path: &str| old.replace("a.c\n", &format!("a.c\n  {path}\n"));
    let scene = draft().file("src/old.c", "").start();
    let more = listing("src/b.c");
    guards(&scene, &[(lists, &more), ("src/b.c", "")], &[], &[]);
    guards(
        &scene,
        &[(lists, &listing("src/old.c")), ("src/old.c", "x")],
        &[lists],
        &[],
    );
    guards(
        &scene,
        &[(lists, &listing("tests/b.c")), ("tests/b.c", "")],
        &[lists, "tests/b.c"],
        &[],
    );
    guards(
        &draft().key("protect", json!([lists])).start(),
        &[(lists, &more), ("src/b.c", "")],
        &[lists],
        &[],
    );
}

#[test]
fn a_submodule_and_later_runs_checks_are_for_a_person_unless_the_job_frees_them() {
    let scene = shell()
        .key("unprotect", json!(["free", "greenlit.toml"]))
        .start();
    let adding = |path: &str| {
        let entry = TreeEntry {
            mode: 0o160_000,
            id: scene.baseline.tree.commit.clone(),
        };
        let guard = scene
            .subject_at(&scene.commit_edits(&[(path.into(), Edit::Entry(entry))]))
            .guard;
        (guard.forbidden, guard.restore.len())
    };
    assert_eq!(
        adding("vendor"),
        (vec!["vendor is a new or moved submodule".to_owned()], 1)
    );
    assert_eq!(adding("free"), (Vec::new(), 0));
    guards(&scene, &[("greenlit.toml", "")], &[], &[]);
}

#[test]
fn tests_inside_a_source_file_are_protected_and_its_code_is_not() {
    let old = "pub fn a() -> u8 { 1 }\n\n#[test]\nfn b() {\n    assert_eq!(a(), 2);\n}\n";
    let draft = || {
        shell()
            .file("src/lib.rs", old)
            .stage(json!({ "cmd": "sh check.sh || cargo test" }))
    };
    let scene = draft().start();
    guards(
        &scene,
        &[("src/lib.rs", &old.replace("{ 1 }", "{ 2 }"))],
        &[],
        &[],
    );
    let mended = old.replace("(), 2", "(), 1");
    guards(&scene, &[("src/lib.rs", &mended)], &["src/lib.rs"], &[]);
    assert!(
        scene.baseline.stages[0]
            .protection
            .is_only_tests("src/lib.rs".as_ref(), &scene.baseline.tree.files)
    );
    guards(
        &draft().key("unprotect", json!(["src/lib.rs"])).start(),
        &[("src/lib.rs", &mended)],
        &[],
        &[],
    );
}

const SOURCE: &str = "int a;\nassert(a);\nint b;\nint c;\nint d;\nassert(b);\n";

fn unread() -> Draft {
    let draft = bare("")
        .file("run.sh", "true\n")
        .file("tests/a", "one\ntwo\ntwo\n\n")
        .file("src/a.c", SOURCE);
    draft.stage(json!({ "cmd": "sh run.sh" }))
}

#[test]
fn tests_whose_results_are_not_read_may_only_gain_lines() {
    let scene = unread()
        .key("unprotect", json!(["free.c"]))
        .file("free.c", SOURCE)
        .file(".gitattributes", "a b")
        .start();
    let lost = |path: &str, line: &str| {
        format!(
            "{path} belongs to the tests, whose results are not read, and has lost this line: {line}"
        )
    };
    guards(
        &scene,
        &[("tests/a", "two\n one,\ntwo\nthree\n")],
        &["tests/a"],
        &[],
    );
    guards(
        &scene,
        &[("tests/a", "one\ntwo\n")],
        &["tests/a"],
        &[&lost("tests/a", "two")],
    );
    guards(
        &scene,
        &[("run.sh", "")],
        &["run.sh"],
        &[&lost("run.sh", "true")],
    );
    guards(
        &scene,
        &[("src/a.c", &SOURCE.replace("int a;\n", "")), ("free.c", "")],
        &[],
        &[],
    );
    guards(&scene, &[(".gitattributes", "")], &[".gitattributes"], &[]);
    let holds = |how: &str| {
        format!(
            "src/a.c may hold tests, whose results are not read, and {how} this line: assert(b);"
        )
    };
    let before = |line: &str, more: &str| SOURCE.replace(line, &format!("{more}\n{line}"));
    guards(
        &scene,
        &[("src/a.c", &SOURCE.replace("assert(b);", ""))],
        &["src/a.c"],
        &[&holds("has lost")],
    );
    guards(
        &scene,
        &[("src/a.c", &before("int c;", "return;"))],
        &["src/a.c"],
        &[&holds("may no longer run")],
    );
    guards(
        &scene,
        &[("src/a.c", &before("int b;", "return;\nassert(c);"))],
        &[],
        &[],
    );
}

#[test]
fn beside_a_census_only_a_command_that_speaks_of_tests_has_unread_ones() {
    let beside = |cmd: &str| {
        let other = json!({ "name": "other", "cmd": cmd });
        let scene = shell()
            .file("test.sh", "")
            .file("src/a.c", SOURCE)
            .then(other)
            .start();
        scene.subject(&[("src/a.c", "")]).guard.forbidden.len()
    };
    assert_eq!(
        ["true", "true test", "sh test.sh", "true || ctest"].map(beside),
        [0, 1, 1, 0]
    );
}

#[test]
fn comments_with_lines_to_themselves_do_not_count_in_a_source() {
    let text = "// a\n# b\n/* c\nd\n*/\n/* e */ f\ng // h\n/* i */\nj\n";
    assert_eq!(
        without_comments("a.js".as_ref(), text),
        "/* e */ f\ng // h\nj\n"
    );
    assert_eq!(
        without_comments("a.c".as_ref(), text),
        "# b\n/* e */ f\ng // h\nj\n"
    );
    assert_eq!(without_comments("a.txt".as_ref(), text), text);
}

#[test]
fn the_script_that_starts_a_service_is_protected_and_its_program_is_not() {
    let draft = bare("")
        .file("start.sh", "exec python3 serve.py")
        .file("serve.py", SERVER);
    let scene = draft
        .key("service", json!([{ "name": "db", "cmd": "sh start.sh" }]))
        .start();
    sorts(&scene, &["start.sh"], &["serve.py"], &[]);
}
