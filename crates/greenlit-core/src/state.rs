//! A run's state, folded from its journal, and the one rule for what it does next.

use std::collections::BTreeSet;
use std::time::Duration;

use jiff::Timestamp;

use crate::calls::{Call, CallStatus};
use crate::event::{Decision, Entry, Event, Task, TurnEnd};
use crate::ids::{MachineName, ObjectId, RunId};
use crate::job::Stage;
use crate::money::{Spend, Usd};
use crate::outcome::Outcome;
use crate::plan::{Going, Move, Planning};
use crate::record::{Candidate, Defence, Enforcement, Judgement, Request, StageRecord};
use crate::text;
use crate::verbs::Verbs;
use crate::words::red_as_at_the_seed;

pub(crate) const STRIKES: u32 = 2;

/// One of so many parts of the budget is kept from the worker, so that its last work can still be
/// judged.
const JUDGES_PART: u64 = 10;

const PLAN_REFUSED: &str = "The worker's plan was refused, and so was its redraft.";

/// An attempt that reached a verdict.
#[derive(Clone, Debug)]
pub struct Attempt {
    pub end: TurnEnd,
    pub candidate: Candidate,
    pub judgement: Judgement,
    /// The tree is the seed's, or one that an earlier attempt gave.
    pub repeat: bool,
}

#[derive(Clone, Debug)]
pub struct RunState {
    pub request: Request,
    pub started: Timestamp,
    pub elapsed: Duration,
    pub enforcement: Option<Enforcement>,
    /// The number of the entry that handed it to the fleet, for as long as it is the fleet's.
    pub handover: Option<u64>,
    /// The fleet's machine that has it, or had it last.
    pub machine: Option<MachineName>,
    /// Each machine that has had it, in order.
    pub machines: Vec<MachineName>,
    pub notes: Vec<String>,
    pub at_seed: Option<Judgement>,
    pub attempts: Vec<Attempt>,
    /// Includes an attempt that was cut short.
    pub attempts_started: u32,
    /// The newest frozen work, judged or not.
    pub candidate: Option<Candidate>,
    /// The branch of that work. It has another name where the usual one is blocked, or the user has
    /// taken it.
    pub branch: String,
    /// The commit of that work, while it is what a turn left that was cut short. The next turn
    /// starts from it.
    pub unfinished: Option<ObjectId>,
    /// Every commit that has been frozen.
    commits: Vec<ObjectId>,
    /// The runs that were started from this one's work.
    pub reruns: Vec<RunId>,
    /// How many tasks it has been given to.
    pub deliveries: u32,
    /// The worker's last words.
    pub said: String,
    pub ended: Option<(Outcome, String)>,
    pub decision: Option<(Decision, Timestamp)>,
    /// When the run will go on, while it waits for its provider.
    pub resumes_at: Option<Timestamp>,
    /// How long it has set out to wait without that counting against its time.
    pub parked: Duration,
    /// How much of the time that counts it has set out to wait for a provider. No phase's share
    /// pays for that.
    pub throttled: Duration,
    pub planning: Planning,
    /// Verbs that the worker asked for, and that the job does not grant.
    pub wanted: Verbs,
    /// What the newest turn was for.
    pub task: Task,
    /// How often it has ended `provider-red`.
    pub crashes: u32,
    pub calls: Vec<Call>,
    pub rules: Vec<String>,
    /// A defence has caught the worker, in an attempt or in a step.
    pub was_caught: bool,
    /// What `prepare` changed. It is no attempt, because no worker was called.
    pub prepared: Option<Attempt>,
    is_prepared: bool,
    /// The part of its spend that went to the judge.
    pub judging: Spend,
    /// The part of that which was spent after it had ended, by `accept` or `approve`.
    pub at_the_door: Spend,
    /// The call that its process is waiting for a person to allow.
    asking: Option<usize>,
    settled: Spend,
    in_turn: Option<Spend>,
    turn_end: Option<TurnEnd>,
    frozen: bool,
    strikes: u32,
}

#[derive(Clone, Debug)]
pub enum Next {
    Prepare,
    Work,
    /// A part of the first attempt, where that follows a plan.
    Plan(Move),
    Judge(Candidate),
    End(Outcome, String),
}

