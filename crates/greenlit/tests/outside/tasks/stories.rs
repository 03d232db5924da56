//! Two long stories that hold on every forge.

use std::collections::BTreeSet;

use greenlit_testkit::crew::Crew;
use greenlit_testkit::text;
use rustix::process::Signal;
use serde_json::{Value, json};

pub fn a_tree_reaches_the_main_line_through_every_mishap(crew: &Crew) {
    let forge = crew.forge();
    let main = crew.tip("main");
    crew.team(&[("qa", "person"), ("reviewer", "person"), ("ci", "required")]);
    let [qa, reviewer] = ["qa", "reviewer"].map(|role| crew.token(role, role));
    let root = crew.add(None, "The release", "", &[]);
    let cell = crew.add(Some(&root), "The list", "", &[]);
    let one = crew.add(
        Some(&cell),
        "Add one",
        "echo first one >src/list",
        &["--criteria", "It says one"],
    );
    let two = crew.add(Some(&cell), "Add two", "echo first two >src/list", &[]);
    let three = crew.add(
        Some(&cell),
        "Add three",
        "grep one src/list >src/three",
        &["--after", &one],
    );

    let run = crew.task(&["run", &root]).is("pending");
    assert_eq!(run["waiting"][0]["missing"], json!([one]));
    assert_eq!(
        [&one, &two, &three].map(|id| crew.status(id)["status"].clone()),
        ["awaiting_qa", "awaiting_qa", "pending"]
    );
    assert_eq!(
        forge.pulls()[0]["title"],
        format!("[TASK-{root}:{one}] Add one")
    );

    // QA sends one back, and its findings reach the next run.
    crew.task_as(&qa, &["fail", &one, "-m", "DO: echo checked >src/checked"])
        .is("needs_revision");
    crew.task(&["run", &root]).is("pending");
    assert!(
        forge
            .comments(1)
            .iter()
            .any(|comment| comment.contains("Changes requested"))
    );

    // greenlit dies after the forge has merged, and before it has heard so.
    let hold = forge.hold_next_merge();
    let dying = greenlit_testkit::Running::start(
        crew.binary()
            .env("GREENLIT_TOKEN", &qa)
            .args(["task", "pass", &one]),
    );
    hold.wait();
    dying.signal(Signal::KILL);
    assert_eq!(dying.wait().code, None);
    drop(hold);

    // The other leaf now conflicts, and the worker resolves that.
    crew.task_as(&qa, &["pass", &two])
        .is_set_back("needs_revision");
    crew.task(&["run", &root]).is("pending");
    assert_eq!(crew.status(&one)["landed"]["judged"], true);
    for leaf in [&two, &three] {
        crew.task_as(&qa, &["pass", leaf]).is("completed");
    }

    crew.task(&["run", &root]).is("pending");
    crew.task_as(
        &reviewer,
        &["pr-fail", &cell, "-m", "DO: echo reviewed >src/reviewed"],
    )
    .is("needs_revision");
    for (id, after) in [(&cell, "completed"), (&root, "awaiting_owner")] {
        crew.task(&["run", &root]).exits(0);
        let head = crew.tip(text(&crew.status(id)["branch"]));
        assert_eq!(
            forge.statuses(&head),
            [("greenlit".to_owned(), "success".to_owned())]
        );
        crew.task_as(&reviewer, &["pr-pass", id])
            .is_refused("NO_CI");
        forge.set_ci(&head, "build", "success");
        crew.task_as(&reviewer, &["pr-pass", id]).is(after);
    }
    assert_eq!(crew.tip("main"), main);
    let done = crew.task(&["approve", &root]).is("completed");

    assert_eq!(
        done["landed"],
        json!({ "commit": crew.tip("main"), "judged": true })
    );
    let files = ["list", "three", "checked", "reviewed"]
        .map(|name| crew.file("main", &format!("src/{name}")));
    assert_eq!(
        files,
        ["first two\nfirst one", "first one", "checked", "reviewed"]
    );
    let pulls = forge.pulls();
    assert_eq!(
        pulls
            .iter()
            .map(|pull| text(&pull["state"]))
            .collect::<Vec<_>>(),
        ["merged"; 5]
    );
    assert_eq!(
        pulls
            .iter()
            .map(|pull| text(&pull["head"]))
            .collect::<BTreeSet<_>>()
            .len(),
        5
    );
    assert!(text(&pulls[3]["body"]).contains(text(&crew.status(&one)["pr"]["url"])));
    crew.greenlit(&["verify", &crew.tip("main")]).exits(0);
    assert_eq!(crew.records_holding(&forge.token()), "");
    assert_eq!(
        crew.sh("git branch --list 'greenlit/task/*'; git status --porcelain; git rev-parse HEAD"),
        main
    );
}

