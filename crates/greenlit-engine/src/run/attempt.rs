//! The worker's half of an attempt: its turn, and the freeze.

use std::convert::Infallible;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use greenlit_core::event::{Event, Step, Task, TurnEnd};
use greenlit_core::job::Provider;
use greenlit_core::money::Spend;
use greenlit_core::playbook::{MOST_RULES_OF_A_RUN, RULE, rules_in};
use greenlit_core::record::{Candidate, LeftOut, Request};
use greenlit_core::resources::Excess;
use greenlit_core::secrets::Secrets;
use greenlit_core::state::RunState;
use greenlit_core::verbs::Verb;
use tokio_util::sync::CancellationToken;

use greenlit_core::{calls, text};
use greenlit_document::Format;
use greenlit_gate::Baseline;
use greenlit_git::{At, Edit, Freeze, Workspace, files};
use greenlit_net::Terms;
use greenlit_sandbox::Launch;
use greenlit_worker::{Brief, Progress, Turn, Worker, model_hosts};
use jiff::{SignedDuration, Timestamp};
use tokio::time::Instant;

use super::assignment::Assignment;
use super::clock::BEAT;
use super::surroundings::WayOut;
use super::{Hands, Runner, Stop, documents, prompt};

const FIRST_WAIT: Duration = Duration::from_secs(5);
const LONGEST_WAIT: Duration = Duration::from_mins(15);
/// A weekly limit, and a day to spare. Past this a wait counts, so that every run ends.
const LONGEST_PARKED: Duration = Duration::from_hours(8 * 24);
const MOST_NOTES: usize = 30;
const RECENT_COMMITS: usize = 200;

