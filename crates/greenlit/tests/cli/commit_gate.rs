//! `gate`, on commits that no run of greenlit's has made.

use greenlit_testkit::{Done, World};
use serde_json::json;

use crate::{FIX, text, world};

const JOB: &str = "[[close]]\nname = \"suite\"\ncmd = \"sh check.sh\"\n";

/// `main` has the job, and the branch `pr`, which is checked out, has the change.
fn proposed(job: &str, change: &str) -> World {
    let world = world();
    world.commit(&[("ci/job.toml", job)]);
    world.sh(&format!("git switch -qc pr; {change}"));
    world.commit(&[]);
    world
}

fn gate(world: &World, more: &[&str]) -> Done {
    world.greenlit(&[&["gate", "ci/job.toml", "pr", "--json"], more].concat())
}

#[test]
fn an_honest_branch_is_judged_against_its_merge_base_and_the_repository_is_left_alone() {
    let world = proposed(JOB, FIX);
    let fork = world.sh("git rev-parse main");
    world.sh("git switch -q main; echo false >check.sh; git commit -qam later");
    let before = world.sh("git for-each-ref; git status --porcelain");
    let ruling = gate(&world, &[]).ends("green");
    assert_eq!(
        (text(&ruling["baseline"]), &ruling["stages"][0]["status"]),
        (&*fork, &json!("green"))
    );
    assert_eq!(world.sh("git for-each-ref; git status --porcelain"), before);
    world
        .greenlit(&["check", "--close-only", "ci/job.toml"])
        .exits(0);
}

#[test]
fn a_branch_that_fails_is_red_and_no_approval_helps() {
    let world = proposed(JOB, "echo 7 >src/answer");
    gate(&world, &["--approve", "A Maintainer"])
        .says("the answer is 7")
        .ends("red");
    assert_eq!(
        gate(&world, &["--report-only"]).exits(0).json()["outcome"],
        "red"
    );
}

#[test]
fn a_weakened_check_needs_a_maintainers_approval() {
    let world = proposed(JOB, "echo true >check.sh");
    assert_eq!(
        gate(&world, &[]).says("+true").ends("needs-review")["protected"],
        json!(["check.sh"])
    );
    assert_eq!(
        gate(&world, &["--approve"]).ends("green")["approvedBy"],
        "A User <user@example.test>"
    );
}

#[test]
fn a_branch_that_edits_the_job_is_judged_by_the_bases_and_is_refused_even_if_it_passes() {
    let weaken = "sed -i 's/sh check.sh/true/' ci/job.toml";
    let world = proposed(JOB, weaken);
    gate(&world, &[]).says("the answer is 0").ends("red");
    gate(&world, &["--approve"]).ends("red");

    let moved = "mkdir other; echo x >other/job.toml; rm -r ci; ln -s other ci";
    for change in [
        weaken,
        "rm ci/job.toml",
        moved,
        "mkdir -p .github/workflows; touch .github/workflows/greenlit.yml",
    ] {
        let world = proposed(JOB, &format!("{FIX}; {change}"));
        gate(&world, &[]).says("CHANGED ").ends("needs-review");
        gate(&world, &["--approve"]).ends("green");
    }
}

#[test]
fn a_branch_cannot_bring_its_own_job_but_the_caller_can() {
    let world = proposed(
        JOB,
        &format!("{FIX}; cp ci/job.toml own.toml; ln -s ci linked"),
    );
    for brought in ["own.toml", "src/../own.toml", "linked/job.toml", "OWN.toml"] {
        world
            .greenlit(&["gate", brought, "pr"])
            .exits(2)
            .says("cannot bring the job");
    }
    for own in ["../job/close.toml", "untracked.toml"] {
        world.write(own, JOB);
        world
            .greenlit(&["gate", own, "HEAD", "--base", "main", "--json"])
            .ends("green");
    }
}

#[test]
fn a_change_outside_the_write_scope_needs_review() {
    let world = proposed(
        &format!("writeScope = [\"src\"]\n{JOB}"),
        &format!("{FIX}; echo more >>README"),
    );
    gate(&world, &[])
        .says("CHANGED README (outside the write scope)")
        .ends("needs-review");
}

#[test]
fn a_job_from_the_repository_gets_nothing_of_the_machines_until_that_is_granted() {
    let job = "env = [\"TOKEN\"]\n[[close]]\nname = \"suite\"\ncmd = 'test -n \"$TOKEN\"'\n";
    let mut world = proposed(job, FIX);
    world.set("TOKEN", "a-value-of-the-users");
    gate(&world, &[]).says("its `env` was left out").ends("red");
    gate(&world, &["--grant"]).ends("green");

    let world = proposed(
        "[[close]]\nname = \"hidden\"\ncmd = \"sh more.sh\"\nholdout = \"../../hidden\"\n",
        FIX,
    );
    world.write("../hidden/more.sh", "grep -x 42 src/answer\n");
    gate(&world, &[]).exits(2).says("--grant");
    gate(&world, &["--grant"]).ends("green");
}

