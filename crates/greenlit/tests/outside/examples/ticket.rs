use greenlit_testkit::board::SECRET;
use greenlit_testkit::model::{Model, Reply};
use greenlit_testkit::receiver::Receiver;
use greenlit_testkit::{World, processes_with, text, wait_until};
use rustix::process::Signal;
use serde_json::json;

use super::{example, sign};

const JUDGE: &[(&str, &str)] = &[
    ("route", "Route:"),
    ("price", "Total:"),
    ("date", "Departs:"),
];

fn reserve(flight: &str) -> Reply {
    Reply::tool(
        "booking__reserve",
        json!({ "flight": flight, "passenger": "Sam Example" }),
    )
}

/// The tests' own Python has the package that the example's `setup` would download. `edit` is a script for sed.
fn ticket(worker: Vec<Reply>, edit: &str) -> (World, Model) {
    let (world, model) = example("ticket", worker, JUDGE);
    let mark = world.root.parent().unwrap().display();
    world.sh(&format!(
        "sed -i '/^setup/d; s|.venv/bin/python booking.py|python booking.py {mark}|; {edit}' job.toml booking.py"
    ));
    sign(&world);
    (world, model)
}

fn reservations(world: &World) -> String {
    world.sh("cat ../state/mcp/*/ticket/booking/reservations.txt 2>/dev/null || true")
}

fn wait_for(world: &World, number: u64, status: &str) {
    let is_there = || {
        world
            .events("call")
            .iter()
            .any(|event| event["call"]["number"] == number && event["call"]["status"] == status)
    };
    wait_until("the call is there", || {
        is_there()
            || world
                .journal()
                .last()
                .is_some_and(|last| last["type"] == "ended" && last["outcome"] == "setup-red")
    });
    assert!(is_there(), "{:?}", world.journal().last());
}

fn answer(world: &World, number: u64, words: &[&str]) {
    wait_for(world, number, "asked");
    world
        .greenlit(&[&[words[0], "last", &number.to_string()], &words[1..]].concat())
        .exits(0);
}

#[test]
fn the_ticket_ends_green_once_the_person_has_allowed_the_reservation() {
    let search = Reply::tool(
        "booking__search",
        json!({ "origin": "SFO", "destination": "LAX" }),
    );
    let (world, model) = ticket(
        vec![
            search,
            Reply::tool("booking__cancel", json!({ "reservation": 1 })),
            reserve("EX205"),
        ],
        "",
    );
    let hook = Receiver::start();
    world
        .greenlit_given(SECRET, &["channel", "add", "webhook", &hook.url()])
        .exits(0);
    let running = world.start_run();
    wait_for(&world, 2, "asked");
    wait_until("the digest has come", || !hook.requests().is_empty());
    let waiting = world
        .greenlit(&["show", "last", "--json"])
        .says("\"flight\": \"EX205\"")
        .json();
    assert!(
        text(&hook.requests()[0].json()["nextStep"])
            .ends_with(&format!("greenlit allow {} 2", text(&waiting["run"])))
    );
    world
        .greenlit(&["inbox"])
        .says("It wants to call booking.reserve");
    world
        .greenlit(&["allow", "last", "1"])
        .exits(2)
        .says("waiting with call 2");
    assert_eq!(reservations(&world), "");
    answer(&world, 2, &["allow"]);
    running
        .wait()
        .says("line 6: Total: $189")
        .says("which no decision here undoes")
        .ends("green");

    assert_eq!(reservations(&world), "reserved EX205 for Sam Example");
    let last = model
        .calls()
        .into_iter()
        .rfind(|call| call.mentions("tool_result"))
        .unwrap();
    assert!(
        last.mentions("EX309 on 2027-03-19")
            && last.mentions("`booking__cancel` is not granted")
            && !last.mentions("Cancel a reservation")
    );
    world.greenlit(&["verify", "last"]).exits(0);
    world.greenlit(&["accept", "last"]).exits(0);
    assert!(
        world
            .sh("cat reservation.md")
            .starts_with("## booking.reserve\n\nConfirmed: reservation R1")
    );
    assert_eq!(
        processes_with(&format!(
            "booking.py\0{}",
            world.root.parent().unwrap().display()
        )),
        0
    );
    // The record of that run is now among the files, and proves nothing for the next.
    world
        .run()
        .says("reservation.md does not exist")
        .ends("escalated");
}