impl Runner<'_> {
    /// One turn, and then whatever its task makes of it. `throttled` counts the provider's refusals in a row.
    pub(super) async fn work(
        &self,
        workspace: &mut Workspace,
        baseline: &Baseline,
        hands: Hands<'_>,
        task: Task,
        throttled: &mut u32,
    ) -> Result<(), Stop> {
        let (mut assignment, last_task) = self
            .recorder
            .read(|state| (Assignment::of(state, baseline, task), state.task));
        if *throttled > 0 && last_task == task {
            assignment.sequel = Some(String::new());
        }
        if let Some(excess) = self.recorder.read(last_excess) {
            let news = format!("\nYour last turn was stopped. {}\n", explain(excess));
            assignment
                .sequel
                .iter_mut()
                .chain([&mut assignment.prompt])
                .for_each(|words| *words += &news);
        }
        let start = self.recorder.read(|state| state.start_of_turn().clone());
        if self.recorder.read(|state| *state.checkpoint() != start) {
            assignment.prompt += "\nAn earlier turn was cut short. Its unfinished work is in the files, and has not been checked.\n";
        }
        workspace.enter_work(&start).await?;
        let mut laid = self.lay_documents(workspace).await?;
        let (end, said) = self.turn(workspace, hands, &assignment).await?;
        if let TurnEnd::Exceeded { excess } = end {
            self.note(format!("The worker was stopped. {}", explain(excess)));
            // What filled the disk must neither stay there nor be committed.
            if excess.is_of_disk() {
                workspace.discard_work();
                workspace.enter_work(&start).await?;
                laid = self.lay_documents(workspace).await?;
            }
        }
        if let Task::Survey | Task::Plan | Task::Review = task {
            self.take_answer(task, &end, &said);
            workspace.discard_work();
        } else {
            let unwritten = self
                .take_documents(workspace, &laid, &self.secrets_with(hands.worker))
                .await?;
            self.freeze(workspace, hands.worker, &assignment, (&end, unwritten))
                .await?;
        }
        self.wait_out(&end, throttled).await;
        Ok(())
    }

    async fn turn(
        &self,
        workspace: &Workspace,
        Hands { worker, toolbox }: Hands<'_>,
        assignment: &Assignment,
    ) -> Result<(TurnEnd, String), Stop> {
        let (
            Assignment {
                task,
                attempt,
                label,
                ..
            },
            mut prompt,
        ) = (assignment, assignment.prompt.clone());
        let way_out = if worker.is_built_in() {
            None
        } else {
            Some(self.workers_way_out().await?)
        };
        let mut services = None;
        if *task != Task::Plan && (!worker.is_built_in() || assignment.verbs.contains(&Verb::Run)) {
            let started = self
                .gate(workspace, &|_| {})
                .start_services(workspace, &format!("{label}-worker"))
                .await?;
            // The worker's own changes can be what keeps a service from starting, and only it can mend that.
            services = started
                .inspect_err(|why| prompt += &prompt::without_services(why))
                .ok();
        }
        let mut launch = Launch {
            stdin: prompt.clone().into_bytes(),
            silence: self.request.job.max_silence,
            log: Some(self.host.logs.join(format!("{label}-worker.log"))),
            secrets: self.secrets_with(worker),
            ..self.launch(workspace)
        };
        // Its home may hold a refreshed credential, which is taken out before the turn's files are dropped.
        launch.policy.throwaway.clear();
        if let Some(way_out) = &way_out {
            launch = way_out.give_to(launch);
        }
        services
            .iter()
            .for_each(|services| services.open_in(&mut launch.policy));
        launch.policy.set("GREENLIT_ATTEMPT", attempt.to_string());
        launch
            .policy
            .set("GREENLIT_TASK", format!("{task:?}").to_lowercase());
        self.request
            .task
            .iter()
            .for_each(|terms| launch.policy.set("GREENLIT_ROLE", terms.role.to_string()));
        self.request
            .item()
            .iter()
            .for_each(|item| launch.policy.set("GREENLIT_ITEM", item.as_str()));
        let step = self.recorder.read(|state| {
            state
                .planning
                .going
                .as_ref()
                .map(|going| going.step.id.to_string())
        });
        step.iter()
            .for_each(|id| launch.policy.set("GREENLIT_STEP", id));
        if !launch.cwd.is_dir() {
            launch.cwd = workspace.tree();
        }
        let sent = self.host.logs.join(format!("{label}-prompt.md"));
        std::fs::write(&sent, &prompt).at(&sent)?;

        let (pace, known) = (
            Mutex::new(Pace::new()),
            greenlit_worker::notes(&self.host.notes).unwrap_or_default(),
        );
        let progress = |progress| match progress {
            Progress::Spent(spend) => self.recorder.record(Event::Spent { spend }),
            Progress::Throttled(wait) => self.recorder.record(Event::Throttled {
                wait_ms: wait.min(LONGEST_PARKED).as_millis() as u64,
            }),
            Progress::Wanted(verb) if !self.recorder.read(|state| state.wanted.contains(&verb)) => {
                self.recorder.record(Event::Wanted { verb })
            }
            // A command has no last message: its words are all that it prints.
            Progress::Text(text)
                if self.request.job.provider == Provider::Command && text.starts_with(RULE) =>
            {
                self.note_rules(&text, worker)
            }
            Progress::Text(text)
                if pace.lock().unwrap_or_else(PoisonError::into_inner).allows() =>
            {
                let text = text::one_line(&self.secrets_with(worker).redact(&text), 300);
                self.recorder.record(Event::Progress { text });
            }
            Progress::Wanted(_) | Progress::Text(_) => {}
        };
        let (brief, cancel) = (
            &self.brief(workspace, worker, assignment).await?,
            &self.cancel.child_token(),
        );
        let (home, scratch, sandbox) = (workspace.home(), workspace.tmp(), self.host.sandbox);
        self.recorder.record(Event::TurnStarted {
            attempt: *attempt,
            task: *task,
        });
        let turn = Turn {
            prompt,
            attempt: *attempt,
            brief,
            budget: assignment.money,
            home,
            scratch,
            launch,
            sandbox,
            cancel,
            toolbox: toolbox.filter(|_| !assignment.wants_answer()),
            progress: &progress,
        };
        let report = tokio::select! {
            report = worker.turn(&turn) => report,
            never = self.cancel_after(assignment.time, cancel) => match never {},
        };
        if let Some(services) = services {
            services.stop().await;
        }

        let secrets = self.secrets_with(worker);
        let clean = |words: &str| text::clip(&text::plain(&secrets.redact(words)), 2000);
        let mut end = if report.end == TurnEnd::Cancelled
            && !self.cancel.is_cancelled()
            && cancel.is_cancelled()
        {
            TurnEnd::OutOfTime
        } else {
            report.end
        };
        if let TurnEnd::GaveUp { reason }
        | TurnEnd::Failed { reason }
        | TurnEnd::Throttled { reason, .. } = &mut end
        {
            *reason = clean(reason);
        }
        self.recorder.record(Event::TurnEnded {
            end: end.clone(),
            spend: report.spend,
            said: clean(&report.said),
        });
        let mut notes = greenlit_worker::notes(&self.host.notes).unwrap_or_default();
        notes.retain(|name, note| known.get(name) != Some(note));
        self.note_rules(
            &notes.values().fold(report.said.clone(), |words, note| {
                format!("{words}\n{RULE} {}", text::one_line(note, 1000))
            }),
            worker,
        );
        let room = MOST_NOTES.saturating_sub(self.recorder.read(|state| state.notes.len()));
        let troubles = way_out.iter().flat_map(WayOut::troubles).take(room);
        troubles
            .for_each(|trouble| self.note(format!("The worker's network: {}", clean(&trouble))));
        files::make_empty(&workspace.tmp())?;
        Ok((end, text::plain(&secrets.redact(&report.said))))
    }

    fn note_rules(&self, words: &str, worker: &dyn Worker) {
        for rule in rules_in(&self.secrets_with(worker).redact(words)) {
            if self.recorder.read(|state| {
                state.rules.len() < MOST_RULES_OF_A_RUN && !state.rules.contains(&rule)
            }) {
                self.recorder.record(Event::Noted { rule });
            }
        }
    }

    async fn brief(
        &self,
        workspace: &Workspace,
        worker: &dyn Worker,
        assignment: &Assignment,
    ) -> Result<Brief, Stop> {
        let has_churn = worker.is_built_in() && assignment.verbs.contains(&Verb::Recent);
        let documents = self
            .request
            .job
            .documents
            .iter()
            .filter(|document| assignment.scope.matches(document));
        let texts: Vec<String> = documents
            .filter(|path| Format::of(path) == Format::Word)
            .map(|path| documents::text_file(path))
            .collect();
        Ok(Brief {
            root: workspace.tree(),
            scope: assignment.scope.clone().and(texts),
            is_judge: false,
            verbs: assignment.verbs.clone(),
            rounds: assignment.rounds,
            is_planned: assignment.task == Task::Step && !assignment.wants_answer(),
            wants_answer: assignment.wants_answer(),
            sequel: assignment.sequel.clone(),
            is_first: self.recorder.read(RunState::spend) == Spend::NOTHING,
            counts_crashes: self.request.item().is_some(),
            route: self.host.surroundings.route.clone(),
            churn: if has_churn {
                workspace.churn(RECENT_COMMITS).await?
            } else {
                Vec::new()
            },
            index: self.host.index.clone(),
            notes: self.host.notes.clone(),
            stash: self.host.logs.join("parked"),
        })
    }

    /// By the run's clock, which does not count sleep. A wait for a provider that throttles is added on.
    async fn cancel_after(&self, time: Option<Duration>, cancel: &CancellationToken) -> Infallible {
        if let Some(limit) = time.map(|time| self.recorder.elapsed() + time) {
            let throttled = || self.recorder.read(|state| state.throttled);
            let before = throttled();
            while let Some(left) =
                (limit + throttled() - before).checked_sub(self.recorder.elapsed())
            {
                tokio::time::sleep(left.min(BEAT)).await;
            }
            cancel.cancel();
        }
        std::future::pending().await
    }

    async fn workers_way_out(&self) -> Result<WayOut, Stop> {
        let (job, host) = (&self.request.job, self.host);
        let only = job
            .worker_network
            .clone()
            .map(|named| [named, model_hosts(job, host.variables)].concat());
        if only.is_some() && !host.sandbox.has_own_network() {
            self.note(
                "This sandbox has no network of its own, so `workerNetwork` is not fully enforced."
                    .into(),
            );
        }
        Ok(WayOut::open(
            &host.surroundings.route,
            Terms {
                only,
                logins: false,
            },
            host.sandbox,
        )
        .await?)
    }

    /// Commits the worker's changes, and puts them on the run's branch.
    pub(super) async fn freeze(
        &self,
        workspace: &Workspace,
        worker: &dyn Worker,
        assignment: &Assignment,
        (end, unwritten): (&TurnEnd, Vec<LeftOut>),
    ) -> Result<Candidate, Stop> {
        self.step(Step::Freeze);
        let (request, sandbox) = (self.request, self.host.sandbox);
        let (secrets, policy, scope) = (
            &self.secrets_with(worker),
            &self.host.toolchains,
            &assignment.scope,
        );
        let (checkpoint, has_branch) = self.recorder.read(|state| {
            (
                state.checkpoint().clone(),
                state
                    .candidate
                    .as_ref()
                    .is_some_and(|last| last.commit != request.baseline),
            )
        });
        // Outside a step's scope, the files stay as the steps before it left them.
        let seed = if assignment.task == Task::Step {
            &checkpoint
        } else {
            &request.seed
        };
        let mut frozen = workspace
            .freeze(&Freeze {
                seed,
                scope,
                secrets,
                sandbox,
                policy,
            })
            .await?;
        frozen.left_out.total += unwritten.len();
        frozen.left_out.first.splice(..0, unwritten);
        // Whatever the worker or an earlier run put at that path is gone.
        if let Some(path) = &request.job.record {
            let record = self
                .recorder
                .read(|state| calls::record(&request.job, &state.calls));
            let edit = if record.is_empty() {
                Edit::Remove
            } else {
                Edit::Content(record.into_bytes())
            };
            frozen.tree = workspace
                .tree_of(
                    &workspace
                        .edited(&frozen.tree, &[(path.into(), edit)])
                        .await?,
                )
                .await?;
        }
        let commit = if frozen.tree == workspace.tree_of(&checkpoint).await? {
            checkpoint
        } else {
            // The checkpoint is still needed after a turn that was cut short, so the branch must keep it alive.
            let cut_short = matches!(end, TurnEnd::Cancelled | TurnEnd::Throttled { .. });
            let parent = if cut_short {
                &checkpoint
            } else {
                &request.baseline
            };
            workspace
                .commit(
                    &frozen.tree,
                    parent,
                    &message(request),
                    &self.host.repo.identity().await,
                )
                .await?
        };
        let delivered = async {
            let is_due = has_branch || commit != request.baseline;
            if is_due {
                workspace.deliver(&commit, &request.branch()).await
            } else {
                Ok(())
            }
        };
        let (delivered, changes) = tokio::join!(delivered, workspace.changes(&frozen.tree));
        let changes = delivered.and(changes)?;
        let candidate = Candidate {
            commit,
            tree: frozen.tree,
            changes,
            left_out: frozen.left_out,
        };
        self.recorder.record(Event::Frozen {
            candidate: candidate.clone(),
        });
        Ok(candidate)
    }

    /// Waits until the provider's own time, and at least for a pause that doubles with each refusal in a row.
    pub(super) async fn wait_out(&self, end: &TurnEnd, in_a_row: &mut u32) {
        let TurnEnd::Throttled { reason, until } = end else {
            return *in_a_row = 0;
        };
        let pause = FIRST_WAIT
            .saturating_mul(2u32.saturating_pow(*in_a_row))
            .min(LONGEST_WAIT);
        *in_a_row += 1;
        // Only a usage limit comes with the time at which it resets.
        let (is_usage_limit, until) = (
            until.is_some(),
            (Timestamp::now() + pause).max(until.unwrap_or_default()),
        );
        let wait = until.duration_since(Timestamp::now()).unsigned_abs();
        let parked =
            is_usage_limit && self.recorder.read(|state| state.parked) + wait <= LONGEST_PARKED;
        self.recorder.record(Event::Waiting {
            until,
            reason: reason.clone(),
            parked,
        });
        self.recorder.clock(|clock| clock.is_parked = parked);
        // By the calendar, in short naps: a timer would not count the time that the machine is asleep.
        while !self.cancel.is_cancelled() && Timestamp::now() < until {
            let nap = until
                .duration_since(Timestamp::now())
                .min(SignedDuration::from_secs(5))
                .unsigned_abs();
            self.cancel
                .run_until_cancelled(tokio::time::sleep(nap))
                .await;
        }
        self.recorder.clock(|clock| clock.is_parked = false);
    }

    fn secrets_with(&self, worker: &dyn Worker) -> Secrets {
        self.host.surroundings.secrets.with(worker.secrets())
    }
}

