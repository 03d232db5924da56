//! Word and PDF files, which a worker gets as text: `resume.docx.txt` is laid beside `resume.docx`
//! for each turn.

use std::io::Read;
use std::path::Path;

use greenlit_core::outcome::Outcome;
use greenlit_core::record::{Exclusion, LeftOut};
use greenlit_core::secrets::Secrets;
use greenlit_document::{Format, MAX_BYTES};
use greenlit_git::Workspace;

use crate::live_run::LiveRun;
use crate::stop::Stop;

/// A document's text, as it was laid.
pub struct Laid {
    document: String,
    text: String,
}

pub(crate) fn text_file(document: &str) -> String {
    format!("{document}.txt")
}

fn content(workspace: &Workspace, path: &str) -> Option<Vec<u8>> {
    let mut bytes = Vec::new();
    workspace
        .open_file(Path::new(path))?
        .take(MAX_BYTES as u64 + 1)
        .read_to_end(&mut bytes)
        .ok()?;
    Some(bytes)
}

/// The text is that of the newest work, unless a worker has broken the file. A PDF that a worker
/// wrote is never opened.
pub(crate) async fn lay_documents(
    run: &LiveRun<'_>,
    workspace: &Workspace,
) -> Result<Vec<Laid>, Stop> {
    let mut laid = Vec::new();
    let red = |why| Stop::Red(Outcome::SetupRed, why);
    if run.request.job.documents.is_empty() {
        return Ok(laid);
    }
    let start = run.recorder.read(|state| state.start_of_turn().clone());
    let originals = workspace.list(&run.request.baseline).await?;
    let newest = workspace.list(&start).await?;
    for document in &run.request.job.documents {
        let format = Format::of(document);
        let beside = text_file(document);
        if originals.contains_key(Path::new(&beside)) {
            return Err(red(format!(
                "{beside} is in the way: the worker is given the text of {document} under that name."
            )));
        }
        let original = workspace.read_one(&originals, document.as_ref()).await?;
        let original = original
            .ok_or_else(|| red(format!("The job's document {document} does not exist.")))?;
        let edited = workspace
            .read_one(&newest, document.as_ref())
            .await?
            .filter(|_| format == Format::Word);
        let text = edited.and_then(|bytes| greenlit_document::text(format, &bytes).ok());
        let text = text.map_or_else(|| greenlit_document::text(format, &original), Ok);
        let text = text.map_err(|why| red(format!("{document} cannot be read: {why}.")))?;
        workspace.lay(beside.as_ref(), text.as_bytes(), false)?;
        laid.push(Laid {
            document: document.clone(),
            text,
        });
    }
    Ok(laid)
}

/// Writes each edited text into the baseline's document, so that the same text always gives the
/// same file.
pub(crate) async fn take_documents(
    run: &LiveRun<'_>,
    workspace: &Workspace,
    laid: &[Laid],
    secrets: &Secrets,
) -> Result<Vec<LeftOut>, Stop> {
    let mut left_out = Vec::new();
    for Laid { document, text } in laid {
        let beside = text_file(document);
        let edited =
            content(workspace, &beside).map(|bytes| greenlit_document::text(Format::Text, &bytes));
        workspace.take_away(beside.as_ref())?;
        let Some(edited) = edited.filter(|edited| {
            edited.as_ref().ok() != Some(text) && Format::of(document) == Format::Word
        }) else {
            continue;
        };
        // Inside a zip file, the freeze could not see one.
        if edited
            .as_ref()
            .is_ok_and(|edited| secrets.added(text.as_bytes(), edited.as_bytes()))
        {
            left_out.push(LeftOut {
                why: Exclusion::Secret,
                path: beside,
            });
            continue;
        }
        let original = workspace
            .read_one(
                &workspace.list(&run.request.baseline).await?,
                document.as_ref(),
            )
            .await?;
        match edited
            .and_then(|edited| greenlit_document::rewrite(&original.unwrap_or_default(), &edited))
        {
            Ok(bytes) => workspace.lay(document.as_ref(), &bytes, false)?,
            Err(why) => {
                run.note(format!(
                    "An edit of {document} could not be written back: {why}."
                ));
                left_out.push(LeftOut {
                    why: Exclusion::Unwritable,
                    path: beside,
                });
            }
        }
    }
    Ok(left_out)
}
