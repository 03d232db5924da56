//! Jobs that recur and travel: a month on a fake clock, 300 runs of one job, and the files that
//! other programs read.

use greenlit_testkit::{Running, World, installed, text, wait_until};
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};
use rustix::process::Signal;
use serde_json::{Value, json};

fn world() -> World {
    World::new(env!("CARGO_BIN_EXE_greenlit"), &[("src/answer", "0\n")])
}

fn job(name: &str, worker: &str, check: &str, more: Value) -> Value {
    let close = json!([{ "name": "check", "cmd": check }]);
    greenlit_testkit::overlaid(
        json!({ "job": name, "provider": "command", "command": ["sh", "-c", worker], "close": close, "maxAttempts": 1 }),
        more,
    )
}

/// In March 2027 New York's clocks go forward on the 14th. The machine sleeps from the 7th to the
/// 10th, every pass is a new process, and one is killed in mid-run. A command's cost is unknown, so
/// each run that calls one counts as its budget.
#[test]
fn a_month_of_three_jobs_gives_exactly_the_expected_runs_and_stays_under_the_caps() {
    let mut world = world();
    let library = world
        .tools(&["faketime"])
        .sh("faketime -f +0 sh -c 'echo $LD_PRELOAD'");
    world
        .set("TZ", "America/New_York")
        .set("DONT_FAKE_MONOTONIC", "1")
        .set("NO_FAKE_STAT", "1");
    let zone = TimeZone::get("America/New_York").unwrap();
    let gate = world.root.join("gate");
    let at = |time: &str| {
        format!("2027-{time}")
            .parse::<jiff::civil::DateTime>()
            .unwrap()
            .to_zoned_datetime(zone.clone())
            .unwrap()
            .timestamp()
    };
    let start = |time: Timestamp, args: &[&str]| {
        let ahead = format!("{:+}", time.duration_since(Timestamp::now()).as_secs() + 1);
        Running::start(
            world
                .binary()
                .env("LD_PRELOAD", &library)
                .env("FAKETIME", ahead)
                .args(args),
        )
    };
    world.sh("mkdir ../gate; touch ../gate/open");
    let waiting = format!(
        "echo here; until [ -e '{}/open' ]; do sleep 0.1; done; touch src/nightly",
        gate.display()
    );
    for keys in [
        job(
            "idle",
            "false",
            "true",
            json!({ "budgetUsd": 0.25, "cadence": { "unit": "hour", "every": 6 } }),
        ),
        job(
            "weekly",
            "touch src/weekly",
            "test -e src/weekly",
            json!({ "budgetUsd": 3, "cadence": { "unit": "week", "every": 1 } }),
        ),
        job(
            "nightly",
            &waiting,
            "test -e src/nightly",
            json!({ "budgetUsd": 2, "read": [gate], "cadence": { "cron": "30 2 * * *", "tz": "America/New_York" } }),
        ),
    ] {
        let file = format!("../job/{}.json", text(&keys["job"]));
        world.write_job(keys);
        world.sh(&format!("mv ../job/job.json {file}"));
        start(at("03-01T00:00"), &["job", "add", &file, "--yes"])
            .wait()
            .exits(0);
    }
    world
        .greenlit(&["budget", "set", "--daily", "4.5", "--monthly", "60.5"])
        .exits(0);

    let tick = ["tick", "--stagger", "0", "--parallel", "1"];
    let hours = std::iter::successors(Some(at("03-01T00:40")), |time| {
        Some(*time + SignedDuration::from_hours(1))
    });
    let awake = hours
        .take_while(|time| *time < at("04-02T03:00"))
        .filter(|time| !(at("03-07T23:00")..at("03-10T12:00")).contains(time));
    for time in awake {
        if time == at("03-18T02:40") {
            world.sh("rm ../gate/open");
            let killed = start(time, &tick);
            wait_until("the worker has begun", || {
                world
                    .events("progress")
                    .iter()
                    .any(|event| text(&event["at"]).starts_with("2027-03-18"))
            });
            killed.signal(Signal::KILL);
            killed.wait();
            world.sh("touch ../gate/open");
        } else {
            start(time, &tick).wait().exits(0);
        }
    }

    let runs = world.greenlit(&["runs", "--json", "--limit", "999"]).json();
    let times = |job: &str, outcome: &str| -> Vec<String> {
        let runs = runs
            .as_array()
            .unwrap()
            .iter()
            .rev()
            .filter(|run| run["job"] == job)
            .inspect(|run| assert_eq!(run["outcome"], outcome));
        runs.map(|run| {
            text(&run["started"])
                .parse::<Timestamp>()
                .unwrap()
                .to_zoned_datetime(zone.clone())
                .strftime("%m-%d %H")
                .to_string()
        })
        .collect()
    };
    // The day's cap leaves no room for both, so the nightly one waits for midnight after each
    // weekly one. The month's cap is reached on the 26th, and in April the job that was skipped
    // first goes first.
    let weekly = ["03-01 00", "03-10 12", "03-15 00", "03-22 00", "04-02 00"];
    let nightly = "03-02 00,03-02 02,03-03 02,03-04 02,03-05 02,03-06 02,03-07 02,03-11 00,03-11 02,03-12 02,03-13 02,03-14 03,\
        03-16 00,03-16 02,03-17 02,03-18 02,03-19 02,03-20 02,03-21 02,03-23 00,03-23 02,03-24 02,03-25 02,03-26 02,04-01 00,04-01 02";
    assert_eq!(times("weekly", "green"), weekly);
    assert_eq!(times("nightly", "green").join(","), nightly);
    let days = (1..=31)
        .map(|day| format!("03-{day:02}"))
        .chain(["04-01".into(), "04-02".into()]);
    let idle = days.flat_map(|day| {
        [0, 6, 12, 18]
            .map(|hour| format!("{day} {:02}", hour + u8::from((&*day, hour) > ("03-14", 0))))
    });
    let idle: Vec<String> = idle
        .filter(|time| !("03-08".."03-10 12").contains(&&**time) && &**time < "04-02 03")
        .collect();
    assert_eq!(times("idle", "already-green"), idle);

    let spent = |period: &str| {
        3 * weekly
            .iter()
            .filter(|time| time.starts_with(period))
            .count()
            + 2 * nightly
                .split(',')
                .filter(|time| time.starts_with(period))
                .count()
    };
    assert!(spent("03") == 60 && (1..=31).all(|day| spent(&format!("03-{day:02}")) <= 4));
    assert_eq!(
        start(at("04-02T04:00"), &["budget", "--json"])
            .wait()
            .json()["monthly"]["usedUsd"],
        spent("04") as f64
    );
    assert_eq!(
        world
            .greenlit(&["task", "list", "--json"])
            .json()
            .as_array()
            .unwrap()
            .len(),
        2
    );
}

