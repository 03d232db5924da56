//! The gate, as a run sets it up.

use greenlit_core::event::Step;
use greenlit_core::ids::Digest;
use greenlit_gate::{Cache, Gate, Layer, Reading};
use greenlit_git::Workspace;

use crate::host::Host;
use crate::live_run::LiveRun;
use crate::warm;

pub fn open<'a>(
    run: &'a LiveRun<'a>,
    workspace: &Workspace,
    on_step: &'a (dyn Fn(Step) + Send + Sync),
) -> Gate<'a> {
    let job = &run.request.job;
    let Host {
        sandbox,
        hidden,
        logs,
        results,
        surroundings,
        ..
    } = run.host;
    let launch = run.launch(workspace);
    // A pass under other limits says nothing about these.
    let environment =
        || Digest::of(serde_json::json!([warm::environment(run), job.resources]).to_string());
    let cache = |folder| Cache {
        folder,
        environment: environment(),
        is_refreshed: false,
    };
    Gate {
        job,
        goal: run.request.whole_goal(),
        reader: None,
        hidden,
        sandbox,
        online: surroundings.access.give_to(launch.clone()),
        launch,
        logs,
        cancel: &run.cancel,
        on_step,
        installer: run,
        cache: results.clone().map(cache),
        layer: Layer::default(),
        reading: run
            .host
            .recorded
            .map_or(Reading::Ask(run), Reading::Recorded),
    }
}
