//! The faults, each of which strikes one command at some moment of its life.

use std::fs::{self, File};
use std::io::Write;
use std::time::{Duration, Instant};

use greenlit_testkit::model::Reply;
use greenlit_testkit::{Running, forge};
use rustix::process::Signal;
use serde_json::json;

use super::story::{Kind, Story};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fault {
    Kill,
    TornLine,
    FullDisk,
    LockedDatabase,
    DeletedIndex,
    DeletedStore,
    ProviderHangs,
    ProviderDrops,
    ProviderThrottles,
    ForgeHangs,
    ForgeDrops,
    ForgeThrottles,
    ClockJump,
    SeveralAtOnce,
}

use Fault::*;

impl Fault {
    #[rustfmt::skip]
    pub const ALL: [Self; 14] = [
        Kill, TornLine, FullDisk, LockedDatabase, DeletedIndex, DeletedStore, ProviderHangs, ProviderDrops, ProviderThrottles,
        ForgeHangs, ForgeDrops, ForgeThrottles, ClockJump, SeveralAtOnce,
    ];

    pub fn fits(self, story: &Story) -> bool {
        match self {
            ForgeHangs | ForgeDrops | ForgeThrottles => story.board.hosted.is_some(),
            // It ends the story of a task or a project, so those get it seldom.
            DeletedStore => story.kind == Kind::Run || story.random.borrow_mut().u8(..8) == 0,
            _ => true,
        }
    }
}

impl Story {
    fn up_to(&self, most: u64) -> u64 {
        self.random.borrow_mut().u64(..most)
    }

    /// Waits for one of the command's next steps, and a little more. Says whether it is still running.
    fn until_some_moment(&self, running: &mut Running) -> bool {
        let written = || {
            let runs = fs::read_dir(self.board.state.join("runs"))
                .into_iter()
                .flatten()
                .flatten();
            let files = runs
                .map(|run| run.path().join("journal.jsonl"))
                .chain([self.board.state.join("tasks.db")]);
            files
                .filter_map(|file| file.metadata().ok()?.modified().ok())
                .max()
        };
        let most = if self.kind == Kind::Project { 30 } else { 12 };
        let mut last = written();
        let mut steps = self.up_to(most);
        let mut since = Instant::now();
        while steps > 0 && !running.has_ended() && since.elapsed() < Duration::from_millis(300) {
            std::thread::sleep(Duration::from_millis(2));
            if std::mem::replace(&mut last, written()) != last {
                steps -= 1;
                since = Instant::now();
            }
        }
        std::thread::sleep(Duration::from_micros(self.up_to(15_000)));
        !running.has_ended()
    }

    fn script(&self, fault: Fault) {
        let replies = match fault {
            ProviderHangs => vec![Reply::Hang],
            ProviderDrops => vec![
                Reply::Broken,
                Reply::error(529, "overloaded_error", "Overloaded"),
            ],
            ProviderThrottles => vec![Reply::RetryAfter("1".into())],
            _ => Vec::new(),
        };
        self.provider.lock().unwrap().faults = replies.into();
        // Now and then it hangs for longer than greenlit waits for an answer.
        let hang = Duration::from_millis(if self.up_to(40) == 39 {
            65_000
        } else {
            self.up_to(1500)
        });
        let answer = match fault {
            ForgeHangs => forge::Fault::Hang(hang),
            ForgeDrops if self.up_to(3) == 0 => forge::Fault::answer(502, &[], json!({})),
            ForgeDrops => forge::Fault::LostAnswer,
            ForgeThrottles => forge::Fault::RateLimit { seconds: 1 },
            _ => return,
        };
        let (method, path) = [
            ("GET", ""),
            ("POST", ""),
            ("POST", "/pulls"),
            ("PUT", "/merge"),
            ("POST", "git-receive-pack"),
        ][self.up_to(5) as usize];
        (0..=self.up_to(3)).for_each(|_| self.board.forge().inject(method, path, answer.clone()));
    }

    fn tear_a_line(&self) {
        let runs = fs::read_dir(self.board.state.join("runs"))
            .into_iter()
            .flatten()
            .flatten();
        let newest = runs
            .map(|run| run.path().join("journal.jsonl"))
            .max_by_key(|file| file.metadata().and_then(|meta| meta.modified()).ok());
        let line = r#"{"v":1,"seq":99,"at":"2027-01-01T00:00:00Z","elapsedMs":1,"type":"ended","outcome":"green","reason":"é"}"#;
        if let Some(Ok(mut journal)) = newest.map(|file| File::options().append(true).open(file)) {
            // Only the holder of its lock can tear a journal, by dying.
            journal.lock().unwrap();
            journal
                .write_all(&line.as_bytes()[..=self.up_to(line.len() as u64) as usize])
                .unwrap();
        }
    }

