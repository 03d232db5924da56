//! Reading a planner's answer. Each reason for a refusal says what to write instead, because there
//! is one redraft.

use std::cell::RefCell;
use std::collections::BTreeSet;

use super::{Draft, Exit, MOST_STEPS, Plan, PlanStep, SCHEMA};
use crate::ids::JobName;
use crate::job::reader::{Field, Problems};
use crate::job::{Job, document};
use crate::scope::{self, Globs};
use crate::text;
use crate::verbs::{self, Verb, Verbs};

const LONGEST: usize = 64 << 10;
const LONGEST_ACTION: usize = 4000;
const MOST_GLOBS: usize = 64;
const MOST_EXITS: usize = 16;
const MOST_PROBLEMS: usize = 30;

/// What is left to do when a plan is drafted.
pub struct Outstanding {
    /// The stages that are not known to pass.
    pub red: BTreeSet<String>,
    /// The checks of the steps that this plan replaces.
    pub owed: BTreeSet<String>,
}

struct Reader<'a> {
    job: &'a Job,
    wanted: RefCell<Verbs>,
}

pub fn read(answer: &str, job: &Job, outstanding: &Outstanding) -> Draft {
    let answer = text::clip(answer, LONGEST);
    let reader = Reader {
        job,
        wanted: RefCell::default(),
    };
    let (steps, mut problems) = match text::object_in(&answer, "steps") {
        Ok(object) => reader.document(object),
        Err(why) => (None, vec![why]),
    };
    problems.extend(
        steps
            .iter()
            .flat_map(|steps| as_a_whole(steps, job, outstanding)),
    );
    let plan = steps.filter(|_| problems.is_empty()).map(|steps| Plan {
        schema: SCHEMA.into(),
        steps,
    });
    let problems = problems
        .iter()
        .take(MOST_PROBLEMS)
        .map(|problem| text::one_line(problem, 600))
        .collect();
    Draft {
        text: answer,
        plan,
        problems,
        wanted: reader.wanted.into_inner(),
    }
}

