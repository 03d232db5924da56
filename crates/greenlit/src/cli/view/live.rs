//! A run as it happens: a line for each thing that matters, and on a terminal a status line below
//! them.

use std::io::stderr;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use console::style;
use greenlit_core::doubt::Doubt;
use greenlit_core::event::{Entry, Event, Step, Task, TurnEnd};
use greenlit_core::record::{Judgement, StageStatus};
use greenlit_core::state::RunState;
use greenlit_core::text::{self, visible_name};
use greenlit_core::words::doing;
use indicatif::{ProgressBar, ProgressState, ProgressStyle};

use super::{local, plan, soft};
use crate::cli::output::{self, Output};

pub struct Live {
    out: Output,
    bar: Option<ProgressBar>,
    is_one_of_many: bool,
    /// The run's time at its newest entry, and when that was seen, unless the run is parked.
    clock: Arc<Mutex<(Duration, Option<Instant>)>>,
}

impl Live {
    pub fn new(out: Output) -> Self {
        let clock = Arc::new(Mutex::new((Duration::ZERO, Some(Instant::now()))));
        let read = clock.clone();
        let elapsed = move |_: &ProgressState, to: &mut dyn std::fmt::Write| {
            let (then, since) = *read.lock().unwrap_or_else(PoisonError::into_inner);
            _ = to.write_str(&text::duration(Duration::from_secs(
                (then + since.map_or(Duration::ZERO, |since| since.elapsed())).as_secs(),
            )));
        };
        let look = ProgressStyle::with_template("{spinner} {prefix} · {time} {wide_msg}")
            .expect("a valid template");
        let bar = output::is_live(&stderr())
            .then(|| ProgressBar::new_spinner().with_style(look.with_key("time", elapsed)));
        Self {
            out,
            bar,
            clock,
            is_one_of_many: false,
        }
    }

    /// For runs that go on side by side: a few lines from each, under its item's name.
    pub fn of_many(out: Output) -> Self {
        Self {
            out,
            bar: None,
            clock: Arc::default(),
            is_one_of_many: true,
        }
    }

    /// Takes the status line away, until the next thing is done.
    pub fn rest(&self) {
        for bar in self.bar.iter() {
            bar.disable_steady_tick();
            bar.set_prefix("");
            bar.finish_and_clear();
        }
    }

    pub fn see(&self, entry: &Entry, state: &RunState) {
        if self.is_one_of_many {
            return self.out.say(&briefly(&entry.event, state));
        }
        let lines = lines(&entry.event, state, self.bar.is_some());
        let Some(bar) = &self.bar else {
            return self.out.say(&lines);
        };
        *self.clock.lock().unwrap_or_else(PoisonError::into_inner) = (
            state.elapsed,
            (!matches!(entry.event, Event::Waiting { parked: true, .. })).then(Instant::now),
        );
        if !lines.is_empty() {
            bar.suspend(|| self.out.say(&lines));
        }
        if state.asking().is_some() {
            return self.rest();
        }
        if let Some(doing) = doing(&entry.event, state) {
            if bar.is_finished() {
                bar.reset();
            }
            bar.set_prefix(doing);
            bar.enable_steady_tick(Duration::from_millis(120));
        }
        let job = &state.request.job;
        let spend = state.spend();
        let money = if job.is_metered() {
            format!("{} of {}", spend.at_least, job.budget)
        } else {
            "cost unknown".into()
        };
        if !bar.prefix().is_empty() {
            bar.set_message(format!("of {} · {money}", text::duration(job.max_wall)));
        }
    }
}

impl Drop for Live {
    fn drop(&mut self) {
        self.bar.iter().for_each(ProgressBar::finish_and_clear);
    }
}