    fn fill_the_disk(&self) {
        let mut ballast = File::create(self.board.root.join("disk/ballast")).unwrap();
        while ballast.write_all(&[1; 1 << 16]).is_ok() {}
        let room = [0, 0, 4096, 4096 * self.up_to(40)][self.up_to(4) as usize];
        ballast
            .set_len(ballast.metadata().unwrap().len().saturating_sub(room))
            .unwrap();
    }

    /// Runs a command to its end. Says whether the fault met it.
    pub fn go(&mut self, args: &[String], fault: Option<Fault>) -> bool {
        let state = self.board.state.clone();
        let clock = self.board.root.join("clock");
        let mut command = self.board.binary();
        if fault == Some(ClockJump) {
            fs::write(&clock, "+0").unwrap();
            command
                .env(
                    "LD_PRELOAD",
                    self.board.sh("faketime -f +0 sh -c 'echo $LD_PRELOAD'"),
                )
                .env("FAKETIME_TIMESTAMP_FILE", &clock);
            command.envs(
                ["FAKETIME_NO_CACHE", "DONT_FAKE_MONOTONIC", "NO_FAKE_STAT"]
                    .map(|name| (name, "1")),
            );
        }
        fault.into_iter().for_each(|fault| self.script(fault));
        let scripted = self.provider.lock().unwrap().faults.len()
            + self
                .board
                .hosted
                .as_ref()
                .map_or(0, forge::Hosted::faults_left);
        let mut all = vec![Running::start(command.args(args).arg("--json"))];
        let strikes = fault.filter(|_| scripted == 0 && self.until_some_moment(&mut all[0]));
        // One that was deleted is made again only when something needs it.
        let strikes =
            strikes.filter(|fault| *fault != DeletedStore || state.join("tasks.db.made").exists());
        match strikes {
            Some(Kill | TornLine) => all[0].signal(Signal::KILL),
            Some(FullDisk) => self.fill_the_disk(),
            Some(LockedDatabase) => {
                let database = rusqlite::Connection::open(
                    state.join(["tasks.db", "greenlit.db"][self.up_to(2) as usize]),
                )
                .unwrap();
                database.execute_batch("BEGIN EXCLUSIVE").unwrap();
                std::thread::sleep(Duration::from_millis(self.up_to(700)));
            }
            Some(DeletedIndex) => _ = fs::remove_file(state.join("greenlit.db")),
            Some(DeletedStore) => fs::remove_file(state.join("tasks.db")).unwrap(),
            Some(ClockJump) => {
                // Renamed into place, because it is read at every look at the clock.
                fs::write(
                    clock.with_extension("new"),
                    ["-400d", "-2h", "+2h", "+3d", "+400d"][self.up_to(5) as usize],
                )
                .unwrap();
                fs::rename(clock.with_extension("new"), &clock).unwrap();
            }
            Some(SeveralAtOnce) => all.extend([(); 2].map(|()| Running::start(&mut command))),
            _ => {}
        }
        if strikes == Some(FullDisk) {
            // A project would wait for room for a long time.
            let until = Instant::now() + Duration::from_millis(self.up_to(2000));
            while !all[0].has_ended() && Instant::now() < until {
                std::thread::sleep(Duration::from_millis(5));
            }
            fs::remove_file(self.board.root.join("disk/ballast")).unwrap();
        }
        self.log.push(format!(
            "{args:?} with {fault:?}, which struck: {strikes:?}"
        ));
        for done in all.into_iter().map(Running::wait) {
            let json = serde_json::from_str::<serde_json::Value>(&done.stdout).unwrap_or_default();
            let ending = &done.stderr[done
                .stderr
                .floor_char_boundary(done.stderr.len().saturating_sub(700))..];
            *self.log.last_mut().unwrap() += &format!(
                "\n{:?} {} {}\n{}",
                done.code, json["outcome"], json["message"], ending
            );
            let is_named = matches!(done.code, Some(0..=3)) && json.is_object();
            assert!(
                is_named || matches!(strikes, Some(Kill | TornLine)),
                "every stop is a named one"
            );
        }
        if strikes == Some(TornLine) {
            self.tear_a_line();
        } else if strikes == Some(DeletedStore) {
            let stop = self.board.greenlit(&["inbox", "--json"]).exits(3).json();
            assert_eq!(stop["error"], "store-lost");
            self.board.greenlit(&["restore", "--empty"]).exits(0);
            self.is_lost = self.kind != Kind::Run;
        }
        let left = std::mem::take(&mut self.provider.lock().unwrap().faults).len()
            + self
                .board
                .hosted
                .as_ref()
                .map_or(0, forge::Hosted::clear_faults);
        strikes.is_some() || left < scripted
    }
}
