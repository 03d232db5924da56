//! What the door shows of work that is not code: a rubric's quotes, a document's text, and the
//! calls of tools.

use console::style;
use greenlit_core::calls::Call;
use greenlit_core::ids::RunId;
use greenlit_core::record::StageRecord;
use greenlit_core::text;
use greenlit_core::text::{visible, visible_name};
use greenlit_runs::texts::Rewritten;
use similar::{ChangeTag, TextDiff};

use super::heading;

const QUOTES_SHOWN: usize = 5;
const LINES_SHOWN: usize = 60;

pub fn criteria(stage: &StageRecord) -> String {
    let mut text = String::new();
    for mark in &stage.criteria {
        let word = if mark.fault.is_some() {
            style("unmet").red()
        } else {
            style("met  ").green()
        };
        let fault = mark
            .fault
            .as_ref()
            .map_or(String::new(), |fault| format!(": {fault}"));
        text += &format!(
            "        {word} {}\n",
            visible_name(&format!("{}{fault}", mark.name))
        );
        for quote in mark.quotes.iter().take(QUOTES_SHOWN) {
            text += &format!(
                "              {} {}\n",
                style(format!("line {}:", quote.line)).dim(),
                visible_name(&text::clip(&quote.text, 200))
            );
        }
    }
    text
}

/// With a run's id, only what changed, and how to see the whole.
pub fn texts(texts: &[Rewritten], briefly: Option<&RunId>) -> String {
    let mut text = String::new();
    for Rewritten {
        path,
        before,
        after,
    } in texts
    {
        let diff = TextDiff::configure()
            .timeout(std::time::Duration::from_secs(2))
            .diff_lines(before, after);
        let line = |change: similar::Change<&str>| {
            let words = visible(change.value().trim_end());
            match change.tag() {
                ChangeTag::Delete => {
                    Some(format!("  {}\n", style(format!("before | {words}")).red()))
                }
                ChangeTag::Insert => Some(format!(
                    "  {}\n",
                    style(format!("after  | {words}")).green()
                )),
                ChangeTag::Equal => briefly.is_none().then(|| format!("         | {words}\n")),
            }
        };
        let mut lines: Vec<String> = diff.iter_all_changes().filter_map(line).collect();
        if let Some(run) = briefly.filter(|_| lines.len() > LINES_SHOWN) {
            let more = text::count(lines.drain(LINES_SHOWN..).count(), "more line");
            lines.push(format!("  and {more}: greenlit show {run} --diff\n"));
        }
        text += &(heading(&format!("The text of {}", visible_name(path))) + &lines.concat());
    }
    text
}

/// Those that have effects. The journal has the others.
pub fn calls(calls: &[Call]) -> String {
    let line = |call: &Call| {
        format!(
            "  {}. {}\n     {}\n",
            call.number,
            visible_name(&call.title()),
            text::one_line(&call.standing(), 600)
        )
    };
    let lines: String = calls.iter().filter(|call| call.effects).map(line).collect();
    if lines.is_empty() {
        lines
    } else {
        heading("Calls with outside effects, which no decision here undoes") + &lines
    }
}

/// The whole of what would be sent, because that is what the person allows.
pub fn asking(run: &RunId, call: &Call) -> String {
    let title = format!(
        "Run {run} waits for you: call {} has outside effects.",
        call.number
    );
    let arguments = text::indent(&visible(&format!("{:#}", call.arguments)), "  | ");
    format!(
        "{}\n  {}\n{arguments}  greenlit allow {run} {2}\n  greenlit deny {run} {2} -m REASON\n",
        style(title).yellow().bold(),
        visible_name(&format!("{}.{}", call.server, call.tool)),
        call.number
    )
}