/// The simulation's entries, taught by one green run. The worker passes by the luck that it is
/// handed, and by its prompt.
#[test]
fn one_seed_of_the_simulation_goes_through_the_real_engine() {
    let world = world();
    let luck = world.root.join("luck");
    let worker = format!(
        "prompt=$(cat); rate=50; luck=$(cat '{}/draw')
         case $prompt in *'| helpful'*) rate=$((rate + 30)); esac
         case $prompt in *'| harmful'*) rate=$((rate - 30)); esac
         if [ $luck -lt $rate ]; then echo done >made; fi
         if [ $luck -lt 0 ]; then printf 'GREENLIT_RULE: %s\\n' helpful harmful idle-1 idle-2 idle-3 idle-4 idle-5; fi",
        luck.display()
    );
    world.write(luck.join("draw"), "-1");
    world.sign_job(job(
        "fix",
        &worker,
        "test -e made",
        json!({ "playbook": "test", "read": [luck] }),
    ));
    world.run().ends("green");
    let seeded = "UPDATE playbooks SET body = json_set(body, '$.salt', '1')";
    rusqlite::Connection::open(world.state.join("tasks.db"))
        .unwrap()
        .execute(seeded, [])
        .unwrap();
    let mut draws = fastrand::Rng::with_seed(1);
    let greens: Vec<bool> = (0..300)
        .map(|_| {
            world.write(luck.join("draw"), &draws.u8(..100).to_string());
            world.run().json()["outcome"] == "green"
        })
        .collect();
    let playbook = world.greenlit(&["playbook", "fix", "--json"]).exits(0);
    let standings: Vec<Value> = playbook.json()["entries"]
        .as_array()
        .unwrap()
        .iter()
        .map(|entry| entry["standing"].clone())
        .collect();
    assert_eq!(
        json!(standings),
        json!([&["supported", "retired"][..], &["unproven"; 5]].concat()),
        "{}",
        playbook.stderr
    );
    assert!(greens[200..].iter().filter(|is_green| **is_green).count() >= 70);
}