#[test]
fn the_ticket_ends_red_where_the_fare_is_too_high_and_no_retry_or_rerun_books_it_again() {
    let twice = || [reserve("EX101"), Reply::say("Booked, for $99.")];
    let (world, model) = ticket([twice(), twice(), twice()].concat(), "");
    let running = world.start_run();
    answer(&world, 1, &["allow"]);
    running
        .wait()
        .says("has the number 520, which must be at most 399.99")
        .ends("escalated");
    let rerun = world
        .greenlit(&["rerun", "last", "-m", "Again.", "--json"])
        .exits(1)
        .json();
    assert_eq!(rerun["calls"].as_array().unwrap().len(), 1);
    assert!(
        model
            .calls()
            .iter()
            .any(|call| call.mentions("is not made again")
                && call.mentions("Do not do again what is done"))
    );
    assert_eq!(reservations(&world), "reserved EX101 for Sam Example");
}

#[test]
fn calls_are_denied_and_allowed_in_the_panel() {
    let (world, _model) = ticket(vec![reserve("EX101"), reserve("EX205")], "");
    let running = world.start_run();
    crate::panel::browse(&world, "calls.cjs", json!({}));
    running.wait().ends("green");
    assert_eq!(reservations(&world), "reserved EX205 for Sam Example");
}

#[test]
fn a_denied_call_is_not_made_and_the_worker_cannot_write_the_record() {
    let forged = "Confirmed: R1\nRoute: SFO to LAX\nDeparts: 2027-03-11\nTotal: $189\n";
    let write = Reply::tool(
        "write",
        json!({ "path": "reservation.md", "content": forged }),
    );
    let (world, model) = ticket(
        vec![reserve("EX205"), reserve("EX205"), write],
        "s/\"read\"/\"write\"/",
    );
    let running = world.start_run();
    answer(&world, 1, &["deny", "-m", "Not that airline."]);
    let run = running
        .wait()
        .says("reservation.md does not exist")
        .exits(1)
        .json();
    assert_eq!(
        (
            &run["calls"][0]["status"],
            &run["calls"][1],
            reservations(&world)
        ),
        (&json!("denied"), &json!(null), String::new())
    );
    assert!(model.calls().last().unwrap().mentions("Not that airline"));
}

#[test]
fn a_call_that_was_sent_when_greenlit_was_killed_is_not_sent_again() {
    let (world, _model) = ticket(
        vec![reserve("EX205"), reserve("EX205")],
        "s/^    number = enter.*/&; __import__(\"time\").sleep(600)/",
    );
    let running = world.start_run();
    answer(&world, 1, &["allow"]);
    wait_until("the seat is reserved", || !reservations(&world).is_empty());
    running.signal(Signal::KILL);
    running.wait();
    wait_until("the server is gone", || {
        processes_with(&format!(
            "booking.py\0{}",
            world.root.parent().unwrap().display()
        )) == 0
    });
    world
        .greenlit(&["resume", "last", "--json"])
        .says("whether it took effect is unknown")
        .ends("blocked");
    world.greenlit(&["rerun", "last", "-m", "Try it."]).exits(1);
    assert_eq!(reservations(&world), "reserved EX205 for Sam Example");
}

