//! `gate` and `gate init`, for commits that were made elsewhere.

use std::io::Write;
use std::path::Path;

use console::style;
use greenlit_core::outcome::Outcome;
use greenlit_core::text::visible_name;
use greenlit_engine::Result;
use greenlit_engine::elsewhere::{Proposal, Ruling};
use greenlit_git::At;
use serde_json::json;

use super::args::{GateArgs, GateCommand};
use super::view::{actions, ruling};
use super::{Context, quoted};

impl Context {
    pub async fn gate(&self, args: GateArgs) -> Result<u8> {
        if let Some(GateCommand::Init {
            job,
            source,
            report_only,
        }) = args.command
        {
            return self
                .gate_init(job.as_deref(), source.as_deref(), report_only)
                .await;
        }
        let (job, rev) = (&args.job.unwrap_or_default(), &args.rev.unwrap_or_default());
        let proposal = Proposal {
            job,
            rev,
            base: args.base.as_deref(),
            approved_by: args.approve,
            grant: args.grant,
        };
        let ruling = self
            .live(async |controls| self.engine.gate(&self.dir, proposal, controls).await)
            .await;
        let ruling = ruling.inspect_err(|error| self.out.annotate(&[actions::failure(error)]))?;
        self.out.result(
            &ruling::describe(&ruling, args.report_only),
            &ruling::to_json(&ruling),
        );
        self.out
            .annotate(&actions::annotations(&ruling, args.report_only));
        if let Err(error) = self.write_summary(&ruling, args.report_only) {
            self.out.say(&visible_name(&format!(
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

    fn write_summary(&self, ruling: &Ruling, report_only: bool) -> greenlit_git::Result<()> {
        let Some(path) = self.engine.variables.get("GITHUB_STEP_SUMMARY") else {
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
        &self,
        job: Option<&Path>,
        source: Option<&str>,
        report_only: bool,
    ) -> Result<u8> {
        let installed = self
            .engine
            .install_gate(&self.dir, job, source, report_only)
            .await?;
        let mut text: String = installed
            .written
            .iter()
            .map(|path| format!("Wrote {}\n", quoted(path)))
            .collect();
        let steps = [
            Some(format!("Try it from the root: greenlit gate {} HEAD", quoted(&installed.job))),
            source.is_none().then(|| "Set the repository variable GREENLIT_SOURCE to greenlit's git address.".into()),
            Some("Commit these files to your main branch.".into()),
            Some("Make the check `gate` required, and .github/ need a code owner's review: a pull request can edit its own workflow.".into()),
        ];
        text += &format!("\n{}\n", style("Next").bold());
        text.extend(steps.iter().flatten().map(|step| format!("  {step}\n")));
        let written: Vec<_> = installed
            .written
            .iter()
            .map(|path| path.to_string_lossy())
            .collect();
        self.out.result(
            &text,
            &json!({ "job": installed.job.to_string_lossy(), "written": written }),
        );
        Ok(0)
    }
}
