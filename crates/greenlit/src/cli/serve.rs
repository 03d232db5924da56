//! `serve`, `tick` and `panel`: the scheduler, and the web panel beside it.

use std::time::Duration;

use greenlit_core::text;
use greenlit_engine::task::schedule::{End, Pace};
use greenlit_engine::{Controls, Engine, Result};
use greenlit_server::panel::{self, Address, Options, Panel};
use serde_json::json;

use super::Context;
use super::routine_args::{PaceArgs, ServeArgs};
use super::view::live::Live;

/// A fleet's slots set its pace.
fn pace(PaceArgs { parallel, stagger }: PaceArgs, engine: &Engine) -> Pace {
    let usual = if engine.is_with_the_fleet() {
        (256, 0)
    } else {
        (2, 10)
    };
    Pace {
        parallel: parallel.unwrap_or(usual.0).into(),
        stagger: Duration::from_secs(stagger.unwrap_or(usual.1).into()),
    }
}

impl Context {
    /// Only on stdout, so that a service can keep the token out of its log.
    fn link(
        &self,
        Address {
            url, origin, token, ..
        }: &Address,
    ) {
        self.out.text(url);
        self.out
            .json(&json!({ "url": url, "origin": origin, "token": token }));
    }

    /// The exit status is 1 where a run of the pass has failed.
    pub async fn tick(&self, args: PaceArgs) -> Result<u8> {
        let tell = |line: &str| self.out.log(line);
        let work = async |controls: Controls<'_>| {
            self.engine
                .scheduler(pace(args, &self.engine), &tell, controls)
                .await?
                .tick()
                .await
        };
        let visits = self.live_as(&Live::of_many(self.out), work).await?;
        self.out.json(&visits);
        Ok(visits.iter().any(|visit| visit.end == End::Failed).into())
    }

    pub async fn serve(
        &self,
        ServeArgs {
            port,
            listen,
            origin,
            pace: args,
            fleet,
        }: ServeArgs,
    ) -> Result<u8> {
        let tell = |line: &str| self.out.log(line);
        let work = async |controls: Controls<'_>| {
            let (engine, fleet, on_a_stop) = match fleet.temporal.temporal {
                Some(_) => {
                    let fleet = self.own_fleet(fleet, controls.halt).await?;
                    (
                        self.engine.with_the_fleet(controls.halt),
                        Some(fleet),
                        "leaves the fleet's runs to the next start",
                    )
                }
                None => (self.engine.clone(), None, "halts what is running"),
            };
            let scheduler = engine
                .scheduler(pace(args, &engine), &tell, controls)
                .await?;
            let options = Options {
                listen,
                port,
                origins: origin,
                backend: self.backend,
            };
            let panel = Panel::open(&engine, &self.dir, options, controls.halt).await?;
            let jobs = text::count(engine.routines()?.len(), "registered job");
            tell(&format!(
                "Serving {jobs}, and the panel at {}. Ctrl-C {on_a_stop}.",
                panel.address.origin
            ));
            if !listen.is_loopback() {
                tell(
                    "The panel is open to the network, and nothing that is sent to it is encrypted.",
                );
            }
            self.link(&panel.address);
            let served = async { panel.serve().await.inspect_err(|_| controls.halt.cancel()) };
            let (served, ()) = tokio::join!(served, scheduler.serve());
            match fleet {
                Some(fleet) => served.and(fleet.await),
                None => served,
            }
        };
        self.live_as(&Live::of_many(self.out), work)
            .await
            .map(|()| 0)
    }

    pub fn panel(&self) -> Result<u8> {
        panel::address(&self.engine)
            .map(|address| self.link(&address))
            .map(|()| 0)
    }
}
