//! What a person reads at the door besides the journal: quotes where they stand, the receipt, and
//! the logs.

use std::io::{Read, Seek, SeekFrom};

use greenlit_core::ids::RunId;
use greenlit_core::job::Kind;
use greenlit_core::text;
use greenlit_document::Format;
use greenlit_error::{Error, Result};
use greenlit_fs::At;
use greenlit_store::{Home, Profile, Run, repositories};
use greenlit_trust::claim::Claim;
use schemars::JsonSchema;
use serde::Serialize;

const AROUND: usize = 2;

/// A judge's quote, among the lines of the text that it is from.
#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Excerpt {
    pub stage: String,
    pub criterion: String,
    pub path: String,
    pub quote: String,
    /// Where the quote starts, from 1.
    pub line: usize,
    /// The number of the first of `lines`.
    pub first: usize,
    pub lines: Vec<String>,
}

/// Of the gate's newest word on the run.
pub async fn excerpts(profile: &Profile, run: &Run) -> Result<Vec<Excerpt>> {
    let request = &run.state.request;
    let mut excerpts = Vec::new();
    let Some(judgement) = run.state.judgement() else {
        return Ok(excerpts);
    };
    for (stage, record) in request.job.close.iter().zip(&judgement.stages) {
        let (Kind::Rubric(rubric), false) = (&stage.kind, record.criteria.is_empty()) else {
            continue;
        };
        let Ok(bytes) = repositories::of_run(profile, request)
            .await?
            .read(&judgement.tree, &rubric.path)
            .await
        else {
            continue;
        };
        let text = greenlit_document::text(Format::of(&rubric.path), &bytes).unwrap_or_default();
        for (mark, quote) in record
            .criteria
            .iter()
            .flat_map(|mark| mark.quotes.iter().map(move |quote| (mark, quote)))
        {
            let first = quote.line.saturating_sub(AROUND).max(1);
            let lines = text.lines().take(quote.line + AROUND).skip(first - 1);
            excerpts.push(Excerpt {
                stage: stage.name.clone(),
                criterion: mark.name.clone(),
                path: rubric.path.clone(),
                quote: quote.text.clone(),
                line: quote.line,
                first,
                lines: lines.map(|line| text::clip(line, 4000)).collect(),
            });
        }
    }
    Ok(excerpts)
}

/// What a run's receipt says and the fingerprint of its key, once its signature has been checked.
pub fn claim(home: &Home, run: &Run) -> Result<Option<(Claim, String)>> {
    let Ok(bytes) = std::fs::read(run.receipt(home)) else {
        return Ok(None);
    };
    greenlit_trust::envelope::open(&bytes)
        .map(|(_, claim, key)| Some((claim, key)))
        .map_err(Error::BadReceipt)
}

/// Each name with its size, oldest first.
pub fn logs(home: &Home, run: &RunId) -> Vec<(String, u64)> {
    let entries = std::fs::read_dir(home.logs(run))
        .into_iter()
        .flatten()
        .flatten();
    let found = entries.filter_map(|entry| {
        Some((
            entry.metadata().ok()?,
            entry.file_name().into_string().ok()?,
        ))
    });
    let mut logs: Vec<_> = found.filter(|(meta, _)| meta.is_file()).collect();
    logs.sort_by_key(|(meta, name)| (meta.modified().ok(), name.clone()));
    logs.into_iter()
        .map(|(meta, name)| (name, meta.len()))
        .collect()
}

/// The last `most` bytes of one of those, and how many come before them.
pub fn end_of_log(
    home: &Home,
    run: &RunId,
    name: &str,
    most: u64,
) -> Result<Option<(String, u64)>> {
    let Some((_, size)) = logs(home, run).into_iter().find(|(known, _)| known == name) else {
        return Ok(None);
    };
    let path = home.logs(run).join(name);
    let skipped = size.saturating_sub(most);
    let mut bytes = Vec::new();
    let mut file = std::fs::File::open(&path).at(&path)?;
    file.seek(SeekFrom::Start(skipped))
        .and_then(|_| file.take(most).read_to_end(&mut bytes))
        .at(&path)?;
    Ok(Some((
        String::from_utf8_lossy(&bytes).into_owned(),
        skipped,
    )))
}