impl RunState {
    pub fn new(request: Request, started: Timestamp) -> Self {
        let mut planning = Planning::default();
        planning.findings = request.deal.survey().map(str::to_owned);
        Self {
            calls: request.calls.clone(),
            rules: Vec::new(),
            was_caught: false,
            prepared: None,
            is_prepared: false,
            judging: Spend::NOTHING,
            at_the_door: Spend::NOTHING,
            asking: None,
            branch: request.branch(),
            unfinished: None,
            commits: Vec::new(),
            reruns: Vec::new(),
            deliveries: 0,
            request: request.narrowed(),
            started,
            elapsed: Duration::ZERO,
            enforcement: None,
            handover: None,
            machine: None,
            machines: Vec::new(),
            notes: Vec::new(),
            at_seed: None,
            attempts: Vec::new(),
            attempts_started: 0,
            candidate: None,
            said: String::new(),
            ended: None,
            decision: None,
            resumes_at: None,
            parked: Duration::ZERO,
            throttled: Duration::ZERO,
            planning,
            wanted: Verbs::new(),
            task: Task::Work,
            crashes: 0,
            settled: Spend::NOTHING,
            in_turn: None,
            turn_end: None,
            frozen: false,
            strikes: 0,
        }
    }

    pub fn apply(&mut self, entry: &Entry) {
        self.elapsed = self.elapsed.max(Duration::from_millis(entry.elapsed_ms));
        if !matches!(entry.event, Event::Tick | Event::Note { .. }) {
            self.resumes_at = None;
        }
        if matches!(entry.event, Event::Ended { .. } | Event::Decided { .. }) {
            self.handover = None;
        }
        match &entry.event {
            Event::Started { .. } => self.started = entry.at,
            Event::Resumed => {
                self.handover = None;
                self.machine = None;
                self.take_up();
            }
            Event::HandedOver => self.handover = Some(entry.seq),
            Event::Claimed { machine, .. } => {
                self.machines
                    .extend((self.machines.last() != Some(machine)).then(|| machine.clone()));
                self.machine = Some(machine.clone());
                self.take_up();
            }
            Event::Sandboxed { enforcement } => self.enforcement = Some(enforcement.clone()),
            Event::Note { text } if !self.notes.contains(text) => self.notes.push(text.clone()),
            Event::SeedJudged { judgement } => self.at_seed = Some(judgement.clone()),
            Event::TurnStarted { attempt, task } => {
                self.attempts_started = *attempt;
                self.task = *task;
                self.in_turn = Some(Spend::UNKNOWN);
                self.turn_end = None;
                self.frozen = false;
            }
            Event::Spent { spend } => {
                self.in_turn = Some(Spend {
                    exact: false,
                    ..*spend
                })
            }
            Event::TurnEnded { end, spend, said } => {
                self.settled = self.settled + *spend;
                self.in_turn = None;
                self.turn_end = Some(end.clone());
                self.said = said.clone();
                self.asking = None;
                self.planning.turn_ended(self.task, end);
            }
            Event::Prepared { judged } => {
                let attempt = |(candidate, judgement)| Attempt {
                    end: TurnEnd::Finished,
                    candidate,
                    judgement,
                    repeat: false,
                };
                self.prepared = judged.clone().map(attempt);
                self.is_prepared = true;
            }
            Event::Noted { rule } => self.rules.push(rule.clone()),
            Event::Consulted { spend } => {
                self.settled = self.settled + *spend;
                self.judging = self.judging + *spend;
                self.in_turn = None;
                if self.ended.is_some() {
                    self.at_the_door = self.at_the_door + *spend;
                }
            }
            Event::Call { call } => {
                self.asking = (call.status == CallStatus::Asked).then_some(call.number);
                match self
                    .calls
                    .iter_mut()
                    .find(|known| known.number == call.number)
                {
                    Some(known) => *known = call.clone(),
                    None => self.calls.push(call.clone()),
                }
            }
            Event::Frozen { candidate } => {
                let was_cut_short = matches!(
                    self.turn_end,
                    Some(TurnEnd::Cancelled | TurnEnd::Throttled { .. })
                );
                self.unfinished = was_cut_short.then(|| candidate.commit.clone());
                self.commits.push(candidate.commit.clone());
                self.candidate = Some(candidate.clone());
                self.frozen = true;
            }
            Event::Surveyed { findings } => self.planning.findings = Some(findings.clone()),
            Event::Drafted { draft } => {
                self.wanted.extend(&draft.wanted);
                self.planning.drafted(draft);
            }
            Event::StepStarted { step, marks } => {
                self.planning.going = Some(Going::new(step.clone(), marks.clone(), self))
            }
            Event::Checked { unmet } => {
                self.was_caught |= unmet.iter().any(|finding| finding.is_caught);
                if let (Some(end), Some(candidate)) = (self.turn_end.take(), self.candidate.clone())
                {
                    let wrote_nothing = candidate.commit == *self.checkpoint();
                    self.planning.checked(end, candidate, wrote_nothing, unmet);
                }
            }
            Event::StepEnded { step } => {
                self.unfinished = None;
                self.planning.finished(step);
            }
            Event::Wanted { verb } => _ = self.wanted.insert(*verb),
            Event::Judged { judgement, again } => self.close_attempt(judgement, *again),
            Event::Approved { judgement } => {
                if let Some(last) = self.attempts.last_mut() {
                    last.judgement = judgement.clone();
                    last.repeat = false;
                }
                // The approval and its outcome are one entry, so that a crash cannot part them.
                let reason = match judgement.findings.is_empty() {
                    true => "The close passes, with the protected changes that were approved.",
                    false => {
                        "The close passes, and the work was approved in spite of the findings."
                    }
                };
                self.ended = Some((Outcome::Green, reason.into()));
                self.decision = None;
            }
            Event::Quarantined { job, signer } => {
                self.request.job = (**job).clone();
                self.request.signer = signer.clone();
                self.turn_end = self.attempts.pop().map(|last| last.end);
                self.ended = None;
                self.decision = None;
            }
            Event::Waiting { until, parked, .. } => {
                self.resumes_at = Some(*until);
                let wait: Duration = until
                    .duration_since(entry.at)
                    .try_into()
                    .unwrap_or_default();
                *(if *parked {
                    &mut self.parked
                } else {
                    &mut self.throttled
                }) += wait;
            }
            Event::Throttled { wait_ms } => self.throttled += Duration::from_millis(*wait_ms),
            Event::Ended { outcome, reason } => {
                self.ended = Some((*outcome, reason.clone()));
                self.crashes += u32::from(*outcome == Outcome::ProviderRed);
            }
            Event::Decided {
                decision: Decision::Unpause,
            } => self.decision = None,
            Event::Decided { decision } => {
                match decision {
                    Decision::Rerun { run, .. } => self.reruns.push(run.clone()),
                    Decision::Deliver { .. } => self.deliveries += 1,
                    _ => {}
                }
                self.decision = Some((decision.clone(), entry.at));
            }
            Event::Note { .. } | Event::Tick | Event::Step { .. } | Event::Progress { .. } => {}
        }
    }