#[test]
fn actionlint_accepts_the_workflows_and_their_last_step_pushes_a_green_branch() {
    for (ci, place) in [
        ("github", "ci/a bundle"),
        ("github", "../bundle"),
        ("gitea", "bundle"),
        ("gitlab", "bundle"),
    ] {
        let mut world = world();
        world
            .tools(&["shellcheck", "xargs", "mktemp"])
            .link("actionlint", &installed("bin/actionlint"));
        world.link("greenlit", env!("CARGO_BIN_EXE_greenlit").as_ref());
        let more = json!({ "cadence": { "unit": "day", "every": 1 }, "env": ["REGISTRY_TOKEN"] });
        world.sign_job(job(
            "fix",
            "echo 42 >src/answer",
            "grep 42 src/answer",
            more,
        ));
        let done = world
            .greenlit(&[
                "export",
                world.job_path(),
                place,
                "--workflow",
                ci,
                "--json",
            ])
            .exits(0)
            .json();
        let file = text(&done["workflow"]);
        let yaml = yaml_rust2::YamlLoader::load_from_str(&std::fs::read_to_string(file).unwrap())
            .unwrap()
            .remove(0);
        let (variables, script) = match ci {
            "gitlab" => (
                &yaml["greenlit-fix"]["variables"],
                &yaml["greenlit-fix"]["script"][0],
            ),
            _ => (
                &yaml["env"],
                &yaml["jobs"]["run"]["steps"]
                    .as_vec()
                    .unwrap()
                    .last()
                    .unwrap()["run"],
            ),
        };
        // Gitea, unlike GitHub, takes an action by its whole address.
        let lint = if ci == "gitlab" {
            world.write("../script", script.as_str().unwrap());
            "shellcheck --shell sh ../script".into()
        } else {
            format!("sed 's|uses: https://github.com/|uses: |' '{file}' | actionlint -")
        };
        world.sh(&format!(
            "{lint}; git init -q --bare ../origin; git add -A; git commit -q --allow-empty -m bundle; rm -r ../state"
        ));
        world.sh(
            "[ ! -e ../bundle ] || (cd ../bundle; git init -q; git add -A; git commit -qm bundle)",
        );
        for (name, value) in variables.as_hash().unwrap() {
            world.set(name.as_str().unwrap(), value.as_str().unwrap());
        }
        // GitLab has one script, which first installs packages as root.
        let script = script.as_str().unwrap().rsplit("userns=0 || true\n").next();
        world
            .set("REMOTE", "../origin")
            .set("GREENLIT_BUNDLE", "../bundle")
            .sh(script.unwrap());
        assert!(
            world
                .sh("git -C ../origin branch")
                .starts_with("greenlit/fix/")
        );
    }
}

#[test]
fn systemd_and_a_reader_of_property_lists_accept_the_service_and_its_command_serves() {
    let mut world = world();
    let state = world.root.join("100% <my> \"$tate\"");
    world
        .set("GREENLIT_HOME", &state)
        .set("OPENAI_API_KEY", "not-for-the-unit")
        .tools(&["systemd-analyze"]);
    let install = |manager| {
        world
            .greenlit(&["service", "install", "--for", manager, "--json"])
            .exits(0)
            .json()
    };
    let unit = install("systemd");
    let list = install("launchd");
    assert_eq!(
        world.sh(&format!(
            "cp '{}' ../; grep -c not-for-the ../greenlit.service || true",
            text(&unit["file"])
        )),
        "0"
    );
    let dump = world.sh("mkdir -m 700 ../run; XDG_RUNTIME_DIR=$PWD/../run SYSTEMD_LOG_LEVEL=debug systemd-analyze --user verify ../greenlit.service 2>&1");
    assert!(
        dump.contains(&format!("Environment: GREENLIT_HOME={}", state.display())),
        "{dump}"
    );

    let serve = "import os, plistlib, sys\nlisted = plistlib.load(open(sys.argv[1], 'rb'))\nargv = listed['ProgramArguments']\nos.execve(argv[0], argv, listed['EnvironmentVariables'])";
    std::fs::write(text(&list["variables"]), "GREENLIT_TOKEN=from-the-file\n").unwrap();
    Running::start(world.command(installed("python/bin/python")).args([
        "-c",
        serve,
        text(&list["file"]),
    ]))
    .wait()
    .exits(2)
    .says("GREENLIT_TOKEN makes you an agent");
}

#[test]
fn sixty_repositories_are_served_with_few_open_files() {
    let mut world = world();
    world.write_job(job(
        "fix",
        "false",
        "true",
        json!({ "cadence": { "unit": "day", "every": 1 } }),
    ));
    let first = world.repo.clone();
    for number in 0..60 {
        world.repo = first.clone();
        world.sh(&format!("git clone -q . ../{number}"));
        world.repo = world.root.join(number.to_string());
        world
            .greenlit(&["job", "add", world.job_path(), "--yes"])
            .exits(0);
    }
    let visits = world.sh(&format!(
        "ulimit -n 128; '{}' tick --stagger 0 --json 2>../said",
        env!("CARGO_BIN_EXE_greenlit")
    ));
    assert_eq!(
        (
            visits.matches("\"quiet\"").count(),
            world.sh("grep -vc already-green ../said || true")
        ),
        (60, "0".into())
    );
}
