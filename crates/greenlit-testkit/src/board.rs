//! A crew with a plan, and a webhook on loopback that gets its digests.

use std::fs;
use std::ops::{Deref, DerefMut};

use serde_json::{Value, json};

use crate::crew::Crew;
use crate::forge::Hosted;
use crate::receiver::Receiver;
use crate::{Done, Running, overlaid, processes_with, text, wait_until};

pub const SECRET: &str = "whsec_c2VjcmV0cyBzdGF5IHdpdGggZ3JlZW5saXQsIGFsd2F5cw==";
/// A shell line that waits until `Board::release` names its item.
const WAIT: &str = r#"sh -c 'until [ -e "$0" ]; do sleep 0.05; done' "$LATCH/$GREENLIT_ITEM""#;

pub struct Board {
    crew: Crew,
    pub hook: Receiver,
    /// The plan's file, which is beside the job's.
    pub plan: String,
}

impl Deref for Board {
    type Target = Crew;

    fn deref(&self) -> &Crew {
        &self.crew
    }
}

impl DerefMut for Board {
    fn deref_mut(&mut self) -> &mut Crew {
        &mut self.crew
    }
}

/// An item whose worker runs `line`. Each of `more` is a line under it.
pub fn item(id: &str, line: &str, more: &[&str]) -> String {
    let more: String = more.iter().map(|line| format!("  - {line}\n")).collect();
    format!("- [ ] {id}: Do {id}\n  - DO: {line}\n{more}")
}

/// An item that writes the file `src/ID`.
pub fn plain(id: &str, more: &[&str]) -> String {
    item(id, "echo ok >src/$GREENLIT_ITEM", more)
}

/// As `plain`, once it is released.
pub fn waiting(id: &str) -> String {
    item(id, &format!("{WAIT} && echo ok >src/$GREENLIT_ITEM"), &[])
}

/// A project's JSON in short: `complete: a merged, b merged | pending: c pending`.
pub fn states(project: &Value) -> String {
    let each = |list: &Value, show: &dyn Fn(&Value) -> String| {
        list.as_array()
            .unwrap()
            .iter()
            .map(show)
            .collect::<Vec<_>>()
    };
    let item = |item: &Value| format!("{} {}", text(&item["id"]), text(&item["status"]));
    let round = |round: &Value| {
        format!(
            "{}: {}",
            text(&round["status"]),
            each(&round["items"], &item).join(", ")
        )
    };
    each(&project["rounds"], &round).join(" | ")
}

impl Board {
    pub fn new(binary: &str, hosted: Option<Hosted>) -> Self {
        let mut crew = Crew::new(binary, hosted);
        let hook = Receiver::start();
        let latch = crew.root.join("latch");
        let plan = crew
            .job
            .with_file_name("plan.md")
            .to_str()
            .unwrap()
            .to_owned();
        fs::create_dir(&latch).unwrap();
        crew.set("LATCH", latch);
        crew.team(&[("ci", "none")]);
        crew.greenlit_given(SECRET, &["channel", "add", "webhook", &hook.url()])
            .exits(0);
        let board = Self { crew, hook, plan };
        board.set_job(json!({}));
        board
    }

    /// Writes the job, and signs nothing.
    pub fn set_job(&self, more: Value) {
        self.write_job(Crew::job(overlaid(
            json!({ "env": ["LATCH"], "read": [self.env["LATCH"]] }),
            more,
        )));
    }

    /// The project is `p`. Its rounds follow each other at once, unless `settings` say otherwise.
    pub fn write_plan(&self, settings: &str, rounds: &[&[String]]) {
        let advance = if settings.contains("autoAdvance") {
            ""
        } else {
            "autoAdvance: 0s\n"
        };
        let round =
            |(items, number): (&&[String], usize)| format!("## Round {number}\n{}", items.concat());
        let body: String = rounds.iter().zip(1..).map(round).collect();
        fs::write(
            &self.plan,
            format!("---\nid: p\ntitle: The plan\njob: job.json\n{advance}{settings}\n---\n{body}"),
        )
        .unwrap();
    }

    #[track_caller]
    pub fn sign_plan(&self, settings: &str, rounds: &[&[String]]) -> Done {
        self.write_plan(settings, rounds);
        self.project(&["sign", &self.plan, "--yes"]).exits(0)
    }

    pub fn start_project(&self, args: &[&str]) -> Running {
        self.start(&[&["project"], args, &["--json"]].concat())
    }

    #[track_caller]
    pub fn project(&self, args: &[&str]) -> Done {
        self.start_project(args).wait()
    }

    #[track_caller]
    pub fn standing(&self) -> Value {
        self.project(&["status"]).exits(0).json()
    }

    #[track_caller]
    pub fn item(&self, id: &str) -> Value {
        let standing = self.standing();
        let mut items = standing["rounds"]
            .as_array()
            .unwrap()
            .iter()
            .flat_map(|round| round["items"].as_array().unwrap());
        items.find(|item| item["id"] == id).unwrap().clone()
    }

    /// The envelope of an item's task.
    #[track_caller]
    pub fn task_of(&self, id: &str) -> Value {
        self.status(text(&self.item(id)["task"]))
    }

    /// The files under `src` on the project's branch.
    #[track_caller]
    pub fn sources(&self) -> String {
        self.sh(&format!(
            "git ls-tree --name-only {}:src | tr '\\n' ' '",
            self.tip("greenlit/project/p")
        ))
    }

    pub fn release(&self, ids: &[&str]) {
        ids.iter()
            .for_each(|id| fs::write(self.root.join("latch").join(id), "").unwrap());
    }

    pub fn is_working(&self, id: &str) -> bool {
        processes_with(&format!("{}/{id}", self.env["LATCH"])) > 0
    }

    #[track_caller]
    pub fn wait_for_workers(&self, ids: &[&str]) {
        wait_until("the workers have begun", || {
            ids.iter().all(|id| self.is_working(id))
        });
    }

    /// Those that the webhook has taken.
    pub fn digests(&self) -> Vec<Value> {
        self.hook
            .requests()
            .iter()
            .filter(|request| request.status == 200)
            .map(|request| request.json())
            .collect()
    }

    /// The digests in short: `1 complete, 2 halted`.
    pub fn told(&self) -> String {
        let short = |digest: &Value| format!("{} {}", digest["round"], text(&digest["kind"]));
        self.digests()
            .iter()
            .map(short)
            .collect::<Vec<_>>()
            .join(", ")
    }
}

impl Done {
    /// The JSON of a project that must stand like this, from a command with this exit status.
    #[track_caller]
    pub fn stands(self, code: i32, expected: &str) -> Value {
        let json = self.json();
        assert!(json["rounds"].is_array(), "{}", self.all());
        assert_eq!(states(&json), expected, "\n{}", self.all());
        self.exits(code).json()
    }
}
