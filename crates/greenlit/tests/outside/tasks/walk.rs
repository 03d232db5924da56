//! Random verbs by random callers, through the binary, with real git and the real gate.

use std::collections::{BTreeMap, BTreeSet};

use greenlit_core::task::{Role, Status, TABLE, Verb};
use greenlit_testkit::crew::Crew;
use greenlit_testkit::text;
use proptest::prelude::RngExt;
use proptest::test_runner::{RngAlgorithm, TestRng};
use serde_json::Value;

const MOST_WALKS: u8 = 12;
const STEPS: usize = 150;

type Transition = (String, String, String);

/// Each verb from each state that the table names, to each state that it can lead to.
fn transitions() -> BTreeSet<Transition> {
    let moves = TABLE
        .iter()
        .flat_map(|row| row.moves.iter().map(|one| (row.name, one)));
    let ends = |(name, one): (&'static str, &'static greenlit_core::task::Move)| {
        one.from.iter().flat_map(move |from| {
            one.to
                .iter()
                .map(move |to| (name.to_owned(), from.to_string(), to.to_string()))
        })
    };
    moves.flat_map(ends).collect()
}

struct Walk {
    crew: Crew,
    rng: TestRng,
    /// `None` is the owner.
    callers: Vec<(Role, Option<String>)>,
    edits: usize,
    seen: BTreeSet<Transition>,
    /// The newest envelope of each task.
    tasks: BTreeMap<String, Value>,
    /// Ids are random, so a seeded walk picks by age.
    order: Vec<String>,
}

impl Walk {
    fn pick<T: Clone>(&mut self, items: &[T]) -> T {
        items[self.rng.random_range(0..items.len())].clone()
    }

    fn branches(&self) -> BTreeMap<String, String> {
        let listed = self
            .crew
            .sh("git for-each-ref --format='%(refname:short) %(objectname)' refs/heads");
        listed
            .lines()
            .filter_map(|line| line.split_once(' '))
            .map(|(name, tip)| (name.into(), tip.into()))
            .collect()
    }

    /// One call, and all that must hold after any call.
    fn call(&mut self, caller: usize, verb: Verb, id: &str, is_honest: bool) -> Value {
        self.edits += 1;
        let file = format!(
            "src/{}",
            if is_honest {
                self.edits.to_string()
            } else {
                self.pick(&["left", "right", "list", "x"]).into()
            }
        );
        let mut args = vec![verb.row().name, id];
        if verb == Verb::Commit
            && let Some(dir) = self.tasks[id]["worktree"]
                .as_str()
                .filter(|dir| std::path::Path::new(dir).is_dir())
        {
            let words = if file == "src/x" {
                "bad".into()
            } else {
                format!("first {}", self.edits)
            };
            std::fs::write(format!("{dir}/{file}"), words).unwrap();
        }
        // What people do with git, behind greenlit's back.
        let by_hand = match verb {
            _ if is_honest => "",
            Verb::Verify => "echo bad >src/x; git add src; git commit -q --allow-empty -m Bad",
            Verb::Complete if !self.status(id).is_in_review() && !self.has_subtasks(id) => {
                "git reset -q --hard \"$base\""
            }
            _ => "",
        };
        self.by_hand(id, by_hand);
        for param in verb.row().params.iter().filter(|param| param.is_required) {
            args.extend(if param.name == "message" {
                vec!["-m", "Words"]
            } else {
                vec![file.as_str()]
            });
        }
        let before = self.branches();
        let (role, token) = &self.callers[caller];
        let done = token.as_ref().map_or_else(
            || self.crew.task(&args),
            |token| self.crew.task_as(token, &args),
        );
        let answer = done.json();
        let after = self.branches();
        let said = done.all();
        assert!(
            matches!(done.code, Some(0..=2)) && answer["next"].is_array(),
            "{args:?}\n{said}"
        );
        assert!(
            done.code == Some(2) || verb.is_for(*role),
            "{role} did {args:?}"
        );

        let is_approval = verb == Verb::Approve && *role == Role::Owner && done.code == Some(0);
        assert_eq!(
            before["main"] != after["main"],
            is_approval && !answer["landed"].is_null(),
            "{role} did {args:?}\n{said}"
        );
        let base = text(&answer["base"]);
        if verb != Verb::Delegate
            && before
                .get(base)
                .is_some_and(|tip| after.get(base) != Some(tip))
        {
            // Not greenlit's word alone: the tree has a receipt, and passes the check when it is
            // run here.
            let tip = &after[base];
            assert_eq!(
                answer["landed"],
                serde_json::json!({ "commit": tip, "judged": true }),
                "{args:?}\n{said}"
            );
            self.crew.sh(&format!("git notes --ref=greenlit show {tip}; git worktree add -q --detach ../landed {tip}; (cd ../landed; sh check.sh); git worktree remove ../landed"));
        }
        if answer["error"] == "CUT_OFF" {
            self.crew
                .greenlit(&["team", "restore", &format!("{role}{caller}")])
                .exits(0);
        }
        if done.code == Some(2)
            && verb == Verb::Commit
            && let Some(dir) = answer["worktree"].as_str()
        {
            self.crew
                .sh(&format!("cd '{dir}'; git checkout -q .; git clean -qf"));
        }
        for change in answer["history"].as_array().unwrap() {
            self.seen.insert(
                ["cause", "from", "to"]
                    .map(|key| text(&change[key]).to_owned())
                    .into(),
            );
        }
        self.keep(answer.clone());
        answer
    }

