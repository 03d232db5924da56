//! The run loop. It is given a request, a place to record events and a cancel token, and never the
//! store.

use std::time::Duration;

use greenlit_core::event::{Event, Task, TurnEnd};
use greenlit_core::lineup::Cause;
use greenlit_core::outcome::Outcome;
use greenlit_core::plan::Move;
use greenlit_core::state::{Next, RunState};
use greenlit_core::{Logged, text};
use greenlit_gate::{Baseline, Verdict};
use greenlit_git::Workspace;
use greenlit_worker::{AtWork, Worker};

use crate::attempt::Equipped;
use crate::clock::BEAT;
use crate::live_run::LiveRun;
use crate::stop::Stop;
use crate::{attempt, judging, planned, prepare, tools, warm};

/// Takes the run from wherever its journal left it to an outcome. For a green, it gives the gate's
/// verdict.
pub async fn to_the_end(run: &LiveRun<'_>, worker: &dyn Worker) -> Option<Verdict> {
    let mut verdict = None;
    let limit = run.request.job.max_wall;
    let result = tokio::select! {
        result = steps(run, worker, &mut verdict) => result,
        never = keep_time(run, limit) => match never {},
    };
    let (outcome, reason) = match result {
        Ok(end) => end,
        Err(Stop::Red(outcome, reason)) => (outcome, reason),
        Err(Stop::Cancelled) if run.recorder.elapsed() >= limit => (
            Outcome::WallHalt,
            format!("The time limit of {} is up.", text::duration(limit)),
        ),
        Err(Stop::Cancelled) => (Outcome::Halted, "The run was halted.".into()),
    };
    run.recorder.record(Event::Ended { outcome, reason });
    verdict.filter(|_| outcome == Outcome::Green)
}

async fn steps(
    run: &LiveRun<'_>,
    worker: &dyn Worker,
    verdict: &mut Option<Verdict>,
) -> Result<(Outcome, String), Stop> {
    let mut workspace = warm::lease(run).await?;
    let end = async {
        let baseline = Box::pin(judging::measure_seed(run, &mut workspace)).await?;
        let is_over = matches!(run.recorder.read(RunState::next), Next::End(..));
        let tools = if is_over {
            None
        } else {
            tools::start_tools(run).await?
        };
        let equipped = Equipped {
            worker,
            toolbox: tools.as_ref().map(|tools| tools as _),
        };
        let end = attempts(run, &mut workspace, &baseline, equipped, verdict).await;
        if let Some(tools) = tools {
            tools.stop().await;
        }
        end
    };
    let end = end.await;
    // A slot that could not be tidied is checked file by file before its next use.
    workspace.close().await.or_log("tidying the workspace");
    end
}

/// Each step is boxed, so that the stack has no room kept for all of them.
async fn attempts(
    run: &LiveRun<'_>,
    workspace: &mut Workspace,
    baseline: &Baseline,
    equipped: Equipped<'_>,
    verdict: &mut Option<Verdict>,
) -> Result<(Outcome, String), Stop> {
    let mut throttled = 0;
    loop {
        let place = run.recorder.read(|state| state.lineup.now.worker);
        let worker = &AtWork::of(equipped.worker, place);
        let equipped = Equipped { worker, ..equipped };
        match run.recorder.read(RunState::next) {
            Next::End(Outcome::Green, reason) => {
                *verdict = Some(
                    Box::pin(judging::confirm(run, workspace, baseline, verdict.take())).await?,
                );
                return Ok((Outcome::Green, reason));
            }
            Next::End(outcome, reason) => return Ok((outcome, reason)),
            _ if run.cancel.is_cancelled() => return Err(Stop::Cancelled),
            Next::Prepare => {
                *verdict =
                    Box::pin(prepare::prepare(run, workspace, baseline, equipped.worker)).await?
            }
            Next::TakeSeed => {
                *verdict = Box::pin(judging::judge_by_hand(run, workspace, baseline)).await?
            }
            Next::Judge(candidate) => {
                *verdict = Box::pin(judging::judge(run, workspace, baseline, &candidate)).await?
            }
            Next::Relieve(by, cause) => relieve(run, by, cause, &mut throttled).await,
            Next::Work => {
                Box::pin(attempt::work(
                    run,
                    workspace,
                    baseline,
                    equipped,
                    Task::Work,
                    &mut throttled,
                ))
                .await?
            }
            Next::Plan(Move::Work(task)) => {
                Box::pin(attempt::work(
                    run,
                    workspace,
                    baseline,
                    equipped,
                    task,
                    &mut throttled,
                ))
                .await?
            }
            Next::Plan(Move::Begin(step)) => Box::pin(planned::begin(run, workspace, step)).await?,
            Next::Plan(Move::Check(candidate)) => {
                Box::pin(planned::check(run, workspace, baseline, &candidate)).await?
            }
            Next::Plan(Move::Finish(step)) => planned::finish(run, workspace, step),
        }
    }
}

/// A worker that comes back may still have a limit to wait out.
async fn relieve(run: &LiveRun<'_>, by: usize, cause: Cause, throttled: &mut u32) {
    let kept_off = run
        .recorder
        .read(|state| state.lineup.keeps_off(by).cloned());
    run.recorder.record(Event::Relieved { by, cause });
    if let Some(Cause::Throttled { reason, until }) = kept_off {
        run.wait_out(&TurnEnd::Throttled { reason, until }, throttled)
            .await;
    }
}

/// Cancels the run at its limit. Until then it records the time, so that a crash gives little of it
/// back.
async fn keep_time(run: &LiveRun<'_>, limit: Duration) -> std::convert::Infallible {
    let _watch = run.recorder.watch_the_clock();
    let tick = (limit / 500).clamp(BEAT, Duration::from_secs(10));
    let mut recorded = run.recorder.elapsed();
    while let Some(left) = limit
        .checked_sub(run.recorder.elapsed())
        .filter(|left| !left.is_zero())
    {
        tokio::time::sleep(BEAT.min(left)).await;
        let (slept, now) = run
            .recorder
            .clock(|clock| (std::mem::take(&mut clock.slept), clock.elapsed()));
        if !slept.is_zero() {
            let time = text::duration(slept);
            run.note(format!(
                "The machine was asleep or stopped for {time}, which does not count against the time limit."
            ));
        }
        if now >= recorded + tick {
            recorded = now;
            run.recorder.record(Event::Tick);
        }
    }
    run.cancel.cancel();
    std::future::pending().await
}
