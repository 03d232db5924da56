//! `gate` and `gate init`, for work that no run has made.

use std::io::Write;
use std::path::Path;

use console::style;
use greenlit_app::gate::{Asked, judge};
use greenlit_author::workflow::{self, Pin, Source};
use greenlit_core::outcome::Outcome;
use greenlit_core::text::{quoted, visible_name};
use greenlit_error::Result;
use greenlit_fs::At;
use greenlit_runs::commit_gate::{Leave, Ruling};
use serde_json::json;

use super::Context;
use super::args::{GateArgs, GateCommand};
use super::view::{actions, ruling};

pub async fn gate(context: &Context, args: GateArgs) -> Result<u8> {
    if let Some(GateCommand::Init {
        job,
        source,
        rev,
        checksum,
        report_only,
    }) = args.command
    {
        let source = source.map(|address| Source {
            address,
            commit: rev,
            checksum,
        });
        return gate_init(context, job.as_deref(), source, report_only).await;
    }
    let asked = Asked {
        job: args.job.as_deref(),
        rev: args.rev.as_deref(),
        base: args.base.as_deref(),
        leave: Leave {
            approved_by: args.approve,
            grant: args.grant,
        },
    };
    let ruling = context
        .live(async |controls| {
            judge(context.profile.as_owner()?, &context.dir, asked, controls).await
        })
        .await;
    let ruling = ruling.inspect_err(|error| context.out.annotate(&[actions::failure(error)]))?;
    context.out.result(
        &ruling::describe(&ruling, args.report_only),
        &ruling::to_json(&ruling),
    );
    context
        .out
        .annotate(&actions::annotations(&ruling, args.report_only));
    if let Err(error) = write_summary(context, &ruling, args.report_only) {
        context.out.say(&visible_name(&format!(
            "The step summary could not be written: {error}"
        )));
    }
    Ok(if args.report_only {
        Outcome::Green
    } else {
        ruling.outcome()
    }
    .exit_code())
}

fn write_summary(context: &Context, ruling: &Ruling, report_only: bool) -> greenlit_fs::Result<()> {
    let Some(path) = context.profile.variables.get("GITHUB_STEP_SUMMARY") else {
        return Ok(());
    };
    let file = std::fs::File::options()
        .create(true)
        .append(true)
        .open(path);
    file.and_then(|mut file| file.write_all(actions::summary(ruling, report_only).as_bytes()))
        .at(path)
}

async fn gate_init(
    context: &Context,
    job: Option<&Path>,
    source: Option<Source>,
    report_only: bool,
) -> Result<u8> {
    let installed =
        workflow::install(&context.profile, &context.dir, job, source, report_only).await?;
    let mut text: String = installed
        .written
        .iter()
        .map(|path| format!("Wrote {}\n", quoted(path)))
        .collect();
    text += &match &installed.pin {
        Pin::Release { commit, .. } => format!("It installs this version's release, with the Action at {}.\n", commit.short()),
        Pin::Build { commit, .. } => format!("It builds greenlit at {} once, on your main branch, for all pull requests.\n", commit.short()),
        Pin::Variables => "It needs the repository variables GREENLIT_SOURCE and GREENLIT_REV: greenlit's git address, and a commit's id.\n\
            With --source it would need none.\n".into(),
    };
    let steps = [
        &format!(
            "Try it from the root: greenlit gate {} HEAD",
            quoted(&installed.job)
        ),
        "Commit these files to your main branch.",
        "Make the check `gate` required, and .github/ need a code owner's review: a pull request can edit its own workflow.",
    ];
    text += &format!("\n{}\n", style("Next").bold());
    text.extend(steps.iter().map(|step| format!("  {step}\n")));
    let written: Vec<_> = installed
        .written
        .iter()
        .map(|path| path.to_string_lossy())
        .collect();
    context.out.result(
        &text,
        &json!({ "job": installed.job.to_string_lossy(), "written": written, "commit": installed.pin.commit() }),
    );
    Ok(0)
}