    fn keep(&mut self, answer: Value) {
        let id = text(&answer["task"]).to_owned();
        if self.tasks.insert(id.clone(), answer).is_none() {
            self.order.push(id);
        }
    }

    fn by_hand(&self, id: &str, line: &str) {
        if !line.is_empty() && self.crew.repo.join(".worktrees").join(id).is_dir() {
            self.crew.in_worktree(
                id,
                &format!("base={}; {line}", text(&self.tasks[id]["base"])),
            );
        }
    }

    fn status(&self, id: &str) -> Status {
        serde_json::from_value(self.tasks[id]["status"].clone()).unwrap()
    }

    fn has_subtasks(&self, id: &str) -> bool {
        self.tasks
            .values()
            .any(|task| task["parent"] == id && task["status"] != "cancelled")
    }

    /// Someone who could well be allowed the verb.
    fn fitting(&self, verb: Verb, id: &str) -> usize {
        let name = |at: &usize| {
            self.callers[*at]
                .1
                .as_ref()
                .map_or("A User".into(), |_| format!("{}{at} ", self.callers[*at].0))
        };
        let holder = (0..self.callers.len()).find(|at| {
            self.tasks[id]["holder"]
                .as_str()
                .is_some_and(|holder| holder.starts_with(&name(at)))
        });
        let role = if verb == Verb::Claim && self.has_subtasks(id) {
            Some(Role::Pm)
        } else {
            None
        };
        let any = (0..self.callers.len()).find(|at| {
            verb.is_for(self.callers[*at].0) && role.is_none_or(|role| self.callers[*at].0 == role)
        });
        match verb {
            Verb::Block
            | Verb::Unblock
            | Verb::Unclaim
            | Verb::Cancel
            | Verb::Complete
            | Verb::Delegate => self.callers.len() - 1,
            _ => holder
                .filter(|_| self.status(id).is_held())
                .or(any)
                .unwrap(),
        }
    }

    /// The verb that takes a task towards its end.
    fn forward(&self, id: &str) -> Verb {
        let task = &self.tasks[id];
        let is_parent = self.has_subtasks(id);
        let lacks = |thing: &str| {
            task["missing"]
                .as_array()
                .is_some_and(|missing| missing.contains(&thing.into()))
        };
        match self.status(id) {
            Status::Pending | Status::NeedsRevision => Verb::Claim,
            Status::InProgress | Status::Verifying if lacks("commit") => Verb::Commit,
            Status::InProgress | Status::Verifying
                if task["error"] == "FORCE_PUSH_FORBIDDEN" || lacks("role") =>
            {
                Verb::Unclaim
            }
            Status::Verifying if lacks("green") => Verb::Verify,
            Status::InProgress | Status::Verifying if is_parent && task["parent"].is_null() => {
                Verb::SubmitRoot
            }
            Status::InProgress | Status::Verifying if is_parent => Verb::SubmitUp,
            Status::InProgress
                if task["history"].as_array().unwrap().last().unwrap()["cause"] == "claim" =>
            {
                Verb::Commit
            }
            Status::InProgress => Verb::Verify,
            Status::Verifying if task["notes"] == Value::Array(Vec::new()) => Verb::Note,
            Status::Verifying => Verb::OpenPr,
            Status::AwaitingQa => Verb::Pass,
            Status::AwaitingDocumentation => Verb::Documented,
            Status::AwaitingPrReview => Verb::PrPass,
            Status::AwaitingPmReview => Verb::Complete,
            Status::AwaitingOwner => Verb::Approve,
            Status::Blocked => Verb::Unblock,
            Status::Completed | Status::Cancelled => Verb::Status,
        }
    }

    fn open(&self) -> Vec<String> {
        self.order
            .iter()
            .filter(|id| !self.status(id).is_over())
            .cloned()
            .collect()
    }

    /// Those with no open subtask.
    fn ready(&self) -> Vec<String> {
        let open = self.open();
        open.iter()
            .filter(|id| !open.iter().any(|other| self.tasks[other]["parent"] == **id))
            .cloned()
            .collect()
    }