    /// Another process goes on with it. What an unfinished turn has cost stays spent.
    fn take_up(&mut self) {
        self.settled = self.spend();
        self.in_turn = None;
        self.ended = None;
        self.decision = None;
        self.asking = None;
        if self.left_to_look_at().is_none() {
            self.turn_end = None;
        }
    }

    fn close_attempt(&mut self, judgement: &Judgement, repeat: bool) {
        let of_the_plan = self
            .is_planning()
            .then(|| self.planning.over.clone().unwrap_or(TurnEnd::OutOfMoney));
        let (Some(end), Some(candidate)) =
            (of_the_plan.or(self.turn_end.take()), self.candidate.clone())
        else {
            return;
        };
        self.was_caught |= judgement
            .stages
            .iter()
            .any(|stage| stage.caught_by.is_some());
        let failure = |judgement: &Judgement| {
            judgement
                .first_red()
                .map(|red| (red.name.clone(), red.failure.clone()))
        };
        let seen = self
            .attempts
            .iter()
            .any(|earlier| failure(&earlier.judgement) == failure(judgement));
        // Being told about protected changes is news, even where the same tests fail.
        let is_strike = repeat || (seen && judgement.review.is_none() && !judgement.inconclusive);
        self.strikes = if is_strike { self.strikes + 1 } else { 0 };
        self.attempts.push(Attempt {
            end,
            candidate,
            judgement: judgement.clone(),
            repeat,
        });
    }

