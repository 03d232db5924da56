//! `serve`, `tick` and `panel`: the scheduler, and the web panel beside it.

use std::time::Duration;

use greenlit_core::text;
use greenlit_error::Result;
use greenlit_projects::schedule::{End, Throttle};
use greenlit_runs::Controls;
use greenlit_server::panel;
use greenlit_server::panel::{Address, Options, Panel};
use greenlit_store::{Profile, routines};
use serde_json::json;

use super::routine_args::{PaceArgs, ServeArgs};
use super::view::live::Live;
use super::{Context, fleet};

/// A fleet's slots set its pace.
fn pace(PaceArgs { parallel, stagger }: PaceArgs, profile: &Profile) -> Throttle {
    let usual = if profile.is_with_the_fleet() {
        (256, 0)
    } else {
        (2, 10)
    };
    Throttle {
        parallel: parallel.unwrap_or(usual.0).into(),
        stagger: Duration::from_secs(stagger.unwrap_or(usual.1).into()),
    }
}

/// Only on stdout, so that a service can keep the token out of its log.
fn link(
    context: &Context,
    Address {
        url, origin, token, ..
    }: &Address,
) {
    context.out.text(url);
    context
        .out
        .json(&json!({ "url": url, "origin": origin, "token": token }));
}

/// The exit status is 1 where a run of the pass has failed.
pub async fn tick(context: &Context, args: PaceArgs) -> Result<u8> {
    let tell = |line: &str| context.out.log(line);
    let work = async |controls: Controls<'_>| {
        greenlit_projects::schedule::Scheduler::new(
            context.profile.as_owner()?,
            pace(args, &context.profile),
            &tell,
            controls,
        )
        .await?
        .tick()
        .await
    };
    let visits = context.live_as(&Live::of_many(context.out), work).await?;
    context.out.json(&visits);
    Ok(visits.iter().any(|visit| visit.end == End::Failed).into())
}

pub async fn serve(
    context: &Context,
    ServeArgs {
        port,
        listen,
        origin,
        pace: args,
        fleet,
    }: ServeArgs,
) -> Result<u8> {
    let tell = |line: &str| context.out.log(line);
    let work = async |controls: Controls<'_>| {
        let (profile, fleet, on_a_stop) = match fleet.temporal.temporal {
            Some(_) => {
                let fleet = fleet::own_fleet(context, fleet, controls.halt).await?;
                (
                    context.profile.with_the_fleet(controls.halt),
                    Some(fleet),
                    "leaves the fleet's runs to the next start",
                )
            }
            None => (context.profile.clone(), None, "halts what is running"),
        };
        let scheduler = greenlit_projects::schedule::Scheduler::new(
            profile.as_owner()?,
            pace(args, &profile),
            &tell,
            controls,
        )
        .await?;
        let options = Options {
            listen,
            port,
            origins: origin,
            backend: context.backend,
        };
        let panel = Panel::open(&profile, &context.dir, options, controls.halt).await?;
        let jobs = text::count(routines::all(&profile.home)?.len(), "registered job");
        tell(&format!(
            "Serving {jobs}, and the panel at {}. Ctrl-C {on_a_stop}.",
            panel.address.origin
        ));
        if !listen.is_loopback() {
            tell("The panel is open to the network, and nothing that is sent to it is encrypted.");
        }
        link(context, &panel.address);
        let served = async { panel.serve().await.inspect_err(|_| controls.halt.cancel()) };
        let (served, ()) = tokio::join!(served, scheduler.serve());
        match fleet {
            Some(fleet) => served.and(fleet.await),
            None => served,
        }
    };
    context
        .live_as(&Live::of_many(context.out), work)
        .await
        .map(|()| 0)
}

pub fn panel(context: &Context) -> Result<u8> {
    panel::address(&context.profile)
        .map(|address| link(context, &address))
        .map(|()| 0)
}