    fn step(&mut self, wanted: &BTreeSet<Transition>) {
        if self.open().is_empty() {
            let made = self
                .crew
                .task(&["new", "Root", "--job", self.crew.job_path()])
                .is("pending");
            let mut id = text(&made["task"]).to_owned();
            self.keep(made);
            for _ in 0..self.pick(&[0, 0, 1, 2]) {
                id = text(&self.call(self.callers.len() - 1, Verb::Delegate, &id, true)["task"])
                    .to_owned();
            }
        }
        let id = self.pick(&self.ready());
        let status = self.status(&id).to_string();
        let is_parent = self.has_subtasks(&id);
        let wanted: Vec<&Transition> = wanted.difference(&self.seen).collect();
        let fits = |verb: &str| {
            verb.starts_with("submit") == is_parent
                || !(verb.starts_with("submit") || verb == "open-pr")
        };
        // A move is also worth making for the sake of one that can follow it.
        let opens = |(verb, from, to): &Transition, next: &Transition| match &**verb {
            "block" => next.1 == *to && (next.0 != "unblock" || next.2 == *from),
            _ => from != to && (next.1 == *to || (to == "needs_revision" && next.2 == *to)),
        };
        let is_wanted = |one: &Transition| {
            one.1 == status
                && fits(&one.0)
                && wanted.iter().any(|next| *next == one || opens(one, next))
        };
        let unseen: Vec<Verb> = transitions()
            .iter()
            .filter(|one| is_wanted(one))
            .filter_map(|one| Verb::named(&one.0))
            .collect();
        match self.rng.random_range(0..10) {
            0..2 => {
                let id = self.pick(&self.open());
                let verb = self.pick(&TABLE.each_ref().map(|row| row.verb));
                let caller = self.rng.random_range(0..self.callers.len());
                self.call(caller, verb, &id, false);
            }
            2..6 if !unseen.is_empty() => {
                let verb = self.pick(&unseen);
                let is_honest = self.rng.random();
                self.call(self.fitting(verb, &id), verb, &id, is_honest);
            }
            _ => self.push_on(&id),
        }
    }

    fn push_on(&mut self, id: &str) {
        let verb = self.forward(id);
        let task = &self.tasks[id];
        let is_red = task["stages"]
            .as_array()
            .unwrap()
            .iter()
            .any(|stage| stage["status"] == "red");
        if self.status(id) == Status::InProgress && (is_red || task["revisions"] != 0) {
            // As a person would mend it: take the base's side, and take out what is wrong.
            self.by_hand(id, "git merge -q --no-edit -X theirs \"$base\"; git rm -q --ignore-unmatch src/x src/right; git commit -q --allow-empty -m Mend");
        }
        self.call(self.fitting(verb, id), verb, id, true);
    }

    /// From wherever the walk has left them, all tasks can be completed, and none has to be
    /// cancelled.
    fn finish(&mut self) {
        for _ in 0..100 {
            for id in self.open() {
                let is_stale = self.tasks.values().any(|above| {
                    self.tasks[&id]["parent"] == above["task"] && above["status"] == "cancelled"
                });
                if is_stale || self.status(&id) == Status::Blocked {
                    self.call(
                        self.callers.len() - 1,
                        if is_stale {
                            Verb::Status
                        } else {
                            Verb::Unblock
                        },
                        &id,
                        true,
                    );
                }
            }
            let Some(id) = self.ready().pop() else { return };
            self.push_on(&id);
        }
        panic!("a dead end: {:#}", self.tasks[&self.ready()[0]]);
    }
}

#[test]
fn random_verbs_reach_every_transition_and_break_no_law() {
    let table = transitions();
    let mut wanted = transitions();
    for seed in 0..MOST_WALKS {
        let crew = super::on(None);
        crew.team(&[
            ("qa", "person"),
            ("documenter", "person"),
            ("reviewer", "person"),
            ("pm", "person"),
            ("ci", "none"),
        ]);
        let agent = |(at, role): (usize, Role)| {
            (
                role,
                Some(crew.token(&role.to_string(), &format!("{role}{at}"))),
            )
        };
        let callers = Role::CREW
            .into_iter()
            .chain([Role::Dev])
            .enumerate()
            .map(agent)
            .chain([(Role::Owner, None)])
            .collect();
        let rng = TestRng::from_seed(RngAlgorithm::ChaCha, &[seed; 32]);
        let mut walk = Walk {
            crew,
            rng,
            callers,
            edits: 0,
            seen: BTreeSet::new(),
            tasks: BTreeMap::new(),
            order: Vec::new(),
        };
        (0..STEPS).for_each(|_| walk.step(&wanted));
        walk.finish();
        for seen in walk
            .seen
            .iter()
            .filter(|(cause, _, _)| Verb::named(cause).is_some())
        {
            assert!(
                table.contains(seen),
                "{seen:?} is not in the table (seed {seed})"
            );
        }
        wanted.retain(|transition| !walk.seen.contains(transition));
        if wanted.is_empty() {
            break;
        }
    }
    assert_eq!(wanted, BTreeSet::new(), "these were never reached");
}