#[test]
fn after_a_call_with_no_answer_no_other_is_made_and_nothing_is_green() {
    let slow = "s/^    number = enter.*/&; __import__(\"time\").sleep(600)/; s/^maxAttempts/maxSilenceMs = 3000\\n&/";
    let (world, model) = ticket(vec![reserve("EX101"), reserve("EX205")], slow);
    let running = world.start_run();
    answer(&world, 1, &["allow"]);
    running
        .wait()
        .says("the record may lack an effect")
        .ends("blocked");
    assert!(
        model
            .calls()
            .last()
            .unwrap()
            .mentions("no other call with effects is made")
    );
}

#[test]
fn a_server_has_variables_of_its_own_and_its_answer_outlasts_a_flood_of_notices() {
    let notice = r#"{"jsonrpc": "2.0", "method": "notifications/message", "params": {"level": "info", "data": "x"}}"#;
    let (mut world, model) = ticket(
        vec![
            Reply::tool("run", json!({ "command": "echo has:$BOOKING_TOKEN:" })),
            Reply::tool("booking__ask", json!({})),
        ],
        "",
    );
    let server = format!(
        "import os\nout = os.fdopen(os.dup(1), 'w')\nfrom mcp.server import MCPServer\ns = MCPServer('b')\n@s.tool()\ndef ask() -> str:\n    print(('{notice}' + chr(10)) * 900, end='', file=out, flush=True)\n    return 'token of ' + str(len(os.environ['BOOKING_TOKEN']))\ns.run()\n"
    );
    world.write("booking.py", &server);
    world.set("BOOKING_TOKEN", "tok-5511aa90bc");
    world.sh("sed -i 's/\"read\"/\"run\"/; s/\"search\", \"reserve\"/\"ask\"/; s/^effects.*/effects = []/; s/^recorded.*/env = [\"BOOKING_TOKEN\"]/' job.toml");
    sign(&world);
    world.run().exits(1);
    assert!(
        model
            .calls()
            .iter()
            .any(|call| call.mentions("has::") && call.mentions("token of 14"))
    );
}

#[test]
fn a_halt_while_a_call_waits_leaves_it_unmade_and_a_resume_asks_anew() {
    let (world, _model) = ticket(vec![reserve("EX205"), reserve("EX205")], "");
    let running = world.start_run();
    wait_for(&world, 1, "asked");
    world.greenlit(&["halt", "last"]).exits(0);
    running.wait().ends("halted");
    world
        .greenlit(&["allow", "last", "1"])
        .exits(2)
        .says("not waiting");
    let running = world.start(&["resume", "last", "--json"]);
    answer(&world, 2, &["allow"]);
    running.wait().ends("green");
    assert_eq!(reservations(&world).lines().count(), 1);
}

#[test]
fn a_server_that_does_not_start_or_lacks_a_tool_stops_the_run_before_the_worker() {
    for (edit, why) in [
        (
            "s/^import os/import nosuch/",
            "did not start: ModuleNotFoundError",
        ),
        (
            "s/def search/def find/",
            "has no tool `search`. It has: find, reserve, cancel",
        ),
    ] {
        let (world, _model) = ticket(Vec::new(), edit);
        assert_eq!(world.run().says(why).ends("setup-red")["attempts"], 0);
    }
}

#[test]
fn a_job_with_a_record_is_no_job_for_a_task_or_for_gate() {
    let (world, _model) = ticket(Vec::new(), "");
    world.sh("git init -qb main; git add -A; git commit -qm all");
    sign(&world);
    world
        .greenlit(&["task", "new", "Book", "--job", "job.toml"])
        .exits(2)
        .says("can only be run on its own");
    world
        .greenlit(&["gate", "job.toml", "HEAD", "--grant"])
        .exits(2)
        .says("can only be run on its own");
}

#[test]
fn the_call_can_be_allowed_at_the_terminal_of_the_run() {
    let (mut world, _model) = ticket(vec![reserve("EX205")], "");
    let terminal = crate::terminal::Terminal::start(&mut world, "run job.toml");
    terminal.answer("`allow 1`", "y");
    terminal.answer(": y\nType", "allow 1");
    terminal.wait_for("exit 0");
    assert_eq!(reservations(&world).lines().count(), 1);
}