    /// A turn that never reported its end has cost at least what it last said.
    pub fn spend(&self) -> Spend {
        self.settled + self.in_turn.unwrap_or(Spend::NOTHING)
    }

    /// What it counts as if its cost is unknown. The built-in agent records each call's worst case
    /// before it makes the call, so its journal bounds the cost even after a crash.
    pub fn cost_at_most(&self) -> Usd {
        let job = &self.request.job;
        let is_built_in = self.request.job_file.is_some()
            && job.provider.is_api()
            && job
                .judge
                .as_ref()
                .is_none_or(|judge| judge.provider.is_api());
        if is_built_in {
            self.spend().charged()
        } else {
            job.budget
        }
    }

    /// For the worker.
    pub fn money_left(&self) -> Usd {
        let job = &self.request.job;
        self.unspent().saturating_sub(if job.judge.is_some() {
            job.budget.part(JUDGES_PART)
        } else {
            Usd::ZERO
        })
    }

    pub fn unspent(&self) -> Usd {
        self.request
            .job
            .budget
            .saturating_sub(self.spend().charged())
    }

    /// A call of this run that may have taken effect. A rerun is a person's word on those of the
    /// runs before it.
    pub fn unknown_effect(&self) -> Option<&Call> {
        self.calls
            .iter()
            .skip(self.request.calls.len())
            .find(|call| call.effects && call.status == CallStatus::Sent)
    }

    pub fn asking(&self) -> Option<&Call> {
        self.calls
            .iter()
            .find(|call| Some(call.number) == self.asking && self.ended.is_none())
    }

    pub fn time_left(&self) -> Duration {
        self.request.job.max_wall.saturating_sub(self.elapsed)
    }

    pub fn is_planning(&self) -> bool {
        self.request.planned && self.attempts.is_empty()
    }

    pub fn outcome(&self) -> Option<Outcome> {
        self.ended.as_ref().map(|(outcome, _)| *outcome)
    }

    /// The commit that the current step starts from.
    pub fn checkpoint(&self) -> &ObjectId {
        let newest = self
            .attempts
            .last()
            .map(|attempt| &attempt.candidate)
            .or(self.planning.checkpoint.as_ref());
        let newest = newest.or(self.prepared.as_ref().map(|prepared| &prepared.candidate));
        newest.map_or(&self.request.seed, |candidate| &candidate.commit)
    }

    /// The files that the worker's next turn finds.
    pub fn start_of_turn(&self) -> &ObjectId {
        self.unfinished.as_ref().unwrap_or(self.checkpoint())
    }

    /// Whether a commit is one that the run made, or its baseline.
    pub fn knows(&self, commit: &ObjectId) -> bool {
        *commit == self.request.baseline || self.commits.contains(commit)
    }

    /// The gate's newest word, on an attempt or else on the seed.
    pub fn judgement(&self) -> Option<&Judgement> {
        self.attempts
            .last()
            .map(|attempt| &attempt.judgement)
            .or(self.at_the_start())
    }

    /// The gate's word on the files that the worker starts from.
    pub fn at_the_start(&self) -> Option<&Judgement> {
        self.prepared
            .as_ref()
            .map(|prepared| &prepared.judgement)
            .or(self.at_seed.as_ref())
    }

    /// The newest change that the gate has judged.
    pub fn last_judged(&self) -> Option<&Attempt> {
        self.attempts.last().or(self.prepared.as_ref())
    }

    /// `None` where the worker is next. With nothing to prepare, only a fault that is really there
    /// calls for one.
    fn next_of_preparing(&self) -> Option<Next> {
        let request = &self.request;
        request.job.prepare.as_ref().filter(|_| {
            request.task.is_none() && request.rerun_of.is_none() && self.attempts_started == 0
        })?;
        let is_sound = |(stage, record): (&Stage, &StageRecord)| stage.is_sound(record);
        match &self.prepared {
            _ if !self.is_prepared => Some(Next::Prepare),
            Some(prepared) if prepared.judgement.is_green() => Some(Next::End(
                Outcome::Green,
                "What `prepare` changed passed every stage of the close, so no worker was called."
                    .into(),
            )),
            None if request
                .job
                .close
                .iter()
                .zip(&self.at_seed.as_ref()?.stages)
                .all(is_sound) =>
            {
                Some(Next::End(
                    Outcome::AlreadyGreen,
                    "`prepare` changed nothing, so no worker was called.".into(),
                ))
            }
            _ => None,
        }
    }

