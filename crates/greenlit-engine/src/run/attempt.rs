//! The worker's half of an attempt: its turn, and the freeze.

use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use greenlit_core::event::{Event, Step, TurnEnd};
use greenlit_core::record::{Candidate, Request};
use greenlit_core::secrets::Secrets;

use greenlit_core::text;
use greenlit_gate::Baseline;
use greenlit_git::{At, Freeze, Workspace, files};
use greenlit_net::Terms;
use greenlit_sandbox::Launch;
use greenlit_worker::{Progress, Turn, Worker, model_hosts};
use jiff::{SignedDuration, Timestamp};
use tokio::time::Instant;

use super::surroundings::WayOut;
use super::warm::Overlay;
use super::{Runner, Stop, prompt};

const FIRST_WAIT: Duration = Duration::from_secs(5);
const LONGEST_WAIT: Duration = Duration::from_mins(15);
/// A weekly limit, and a day to spare. Past this a wait counts, so that every run ends.
const LONGEST_PARKED: Duration = Duration::from_hours(8 * 24);
const MOST_NOTES: usize = 30;

impl Runner<'_> {
    pub(super) async fn turn(
        &self,
        workspace: &mut Workspace,
        baseline: &Baseline,
        worker: &dyn Worker,
        attempt: u32,
    ) -> Result<TurnEnd, Stop> {
        let (checkpoint, budget, mut prompt) = self
            .recorder
            .read(|state| (state.checkpoint().clone(), state.money_left(), prompt::write(state, baseline, attempt)));
        workspace.enter_work(&checkpoint).await?;
        let way_out = self.workers_way_out().await?;
        let sent = self.host.logs.join(format!("attempt-{attempt}-prompt.md"));
        let gate = self.gate(workspace, &Overlay::new(), &|_| {});
        // The worker's own changes can be what keeps a service from starting, and only it can mend that.
        let services = gate.start_services(workspace, &format!("attempt-{attempt}-worker")).await?;
        let services = services.inspect_err(|why| prompt += &prompt::without_services(why)).ok();
        let launch = Launch {
            stdin: prompt.clone().into_bytes(),
            silence: self.request.job.max_silence,
            log: Some(self.host.logs.join(format!("attempt-{attempt}-worker.log"))),
            secrets: self.secrets_with(worker),
            ..self.launch(workspace)
        };
        let mut launch = way_out.give_to(launch);
        services.iter().for_each(|services| services.open_in(&mut launch.policy));
        launch.policy.set("GREENLIT_ATTEMPT", attempt.to_string());
        if !launch.cwd.is_dir() {
            launch.cwd = workspace.tree();
        }
        std::fs::write(&sent, &prompt).at(&sent)?;

        let pace = Mutex::new(Pace::new());
        let progress = |progress| match progress {
            Progress::Spent(spend) => self.recorder.record(Event::Spent { spend }),
            Progress::Text(text) if pace.lock().unwrap_or_else(PoisonError::into_inner).allows() => {
                let text = text::one_line(&self.secrets_with(worker).redact(&text), 300);
                self.recorder.record(Event::Progress { text });
            }
            Progress::Text(_) => {}
        };
        let (home, scratch, sandbox, cancel) = (workspace.home(), workspace.tmp(), self.host.sandbox, &self.cancel);
        self.recorder.record(Event::TurnStarted { attempt });
        let turn = Turn { prompt, attempt, budget, home, scratch, launch, sandbox, cancel, progress: &progress };
        let report = worker.turn(&turn).await;
        if let Some(services) = services {
            services.stop().await;
        }

        let secrets = self.secrets_with(worker);
        let clean = |words: &str| text::clip(&text::plain(&secrets.redact(words)), 2000);
        let mut end = report.end;
        if let TurnEnd::GaveUp { reason } | TurnEnd::Failed { reason } | TurnEnd::Throttled { reason, .. } = &mut end {
            *reason = clean(reason);
        }
        self.recorder.record(Event::TurnEnded { end: end.clone(), spend: report.spend, said: clean(&report.said) });
        let room = MOST_NOTES.saturating_sub(self.recorder.read(|state| state.notes.len()));
        way_out
            .troubles()
            .iter()
            .take(room)
            .for_each(|trouble| self.note(format!("The worker's network: {}", clean(trouble))));
        files::make_empty(&workspace.tmp())?;
        Ok(end)
    }

    async fn workers_way_out(&self) -> Result<WayOut, Stop> {
        let (job, host) = (&self.request.job, self.host);
        let only = job.worker_network.clone().map(|named| [named, model_hosts(job, host.variables)].concat());
        if only.is_some() && !host.sandbox.has_own_network() {
            self.note("This sandbox has no network of its own, so `workerNetwork` is not fully enforced.".into());
        }
        Ok(WayOut::open(&host.surroundings.route, Terms { only, logins: false }, host.sandbox).await?)
    }

    /// Commits the worker's changes, and puts them on the run's branch.
    pub(super) async fn freeze(&self, workspace: &Workspace, worker: &dyn Worker, end: &TurnEnd) -> Result<(), Stop> {
        self.step(Step::Freeze);
        let (request, sandbox) = (self.request, self.host.sandbox);
        let (secrets, policy, scope) = (self.secrets_with(worker), self.toolchains(), &request.job.write_scope);
        let frozen = workspace
            .freeze(&Freeze { seed: &request.seed, scope, secrets: &secrets, sandbox, policy: &policy })
            .await?;
        let (checkpoint, has_branch) = self.recorder.read(|state| {
            (state.checkpoint().clone(), state.candidate.as_ref().is_some_and(|last| last.commit != request.baseline))
        });
        let commit = if frozen.tree == workspace.tree_of(&checkpoint).await? {
            checkpoint
        } else {
            // `resume` goes back to the checkpoint after a turn that was cut short, so the branch must keep it alive.
            let cut_short = matches!(end, TurnEnd::Cancelled | TurnEnd::OutOfTime | TurnEnd::Throttled { .. });
            let parent = if cut_short { &checkpoint } else { &request.baseline };
            workspace.commit(&frozen.tree, parent, &message(request), &self.host.repo.identity().await).await?
        };
        if has_branch || commit != request.baseline {
            workspace.deliver(&commit, &request.branch()).await?;
        }
        let changes = workspace.changes(&frozen.tree).await?;
        let candidate = Candidate { commit, tree: frozen.tree, changes, left_out: frozen.left_out };
        self.recorder.record(Event::Frozen { candidate });
        Ok(())
    }

    /// Waits until the provider's own time, and at least for a pause that doubles with each refusal in a row.
    pub(super) async fn wait_out(&self, end: &TurnEnd, in_a_row: &mut u32) {
        let TurnEnd::Throttled { reason, until } = end else { return *in_a_row = 0 };
        let pause = FIRST_WAIT.saturating_mul(2u32.saturating_pow(*in_a_row)).min(LONGEST_WAIT);
        *in_a_row += 1;
        // Only a usage limit comes with the time at which it resets.
        let (is_usage_limit, until) = (until.is_some(), (Timestamp::now() + pause).max(until.unwrap_or_default()));
        let wait = until.duration_since(Timestamp::now()).unsigned_abs();
        let parked = is_usage_limit && self.recorder.read(|state| state.parked) + wait <= LONGEST_PARKED;
        self.recorder.record(Event::Waiting { until, reason: reason.clone(), parked });
        self.recorder.clock(|clock| clock.is_parked = parked);
        // By the calendar, in short naps: a timer would not count the time that the machine is asleep.
        while !self.cancel.is_cancelled() && Timestamp::now() < until {
            let nap = until.duration_since(Timestamp::now()).min(SignedDuration::from_secs(5)).unsigned_abs();
            self.cancel.run_until_cancelled(tokio::time::sleep(nap)).await;
        }
        self.recorder.clock(|clock| clock.is_parked = false);
    }

    fn secrets_with(&self, worker: &dyn Worker) -> Secrets {
        self.host.surroundings.secrets.with(worker.secrets())
    }
}

fn message(request: &Request) -> String {
    let (job, goal) = (&request.job, text::plain(request.job.goal.trim()));
    let subject = text::one_line(goal.lines().next().unwrap_or_default(), 70);
    let mut message = format!("{}\n\n", subject.trim_end_matches('.'));
    if subject != goal {
        message += &format!("{}\n\n", text::clip(&goal, 4000));
    }
    for feedback in &request.feedback {
        message += &format!("Feedback: {}\n\n", text::one_line(feedback, 1000));
    }
    message + &format!("Greenlit-Job: {}\nGreenlit-Run: {}\nGreenlit-Spec: {}\n", job.name, request.run, job.hash())
}

/// Lets a burst of progress through, and then two lines a second, so that a chatty worker cannot bloat the journal.
struct Pace {
    start: Instant,
    sent: u64,
}

impl Pace {
    const BURST: u64 = 40;

    fn new() -> Self {
        Self { start: Instant::now(), sent: 0 }
    }

    fn allows(&mut self) -> bool {
        let allowed = self.sent < Self::BURST + self.start.elapsed().as_millis() as u64 / 500;
        self.sent += u64::from(allowed);
        allowed
    }
}
