//! Runs, tasks and projects, with one fault after another and a person who uses git beside them,
//! and the laws checked after each.
//!
//! `SOAK_FAULTS`, `SOAK_SEED` and `SOAK_MINUTES` set how many faults, which, and the time after
//! which it gives up. `SOAK_BINARY` names another build. The seed fixes the choices, and not the
//! moments at which the faults land.

mod faults;
mod laws;
mod stores;
mod story;
mod user;

use std::collections::BTreeMap;
use std::io::Write;
use std::process::Command;
use std::time::{Duration, Instant};

use greenlit_testkit::Running;

use self::faults::Fault;
use self::story::{Kind, Story};
use self::user::Deed;

/// After so many, a story is let finish.
const MOST_FAULTS_OF_A_STORY: usize = 8;
const MOST_COMMANDS_TO_FINISH: usize = 12;
const INSIDE: &str = "SOAK_HAS_MOUNTS";

fn setting(name: &str, usual: u64) -> u64 {
    std::env::var(name).map_or(usual, |value| value.parse().unwrap())
}

/// Past the harness, which would keep it to itself.
fn say(line: &str) {
    _ = writeln!(std::io::stderr(), "{line}");
}

#[test]
fn no_fault_breaks_a_law() {
    let limit = Duration::from_mins(setting("SOAK_MINUTES", 10));
    if std::env::var_os(INSIDE).is_none() {
        // A small disk needs a namespace, in which it can be mounted and from which it goes with
        // the test.
        let mut again = Command::new("unshare");
        again
            .args(["--map-root-user", "--mount"])
            .arg(std::env::current_exe().unwrap())
            .env(INSIDE, "1");
        let done =
            Running::start(again.args(["--exact", "soak::no_fault_breaks_a_law", "--nocapture"]));
        let done = done
            .wait_for(limit + Duration::from_mins(10))
            .exits(0)
            .says("1 passed");
        return say(done.stderr.lines().last().unwrap());
    }
    let wanted = setting("SOAK_FAULTS", 24) as usize;
    let first = setting("SOAK_SEED", 1);
    let began = Instant::now();
    let mut landed = BTreeMap::<Fault, usize>::new();
    let mut seed = first;
    let mut done = BTreeMap::<Deed, usize>::new();
    let kinds = Fault::ALL.len() + Deed::ALL.len();
    while landed.values().sum::<usize>() < wanted
        || (landed.len() + done.len() < kinds && wanted >= kinds)
    {
        assert!(
            began.elapsed() < limit,
            "only these landed in time: {landed:?}, {done:?}"
        );
        let mut story = Story::new(
            seed,
            [Kind::Run, Kind::Task, Kind::Project][seed as usize % 3],
        );
        let mut faults = 0;
        let mut quiet = 0;
        while let Some(command) = story.next_command() {
            // The rarest so far, so that a short soak has them all.
            let fault = Fault::ALL.into_iter().filter(|fault| fault.fits(&story));
            let fault = fault.min_by_key(|fault| {
                landed.get(fault).copied().unwrap_or(0) + story.random.borrow_mut().usize(..4)
            });
            let fault = fault.filter(|_| faults < MOST_FAULTS_OF_A_STORY);
            let deed = Deed::choose(&story, &command, &done).filter(|_| fault.is_some());
            say(&format!(
                "{:.0?}, story {seed}: {command:?} with {fault:?} and {deed:?}",
                began.elapsed()
            ));
            let sequel = deed.map(|deed| deed.begin(&mut story, &command));
            if story.go(&command, fault) {
                fault
                    .into_iter()
                    .for_each(|fault| *landed.entry(fault).or_default() += 1);
            }
            sequel
                .into_iter()
                .for_each(|sequel| sequel.finish(&mut story));
            deed.into_iter()
                .for_each(|deed| *done.entry(deed).or_default() += 1);
            faults += 1;
            quiet += usize::from(fault.is_none());
            story.check_the_laws();
            assert!(quiet < MOST_COMMANDS_TO_FINISH, "it does not finish");
        }
        story.check_the_end();
        seed += 1;
    }
    say(&format!(
        "{} faults in {} stories: {landed:?}, {done:?}",
        landed.values().sum::<usize>(),
        seed - first
    ));
}
