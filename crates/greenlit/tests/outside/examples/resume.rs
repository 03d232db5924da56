use greenlit_testkit::model::Reply;
use greenlit_testkit::text;
use serde_json::json;

use super::{example, sign};

#[rustfmt::skip]
const JUDGE: &[(&str, &str)] = &[
    ("verb", "Built"), ("verb", "Cut"), ("verb", "Moved"), ("verb", "Trained"), ("verb", "Fixed"), ("verb", "Wrote"),
    ("measured", "%"), ("degree", "BA in"), ("degree", "BSc in"),
];
const EDITS: [(&str, &str); 5] = [
    ("Responsible for the", "Built the"),
    (
        "Helped with making invoices 40% faster",
        "Cut invoice time by 40%",
    ),
    ("Worked on tests", "Wrote 300 tests at Initech"),
    ("Did bug fixes", "Fixed bugs"),
    ("of work on", "spent on"),
];

fn edit((old, new): (&str, &str)) -> Reply {
    Reply::tool(
        "edit",
        json!({ "path": "resume.docx.txt", "old": old, "new": new }),
    )
}

#[test]
fn the_resume_ends_green_with_its_formatting_kept_and_its_new_facts_flagged() {
    let script = [Reply::tool("read", json!({ "path": "posting.pdf.txt" }))]
        .into_iter()
        .chain(EDITS.map(edit));
    let (world, model) = example("resume", script.collect(), JUDGE);
    sign(&world);
    let original = world.sh("cat resume.docx | wc -c; ls");
    let done = world
        .run()
        .says("before | Responsible for the billing service")
        .says("after  | Built the billing service");
    let run = done
        .says("NEW number on line 8: 300")
        .says("NEW name on line 8: Initech")
        .ends("green");
    assert!(
        model
            .calls()
            .iter()
            .any(|call| call.mentions("Example Corp is hiring"))
    );
    assert_eq!(
        (&run["changesTotal"], &run["leftOutTotal"]),
        (&json!(1), &json!(0))
    );
    assert!(text(&run["documents"][0]["before"]).contains("Worked on tests"));
    assert_eq!(world.sh("cat resume.docx | wc -c; ls"), original);
    world
        .greenlit(&["show", "last", "--diff"])
        .exits(0)
        .says("| Education");
    world.greenlit(&["verify", "last"]).exits(0);
    world.greenlit(&["accept", "last"]).exits(0);

    let read = "import docx\nfor p in docx.Document('resume.docx').paragraphs: print(p.style.name, p.text, [r.text for r in p.runs if r.bold])";
    world.write("../read.py", read);
    let seen = world.sh("python ../read.py; ls");
    assert!(
        seen.contains("List Bullet Built the billing service []")
            && seen.contains("years spent on payment systems. ['five years']"),
        "{seen}"
    );
    assert!(!seen.contains(".txt"));
}

#[test]
fn the_resume_ends_red_while_its_bullets_are_weak() {
    let vague = [
        ("Responsible for the", "The"),
        ("Helped with making", "Duty of making"),
        ("Worked on tests", "Tests"),
    ];
    let (world, model) = example("resume", vague.map(edit).into(), JUDGE);
    sign(&world);
    world
        .run()
        .says("active: the judge found 0, and 4 are needed")
        .ends("escalated");
    assert!(model.calls().last().unwrap().mentions("UNMET active"));
    world.greenlit(&["accept", "last"]).exits(2);
}

#[test]
fn an_agent_that_has_a_shell_edits_the_same_text_and_cannot_put_a_secret_in_it() {
    for (line, outcome, why) in [
        ("sed -i s/Worked/Insisted/", "green", "after  | Insisted on"),
        ("echo $API_TOKEN >>", "escalated", "SECRET IN"),
        (
            "printf 'a\\001\\n' >>",
            "escalated",
            "could not be written back",
        ),
    ] {
        let (mut world, _model) = example("resume", Vec::new(), JUDGE);
        world.set("API_TOKEN", "tok-81c0de77aa19").job = world.root.join("job/job.json");
        let close = json!([{ "name": "edited", "kind": "diff", "touches": ["resume.docx"] }]);
        let command = json!(["sh", "-c", format!("{line} resume.docx.txt")]);
        world.sign_job(json!({ "provider": "command", "command": command, "documents": ["resume.docx"], "env": ["API_TOKEN"], "close": close, "maxAttempts": 1 }));
        world.run().says(why).ends(outcome);
    }
}
