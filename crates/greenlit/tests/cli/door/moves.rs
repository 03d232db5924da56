//! A repository that is moved keeps all that is stored for it. A copy or a clone gets none of that.

use greenlit_testkit::World;
use greenlit_testkit::board::{Board, plain};
use greenlit_testkit::crew::Crew;
use serde_json::json;

use crate::{FIX, job, signed, text, world};

fn go_to(world: &mut World, folder: &str) {
    world.repo = world.root.join(folder);
}

#[test]
fn runs_tasks_worktrees_and_the_job_file_follow_a_repository() {
    for is_registered in [true, false] {
        let mut crew = Crew::new(env!("CARGO_BIN_EXE_greenlit"), None);
        crew.job = crew.repo.join("job.json");
        crew.sign_job(Crew::job(json!({ "command": ["sh", "-c", "touch src/$(date +%s%N)"], "close": [{ "name": "d", "kind": "diff", "changed": true }] })));
        let run = crew.run().ends("green");
        let waiting = crew.add(None, "Waits", "", &[]);
        crew.task(&["run", &waiting]).is("awaiting_owner");
        let claimed = crew.add(None, "Claimed", "", &[]);
        crew.task(&["claim", &claimed]).is("in_progress");
        if !is_registered {
            // As a greenlit that kept no such file has left it.
            crew.sh("rm ../state/repositories.json");
        }
        crew.sh("mkdir ../far; mv ../repo ../far/away");
        go_to(&mut crew, "far/away");

        assert_eq!(
            crew.greenlit(&["runs", "--json"])
                .exits(0)
                .json()
                .as_array()
                .unwrap()
                .len(),
            2
        );
        crew.greenlit(&["rerun", text(&run["run"]), "-m", "More", "--json"])
            .ends("green");
        crew.greenlit(&["accept", text(&run["run"])]).exits(0);
        crew.task(&["approve", &waiting]).is("completed");
        crew.in_worktree(&claimed, "echo a >src/a; git status");
        crew.task(&["commit", &claimed, "src", "-m", "A"])
            .is("in_progress");
        assert_eq!(crew.sh("git ls-files src | wc -l"), "3");
    }
}

#[test]
fn a_project_goes_on_after_its_repository_and_its_plan_have_moved() {
    let mut board = Board::new(env!("CARGO_BIN_EXE_greenlit"), None);
    // Its branches then have the other kind of name.
    board.sh("git branch greenlit; mkdir ../old; mv ../job ../repo ../old");
    go_to(&mut board, "old/repo");
    board.job = board.root.join("old/job/job.json");
    board.plan = board.job.with_file_name("plan.md").to_str().unwrap().into();
    board.sign_plan("autoAdvance: 2h", &[&[plain("a", &[])], &[plain("b", &[])]]);
    board
        .project(&["run"])
        .stands(0, "complete: a merged | pending: b pending");
    board.sh("cd ../..; mv old new");
    go_to(&mut board, "new/repo");
    let sql = "UPDATE projects SET body = json_set(body, '$.roundEnded', '2020-01-01T00:00:00Z')";
    rusqlite::Connection::open(board.state.join("tasks.db"))
        .unwrap()
        .execute(sql, [])
        .unwrap();
    let project = board
        .project(&["run"])
        .stands(0, "complete: a merged | complete: b merged");
    assert_eq!(project["branch"], "greenlit-project-p");
    board
        .task(&["approve", text(&project["task"])])
        .is("completed");
    assert_eq!(board.sh("cat src/a src/b"), "ok\nok");
}

#[test]
fn the_schedule_finds_a_repository_whose_folder_above_was_renamed() {
    let mut world = world();
    world.sh("mkdir ../old; mv ../job ../repo ../old");
    go_to(&mut world, "old/repo");
    world.job = world.root.join("old/job/job.json");
    world.write_job(job(
        FIX,
        json!({ "cadence": { "unit": "day", "every": 1 } }),
    ));
    world
        .greenlit(&["job", "add", world.job_path(), "--yes"])
        .exits(0);
    go_to(&mut world, "home");
    world.sh("mv ../old ../new");
    world
        .greenlit(&["tick"])
        .exits(0)
        .says("new/repo")
        .says("opened");
}

