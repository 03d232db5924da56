//! `fleet`, and the fleet's part of `serve`.

use std::sync::Arc;
use std::time::Duration;

use greenlit_core::ids::MOST_LABELS;
use greenlit_core::text::quoted;
use greenlit_error::{Error, Result};
use greenlit_fleet::{Certificate, Offer, Owner, Settings, Tell, Temporal};
use greenlit_runs::{Controls, fleet_status};
use greenlit_trust::machines;
use greenlit_trust::machines::Membership;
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

fn teller(context: &Context) -> Tell {
    let out = context.out;
    Arc::new(move |line| out.log(line))
}

/// Gives what is left to wait for, once the fleet is served. A fault of it fires `stop`.
pub async fn own_fleet(
    context: &Context,
    args: OwnerArgs,
    stop: &CancellationToken,
) -> Result<impl Future<Output = Result<()>>> {
    let heartbeat = Duration::from_secs(args.heartbeat.into());
    let settings = Settings {
        temporal: temporal(args.temporal),
        listen: args.fleet_listen,
        heartbeat,
    };
    let mut owner = Owner::open(&context.profile, settings, teller(context), stop.clone()).await?;
    context.out.log(&format!(
        "Runs go to the fleet, whose machines are heard at {}.",
        owner.address
    ));
    Ok(async move { owner.ended().await })
}

pub async fn fleet(context: &Context, command: FleetCommand) -> Result<u8> {
    let profile = &context.profile;
    let out = context.out;
    match command {
        FleetCommand::Status => fleet_status::read(profile.as_owner()?)
            .map(|status| out.result(&describe(&status), &status))?,
        FleetCommand::Invite { address } => {
            let Membership {
                owner,
                certificate,
                signers,
            } = greenlit_fleet::invitation(profile, address)?;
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
            machines::join(
                profile.as_owner()?,
                &Membership {
                    owner: address,
                    certificate: certificate.into(),
                    signers: signer.into_iter().collect(),
                },
            )?;
            let key = machines::machine_key(&profile.home)?;
            let text = format!(
                "Joined. On the owner, with a name of your choice:\n  greenlit fleet trust NAME {key}\nThen, here:\n  greenlit fleet work --temporal ADDRESS"
            );
            out.result(&text, &json!({ "key": key }));
        }
        FleetCommand::Trust { name, key } => {
            machines::trust(profile.as_owner()?, &name, Some(key.clone()))?;
            out.result(
                &format!("{name} is trusted with runs, and their hidden files."),
                &json!({ "name": name, "key": key }),
            );
        }
        FleetCommand::Distrust { name } => {
            machines::trust(profile.as_owner()?, &name, None)?;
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
            profile.sandbox(context.backend).await?;
            let labels = label.into_iter().collect();
            let offer = Offer {
                temporal: temporal(args),
                labels,
                slots,
                backend: context.backend,
            };
            let work = async |controls: Controls<'_>| {
                greenlit_fleet::work(profile, offer, teller(context), controls.halt.clone()).await
            };
            context.live_as(&Live::of_many(out), work).await?;
            out.json(&json!({ "stopped": true }));
        }
    }
    Ok(0)
}
