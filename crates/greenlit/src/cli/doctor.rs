//! `doctor`: what this machine has and enforces, and how to get the rest.

use console::style;
use greenlit_app::doctor;
use greenlit_app::doctor::Finding;
use greenlit_core::outcome::Outcome;
use greenlit_core::text::visible;
use greenlit_error::Result;

use super::Context;
use super::view::local;

fn line(finding: &Finding) -> String {
    let mark = if finding.ok {
        style("ok     ").green()
    } else {
        style("missing").yellow()
    };
    let remedy = finding.remedy.as_ref().map_or(String::new(), |remedy| {
        format!("{:22}{}\n", "", visible(remedy))
    });
    format!(
        "{mark} {:<13} {}\n{remedy}",
        finding.name,
        visible(&finding.detail)
    )
}

pub async fn doctor(context: &Context) -> Result<u8> {
    let found = doctor::examine(&context.profile, &context.dir, local).await?;
    let verdict = match found.sandboxes.first() {
        _ if found.is_damaged => "The state folder needs mending first.".into(),
        Some(first) if found.ready => format!("Runs will use {}.", first.backend),
        _ => "No run can start here yet.".into(),
    };
    context.out.result(
        &(found.findings.iter().map(line).collect::<String>() + "\n" + &verdict),
        &found,
    );
    Ok(if found.ready {
        0
    } else {
        Outcome::SetupRed.exit_code()
    })
}