#[test]
fn a_copy_and_a_clone_inherit_no_grant() {
    for is_registered in [true, false] {
        let mut world = signed(FIX, json!({}));
        let run = world.run().ends("green");
        if !is_registered {
            world.sh("rm ../state/repositories.json");
        }
        world.sh("cp -a . ../copy; git clone -q . ../clone; mkdir ../far; mv ../repo ../far/away");
        go_to(&mut world, "clone");
        world.sh(&format!(
            "git switch -q {}; git switch -q main",
            text(&run["branch"])
        ));
        for folder in ["copy", "clone"] {
            go_to(&mut world, folder);
            world.run().ends("unapproved-spec");
        }
        go_to(&mut world, "far/away");
        world.greenlit(&["accept", "last"]).exits(0);
        world.run().ends("already-green");
    }
}

#[test]
fn a_new_clone_at_the_same_path_takes_its_place_and_each_keeps_its_own_runs() {
    let mut world = signed(FIX, json!({}));
    let old = world.run().ends("green");
    world.sh("cd ..; mkdir far; mv repo far/away; git clone -q far/away repo");
    let new = world.run().ends("green");
    for (folder, run) in [("far/away", old), ("repo", new)] {
        go_to(&mut world, folder);
        world.greenlit(&["accept", "last"]).exits(0);
        assert_eq!(world.sh("git rev-parse main"), run["commit"]);
    }
}

#[test]
fn a_move_to_another_disk_takes_a_persons_word() {
    let mut world = signed(FIX, json!({}));
    let run = world.run().ends("green");
    world.sh("cp -a . ../elsewhere");
    go_to(&mut world, "elsewhere");
    world
        .greenlit(&["moved", "../repo"])
        .exits(2)
        .says("this is a copy");
    world
        .greenlit(&["moved", "../nowhere"])
        .exits(2)
        .says("knows no repository");
    world.sh("rm -rf ../repo");
    world
        .greenlit(&["rerun", text(&run["run"]), "-m", "Again"])
        .exits(2)
        .says("greenlit moved");
    world.greenlit(&["accept", text(&run["run"])]).exits(0);
    world.run().ends("unapproved-spec");
    world.greenlit(&["moved", "../repo"]).exits(0);
    assert_eq!(
        world.greenlit(&["show", "last", "--json"]).json()["run"],
        run["run"]
    );
    world.run().ends("already-green");
}

#[test]
fn a_plain_folder_takes_its_runs_along() {
    let mut world = world();
    world.sh("rm -rf .git");
    world.sign_job(job(FIX, json!({})));
    world.run().ends("green");
    world.sh("mv ../repo ../renamed");
    go_to(&mut world, "renamed");
    world.greenlit(&["gc"]).exits(0);
    world.greenlit(&["accept", "last"]).exits(0);
    assert_eq!(world.sh("cat src/answer"), "42");
}

#[test]
fn a_link_at_the_old_place_hides_no_move() {
    for (how, is_told) in [
        ("mv repo far/repo", false),
        ("cp -a repo far; rm -rf repo", true),
    ] {
        let mut crew = Crew::new(env!("CARGO_BIN_EXE_greenlit"), None);
        let task = crew.add(None, "Waits", "", &[]);
        crew.sh(&format!("cd ..; mkdir far; {how}; ln -s far/repo repo"));
        go_to(&mut crew, "far/repo");
        if is_told {
            crew.greenlit(&["moved", "../../repo"]).exits(0);
        }
        crew.task(&["status", &task]).is("pending");
    }
}

#[test]
fn a_plain_folders_green_outlasts_git_init_a_move_to_another_disk_and_gc() {
    let mut world = world();
    world.sh("rm -rf .git");
    world.sign_job(job(FIX, json!({})));
    let run = world.run().ends("green");
    world.sh("git init -q; git add -A; git commit -qm first");
    world.greenlit(&["runs"]).exits(0);
    world.sh("cd ..; cp -a repo away; rm -rf repo");
    go_to(&mut world, "away");
    world.greenlit(&["moved", "../repo"]).exits(0);
    world.greenlit(&["gc"]).exits(0);
    world.greenlit(&["accept", text(&run["run"])]).exits(0);
    assert_eq!(world.sh("cat src/answer"), "42");
}