    pub fn judgement_of(&self, tree: &ObjectId) -> Option<&Judgement> {
        let mut all = self.at_seed.iter().chain(
            self.prepared
                .iter()
                .chain(&self.attempts)
                .map(|attempt| &attempt.judgement),
        );
        // A leak is a fault of a file that was kept out of the tree, and says nothing about the
        // tree.
        let is_leak = |judgement: &Judgement| {
            judgement
                .stages
                .iter()
                .any(|stage| stage.caught_by == Some(Defence::NoSecrets))
        };
        all.find(|judgement| judgement.tree == *tree && !is_leak(judgement))
    }

    /// The tests that this run found to be unstable, and that the job does not quarantine.
    pub fn unstable(&self) -> BTreeSet<&String> {
        let found = self
            .attempts
            .iter()
            .flat_map(|attempt| attempt.judgement.unstable());
        found
            .filter(|test| !self.request.job.quarantine.contains(*test))
            .collect()
    }

    /// Whether only unstable tests keep the last candidate from a green.
    pub fn awaits_quarantine(&self) -> bool {
        self.attempts
            .last()
            .is_some_and(|last| last.judgement.inconclusive && !last.repeat)
    }

    /// The commit that passed the gate.
    pub fn green_commit(&self) -> Option<&ObjectId> {
        matches!(self.outcome(), Some(Outcome::Green | Outcome::AlreadyGreen))
            .then(|| self.checkpoint())
    }

    /// A turn that was cut short is done again. One that failed uses up its attempt only if it left
    /// something to judge.
    fn left_to_look_at(&self) -> Option<&Candidate> {
        let candidate = self.candidate.as_ref().filter(|_| self.frozen)?;
        match self.turn_end.as_ref()? {
            TurnEnd::Cancelled | TurnEnd::Throttled { .. } => None,
            TurnEnd::Failed { .. }
                if candidate.commit == *self.checkpoint()
                    || self.judgement_of(&candidate.tree).is_some() =>
            {
                None
            }
            _ => Some(candidate),
        }
    }

    /// Whether the last candidate lacks only a person's yes, and the worker has been told so or
    /// cannot go on.
    fn awaits_review(&self) -> bool {
        let Some((last, earlier)) = self.attempts.split_last() else {
            return false;
        };
        let mut before = self
            .at_the_start()
            .into_iter()
            .chain(earlier.iter().map(|attempt| &attempt.judgement));
        let is_last = self.attempts.len() >= self.request.job.max_attempts as usize
            || self.money_left() == Usd::ZERO
            || matches!(last.end, TurnEnd::GaveUp { .. } | TurnEnd::OutOfMoney);
        last.judgement.review.is_some()
            && (is_last || before.any(|judgement| judgement.review.is_some()))
    }

    /// Whether its newest work cannot be judged until a person lets `setup` run on it unconfined.
    pub fn awaits_setup(&self) -> bool {
        self.attempts
            .last()
            .is_some_and(|attempt| attempt.judgement.awaits_setup())
    }

    /// `None` where the run has to end. Work that a plan leaves goes to the gate, however the plan
    /// ended.
    fn next_of_the_plan(&self) -> Option<Next> {
        let planning = &self.planning;
        let unchecked = self.left_to_look_at();
        match planning.next(self, unchecked) {
            next @ (Move::Check(_) | Move::Finish(_)) => Some(Next::Plan(next)),
            _ if planning.over.is_some() || self.money_left() == Usd::ZERO => {
                planning.checkpoint.clone().map(Next::Judge)
            }
            _ if matches!(self.turn_end, Some(TurnEnd::Failed { .. })) => None,
            next => Some(Next::Plan(next)),
        }
    }

    fn next_of_a_question(&self) -> Next {
        match (&self.planning.findings, &self.turn_end) {
            (Some(_), _) => Next::End(Outcome::Answered, "The worker has answered.".into()),
            (_, Some(TurnEnd::Failed { reason })) => {
                Next::End(Outcome::ProviderRed, reason.clone())
            }
            (_, Some(TurnEnd::GaveUp { reason })) => {
                Next::End(Outcome::Blocked, format!("The worker gave up: {reason}"))
            }
            (_, end) if self.money_left() == Usd::ZERO || *end == Some(TurnEnd::OutOfMoney) => {
                Next::End(Outcome::CapHalt, "The budget is spent.".into())
            }
            _ => Next::Plan(Move::Work(Task::Review)),
        }
    }