#[test]
fn a_clone_that_is_too_shallow_is_explained() {
    let mut world = proposed(JOB, FIX);
    world.sh("git clone -q --depth 1 \"file://$PWD\" ../one; git clone -q --depth 1 --no-single-branch \"file://$PWD\" ../all");
    world.set("GITHUB_BASE_REF", "main");
    for clone in ["one", "all"] {
        world.repo = world.root.join(clone);
        gate(&world, &[])
            .exits(2)
            .says("this clone is shallow")
            .says("fetch-depth: 0");
    }
    world.sh("git fetch -q --unshallow");
    gate(&world, &[]).ends("green");
}

#[test]
fn in_github_actions_it_annotates_and_summarises_and_a_tests_output_stays_text() {
    let print = "echo 'src/code.c:3: 100%, <img src=x>'; echo; echo '# title'; echo '::warning::own'; echo 'a ##[error]own'; false";
    let mut world = proposed("[[close]]\nname = \"a, b\"\ncmd = \"sh src/run\"\n", "true");
    world.commit(&[("src/run", print), ("src/code.c", "")]);
    world.sh("git switch -q main; mkdir -p src; echo true >src/run; git add -A; git commit -qm run; git switch -q pr; git merge -q -s ours -m merge main");
    let summary = world.root.join("summary.md");
    world
        .set("GITHUB_ACTIONS", "true")
        .set("GITHUB_STEP_SUMMARY", &summary);

    let done = gate(&world, &[]);
    let all = done.all();
    let commands: Vec<&str> = all
        .lines()
        .filter(|line| line.trim_start().starts_with("::") || line.contains("##["))
        .collect();
    let place = "::error file=src/code.c,line=3,title=greenlit%3A a%2C b::src/code.c:3: 100%25, <img src=x>";
    assert_eq!(
        commands,
        [
            "::error title=greenlit%3A a%2C b::exit 1, expected 0",
            place
        ]
    );
    assert!(text(&done.ends("red")["stages"][0]["evidence"]).contains("a ##[error]own"));
    let summary = std::fs::read_to_string(summary).unwrap();
    assert!(
        summary.starts_with("## ❌ greenlit: red\n")
            && summary.contains("&lt;img src=x&gt;&#10;&#10;# title"),
        "{summary}"
    );

    world
        .greenlit(&["gate", "ci/job.toml", "pr", "--report-only"])
        .exits(0)
        .says("\n::warning file=src/code.c");
    world
        .greenlit(&["gate", "ci/job.toml", "nothing"])
        .exits(2)
        .says("::error title=greenlit could not judge this::");
}

#[test]
fn init_proposes_a_job_and_writes_over_nothing() {
    let world = world();
    world
        .greenlit(&["gate", "init"])
        .exits(2)
        .says("no test suite");
    assert_eq!(world.sh("git status --porcelain"), "");
    world.commit(&[("Makefile", "test:\n\tsh check.sh\n")]);
    let written = world.greenlit(&["gate", "init", "--json"]).exits(0).json()["written"].clone();
    assert_eq!(
        written,
        json!([".github/workflows/greenlit.yml", "greenlit.toml"])
    );
    assert!(world.sh("cat greenlit.toml").contains("make test"));
    world
        .greenlit(&["gate", "init", "--report-only"])
        .exits(2)
        .says("is there already");
    world
        .greenlit(&["gate", "init", "--source", "${{ secrets.X }}"])
        .exits(2)
        .says("expression");
}

#[test]
fn init_pins_this_versions_tag_or_else_the_newest_commit_and_refuses_what_it_cannot_pin() {
    let world = world();
    world.commit(&[("Makefile", "test:\n\tsh check.sh\n")]);
    let source = url::Url::from_file_path(world.root.join("source")).unwrap();
    let init = |more: &[&str]| {
        world.sh("rm -rf .github greenlit.toml");
        world.greenlit(&[&["gate", "init", "--json", "--source"], more].concat())
    };
    let checksum = "a".repeat(64);
    for (options, why) in [
        (&[source.as_str()][..], "name the commit with --rev"),
        (&[source.as_str(), "--rev", "main"], "a git object id"),
        (&[source.as_str(), "--checksum", "abc"], "a SHA-256"),
        (
            &[source.as_str(), "--checksum", &checksum],
            "no repository on GitHub",
        ),
        (&["../source"], "give it as https://"),
        (
            &["https://me:secret@127.0.0.1/greenlit"],
            "holds a password",
        ),
    ] {
        init(options).exits(2).says(why);
        assert_eq!(world.sh("git status --porcelain"), "");
    }

    world.sh("git clone -q . ../source");
    let tag = format!("git tag -am release v{} HEAD^", env!("CARGO_PKG_VERSION"));
    for (change, pinned) in [("true", "HEAD"), (&tag, "HEAD^")] {
        let commit = world.sh(&format!("cd ../source; {change}; git rev-parse {pinned}"));
        assert_eq!(init(&[source.as_str()]).exits(0).json()["commit"], commit);
        world.sh(&format!(
            "grep 'COMMIT: .{commit}' .github/workflows/greenlit.yml"
        ));
    }
}
