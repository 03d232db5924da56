//! `cases`: inputs go into the sandbox, and the expected outputs never do.

use greenlit_core::job::Stage;
use greenlit_core::record::Defence;
use greenlit_sandbox::{End, Flow, Launch, Sandbox, Stream};
use tokio_util::sync::CancellationToken;

use crate::grade::{Grade, Red};
use crate::hidden::Folder;
use crate::stage::Ran;
use crate::{Error, Result, is_on};

/// Output is the same if it differs only in a byte order mark, line endings, or blanks at the end
/// of a line or of all.
fn comparable(output: &[u8]) -> Vec<&[u8]> {
    let output = output.strip_prefix(b"\xef\xbb\xbf").unwrap_or(output);
    output
        .trim_ascii_end()
        .split(|byte| *byte == b'\n')
        .map(<[u8]>::trim_ascii_end)
        .collect()
}

/// The stage's time limit is for all the cases together.
pub async fn run(
    sandbox: &Sandbox,
    cancel: &CancellationToken,
    stage: &Stage,
    folder: &Folder,
    launch: Launch,
    ran: &mut Ran,
) -> Result<()> {
    let cases = folder.cases().unwrap_or_default();
    ran.cases = (0, cases.len());
    for [input, output] in cases {
        // What the program prints is redacted on its way here, so the same is done to what it
        // should print.
        let expected = launch.secrets.redact_bytes(&folder.files[output].content);
        let timeout = launch.timeout.saturating_sub(ran.elapsed);
        let stdin = folder.files[input].content.clone();
        let mut printed = Vec::new();
        let mut on_line = |stream, line: &[u8]| {
            match stream {
                Stream::Stdout if printed.len() > 2 * expected.len() + 4096 => {
                    return Flow::StopIn(std::time::Duration::ZERO);
                }
                Stream::Stdout => printed.extend_from_slice(line),
                Stream::Stderr => ran.evidence.push(&String::from_utf8_lossy(line)),
            }
            Flow::Continue
        };
        let finished = sandbox
            .run(
                &Launch {
                    timeout,
                    stdin,
                    merge_output: false,
                    ..launch.clone()
                },
                cancel,
                &mut on_line,
            )
            .await?;
        ran.elapsed += finished.elapsed;
        let is_right = printed.len() <= 2 * expected.len() + 4096
            && comparable(&printed) == comparable(&expected);
        match finished.end {
            End::Cancelled => return Err(Error::Cancelled),
            End::Exited(status)
                if status == stage.expect && (is_right || !is_on(Defence::Cases)) =>
            {
                ran.cases.0 += 1
            }
            _ => ran.evidence.push(&format!("FAILED {}", input.display())),
        }
        ran.end = if finished.end == End::Stopped {
            End::Exited(stage.expect)
        } else {
            finished.end
        };
        if matches!(ran.end, End::TimedOut | End::Exceeded(_)) {
            break;
        }
    }
    Ok(())
}

pub fn grade(ran: &Ran) -> Grade {
    let (right, all) = ran.cases;
    let summary = format!("{right} of {all} cases give the right output");
    if right == all && all > 0 {
        Ok(summary)
    } else {
        Err(Red::plain(summary, Vec::new()))
    }
}