    /// What follows, once the seed has been judged. A green comes first: a limit reached with it
    /// does not undo it.
    pub fn next(&self) -> Next {
        let job = &self.request.job;
        let done = self.attempts.len();
        let last = self.attempts.last();
        if self.request.question().is_some() {
            return self.next_of_a_question();
        } else if let Some(call) = self.unknown_effect() {
            let reason = format!(
                "Call {} was sent and never answered, so the record may lack an effect. Find out what became of it, and say so in a rerun.",
                call.number
            );
            return Next::End(Outcome::Blocked, reason);
        } else if let Some(next) = self.next_of_preparing() {
            return next;
        }
        let is_already_green = self.request.feedback.is_empty()
            && self.request.task.is_none()
            && self.at_the_start().is_some_and(Judgement::is_green);
        let next = match self.is_planning() {
            true => self.next_of_the_plan().filter(|_| !is_already_green),
            false => self.left_to_look_at().cloned().map(Next::Judge),
        };
        if let Some(next) = next {
            return next;
        }
        let last_end = last
            .map(|attempt| &attempt.end)
            .or(self.planning.over.as_ref());
        let (outcome, reason) = if last
            .is_some_and(|attempt| attempt.judgement.is_green() && !attempt.repeat)
        {
            (
                Outcome::Green,
                format!("Attempt {done} passed every stage of the close."),
            )
        } else if is_already_green {
            (
                Outcome::AlreadyGreen,
                "The close already passes at the seed, so no worker was called.".into(),
            )
        } else if self.awaits_quarantine() {
            (
                Outcome::NeedsReview,
                "The work passes, except for tests that are unstable without it too.".into(),
            )
        } else if self.awaits_setup() {
            (
                Outcome::NeedsReview,
                "The work changes what `setup` reads, and `setup` needs its secrets or its network.".into(),
            )
        } else if self.awaits_review()
            && last.is_some_and(|last| !last.judgement.findings.is_empty())
        {
            (
                Outcome::NeedsReview,
                "The work passes the tests, but may fit them without doing the job.".into(),
            )
        } else if self.awaits_review() {
            (
                Outcome::NeedsReview,
                "The work passes its own tests, and has changes to protected content that need your review.".into(),
            )
        } else if let Some(TurnEnd::Failed { reason }) = &self.turn_end {
            (Outcome::ProviderRed, reason.clone())
        } else if self.planning.is_refused() {
            (Outcome::PlanRed, PLAN_REFUSED.into())
        } else if let Some(TurnEnd::GaveUp { reason }) = last_end {
            (Outcome::Blocked, format!("The worker gave up: {reason}"))
        } else if last_end == Some(&TurnEnd::OutOfMoney) || self.money_left() == Usd::ZERO {
            (
                Outcome::CapHalt,
                format!(
                    "The budget of {} is spent, and the close does not pass.",
                    job.budget
                ),
            )
        } else if done >= job.max_attempts as usize
            && last.is_some_and(|last| last.judgement.is_green())
        {
            (
                Outcome::Escalated,
                format!(
                    "The worker changed nothing in {}, and only a change can pass.",
                    text::count(done, "attempt")
                ),
            )
        } else if done >= job.max_attempts as usize {
            (
                Outcome::Escalated,
                format!(
                    "The close does not pass after {}.",
                    text::count(done, "attempt")
                ) + &red_as_at_the_seed(self).unwrap_or_default(),
            )
        } else if self.strikes >= STRIKES {
            (
                Outcome::StepStalled,
                "Two attempts in a row changed nothing, or failed as an earlier one had."
                    .to_owned()
                    + &red_as_at_the_seed(self).unwrap_or_default(),
            )
        } else {
            return Next::Work;
        };
        Next::End(outcome, reason)
    }
}

/// Hears each entry once it is in the journal, with the state that it led to.
pub type Observer<'a> = &'a (dyn Fn(&Entry, &RunState) + Send + Sync);