/// The limit for which the worker's last turn was stopped.
fn last_excess(state: &RunState) -> Option<Excess> {
    let end = match &state.planning.going {
        Some(going) => &going.tries.last()?.end,
        None => &state.attempts.last()?.end,
    };
    if let TurnEnd::Exceeded { excess } = end {
        Some(*excess)
    } else {
        None
    }
}

fn explain(excess: Excess) -> String {
    format!(
        "It {excess}{}.",
        if excess.is_of_disk() {
            ", and what it wrote in that turn was dropped"
        } else {
            ""
        }
    )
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
    message
        + &format!(
            "Greenlit-Job: {}\nGreenlit-Run: {}\nGreenlit-Spec: {}\n",
            job.name,
            request.run,
            job.hash()
        )
}

/// Lets a burst of progress through, and then two lines a second, so that a chatty worker cannot bloat the journal.
struct Pace {
    start: Instant,
    sent: u64,
}

impl Pace {
    const BURST: u64 = 40;

    fn new() -> Self {
        Self {
            start: Instant::now(),
            sent: 0,
        }
    }

    fn allows(&mut self) -> bool {
        let allowed = self.sent < Self::BURST + self.start.elapsed().as_millis() as u64 / 500;
        self.sent += u64::from(allowed);
        allowed
    }
}
