//! A run's state, folded from its journal.

mod next;

use std::collections::BTreeSet;
use std::time::Duration;

use jiff::Timestamp;

pub use self::next::Next;
use crate::approval::Approved;
use crate::best_of::Standing;
use crate::calls::{Call, CallStatus};
use crate::event::{Decision, Entry, Event, Task, TurnEnd, Unlanded};
use crate::ids::{MachineName, ObjectId, RunId};
use crate::lineup::{Cause, Lineup, Shift};
use crate::money::{Spend, Usd};
use crate::outcome::Outcome;
use crate::plan::{Going, Planning};
use crate::record::{Candidate, Defence, Enforcement, Judgement, Request};
use crate::verbs::Verbs;

pub(crate) const STRIKES: u32 = 2;

/// One of so many parts of the budget is kept from the worker, so that its last work can still be
/// judged.
const JUDGES_PART: u64 = 10;

/// An attempt that reached a verdict.
#[derive(Clone, Debug)]
pub struct Attempt {
    pub end: TurnEnd,
    pub candidate: Candidate,
    pub judgement: Judgement,
    /// The tree is the seed's, or one that an earlier attempt gave.
    pub repeat: bool,
    /// The worker's last words.
    pub said: String,
    /// Why, as it says, the work needs what only a person can allow.
    pub reason: Option<String>,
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
    /// The commit message that it wrote last.
    pub draft: Option<String>,
    reason: Option<String>,
    /// Why the last try to accept it failed.
    pub unlanded: Option<Unlanded>,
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
    pub lineup: Lineup,
    /// Of a candidate: it and the others, best first.
    pub standings: Vec<Standing>,
    pub was_resumed: bool,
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
            draft: request.draft.clone(),
            reason: None,
            unlanded: None,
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
            lineup: Lineup::default(),
            standings: Vec::new(),
            was_resumed: false,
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
                self.was_resumed = true;
                self.standings.clear();
                self.lineup.resume();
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
                self.lineup.now.turns += 1;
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
                self.settle(*spend);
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
                    said: String::new(),
                    reason: None,
                };
                self.prepared = judged.clone().map(attempt);
                self.is_prepared = true;
            }
            Event::Described { draft } => self.draft = Some(draft.clone()),
            Event::Explained { reason } => self.reason = Some(reason.clone()),
            Event::Unlanded { refusal } => self.unlanded = Some(refusal.clone()),
            Event::Noted { rule } => self.rules.push(rule.clone()),
            Event::Consulted { spend } => {
                self.settle(*spend);
                self.judging = self.judging + *spend;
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
                // The worker has found the job small enough to do at once.
                self.request.planned &=
                    self.task != Task::Survey || candidate.commit == self.request.seed;
            }
            Event::Relieved { by, cause } => self.relieve(*by, cause),
            Event::Compared { standings } => self.standings.clone_from(standings),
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
                    let by = judgement.approved_by.as_deref().unwrap_or_default();
                    self.request
                        .approved
                        .push(Approved::of(by, &last.judgement));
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
                self.request.job = job.with_worker(self.lineup.now.worker);
                self.request = self.request.clone().narrowed();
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

    fn settle(&mut self, spend: Spend) {
        self.settled = self.settled + spend;
        self.lineup.now.spend = self.lineup.now.spend + spend;
        self.in_turn = None;
    }

    /// The next worker gets the files and the feedback, and not what is left of another's plan.
    fn relieve(&mut self, by: usize, cause: &Cause) {
        self.lineup.relieve(by, cause.clone(), self.attempts.len());
        self.request.job = self.request.job.with_worker(by);
        self.request.planned = false;
        self.planning.give_up();
        let newest = self.candidate.as_ref().map(|newest| newest.commit.clone());
        self.unfinished = newest.filter(|newest| newest != self.checkpoint());
        self.turn_end = None;
        self.strikes = 0;
    }

    /// Of the worker that has it, or had it last.
    pub fn worker_name(&self) -> String {
        let worker = self.request.job.workers.get(self.lineup.now.worker);
        worker
            .map(crate::job::NamedWorker::name)
            .unwrap_or_default()
    }

    /// Another process goes on with it. What an unfinished turn has cost stays spent.
    fn take_up(&mut self) {
        self.settle(self.in_turn.unwrap_or(Spend::NOTHING));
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
        let by_hand = self.request.is_by_hand.then_some(TurnEnd::Finished);
        let (Some(end), Some(candidate)) = (
            of_the_plan.or(self.turn_end.take()).or(by_hand),
            self.candidate.clone(),
        ) else {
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
            said: self.said.clone(),
            reason: self.reason.take(),
        });
    }

    /// A turn that never reported its end has cost at least what it last said.
    pub fn spend(&self) -> Spend {
        self.settled + self.in_turn.unwrap_or(Spend::NOTHING)
    }

    pub fn spend_of(&self, shift: &Shift) -> Spend {
        shift.spend
            + self
                .in_turn
                .filter(|_| shift.ended.is_none())
                .unwrap_or(Spend::NOTHING)
    }

    /// What it counts as if its cost is unknown. The built-in agent records each call's worst case
    /// before it makes the call, so its journal bounds the cost even after a crash.
    pub fn cost_at_most(&self) -> Usd {
        let job = &self.request.job;
        let is_built_in = self.request.job_file.is_some()
            && job.workers.iter().all(|worker| worker.provider.is_api())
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

    /// What `accept` put on the branch, where that is not the run's own commit: the commit below it, the commit,
    /// and the gate's word on it.
    pub fn landed(&self) -> Option<(&ObjectId, &ObjectId, &Judgement)> {
        match &self.decision {
            Some((
                Decision::Accept {
                    commit,
                    again: Some(again),
                    onto: Some(onto),
                    ..
                },
                _,
            )) => Some((onto, commit, again)),
            _ => None,
        }
    }

    /// The commit that passed the gate.
    pub fn green_commit(&self) -> Option<&ObjectId> {
        matches!(self.outcome(), Some(Outcome::Green | Outcome::AlreadyGreen))
            .then(|| self.checkpoint())
    }
}

/// Hears each entry once it is in the journal, with the state that it led to.
pub type Observer<'a> = &'a (dyn Fn(&Entry, &RunState) + Send + Sync);
