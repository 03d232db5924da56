//! `verify`: what a receipt says, and whether the gate on this machine agrees.

use std::path::Path;

use console::style;
use greenlit_core::money::Spend;
use greenlit_core::text::visible_name;
use greenlit_error::Result;
use greenlit_runs::verify;
use greenlit_runs::verify::{Expected, Verification};
use serde_json::json;

use super::Context;
use super::view::stages;

pub async fn verify(
    context: &Context,
    name: &str,
    job: Option<&Path>,
    key: Option<&str>,
) -> Result<u8> {
    let verified = context.live(async |controls| {
        verify::verify_receipt(
            context.profile.as_owner()?,
            &context.dir,
            name,
            Expected { job, key },
            controls,
        )
        .await
    });
    let Verification {
        commit,
        claim,
        key,
        is_trusted,
        judgement,
    } = verified.await?;
    let (word, agrees) = match judgement.is_green() {
        true => (style("verified").green(), "its checks pass here too"),
        false => (style("not verified").red(), "its checks do not pass here"),
    };
    let mut text = format!("{}  {}: {agrees}\n", word.bold(), commit.short());
    let stranger = if is_trusted {
        ""
    } else {
        ", a key that this machine does not know; --signer requires one that you do"
    };
    let sandbox = claim
        .sandbox
        .as_ref()
        .map_or("unknown", |sandbox| sandbox.backend.name());
    text += &format!("The receipt is signed by {key}{stranger}.\n");
    text.extend(
        claim
            .machine
            .iter()
            .map(|machine| format!("Its gate ran on {machine}.\n")),
    );
    text += &format!(
        "Run {} of job {} ({}), from {}; sandbox {sandbox}; cost {}\n",
        claim.run,
        claim.job.name,
        claim.spec_hash.short(),
        claim.baseline.short(),
        Spend::from(claim.cost)
    );
    text.extend(
        claim
            .limits
            .iter()
            .map(|limits| format!("Limits of each program: {limits}\n")),
    );
    text.extend(
        claim
            .job
            .close
            .iter()
            .filter(|stage| !stage.cmd.is_empty())
            .map(|stage| {
                format!(
                    "  {}\n",
                    visible_name(&format!("{}: {}", stage.name, stage.cmd))
                )
            }),
    );
    text += &format!(
        "\n{}{}",
        stages::stages(&judgement),
        stages::for_review(&judgement)
    );
    text.extend(
        greenlit_core::words::caveats(&claim.job)
            .iter()
            .map(|caveat| visible_name(caveat) + "\n"),
    );
    let json = json!({
        "verified": judgement.is_green(),
        "run": claim.run,
        "commit": commit,
        "key": key,
        "trusted": is_trusted,
        "stages": judgement.stages,
        "receipt": claim,
    });
    context.out.result(&text, &json);
    Ok(u8::from(!judgement.is_green()))
}