fn lines(event: &Event, state: &RunState, has_status_line: bool) -> String {
    let request = &state.request;
    let job = &state.request.job;
    let title = |title: String| style(title).bold().to_string();
    let warn = |warning: &str| format!("{} {}", style("!").yellow().bold(), visible_name(warning));
    match event {
        Event::Started { .. } => {
            let place = request
                .own_backend()
                .map_or("on the fleet".into(), |backend| {
                    format!("sandbox: {backend}")
                });
            title(format!(
                "Run {} of {}, from {} ({place})",
                request.run,
                job.name,
                request.seed.short()
            ))
        }
        Event::HandedOver if !has_status_line => {
            format!("  {}", doing(event, state).unwrap_or_default())
        }
        Event::Claimed {
            machine,
            attempt: 1,
        } => format!("  {machine} has it"),
        Event::Claimed { machine, .. } => {
            format!("  {machine} has it now, and goes on from the last finished step")
        }
        Event::Resumed => title(format!("Resuming run {} of {}", request.run, job.name)),
        Event::Note { text } => warn(text),
        Event::Step { step: Step::Setup } => title("Setup".into()),
        Event::Step {
            step: Step::SetupAgain,
        } if !has_status_line => "  running setup, on the changed files".into(),
        Event::Step {
            step: Step::Prepare,
        } => title("Prepare".into()),
        Event::Prepared {
            judged: Some((_, judgement)),
        } => stages(judgement),
        Event::Step {
            step: Step::Seed | Step::Stage { .. },
        } if request.inquiry.is_some() && job.close[0].cmd.is_empty() => String::new(),
        Event::Step { step: Step::Seed } => title("Checking before any change".into()),
        Event::Step {
            step: Step::Subject,
        } => title(format!("Checking {}", request.seed.short())),
        Event::Step {
            step: Step::Stage { stage },
        } if !has_status_line => format!("  running {}", visible_name(stage)),
        Event::Step {
            step: Step::Defence { stage, defence },
        } if !has_status_line => {
            format!("  running {} ({defence})", visible_name(stage))
        }
        Event::Step {
            step: Step::FailedFirst { stage },
        } if !has_status_line => {
            format!("  running {} (what failed last time)", visible_name(stage))
        }
        Event::Step {
            step: Step::Stability { stage },
        } => {
            format!(
                "  running the tests that failed in {} at the seed, to see if they are unstable",
                visible_name(stage)
            )
        }
        Event::Step {
            step: Step::Calibration,
        } => title("Trying the judge on the rubric's examples".into()),
        Event::Step {
            step: Step::Rubric { stage },
        } if !has_status_line => {
            format!("  asking the judge for {}", visible_name(stage))
        }
        Event::Call { .. } => state
            .asking()
            .map_or(String::new(), |call| soft::asking(&request.run, call)),
        Event::SeedJudged { judgement } => stages(judgement),
        Event::TurnStarted { attempt, task } => title(match (task, &state.planning.going) {
            (Task::Survey, _) if job.may_skip_its_plan() => {
                "Reading, and doing it at once if it is small".into()
            }
            (Task::Survey, _) => "Survey".into(),
            (Task::Review, _) if request.inquiry.is_some() => "Exploring".into(),
            (Task::Review, _) => "Review".into(),
            (Task::Plan, _)
                if state
                    .planning
                    .drafts
                    .last()
                    .is_some_and(|draft| draft.plan.is_none()) =>
            {
                "Plan, redrafted".into()
            }
            (Task::Plan, _) => if state.planning.drafts.is_empty() {
                "Plan"
            } else {
                "Plan for what is left"
            }
            .into(),
            (Task::Step, Some(going)) => {
                format!("Step {}, try {}", going.step.id, going.tries.len() + 1)
            }
            _ => format!("Attempt {attempt} of {}", job.max_attempts),
        }),
        Event::Relieved { cause, .. } => warn(&format!(
            "{} takes over. The last worker stopped: {}",
            state.worker_name(),
            cause.reason()
        )),
        Event::Drafted { draft } => plan::draft(draft),
        Event::Checked { unmet } => unmet
            .iter()
            .map(|finding| {
                format!(
                    "  {} {}\n",
                    style("not yet").red(),
                    visible_name(&finding.summary)
                )
            })
            .collect(),
        Event::StepEnded { step } => plan::executed(state, step),
        Event::TurnEnded {
            end: TurnEnd::Stalled { reason },
            ..
        } => warn(&format!("The worker was stopped: {reason}.")),
        Event::TurnEnded {
            end: TurnEnd::Silent,
            ..
        } if job.provider.is_api() => warn(&format!(
            "The model did not answer in {}.",
            text::duration(job.max_silence)
        )),
        Event::Progress { text } => style(format!("  | {}", visible_name(text)))
            .dim()
            .to_string(),
        Event::TurnEnded {
            end: TurnEnd::Silent,
            ..
        } => warn(&format!(
            "The worker printed nothing for {}, and was stopped.",
            text::duration(job.max_silence)
        )),
        Event::TurnEnded {
            end: TurnEnd::Failed { reason },
            ..
        } => warn(reason),
        Event::TurnEnded { .. } if job.is_metered() => {
            format!(
                "  spent: {} of {}, in {}",
                state.spend(),
                job.budget,
                text::duration(state.elapsed)
            )
        }
        Event::Waiting {
            until,
            reason,
            parked,
        } => warn(&format!(
            "Waiting until {}, at no cost in attempts{}: {reason}",
            local(*until),
            if *parked { " or time" } else { "" }
        )),
        Event::Judged { again: true, .. } => {
            format!("  {} nothing new to judge", style("refused").red())
        }
        Event::Judged { judgement, .. } if judgement.is_green() || judgement.inconclusive => {
            stages(judgement)
        }
        Event::Judged { judgement, .. } if judgement.review.is_some() => format!(
            "{}  {}",
            stages(judgement),
            style("only a person can allow this").yellow()
        ),
        Event::Judged { judgement, .. } => format!(
            "{}  {} by the gate",
            stages(judgement),
            style("refused").red()
        ),
        Event::Ended { .. } => " ".into(),
        _ => String::new(),
    }
}

