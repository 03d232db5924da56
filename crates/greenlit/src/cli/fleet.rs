//! `fleet`, and the fleet's part of `serve`.

use std::sync::Arc;
use std::time::Duration;

use greenlit_core::ids::MOST_LABELS;
use greenlit_engine::fleet::Membership;
use greenlit_engine::{Controls, Error, Result, quoted};
use greenlit_fleet::{Certificate, Offer, Owner, Tell, Temporal, Terms};
use greenlit_sandbox::Sandbox;
use serde_json::json;
use tokio_util::sync::CancellationToken;

use super::fleet_args::{FleetCommand, OwnerArgs, TemporalArgs};
use super::view::fleet::describe;
use super::view::live::Live;
use super::{Context, refused};

fn temporal(args: TemporalArgs) -> Temporal {
    Temporal {
        address: args.temporal.unwrap_or_default(),
        namespace: args.temporal_namespace,
        authority: args.temporal_ca,
        identity: args.temporal_cert.zip(args.temporal_key),
        server_name: args.temporal_server_name,
    }
}

impl Context {
    fn teller(&self) -> Tell {
        let out = self.out;
        Arc::new(move |line| out.log(line))
    }

    /// Gives what is left to wait for, once the fleet is served. A fault of it fires `stop`.
    pub async fn own_fleet(
        &self,
        args: OwnerArgs,
        stop: &CancellationToken,
    ) -> Result<impl Future<Output = Result<()>>> {
        let heartbeat = Duration::from_secs(args.heartbeat.into());
        let terms = Terms {
            temporal: temporal(args.temporal),
            listen: args.fleet_listen,
            heartbeat,
        };
        let mut owner = Owner::open(&self.engine, terms, self.teller(), stop.clone()).await?;
        self.out.log(&format!(
            "Runs go to the fleet, whose machines are heard at {}.",
            owner.address
        ));
        Ok(async move { owner.ended().await })
    }

    pub async fn fleet(&self, command: FleetCommand) -> Result<u8> {
        let (engine, out) = (&self.engine, self.out);
        match command {
            FleetCommand::Status => engine
                .fleet_status()
                .map(|status| out.result(&describe(&status), &status))?,
            FleetCommand::Invite { address } => {
                let Membership {
                    owner,
                    certificate,
                    signers,
                } = greenlit_fleet::invitation(engine, address)?;
                let each: String = signers
                    .iter()
                    .map(|key| format!(" --signer {key}"))
                    .collect();
                let address = format!(
                    "{}:{}",
                    owner.host_str().unwrap_or_default(),
                    owner.port().unwrap_or(443)
                );
                let command = format!(
                    "greenlit fleet join {}{each} --certificate {certificate}",
                    quoted(&address)
                );
                out.say("Run this on each machine. It holds no secret.");
                let json = json!({ "command": command, "address": address, "signers": signers, "certificate": certificate });
                out.result(&command, &json);
            }
            FleetCommand::Join {
                address,
                certificate,
                signer,
            } => {
                let certificate = certificate
                    .parse::<Certificate>()
                    .map_err(|why| Error::refused(why, "copy it again"))?;
                engine.join(&Membership {
                    owner: address,
                    certificate: certificate.into(),
                    signers: signer.into_iter().collect(),
                })?;
                let key = engine.machine_key()?;
                let text = format!(
                    "Joined. On the owner, with a name of your choice:\n  greenlit fleet trust NAME {key}\nThen, here:\n  greenlit fleet work --temporal ADDRESS"
                );
                out.result(&text, &json!({ "key": key }));
            }
            FleetCommand::Trust { name, key } => {
                engine.trust(&name, Some(key.clone()))?;
                out.result(
                    &format!("{name} is trusted with runs, and their hidden files."),
                    &json!({ "name": name, "key": key }),
                );
            }
            FleetCommand::Distrust { name } => {
                engine.trust(&name, None)?;
                out.result(
                    &format!("{name} is no longer trusted."),
                    &json!({ "name": name, "key": null }),
                );
            }
            FleetCommand::Work { label, .. } if label.len() > MOST_LABELS => {
                return refused(
                    &format!("a job has at most {MOST_LABELS} labels"),
                    "give the machine fewer",
                );
            }
            FleetCommand::Work {
                label,
                slots,
                temporal: args,
            } => {
                // A machine that cannot confine a run must not take one.
                Sandbox::choose(self.backend, &engine.variables).await?;
                let labels = label.into_iter().collect();
                let offer = Offer {
                    temporal: temporal(args),
                    labels,
                    slots,
                    backend: self.backend,
                };
                let work = async |controls: Controls<'_>| {
                    greenlit_fleet::work(engine, offer, self.teller(), controls.halt.clone()).await
                };
                self.live_as(&Live::of_many(out), work).await?;
                out.json(&json!({ "stopped": true }));
            }
        }
        Ok(0)
    }
}