impl Reader<'_> {
    fn document(&self, object: &str) -> (Option<Vec<PlanStep>>, Vec<String>) {
        let node = match document::parse(object) {
            Ok(node) => node,
            Err(problems) => {
                return (
                    None,
                    problems
                        .into_iter()
                        .map(|problem| problem.message)
                        .collect(),
                );
            }
        };
        let problems = Problems::default();
        let mut spans = Vec::new();
        let steps = Field::root(&node, &problems)
            .table(&["schema", "steps", "wants"])
            .and_then(|table| {
                table
                    .required("schema")
                    .map(|schema| schema.word(&[SCHEMA]));
                let wants = table.list("wants", |verb| verb.one_of(&Verb::NAMES));
                self.wanted.borrow_mut().extend(
                    wants
                        .into_iter()
                        .filter(|verb| !self.job.tools.contains(verb)),
                );
                let field = table.required("steps")?;
                if field
                    .json()
                    .as_array()
                    .is_some_and(|steps| steps.len() > MOST_STEPS)
                {
                    return field.refuse(format!("at most {MOST_STEPS} steps; merge some"));
                }
                field.filled_list(|step| {
                    spans.push(step.span());
                    self.step(step)
                })
            });
        let placed = |problem: crate::job::Problem| match spans
            .iter()
            .position(|span| span.contains(&problem.span.start))
        {
            Some(index) => format!("step {}: {}", index + 1, problem.message),
            None => problem.message,
        };
        (
            steps,
            problems.into_sorted().into_iter().map(placed).collect(),
        )
    }

    fn step(&self, field: Field<'_>) -> Option<PlanStep> {
        let table = field.table(&["id", "action", "verbs", "rounds", "writeScope", "exits"])?;
        let id = table
            .required("id")
            .and_then(|id| id.parsed(str::parse::<JobName>));
        let action = table
            .required("action")
            .and_then(|action| match action.text()? {
                text if text.len() > LONGEST_ACTION => {
                    action.refuse(format!("at most {LONGEST_ACTION} bytes"))
                }
                text => Some(text),
            });
        let verbs = table
            .required("verbs")
            .and_then(|verbs| verbs.filled_list(|verb| self.verb(verb)));
        let rounds = table
            .required("rounds")
            .and_then(|rounds| rounds.whole(1..=self.job.max_rounds.into()));
        let write_scope = table.get("writeScope").map_or(Some(Vec::new()), |globs| {
            at_most(globs, MOST_GLOBS)?.list(|glob| self.glob(glob))
        });
        let exits = table.get("exits").map_or(Some(Vec::new()), |exits| {
            at_most(exits, MOST_EXITS)?.list(|exit| self.exit(exit))
        });
        let verbs = verbs?.into_iter().collect();
        Some(PlanStep {
            id: id?,
            action: action?,
            verbs,
            rounds: rounds? as u32,
            write_scope: write_scope?,
            exits: exits?,
        })
    }

    fn verb(&self, field: Field<'_>) -> Option<Verb> {
        let verb = field.one_of(&Verb::NAMES)?;
        if self.job.tools.contains(&verb) {
            return Some(verb);
        }
        self.wanted.borrow_mut().insert(verb);
        field.refuse(format!(
            "the job does not grant `{verb}`; choose from {}",
            verbs::list(&self.job.tools)
        ))
    }

    fn glob(&self, field: Field<'_>) -> Option<String> {
        let glob = field.parsed(|glob| Globs::new([glob]).map(|_| glob.to_owned()))?;
        let signed = &self.job.write_scope;
        match signed.contains(&glob) {
            true => Some(glob),
            false => field.refuse(format!(
                "`{glob}` is beyond the job's scope; stay inside `{}`",
                signed.written().join("`, `")
            )),
        }
    }

    fn exit(&self, field: Field<'_>) -> Option<Exit> {
        let table = field.table(&["written", "changed", "json", "check"])?;
        let [only] = table.fields().collect::<Vec<_>>()[..] else {
            return field.refuse("an exit has exactly one key, as in {\"check\": \"NAME\"}");
        };
        match only.key() {
            "written" => only.parsed(scope::relative).map(Exit::Written),
            "json" => only.parsed(scope::relative).map(Exit::Json),
            "changed" => only.parsed(|glob| Globs::new([glob]).map(|_| Exit::Changed(glob.into()))),
            "check" => {
                let offered: Vec<&str> = self
                    .job
                    .close
                    .iter()
                    .filter(|stage| stage.offer)
                    .map(|stage| &*stage.name)
                    .collect();
                match only.text()? {
                    name if offered.contains(&&*name) => Some(Exit::Check(name)),
                    _ if offered.is_empty() => only.refuse("the job offers no check; use another kind of exit"),
                    name => only.refuse(format!(
                        "`{name}` is not on offer, and a plan cannot make a check of its own; name `{}`",
                        offered.join("` or `")
                    )),
                }
            }
            _ => None,
        }
    }
}