fn briefly(event: &Event, state: &RunState) -> String {
    let said = match event {
        Event::TurnStarted { .. } => {
            let place = state
                .machine
                .as_ref()
                .map_or(String::new(), |machine| format!(" on {machine}"));
            format!(
                "{}, in run {}{place}",
                doing(event, state).unwrap_or_default(),
                state.request.run
            )
        }
        Event::Judged {
            judgement,
            again: false,
        } if let Some(doubt) = Doubt::of(judgement) => format!("for review: it {}", doubt.what()),
        Event::Judged {
            judgement,
            again: false,
        } => judgement.first_red().map_or("green".into(), |red| {
            visible_name(&format!("red: `{}` {}", red.name, red.summary))
        }),
        Event::Judged { .. } => "red: nothing new to judge".into(),
        Event::Step { step: Step::Setup } if state.request.best_of.is_some() => {
            "running setup".into()
        }
        Event::Started { request }
            if request
                .best_of
                .as_ref()
                .is_some_and(|all| all.number(&request.run) == 1) =>
        {
            "checking before any change".into()
        }
        Event::Ended { outcome, .. } if state.request.best_of.is_some() => {
            format!("ended {outcome}")
        }
        Event::Note { .. }
        | Event::Relieved { .. }
        | Event::Waiting { .. }
        | Event::TurnEnded {
            end: TurnEnd::Silent | TurnEnd::Failed { .. } | TurnEnd::Stalled { .. },
            ..
        } => lines(event, state, true),
        _ => return String::new(),
    };
    if let Some(best_of) = &state.request.best_of {
        return format!(
            "  candidate {}: {}",
            best_of.number(&state.request.run),
            said.trim_start()
        );
    }
    format!(
        "  {}: {}",
        state
            .request
            .item()
            .or(state.request.scheduled.then_some(&state.request.job.name))
            .map_or("the project", |item| item.as_str()),
        said.trim_start()
    )
}

fn stages(judgement: &Judgement) -> String {
    judgement
        .stages
        .iter()
        .filter(|stage| stage.status != StageStatus::NotRun)
        .map(super::stages::stage_line)
        .collect()
}
