//! `serve`, `tick` and `panel`: the scheduler, and the web panel beside it.

use std::time::Duration;

use greenlit_core::text::{self, visible_name};
use greenlit_engine::task::schedule::{End, Pace};
use greenlit_engine::{Controls, Result};
use greenlit_server::panel::{self, Address, Options, Panel};
use jiff::Timestamp;
use serde_json::json;

use super::Context;
use super::routine_args::{PaceArgs, ServeArgs};
use super::view::live::Live;
use super::view::local;

fn pace(PaceArgs { parallel, stagger }: PaceArgs) -> Pace {
    Pace { parallel: parallel.into(), stagger: Duration::from_secs(stagger.into()) }
}

impl Context {
    fn log(&self, line: &str) {
        self.out.say(&format!("{}  {}", local(Timestamp::now()), visible_name(line)));
    }

    /// Only on stdout, so that a service can keep the token out of its log.
    fn link(&self, Address { url, origin, token, .. }: &Address) {
        self.out.text(url);
        self.out.json(&json!({ "url": url, "origin": origin, "token": token }));
    }

    /// The exit status is 1 where a run of the pass has failed.
    pub async fn tick(&self, args: PaceArgs) -> Result<u8> {
        let tell = |line: &str| self.log(line);
        let work =
            async |controls: Controls<'_>| self.engine.scheduler(pace(args), &tell, controls).await?.tick().await;
        let visits = self.live_as(&Live::of_many(self.out), work).await?;
        self.out.json(&visits);
        Ok(visits.iter().any(|visit| visit.end == End::Failed).into())
    }

    pub async fn serve(&self, ServeArgs { port, listen, origin, pace: args }: ServeArgs) -> Result<u8> {
        let tell = |line: &str| self.log(line);
        let work = async |controls: Controls<'_>| {
            let scheduler = self.engine.scheduler(pace(args), &tell, controls).await?;
            let options = Options { listen, port, origins: origin, backend: self.backend };
            let panel = Panel::open(&self.engine, &self.dir, options, controls.halt).await?;
            let jobs = text::count(self.engine.routines()?.len(), "registered job");
            tell(&format!("Serving {jobs}, and the panel at {}. Ctrl-C halts what is running.", panel.address.origin));
            if !listen.is_loopback() {
                tell("The panel is open to the network, and nothing that is sent to it is encrypted.");
            }
            self.link(&panel.address);
            let served = async { panel.serve().await.inspect_err(|_| controls.halt.cancel()) };
            tokio::join!(served, scheduler.serve()).0
        };
        self.live_as(&Live::of_many(self.out), work).await.map(|()| 0)
    }

    pub fn panel(&self) -> Result<u8> {
        panel::address(&self.engine).map(|address| self.link(&address)).map(|()| 0)
    }
}