pub fn hotfixes_cascade_and_work_is_promoted(crew: &Crew) {
    let ladder = |args: &[&str], code| {
        crew.greenlit(&[&["ladder"], args, &["--json"]].concat())
            .exits(code)
            .json()["steps"]
            .clone()
    };
    let states = |steps: &Value| {
        steps
            .as_array()
            .unwrap()
            .iter()
            .map(|step| format!("{} {}", text(&step["base"]), text(&step["status"])))
            .collect::<Vec<_>>()
    };
    crew.push("staging", "echo staged >src/staged");
    crew.push("prod", "echo fixed >src/hotfix");
    ladder(
        &["set", "main", "staging", "prod", "--job", crew.job_path()],
        0,
    );

    let main = crew.tip("main");
    let steps = ladder(&["sync"], 0);
    assert_eq!(states(&steps), ["staging completed", "main awaiting_owner"]);
    assert_eq!(
        (crew.file("staging", "src/hotfix"), crew.tip("main")),
        ("fixed".into(), main)
    );
    assert_eq!(ladder(&["sync"], 0)[0]["task"], steps[1]["task"]);
    crew.task(&["approve", text(&steps[1]["task"])])
        .is("completed");
    assert_eq!(
        (crew.file("main", "src/hotfix"), ladder(&["sync"], 0)),
        ("fixed".into(), json!([]))
    );

    // A conflict makes one task with one pull request, however often it is met.
    crew.push("staging", "echo staging >>src/list");
    crew.push("prod", "echo prod >>src/list");
    let staging = crew.tip("staging");
    let stopped = ladder(&["sync"], 1);
    assert_eq!(
        (states(&stopped), crew.tip("staging")),
        (vec!["staging needs_revision".into()], staging)
    );
    assert_eq!(ladder(&["sync"], 1)[0]["pr"], stopped[0]["pr"]);
    let id = text(&stopped[0]["task"]);
    assert_eq!(
        crew.task(&["run", id]).is("awaiting_owner")["pr"],
        stopped[0]["pr"]
    );
    assert_eq!(states(&ladder(&["sync"], 0)), ["staging awaiting_owner"]);
    crew.task(&["approve", id]).is("completed");
    crew.task(&["approve", text(&ladder(&["sync"], 0)[0]["task"])])
        .is("completed");
    assert_eq!(crew.file("main", "src/list"), "first\nprod\nstaging");

    // Work goes into the head rung, and up only by the owner's hand.
    let id = crew.add(None, "A feature", "echo new >src/feature", &[]);
    assert_eq!(
        crew.task(&["run", &id]).is("awaiting_owner")["base"],
        "main"
    );
    crew.task(&["approve", &id]).is("completed");
    for rung in ["staging", "prod"] {
        let before = crew.tip(rung);
        let steps = ladder(&["promote"], 0);
        assert_eq!(
            (states(&steps), crew.tip(rung)),
            (vec![format!("{rung} awaiting_owner")], before)
        );
        crew.task(&["approve", text(&steps[0]["task"])])
            .is("completed");
    }
    assert_eq!(crew.file("prod", "src/feature"), "new");
    assert_eq!(
        [ladder(&["promote"], 0), ladder(&["sync"], 0)],
        [json!([]), json!([])]
    );
    crew.hosted
        .iter()
        .for_each(|forge| assert_eq!(forge.pulls().len(), 7));
}