fn at_most(field: Field<'_>, most: usize) -> Option<Field<'_>> {
    if field
        .json()
        .as_array()
        .is_some_and(|items| items.len() > most)
    {
        field.refuse(format!("at most {most}"))
    } else {
        Some(field)
    }
}

fn as_a_whole(steps: &[PlanStep], job: &Job, outstanding: &Outstanding) -> Vec<String> {
    let mut problems = Vec::new();
    for (index, step) in steps.iter().enumerate() {
        let repeated = steps[..index]
            .iter()
            .any(|earlier| earlier.id == step.id)
            .then(|| "an earlier step has the same id".into());
        let early = step
            .checks()
            .filter_map(|stage| too_early(stage, steps, index, job, &outstanding.red));
        let own = repeated
            .into_iter()
            .chain(by_itself(step, job))
            .chain(early);
        problems.extend(own.map(|problem| format!("step {}: {problem}", index + 1)));
    }
    problems.extend(
        (!steps.iter().any(PlanStep::writes))
            .then(|| "no step can write, so nothing would change".into()),
    );
    let dropped = outstanding.owed.iter().filter(|stage| {
        steps
            .iter()
            .flat_map(PlanStep::checks)
            .all(|kept| kept != *stage)
    });
    problems.extend(dropped.map(|stage| {
        format!("the check `{stage}` of the earlier plan is dropped; give it to a step")
    }));
    problems
}

fn by_itself(step: &PlanStep, job: &Job) -> Vec<String> {
    if !step.writes() {
        let exits = step.exits.iter().map(|exit| format!("it cannot write, so it cannot bring about that {exit}; grant `edit` or `write`, or leave its `exits` empty"));
        return exits
            .chain(
                (!step.write_scope.is_empty())
                    .then(|| "it cannot write, so its `writeScope` must be empty".into()),
            )
            .collect();
    }
    let scope = step.scope(job);
    let outside = step.exits.iter().filter(|exit| match exit {
        Exit::Written(path) | Exit::Json(path) => !scope.matches(path),
        Exit::Changed(glob) => {
            let holds_the_scope = Globs::new([glob])
                .is_ok_and(|wider| step.write_scope.iter().any(|own| wider.contains(own)));
            !scope.contains(glob) && !holds_the_scope
        }
        Exit::Check(_) => false,
    });
    let mut problems: Vec<String> = outside
        .map(|exit| format!("it must see that {exit}, which is outside its `writeScope`"))
        .collect();
    problems.extend(
        step.write_scope
            .is_empty()
            .then(|| "it can write, so it needs a `writeScope`".into()),
    );
    problems.extend(
        step.exits
            .is_empty()
            .then(|| "it can write, so it needs at least one exit".into()),
    );
    problems
}

/// A red stage cannot pass before what it needs does, nor while the plan itself is still working
/// towards it.
fn too_early(
    stage: &String,
    steps: &[PlanStep],
    index: usize,
    job: &Job,
    red: &BTreeSet<String>,
) -> Option<String> {
    let first = |stage: &String| {
        steps
            .iter()
            .position(|step| step.checks().any(|checked| checked == stage))
    };
    if !red.contains(stage) || first(stage) != Some(index) {
        return None;
    }
    let mut needs = job
        .close
        .iter()
        .filter(|other| other.name == *stage)
        .flat_map(|stage| &stage.needs);
    if let Some(need) = needs.find(|need| red.contains(*need) && first(need) > Some(index)) {
        return Some(format!(
            "`{stage}` cannot pass yet: it needs `{need}`, which a later step repairs; move the check there or after"
        ));
    }
    // A later step that repairs another stage checks this one only to keep it green.
    let has_its_own = |at: usize| {
        steps[at]
            .checks()
            .any(|other| red.contains(other) && first(other) == Some(at))
    };
    let later = (index + 1..steps.len())
        .find(|at| steps[*at].checks().any(|other| other == stage) && !has_its_own(*at))?;
    Some(format!(
        "`{stage}` cannot pass yet: it is red now, and step {} still works towards it; check it only in the last step that it needs",
        later + 1
    ))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn draft(answer: &str, owed: &[&str]) -> Draft {
        let close = json!([
            { "name": "build", "cmd": "a" },
            { "name": "suite", "cmd": "b", "needs": ["build"] },
            { "name": "lint", "cmd": "c" },
            { "name": "secret", "cmd": "d", "offer": false },
        ]);
        let job = json!({ "schema": "job-v1", "job": "j", "goal": "g", "provider": "openai-api", "budgetUsd": 1, "writeScope": ["src/**", "docs/*.md"], "close": close });
        let set = |names: &[&str]| names.iter().map(|name| (*name).to_owned()).collect();
        read(
            answer,
            &Job::parse(job.to_string().as_bytes()).unwrap(),
            &Outstanding {
                red: set(&["build", "suite"]),
                owed: set(owed),
            },
        )
    }

    fn plan(changes: &[Value]) -> String {
        let step = |(index, change): (usize, &Value)| {
            let mut step = json!({ "id": format!("s{index}"), "action": "Do.", "verbs": ["edit"], "rounds": 5, "writeScope": ["src"], "exits": [{ "changed": "src" }] });
            step.as_object_mut()
                .unwrap()
                .extend(change.as_object().unwrap().clone());
            step
        };
        json!({ "schema": "plan-v1", "steps": changes.iter().enumerate().map(step).collect::<Vec<_>>() }).to_string()
    }

    fn checks(names: &[&str]) -> Value {
        json!({ "exits": names.iter().map(|name| json!({ "check": name })).collect::<Vec<_>>() })
    }

    #[test]
    fn each_fault_is_refused_with_its_reason() {
        for (steps, reason) in [
            (vec![], "the list is empty"),
            (vec![json!({}); 9], "at most 8 steps"),
            (
                vec![json!({}), json!({ "cmd": "rm" })],
                "step 2: unknown key `cmd`",
            ),
            (vec![json!({}), json!({ "id": "s0" })], "the same id"),
            (vec![json!({ "verbs": ["run"] })], "does not grant `run`"),
            (vec![json!({ "rounds": 51 })], "from 1 to 50"),
            (
                vec![json!({ "writeScope": ["**"] })],
                "beyond the job's scope",
            ),
            (
                vec![json!({ "writeScope": ["docs/**"] })],
                "beyond the job's scope",
            ),
            (
                vec![json!({ "writeScope": ["src*"] })],
                "beyond the job's scope",
            ),
            (
                vec![json!({ "writeScope": ["src/../x"] })],
                "stay inside the repository",
            ),
            (vec![json!({ "writeScope": [] })], "needs a `writeScope`"),
            (vec![json!({ "exits": [] })], "at least one exit"),
            (
                vec![json!({ "exits": [{ "written": "docs/a.md" }] })],
                "outside its `writeScope`",
            ),
            (
                vec![json!({ "exits": [{ "check": "suite", "cmd": "true" }] })],
                "unknown key `cmd`",
            ),
            (vec![checks(&["true"])], "cannot make a check of its own"),
            (vec![checks(&["secret"])], "not on offer"),
            (
                vec![
                    json!({ "verbs": ["read"], "writeScope": [], "exits": [{ "check": "lint" }] }),
                    json!({}),
                ],
                "it cannot write",
            ),
            (
                vec![json!({ "verbs": ["read"], "writeScope": [], "exits": [] })],
                "no step can write",
            ),
            (
                vec![checks(&["suite"]), checks(&["build"])],
                "it needs `build`",
            ),
            (
                vec![checks(&["suite"]), checks(&["suite"])],
                "step 2 still works towards it",
            ),
        ] {
            let draft = draft(&plan(&steps), &[]);
            assert!(
                draft.plan.is_none()
                    && draft
                        .problems
                        .iter()
                        .any(|problem| problem.contains(reason)),
                "{reason}: {:?}",
                draft.problems
            );
        }
        assert!(
            draft(&plan(&[checks(&["build"])]), &["suite"]).problems[0]
                .contains("`suite` of the earlier plan is dropped")
        );
        assert!(draft("{\"steps\": [", &[]).problems[0].contains("not valid JSON"));
        assert!(
            draft(&format!("{{\"steps\":{}", "[".repeat(60_000)), &[])
                .plan
                .is_none()
        );
    }

    #[test]
    fn sound_plans_pass_however_they_are_wrapped() {
        for steps in [
            vec![
                checks(&["build", "lint"]),
                checks(&["build", "suite", "lint"]),
            ],
            vec![
                json!({ "writeScope": ["./src/a/", "docs/a*.md", "src/**/*.rs"], "exits": [{ "changed": "**" }, { "json": "src/a/b.json" }] }),
            ],
        ] {
            let clean = plan(&steps);
            let pretty = format!("{:#}", clean.parse::<Value>().unwrap()).replace('\n', "\r\n");
            for answer in [
                format!(
                    "\u{feff}# Plan\n\nUse {{braces}} and {{\"a\": 1}}.\n```json\n{pretty}\n```\nDone }}"
                ),
                clean,
            ] {
                assert_eq!(draft(&answer, &[]).problems, [""; 0]);
            }
        }
    }
}
